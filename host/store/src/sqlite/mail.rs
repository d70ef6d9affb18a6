//! Mailboxes. User messages, announces, sends and steering are all mail.

use creel_core::{Message, Status};

use super::columns::Json;
use super::rows::{self, Mail};
use super::transaction::{Db, Tx};
use crate::{CallResult, ExchangeId, Result, RunId, Session, SessionId, Turn, TurnScope};

/// How a piece of mail is to be taken.
#[derive(Debug, Clone, Copy, Default)]
pub struct Handling {
    /// Whether it may join a turn that is under way.
    pub steers: bool,
    pub exchange: Option<ExchangeId>,
    /// Whether the recipient is the exchange's target, and not the one who began it.
    pub is_exchange_target: bool,
    /// The run that an announce is about.
    pub run: Option<RunId>,
}

impl Db<'_> {
    pub fn mail_count(&self, session: SessionId) -> Result<usize> {
        self.one("SELECT count(*) FROM mail WHERE session = ?", [session], |row| row.get(0))
    }

    pub fn has_announce(&self, session: SessionId) -> Result<bool> {
        self.exists("SELECT 1 FROM mail WHERE session = ? AND run IS NOT NULL", [session])
    }

    pub fn has_steering(&self, session: SessionId) -> Result<bool> {
        self.exists("SELECT 1 FROM mail WHERE session = ? AND steers", [session])
    }
}

impl Tx<'_> {
    /// Mail that expects no answer. A subagent that has no run gets one for it.
    pub(super) fn post(&mut self, to: &Session, scope: &TurnScope, message: &Message, steers: bool) -> Result {
        self.revive(to, scope, message, None)?;
        self.deliver(to.id, scope, message, Handling { steers, ..Handling::default() })
    }

    pub fn steer(
        &mut self,
        child: SessionId,
        scope: &TurnScope,
        message: &Message,
        result: CallResult,
    ) -> Result<std::result::Result<(), Status>> {
        let child = self.session(child)?;
        if !child.status.is_live() {
            return Ok(Err(child.status));
        }
        self.post(&child, scope, message, true)?;
        self.record_result(result).map(Ok)
    }

    pub(super) fn deliver(&mut self, to: SessionId, scope: &TurnScope, message: &Message, how: Handling) -> Result {
        let sql = "INSERT INTO mail (session, request, stack, message, steers, exchange, aside, run)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let Handling { steers, exchange, is_exchange_target, run } = how;
        self.execute(sql, (to, scope.request, Json(scope), Json(message), steers, exchange, is_exchange_target, run))?;
        self.touched.push(to);
        // Even a session that seems busy is woken: its driver may be a process that has died.
        self.changes.woken.push(to);
        self.changes.logged = true;
        Ok(())
    }

    pub(super) fn move_to_transcript(&mut self, session: SessionId, mail: &[Mail]) -> Result {
        for Mail { id, message, .. } in mail {
            self.execute("DELETE FROM mail WHERE id = ?", [id])?;
            self.add_entry(session, message)?;
        }
        Ok(())
    }

    pub fn take_steering(&mut self, turn: &Turn, announces_too: bool) -> Result {
        self.check_open(turn)?;
        let sql = "SELECT * FROM mail WHERE session = ? AND (steers OR (? AND run IS NOT NULL)) ORDER BY id";
        let mut waiting = self.all(sql, (turn.session, announces_too), rows::mail)?;
        waiting.retain(|mail| match mail.message {
            Message::Announce(_) => mail.scope == *turn.scope,
            _ => mail.scope.chain.grants_the_same_as(&turn.scope.chain),
        });
        self.move_to_transcript(turn.session, &waiting)
    }
}
