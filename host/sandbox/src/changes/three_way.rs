//! Decides what each path becomes when one side's changes are carried over to the other.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use creel_grants::git::{POINTER, can_steer_git, is_in_git_folder, is_object, is_object_in_git_folder};
use similar::TextMerge;

use super::change::{ByPath, Change, means_the_same};
use super::error::{Conflict, Error, Result};
use super::packed_references::packed_by_others;
use crate::disk::DISK;
use crate::layers::{Kind, MAX_TEXT_BYTES, Version, View};

/// A version, or why there is none.
pub(super) type Merged = std::result::Result<Version, &'static str>;

/// Carries `change` over to `current`, which is what `host` is on the other side.
pub(super) fn merge(host: &Path, change: &Change, current: &Version) -> io::Result<Merged> {
    let Change { before: base, after: wanted } = change;
    if means_the_same(host, wanted, current)? {
        return Ok(Ok(current.clone()));
    }
    if means_the_same(host, base, current)? {
        return Ok(Ok(wanted.clone()));
    }
    Ok(match (base.kind(), wanted.kind(), current.kind()) {
        (Kind::Folder, Kind::Folder, Kind::Folder) => Ok(wanted.clone()),
        (_, Kind::Folder, Kind::Folder) => Ok(current.clone()),
        // An object's name is its content, however that was compressed.
        (_, Kind::File, Kind::File) if is_object_in_git_folder(host) => Ok(current.clone()),
        // The lines of two harmless configs can add up to one that is not.
        _ if is_in_git_folder(host) || can_steer_git(host, DISK) => {
            Err("the repository has changed on both sides, as when each has made a commit")
        }
        (Kind::File, Kind::File, Kind::File) => merge_files(base, wanted, current)?,
        (Kind::Missing, ..) => Err("somebody else has made it too, with other content"),
        (_, _, Kind::Missing) => Err("somebody else has removed it"),
        _ => Err("somebody else has changed it"),
    })
}

pub(super) fn is_removal(result: &Merged) -> bool {
    result.as_ref().is_ok_and(|version| version.kind() == Kind::Missing)
}

/// A git object is never taken out of a repository that stays. A commit, stash or tag on the other side may need it.
pub(super) fn is_object_that_stays(host: &Path, result: &Merged, is_removed: impl Fn(&Path) -> bool) -> bool {
    let is_in_a_bare_repository = || is_object(host) && !is_in_git_folder(host) && can_steer_git(host, DISK);
    // Git-lfs keeps its `objects` one folder further down.
    let goes_with_its_repository = |objects: &Path| {
        is_removed(objects)
            && objects.ancestors().skip(1).take(2).any(|repository| is_removed(&repository.join("HEAD")))
    };
    // A conflict over an object means only that git has touched it.
    (is_removal(result) || result.is_err())
        && (is_object_in_git_folder(host) || is_in_a_bare_repository())
        && !host.ancestors().any(|folder| folder.ends_with("objects") && goes_with_its_repository(folder))
}

fn merge_files(base: &Version, wanted: &Version, current: &Version) -> io::Result<Merged> {
    let permissions = match [base, wanted, current].map(Version::permissions) {
        [base, wanted, current] if wanted == base || wanted == current => current,
        [base, wanted, current] if current == base => wanted,
        _ => return Ok(Err("somebody else has changed its mode too")),
    };
    if wanted.has_content_of(base)? || wanted.has_content_of(current)? {
        return Ok(Ok(current.with_permissions_except_set_id(permissions)));
    }
    if current.has_content_of(base)? {
        return Ok(Ok(wanted.with_permissions_except_set_id(permissions)));
    }
    let (Some(base), Some(wanted), Some(now)) = (text_of(base)?, text_of(wanted)?, text_of(current)?) else {
        return Ok(Err("somebody else has changed it, and its lines cannot be merged"));
    };
    let merged = TextMerge::from_lines(&base[..], &now[..], &wanted[..]);
    if merged.is_conflicted() {
        return Ok(Err("somebody else has changed the same lines"));
    }
    let mut bytes = Vec::new();
    merged.to_writer(&mut bytes)?;
    if bytes.starts_with(POINTER) {
        return Ok(Err("its merged lines would point git to a repository"));
    }
    Ok(Ok(current.holding(bytes).with_permissions_except_set_id(permissions)))
}

