//! `writeMb` limits what one call writes, and what each of creel's own folders holds, since those outlive the call.

use std::path::Path;
use std::sync::Arc;

use creel_core::path::within;
use creel_grants::MountKind;

use super::error::{Error, Result};
use super::files::Files;
use super::usage::{ENTRY_BYTES, FolderUsage, add_within, release, subtract};

/// What a folder or a tiny file takes on most disks. A program can make millions of them in one call.
const BLOCK_BYTES: u64 = 4096;

impl Files {
    /// The count for `host`, if it lies in one of creel's own folders, through whichever mount it was reached.
    pub(super) fn usage_of(&self, host: &Path) -> Option<&Arc<FolderUsage>> {
        for mount in self.permit.mounts().iter() {
            let usage = match mount.kind {
                MountKind::Tmp => &self.quota.tmp,
                MountKind::Data => &self.quota.data,
                MountKind::ProgramHome => &self.quota.program_home,
                MountKind::Output => &self.quota.output,
                MountKind::Workspace | MountKind::Granted => continue,
            };
            if within(host, &mount.host) {
                return Some(usage.get_or_init(|| FolderUsage::of(mount)));
            }
        }
        None
    }

    pub(super) fn charge_written(&self, bytes: u64) -> Result {
        let limit = self.control.write_limit(self.permit.limits());
        if add_within(&self.control.spent.written, bytes, limit) {
            return Ok(());
        }
        Err(self.noted(Error::Quota(limit >> 20, self.control.limits_key())))
    }

    /// For bytes that never reached a file, so that trying again costs no more than the first try.
    pub(super) fn refund_written(&self, bytes: u64) {
        subtract(&self.control.spent.written, bytes);
    }

    /// Counts `bytes` more in `usage`, within its limit. `may_exceed_by` is the size of what they will replace.
    pub(super) fn reserve(&self, usage: Option<&Arc<FolderUsage>>, bytes: u64, may_exceed_by: u64) -> Result {
        let limit = self.control.write_limit(self.permit.limits());
        match usage {
            Some(usage) if !usage.add(bytes, limit.saturating_add(may_exceed_by)) => {
                Err(self.noted(Error::Full(usage.guest.clone(), limit >> 20, self.control.limits_key())))
            }
            _ => Ok(()),
        }
    }

    /// Pays for a new name, which `make` then makes.
    pub(super) fn with_new_entry<T>(&self, host: &Path, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let usage = self.usage_of(host);
        self.charge_written(if self.permit.is_for_programs() { BLOCK_BYTES } else { ENTRY_BYTES })?;
        self.reserve(usage, ENTRY_BYTES, 0)?;
        make().inspect_err(|_| release(usage, ENTRY_BYTES))
    }
}
