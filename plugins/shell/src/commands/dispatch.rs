//! Finds what a command's name stands for, and runs it: a built-in command, a script or a program.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bstr::ByteSlice;
use creel_sdk::program::StartError;

use super::call::{Call, Command};
use super::{builtins, flags, table};
use crate::interpreter::shell::Shell;
use crate::interpreter::subshell::{self, BROKEN_PIPE_STATUS};
use crate::programs::Invocation;
use crate::system::error::{Bytes, Error, Result, check_halt, utf8};
use crate::system::files::{is_system, is_venv_python};
use crate::system::stream::{Origin, Sink};
use crate::system::tasks::Task;
use crate::system::writer::Writer;

const COMMON: &str =
    "awk base64 cat cp curl cut date diff find grep head jq ls mkdir mv rg rm sed sort tail tar tee tr uniq wc xargs";
/// These tell of the shell itself.
const NEVER_PASSED: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];
/// Linux reads so much of a `#!` line.
const FIRST_BYTES: u64 = 256;
/// Only native programs can read these, so a look there would be recorded as a refusal.
const PROGRAMS_OWN_FOLDERS: [&str; 2] = ["/run/creel/home", "/run/creel/tmp"];
/// Commands that people expect, and what does their work here.
const ALTERNATIVES: [(&str, &str); 11] = [
    ("python python3", "the operator can add it with `creel plugin install python`"),
    ("file", "use `stat` and `xxd -l 64`"),
    ("whoami id hostname nproc df free ps uptime", "the sandbox shows nothing of the machine"),
    ("chown chgrp umask", "files have no owners or modes here"),
    ("tree", "use `find` or `ls -R`"),
    ("wget http", "use `curl`"),
    ("less more vi nano", "there is no terminal; use `cat`, `sed -n` or the `edit` tool"),
    ("yq tomlq csv", "use `jq`, `awk` or Python"),
    ("openssl", "use `sha256sum` or `base64`"),
    ("fmt pr", "use `fold -s`"),
    ("alias", "use a function"),
];

/// A listed program takes the place of a command of its name, but of bash's own only if `word` is a path.
pub fn built_in(shell: &Shell, word: &str) -> Option<&'static Command> {
    let name = word.strip_prefix("/usr/bin/").or(word.strip_prefix("/bin/")).unwrap_or(word);
    let is_replaced = shell.script.programs.names.contains(name) && !builtins::is_own(word);
    table::all().find(|command| command.name == name).filter(|_| !is_replaced)
}

pub fn run(shell: &mut Shell, mut words: Vec<Bytes>) -> Task<'_, Result<i32>> {
    Box::pin(async move {
        let name = utf8(&words[0])?.to_owned();
        if let Some(command) = built_in(shell, &name) {
            return run_built_in(shell, command, words.split_off(1)).await;
        }
        let file = if name.contains('/') { Some(PathBuf::from(&name)) } else { shell.file_on_path(&name) };
        let file = file.map(|file| file.to_string_lossy().into_owned());
        let programs = &shell.script.programs;
        let is_listed = |file: &String| programs.listed.iter().any(|listed| Path::new(listed) == shell.path(file));
        if let Some(file) = file.filter(|file| !is_listed(file))
            && let Some(mut line) = interpreter_line(&shell.path(&file))
        {
            if line.is_empty() {
                line.push(b"bash".into());
            }
            if programs.background_label.is_none() || built_in(shell, utf8(&line[0])?).is_none() {
                line.push(file.into());
                line.extend(words.split_off(1));
                return subshell::run_words(subshell::fork(shell), line).await;
            }
        }
        Box::pin(run_program(shell, &name, &words)).await
    })
}

async fn run_built_in(shell: &mut Shell, command: &Command, words: Vec<Bytes>) -> Result<i32> {
    let (name, is_own) = (command.name, builtins::is_own(command.name));
    let out = Writer::new(shell.sink(1).unwrap_or_else(|_| Rc::new(Sink::Null)));
    if words == [b"--help"] && !matches!(name, "test" | "[" | ":" | "true" | "false" | "echo") {
        out.print(format_args!("The built-in {name} takes these flags:\n{}", flags::describe(command.flags)));
        return out.flush().map(|()| 0);
    }
    let arguments = match flags::parse(command.flags, words) {
        Err(Error::Failed(message)) => {
            shell.warn(format_args!(
                "{name}: {message}; `{name} --help` lists the flags that the built-in {name} takes"
            ));
            return Ok(if is_own { 2 } else { command.failure });
        }
        parsed => parsed?,
    };
    let mut call = Call::new(shell, command, arguments, out);
    let outcome = (command.run)(&mut call).await;
    match check_halt().and(outcome.and(call.out.flush())) {
        Ok(()) => {}
        Err(Error::Failed(message)) => call.fail(message),
        // Only a builtin's broken pipe ends the shell that ran it.
        Err(Error::BrokenPipe) if !is_own => call.status.set(BROKEN_PIPE_STATUS),
        Err(other) => return Err(other),
    }
    Ok(call.status.get())
}

