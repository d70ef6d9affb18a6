//! The table of nodes: the files and folders that the kernel has looked up, by the ids that FUSE uses for them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::GuestPath;
use creel_sandbox::fs::{File, has_other_names};
use fuser::{FileAttr, FileType};

use super::attributes::kind;

pub(super) type NodeId = u64;
pub(super) const ROOT: NodeId = 1;

/// Identifies a file on the host. When a name leads to another file, it gets a new node.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Identity {
    device: u64,
    inode: u64,
    pub kind: FileType,
}

/// Identifies one version of a file's content and attributes.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(found: &Metadata) -> Self {
        let (modified, changed) = ((found.mtime(), found.mtime_nsec()), (found.ctime(), found.ctime_nsec()));
        Self { size: found.len(), modified, changed }
    }
}

/// An entry of a listing.
pub(super) struct Listed {
    /// The hash of the name, so that a listing can resume here whatever has been added or removed meanwhile.
    pub position: u64,
    pub name: OsString,
    pub kind: FileType,
}

#[derive(Default)]
pub(super) struct Node {
    /// The node's folder and name; `None` for the root, and once the node has been removed or replaced.
    pub place: Option<(NodeId, OsString)>,
    /// FUSE's lookup count: how many references to the node the kernel has not yet forgotten.
    lookups: u64,
    children: HashMap<OsString, NodeId>,
    /// `None` for a node that is on no disk.
    pub identity: Option<Identity>,
    /// Whether the file had other hard links at its last lookup. Its first change then makes a copy.
    pub has_other_names: bool,
    /// The attributes of a hidden file that git tracks, as git was last shown them.
    pub stand_in: Option<Box<FileAttr>>,
    /// For a system file that has been opened: its content then. A newer one gets another node.
    pub system_content: Option<Arc<[u8]>>,
    /// The version whose pages the kernel may have.
    pub stamp: Option<Stamp>,
    /// Whether a program has changed the file through this view. An inotify event may then be for that very change.
    pub is_changed_here: bool,
    /// For a folder whose every change is reported: an inotify watch for each layer that has it.
    pub watches: Vec<i32>,
    /// Kept while a program is reading the folder.
    pub listing: Option<Arc<Vec<Listed>>>,
    /// The node's open files, which are the only way to reach it once it has lost its name.
    pub open_files: Vec<Weak<File>>,
}

pub(super) struct Nodes {
    nodes: HashMap<NodeId, Node>,
    last_id: NodeId,
    /// Nodes by inotify watch. A watch can have several, since one folder may be seen under several paths.
    watched: HashMap<i32, Vec<NodeId>>,
    is_in_draft: bool,
}

impl Nodes {
    pub fn new(is_in_draft: bool) -> Self {
        Self { nodes: [(ROOT, Node::default())].into(), last_id: ROOT, watched: HashMap::new(), is_in_draft }
    }

    /// In a draft a folder is only its path, since the first change in it gives it another inode.
    pub fn identity_of(&self, found: &Metadata) -> Identity {
        let (device, inode) = if self.is_in_draft && found.is_dir() { (0, 0) } else { (found.dev(), found.ino()) };
        Identity { device, inode, kind: kind(found.file_type()) }
    }

    /// Whether the node stands for the file `found`, or for something on no disk.
    pub fn stands_for(&self, id: NodeId, found: Option<&Metadata>) -> bool {
        self.nodes.get(&id).is_some_and(|node| node.identity == found.map(|found| self.identity_of(found)))
    }

    pub fn is_watched(&self, id: NodeId) -> bool {
        self.nodes.get(&id).is_some_and(|node| !node.watches.is_empty())
    }

    pub fn names_in(&self, folder: NodeId) -> Vec<OsString> {
        self.nodes.get(&folder).iter().flat_map(|folder| folder.children.keys()).cloned().collect()
    }

    /// The folders that have a cached entry of this name.
    pub fn folders_with(&self, name: &OsStr) -> Vec<NodeId> {
        self.nodes.iter().filter(|(_, node)| node.children.contains_key(name)).map(|(id, _)| *id).collect()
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

    /// The node that the kernel has for `path`, if any.
    pub fn at(&self, path: &Path) -> Option<NodeId> {
        path.iter().skip(1).try_fold(ROOT, |folder, name| self.child(folder, name))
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

    /// Returns the node for this name and file, creating it if needed, and counts one more lookup of it.
    pub fn look_up(&mut self, folder: NodeId, name: &OsStr, found: Option<&Metadata>) -> NodeId {
        let identity = found.map(|found| self.identity_of(found));
        let has_other_names = found.is_some_and(has_other_names);
        if let Some(id) = self.child(folder, name)
            && let Some(node) = self.get(id).filter(|node| node.identity == identity)
        {
            node.lookups += 1;
            node.has_other_names = has_other_names;
            return id;
        }
        self.last_id += 1;
        let node = Node { lookups: 1, identity, has_other_names, stamp: found.map(Stamp::of), ..Node::default() };
        self.nodes.insert(self.last_id, node);
        self.give_name(self.last_id, folder, name);
        self.last_id
    }

    /// Gives node `id` the name, taking it from any node that had it.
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

    /// Subtracts `lookups`, and removes the node at zero. Returns the watches that no node needs any more.
    pub fn forget(&mut self, id: NodeId, lookups: u64) -> Vec<i32> {
        let Some(node) = self.get(id).filter(|_| id != ROOT) else { return Vec::new() };
        node.lookups = node.lookups.saturating_sub(lookups);
        if node.lookups > 0 {
            return Vec::new();
        }
        let unused = self.set_watches(id, Vec::new());
        if let Some((folder, name)) = self.nodes.remove(&id).and_then(|node| node.place) {
            self.take_name(folder, &name);
        }
        unused
    }

    pub fn watch_count(&self) -> usize {
        self.watched.len()
    }

    /// Returns the watches that no node needs any more.
    pub fn set_watches(&mut self, id: NodeId, watches: Vec<i32>) -> Vec<i32> {
        let Some(node) = self.nodes.get_mut(&id) else { return Vec::new() };
        let mut earlier = std::mem::replace(&mut node.watches, watches);
        for watch in &earlier {
            self.watched.entry(*watch).or_default().retain(|other| *other != id);
        }
        for watch in &node.watches {
            self.watched.entry(*watch).or_default().push(id);
        }
        earlier.retain(|watch| self.watchers(*watch).is_empty());
        for unused in &earlier {
            self.watched.remove(unused);
        }
        earlier
    }

    pub fn watchers(&self, watch: i32) -> &[NodeId] {
        self.watched.get(&watch).map_or(&[], Vec::as_slice)
    }

    /// Takes the names from the nodes of a deleted folder, and returns them. A new folder may reuse its inode number,
    /// and must not inherit its nodes.
    pub fn end_watch(&mut self, watch: i32) -> Vec<(NodeId, OsString)> {
        let mut names = Vec::new();
        for id in self.watched.remove(&watch).unwrap_or_default() {
            let Some(node) = self.get(id) else { continue };
            node.watches.retain(|other| *other != watch);
            if let Some((folder, name)) = node.place.clone() {
                self.take_name(folder, &name);
                names.push((folder, name));
            }
        }
        names
    }

    /// The mounts' roots: nodes on a disk whose parent folders are not. No watch reports when these are replaced.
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
