//! Sessions: finding, listing, archiving and deleting them.

use creel_core::{SessionKey, Stop};

use super::Store;
use crate::{
    ImportedSession, LiveCounts, Note, Restored, Result, Retention, Session, SessionFilter, SessionId, SessionPage,
    SessionRef,
};

/// Sessions archived in one transaction, so that other writers are not kept waiting.
const ARCHIVE_BATCH: usize = 500;

impl Store {
    pub async fn session(&self, id: SessionId) -> Result<Session> {
        self.database.lookup(|db| db.session(id))
    }

    /// The session with this key or uuid. Of several with one key, the one not archived, or else the newest.
    pub async fn find_session(&self, key_or_uuid: &str) -> Result<Option<Session>> {
        self.database.lookup(|db| db.find(key_or_uuid))
    }

    /// The session with this key that is not archived.
    pub async fn current_session(&self, key: &SessionKey) -> Result<Option<Session>> {
        self.database.lookup(|db| db.current(key))
    }

    /// Most recently active first.
    pub async fn sessions(&self, filter: SessionFilter) -> Result<Vec<Session>> {
        self.database.scan(move |db| db.sessions(&filter)).await
    }

    pub async fn session_page(&self, page: SessionPage) -> Result<Vec<Session>> {
        self.database.scan(move |db| db.session_page(&page)).await
    }

    /// The sessions of the tree with this root, archived ones too. Newest first.
    pub async fn tree_page(&self, tree: SessionId, before: Option<SessionId>, limit: usize) -> Result<Vec<Session>> {
        self.database.scan(move |db| db.tree_page(tree, before, limit)).await
    }

    /// The session and its descendants, each before its children.
    pub async fn subtree(&self, id: SessionId) -> Result<Vec<Session>> {
        self.database.scan(move |db| db.subtree(id)).await
    }

    /// The session and its ancestors.
    pub async fn lineage(&self, id: SessionId) -> Result<Vec<SessionId>> {
        self.database.lookup(|db| db.lineage(id))
    }

    pub async fn live_counts(&self) -> Result<LiveCounts> {
        self.database.scan(|db| db.live_counts()).await
    }

    pub async fn note<T: Note>(&self, id: SessionId) -> Result<Option<T>> {
        self.database.lookup(|db| db.note(id))
    }

    /// Makes the session if it is new.
    pub async fn open_session(&self, session: SessionRef) -> Result<Session> {
        self.database.write(move |tx| tx.open_session(&session)).await
    }

    /// Makes the session if it is new. `None` goes back to its agent's model.
    pub async fn set_model(&self, session: SessionRef, model: Option<String>) -> Result {
        self.database.write(move |tx| tx.set_model(&session, model.as_deref())).await
    }

    /// Returns `false`, and changes nothing, if its uuid is taken.
    pub async fn import_session(&self, imported: ImportedSession) -> Result<bool> {
        self.database.write(move |tx| tx.import(&imported)).await
    }

    /// Archives the session and its descendants, which frees their keys. History stays readable. Returns `false`, and
    /// changes nothing, if one of them has work left.
    pub async fn archive(&self, id: SessionId) -> Result<bool> {
        self.database.write(move |tx| tx.archive(id)).await
    }

    /// As [`Self::archive`], after a stop by the user.
    pub async fn stop_and_archive(&self, id: SessionId) -> Result<bool> {
        let stopped_and_archived = self.database.write(move |tx| {
            tx.stop(id, &Stop::ByUser)?;
            tx.archive(id)
        });
        stopped_and_archived.await
    }

    /// Archives the sessions that have been kept long enough, unless something below them has work left. It takes
    /// several transactions.
    pub async fn archive_expired(&self, keep: Retention) -> Result {
        let expired = self.database.lookup(|db| db.expired(keep))?;
        for batch in expired.chunks(ARCHIVE_BATCH) {
            let batch = batch.to_vec();
            self.database.write(move |tx| tx.archive_if_any(&batch)).await?;
        }
        Ok(())
    }

    /// Makes an archived session current again, with the descendants that were archived along with it.
    pub async fn restore(&self, id: SessionId) -> Result<Restored> {
        self.database.write(move |tx| tx.restore(id)).await
    }

    /// Stops the session, then removes it and its descendants with their transcripts. Returns what was removed.
    pub async fn delete(&self, id: SessionId) -> Result<Vec<Session>> {
        self.database.write(move |tx| tx.delete(id)).await
    }
}