/// The program and the arguments that a script's `#!` line names, if any. `None` for anything but a text file.
fn interpreter_line(path: &Path) -> Option<Vec<Bytes>> {
    if is_system(path) || is_venv_python(path) || PROGRAMS_OWN_FOLDERS.iter().any(|folder| path.starts_with(folder)) {
        return None;
    }
    let mut first = Vec::new();
    File::open(path).and_then(|file| file.take(FIRST_BYTES).read_to_end(&mut first)).ok()?;
    let line = first.strip_prefix(b"#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
    let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    // The list is about the program that `env` would start.
    let words = words.skip_while(|word| word.ends_with(b"/env") || *word == b"-S");
    (!first.contains(&0)).then(|| words.map(Bytes::from).collect())
}

/// The host is asked for any command that the shell does not know, so that a refusal comes with its fix.
async fn run_program(shell: &Shell, name: &str, words: &[Bytes]) -> Result<i32> {
    let programs = &shell.script.programs;
    let started = if programs.listed.is_empty() && !programs.names.contains(name.trim_start_matches("/usr/bin/")) {
        Err(StartError::NotFound(String::new()))
    } else {
        let words = words.iter().map(|word| utf8(word).map(String::from)).collect::<Result<Vec<_>>>()?;
        let passed =
            shell.variables.exported().filter(|(name, _, own)| !own.is_made_up && !NEVER_PASSED.contains(name));
        let env = passed.map(|(name, text, _)| Ok((name.into(), utf8(text)?.into()))).collect::<Result<_>>()?;
        // Nobody can tell how much of its input a program has read, so it gets none of a `while read` loop's.
        let input = shell.source(0).ok().filter(|input| {
            !(matches!(input.origin, Origin::Nothing) || (input.feeds_read.get() && shell.at.loops > 0))
        });
        let [stdout, stderr] = [1, 2].map(|descriptor| shell.sink(descriptor).unwrap_or_else(|_| Rc::new(Sink::Null)));
        match programs.run(Invocation { words: &words, env, folder: &shell.folder, input, stdout, stderr }).await {
            Err(Error::BrokenPipe) => Ok(BROKEN_PIPE_STATUS),
            started => started?,
        }
    };
    let (status, cause) = match started {
        Ok(status) => return Ok(status),
        Err(StartError::NotFound(_)) if name.contains('/') && programs.listed.is_empty() => {
            shell.note(format_args!("Only scripts and built-in commands can run. {}", programs.how_to_allow("NAME")));
            (127, "no such script".into())
        }
        Err(StartError::NotFound(_)) if name.contains('/') => (127, "No such file or directory".into()),
        Err(StartError::NotFound(_)) => {
            note_what_exists(shell, name);
            (127, "command not found".into())
        }
        Err(StartError::Refused(_)) => (126, "not a granted program".into()),
        Err(error) => (126, error.to_string()),
    };
    let alternative = ALTERNATIVES.iter().find(|(names, _)| names.split(' ').any(|own| own == name));
    shell.warn(format_args!(
        "bash: {name}: {cause}{}",
        alternative.map_or(String::new(), |(_, what)| format!("; {what}"))
    ));
    Ok(status)
}

fn note_what_exists(shell: &Shell, missing: &str) {
    match shell.script.programs.listed.join(", ").as_str() {
        "" => {
            shell.note(format_args!("Only built-in commands exist, such as: {COMMON}. `compgen -c` lists all."));
            if missing.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._+-".contains(&byte)) {
                shell.note(format_args!("{}", shell.script.programs.how_to_allow(missing)));
            }
        }
        listed => shell.note(format_args!(
            "Beside the built-in commands, which `compgen -c` lists, you may start: {listed:.300}."
        )),
    }
}
