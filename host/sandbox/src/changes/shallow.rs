//! Keeps an undo from breaking a repository in which somebody has built on a shallow fetch.
//!
//! The file `shallow` lists the commits whose parents were not fetched. An undo leaves those commits, as it does every object. If a
//! reference still leads to one that the file no longer lists, git takes the repository for damaged.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use creel_grants::git::is_repository;

use super::change::{ByPath, Change};
use super::error::{Conflict, Error, Result};
use super::three_way::text_of;
use crate::disk::DISK;
use crate::layers::{Kind, Version, View};

const IS_NEEDED: &str =
    "somebody has set a reference since the shallow fetch, and git may need this file to read its commits";

pub(super) fn check_keeps_needed_boundaries(edits: &ByPath) -> Result<()> {
    for (host, Change { before, after }) in edits.iter().filter(|(host, _)| host.ends_with("shallow")) {
        let Some(repository) = host.parent().filter(|folder| is_repository(folder, DISK)) else { continue };
        if !lines_of(before)?.is_subset(&lines_of(after)?)
            && has_newer_reference(repository, before.stamp.map_or(i64::MIN, |stamp| stamp.modified), edits)?
        {
            return Err(Error::Conflicts(vec![Conflict { host: host.clone(), reason: IS_NEEDED }]));
        }
    }
    Ok(())
}

fn lines_of(file: &Version) -> io::Result<HashSet<Vec<u8>>> {
    let text = if file.kind() == Kind::File { text_of(file)? } else { None };
    Ok(text.unwrap_or_default().split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect())
}

/// Whether a reference that `edits` leave alone was written at or after `since`.
fn has_newer_reference(repository: &Path, since: i64, edits: &ByPath) -> io::Result<bool> {
    let disk = View::disk();
    let mut references = vec![repository.join("HEAD"), repository.join("packed-refs")];
    let [refs, work_trees] = ["refs", "worktrees"].map(|name| repository.join(name));
    references.extend(disk.descendants(&refs)?.iter().map(|inside| refs.join(inside)));
    references.extend(disk.names_in(&work_trees)?.iter().map(|name| work_trees.join(name).join("HEAD")));
    for host in references.iter().filter(|host| !edits.contains_key(*host)) {
        if disk.version(host)?.stamp.is_some_and(|stamp| stamp.kind() == Kind::File && stamp.modified >= since) {
            return Ok(true);
        }
    }
    Ok(false)
}
