//! Makes checking a file and changing it one step, among all creel processes that share its folder.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use cap_std::fs::Dir;
use rustix::fs::{FlockOperation, Mode, OFlags, flock, fstat, openat};
use rustix::io::Errno;

use super::error::{Error, Result};
use crate::control::Control;
use crate::limits::LONGEST_LOCK_WAIT;

/// Advisory locks on folders. They need no file, and end with the process.
pub struct FolderLocks {
    _held: Vec<OwnedFd>,
}

/// A folder that cannot be listed, or whose disk has no locks, is left unlocked: it could otherwise never be written.
pub fn lock(folders: &[&Dir], control: &Control) -> Result<FolderLocks> {
    let mut opened = Vec::new();
    for folder in folders {
        match openat(folder, ".", OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) {
            Ok(folder) => {
                let found = fstat(&folder)?;
                opened.push(((found.st_dev, found.st_ino), folder));
            }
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
            if control.must_stop() {
                return Err(Error::Stopped);
            }
            if began.elapsed() > LONGEST_LOCK_WAIT {
                return Err(Error::Locked);
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }
    Ok(FolderLocks { _held: opened.into_iter().map(|(_, folder)| folder).collect() })
}
