//! A turn: from taking mail to the brain's last word.

use std::sync::Arc;

use creel_core::{Chat, Millis, Outcome, Reply};
use creel_grants::Chain;
use serde::{Deserialize, Serialize};

use super::{BudgetId, EntryId, ExchangeId, Note, RequestId, Session, SessionId, TurnId};

/// What a turn runs under: its authority, its budgets and its request. Mail carries one, and mail with different scopes
/// never shares a turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TurnScope {
    pub chain: Chain,
    pub request: RequestId,
    /// Those beside the request's own.
    pub budgets: Vec<BudgetId>,
    /// How many messages between sessions led here.
    pub hops: u32,
    /// The request's choice of model, for the session that it was sent to.
    pub model: Option<String>,
    /// The chat that the request came from, which gets that session's replies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chat: Option<Chat>,
    /// It is the same in all the scopes of a request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<Box<RequestTrace>>,
}

/// What a request's trace needs, and no process could work out later. It is stored only while traces are on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RequestTrace {
    pub began: Millis,
    /// The caller's W3C `traceparent`.
    pub parent: Option<String>,
}

impl TurnScope {
    pub fn all_budgets(&self) -> impl Iterator<Item = BudgetId> {
        [self.request.budget()].into_iter().chain(self.budgets.iter().copied())
    }

    /// What its chat is told of a failure.
    pub fn failure_notice(&self, cause: &str) -> String {
        creel_grants::chat::failure_notice(&self.chain, self.chat.as_ref(), cause)
    }
}

/// An open turn. Each operation that takes one fails with `Error::Stopped` once it has been ended, by any process.
#[derive(Debug, Clone)]
pub struct Turn {
    pub id: TurnId,
    pub session: SessionId,
    pub scope: Arc<TurnScope>,
    /// The last entry before the turn.
    pub after: EntryId,
    /// The exchange that its reply goes to.
    pub(crate) exchange: Option<ExchangeId>,
    /// Whether another session began that exchange.
    pub(crate) is_exchange_target: bool,
}

impl Turn {
    /// Stands in for a turn when the operator calls a session tool directly. It has no row, and nothing can stop it.
    pub fn detached(session: SessionId, scope: TurnScope) -> Self {
        let scope = Arc::new(scope);
        Self { id: TurnId(0), session, scope, after: EntryId(0), exchange: None, is_exchange_target: false }
    }

    pub fn is_detached(&self) -> bool {
        self.id == TurnId(0)
    }
}

/// What a session's driver should do next.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "it is matched at once, never kept")]
pub enum Work {
    Nothing,
    /// Another process owns this tree, or did.
    Foreign(SessionId),
    Turn {
        session: Session,
        is_for_another_session: bool,
    },
}

#[derive(Debug)]
pub struct BegunTurn {
    pub turn: Turn,
    /// Whether a crash had left it open.
    pub is_resumed: bool,
}

#[derive(Debug, Clone, Default)]
pub struct TurnEnd {
    pub outcome: Outcome,
    /// What the request's chat is sent, if the request went to this very session.
    pub chat_text: Option<String>,
}

/// A brain's reply, and all that commits with it.
#[derive(Debug, Default)]
pub struct NewReply {
    pub reply: Reply,
    /// Its `seen` becomes this reply.
    pub brain_state: Option<BrainState>,
    /// The last reply and the turn's end commit together, so a crash cannot make the brain answer twice.
    pub end: Option<TurnEnd>,
}

/// What a component brain keeps between steps.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BrainState {
    pub plugin: String,
    /// The version of the plugin that wrote it.
    pub digest: String,
    pub request: RequestId,
    /// The brain's own JSON, which the host does not look into.
    pub value: String,
    /// The last entry that the brain knows of.
    pub seen: EntryId,
}

impl Note for BrainState {
    const NAME: &str = "brain";
}
