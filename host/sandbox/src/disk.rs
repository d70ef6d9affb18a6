//! Walks and opens host paths without letting the kernel follow a link.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use cap_std::fs::Dir;
use creel_core::path::join;
use creel_grants::{Disk, Trail};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;

use crate::mount_table::other_paths_to;
use crate::repositories::repositories_in;

pub const DISK: Disk = Disk { trail, links_in, start_of, repositories_in, other_paths_to };
pub const MAX_LINKS: usize = 40;
pub const NEW_FILE_MODE: Mode = Mode::from_raw_mode(0o666);

#[cfg(target_os = "linux")]
const ENTER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
#[cfg(not(target_os = "linux"))]
const ENTER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub enum Walked {
    Folder(Dir),
    /// The first link on the way.
    Link {
        at: PathBuf,
        target: PathBuf,
    },
    Missing,
}

/// Opens the folder at the clean, absolute `path`, unless a link lies on the way.
pub fn walk(path: &Path) -> io::Result<Walked> {
    // One system call settles the usual case. A link, an old kernel or a seccomp filter takes the walk below.
    #[cfg(target_os = "linux")]
    match rustix::fs::openat2(CWD, path, ENTER, Mode::empty(), rustix::fs::ResolveFlags::NO_SYMLINKS) {
        Ok(folder) => return Ok(Walked::Folder(folder.into())),
        Err(Errno::NOENT) => return Ok(Walked::Missing),
        Err(_) => {}
    }
    let (mut folder, mut at) = (Dir::from(rustix::fs::openat(CWD, "/", ENTER, Mode::empty())?), PathBuf::from("/"));
    for name in path.iter().skip(1) {
        at.push(name);
        match rustix::fs::openat(&folder, name, ENTER, Mode::empty()) {
            Ok(next) => folder = next.into(),
            Err(Errno::NOENT) => return Ok(Walked::Missing),
            Err(errno) => {
                return folder
                    .read_link_contents(name)
                    .map(|target| Walked::Link { at, target })
                    .map_err(|_| errno.into());
            }
        }
    }
    Ok(Walked::Folder(folder))
}

/// Where the absolute `path` leads. Parts that do not exist yet are kept as they are.
pub fn trail(path: &Path) -> Trail {
    if !path.components().any(|part| part == Component::ParentDir) && is_free_of_links(path) {
        return Trail { real: join(Path::new("/"), path), ..Trail::default() };
    }
    trail_with(path, |link| std::fs::read_link(link).ok())
}

/// As [`trail`], where `read_link` gives the target of each path that is a link.
pub fn trail_with(path: &Path, read_link: impl Fn(&Path) -> Option<PathBuf>) -> Trail {
    let (mut real, mut links, mut left) = (PathBuf::from("/"), Vec::new(), Vec::new());
    let parts = |path: &Path| path.components().rev().map(|part| PathBuf::from(part.as_os_str())).collect::<Vec<_>>();
    let mut pending = parts(path);
    while let Some(part) = pending.pop() {
        match part.components().next() {
            Some(Component::ParentDir) => {
                left.push(real.clone());
                real.pop();
            }
            Some(Component::CurDir) => {}
            _ => real.push(part),
        }
        if links.len() < MAX_LINKS
            && let Some(target) = read_link(&real)
        {
            links.push(real.clone());
            real.pop();
            pending.extend(parts(&target));
        }
    }
    Trail { real, links, left }
}

/// Settles the usual case, a path without `..`, in one system call. `false` only means that it takes a walk to know.
fn is_free_of_links(path: &Path) -> bool {
    #[cfg(target_os = "linux")]
    match rustix::fs::openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        rustix::fs::ResolveFlags::NO_SYMLINKS,
    ) {
        Ok(_) | Err(Errno::NOENT) => return true,
        Err(_) => {}
    }
    false
}

pub(crate) fn is_older_than(host: &Path, limit: Duration) -> bool {
    let age = || host.symlink_metadata().ok()?.modified().ok()?.elapsed().ok();
    age().is_some_and(|age| age > limit)
}

