//! Keeps a turn that was stopped, by this process or another, from writing anything more. In a cluster, so is a turn
//! whose node has lost its lease.

use super::rows;
use super::transaction::{Db, Process};
use crate::{Error, Result, SessionId, Turn, TurnId};

impl Db<'_> {
    pub fn open_turn(&self, session: SessionId) -> Result<Option<Turn>> {
        self.maybe("SELECT * FROM turns WHERE session = ?", [session], rows::turn)
    }

    pub fn is_open(&self, turn: TurnId) -> Result<bool> {
        let sql = self.by_dialect(
            "SELECT 1 FROM turns WHERE id = ?",
            "SELECT 1 FROM turns JOIN sessions s ON s.id = session
             WHERE turns.id = ? AND s.node = current_setting('creel.node')",
        );
        self.exists(sql, [turn])
    }

    /// A condition on the session `s`. On SQLite, whoever owns a tree holds all its sessions.
    pub(super) fn is_held_here(&self) -> &'static str {
        self.by_dialect("TRUE", "s.node = current_setting('creel.node')")
    }

    /// A condition on the session `s`.
    pub(super) fn is_not_held_by_another(&self) -> &'static str {
        self.by_dialect("TRUE", "(s.node IS NULL OR s.node = current_setting('creel.node'))")
    }

    /// Whether `condition`, which is one of the two above, holds for the session.
    pub(super) fn session_meets(&self, session: SessionId, condition: &str) -> Result<bool> {
        if matches!(self.process, Process::OnFile(_)) {
            return Ok(true);
        }
        self.exists(&format!("SELECT 1 FROM sessions s WHERE id = ? AND {condition}"), [session])
    }

    pub(super) fn check_open(&self, turn: &Turn) -> Result {
        if turn.is_detached() || self.is_open(turn.id)? { Ok(()) } else { Err(Error::Stopped) }
    }
}
