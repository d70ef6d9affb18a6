//! Ending work from outside: a stop, a timeout, a failure of the host, and taking over from a dead process.

use creel_core::{Message, Millis, Outcome, Status, Stop};

use super::clearing::Work;
use super::columns::Json;
use super::rows;
use super::transaction::{Db, Tx};
use crate::{
    CallResult, ChildSpec, Cutoff, NoteValue, RequestId, Result, Run, RunId, SessionId, Turn, TurnEnd, TurnScope,
    unless_damaged,
};

/// How far back a cut-short run's last words and calls are looked for.
const RECENT_ENTRIES: usize = 20;
const LAST_CALLS: usize = 3;

/// What a run was doing when it was cut short.
#[derive(Default)]
struct LastActivity {
    said: Option<String>,
    calls: Vec<String>,
}

impl Db<'_> {
    fn last_activity(&self, session: SessionId, started_at: Option<Millis>) -> Result<LastActivity> {
        let mut activity = LastActivity::default();
        let Some(started_at) = started_at else { return Ok(activity) };
        for entry in self.entries_before(session, None, RECENT_ENTRIES)? {
            let Message::Assistant(reply) = &entry.message else { continue };
            if entry.at < started_at {
                continue;
            }
            let room = LAST_CALLS - activity.calls.len();
            activity.calls.extend(reply.calls().rev().take(room).map(ToString::to_string));
            if activity.said.is_none() && !reply.text().trim().is_empty() {
                activity.said = Some(reply.text());
            }
        }
        activity.calls.reverse();
        Ok(activity)
    }
}

