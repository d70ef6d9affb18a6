//! A turn: from taking mail to the brain's last word.

use creel_core::{Chat, Message, Millis, Status};
use rusqlite::Row;
use serde_json::Value;

use crate::db::{Json, json};
use crate::mail::mail;
use crate::{ChildSpec, Db, Entry, EntryId, Error, Result, Session, SessionId, Stack, Tx};

/// A reply that is no news: it does not replace what was said before.
pub const NO_REPLY: &str = "NO_REPLY";
const HEARTBEAT_OK: &str = "HEARTBEAT_OK";
/// How much may stand beside `HEARTBEAT_OK` in a reply that is still no news.
const MAX_ACK_CHARS: usize = 300;

#[derive(Debug, Clone)]
pub struct Turn {
    pub id: i64,
    pub session: SessionId,
    pub stack: Stack,
    /// The last entry before the turn.
    pub after: EntryId,
    pub(crate) exchange: Option<i64>,
    aside: bool,
}

impl Turn {
    /// Stands in for a turn when the operator calls a session tool directly. It has no row, and nothing can stop it.
    pub fn detached(session: SessionId, stack: Stack) -> Self {
        Self { id: 0, session, stack, after: EntryId(0), exchange: None, aside: false }
    }

    pub fn is_detached(&self) -> bool {
        self.id == 0
    }
}

fn turn(row: &Row<'_>) -> rusqlite::Result<Turn> {
    Ok(Turn {
        id: row.get("id")?,
        session: row.get("session")?,
        stack: json(row, "stack")?,
        after: row.get("after")?,
        exchange: row.get("exchange")?,
        aside: row.get("aside")?,
    })
}

/// What a session's driver should do next.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "it is matched at once, never kept")]
pub enum Work {
    Nothing,
    /// Another process owns this tree, or did.
    Foreign(SessionId),
    Turn {
        session: Session,
        from_another_session: bool,
    },
}

/// How a turn ended.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    pub reply: String,
    pub data: Option<Value>,
    pub error: Option<String>,
}

impl Outcome {
    pub fn failed(error: impl ToString) -> Self {
        Self { error: Some(error.to_string()), ..Self::default() }
    }

    /// The reply, unless it says nothing.
    pub fn news(&self) -> Option<&str> {
        Some(self.reply.as_str()).filter(|reply| !matches!(reply.trim(), "" | NO_REPLY))
    }
}

fn is_heartbeat_ack(reply: &str) -> bool {
    let bare = reply.trim_matches(|c: char| c.is_whitespace() || "*_`.!".contains(c));
    let rest = bare.strip_prefix(HEARTBEAT_OK).or(bare.strip_suffix(HEARTBEAT_OK));
    rest.is_some_and(|rest| rest.chars().nth(MAX_ACK_CHARS).is_none())
}

impl Db<'_> {
    pub fn open_turn(&self, session: SessionId) -> Result<Option<Turn>> {
        self.maybe("SELECT * FROM turns WHERE session = ?", [session], turn)
    }

    pub fn is_open(&self, turn_id: i64) -> Result<bool> {
        self.exists("SELECT 1 FROM turns WHERE id = ?", [turn_id])
    }

    /// Fences a turn that was stopped, by this process or another, from writing anything more.
    pub fn check_open(&self, turn: &Turn) -> Result {
        if turn.is_detached() || self.is_open(turn.id)? { Ok(()) } else { Err(Error::Stopped) }
    }

    /// Whether the turn's request was sent to its session, and did not come down the tree.
    fn was_asked(&self, turn: &Turn) -> Result<bool> {
        self.exists("SELECT 1 FROM budgets WHERE id = ? AND session = ?", (turn.stack.request, turn.session))
    }

    pub fn work(&self, id: SessionId) -> Result<Work> {
        let sql = "SELECT exchange IS NOT NULL FROM turns WHERE session = ?1
                   UNION ALL SELECT * FROM (SELECT exchange IS NOT NULL FROM mail WHERE session = ?1 ORDER BY id LIMIT 1)";
        let Some(from_another_session) = self.maybe(sql, [id], |row| row.get(0))? else { return Ok(Work::Nothing) };
        let session = self.session(id)?;
        if !self.owns(session.tree)? {
            return Ok(Work::Foreign(session.tree));
        }
        if let Some(damage) = session.damage {
            return Err(Error::Damaged(damage));
        }
        Ok(if self.is_held(id)? { Work::Nothing } else { Work::Turn { session, from_another_session } })
    }

    /// This process's sessions that are past their deadline.
    pub fn overdue(&self, now: Millis) -> Result<Vec<SessionId>> {
        let sql = "SELECT s.id FROM sessions s JOIN sessions root ON root.id = s.tree WHERE s.deadline <= ? AND +root.owner = ? ORDER BY s.deadline";
        self.column(sql, (now, &self.owner.id))
    }
}

