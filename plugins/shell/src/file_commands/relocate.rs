//! `mv`.

use std::fs;
use std::io::{self, ErrorKind};

use bashkit::clap::Arg;

use super::copy::{self, How};
use super::{Job, Operand, leads_to, overwrite_flags, remove, target_flags};

pub fn flags() -> Vec<Arg> {
    target_flags().into_iter().chain(overwrite_flags()).collect()
}

pub async fn run(job: &mut Job<'_>) {
    for (source, target) in job.pairs() {
        let Some(found) = job.attempt(format_args!("stat {source}"), fs::symlink_metadata(&source.path)) else {
            continue;
        };
        let existed = fs::symlink_metadata(&target.path).is_ok();
        if source.path == target.path || (found.is_symlink() && leads_to(&source.path, &target.path)) {
            job.fail(format_args!("{source} and {target} are the same file"));
        } else if matches!(source.last_name(), "." | "..") {
            job.fail(format_args!("cannot move {source}: give the folder's own name"));
        } else if !job.is_halted() && job.may_replace(&source, &target) && job.back_up(&target) {
            if relocate(job, &source, &target, found.is_dir()).await {
                job.tell(format_args!("renamed {source} -> {target}"));
            } else {
                job.restore(&target, existed);
            }
        }
    }
}

/// Returns whether `target` now holds all that `source` did. If not, both are as they were.
async fn relocate(job: &mut Job<'_>, source: &Operand, target: &Operand, is_folder: bool) -> bool {
    match fs::rename(&source.path, &target.path) {
        // The host says this only of a move that it allows, down to the last file inside.
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
        renamed => return job.attempt(format_args!("move {source} to {target}"), renamed).is_some(),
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
    if job.attempt(format_args!("move {source} to {target}"), fits).is_none() {
        return false;
    }
    if !copy::tree(job, source, target, How { follows_links: false, keeps_times: true }).await {
        // All that the copy holds is still in the source. A file that was there before is whole, old or new.
        let _ = match existing {
            None if is_folder => fs::remove_dir_all(&target.path),
            Some(_) if is_folder => fs::remove_dir_all(&target.path).and_then(|()| fs::create_dir(&target.path)),
            _ => Ok(()),
        };
        job.fail(format_args!("{source} was not moved"));
        return false;
    }
    if !remove::tree(job, source) {
        job.fail(format_args!("{target} holds all of {source}, but some of {source} is still there too"));
    }
    true
}
