//! Keeps a program's `index.lock` unusable on the disk, until creel itself gives it the index's name.
//!
//! A git outside the sandbox can be led to rename this lock in place of its own: it runs in `current/`, a link to a
//! work tree, and the program points that link at another one. Other locks are judged at each write, but an index is
//! large, and can be judged only once it is whole. So the first letter of its signature is stored in lower case, which
//! makes git refuse the file. Programs are shown the true signature.

use std::os::unix::fs::FileExt;
use std::path::Path;

use creel_grants::git::Guarded;

use super::error::Result;
use super::file::File;
use super::files::Files;

const SIGNATURE: &[u8; 4] = b"DIRC";
const SPOILT_SIGNATURE: &[u8; 4] = b"dIRC";

impl Files {
    pub(super) fn is_index_lock(&self, host: &Path) -> bool {
        matches!(self.permit.locked_by(host), Some((_, Guarded::Index))) && self.is_git_lock(host)
    }

    /// Whether writing `bytes` could start the signature of the lock at `host`. An append may land at any offset, so
    /// they then go through [`write_spoilt`], which fixes it.
    pub(super) fn could_start_signature(&self, host: &Path, bytes: &[u8]) -> bool {
        bytes.first() == SIGNATURE.first() && self.is_index_lock(host)
    }

    /// Turns the first bytes of `file`, as the disk has them, into those that were written.
    pub fn restore_start(&self, file: &File, start: &mut [u8]) {
        if start.starts_with(SPOILT_SIGNATURE) && self.is_index_lock(&file.status.lock().host) {
            start[0] = SIGNATURE[0];
        }
    }

    /// As [`Self::restore_start`], for a `copy` of the file at `host`.
    pub(super) fn restore_copy(&self, host: &Path, copy: &std::fs::File) -> Result {
        let mut start = [0; 4];
        if copy.read_exact_at(&mut start, 0).is_ok() && start == *SPOILT_SIGNATURE && self.is_index_lock(host) {
            copy.write_all_at(SIGNATURE, 0)?;
        }
        Ok(())
    }
}

/// Writes `bytes`, which start with the signature's first letter. At offset 0 that letter is spoilt.
pub(super) fn write_spoilt(lock: &std::fs::File, bytes: &[u8], offset: u64) -> Result {
    let mut stored = bytes.to_vec();
    if let (0, Some(first)) = (offset, stored.first_mut()) {
        *first = SPOILT_SIGNATURE[0];
    }
    Ok(lock.write_all_at(&stored, offset)?)
}
