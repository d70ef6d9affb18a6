//! `rm`.

use std::fs;

use super::command_run::CommandRun;
use super::operand::Operand;
use crate::system::files::is_missing;

pub fn run(command: &mut CommandRun<'_>) {
    let operands = command.operands();
    if operands.is_empty() && !command.has("force") {
        command.fail("missing operand");
    }
    for operand in operands {
        let found = operand.look();
        // `link/` names a folder that exists, so `-f` does not excuse leaving it.
        if command.has("force") && found.as_ref().is_err_and(is_missing) && !operand.path.is_dir() {
            continue;
        }
        let Some(found) = command.attempt(format_args!("remove {operand}"), found) else { continue };
        if matches!(operand.last_name(), "." | ".." | "") {
            command.fail(format_args!("refusing to remove {operand}"));
        } else if command.has("recursive") {
            tree(command, &operand);
        } else if found.is_dir() && !command.has("dir") {
            command.fail(format_args!("cannot remove {operand}: Is a directory"));
        } else {
            entry(command, &operand, found.is_dir());
        }
    }
}

/// Removes all that it can, and returns whether that was everything. It follows no link.
fn tree(command: &mut CommandRun<'_>, top: &Operand) -> bool {
    let found = fs::symlink_metadata(&top.path);
    if found.as_ref().is_err_and(is_missing) {
        return true;
    }
    let Some(found) = command.attempt(format_args!("remove {top}"), found) else { return false };
    let mut is_empty = true;
    if found.is_dir() {
        let Some(names) = command.attempt(format_args!("read {top}"), top.entries()) else { return false };
        for name in names {
            is_empty &= tree(command, &top.join(&name));
        }
    }
    is_empty && entry(command, top, found.is_dir())
}

pub fn entry(command: &mut CommandRun<'_>, operand: &Operand, is_folder: bool) -> bool {
    if command.is_halted() {
        return false;
    }
    let removed = if is_folder { fs::remove_dir(&operand.path) } else { fs::remove_file(&operand.path) };
    let removed = command.attempt(format_args!("remove {operand}"), removed).is_some();
    if removed {
        command.tell(format_args!("removed {}{operand}", if is_folder { "directory " } else { "" }));
    }
    removed
}
