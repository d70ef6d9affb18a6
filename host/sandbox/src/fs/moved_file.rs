//! Judges a program's open file again where it lies now.
//!
//! A program can keep a file open for hours. Meanwhile its owner may rename `.env.example` to `.env`, and fill it in.

use std::ffi::OsStr;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::within;
use creel_grants::{FileOp, REPLACEMENT_NAME};

use super::error::Result;
use super::file::{File, has_other_names, is_same_file};
use super::files::Files;
use crate::disk::trail;
use crate::layers::Stamp;

/// The new name may be a hidden one, so it is not given.
const MOVED: &str = "since it was opened, it has been moved to where that may not be allowed; open it again";
const IS_REPLACED: &str = "was replaced or removed while a program had it open, so what that writes to it is lost";

impl Files {
    /// Call it before a write, and after a read: what was read may have been written just after a move.
    pub fn check_where_it_lies(&self, file: &File, op: FileOp) -> Result {
        let forbid = |reason| Err(self.forbid(format_args!("{} {}", op.verb(), file.path), reason));
        let open = Metadata::from_file(file.handle())?;
        let Some(now) = last_path_of(file, &open, op)? else { return forbid(MOVED) };
        if self.is_creels_own_name(&now) {
            if op.changes() && open.nlink() == 0 {
                self.footprint.note(format!("{} {IS_REPLACED}", file.path));
            }
            return Ok(());
        }
        if op.changes() && has_other_names(&open) {
            return forbid(
                "since it was opened, it has been given another hard link, which must not change too; open it again",
            );
        }
        if now == file.status.lock().host {
            return Ok(());
        }
        let allows = |mount| self.permit.check_file(op, mount, &now, &file.path).is_ok();
        let is_judged_by_content = || self.permit.guarded(&now).is_some() || self.permit.locked_by(&now).is_some();
        if !self.permit.mounts().holding(&now).is_some_and(allows) || (op.changes() && is_judged_by_content()) {
            return forbid(MOVED);
        }
        self.check_held_by_no_other(op, &now, &file.path)?;
        if op.changes() {
            self.follow_move(file, now);
        }
        Ok(())
    }

    /// Makes the audit record, undo and the quotas go by the file's new name.
    fn follow_move(&self, file: &File, now: PathBuf) {
        self.record_written(&now);
        let mut status = file.status.lock();
        status.usage = self.usage_of(&now).cloned();
        let earlier = std::mem::replace(&mut status.host, now);
        drop(status);
        if let Some(keeper) = file.kept_by.get() {
            keeper.close(&earlier);
        }
    }

    /// A draft keeps files in its own folder, and a merge or an undo renames the files that it replaces.
    fn is_creels_own_name(&self, host: &Path) -> bool {
        host.iter().any(|name| name.as_bytes().starts_with(REPLACEMENT_NAME.as_bytes()))
            || self.permit.drafts().iter().any(|draft| within(host, draft) || within(host, &trail(draft).real))
    }
}

/// The file's path, or the one that it had when it was removed. If it has lost that name and has another, nothing tells which.
/// The result is then `None`, unless it had other names when it was opened, and `op` only reads what was there then.
fn last_path_of(file: &File, open: &Metadata, op: FileOp) -> Result<Option<PathBuf>> {
    let shown = std::fs::read_link(format!("/proc/self/fd/{}", file.handle().as_raw_fd()))?;
    let Some(removed) = shown.as_os_str().as_bytes().strip_suffix(b" (deleted)") else { return Ok(Some(shown)) };
    if shown.symlink_metadata().is_ok_and(|named| is_same_file(&Metadata::from_just_metadata(named), open)) {
        return Ok(Some(shown));
    }
    let reads_nothing_new = !op.changes() && file.status.lock().first_stamp == Some(Stamp::of(open));
    Ok((open.nlink() == 0 || reads_nothing_new).then(|| OsStr::from_bytes(removed).into()))
}
