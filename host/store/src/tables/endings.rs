//! How each turn ended. The row is written in the commit that ends it.

use creel_core::Status;

use super::columns::Salvage;
use super::transaction::{Db, Tx};
use crate::sql::{Json, Row};
use crate::{Ending, EndingId, EntryId, RequestId, Result, SessionId, TurnId, TurnScope};

/// What has ended: a turn, or a message that had none.
pub struct Ended<'a> {
    pub session: SessionId,
    pub turn: Option<TurnId>,
    pub request: RequestId,
    /// `None` if it is damaged.
    pub scope: Option<&'a TurnScope>,
    /// The entry before its first.
    pub after: EntryId,
}

fn ending(row: &Row<'_>) -> Result<Ending> {
    let mut salvage = Salvage::new(row);
    Ok(Ending {
        id: row.get("id")?,
        has_run: row.get::<Option<TurnId>>("turn")?.is_some(),
        opening: row.get("opening")?,
        closing: row.get("closing")?,
        at: row.get("at")?,
        status: salvage.status("status")?,
        error: salvage.get("error")?,
        scope: salvage.json("stack")?,
        unfinished: salvage.get("unfinished")?,
    })
}

impl Db<'_> {
    /// Those that close with an entry from `first` to `last`.
    pub fn endings(&self, session: SessionId, first: EntryId, last: EntryId) -> Result<Vec<Ending>> {
        let sql = "SELECT * FROM endings WHERE session = ? AND closing BETWEEN ? AND ? ORDER BY closing, id";
        self.all(sql, (session, first, last), ending)
    }

    pub fn ending(&self, session: SessionId, id: EndingId) -> Result<Option<Ending>> {
        self.maybe("SELECT * FROM endings WHERE id = ? AND session = ?", (id, session), ending)
    }
}

impl Tx<'_> {
    /// It closes with the session's newest entry.
    pub(super) fn add_ending(&mut self, ended: &Ended<'_>, status: Status, error: Option<&str>) -> Result {
        let sql = "INSERT INTO endings (session, turn, request, opening, closing, at, status, error, stack) VALUES (
                       ?1, ?2, ?3, coalesce((SELECT min(id) FROM entries WHERE session = ?1 AND id > ?4), ?4),
                       coalesce((SELECT max(id) FROM entries WHERE session = ?1), ?4), ?5, ?6, ?7, ?8)";
        let Ended { session, turn, request, scope, after } = *ended;
        let scope = scope.filter(|_| status != Status::Completed).map(Json);
        self.execute(sql, (session, turn, request, after, self.now, status.as_str(), error, scope))?;
        self.changes.logged = true;
        self.changes.requests.push(ended.request);
        Ok(())
    }

    pub fn keep_unfinished(&mut self, turn: TurnId, request: RequestId, text: &str) -> Result {
        let sql = "UPDATE endings SET unfinished = ? WHERE request = ? AND turn = ? AND status != 'completed'";
        self.changes.logged |= self.execute(sql, (text, request, turn))? > 0;
        Ok(())
    }
}
