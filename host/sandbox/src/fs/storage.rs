//! Makes a change that has been judged: in the caller's draft, or else on the disk, once undo has what it needs.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata};
use creel_core::path::join;
use creel_grants::MountKind;
use rustix::io::Errno;

use super::error::{Error, Result};
use super::file::{File, Status, is_same_file};
use super::files::Files;
use super::lock::{FolderLocks, lock};
use super::resolve::Location;
use crate::control::Control;
use crate::layers::{ChangeGuard, Draft, Extent, Outcome, Stamp};

/// Keeps every other change out of the topmost of `drafts`, if there is one.
pub(crate) fn lock_draft(drafts: &[PathBuf]) -> Result<Option<FolderLocks>> {
    Draft::on_top_of(drafts).map(|draft| lock(&[&draft.open("")?], &Control::unlimited())).transpose()
}

fn note_left(keeping: &mut Option<ChangeGuard>, stamp: Option<Stamp>) {
    if let Some(keeping) = keeping {
        keeping.outcome = Outcome::Left(stamp);
    }
}

impl Files {
    /// Has `make` make the entry, under a name in a folder that it is given.
    pub(super) fn create_entry<T>(
        &self,
        at: &Location<'_>,
        make: impl FnOnce(&Dir, &OsStr) -> io::Result<T>,
    ) -> Result<T> {
        let parent = at.parent()?;
        if let Some((draft, _lock)) = self.draft_over(&at.host)? {
            return Ok(draft.create(&at.host, make)?);
        }
        let _keeping = self.keep(&at.host, Extent::Whole)?;
        Ok(make(parent, at.name())?)
    }

    /// Has `act` change or replace the entry, by its name in a folder that it is given. With no `extent`, `act` itself
    /// changes nothing yet.
    pub(super) fn alter_entry<T>(
        &self,
        at: &Location<'_>,
        extent: Option<Extent>,
        act: impl FnOnce(&Dir, &OsStr) -> Result<T>,
    ) -> Result<T> {
        let parent = at.parent()?;
        let Some((draft, _lock)) = self.draft_over(&at.host)? else {
            let _keeping = extent.map(|extent| self.keep(&at.host, extent)).transpose()?;
            return act(parent, at.name());
        };
        act(&draft.take_over(&at.host)?, at.name())
    }

    pub(super) fn remove_entry(&self, at: &Location<'_>, is_folder: bool) -> Result {
        let parent = at.parent()?;
        if let Some((draft, _lock)) = self.draft_over(&at.host)? {
            return Ok(draft.remove(&at.host, is_folder)?);
        }
        let mut keeping = self.keep_for_known_outcome(&at.host)?;
        if is_folder { parent.remove_dir(at.name()) } else { parent.remove_file(at.name()) }?;
        note_left(&mut keeping, None);
        Ok(())
    }

    pub(super) fn rename_entry(&self, old: &Location<'_>, new: &Location<'_>) -> Result {
        if old.host == new.host {
            return Ok(());
        }
        if let Some((draft, _lock)) = self.draft_over(&old.host)? {
            return Ok(draft.rename(&old.host, &new.host)?);
        }
        let mut moving = vec![PathBuf::new()];
        if old.is_folder() && (self.is_undoable(&old.host) || self.is_undoable(&new.host)) {
            moving.extend(self.view(&old.host).descendants(&old.host)?);
        }
        let mut moves = Vec::new();
        for inside in &moving {
            let from = join(&old.host, inside);
            let source = self.keep_for_known_outcome(&from)?;
            let target = self.keep_for_known_outcome(&join(&new.host, inside))?;
            let stamp = match &source {
                Some(source) => source.found,
                None if target.is_some() => self.view(&from).stat(&from)?.as_ref().map(Stamp::of),
                None => None,
            };
            moves.push((source, target, stamp));
        }
        let is_kept = moves.iter().any(|(source, target, _)| source.is_some() || target.is_some());
        if let Some(keeper) = self.author.as_ref().and_then(|author| author.keeper()).filter(|_| is_kept) {
            keeper.note_move(&old.host, &new.host).map_err(|error| self.noted(Error::Unkept(error)))?;
        }
        old.parent()?.rename(old.name(), new.parent()?, new.name())?;
        // Between two names of one file, a rename changes at most the spelling.
        let is_one_file = old.found.as_ref().zip(new.found.as_ref()).is_some_and(|(old, new)| is_same_file(old, new));
        for (mut source, mut target, stamp) in moves {
            note_left(&mut source, if is_one_file { stamp } else { None });
            note_left(&mut target, stamp);
        }
        Ok(())
    }

