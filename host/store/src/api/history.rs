//! The past, for someone who browses it.

use creel_core::Millis;

use super::Store;
use crate::{Ending, EndingId, Entry, EntryId, Result, SessionId, Spending, TranscriptPart, TreeMember, Window};

impl Store {
    /// Up to `limit` steps.
    pub async fn transcript_part(&self, session: SessionId, window: Window, limit: usize) -> Result<TranscriptPart> {
        self.database.scan(move |db| db.transcript_part(session, window, limit)).await
    }

    /// The session's first message, and its last `count`, newest first. The results of calls are left out.
    pub async fn first_and_latest(&self, session: SessionId, count: usize) -> Result<(Option<Entry>, Vec<Entry>)> {
        self.database.lookup(|db| db.first_and_latest(session, count))
    }

    /// Oldest first. Turns that ended before the store had its fourth format have none.
    pub async fn endings(&self, session: SessionId) -> Result<Vec<Ending>> {
        self.database.scan(move |db| db.endings(session, EntryId(0), EntryId(i64::MAX))).await
    }

    pub async fn ending(&self, session: SessionId, id: EndingId) -> Result<Option<Ending>> {
        self.database.lookup(|db| db.ending(session, id))
    }

    /// Every session of the tree with this root, archived ones too. Oldest first.
    pub async fn tree_members(&self, tree: SessionId) -> Result<Vec<TreeMember>> {
        self.database.scan(move |db| db.tree_members(tree)).await
    }

    /// The quarters of an hour that start from `since` and before `until`, by time, agent and model. Archiving or deleting
    /// a session takes nothing away from them.
    pub async fn spending(&self, since: Millis, until: Millis) -> Result<Vec<Spending>> {
        self.database.scan(move |db| db.spending(since, until)).await
    }
}
