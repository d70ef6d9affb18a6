//! The table of nodes, and the sessions that each holds.
//!
//! A node lives as long as its row does. It moves its row's expiry forward, and any node deletes a row that has expired,
//! which frees that node's sessions. Every write of a turn checks that its node still holds the session.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::notices::{CHANNEL, Notice};
use crate::sql::Json;
use crate::tables::{Db, LEFT_UNDER_CONFIG, Tx};
use crate::{Error, Node, RemoteChanges, Result, SessionId};

/// The oldest gateway that takes work leads.
const LEADER: &str = "(SELECT min(number) FROM nodes WHERE serves AND standby IS NULL)";
/// Lets a statement commit without waiting for the disk. Whatever relies on it commits later, and waits.
const NO_FLUSH: &str = "set_config('synchronous_commit', 'off', true) IS NOT NULL";

/// What a node says of itself.
#[derive(Clone)]
pub struct Profile {
    pub id: String,
    pub host: String,
    pub config: String,
    /// The inode of each shared folder that exists.
    pub folders: BTreeMap<PathBuf, u64>,
}

/// What a node learns with each renewal.
pub struct Renewal {
    pub leader: Option<Profile>,
    pub has_company: bool,
    pub has_expired_nodes: bool,
    /// The other nodes on its machine.
    pub neighbours: Vec<String>,
}

impl Db<'_> {
    pub fn nodes(&self) -> Result<Vec<Node>> {
        let sql = format!(
            "SELECT *, coalesce(number = {LEADER}, FALSE) AS leads,
                 (SELECT count(*) FROM sessions WHERE node = nodes.id) AS held,
                 CAST(extract(epoch FROM joined_at) * 1000 AS BIGINT) AS joined,
                 CAST(extract(epoch FROM expires_at - now()) * 1000 AS BIGINT) AS lease_left
             FROM nodes ORDER BY number"
        );
        self.all(&sql, (), |row| {
            Ok(Node {
                id: row.get("id")?,
                host: row.get("host")?,
                pid: row.get("pid")?,
                version: row.get("version")?,
                serves: row.get("serves")?,
                leads: row.get("leads")?,
                standby: row.get("standby")?,
                sessions: row.get("held")?,
                joined_at: row.get("joined")?,
                lease_left_ms: row.get("lease_left")?,
            })
        })
    }

    /// `None` if the node's row is gone.
    pub(super) fn renew(&self, own: &Profile, lease: Duration) -> Result<Option<Renewal>> {
        let sql = "UPDATE nodes SET expires_at = clock_timestamp() + ? * interval '1 second', config = ?, folders = ?
                   WHERE id = ? RETURNING id";
        if !self.exists(sql, (lease.as_secs_f64(), &own.config, Json(&own.folders), &own.id))? {
            return Ok(None);
        }
        // After the database has started, each node gets one lease's time to come back.
        let sql = "SELECT count(*) > 1, coalesce(min(expires_at) < now(), FALSE)
                       AND pg_postmaster_start_time() < now() - ? * interval '1 second' FROM nodes";
        let (has_company, has_expired_nodes) = self.one(sql, [lease.as_secs_f64()], |row| row.try_into())?;
        let neighbours = self.column("SELECT id FROM nodes WHERE host = ? AND id != ?", (&own.host, &own.id))?;
        Ok(Some(Renewal { leader: self.leader()?, has_company, has_expired_nodes, neighbours }))
    }

    pub(super) fn leader(&self) -> Result<Option<Profile>> {
        self.maybe(&format!("SELECT * FROM nodes WHERE number = {LEADER}"), (), |row| {
            let Json(folders) = row.get("folders")?;
            Ok(Profile { id: row.get("id")?, host: row.get("host")?, config: row.get("config")?, folders })
        })
    }

    pub(super) fn set_standby(&self, node: &str, reason: Option<&str>) -> Result {
        self.exists("UPDATE nodes SET standby = ? WHERE id = ? RETURNING id", (reason, node)).map(drop)
    }

    /// Returns whether `node` holds the session now. It waits for nobody, so nodes that lose a race lose no time.
    pub(super) fn claim(&self, session: SessionId, node: &str) -> Result<bool> {
        let sql = format!(
            "UPDATE sessions SET node = ?2 WHERE EXISTS (SELECT 1 FROM nodes WHERE id = ?2 FOR KEY SHARE) AND id = (
                 SELECT id FROM sessions WHERE id = ?1 AND (node IS NULL OR node = ?2) FOR NO KEY UPDATE SKIP LOCKED)
             RETURNING {NO_FLUSH}"
        );
        self.exists(&sql, (session, node))
    }

    /// Frees the session, and tells the other nodes if it has work.
    pub(super) fn release(&self, session: SessionId, node: &str) -> Result {
        let notice = Notice {
            from: node.into(),
            remote: RemoteChanges { woken: vec![session], ..RemoteChanges::default() },
            marker: None,
        };
        let notice = serde_json::to_string(&notice).map_err(|error| Error::Database(error.to_string()))?;
        let sql = format!(
            "UPDATE sessions SET node = NULL WHERE id = ?1 AND node = ?2
             RETURNING {NO_FLUSH}, CASE WHEN status = 'queued' OR EXISTS (SELECT 1 FROM turns WHERE session = ?1)
                 THEN pg_notify({CHANNEL}, '0 ' || ?3) IS NULL END"
        );
        self.exists(&sql, (session, node, notice)).map(drop)
    }
}

