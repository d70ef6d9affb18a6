//! Keeps a merge or an undo from replacing a SQLite database in WAL mode while somebody has it open. Their later commits would go to files
//! that have no name.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::process::{Flock, FlockType, fcntl_getlk};

use super::change::ByPath;
use super::error::{Conflict, Error, Result};
use crate::disk::open_regular_file;

const IS_OPEN: &str = "it belongs to a SQLite database that somebody has open; close that first";

/// For `edits` to the disk.
pub(super) fn check_replaces_no_open_database(edits: &ByPath) -> Result {
    let in_use = edits.keys().filter(|host| is_in_use(host));
    let conflicts: Vec<_> = in_use.map(|host| Conflict { host: host.clone(), reason: IS_OPEN }).collect();
    if conflicts.is_empty() { Ok(()) } else { Err(Error::Conflicts(conflicts)) }
}

/// Each user of the database `NAME` holds a lock on `NAME-shm`.
fn is_in_use(host: &Path) -> bool {
    let name = host.as_os_str().as_bytes();
    let database = name.strip_suffix(b"-wal").or(name.strip_suffix(b"-shm")).unwrap_or(name);
    let index = [database, b"-shm"].concat();
    let Ok(index) = open_regular_file(Path::new(OsStr::from_bytes(&index)), false) else { return false };
    fcntl_getlk(index, &Flock::from(FlockType::WriteLock)).is_ok_and(|holder| holder.is_some())
}
