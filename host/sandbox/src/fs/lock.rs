//! Makes checking a file and changing it one step, among all creel processes that share its folder.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use cap_std::fs::Dir;
use creel_core::Home;
use rustix::fs::{FlockOperation, Mode, OFlags, flock, fstat, openat};
use rustix::io::Errno;

use super::error::{Error, Result};
use crate::control::Control;
use crate::disk::{CLUSTER_FILES, open_lock_file};
use crate::limits::LONGEST_LOCK_WAIT;

/// Files share so many locks on their first bytes.
const START_LOCKS: u64 = 16;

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
        let _unless_it_has_no_locks = wait_for(folder, FlockOperation::NonBlockingLockExclusive, began, control)?;
    }
    Ok(FolderLocks { _held: opened.into_iter().map(|(_, folder)| folder).collect() })
}

/// In a cluster, each change to a file shares this lock. A move of a folder, a merge and an undo have it `alone`.
pub fn lock_cluster_files(home: &Home, alone: bool, control: &Control) -> Result<OwnedFd> {
    let file = open_lock_file(&home.lock_file(CLUSTER_FILES))?.into();
    let operation =
        if alone { FlockOperation::NonBlockingLockExclusive } else { FlockOperation::NonBlockingLockShared };
    wait_for(&file, operation, Instant::now(), control)??;
    Ok(file)
}

/// Keeps apart the changes to the first bytes of a file, among all processes of a home.
pub fn lock_start_of(inode: u64, home: &Home, control: &Control) -> Result<OwnedFd> {
    let file = open_lock_file(&home.lock_file(&format!("file-start-{}", inode % START_LOCKS)))?.into();
    let _unless_it_has_no_locks = wait_for(&file, FlockOperation::NonBlockingLockExclusive, Instant::now(), control)?;
    Ok(file)
}

/// The inner error is that of a disk which cannot lock.
fn wait_for(
    file: &OwnedFd,
    operation: FlockOperation,
    began: Instant,
    control: &Control,
) -> Result<rustix::io::Result<()>> {
    loop {
        match flock(file, operation) {
            Err(Errno::WOULDBLOCK) if control.must_stop() => return Err(Error::Stopped),
            Err(Errno::WOULDBLOCK) if began.elapsed() > LONGEST_LOCK_WAIT => return Err(Error::Locked),
            Err(Errno::WOULDBLOCK) => std::thread::sleep(Duration::from_micros(200)),
            locked => return Ok(locked),
        }
    }
}
