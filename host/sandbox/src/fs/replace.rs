//! Replaces a file whole, or not at all.
//!
//! A guest that opens a file and truncates it writes to a file with no name. That takes the old one's place when the
//! guest closes it, syncs it, uses its name again, or returns. If the call is stopped or killed first, it vanishes.

use std::ffi::OsStr;
use std::io::{self, Seek};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use cap_std::fs::{Dir, Metadata, MetadataExt};
use creel_core::path::{GuestPath, within};
use creel_grants::{FileOp, REPLACEMENT_NAME};
use rustix::fs::{Access, AtFlags, Mode, OFlags, RenameFlags, XattrFlags};
use rustix::io::Errno;

use super::error::{Error, Result};
use super::file::{File, Stage, Status, is_same_file};
use super::files::Files;
use super::guard::one_change_at_a_time;
use super::guarded_content::JudgedContent;
use super::hold::Purpose;
use super::resolve::{Location, Place};
use super::usage::{ENTRY_BYTES, release, size_of_entry};
use crate::disk::{NEW_FILE_MODE, open_in};
use crate::layers::{Extent, trail_for};

/// Linux's limit for the value of an extended attribute, and for the list of their names.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

impl Files {
    /// Opens new, empty content for the file at `location`, which has been judged.
    pub(super) fn begin_replacement(
        &self,
        location: &Location<'_>,
        path: &GuestPath,
        writable: bool,
    ) -> Result<Arc<File>> {
        let folder = location.parent()?;
        if self.is_git_lock(&location.host) {
            return Err(self.refuse_lock_name(path));
        }
        self.check_unchanged(path, &location.host, location.found.as_ref())?;
        // A rename would get past the file's own mode, so the kernel is asked what an open would be told.
        let unnamed = if location.found.is_some() {
            rustix::fs::accessat(folder, location.name(), Access::WRITE_OK, AtFlags::EACCESS)?;
            self.unnamed_file_for(location)?
        } else {
            rustix::fs::accessat(folder, ".", Access::WRITE_OK, AtFlags::EACCESS)?;
            self.with_new_entry(&location.host, || self.unnamed_file_for(location))?
        };
        let stage = Stage::Pending { replaces: location.found.as_ref().map(Metadata::len) };
        let host = location.host.clone();
        let (usage, was_guarded) = (self.usage_of(&host).cloned(), self.permit.guarded(&host).is_some());
        let status = Status { stage, usage, was_guarded, ..Status::named(host) };
        Ok(File::new(unnamed, writable, path, status))
    }

    /// Gives pending content its name. Any other file is left as it is.
    pub(crate) fn publish(&self, file: &File) -> Result {
        let status = file.status.lock().clone();
        let Stage::Pending { replaces } = status.stage else { return Ok(()) };
        if let Err(error) = self.take_name(file, &status) {
            self.refund_written(file.handle().metadata().map_or(0, |found| found.len()));
            file.abandon();
            return Err(error);
        }
        // Its name was paid for when it was opened, or by the file that had it.
        if replaces.is_some() {
            self.reserve(status.usage.as_ref(), ENTRY_BYTES, u64::MAX)?;
        }
        file.status.lock().stage = Stage::Named;
        Ok(())
    }

    /// Flushes a file to the disk, with its name.
    pub fn sync(&self, file: &File) -> Result {
        if file.status.lock().stage == Stage::Abandoned {
            return Err(Errno::IO.into());
        }
        file.handle().sync_all().inspect_err(|_| file.abandon())?;
        let was_copied = file.copied_into.get().is_some();
        self.publish(file)?;
        match file.copied_into.get() {
            Some(copied_into) if !was_copied => Ok(copied_into.sync_all()?),
            _ => Ok(()),
        }
    }

    /// The files whose content has no name yet.
    pub(crate) fn pending(&self) -> Vec<Arc<File>> {
        let mut files = self.changing.all();
        files.retain(|file| matches!(file.status.lock().stage, Stage::Pending { .. }));
        files
    }

