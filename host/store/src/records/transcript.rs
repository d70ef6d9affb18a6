//! What sessions have said and been told, and the journal of it.

use creel_core::{Message, Millis, Status};

use super::{Approval, EntryId, Session, SessionTraits};

#[derive(Debug, Clone)]
pub struct Entry {
    pub id: EntryId,
    pub at: Millis,
    pub message: Message,
}

/// One page of the entries that hold every word of `query`, newest first.
#[derive(Debug, Clone, Default)]
pub struct Search {
    pub query: String,
    pub only: SessionTraits,
    pub before: Option<EntryId>,
    pub limit: usize,
}

/// An entry that a search found.
#[derive(Debug)]
pub struct Hit {
    pub session: Session,
    pub entry: Entry,
}

/// What a search looks at: the words of a message, and the arguments of its calls.
pub fn searchable(message: &Message) -> String {
    let mut text = message.text().into_owned();
    if let Message::Assistant(reply) = message {
        text.extend(reply.calls().flat_map(|call| [" ", &call.arguments]));
    }
    text
}

/// An event of the journal. It was written in the commit that it tells of.
#[derive(Debug)]
pub struct Logged {
    pub id: i64,
    pub at: Millis,
    pub session: Session,
    pub what: Happened,
}

#[derive(Debug)]
pub enum Happened {
    Status(Status),
    Entry(Box<Entry>),
    /// A question was asked or answered. This is how it stands now.
    Approval(Box<Approval>),
}
