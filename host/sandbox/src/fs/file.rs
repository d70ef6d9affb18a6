//! Open files, and whether each has its name yet.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::{GuestPath, join};
use creel_grants::Permit;
use parking_lot::Mutex;

use super::usage::{ENTRY_BYTES, FolderUsage, release};
use crate::Keeper;
use crate::layers::Stamp;

/// An open regular file.
pub struct File {
    opened: std::fs::File,
    /// The file that a replacement was copied into. Later writes go there.
    pub(super) copied_into: OnceLock<std::fs::File>,
    /// Set once undo knows of a write to it.
    pub(super) kept_by: OnceLock<Arc<Keeper>>,
    pub writable: bool,
    pub path: GuestPath,
    pub(super) status: Mutex<Status>,
    /// Held through each write. An append sets `O_APPEND` for a moment, which would send any other write to the end too.
    pub(super) writing: Mutex<()>,
    /// How many bytes it was grown by, and that no write has yet filled. They have counted towards `writeMb` already.
    pub(super) unfilled: Mutex<u64>,
    /// A hard link that a program has made while this was open for writing. That is a copy, which later writes do not reach.
    pub(super) linked_as: OnceLock<GuestPath>,
}

#[derive(Clone)]
pub(super) struct Status {
    pub stage: Stage,
    /// Where the file is, or will be.
    pub host: PathBuf,
    pub usage: Option<Arc<FolderUsage>>,
    /// Whether it was opened by a guarded name. `host` follows only this call's moves, so it cannot say that for good.
    pub was_guarded: bool,
    /// Its [`stamp_if_hard_linked`] when it was opened.
    pub first_stamp: Option<Stamp>,
}

impl Status {
    pub fn named(host: PathBuf) -> Self {
        Self { stage: Stage::Named, host, usage: None, was_guarded: false, first_stamp: None }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// The file has its name, and others see each write.
    Named,
    /// New content that has no name yet. It will replace a file of this size, if there is one.
    Pending { replaces: Option<u64> },
    /// New content that will never get its name, because a write to it failed or it came too late.
    Abandoned,
    /// The call removed or replaced the file itself, and still holds it open.
    Removed,
}

impl File {
    /// Wraps a file that has been opened for reading at the host path `path`, and that needs no verdict.
    pub fn outside_the_mounts(opened: std::fs::File, path: &GuestPath) -> Arc<Self> {
        Self::new(opened, false, path, Status::named(path.as_path().into()))
    }

    pub(super) fn new(opened: std::fs::File, writable: bool, path: &GuestPath, status: Status) -> Arc<Self> {
        Arc::new(Self {
            opened,
            copied_into: OnceLock::new(),
            kept_by: OnceLock::new(),
            writable,
            path: path.clone(),
            status: Mutex::new(status),
            writing: Mutex::default(),
            unfilled: Mutex::default(),
            linked_as: OnceLock::new(),
        })
    }

    pub fn handle(&self) -> &std::fs::File {
        self.copied_into.get().unwrap_or(&self.opened)
    }

    /// Takes up to `bytes` of the unfilled ones, and returns how many that was.
    pub(super) fn take_unfilled(&self, bytes: u64) -> u64 {
        let mut unfilled = self.unfilled.lock();
        let filled = bytes.min(*unfilled);
        *unfilled -= filled;
        filled
    }

    /// Gives up pending content, and leaves the file of that name as it is.
    pub(super) fn abandon(&self) {
        let mut status = self.status.lock();
        if let Stage::Pending { replaces } = status.stage {
            let name = if replaces.is_none() { ENTRY_BYTES } else { 0 };
            release(status.usage.as_ref(), name + self.opened.metadata().map_or(0, |found| found.len()));
            status.stage = Stage::Abandoned;
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.abandon();
        if let Some(keeper) = self.kept_by.get() {
            keeper.close(&self.status.get_mut().host);
        }
    }
}

/// Something that counts towards a call's open files for as long as it lives.
pub(super) struct Counted<T> {
    pub inner: T,
    pub _token: Arc<()>,
}

/// The files that a call has open for changing.
#[derive(Default)]
pub(super) struct Changing(Mutex<Vec<Weak<File>>>);

impl Changing {
    pub fn add(&self, file: &Arc<File>) {
        let mut files = self.0.lock();
        files.retain(|file| file.strong_count() > 0);
        files.push(Arc::downgrade(file));
    }

    pub fn all(&self) -> Vec<Arc<File>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// The call's open files that write to this one, under any of its names.
    pub fn writers_of(&self, found: &Metadata) -> Vec<Arc<File>> {
        let is_writer = |file: &Arc<File>| {
            file.writable && Metadata::from_file(file.handle()).is_ok_and(|open| is_same_file(&open, found))
        };
        self.all().into_iter().filter(is_writer).collect()
    }

    pub fn has_writer(&self, found: &Metadata) -> bool {
        !self.writers_of(found).is_empty()
    }

    /// The call has removed or replaced the file at `host`. A program may have opened another file by that name long before, which its
    /// owner has since moved or linked to. So a program's file counts as removed only if it has no name left.
    pub fn removed(&self, host: &Path, permit: &Permit) {
        let has_no_name = |file: &Arc<File>| Metadata::from_file(file.handle()).is_ok_and(|open| open.nlink() == 0);
        for file in self.all().into_iter().filter(|file| !permit.is_for_programs() || has_no_name(file)) {
            let mut status = file.status.lock();
            if status.stage == Stage::Named && status.host == host {
                status.stage = Stage::Removed;
                status.usage = None;
            }
        }
    }

    /// The call has moved a file or folder, which now counts towards `usage`.
    pub fn moved(&self, from: &Path, to: &Path, usage: Option<&Arc<FolderUsage>>) {
        for file in self.all() {
            let mut status = file.status.lock();
            if status.stage == Stage::Named
                && let Ok(rest) = status.host.strip_prefix(from)
            {
                status.host = join(to, rest);
                status.usage = usage.cloned();
            }
        }
    }
}

pub fn has_other_names(found: &Metadata) -> bool {
    found.is_file() && found.nlink() > 1
}

pub(super) fn stamp_if_hard_linked(found: &Metadata) -> Option<Stamp> {
    has_other_names(found).then(|| Stamp::of(found))
}

pub(super) fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}
