//! Session rows, the tree that they form, and their notes.

use creel_core::{AgentId, Millis, SessionKey, Status};

use super::columns::json;
use super::rows;
use super::transaction::{Db, Tx};
use crate::{
    Error, LiveCounts, Note, NoteValue, Result, Session, SessionFilter, SessionId, SessionPage, SessionRef,
    SessionTraits,
};

macro_rules! select {
    ($rest:expr) => {
        concat!("SELECT s.*, p.key AS parent_key FROM sessions s LEFT JOIN sessions p ON p.id = s.parent ", $rest)
    };
}

impl Db<'_> {
    pub fn session(&self, id: SessionId) -> Result<Session> {
        self.session_if_any(id)?.ok_or(Error::Missing)
    }

    pub(super) fn session_if_any(&self, id: SessionId) -> Result<Option<Session>> {
        self.maybe(select!("WHERE s.id = ?"), [id], rows::session)
    }

    pub fn find(&self, key_or_uuid: &str) -> Result<Option<Session>> {
        let sql = select!("WHERE s.key = ?1 OR s.uuid = ?1 ORDER BY s.archived_at IS NULL DESC, s.id DESC");
        self.maybe(sql, [key_or_uuid], rows::session)
    }

    pub fn current(&self, key: &SessionKey) -> Result<Option<Session>> {
        self.maybe(select!("WHERE s.key = ? AND s.archived_at IS NULL"), [key.to_string()], rows::session)
    }

    pub(super) fn has_uuid(&self, uuid: &str) -> Result<bool> {
        self.exists("SELECT 1 FROM sessions WHERE uuid = ?", [uuid])
    }

    pub fn sessions(&self, filter: &SessionFilter) -> Result<Vec<Session>> {
        macro_rules! matching {
            ($archived:literal) => {
                select!(concat!(
                    "WHERE ",
                    $archived,
                    " (?1 IS NULL OR s.agent = ?1) AND (?2 IS NULL OR s.label = ?2) ORDER BY s.active_at DESC"
                ))
            };
        }
        let sql = if filter.archived_too { matching!("") } else { matching!("s.archived_at IS NULL AND") };
        self.all(sql, (filter.agent.as_ref().map(AgentId::as_str), &filter.label), rows::session)
    }

    pub fn session_page(&self, page: &SessionPage) -> Result<Vec<Session>> {
        macro_rules! page {
            ($archived:literal) => {
                select!(concat!(
                    "WHERE s.archived_at ",
                    $archived,
                    " AND (s.active_at, s.id) < (?1, ?2) AND s.active_at >= ?3 AND (?4 IS NULL OR s.agent = ?4)
                     AND (?5 IS NULL OR s.status = ?5) AND (NOT ?6 OR s.parent IS NULL)
                     ORDER BY s.active_at DESC, s.id DESC LIMIT ?7"
                ))
            };
        }
        let SessionTraits { agent, status, since, until } = &page.only;
        let end = (until.unwrap_or(Millis::MAX), SessionId(0));
        let (active_at, id) = page.after.map_or(end, |after| after.min(end));
        let (agent, status) = (agent.as_ref().map(AgentId::as_str), status.map(Status::as_str));
        let params = (active_at, id, since.unwrap_or(Millis::MIN), agent, status, page.roots_only, page.limit);
        self.all(if page.archived { page!("IS NOT NULL") } else { page!("IS NULL") }, params, rows::session)
    }

    pub fn tree_page(&self, tree: SessionId, before: Option<SessionId>, limit: usize) -> Result<Vec<Session>> {
        let sql = select!("WHERE s.tree = ? AND s.id < ? ORDER BY s.id DESC LIMIT ?");
        self.all(sql, (tree, before.unwrap_or(SessionId(i64::MAX)), limit), rows::session)
    }

    pub fn live_counts(&self) -> Result<LiveCounts> {
        let sql = "SELECT count(*) FILTER (WHERE status = 'queued'), count(*) FILTER (WHERE status = 'running'),
                          count(*) FILTER (WHERE status = 'waiting')
                   FROM sessions INDEXED BY sessions_live WHERE live";
        self.one(sql, (), |row| Ok(LiveCounts { queued: row.get(0)?, running: row.get(1)?, waiting: row.get(2)? }))
    }

    pub fn subtree(&self, id: SessionId) -> Result<Vec<Session>> {
        let mut pending = vec![self.session(id)?];
        let mut found = Vec::new();
        while let Some(next) = pending.pop() {
            pending.extend(self.all(select!("WHERE s.parent = ? ORDER BY s.id DESC"), [next.id], rows::session)?);
            found.push(next);
        }
        Ok(found)
    }

    pub fn lineage(&self, id: SessionId) -> Result<Vec<SessionId>> {
        self.column(
            "WITH RECURSIVE up (id) AS (VALUES (?) UNION SELECT parent FROM sessions JOIN up USING (id) WHERE parent IS NOT NULL)
             SELECT id FROM up",
            [id],
        )
    }

    pub fn note<T: Note>(&self, id: SessionId) -> Result<Option<T>> {
        self.maybe("SELECT value FROM notes WHERE session = ? AND name = ?", (id, T::NAME), |row| json(row, "value"))
    }
}

