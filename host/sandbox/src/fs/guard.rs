//! Files whose content decides whether git runs code outside the sandbox. Each change is judged before it is made.

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::GuestPath;
use creel_grants::git::{AUTOSTASH, Guarded};
use parking_lot::{Mutex, MutexGuard};

use super::error::{Error, Result};
use super::file::{File, Stage, Status, is_same_file};
use super::files::Files;
use super::git_bytes::FileContent;
use crate::layers::{Extent, Kind, Version};

/// Held from judging a change until it is made. Two writes that are each harmless must not add up to one that is not.
static CHANGING: Mutex<()> = Mutex::new(());

/// Judging a pack takes long, so for objects the lock on their folder must do.
pub(super) fn one_change_at_a_time(kind: Option<Guarded>) -> Option<MutexGuard<'static, ()>> {
    (!kind.is_some_and(Guarded::holds_objects)).then(|| CHANGING.lock())
}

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

    fn changes_any_of(self, range: Range<u64>) -> bool {
        let (start, end) = match self {
            Self::Write { bytes, offset: Some(offset) } => (offset, offset.saturating_add(bytes.len() as u64)),
            Self::Resize(size) => (size, u64::MAX),
            Self::Write { offset: None, .. } | Self::Times => return false,
        };
        start.max(range.start) < end.min(range.end)
    }
}

/// The start of a guarded file.
#[derive(Default)]
pub(super) struct Content {
    pub start: Vec<u8>,
    length: u64,
    /// All of it, for a file that holds objects.
    whole: Option<FileContent>,
}

impl Content {
    pub fn of(file: &std::fs::File, kind: Guarded) -> Result<Self> {
        let length = file.metadata()?.len();
        let mut start = vec![0; length.min(kind.judged_bytes() as u64) as usize];
        file.read_exact_at(&mut start, 0)?;
        Ok(Self { start, length, whole: kind.holds_objects().then(|| FileContent::of(file)).transpose()? })
    }

    /// It is empty unless `version` is a regular file.
    pub fn of_version(version: &Version, kind: Guarded) -> Result<Self> {
        if version.kind() != Kind::File {
            return Ok(Self::default());
        }
        let whole = kind.holds_objects().then(|| FileContent::of_version(version)).transpose()?;
        Ok(Self { start: version.start(kind.judged_bytes() as u64)?, length: version.size(), whole })
    }

    pub fn from_bytes(start: Vec<u8>) -> Self {
        Self { length: start.len() as u64, start, whole: None }
    }

    /// What `edit` writes, with enough on either side to show an [`AUTOSTASH`] that it completes.
    fn around(file: &std::fs::File, edit: Edit<'_>) -> Result<Self> {
        let Edit::Write { bytes, offset } = edit else { return Ok(Self::default()) };
        let offset = offset.map_or_else(|| file.metadata().map(|found| found.len()), Ok)?;
        let mut before = vec![0; offset.min(AUTOSTASH.len() as u64) as usize];
        let mut after = [0; AUTOSTASH.len()];
        // Past the end they stay zeros.
        file.read_at(&mut before, offset.saturating_sub(AUTOSTASH.len() as u64))?;
        file.read_at(&mut after, offset.saturating_add(bytes.len() as u64))?;
        Ok(Self::from_bytes([&before, bytes, &after].concat()))
    }

    fn after(&self, edit: Edit<'_>, kind: Guarded) -> Self {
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
        let overwritten = start.iter_mut().skip(offset.try_into().unwrap_or(usize::MAX));
        for (place, byte) in overwritten.zip(bytes) {
            *place = *byte;
        }
        let whole = self.whole.as_ref().filter(|_| !matches!(edit, Edit::Times));
        Self { start, length, whole: whole.map(|whole| whole.after(bytes, offset, length)) }
    }
}

impl Files {
    pub(super) fn content_at(&self, host: &Path, kind: Guarded) -> Result<Content> {
        Content::of_version(&self.view(host).version(host)?, kind)
    }

    pub(super) fn check_content(
        &self,
        kind: Guarded,
        host: &Path,
        asked: &GuestPath,
        old: &Content,
        new: &Content,
    ) -> Result {
        let is_finished_index = kind == Guarded::PackIndex && new.length > 0 && !kind.is_unfinished(&new.start);
        if let Some(index) = new.whole.as_ref().filter(|_| is_finished_index) {
            self.check_has_its_pack(host, index, asked)?;
        }
        self.check_content_alone(kind, host, asked, old, new)
    }