    /// A call sees its own writes: this publishes the file at `path`, and new files below it, or `all_below` it.
    pub(crate) fn publish_at(&self, path: &GuestPath, all_below: bool) -> Result {
        let pending = self.pending();
        if pending.is_empty() {
            return Ok(());
        }
        let Some((_, host)) = self.permit.mounts().locate(path) else { return Ok(()) };
        let real = trail_for(&self.permit, &host).real;
        for file in pending {
            let Status { stage, host, .. } = file.status.lock().clone();
            let is_new = stage == Stage::Pending { replaces: None };
            if host == real || ((all_below || is_new) && within(&host, &real)) {
                self.publish(&file)?;
            }
        }
        Ok(())
    }

    fn take_name(&self, file: &File, status: &Status) -> Result {
        let _hold = self.take_hold(Purpose::Change, &[&status.host])?;
        // The path is judged again, since a folder may have moved or been claimed while the guest was writing.
        let location = match self.resolve(&file.path, FileOp::Write, true)? {
            Place::Real(location) if location.host == status.host && location.parent.is_some() => location,
            _ => return Err(self.noted(Error::Changed(file.path.clone()))),
        };
        let _lock = self.lock_folders(&location.host, &[location.parent()?])?;
        let old = self.look_again(&location)?;
        // A program's new pending file is a hard link, which programs use as a lock.
        let is_exclusive = self.permit.is_for_programs() && status.stage == (Stage::Pending { replaces: None });
        if is_exclusive && old.is_some() {
            return Err(Errno::EXIST.into());
        }
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(self.noted(Error::Changed(file.path.clone())));
        }
        self.check_unchanged(&file.path, &location.host, old.as_ref())?;
        let _git_lock = self.lock_git_config(&location.host, &file.path)?;
        // Its writes were judged as those to an empty file, and not as the end of the old one.
        let guarded = self.permit.guarded(&location.host);
        let _alone = guarded.map(|kind| one_change_at_a_time(Some(kind)));
        if let Some(kind) = guarded {
            let (earlier, later) = (self.content_at(&location.host, kind)?, JudgedContent::of(file.handle(), kind)?);
            self.check_content(kind, &location.host, &file.path, &earlier, &later)?;
        }
        let copied_into = if is_exclusive {
            self.create_entry(&location, |folder, name| put_at_new_name(file.handle(), folder, name))?
        } else {
            let put = |folder: &Dir, name: &OsStr| Ok(put_in_place(file.handle(), folder, name, old.as_ref())?);
            self.alter_entry(&location, Some(Extent::Whole), put)?
        };
        if let Some(copied_into) = copied_into {
            let _ = file.copied_into.set(copied_into);
        }
        release(status.usage.as_ref(), size_of_entry(old.as_ref()));
        self.record_written(&location.host);
        let new = Metadata::from_file(file.handle())?;
        if !old.as_ref().is_some_and(|old| is_same_file(old, &new)) {
            self.changing.removed(&location.host, &self.permit);
        }
        let mut versions = self.versions.lock();
        versions.changed(&location.host, old.as_ref(), Some(&new));
        if old.as_ref().is_none_or(|old| versions.has_made(&location.host, old)) {
            versions.made(&location.host, &new);
        }
        Ok(())
    }
}

/// Makes `name` hold what `content` does. If that took a copy, it returns the file that has the name.
fn put_in_place(
    content: &std::fs::File,
    folder: &Dir,
    name: &OsStr,
    old: Option<&Metadata>,
) -> io::Result<Option<std::fs::File>> {
    let Some(old) = old else {
        return if link(content, folder, name).is_ok() { Ok(None) } else { rename_over(content, folder, name, None) };
    };
    // A rename would part a file from its other names, and from programs that have it open. Emptying a file is one
    // step without a rename.
    if old.nlink() <= 1 && content.metadata()?.len() > 0 {
        let renamed = open_in(folder, name, OFlags::RDONLY, Mode::empty())
            .and_then(|old| rename_over(content, folder, name, Some(&old)));
        // These mean that the folder is read-only, that the owner cannot be kept, or that the file is a mount point.
        let needs_copy = [Errno::ACCESS, Errno::PERM, Errno::ROFS, Errno::BUSY, Errno::INVAL, Errno::NOTSUP];
        match renamed {
            Err(error) if Errno::from_io_error(&error).is_some_and(|errno| needs_copy.contains(&errno)) => {}
            renamed => return renamed,
        }
    }
    overwrite(content, folder, name, old).map(Some)
}

