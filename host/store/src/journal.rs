//! What has happened, in order, for readers that come and go. It is written in the commit that it tells of.

use creel_core::{Millis, Status};

use crate::damage::Salvage;
use crate::db::Parsed;
use crate::{Db, Entry, EntryId, Result, Session, SessionId, Tx};

/// How many events a reader may fall behind.
const KEPT: i64 = 100_000;

#[derive(Debug)]
pub struct Logged {
    pub id: i64,
    pub at: Millis,
    pub session: Session,
    pub what: Happened,
}

#[derive(Debug)]
pub enum Happened {
    Status(Status),
    Entry(Box<Entry>),
}

impl Db<'_> {
    /// The lowest cursor that can still be resumed from, and the newest event's id.
    pub fn journal_span(&self) -> Result<(i64, i64)> {
        let sql = "SELECT coalesce((SELECT min(id) - 1 FROM events), 0), coalesce((SELECT max(id) FROM events), 0)";
        self.one(sql, (), |row| row.try_into())
    }

    /// Up to `limit` events after `cursor`, and the cursor to go on from. Deleted sessions' events are left out.
    pub fn journal(&self, cursor: i64, limit: usize) -> Result<(Vec<Logged>, i64)> {
        type Row = (i64, Millis, SessionId, Option<Parsed<Status>>, Option<EntryId>);
        let sql = "SELECT id, at, session, status, entry FROM events WHERE id > ? ORDER BY id LIMIT ?";
        let rows: Vec<Row> = self.all(sql, (cursor, limit), |row| {
            Ok((
                row.get("id")?,
                row.get("at")?,
                row.get("session")?,
                Salvage::new(row).get("status")?,
                row.get("entry")?,
            ))
        })?;
        let (next, mut events) = (rows.last().map_or(cursor, |row| row.0), Vec::new());
        for (id, at, session, status, entry) in rows {
            let session = match self.session(session) {
                Err(crate::Error::Stopped) => continue,
                found => found?,
            };
            let entry =
                self.maybe("SELECT * FROM entries WHERE id = ?", [entry], crate::transcript::entry_or_notice)?;
            let what = status.map(|status| Happened::Status(status.0)).or(entry.map(Box::new).map(Happened::Entry));
            events.extend(what.map(|what| Logged { id, at, session, what }));
        }
        Ok((events, next))
    }
}

impl Tx<'_> {
    pub(crate) fn log(&mut self, session: SessionId, status: Option<Status>, entry: Option<EntryId>) -> Result {
        let sql = "INSERT INTO events (at, session, status, entry) VALUES (?, ?, ?, ?)";
        let id = self.insert(sql, (self.now, session, status.map(Status::as_str), entry))?;
        if id % 1024 == 0 {
            self.execute("DELETE FROM events WHERE id <= ?", [id - KEPT])?;
        }
        self.changes.logged = true;
        Ok(())
    }
}
