//! `sessions_send`: a message, its reply, and a bounded ping-pong after it.

use creel_core::routing::{Exchange, Relay};
use creel_core::{Message, Outcome, Sender};

use super::mail::Handling;
use super::rows;
use super::transaction::{Db, Tx};
use crate::sql::Json;
use crate::{
    Answer, CallResult, Error, ExchangeId, MailId, NewSend, NotSent, Pending, Result, SessionId, Turn, TurnScope,
};

/// An exchange, seen from the side that has just spoken.
struct Row {
    /// The session that began it.
    sender: SessionId,
    listener: SessionId,
    listeners_scope: TurnScope,
    replies: u32,
    max_replies: u32,
}

impl Db<'_> {
    /// Whether `target` is, or is waiting for, `sender`, so that waiting for it could never end.
    fn would_deadlock(&self, sender: SessionId, target: SessionId) -> Result<bool> {
        let mut next = target;
        // Waits form no cycle, because each is checked here before it begins.
        while next != sender {
            match self.maybe("SELECT waits_on FROM turns WHERE session = ?", [next], |row| row.get(0))?.flatten() {
                // A session that waits on itself waits for its children.
                Some(awaited) if awaited == next => return Ok(self.lineage(sender)?.contains(&next)),
                Some(awaited) => next = awaited,
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    pub fn answer(&self, sender: SessionId, pending: Pending) -> Result<Option<Answer>> {
        let (exchange, run) = match pending {
            Pending::Reply(exchange) => (Some(exchange), None),
            Pending::Announce(run) => (None, Some(run)),
        };
        let sql = "SELECT * FROM mail WHERE session = ? AND (exchange = ? OR run = ?) ORDER BY id LIMIT 1";
        let mail = self.maybe(sql, (sender, exchange, run), rows::mail)?;
        Ok(mail.map(|mail| Answer { mail: mail.id, message: mail.message }))
    }

    fn exchange(&self, id: ExchangeId, speaker: SessionId) -> Result<Option<Row>> {
        let sql = "SELECT *, CASE WHEN sender = ?1 THEN target ELSE sender END AS listener,
                       CASE WHEN sender = ?1 THEN target_stack ELSE sender_stack END AS stack
                   FROM exchanges WHERE id = ?2";
        self.maybe(sql, (speaker, id), |row| {
            Ok(Row {
                sender: row.get("sender")?,
                listener: row.get("listener")?,
                listeners_scope: rows::scope(row)?,
                replies: row.get("replies")?,
                max_replies: row.get("max_replies")?,
            })
        })
    }
}

impl Tx<'_> {
    pub fn send(&mut self, turn: &Turn, send: &NewSend, waits: bool) -> Result<std::result::Result<Pending, NotSent>> {
        self.check_open(turn)?;
        let target = self.session(send.target)?;
        if target.archived {
            return Ok(Err(NotSent::Archived));
        }
        if target.id == turn.session || (waits && self.would_deadlock(turn.session, target.id)?) {
            return Ok(Err(NotSent::Cycle));
        }
        let is_to_child = target.is_child_of(turn.session);
        if is_to_child
            && !target.status.is_live()
            && let Err(refusal) = send.limit.check(self.live_run_count(turn.session)?)
        {
            return Ok(Err(NotSent::Refused(Box::new(refusal))));
        }

        let message = Message::from(Sender::Session(self.session(turn.session)?.key), &send.text);
        let new_run = self.revive(&target, &send.scope, &message, is_to_child.then_some(turn))?;
        if is_to_child && let Some(run) = new_run {
            self.deliver(target.id, &send.scope, &message, Handling::default())?;
            return Ok(Ok(Pending::Announce(run)));
        }
        let exchange = ExchangeId(self.insert(
            "INSERT INTO exchanges (request, sender, target, sender_stack, target_stack, max_replies)
             VALUES (?, ?, ?, ?, ?, ?)",
            (send.scope.request, turn.session, target.id, Json(&*turn.scope), Json(&send.scope), send.max_replies),
        )?);
        let handling = Handling { exchange: Some(exchange), is_exchange_target: true, ..Handling::default() };
        self.deliver(target.id, &send.scope, &message, handling)?;
        Ok(Ok(Pending::Reply(exchange)))
    }

    pub fn take_answer(&mut self, mail: MailId, result: CallResult) -> Result {
        self.check_open(&result.turn)?;
        let sql = "DELETE FROM mail WHERE id = ? RETURNING exchange";
        let Some(exchange) = self.column::<Option<ExchangeId>>(sql, [mail])?.pop() else { return Err(Error::Conflict) };
        self.execute("DELETE FROM exchanges WHERE id = ?", [exchange])?;
        self.touched.push(result.turn.session);
        self.record_result(result)
    }

    /// Passes the end of `speaker`'s turn to the other side, or closes the exchange.
    pub(super) fn relay(&mut self, id: ExchangeId, speaker: SessionId, outcome: &Outcome) -> Result {
        let Row { sender, listener, listeners_scope: mut scope, replies, max_replies } =
            match self.exchange(id, speaker) {
                Ok(Some(row)) => row,
                Ok(None) => return Ok(()),
                Err(Error::Damaged(damage)) => return self.drop_damaged_exchange(id, &damage),
                Err(error) => return Err(error),
            };
        let is_awaited = replies == 0
            && self.exists("SELECT 1 FROM turns WHERE session = ? AND waits_on = ?", (listener, speaker))?;
        let exchange = Exchange { speaker: self.session(speaker)?.key, replies, max_replies, is_awaited };
        let listener = self.session(listener)?;
        let relay = if listener.archived { Relay::Nothing } else { exchange.relay(outcome) };

        if let Relay::GoOn(message) | Relay::Last(message) = &relay {
            scope.hops += replies + 1;
            self.revive(&listener, &scope, message, None)?;
            let is_exchange_target = listener.id != sender;
            let handling = Handling { exchange: Some(id), is_exchange_target, ..Handling::default() };
            self.deliver(listener.id, &scope, message, handling)?;
        }
        match relay {
            Relay::GoOn(_) => self.execute("UPDATE exchanges SET replies = replies + 1 WHERE id = ?", [id])?,
            Relay::Last(_) | Relay::Nothing => self.execute("DELETE FROM exchanges WHERE id = ?", [id])?,
        };
        self.touched.push(sender);
        Ok(())
    }

    fn drop_damaged_exchange(&mut self, id: ExchangeId, damage: &str) -> Result {
        let sql = "DELETE FROM exchanges WHERE id = ? RETURNING sender, request";
        let (sender, request) = self.one(sql, [id], |row| row.try_into())?;
        self.touched.push(sender);
        self.fail_request(request, damage)
    }
}
