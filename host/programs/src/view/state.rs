//! The state that all the threads of one view share.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use creel_core::path::GuestPath;
use creel_sandbox::MountTable;
use creel_sandbox::fs::{self, BlobIds, Files};
use fuser::{Errno, Notifier};
use parking_lot::{Mutex, MutexGuard, RwLock};
use rustix::fs::inotify::{self, CreateFlags};

use super::file_events::EventRaiser;
use super::locks::Locks;
use super::mirror::Mirror;
use super::nodes::{NodeId, Nodes};
use super::open_file::Handle;
use super::seats::Seats;
use crate::account::Account;
use crate::system::SystemFiles;

pub(super) type Result<T = ()> = std::result::Result<T, Errno>;

/// Nodes share these, which is cheaper than one for each.
const CONTENT_LOCKS: usize = 64;

pub(super) struct State {
    /// The `Files` for lookups and listings, which belong to no account.
    pub lookup_files: Mutex<Arc<Files>>,
    pub system_files: Mutex<Arc<SystemFiles>>,
    pub mirror: Mirror,
    pub nodes: Mutex<Nodes>,
    /// Operations on paths take this for reading. A rename or a recheck takes it for writing, to see none half done.
    pub names: RwLock<()>,
    pub seats: Seats,
    pub handles: Mutex<HashMap<u64, Arc<Handle>>>,
    pub last_handle: AtomicU64,
    pub locks: Locks,
    pub blob_ids: BlobIds,
    /// See [`State::lock_content_of`].
    content_locks: [Mutex<()>; CONTENT_LOCKS],
    /// `None` if the user has run out of inotify instances. Nothing on a disk is cached then.
    pub inotify: Option<OwnedFd>,
    /// The machine's mounts, as the kernel's caches know them. Inotify does not report a new one.
    pub mount_table: Mutex<MountTable>,
    pub notifier: OnceLock<Notifier>,
    pub event_raiser: EventRaiser,
    /// Held from reading the host's changes until the kernel has been told of them.
    pub catching_up: Mutex<()>,
}

impl State {
    pub fn new(lookup_files: Files, system: SystemFiles, mirror: Mirror, event_raiser: EventRaiser) -> Self {
        let is_in_draft = !lookup_files.permit().drafts().is_empty();
        Self {
            lookup_files: Mutex::new(Arc::new(lookup_files)),
            system_files: Mutex::new(Arc::new(system)),
            mirror,
            nodes: Mutex::new(Nodes::new(is_in_draft)),
            names: RwLock::default(),
            seats: Seats::default(),
            handles: Mutex::default(),
            last_handle: AtomicU64::new(0),
            locks: Locks::default(),
            blob_ids: BlobIds::default(),
            content_locks: [const { Mutex::new(()) }; CONTENT_LOCKS],
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok(),
            mount_table: Mutex::new(MountTable::now()),
            notifier: OnceLock::new(),
            event_raiser,
            catching_up: Mutex::default(),
        }
    }

    pub fn lookup_files(&self) -> Arc<Files> {
        self.lookup_files.lock().clone()
    }

    pub fn system(&self) -> Arc<SystemFiles> {
        self.system_files.lock().clone()
    }

    pub fn is_mirrored(&self, path: &GuestPath) -> bool {
        self.mirror.serves(path, self.lookup_files().permit())
    }

    /// Fails with `EROFS` for a system file, which covers whatever a grant has at the same path.
    pub fn changeable(&self, path: GuestPath) -> Result<GuestPath> {
        if self.system().get(path.as_path()).is_some() || self.is_mirrored(&path) {
            Err(Errno::EROFS)
        } else {
            Ok(path)
        }
    }

    /// The node's path. If the node has lost its name, `ESTALE` makes the kernel look the path up again.
    pub fn path(&self, node: NodeId) -> Result<GuestPath> {
        self.nodes.lock().path(node).ok_or(Errno::ESTALE)
    }

    pub fn path_in(&self, folder: NodeId, name: &OsStr) -> Result<GuestPath> {
        Ok(self.path(folder)?.join(name))
    }

    /// The kernel writes a mapped file back on several threads. One must not take another's write for a change from outside.
    pub fn lock_content_of(&self, node: NodeId) -> MutexGuard<'_, ()> {
        self.content_locks[node as usize % CONTENT_LOCKS].lock()
    }

    pub fn handle(&self, number: u64) -> Result<Arc<Handle>> {
        self.handles.lock().get(&number).cloned().ok_or(Errno::EBADF)
    }
}

pub(super) fn errno(error: fs::Error) -> Errno {
    match error {
        fs::Error::Refused(_) => Errno::EACCES,
        fs::Error::Quota(..) | fs::Error::Full(..) => Errno::EDQUOT,
        fs::Error::Changed(_) | fs::Error::Locked => Errno::EBUSY,
        fs::Error::Stopped => Errno::EIO,
        fs::Error::Io(error) | fs::Error::Unkept(error) => error.into(),
    }
}

/// Runs `act` with the account's `Files`. If it meets a write limit, the account's programs are marked to be stopped,
/// since few would stop by themselves.
pub(super) fn act_for<T>(account: &Account, act: impl FnOnce(&Files) -> fs::Result<T>) -> Result<T> {
    act(&account.files()).map_err(|error| {
        if let fs::Error::Full(folder, ..) = &error {
            account.additions.record_full(folder);
        }
        if matches!(error, fs::Error::Quota(..) | fs::Error::Full(..)) {
            account.footprint.retract(|| error.to_string());
            let _ = account.met_limit.set(format!("the program was stopped: {error}"));
        }
        errno(error)
    })
}
