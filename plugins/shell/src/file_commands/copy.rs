//! `cp`.

use std::fs::{self, File};
use std::io;

use bashkit::clap::{Arg, ArgAction};

use super::{Job, Operand, link, overwrite_flags, switch, target_flags};

pub fn flags() -> Vec<Arg> {
    let own = [
        switch("recursive", 'r').short_alias('R'),
        switch("archive", 'a'),
        Arg::new("preserve").long("preserve").short('p').num_args(0..=1).require_equals(true),
        switch("dereference", 'L'),
        switch("no-dereference", 'P').short_alias('d'),
        Arg::new("parents").long("parents").action(ArgAction::SetTrue),
    ];
    own.into_iter().chain(target_flags()).chain(overwrite_flags()).collect()
}

#[derive(Clone, Copy)]
pub struct How {
    pub follows_links: bool,
    pub keeps_times: bool,
}

pub async fn run(job: &mut Job<'_>) {
    let is_recursive = job.has("recursive") || job.has("archive");
    let how = How {
        follows_links: job.has("dereference") || !(is_recursive || job.has("no-dereference")),
        keeps_times: job.has("archive") || job.flags.contains_id("preserve"),
    };
    for (mut source, target) in job.pairs() {
        // `link/` and `link/.` mean the folder that the link leads to.
        if (source.shown.ends_with('/') || source.last_name() == ".") && source.path.is_symlink() {
            source.path = fs::canonicalize(&source.path).unwrap_or(source.path);
        }
        let is_folder = source.path.is_dir() && (how.follows_links || !source.path.is_symlink());
        if source.path == target.path {
            job.fail(format_args!("{source} and {target} are the same file"));
        } else if is_folder && !is_recursive {
            job.fail(format_args!("-r not specified; omitting directory {source}"));
        } else if target.path.starts_with(&source.path) {
            job.fail(format_args!("cannot copy a directory, {source}, into itself, {target}"));
        } else {
            if let Some(folder) = target.path.parent().filter(|_| job.has("parents")) {
                job.attempt(format_args!("make the folders above {target}"), fs::create_dir_all(folder));
            }
            tree(job, &source, &target, how).await;
        }
    }
}

/// Copies all that it can, and returns whether that was everything.
pub async fn tree(job: &mut Job<'_>, source: &Operand, target: &Operand, how: How) -> bool {
    let failures = job.stderr.len();
    let (mut pending, mut links) = (vec![(source.clone(), target.clone())], Vec::new());
    while let Some((source, target)) = pending.pop() {
        if job.is_halted() {
            return false;
        }
        let found = if how.follows_links { fs::metadata(&source.path) } else { fs::symlink_metadata(&source.path) };
        match found {
            Ok(found) if found.is_dir() => {
                let made = if target.path.is_dir() { Ok(()) } else { fs::create_dir(&target.path) };
                let names =
                    job.attempt(format_args!("copy {source} to {target}"), made.and_then(|()| source.entries()));
                pending.extend(names.iter().flatten().rev().map(|name| (source.join(name), target.join(name))));
            }
            _ if !job.may_replace(&source, &target) => {}
            Ok(found) if found.is_symlink() => links.push((source, target)),
            // What the disk does not have may be one of the shell's pipes or stand-ins.
            found => file(job, &source, &target, found.ok().filter(|_| how.keeps_times)).await,
        }
    }
    // The host makes a link only to a file that exists, so links come last.
    for (source, target) in links {
        if let Some(text) = job.attempt(format_args!("read {source}"), fs::read_link(&source.path)) {
            link::symbolic(job, &text, &target, true);
        }
    }
    job.stderr.len() == failures
}

async fn file(job: &mut Job<'_>, source: &Operand, target: &Operand, times_of: Option<fs::Metadata>) {
    let read = job.files.read_file(&source.path).await.map_err(io_error);
    let Some(content) = job.attempt(format_args!("read {source}"), read) else { return };
    let existed = target.path.exists();
    if !job.back_up(target) {
        return;
    }
    let written = job.files.write_file(&target.path, &content).await.and_then(|()| job.disk.save_redirects());
    if job.attempt(format_args!("copy {source} to {target}"), written.map_err(io_error)).is_none() {
        return job.restore(target, existed);
    }
    if let Some(found) = times_of {
        let dated = File::open(&target.path).and_then(|file| file.set_modified(found.modified()?));
        job.attempt(format_args!("keep the time of {target}"), dated);
    }
    job.tell(format_args!("{source} -> {target}"));
}

fn io_error(error: bashkit::Error) -> io::Error {
    match error {
        bashkit::Error::Io(error) => error,
        other => io::Error::other(other.to_string()),
    }
}
