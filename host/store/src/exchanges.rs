//! `sessions_send`: a message, its reply, and a bounded ping-pong after it.

use creel_core::{Announce, Message, Sender};

use crate::db::{Json, json};
use crate::mail::{Marks, mail};
use crate::{Db, Error, Outcome, Result, RunId, Session, SessionId, Stack, Turn, Tx};

pub(crate) const REPLY_SKIP: &str = "REPLY_SKIP";

/// How the answer to a send will come.
#[derive(Debug, Clone, Copy)]
pub enum Pending {
    Reply(i64),
    /// A parent's message to a finished child starts a run, whose announce is the answer.
    Announce(RunId),
}

/// An answer that the sender took as its tool's result, so it does not also come as mail.
#[derive(Debug)]
pub enum Waited {
    Reply(std::result::Result<String, String>),
    Announce(Box<Announce>),
}

impl Db<'_> {
    /// Whether `target` is, or is waiting for, `sender`, so that waiting for it could never end.
    pub fn would_deadlock(&self, sender: SessionId, target: SessionId) -> Result<bool> {
        let (lineage, mut next) = (self.lineage(sender)?, target);
        // Waits form no cycle, because each is checked here before it begins.
        while next != sender {
            match self.maybe("SELECT waits_on FROM turns WHERE session = ?", [next], |row| row.get(0))?.flatten() {
                Some(on) if on == next => return Ok(lineage.contains(&next)),
                Some(on) => next = on,
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    pub fn has_answer(&self, sender: SessionId, pending: Pending) -> Result<bool> {
        self.exists("SELECT 1 FROM mail WHERE session = ? AND (exchange = ? OR run = ?)", pending.params(sender))
    }
}

impl Pending {
    fn params(self, sender: SessionId) -> (SessionId, Option<i64>, Option<RunId>) {
        match self {
            Self::Reply(exchange) => (sender, Some(exchange), None),
            Self::Announce(run) => (sender, None, Some(run)),
        }
    }
}

impl Tx<'_> {
    /// `stack` is what the target's turn runs under. `max_replies` bounds the turns that follow the target's first.
    pub fn send(
        &mut self,
        turn: &Turn,
        target: &Session,
        stack: &Stack,
        text: &str,
        max_replies: u32,
    ) -> Result<Pending> {
        self.check_open(turn)?;
        let message = Message::from(Sender::Session(self.session(turn.session)?.key), text);
        let is_parent = target.parent.as_ref().is_some_and(|(parent, _)| *parent == turn.session);
        if let Some(run) = self.revive(target, stack, &message, is_parent.then_some(turn))?.filter(|_| is_parent) {
            self.deliver(target.id, stack, &message, Marks::default())?;
            return Ok(Pending::Announce(run));
        }
        let exchange = self.insert(
            "INSERT INTO exchanges (request, sender, target, sender_stack, target_stack, max_replies) VALUES (?, ?, ?, ?, ?, ?)",
            (stack.request, turn.session, target.id, Json(&turn.stack), Json(stack), max_replies),
        )?;
        self.deliver(target.id, stack, &message, Marks { exchange: Some(exchange), aside: true, ..Marks::default() })?;
        Ok(Pending::Reply(exchange))
    }

    /// Takes the answer out of the sender's mailbox, if it has come. That ends the exchange.
    pub fn take_answer(&mut self, turn: &Turn, pending: Pending) -> Result<Option<Waited>> {
        let sql = "DELETE FROM mail WHERE session = ? AND (exchange = ? OR run = ?) RETURNING *";
        let Some(answer) = self.all(sql, pending.params(turn.session), mail)?.pop() else { return Ok(None) };
        self.execute("DELETE FROM exchanges WHERE id = ?", [answer.exchange])?;
        self.touched.push(turn.session);
        Ok(match answer.message {
            Message::Announce(announce) => Some(Waited::Announce(Box::new(announce))),
            Message::User { text, sender: Sender::Host, .. } => Some(Waited::Reply(Err(text))),
            Message::User { text, .. } => Some(Waited::Reply(Ok(text))),
            _ => None,
        })
    }

    /// Passes the end of `speaker`'s turn to the other side, or closes the exchange.
    pub(crate) fn answer(&mut self, id: i64, speaker: SessionId, outcome: &Outcome) -> Result {
        let sql = "SELECT *, iif(sender = ?1, target, sender) AS listener, iif(sender = ?1, target_stack, sender_stack) AS stack
                   FROM exchanges WHERE id = ?2";
        let found = self.maybe(sql, (speaker, id), |row| {
            Ok((
                row.get("sender")?,
                row.get("listener")?,
                json::<Stack>(row, "stack")?,
                row.get::<_, u32>("replies")?,
                row.get::<_, u32>("max_replies")?,
            ))
        });
        if let Err(Error::Damaged(cause)) = &found {
            let sql = "DELETE FROM exchanges WHERE id = ? RETURNING sender, request";
            let (sender, request) = self.one(sql, [id], |row| row.try_into())?;
            self.touched.push(sender);
            return self.fail_request(request, cause);
        }
        let Some((sender, listener, mut stack, replies, max_replies)) = found? else { return Ok(()) };
        let awaited = replies == 0
            && self.exists("SELECT 1 FROM turns WHERE session = ? AND waits_on = ?", (listener, speaker))?;
        let news = outcome.news().filter(|reply| reply.trim() != REPLY_SKIP);
        let goes_on = news.is_some() && outcome.error.is_none() && replies + 1 < max_replies;
        let key = self.session(speaker)?.key;
        let message = match (&outcome.error, news) {
            (Some(error), _) if replies == 0 => {
                Some(Message::from(Sender::Host, format!("{key} gave no reply: {error}")))
            }
            (None, Some(text)) if goes_on => Some(Message::from(Sender::ReplyFrom(key), text)),
            (None, news) if news.is_some() || awaited => {
                Some(Message::from(Sender::Session(key), outcome.reply.clone()))
            }
            _ => None,
        };
        let listener = self.session(listener)?;
        let message = message.filter(|_| !listener.archived);
        if let Some(message) = &message {
            stack.hops += replies + 1;
            self.revive(&listener, &stack, message, None)?;
            self.deliver(
                listener.id,
                &stack,
                message,
                Marks { exchange: Some(id), aside: listener.id != sender, ..Marks::default() },
            )?;
        }
        let sql = if goes_on && message.is_some() {
            "UPDATE exchanges SET replies = replies + 1 WHERE id = ?"
        } else {
            "DELETE FROM exchanges WHERE id = ?"
        };
        self.execute(sql, [id])?;
        self.touched.push(sender);
        Ok(())
    }
}
