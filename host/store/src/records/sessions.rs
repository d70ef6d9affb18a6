//! Sessions, and the notes that are kept with them.

use creel_core::{AgentId, Message, Millis, SessionKey, Status, Usage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::SessionId;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub struct Session {
    pub id: SessionId,
    /// What users call its id.
    pub uuid: String,
    pub key: SessionKey,
    pub parent: Option<(SessionId, SessionKey)>,
    /// The root of its tree.
    pub tree: SessionId,
    pub depth: u32,
    pub label: Option<String>,
    /// The model that the user chose for it.
    pub model: Option<String>,
    pub status: Status,
    pub usage: Usage,
    pub created_at: Millis,
    pub active_at: Millis,
    pub archived: bool,
    /// Why a part of its row could not be read. Such a session is listed, and takes no turn.
    pub damage: Option<String>,
    /// The status that it takes once no work is left.
    pub(crate) outcome: Status,
}

impl Session {
    /// How a session that has had no message would stand. It has no row.
    pub fn blank(key: SessionKey) -> Self {
        Self {
            id: SessionId(0),
            uuid: String::new(),
            key,
            parent: None,
            tree: SessionId(0),
            depth: 0,
            label: None,
            model: None,
            status: Status::Idle,
            usage: Usage::default(),
            created_at: 0,
            active_at: 0,
            archived: false,
            damage: None,
            outcome: Status::Idle,
        }
    }

    pub fn is_child_of(&self, id: SessionId) -> bool {
        self.parent.as_ref().is_some_and(|(parent, _)| *parent == id)
    }

    pub fn reference(&self) -> SessionRef {
        SessionRef { key: self.key.clone(), uuid: self.uuid.clone() }
    }
}

/// The current session for a key, as the caller found it, or one that is to be made. If the key has come to mean another
/// session since, the operation fails with [`Error::Conflict`].
#[derive(Debug, Clone)]
pub struct SessionRef {
    pub key: SessionKey,
    pub uuid: String,
}

/// A session from another host.
pub struct ImportedSession {
    pub session: SessionRef,
    pub label: Option<String>,
    /// It is archived in any case if its key has a session here.
    pub archived: bool,
    pub past: Vec<(Millis, Message)>,
}

/// Which sessions to list.
#[derive(Debug, Clone, Default)]
pub struct SessionFilter {
    pub agent: Option<AgentId>,
    pub label: Option<String>,
    pub archived_too: bool,
}

/// What the sessions of a page or a search must have.
#[derive(Debug, Clone, Default)]
pub struct SessionTraits {
    pub agent: Option<AgentId>,
    pub status: Option<Status>,
    /// The earliest time: of a session's last activity, or of an entry that is searched for.
    pub since: Option<Millis>,
    /// The time is before this one.
    pub until: Option<Millis>,
}

/// One page of the most recently active sessions.
#[derive(Debug, Clone)]
pub struct SessionPage {
    pub only: SessionTraits,
    pub roots_only: bool,
    pub archived: bool,
    /// The last activity and the id of the session before the page.
    pub after: Option<(Millis, SessionId)>,
    pub limit: usize,
}

/// How many sessions have each of the live statuses.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LiveCounts {
    pub queued: u64,
    pub running: u64,
    pub waiting: u64,
}

/// How long sessions stay current.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    pub finished_subagent: Millis,
    pub idle: Millis,
    pub total: Millis,
}

/// What came of restoring a session.
#[derive(Debug)]
pub enum Restored {
    /// How many sessions are current again.
    Sessions(usize),
    /// This current session has its key.
    KeyTaken(Session),
    /// Its parent must be restored first.
    ParentArchived(Session),
}

/// What ends the things that a turn has left running, such as a program in the background.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cutoff {
    Stopped,
    TimedOut,
    Archived,
    Deleted,
}

/// A value that is kept with a session, one of each type.
pub trait Note: Serialize + DeserializeOwned {
    const NAME: &str;
}

/// A [`Note`] that is ready to be stored.
pub struct NoteValue {
    pub(crate) name: &'static str,
    pub(crate) json: String,
}

impl NoteValue {
    pub fn of<T: Note>(note: &T) -> Result<Self> {
        let json = serde_json::to_string(note).map_err(|error| Error::Database(error.to_string()))?;
        Ok(Self { name: T::NAME, json })
    }
}
