//! The folders in which git collects the objects of a push, which only their maker may change.
//!
//! A git outside the sandbox moves all that it finds there into `objects`, and creel does not see that move. A program's own git
//! makes the same move through creel, which judges each file then.

use std::path::Path;
use std::time::Duration;

use cap_std::fs::Metadata;
use creel_core::path::GuestPath;

use super::error::Result;
use super::files::Files;
use super::own_locks::{note_made_here, was_made_here};
use crate::disk::is_older_than;

/// No push takes this long. One that was killed leaves its folder, for `git gc` to remove.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

impl Files {
    /// Call it once the folder `host` has been made.
    pub(super) fn note_if_quarantine(&self, host: &Path) -> Result {
        if self.is_quarantine_in_use(host) { note_made_here(&std::fs::File::open(host)?) } else { Ok(()) }
    }

    pub(super) fn is_quarantine_in_use(&self, host: &Path) -> bool {
        self.was_quarantine_in_use(host, host)
    }

    /// For a folder that has moved from `was` to `host`. In a draft none is in use, since no git outside works there.
    pub(super) fn was_quarantine_in_use(&self, was: &Path, host: &Path) -> bool {
        self.permit.is_git_quarantine(was)
            && self.permit.drafts_over(was).is_empty()
            && !is_older_than(host, ABANDONED_AFTER)
    }

    /// Fails if `host` is, or lies in, a quarantine that was not made through this process.
    pub(super) fn check_in_no_foreign_quarantine(&self, host: &Path, asked: &GuestPath) -> Result {
        let is_foreign = |folder: &Path| {
            self.is_quarantine_in_use(folder)
                && folder.symlink_metadata().is_ok_and(|found| !was_made_here(&Metadata::from_just_metadata(found)))
        };
        if !host.ancestors().any(is_foreign) {
            return Ok(());
        }
        let reason = "a git outside the sandbox may be collecting objects there; if none is running, an owner can remove the folder";
        Err(self.forbid(format_args!("write {asked}"), reason))
    }
}
