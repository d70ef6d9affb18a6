//! What one call knows of each file that it has read, so that it cannot overwrite a change that it has not seen.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::path::Path;

use cap_std::fs::{Metadata, MetadataExt};

/// A guest can name paths without end. Between this many facts and twice as many are kept, the newest first.
const REMEMBERED: usize = 200_000;

/// What a fact is about. Facts are kept as hashes, so a long path costs no more than a short one.
#[derive(Hash)]
enum Subject<'a> {
    /// The call read the file at this path, or found none.
    Read(&'a Path),
    /// The call moved a folder to or from this path.
    Moved(&'a Path),
    /// The call made the file at this path.
    Made(&'a Path),
}

#[derive(Clone, Copy)]
struct Fact {
    /// Higher is later.
    order: u64,
    version: u64,
}

/// Paths are host paths, and `None` stands for no file.
#[derive(Default)]
pub struct Versions {
    hasher: RandomState,
    is_forgetful: bool,
    count: u64,
    newer: HashMap<u64, Fact>,
    older: HashMap<u64, Fact>,
}

impl Versions {
    /// It keeps no fact, so no file is ever stale.
    pub fn forgetful() -> Self {
        Self { is_forgetful: true, ..Self::default() }
    }

    pub fn read(&mut self, host: &Path, found: Option<&Metadata>) {
        self.set(Subject::Read(host), found);
    }

    /// Whether the call has read the file, and someone else has changed it since.
    pub fn is_stale(&self, host: &Path, now: Option<&Metadata>) -> bool {
        self.last_read(host).is_some_and(|version| version != self.version(now))
    }

    /// The call changed the file itself. If it knew the file before, it still does.
    pub fn changed(&mut self, host: &Path, before: Option<&Metadata>, after: Option<&Metadata>) {
        if self.last_read(host) == Some(self.version(before)) {
            self.read(host, after);
        }
    }

    /// What was read below `host` no longer says anything about the files that are there now.
    pub fn moved_folder(&mut self, host: &Path) {
        self.set(Subject::Moved(host), None);
    }

    pub fn made(&mut self, host: &Path, file: &Metadata) {
        let version = self.hasher.hash_one((file.dev(), file.ino()));
        self.insert(Subject::Made(host), version);
    }

    pub fn has_made(&self, host: &Path, file: &Metadata) -> bool {
        self.get(Subject::Made(host)).is_some_and(|fact| fact.version == self.hasher.hash_one((file.dev(), file.ino())))
    }

    fn last_read(&self, host: &Path) -> Option<u64> {
        let read = self.get(Subject::Read(host))?;
        let moved_since = |folder| self.get(Subject::Moved(folder)).is_some_and(|moved| moved.order > read.order);
        if host.ancestors().any(moved_since) { None } else { Some(read.version) }
    }

    /// Only a regular file has content to lose, so anything else counts as no file.
    fn version(&self, found: Option<&Metadata>) -> u64 {
        let file = found.filter(|found| found.is_file());
        self.hasher.hash_one(file.map(|file| (file.dev(), file.ino(), file.len(), file.mtime(), file.mtime_nsec())))
    }

    fn get(&self, subject: Subject<'_>) -> Option<Fact> {
        let key = self.hasher.hash_one(subject);
        self.newer.get(&key).or_else(|| self.older.get(&key)).copied()
    }

    fn set(&mut self, subject: Subject<'_>, found: Option<&Metadata>) {
        self.insert(subject, self.version(found));
    }

    fn insert(&mut self, subject: Subject<'_>, version: u64) {
        if self.is_forgetful {
            return;
        }
        if self.newer.len() >= REMEMBERED {
            self.older = std::mem::take(&mut self.newer);
        }
        self.count += 1;
        self.newer.insert(self.hasher.hash_one(subject), Fact { order: self.count, version });
    }
}
