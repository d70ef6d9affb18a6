//! Keeps a file from pointing git to a repository, unless it is named `.git`, and so is judged.
//!
//! Git takes the name of a remote that has no URL for a path in the work tree, and follows any file there that starts with
//! `gitdir: `. It could lead a `git push` outside the sandbox to a repository in `/data`, whose hooks nothing guards.

use std::os::unix::fs::FileExt;
use std::path::Path;

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::GuestPath;
use parking_lot::{Mutex, MutexGuard};

use super::error::Result;
use super::file::{File, Stage, Status, is_same_file};
use super::files::Files;
use super::hold::{Hold, Purpose};
use crate::layers::Kind;

const POINTER: &[u8; 8] = b"gitdir: ";

/// Each keeps apart the writes to the start of the files whose inode numbers fall to it.
static WRITING_A_START: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];

/// Keeps a verdict on the start of a file true, until the write is made.
pub(super) struct StartGuard {
    _alone: MutexGuard<'static, ()>,
    _in_place: Option<Hold>,
}

impl Files {
    /// Judges writing `bytes` at `offset`, or at the end. With `is_held`, the caller already keeps the file from moving.
    pub(super) fn check_start(
        &self,
        file: &File,
        status: &Status,
        (bytes, offset): (&[u8], Option<u64>),
        is_held: bool,
    ) -> Result<Option<StartGuard>> {
        if offset.is_some_and(|offset| offset >= POINTER.len() as u64) {
            return Ok(None);
        }
        let open = Metadata::from_file(file.handle())?;
        let alone = WRITING_A_START[open.ino() as usize % WRITING_A_START.len()].lock();
        let mut start = [0; POINTER.len()];
        let length = file.handle().read_at(&mut start, 0)?;
        let written = start.iter_mut().skip(offset.map_or(length, |offset| offset as usize));
        for (place, byte) in written.zip(bytes) {
            *place = *byte;
        }
        if start != *POINTER {
            return Ok(Some(StartGuard { _alone: alone, _in_place: None }));
        }
        let in_place = (!is_held).then(|| self.take_hold(Purpose::Change, &[&status.host])).transpose()?;
        let has_moved = status.stage == Stage::Named
            && !self.stat_unjudged(&status.host).is_some_and(|named| is_same_file(&named, &open));
        self.refuse_pointer_if(has_moved || self.permit.refuses_git_pointer(&status.host), &file.path)?;
        Ok(Some(StartGuard { _alone: alone, _in_place: in_place }))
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
        let file = self.view(was).version(was)?;
        self.refuse_pointer_if(file.kind() == Kind::File && file.start(POINTER.len() as u64)? == POINTER, asked)
    }

    fn refuse_pointer_if(&self, is_refused: bool, asked: &GuestPath) -> Result {
        let reason =
            "your own git follows a file that starts with `gitdir: `, so only a .git may; grants.writable can allow it";
        if is_refused { Err(self.forbid(format_args!("write {asked}"), reason)) } else { Ok(()) }
    }
}
