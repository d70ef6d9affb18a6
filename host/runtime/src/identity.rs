//! What the gate is told of whoever makes calls.

use std::sync::Arc;

use creel_sandbox::{Claims, Keeper};
use creel_store::{Cutoff, RequestId, Session, SessionId, Standing, Store, Turn, TurnId};
use creel_tools::{Identity, Onlooker};

use crate::Event;
use crate::blocking::block_on;
use crate::subscribers::Subscribers;

/// A session in one of its turns. `brain` is the component that makes its calls.
pub(crate) fn of_turn(
    store: &Store,
    subscribers: &Arc<Subscribers>,
    session: &Session,
    turn: &Turn,
    brain: Option<&str>,
    keeper: Arc<Keeper>,
) -> Identity {
    let onlooker = TurnOnlooker {
        store: store.clone(),
        subscribers: subscribers.clone(),
        session: session.id,
        session_key: session.key.to_string(),
        turn: turn.id,
        request: turn.scope.request,
    };
    Identity {
        brain: brain.map(String::from),
        onlooker: Some(Arc::new(onlooker)),
        ..of_session(store, session, keeper)
    }
}

/// A session outside any turn, where it calls only session tools.
pub(crate) fn of_session(store: &Store, session: &Session, keeper: Arc<Keeper>) -> Identity {
    Identity {
        session_key: Some(session.key.to_string()),
        brain: None,
        scratch_name: session.uuid.clone(),
        claims: claims_on(store, Some(session.id)),
        onlooker: None,
        keeper: Some(keeper),
        approved: Vec::new(),
    }
}

pub(crate) fn of_direct_caller(
    store: &Store,
    subscribers: &Arc<Subscribers>,
    scratch_name: &str,
    keeper: Keeper,
) -> Identity {
    Identity {
        session_key: None,
        brain: None,
        scratch_name: scratch_name.into(),
        claims: claims_on(store, None),
        onlooker: Some(Arc::new(DirectOnlooker(subscribers.clone()))),
        keeper: Some(Arc::new(keeper)),
        approved: Vec::new(),
    }
}

/// The claims that bind `session`, or a caller that is none.
pub fn claims_on(store: &Store, session: Option<SessionId>) -> Claims {
    let store = store.clone();
    Arc::new(move |test| {
        let holder = store.claim_holder(session, test).map_err(|error| error.to_string())?;
        Ok(holder.map(|run| run.report.session_key))
    })
}

/// For the programs that one turn starts. They may outlive it.
struct TurnOnlooker {
    store: Store,
    subscribers: Arc<Subscribers>,
    session: SessionId,
    session_key: String,
    turn: TurnId,
    request: RequestId,
}

impl Onlooker for TurnOnlooker {
    fn stop_cause(&self) -> Option<String> {
        let cause = block_on(async {
            if let Some(cutoff) = self.store.cutoff_since(self.session, self.turn).await? {
                return Ok(Some(cause_of(cutoff)));
            }
            let is_over = self.store.has_outlived_a_grant(self.session, self.turn, self.request).await?;
            creel_store::Result::Ok(is_over.then_some("the program was stopped, because an approved access has ended"))
        });
        match cause {
            Ok(cause) => cause.map(String::from),
            // While the lease lasts, no other node has the session, and nobody can have stopped it.
            Err(creel_store::Error::Unavailable(_)) if self.store.standing() != Standing::CutOff => None,
            Err(error) => Some(format!("the program was stopped, because its session cannot be read: {error}")),
        }
    }

    fn show_output(&self, text: &str) {
        let event = || Event::Output { session_key: self.session_key.clone(), text: text.into() };
        self.subscribers.emit_in(self.request, self.session, event);
    }
}

/// A direct caller is no session, so only dropping it stops its programs.
struct DirectOnlooker(Arc<Subscribers>);

impl Onlooker for DirectOnlooker {
    fn stop_cause(&self) -> Option<String> {
        None
    }

    fn show_output(&self, text: &str) {
        self.0.emit(|| Event::Output { session_key: String::new(), text: text.into() });
    }
}

/// Why a program was ended, as its status and the audit log say it.
pub(crate) fn cause_of(cutoff: Cutoff) -> &'static str {
    match cutoff {
        Cutoff::Stopped => "the program was stopped with its session",
        Cutoff::TimedOut => "the program was stopped at its session's time limit",
        Cutoff::Archived => "the program was stopped, because its session was archived",
        Cutoff::Deleted => "the program was stopped, because its session was deleted",
    }
}
