//! Cuts a file that has only grown back to its length, as a step that can be taken back.

use std::io::{self, Seek, SeekFrom};
use std::path::Path;

use cap_std::fs::Metadata;
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::entries::{entry, stamp_of};
use crate::disk::{open_in, open_regular_file};
use crate::layers::log::StoredPath;
use crate::layers::{Content, Stamp, Version};

#[derive(Serialize, Deserialize)]
pub(super) struct Truncation {
    pub path: StoredPath,
    /// It holds the bytes that are cut off.
    spare: StoredPath,
    /// That of the whole file.
    stamp: Stamp,
    length: u64,
}

impl Truncation {
    /// Copies what the file holds past `length` to `spare`.
    pub fn prepare(path: &Path, stamp: Stamp, length: u64, spare: StoredPath) -> io::Result<Self> {
        let (folder, name) = entry(&spare.0)?;
        let mut end = open_in(&folder, name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, Mode::RUSR)?;
        let truncation = Self { path: path.into(), spare, stamp, length };
        truncation.bytes_of(path, length, stamp.size.saturating_sub(length)).copy_to(&mut end)?;
        Ok(truncation)
    }

    /// Returns `false`, and does nothing, if somebody else has changed the file.
    pub fn make(&self) -> io::Result<bool> {
        let file = open_regular_file(&self.path.0, true)?;
        if Stamp::of(&Metadata::from_file(&file)?) != self.stamp {
            return Ok(false);
        }
        file.set_len(self.length).map(|()| true)
    }

    /// Adds what the file lacks of its end, unless somebody else has written to it since.
    pub fn take_back(&self) -> io::Result<()> {
        let (StoredPath(path), StoredPath(spare)) = (&self.path, &self.spare);
        let is_cut = |now: &Stamp| now.inode == self.stamp.inode && (self.length..self.stamp.size).contains(&now.size);
        let Some(now) = stamp_of(path)?.filter(is_cut) else { return Ok(()) };
        // A kill may have cut off an earlier try.
        let added = now.size - self.length;
        if !self.bytes_of(path, self.length, added).has_content_of(&self.bytes_of(spare, 0, added))? {
            return Ok(());
        }
        let mut file = open_regular_file(path, true)?;
        file.seek(SeekFrom::Start(now.size))?;
        self.bytes_of(spare, added, self.stamp.size - now.size).copy_to(&mut file)?;
        // The next undo knows the file by its time, which only the owner can set.
        let _ = rustix::fs::futimens(&file, &self.stamp.times());
        Ok(())
    }

    fn bytes_of(&self, file: &Path, offset: u64, size: u64) -> Version {
        Version { stamp: Some(Stamp { size, ..self.stamp }), content: Content::Stored { file: file.into(), offset } }
    }
}
