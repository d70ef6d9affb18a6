//! Commands that work out a path.

use std::fs;
use std::path::{Path, PathBuf};

use crate::commands::call::{Call, Command, command};
use crate::system::error::{About, Result};
use crate::system::files::{folder_name, last_name, normalize, without_links};

pub const COMMANDS: &[Command] = &[
    command!("basename", basename, "+a|multiple s|suffix="),
    command!("dirname", dirname, ""),
    command!("readlink", readlink, "e|canonicalize-existing f|canonicalize m|canonicalize-missing n|no-newline"),
    command!("realpath", realpath, "e|canonicalize-existing m|canonicalize-missing s|no-symlinks relative-to="),
];

async fn basename(call: &mut Call<'_>) -> Result {
    let mut names = call.some_names()?;
    let suffix = match call.text("s")? {
        Some(suffix) => suffix.into(),
        None if call.has("a") || names.len() == 1 => String::new(),
        None if names.len() == 2 => names.remove(1),
        None => return Err(format!("extra operand '{}'", names[2]).into()),
    };
    for name in names.iter().map(|name| last_name(name)) {
        call.out.line(name.strip_suffix(&suffix).filter(|stem| !stem.is_empty()).unwrap_or(name));
    }
    Ok(())
}

async fn dirname(call: &mut Call<'_>) -> Result {
    call.some_names()?.iter().for_each(|name| call.out.line(folder_name(name)));
    Ok(())
}

/// All but the last name must exist, unless a flag says otherwise.
fn resolve(call: &Call<'_>, name: &str) -> Result<PathBuf> {
    let written = call.shell.folder.join(name);
    let path = if call.has("s") { normalize(&written) } else { without_links(&written) };
    match call.last_of(&["e", "m"]) {
        _ if name.is_empty() => return Err("'': No such file or directory".into()),
        Some("e") => fs::metadata(&path).map(drop).about(name)?,
        None if !call.has("s") && !path.exists() => {
            fs::metadata(path.parent().unwrap_or(&path)).map(drop).about(name)?
        }
        _ => {}
    }
    Ok(path)
}

async fn readlink(call: &mut Call<'_>) -> Result {
    for name in call.some_names()? {
        let resolves = call.last_of(&["e", "f", "m"]).is_some();
        match if resolves { resolve(call, &name).ok() } else { fs::read_link(call.shell.path(&name)).ok() } {
            Some(path) if call.has("n") => call.out.print(path.display()),
            Some(path) => call.out.line(path.display()),
            None => call.status.set(1),
        }
    }
    Ok(())
}

async fn realpath(call: &mut Call<'_>) -> Result {
    let base = call.text("relative-to")?.map(|name| resolve(call, name)).transpose()?;
    for name in call.some_names()? {
        if let Some(path) = call.attempt(resolve(call, &name)) {
            call.out.line(base.as_ref().map_or(path.clone(), |base| relative(&path, base)).display());
        }
    }
    Ok(())
}

fn relative(path: &Path, base: &Path) -> PathBuf {
    let shared = path.iter().zip(base).take_while(|(one, other)| one == other).count();
    let way: PathBuf = base.iter().skip(shared).map(|_| "..".as_ref()).chain(path.iter().skip(shared)).collect();
    if path == base { ".".into() } else { way }
}
