//! Stopping, closing, archiving and deleting sessions.

use creel_core::{Message, Millis, Status};
use serde::{Deserialize, Serialize};

use crate::damage::unless_damaged;
use crate::db::Json;
use crate::transcript::message_or_notice;
use crate::{BudgetId, Db, Note, Outcome, Result, Session, SessionId, Tx};

/// How far back a cut-short run's last words and calls are looked for.
const RECENT_ENTRIES: usize = 20;
const LAST_CALLS: usize = 3;

/// Why a subtree is cut short.
#[derive(Debug, Clone)]
pub struct Stop {
    status: Status,
    reason: String,
    /// What the model had streamed of an unfinished reply.
    partial: String,
    announced: bool,
}

impl Stop {
    pub fn timeout(partial: String) -> Self {
        Self { status: Status::Timeout, reason: "it ran past its time limit".into(), partial, announced: true }
    }

    /// The parent of the stopped session is told.
    pub fn by_user() -> Self {
        Self { status: Status::Cancelled, reason: "it was stopped".into(), partial: String::new(), announced: true }
    }

    /// The parent knows, and needs no announce.
    pub fn by_parent() -> Self {
        Self { announced: false, ..Self::by_user() }
    }
}

/// How long sessions stay current.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    pub finished_subagent: Millis,
    pub idle: Millis,
    pub total: Millis,
}

/// When a session was last restored. Its age counts from then.
#[derive(Serialize, Deserialize)]
struct RestoredAt(Millis);

impl Note for RestoredAt {
    const NAME: &str = "restored";
}

/// What came of restoring a session.
#[derive(Debug)]
pub enum Restored {
    /// How many sessions are current again.
    Sessions(usize),
    /// This current session has its key.
    KeyTaken(Session),
    /// Its parent must be restored first.
    ParentArchived(Session),
}

impl Db<'_> {
    /// Sessions that are due to be archived, if nothing below them has work left.
    pub fn expired(&self, now: Millis, keep: Retention) -> Result<Vec<SessionId>> {
        self.column(
            "SELECT id FROM sessions WHERE archived_at IS NULL AND parent IS NOT NULL
                 AND NOT live AND status != 'idle' AND active_at <= ?
             UNION ALL SELECT id FROM sessions WHERE archived_at IS NULL AND active_at <= ?
             UNION ALL SELECT id FROM sessions WHERE archived_at IS NULL AND created_at <= ?3
                 AND NOT EXISTS (SELECT 1 FROM notes WHERE session = id AND name = ?4 AND CAST(value AS INTEGER) > ?3)",
            (
                now - keep.finished_subagent,
                now.saturating_sub(keep.idle),
                now.saturating_sub(keep.total),
                RestoredAt::NAME,
            ),
        )
    }
}

