//! The file system in memory that holds a compartment's `TMPDIR` and `/dev/shm`.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::environment::TMPDIR;

pub(crate) struct Tmpfs {
    root: OwnedFd,
    bytes: u64,
    has_been_full: AtomicBool,
}

impl Tmpfs {
    pub fn new(root: OwnedFd, bytes: u64) -> Self {
        Self { root, bytes, has_been_full: AtomicBool::new(false) }
    }

    pub fn has_been_full(&self) -> bool {
        self.has_been_full.load(SeqCst)
    }

    /// Why a program must end, if it is full. Nothing says which of the compartment's programs filled it.
    pub fn overflow(&self) -> Option<String> {
        rustix::fs::fstatfs(&self.root).ok().filter(|room| room.f_bavail == 0 || room.f_ffree == 0)?;
        self.has_been_full.store(true, SeqCst);
        Some(format!(
            "the program was stopped, because {TMPDIR} and /dev/shm are full. They hold {} MiB together (the lower of \
             grants.limits.programs.writeMb and memoryMb), and the next command finds them empty",
            self.bytes >> 20
        ))
    }
}
