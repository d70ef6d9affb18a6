//! `bindfs`, a plain FUSE pass-through, with all that the kernel can cache turned on.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Running, eventually};

const CACHES: &str = "entry_timeout=3600,attr_timeout=3600,negative_timeout=3600,kernel_cache";

/// A mount, which ends when it is dropped.
pub struct Bindfs {
    /// Not a `TempDir`, which would delete the source's files if the unmount failed.
    pub path: PathBuf,
    _process: Running,
}

impl Bindfs {
    /// `access` is `rw` or `ro`.
    pub fn of(source: &Path, access: &str) -> Self {
        let path = tempfile::tempdir().unwrap().keep();
        let device = || path.metadata().unwrap().dev();
        let unmounted = device();
        // In the foreground it gets a Ctrl-C too, and unmounts. On two cores, `--multithreaded` is slower.
        let mut command = Command::new("bindfs");
        command.args(["-f", "--no-allow-other", "-o", CACHES, "-o", access]).arg(source).arg(&path);
        let mount = Self { path: path.clone(), _process: Running::of(&mut command) };
        eventually(|| device() != unmounted);
        mount
    }
}

impl Drop for Bindfs {
    fn drop(&mut self) {
        let _ = Command::new("fusermount").arg("-uz").arg(&self.path).status();
        if let Err(error) = std::fs::remove_dir(&self.path) {
            eprintln!("{} is left behind: {error}", self.path.display());
        }
    }
}
