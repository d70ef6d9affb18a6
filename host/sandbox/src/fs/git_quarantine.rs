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
use super::own_locks::{is_older_than, is_own_lock, note_own_lock};

/// No push takes this long. One that was killed leaves its folder, for `git gc` to remove.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

impl Files {
    /// Call it once the folder `host` has been made.
    pub(super) fn note_if_quarantine(&self, host: &Path) -> Result {
        if self.is_quarantine_in_use(host, host) { note_own_lock(&std::fs::File::open(host)?) } else { Ok(()) }
    }

    /// Whether the folder that was at `was`, and is at `host`, may be in use. In a draft none is, since no git outside works there.
    pub(super) fn is_quarantine_in_use(&self, was: &Path, host: &Path) -> bool {
        self.permit.is_git_quarantine(was)
            && self.permit.drafts_over(was).is_empty()
            && !is_older_than(host, ABANDONED_AFTER)
    }

    /// Fails if `host` is, or lies in, a quarantine that was not made through this process.
    pub(super) fn check_in_no_foreign_quarantine(&self, host: &Path, asked: &GuestPath) -> Result {
        let is_foreign = |folder: &Path| {
            self.is_quarantine_in_use(folder, folder)
                && folder.symlink_metadata().is_ok_and(|found| !is_own_lock(&Metadata::from_just_metadata(found)))
        };
        if !host.ancestors().any(is_foreign) {
            return Ok(());
        }
        let reason = "a git outside the sandbox may be collecting objects there; if none is running, an owner can remove the folder";
        Err(self.forbid(format_args!("write {asked}"), reason))
    }
}
