//! A session's driver: the task that runs its turns, one after the other, until it has no work left.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use creel_core::text;
use creel_store::{BegunTurn, Changes, Error, RemoteChanges, Result, Session, SessionId, Store, Work};
use creel_tools::Toolbox;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::Instant;
use tracing::Instrument;

use super::drivers::{Drivers, RunningTurn};
use super::spans::RequestSpans;
use crate::lanes::Lanes;
use crate::scratch::ScratchCleaner;
use crate::signals::Signals;
use crate::subscribers::Subscribers;
use crate::turn::{TurnRunner, root_timeout};
use crate::{Event, SubagentResult};

/// How long a message waits for another process before the user is told.
const QUIET_WAIT: Duration = Duration::from_secs(2);
/// After an error of the store, a turn is resumed as after a crash. This is the most tries in all.
const STORE_TRIES: u32 = 3;
/// No further try starts after this long.
const STORE_PATIENCE: Duration = Duration::from_secs(3);
/// Between two tries.
const STORE_PAUSE: Duration = Duration::from_millis(100);
/// Before a session that could not be claimed is looked at again.
const CLAIM_PAUSE: Duration = Duration::from_millis(5);

pub(crate) struct Scheduler {
    pub store: Store,
    pub toolbox: Arc<Toolbox>,
    pub subscribers: Arc<Subscribers>,
    pub signals: Arc<Signals>,
    pub lanes: Arc<Lanes>,
    pub drivers: Arc<Drivers>,
    pub scratch: Arc<ScratchCleaner>,
    pub turns: TurnRunner,
    pub tokio: Handle,
    /// `false` in a process that leaves all turns to another.
    pub drives: bool,
    /// The trees that another process drives, and that this one takes over if that process dies.
    pub foreign_trees: Mutex<HashMap<SessionId, WaitingMail>>,
    pub request_spans: RequestSpans,
    /// In a cluster, the uuid of each session that this node holds.
    pub held: Mutex<HashMap<SessionId, String>>,
    /// In a cluster, the sessions that this process's own commits have given work, until their drivers look.
    pub posted_to: Mutex<HashSet<SessionId>>,
}

/// A message that this process stored in a tree of another.
#[derive(Clone, Copy)]
pub(crate) struct WaitingMail {
    pub session: SessionId,
    /// When to say that it still waits; `None` once that is done.
    pub explain_at: Option<Instant>,
}

/// Whether a session may have more work.
#[derive(PartialEq)]
enum Next {
    LookAgain,
    Rest,
}

impl Scheduler {
    /// Acts on a commit of this process. It runs on the store's writing thread.
    pub(super) fn apply(self: &Arc<Self>, changes: Changes) {
        let Changes { tagged, mut woken, freed, stopped, requests, statuses, delivered, archived, logged } = changes;
        if let Some((tag, request, session)) = tagged {
            self.subscribers.follow(tag, request, session);
        }
        let has_new_status = !statuses.is_empty();
        for Session { key, parent, label, depth, status, .. } in statuses {
            self.subscribers.emit(|| {
                let parent = parent.map(|(_, key)| key.to_string());
                Event::Status { session_key: key.to_string(), parent, label, depth, status }
            });
        }
        for run in delivered {
            self.subscribers.emit(|| Event::Delivered(SubagentResult::new(run, true)));
        }
        self.scratch.clear_archived(&archived);
        if self.drives && self.store.is_clustered() {
            self.posted_to.lock().extend(&woken);
        }
        woken.extend(freed);
        self.follow_up(RemoteChanges { woken, stopped, requests, has_new_status, logged, broadcasts: Vec::new() });
    }

    /// Acts on a commit of any process.
    pub(super) fn follow_up(self: &Arc<Self>, remote: RemoteChanges) {
        let RemoteChanges { woken, stopped, requests, has_new_status, logged, broadcasts } = remote;
        for broadcast in &broadcasts {
            self.subscribers.emit_relayed(broadcast);
        }
        for (session, turn) in stopped {
            if let Some(running) = self.drivers.turn_of(session)
                && running.id == turn
            {
                running.cancel.cancel();
            }
        }
        if logged {
            self.signals.notify_activity();
        }
        // An owner's answer changes no status, and is logged.
        if has_new_status || !woken.is_empty() || (logged && self.store.is_clustered()) {
            self.signals.notify_progress();
        }
        self.signals.notify_requests(&requests);
        for session in woken {
            self.wake(session);
        }
    }

    /// Makes sure that a driver looks at the session's mailbox after now.
    pub(super) fn wake(self: &Arc<Self>, session: SessionId) {
        if self.drives && self.drivers.wake(session) {
            self.tokio.spawn(self.clone().drive(session));
        }
    }

    /// For a stop that no commit of this process told of.
    pub(super) async fn cancel_if_stopped(&self, turn: &RunningTurn) {
        if matches!(self.store.is_open(turn.id).await, Ok(false)) {
            // The turn may have just ended itself, and must first get the answer to that commit.
            let _ = self.store.flush().await;
            turn.cancel.cancel();
        }
    }

    async fn drive(self: Arc<Self>, session: SessionId) {
        let mut failures = 0;
        let mut first_failure = Instant::now();
        loop {
            match self.next_turn_contained(session).await {
                Ok(Next::LookAgain) | Err(Error::Stopped | Error::Missing) => {
                    failures = 0;
                    continue;
                }
                // In a cluster, the poll wakes the session again once the database is back.
                Ok(Next::Rest) | Err(Error::Unavailable(_)) => {}
                Err(error) => {
                    if failures == 0 {
                        first_failure = Instant::now();
                    }
                    failures += 1;
                    if failures < STORE_TRIES && first_failure.elapsed() < STORE_PATIENCE {
                        tokio::time::sleep(STORE_PAUSE).await;
                        continue;
                    }
                    self.signals.report_stall(&error);
                }
            }
            if self.drivers.retire(session) {
                return;
            }
        }
    }

