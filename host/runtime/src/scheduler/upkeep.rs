//! What no commit of this process tells of: deadlines, other processes' commits and deaths, and old sessions.

use std::sync::{Arc, Weak};
use std::time::Duration;

use creel_core::Millis;
use creel_store::{Result, Retention, SessionId, Standing, Store, Work};
use tokio::time::Instant;

use super::driving::{Scheduler, WaitingMail, catch_panic};
use crate::cluster::setting_of;
use crate::keepers::{prune_or_warn, recover_or_warn};

/// How soon a deadline, or another process's message or stop, is noticed.
const TICK: Duration = Duration::from_millis(100);
const TICKS_PER_RETRY: u64 = 50;
const TICKS_PER_SWEEP: u64 = 600;

/// Runs for as long as the scheduler lives.
pub(super) async fn run(scheduler: Weak<Scheduler>) {
    let mut known_version = 0;
    for number in 1.. {
        tokio::time::sleep(TICK).await;
        let Some(scheduler) = scheduler.upgrade() else { return };
        // A panic has been printed, and must not end every later deadline.
        if let Ok(Err(error)) = catch_panic(tick(&scheduler, number, &mut known_version)).await {
            tracing::debug!("{error}");
        }
    }
}

async fn tick(scheduler: &Arc<Scheduler>, number: u64, known_version: &mut i64) -> Result {
    scheduler.subscribers.forget_closed();
    scheduler.request_spans.close_finished(&scheduler.store).await;
    keep_to_the_lease(scheduler);
    let version = scheduler.store.version().await?;
    let retries_stalled_work = number.is_multiple_of(TICKS_PER_RETRY) && scheduler.signals.clear_stall();
    if version != *known_version || retries_stalled_work {
        catch_up(scheduler).await?;
        *known_version = version;
    }
    for session in scheduler.lanes.refill_line(&scheduler.store).await? {
        scheduler.wake(session);
    }
    time_out_overdue(scheduler).await?;
    watch_foreign_trees(scheduler).await?;
    if number.is_multiple_of(TICKS_PER_SWEEP) {
        archive_expired(scheduler).await;
        scheduler.scratch.clear_abandoned();
        let config = scheduler.toolbox.setup().config.clone();
        scheduler.tokio.spawn_blocking(move || {
            recover_or_warn(&config.home);
            prune_or_warn(&config, 0);
        });
        // A call that was under way may have reached for a program after its session had been cleared up.
        scheduler.scratch.catch_up(&scheduler.store).await?;
    }
    Ok(())
}

/// A node that has lost its lease stops its turns, since another may have taken them over.
fn keep_to_the_lease(scheduler: &Scheduler) {
    if let Some(cluster) = &scheduler.toolbox.setup().config.cluster {
        scheduler.store.follow_config(setting_of(cluster));
    }
    if scheduler.store.standing() == Standing::CutOff {
        for turn in scheduler.drivers.turns() {
            turn.cancel.cancel();
        }
    }
}

/// Takes in whatever another process may have done.
async fn catch_up(scheduler: &Arc<Scheduler>) -> Result {
    for turn in scheduler.drivers.turns() {
        scheduler.cancel_if_stopped(&turn).await;
    }
    let mut sessions = scheduler.store.runnable_up_to(scheduler.lanes.last_in_line()).await?;
    // A driver releases its session. These may have none, since their programs have ended or the database was away.
    sessions.extend(scheduler.store.held().into_iter().filter(|session| !scheduler.has_programs(*session)));
    for session in sessions {
        scheduler.wake(session);
    }
    scheduler.signals.notify_everyone();
    scheduler.scratch.catch_up(&scheduler.store).await
}

async fn time_out_overdue(scheduler: &Scheduler) -> Result {
    let store = &scheduler.store;
    for session in store.overdue().await? {
        let streamed = scheduler.drivers.turn_of(session).map(|turn| turn.progress.lock().text.clone());
        let partial = scheduler.toolbox.setup().mask.masked(streamed.unwrap_or_default());
        if store.time_out(session, partial).await? && scheduler.turns.logs_failures {
            let key = store.session(session).await?.key;
            tracing::warn!("{key} ran past its time limit");
        }
    }
    Ok(())
}

async fn watch_foreign_trees(scheduler: &Scheduler) -> Result {
    let store = &scheduler.store;
    let trees = scheduler.foreign_trees.lock().clone();
    for (tree, waiting) in trees {
        if store.adopt(tree).await? || !store.is_live(tree).await? {
            scheduler.foreign_trees.lock().remove(&tree);
        } else if waiting.explain_at.is_some_and(|time| time <= Instant::now()) {
            scheduler.foreign_trees.lock().insert(tree, WaitingMail { explain_at: None, ..waiting });
            explain_wait(store, waiting.session).await?;
        }
    }
    Ok(())
}

/// Says whom the session's mail waits for, if it still waits.
async fn explain_wait(store: &Store, session: SessionId) -> Result {
    let Work::Foreign(tree) = store.next_work(session).await? else { return Ok(()) };
    if store.mail_count(session).await? == 0 {
        return Ok(());
    }
    let key = store.session(session).await?.key;
    let process = store.process_of(tree).await?;
    if process.is_none() && store.is_clustered() {
        tracing::warn!(
            "the message to {key} waits for the gateways, or for `creel resume` with the config that its session's work \
             was begun under. `creel sessions stop` ends that work"
        );
        return Ok(());
    }
    let process = process.map(|id| format!(" (pid {id})")).unwrap_or_default();
    tracing::warn!(
        "the message to {key} waits for another creel process{process}, which drives that session. If that one is \
         suspended, resume it; if it ends, this one takes over"
    );
    Ok(())
}

/// Archives old sessions, and removes old audit records. A failure is only logged, and the next sweep tries again.
pub(super) async fn archive_expired(scheduler: &Scheduler) {
    let config = scheduler.toolbox.setup().config.clone();
    let keep = Retention {
        finished_subagent: Millis::from(config.defaults.subagents.archive_after_minutes) * 60_000,
        idle: config.session.maintenance.prune_after.0,
        total: config.session.maintenance.max_age.0,
    };
    if let Err(error) = scheduler.store.archive_expired(keep).await {
        tracing::warn!("cannot archive old sessions: {error}");
    }
    if let Some(keep) = config.audit.keep
        && let Err(error) = scheduler.toolbox.audit.remove_days_before(creel_core::now().saturating_sub(keep.0))
    {
        tracing::warn!("cannot remove the audit log's old files: {error}");
    }
}
