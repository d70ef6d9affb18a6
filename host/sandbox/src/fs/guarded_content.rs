//! What the verdict on a guarded file needs of its content, before and after a change.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use creel_grants::git::{AUTOSTASH, Guarded};

use super::error::Result;
use super::git_bytes::{FileContent, copy_overlap};
use crate::layers::{Extent, Kind, Version};

/// A change to an open file.
#[derive(Clone, Copy)]
pub(super) enum Edit<'a> {
    /// No offset is the end.
    Write {
        bytes: &'a [u8],
        offset: Option<u64>,
    },
    Resize(u64),
    Times,
}

impl Edit<'_> {
    pub fn extent(self) -> Extent {
        match self {
            Self::Write { offset, .. } => Extent::From(offset.unwrap_or(u64::MAX)),
            Self::Resize(size) => Extent::From(size),
            Self::Times => Extent::Attributes,
        }
    }

    pub fn changes_any_of(self, range: Range<u64>) -> bool {
        let (start, end) = match self {
            Self::Write { bytes, offset: Some(offset) } => (offset, offset.saturating_add(bytes.len() as u64)),
            Self::Resize(size) => (size, u64::MAX),
            Self::Write { offset: None, .. } | Self::Times => return false,
        };
        start.max(range.start) < end.min(range.end)
    }
}

#[derive(Default)]
pub(super) struct JudgedContent {
    /// Its first [`Guarded::judged_bytes`].
    pub start: Vec<u8>,
    pub length: u64,
    /// All of it, for a file that holds objects.
    pub whole: Option<FileContent>,
}

impl JudgedContent {
    pub fn of(file: &std::fs::File, kind: Guarded) -> Result<Self> {
        let length = file.metadata()?.len();
        let mut start = vec![0; length.min(kind.judged_bytes() as u64) as usize];
        file.read_exact_at(&mut start, 0)?;
        Ok(Self { start, length, whole: kind.holds_or_describes_objects().then(|| FileContent::of(file)).transpose()? })
    }

    /// It is empty unless `version` is a regular file.
    pub fn of_version(version: &Version, kind: Guarded) -> Result<Self> {
        if version.kind() != Kind::File {
            return Ok(Self::default());
        }
        let whole = kind.holds_or_describes_objects().then(|| FileContent::of_version(version)).transpose()?;
        Ok(Self { start: version.start(kind.judged_bytes() as u64)?, length: version.size(), whole })
    }

    pub fn from_bytes(start: Vec<u8>) -> Self {
        Self { length: start.len() as u64, start, whole: None }
    }

    /// What `edit` writes, with enough on either side to show an [`AUTOSTASH`] that it completes.
    pub fn around(file: &std::fs::File, edit: Edit<'_>) -> Result<Self> {
        let Edit::Write { bytes, offset } = edit else { return Ok(Self::default()) };
        let offset = offset.map_or_else(|| file.metadata().map(|found| found.len()), Ok)?;
        let mut before = vec![0; offset.min(AUTOSTASH.len() as u64) as usize];
        let mut after = [0; AUTOSTASH.len()];
        // Past the end they stay zeros.
        file.read_at(&mut before, offset.saturating_sub(AUTOSTASH.len() as u64))?;
        file.read_at(&mut after, offset.saturating_add(bytes.len() as u64))?;
        Ok(Self::from_bytes([&before, bytes, &after].concat()))
    }

    pub fn after(&self, edit: Edit<'_>, kind: Guarded) -> Self {
        let (length, offset, bytes) = match edit {
            Edit::Write { bytes, offset } => {
                let offset = offset.unwrap_or(self.length);
                (self.length.max(offset.saturating_add(bytes.len() as u64)), offset, bytes)
            }
            Edit::Resize(length) => (length, 0, &[][..]),
            Edit::Times => (self.length, 0, &[][..]),
        };
        let mut start = self.start.clone();
        start.resize(length.min(kind.judged_bytes() as u64) as usize, 0);
        copy_overlap(bytes, offset, &mut start, 0);
        let whole = self.whole.as_ref().filter(|_| !matches!(edit, Edit::Times));
        Self { start, length, whole: whole.map(|whole| whole.after(bytes, offset, length)) }
    }
}
