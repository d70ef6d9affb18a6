//! Removes a folder that programs have worked in.

use std::fs::{self, Permissions, ReadDir};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// Removes `folder` with all that it holds, also where a program took a folder's permissions away, as Go does in its
/// module cache. A folder that does not exist is no error.
pub fn remove_tree(folder: &Path) -> io::Result<()> {
    let mut removed = fs::remove_dir_all(folder);
    if removed.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        unlock_tree(folder);
        removed = fs::remove_dir_all(folder);
    }
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Gives the owner every permission on `root` and on each folder below it.
fn unlock_tree(root: &Path) {
    let mut way_down: Vec<(OwnedFd, ReadDir)> = unlock(root).into_iter().collect();
    while let Some((_, entries)) = way_down.last_mut() {
        match entries.next() {
            // Anything but a folder fails to open.
            Some(Ok(entry)) => way_down.extend(unlock(&entry.path())),
            Some(Err(_)) | None => drop(way_down.pop()),
        }
    }
}

/// The entries' paths lead through the descriptor, so a program that swaps a folder for a link cannot redirect them.
fn unlock(folder: &Path) -> io::Result<(OwnedFd, ReadDir)> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let descriptor = rustix::fs::open(folder, flags, Mode::empty())?;
    let pinned = format!("/proc/self/fd/{}", descriptor.as_raw_fd());
    fs::set_permissions(&pinned, Permissions::from_mode(0o700))?;
    Ok((descriptor, fs::read_dir(pinned)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Holds `tree/a/b/file` and `outside`, with no permission on any folder, and a link from the one to the other.
    fn locked_tree() -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        let path = |name| root.path().join(name);
        fs::create_dir_all(path("tree/a/b")).unwrap();
        fs::create_dir(path("outside")).unwrap();
        fs::write(path("tree/a/b/file"), "").unwrap();
        std::os::unix::fs::symlink(path("outside"), path("tree/a/link")).unwrap();
        for folder in ["outside", "tree/a/b", "tree/a", "tree"] {
            fs::set_permissions(path(folder), Permissions::from_mode(0o000)).unwrap();
        }
        root
    }

    #[test]
    fn folders_without_permissions_are_removed() {
        let root = locked_tree();
        remove_tree(&root.path().join("tree")).unwrap();
        assert_eq!(["tree", "outside"].map(|name| root.path().join(name).exists()), [false, true]);
        remove_tree(&root.path().join("outside")).unwrap();
    }

    #[test]
    fn unlocking_reaches_every_folder_and_follows_no_link() {
        let root = locked_tree();
        unlock_tree(&root.path().join("tree"));
        let mode = |name| root.path().join(name).metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(["tree", "tree/a", "tree/a/b", "outside"].map(mode), [0o700, 0o700, 0o700, 0]);
        remove_tree(root.path()).unwrap();
    }
}
