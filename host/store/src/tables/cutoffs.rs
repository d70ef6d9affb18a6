//! Remembers each session's last stop, for the programs that outlive their turn in whichever process.

use serde::{Deserialize, Serialize};

use super::transaction::{Db, Tx};
use crate::{Cutoff, Note, NoteValue, Result, SessionId, TurnId};

/// It holds for the session's descendants too. Turns are numbered in order, so no clock has to be trusted.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LastCutoff {
    cutoff: Cutoff,
    /// The newest turn that any session had begun by then.
    newest_turn: TurnId,
}

impl Note for LastCutoff {
    const NAME: &str = "cutoff";
}

impl Db<'_> {
    pub fn cutoff_since(&self, session: SessionId, turn: TurnId) -> Result<Option<Cutoff>> {
        let sql = "SELECT archived_at IS NOT NULL FROM sessions WHERE id = ?";
        match self.maybe(sql, [session], |row| row.get(0))? {
            None => return Ok(Some(Cutoff::Deleted)),
            Some(true) => return Ok(Some(Cutoff::Archived)),
            Some(false) => {}
        }
        for id in self.lineage(session)? {
            if let Some(last) = self.note::<LastCutoff>(id)?
                && last.newest_turn >= turn
            {
                return Ok(Some(last.cutoff));
            }
        }
        Ok(None)
    }
}

impl Tx<'_> {
    /// Cuts off what the turns so far have left running in the session and its descendants.
    pub(super) fn cut_off(&mut self, session: SessionId, cutoff: Cutoff) -> Result {
        match self.last_id("turns", "id")?.map(TurnId) {
            Some(newest_turn) => self.set_note(session, &NoteValue::of(&LastCutoff { cutoff, newest_turn })?),
            None => Ok(()),
        }
    }
}
