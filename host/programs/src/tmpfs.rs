//! The file system in memory that holds a compartment's `TMPDIR` and `/dev/shm`.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, UNIX_EPOCH};

use cap_std::fs::{Dir, MetadataExt};

use crate::environment::TMPDIR;

/// What lies deeper counts as touched.
const MAX_DEPTH: u32 = 32;
/// The unit of a file's `st_blocks`.
const BLOCK_BYTES: u64 = 512;

pub(crate) struct Tmpfs {
    root: OwnedFd,
    bytes: u64,
    has_been_full: AtomicBool,
}

/// How much it held at some time.
pub(crate) struct Snapshot {
    /// Since 1970.
    at: Duration,
    bytes: u64,
}

impl Tmpfs {
    pub fn new(root: OwnedFd, bytes: u64) -> Self {
        Self { root, bytes, has_been_full: AtomicBool::new(false) }
    }

    pub fn has_been_full(&self) -> bool {
        self.has_been_full.load(SeqCst)
    }

    pub fn capacity(&self) -> u64 {
        self.bytes
    }

    pub fn used_bytes(&self) -> io::Result<u64> {
        let room = rustix::fs::fstatfs(&self.root)?;
        Ok((room.f_blocks - room.f_bfree) * room.f_bsize as u64)
    }

    pub fn snapshot(&self) -> Snapshot {
        let bytes = self.used_bytes().unwrap_or(u64::MAX);
        Snapshot { at: UNIX_EPOCH.elapsed().unwrap_or_default(), bytes }
    }

    /// Whether none of the files that it held then has been read, changed or removed.
    pub fn is_untouched_since(&self, earlier: Snapshot) -> bool {
        let untouched = || bytes_untouched_since(&Dir::reopen_dir(&self.root)?, earlier.at, MAX_DEPTH);
        earlier.bytes == 0 || untouched().is_ok_and(|bytes| bytes >= earlier.bytes)
    }

    /// Why a program must end, if it is full. Nothing says which of the compartment's programs filled it.
    pub fn overflow(&self) -> Option<String> {
        rustix::fs::fstatfs(&self.root).ok().filter(|room| room.f_bavail == 0 || room.f_ffree == 0)?;
        self.has_been_full.store(true, SeqCst);
        Some(format!(
            "the program was stopped, because {TMPDIR} and /dev/shm are full. They hold {} MiB together, and one file for each 4 KiB (the lower of \
             grants.limits.programs.writeMb and memoryMb), and the next command finds them empty. An owner can get \
             back what was moved there with `creel undo`",
            self.bytes >> 20
        ))
    }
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