/// As [`put_in_place`], but it fails if anything has the name.
fn put_at_new_name(content: &std::fs::File, folder: &Dir, name: &OsStr) -> io::Result<Option<std::fs::File>> {
    if link(content, folder, name).is_ok() {
        return Ok(None);
    }
    let spare = OsStr::new(REPLACEMENT_NAME);
    let attempt = || {
        let _ = folder.remove_file(spare);
        let copy = open_in(folder, spare, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL, Mode::RUSR | Mode::WUSR)?;
        copy_content(content, &copy)?;
        inherit_mode(&copy, content)?;
        rename_to_new_name(folder, spare, folder, name).map(|()| Some(copy))
    };
    attempt().inspect_err(|_| drop(folder.remove_file(spare)))
}

/// A rename that fails if anything has the new name.
pub(crate) fn rename_to_new_name(old_folder: &Dir, old: &OsStr, new_folder: &Dir, new: &OsStr) -> io::Result<()> {
    match rustix::fs::renameat_with(old_folder, old, new_folder, new, RenameFlags::NOREPLACE) {
        // Network disks lack the flag.
        Err(Errno::INVAL) => match new_folder.symlink_metadata(new) {
            Ok(_) => Err(Errno::EXIST.into()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => old_folder.rename(old, new_folder, new),
            Err(error) => Err(error),
        },
        renamed => Ok(renamed?),
    }
}

/// The caller holds the folder's lock, so one spare name serves everyone, and a file that has it was left by a kill.
pub(super) fn rename_over(
    content: &std::fs::File,
    folder: &Dir,
    name: &OsStr,
    old: Option<&std::fs::File>,
) -> io::Result<Option<std::fs::File>> {
    let spare = OsStr::new(REPLACEMENT_NAME);
    let attempt = || {
        if let Some(old) = old {
            inherit(content, old)?;
        }
        let _ = folder.remove_file(spare);
        let mut copy = None;
        if link(content, folder, spare).is_err() {
            let mode = if old.is_some() { Mode::RUSR | Mode::WUSR } else { NEW_FILE_MODE };
            let file = copy.insert(open_in(folder, spare, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL, mode)?);
            copy_content(content, file)?;
            // Some disks keep no times.
            let _ = file.set_modified(content.metadata()?.modified()?);
            if let Some(old) = old {
                inherit(file, old)?;
            }
        }
        rustix::fs::renameat(folder, spare, folder, name)?;
        Ok(copy)
    };
    attempt().inspect_err(|_| drop(folder.remove_file(spare)))
}

fn link(unnamed: &std::fs::File, folder: &Dir, name: &OsStr) -> rustix::io::Result<()> {
    let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(unnamed));
    rustix::fs::linkat(rustix::fs::CWD, path, folder, name, AtFlags::SYMLINK_FOLLOW)
}

/// Copies into the old file, in one host call. A stop cannot cut that short, though a kill can.
fn overwrite(content: &std::fs::File, folder: &Dir, name: &OsStr, old: &Metadata) -> io::Result<std::fs::File> {
    let file = match open_in(folder, name, OFlags::RDWR, Mode::empty()) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            open_in(folder, name, OFlags::WRONLY, Mode::empty())
        }
        opened => opened,
    }?;
    // A full disk is found before the first byte changes.
    #[cfg(target_os = "linux")]
    if let Err(errno @ (Errno::NOSPC | Errno::DQUOT)) =
        rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, content.metadata()?.len())
    {
        return Err(errno.into());
    }
    file.set_len(copy_content(content, &file)?)?;
    if content.metadata()?.len() == 0 {
        // The guest may have set a time. Only the owner can pass it on.
        let _ = file.set_modified(content.metadata()?.modified()?);
    } else {
        // Whoever read the file during the copy must find it changed.
        date_after(&file, &Metadata::from_file(&file)?);
    }
    date_after(&file, old);
    Ok(file)
}

fn copy_content(mut from: &std::fs::File, mut to: &std::fs::File) -> io::Result<u64> {
    from.rewind()?;
    io::copy(&mut from, &mut to)
}

