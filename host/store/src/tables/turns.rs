//! A turn: from taking mail to the brain's last word.

use creel_core::{Message, Millis};

use super::endings::Ended;
use super::rows;
use super::transaction::{Db, Tx};
use crate::sql::Json;
use crate::{
    BegunTurn, BrainState, ChildSpec, EntryId, Error, NewReply, NoteValue, Result, SessionId, Turn, TurnEnd, Work,
};

impl Db<'_> {
    pub fn next_work(&self, id: SessionId) -> Result<Work> {
        let sql = "SELECT exchange IS NOT NULL FROM turns WHERE session = ?1
                   UNION ALL SELECT * FROM (SELECT exchange IS NOT NULL FROM mail WHERE session = ?1 ORDER BY id LIMIT 1) m";
        let Some(is_for_another_session) = self.maybe(sql, [id], |row| row.get(0))? else { return Ok(Work::Nothing) };
        let session = self.session(id)?;
        if !self.owns(session.tree)? {
            return Ok(Work::Foreign(session.tree));
        }
        if self.reason_to_take_no_work().is_some() || !self.session_meets(id, self.is_not_held_by_another())? {
            return Ok(Work::Nothing);
        }
        if let Some(damage) = session.damage {
            return Err(Error::Damaged(damage));
        }
        Ok(if self.awaits_prior_runs(id)? { Work::Nothing } else { Work::Turn { session, is_for_another_session } })
    }

    /// Whether the turn's request was sent to its session, and did not come down the tree.
    fn was_asked(&self, turn: &Turn) -> Result<bool> {
        self.exists("SELECT 1 FROM budgets WHERE id = ? AND session = ?", (turn.scope.request, turn.session))
    }

    /// Whether a subagent that works on its parent's task is answering someone else in passing: another session, or a
    /// person in its thread. What it says then is not the result of that task.
    fn answers_third_party(&self, turn: &Turn) -> Result<bool> {
        let is_in_own_thread = match &turn.scope.chat {
            Some(chat) => self.thread_of(turn.session)?.is_some_and(|own| own.address() == chat.address()),
            None => false,
        };
        let is_for_third_party = turn.is_exchange_target || (is_in_own_thread && self.was_asked(turn)?);
        Ok(is_for_third_party && self.live_run(turn.session)?.is_some_and(|run| run.waiter.is_some()))
    }
}

