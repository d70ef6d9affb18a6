//! `rm`.

use std::fs;

use bashkit::clap::Arg;

use super::{Job, Operand, is_missing, switch};

pub fn flags() -> Vec<Arg> {
    vec![switch("recursive", 'r').short_alias('R'), switch("dir", 'd')]
}

pub fn run(job: &mut Job<'_>) {
    let operands = job.operands();
    if operands.is_empty() && !job.has("force") {
        job.fail("missing operand");
    }
    for operand in operands {
        let found = if operand.shown.is_empty() {
            Err(std::io::ErrorKind::NotFound.into())
        } else {
            fs::symlink_metadata(&operand.path)
        };
        if job.has("force") && found.as_ref().is_err_and(is_missing) {
            continue;
        }
        let Some(found) = job.attempt(format_args!("remove {operand}"), found) else { continue };
        if matches!(operand.last_name(), "." | ".." | "") {
            job.fail(format_args!("refusing to remove {operand}"));
        } else if job.has("recursive") {
            tree(job, &operand);
        } else if found.is_dir() && !job.has("dir") {
            job.fail(format_args!("cannot remove {operand}: Is a directory"));
        } else {
            entry(job, &operand, found.is_dir());
        }
    }
}

/// Removes all that it can, and returns whether that was everything. It follows no link.
pub fn tree(job: &mut Job<'_>, top: &Operand) -> bool {
    let found = fs::symlink_metadata(&top.path);
    if found.as_ref().is_err_and(is_missing) {
        return true;
    }
    let Some(found) = job.attempt(format_args!("remove {top}"), found) else { return false };
    let mut is_empty = true;
    if found.is_dir() {
        let Some(names) = job.attempt(format_args!("read {top}"), top.entries()) else { return false };
        for name in names {
            is_empty &= tree(job, &top.join(&name));
        }
    }
    is_empty && entry(job, top, found.is_dir())
}

fn entry(job: &mut Job<'_>, operand: &Operand, is_folder: bool) -> bool {
    if job.is_halted() {
        return false;
    }
    let removed = if is_folder { fs::remove_dir(&operand.path) } else { fs::remove_file(&operand.path) };
    let removed = job.attempt(format_args!("remove {operand}"), removed).is_some();
    if removed {
        job.tell(format_args!("removed {}{operand}", if is_folder { "directory " } else { "" }));
    }
    removed
}
