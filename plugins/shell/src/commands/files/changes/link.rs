//! `ln`.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::command_run::CommandRun;
use super::operand::{Operand, leads_to};
use crate::system::files::symlink;

pub fn run(command: &mut CommandRun<'_>) {
    let pairs = match command.operands().as_slice() {
        [only] if !command.has("target-directory") => {
            vec![(only.clone(), command.operand(only.last_name()))]
        }
        _ => command.pairs(),
    };
    for (source, link) in pairs {
        if command.has("symbolic") {
            symbolic(command, Path::new(&source.shown), &link, command.has("force"));
        } else {
            command.attempt(format_args!("link {link} to {source}"), fs::hard_link(&source.path, &link.path));
        }
    }
}

/// Makes `link` lead to `text`. If that is refused, it returns false, and what had the name keeps it.
pub fn symbolic(command: &mut CommandRun<'_>, text: &Path, link: &Operand, replaces: bool) -> bool {
    let made = match symlink(text, &link.path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && replaces => replace(text, &link.path),
        made => made,
    };
    let is_made = command.attempt(format_args!("link {link} to '{}'", text.display()), made).is_some();
    if is_made {
        command.tell(format_args!("{link} -> '{}'", text.display()));
    }
    is_made
}

/// The host has allowed this link, and found only that its name is taken.
fn replace(text: &Path, link: &Path) -> io::Result<()> {
    if leads_to(&link.parent().unwrap_or(link).join(text), link) {
        return Err(io::Error::other("they are the same file"));
    }
    fs::remove_file(link)?;
    symlink(text, link)
}