    /// A draft is like another disk, so a move into or out of it must be a copy. This error tells `mv` so. The same holds for `HOME`,
    /// whose links have never been judged.
    pub(super) fn check_same_storage(&self, old: &Location<'_>, new: &Location<'_>) -> Result {
        let storage =
            |at: &Location<'_>| (self.permit.drafts_over(&at.host).last(), at.mount.kind == MountKind::ProgramHome);
        let is_same = storage(old) == storage(new);
        if is_same { Ok(()) } else { Err(Errno::XDEV.into()) }
    }

    /// A file with no name, on the disk on which it is to get the name `at`.
    pub(super) fn unnamed_file_for(&self, at: &Location<'_>) -> Result<std::fs::File> {
        Ok(match Draft::on_top_of(self.permit.drafts_over(&at.host)) {
            Some(draft) => crate::disk::unnamed_file(&draft.open("spare")?)?,
            None => crate::disk::unnamed_file(at.parent()?)?,
        })
    }

    /// Keeps other changes out of `folders`, which hold `host`. A draft spreads a folder over layers, so all of it is
    /// locked instead.
    pub(super) fn lock_folders(&self, host: &Path, folders: &[&Dir]) -> Result<FolderLocks> {
        match Draft::on_top_of(self.permit.drafts_over(host)) {
            Some(draft) => self.lock(&[&draft.open("files")?]),
            None => self.lock(folders),
        }
    }

    /// What has the name now. `found` was seen before the folder was locked.
    pub(super) fn look_again(&self, at: &Location<'_>) -> Result<Option<Metadata>> {
        if !self.permit.drafts_over(&at.host).is_empty() {
            return Ok(self.view(&at.host).stat(&at.host)?);
        }
        match at.parent()?.symlink_metadata(at.name()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// Keeps what a change to the disk at `host` is about to lose. Hold the result until the change is made.
    fn keep(&self, host: &Path, extent: Extent) -> Result<Option<ChangeGuard>> {
        match &self.author {
            Some(author) if self.is_undoable(host) => {
                author.keep(host, extent).map_err(|error| self.noted(Error::Unkept(error)))
            }
            _ => Ok(None),
        }
    }

    /// As [`Self::keep`], for a change that counts as not made until [`note_left`] says what it left.
    fn keep_for_known_outcome(&self, host: &Path) -> Result<Option<ChangeGuard>> {
        let mut keeping = self.keep(host, Extent::Whole)?;
        if let Some(keeping) = &mut keeping {
            keeping.outcome = Outcome::NotMade;
        }
        Ok(keeping)
    }

    /// As [`Self::keep`], for a change through an open file.
    pub(super) fn keep_open(&self, file: &File, status: &Status, extent: Extent) -> Result<Option<ChangeGuard>> {
        let keeping = self.keep(&status.host, extent)?;
        if let Some(keeper) = self.author.as_ref().and_then(|author| author.keeper()).filter(|_| keeping.is_some()) {
            file.kept_by.get_or_init(|| keeper);
        }
        Ok(keeping)
    }

    fn is_undoable(&self, host: &Path) -> bool {
        self.author.as_ref().is_some_and(|author| author.keeper().is_some()) && self.permit.is_undoable(host)
    }

    /// The draft that takes a change to `host`, locked.
    fn draft_over(&self, host: &Path) -> Result<Option<(Draft<'_>, FolderLocks)>> {
        let Some(mut draft) = Draft::on_top_of(self.permit.drafts_over(host)) else { return Ok(None) };
        // A program could otherwise fill the disk with copies and records, without writing a byte.
        if self.permit.is_for_programs() {
            draft.charge = Some(Box::new(|bytes| self.charge_written(bytes).map_err(io::Error::other)));
        }
        let lock = self.lock(&[&draft.open("")?])?;
        self.author.as_ref().map_or(Ok(()), |author| author.add_to_log_of(&draft))?;
        Ok(Some((draft, lock)))
    }
}
