//! Which of the log's writers are alive, so that a reader can tell a call that is under way from one that was cut off.
//!
//! A writer locks the first free one of the files `0`, `1`, … and puts its id there. The kernel frees the file however
//! the writer dies, so none has to be removed.

use std::collections::HashSet;
use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

pub(super) struct Writer {
    pub id: String,
    _lock: File,
}

impl Writer {
    pub fn register(folder: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(folder)?;
        let id = format!("{:016x}", uuid::Uuid::new_v4().as_u64_pair().1);
        let mut number = 0_u32;
        loop {
            let path = folder.join(number.to_string());
            let file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
            match file.try_lock() {
                Ok(()) => return file.write_all_at(id.as_bytes(), 0).map(|()| Self { id, _lock: file }),
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
}

/// The ids of the writers that are alive.
pub(super) fn alive(folder: &Path) -> HashSet<String> {
    let mut ids = HashSet::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if let Ok(file) = File::open(entry.path())
            && matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
        {
            ids.extend(io::read_to_string(file));
        }
    }
    ids
}
