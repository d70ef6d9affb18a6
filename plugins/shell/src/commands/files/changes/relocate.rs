//! `mv`.

use std::fs;
use std::io::{self, ErrorKind};

use super::command_run::CommandRun;
use super::copy::{self, Copied, How};
use super::operand::{Operand, leads_to};
use super::remove;

pub async fn run(command: &mut CommandRun<'_>) {
    for (source, target) in command.pairs() {
        let Some(found) = command.attempt(format_args!("stat {source}"), source.look()) else {
            continue;
        };
        let existed = fs::symlink_metadata(&target.path).is_ok();
        if source.path == target.path || (existed && leads_to(&source.path, &target.path)) {
            command.fail(format_args!("{source} and {target} are the same file"));
        } else if matches!(source.last_name(), "." | "..") {
            command.fail(format_args!("cannot move {source}: give the folder's own name"));
        } else if !command.is_halted() && command.may_replace(&source, &target) && command.back_up(&target) {
            if relocate(command, &source, &target, found.is_dir()).await {
                command.tell(format_args!("renamed {source} -> {target}"));
            } else {
                command.restore(&target, existed);
            }
        }
    }
}

/// Returns whether `target` now holds all that `source` did. If not, both are as they were.
async fn relocate(command: &mut CommandRun<'_>, source: &Operand, target: &Operand, is_folder: bool) -> bool {
    match fs::rename(&source.path, &target.path) {
        // The host says this only of a move that it allows, down to the last file inside.
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
        renamed => return command.attempt(format_args!("move {source} to {target}"), renamed).is_some(),
    }
    let existing = fs::symlink_metadata(&target.path).ok();
    let fits = match &existing {
        Some(found) if found.is_dir() != is_folder || found.is_symlink() => {
            Err(io::Error::from(ErrorKind::AlreadyExists))
        }
        Some(_) if is_folder && !target.entries().is_ok_and(|names| names.is_empty()) => {
            Err(ErrorKind::DirectoryNotEmpty.into())
        }
        _ => Ok(()),
    };
    if command.attempt(format_args!("move {source} to {target}"), fits).is_none() {
        return false;
    }
    let failures = command.failures;
    let copied = copy::tree(command, source, target, How { follows_links: false, keeps_times: true }).await;
    // Others may have added to either side meanwhile, so only what was copied is removed, each folder after its files.
    if command.failures > failures || command.is_halted() {
        for Copied { target: copy, is_folder, .. } in copied.iter().rev() {
            // All that the copy holds is still in the source. A file that was there before is whole, old or new.
            if existing.is_none() || copy.path != target.path {
                let _ = if *is_folder { fs::remove_dir(&copy.path) } else { fs::remove_file(&copy.path) };
            }
        }
        command.fail(format_args!("{source} was not moved"));
        return false;
    }
    let mut is_gone = true;
    for Copied { source, is_folder, .. } in copied.iter().rev() {
        is_gone &= remove::entry(command, source, *is_folder);
    }
    if !is_gone {
        command
            .fail(format_args!("{source} was copied to {target}, but what could not be removed is still in {source}"));
    }
    true
}
