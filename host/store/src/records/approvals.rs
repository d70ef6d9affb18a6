//! Questions to an owner.

use creel_core::{Chat, Millis};
use creel_grants::Refusal;
use creel_grants::approvals::{Answer, Question};

use super::SessionId;

#[derive(Debug, Clone)]
pub struct Approval {
    /// What an owner answers it by.
    pub id: String,
    pub session: SessionId,
    /// The key of the session that its request was sent to.
    pub requested_of: String,
    pub question: Question,
    pub expires_at: Millis,
    pub answer: Option<Answer>,
}

pub struct NewApproval {
    pub question: Question,
    pub timeout: Millis,
    /// Where it is sent.
    pub chats: Vec<Chat>,
}

/// What came of asking. Unless it is refused, the turn is paused until it takes the answer.
#[derive(Debug)]
pub enum Asked {
    New(Approval),
    /// The turn had asked this before a crash.
    Again(Approval),
    Refused(Refusal),
}

#[derive(Debug)]
pub enum NotAnswered {
    Unknown,
    /// Another answer came first, or its time is up.
    Answered(Answer),
    /// Its turn has ended, or has gone on without it.
    Withdrawn,
}
