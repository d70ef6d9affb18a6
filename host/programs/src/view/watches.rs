//! Keeps an inotify watch on each folder that the kernel caches. In a draft, a folder has one for each of its layers.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, WatchFlags};
use rustix::io::Errno;

use super::nodes::NodeId;
use super::state::State;

/// Inotify watches are limited per user, and the user's editor needs some. Folders beyond this many are not cached.
const MAX_WATCHES: usize = 20_000;
/// Filesystems whose remote changes inotify misses, by `statfs` type: NFS, SMB in three versions, FUSE, 9p and Ceph.
const SHARED_DISKS: [u32; 7] = [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x6573_5546, 0x0102_1997, 0x00c3_6400];

impl State {
    pub fn start_watching(&self, folder: NodeId, host: &Path) {
        let has_room = self.nodes.lock().watch_count() < MAX_WATCHES;
        if has_room && !self.nodes.lock().is_watched(folder) {
            self.watch_layers(folder, host);
        }
    }

    /// Follows a watched folder to the layers that it has now. Returns the names that may have changed unreported.
    pub fn renew_watches(&self, folder: NodeId, host: &Path) -> Vec<OsString> {
        let earlier = self.nodes.lock().get(folder).map(|node| node.watches.clone()).unwrap_or_default();
        if earlier.is_empty() || self.lookup_files().permit().drafts().is_empty() {
            return Vec::new();
        }
        let mut layers = self.watch_layers(folder, host);
        let has_lost_one = earlier.iter().any(|watch| layers.iter().all(|(kept, _)| kept != watch));
        layers.retain(|(watch, _)| has_lost_one || !earlier.contains(watch));
        let entries = layers.iter().flat_map(|(_, place)| std::fs::read_dir(place)).flatten().flatten();
        let cached = if has_lost_one { self.nodes.lock().names_in(folder) } else { Vec::new() };
        entries.map(|entry| entry.file_name()).chain(cached).collect()
    }

    pub fn forget(&self, node: NodeId, lookups: u64) {
        let mut nodes = self.nodes.lock();
        self.remove_watches(nodes.forget(node, lookups));
    }

    /// Returns each watch with its place on the disk. There are none unless every layer could be watched.
    fn watch_layers(&self, folder: NodeId, host: &Path) -> Vec<(i32, PathBuf)> {
        let places = self.lookup_files().places_to_watch(host).unwrap_or_default();
        // Held, so that no other node gives up one of these watches meanwhile.
        let mut nodes = self.nodes.lock();
        let mut layers = Vec::new();
        for place in places {
            match self.add_watch(&place) {
                Ok(watch) => layers.push((watch, place)),
                // The folder above reports it, if this layer comes to have it.
                Err(Errno::NOENT | Errno::NOTDIR) => {}
                Err(_) => {
                    self.remove_watches(
                        layers.drain(..).map(|(watch, _)| watch).filter(|watch| nodes.watchers(*watch).is_empty()),
                    );
                    break;
                }
            }
        }
        self.remove_watches(nodes.set_watches(folder, layers.iter().map(|(watch, _)| *watch).collect()));
        layers
    }

    fn add_watch(&self, place: &Path) -> Result<i32, Errno> {
        let changes = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE;
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let manner = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK;
        let is_shared = SHARED_DISKS.contains(&(rustix::fs::statfs(place)?.f_type as u32));
        let inotify = self.inotify.as_ref().filter(|_| !is_shared).ok_or(Errno::NOTSUP)?;
        inotify::add_watch(inotify, place, changes | names | manner)
    }

    fn remove_watches(&self, watches: impl IntoIterator<Item = i32>) {
        let Some(inotify) = &self.inotify else { return };
        for watch in watches {
            let _ = inotify::remove_watch(inotify, watch);
        }
    }
}
