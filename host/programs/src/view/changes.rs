//! Making, moving and removing names, and changing attributes.

use std::ffi::OsStr;
use std::path::Path;

use creel_core::path::GuestPath;
use creel_sandbox::fs::{self, Files, Open};
use fuser::Errno;
use rustix::fs::Timestamps;

use super::lookup::Entry;
use super::nodes::NodeId;
use super::state::{Result, State, act_for, errno};
use crate::account::Account;
use crate::additions::Use;
use crate::environment::TMPDIR;

/// What `chmod`, `truncate` or `touch` asks for.
pub(super) struct NewAttributes {
    pub handle: Option<u64>,
    pub size: Option<u64>,
    pub mode: Option<u32>,
    pub times: Option<Timestamps>,
}

impl State {
    pub fn make_folder(&self, pid: u32, folder: NodeId, name: &OsStr, mode: u32) -> Result<Entry> {
        self.make(pid, folder, name, |files, path| files.make_dir_with_mode(path, mode))
    }

    pub fn make_link(&self, pid: u32, folder: NodeId, name: &OsStr, target: &Path) -> Result<Entry> {
        self.make(pid, folder, name, |files, path| files.symlink(target, path))
    }

    pub fn make_hard_link(&self, pid: u32, node: NodeId, folder: NodeId, name: &OsStr) -> Result<Entry> {
        let from = self.path(node)?;
        if let Some(found) = self.metadata_at(&from) {
            self.seats.account_of(pid)?.additions.record_use(&from, &found, Use { reads: true, changes: false });
        }
        self.make(pid, folder, name, |files, path| files.link_as_copy(&from, path))
    }

    /// `mode` holds the kind of file too.
    pub fn make_node(&self, pid: u32, folder: NodeId, name: &OsStr, mode: u32) -> Result<Entry> {
        self.make(pid, folder, name, |files, path| {
            if mode & libc::S_IFMT != libc::S_IFREG {
                return Err(files.refuse_special_file(path, &format!("$TMPDIR, which is {TMPDIR}")));
            }
            files.open_file(path, Open { create: true, exclusive: true, mode: Some(mode), ..Open::default() }).map(drop)
        })
    }

    pub fn remove(&self, pid: u32, folder: NodeId, name: &OsStr, is_folder: bool) -> Result {
        let path = self.changeable_in(folder, name)?;
        let account = self.seats.account_of(pid)?;
        let removed = self.metadata_at(&path);
        act_for(&account, |files| files.remove_for_program(&path, is_folder))?;
        if let Some(removed) = removed {
            account.additions.record_removed(&path, &removed);
        }
        self.nodes.lock().take_name(folder, name);
        Ok(())
    }

    pub fn rename(&self, pid: u32, from: (NodeId, &OsStr), to: (NodeId, &OsStr)) -> Result {
        let old = self.changeable_in(from.0, from.1)?;
        let new = self.changeable_in(to.0, to.1)?;
        let account = self.seats.account_of(pid)?;
        let (moving, replaced) = (self.metadata_at(&old), self.metadata_at(&new));
        act_for(&account, |files| files.rename(&old, &new))?;
        account.additions.record_renamed(&old, &new, replaced.as_ref());
        // One of git's guarded files is moved as a copy.
        if let Some((before, after)) = moving.zip(self.metadata_at(&new)) {
            account.additions.record_changed(&before, &after);
        }
        let mut nodes = self.nodes.lock();
        let Some(node) = nodes.take_name(from.0, from.1) else {
            nodes.take_name(to.0, to.1);
            return Ok(());
        };
        nodes.give_name(node, to.0, to.1);
        drop(nodes);
        self.changed_at(node, &new);
        Ok(())
    }

    pub fn set_attributes(&self, pid: u32, node: NodeId, new: NewAttributes) -> Result {
        let account = self.seats.account_of(pid)?;
        // The file may have been moved from outside a moment ago, before the view has heard of it.
        let Some(path) = self.path(node).ok().filter(|path| !self.find(path).is_err_and(|error| error.is_missing()))
        else {
            let file = self.open_file_of(node).ok_or(Errno::ESTALE)?;
            new.size.map_or(Ok(()), |size| self.resize(&account, node, &file, size))?;
            return act_for(&account, |files| {
                new.mode.map_or(Ok(()), |mode| files.set_file_mode(&file, mode))?;
                new.times.map_or(Ok(()), |times| files.set_file_times(&file, &times))
            });
        };
        let path = self.changeable(path)?;
        self.following_copy(node, &path, || self.set_attributes_at(&account, node, &path, new))
    }

    fn set_attributes_at(&self, account: &Account, node: NodeId, path: &GuestPath, new: NewAttributes) -> Result {
        if let Some(found) = self.metadata_at(path) {
            account.additions.record_use(path, &found, Use { reads: false, changes: new.size.is_some() });
        }
        if let Some(size) = new.size {
            let file = match new.handle {
                Some(number) => self.handle(number)?.file.clone(),
                None => {
                    self.check_mode_lets_owner_write(path)?;
                    act_for(account, |files| files.open_file(path, Open { write: true, ..Open::default() }))?
                }
            };
            self.resize(account, node, &file, size)?;
        }
        let before = new.times.as_ref().and_then(|_| self.metadata_at(path));
        act_for(account, |files| {
            new.mode.map_or(Ok(()), |mode| files.set_mode(path, mode))?;
            new.times.as_ref().map_or(Ok(()), |times| files.set_times(path, false, times))
        })?;
        if let Some(before) = before
            && let Some(after) = self.metadata_at(path)
        {
            account.additions.record_changed(&before, &after);
        }
        Ok(())
    }

    fn make(
        &self,
        pid: u32,
        folder: NodeId,
        name: &OsStr,
        make: impl FnOnce(&Files, &GuestPath) -> fs::Result,
    ) -> Result<Entry> {
        let path = self.changeable_in(folder, name)?;
        let account = self.seats.account_of(pid)?;
        act_for(&account, |files| make(files, &path))?;
        let found = self.find(&path).map_err(errno)?;
        if let Some(found) = found.metadata() {
            account.additions.record_made(&path, found);
        }
        Ok(self.enter(folder, name, &found))
    }
}
