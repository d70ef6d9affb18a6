//! Archiving, restoring, importing and deleting sessions.

use creel_core::{Millis, Stop};
use serde::{Deserialize, Serialize};

use super::transaction::{Db, Tx};
use crate::{Cutoff, ImportedSession, Note, NoteValue, Restored, Result, Retention, Session, SessionId, SessionRef};

/// When a session was last restored. Its age counts from then.
#[derive(Serialize, Deserialize)]
struct RestoredAt(Millis);

impl Note for RestoredAt {
    const NAME: &str = "restored";
}

impl Db<'_> {
    pub fn expired(&self, keep: Retention) -> Result<Vec<SessionId>> {
        let sql = "SELECT id FROM sessions WHERE archived_at IS NULL AND parent IS NOT NULL
                       AND NOT live AND status != 'idle' AND active_at <= ?
                   UNION ALL SELECT id FROM sessions WHERE archived_at IS NULL AND active_at <= ?
                   UNION ALL SELECT id FROM sessions WHERE archived_at IS NULL AND created_at <= ?3 AND NOT EXISTS (
                       SELECT 1 FROM notes WHERE session = id AND name = ?4 AND CAST(value AS INTEGER) > ?3)";
        let ago = |span: Millis| self.now.saturating_sub(span);
        self.column(sql, (ago(keep.finished_subagent), ago(keep.idle), ago(keep.total), RestoredAt::NAME))
    }
}

impl Tx<'_> {
    /// Returns `false`, and changes nothing, if the session or a descendant has work left.
    pub fn archive(&mut self, id: SessionId) -> Result<bool> {
        self.derive_statuses()?;
        if self.subtree(id)?.iter().any(|session| session.status.is_live()) {
            return Ok(false);
        }
        self.mark_archived(id)?;
        Ok(true)
    }

    pub fn archive_if_any(&mut self, ids: &[SessionId]) -> Result {
        for id in ids {
            if self.session_if_any(*id)?.is_some() {
                self.archive(*id)?;
            }
        }
        Ok(())
    }

    pub fn restore(&mut self, id: SessionId) -> Result<Restored> {
        let session = self.session(id)?;
        if let Some((parent, _)) = &session.parent {
            let parent = self.session(*parent)?;
            if parent.archived {
                return Ok(Restored::ParentArchived(parent));
            }
        }
        if let Some(current) = self.current(&session.key)? {
            return Ok(Restored::KeyTaken(current));
        }
        let archived_at: Option<Millis> =
            self.one("SELECT archived_at FROM sessions WHERE id = ?", [id], |row| row.get(0))?;
        let mut restored = 0;
        for Session { id, .. } in self.subtree(id)? {
            let sql = "UPDATE sessions SET archived_at = NULL, active_at = ? WHERE id = ? AND archived_at >= ?";
            if self.execute(sql, (self.now, id, archived_at))? > 0 {
                self.set_note(id, &NoteValue::of(&RestoredAt(self.now))?)?;
                restored += 1;
            }
        }
        // Another process may not have noticed yet that it was archived.
        self.cut_off(id, Cutoff::Archived)?;
        self.changes.logged = true;
        Ok(Restored::Sessions(restored))
    }

    pub fn import(&mut self, imported: &ImportedSession) -> Result<bool> {
        let SessionRef { key, uuid } = &imported.session;
        if self.has_uuid(uuid)? {
            return Ok(false);
        }
        let archived_at = (imported.archived || self.current(key)?.is_some()).then_some(self.now);
        let id = self.insert(
            "INSERT INTO sessions (uuid, key, agent, tree, depth, label, status, outcome, created_at, active_at, archived_at)
             VALUES (?1, ?2, ?3, 0, 0, ?4, 'idle', 'idle', ?5, ?5, ?6)",
            (uuid, key.to_string(), key.agent().as_str(), &imported.label, self.now, archived_at),
        )?;
        self.execute("UPDATE sessions SET tree = id WHERE id = ?", [id])?;
        self.seed(&self.session(SessionId(id))?, &imported.past)?;
        Ok(true)
    }

    pub fn delete(&mut self, id: SessionId) -> Result<Vec<Session>> {
        self.stop(id, &Stop::ByUser)?;
        self.derive_statuses()?;
        let removed = self.subtree(id)?;
        for session in &removed {
            let sql = "DELETE FROM entry_words WHERE rowid IN (SELECT id FROM entries WHERE session = ?)";
            self.execute(sql, [session.id])?;
        }
        self.execute("DELETE FROM sessions WHERE id = ?", [id])?;
        Ok(removed)
    }
}