impl Tx<'_> {
    pub fn begin_turn(&mut self, id: SessionId, root_timeout: Millis) -> Result<Option<BegunTurn>> {
        let Work::Turn { session, .. } = self.next_work(id)? else { return Ok(None) };
        if !self.session_meets(id, self.is_held_here())? {
            return Ok(None);
        }
        let is_resumed = self.execute("UPDATE turns SET waits_on = NULL WHERE session = ?", [id])? > 0;
        if !is_resumed {
            self.open_turn_for_oldest_mail(id)?;
        }
        if session.parent.is_none() {
            self.set_deadline(id, Some(root_timeout))?;
        } else {
            self.start_run_clock(id)?;
        }
        self.touched.push(id);
        Ok(self.open_turn(id)?.map(|turn| BegunTurn { turn, is_resumed }))
    }

    fn open_turn_for_oldest_mail(&mut self, id: SessionId) -> Result {
        let oldest = self.one("SELECT * FROM mail WHERE session = ? ORDER BY id LIMIT 1", [id], rows::mail)?;
        let sql = "INSERT INTO turns (session, request, stack, exchange, aside, after)
                   SELECT session, request, stack, exchange, aside,
                       (SELECT coalesce(max(id), 0) FROM entries WHERE session = mail.session)
                   FROM mail WHERE id = ?";
        self.execute(sql, [oldest.id])?;
        // A message that expects a reply has a turn to itself, so that the reply is to it alone.
        if oldest.exchange.is_some() {
            return self.move_to_transcript(id, &[oldest]);
        }
        let sql = "SELECT * FROM mail
                   WHERE session = ?1 AND exchange IS NULL AND stack = (SELECT stack FROM mail WHERE id = ?2) ORDER BY id";
        let with_same_scope = self.all(sql, (id, oldest.id), rows::mail)?;
        self.move_to_transcript(id, &with_same_scope)
    }

    /// A run's time counts from its first turn.
    fn start_run_clock(&mut self, id: SessionId) -> Result {
        let sql = "UPDATE runs SET started_at = ? WHERE session = ? AND ended_at IS NULL AND started_at IS NULL";
        if self.execute(sql, (self.now, id))? == 0 {
            return Ok(());
        }
        let timeout = self.note::<ChildSpec>(id)?.and_then(|spec| spec.timeout);
        self.set_deadline(id, timeout)
    }

    pub fn record_reply(&mut self, turn: &Turn, NewReply { reply, brain_state, end }: NewReply) -> Result<EntryId> {
        self.check_open(turn)?;
        self.add_usage(turn, &reply.model, reply.usage)?;
        let entry = self.add_entry(turn.session, &Message::Assistant(reply))?;
        if let Some(state) = brain_state {
            self.set_note(turn.session, &NoteValue::of(&BrainState { seen: entry, ..state })?)?;
        }
        if let Some(end) = end {
            self.end_turn(turn, &end)?;
        }
        Ok(entry)
    }

    pub fn save_notes(&mut self, turn: &Turn, notes: &[NoteValue]) -> Result {
        self.check_open(turn)?;
        notes.iter().try_for_each(|note| self.set_note(turn.session, note))
    }

    /// `awaited` is the turn's own session if it waits for its children.
    pub fn pause(&mut self, turn: &Turn, awaited: SessionId) -> Result {
        self.check_open(turn)?;
        let sql = "UPDATE turns SET waits_on = ?, time_left = (SELECT deadline - ? FROM sessions WHERE id = session)
                   WHERE id = ?";
        if self.execute(sql, (awaited, self.now, turn.id))? > 0 {
            self.clear_root_deadline(turn.session)?;
        }
        self.touched.push(turn.session);
        Ok(())
    }

    pub fn unpause(&mut self, turn: &Turn) -> Result {
        self.check_open(turn)?;
        let sql = "UPDATE sessions SET deadline = ? + time_left FROM turns
                   WHERE turns.id = ? AND waits_on IS NOT NULL AND sessions.id = session AND parent IS NULL";
        self.execute(sql, (self.now, turn.id))?;
        self.execute("UPDATE turns SET waits_on = NULL WHERE id = ?", [turn.id])?;
        self.touched.push(turn.session);
        Ok(())
    }

    pub fn end_turn(&mut self, turn: &Turn, TurnEnd { outcome, chat_text }: &TurnEnd) -> Result {
        self.check_open(turn)?;
        let (id, status, answer) = (turn.session, outcome.status(), outcome.answer());
        if outcome.error.is_some() {
            self.close_calls(id)?;
        }
        self.execute("DELETE FROM turns WHERE id = ?", [turn.id])?;
        let (request, scope) = (turn.scope.request, Some(&*turn.scope));
        let ended = Ended { session: id, turn: Some(turn.id), request, scope, after: turn.after };
        self.add_ending(&ended, status, outcome.error.as_deref())?;
        self.clear_root_deadline(id)?;
        if !self.answers_third_party(turn)? {
            self.set_outcome(id, status)?;
            let sql = "UPDATE runs SET reply = coalesce(?, reply), data = coalesce(?, data), error = ?
                       WHERE session = ? AND ended_at IS NULL";
            self.execute(sql, (answer, outcome.data.as_ref().map(Json), &outcome.error, id))?;
        }
        if self.was_asked(turn)? {
            let sql = "UPDATE requests SET status = ?, reply = coalesce(?, reply), error = ? WHERE id = ?";
            self.execute(sql, (status.as_str(), answer, &outcome.error, turn.scope.request))?;
            if let (Some(chat), Some(text)) = (&turn.scope.chat, chat_text) {
                self.enqueue(chat, None, text)?;
            }
        }
        if let Some(exchange) = turn.exchange {
            self.relay(exchange, id, outcome)?;
        }
        self.touched.push(id);
        Ok(())
    }
}
