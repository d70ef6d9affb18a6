//! Works out each touched session's status from its rows. Nothing else sets a status.

use std::collections::BTreeSet;

use creel_core::Status;

use super::transaction::{Db, Tx};
use crate::{Result, SessionId};

impl Db<'_> {
    /// The session's status, if it has work left.
    fn live_status(&self, id: SessionId) -> Result<Option<Status>> {
        let sql = "SELECT (SELECT waits_on IS NOT NULL FROM turns WHERE session = ?1),
                          EXISTS (SELECT 1 FROM mail WHERE session = ?1),
                          EXISTS (SELECT 1 FROM runs WHERE waiter = ?1 AND ended_at IS NULL)
                              OR EXISTS (SELECT 1 FROM exchanges WHERE sender = ?1)";
        let (turn_is_paused, has_mail, awaits_others): (Option<bool>, bool, bool) =
            self.one(sql, [id], |row| row.try_into())?;
        Ok(match turn_is_paused {
            Some(false) => Some(Status::Running),
            Some(true) => Some(Status::Waiting),
            None if has_mail => Some(Status::Queued),
            None if awaits_others => Some(Status::Waiting),
            None => None,
        })
    }
}

impl Tx<'_> {
    pub fn derive_statuses(&mut self) -> Result {
        let mut trees = BTreeSet::new();
        while let Some(id) = self.touched.pop() {
            let Some(mut session) = self.session_if_any(id)? else { continue };
            let live_status = self.live_status(id)?;
            if live_status.is_none()
                && let Some(run) = self.live_run(id)?
            {
                // This touches the session again.
                self.finish_run(&run, session.outcome, true)?;
                continue;
            }
            let is_resting_root = session.parent.is_none() && session.outcome == Status::Completed;
            let status = live_status.unwrap_or(if is_resting_root { Status::Idle } else { session.outcome });
            if status == Status::Queued {
                self.changes.woken.push(id);
            }
            if status != session.status {
                let sql = "UPDATE sessions SET status = ?, active_at = ? WHERE id = ?";
                self.execute(sql, (status.as_str(), self.now, id))?;
                self.log_status(id, status)?;
                trees.insert(session.tree);
                session.status = status;
                session.active_at = self.now;
                self.changes.statuses.push(session);
            }
        }
        trees.into_iter().try_for_each(|tree| self.derive_owner(tree))
    }

    /// A tree is owned just while it has work, so that any process can take the next request.
    fn derive_owner(&mut self, tree: SessionId) -> Result {
        let owner = match (self.is_live(tree)?, self.owner_of(tree)?) {
            (true, None) => self.first_owner(tree)?,
            (false, Some(_)) => None,
            _ => return Ok(()),
        };
        self.execute("UPDATE sessions SET owner = ? WHERE id = ?", (owner, tree))?;
        Ok(())
    }
}
