//! Opening a file or folder.

use std::ffi::OsStr;
use std::sync::Arc;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, Metadata, OpenOptions, OpenOptionsExt};
use creel_core::path::GuestPath;
use creel_grants::FileOp;
use creel_grants::git::{Guarded, is_cache};
use rustix::io::Errno;

use super::error::Result;
use super::file::{File, Status, stamp_if_hard_linked};
use super::files::Files;
use super::hold::Purpose;
use super::own_locks::note_made_here;
use super::resolve::{Location, Place};
use crate::disk::{is_procfs, plain_mode};

/// How a file is opened.
#[derive(Debug, Clone, Copy, Default)]
pub struct Open {
    /// Whether a file that is opened for changing will be read too.
    pub read: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub truncate: bool,
    pub no_follow: bool,
    /// Fail unless it is a folder.
    pub folder: bool,
    /// The permissions of a file that this makes.
    pub mode: Option<u32>,
}

impl Open {
    pub(super) fn changes(self) -> bool {
        self.write || self.create || self.truncate
    }

    fn follows_link(self) -> bool {
        !self.no_follow && !self.exclusive
    }
}

pub(crate) enum Opened {
    File(Arc<File>),
    Folder,
}

impl Files {
    pub(crate) fn open(&self, path: &GuestPath, how: Open) -> Result<Opened> {
        if how.changes() { self.open_for_change(path, how).map(Opened::File) } else { self.open_for_reading(path, how) }
    }

    fn open_for_reading(&self, path: &GuestPath, how: Open) -> Result<Opened> {
        let intent = if how.folder { FileOp::List } else { FileOp::Read };
        // Whether it is a file or a folder is not known yet, and a folder on the way to a grant may be opened.
        let location = match self.resolve_as(path, FileOp::Stat, intent, how.follows_link())? {
            Place::Real(location) if !location.is_folder() => location,
            _ => return Ok(Opened::Folder),
        };
        if !location.may_read {
            self.judge(FileOp::Read, &location, path)?;
        }
        if location.found.is_none() {
            self.versions.lock().read(&location.host, None);
        }
        self.check_kind(&location, path, how)?;
        self.open_in_place(&location, path, how).map(Opened::File)
    }

    pub(super) fn open_for_change(&self, path: &GuestPath, how: Open) -> Result<Arc<File>> {
        let find = || Ok([self.resolve_for_change(path, FileOp::Write, how.follows_link())?]);
        let (hold, [location]) = self.hold(Purpose::Change, [path], find)?;
        if location.is_folder() {
            return Err(if how.exclusive { Errno::EXIST } else { Errno::ISDIR }.into());
        }
        self.check_kind(&location, path, how)?;
        // Git complains of an empty one too.
        if is_cache(&location.host) && self.permit.guarded(&location.host).is_some() {
            return Err(self.refuse_cache(path));
        }
        if location.found.is_none() {
            self.check_is_no_stray_commondir(&location.host, path)?;
        }
        if let Some((index, Guarded::Index)) = self.permit.locked_by(&location.host) {
            self.permit.check_may_lock_index(&index, path).map_err(|refusal| self.refused(refusal, false))?;
        }
        if self.is_git_lock(&location.host) {
            return self.open_git_lock(&location, path, how);
        }
        if !how.exclusive {
            self.unshare(&location)?;
        }
        // An exclusive create replaces nothing, and others must see it at once: programs use it as a lock.
        let file = if how.truncate && !how.exclusive {
            self.begin_replacement(&location, path, how.write)?
        } else if location.found.is_none() {
            self.with_new_entry(&location.host, || self.open_in_place(&location, path, how))?
        } else {
            self.open_in_place(&location, path, how)?
        };
        self.changing.add(&file);
        // Publishing takes its own hold.
        drop(hold);
        // New content that came later would undo what the call writes through its other handle meanwhile. So the file
        // is emptied now, and both handles write to it.
        if how.truncate && location.found.as_ref().is_some_and(|found| self.changing.has_writer(found)) {
            self.publish(&file)?;
        }
        Ok(file)
    }

