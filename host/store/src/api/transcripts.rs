//! What sessions have said. A reader gets a notice in place of a damaged entry; a brain gets an error.

use super::Store;
use crate::{Entry, EntryId, Hit, Logged, ReplyCalls, Result, Search, SessionId};

impl Store {
    /// Every entry, for a reader. Oldest first.
    pub async fn transcript(&self, session: SessionId) -> Result<Vec<Entry>> {
        self.database.scan(move |db| db.transcript(session)).await
    }

    /// Up to `limit` entries, for a reader. Newest first.
    pub async fn entries_before(
        &self,
        session: SessionId,
        before: Option<EntryId>,
        limit: usize,
    ) -> Result<Vec<Entry>> {
        self.database.scan(move |db| db.entries_before(session, before, limit)).await
    }

    /// For a brain. Oldest first.
    pub async fn entries_after(&self, session: SessionId, after: EntryId) -> Result<Vec<Entry>> {
        self.database.scan(move |db| db.entries_after(session, after)).await
    }

    /// The calls of the session's last reply, each with its state. None, if a message has come since.
    pub async fn last_calls(&self, session: SessionId) -> Result<ReplyCalls> {
        self.database.scan(move |db| db.last_calls(session)).await
    }

    /// Tells a session's model of something that happened between its turns. It starts no turn.
    pub async fn add_notice(&self, session: SessionId, text: String) -> Result {
        self.database.write(move |tx| tx.add_notice(session, text)).await
    }

    /// It first brings the index up to date.
    pub async fn search(&self, search: Search) -> Result<Vec<Hit>> {
        self.database.fill_cache(|tx| tx.index_some()).await?;
        self.database.scan(move |db| db.search(&search)).await
    }

    /// The lowest cursor that the journal can still be read from, and the newest event's id.
    pub async fn journal_span(&self) -> Result<(i64, i64)> {
        self.database.lookup(|db| db.journal_span())
    }

    /// Up to `limit` events after `cursor`, and the cursor to go on from. Deleted sessions' events are left out.
    pub async fn journal(&self, cursor: i64, limit: usize) -> Result<(Vec<Logged>, i64)> {
        self.database.scan(move |db| db.journal(cursor, limit)).await
    }
}
