//! Judges a program's open file again where it lies now.
//!
//! A program can keep a file open for hours. Meanwhile its owner may rename `.env.example` to `.env`, and fill it in.

use std::ffi::OsStr;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use creel_core::path::within;
use creel_grants::{FileOp, REPLACEMENT_NAME};

use super::error::Result;
use super::file::File;
use super::files::Files;
use crate::disk::trail;

impl Files {
    /// Call it before a write, and after a read: what was read may have been written just after a move.
    pub fn check_where_it_lies(&self, file: &File, op: FileOp) -> Result {
        if let Some(now) = last_path_of(file)? {
            if now == file.status.lock().host || self.is_creels_own_name(&now) {
                return Ok(());
            }
            let allows = |mount| self.permit.check_file(op, mount, &now, &file.path).is_ok();
            let is_judged_by_content = || self.permit.guarded(&now).is_some() || self.permit.locked_by(&now).is_some();
            if self.permit.mounts().holding(&now).is_some_and(allows) && !(op.changes() && is_judged_by_content()) {
                return self.check_held_by_no_other(op, &now, &file.path);
            }
        }
        // The new name may be a hidden one, so it is not given.
        let reason = "since it was opened, it has been moved to where that may not be allowed; open it again";
        Err(self.forbid(format_args!("{} {}", op.verb(), file.path), reason))
    }

    /// A draft keeps files in its own folder, and a merge or an undo renames the files that it replaces.
    fn is_creels_own_name(&self, host: &Path) -> bool {
        host.iter().any(|name| name.as_bytes().starts_with(REPLACEMENT_NAME.as_bytes()))
            || self.permit.drafts().iter().any(|draft| within(host, draft) || within(host, &trail(draft).real))
    }
}

/// The file's path, or the one that it had when it was removed. `None` if it has lost its only name and gained another, which
/// nothing tells.
fn last_path_of(file: &File) -> Result<Option<PathBuf>> {
    let (had_other_names, file) = (file.status.lock().had_other_names, file.handle());
    let shown = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let Some(removed) = shown.as_os_str().as_bytes().strip_suffix(b" (deleted)") else { return Ok(Some(shown)) };
    let open = file.metadata()?;
    let is_named_so =
        shown.symlink_metadata().is_ok_and(|named| (named.dev(), named.ino()) == (open.dev(), open.ino()));
    if is_named_so {
        return Ok(Some(shown));
    }
    Ok((open.nlink() == 0 || had_other_names).then(|| OsStr::from_bytes(removed).into()))
}
