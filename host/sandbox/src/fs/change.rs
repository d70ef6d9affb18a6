//! Operations that change one name: making, removing and dating.

use std::io::ErrorKind;

use creel_core::path::{GuestPath, within};
use creel_grants::FileOp;
use creel_grants::git::is_object;
use rustix::fs::{AtFlags, Timestamps};
use rustix::io::Errno;

use super::error::{Error, Result};
use super::files::Files;
use super::hold::{Hold, Purpose};
use super::resolve::{Location, Place};
use super::usage::{release, size_of_entry};
use crate::layers::Extent;

impl Files {
    /// The name itself, never what a link of that name leads to.
    pub(super) fn changeable(&self, path: &GuestPath, op: FileOp) -> Result<Location<'_>> {
        let location = self.resolve_for_change(path, op, false)?;
        if op == FileOp::Write && self.permit.mounts().iter().any(|mount| within(&mount.host, &location.host)) {
            return Err(self.forbid(
                format_args!("write {path}"),
                "a mount, or a folder that holds one, cannot be moved, replaced or removed",
            ));
        }
        Ok(location)
    }

    pub(super) fn hold_name(&self, path: &GuestPath, op: FileOp) -> Result<(Hold, Location<'_>)> {
        let (hold, [location]) = self.hold(Purpose::Change, [path], || Ok([self.changeable(path, op)?]))?;
        Ok((hold, location))
    }

    pub(crate) fn make_dir(&self, path: &GuestPath) -> Result {
        self.make_dir_with_mode(path, 0o777)
    }

    pub fn make_dir_with_mode(&self, path: &GuestPath, mode: u32) -> Result {
        // Making every folder on a path starts with those that exist, and that needs no right to write.
        if let Ok(Place::Virtual | Place::Real(Location { found: Some(_), .. })) =
            self.resolve(path, FileOp::Stat, false)
        {
            return Err(Errno::EXIST.into());
        }
        let (_hold, location) = self.hold_name(path, FileOp::MakeDir)?;
        let mode = self.folder_mode(&location.host, mode);
        let make = || self.create_entry(&location, |folder, name| Ok(rustix::fs::mkdirat(folder, name, mode)?));
        self.with_new_entry(&location.host, make)?;
        self.record_written(&location.host);
        self.note_if_quarantine(&location.host)
    }

    pub fn remove(&self, path: &GuestPath, folder: bool) -> Result {
        let (_hold, location) = self.hold_name(path, FileOp::Write)?;
        let usage = self.usage_of(&location.host);
        let _lock = self.lock_folders(&location.host, &[location.parent()?])?;
        let found = self.look_again(&location)?.ok_or(Errno::NOENT)?;
        let _git_lock = self.lock_git_config(&location.host, path)?;
        if !folder {
            self.check_unchanged(path, &location.host, Some(&found))?;
            self.check_removal(&location.host, path)?;
        }
        self.remove_entry(&location, folder).inspect_err(|error| self.explain_if_not_empty(error, &location, path))?;
        release(usage, size_of_entry(Some(&found)));
        self.versions.lock().changed(&location.host, Some(&found), None);
        self.changing.removed(&location.host, &self.permit);
        self.record_written(&location.host);
        Ok(())
    }

    /// A folder that holds only hidden files looks empty, so the system's own error explains nothing.
    pub(super) fn explain_if_not_empty(&self, error: &Error, folder: &Location<'_>, asked: &GuestPath) {
        let holds_only_hidden_names = || {
            let names = self.view(&folder.host).names_in(&folder.host).unwrap_or_default();
            !names.is_empty() && names.iter().all(|name| !self.permit.shows(&folder.host.join(name)))
        };
        if matches!(error, Error::Io(error) if error.kind() == ErrorKind::DirectoryNotEmpty)
            && holds_only_hidden_names()
        {
            self.forbid(format_args!("remove {asked}"), "it holds hidden files; an owner can remove it");
        }
    }

    pub fn set_times(&self, path: &GuestPath, follow: bool, times: &Timestamps) -> Result {
        let find = || Ok([self.resolve_for_change(path, FileOp::Write, follow)?]);
        let (_hold, [location]) = self.hold(Purpose::Change, [path], find)?;
        let found = location.found.as_ref().ok_or(Errno::NOENT)?;
        self.refuse_special(path, Some(found).filter(|found| !found.is_symlink()), true)?;
        // With an old time, a temporary object would count as abandoned.
        if self.is_git_lock(&location.host) {
            self.check_own_lock(Some(found), path)?;
        }
        // Git updates a pack's time when it reuses an object in it. A refusal saves a copy of the whole pack: git stores the one object anew.
        if self.must_unshare(&location) && is_object(&location.host) {
            return Err(Errno::PERM.into());
        }
        self.unshare(&location)?;
        self.alter_entry(&location, Some(Extent::Attributes), |folder, name| {
            Ok(rustix::fs::utimensat(folder, name, times, AtFlags::SYMLINK_NOFOLLOW)?)
        })?;
        self.versions.lock().changed(&location.host, Some(found), self.look_again(&location)?.as_ref());
        self.record_written(&location.host);
        Ok(())
    }
}
