//! Which sessions have a driver in this process, and which turn each is running.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use creel_store::{RequestId, SessionId, Turn, TurnId};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::progress::Progress;

/// What others may know and do about a turn under way.
pub(super) struct RunningTurn {
    pub id: TurnId,
    pub request: RequestId,
    pub progress: Mutex<Progress>,
    pub cancel: CancellationToken,
}

#[derive(Default)]
struct Driver {
    /// Whether the session was woken since the driver last asked.
    was_woken: bool,
    turn: Option<Arc<RunningTurn>>,
}

#[derive(Default)]
pub(crate) struct Drivers(Mutex<State>);

#[derive(Default)]
struct State {
    by_session: HashMap<SessionId, Driver>,
    turns_by_request: HashMap<RequestId, usize>,
}

impl Drivers {
    /// Returns whether the session had no driver, so that the caller must start one.
    pub(super) fn wake(&self, session: SessionId) -> bool {
        match self.0.lock().by_session.entry(session) {
            Entry::Occupied(mut driver) => {
                driver.get_mut().was_woken = true;
                false
            }
            Entry::Vacant(none) => {
                none.insert(Driver::default());
                true
            }
        }
    }

    /// Removes a driver that found no work. Returns `false`, and keeps it, if mail may have come while it was looking.
    pub(super) fn retire(&self, session: SessionId) -> bool {
        let mut state = self.0.lock();
        if let Some(driver) = state.by_session.get_mut(&session)
            && driver.was_woken
        {
            driver.was_woken = false;
            return false;
        }
        state.by_session.remove(&session);
        true
    }

    pub(super) fn begin_turn(&self, turn: &Turn) -> Arc<RunningTurn> {
        let request = turn.scope.request;
        let running = Arc::new(RunningTurn {
            id: turn.id,
            request,
            progress: Mutex::default(),
            cancel: CancellationToken::new(),
        });
        let mut state = self.0.lock();
        state.by_session.entry(turn.session).or_default().turn = Some(running.clone());
        *state.turns_by_request.entry(request).or_default() += 1;
        running
    }

    /// Returns whether the session's turn was the last one that ran for its request.
    pub(super) fn end_turn(&self, session: SessionId) -> bool {
        let mut state = self.0.lock();
        let Some(turn) = state.by_session.get_mut(&session).and_then(|driver| driver.turn.take()) else { return false };
        let count = state.turns_by_request.entry(turn.request).or_insert(1);
        *count -= 1;
        let was_last = *count == 0;
        if was_last {
            state.turns_by_request.remove(&turn.request);
        }
        was_last
    }

    pub(super) fn turn_of(&self, session: SessionId) -> Option<Arc<RunningTurn>> {
        self.0.lock().by_session.get(&session)?.turn.clone()
    }

    pub(super) fn turns(&self) -> Vec<Arc<RunningTurn>> {
        self.0.lock().by_session.values().filter_map(|driver| driver.turn.clone()).collect()
    }

    /// `None` unless this process runs a turn of the session.
    pub fn progress_of(&self, session: SessionId) -> Option<(TurnId, Progress)> {
        self.turn_of(session).map(|turn| (turn.id, turn.progress.lock().clone()))
    }

    pub fn has_turn_for(&self, request: RequestId) -> bool {
        self.0.lock().turns_by_request.contains_key(&request)
    }

    pub fn has_any_turn(&self) -> bool {
        !self.0.lock().turns_by_request.is_empty()
    }
}
