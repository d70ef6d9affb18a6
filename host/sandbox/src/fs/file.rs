//! Open files, and writing to them.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::{GuestPath, join};
use parking_lot::Mutex;
use rustix::fs::{OFlags, Timestamps, fcntl_setfl};
use rustix::io::Errno;

use super::disk::{Walked, walk};
use super::lock::lock;
use super::quota::{FolderUsage, release};
use super::{Error, Files, Result};

/// An open regular file.
pub(crate) struct File {
    opened: std::fs::File,
    /// The file that a replacement was copied into. Later writes go there.
    pub(super) copied_into: OnceLock<std::fs::File>,
    pub writable: bool,
    pub path: GuestPath,
    pub(super) status: Mutex<Status>,
}

#[derive(Clone)]
pub(super) struct Status {
    pub stage: Stage,
    /// Where the file is, or will be.
    pub host: PathBuf,
    pub usage: Option<Arc<FolderUsage>>,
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
    pub(super) fn new(opened: std::fs::File, writable: bool, path: &GuestPath, status: Status) -> Arc<Self> {
        Arc::new(Self {
            opened,
            copied_into: OnceLock::new(),
            writable,
            path: path.clone(),
            status: Mutex::new(status),
        })
    }

    pub fn handle(&self) -> &std::fs::File {
        self.copied_into.get().unwrap_or(&self.opened)
    }

    /// Gives up pending content, and leaves the file of that name as it is.
    pub(super) fn abandon(&self) {
        let mut status = self.status.lock();
        if let Stage::Pending { replaces } = status.stage {
            let name = if replaces.is_none() { super::quota::ENTRY_BYTES } else { 0 };
            release(status.usage.as_ref(), name + self.opened.metadata().map_or(0, |found| found.len()));
            status.stage = Stage::Abandoned;
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.abandon();
    }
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

    /// Whether the call has this file open for writing, under any of its names.
    pub fn has_writer(&self, found: &Metadata) -> bool {
        let is_writer = |file: &Arc<File>| {
            file.writable && Metadata::from_file(file.handle()).is_ok_and(|open| is_same_file(&open, found))
        };
        self.all().iter().any(is_writer)
    }

    /// The call has removed or replaced the file at `host`.
    pub fn removed(&self, host: &Path) {
        for file in self.all() {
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

pub(super) fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

impl Files {
    /// Writes at `offset`, or at the end.
    pub(crate) fn write_at(&self, file: &File, bytes: &[u8], offset: Option<u64>) -> Result {
        // An append overwrites nothing, so the call need not have seen what is there.
        self.change(file, offset.is_some(), |status, size| {
            let (start, length) = (offset.unwrap_or(size), bytes.len() as u64);
            // A hole counts: the file is that large to whoever copies it.
            self.charge_written(start.saturating_sub(size).saturating_add(length))?;
            if length > 0 {
                self.reserve_growth(status, size, start.saturating_add(length))?;
            }
            let mut handle = file.handle();
            if let Some(offset) = offset {
                return Ok(handle.write_all_at(bytes, offset)?);
            }
            // The kernel finds the end, so that another program can append to the file at the same time.
            fcntl_setfl(handle, OFlags::APPEND)?;
            let written = handle.write_all(bytes);
            fcntl_setfl(handle, OFlags::empty())?;
            Ok(written?)
        })
    }

    pub(crate) fn set_size(&self, file: &File, new_size: u64) -> Result {
        self.change(file, true, |status, size| {
            self.charge_written(new_size.saturating_sub(size))?;
            self.reserve_growth(status, size, new_size)?;
            file.handle().set_len(new_size)?;
            release(status.usage.as_ref(), size.saturating_sub(new_size));
            Ok(())
        })
    }

    pub(crate) fn set_file_times(&self, file: &File, times: &Timestamps) -> Result {
        // The kernel lets an owner do this through a read-only descriptor, so such a one goes by its path.
        if file.writable {
            self.change(file, false, |_, _| Ok(rustix::fs::futimens(file.handle(), times)?))
        } else {
            self.set_times(&file.path, true, times)
        }
    }

    fn reserve_growth(&self, status: &Status, size: u64, new_size: u64) -> Result {
        let may_exceed_by = match status.stage {
            // Content that is no larger than the old always fits, even in a folder that is over its limit.
            Stage::Pending { replaces: Some(old_size) } if new_size <= old_size => u64::MAX,
            Stage::Pending { replaces: Some(old_size) } => old_size,
            _ => 0,
        };
        self.reserve(status.usage.as_ref(), new_size.saturating_sub(size), may_exceed_by)
    }

    /// Runs `act`, which is given the file's size, unless its work would be lost or would undo someone else's.
    fn change(&self, file: &File, overwrites: bool, act: impl FnOnce(&Status, u64) -> Result) -> Result {
        if !file.writable {
            return Err(Errno::BADF.into());
        }
        let status = file.status.lock().clone();
        match status.stage {
            Stage::Abandoned => return Err(Errno::IO.into()),
            Stage::Pending { .. } | Stage::Removed => {
                return act(&status, file.handle().metadata()?.len()).inspect_err(|_| file.abandon());
            }
            Stage::Named => {}
        }
        let _lock = match walk(status.host.parent().unwrap_or(&status.host)) {
            Ok(Walked::Folder(folder)) => Some(lock(&[&folder]).map_err(|error| self.noted(error))?),
            // Someone else has moved the folder, so nobody can replace the file by that name.
            _ => None,
        };
        let before = Metadata::from_file(file.handle())?;
        if before.nlink() == 0 {
            return Err(self.noted(Error::Changed(file.path.clone())));
        }
        if overwrites {
            self.check_unchanged(&file.path, &status.host, Some(&before))?;
        }
        let outcome = act(&status, before.len());
        self.versions.lock().changed(&status.host, Some(&before), Some(&Metadata::from_file(file.handle())?));
        outcome
    }

    /// Fails if the call has read the file at `host`, and someone else has changed it since.
    pub(super) fn check_unchanged(&self, asked: &GuestPath, host: &Path, now: Option<&Metadata>) -> Result {
        let changed = || Error::Changed(asked.clone());
        if self.versions.lock().is_stale(host, now) {
            return Err(self.noted(changed()));
        }
        // The call may have been turned back before, and have read the file again.
        self.footprint.retract(|| changed().to_string());
        Ok(())
    }
}
