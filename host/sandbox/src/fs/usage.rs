//! Counts of the bytes that creel's own folders hold, such as a `/tmp` or a `/data`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use cap_std::fs::Metadata;
use creel_grants::Mount;
use parking_lot::Mutex;

use super::error::{Error, Result};
use crate::control::Control;

/// What a name costs, so that endless empty files meet the limit too.
pub(super) const ENTRY_BYTES: u64 = 1024;

/// By host path. Calls that run at once share a count, or each could fill the whole folder.
static USAGES: Mutex<BTreeMap<PathBuf, Weak<FolderUsage>>> = Mutex::new(BTreeMap::new());

/// The counts that one call has needed so far.
#[derive(Clone, Default)]
pub(super) struct Quota {
    pub tmp: OnceLock<Arc<FolderUsage>>,
    pub data: OnceLock<Arc<FolderUsage>>,
    pub program_home: OnceLock<Arc<FolderUsage>>,
    pub output: OnceLock<Arc<FolderUsage>>,
}

/// How much one such folder holds. It is counted from the disk, and kept up for as long as any call uses it.
pub(super) struct FolderUsage {
    pub guest: PathBuf,
    bytes: OnceLock<AtomicU64>,
}

impl FolderUsage {
    pub fn of(mount: &Mount) -> Arc<Self> {
        let mut usages = USAGES.lock();
        usages.retain(|_, usage| usage.strong_count() > 0);
        let shared = usages.get(&mount.host).and_then(Weak::upgrade);
        let usage = shared.unwrap_or_else(|| Arc::new(Self { guest: mount.guest.clone(), bytes: OnceLock::new() }));
        usages.insert(mount.host.clone(), Arc::downgrade(&usage));
        drop(usages);
        // Other calls rely on this count, so it goes on even if the call that began it must stop.
        let count = || size_of_contents(&mount.host, &Control::unlimited()).unwrap_or(u64::MAX);
        usage.bytes.get_or_init(|| AtomicU64::new(count()));
        usage
    }

    /// Returns false, and adds nothing, if it would then hold more than `most`.
    pub fn add(&self, bytes: u64, most: u64) -> bool {
        self.bytes.get().is_some_and(|held| add_within(held, bytes, most))
    }

    pub fn release(&self, bytes: u64) {
        if let Some(held) = self.bytes.get() {
            subtract(held, bytes);
        }
    }
}

pub(super) fn release(usage: Option<&Arc<FolderUsage>>, bytes: u64) {
    if let Some(usage) = usage {
        usage.release(bytes);
    }
}

pub(super) fn add_within(count: &AtomicU64, bytes: u64, most: u64) -> bool {
    count.fetch_update(Relaxed, Relaxed, |sum| sum.checked_add(bytes).filter(|sum| bytes == 0 || *sum <= most)).is_ok()
}

pub(super) fn subtract(count: &AtomicU64, bytes: u64) {
    let _ = count.fetch_update(Relaxed, Relaxed, |sum| Some(sum.saturating_sub(bytes)));
}

/// What one name counts for, apart from anything below it.
pub(super) fn size_of_entry(found: Option<&Metadata>) -> u64 {
    found.map_or(0, |found| ENTRY_BYTES.saturating_add(if found.is_file() { found.len() } else { 0 }))
}

pub(super) fn size_of_contents(folder: &Path, control: &Control) -> Result<u64> {
    let mut pending = vec![folder.to_path_buf()];
    let mut total = 0u64;
    while let Some(folder) = pending.pop() {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            if control.must_stop() {
                return Err(Error::Stopped);
            }
            let Ok(found) = entry.metadata() else { continue };
            total = total.saturating_add(ENTRY_BYTES + if found.is_file() { found.len() } else { 0 });
            if found.is_dir() {
                pending.push(entry.path());
            }
        }
    }
    Ok(total)
}