    /// As [`Self::check_content`], but an index need not have its pack yet. It is for what has been judged beside that, or will be.
    pub(super) fn check_content_alone(
        &self,
        kind: Guarded,
        host: &Path,
        asked: &GuestPath,
        old: &Content,
        new: &Content,
    ) -> Result {
        self.check_judgeable(kind, asked, old, new)?;
        if kind.is_unfinished(&new.start) {
            return Ok(());
        }
        let verdict = self.permit.check_content(kind, host, asked, &old.start, &new.start);
        verdict.map_err(|refusal| self.refused(refusal, false))?;
        new.whole.as_ref().map_or(Ok(()), |whole| self.check_objects(kind, host, whole, asked))?;
        if kind == Guarded::Index {
            self.check_lfs_configs_in_index(host, [&old.start, &new.start], asked)?;
        }
        self.check_keeps_place(kind, host, [&old.start, &new.start], asked)?;
        self.check_tracks_nothing_hidden(kind, host, [&old.start, &new.start], asked)
    }

    fn check_judgeable(&self, kind: Guarded, asked: &GuestPath, old: &Content, new: &Content) -> Result {
        let most = kind.judged_bytes() as u64;
        // Only `most` bytes are read, so a file of exactly that size looks like a longer one.
        if old.length.max(new.length) >= most && !kind.may_be_longer() {
            let reason =
                format!("git may run what this file names, and it is too large to judge: {most} bytes or more");
            return Err(self.forbid(format_args!("write {asked}"), &reason));
        }
        Ok(())
    }

    /// Judges taking the name `host` away from its file.
    pub(super) fn check_removal(&self, host: &Path, asked: &GuestPath) -> Result {
        self.check_link_can_go(host, asked)?;
        self.check_spares_other_work_trees(host, asked)?;
        if self.is_git_lock(host) {
            return self.check_own_lock(self.stat_unjudged(host).as_ref(), asked);
        }
        let Some(kind) = self.permit.guarded(host) else { return Ok(()) };
        self.check_content(kind, host, asked, &self.content_at(host, kind)?, &Content::default())
    }

    pub(super) fn check_edit(&self, file: &File, status: &Status, edit: Edit<'_>) -> Result {
        if !matches!(status.stage, Stage::Pending { .. }) {
            let open = Metadata::from_file(file.handle())?;
            if open.nlink() == 0 && status.was_guarded && !matches!(edit, Edit::Times) {
                let reason = "it has been replaced or removed, and git may still be reading it";
                return Err(self.forbid(format_args!("write {}", file.path), reason));
            }
            if open.nlink() == 0 {
                return Ok(());
            }
            // If somebody else has moved it, nothing says where it is now.
            if !self.stat_unjudged(&status.host).is_some_and(|named| is_same_file(&named, &open)) {
                return Err(self.noted(Error::Changed(file.path.clone())));
            }
        }
        if let Some((locked, kind)) = self.judged_as(&status.host) {
            let (old, new) = match kind {
                // It may be large, and git writes it a page at a time.
                Guarded::PackedReferences => (Content::default(), Content::around(file.handle(), edit)?),
                _ => (self.content_at(&locked, kind)?, Content::of(file.handle(), kind)?.after(edit, kind)),
            };
            self.check_judgeable(kind, &file.path, &old, &new)?;
            let verdict = self.permit.check_unfinished(kind, &locked, &file.path, &old.start, &new.start);
            verdict.map_err(|refusal| self.refused(refusal, false))?;
        }
        let Some(kind) = self.permit.guarded(&status.host) else { return Ok(()) };
        if adds_to_unfinished(file.handle(), kind, edit)? {
            return Ok(());
        }
        let old = Content::of(file.handle(), kind)?;
        let new = old.after(edit, kind);
        self.check_content(kind, &status.host, &file.path, &old, &new)?;
        // Git reads all of a pack or an object, so no byte of one may change. In other guarded files only the start matters.
        let keeps_objects = !kind.holds_objects() || !edit.changes_any_of(old.start.len() as u64..old.length);
        if matches!(status.stage, Stage::Pending { .. })
            || (keeps_objects && kind.may_change_in_place(&old.start, &new.start))
        {
            return Ok(());
        }
        let reason = "git could read it half changed; write a new file, and rename that over it";
        Err(self.forbid(format_args!("overwrite part of {}", file.path), reason))
    }
}

/// Such a write needs no verdict, which spares reading a large file again for each of its pieces.
fn adds_to_unfinished(file: &std::fs::File, kind: Guarded, edit: Edit<'_>) -> Result<bool> {
    let (mut first, length) = ([0], file.metadata()?.len());
    let read = file.read_at(&mut first, 0)?;
    let is_at_the_end = matches!(edit, Edit::Write { offset, .. } if offset.is_none_or(|offset| offset >= length));
    Ok(is_at_the_end && kind.is_unfinished(&first[..read]))
}
