//! What a program has added to the mounts, which is removed again if it meets the write limit.
//!
//! Nothing may be lost that way. A new file could be the only copy of whatever the program has taken in, so all stay unless all of that
//! is still there. And if something else may depend on the new files, only the one that was cut off goes.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::{GuestPath, join};
use creel_sandbox::fs::{Entry, Files};
use parking_lot::Mutex;

/// Past this, the paths are forgotten and the files stay.
const MAX_BYTES_OF_PATHS: usize = 64 << 20;
const PIECE_BYTES: usize = 256 << 10;

/// A device and an inode.
type FileId = (u64, u64);

#[derive(Clone, Copy, PartialEq)]
struct FileState {
    id: FileId,
    size: u64,
    modified: (i64, i64),
}

impl FileState {
    fn of(found: &Metadata) -> Self {
        Self { id: (found.dev(), found.ino()), size: found.len(), modified: (found.mtime(), found.mtime_nsec()) }
    }
}

#[derive(Default)]
pub(crate) struct Additions(Mutex<Added>);

#[derive(Default)]
struct Added {
    paths: BTreeSet<PathBuf>,
    /// Each new file as the program last wrote it. Any difference is somebody else's change.
    as_last_written: HashMap<FileId, FileState>,
    /// The files whose write was refused at the limit.
    cut_off: BTreeSet<PathBuf>,
    /// The mount that was full, if the limit was that of one such as `/tmp`. What the program made elsewhere stays.
    full_mount: Option<PathBuf>,
    /// The older files that it has read, each with its time of change, which unlike the other times cannot be set.
    older_files_read: HashMap<PathBuf, (FileState, (i64, i64))>,
    /// Whether it has had input whose source cannot be looked at again, such as a request's answer or somebody else's write.
    may_hold_only_copy: bool,
    /// Whether the program has changed, moved or removed an older file. That may now need a new one, as a branch needs its commits.
    has_changed_older_files: bool,
    bytes_of_paths: usize,
}

/// What a program is about to do with a file that exists.
pub(crate) struct Use {
    pub reads: bool,
    pub changes: bool,
}

/// What became of a program's files.
#[derive(Default)]
pub(crate) struct Removal {
    pub removed: usize,
    pub kept: usize,
    pub has_changed_older_files: bool,
}

impl Additions {
    pub fn record_made(&self, path: &GuestPath, now: &Metadata) {
        let mut added = self.0.lock();
        if added.try_count_path(path.as_path()) {
            added.paths.insert(path.as_path().into());
            added.as_last_written.insert(FileState::of(now).id, FileState::of(now));
        }
    }

    pub fn record_use(&self, path: &GuestPath, found: &Metadata, Use { reads, changes }: Use) {
        let (mut added, path, state) = (self.0.lock(), path.as_path(), FileState::of(found));
        if added.paths.contains(path) && added.as_last_written.get(&state.id) == Some(&state) {
            return;
        }
        // If the program made it, somebody else has changed it since.
        added.as_last_written.remove(&state.id);
        added.has_changed_older_files |= changes;
        if reads && !added.older_files_read.contains_key(path) && added.try_count_path(path) {
            added.older_files_read.insert(path.into(), (state, change_time(found)));
        }
    }

    /// The program has made the file `before` into `after`. It stays the program's only if nobody else had changed it.
    pub fn record_changed(&self, before: &Metadata, after: &Metadata) {
        if before.is_dir() {
            return;
        }
        let (mut added, [before, after]) = (self.0.lock(), [before, after].map(FileState::of));
        match added.as_last_written.remove(&before.id) {
            Some(written) if written == before => drop(added.as_last_written.insert(after.id, after)),
            // The program may have read the other's change through the same handle, and overwritten it now.
            Some(_) => added.may_hold_only_copy = true,
            None => {}
        }
    }

    /// Somebody else has written to a file in the instant after the program made it.
    pub fn record_changed_by_another(&self, now: &Metadata) {
        let mut added = self.0.lock();
        added.as_last_written.remove(&FileState::of(now).id);
        added.may_hold_only_copy = true;
    }

    /// The program may have data whose source cannot be looked at again.
    pub fn record_other_input(&self) {
        self.0.lock().may_hold_only_copy = true;
    }

    pub fn record_cut_off(&self, path: &GuestPath) {
        self.0.lock().cut_off.insert(path.as_path().into());
    }

    pub fn record_full(&self, mount: &Path) {
        self.0.lock().full_mount = Some(mount.into());
    }

    pub fn record_removed(&self, path: &GuestPath, removed: &Metadata) {
        self.0.lock().record_name_lost(path.as_path(), removed);
    }

