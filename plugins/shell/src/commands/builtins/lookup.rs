//! Commands that say what a name stands for.

use crate::commands::call::{Call, Command, command};
use crate::interpreter::shell::Shell;
use crate::system::error::Result;

pub const COMMANDS: &[Command] = &[
    command!("command", command_, "+v"),
    command!("builtin", command_, "+"),
    command!("type", type_, "+t P"),
    command!("which", type_, ""),
    command!("hash", hash, "+r"),
    command!("compgen", compgen, "+c"),
];

/// Bash runs these itself, even where a program has the name.
const OWN: &str = ". : [ break builtin cd command compgen continue declare echo eval exec exit export false getopts hash \
    jobs kill let local mapfile popd printf pushd pwd read readarray readonly return set shift shopt source test trap \
    true type typeset unset wait";

pub fn is_own(name: &str) -> bool {
    OWN.split(' ').any(|own| own == name)
}

/// Where the command is said to be. A built-in one runs by that path too.
fn path_of(shell: &Shell, name: &str) -> Option<String> {
    if name.contains('/') {
        let exists = shell.script.programs.stands_for_listed(name) || shell.path(name).symlink_metadata().is_ok();
        return exists.then(|| name.into());
    }
    let is_known = shell.script.programs.names.contains(name) || (shell.script.commands)().contains(&name);
    let on_path = shell.file_on_path(name).map(|file| file.to_string_lossy().into_owned());
    on_path.or_else(|| is_known.then(|| format!("/usr/bin/{name}")))
}

/// What `type -t` says, unless it is a file.
fn kind_of(shell: &Shell, name: &str) -> Option<&'static str> {
    if shell.functions.contains_key(name) { Some("function") } else { is_own(name).then_some("builtin") }
}

async fn command_(call: &mut Call<'_>) -> Result {
    if call.has("v") {
        let describe =
            |name: String| if kind_of(call.shell, &name).is_some() { Some(name) } else { path_of(call.shell, &name) };
        let found: Vec<_> = call.names()?.into_iter().filter_map(describe).collect();
        found.iter().for_each(|line| call.out.line(line));
        return call.exit(found.is_empty());
    }
    if !call.operands.is_empty() {
        let status = (call.shell.script.run_words)(call.shell, std::mem::take(&mut call.operands)).await?;
        call.status.set(status);
    }
    Ok(())
}

async fn type_(call: &mut Call<'_>) -> Result {
    let wants_path = call.name == "which" || call.has("P");
    for name in call.names()? {
        match (kind_of(call.shell, &name).filter(|_| !wants_path), path_of(call.shell, &name)) {
            (None, None) if wants_path || call.has("t") => call.status.set(1),
            (None, None) => call.fail(format_args!("{name}: not found")),
            (kind, _) if call.has("t") => call.out.line(kind.unwrap_or("file")),
            (Some("builtin"), _) => call.out.line(format_args!("{name} is a shell builtin")),
            (Some(kind), _) => call.out.line(format_args!("{name} is a {kind}")),
            (None, Some(path)) if wants_path => call.out.line(path),
            (None, Some(path)) => call.out.line(format_args!("{name} is {path}")),
        }
    }
    Ok(())
}

/// The shell remembers no places, so `-r` has none to forget.
async fn hash(call: &mut Call<'_>) -> Result {
    for name in call.names()?.iter().filter(|name| path_of(call.shell, name).is_none()) {
        call.fail(format_args!("{name}: not found"));
    }
    Ok(())
}

async fn compgen(call: &mut Call<'_>) -> Result {
    let (prefix, mut names) = (call.names_or("")?.remove(0), (call.shell.script.commands)());
    names.retain(|name| call.has("c") && name.starts_with(&prefix));
    names.sort_unstable();
    names.iter().for_each(|name| call.out.line(name));
    call.exit(names.is_empty())
}
