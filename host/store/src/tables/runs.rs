//! Subagents' runs: finding them, and starting one.

use creel_core::routing::AnnounceTo;
use creel_core::{Message, Status};

use super::rows;
use super::transaction::{Db, Tx};
use crate::sql::{Json, Params};
use crate::{ChildSpec, NewChild, RequestId, Result, Run, RunId, Session, SessionId, Turn, TurnScope, unless_damaged};

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT r.*, s.key, s.label, coalesce(r.status, s.status) AS standing
             FROM runs r JOIN sessions s ON s.id = r.session ",
            $rest
        )
    };
}

impl Db<'_> {
    fn first_run(&self, sql: &str, params: impl Params) -> Result<Option<Run>> {
        self.maybe(sql, params, |row| rows::run(row, self.now))
    }

    fn all_runs(&self, sql: &str, params: impl Params) -> Result<Vec<Run>> {
        self.all(sql, params, |row| rows::run(row, self.now))
    }

    pub fn run(&self, id: RunId) -> Result<Option<Run>> {
        self.first_run(select!("WHERE r.id = ?"), [id])
    }

    pub(super) fn live_run(&self, session: SessionId) -> Result<Option<Run>> {
        self.first_run(select!("WHERE r.session = ? AND r.ended_at IS NULL"), [session])
    }

    pub fn last_run(&self, session: SessionId) -> Result<Option<Run>> {
        self.first_run(select!("WHERE r.session = ? ORDER BY r.id DESC LIMIT 1"), [session])
    }

    pub fn runs_of(&self, parent: SessionId) -> Result<Vec<Run>> {
        self.all_runs(select!("WHERE r.waiter = ? ORDER BY r.id"), [parent])
    }

    pub fn live_runs_of(&self, parent: SessionId, limit: Option<u32>) -> Result<Vec<Run>> {
        let sql = select!("WHERE r.waiter = ? AND r.ended_at IS NULL ORDER BY r.id LIMIT ?");
        self.all_runs(sql, (parent, limit.map_or(i64::MAX, i64::from)))
    }

    pub fn live_run_count(&self, parent: SessionId) -> Result<u32> {
        self.one("SELECT coalesce((SELECT awaited_runs FROM sessions WHERE id = ?), 0)", [parent], |row| row.get(0))
    }

    pub fn runs_in(&self, request: RequestId) -> Result<Vec<(Run, AnnounceTo)>> {
        let runs = self.all_runs(select!("WHERE r.request = ? ORDER BY r.id"), [request])?;
        let with_audience = |run: Run| {
            let spec = unless_damaged(self.note::<ChildSpec>(run.session))?;
            Ok((run, spec.map(|spec| spec.announce).unwrap_or_default()))
        };
        runs.into_iter().map(with_audience).collect()
    }

    pub fn find_run(&self, parent: SessionId, name: &str) -> Result<Option<Run>> {
        let sql = select!(
            "WHERE s.id IN (SELECT id FROM sessions WHERE parent = ?1 AND label = ?2
                 UNION ALL SELECT id FROM sessions WHERE key = ?2 UNION ALL SELECT session FROM runs WHERE uuid = ?2)
             AND +s.parent = ?1 AND ?2 IN (s.label, r.uuid, s.key) ORDER BY r.id DESC LIMIT 1"
        );
        self.first_run(sql, (parent, name))
    }

    /// A live child of `parent` that is doing the same work. Children of one reply are a deliberate fan-out, and count
    /// only if their labels are equal too.
    pub(super) fn duplicate_of(&self, parent: SessionId, child: &NewChild) -> Result<Option<Run>> {
        let sql = select!(
            "WHERE r.waiter = ? AND r.work = ? AND r.ended_at IS NULL AND r.task = ? AND (r.batch != ? OR s.label = ?)"
        );
        self.first_run(sql, (parent, child.work_hash, &child.task, child.asked_in, &child.label))
    }

    /// The runs that wait for `prior` to succeed.
    pub(super) fn runs_after(&self, prior: RunId) -> Result<Vec<Run>> {
        self.all_runs(select!("JOIN waits ON waits.run = r.id WHERE prior = ? ORDER BY r.id"), [prior])
    }

    /// Whether the session's run still waits for runs that it comes after.
    pub(super) fn awaits_prior_runs(&self, session: SessionId) -> Result<bool> {
        let sql = "SELECT 1 FROM runs JOIN waits ON waits.run = runs.id WHERE session = ? AND ended_at IS NULL LIMIT 1";
        self.exists(sql, [session])
    }
}

impl Tx<'_> {
    /// Starts a run for `message` if `session` is a subagent that has none. It is announced only if `parent` asked for it.
    pub(super) fn revive(
        &mut self,
        session: &Session,
        scope: &TurnScope,
        message: &Message,
        parent: Option<&Turn>,
    ) -> Result<Option<RunId>> {
        if session.parent.is_none() || self.live_run(session.id)?.is_some() {
            return Ok(None);
        }
        let task = if let Message::User { text, .. } = message { text.as_str() } else { "" };
        let uuid = self.ids.uuid().to_string();
        self.start_run(session.id, &uuid, scope.request, task, parent).map(Some)
    }

    pub(super) fn start_run(
        &mut self,
        session: SessionId,
        uuid: &str,
        request: RequestId,
        task: &str,
        parent: Option<&Turn>,
    ) -> Result<RunId> {
        self.set_outcome(session, Status::Completed)?;
        let waiter = parent.map(|turn| turn.session);
        let requester = parent.map(|turn| Json(&*turn.scope));
        self.touched.extend(waiter);
        let sql = "INSERT INTO runs (uuid, session, waiter, request, requester, task) VALUES (?, ?, ?, ?, ?, ?)";
        self.insert(sql, (uuid, session, waiter, request, requester, task)).map(RunId)
    }
}
