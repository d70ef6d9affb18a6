//! Lists folders. There is no `opendir` or `releasedir`, which saves two round trips for each cached listing.

use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use fuser::FileType;

use super::attributes::kind;
use super::nodes::{Listed, NodeId};
use super::state::{Result, State, errno};
use crate::system::Entry;

/// The position of `..`, which follows `.`. All other names come later.
pub(super) const LAST_DOT: u64 = 2;

impl State {
    /// Passes each entry after `position` to `take`, until `take` returns true to say that the reply is full.
    pub fn list(&self, folder: NodeId, position: u64, mut take: impl FnMut(&Listed) -> bool) -> Result {
        let kept = self.nodes.lock().get(folder).and_then(|folder| folder.listing.clone());
        let listing = match kept.filter(|_| position > 0) {
            Some(listing) => listing,
            None => Arc::new(self.read_folder(folder)?),
        };
        let rest = &listing[listing.partition_point(|entry| entry.position <= position)..];
        for entry in rest {
            if take(entry) {
                break;
            }
        }
        let keeps = !rest.is_empty();
        if let Some(folder) = self.nodes.lock().get(folder) {
            folder.listing = keeps.then_some(listing);
        }
        Ok(())
    }

    fn read_folder(&self, folder: NodeId) -> Result<Vec<Listed>> {
        let path = self.path(folder)?;
        let dot = |position, name: &str| Listed { position, name: name.into(), kind: FileType::Directory };
        let mut listing = vec![dot(1, "."), dot(LAST_DOT, "..")];
        for (name, entry) in self.system().list(path.as_path()) {
            let kind = match entry {
                Entry::MountPoint | Entry::Folder => FileType::Directory,
                Entry::Link(_) => FileType::Symlink,
                Entry::File(_) => FileType::RegularFile,
            };
            listing.push(listed(name, kind));
        }
        let is_mirrored = self.is_mirrored(&path);
        if is_mirrored {
            listing.extend(self.mirror.list(path.as_path())?.into_iter().map(|(name, kind)| listed(name, kind)));
        }
        let files = self.lookup_files();
        let is_among_objects = path.as_path().iter().any(|name| name == "objects");
        match files.list_bytes(&path) {
            Ok(entries) => {
                for entry in entries {
                    let entry = entry?;
                    // So that no copy of a repository includes it, which would be refused.
                    if is_among_objects && files.is_git_cache(&path.join(&entry.name)) {
                        continue;
                    }
                    // A mount may be a single file.
                    let of_mount = || Some(files.find(&path.join(&entry.name)).ok()??.metadata.file_type());
                    let kind = entry.kind().or_else(of_mount).map_or(FileType::Directory, kind);
                    listing.push(listed(entry.name, kind));
                }
            }
            Err(_) if is_mirrored || self.system().get(path.as_path()).is_some() => {}
            Err(error) => return Err(errno(error)),
        }
        listing.sort_by_key(|entry| entry.position);
        listing.dedup_by(|one, other| one.name == other.name);
        Ok(listing)
    }
}

fn listed(name: OsString, kind: FileType) -> Listed {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(OsStr::new(&name));
    Listed { position: (hash >> 2) + LAST_DOT + 1, name, kind }
}
