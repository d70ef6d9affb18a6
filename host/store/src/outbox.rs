//! Messages on their way to a chat, and the threads that subagents are bound to.
//!
//! A reply is queued in the commit that ends its turn, and removed only once the service has taken all of it.

use creel_core::{Channel, Chat, Millis};
use rusqlite::Row;

use crate::damage::{self, unless_damaged};
use crate::db::{Json, json};
use crate::{Db, Error, Result, Session, SessionId, Tx};

#[derive(Debug, Clone)]
pub struct Outgoing {
    pub id: i64,
    /// The same at every try, for services that can drop a repeat.
    pub nonce: String,
    pub chat: Chat,
    /// The subagent in whose thread it belongs.
    pub bound: Option<SessionId>,
    pub text: String,
    pub parts_sent: usize,
    pub queued_at: Millis,
    /// Why the service refused it for good.
    pub refusal: Option<String>,
}

fn outgoing(row: &Row<'_>) -> rusqlite::Result<Outgoing> {
    Ok(Outgoing {
        id: row.get("id")?,
        nonce: row.get("nonce")?,
        chat: json(row, "chat")?,
        bound: row.get("bound")?,
        text: row.get("text")?,
        parts_sent: row.get("parts_sent")?,
        queued_at: row.get("queued_at")?,
        refusal: row.get("refusal")?,
    })
}

/// Messages to one chat go out in order and at one pace, whatever their thread.
fn lane(chat: &Chat) -> String {
    Chat { thread: None, ..chat.clone() }.address()
}

impl Db<'_> {
    /// The oldest waiting message of each of an account's chats.
    pub fn outbox_heads(&self, channel: Channel, account: &str) -> Result<Vec<Outgoing>> {
        let sql = "SELECT * FROM outbox WHERE id IN (
                       SELECT min(id) FROM outbox WHERE refusal IS NULL AND lane > ?1 || ':' AND lane < ?1 || ';' GROUP BY lane)";
        self.all(sql, [format!("{channel}:{account}")], outgoing)
    }

    /// Everything that is waiting or was refused and is not damaged, oldest first.
    pub fn outbox(&self) -> Result<Vec<Outgoing>> {
        self.all_sound("SELECT * FROM outbox ORDER BY id", (), outgoing)
    }

    /// The id of each message that cannot be read, and why.
    pub fn damaged_outgoing(&self) -> Result<Vec<(i64, Error)>> {
        let messages = self.all("SELECT * FROM outbox ORDER BY id", (), |row| {
            let Some(cause) = outgoing(row).err().as_ref().and_then(damage::cause) else { return Ok(None) };
            Ok(Some((row.get("id")?, Error::Damaged(cause))))
        })?;
        Ok(messages.into_iter().flatten().collect())
    }

    /// How many messages are waiting, for one chat or for all.
    pub fn outbox_length(&self, chat: Option<&Chat>) -> Result<u64> {
        let sql = "SELECT count(*) FROM outbox WHERE refusal IS NULL AND (?1 IS NULL OR lane = ?1)";
        self.one(sql, [chat.map(lane)], |row| row.get(0))
    }

    /// The subagent that is bound to this thread, unless it has been archived.
    pub fn bound_to(&self, chat: &Chat) -> Result<Option<Session>> {
        let found = self.maybe("SELECT session FROM threads WHERE address = ?", [chat.address()], |row| row.get(0))?;
        Ok(found.map(|id| self.session(id)).transpose()?.filter(|session| !session.archived))
    }

    /// A bound subagent's chat. Its thread is `None` until one is open, and `has_threads` false if none can be.
    pub fn thread_of(&self, session: SessionId) -> Result<Option<Chat>> {
        unless_damaged(self.maybe("SELECT chat FROM threads WHERE session = ?", [session], |row| json(row, "chat")))
    }
}

impl Tx<'_> {
    pub fn enqueue(&mut self, chat: &Chat, bound: Option<SessionId>, text: &str) -> Result {
        let sql = "INSERT INTO outbox (nonce, lane, chat, bound, text, queued_at) VALUES (?, ?, ?, ?, ?, ?)";
        let nonce = uuid::Uuid::new_v4().simple().to_string();
        self.execute(sql, (&nonce[..20], lane(chat), Json(chat), bound, text, self.now))?;
        self.changes.logged = true;
        Ok(())
    }

    pub fn reword_outgoing(&mut self, id: i64, text: &str) -> Result {
        self.execute("UPDATE outbox SET text = ? WHERE id = ?", (text, id)).map(drop)
    }

    pub fn mark_parts_sent(&mut self, id: i64, parts: usize) -> Result {
        self.execute("UPDATE outbox SET parts_sent = ? WHERE id = ?", (parts, id)).map(drop)
    }

    /// Removes a message that was sent, or sets it aside with the service's reason.
    pub fn settle_outgoing(&mut self, id: i64, refusal: Option<&str>) -> Result {
        match refusal {
            Some(refusal) => self.execute("UPDATE outbox SET refusal = ? WHERE id = ?", (refusal, id)).map(drop),
            None => self.execute("DELETE FROM outbox WHERE id = ?", [id]).map(drop),
        }
    }

    /// Queues every refused message again, or drops them all. Returns how many there were.
    pub fn settle_refused(&mut self, retry: bool) -> Result<usize> {
        if retry {
            self.execute("UPDATE outbox SET refusal = NULL WHERE refusal IS NOT NULL", ())
        } else {
            self.execute("DELETE FROM outbox WHERE refusal IS NOT NULL", ())
        }
    }

    /// Binds a subagent to `chat`'s thread, or with none to a thread that is still to be opened there.
    pub fn bind_thread(&mut self, session: SessionId, chat: &Chat) -> Result {
        let address = chat.thread.is_some().then(|| chat.address());
        let sql = "INSERT OR REPLACE INTO threads SELECT id, ?, ? FROM sessions WHERE id = ?";
        self.execute(sql, (Json(chat), address, session)).map(drop)
    }

    pub(crate) fn unbind_thread(&mut self, session: SessionId) -> Result {
        self.execute("DELETE FROM threads WHERE session = ?", [session]).map(drop)
    }
}
