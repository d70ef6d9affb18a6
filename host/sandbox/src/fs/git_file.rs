//! Keeps a file from pointing git to a repository, unless it is named `.git`, and so is judged.
//!
//! Git takes the name of a remote that has no URL for a path in the work tree, and follows any file there that starts with
//! `gitdir: `. It could lead a `git push` outside the sandbox to a repository in a program's `HOME`, whose hooks nothing guards.

use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::GuestPath;
use creel_grants::git::POINTER;

use super::error::Result;
use super::file::{File, Stage, Status, is_same_file};
use super::files::Files;
use super::hold::{Hold, Purpose};
use super::lock::lock_start_of;
use crate::layers::Version;

/// Keeps a verdict on the start of a file true, until the write is made.
#[derive(Default)]
pub(super) struct StartGuard {
    _alone: Option<OwnedFd>,
    _in_place: Option<Hold>,
}

impl Files {
    /// Judges writing `bytes` at `offset`, or at the end.
    pub(super) fn check_start(
        &self,
        file: &File,
        status: &Status,
        bytes: &[u8],
        offset: Option<u64>,
    ) -> Result<StartGuard> {
        if !could_add_to_pointer(bytes, offset) {
            return Ok(StartGuard::default());
        }
        let alone = self.lock_start(file, status)?;
        let mut start = [0; POINTER.len()];
        let length = file.handle().read_at(&mut start, 0)?;
        let written = start.iter_mut().skip(offset.map_or(length, |offset| offset as usize));
        for (place, byte) in written.zip(bytes) {
            *place = *byte;
        }
        if start != *POINTER {
            return Ok(StartGuard { _alone: alone, _in_place: None });
        }
        // Others must not wait for the lock while this waits for a move.
        drop(alone);
        let in_place = self.take_hold(Purpose::Change, &[&status.host])?;
        let alone = self.lock_start(file, status)?;
        let open = Metadata::from_file(file.handle())?;
        let has_moved =
            open.nlink() > 0 && !self.stat_unjudged(&status.host).is_some_and(|named| is_same_file(&named, &open));
        self.refuse_pointer_if(has_moved || self.permit.refuses_git_pointer(&status.host), &file.path)?;
        Ok(StartGuard { _alone: alone, _in_place: Some(in_place) })
    }

    /// Keeps a cut to `size` apart from an append that has been judged, and which would then land at the start.
    pub(super) fn lock_start_for_cut(&self, file: &File, status: &Status, size: u64) -> Result<Option<OwnedFd>> {
        if size < POINTER.len() as u64 { self.lock_start(file, status) } else { Ok(None) }
    }

    /// Two writes that are each harmless must not add up to a pointer. Pending content has only one writer.
    fn lock_start(&self, file: &File, status: &Status) -> Result<Option<OwnedFd>> {
        if matches!(status.stage, Stage::Pending { .. }) {
            return Ok(None);
        }
        lock_start_of(Metadata::from_file(file.handle())?.ino(), self.permit.home(), &self.control).map(Some)
    }

    /// Judges opening the operator's `file` at `host` for writes at any offset.
    pub(super) fn check_is_no_pointer(&self, file: &std::fs::File, host: &Path, asked: &GuestPath) -> Result {
        let mut start = [0; POINTER.len()];
        file.read_at(&mut start, 0)?;
        self.refuse_pointer_if(start == *POINTER && self.permit.refuses_git_pointer(host), asked)
    }

    /// Judges moving the file at `was` to `will_be`.
    pub(super) fn check_moves_no_pointer(&self, was: &Path, will_be: &Path, asked: &GuestPath) -> Result {
        if self.permit.refuses_git_pointer(was) || !self.permit.refuses_git_pointer(will_be) {
            return Ok(());
        }
        self.check_adds_no_pointer(&self.view(was).version(was)?, will_be, asked)
    }

    /// Judges putting `version` at `host`.
    pub(super) fn check_adds_no_pointer(&self, version: &Version, host: &Path, asked: &GuestPath) -> Result {
        self.refuse_pointer_if(self.permit.refuses_git_pointer(host) && version.starts_with(POINTER)?, asked)
    }

    fn refuse_pointer_if(&self, is_refused: bool, asked: &GuestPath) -> Result {
        let reason =
            "your own git follows a file that starts with `gitdir: `, so only a .git may; grants.writable can allow it";
        if is_refused { Err(self.forbid(format_args!("write {asked}"), reason)) } else { Ok(()) }
    }
}

/// Whether any of `bytes` could be one of a pointer's, in its place.
fn could_add_to_pointer(bytes: &[u8], offset: Option<u64>) -> bool {
    let Some(offset) = offset else { return bytes.iter().take(POINTER.len()).any(|byte| POINTER.contains(byte)) };
    let expected = POINTER.iter().skip(offset.try_into().unwrap_or(usize::MAX));
    expected.zip(bytes).any(|(expected, byte)| expected == byte)
}