impl Tx<'_> {
    pub fn stop(&mut self, id: SessionId, stop: &Stop) -> Result<usize> {
        let reason = stop.reason(self.session(id)?.parent.is_some());
        let subtree = self.subtree(id)?;
        let live: Vec<SessionId> =
            subtree.iter().filter(|session| session.status.is_live()).map(|session| session.id).collect();
        let mut runs = Vec::new();
        for session in &live {
            runs.extend(self.live_run(*session)?);
        }
        let turn = unless_damaged(self.open_turn(id))?;
        self.cut_off(id, if matches!(stop, Stop::Timeout { .. }) { Cutoff::TimedOut } else { Cutoff::Stopped })?;

        let requests = self.clear(&live, stop.status(), reason)?;
        live.iter().try_for_each(|session| self.close_approvals("session = ?", [session]))?;
        // Whoever stops a session knows that they did, but a timeout is news to the chat.
        if let (Stop::Timeout { .. }, Some(turn)) = (stop, turn) {
            self.tell_chat_of_failure(&turn.scope, &requests, reason)?;
        }
        for run in &runs {
            // None of them may start, or fail by itself, because a run that it came after ends here.
            self.execute("DELETE FROM waits WHERE run = ?", [run.id])?;
        }
        for run in &runs {
            if run.session == id {
                self.record_cut(run, stop.partial_reply(), reason)?;
                self.finish_run(run, stop.status(), stop.is_announced())?;
            } else {
                self.record_cut(run, None, "an ancestor was stopped")?;
                self.finish_run(run, Status::Cancelled, false)?;
            }
        }
        for request in requests {
            self.call_off(request)?;
        }
        Ok(live.len())
    }

    pub fn time_out(&mut self, id: SessionId, partial: String) -> Result<bool> {
        Ok(self.is_overdue(id)? && self.stop(id, &Stop::Timeout { partial })? > 0)
    }

    pub fn kill_children(&mut self, turn: &Turn, only: Option<RunId>) -> Result<Vec<Run>> {
        self.check_open(turn)?;
        let runs = match only {
            Some(id) => self.run(id)?.into_iter().filter(|run| !run.ended).collect(),
            None => self.live_runs_of(turn.session, None)?,
        };
        // The newest go first, so that none fails because a run that it comes after has ended.
        for run in runs.iter().rev() {
            self.stop(run.session, &Stop::ByParent)?;
        }
        self.cut_off_finished_children(turn.session, only)?;
        Ok(runs)
    }

    /// A child that has no work left may still have programs running.
    fn cut_off_finished_children(&mut self, parent: SessionId, only: Option<RunId>) -> Result {
        let children: Vec<SessionId> = match only {
            Some(id) => self.run(id)?.map(|run| run.session).into_iter().collect(),
            None => self.column("SELECT id FROM sessions WHERE parent = ? AND archived_at IS NULL", [parent])?,
        };
        for child in children {
            if !self.subtree(child)?.iter().any(|session| session.status.is_live()) {
                self.cut_off(child, Cutoff::Stopped)?;
            }
        }
        Ok(())
    }

    pub fn close(&mut self, id: SessionId, result: CallResult) -> Result {
        self.stop(id, &Stop::ByParent)?;
        self.execute("UPDATE sessions SET outcome = 'completed' WHERE id = ? AND outcome = 'idle'", [id])?;
        self.unbind_thread(id)?;
        self.touched.push(id);
        if let Some(spec) = unless_damaged(self.note::<ChildSpec>(id))? {
            if spec.archive_when_done {
                self.mark_archived(id)?;
            }
            self.set_note(id, &NoteValue::of(&ChildSpec { stays: false, ..spec })?)?;
        }
        self.record_result(result)
    }

    pub fn fail(&mut self, session: SessionId, cause: &str) -> Result {
        if let Some(turn) = unless_damaged(self.open_turn(session))? {
            let end = TurnEnd { outcome: Outcome::failed(cause), chat_text: Some(turn.scope.failure_notice(cause)) };
            return self.end_turn(&turn, &end);
        }
        let scopes = self.all_sound("SELECT DISTINCT stack FROM mail WHERE session = ?", [session], rows::scope)?;
        self.execute("UPDATE runs SET error = ? WHERE session = ? AND ended_at IS NULL", (cause, session))?;
        let requests = self.clear(&[session], Status::Failed, cause)?;
        scopes.iter().try_for_each(|scope| self.tell_chat_of_failure(scope, &requests, cause))
    }

    pub fn adopt(&mut self, tree: SessionId) -> Result<bool> {
        if self.owner.id.is_none() || !self.is_orphaned(tree)? {
            return Ok(false);
        }
        // A root's clock measures one turn's work, so the time that nobody was working does not count.
        self.execute("UPDATE sessions SET owner = ?, deadline = NULL WHERE id = ?", (&self.owner.id, tree))?;
        for session in self.overdue()? {
            self.stop(session, &Stop::Timeout { partial: String::new() })?;
        }
        // A session whose status is damaged has work, and does not count as live until that is worked out again.
        let sql = "SELECT id FROM sessions WHERE tree = ? AND NOT live
                   AND (EXISTS (SELECT 1 FROM turns WHERE session = sessions.id)
                        OR EXISTS (SELECT 1 FROM mail WHERE session = sessions.id))";
        let overlooked: Vec<SessionId> = self.column(sql, [tree])?;
        self.touched.extend(&overlooked);
        self.changes.woken.extend(overlooked);
        let runnable = self.runnable()?;
        self.changes.woken.extend(runnable);
        Ok(true)
    }

    /// Keeps what a run that is cut short had said and was doing.
    fn record_cut(&mut self, run: &Run, partial_reply: Option<&str>, reason: &str) -> Result {
        let LastActivity { said, calls } = self.last_activity(run.session, run.started_at)?;
        let sql = "UPDATE runs SET reply = coalesce(?, reply), error = ?, last_calls = ? WHERE id = ?";
        self.execute(sql, (partial_reply.or(said.as_deref()), reason, Json(calls), run.id))?;
        Ok(())
    }

    fn tell_chat_of_failure(&mut self, scope: &TurnScope, failed: &[RequestId], cause: &str) -> Result {
        match &scope.chat {
            Some(chat) if failed.contains(&scope.request) => self.enqueue(chat, None, &scope.failure_notice(cause)),
            _ => Ok(()),
        }
    }

    /// Ends what a stopped request set going in other trees, by `sessions_send`.
    fn call_off(&mut self, request: RequestId) -> Result {
        let senders: Vec<SessionId> =
            self.column("DELETE FROM exchanges WHERE request = ? RETURNING sender", [request])?;
        self.touched.extend(senders);
        for session in self.column("SELECT session FROM runs WHERE request = ? AND ended_at IS NULL", [request])? {
            self.stop(session, &Stop::ByParent)?;
        }
        let sql = "SELECT session FROM turns WHERE request = ?1 UNION SELECT session FROM mail WHERE request = ?1";
        for session in self.column(sql, [request])? {
            self.drop_work(session, Work::OfRequest(request), Status::Cancelled, "its request was stopped")?;
        }
        Ok(())
    }
}
