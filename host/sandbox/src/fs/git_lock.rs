//! Lock files of git, such as `.git/config.lock`, which only their maker may change. Its temporary objects count as such.
//!
//! A git outside the sandbox makes a lock, fills it, and renames it by name to a guarded file. creel does not see that
//! rename. So from the first step to the last, nothing inside may write to that lock or give its name to another file.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cap_std::fs::{Dir, Metadata};
use creel_core::path::GuestPath;
use creel_grants::git::{Guarded, is_temporary_object};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::error::{Error, Result};
use super::file::File;
use super::files::Files;
use super::own_locks::was_made_here;
use crate::disk::{is_older_than, open_in};
use crate::layers::View;

const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// Whether `host` is a temporary object that no git can still be writing. An interrupted fetch leaves one, for `git gc` to remove.
fn is_abandoned(host: &Path) -> bool {
    is_temporary_object(host) && is_older_than(host, ABANDONED_AFTER)
}

/// A lock that creel has made, to change a config or an index as git does. Dropping it removes the file.
pub(crate) struct GitLock {
    folder: Dir,
    name: OsString,
}

impl Drop for GitLock {
    fn drop(&mut self) {
        let _ = self.folder.remove_file(&self.name);
    }
}

impl Files {
    /// Keeps any git outside from editing the config at `host` while it is changed. That git would read the file twice,
    /// and could join parts of two harmless versions into one that is not. The caller has locked the folder.
    pub(super) fn lock_git_config(&self, host: &Path, asked: &GuestPath) -> Result<Option<GitLock>> {
        let needs_lock = self.permit.guarded(host) == Some(Guarded::Config) && self.permit.drafts_over(host).is_empty();
        if needs_lock { self.lock_as_git_does(host, asked) } else { Ok(None) }
    }

    /// Makes the lock of `host` on the disk. `None` if its folder is missing, or a program holds the lock already.
    pub(super) fn lock_as_git_does(&self, host: &Path, asked: &GuestPath) -> Result<Option<GitLock>> {
        let Some(folder) = View::new(&[]).folder(host.parent().unwrap_or(host))? else { return Ok(None) };
        let folder = folder.topmost().try_clone()?;
        let name = OsString::from_iter([host.file_name().unwrap_or_default(), ".lock".as_ref()]);
        match open_in(&folder, &name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, Mode::from_raw_mode(0o600)) {
            Ok(_) => Ok(Some(GitLock { folder, name })),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.check_own_lock(folder.symlink_metadata(&name).ok().as_ref(), asked).map(|()| None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Whether these rules hold for `host`. In a draft they do not, since no git outside works there.
    pub(super) fn is_git_lock(&self, host: &Path) -> bool {
        self.permit.is_git_lock(host) && self.permit.drafts_over(host).is_empty() && !is_abandoned(host)
    }

    /// The file as which each write to the lock at `host` is judged. A git outside that reaches its repository through a
    /// link can be led to rename this lock in place of its own. `index_lock` sees to an index, `git_link` to a bare
    /// repository's `HEAD`, and a reference's lock is guarded by its own name.
    pub(super) fn judged_as(&self, host: &Path) -> Option<(PathBuf, Guarded)> {
        let is_judged = |kind| !matches!(kind, Guarded::Index | Guarded::Head | Guarded::Reference);
        self.permit.locked_by(host).filter(|(_, kind)| is_judged(*kind) && self.is_git_lock(host))
    }

    /// Whether `file` is a lock whose every write is judged.
    pub fn is_judged_lock(&self, file: &File) -> bool {
        self.judged_as(&file.status.lock().host).is_some()
    }

    /// Whether the file at `from` may take the name of the lock at `to`, as in `git commit --patch`. Whether both were made
    /// here is judged with their removal.
    pub(super) fn may_replace_lock(&self, from: &Path, to: &Path) -> bool {
        let locks_an_index = |host| matches!(self.permit.locked_by(host), Some((_, Guarded::Index)));
        self.is_git_lock(from) && self.permit.guarded(from).is_none() && locks_an_index(from) && locks_an_index(to)
    }

    /// Fails unless `found`, which has a lock's name, was made through this process.
    pub(super) fn check_own_lock(&self, found: Option<&Metadata>, asked: &GuestPath) -> Result {
        let found = found.ok_or(Errno::NOENT)?;
        if !found.is_file() || was_made_here(found) {
            return Ok(());
        }
        let reason = "a git outside the sandbox may hold this lock; if none is running, an owner can remove the file";
        Err(self.forbid(format_args!("write {asked}"), reason))
    }

    /// The refusal of whatever would put a finished file in a lock's place.
    pub(super) fn refuse_lock_name(&self, asked: &GuestPath) -> Error {
        let reason =
            "a lock of git's can only be made as a new file, and never moved, linked or merged; remove it first";
        self.forbid(format_args!("write {asked}"), reason)
    }

    /// Whether there is a lock or a quarantine anywhere in the folder that has just moved from `was` to `host`.
    pub(super) fn has_moved_a_git_lock(&self, was: &Path, host: &Path) -> Result<bool> {
        let mut pending = vec![(was.to_owned(), host.to_owned())];
        while let Some((was, host)) = pending.pop() {
            for entry in self.entries_of(&host)? {
                let (name, kind, _) = entry?;
                let (was, host) = (was.join(&name), host.join(&name));
                if kind.is_dir() {
                    if self.was_quarantine_in_use(&was, &host) {
                        return Ok(true);
                    }
                    pending.push((was, host));
                } else if self.is_git_lock(&was) || self.is_git_lock(&host) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
