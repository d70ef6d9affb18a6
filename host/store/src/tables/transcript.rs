//! What each session has said and been told, and how far the calls of its last reply have come.

use creel_core::{Message, Millis, Sender};
use serde::{Deserialize, Serialize};

use super::rows;
use super::transaction::{Db, Tx};
use crate::sql::Json;
use crate::{
    BrainState, CallResult, CallState, Entry, EntryId, Note, NoteValue, ReplyCalls, Result, Session, SessionId, Turn,
    unless_damaged,
};

/// Kept only where several calls start at once. Any other call starts with the entry before its result.
#[derive(Serialize, Deserialize)]
struct StartedCalls {
    reply: EntryId,
    /// How many of the reply's calls have started, from its first.
    count: usize,
}

impl Note for StartedCalls {
    const NAME: &str = "calls";
}

impl Db<'_> {
    pub fn transcript(&self, session: SessionId) -> Result<Vec<Entry>> {
        self.all("SELECT * FROM entries WHERE session = ? ORDER BY id", [session], rows::entry_or_notice)
    }

    pub fn entries_after(&self, session: SessionId, after: EntryId) -> Result<Vec<Entry>> {
        self.all("SELECT * FROM entries WHERE session = ? AND id > ? ORDER BY id", (session, after), rows::entry)
    }

    pub fn entries_before(&self, session: SessionId, before: Option<EntryId>, limit: usize) -> Result<Vec<Entry>> {
        let sql = "SELECT * FROM entries WHERE session = ? AND id < ? ORDER BY id DESC LIMIT ?";
        self.all(sql, (session, before.unwrap_or(EntryId(i64::MAX)), limit), rows::entry_or_notice)
    }

    pub fn last_calls(&self, session: SessionId) -> Result<ReplyCalls> {
        let sql = r#"SELECT * FROM entries WHERE session = ? AND message NOT LIKE '{"type":"tool"%'
                     ORDER BY id DESC LIMIT 1"#;
        let Some(Entry { id, message: Message::Assistant(reply), .. }) = self.maybe(sql, [session], rows::entry)?
        else {
            return Ok(ReplyCalls::default());
        };
        let sql = "SELECT count(*) FROM entries WHERE session = ? AND id > ?";
        let done = self.one(sql, (session, id), |row| row.get(0))?;
        let mut calls = ReplyCalls::new(id, reply.calls().cloned(), done, self.started_calls(session, id)?);
        if let Some(next) = calls.calls.get_mut(done)
            && self.has_call_awaiting_approval(session)?
        {
            next.state = CallState::Proposed;
        }
        Ok(calls)
    }

    /// How many of `reply`'s calls were started ahead of the results before them.
    fn started_calls(&self, session: SessionId, reply: EntryId) -> Result<usize> {
        match self.note::<StartedCalls>(session) {
            Ok(note) => Ok(note.filter(|note| note.reply == reply).map_or(0, |note| note.count)),
            // In doubt a call counts as started, so that it is not run twice.
            Err(crate::Error::Damaged(_)) => Ok(usize::MAX),
            Err(error) => Err(error),
        }
    }
}

impl Tx<'_> {
    pub(super) fn add_entry(&mut self, session: SessionId, message: &Message) -> Result<EntryId> {
        let sql = "INSERT INTO entries (session, at, message) VALUES (?, ?, ?)";
        let id = EntryId(self.insert(sql, (session, self.now, Json(message)))?);
        self.log_entry(session, id)?;
        Ok(id)
    }

    /// In a turn it could part a call from its result, and a component brain would take it for a task.
    pub fn add_notice(&mut self, session: SessionId, text: String) -> Result {
        if self.open_turn(session)?.is_none() && self.note::<BrainState>(session)?.is_none() {
            self.add_entry(session, &Message::from(Sender::Host, text))?;
        }
        Ok(())
    }

    /// Gives a session a past, unless it has had a message.
    pub(super) fn seed(&mut self, session: &Session, past: &[(Millis, Message)]) -> Result {
        if session.status.is_live() || self.exists("SELECT 1 FROM entries WHERE session = ? LIMIT 1", [session.id])? {
            return Ok(());
        }
        for (at, message) in past {
            self.execute(
                "INSERT INTO entries (session, at, message) VALUES (?, ?, ?)",
                (session.id, at, Json(message)),
            )?;
        }
        Ok(())
    }

    pub fn start_calls(&mut self, turn: &Turn, reply: EntryId, count: usize) -> Result {
        self.check_open(turn)?;
        // After a crash, some calls of a larger group may run again. The rest of that group have still started.
        let count = count.max(self.started_calls(turn.session, reply)?);
        self.set_note(turn.session, &NoteValue::of(&StartedCalls { reply, count })?)
    }

    /// A detached turn has no reply that the result could follow, so it stores none.
    pub fn record_result(&mut self, CallResult { turn, call_id, tool, output }: CallResult) -> Result {
        self.check_open(&turn)?;
        if !turn.is_detached() {
            self.add_entry(turn.session, &Message::Tool { call_id, name: tool, output })?;
        }
        Ok(())
    }

    pub(super) fn record_result_if_any(&mut self, result: Option<CallResult>) -> Result {
        result.map_or(Ok(()), |result| self.record_result(result))
    }

    /// Gives every open call a result, since providers reject a transcript that lacks one.
    pub(super) fn close_calls(&mut self, session: SessionId) -> Result {
        let calls = unless_damaged(self.last_calls(session).map(Some))?.unwrap_or_default();
        for open in calls.open() {
            let (call_id, name) = (open.call.id.clone(), open.call.name.clone());
            self.add_entry(session, &Message::Tool { call_id, name, output: open.cut_off() })?;
        }
        Ok(())
    }
}
