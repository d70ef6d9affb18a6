//! The end of a run. Its parent's mail is written in the same commit, so the result arrives exactly once.

use creel_core::routing::{AnnounceTo, EndedRun};
use creel_core::{Message, Status};

use super::columns::json;
use super::mail::Handling;
use super::rows;
use super::transaction::Tx;
use crate::{ChildSpec, Error, RequestId, Result, Run, SessionId, TurnScope, unless_damaged};

impl Tx<'_> {
    pub(super) fn finish_run(&mut self, run: &Run, status: Status, is_announced: bool) -> Result {
        let sql = "UPDATE runs SET status = ?, ended_at = ? WHERE id = ? RETURNING request";
        let request = self.column::<RequestId>(sql, (status.as_str(), self.now, run.id))?;
        self.changes.requests.extend(request);
        self.execute("DELETE FROM claims WHERE run = ?", [run.id])?;
        self.execute("DELETE FROM waits WHERE run = ?", [run.id])?;
        let Some(mut run) = self.run(run.id)? else { return Ok(()) };
        run.report.draft = unless_damaged(self.note(run.session))?;
        // A child that fails because this is damaged must still be announced.
        let spec = unless_damaged(self.note::<ChildSpec>(run.session))?;
        let stays = status == Status::Completed && spec.as_ref().is_some_and(|spec| spec.stays);
        self.set_outcome(run.session, if stays { Status::Idle } else { status })?;
        self.set_deadline(run.session, None)?;
        if is_announced && let Some(parent) = run.waiter {
            self.announce(&run, parent, spec.as_ref().map(|spec| spec.announce).unwrap_or_default())?;
        }
        self.touched.extend(run.waiter);
        self.touched.push(run.session);
        if !stays && spec.is_some_and(|spec| spec.archive_when_done) {
            self.mark_archived(run.session)?;
        }
        self.release_runs_after(&run)
    }

    fn announce(&mut self, run: &Run, parent: SessionId, announce: AnnounceTo) -> Result {
        let sql = "SELECT id, request, requester, batch IS NULL AS is_follow_up FROM runs WHERE id = ?";
        let found = self.one(sql, [run.id], |row| Ok((json::<TurnScope>(row, "requester")?, row.get("is_follow_up")?)));
        let (requester, is_follow_up) = match found {
            // Without its authority, no turn may take the result.
            Err(Error::Damaged(damage)) => {
                let request = self.one(sql, [run.id], |row| row.get("request"))?;
                return self.fail_request(request, &damage);
            }
            found => found?,
        };
        let bound_chat = self.thread_of(run.session)?;
        let route = EndedRun { announce, is_follow_up, bound_chat, origin: requester.chat.clone() }.route();

        let text = match &run.report.error {
            Some(error) => requester.failure_notice(error),
            None => run.report.reply.clone(),
        };
        if let Some(chat) = &route.chat
            && !text.trim().is_empty()
        {
            self.enqueue(chat, route.is_for_thread.then_some(run.session), &text)?;
        }
        match route.announce {
            AnnounceTo::Parent => {
                let handling = Handling { run: Some(run.id), ..Handling::default() };
                self.deliver(parent, &requester, &Message::Announce(run.report.clone()), handling)?;
            }
            AnnounceTo::Channel => self.changes.delivered.push(run.clone()),
            AnnounceTo::None => {}
        }
        Ok(())
    }

    /// Hands `prior`'s result to the runs that come after it, or fails them.
    fn release_runs_after(&mut self, prior: &Run) -> Result {
        let waiting = self.runs_after(prior.id)?;
        self.execute("DELETE FROM waits WHERE prior = ?", [prior.id])?;
        for Run { id, session, .. } in waiting {
            if prior.report.status != Status::Completed {
                // With no mail left it ends in this commit too, and so in turn do those that come after it.
                let error = format!("it was to start after {}, which ended as {}", prior.name(), prior.report.status);
                self.execute("UPDATE runs SET error = ? WHERE id = ?", (error, id))?;
                self.execute("DELETE FROM waits WHERE run = ?", [id])?;
                self.clear(&[session], Status::Failed, "its run could not start")?;
                continue;
            }
            let sql = "SELECT stack FROM mail WHERE session = ? ORDER BY id LIMIT 1";
            match unless_damaged(self.maybe(sql, [session], rows::scope))? {
                Some(scope) => {
                    self.deliver(session, &scope, &Message::Announce(prior.report.clone()), Handling::default())?;
                }
                // Its driver meets the same damage, and fails it.
                None => self.touched.push(session),
            }
        }
        Ok(())
    }
}
