//! Takes programs' locks on the host's files, so that they hold against other compartments and the user's programs.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use creel_sandbox::fs::File;
use fuser::Errno;
use parking_lot::Mutex;
use rustix::fs::{FlockOperation, flock};

use super::byte_ranges::{Range, reopen, try_lock};
use super::nodes::NodeId;
use super::open_file::Handle;
use super::sqlite::{Reservation, WalDatabases};

/// Both are bounded, because each waiting request costs a thread, and each owner of byte-range locks a descriptor.
const MAX_WAITING: usize = 256;
const MAX_OWNERS: usize = 4096;
const RETRY: Duration = Duration::from_millis(2);
/// How long a non-blocking lock is retried. The kernel reports a file's last close late, so a lock may be about to end.
const MOMENT: Duration = Duration::from_millis(10);

/// One try at a lock.
pub(super) enum Attempt {
    Whole(Arc<Handle>, i32),
    Part(Arc<std::fs::File>, Range),
}

/// A process that holds `fcntl` locks. Creel reopens the file for each, so that their locks conflict on the host.
struct Owner {
    file: Arc<std::fs::File>,
    is_writable: bool,
    /// The handle through which the process first locked the file.
    handle: u64,
    reservation: Option<Arc<Reservation>>,
}

#[derive(Default)]
pub(super) struct Locks {
    owners: Mutex<HashMap<(NodeId, u64), Owner>>,
    databases: WalDatabases,
    /// Whether each waiting FUSE request has been interrupted, by request id.
    waiting: Mutex<HashMap<u64, Arc<AtomicBool>>>,
}

impl Locks {
    /// Where on the host `owner` locks `range` of the handle's file. Fails with `EAGAIN` if that is known to be taken.
    pub fn place_of(
        &self,
        owner: u64,
        number: u64,
        handle: &Handle,
        range: Range,
    ) -> Result<(Arc<std::fs::File>, Range), Errno> {
        let file = self.file_of(owner, number, handle)?;
        let Some((range, reservation)) = self.databases.reserve(handle, range)? else { return Ok((file, range)) };
        if let Some(owner) = self.owners.lock().get_mut(&(handle.node, owner)) {
            owner.reservation = Some(reservation);
        }
        Ok((file, range))
    }

    /// The turn with a database that `owner` shares, if the kernel's caches may be from before that turn.
    pub fn new_reservation_of(&self, node: NodeId, owner: u64) -> Option<Arc<Reservation>> {
        let reservation = self.owners.lock().get(&(node, owner))?.reservation.clone();
        reservation.filter(|reservation| !reservation.caches_dropped.is_completed())
    }

    /// The open file through which `owner` locks the node.
    fn file_of(&self, owner: u64, number: u64, handle: &Handle) -> Result<Arc<std::fs::File>, Errno> {
        let (file, mut owners) = (handle.current_file()?, self.owners.lock());
        let known = owners.get(&(handle.node, owner));
        if let Some(known) = known.filter(|known| known.is_writable || !file.writable) {
            return Ok(known.file.clone());
        }
        if owners.len() >= MAX_OWNERS {
            return Err(Errno::ENOLCK);
        }
        let reopened = reopen(&file)?;
        if let Some(reader) = known {
            move_locks(&reader.file, &reopened);
        }
        let reservation = known.and_then(|reader| reader.reservation.clone());
        let locker = Owner { file: reopened.clone(), is_writable: file.writable, handle: number, reservation };
        owners.insert((handle.node, owner), locker);
        Ok(reopened)
    }

    /// Moves the locks of `reader`, and of its node's other readers, to `copy`. Whoever opens the name from now on gets that.
    pub fn follow_copy(&self, reader: &Handle, copy: &File) {
        if let Ok(original) = reader.current_file() {
            move_locks(original.handle(), copy.handle());
        }
        for ((node, _), owner) in self.owners.lock().iter_mut() {
            if *node == reader.node
                && !owner.is_writable
                && let Ok(reopened) = reopen(copy)
            {
                move_locks(&owner.file, &reopened);
                owner.file = reopened;
            }
        }
    }

    pub fn release_owner(&self, node: NodeId, owner: u64) {
        self.owners.lock().remove(&(node, owner));
    }

    pub fn release_handle(&self, handle: u64) {
        self.owners.lock().retain(|_, owner| owner.handle != handle);
    }

    /// Registers a request that will call [`Self::wait`], or fails if too many are waiting.
    pub fn admit(&self, request: u64) -> Result<(), Errno> {
        let mut waiting = self.waiting.lock();
        if waiting.len() >= MAX_WAITING {
            return Err(Errno::ENOLCK);
        }
        waiting.insert(request, Arc::default());
        Ok(())
    }

    /// Retries until it has the lock. It gives up at a signal if it `blocks`, and otherwise after `MOMENT`.
    pub fn wait(&self, request: u64, attempt: &Attempt, blocks: bool) -> Result<(), Errno> {
        let is_interrupted = self.waiting.lock().get(&request).cloned().unwrap_or_default();
        let began = Instant::now();
        let outcome = loop {
            match attempt.make() {
                Err(Errno::EAGAIN) if is_interrupted.load(Relaxed) && blocks => break Err(Errno::EINTR),
                Err(Errno::EAGAIN) if blocks || began.elapsed() < MOMENT => std::thread::sleep(RETRY),
                outcome => break outcome,
            }
        };
        self.dismiss(request);
        outcome
    }

    pub fn dismiss(&self, request: u64) {
        self.waiting.lock().remove(&request);
    }

    pub fn interrupt(&self, request: u64) {
        if let Some(is_interrupted) = self.waiting.lock().get(&request) {
            is_interrupted.store(true, Relaxed);
        }
    }
}

impl Attempt {
    /// Fails with `EAGAIN` if somebody else has the lock.
    pub fn make(&self) -> Result<(), Errno> {
        match self {
            Self::Whole(handle, kind) => lock_whole(handle.current_file()?.handle(), *kind),
            Self::Part(file, range) => try_lock(file, *range),
        }
    }
}

fn lock_whole(file: &std::fs::File, kind: i32) -> Result<(), Errno> {
    let operation = match kind {
        libc::F_RDLCK => FlockOperation::NonBlockingLockShared,
        libc::F_WRLCK => FlockOperation::NonBlockingLockExclusive,
        _ => FlockOperation::NonBlockingUnlock,
    };
    Ok(flock(file, operation).map_err(io::Error::from)?)
}

/// Takes each lock that is held through `from` through `to` instead. The kernel lists them as `lock: 1: FLOCK ADVISORY READ PID FILE 0 EOF`.
fn move_locks(from: &std::fs::File, to: &std::fs::File) {
    let listing = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", from.as_raw_fd())).unwrap_or_default();
    for line in listing.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let ["lock:", _, class, _, mode, _, _, start, end] = words[..] else { continue };
        let lock = |file, kind| match class {
            "FLOCK" => lock_whole(file, kind),
            _ => {
                let range = Range { kind, start: start.parse().unwrap_or(0), end: end.parse().unwrap_or(u64::MAX) };
                try_lock(file, range)
            }
        };
        if lock(to, if mode == "WRITE" { libc::F_WRLCK } else { libc::F_RDLCK }).is_ok() {
            let _ = lock(from, libc::F_UNLCK);
        }
    }
}