impl Tx<'_> {
    /// Ends all work in the session and its descendants, and returns how many sessions had any.
    pub fn stop(&mut self, id: SessionId, stop: &Stop) -> Result<usize> {
        let live: Vec<SessionId> =
            self.subtree(id)?.iter().filter(|session| session.status.is_live()).map(|session| session.id).collect();
        let runs: Vec<_> = live.iter().filter_map(|id| self.live_run(*id).transpose()).collect::<Result<_>>()?;
        let reason = match self.session(id)?.parent {
            Some(_) if stop.status == Status::Timeout => format!("{} (runTimeoutSeconds)", stop.reason),
            None if stop.status == Status::Timeout => format!("{} (agents.defaults.timeoutSeconds)", stop.reason),
            _ => stop.reason.clone(),
        };
        let asked =
            unless_damaged(self.open_turn(id))?.filter(|_| stop.status == Status::Timeout).map(|turn| turn.stack);
        let requests = self.clear(&live, stop.status, &reason)?;
        if let Some(stack) = asked.filter(|stack| requests.contains(&stack.request)) {
            stack.chat.iter().try_for_each(|chat| self.enqueue(chat, None, &stack.apology(&reason)))?;
        }
        for run in &runs {
            // Nothing here may start because what it came after has ended.
            self.execute("DELETE FROM waits WHERE run = ?", [run.id])?;
        }
        for run in &runs {
            let is_top = run.session == id;
            let (said, calls) = self.last_activity(run.session)?;
            let partial = Some(stop.partial.clone()).filter(|text| is_top && !text.is_empty()).or(said);
            let error = if is_top { reason.as_str() } else { "an ancestor was stopped" };
            let sql = "UPDATE runs SET reply = coalesce(?, reply), error = ?, last_calls = ? WHERE id = ?";
            self.execute(sql, (partial, error, Json(calls), run.id))?;
            self.finish_run(run, if is_top { stop.status } else { Status::Cancelled }, is_top && stop.announced)?;
        }
        requests.into_iter().try_for_each(|request| self.call_off(request))?;
        Ok(live.len())
    }

    /// Drops the turns, mail and exchanges of `sessions`. Mail goes into the transcript unanswered, so none is lost.
    /// Returns the open requests that were sent to them.
    pub(crate) fn clear(&mut self, sessions: &[SessionId], status: Status, reason: &str) -> Result<Vec<BudgetId>> {
        let mut requests = Vec::new();
        for id in sessions {
            requests.extend(self.column::<BudgetId>(
                "UPDATE requests SET status = ?2, error = ?3 WHERE id IN (
                     SELECT id FROM budgets WHERE +session = ?1 AND id IN (
                         SELECT request FROM turns WHERE session = ?1 UNION SELECT request FROM mail WHERE session = ?1
                         UNION SELECT request FROM runs WHERE waiter = ?1 AND ended_at IS NULL
                         UNION SELECT request FROM exchanges WHERE sender = ?1))
                 RETURNING id",
                (id, status.as_str(), reason),
            )?);
            let sent =
                self.all("DELETE FROM exchanges WHERE sender = ? RETURNING id, target", [id], |row| row.try_into())?;
            for (exchange, target) in sent {
                self.drop_work(target, Some(exchange), None)?;
            }
        }
        for id in sessions {
            self.drop_work(*id, None, None)?;
            for exchange in self.column("SELECT id FROM exchanges WHERE target = ?", [id])? {
                self.answer(exchange, *id, &Outcome::failed(reason))?;
            }
            self.execute("UPDATE sessions SET outcome = ?, deadline = NULL WHERE id = ?", (status.as_str(), id))?;
        }
        Ok(requests)
    }

    /// Drops a session's turn and mail: all of it, or what belongs to one exchange or one request.
    fn drop_work(&mut self, session: SessionId, exchange: Option<i64>, request: Option<BudgetId>) -> Result {
        macro_rules! picked {
            ($statement:literal) => {
                concat!(
                    $statement,
                    " WHERE session = ?1 AND (?2 IS NULL OR exchange = ?2) AND (?3 IS NULL OR request = ?3)"
                )
            };
        }
        if self.execute(picked!("DELETE FROM turns"), (session, exchange, request))? > 0 {
            self.close_calls(session)?;
            self.execute("UPDATE sessions SET deadline = NULL WHERE id = ? AND parent IS NULL", [session])?;
            self.changes.halted.push(session);
        }
        let read = |row: &rusqlite::Row<'_>| Ok((row.get::<_, i64>("id")?, message_or_notice(row)?));
        let mut waiting = self.all(picked!("SELECT id, message FROM mail"), (session, exchange, request), read)?;
        waiting.sort_by_key(|(id, _)| *id);
        self.execute(picked!("DELETE FROM mail"), (session, exchange, request))?;
        // If another turn is writing the transcript, the sender's own still holds what it sent.
        if !self.exists("SELECT 1 FROM turns WHERE session = ?", [session])? {
            for (_, message) in waiting {
                self.add_entry(session, message)?;
            }
        }
        self.touched.push(session);
        Ok(())
    }

    /// Ends what a stopped request set going in other trees, by `sessions_send`.
    fn call_off(&mut self, request: BudgetId) -> Result {
        let senders =
            self.column::<SessionId>("DELETE FROM exchanges WHERE request = ? RETURNING sender", [request])?;
        self.touched.extend(senders);
        for session in self.column("SELECT session FROM runs WHERE request = ? AND ended_at IS NULL", [request])? {
            self.stop(session, &Stop::by_parent())?;
        }
        let sql = "SELECT session FROM turns WHERE request = ?1 UNION SELECT session FROM mail WHERE request = ?1";
        self.column(sql, [request])?.into_iter().try_for_each(|session| self.drop_work(session, None, Some(request)))
    }

    /// The last thing that the session's run said, and its last tool calls.
    fn last_activity(&self, session: SessionId) -> Result<(Option<String>, Vec<String>)> {
        let started: Option<Millis> =
            self.one("SELECT started_at FROM runs WHERE session = ? AND ended_at IS NULL", [session], |row| {
                row.get(0)
            })?;
        let recent = self.entries_before(session, None, RECENT_ENTRIES)?;
        let recent = recent.iter().filter(|entry| started.is_some_and(|started| entry.at >= started));
        let replies: Vec<_> = recent
            .filter_map(|entry| if let Message::Assistant(reply) = &entry.message { Some(reply) } else { None })
            .collect();
        let mut calls: Vec<String> =
            replies.iter().flat_map(|reply| reply.calls().rev()).take(LAST_CALLS).map(ToString::to_string).collect();
        calls.reverse();
        Ok((replies.iter().map(|reply| reply.text()).find(|text| !text.trim().is_empty()), calls))
    }

    /// Ends a `mode: "session"` child for good.
    pub fn close(&mut self, id: SessionId) -> Result {
        self.stop(id, &Stop::by_parent())?;
        self.execute("UPDATE sessions SET outcome = 'completed' WHERE id = ? AND outcome = 'idle'", [id])?;
        self.unbind_thread(id)?;
        self.touched.push(id);
        let spec = unless_damaged(self.note::<crate::ChildSpec>(id))?;
        if spec.as_ref().is_some_and(|spec| spec.archive_when_done) {
            self.mark_archived(id)?;
        }
        spec.map_or(Ok(()), |spec| self.set_note(id, &crate::ChildSpec { stays: false, ..spec }))
    }

    /// Archives the session and its descendants, unless one of them has work left. History stays readable.
    pub fn archive(&mut self, id: SessionId) -> Result<bool> {
        self.settle()?;
        let quiet = self.subtree(id)?.iter().all(|session| !session.status.is_live());
        if quiet { self.mark_archived(id).map(|()| true) } else { Ok(false) }
    }

    pub(crate) fn mark_archived(&mut self, id: SessionId) -> Result {
        for Session { id, uuid, .. } in self.subtree(id)?.into_iter().filter(|session| !session.archived) {
            self.execute("UPDATE sessions SET archived_at = ? WHERE id = ?", (self.now, id))?;
            self.changes.archived.push(uuid);
        }
        Ok(())
    }

    /// Makes an archived session current again, with the descendants that were archived along with it.
    pub fn restore(&mut self, session: &Session) -> Result<Restored> {
        if let Some((parent, _)) = &session.parent {
            let parent = self.session(*parent)?;
            if parent.archived {
                return Ok(Restored::ParentArchived(parent));
            }
        }
        if let Some(current) = self.find(&session.key.to_string())?.filter(|found| !found.archived) {
            return Ok(Restored::KeyTaken(current));
        }
        let since: Option<Millis> =
            self.one("SELECT archived_at FROM sessions WHERE id = ?", [session.id], |row| row.get(0))?;
        let mut restored = 0;
        for Session { id, .. } in self.subtree(session.id)? {
            let sql = "UPDATE sessions SET archived_at = NULL, active_at = ? WHERE id = ? AND archived_at >= ?";
            if self.execute(sql, (self.now, id, since))? > 0 {
                self.set_note(id, &RestoredAt(self.now))?;
                restored += 1;
            }
        }
        Ok(Restored::Sessions(restored))
    }

    /// Stops the session, then removes it and its descendants with their transcripts. Returns what was removed.
    pub fn delete(&mut self, id: SessionId) -> Result<Vec<Session>> {
        self.stop(id, &Stop::by_user())?;
        self.settle()?;
        let removed = self.subtree(id)?;
        for session in &removed {
            self.execute(
                "DELETE FROM entry_words WHERE rowid IN (SELECT id FROM entries WHERE session = ?)",
                [session.id],
            )?;
        }
        self.execute("DELETE FROM sessions WHERE id = ?", [id])?;
        Ok(removed)
    }
}
