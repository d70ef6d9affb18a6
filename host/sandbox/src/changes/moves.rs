//! Files that a request has moved. To undo, a move is a removal and an addition, and taking back only the addition would
//! lose the file.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use creel_core::path::{join, within};
use creel_grants::git::{POINTER, can_steer_git};

use super::history::Restorations;
use crate::disk::DISK;
use crate::layers::{Kind, Stamp, Version};

/// The changed files that are on the disk now, by [`Stamp::content_id`].
pub(super) struct Survivors(HashMap<(u64, u64, i64), Version>);

impl Survivors {
    pub fn among(now: &BTreeMap<PathBuf, Version>, restorations: &Restorations) -> Self {
        let mut contents = HashMap::new();
        for (host, file) in now.iter().filter(|(_, version)| version.kind() == Kind::File) {
            for id in restorations.stamps_of(host, file).flatten().filter_map(Stamp::content_id) {
                contents.insert(id, file.clone());
            }
        }
        Self(contents)
    }

    /// Gives the file at `host`, of which no copy was kept, its content, if that has only been moved.
    ///
    /// A program can give a new file the id of one that it has removed, so nothing that could steer git is filled in.
    pub fn fill_in(&self, host: &Path, version: &mut Version) {
        if version.is_lost()
            && version.kind() == Kind::File
            && let Some(survivor) = version.stamp.and_then(Stamp::content_id).and_then(|id| self.0.get(&id))
            && !can_steer_git(host, DISK)
            && survivor.starts_with(POINTER).is_ok_and(|is_pointer| !is_pointer)
        {
            version.content = survivor.content.clone();
        }
    }
}

/// The files that an undo does not put back, and where they may be instead.
#[derive(Default)]
pub(super) struct Unrestored {
    /// Each path that one of them has had.
    paths: BTreeSet<PathBuf>,
    /// Those that a copy may be all that is left of, by size. A move to another disk, or in a draft, is a copy.
    by_size: HashMap<u64, Vec<Version>>,
}

impl Unrestored {
    /// Notes that `host` stays as it is `now`, and does not become `original` again.
    pub fn add(&mut self, host: &Path, original: &Version, now: &Version) -> io::Result<()> {
        if original.kind() == Kind::Special && now.kind() != Kind::Special {
            self.paths.insert(host.into());
        }
        if original.kind() != Kind::File || original.has_content_of(now)? {
            return Ok(());
        }
        self.paths.insert(host.into());
        if original.size() > 0 && (original.is_lost() || now.kind() != Kind::File) {
            self.by_size.entry(original.size()).or_default().push(original.clone());
        }
        Ok(())
    }

    /// Call it for each move, oldest first.
    pub fn follow(&mut self, from: &Path, to: &Path) {
        let moved = self.paths.range(from.to_owned()..).take_while(|path| within(path, from));
        let moved: Vec<PathBuf> = moved.filter_map(|path| Some(join(to, path.strip_prefix(from).ok()?))).collect();
        self.paths.extend(moved);
    }

    /// Whether `now`, which is what `host` is, may be one of the files.
    pub fn may_be(&self, host: &Path, now: &Version) -> io::Result<bool> {
        if now.kind() != Kind::File {
            return Ok(now.kind() == Kind::Special && self.paths.contains(host));
        }
        for original in self.by_size.get(&now.size()).into_iter().flatten() {
            if original.is_lost() || original.has_content_of(now)? {
                return Ok(true);
            }
        }
        Ok(self.paths.contains(host))
    }
}