impl Tx<'_> {
    pub(super) fn join(&mut self, own: &Profile, serves: bool, lease: Duration) -> Result {
        let sql = "INSERT INTO nodes (id, host, pid, version, serves, config, folders, standby, expires_at)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, CASE WHEN ?5 THEN 'it is starting' END,
                       clock_timestamp() + ?8 * interval '1 second')
                   ON CONFLICT DO NOTHING";
        let (pid, version) = (std::process::id(), env!("CARGO_PKG_VERSION"));
        self.execute(
            sql,
            (&own.id, &own.host, pid, version, serves, &own.config, Json(&own.folders), lease.as_secs_f64()),
        )?;
        // A command that was only frozen gets its trees back, unless a gateway has taken them.
        self.execute("UPDATE sessions SET owner = ?1 WHERE owner LIKE ?2 || '%:' || ?1", (&own.id, LEFT_UNDER_CONFIG))?;
        Ok(())
    }

    /// Returns the ids of the nodes that were removed.
    pub(super) fn remove_expired_nodes(&mut self) -> Result<Vec<String>> {
        // A row that is locked is being renewed.
        let expired: Vec<String> =
            self.column("SELECT id FROM nodes WHERE expires_at < now() FOR UPDATE SKIP LOCKED", ())?;
        expired.iter().try_for_each(|node| self.remove_node(node))?;
        Ok(expired)
    }

    pub(super) fn remove_node(&mut self, node: &str) -> Result {
        // A claim that is under way ends first, and any later one finds no node.
        self.exists("SELECT 1 FROM nodes WHERE id = ? FOR UPDATE", [node])?;
        // A root's clock measures one turn's work, so the time that nobody was working does not count.
        let sql = "UPDATE sessions SET node = NULL, deadline = CASE WHEN parent IS NOT NULL THEN deadline END
                   WHERE node = ? RETURNING id";
        let freed = self.column::<SessionId>(sql, [node])?;
        self.changes.freed.extend(freed);
        let sql =
            "UPDATE sessions SET owner = ?2 || (SELECT config || ':' || id FROM nodes WHERE id = ?1) WHERE owner = ?1";
        self.execute(sql, (node, LEFT_UNDER_CONFIG))?;
        self.execute("DELETE FROM nodes WHERE id = ?", [node])?;
        Ok(())
    }
}
