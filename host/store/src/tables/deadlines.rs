//! Deadlines are stored as times of day, and measure spans. When the wall clock is set, or the machine has slept, the
//! process that owns them moves them by as much.

use std::time::Instant;

use creel_core::{Clock, Millis};

use super::transaction::{Db, Tx};
use crate::{Result, SessionId};

/// The two clocks are read one after the other, so they never agree exactly.
const TOLERANCE: Millis = 100;

/// One moment, by the wall clock and by the clock that nobody can set.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub wall: Millis,
    steady: Instant,
}

impl Moment {
    pub fn on(clock: &dyn Clock) -> Self {
        Self { wall: clock.now(), steady: clock.steady() }
    }

    /// How far the wall clock has been moved since `earlier`.
    pub fn jump_since(self, earlier: Self) -> Option<Millis> {
        let passed = self.steady.saturating_duration_since(earlier.steady).as_millis() as Millis;
        let jump = self.wall - earlier.wall - passed;
        (jump.abs() > TOLERANCE).then_some(jump)
    }
}

impl Db<'_> {
    /// This process's sessions that are past their deadline.
    pub fn overdue(&self) -> Result<Vec<SessionId>> {
        let sql = format!(
            "SELECT s.id FROM sessions s JOIN sessions root ON root.id = s.tree
             WHERE s.deadline <= ? AND +root.owner = ? AND {} ORDER BY s.deadline",
            self.is_not_held_by_another()
        );
        self.column(&sql, (self.now, self.owner()))
    }

    pub(super) fn is_overdue(&self, id: SessionId) -> Result<bool> {
        self.exists("SELECT 1 FROM sessions WHERE id = ? AND deadline <= ?", (id, self.now))
    }
}

impl Tx<'_> {
    pub fn move_deadlines(&mut self, by: Millis) -> Result {
        let sql = format!(
            "UPDATE sessions AS s SET deadline = deadline + ?
             WHERE deadline IS NOT NULL AND tree IN (SELECT id FROM sessions WHERE owner = ?) AND {}",
            self.is_held_here()
        );
        self.execute(&sql, (by, self.owner()))?;
        Ok(())
    }

    pub(super) fn set_deadline(&mut self, id: SessionId, timeout: Option<Millis>) -> Result {
        let deadline = timeout.map(|timeout| self.now + timeout);
        self.execute("UPDATE sessions SET deadline = ? WHERE id = ?", (deadline, id))?;
        Ok(())
    }

    /// A root's deadline is for one turn's work. A subagent's is for its whole run, and stays.
    pub(super) fn clear_root_deadline(&mut self, id: SessionId) -> Result {
        self.execute("UPDATE sessions SET deadline = NULL WHERE id = ? AND parent IS NULL", [id])?;
        Ok(())
    }
}
