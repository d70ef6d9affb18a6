//! Git's caches, such as a commit-graph. A forged one can make git show other content for a commit, or crash, and creel cannot judge one.
//!
//! So nobody may write one. A local clone would fail when it came to copy one, so a program's listings leave them out. Git still opens them
//! by name. creel removes them when they alone keep a folder from being removed, or when objects that they list are removed.

use std::io;
use std::path::Path;

use creel_core::path::GuestPath;
use creel_grants::git::{Guarded, can_steer_git, is_cache};

use super::error::{Error, Result};
use super::files::Files;
use crate::disk::DISK;

/// From the folder `objects`. Without its chain, git reads no part of a split graph.
const COMMIT_GRAPHS: [&str; 2] = ["info/commit-graph", "info/commit-graphs/commit-graph-chain"];

impl Files {
    /// As [`Self::remove`], for a native program.
    pub fn remove_for_program(&self, path: &GuestPath, is_folder: bool) -> Result {
        match self.remove(path, is_folder) {
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                self.remove_caches_if_nothing_else_is_in(path)?;
                self.remove(path, is_folder)
            }
            Ok(()) if self.is_object_or_pack(path) => {
                // `git fsck` would report each commit that a graph still lists. If this fails, that is all that follows.
                for graph in COMMIT_GRAPHS.map(|graph| path.join("../..").join(graph)) {
                    let _ = self.find(&graph).and_then(|_| self.remove(&graph, false));
                }
                Ok(())
            }
            removed => removed,
        }
    }

    /// Whether `path` is a cache in a repository, and not just named like one.
    pub fn is_git_cache(&self, path: &GuestPath) -> bool {
        is_cache(path.as_path())
            && self.permit.mounts().locate(path).is_some_and(|(_, host)| can_steer_git(&host, DISK))
    }

    fn is_object_or_pack(&self, path: &GuestPath) -> bool {
        let kind = self.permit.mounts().locate(path).and_then(|(_, host)| self.permit.guarded(&host));
        matches!(kind, Some(Guarded::LooseObject | Guarded::Pack))
    }

    fn remove_caches_if_nothing_else_is_in(&self, folder: &GuestPath) -> Result {
        let mut caches = Vec::new();
        for entry in self.list_bytes(folder)? {
            let path = folder.join(Path::new(&entry?.name));
            if !self.is_git_cache(&path) {
                return Ok(());
            }
            caches.push(path);
        }
        caches.iter().try_for_each(|cache| self.remove(cache, false))
    }
}