fn links_in(folder: &Path, levels: u32) -> Vec<PathBuf> {
    let inside = |entry: std::fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_symlink() => vec![entry.path()],
        Ok(kind) if kind.is_dir() && levels > 1 => links_in(&entry.path(), levels - 1),
        _ => Vec::new(),
    };
    std::fs::read_dir(folder).into_iter().flatten().flatten().flat_map(inside).collect()
}

fn start_of(file: &Path, most_bytes: usize) -> Option<Vec<u8>> {
    // Opening a device may do something, and a FIFO that took the file's place just now must not make this wait.
    if !file.metadata().is_ok_and(|found| found.is_file()) {
        return Some(Vec::new());
    }
    let opened = rustix::fs::open(file, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut start = Vec::new();
    std::fs::File::from(opened).take(most_bytes as u64).read_to_end(&mut start).ok()?;
    Some(start)
}

/// The name of the lock that keeps a cluster's moves, merges and undos apart from its other changes.
pub const CLUSTER_FILES: &str = "files";

/// Makes it if need be. A network disk needs it open for reading to share its lock, and for writing to have it alone.
pub fn open_lock_file(path: &Path) -> io::Result<std::fs::File> {
    let open = || std::fs::File::options().read(true).append(true).create(true).open(path);
    open().or_else(|_| std::fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| open()))
}

/// It follows no link, and does not wait for a FIFO.
pub fn open_in(folder: &Dir, name: &OsStr, flags: OFlags, mode: Mode) -> io::Result<std::fs::File> {
    Ok(rustix::fs::openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, mode)?.into())
}

/// Opens `path` for reading in one system call. `None` if that fails for any reason, such as a link on the way.
pub fn open_without_links(path: &Path) -> Option<std::fs::File> {
    #[cfg(target_os = "linux")]
    {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        rustix::fs::openat2(CWD, path, flags, Mode::empty(), rustix::fs::ResolveFlags::NO_SYMLINKS).ok().map(Into::into)
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// Fails if `path` is anything else, or a link lies on the way.
pub fn open_regular_file(path: &Path, write: bool) -> io::Result<std::fs::File> {
    let (Walked::Folder(folder), Some(name)) = (walk(path.parent().unwrap_or(path))?, path.file_name()) else {
        return Err(Errno::NOENT.into());
    };
    let file = open_in(&folder, name, if write { OFlags::WRONLY } else { OFlags::RDONLY }, Mode::empty())?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(Errno::INVAL.into()) }
}

/// On the disk of `folder` where that can be, so that giving it a name copies nothing.
pub fn unnamed_file(folder: &Dir) -> io::Result<std::fs::File> {
    #[cfg(target_os = "linux")]
    if let Ok(file) = rustix::fs::openat(folder, ".", OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, NEW_FILE_MODE) {
        return Ok(file.into());
    }
    tempfile::tempfile()
}

/// Makes the folder and those above it, for their owner alone.
pub fn make_private_folder(path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// `mode` without the set-user and set-group bits, so that nothing made in the sandbox runs as somebody else.
pub fn plain_mode(mode: u32) -> u32 {
    mode & 0o777
}

/// Containers mount procfs in more places than `/proc`.
pub fn is_procfs(file: &cap_std::fs::File) -> bool {
    #[cfg(target_os = "linux")]
    return rustix::fs::fstatfs(file).is_ok_and(|disk| disk.f_type == rustix::fs::PROC_SUPER_MAGIC);
    #[cfg(not(target_os = "linux"))]
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trail_finds_each_link_whether_or_not_the_path_exists() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        std::os::unix::fs::symlink("nowhere", root.join("link")).unwrap();
        for (path, real, links) in [
            ("gone/a", "gone/a", 0),
            ("link", "nowhere", 1),
            ("link/a", "nowhere/a", 1),
            ("gone/../link", "nowhere", 1),
        ] {
            let trail = trail(&root.join(path));
            assert_eq!((trail.real, trail.links.len()), (root.join(real), links), "{path}");
        }
    }
}
