//! Builtins that steer the script: its flow, its folder and its jobs.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use crate::commands::call::{Call, Command, command};
use crate::interpreter::shell::{Job, PROCESS_ID};
use crate::interpreter::subshell;
use crate::system::error::{About, Error, Result, utf8};
use crate::system::files::{normalize, without_links};
use crate::system::tasks;
use crate::text::escapes::single_quoted;
use crate::text::units::number;

pub const COMMANDS: &[Command] = &[
    command!(":", truth, "!"),
    command!("true", truth, "!"),
    command!("false", truth, "!"),
    command!("exit", leave, "!", 2),
    command!("return", leave, "!", 2),
    command!("break", leave_loop, "!"),
    command!("continue", leave_loop, "!"),
    command!("shift", shift, "!"),
    command!("eval", eval, "+"),
    command!("source", source, "+"),
    command!(".", source, "+"),
    command!("exec", exec, "+"),
    command!("trap", trap, "+"),
    command!("cd", cd, "+P"),
    command!("pushd", cd, "+"),
    command!("popd", cd, "+"),
    command!("pwd", pwd, "+P"),
    command!("wait", wait, "+n"),
    command!("jobs", jobs, "+p"),
    command!("kill", kill, "!0 9|KILL 15|TERM"),
];

async fn truth(call: &mut Call<'_>) -> Result {
    call.exit(call.name == "false")
}

async fn leave(call: &mut Call<'_>) -> Result {
    let given = call.operands.first().map(|text| number::<i64>(text).map(|status| (status & 0xff) as i32));
    let status = call.attempt(given.unwrap_or(Ok(call.shell.status))).unwrap_or(2);
    match call.name {
        "exit" => Err(Error::Exit(status)),
        _ if call.shell.at.functions.is_empty() && call.shell.at.sources.is_empty() => {
            Err("can only `return' from a function or sourced script".into())
        }
        _ => Err(Error::Return(status)),
    }
}

async fn leave_loop(call: &mut Call<'_>) -> Result {
    let levels = call.operands.first().map_or(Ok(1), |text| number::<u32>(text))?.max(1);
    match levels.min(call.shell.at.loops) {
        0 => call.warn("only meaningful in a loop"),
        levels => return Err(if call.name == "break" { Error::Break(levels) } else { Error::Continue(levels) }),
    }
    Ok(())
}

async fn shift(call: &mut Call<'_>) -> Result {
    let count = call.operands.first().map_or(Ok(1), |text| number::<usize>(text))?;
    if count > call.shell.arguments.len() {
        return call.exit(1);
    }
    call.shell.arguments.drain(..count);
    Ok(())
}

async fn eval(call: &mut Call<'_>) -> Result {
    let status = subshell::run_text(call.shell, &bstr::join(" ", &call.operands)).await?;
    call.exit(status)
}

async fn source(call: &mut Call<'_>) -> Result {
    let (name, arguments) = call.operands.split_first().ok_or("filename argument required")?;
    let text = call.open(utf8(name)?)?.all().await?;
    let shell = &mut *call.shell;
    let earlier = (!arguments.is_empty()).then(|| std::mem::replace(&mut shell.arguments, arguments.into()));
    shell.at.sources.push(name.clone());
    let outcome = subshell::run_text(shell, &text).await;
    shell.at.sources.pop();
    if let Some(earlier) = earlier {
        shell.arguments = earlier;
    }
    match outcome {
        Ok(status) | Err(Error::Return(status)) => call.exit(status),
        Err(other) => Err(other),
    }
}

async fn exec(call: &mut Call<'_>) -> Result {
    if call.operands.is_empty() {
        return Ok(());
    }
    call.shell.traps.clear();
    Err(Error::Exit(subshell::run_words(call.child()?, call.operands.clone()).await?))
}

/// No signal ever reaches a script, so only the traps for `EXIT` and `ERR` can run.
async fn trap(call: &mut Call<'_>) -> Result {
    const SIGNALS: [&str; 16] = [
        "EXIT", "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE",
        "ALRM", "TERM",
    ];
    let (action, names) = match &call.operands[..] {
        [] => {
            for (name, action) in &call.shell.traps {
                call.out.put(&[b"trap -- ", &single_quoted(action)[..], b" ", name.as_bytes(), b"\n"].concat());
            }
            return Ok(());
        }
        names @ [_] => (&b"-"[..], names),
        [action, names @ ..] => (&action[..], names),
    };
    for name in names {
        let name = utf8(name)?.to_uppercase();
        let name = name
            .parse()
            .ok()
            .and_then(|number: usize| SIGNALS.get(number).copied())
            .unwrap_or(name.trim_start_matches("SIG"));
        if name != "ERR" && !SIGNALS.contains(&name) {
            return Err(format!("{name}: the built-in shell has no such trap").into());
        }
        call.shell.traps.remove(name);
        call.shell.traps.extend((action != b"-").then(|| (name.into(), action.into())));
    }
    Ok(())
}

