//! `cp`.

use std::fs::{self, File};
use std::path::Path;

use super::command_run::CommandRun;
use super::link;
use super::operand::{Operand, leads_to};
use crate::system::error::{About, Result};
use crate::system::files::without_links;
use crate::system::reader::Reader;
use crate::system::writer::Writer;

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
        keeps_times: command.has("archive") || command.has("preserve"),
    };
    for (mut source, target) in command.pairs() {
        // `link/` and `link/.` mean the folder that the link leads to.
        if (source.shown.ends_with('/') || source.last_name() == ".") && source.path.is_symlink() {
            source.path = fs::canonicalize(&source.path).unwrap_or(source.path);
        }
        if source.shown.ends_with('/') && command.attempt(format_args!("stat {source}"), source.look()).is_none() {
            continue;
        }
        let is_special = command.call.shell.is_special(&source.shown);
        let is_folder = !is_special && source.path.is_dir() && (how.follows_links || !source.path.is_symlink());
        if !is_special && is_same_file(&source.path, &target.path, how, command.has("backup")) {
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

/// Copies all that it can, and returns that, each folder before what is in it.
pub async fn tree(command: &mut CommandRun<'_>, source: &Operand, target: &Operand, how: How) -> Vec<Copied> {
    let mut copied = Vec::new();
    let (mut pending, mut links) = (vec![(source.clone(), target.clone())], Vec::new());
    while let Some((source, target)) = pending.pop() {
        if command.is_halted() {
            return copied;
        }
        if command.call.shell.is_special(&source.shown) {
            file(command, &source, &target, None).await;
            continue;
        }
        let found = if how.follows_links { fs::metadata(&source.path) } else { fs::symlink_metadata(&source.path) };
        match found {
            Ok(found) if found.is_dir() && source.path.is_symlink() && is_inside(&target.path, &source.path) => {
                command.fail(format_args!("cannot copy a directory, {source}, into itself, {target}"));
            }
            Ok(found) if found.is_dir() => {
                let made = match target.path.is_dir() {
                    true => Ok(()),
                    false => fs::create_dir(&target.path).map(|()| command.tell(format_args!("{source} -> {target}"))),
                };
                if made.is_ok() {
                    copied.push(Copied { source: source.clone(), target: target.clone(), is_folder: true });
                }
                let names =
                    command.attempt(format_args!("copy {source} to {target}"), made.and_then(|()| source.entries()));
                pending.extend(names.iter().flatten().rev().map(|name| (source.join(name), target.join(name))));
            }
            _ if !command.may_replace(&source, &target) => {}
            Ok(found) if found.is_symlink() => links.push((source, target)),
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
    let opened = command.call.shell.open(&source.shown).about(format_args!("cannot read {source}"));
    let Some(input) = command.call.attempt(opened) else {
        command.failures += 1;
        return false;
    };
    let existed = target.path.exists();
    if !command.back_up(target) {
        return false;
    }
    let written = write(command, &Reader::new(input), target).await;
    if command.call.attempt(written.about(format_args!("cannot copy {source} to {target}"))).is_none() {
        command.failures += 1;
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

async fn write(command: &CommandRun<'_>, input: &Reader, target: &Operand) -> Result {
    let output = Writer::whole_or_nothing(command.call.shell.create(&target.shown, false)?);
    input.copy_to(&output, u64::MAX).await?;
    output.finish()
}