    /// Makes a new lock, or opens one that was made through this process.
    fn open_git_lock(&self, location: &Location<'_>, path: &GuestPath, how: Open) -> Result<Arc<File>> {
        if location.found.is_none() || (how.create && how.exclusive) {
            let make = || self.open_in_place(location, path, Open { exclusive: true, ..how });
            let lock = self.with_new_entry(&location.host, make)?;
            note_made_here(lock.handle())?;
            self.changing.add(&lock);
            return Ok(lock);
        }
        // It is judged once it is open, since its name may have gone to another lock since it was looked up.
        let lock = self.open_in_place(location, path, Open { create: false, ..how })?;
        self.check_own_lock(Some(&Metadata::from_file(lock.handle())?), path)?;
        self.changing.add(&lock);
        if how.truncate {
            self.set_size(&lock, 0)?;
        }
        Ok(lock)
    }

    /// Fails unless `location` is a regular file, or a name that `how` may create.
    fn check_kind(&self, location: &Location<'_>, path: &GuestPath, how: Open) -> Result {
        match &location.found {
            Some(found) if found.is_symlink() => Err(if how.exclusive { Errno::EXIST } else { Errno::LOOP }.into()),
            Some(_) if how.folder => Err(Errno::NOTDIR.into()),
            Some(found) => self.refuse_special(path, Some(found), how.changes()),
            None if how.create && !how.folder && location.parent.is_some() => Ok(()),
            None => Err(Errno::NOENT.into()),
        }
    }

    fn open_in_place(&self, location: &Location<'_>, path: &GuestPath, how: Open) -> Result<Arc<File>> {
        let changes = how.changes();
        let usage = if changes { self.usage_of(&location.host).cloned() } else { None };
        let mut options = OpenOptions::new();
        options.read(true).write(changes).create(how.create).create_new(how.create && how.exclusive);
        options.mode(how.mode.map_or(0o666, |mode| self.file_mode(&location.host, plain_mode(mode))));
        // If a FIFO took the file's place just now, opening it must not wait.
        options.follow(FollowSymlinks::No).nonblock(true);
        let open = |folder: &Dir, name: &OsStr| folder.open_with(name, &options);
        let file = match &location.found {
            _ if !changes => open(location.parent()?, location.name())?,
            None => self.create_entry(location, open)?,
            Some(_) if how.create && how.exclusive => return Err(Errno::EXIST.into()),
            Some(_) => self.alter_entry(location, None, |folder, name| Ok(open(folder, name)?))?,
        };
        let opened = file.metadata()?;
        self.refuse_special(path, Some(&opened), changes)?;
        if opened.len() == 0 && is_procfs(&file) {
            return Err(self.forbid(format_args!("open {path}"), "the kernel's own files are hidden from every guest"));
        }
        let file = file.into_std();
        if changes && opened.len() > 0 {
            self.check_is_no_pointer(&file, &location.host, path)?;
        }
        if changes {
            self.record_written(&location.host);
        } else {
            self.record_read(&location.host);
        }
        let mut versions = self.versions.lock();
        if changes && location.found.is_none() && opened.len() == 0 {
            versions.changed(&location.host, None, Some(&opened));
            versions.made(&location.host, &opened);
        }
        if changes && location.found.as_ref().is_some_and(|found| is_copy_of(found, &opened)) {
            versions.changed(&location.host, location.found.as_ref(), Some(&opened));
        }
        if how.read || !changes {
            versions.read(&location.host, Some(&opened));
        }
        let was_guarded = changes && self.permit.guarded(&location.host).is_some();
        let status = Status {
            usage,
            was_guarded,
            first_stamp: stamp_if_hard_linked(&opened),
            ..Status::named(location.host.clone())
        };
        Ok(File::new(file, how.write, path, status))
    }
}

/// A draft's copy of a file keeps its time and size.
fn is_copy_of(original: &Metadata, copy: &Metadata) -> bool {
    (original.len(), original.modified().ok()) == (copy.len(), copy.modified().ok())
}
