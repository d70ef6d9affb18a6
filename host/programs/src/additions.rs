//! What a program has added to the mounts, which is removed again if it meets the write limit.
//!
//! That loses nothing only while it has done no more than add. Once it renames anything, or changes or removes an older file,
//! a new file may be the only copy of an old one, or a repository may need it. Then all of them stay.

use std::collections::BTreeSet;
use std::path::PathBuf;

use creel_core::path::GuestPath;
use parking_lot::Mutex;

/// Past this, the paths are forgotten and the files stay.
const MAX_BYTES_OF_PATHS: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Additions(Mutex<Added>);

#[derive(Default)]
struct Added {
    paths: BTreeSet<PathBuf>,
    bytes: usize,
    must_stay: bool,
}

impl Additions {
    pub fn made(&self, path: &GuestPath) {
        let mut added = self.0.lock();
        if !added.must_stay && added.paths.insert(path.as_path().into()) {
            added.bytes += path.as_path().as_os_str().len();
            added.must_stay = added.bytes > MAX_BYTES_OF_PATHS;
        }
    }

    pub fn changed(&self, path: &GuestPath) {
        let mut added = self.0.lock();
        added.must_stay |= !added.paths.contains(path.as_path());
    }

    pub fn removed(&self, path: &GuestPath) {
        let mut added = self.0.lock();
        added.must_stay |= !added.paths.remove(path.as_path());
    }

    pub fn renamed(&self) {
        self.0.lock().must_stay = true;
    }

    /// For the start of another program. Since the last one, the shell may have removed what a new file is a copy of.
    pub fn keep_so_far(&self) {
        self.0.lock().paths.clear();
    }

    /// The paths that may be removed, each folder after what is in it.
    pub fn take(&self) -> Vec<GuestPath> {
        let mut added = self.0.lock();
        let paths = std::mem::take(&mut added.paths);
        if added.must_stay { Vec::new() } else { paths.into_iter().rev().map(GuestPath::new).collect() }
    }
}
