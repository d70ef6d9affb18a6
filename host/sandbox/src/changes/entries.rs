//! Acts on single entries by their paths, and follows no link.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::Path;

use cap_std::fs::Dir;
use rustix::fs::{Access, AtFlags, CWD, Mode};
use rustix::io::Errno;

use crate::disk::{Walked, walk};
use crate::fs::rename_to_new_name;
use crate::layers::{Kind, Stamp, View};
use crate::removal::remove_tree;

pub(super) fn remove_entry(path: &Path) -> io::Result<()> {
    match stamp_of(path)? {
        None => Ok(()),
        Some(stamp) if stamp.kind() == Kind::Folder => remove_tree(path),
        Some(_) => entry(path).and_then(|(folder, name)| folder.remove_file(name)),
    }
}

/// The folder that holds `path`, and its name there. A link on the way is an error.
pub(super) fn entry(path: &Path) -> io::Result<(Dir, &OsStr)> {
    match (walk(path.parent().unwrap_or(path))?, path.file_name()) {
        (Walked::Folder(folder), Some(name)) => Ok((folder, name)),
        (Walked::Link { at, .. }, _) => Err(io::Error::other(format!("{} has become a link", at.display()))),
        _ => Err(ErrorKind::NotFound.into()),
    }
}

pub(super) fn stamp_of(path: &Path) -> io::Result<Option<Stamp>> {
    Ok(View::disk().stat(path)?.as_ref().map(Stamp::of))
}

/// It replaces nothing.
pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let ((old_folder, old_name), (new_folder, new_name)) = (entry(from)?, entry(to)?);
    rename_to_new_name(&old_folder, old_name, &new_folder, new_name)
}

/// Whether its mode or owner keeps this process from adding names to `folder`.
pub(super) fn is_read_only(folder: &Path) -> bool {
    rustix::fs::accessat(CWD, folder, Access::WRITE_OK | Access::EXEC_OK, AtFlags::EACCESS) == Err(Errno::ACCESS)
}

/// `chmod` follows a link, so it is given a handle of the folder.
pub(super) fn set_folder_permissions(path: &Path, permissions: u32) -> io::Result<()> {
    let Walked::Folder(folder) = walk(path)? else { return Err(ErrorKind::NotADirectory.into()) };
    Ok(rustix::fs::chmod(format!("/proc/self/fd/{}", folder.as_raw_fd()), Mode::from_raw_mode(permissions))?)
}
