//! Messages on their way to a chat, and the threads that subagents are bound to.
//!
//! A reply is queued in the commit that ends its turn, and removed only once the service has taken all of it.

use creel_core::{Button, Channel, Chat};

use super::columns::json;
use super::rows;
use super::transaction::{Db, Tx};
use crate::sql::Json;
use crate::{CallResult, ChatMessage, Error, Outgoing, Result, Session, SessionId, unless_damaged};

const NONCE_LENGTH: usize = 20;

/// Messages to one chat go out in order and at one pace, whatever their thread.
fn lane(chat: &Chat) -> String {
    Chat { thread: None, ..chat.clone() }.address()
}

impl Db<'_> {
    pub fn outbox_heads(&self, channel: Channel, account: &str) -> Result<Vec<Outgoing>> {
        // `;` is the character after `:`, so this is every lane that begins with the account's name.
        let sql = "SELECT * FROM outbox WHERE id IN (
                       SELECT min(id) FROM outbox WHERE refusal IS NULL AND lane > ?1 || ':' AND lane < ?1 || ';'
                       GROUP BY lane)
                   ORDER BY id";
        self.all(sql, [format!("{channel}:{account}")], rows::outgoing)
    }

    pub fn outbox(&self) -> Result<Vec<Outgoing>> {
        self.all_sound("SELECT * FROM outbox ORDER BY id", (), rows::outgoing)
    }

    pub fn damaged_outgoing(&self) -> Result<Vec<(i64, Error)>> {
        let messages = self.all("SELECT * FROM outbox ORDER BY id", (), |row| {
            let Err(Error::Damaged(cause)) = rows::outgoing(row) else { return Ok(None) };
            Ok(Some((row.get("id")?, Error::Damaged(cause))))
        })?;
        Ok(messages.into_iter().flatten().collect())
    }

    pub fn outbox_length(&self, chat: Option<&Chat>) -> Result<u64> {
        let sql = "SELECT count(*) FROM outbox WHERE refusal IS NULL AND (?1 IS NULL OR lane = ?1)";
        self.one(sql, [chat.map(lane)], |row| row.get(0))
    }

    pub fn bound_to(&self, chat: &Chat) -> Result<Option<Session>> {
        let sql = "SELECT session FROM threads WHERE address = ?";
        let Some(id) = self.maybe(sql, [chat.address()], |row| row.get(0))? else { return Ok(None) };
        let session = self.session(id)?;
        Ok((!session.archived).then_some(session))
    }

    pub fn thread_of(&self, session: SessionId) -> Result<Option<Chat>> {
        unless_damaged(self.maybe("SELECT chat FROM threads WHERE session = ?", [session], |row| json(row, "chat")))
    }
}

impl Tx<'_> {
    /// `bound` is the subagent in whose thread the message belongs.
    pub(super) fn enqueue(&mut self, chat: &Chat, bound: Option<SessionId>, text: &str) -> Result {
        self.enqueue_with(chat, bound, text, &[])
    }

    pub(super) fn enqueue_with(
        &mut self,
        chat: &Chat,
        bound: Option<SessionId>,
        text: &str,
        buttons: &[Button],
    ) -> Result {
        let sql =
            "INSERT INTO outbox (nonce, lane, chat, bound, text, buttons, queued_at) VALUES (?, ?, ?, ?, ?, ?, ?)";
        let nonce = self.ids.uuid().simple().to_string();
        self.execute(sql, (&nonce[..NONCE_LENGTH], lane(chat), Json(chat), bound, text, Json(buttons), self.now))?;
        self.changes.logged = true;
        Ok(())
    }

    pub fn queue_message(&mut self, message: &ChatMessage, result: Option<CallResult>) -> Result<bool> {
        if self.outbox_length(Some(&message.chat))? >= message.max_waiting {
            return Ok(false);
        }
        self.enqueue(&message.chat, None, &message.text)?;
        self.record_result_if_any(result)?;
        Ok(true)
    }

    pub fn mark_parts_sent(&mut self, id: i64, parts: usize) -> Result {
        self.execute("UPDATE outbox SET parts_sent = ? WHERE id = ?", (parts, id))?;
        Ok(())
    }

    pub fn mark_sent(&mut self, id: i64) -> Result {
        self.execute("DELETE FROM outbox WHERE id = ?", [id])?;
        Ok(())
    }

    pub fn mark_refused(&mut self, id: i64, why: &str) -> Result {
        self.execute("UPDATE outbox SET refusal = ? WHERE id = ?", (why, id))?;
        Ok(())
    }

    pub fn retry_refused(&mut self) -> Result<usize> {
        self.execute("UPDATE outbox SET refusal = NULL WHERE refusal IS NOT NULL", ())
    }

    pub fn drop_refused(&mut self) -> Result<usize> {
        self.execute("DELETE FROM outbox WHERE refusal IS NOT NULL", ())
    }

    pub fn set_thread(&mut self, first: &Outgoing, chat: &Chat) -> Result {
        self.execute("UPDATE outbox SET text = ? WHERE id = ?", (&first.text, first.id))?;
        first.bound.map_or(Ok(()), |child| self.bind_thread(child, chat))
    }

    /// Binds a subagent to `chat`'s thread, or with none to a thread that is still to be opened there.
    pub(super) fn bind_thread(&mut self, session: SessionId, chat: &Chat) -> Result {
        let address = chat.thread.is_some().then(|| chat.address());
        self.execute("DELETE FROM threads WHERE session = ? OR address = ?", (session, &address))?;
        let sql = "INSERT INTO threads SELECT id, ?, ? FROM sessions WHERE id = ?";
        self.execute(sql, (Json(chat), address, session))?;
        Ok(())
    }

    pub(super) fn unbind_thread(&mut self, session: SessionId) -> Result {
        self.execute("DELETE FROM threads WHERE session = ?", [session])?;
        Ok(())
    }
}
