//! Which process drives a tree, and ending a tree's work from outside.

use creel_core::Stop;

use super::Store;
use crate::{Cutoff, Result, SessionId, TurnId};

impl Store {
    /// The roots of the trees that have work left, whoever drives them.
    pub async fn live_trees(&self) -> Result<Vec<SessionId>> {
        self.database.scan(|db| db.live_trees()).await
    }

    pub async fn is_live(&self, tree: SessionId) -> Result<bool> {
        self.database.lookup(|db| db.is_live(tree))
    }

    /// Whether this process drives any tree that has work left.
    pub async fn is_driving(&self) -> Result<bool> {
        self.database.lookup(|db| db.is_driving())
    }

    /// The id of the process that drives `tree`, if it is known.
    pub async fn process_of(&self, tree: SessionId) -> Result<Option<u32>> {
        self.database.lookup(|db| db.process_of(tree))
    }

    /// The sessions of this process's trees that have mail or an open turn.
    pub async fn runnable(&self) -> Result<Vec<SessionId>> {
        self.database.scan(|db| db.runnable()).await
    }

    /// Takes `tree` over if it has work and no living process drives it, and wakes what can go on. Returns whether it did.
    pub async fn adopt(&self, tree: SessionId) -> Result<bool> {
        if !self.database.lookup(|db| db.is_orphaned(tree))? {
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
        self.database.lookup(|db| db.cutoff_since(session, turn))
    }

    /// This process's sessions that are past their deadline. Setting the wall clock brings no deadline nearer.
    pub async fn overdue(&self) -> Result<Vec<SessionId>> {
        if self.database.clock_has_jumped() {
            // Every write first moves the deadlines to match the clock.
            self.database.write(|_| Ok(())).await?;
        }
        self.database.lookup(|db| db.overdue())
    }

    /// Stops the session if it is still past its deadline, and returns whether it did. `partial` is what its model had
    /// streamed.
    pub async fn time_out(&self, session: SessionId, partial: String) -> Result<bool> {
        self.database.write(move |tx| tx.time_out(session, partial)).await
    }
}
