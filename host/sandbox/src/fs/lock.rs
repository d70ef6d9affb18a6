//! Makes checking a file and changing it one step, among all creel processes that share its folder.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use cap_std::fs::Dir;
use rustix::fs::{FlockOperation, Mode, OFlags, flock, fstat, openat};
use rustix::io::Errno;

use super::{Error, Result};

/// A lock is held for a few system calls, so a wait this long means that its holder is suspended or is not creel.
pub const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Advisory locks on folders. They need no file, and end with the process.
pub struct FolderLocks {
    _held: Vec<OwnedFd>,
}

/// A folder that cannot be listed, or whose disk has no locks, is left unlocked: it could otherwise never be written.
pub fn lock(folders: &[&Dir]) -> Result<FolderLocks> {
    let mut opened = Vec::new();
    for folder in folders {
        match openat(folder, ".", OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) {
            Ok(folder) => opened.push((fstat(&folder).map(|found| (found.st_dev, found.st_ino))?, folder)),
            Err(Errno::ACCESS) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    // Everyone takes them in one order, so that two renames cannot wait for each other.
    opened.sort_by_key(|(identity, _)| *identity);
    opened.dedup_by_key(|(identity, _)| *identity);
    let began = Instant::now();
    for (_, folder) in &opened {
        while flock(folder, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK) {
            if began.elapsed() > LONGEST_WAIT {
                return Err(Error::Locked);
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }
    Ok(FolderLocks { _held: opened.into_iter().map(|(_, folder)| folder).collect() })
}
