//! Which process drives a tree, and ending a tree's work from outside.

use creel_core::Stop;

use super::Store;
use crate::{Cutoff, Result, SessionId, TurnId};

impl Store {
    /// The roots of the trees that have work left, whoever drives them.
    pub async fn live_trees(&self) -> Result<Vec<SessionId>> {
        self.database.scan(|db| db.live_trees()).await
    }

    /// Those of them that this process does not drive.
    pub async fn foreign_trees(&self) -> Result<Vec<SessionId>> {
        self.database.scan(|db| db.foreign_trees()).await
    }

    pub async fn is_live(&self, tree: SessionId) -> Result<bool> {
        self.database.lookup(move |db| db.is_live(tree)).await
    }

    /// Whether this process drives any tree that has work left.
    pub async fn is_driving(&self) -> Result<bool> {
        self.database.lookup(move |db| db.is_driving()).await
    }

    /// The id of the process that drives `tree`, if it is known.
    pub async fn process_of(&self, tree: SessionId) -> Result<Option<u32>> {
        self.database.lookup(move |db| db.process_of(tree)).await
    }

    /// The sessions of this process's trees that have mail or an open turn, and that no other node holds. Oldest first.
    pub async fn runnable(&self) -> Result<Vec<SessionId>> {
        self.runnable_up_to(SessionId(i64::MAX)).await
    }

    /// The same, without the subagents after this one.
    pub async fn runnable_up_to(&self, last_subagent: SessionId) -> Result<Vec<SessionId>> {
        self.database.scan(move |db| db.runnable(last_subagent)).await
    }

    /// The first of the subagents that [`Self::runnable_up_to`] leaves out.
    pub async fn runnable_subagents(&self, after: SessionId, limit: usize) -> Result<Vec<SessionId>> {
        self.database.scan(move |db| db.runnable_subagents(after, limit)).await
    }

    /// Takes `tree` over if it has work and no living process drives it, and wakes what can go on. Returns whether it did.
    pub async fn adopt(&self, tree: SessionId) -> Result<bool> {
        if !self.database.lookup(move |db| db.is_orphaned(tree)).await? {
            return Ok(false);
        }
        self.database.write(move |tx| tx.adopt(tree)).await
    }

    /// Ends all work in the session and its descendants. Returns how many sessions had any.
    pub async fn stop(&self, session: SessionId, stop: Stop) -> Result<usize> {
        self.database.write(move |tx| tx.stop(session, &stop)).await
    }

    /// What has cut off the session or an ancestor since the session began `turn`, whether or not it had work then.
    pub async fn cutoff_since(&self, session: SessionId, turn: TurnId) -> Result<Option<Cutoff>> {
        self.database.lookup(move |db| db.cutoff_since(session, turn)).await
    }

    /// This process's sessions that are past their deadline. Setting the wall clock brings no deadline nearer.
    pub async fn overdue(&self) -> Result<Vec<SessionId>> {
        if self.database.commits().clock_has_jumped() {
            // Every write first moves the deadlines to match the clock.
            self.database.write(|_| Ok(())).await?;
        }
        self.database.lookup(move |db| db.overdue()).await
    }

    /// Stops the session if it is still past its deadline, and returns whether it did. `partial` is what its model had
    /// streamed.
    pub async fn time_out(&self, session: SessionId, partial: String) -> Result<bool> {
        self.database.write(move |tx| tx.time_out(session, partial)).await
    }
}
