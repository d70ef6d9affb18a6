//! Changes to an open file.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use cap_std::fs::{Metadata, MetadataExt};
use creel_grants::FileOp;
use rustix::fs::{OFlags, Timestamps, fcntl_setfl};
use rustix::io::Errno;

use super::error::{Error, Result};
use super::file::{File, Stage, Status};
use super::files::Files;
use super::guard::one_change_at_a_time;
use super::guarded_content::Edit;
use super::hold::Purpose;
use super::index_lock::write_spoilt;
use super::lock::FolderLocks;
use super::modes::drop_set_id_bits;
use super::usage::release;

impl Files {
    /// Writes at `offset`, or at the end.
    pub fn write_at(&self, file: &File, bytes: &[u8], offset: Option<u64>) -> Result {
        self.change(file, Edit::Write { bytes, offset }, |status, size| {
            let (start, length) = (offset.unwrap_or(size), bytes.len() as u64);
            // A linker sets its output's size and then fills it. Those bytes counted when the size was set.
            let counted = file.take_unfilled(length.min(size.saturating_sub(start)));
            // A hole counts: the file is that large to whoever copies it.
            self.charge_written(start.saturating_sub(size).saturating_add(length - counted))?;
            if length > 0 {
                self.reserve_growth(status, size, start.saturating_add(length))?;
            }
            if let Some(link) = file.linked_as.get() {
                self.footprint.note(format!(
                    "{link} lacks what was written to {} after it was linked: a hard link is a copy here",
                    file.path
                ));
            }
            let mut handle = file.handle();
            let _start = self.check_start(file, status, bytes, offset)?;
            let _alone = file.writing.lock();
            if self.could_start_signature(&status.host, bytes) {
                return write_spoilt(handle, bytes, start);
            }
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

    pub fn set_size(&self, file: &File, new_size: u64) -> Result {
        self.change(file, Edit::Resize(new_size), |status, size| {
            // No file can be this large, whatever the quota. Asking for it is how a guest gives up pending content.
            if new_size >= i64::MAX.unsigned_abs() {
                return Err(Errno::FBIG.into());
            }
            self.charge_written(new_size.saturating_sub(size))?;
            self.reserve_growth(status, size, new_size)?;
            let _start = self.lock_start_for_cut(file, status, new_size)?;
            file.handle().set_len(new_size)?;
            *file.unfilled.lock() += new_size.saturating_sub(size);
            release(status.usage.as_ref(), size.saturating_sub(new_size));
            Ok(())
        })
    }

    pub fn set_file_times(&self, file: &File, times: &Timestamps) -> Result {
        self.change(file, Edit::Times, |_, _| Ok(rustix::fs::futimens(file.handle(), times)?))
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
    fn change(&self, file: &File, edit: Edit<'_>, act: impl FnOnce(&Status, u64) -> Result) -> Result {
        if !file.writable {
            return Err(Errno::BADF.into());
        }
        let mut status = file.status.lock().clone();
        // A program may have opened the file long before it was claimed or moved.
        if self.permit.is_for_programs() && status.stage == Stage::Named {
            self.check_held_by_no_other(FileOp::Write, &status.host, &file.path)?;
            self.check_where_it_lies(file, FileOp::Write)?;
            status = file.status.lock().clone();
        }
        // What a guarded file's content means depends on where it is, so it must stay there until it has changed.
        let needs_judging =
            status.was_guarded || self.permit.guarded(&status.host).is_some() || self.judged_as(&status.host).is_some();
        let _hold = needs_judging.then(|| self.take_hold(Purpose::Change, &[&status.host])).transpose()?;
        let act = |status: &Status, size| {
            let _alone = needs_judging.then(|| one_change_at_a_time(self.permit.guarded(&status.host)));
            let mut _git_lock = None;
            if needs_judging {
                self.check_edit(file, status, edit)?;
                if status.stage == Stage::Named {
                    _git_lock = self.lock_git_config(&status.host, &file.path)?;
                }
            }
            let _keeping =
                if status.stage == Stage::Named { self.keep_open(file, status, edit.extent())? } else { None };
            if !matches!(edit, Edit::Times) {
                drop_set_id_bits(file.handle())?;
            }
            act(status, size)
        };
        match status.stage {
            Stage::Abandoned => return Err(Errno::IO.into()),
            // Programs take their own locks, and may go on writing to a file that has lost its name.
            Stage::Named if self.permit.is_for_programs() => {
                // Another creel process may be judging a write to the same file.
                let _lock = needs_judging.then(|| self.lock_folder_of(&status.host)).transpose()?;
                return act(&status, file.handle().metadata()?.len());
            }
            Stage::Pending { .. } | Stage::Removed => {
                return act(&status, file.handle().metadata()?.len()).inspect_err(|_| file.abandon());
            }
            Stage::Named => {}
        }
        let _lock = self.lock_folder_of(&status.host)?;
        let before = Metadata::from_file(file.handle())?;
        if before.nlink() == 0 {
            return Err(self.noted(Error::Changed(file.path.clone())));
        }
        // An append overwrites nothing, so the call need not have seen what is there.
        if matches!(edit, Edit::Write { offset: Some(_), .. } | Edit::Resize(_)) {
            self.check_unchanged(&file.path, &status.host, Some(&before))?;
        }
        let outcome = act(&status, before.len());
        self.versions.lock().changed(&status.host, Some(&before), Some(&Metadata::from_file(file.handle())?));
        outcome
    }

    fn lock_folder_of(&self, host: &Path) -> Result<Option<FolderLocks>> {
        match self.view(host).folder(host.parent().unwrap_or(host)) {
            Ok(Some(folder)) => self.lock_folders(host, &[folder.topmost()]).map(Some),
            // Someone else has moved the folder, so nobody can replace the file by that name.
            _ => Ok(None),
        }
    }
}
