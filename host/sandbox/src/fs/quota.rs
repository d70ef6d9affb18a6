//! `writeMb` limits what one call writes, and what each of `/tmp` and `/data` holds, since those outlive the call.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use cap_std::fs::Metadata;
use creel_core::path::within;
use creel_grants::{Mount, MountKind};
use parking_lot::Mutex;

use super::resolve::Spot;
use super::{Error, Files, Result};

/// What a name costs, so that endless empty files meet the limit too.
pub(super) const ENTRY_BYTES: u64 = 1024;

/// By host path. Calls that run at once share a count, or each could fill the whole folder.
static USAGES: Mutex<BTreeMap<PathBuf, Weak<FolderUsage>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub(super) struct Quota {
    written: AtomicU64,
    tmp: OnceLock<Arc<FolderUsage>>,
    data: OnceLock<Arc<FolderUsage>>,
}

/// How much a `/tmp` or a `/data` holds. It is counted from the disk, and kept up for as long as any call uses it.
pub(super) struct FolderUsage {
    guest: PathBuf,
    bytes: OnceLock<AtomicU64>,
}

impl FolderUsage {
    fn of(mount: &Mount) -> Arc<Self> {
        let mut usages = USAGES.lock();
        usages.retain(|_, usage| usage.strong_count() > 0);
        let shared = usages.get(&mount.host).and_then(Weak::upgrade);
        let usage = shared.unwrap_or_else(|| Arc::new(Self { guest: mount.guest.clone(), bytes: OnceLock::new() }));
        usages.insert(mount.host.clone(), Arc::downgrade(&usage));
        drop(usages);
        usage.bytes.get_or_init(|| AtomicU64::new(size_of_contents(&mount.host)));
        usage
    }

    /// Returns false, and adds nothing, if it would then hold more than `most`.
    fn add(&self, bytes: u64, most: u64) -> bool {
        self.bytes.get().is_some_and(|held| add_within(held, bytes, most))
    }

    pub fn release(&self, bytes: u64) {
        if let Some(held) = self.bytes.get() {
            subtract(held, bytes);
        }
    }
}

impl Files {
    /// The count for `host`, if it lies in `/tmp` or `/data`, through whichever mount it was reached.
    pub(super) fn usage_of(&self, host: &Path) -> Option<&Arc<FolderUsage>> {
        for mount in self.permit.mounts().iter() {
            let usage = match mount.kind {
                MountKind::Tmp => &self.quota.tmp,
                MountKind::Data => &self.quota.data,
                MountKind::Workspace | MountKind::Granted => continue,
            };
            if within(host, &mount.host) {
                return Some(usage.get_or_init(|| FolderUsage::of(mount)));
            }
        }
        None
    }

    pub(super) fn charge_written(&self, bytes: u64) -> Result {
        let limit = self.permit.limits().write_bytes();
        if add_within(&self.quota.written, bytes, limit) { Ok(()) } else { Err(self.noted(Error::Quota(limit >> 20))) }
    }

    /// For bytes that never reached a file, so that trying again costs no more than the first try.
    pub(super) fn refund_written(&self, bytes: u64) {
        subtract(&self.quota.written, bytes);
    }

    /// Counts `bytes` more in `usage`, within its limit. `may_exceed_by` is the size of what they will replace.
    pub(super) fn reserve(&self, usage: Option<&Arc<FolderUsage>>, bytes: u64, may_exceed_by: u64) -> Result {
        let limit = self.permit.limits().write_bytes();
        match usage {
            Some(usage) if !usage.add(bytes, limit.saturating_add(may_exceed_by)) => {
                Err(self.noted(Error::Full(usage.guest.clone(), limit >> 20)))
            }
            _ => Ok(()),
        }
    }

    /// Pays for a new name, which `make` then makes.
    pub(super) fn with_new_entry<T>(&self, spot: &Spot<'_>, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let usage = self.usage_of(&spot.host);
        self.charge_written(ENTRY_BYTES)?;
        self.reserve(usage, ENTRY_BYTES, 0)?;
        make().inspect_err(|_| release(usage, ENTRY_BYTES))
    }
}

pub(super) fn release(usage: Option<&Arc<FolderUsage>>, bytes: u64) {
    if let Some(usage) = usage {
        usage.release(bytes);
    }
}

fn add_within(count: &AtomicU64, bytes: u64, most: u64) -> bool {
    count.fetch_update(Relaxed, Relaxed, |sum| sum.checked_add(bytes).filter(|sum| bytes == 0 || *sum <= most)).is_ok()
}

fn subtract(count: &AtomicU64, bytes: u64) {
    let _ = count.fetch_update(Relaxed, Relaxed, |sum| Some(sum.saturating_sub(bytes)));
}

/// What one name counts for, apart from anything below it.
pub(super) fn size_of_entry(found: Option<&Metadata>) -> u64 {
    found.map_or(0, |found| ENTRY_BYTES.saturating_add(if found.is_file() { found.len() } else { 0 }))
}

pub(super) fn size_of_contents(folder: &Path) -> u64 {
    let (mut pending, mut total) = (vec![folder.to_path_buf()], 0u64);
    while let Some(folder) = pending.pop() {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            total = total.saturating_add(ENTRY_BYTES + if found.is_file() { found.len() } else { 0 });
            if found.is_dir() {
                pending.push(entry.path());
            }
        }
    }
    total
}
