//! Commands that run other commands, or wait.

use bstr::ByteSlice;

use super::builtins::apply_options;
use super::call::{Call, Command, command};
use crate::interpreter::shell::Shell;
use crate::interpreter::subshell;
use crate::interpreter::variables::{Variable, Variables};
use crate::system::error::{Bytes, Result, utf8};
use crate::system::reader::Reader;
use crate::system::tasks::{self, Task};
use crate::text::escapes::{Dialect, decode};
use crate::text::units::duration;

pub const COMMANDS: &[Command] = &[
    command!("bash", bash, "!c l n s a e f u x C E o=", 2),
    command!("sh", bash, "!c n s a e f u x C o=", 2),
    command!("env", env, "+i|ignore-environment u|unset= C|chdir=", 125),
    command!("printenv", env, "", 2),
    command!("nohup", env, "+", 125),
    command!("timeout", timeout, "+", 125),
    command!("sleep", sleep, ""),
    command!(
        "xargs",
        xargs,
        "+0|null a|arg-file= d|delimiter= I= L= n|max-args= P|max-procs= r|no-run-if-empty t|verbose"
    ),
];

/// The most bytes of arguments that `xargs` gives to one command, as GNU's does.
const MAX_BATCH_BYTES: usize = 128 << 10;

/// A new shell, which has only what this one exports.
async fn bash(call: &mut Call<'_>) -> Result {
    let outer = &*call.shell;
    let inherit =
        |(name, _, own): (&str, _, &Variable)| (name.into(), Variable { attributes: [b'x'].into(), ..own.clone() });
    let variables = Variables::exporting(outer.variables.exported().map(inherit));
    let mut shell = Shell::new(outer.script.clone(), variables, outer.folder.clone(), outer.streams.clone());
    shell.at.depth = outer.at.depth;
    shell.exported_functions = outer.exported_functions.clone();
    shell.functions = outer.functions.clone();
    shell.functions.retain(|name, _| outer.exported_functions.contains(name));

    let mut words = &call.operands[..];
    // There is no profile for a login shell to read.
    let modes = apply_options(&mut shell, &mut words, if call.name == "bash" { b"cnsl" } else { b"cns" })?;
    let first = if modes.contains(&b's') { None } else { words.split_off_first() };
    let text = match first {
        Some(text) if modes.contains(&b'c') => {
            shell.name = words.split_off_first().cloned().unwrap_or(call.name.into());
            text.clone()
        }
        Some(name) => {
            let Some(file) = call.attempt(call.open(utf8(name)?)) else { return call.exit(127) };
            (shell.name, shell.at.sources) = (name.clone(), vec![name.clone()]);
            file.all().await?
        }
        None if modes.contains(&b'c') => return Err("-c needs a script".into()),
        None => call.open("-")?.all().await?,
    };
    if modes.contains(&b'n') {
        return crate::syntax::parse(&text).map(drop);
    }
    (shell.arguments, shell.is_given_by_flag) = (words.into(), modes.contains(&b'c'));
    let outcome = subshell::run_text(&mut shell, &text).await;
    call.exit(subshell::finish(&mut shell, outcome).await?)
}

async fn env(call: &mut Call<'_>) -> Result {
    let (mut child, mut words) = (call.child()?, &call.operands[..]);
    if call.has("i") {
        child.variables = Variables::exporting([]);
    }
    for name in call.values("u") {
        child.variables.entry(utf8(name)?).attributes.remove(&b'x');
    }
    if let Some(folder) = call.text("C")? {
        child.folder =
            Some(child.path(folder)).filter(|path| path.is_dir()).ok_or(format!("{folder}: no such folder"))?;
    }
    while let Some((name, text)) = words.first().and_then(|word| word.split_once_str("=")) {
        child.variables.export(utf8(name)?, text)?;
        words = &words[1..];
    }
    if words.is_empty() {
        child
            .variables
            .exported()
            .for_each(|(name, text, _)| call.out.put(&[name.as_bytes(), b"=", text, b"\n"].concat()));
    } else if call.name != "printenv" {
        return call.exit(subshell::run_words(child, words.into()).await?);
    }
    for name in words {
        match child.variables.exported_text(utf8(name)?) {
            Some(text) => call.out.put_ended(text, b'\n'),
            None => call.status.set(1),
        }
    }
    Ok(())
}

