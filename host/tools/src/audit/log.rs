//! The log's files, and what a writing process keeps of them.

use std::collections::VecDeque;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use creel_core::{Home, Millis, rfc3339};
use parking_lot::Mutex;

use super::writers::Writer;

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {}", .0.display(), .1)]
pub struct AuditError(pub(super) PathBuf, pub(super) std::io::Error);

pub struct AuditLog {
    pub(super) folder: PathBuf,
    /// The folder in which writers show that they are alive.
    pub(super) writers: PathBuf,
    /// The folder of marks for the sessions that have lately been deleted.
    pub(super) deleted: PathBuf,
    /// What follows the day in the names of the files that this process writes.
    suffix: String,
    pub(super) state: Mutex<State>,
}

impl AuditLog {
    /// Nothing is made until the first call.
    pub fn new(home: &Home) -> Self {
        Self::of_machine(home, None)
    }

    /// A log that writes `<day>.<machine>.jsonl`, and reads every machine's files. Machines that share a home cannot
    /// share a file, since an append to a network disk is not atomic.
    pub fn of_machine(home: &Home, machine: Option<&str>) -> Self {
        let is_unsafe = |c: char| !c.is_alphanumeric() && !matches!(c, '.' | '-');
        let infix = machine.map(|name| format!(".{}", name.replace(is_unsafe, "_"))).unwrap_or_default();
        Self {
            folder: home.audit(),
            writers: home.owners().join("audit"),
            deleted: home.owners().join("deleted"),
            suffix: format!("{infix}.jsonl"),
            state: Mutex::default(),
        }
    }

    pub(super) fn path(&self, time: Millis) -> PathBuf {
        self.folder.join(day_of(time) + &self.suffix)
    }
}

/// The UTC day, as the names of files begin.
pub(super) fn day_of(time: Millis) -> String {
    rfc3339(time).split('T').next().unwrap_or_default().into()
}

#[derive(Default)]
pub(super) struct State {
    pub writer: Option<Writer>,
    pub calls: u64,
    pub today: Option<Arc<DayFile>>,
    /// The records of calls that ended while the log could not be written. No call starts until they are in it.
    pub unwritten: VecDeque<(Started, Vec<u8>)>,
}

pub(super) struct DayFile {
    pub day: Millis,
    pub path: PathBuf,
    /// Its device and inode.
    pub identity: (u64, u64),
    pub file: File,
}

/// A call whose start is in the log.
pub(crate) struct Started {
    pub(super) call: String,
    pub(super) time: Millis,
    pub(super) file: Arc<DayFile>,
}
