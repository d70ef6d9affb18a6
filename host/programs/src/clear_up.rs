//! Once an account's programs have ended: removes a disk filler's files where nothing can be lost, and tells the caller what stays.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cap_std::fs::MetadataExt;
use creel_core::text::counted;

use crate::account::Account;
use crate::additions::Removal;
use crate::program::{Kind, Program};
use crate::tmpfs::{Snapshot, Tmpfs};

/// A file's times lag behind the clock by up to one tick of the kernel.
const LONGEST_TICK: Duration = Duration::from_millis(10);

/// `last` is the account's last program.
pub(crate) fn clear_up_after(last: &Program, tmpfs: &Tmpfs, tmpfs_at_start: Snapshot) {
    let account = &*last.account;
    account.files().note_waiting_pack_indexes();
    let has_met_write_limit = account.met_limit.get().is_some();
    if has_met_write_limit || account.has_filled_tmpfs.swap(false, Relaxed) {
        // One that runs for long can meet the limit by ordinary work, and its user may have built on its files by then.
        if last.kind != Kind::Foreground || may_have_input_that_is_gone(account, tmpfs, tmpfs_at_start) {
            account.additions.record_other_input();
        }
        if !account.additions.may_hold_only_copy(&account.files()) {
            note_removed(account, tmpfs.remove_files_made_since(tmpfs_at_start), " in $TMPDIR and /dev/shm");
        }
    }
    if has_met_write_limit {
        remove_additions(account);
    }
    if tmpfs.is_full() {
        account.footprint.note(format!("{}; remove files there", tmpfs.describe_overflow()));
    }
}

/// Whether the programs may have had data, other than from the mounts, whose source is no longer there.
fn may_have_input_that_is_gone(account: &Account, tmpfs: &Tmpfs, tmpfs_at_start: Snapshot) -> bool {
    account.control.has_sent_any_request()
        || !tmpfs.is_untouched_since(tmpfs_at_start)
        || account.start_of_call_with_input.get().is_some_and(|began| !are_calls_sources_intact(account, *began))
}

/// Whether all that the call has read is as it was when that `began`.
fn are_calls_sources_intact(account: &Account, began: SystemTime) -> bool {
    let is_intact = |host: &String| {
        account.files().stat_unjudged(Path::new(host)).is_some_and(|found| {
            let changed = Duration::new(found.ctime().unsigned_abs(), found.ctime_nsec() as u32);
            UNIX_EPOCH.checked_add(changed + LONGEST_TICK).is_some_and(|changed| changed < began)
        })
    };
    account.footprint.all_read().is_some_and(|sources| sources.iter().all(is_intact))
}

fn remove_additions(account: &Account) {
    let Removal { removed, kept, has_changed_older_files } = account.additions.remove(&account.files());
    note_removed(account, removed, "");
    if kept > 0 {
        account.footprint.note(format!(
            "creel has kept {} of the program's that may be needed, or may hold the only copy of something older; an owner's \
             `creel undo` removes such files",
            counted(kept, "new file")
        ));
    }
    if has_changed_older_files {
        account.footprint.note("the program's changes to older files stay, until an owner runs `creel undo`");
    }
}

fn note_removed(account: &Account, count: usize, place: &str) {
    if count > 0 {
        account.footprint.note(format!("creel has removed {} of the program's{place}", counted(count, "new file")));
    }
}
