//! The facts that verdicts need from a disk. They are passed in, since this crate does no I/O.

use std::path::{Path, PathBuf};

/// How many names [`Disk::repositories_in`] looks at.
pub const MAX_SEARCHED_ENTRIES: usize = 5_000_000;

/// Where a path leads.
#[derive(Debug, Clone)]
pub struct Trail {
    /// The path with every link followed. It need not exist.
    pub real: PathBuf,
    /// The links passed on the way, each at its own real location.
    pub links: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy)]
pub struct Disk {
    pub trail: fn(&Path) -> Trail,
    /// The links in a folder, down to so many levels.
    pub links_in: fn(&Path, u32) -> Vec<PathBuf>,
    /// Up to so many first bytes of a regular file, and none of anything else. `None` if the file cannot be read.
    pub start_of: fn(&Path, usize) -> Option<Vec<u8>>,
    /// The folders at any depth that hold a `.git` or a `HEAD`. `None` past [`MAX_SEARCHED_ENTRIES`].
    pub repositories_in: fn(&Path) -> Option<Vec<PathBuf>>,
}
