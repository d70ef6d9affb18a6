//! One call's view of the disk: its permit, what it has used, and the record of what it did.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, Metadata};
use creel_core::path::GuestPath;
use creel_grants::git::Remembered;
use creel_grants::{Permit, Refusal};
use parking_lot::Mutex;

use super::error::{Error, Result};
use super::file::{Changing, File};
use super::lock::{FolderLocks, lock};
use super::usage::Quota;
use crate::control::Control;
use crate::layers::View;
use crate::versions::Versions;
use crate::{Author, Claims, Footprint};

/// One call's view of the disk. Its operations block: one that changes a file may wait seconds for a lock.
pub struct Files {
    pub(super) permit: Arc<Permit>,
    pub(super) claims: Claims,
    pub(super) footprint: Footprint,
    pub(super) control: Arc<Control>,
    pub(super) quota: Quota,
    pub(super) versions: Arc<Mutex<Versions>>,
    pub(super) changing: Arc<Changing>,
    /// The indexes that a program has copied before their packs, by host path.
    pub(super) waiting_pack_indexes: Arc<Mutex<HashMap<PathBuf, Arc<File>>>>,
    pub(super) last_index: Mutex<Option<HiddenInIndex>>,
    /// `None` if its changes are nobody's, and cannot be undone.
    pub(super) author: Option<Arc<Author>>,
}

/// The hidden files that an index tracks, by host path.
pub(super) struct HiddenInIndex {
    /// The work tree, and the index's inode and time of change.
    pub version: (PathBuf, u64, i64, i64),
    pub files: Arc<BTreeMap<PathBuf, Remembered>>,
}

impl Files {
    pub fn new(permit: Arc<Permit>, claims: Claims, footprint: Footprint) -> Self {
        Self::for_guest(permit, claims, footprint, Arc::new(Control::unlimited()))
    }

    /// For the host's own use, where no claims apply and nothing is audited.
    pub fn for_host(permit: Permit) -> Self {
        Self::new(Arc::new(permit), Arc::new(|_| Ok(None)), Footprint::default())
    }

    /// Once `control` says to stop, no change by a path begins, and every wait ends.
    pub fn for_guest(permit: Arc<Permit>, claims: Claims, footprint: Footprint, control: Arc<Control>) -> Self {
        permit.forget_repositories();
        // Programs share files by locking them, and expect a write to succeed whoever wrote before.
        let versions = if permit.is_for_programs() {
            Arc::new(Mutex::new(Versions::forgetful()))
        } else {
            control.versions.clone()
        };
        Self {
            permit,
            claims,
            footprint,
            control,
            quota: Quota::default(),
            versions,
            changing: Arc::default(),
            waiting_pack_indexes: Arc::default(),
            last_index: Mutex::default(),
            author: None,
        }
    }

    /// Records its changes as those of `author`.
    #[must_use]
    pub fn by(self, author: Option<Arc<Author>>) -> Self {
        Self { author, ..self }
    }

    /// The same call's view under another permit. Its open files, counts and record go on.
    #[must_use]
    pub fn under(&self, permit: Arc<Permit>) -> Self {
        Self {
            permit,
            claims: self.claims.clone(),
            footprint: self.footprint.clone(),
            control: self.control.clone(),
            quota: self.quota.clone(),
            versions: self.versions.clone(),
            changing: self.changing.clone(),
            waiting_pack_indexes: self.waiting_pack_indexes.clone(),
            last_index: Mutex::default(),
            author: self.author.clone(),
        }
    }

    /// The disk around `host`, through the caller's drafts.
    pub(super) fn view(&self, host: &Path) -> View<'_> {
        View::new(self.permit.drafts_over(host))
    }

    pub(super) fn lock(&self, folders: &[&Dir]) -> Result<FolderLocks> {
        match lock(folders, &self.control) {
            Err(Error::Stopped) => Err(Error::Stopped),
            locked => locked.map_err(|error| self.noted(error)),
        }
    }

    pub(super) fn refuse_special(&self, path: &GuestPath, found: Option<&Metadata>, write: bool) -> Result {
        if found.is_none_or(|found| found.is_file() || found.is_dir()) {
            return Ok(());
        }
        let verb = if write { "write" } else { "read" };
        Err(self.forbid(
            format_args!("{verb} {path}"),
            "it is a FIFO, socket or device, and guests get only files and folders",
        ))
    }

    /// Refuses what no grant can allow.
    pub(super) fn forbid(&self, tried: std::fmt::Arguments<'_>, reason: &str) -> Error {
        self.refused(Refusal::new(tried, "host", reason, None), false)
    }

    /// A guest gets only an error number, so the call's result is given the words.
    pub(super) fn noted(&self, error: Error) -> Error {
        self.footprint.note(error.to_string());
        error
    }

    pub(super) fn refused(&self, refusal: Refusal, is_probe: bool) -> Error {
        self.footprint.refused(refusal.clone(), is_probe);
        Error::Refused(Box::new(refusal))
    }

    pub(super) fn record_read(&self, host: &Path) {
        self.footprint.add(|effects| &mut effects.read, || host.to_string_lossy().into_owned());
    }

    pub(super) fn record_written(&self, host: &Path) {
        self.footprint
            .add_written(host, self.permit.mounts().holding(host).map_or(Path::new("/"), |mount| &mount.host));
    }

    /// Fails if the call has read the file at `host`, and someone else has changed it since.
    pub(super) fn check_unchanged(&self, asked: &GuestPath, host: &Path, now: Option<&Metadata>) -> Result {
        let changed = || Error::Changed(asked.clone());
        // The change may be by one of the call's own programs.
        if !self.control.has_program_limits() && self.versions.lock().is_stale(host, now) {
            return Err(self.noted(changed()));
        }
        // The call may have been turned back before, and have read the file again.
        self.footprint.retract(|| changed().to_string());
        Ok(())
    }
}
