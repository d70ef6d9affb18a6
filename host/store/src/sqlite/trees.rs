//! Which process drives each tree that has work.

use super::transaction::Db;
use crate::{Result, SessionId};

impl Db<'_> {
    pub(super) fn owner_of(&self, tree: SessionId) -> Result<Option<String>> {
        Ok(self.maybe("SELECT owner FROM sessions WHERE id = ?", [tree], |row| row.get(0))?.flatten())
    }

    pub(super) fn owns(&self, tree: SessionId) -> Result<bool> {
        Ok(self.owner.id.is_some() && self.owner_of(tree)? == self.owner.id)
    }

    pub fn process_of(&self, tree: SessionId) -> Result<Option<u32>> {
        Ok(self.owner_of(tree)?.and_then(|owner| self.owner.process_id(&owner)))
    }

    pub fn is_driving(&self) -> Result<bool> {
        self.exists("SELECT 1 FROM sessions WHERE owner = ?", [&self.owner.id])
    }

    /// Whether `tree` has work left, and no living process drives it.
    pub fn is_orphaned(&self, tree: SessionId) -> Result<bool> {
        Ok(self.is_live(tree)? && self.owner_of(tree)?.is_none_or(|owner| !self.owner.is_alive(&owner)))
    }

    pub fn live_trees(&self) -> Result<Vec<SessionId>> {
        self.column("SELECT DISTINCT tree FROM sessions INDEXED BY sessions_live WHERE live", ())
    }

    pub fn is_live(&self, tree: SessionId) -> Result<bool> {
        self.exists("SELECT 1 FROM sessions INDEXED BY sessions_live WHERE tree = ? AND live", [tree])
    }

    pub fn runnable(&self) -> Result<Vec<SessionId>> {
        self.column(
            "SELECT s.id FROM sessions root JOIN sessions s INDEXED BY sessions_live ON s.tree = root.id AND s.live
             WHERE root.owner = ? AND (s.status = 'queued' OR EXISTS (SELECT 1 FROM turns WHERE session = s.id))",
            [&self.owner.id],
        )
    }
}