    /// Keeps a panic or a damaged row from reaching beyond the session that met it: its turn fails with that cause.
    async fn next_turn_contained(&self, session: SessionId) -> Result<Next> {
        let result = match catch_panic(self.next_turn(session)).await {
            Ok(Err(damage @ Error::Damaged(_))) => {
                let advice = "If the next message fails too, start afresh with /new or `creel sessions archive`";
                self.fail(session, format!("{damage}. {advice}")).await
            }
            Ok(result) => result,
            Err(panic) => self.fail(session, format!("creel met a bug of its own: {panic}")).await,
        };
        if let Some(request) = self.drivers.end_turn(session) {
            self.signals.notify_progress();
            self.signals.notify_requests(&[request]);
        }
        let released = self.release_unless_it_has_programs(session).await;
        result.and_then(|next| released.map(|()| next))
    }

    /// A program that runs in the background can be reached only from its own node.
    async fn release_unless_it_has_programs(&self, session: SessionId) -> Result {
        if !self.has_programs(session) {
            self.store.release(session).await?;
            self.held.lock().remove(&session);
        }
        Ok(())
    }

    pub(super) fn has_programs(&self, session: SessionId) -> bool {
        let uuid = self.held.lock().get(&session).cloned();
        uuid.is_some_and(|uuid| self.toolbox.programs.has_commands_of(&uuid))
    }

    async fn next_turn(&self, id: SessionId) -> Result<Next> {
        let is_own_mail = !self.store.is_clustered() || self.posted_to.lock().remove(&id);
        let (session, is_for_another_session) = match self.store.next_work(id).await? {
            Work::Turn { session, is_for_another_session } => (session, is_for_another_session),
            Work::Nothing => return Ok(Next::Rest),
            // Every node hears of all work. That is no reason to take a tree over, and run it under this config.
            Work::Foreign(_) if !is_own_mail => return Ok(Next::Rest),
            Work::Foreign(tree) => {
                let waiting = WaitingMail { session: id, explain_at: Some(Instant::now() + QUIET_WAIT) };
                self.foreign_trees.lock().insert(tree, waiting);
                return Ok(if self.store.adopt(tree).await? { Next::LookAgain } else { Next::Rest });
            }
        };
        let slot = self.lanes.slot(&self.toolbox.setup().config, &session, is_for_another_session);
        if !self.lanes.wait_in_line(&session, &slot).await {
            return Ok(Next::Rest);
        }
        let registry = self.toolbox.refresh();
        let begun = self.store.begin_turn(id, root_timeout(&registry.setup.config)).await?;
        let Some(BegunTurn { turn, is_resumed }) = begun else {
            // A commit has the session's row, or another node has the session.
            if self.store.is_clustered() {
                drop(slot);
                tokio::time::sleep(CLAIM_PAUSE).await;
            }
            return Ok(Next::LookAgain);
        };
        if self.store.is_clustered() {
            self.held.lock().insert(id, session.uuid.clone());
        }
        let running = self.drivers.begin_turn(&turn);
        // A stop may have come before there was anything to cancel.
        self.cancel_if_stopped(&running).await;

        let request_span = self.request_spans.of(turn.scope.request);
        let span =
            tracing::info_span!(parent: &request_span, "turn", session = %text::one_line(&session.key.to_string()));
        let handed_over = slot.until_handed_over();
        let work = self.turns.run(registry, &session, &turn, is_resumed, slot, &running.progress);
        // Boxed, so that a session which only waits for its lane stays small.
        let ended = tokio::select! {
            biased;
            ended = running.cancel.run_until_cancelled(Box::pin(work.instrument(span))) => ended,
            () = handed_over => None,
        };
        match ended {
            Some(result) => result?,
            // Cancelling a model call queues a write of the tokens that it used, so wait for that.
            None => self.store.flush().await?,
        }
        let unfinished = running.progress.lock().shown_text(&self.toolbox.setup().mask);
        if !unfinished.trim().is_empty() {
            self.store.keep_unfinished(&turn, unfinished).await?;
        }
        Ok(Next::LookAgain)
    }

    async fn fail(&self, session: SessionId, cause: String) -> Result<Next> {
        let cause = self.toolbox.setup().mask.masked(cause);
        // Should this panic as well, the driver must live to try again.
        let failed = catch_panic(async {
            self.store.fail(session, cause.clone()).await?;
            self.store.session(session).await
        });
        let key = failed.await.map_err(Error::Database)??.key;
        tracing::error!("{key} failed: {cause}");
        let event = || Event::Reply { session_key: key.to_string(), text: String::new(), error: Some(cause) };
        match self.drivers.turn_of(session) {
            Some(turn) => self.subscribers.emit_in(turn.request, session, event),
            None => self.subscribers.emit(event),
        }
        Ok(Next::LookAgain)
    }
}

/// The error is the panic's message.
pub(super) async fn catch_panic<T>(work: impl Future<Output = T>) -> std::result::Result<T, String> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| message_of(&*panic).into())
}

fn message_of(panic: &(dyn Any + Send)) -> &str {
    match panic.downcast_ref::<String>() {
        Some(message) => message,
        None => panic.downcast_ref::<&str>().copied().unwrap_or("a panic"),
    }
}
