//! Session rows, and the tree that they form.

use creel_core::{AgentId, Message, Millis, SessionKey, Status, Usage};
use rusqlite::Row;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::damage::Salvage;
use crate::db::{Json, id, json};
use crate::{Db, Result, Tx};

id!(SessionId);

#[derive(Debug, Clone)]
pub struct Session {
    pub id: SessionId,
    pub uuid: String,
    pub key: SessionKey,
    pub parent: Option<(SessionId, SessionKey)>,
    pub tree: SessionId,
    pub depth: u32,
    pub label: Option<String>,
    pub model: Option<String>,
    pub status: Status,
    pub usage: Usage,
    pub created_at: Millis,
    pub active_at: Millis,
    pub archived: bool,
    /// Why a part of its row could not be read. Such a session is listed, and takes no turn.
    pub damage: Option<String>,
    pub(crate) outcome: Status,
}

impl Session {
    /// How a session that has had no message would stand. It has no row.
    pub fn blank(key: SessionKey) -> Self {
        Self {
            id: SessionId(0),
            uuid: String::new(),
            key,
            parent: None,
            tree: SessionId(0),
            depth: 0,
            label: None,
            model: None,
            status: Status::Idle,
            usage: Usage::default(),
            created_at: 0,
            active_at: 0,
            archived: false,
            damage: None,
            outcome: Status::Idle,
        }
    }
}

macro_rules! select {
    ($rest:expr) => {
        concat!("SELECT s.*, p.key AS parent_key FROM sessions s LEFT JOIN sessions p ON p.id = s.parent ", $rest)
    };
}

fn session(row: &Row<'_>) -> rusqlite::Result<Session> {
    let parent = match row.get("parent")? {
        // Damage to the parent's key is the parent's.
        Some(parent) => Some((parent, Salvage::new(row).key("parent_key")?)),
        None => None,
    };
    let mut salvage = Salvage::new(row);
    Ok(Session {
        id: row.get("id")?,
        uuid: salvage.get("uuid")?.unwrap_or_else(|| "damaged".into()),
        key: salvage.key("key")?,
        parent,
        tree: row.get("tree")?,
        depth: salvage.get("depth")?.unwrap_or_default(),
        label: salvage.get("label")?,
        model: salvage.get("model")?,
        status: salvage.status("status")?,
        outcome: salvage.status("outcome")?,
        usage: salvage.usage()?,
        created_at: row.get("created_at")?,
        active_at: row.get("active_at")?,
        archived: row.get::<_, Option<Millis>>("archived_at")?.is_some(),
        damage: salvage.damage,
    })
}

/// Which sessions to list.
#[derive(Debug, Clone, Default)]
pub struct SessionFilter {
    pub agent: Option<AgentId>,
    pub label: Option<String>,
    pub archived_too: bool,
}

/// One page of the most recently active sessions.
#[derive(Debug, Clone)]
pub struct SessionPage {
    pub agent: Option<AgentId>,
    pub roots_only: bool,
    pub archived: bool,
    /// The last activity and the id of the session before the page.
    pub after: Option<(Millis, SessionId)>,
    pub limit: usize,
}

/// A value that is kept with a session, one of each type.
pub trait Note: Serialize + DeserializeOwned {
    const NAME: &str;
}

