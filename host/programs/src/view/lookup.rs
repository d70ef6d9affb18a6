//! Resolves names to nodes and attributes, and decides how long the kernel may cache them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::{GuestPath, is_in_system_folder};
use creel_grants::{FileOp, Mounts};
use creel_sandbox::fs::{self, File, OnDisk, StandIn};
use fuser::{AccessFlags, Errno, FileAttr, FileType};

use super::attributes::{made_up, of_stand_in, on_disk};
use super::nodes::{NodeId, ROOT};
use super::state::{Result, State, act_for, errno};
use crate::system;

/// The cache lifetime of anything that `coherence` invalidates when it changes.
pub(super) const LONG: Duration = Duration::from_secs(3600);

#[allow(clippy::large_enum_variant, reason = "a box would cost every lookup an allocation")]
pub(super) enum Found {
    Disk(OnDisk),
    Folder,
    Link(PathBuf),
    /// One of the system files, by its size.
    File(usize),
}

impl Found {
    fn attributes(&self, node: NodeId) -> FileAttr {
        match self {
            Self::Disk(found) => on_disk(node, &found.metadata),
            Self::Folder => made_up(node, FileType::Directory, 0),
            Self::Link(target) => made_up(node, FileType::Symlink, target.as_os_str().len()),
            Self::File(size) => made_up(node, FileType::RegularFile, *size),
        }
    }

    pub fn metadata(&self) -> Option<&Metadata> {
        if let Self::Disk(found) = self { Some(&found.metadata) } else { None }
    }
}

/// A node's attributes, with the cache lifetimes of its name and of those attributes.
pub(super) struct Entry {
    pub attributes: FileAttr,
    pub name_lasts: Duration,
    pub attributes_last: Duration,
}

impl State {
    pub fn find(&self, path: &GuestPath) -> fs::Result<Found> {
        let system = self.system();
        let fixed = system.get(path.as_path());
        match fixed {
            Some(system::Entry::MountPoint) => return Ok(Found::Folder),
            Some(system::Entry::Link(target)) => return Ok(Found::Link(target.into())),
            Some(system::Entry::File(content)) => return Ok(Found::File(content.len())),
            Some(system::Entry::Folder) | None => {}
        }
        let files = self.lookup_files();
        if self.is_mirrored(path) {
            match self.mirror.find(path.as_path()) {
                Err(_) if files.permit().mounts().leads_to_mount(path) => {}
                found => return Ok(Found::Disk(found?)),
            }
        }
        if let Some(guest) = guest_spelling(files.permit().mounts(), path) {
            return Ok(Found::Link(guest.into()));
        }
        match files.find(path) {
            Ok(Some(found)) => Ok(Found::Disk(found)),
            Err(error) if fixed.is_none() => Err(error),
            _ => Ok(Found::Folder),
        }
    }

    /// Returns `None` for a missing name that the kernel may cache as missing. A refusal is recorded on the account
    /// of `pid`.
    pub fn look_up(&self, pid: u32, folder: NodeId, name: &OsStr) -> Result<Option<Entry>> {
        let path = self.path_in(folder, name)?;
        let error = match self.find(&path) {
            Ok(found) => return Ok(Some(self.enter(folder, name, &found))),
            Err(error) => error,
        };
        let fs::Error::Refused(refusal) = error else {
            let is_watched = self.nodes.lock().is_watched(folder);
            return if error.is_missing() && is_watched { Ok(None) } else { Err(errno(error)) };
        };
        // Every process looks for it as it starts, and none needs a refusal of it explained.
        if path.as_path() == Path::new("/etc/ld.so.preload") {
            return Ok(None);
        }
        let account = self.seats.account_of(pid);
        // Programs look for settings all over the machine, and many give up at any answer but "missing".
        if self.lookup_files().permit().mounts().locate(&path).is_none() {
            if let Ok(account) = account {
                account.missed(&path);
            }
            return Err(Errno::ENOENT);
        }
        if let Some(stand_in) = is_git(pid).then(|| self.lookup_files().stand_in_for(&path)).flatten() {
            return Ok(Some(self.enter_stand_in(folder, name, &stand_in)));
        }
        // A hidden file must not seem missing, or git would commit its removal.
        account?.footprint.refused(*refusal, false);
        Err(Errno::EACCES)
    }

    /// The entry of a name that is known to exist.
    pub fn entry(&self, folder: NodeId, name: &OsStr) -> Result<Entry> {
        let found = self.find(&self.path_in(folder, name)?).map_err(errno)?;
        Ok(self.enter(folder, name, &found))
    }

    pub fn enter(&self, folder: NodeId, name: &OsStr, found: &Found) -> Entry {
        let node = self.nodes.lock().look_up(folder, name, found.metadata());
        if let Found::Disk(OnDisk { host, metadata }) = found
            && metadata.is_dir()
        {
            self.start_watching(node, host);
        }
        Entry {
            attributes: found.attributes(node),
            name_lasts: self.name_lasts(node),
            attributes_last: self.attributes_last(node, found.metadata()),
        }
    }

    /// Nothing of it may be cached, since other programs must be refused.
    fn enter_stand_in(&self, folder: NodeId, name: &OsStr, stand_in: &StandIn) -> Entry {
        let mut nodes = self.nodes.lock();
        let id = nodes.look_up(folder, name, None);
        let attributes = of_stand_in(id, stand_in);
        if let Some(node) = nodes.get(id) {
            node.stand_in = Some(Box::new(attributes));
        }
        Entry { attributes, name_lasts: Duration::ZERO, attributes_last: Duration::ZERO }
    }