impl Tx<'_> {
    /// The session that `wanted` means, which is made if it is new.
    pub fn open_session(&mut self, wanted: &SessionRef) -> Result<Session> {
        match self.current(&wanted.key)? {
            Some(session) if session.uuid == wanted.uuid => Ok(session),
            None if !self.has_uuid(&wanted.uuid)? => self.create_session(wanted, None, None),
            _ => Err(Error::Conflict),
        }
    }

    pub(super) fn create_session(
        &mut self,
        SessionRef { key, uuid }: &SessionRef,
        parent: Option<&Session>,
        label: Option<&str>,
    ) -> Result<Session> {
        let tree = parent.map_or(SessionId(0), |parent| parent.tree);
        let depth = parent.map_or(0, |parent| parent.depth + 1);
        let id = self.insert(
            "INSERT INTO sessions (uuid, key, agent, parent, tree, depth, label, status, outcome, created_at, active_at)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, 'idle', 'idle', ?8, ?8)",
            (uuid, key.to_string(), key.agent().as_str(), parent.map(|parent| parent.id), tree, depth, label, self.now),
        )?;
        self.execute("UPDATE sessions SET tree = id WHERE id = ? AND parent IS NULL", [id])?;
        self.session(SessionId(id))
    }

    pub fn set_model(&mut self, session: &SessionRef, model: Option<&str>) -> Result {
        let id = self.open_session(session)?.id;
        self.execute("UPDATE sessions SET model = ? WHERE id = ?", (model, id))?;
        Ok(())
    }

    /// Sets the status that the session takes once no work is left.
    pub(super) fn set_outcome(&mut self, id: SessionId, outcome: Status) -> Result {
        self.execute("UPDATE sessions SET outcome = ? WHERE id = ?", (outcome.as_str(), id))?;
        Ok(())
    }

    pub(super) fn set_note(&mut self, id: SessionId, note: &NoteValue) -> Result {
        let sql = "INSERT INTO notes VALUES (?, ?, ?)
                   ON CONFLICT DO UPDATE SET value = excluded.value WHERE value != excluded.value";
        self.execute(sql, (id, note.name, &note.json))?;
        Ok(())
    }

    pub(super) fn mark_archived(&mut self, id: SessionId) -> Result {
        for session in self.subtree(id)? {
            if !session.archived {
                self.execute("UPDATE sessions SET archived_at = ? WHERE id = ?", (self.now, session.id))?;
                self.changes.archived.push(session.uuid);
                self.changes.logged = true;
            }
        }
        Ok(())
    }
}
