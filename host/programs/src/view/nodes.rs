//! The names that the kernel knows, each under the number by which it asks for them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::GuestPath;
use creel_sandbox::fs::File;
use fuser::FileType;

pub(super) type NodeId = u64;
pub(super) const ROOT: NodeId = 1;

/// Which file it is. When that changes, its name gets a new node.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Identity {
    device: u64,
    inode: u64,
    kind: u32,
}

/// Which version of a file it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Identity {
    pub fn of(found: &Metadata) -> Self {
        Self { device: found.dev(), inode: found.ino(), kind: found.mode() & libc::S_IFMT }
    }
}

impl Stamp {
    pub fn of(found: &Metadata) -> Self {
        let (modified, changed) = ((found.mtime(), found.mtime_nsec()), (found.ctime(), found.ctime_nsec()));
        Self { size: found.len(), modified, changed }
    }
}

/// An entry of a listing.
pub(super) struct Listed {
    /// A listing goes on after this number, whatever has been added or removed meanwhile.
    pub position: u64,
    pub name: OsString,
    pub kind: FileType,
}

#[derive(Default)]
pub(super) struct Node {
    /// Its folder and name; `None` for the root, and once it has lost its name.
    pub place: Option<(NodeId, OsString)>,
    /// How often the kernel has been given it, and has not yet given it back.
    lookups: u64,
    children: HashMap<OsString, NodeId>,
    /// `None` for what is on no disk.
    pub identity: Option<Identity>,
    /// The version whose pages the kernel may have.
    pub stamp: Option<Stamp>,
    /// Whether a program here has changed it. News of a change may then be of that one.
    pub is_changed_here: bool,
    /// Set for a folder whose changes are reported.
    pub watch: Option<i32>,
    /// Kept while a program is reading the folder.
    pub listing: Option<Arc<Vec<Listed>>>,
    /// The way to it once it has lost its name.
    pub open_files: Vec<Weak<File>>,
}

pub(super) struct Nodes {
    nodes: HashMap<NodeId, Node>,
    last_id: NodeId,
    /// One folder may be seen under several paths.
    watched: HashMap<i32, Vec<NodeId>>,
}

impl Nodes {
    pub fn new() -> Self {
        Self { nodes: [(ROOT, Node::default())].into(), last_id: ROOT, watched: HashMap::new() }
    }

    pub fn get(&mut self, id: NodeId) -> Option<&mut Node> {
        self.nodes.get_mut(&id)
    }

    pub fn ids(&self) -> Vec<NodeId> {
        self.nodes.keys().copied().collect()
    }

    pub fn child(&self, folder: NodeId, name: &OsStr) -> Option<NodeId> {
        self.nodes.get(&folder)?.children.get(name).copied()
    }

    pub fn path(&self, mut id: NodeId) -> Option<GuestPath> {
        let mut names = Vec::new();
        while id != ROOT {
            let (folder, name) = self.nodes.get(&id)?.place.as_ref()?;
            names.push(name.as_os_str());
            id = *folder;
        }
        names.push(OsStr::new("/"));
        Some(GuestPath::new(names.into_iter().rev().collect::<PathBuf>()))
    }

    /// The node that has this name and is `found`, which the kernel is about to be given once more.
    pub fn look_up(&mut self, folder: NodeId, name: &OsStr, found: Option<&Metadata>) -> NodeId {
        let identity = found.map(Identity::of);
        if let Some(id) = self.child(folder, name)
            && let Some(node) = self.get(id).filter(|node| node.identity == identity)
        {
            node.lookups += 1;
            return id;
        }
        self.last_id += 1;
        let node = Node { lookups: 1, identity, stamp: found.map(Stamp::of), ..Node::default() };
        self.nodes.insert(self.last_id, node);
        self.give_name(self.last_id, folder, name);
        self.last_id
    }

    /// Whichever node had the name loses it.
    pub fn give_name(&mut self, id: NodeId, folder: NodeId, name: &OsStr) {
        self.take_name(folder, name);
        if let Some(folder) = self.get(folder) {
            folder.children.insert(name.into(), id);
        }
        if let Some(node) = self.get(id) {
            node.place = Some((folder, name.into()));
        }
    }

    pub fn take_name(&mut self, folder: NodeId, name: &OsStr) -> Option<NodeId> {
        let id = self.get(folder)?.children.remove(name)?;
        self.get(id)?.place = None;
        Some(id)
    }

    /// Returns a watch that no node needs any more.
    pub fn forget(&mut self, id: NodeId, lookups: u64) -> Option<i32> {
        let node = self.get(id).filter(|_| id != ROOT)?;
        node.lookups = node.lookups.saturating_sub(lookups);
        if node.lookups > 0 {
            return None;
        }
        let node = self.nodes.remove(&id)?;
        if let Some((folder, name)) = node.place {
            self.take_name(folder, &name);
        }
        let watch = node.watch?;
        let watchers = self.watched.get_mut(&watch)?;
        watchers.retain(|other| *other != id);
        if !watchers.is_empty() {
            return None;
        }
        self.watched.remove(&watch);
        Some(watch)
    }

    pub fn watch_count(&self) -> usize {
        self.watched.len()
    }

    pub fn set_watch(&mut self, id: NodeId, watch: i32) {
        if let Some(node) = self.get(id) {
            node.watch = Some(watch);
            self.watched.entry(watch).or_default().push(id);
        }
    }

    pub fn watchers(&self, watch: i32) -> &[NodeId] {
        self.watched.get(&watch).map_or(&[], Vec::as_slice)
    }

    /// The folder is gone. A new one may get its inode number, and must not get its nodes.
    pub fn end_watch(&mut self, watch: i32) -> Vec<(NodeId, OsString)> {
        let mut names = Vec::new();
        for id in self.watched.remove(&watch).unwrap_or_default() {
            let Some(node) = self.get(id) else { continue };
            node.watch = None;
            if let Some((folder, name)) = node.place.clone() {
                self.take_name(folder, &name);
                names.push((folder, name));
            }
        }
        names
    }

    /// The names of what is on a disk, in folders that are not. No watch reports when these are replaced.
    pub fn mounts(&self) -> Vec<(NodeId, OsString)> {
        let (mut mounts, mut pending) = (Vec::new(), vec![ROOT]);
        while let Some(folder) = pending.pop() {
            for (name, id) in self.nodes.get(&folder).iter().flat_map(|folder| &folder.children) {
                match self.nodes.get(id) {
                    Some(Node { identity: Some(_), .. }) => mounts.push((folder, name.clone())),
                    _ => pending.push(*id),
                }
            }
        }
        mounts
    }
}