async fn timeout(call: &mut Call<'_>) -> Result {
    let [time, _, ..] = &call.operands[..] else { return Err("give a time and a command".into()) };
    let time = duration(time)?;
    let running = subshell::run_words(call.child()?, call.operands[1..].into());
    let timer = async {
        tasks::sleep(time).await;
        Ok(124)
    };
    call.exit(if time.is_zero() { running.await } else { tasks::race(running, timer).await }?)
}

async fn sleep(call: &mut Call<'_>) -> Result {
    for time in call.some_names()? {
        tasks::sleep(duration(time.as_bytes())?).await;
    }
    Ok(())
}

async fn xargs(call: &mut Call<'_>) -> Result {
    let input = call.open(call.text("a")?.unwrap_or("-"))?;
    let base = if call.operands.is_empty() { vec![b"echo".to_vec()] } else { call.operands.clone() };
    let placeholder = call.value("I");
    let most_items = if placeholder.is_some() { 1 } else { call.number("n")?.unwrap_or(usize::MAX).max(1) };
    let most_lines = call.number("L")?.unwrap_or(usize::MAX).max(1);
    // Each running command may hold a few of the call's 128 open files.
    let at_once = call.number::<usize>("P")?.map_or(1, |count| if count == 0 { 16 } else { count.min(16) });
    let (mut items, mut lines, mut has_run, mut is_at_end) = (Vec::<Bytes>::new(), 0, false, false);
    let (mut ready, mut bytes) = (Vec::new(), 0);
    while !is_at_end || !items.is_empty() {
        while !is_at_end && items.len() < most_items && lines < most_lines && bytes < MAX_BATCH_BYTES {
            let more = read_items(call, &input).await?;
            is_at_end = more.is_none();
            lines += usize::from(more.as_ref().is_some_and(|more| !more.is_empty()));
            bytes += more.iter().flatten().map(|item| item.len() + 1).sum::<usize>();
            items.extend(more.into_iter().flatten());
        }
        let batch: Vec<_> = items.drain(..most_items.min(items.len())).collect();
        (lines, bytes) = (0, 0);
        match (placeholder, batch.first()) {
            (Some(placeholder), Some(item)) => {
                ready.push(base.iter().map(|word| word.replace(placeholder, item)).collect())
            }
            (None, first) if first.is_some() || !(has_run || call.has("r")) => ready.push([&base[..], &batch].concat()),
            _ => {}
        }
        has_run = true;
        if (ready.len() == at_once || (is_at_end && items.is_empty()))
            && !run_all(call, std::mem::take(&mut ready)).await?
        {
            break;
        }
    }
    Ok(())
}

/// Returns whether `xargs` goes on.
async fn run_all(call: &Call<'_>, commands: Vec<Vec<Bytes>>) -> Result<bool> {
    let mut running = Vec::<Task<'_, _>>::new();
    for words in commands {
        let mut child = call.child()?;
        child.close_input();
        if call.has("t") {
            child.warn(bstr::join(" ", &words).as_bstr());
        }
        running.push(Box::pin(subshell::run_words(child, words)));
    }
    for status in tasks::all(running).await? {
        match status? {
            0 => {}
            status @ (126 | 127) => return call.exit(status).map(|()| false),
            subshell::BROKEN_PIPE_STATUS => return call.exit(125).map(|()| false),
            255 => return call.exit(124).map(|()| false),
            _ => call.status.set(123),
        }
    }
    Ok(true)
}

/// The items of the next line. `None` at the end.
async fn read_items(call: &Call<'_>, input: &Reader) -> Result<Option<Vec<Bytes>>> {
    let delimiter = call.value("d").and_then(|text| decode(text, Dialect::C).0.pop()).or(call.has("0").then_some(0));
    let mut line = Vec::new();
    if !input.line(delimiter.unwrap_or(b'\n'), &mut line).await? {
        return Ok(None);
    } else if delimiter.is_some() {
        return Ok(Some(vec![line]));
    }
    let (mut items, mut open, mut rest) = (Vec::new(), None::<Bytes>, &line[..]);
    while let Some(&byte) = rest.split_off_first() {
        match byte {
            b' ' | b'\t' if open.is_none() || !call.has("I") => items.extend(open.take()),
            b'\\' => open.get_or_insert_default().extend(rest.split_off_first()),
            b'"' | b'\'' => {
                let (quoted, after) = rest.split_once_str(&[byte]).ok_or("unmatched quote; use -0 or -d '\\n'")?;
                open.get_or_insert_default().extend(quoted);
                rest = after;
            }
            _ => open.get_or_insert_default().push(byte),
        }
    }
    items.extend(open);
    Ok(Some(items))
}