impl Db<'_> {
    pub fn session(&self, id: SessionId) -> Result<Session> {
        self.maybe(select!("WHERE s.id = ?"), [id], session)?.ok_or(crate::Error::Stopped)
    }

    /// The session with this id or key. Of several with one key, the one not archived, or else the newest.
    pub fn find(&self, key_or_id: &str) -> Result<Option<Session>> {
        self.maybe(
            select!("WHERE s.key = ?1 OR s.uuid = ?1 ORDER BY s.archived_at IS NULL DESC, s.id DESC"),
            [key_or_id],
            session,
        )
    }

    /// Most recently active first.
    pub fn sessions(&self, filter: &SessionFilter) -> Result<Vec<Session>> {
        let params = (filter.agent.as_ref().map(AgentId::as_str), &filter.label);
        let sql = if filter.archived_too {
            select!("WHERE (?1 IS NULL OR s.agent = ?1) AND (?2 IS NULL OR s.label = ?2) ORDER BY s.active_at DESC")
        } else {
            select!(
                "WHERE s.archived_at IS NULL AND (?1 IS NULL OR s.agent = ?1) AND (?2 IS NULL OR s.label = ?2) ORDER BY s.active_at DESC"
            )
        };
        self.all(sql, params, session)
    }

    pub fn session_page(&self, page: &SessionPage) -> Result<Vec<Session>> {
        macro_rules! page {
            ($archived:literal) => {
                select!(concat!(
                    "WHERE s.archived_at ",
                    $archived,
                    " AND (s.active_at, s.id) < (?1, ?2) AND (?3 IS NULL OR s.agent = ?3)
                     AND (NOT ?4 OR s.parent IS NULL) ORDER BY s.active_at DESC, s.id DESC LIMIT ?5"
                ))
            };
        }
        let (active_at, id) = page.after.unwrap_or((Millis::MAX, SessionId(0)));
        let params = (active_at, id, page.agent.as_ref().map(AgentId::as_str), page.roots_only, page.limit);
        self.all(if page.archived { page!("IS NOT NULL") } else { page!("IS NULL") }, params, session)
    }

    /// The sessions of `root`'s tree that are archived just if it is, newest first.
    pub fn tree_page(&self, root: &Session, before: Option<SessionId>, limit: usize) -> Result<Vec<Session>> {
        let sql = select!("WHERE s.tree = ? AND s.id < ? AND (? OR s.archived_at IS NULL) ORDER BY s.id DESC LIMIT ?");
        self.all(sql, (root.tree, before.unwrap_or(SessionId(i64::MAX)), root.archived, limit), session)
    }

    /// How many sessions are queued, running and waiting.
    pub fn live_counts(&self) -> Result<[u64; 3]> {
        let sql = "SELECT count(*) FILTER (WHERE status = 'queued'), count(*) FILTER (WHERE status = 'running'),
                          count(*) FILTER (WHERE status = 'waiting')
                   FROM sessions INDEXED BY sessions_live WHERE live";
        self.one(sql, (), |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?]))
    }

    /// Oldest first.
    pub fn children(&self, id: SessionId) -> Result<Vec<Session>> {
        self.all(select!("WHERE s.parent = ? ORDER BY s.id"), [id], session)
    }

    /// The session and its descendants, each one before its children.
    pub fn subtree(&self, id: SessionId) -> Result<Vec<Session>> {
        let (mut pending, mut found) = (vec![self.session(id)?], Vec::new());
        while let Some(next) = pending.pop() {
            pending.extend(self.children(next.id)?.into_iter().rev());
            found.push(next);
        }
        Ok(found)
    }

    /// The session and its ancestors.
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
    /// The current session for `key`, which is made if there is none.
    pub fn open_session(&mut self, key: &SessionKey) -> Result<Session> {
        match self.find(&key.to_string())? {
            Some(session) if !session.archived => Ok(session),
            _ => self.create_session(key, &uuid::Uuid::new_v4().to_string(), None, None),
        }
    }

    pub(crate) fn create_session(
        &mut self,
        key: &SessionKey,
        uuid: &str,
        parent: Option<&Session>,
        label: Option<&str>,
    ) -> Result<Session> {
        let (parent_id, tree, depth) =
            parent.map_or((None, SessionId(0), 0), |parent| (Some(parent.id), parent.tree, parent.depth + 1));
        let id = self.insert(
            "INSERT INTO sessions (uuid, key, agent, parent, tree, depth, label, status, outcome, created_at, active_at)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, 'idle', 'idle', ?8, ?8)",
            (uuid, key.to_string(), key.agent().as_str(), parent_id, tree, depth, label, self.now),
        )?;
        self.execute("UPDATE sessions SET tree = id WHERE id = ? AND parent IS NULL", [id])?;
        self.session(SessionId(id))
    }

    /// Adds a session from elsewhere under its own id, and returns whether that id was new. It is archived if it was a
    /// subagent, or if its key has a session here.
    pub fn import(
        &mut self,
        key: &SessionKey,
        uuid: &str,
        label: Option<&str>,
        past: &[(Millis, Message)],
    ) -> Result<bool> {
        if self.exists("SELECT 1 FROM sessions WHERE uuid = ?", [uuid])? {
            return Ok(false);
        }
        let archived = key.kind() == "subagent" || self.find(&key.to_string())?.is_some_and(|known| !known.archived);
        let id = self.insert(
            "INSERT INTO sessions (uuid, key, agent, tree, depth, label, status, outcome, created_at, active_at, archived_at)
             VALUES (?1, ?2, ?3, 0, 0, ?4, 'idle', 'idle', ?5, ?5, ?6)",
            (uuid, key.to_string(), key.agent().as_str(), label, self.now, archived.then_some(self.now)),
        )?;
        self.execute("UPDATE sessions SET tree = id WHERE id = ?", [id])?;
        self.seed(&self.session(SessionId(id))?, past)
    }

    pub fn set_model(&mut self, id: SessionId, model: Option<&str>) -> Result {
        self.execute("UPDATE sessions SET model = ? WHERE id = ?", (model, id)).map(drop)
    }

    pub fn set_note<T: Note>(&mut self, id: SessionId, note: &T) -> Result {
        let sql = "INSERT INTO notes VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value WHERE value != excluded.value";
        self.execute(sql, (id, T::NAME, Json(note))).map(drop)
    }
}
