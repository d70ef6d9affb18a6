//! Reads for someone who browses. Each costs what it returns, however long the transcript is.

use super::columns::Salvage;
use super::rows;
use super::transaction::Db;
use crate::{Entry, EntryId, Result, SessionId, TranscriptPart, TreeMember, WaitingMessage, Window};

const NO_END: EntryId = EntryId(i64::MAX);

/// Selects from the entries that begin a step of the session `?1`.
macro_rules! steps {
    ($columns:literal, $rest:literal) => {
        concat!(
            "SELECT ",
            $columns,
            r#" FROM entries WHERE session = ?1 AND message NOT LIKE '{"type":"tool"%' "#,
            $rest
        )
    };
}

impl Db<'_> {
    pub fn transcript_part(&self, session: SessionId, window: Window, limit: usize) -> Result<TranscriptPart> {
        let steps_before = |end: EntryId, count: usize| {
            self.column::<EntryId>(steps!("id", "AND id < ?2 ORDER BY id DESC LIMIT ?3"), (session, end, count))
        };
        let steps_from = |start: EntryId, count: usize| {
            self.column::<EntryId>(steps!("id", "AND id >= ?2 ORDER BY id LIMIT ?3"), (session, start, count))
        };
        let (first, next) = match window {
            Window::Latest => (steps_before(NO_END, limit)?.pop().unwrap_or_default(), None),
            Window::Before(end) => (steps_before(end, limit)?.pop().unwrap_or_default(), steps_from(end, 1)?.pop()),
            Window::From(held) => {
                let first = steps_before(EntryId(held.0.saturating_add(1)), 1)?.pop().unwrap_or_default();
                (first, steps_from(first, limit + 1)?.get(limit).copied())
            }
        };
        let last = EntryId(next.unwrap_or(NO_END).0 - 1);
        let sql = "SELECT * FROM entries WHERE session = ? AND id BETWEEN ? AND ? ORDER BY id";
        Ok(TranscriptPart {
            entries: self.all(sql, (session, first, last), rows::entry_or_notice)?,
            endings: self.endings(session, first, last)?,
            has_earlier: !steps_before(first, 1)?.is_empty(),
            next,
            waiting: self.all("SELECT * FROM mail WHERE session = ? ORDER BY id LIMIT ?", (session, limit), |row| {
                Ok(WaitingMessage { message: rows::message_or_notice(row)?, steers: row.get("steers")? })
            })?,
            open_turn: self.column("SELECT id FROM turns WHERE session = ?", [session])?.pop(),
        })
    }

    pub fn first_and_latest(&self, session: SessionId, count: usize) -> Result<(Option<Entry>, Vec<Entry>)> {
        Ok((
            self.maybe(steps!("*", "ORDER BY id LIMIT 1"), [session], rows::entry_or_notice)?,
            self.all(steps!("*", "ORDER BY id DESC LIMIT ?2"), (session, count), rows::entry_or_notice)?,
        ))
    }

    pub fn tree_members(&self, tree: SessionId) -> Result<Vec<TreeMember>> {
        let sql = "SELECT s.id, s.parent, s.status, s.archived_at IS NOT NULL AS archived, s.input, s.output, s.usd,
                          r.request, r.started_at, r.ended_at
                   FROM sessions s LEFT JOIN runs r ON r.id = (SELECT max(id) FROM runs WHERE session = s.id)
                   WHERE s.tree = ? ORDER BY s.id";
        self.all(sql, [tree], |row| {
            let mut salvage = Salvage::new(row);
            Ok(TreeMember {
                id: row.get("id")?,
                parent: row.get("parent")?,
                status: salvage.status("status")?,
                archived: row.get("archived")?,
                usage: salvage.usage()?,
                request: row.get("request")?,
                started_at: row.get("started_at")?,
                ended_at: row.get("ended_at")?,
            })
        })
    }
}
