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
static HOLDINGS: Mutex<BTreeMap<PathBuf, Weak<Holding>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub(super) struct Quota {
    written: AtomicU64,
    tmp: OnceLock<Arc<Holding>>,
    data: OnceLock<Arc<Holding>>,
}

/// How much a `/tmp` or a `/data` holds. It is counted from the disk, and kept up for as long as any call uses it.
pub(super) struct Holding {
    guest: PathBuf,
    bytes: OnceLock<AtomicU64>,
}

impl Holding {
    fn of(mount: &Mount) -> Arc<Self> {
        let mut holdings = HOLDINGS.lock();
        holdings.retain(|_, holding| holding.strong_count() > 0);
        let shared = holdings.get(&mount.host).and_then(Weak::upgrade);
        let holding = shared.unwrap_or_else(|| Arc::new(Self { guest: mount.guest.clone(), bytes: OnceLock::new() }));
        holdings.insert(mount.host.clone(), Arc::downgrade(&holding));
        drop(holdings);
        holding.bytes.get_or_init(|| AtomicU64::new(size_of_contents(&mount.host)));
        holding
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
    pub(super) fn holding(&self, host: &Path) -> Option<&Arc<Holding>> {
        for mount in self.permit.mounts().iter() {
            let holding = match mount.kind {
                MountKind::Tmp => &self.quota.tmp,
                MountKind::Data => &self.quota.data,
                MountKind::Workspace | MountKind::Granted => continue,
            };
            if within(host, &mount.host) {
                return Some(holding.get_or_init(|| Holding::of(mount)));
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

    /// Counts `bytes` more in `holding`, which may pass its limit by `spare`: the size of what they will replace.
    pub(super) fn hold(&self, holding: Option<&Arc<Holding>>, bytes: u64, spare: u64) -> Result {
        let limit = self.permit.limits().write_bytes();
        match holding {
            Some(holding) if !holding.add(bytes, limit.saturating_add(spare)) => {
                Err(self.noted(Error::Full(holding.guest.clone(), limit >> 20)))
            }
            _ => Ok(()),
        }
    }

    /// Pays for a new name, which `make` then makes.
    pub(super) fn with_new_entry<T>(&self, spot: &Spot<'_>, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let holding = self.holding(&spot.host);
        self.charge_written(ENTRY_BYTES)?;
        self.hold(holding, ENTRY_BYTES, 0)?;
        make().inspect_err(|_| release(holding, ENTRY_BYTES))
    }
}

pub(super) fn release(holding: Option<&Arc<Holding>>, bytes: u64) {
    if let Some(holding) = holding {
        holding.release(bytes);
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
