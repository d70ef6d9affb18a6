//! What a program has added to the mounts, which is removed again if it meets the write limit.
//!
//! Nobody else's data may go with it. So a file stays if somebody else has changed it. All stay if a file that the program has read
//! is no longer as it was, since any of them could be its only copy.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::{GuestPath, join};
use creel_sandbox::fs::Files;
use parking_lot::Mutex;

/// Past this, the paths are forgotten and the files stay.
const MAX_BYTES_OF_PATHS: usize = 64 << 20;

/// A device and an inode.
type FileId = (u64, u64);

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    id: FileId,
    size: u64,
    modified: (i64, i64),
}

impl Stamp {
    fn of(found: &Metadata) -> Self {
        Self { id: (found.dev(), found.ino()), size: found.len(), modified: (found.mtime(), found.mtime_nsec()) }
    }
}

#[derive(Default)]
pub(crate) struct Additions(Mutex<Added>);

#[derive(Default)]
struct Added {
    paths: BTreeSet<PathBuf>,
    /// Each of its files, as the program has left it.
    left: HashMap<FileId, Stamp>,
    /// Those whose write was refused at the limit.
    cut_off: BTreeSet<PathBuf>,
    /// The older files that it has read.
    sources: HashMap<PathBuf, Stamp>,
    /// An older file may then need a new one, as a branch needs its commits.
    has_changed_older_files: bool,
    bytes_of_paths: usize,
}

/// What became of a program's files.
#[derive(Default)]
pub(crate) struct Removal {
    pub removed: usize,
    pub kept: usize,
    pub has_changed_older_files: bool,
}

impl Additions {
    pub fn made(&self, path: &GuestPath, now: &Metadata) {
        let mut added = self.0.lock();
        if added.has_room_for(path.as_path()) {
            added.paths.insert(path.as_path().into());
            added.left.insert(Stamp::of(now).id, Stamp::of(now));
        }
    }

    /// For a file that the program is about to read, or to change.
    pub fn opened(&self, path: &GuestPath, found: &Metadata, reads: bool, changes: bool) {
        let (mut added, path, stamp) = (self.0.lock(), path.as_path(), Stamp::of(found));
        if added.paths.contains(path) && added.left.get(&stamp.id) == Some(&stamp) {
            return;
        }
        // If the program made it, somebody else has changed it since.
        added.left.remove(&stamp.id);
        added.has_changed_older_files |= changes;
        if reads && !added.sources.contains_key(path) && added.has_room_for(path) {
            added.sources.insert(path.into(), stamp);
        }
    }

    /// The program has made the file `before` into `after`. It stays the program's only if nobody else had changed it.
    pub fn changed(&self, before: &Metadata, after: &Metadata) {
        let (mut added, [before, after]) = (self.0.lock(), [before, after].map(Stamp::of));
        if added.left.remove(&before.id) == Some(before) {
            added.left.insert(after.id, after);
        }
    }

    pub fn was_cut_off(&self, path: &GuestPath) {
        self.0.lock().cut_off.insert(path.as_path().into());
    }

    pub fn removed(&self, path: &GuestPath) {
        let mut added = self.0.lock();
        added.has_changed_older_files |= !added.paths.remove(path.as_path());
    }

    pub fn renamed(&self, from: &GuestPath, to: &GuestPath, has_replaced: bool) {
        let (mut added, from, to) = (self.0.lock(), from.as_path(), to.as_path());
        let has_replaced_older = has_replaced && !added.paths.remove(to);
        if has_replaced_older || !added.paths.contains(from) {
            added.has_changed_older_files = true;
            added.paths.remove(from);
            return;
        }
        let inside = added.paths.range(from.to_owned()..).map_while(|path| path.strip_prefix(from).ok());
        for inside in inside.map(Path::to_owned).collect::<Vec<_>>() {
            added.paths.remove(&join(from, &inside));
            if added.has_room_for(&join(to, &inside)) {
                added.paths.insert(join(to, &inside));
            }
        }
    }

    /// For the start of another program. Since the last one, the shell may have removed what a new file is a copy of.
    pub fn keep_so_far(&self) {
        self.0.lock().paths.clear();
    }

    /// Removes what may go. `has_lost_sources` says that the program may have read something else which is gone.
    pub fn remove(&self, files: &Files, has_lost_sources: bool) -> Removal {
        let mut added = self.0.lock();
        let find = |path: &Path| files.find(&GuestPath::new(path)).ok().flatten().map(|found| found.metadata);
        let is_as_it_was = |(path, stamp): (&PathBuf, &Stamp)| find(path).is_some_and(|now| Stamp::of(&now) == *stamp);
        let all_stay =
            has_lost_sources || added.bytes_of_paths > MAX_BYTES_OF_PATHS || !added.sources.iter().all(is_as_it_was);
        let mut removal = Removal { has_changed_older_files: added.has_changed_older_files, ..Removal::default() };
        // Each folder comes after what is in it.
        for path in std::mem::take(&mut added.paths).into_iter().rev() {
            let Some(now) = find(&path) else { continue };
            let is_untouched = now.is_dir() || added.left.get(&Stamp::of(&now).id) == Some(&Stamp::of(&now));
            let may_be_needed = added.has_changed_older_files && !added.cut_off.contains(&path);
            let may_go = is_untouched && !all_stay && !may_be_needed;
            if may_go && files.remove(&GuestPath::new(&path), now.is_dir()).is_ok() {
                removal.removed += 1;
            } else {
                removal.kept += 1;
            }
        }
        removal
    }
}

impl Added {
    fn has_room_for(&mut self, path: &Path) -> bool {
        self.bytes_of_paths = self.bytes_of_paths.saturating_add(path.as_os_str().len());
        self.bytes_of_paths <= MAX_BYTES_OF_PATHS
    }
}
