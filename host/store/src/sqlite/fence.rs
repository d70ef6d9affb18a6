//! Keeps a turn that was stopped, by this process or another, from writing anything more.

use super::rows;
use super::transaction::Db;
use crate::{Error, Result, SessionId, Turn, TurnId};

impl Db<'_> {
    pub fn open_turn(&self, session: SessionId) -> Result<Option<Turn>> {
        self.maybe("SELECT * FROM turns WHERE session = ?", [session], rows::turn)
    }

    pub fn is_open(&self, turn: TurnId) -> Result<bool> {
        self.exists("SELECT 1 FROM turns WHERE id = ?", [turn])
    }

    pub(super) fn check_open(&self, turn: &Turn) -> Result {
        if turn.is_detached() || self.is_open(turn.id)? { Ok(()) } else { Err(Error::Stopped) }
    }
}
