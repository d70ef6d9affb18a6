//! A request: one message from outside, and all that follows from it.

use creel_core::{Chat, Message, Millis, Status, Usage};
use creel_grants::Chain;
use creel_grants::budget::Ceiling;

use super::{BudgetId, RequestId, RequestTrace, SessionId, SessionRef};

#[derive(Debug, Clone)]
pub struct NewRequest {
    pub session: SessionRef,
    pub message: Message,
    pub ceiling: Ceiling,
    /// With the next five, the scope of its turns.
    pub chain: Chain,
    pub budgets: Vec<BudgetId>,
    pub hops: u32,
    pub model: Option<String>,
    pub chat: Option<Chat>,
    pub trace: Option<Box<RequestTrace>>,
    /// Whether the message may join a turn that is under way.
    pub steers: bool,
    /// An id that no second request may have.
    pub once: Option<String>,
    /// The conversation so far, which counts only if the session has never had a message.
    pub past: Vec<(Millis, Message)>,
    /// How many messages may wait in the session's mailbox.
    pub max_waiting: Option<usize>,
    /// The caller's own number for it. It is not stored, but comes back in the commit's `Changes`.
    pub tag: Option<u64>,
}

impl NewRequest {
    pub fn new(session: SessionRef, message: Message, ceiling: Ceiling, chain: Chain) -> Self {
        Self {
            session,
            message,
            ceiling,
            chain,
            budgets: Vec::new(),
            hops: 0,
            model: None,
            chat: None,
            trace: None,
            steers: false,
            once: None,
            past: Vec::new(),
            max_waiting: None,
            tag: None,
        }
    }
}

/// What came of posting a request. Only `New` has changed anything.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Posted {
    New {
        request: RequestId,
        session: SessionId,
    },
    /// Its `once` id has been seen, with the request that it began then.
    Repeat(Option<RequestId>),
    MailboxFull,
}

#[derive(Debug, Clone)]
pub struct RequestState {
    /// The session that it was sent to.
    pub session: SessionId,
    /// Whether nothing that follows from it is left to do.
    pub is_finished: bool,
    pub has_runs: bool,
    pub status: Status,
    pub reply: String,
    pub error: Option<String>,
    /// Of the whole tree.
    pub usage: Usage,
}