/// Gives `new` the owner, permissions and extended attributes of `old`.
pub(crate) fn inherit(new: &std::fs::File, old: &std::fs::File) -> io::Result<()> {
    let (is, was) = (Metadata::from_file(new)?, Metadata::from_file(old)?);
    date_after(new, &was);
    if (is.uid(), is.gid()) != (was.uid(), was.gid()) {
        std::os::unix::fs::fchown(new, Some(was.uid()), Some(was.gid()))?;
    }
    // The folder may have given the new file an access list that the old one lacks.
    let _ = rustix::fs::fremovexattr(new, "system.posix_acl_access");
    if rustix::fs::flistxattr_query(old).is_ok_and(|length| length > 0) {
        let (mut names, mut value) = (vec![0u8; MAX_ATTRIBUTE_BYTES], vec![0u8; MAX_ATTRIBUTE_BYTES]);
        let length = rustix::fs::flistxattr(old, &mut names[..])?;
        for name in names[..length].split(|byte| *byte == 0) {
            if !name.is_empty() && name != b"security.capability" {
                let length = rustix::fs::fgetxattr(old, name, &mut value[..])?;
                rustix::fs::fsetxattr(new, name, &value[..length], XattrFlags::empty())?;
            }
        }
    }
    inherit_mode(new, old)
}

/// The set-user and set-group bits are left out, so that a guest's content never runs as somebody else.
pub(super) fn inherit_mode(new: &std::fs::File, old: &std::fs::File) -> io::Result<()> {
    new.set_permissions(std::fs::Permissions::from_mode(old.metadata()?.permissions().mode() & 0o777))
}

/// The disk's clock ticks seldom and inode numbers are reused, so without this two versions could look the same.
fn date_after(file: &std::fs::File, earlier: &Metadata) {
    let (Ok(was), Ok(is)) = (earlier.modified(), file.metadata().and_then(|found| found.modified())) else { return };
    let was = was.into_std();
    if was.duration_since(is).is_ok_and(|lead| lead < Duration::from_secs(1)) {
        // Only the owner may set a time.
        let _ = file.set_modified(was + Duration::from_nanos(1));
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn content_that_cannot_be_linked_is_copied_and_a_leftover_of_a_kill_is_cleared() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("run");
        std::fs::write(&path, "old").unwrap();
        std::fs::write(scratch.path().join(REPLACEMENT_NAME), "left over").unwrap();
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o750)).unwrap();
        let folder = Dir::open_ambient_dir(scratch.path(), cap_std::ambient_authority()).unwrap();
        // A file that has lost its name can never be given another.
        let mut content = tempfile::NamedTempFile::new().unwrap().into_file();
        content.write_all(b"new").unwrap();

        let copy = put_in_place(&content, &folder, "run".as_ref(), Some(&folder.metadata("run").unwrap())).unwrap();
        assert!(copy.is_some());
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "new");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o750);
        assert_eq!(folder.entries().unwrap().count(), 1);
    }

    #[test]
    fn a_new_name_for_content_that_cannot_be_linked_appears_whole_and_replaces_nothing() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Dir::open_ambient_dir(scratch.path(), cap_std::ambient_authority()).unwrap();
        let unreadable = std::fs::File::create(scratch.path().join("source")).unwrap();
        folder.write("source", "cut off").unwrap();
        folder.remove_file("source").unwrap();
        put_at_new_name(&unreadable, &folder, "lock".as_ref()).unwrap_err();
        assert_eq!(folder.entries().unwrap().count(), 0);

        let mut content = tempfile::NamedTempFile::new().unwrap().into_file();
        content.write_all(b"first").unwrap();
        assert!(put_at_new_name(&content, &folder, "lock".as_ref()).unwrap().is_some());
        content.write_all(b" and second").unwrap();
        let refused = put_at_new_name(&content, &folder, "lock".as_ref()).unwrap_err();
        assert_eq!(refused.kind(), io::ErrorKind::AlreadyExists);
        assert_eq!((folder.read_to_string("lock").unwrap(), folder.entries().unwrap().count()), ("first".into(), 1));
    }
}
