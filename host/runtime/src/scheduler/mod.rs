//! Drives the sessions that have work: one task for each, bounded by lanes, and one timer for deadlines.

mod drivers;
mod driving;
mod spans;
mod upkeep;

use std::sync::Arc;

pub(crate) use self::drivers::Drivers;
pub(crate) use self::driving::Scheduler;
use crate::blocking::block_on;

/// From now on, each commit wakes the sessions that it gave work.
pub(crate) fn start(scheduler: &Arc<Scheduler>) {
    // The link is weak because the scheduler holds the store.
    let listener = Arc::downgrade(scheduler);
    scheduler.store.on_commit(move |changes| {
        if let Some(scheduler) = listener.upgrade() {
            scheduler.apply(changes);
        }
    });
    let listener = Arc::downgrade(scheduler);
    scheduler.store.on_remote_changes(move |remote| {
        if let Some(scheduler) = listener.upgrade() {
            scheduler.follow_up(remote);
        }
    });
    if scheduler.drives {
        block_on(upkeep::archive_expired(scheduler));
        scheduler.scratch.clear_abandoned();
        scheduler.tokio.spawn(upkeep::run(Arc::downgrade(scheduler)));
    }
}
