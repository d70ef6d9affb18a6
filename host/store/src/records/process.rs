//! How one process stands to the store.

use super::{RequestId, Run, Session, SessionId, TurnId};

/// What a process may do with a home.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Role {
    /// It runs turns, and takes over those of a process that has died.
    #[default]
    Drive,
    /// It changes rows, and leaves the work that follows to a process that drives.
    Edit,
    /// It only reads, apart from filling the search index. The store is neither made nor upgraded, and may be read-only.
    Look,
}

/// What a commit means for the process that made it.
#[derive(Debug, Clone, Default)]
pub struct Changes {
    /// The tag of a request that was posted, with its id and its session.
    pub tagged: Option<(u64, RequestId, SessionId)>,
    /// Sessions with work to take.
    pub woken: Vec<SessionId>,
    /// Turns that were ended from outside.
    pub stopped: Vec<(SessionId, TurnId)>,
    /// Sessions whose status changed.
    pub statuses: Vec<Session>,
    /// Runs that ended and report to the user instead of a parent.
    pub delivered: Vec<Run>,
    /// The uuids of the sessions that were archived.
    pub archived: Vec<String>,
    /// Whether a reader has something new to see: in the journal, the outbox, a mailbox or the archive.
    pub logged: bool,
}
