//! The facts that verdicts need from a disk. They are passed in, since this crate does no I/O.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The name that a file's new content has for an instant, before it takes the file's own. A merge or an undo adds to it.
pub const REPLACEMENT_NAME: &str = ".creel-replacement";

/// Where a path leads.
#[derive(Debug, Clone, Default)]
pub struct Trail {
    /// The path with every link followed. It need not exist.
    pub real: PathBuf,
    /// The links passed on the way, each at its own real location.
    pub links: Vec<PathBuf>,
    /// The folders that the way leaves again by `..`. With a link in the place of one, it would lead elsewhere.
    pub left: Vec<PathBuf>,
}

/// A search for git repositories.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Search {
    pub top: PathBuf,
    /// How many folders below `top` a repository may lie.
    pub levels: usize,
    /// How many names it may look at.
    pub most_names: usize,
    /// A folder that holds one of these names is reported, as if it held a `.git`.
    pub more_markers: Vec<OsString>,
}

/// What a search for git repositories has found.
#[derive(Debug, Clone, Default)]
pub struct Repositories {
    /// Each folder that could be a work tree, a bare repository, or the git folder of a submodule or a linked work tree.
    pub folders: Vec<PathBuf>,
    /// Each `.gitattributes`, and where each repository would have its `info/attributes`.
    pub attributes: Vec<PathBuf>,
    pub is_cut_short: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Disk {
    pub trail: fn(&Path) -> Trail,
    /// The links in a folder, down to so many levels.
    pub links_in: fn(&Path, u32) -> Vec<PathBuf>,
    /// Up to so many first bytes of a regular file, and none of anything else. `None` if the file cannot be read.
    pub start_of: fn(&Path, usize) -> Option<Vec<u8>>,
    pub repositories_in: fn(&Search) -> Repositories,
    /// Where bind mounts show some real paths, or parts of them, again.
    pub other_paths_to: fn(&[&Path]) -> Vec<PathBuf>,
}
