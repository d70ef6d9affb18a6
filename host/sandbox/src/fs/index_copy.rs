//! Lets a program write an index in pieces under its own name, as `cp -r` and `tar` do.
//!
//! A part of an index cannot be judged. So it is stored with a spoilt signature, as a lock is, until its last entry is there.

use creel_grants::git::{Guarded, SPOILT_SIGNATURE, tracked_paths};

use super::error::Result;
use super::file::File;
use super::files::Files;
use super::guard::Content;
use super::index_lock::SIGNATURE;

impl Files {
    /// As [`Self::write_at`], for a native program.
    pub fn write_for_program(&self, file: &File, bytes: &[u8], offset: Option<u64>) -> Result {
        let status = file.status.lock().clone();
        if !status.was_guarded || self.permit.guarded(&status.host) != Some(Guarded::Index) {
            return self.write_at(file, bytes, offset);
        }
        let is_first_piece = bytes.starts_with(SIGNATURE) && file.handle().metadata()?.len() == 0;
        if is_first_piece && tracked_paths(bytes).is_none() {
            return self.write_at(file, &[SPOILT_SIGNATURE, &bytes[SIGNATURE.len()..]].concat(), offset);
        }
        self.write_at(file, bytes, offset)?;
        let mut index = Content::of(file.handle(), Guarded::Index)?.start;
        if !index.starts_with(SPOILT_SIGNATURE) {
            return Ok(());
        }
        index[..SIGNATURE.len()].copy_from_slice(SIGNATURE);
        if tracked_paths(&index).is_some() { self.write_at(file, SIGNATURE, Some(0)) } else { Ok(()) }
    }
}
