//! Keeps a program's change to a file from reaching that file's other names.
//!
//! Those may lie outside the mounts, as after a local clone or in a package manager's store, and creel cannot find them. So the file is
//! replaced by a copy before its first change.

use std::io::Read;

use cap_std::fs::Metadata;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::error::{Error, Result};
use super::file::has_other_names;
use super::files::Files;
use super::replace::{inherit, inherit_mode, rename_over};
use super::resolve::Location;
use crate::disk::open_in;
use crate::layers::Extent;

const COPIED_BETWEEN_STOPS: u64 = 16 << 20;

impl Files {
    /// A draft makes its own copy of whatever is changed.
    pub(super) fn must_unshare(&self, at: &Location<'_>) -> bool {
        self.permit.is_for_programs()
            && at.found.as_ref().is_some_and(has_other_names)
            && self.permit.drafts_over(&at.host).is_empty()
    }

    /// Gives the name `at` a file of its own, if it shares one.
    pub(super) fn unshare(&self, at: &Location<'_>) -> Result {
        if !self.must_unshare(at) {
            return Ok(());
        }
        let _lock = self.lock_folders(&at.host, &[at.parent()?])?;
        let shared = open_in(at.parent()?, at.name(), OFlags::RDONLY, Mode::empty())?;
        let about = Metadata::from_file(&shared)?;
        if !has_other_names(&about) {
            return Ok(());
        }
        // A git outside may be about to rename it.
        if self.is_git_lock(&at.host) {
            return Err(Errno::BUSY.into());
        }
        self.charge_written(about.len())?;
        let mut copy = self.unnamed_file_for(at)?;
        self.copy_first_bytes(&shared, &mut copy, about.len())?;
        inherit(&copy, &shared).or_else(|_| inherit_mode(&copy, &shared))?;
        copy.set_modified(about.modified()?.into_std())?;
        self.alter_entry(at, Some(Extent::Whole), |folder, name| Ok(rename_over(&copy, folder, name, None).map(drop)?))
    }

    /// Copies up to `bytes`, unless the call is stopped meanwhile.
    pub(super) fn copy_first_bytes(&self, source: &std::fs::File, copy: &mut std::fs::File, mut bytes: u64) -> Result {
        while let copied @ 1.. = std::io::copy(&mut source.take(bytes.min(COPIED_BETWEEN_STOPS)), copy)? {
            if self.control.must_stop() {
                return Err(Error::Stopped);
            }
            bytes -= copied;
        }
        Ok(())
    }
}