async fn cd(call: &mut Call<'_>) -> Result {
    let variable = |name| call.shell.variables.text(name).ok_or(format!("{name} not set"));
    let target = match (call.name, &call.operands[..]) {
        ("popd", []) => call.shell.pushed_folders.last().ok_or("directory stack empty")?.as_os_str().as_encoded_bytes(),
        ("cd", []) => variable("HOME")?,
        ("cd", [dash]) if dash == b"-" => variable("OLDPWD")?,
        ("cd" | "pushd", [name]) => name,
        _ => return Err("wrong number of arguments".into()),
    };
    let mut folder: PathBuf = normalize(&call.shell.folder.join(utf8(target)?));
    if !fs::metadata(&folder).about(utf8(target)?)?.is_dir() {
        return Err(format!("{}: Not a directory", utf8(target)?).into());
    }
    if call.has("P") {
        folder = without_links(&folder);
    }
    let shell = &mut *call.shell;
    let old = std::mem::replace(&mut shell.folder, folder);
    shell.variables.export("OLDPWD", old.to_string_lossy().as_bytes())?;
    shell.variables.set("PWD", shell.folder.to_string_lossy().as_bytes())?;
    match call.name {
        "pushd" => shell.pushed_folders.push(old),
        "popd" => drop(shell.pushed_folders.pop()),
        _ if call.operands == [b"-"] => call.out.line(shell.folder.display()),
        _ => {}
    }
    if call.name != "cd" {
        let stack = [&shell.folder].into_iter().chain(shell.pushed_folders.iter().rev());
        call.out.line(stack.map(|folder| folder.to_string_lossy()).collect::<Vec<_>>().join(" "));
    }
    Ok(())
}

async fn pwd(call: &mut Call<'_>) -> Result {
    let folder = &call.shell.folder;
    call.out.line(if call.has("P") { without_links(folder) } else { folder.clone() }.display());
    Ok(())
}

/// The job that `$!` or `%1` names.
fn find_job<'a>(jobs: &'a [Rc<Job>], name: &[u8]) -> Result<&'a Job> {
    let found = match name.strip_prefix(b"%") {
        Some(place) => jobs.get(number::<usize>(place)?.wrapping_sub(1)),
        None => jobs.iter().find(|job| number::<usize>(name).is_ok_and(|id| id == job.id)),
    };
    found.map(Rc::as_ref).ok_or_else(|| {
        format!("{}: no such job; the built-in shell knows only its own", String::from_utf8_lossy(name)).into()
    })
}

async fn wait(call: &mut Call<'_>) -> Result {
    if call.has("n") {
        let jobs = &mut call.shell.jobs;
        tasks::until(|| jobs.is_empty() || jobs.iter().any(|job| job.status.get().is_some())).await;
        let ended = jobs.iter().position(|job| job.status.get().is_some()).map(|at| jobs.remove(at));
        return call.exit(ended.and_then(|job| job.status.get()).unwrap_or(127));
    }
    if call.operands.is_empty() {
        for job in std::mem::take(&mut call.shell.jobs) {
            subshell::wait(&job).await;
        }
    }
    for name in &call.operands {
        match call.attempt(find_job(&call.shell.jobs, name)) {
            Some(job) => call.status.set(subshell::wait(job).await),
            None => call.status.set(127),
        }
    }
    Ok(())
}

async fn jobs(call: &mut Call<'_>) -> Result {
    if !call.has("p") {
        return Err("only `jobs -p` is built in".into());
    }
    call.shell
        .outer_jobs
        .iter()
        .chain(&call.shell.jobs)
        .filter(|job| job.status.get().is_none())
        .for_each(|job| call.out.line(job.id));
    Ok(())
}

async fn kill(call: &mut Call<'_>) -> Result {
    let flag = call.operands.first().and_then(|first| first.strip_prefix(b"-"));
    let signal = match flag.map(|name| name.strip_prefix(b"SIG").unwrap_or(name)) {
        None | Some(b"15" | b"TERM") => 15,
        Some(b"9" | b"KILL") => 9,
        Some(b"0") => 0,
        Some(_) => return Err("unknown flag; only -TERM, -KILL and -0 can be sent".into()),
    };
    let jobs = [&call.shell.outer_jobs[..], &call.shell.jobs].concat();
    for name in &call.operands[flag.iter().len()..] {
        if number::<usize>(name).is_ok_and(|id| id == PROCESS_ID) && signal != 0 {
            return Err(Error::Exit(128 + signal));
        }
        let job = find_job(&jobs, name)?;
        if job.status.get().is_some() {
            call.fail(format_args!("({}) - No such process", job.id));
        } else if signal != 0 {
            job.status.set(Some(128 + signal));
            tasks::wake();
        }
    }
    Ok(())
}
