//! Files whose content decides whether git runs code outside the sandbox. Each change is judged before it is made.

use std::os::unix::fs::FileExt;
use std::path::Path;

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::GuestPath;
use creel_grants::git::Guarded;
use creel_grants::git::objects::check_index_size;
use parking_lot::{Mutex, MutexGuard};

use super::error::{Error, Result};
use super::file::{File, Stage, Status, is_same_file};
use super::files::Files;
use super::guarded_content::{Edit, JudgedContent};
use crate::layers::View;

/// Held from judging a change until it is made. Two writes that are each harmless must not add up to one that is not.
static CHANGING: Mutex<()> = Mutex::new(());

/// Takes the process's one lock, except for objects: judging a pack is slow, so they rely on the lock of their folder.
pub(super) fn one_change_at_a_time(kind: Option<Guarded>) -> Option<MutexGuard<'static, ()>> {
    (!kind.is_some_and(Guarded::holds_or_describes_objects)).then(|| CHANGING.lock())
}

impl Files {
    pub(super) fn content_at(&self, host: &Path, kind: Guarded) -> Result<JudgedContent> {
        JudgedContent::of_version(&self.view(host).version(host)?, kind)
    }

    pub(super) fn check_content(
        &self,
        kind: Guarded,
        host: &Path,
        asked: &GuestPath,
        old: &JudgedContent,
        new: &JudgedContent,
    ) -> Result {
        let is_finished_pack_index = kind == Guarded::PackIndex && new.length > 0 && !kind.has_placeholder(&new.start);
        if let Some(index) = new.whole.as_ref().filter(|_| is_finished_pack_index) {
            self.check_has_its_pack(host, index, asked)?;
        }
        self.check_content_without_pairing(self.view(host), kind, host, asked, old, new)
    }

    /// As [`Self::check_content`], without asking for the pack of a pack index. In a merge or a folder's move, that may not be in place
    /// yet. The objects that `new` names are looked for in `view`.
    pub(super) fn check_content_without_pairing(
        &self,
        view: View<'_>,
        kind: Guarded,
        host: &Path,
        asked: &GuestPath,
        old: &JudgedContent,
        new: &JudgedContent,
    ) -> Result {
        self.check_judgeable(kind, asked, old, new)?;
        if kind.has_placeholder(&new.start) {
            return Ok(());
        }
        let verdict = self.permit.check_content(kind, host, asked, &old.start, &new.start);
        verdict.map_err(|refusal| self.refused(refusal, false))?;
        new.whole.as_ref().map_or(Ok(()), |whole| self.check_objects(view, kind, host, whole, asked))?;
        if kind == Guarded::Index {
            self.check_lfs_configs_in_index(view, host, [&old.start, &new.start], asked)?;
        }
        self.check_attributes(view, kind, host, [&old.start, &new.start], asked)?;
        self.check_keeps_place(kind, host, [&old.start, &new.start], asked)?;
        self.check_tracks_nothing_hidden(kind, host, [&old.start, &new.start], asked)
    }

    fn check_judgeable(&self, kind: Guarded, asked: &GuestPath, old: &JudgedContent, new: &JudgedContent) -> Result {
        if kind == Guarded::PackIndex {
            self.refuse_if_invalid(check_index_size(new.length), asked)?;
        }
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
        self.check_content(kind, host, asked, &self.content_at(host, kind)?, &JudgedContent::default())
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
                Guarded::PackedReferences => (JudgedContent::default(), JudgedContent::around(file.handle(), edit)?),
                _ => (self.content_at(&locked, kind)?, JudgedContent::of(file.handle(), kind)?.after(edit, kind)),
            };
            self.check_judgeable(kind, &file.path, &old, &new)?;
            let verdict = self.permit.check_partial_lock(kind, &locked, &file.path, &old.start, &new.start);
            verdict.map_err(|refusal| self.refused(refusal, false))?;
        }
        let Some(kind) = self.permit.guarded(&status.host) else { return Ok(()) };
        // The size of a pack index is limited even then.
        if kind != Guarded::PackIndex && appends_behind_placeholder(file.handle(), kind, edit)? {
            return Ok(());
        }
        let old = JudgedContent::of(file.handle(), kind)?;
        let new = old.after(edit, kind);
        self.check_content(kind, &status.host, &file.path, &old, &new)?;
        // Git reads all of a pack or an object, so no byte of one may change. In other guarded files only the start matters.
        let keeps_objects =
            !kind.holds_or_describes_objects() || !edit.changes_any_of(old.start.len() as u64..old.length);
        if matches!(status.stage, Stage::Pending { .. })
            || (keeps_objects && kind.may_change_in_place(&old.start, &new.start))
        {
            return Ok(());
        }
        let reason = "git could read it half changed; write a new file, and rename that over it";
        Err(self.forbid(format_args!("overwrite part of {}", file.path), reason))
    }
}

/// Whether `edit` appends to a file that still has its placeholder. That needs no verdict, so a large file is not read for each piece.
fn appends_behind_placeholder(file: &std::fs::File, kind: Guarded, edit: Edit<'_>) -> Result<bool> {
    let (mut first, length) = ([0], file.metadata()?.len());
    let read = file.read_at(&mut first, 0)?;
    let is_at_the_end = matches!(edit, Edit::Write { offset, .. } if offset.is_none_or(|offset| offset >= length));
    Ok(is_at_the_end && kind.has_placeholder(&first[..read]))
}
