//! Keeps a SQLite database in WAL mode to one compartment at a time, or to the processes outside.
//!
//! Its users share an index, by mapping the file `NAME-shm`. Each mount has its own pages of that, so users on two sides would overwrite each
//! other's commits. Each user holds a shared lock on one byte, and SQLite waits while somebody holds that exclusively. So a compartment takes
//! it exclusively on the host, and its programs lock another byte among themselves.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Once, Weak};

use creel_sandbox::fs::File;
use fuser::Errno;
use parking_lot::Mutex;

use super::byte_ranges::{Range, reopen, try_lock};
use super::nodes::{NodeId, Nodes};
use super::open_file::Handle;

/// The byte of `NAME-shm` that each user of the database locks. SQLite's source calls it the dead man's switch.
const IN_USE: u64 = 128;
/// The byte that a compartment's programs lock in place of `IN_USE`. SQLite itself never locks it.
const IN_USE_HERE: u64 = 1 << 40;

/// A compartment's turn with a database.
pub(super) struct Reservation {
    /// It holds the exclusive lock on `IN_USE`.
    _file: Arc<std::fs::File>,
    /// Whether the kernel has dropped what it cached before this turn.
    pub caches_dropped: Once,
}

#[derive(Default)]
pub(super) struct WalDatabases(Mutex<HashMap<NodeId, Weak<Reservation>>>);

impl WalDatabases {
    /// If `range` is SQLite's byte: the range to lock in its place, and what to keep meanwhile. Fails with `EAGAIN` if the database is in use
    /// outside the compartment.
    pub fn reserve(&self, handle: &Handle, range: Range) -> Result<Option<(Range, Arc<Reservation>)>, Errno> {
        let file = handle.current_file()?;
        if (range.start, range.end) != (IN_USE, IN_USE)
            || !file.path.as_path().as_os_str().as_encoded_bytes().ends_with(b"-shm")
        {
            return Ok(None);
        }
        let mut reserved = self.0.lock();
        reserved.retain(|_, reservation| reservation.strong_count() > 0);
        let reservation = match reserved.get(&handle.node).and_then(Weak::upgrade) {
            Some(reservation) => reservation,
            // A reader that cannot write the index harms nobody.
            None if !file.writable => return Ok(None),
            None => {
                let own = reopen(&file)?;
                try_lock(&own, Range { kind: libc::F_WRLCK, ..range })
                    .inspect_err(|_| handle.account.footprint.note(in_use_outside(&file)))?;
                handle.account.footprint.retract(|| in_use_outside(&file));
                let reservation = Arc::new(Reservation { _file: own, caches_dropped: Once::new() });
                reserved.insert(handle.node, Arc::downgrade(&reservation));
                reservation
            }
        };
        Ok(Some((Range { start: IN_USE_HERE, end: IN_USE_HERE, ..range }, reservation)))
    }
}

/// The nodes of the database whose `-shm` is `index`. The other side may have changed them a moment ago.
pub(super) fn nodes_of_database(nodes: &mut Nodes, index: NodeId) -> Vec<NodeId> {
    let Some((folder, name)) = nodes.get(index).and_then(|node| node.place.clone()) else { return vec![index] };
    let database = name.as_bytes().strip_suffix(b"-shm").unwrap_or_default();
    let names = ["", "-wal", "-shm"].map(|suffix| [database, suffix.as_bytes()].concat());
    names.iter().filter_map(|name| nodes.child(folder, OsStr::from_bytes(name))).collect()
}

fn in_use_outside(index: &File) -> String {
    format!(
        "{} is open outside this sandbox, and SQLite cannot share a database in WAL mode with it. \
         Close it there, or set `pragma journal_mode=delete`",
        index.path.to_string().trim_end_matches("-shm")
    )
}
