//! Requests: posting one, and how it stands.

use creel_core::Status;
use creel_grants::budget::Ceiling;

use super::columns::{status, usage};
use super::transaction::{Db, Tx};
use crate::{Error, NewRequest, Posted, RequestId, RequestState, Result, Session, SessionId, SessionRef, TurnScope};

impl Db<'_> {
    pub fn request(&self, id: RequestId) -> Result<RequestState> {
        let sql = "SELECT *, EXISTS (SELECT 1 FROM runs WHERE request = ?1) AS has_runs,
                       EXISTS (SELECT 1 FROM turns WHERE request = ?1) OR EXISTS (SELECT 1 FROM mail WHERE request = ?1)
                       OR EXISTS (SELECT 1 FROM runs WHERE request = ?1 AND ended_at IS NULL)
                       OR EXISTS (SELECT 1 FROM exchanges WHERE request = ?1) AS has_work
                   FROM requests JOIN budgets USING (id) WHERE id = ?1";
        let state = self.maybe(sql, [id], |row| {
            let refusal: Option<String> = row.get("refusal")?;
            let error: Option<String> = row.get("error")?;
            let status = match status(row, "status")? {
                // A tree that ran out of its budget did not finish its work, whatever its root said last.
                Status::Completed if refusal.is_some() => Status::Failed,
                status => status,
            };
            Ok(RequestState {
                session: row.get("session")?,
                is_finished: !row.get::<bool>("has_work")?,
                has_runs: row.get("has_runs")?,
                status,
                reply: row.get("reply")?,
                error: error.or(refusal),
                usage: usage(row)?,
            })
        })?;
        state.ok_or(Error::Missing)
    }

    pub fn open_requests(&self) -> Result<Vec<(RequestId, Session)>> {
        let sql = "SELECT id, session FROM budgets
                   WHERE id IN (SELECT request FROM turns UNION SELECT request FROM mail) ORDER BY id";
        let open: Vec<(RequestId, SessionId)> = self.all(sql, (), |row| row.try_into())?;
        open.into_iter().map(|(request, session)| Ok((request, self.session(session)?))).collect()
    }
}

impl Tx<'_> {
    pub fn open_request(&mut self, session: &SessionRef, ceiling: Ceiling) -> Result<(RequestId, Session)> {
        let session = self.open_session(session)?;
        let request = RequestId(self.new_budget(session.id, ceiling)?.0);
        self.execute("INSERT INTO requests (id, status) VALUES (?, 'completed')", [request])?;
        Ok((request, session))
    }

    pub fn post_request(&mut self, new: NewRequest) -> Result<Posted> {
        if let Some(reason) = self.reason_to_take_no_work() {
            return Err(Error::StandsBy(reason.into()));
        }
        if let Some(id) = &new.once
            && let Some(earlier) = self.seen(id)?
        {
            return Ok(Posted::Repeat(earlier));
        }
        if let Some(most) = new.max_waiting
            && let Some(session) = self.current(&new.session.key)?
            && self.mail_count(session.id)? >= most
        {
            return Ok(Posted::MailboxFull);
        }
        let (request, session) = self.open_request(&new.session, new.ceiling)?;
        if !new.past.is_empty() {
            self.seed(&session, &new.past)?;
        }
        if let Some(id) = &new.once {
            self.mark_seen(id, Some(request))?;
        }
        self.changes.tagged = new.tag.map(|tag| (tag, request, session.id));
        let NewRequest { chain, budgets, hops, model, chat, trace, .. } = new;
        self.post(
            &session,
            &TurnScope { chain, request, budgets, hops, model, chat, trace },
            &new.message,
            new.steers,
        )?;
        Ok(Posted::New { request, session: session.id })
    }
}
