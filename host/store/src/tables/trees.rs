//! Who drives each tree that has work: one process, or in a cluster all gateways together.

use super::transaction::{Db, Process};
use crate::{Result, SessionId, Standing};

/// The owner of the trees that a cluster's gateways share.
pub const GATEWAYS: &str = "gateways";
/// With the digest of its config and its id after it, this is the owner of a tree whose node has died.
pub const LEFT_UNDER_CONFIG: &str = "config:";
const HAS_WORK_TO_TAKE: &str = "(s.status = 'queued' OR EXISTS (SELECT 1 FROM turns WHERE session = s.id))
    AND NOT EXISTS (SELECT 1 FROM runs JOIN waits ON waits.run = runs.id WHERE session = s.id AND ended_at IS NULL)";

impl Db<'_> {
    pub(super) fn owner_of(&self, tree: SessionId) -> Result<Option<String>> {
        Ok(self.maybe("SELECT owner FROM sessions WHERE id = ?", [tree], |row| row.get(0))?.flatten())
    }

    /// Who is to own a tree that has just been given work. If a node keeps one of its sessions for that session's programs,
    /// only that node can run it.
    pub(super) fn first_owner(&self, tree: SessionId) -> Result<Option<String>> {
        let own = self.owner().map(String::from);
        let Process::Node(member) = self.process else { return Ok(own) };
        let sql = "SELECT CASE WHEN serves THEN ?3 ELSE nodes.id END FROM sessions JOIN nodes ON nodes.id = node
                   WHERE tree = ?1 AND live AND config = ?2 LIMIT 1";
        Ok(self.maybe(sql, (tree, &member.config, GATEWAYS), |row| row.get(0))?.or(own))
    }

    pub(super) fn owns(&self, tree: SessionId) -> Result<bool> {
        Ok(self.owner().is_some() && self.owner_of(tree)?.as_deref() == self.owner())
    }

    /// `None` also for a process that drives nothing, whose requests another will take.
    pub(super) fn reason_to_take_no_work(&self) -> Option<&str> {
        let Process::Node(member) = self.process else { return None };
        match &member.standing {
            Standing::StandsBy(reason) => Some(reason),
            Standing::CutOff if member.owner.is_some() => Some("its lease has run out, and it is taking a new one"),
            _ => None,
        }
    }

    pub fn process_of(&self, tree: SessionId) -> Result<Option<u32>> {
        let Some(owner) = self.owner_of(tree)? else { return Ok(None) };
        match self.process {
            Process::OnFile(own) => Ok(own.process_id(&owner)),
            Process::Node(_) => self.maybe("SELECT pid FROM nodes WHERE id = ?", [owner], |row| row.get(0)),
        }
    }

    pub fn is_driving(&self) -> Result<bool> {
        self.exists("SELECT 1 FROM sessions WHERE owner = ? LIMIT 1", [self.owner()])
    }

    /// Whether any process that drives is alive.
    pub fn has_drivers(&self) -> Result<bool> {
        match self.process {
            Process::OnFile(own) => Ok(own.has_living_company()),
            Process::Node(_) => self.exists("SELECT 1 FROM nodes WHERE expires_at > now() LIMIT 1", ()),
        }
    }

    /// Whether `tree` has work left, no living process drives it, and this one may.
    pub fn is_orphaned(&self, tree: SessionId) -> Result<bool> {
        if !self.is_live(tree)? || self.reason_to_take_no_work().is_some() {
            return Ok(false);
        }
        let Some(owner) = self.owner_of(tree)? else { return Ok(true) };
        match (self.process, owner.strip_prefix(LEFT_UNDER_CONFIG)) {
            (Process::OnFile(own), _) => Ok(!own.is_alive(&owner)),
            // A gateway takes trees over unasked, and its config may allow more than the one that was meant for them.
            (Process::Node(member), Some(node)) => {
                Ok(member.owner != Some(GATEWAYS) || node.split(':').next() == Some(&member.config))
            }
            (Process::Node(_), None) => {
                let sql = "SELECT 1 FROM nodes WHERE id = ?1 OR (serves AND ?1 = ?2) LIMIT 1";
                Ok(!self.exists(sql, (owner, GATEWAYS))?)
            }
        }
    }

    pub fn live_trees(&self) -> Result<Vec<SessionId>> {
        self.column("SELECT DISTINCT tree FROM sessions INDEXED BY sessions_live WHERE live ORDER BY tree", ())
    }

    pub fn foreign_trees(&self) -> Result<Vec<SessionId>> {
        let sql = "SELECT id FROM sessions WHERE id IN (SELECT tree FROM sessions INDEXED BY sessions_live WHERE live)
                   AND owner IS DISTINCT FROM ? ORDER BY id";
        self.column(sql, [self.owner()])
    }

    pub fn is_live(&self, tree: SessionId) -> Result<bool> {
        self.exists("SELECT 1 FROM sessions INDEXED BY sessions_live WHERE tree = ? AND live LIMIT 1", [tree])
    }

    pub fn runnable(&self, last_subagent: SessionId) -> Result<Vec<SessionId>> {
        if self.reason_to_take_no_work().is_some() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT s.id FROM sessions root JOIN sessions s INDEXED BY sessions_live ON s.tree = root.id AND s.live
             WHERE root.owner = ? AND (s.parent IS NULL OR s.id <= ?) AND {HAS_WORK_TO_TAKE} AND {} ORDER BY s.id",
            self.is_not_held_by_another()
        );
        self.column(&sql, (self.owner(), last_subagent))
    }

    pub fn runnable_subagents(&self, after: SessionId, limit: usize) -> Result<Vec<SessionId>> {
        let sql = format!(
            "SELECT s.id FROM sessions s WHERE s.id > ? AND s.live AND s.parent IS NOT NULL AND {HAS_WORK_TO_TAKE} AND {}
                 AND (SELECT owner FROM sessions root WHERE root.id = s.tree) = ?
             ORDER BY s.id LIMIT ?",
            self.is_not_held_by_another()
        );
        self.column(&sql, (after, self.owner(), limit))
    }
}
