//! Lets a program write an index, a loose object or a pack in pieces under its own name, as `cp -r`, `tar` and a local clone do.
//!
//! A part of one cannot be judged. So its first byte is a placeholder, which makes git refuse the file, until the program closes it.
//! A pack's index that is copied before its pack waits for that too.

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use cap_std::fs::Metadata;
use creel_grants::git::{FirstByte, Guarded};

use super::error::Result;
use super::file::File;
use super::files::Files;
use super::git_bytes::with_other_extension;

/// Git repacks at 50 packs.
const MAX_WAITING_PACK_INDEXES: usize = 500;

impl Files {
    /// As [`Self::write_at`], for a native program.
    pub fn write_for_program(&self, file: &File, bytes: &[u8], offset: Option<u64>) -> Result {
        if let Some(FirstByte { valid, placeholder }) = self.first_byte_of(file)
            && let Some(rest) = bytes.strip_prefix(&[valid])
            && offset.unwrap_or(0) == 0
            && file.handle().metadata()?.len() == 0
        {
            return self.write_at(file, &[&[placeholder], rest].concat(), offset);
        }
        self.write_at(file, bytes, offset)
    }

    /// Call it as a program closes a file. Putting the first byte right is a write like any other, and is judged as one.
    /// Returns each file that it has changed, with what that was: `file`, and the index that has waited for it.
    pub fn finish_for_program(&self, file: &Arc<File>) -> Result<Vec<(Arc<File>, Metadata)>> {
        let Some(FirstByte { valid, placeholder }) = self.first_byte_of(file) else { return Ok(Vec::new()) };
        let (before, mut first) = (Metadata::from_file(file.handle())?, [valid]);
        file.handle().read_at(&mut first, 0)?;
        let host = file.status.lock().host.clone();
        if first != [placeholder] || self.holds_back_pack_index(file, &host)? {
            return Ok(Vec::new());
        }
        self.write_at(file, &[valid], Some(0))?;
        let mut finished = vec![(file.clone(), before)];
        if self.permit.guarded(&host) == Some(Guarded::Pack) {
            let index = self.waiting_pack_indexes.lock().remove(&with_other_extension(&host, "idx"));
            finished.extend(index.map_or(Ok(Vec::new()), |index| self.finish_for_program(&index))?);
        }
        Ok(finished)
    }

    /// Call it once the last of the programs has ended, to tell them of a copy that git cannot use.
    pub fn note_waiting_pack_indexes(&self) {
        if let Some(index) = self.waiting_pack_indexes.lock().values().next() {
            self.footprint.note(format!("git cannot use {} unless the same call copies its pack too", index.path));
        }
    }

    /// Whether `file` is a pack's index whose pack has yet to come. It is then kept open, since it may be read-only by that time.
    fn holds_back_pack_index(&self, file: &Arc<File>, host: &Path) -> Result<bool> {
        let mut waiting = self.waiting_pack_indexes.lock();
        let must_wait = self.permit.guarded(host) == Some(Guarded::PackIndex)
            && waiting.len() < MAX_WAITING_PACK_INDEXES
            && self.paired_pack_file(host, "pack")?.size == 0;
        if must_wait {
            waiting.insert(host.into(), file.clone());
        }
        Ok(must_wait)
    }

    fn first_byte_of(&self, file: &File) -> Option<FirstByte> {
        let status = file.status.lock();
        status.was_guarded.then(|| self.permit.guarded(&status.host))??.first_byte()
    }
}
