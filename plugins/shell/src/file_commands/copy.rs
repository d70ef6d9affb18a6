//! `cp`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use bashkit::clap::{Arg, ArgAction};

use super::command_run::{CommandRun, overwrite_flags, switch, target_flags};
use super::link;
use super::operand::{Operand, leads_to};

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

/// One file, link or folder that was copied.
pub struct Copied {
    pub source: Operand,
    pub target: Operand,
    pub is_folder: bool,
}

pub async fn run(command: &mut CommandRun<'_>) {
    let is_recursive = command.has("recursive") || command.has("archive");
    let how = How {
        follows_links: command.has("dereference") || !(is_recursive || command.has("no-dereference")),
        keeps_times: command.has("archive") || command.flags.contains_id("preserve"),
    };
    for (mut source, target) in command.pairs() {
        // `link/` and `link/.` mean the folder that the link leads to.
        if (source.shown.ends_with('/') || source.last_name() == ".") && source.path.is_symlink() {
            source.path = fs::canonicalize(&source.path).unwrap_or(source.path);
        }
        if source.shown.ends_with('/') && command.attempt(format_args!("stat {source}"), source.look()).is_none() {
            continue;
        }
        let is_folder = source.path.is_dir() && (how.follows_links || !source.path.is_symlink());
        if is_same_file(&source.path, &target.path, how, command.has("backup")) {
            command.fail(format_args!("{source} and {target} are the same file"));
        } else if is_folder && !is_recursive {
            command.fail(format_args!("-r not specified; omitting directory {source}"));
        } else if is_folder && is_inside(&target.path, &source.path) {
            command.fail(format_args!("cannot copy a directory, {source}, into itself, {target}"));
        } else {
            if let Some(folder) = target.path.parent().filter(|_| command.has("parents")) {
                command.attempt(format_args!("make the folders above {target}"), fs::create_dir_all(folder));
            }
            tree(command, &source, &target, how).await;
        }
    }
}

fn is_same_file(source: &Path, target: &Path, how: How, backs_up: bool) -> bool {
    if source == target {
        return true;
    }
    if !target.exists() {
        return false;
    }
    if !target.is_symlink() {
        return leads_to(source, target);
    }
    // A copy is written through a link, unless the link itself is moved aside or replaced by another.
    let replaces_link = backs_up || (source.is_symlink() && !how.follows_links);
    !replaces_link && without_links(source) == without_links(target)
}

fn is_inside(path: &Path, folder: &Path) -> bool {
    without_links(path).starts_with(without_links(folder))
}

/// Where `path` leads. Names that do not exist yet are kept.
fn without_links(path: &Path) -> PathBuf {
    for above in path.ancestors() {
        if let (Ok(real), Ok(rest)) = (fs::canonicalize(above), path.strip_prefix(above)) {
            return real.join(rest);
        }
    }
    path.into()
}

/// Copies all that it can, and returns that, each folder before what is in it.
pub async fn tree(command: &mut CommandRun<'_>, source: &Operand, target: &Operand, how: How) -> Vec<Copied> {
    let mut copied = Vec::new();
    let (mut pending, mut links) = (vec![(source.clone(), target.clone())], Vec::new());
    while let Some((source, target)) = pending.pop() {
        if command.is_halted() {
            return copied;
        }
        let found = if how.follows_links { fs::metadata(&source.path) } else { fs::symlink_metadata(&source.path) };
        match found {
            Ok(found) if found.is_dir() && source.path.is_symlink() && is_inside(&target.path, &source.path) => {
                command.fail(format_args!("cannot copy a directory, {source}, into itself, {target}"));
            }
            Ok(found) if found.is_dir() => {
                let made = if target.path.is_dir() { Ok(()) } else { fs::create_dir(&target.path) };
                if made.is_ok() {
                    copied.push(Copied { source: source.clone(), target: target.clone(), is_folder: true });
                }
                let names =
                    command.attempt(format_args!("copy {source} to {target}"), made.and_then(|()| source.entries()));
                pending.extend(names.iter().flatten().rev().map(|name| (source.join(name), target.join(name))));
            }
            _ if !command.may_replace(&source, &target) => {}
            Ok(found) if found.is_symlink() => links.push((source, target)),
            // What the disk does not have may be one of the shell's pipes or stand-ins.
            found => {
                if file(command, &source, &target, found.ok().filter(|_| how.keeps_times)).await {
                    copied.push(Copied { source, target, is_folder: false });
                }
            }
        }
    }
    // The host makes a link only to a file that exists, so links come last.
    for (source, target) in links {
        if let Some(text) = command.attempt(format_args!("read {source}"), fs::read_link(&source.path))
            && link::symbolic(command, &text, &target, true)
        {
            copied.push(Copied { source, target, is_folder: false });
        }
    }
    copied
}

/// Returns whether `target` was written.
async fn file(
    command: &mut CommandRun<'_>,
    source: &Operand,
    target: &Operand,
    times_of: Option<fs::Metadata>,
) -> bool {
    let read = command.files.read_file(&source.path).await.map_err(io_error);
    let Some(content) = command.attempt(format_args!("read {source}"), read) else { return false };
    let existed = target.path.exists();
    if !command.back_up(target) {
        return false;
    }
    let written = command.files.write_file(&target.path, &content).await.and_then(|()| command.disk.save_redirects());
    if command.attempt(format_args!("copy {source} to {target}"), written.map_err(io_error)).is_none() {
        command.restore(target, existed);
        return false;
    }
    if let Some(found) = times_of {
        let dated = File::open(&target.path).and_then(|file| file.set_modified(found.modified()?));
        command.attempt(format_args!("keep the time of {target}"), dated);
    }
    command.tell(format_args!("{source} -> {target}"));
    true
}

fn io_error(error: bashkit::Error) -> io::Error {
    match error {
        bashkit::Error::Io(error) => error,
        other => io::Error::other(other.to_string()),
    }
}
