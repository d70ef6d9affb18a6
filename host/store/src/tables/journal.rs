//! What has happened, in order, for readers that come and go. It is written in the commit that it tells of.

use creel_core::{Millis, Status};

use super::columns::Salvage;
use super::rows;
use super::transaction::{Db, Tx};
use crate::sql::Parsed;
use crate::{EntryId, Happened, Logged, Result, SessionId};

/// How many events a reader may fall behind.
const KEPT: i64 = 100_000;
const EVENTS_PER_TRIM: i64 = 1024;

struct Event {
    id: i64,
    at: Millis,
    session: SessionId,
    status: Option<Parsed<Status>>,
    entry: Option<EntryId>,
    approval: Option<i64>,
}

impl Db<'_> {
    pub fn journal_span(&self) -> Result<(i64, i64)> {
        let sql = "SELECT coalesce((SELECT min(id) - 1 FROM events), 0), coalesce((SELECT max(id) FROM events), 0)";
        self.one(sql, (), |row| row.try_into())
    }

    pub fn journal(&self, cursor: i64, limit: usize) -> Result<(Vec<Logged>, i64)> {
        let events = self.all("SELECT * FROM events WHERE id > ? ORDER BY id LIMIT ?", (cursor, limit), |row| {
            Ok(Event {
                id: row.get("id")?,
                at: row.get("at")?,
                session: row.get("session")?,
                status: Salvage::new(row).get("status")?,
                entry: row.get("entry")?,
                approval: row.get("approval")?,
            })
        })?;
        let next_cursor = events.last().map_or(cursor, |event| event.id);
        let mut logged = Vec::new();
        for Event { id, at, session, status, entry, approval } in events {
            let Some(session) = self.session_if_any(session)? else { continue };
            let what = match (status, approval) {
                (Some(Parsed(status)), _) => Some(Happened::Status(status)),
                (None, Some(number)) => {
                    self.approval_numbered(number)?.map(|found| Happened::Approval(Box::new(found)))
                }
                (None, None) => {
                    let entry = self.maybe("SELECT * FROM entries WHERE id = ?", [entry], rows::entry_or_notice)?;
                    entry.map(|entry| Happened::Entry(Box::new(entry)))
                }
            };
            let Some(what) = what else { continue };
            logged.push(Logged { id, at, session, what });
        }
        Ok((logged, next_cursor))
    }
}

impl Tx<'_> {
    pub(super) fn log_status(&mut self, session: SessionId, status: Status) -> Result {
        self.log(session, Some(status), None, None)
    }

    pub(super) fn log_entry(&mut self, session: SessionId, entry: EntryId) -> Result {
        self.log(session, None, Some(entry), None)
    }

    pub(super) fn log_approval(&mut self, session: SessionId, number: i64) -> Result {
        self.log(session, None, None, Some(number))
    }

    fn log(
        &mut self,
        session: SessionId,
        status: Option<Status>,
        entry: Option<EntryId>,
        approval: Option<i64>,
    ) -> Result {
        let sql = "INSERT INTO events (at, session, status, entry, approval) VALUES (?, ?, ?, ?, ?)";
        let id = self.insert(sql, (self.now, session, status.map(Status::as_str), entry, approval))?;
        if id % EVENTS_PER_TRIM == 0 {
            self.execute("DELETE FROM events WHERE id <= ?", [id - KEPT])?;
        }
        self.changes.logged = true;
        Ok(())
    }
}