    pub fn record_renamed(&self, from: &GuestPath, to: &GuestPath, replaced: Option<&Metadata>) {
        let (mut added, from, to) = (self.0.lock(), from.as_path(), to.as_path());
        let has_replaced_older = replaced.is_some_and(|replaced| !added.record_name_lost(to, replaced));
        if has_replaced_older || !added.paths.contains(from) {
            added.has_changed_older_files = true;
            added.paths.remove(from);
            return;
        }
        if added.cut_off.remove(from) {
            added.cut_off.insert(to.into());
        }
        let inside = added.paths.range(from.to_owned()..).map_while(|path| path.strip_prefix(from).ok());
        for inside in inside.map(Path::to_owned).collect::<Vec<_>>() {
            added.paths.remove(&join(from, &inside));
            if added.try_count_path(&join(to, &inside)) {
                added.paths.insert(join(to, &inside));
            }
        }
    }

    /// Whether a new file, wherever it lies, could hold data that is nowhere else.
    pub fn may_hold_only_copy(&self, files: &Files) -> bool {
        matches!(self.0.lock().what_to_keep(files), Keep::All)
    }

    /// Removes what may go.
    pub fn remove(&self, files: &Files) -> Removal {
        let mut added = self.0.lock();
        let keep = added.what_to_keep(files);
        let mut removal = Removal { has_changed_older_files: added.has_changed_older_files, ..Removal::default() };
        // Each folder comes after what is in it.
        for path in std::mem::take(&mut added.paths).into_iter().rev() {
            let Some(now) = find(files, &path) else { continue };
            let may_go = added.is_as_written(&now)
                && added.full_mount.as_ref().is_none_or(|mount| path.starts_with(mount))
                && match keep {
                    Keep::All => added.cut_off.contains(&path) && holds_only_zeros(files, &path),
                    Keep::AllButCutOff => added.cut_off.contains(&path),
                    Keep::Nothing => true,
                };
            if may_go && files.remove(&GuestPath::new(&path), now.is_dir()).is_ok() {
                removal.removed += 1;
            } else {
                removal.kept += 1;
            }
        }
        removal
    }
}

enum Keep {
    All,
    AllButCutOff,
    Nothing,
}

fn find(files: &Files, path: &Path) -> Option<Metadata> {
    files.find(&GuestPath::new(path)).ok().flatten().map(|found| found.metadata)
}

/// Such a file is the copy of nothing.
fn holds_only_zeros(files: &Files, path: &Path) -> bool {
    let Ok((file, _)) = files.open_known_file(&GuestPath::new(path)) else { return false };
    let (mut file, zeros, mut piece) = (file.handle(), vec![0; PIECE_BYTES], vec![0; PIECE_BYTES]);
    loop {
        match file.read(&mut piece) {
            Ok(0) => return true,
            Ok(length) if piece[..length] == zeros[..length] => {}
            _ => return false,
        }
    }
}

fn change_time(found: &Metadata) -> (i64, i64) {
    (found.ctime(), found.ctime_nsec())
}

impl Added {
    fn what_to_keep(&self, files: &Files) -> Keep {
        let is_as_it_was = |(path, read): (&PathBuf, &_)| {
            find(files, path).is_some_and(|now| (FileState::of(&now), change_time(&now)) == *read)
        };
        let is_incomplete = self.bytes_of_paths > MAX_BYTES_OF_PATHS;
        if self.may_hold_only_copy || is_incomplete || !self.older_files_read.iter().all(is_as_it_was) {
            return Keep::All;
        }
        let mut is_needed = self.has_changed_older_files;
        for path in &self.paths {
            // Whoever has taken it away may have written to it first.
            let Some(now) = find(files, path) else { return Keep::All };
            is_needed = is_needed || self.may_be_built_on(path, &now, files);
        }
        if is_needed { Keep::AllButCutOff } else { Keep::Nothing }
    }

    /// Whether somebody else may need the new file or folder at `path`: they have changed it or added to it, or it is a part of an
    /// older repository, whose references they can copy.
    fn may_be_built_on(&self, path: &Path, now: &Metadata, files: &Files) -> bool {
        let is_older_repository = |above: &Path| above.ends_with(".git") && !self.paths.contains(above);
        let holds_only_new = || {
            let is_new = |entry: Entry<_>| self.paths.contains(&path.join(entry.name));
            files
                .list_bytes(&GuestPath::new(path))
                .is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(is_new)))
        };
        !self.is_as_written(now) || path.ancestors().any(is_older_repository) || (now.is_dir() && !holds_only_new())
    }

    fn is_as_written(&self, now: &Metadata) -> bool {
        now.is_dir() || self.as_last_written.get(&FileState::of(now).id) == Some(&FileState::of(now))
    }

    /// Notes that `file` no longer has the name `path`. Returns whether it was a new one.
    fn record_name_lost(&mut self, path: &Path, file: &Metadata) -> bool {
        let is_new = self.paths.remove(path);
        self.has_changed_older_files |= !is_new;
        self.may_hold_only_copy |= is_new && !self.is_as_written(file);
        is_new
    }

    fn try_count_path(&mut self, path: &Path) -> bool {
        self.bytes_of_paths = self.bytes_of_paths.saturating_add(path.as_os_str().len());
        self.bytes_of_paths <= MAX_BYTES_OF_PATHS
    }
}