impl Tx<'_> {
    pub fn is_overdue(&self, id: SessionId) -> Result<bool> {
        self.exists("SELECT 1 FROM sessions WHERE id = ? AND deadline <= ?", (id, self.now))
    }

    /// Takes the oldest mail, and all with the same stack, into the transcript; or returns the turn that a crash left
    /// open, with `true`. `root_timeout` is for a session that is not a subagent.
    pub fn begin_turn(&mut self, id: SessionId, root_timeout: Millis) -> Result<Option<(Turn, bool)>> {
        let Work::Turn { session, .. } = self.work(id)? else { return Ok(None) };
        let resumed = self.execute("UPDATE turns SET waits_on = NULL WHERE session = ?", [id])? > 0;
        if !resumed {
            let first = self.one("SELECT * FROM mail WHERE session = ? ORDER BY id", [id], mail)?;
            let sql = "INSERT INTO turns (session, request, stack, exchange, aside, after)
                       SELECT session, request, stack, exchange, aside,
                           (SELECT coalesce(max(id), 0) FROM entries WHERE session = mail.session)
                       FROM mail WHERE id = ?";
            self.execute(sql, [first.id])?;
            // A message that expects a reply has a turn to itself, so that the reply is to it alone.
            let sql = "SELECT * FROM mail WHERE session = ?1 AND exchange IS NULL AND stack = (SELECT stack FROM mail WHERE id = ?2) ORDER BY id";
            let batch = if first.exchange.is_some() { vec![first] } else { self.all(sql, (id, first.id), mail)? };
            self.take(id, batch)?;
        }
        if session.parent.is_none() {
            self.execute("UPDATE sessions SET deadline = ? WHERE id = ?", (self.now + root_timeout, id))?;
        } else if self.execute(
            "UPDATE runs SET started_at = ? WHERE session = ? AND ended_at IS NULL AND started_at IS NULL",
            (self.now, id),
        )? > 0
        {
            let timeout = self.note::<ChildSpec>(id)?.and_then(|spec| spec.timeout);
            self.execute(
                "UPDATE sessions SET deadline = ? WHERE id = ?",
                (timeout.map(|timeout| self.now + timeout), id),
            )?;
        }
        self.touched.push(id);
        Ok(self.open_turn(id)?.map(|turn| (turn, resumed)))
    }

    pub fn append(&mut self, turn: &Turn, message: Message) -> Result<Entry> {
        self.check_open(turn)?;
        if let Message::Assistant(reply) = &message {
            self.add_usage(turn, reply.usage)?;
        }
        self.add_entry(turn.session, message)
    }

    /// Marks the turn as waiting for a session, or for its children if that is its own. A root's clock stands still.
    pub fn pause(&mut self, turn: &Turn, on: SessionId) -> Result {
        let sql = "UPDATE turns SET waits_on = ?, time_left = (SELECT deadline - ? FROM sessions WHERE id = session)
                   WHERE id = ?";
        if self.execute(sql, (on, self.now, turn.id))? > 0 {
            self.execute("UPDATE sessions SET deadline = NULL WHERE id = ? AND parent IS NULL", [turn.session])?;
        }
        self.touched.push(turn.session);
        self.check_open(turn)
    }

    pub fn unpause(&mut self, turn: &Turn) -> Result {
        let sql = "UPDATE sessions SET deadline = ? + time_left FROM turns
                   WHERE turns.id = ? AND sessions.id = session AND parent IS NULL";
        self.execute(sql, (self.now, turn.id))?;
        self.execute("UPDATE turns SET waits_on = NULL WHERE id = ?", [turn.id])?;
        self.touched.push(turn.session);
        self.check_open(turn)
    }

    pub fn end_turn(&mut self, turn: &Turn, outcome: &Outcome) -> Result {
        self.check_open(turn)?;
        let (id, status) = (turn.session, if outcome.error.is_some() { Status::Failed } else { Status::Completed });
        if outcome.error.is_some() {
            self.close_calls(id)?;
        }
        self.execute("DELETE FROM turns WHERE id = ?", [turn.id])?;
        self.execute("UPDATE sessions SET deadline = NULL WHERE id = ? AND parent IS NULL", [id])?;
        // What a subagent tells a third party in passing is not the result of its task.
        let news = outcome.news().filter(|reply| reply.trim() != crate::exchanges::REPLY_SKIP);
        let chat = turn.stack.chat.as_ref();
        let in_its_thread = chat.is_some() && self.thread_of(id)?.map(|own| own.address()) == chat.map(Chat::address);
        let aside = (turn.aside || (in_its_thread && self.was_asked(turn)?))
            && self.live_run(id)?.is_some_and(|run| run.waiter.is_some());
        if !aside {
            self.execute("UPDATE sessions SET outcome = ? WHERE id = ?", (status.as_str(), id))?;
            let sql = "UPDATE runs SET reply = coalesce(?, reply), data = coalesce(?, data), error = ? WHERE session = ? AND ended_at IS NULL";
            self.execute(sql, (news, outcome.data.as_ref().map(Json), &outcome.error, id))?;
        }
        let sql = "UPDATE requests SET status = ?, reply = coalesce(?, reply), error = ? WHERE id = (SELECT id FROM budgets WHERE id = ? AND session = ?)";
        let was_asked = self.execute(sql, (status.as_str(), news, &outcome.error, turn.stack.request, id))? > 0;
        if let Some(chat) = chat.filter(|_| was_asked) {
            let key = self.session(id)?.key;
            let is_a_job = key.kind() == "cron" || key.name() == creel_core::config::HEARTBEAT;
            let said = news.filter(|reply| !(is_a_job && is_heartbeat_ack(reply))).map(String::from);
            let failure = outcome.error.as_ref().map(|error| turn.stack.apology(error));
            // A reply that was cut off has both.
            let texts: Vec<String> = said.into_iter().chain(failure).collect();
            if !texts.is_empty() {
                self.enqueue(chat, None, &texts.join("\n\n"))?;
            }
        }
        turn.exchange.map_or(Ok(()), |exchange| self.answer(exchange, id, outcome))?;
        self.touched.push(id);
        Ok(())
    }
}