/// Its bytes, unless it is binary, too large or unknown.
pub(super) fn text_of(version: &Version) -> io::Result<Option<Vec<u8>>> {
    if version.is_lost() || version.size() > MAX_TEXT_BYTES {
        return Ok(None);
    }
    Ok(Some(version.bytes()?).filter(|bytes| !bytes.contains(&0)))
}

/// The edits of a merge or an undo, as they are worked out. Each goes from what `destination` has now.
pub(super) struct Edits<'a> {
    destination: View<'a>,
    by_path: ByPath,
    conflicts: Vec<Conflict>,
}

impl<'a> Edits<'a> {
    pub fn new(destination: View<'a>) -> Self {
        Self { destination, by_path: ByPath::new(), conflicts: Vec::new() }
    }

    pub fn add(&mut self, host: &Path, current: Version, merged: Merged) -> io::Result<()> {
        match merged {
            Err(reason) => self.conflict(host, reason),
            Ok(after) if after.is_same_as(&current)? => {}
            Ok(after) if after.is_lost() => self.conflict(host, "its content was not kept"),
            Ok(after) => drop(self.by_path.insert(host.into(), Change { before: current, after })),
        }
        Ok(())
    }

    /// Call it once every path is added. See [`packed_by_others`] for `since`.
    pub fn check_references<'p>(&mut self, changed: impl Iterator<Item = &'p PathBuf>, since: i64) -> io::Result<()> {
        for host in packed_by_others(changed, self.destination, &self.by_path, since)? {
            if self.conflicts.iter().all(|conflict| conflict.host != host) {
                self.conflict(&host, "git has packed this reference since, and somebody may have changed it");
            }
        }
        Ok(())
    }

    /// Checks that the edits make a tree together.
    pub fn finish(mut self) -> Result<ByPath> {
        let emptied = self
            .by_path
            .iter()
            .filter(|(_, edit)| edit.before.kind() == Kind::Folder && edit.after.kind() != Kind::Folder);
        let emptied: Vec<PathBuf> = emptied.map(|(host, _)| host.clone()).collect();
        for folder in emptied.iter().rev() {
            let goes = |name: OsString| {
                self.by_path.get(&folder.join(name)).is_some_and(|edit| edit.after.kind() == Kind::Missing)
            };
            if self.destination.names_in(folder)?.into_iter().all(goes) {
                continue;
            }
            let is_a_repository = ["HEAD", "config"].map(Into::into).into_iter().all(goes);
            if is_a_repository {
                self.conflict(folder, "somebody else has worked in this repository, which would be removed");
            }
            // A folder that was to go stays for somebody else's files.
            if self.by_path.remove(folder).is_some_and(|edit| edit.after.kind() != Kind::Missing) {
                self.conflict(folder, "it is a folder that holds somebody else's files");
            }
        }
        let mut homeless = Vec::new();
        for (host, _) in self.by_path.iter().filter(|(_, edit)| edit.before.kind() == Kind::Missing) {
            let parent = host.parent().unwrap_or(host);
            let has_folder = match self.by_path.get(parent) {
                Some(edit) => edit.after.kind() == Kind::Folder,
                None => self.destination.folder(parent)?.is_some(),
            };
            if !has_folder {
                homeless.push(host.clone());
            }
        }
        for host in homeless {
            self.conflict(&host, "its folder has been removed, or replaced by a file or a link");
        }
        if self.conflicts.is_empty() { Ok(self.by_path) } else { Err(Error::Conflicts(self.conflicts)) }
    }

    fn conflict(&mut self, host: &Path, reason: &'static str) {
        self.conflicts.push(Conflict { host: host.into(), reason });
    }
}