    pub fn attributes(&self, node: NodeId) -> Result<(FileAttr, Duration)> {
        if node == ROOT {
            return Ok((Found::Folder.attributes(ROOT), LONG));
        }
        let found = self.path(node).ok().and_then(|path| self.find(&path).ok());
        if let Some(found) = found.filter(|found| self.nodes.lock().stands_for(node, found.metadata())) {
            return Ok((found.attributes(node), self.attributes_last(node, found.metadata())));
        }
        if let Some(attributes) = self.nodes.lock().get(node).and_then(|node| node.stand_in.as_deref()) {
            return Ok((*attributes, Duration::ZERO));
        }
        if let Some(content) = self.nodes.lock().get(node).and_then(|node| node.system_content.as_ref()) {
            return Ok((Found::File(content.len()).attributes(node), LONG));
        }
        let file = self.open_file_of(node).ok_or(Errno::ESTALE)?;
        // It may have been moved to a hidden name.
        let holder = self.handles.lock().values().find(|handle| handle.node == node).cloned();
        if let Some(holder) = holder.filter(|_| !self.is_mirrored(&file.path)) {
            act_for(&holder.account, |files| files.check_where_it_lies(&file, FileOp::Read))?;
        }
        Ok((on_disk(node, &Metadata::from_file(file.handle())?), Duration::ZERO))
    }

    /// The kernel raises an event only if it is given attributes, also for a file that has gone.
    pub fn attributes_for_event(&self, node: NodeId) -> Result<(FileAttr, Duration)> {
        match self.attributes(node) {
            Err(Errno::ESTALE) => {
                let identity = self.nodes.lock().get(node).and_then(|node| node.identity).ok_or(Errno::ESTALE)?;
                Ok((FileAttr { nlink: 0, ..made_up(node, identity.kind, 0) }, Duration::ZERO))
            }
            attributes => attributes,
        }
    }

    /// An open file of the node, preferably a writable one.
    pub fn open_file_of(&self, node: NodeId) -> Option<Arc<File>> {
        self.nodes.lock().get(node)?.open_files.iter().filter_map(Weak::upgrade).max_by_key(|file| file.writable)
    }

    pub fn link_target(&self, node: NodeId) -> Result<PathBuf> {
        let path = self.path(node)?;
        match self.find(&path).map_err(errno)? {
            Found::Link(target) => Ok(target),
            _ if self.is_mirrored(&path) => Ok(path.as_path().read_link()?),
            _ => self.lookup_files().link_target(&path).map_err(errno),
        }
    }

    pub fn access(&self, node: NodeId, wanted: AccessFlags) -> Result {
        let (attributes, _) = self.attributes(node)?;
        let has_mode = (attributes.perm >> 6) as i32 & wanted.bits() == wanted.bits();
        if wanted.contains(AccessFlags::W_OK) {
            self.lookup_files().check(&self.path(node)?, true).map_err(errno)?;
        }
        if has_mode { Ok(()) } else { Err(Errno::EACCES) }
    }

    /// The path of a name that is to be made, moved or removed.
    pub fn changeable_in(&self, folder: NodeId, name: &OsStr) -> Result<GuestPath> {
        let path = self.changeable(self.path_in(folder, name)?)?;
        self.check_mode_lets_owner_write(&path.join(".."))?;
        Ok(path)
    }

    /// If creel runs as root, the host ignores the mode.
    pub fn check_mode_lets_owner_write(&self, path: &GuestPath) -> Result {
        let is_closed = || self.metadata_at(path).is_some_and(|found| found.mode() & 0o200 == 0);
        if fs::runs_as_root() && is_closed() { Err(Errno::EACCES) } else { Ok(()) }
    }

    pub fn metadata_at(&self, path: &GuestPath) -> Option<Metadata> {
        self.find(path).ok()?.metadata().cloned()
    }

    fn name_lasts(&self, node: NodeId) -> Duration {
        let mut nodes = self.nodes.lock();
        let folder = nodes.get(node).and_then(|node| node.place.as_ref()).map(|(folder, _)| *folder);
        let folder = folder.and_then(|folder| nodes.get(folder));
        if folder.is_some_and(|folder| !folder.watches.is_empty() || folder.identity.is_none()) {
            LONG
        } else {
            Duration::ZERO
        }
    }

    fn attributes_last(&self, node: NodeId, found: Option<&Metadata>) -> Duration {
        let is_reported = match found {
            Some(found) if found.is_dir() => self.nodes.lock().is_watched(node),
            // Inotify reports a change through a hard link only in that link's folder, which may not be watched.
            Some(found) => found.nlink() <= 1,
            None => true,
        };
        if is_reported { self.name_lasts(node) } else { Duration::ZERO }
    }
}

/// If `path` is a mount's host path, returns the mount's guest path. The view shows the first as a link to the second,
/// so that the kernel caches each file only once.
fn guest_spelling<'a>(mounts: &'a Mounts, path: &GuestPath) -> Option<&'a Path> {
    let (mount, host) = mounts.locate(path)?;
    let is_other_spelling = host == mount.host && path.as_path() != mount.guest;
    let stands_alone = || {
        mounts.locate(&path.join("..")).is_none()
            && !mounts.leads_to_mount(path)
            && !is_in_system_folder(path.as_path())
    };
    (is_other_spelling && stands_alone()).then_some(&mount.guest)
}

/// Other programs would take a stand-in for a file that they can read. Any may take this name, and learns no more than the index says.
fn is_git(pid: u32) -> bool {
    std::fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"git\n")
}
