//! The file system in memory that holds a compartment's `TMPDIR` and `/dev/shm`.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use cap_std::fs::{Dir, MetadataExt};
use creel_core::config::ProgramLimits;
use creel_sandbox::remove_tree;

use crate::environment::TMPDIR;

/// Anything deeper counts as touched, and is removed whatever its age.
const MAX_DEPTH: u32 = 32;
/// Its root, and the folders that are mounted as `TMPDIR` and `/dev/shm`.
const OWN_FOLDERS: u64 = 3;
/// The unit of a file's `st_blocks`.
const BLOCK_BYTES: u64 = 512;

pub(crate) struct Tmpfs {
    root: OwnedFd,
}

/// How much it held at some time.
#[derive(Clone, Copy)]
pub(crate) struct Snapshot {
    /// Since 1970.
    at: Duration,
    bytes: u64,
    was_empty: bool,
}

impl Tmpfs {
    pub fn new(root: OwnedFd) -> Self {
        Self { root }
    }

    /// How large `limits` let it be.
    pub fn size_under(limits: &ProgramLimits) -> u64 {
        limits.write_bytes().min(limits.memory_bytes())
    }

    pub fn is_full(&self) -> bool {
        rustix::fs::fstatfs(&self.root).is_ok_and(|room| room.f_bavail == 0 || room.f_ffree == 0)
    }

    pub fn capacity(&self) -> u64 {
        rustix::fs::fstatfs(&self.root).map_or(0, |room| room.f_blocks.saturating_mul(room.f_bsize as u64))
    }

    pub fn used_bytes(&self) -> io::Result<u64> {
        let room = rustix::fs::fstatfs(&self.root)?;
        Ok((room.f_blocks - room.f_bfree) * room.f_bsize as u64)
    }

    pub fn snapshot(&self) -> Snapshot {
        let bytes = self.used_bytes().unwrap_or(u64::MAX);
        let was_empty = rustix::fs::fstatfs(&self.root).is_ok_and(|room| room.f_files - room.f_ffree <= OWN_FOLDERS);
        Snapshot { at: UNIX_EPOCH.elapsed().unwrap_or_default(), bytes, was_empty }
    }

    /// Whether none of the files that it held then has been read, changed or removed.
    pub fn is_untouched_since(&self, earlier: Snapshot) -> bool {
        let untouched = || bytes_untouched_since(&Dir::reopen_dir(&self.root)?, earlier.at, MAX_DEPTH);
        earlier.bytes == 0 || untouched().is_ok_and(|bytes| bytes >= earlier.bytes)
    }

    /// Says that it is full, and which limit that is.
    pub fn describe_overflow(&self) -> String {
        format!(
            "{TMPDIR} and /dev/shm are full. They hold {} MiB together, and one file for each 4 KiB (the lower of \
             grants.limits.programs.writeMb and memoryMb)",
            self.capacity() >> 20
        )
    }

    /// Removes the files made after `earlier`, and returns how many. All below `MAX_DEPTH` goes too, so check
    /// [`Self::is_untouched_since`] first.
    pub fn remove_files_made_since(&self, earlier: Snapshot) -> usize {
        let root = Dir::reopen_dir(&self.root);
        let mounted = root.iter().flat_map(|root| root.entries()).flatten().flatten().flat_map(|top| top.open_dir());
        mounted.map(|folder| remove_made_since(&folder, earlier, MAX_DEPTH)).sum()
    }
}

fn remove_made_since(folder: &Dir, earlier: Snapshot, levels: u32) -> usize {
    let mut removed = 0;
    for entry in folder.entries().into_iter().flatten().flatten() {
        let Ok(found) = entry.metadata() else { continue };
        if found.is_dir() && levels > 0 {
            removed += entry.open_dir().map_or(0, |inner| remove_made_since(&inner, earlier, levels - 1));
        } else if found.is_dir() {
            let pinned = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string());
            removed += usize::from(remove_tree(&pinned.join(entry.file_name())).is_ok());
            continue;
        }
        // Before Linux 5.18, a tmpfs does not say when a file was made.
        let is_new = earlier.was_empty || found.created().is_ok_and(|made| made.into_std() > UNIX_EPOCH + earlier.at);
        if is_new {
            let removal = if found.is_dir() { entry.remove_dir() } else { entry.remove_file() };
            removed += usize::from(removal.is_ok());
        }
    }
    removed
}

fn bytes_untouched_since(folder: &Dir, time: Duration, levels: u32) -> io::Result<u64> {
    let mut bytes = 0;
    for entry in folder.entries()? {
        let entry = entry?;
        let found = entry.metadata()?;
        let (seconds, nanoseconds) = (found.ctime(), found.ctime_nsec()).max((found.atime(), found.atime_nsec()));
        let touched = Duration::new(seconds.unsigned_abs(), nanoseconds as u32);
        if found.is_dir() && levels > 0 {
            bytes += bytes_untouched_since(&entry.open_dir()?, time, levels - 1)?;
        } else if touched <= time {
            // A file with several names is met under each.
            bytes += (found.blocks() * BLOCK_BYTES).div_ceil(found.nlink().max(1));
        }
    }
    Ok(bytes)
}
