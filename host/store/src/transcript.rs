//! What each session has said and been told.

use creel_core::{Message, Millis, Sender, ToolCall, ToolOutput};
use rusqlite::Row;

use crate::damage::{Salvage, unless_damaged};
use crate::db::{Json, id, json};
use crate::{Db, Error, Result, Session, SessionId, Tx};

id!(EntryId);

#[derive(Debug, Clone)]
pub struct Entry {
    pub id: EntryId,
    pub at: Millis,
    pub message: Message,
}

fn entry(row: &Row<'_>) -> rusqlite::Result<Entry> {
    Ok(Entry { id: row.get("id")?, at: row.get("at")?, message: json(row, "message")? })
}

/// For a reader, who is told of a damaged entry in its place. A brain never takes one.
pub(crate) fn entry_or_notice(row: &Row<'_>) -> rusqlite::Result<Entry> {
    Ok(Entry { id: row.get("id")?, at: row.get("at")?, message: message_or_notice(row)? })
}

/// The row's `message`, or a notice that holds what is left of it.
pub(crate) fn message_or_notice(row: &Row<'_>) -> rusqlite::Result<Message> {
    let mut salvage = Salvage::new(row);
    if let Some(message) = salvage.json("message")? {
        return Ok(message);
    }
    let error = Error::Damaged(salvage.damage.unwrap_or_default());
    let left = String::from_utf8_lossy(row.get_ref("message")?.as_bytes().unwrap_or_default());
    Ok(Message::from(Sender::Host, format!("{error}. It holds: {left}")))
}

/// The result of a call that a crash or a stop cut off.
pub fn interrupted(may_have_run: bool) -> ToolOutput {
    let mut output = ToolOutput::error(if may_have_run {
        "This call was cut off before it returned. It may or may not have taken effect; check before you repeat it."
    } else {
        "This call was not run, because the turn was cut off."
    });
    output.structured_content = Some(serde_json::json!({ "interrupted": true }));
    output
}

impl Db<'_> {
    /// Every entry, for a reader. Oldest first.
    pub fn transcript(&self, session: SessionId) -> Result<Vec<Entry>> {
        self.all("SELECT * FROM entries WHERE session = ? ORDER BY id", [session], entry_or_notice)
    }

    /// For a brain: it fails if one is damaged. Oldest first.
    pub fn entries(&self, session: SessionId, after: EntryId) -> Result<Vec<Entry>> {
        self.all("SELECT * FROM entries WHERE session = ? AND id > ? ORDER BY id", (session, after), entry)
    }

    /// Up to `limit` entries for a reader, newest first.
    pub fn entries_before(&self, session: SessionId, before: Option<EntryId>, limit: usize) -> Result<Vec<Entry>> {
        let before = before.unwrap_or(EntryId(i64::MAX));
        self.all(
            "SELECT * FROM entries WHERE session = ? AND id < ? ORDER BY id DESC LIMIT ?",
            (session, before, limit),
            entry_or_notice,
        )
    }

    /// The last reply, and its calls that have no result yet. Calls run in order, so only the first can have begun.
    pub fn unanswered(&self, session: SessionId) -> Result<(EntryId, Vec<ToolCall>)> {
        let last = self.maybe(
            "SELECT * FROM entries WHERE session = ? AND message NOT LIKE '{\"type\":\"tool\"%' ORDER BY id DESC",
            [session],
            entry,
        )?;
        let Some(Entry { id, message: Message::Assistant(reply), .. }) = last else { return Ok(Default::default()) };
        let answered =
            self.one("SELECT count(*) FROM entries WHERE session = ? AND id > ?", (session, id), |row| row.get(0))?;
        Ok((id, reply.calls().skip(answered).cloned().collect()))
    }
}

impl Tx<'_> {
    pub(crate) fn add_entry(&mut self, session: SessionId, message: Message) -> Result<Entry> {
        let id = self.insert(
            "INSERT INTO entries (session, at, message) VALUES (?, ?, ?)",
            (session, self.now, Json(&message)),
        )?;
        self.log(session, None, Some(EntryId(id)))?;
        Ok(Entry { id: EntryId(id), at: self.now, message })
    }

    /// Gives a session that has never had a message a past, and returns whether it did.
    pub fn seed(&mut self, session: &Session, past: &[(Millis, Message)]) -> Result<bool> {
        if session.status.is_live() || self.exists("SELECT 1 FROM entries WHERE session = ?", [session.id])? {
            return Ok(false);
        }
        let sql = "INSERT INTO entries (session, at, message) VALUES (?, ?, ?)";
        past.iter().try_for_each(|(at, message)| self.execute(sql, (session.id, at, Json(message))).map(drop))?;
        Ok(true)
    }

    /// Gives every open call a result, since providers reject a transcript that lacks one.
    pub(crate) fn close_calls(&mut self, session: SessionId) -> Result {
        let (_, calls) = unless_damaged(self.unanswered(session).map(Some))?.unwrap_or_default();
        for (index, call) in calls.into_iter().enumerate() {
            self.add_entry(
                session,
                Message::Tool { call_id: call.id, name: call.name, output: interrupted(index == 0) },
            )?;
        }
        Ok(())
    }
}
