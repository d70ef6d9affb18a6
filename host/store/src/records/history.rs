//! The past as a reader is shown it: parts of a transcript, how turns ended, whole trees, and what was spent.

use creel_core::{Message, Millis, Status, Usage};

use super::{EndingId, Entry, EntryId, RequestId, SessionId, TurnId, TurnScope};

/// How a turn ended, or that a message was dropped before it had one.
#[derive(Debug, Clone, PartialEq)]
pub struct Ending {
    pub id: EndingId,
    /// Whether there was a turn.
    pub has_run: bool,
    /// The turn's first entry.
    pub opening: EntryId,
    /// The turn's last entry.
    pub closing: EntryId,
    pub at: Millis,
    pub status: Status,
    pub error: Option<String>,
    /// What it ran under, or would have. It is not kept for a turn that completed.
    pub scope: Option<TurnScope>,
    /// What the model had written of a reply that is not in the transcript.
    pub unfinished: Option<String>,
}

/// Which steps of a transcript to read. A step is a message, with the results of its calls.
#[derive(Debug, Clone, Copy)]
pub enum Window {
    Latest,
    Before(EntryId),
    /// It begins with the step that holds this entry.
    From(EntryId),
}

/// Whole steps of a transcript, and how the session stood at the same moment.
#[derive(Debug, Default)]
pub struct TranscriptPart {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// Those that close with one of the entries.
    pub endings: Vec<Ending>,
    pub has_earlier: bool,
    /// The step after the part.
    pub next: Option<EntryId>,
    /// The oldest of the messages that wait for a turn, as many as there may be steps.
    pub waiting: Vec<WaitingMessage>,
    pub open_turn: Option<TurnId>,
}

#[derive(Debug, PartialEq)]
pub struct WaitingMessage {
    pub message: Message,
    /// Whether it may join the turn that is under way.
    pub steers: bool,
}

/// One session of a tree, in brief.
#[derive(Debug, Clone, PartialEq)]
pub struct TreeMember {
    pub id: SessionId,
    pub parent: Option<SessionId>,
    pub status: Status,
    pub archived: bool,
    pub usage: Usage,
    /// With the next two, of its latest run. A root has none.
    pub request: Option<RequestId>,
    pub started_at: Option<Millis>,
    pub ended_at: Option<Millis>,
}

/// What one agent spent on one model in a quarter of an hour.
#[derive(Debug, Clone, PartialEq)]
pub struct Spending {
    /// The start of that quarter.
    pub at: Millis,
    pub agent: String,
    /// `None` for what an older store counted without a reply.
    pub model: Option<String>,
    pub usage: Usage,
}
