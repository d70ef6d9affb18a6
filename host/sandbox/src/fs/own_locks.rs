//! Tells the locks and quarantines that a git made through this process from those of a git outside the sandbox.

use std::collections::VecDeque;

use cap_std::fs::{Metadata, MetadataExt};
use parking_lot::Mutex;

use super::error::Result;
use super::file::is_same_file;

/// Past this, the oldest lock counts as somebody else's.
const MAX_OWN_LOCKS: usize = 128;

/// Each is kept open, so that no new file can get its inode number.
static OWN_LOCKS: Mutex<VecDeque<std::fs::File>> = Mutex::new(VecDeque::new());

pub(super) fn note_made_here(lock: &std::fs::File) -> Result {
    let handle = lock.try_clone()?;
    close_removed_locks();
    let mut locks = OWN_LOCKS.lock();
    if locks.len() == MAX_OWN_LOCKS {
        locks.pop_front();
    }
    locks.push_back(handle);
    Ok(())
}

fn close_removed_locks() {
    OWN_LOCKS.lock().retain(|lock| Metadata::from_file(lock).is_ok_and(|open| open.nlink() > 0));
}

pub(super) fn was_made_here(found: &Metadata) -> bool {
    OWN_LOCKS.lock().iter().any(|lock| Metadata::from_file(lock).is_ok_and(|open| is_same_file(&open, found)))
}
