//! What only matters where several nodes share the store. On SQLite these do nothing.

use super::Store;
use crate::{Node, RemoteChanges, Result, SessionId, Setting, Standing};

impl Store {
    pub fn is_clustered(&self) -> bool {
        self.database.cluster().is_some()
    }

    /// Oldest first.
    pub async fn nodes(&self) -> Result<Vec<Node>> {
        if self.is_clustered() { self.database.scan(|db| db.nodes()).await } else { Ok(Vec::new()) }
    }

    /// For a process that drives.
    pub fn standing(&self) -> Standing {
        self.database.cluster().map_or(Standing::Leads, |cluster| cluster.lease().standing())
    }

    /// For an edited config. The other nodes learn of it with the next renewal of the lease.
    pub fn follow_config(&self, setting: Setting) {
        if let Some(cluster) = self.database.cluster() {
            cluster.lease().follow(setting);
        }
    }

    /// Adds a listener that is told of other nodes' commits, in their order. It may miss some, and [`Self::version`]
    /// then changes.
    pub fn on_remote_changes(&self, listener: impl Fn(RemoteChanges) + Send + Sync + 'static) {
        if let Some(cluster) = self.database.cluster() {
            cluster.on_remote_changes(Box::new(listener));
        }
    }

    /// Tells the other nodes something, before this process's next commit or with it. It is not stored, and may be lost.
    /// `message` is called only if there are other nodes.
    pub fn broadcast(&self, message: impl FnOnce() -> Option<String>) {
        if let Some(cluster) = self.database.cluster().filter(|cluster| cluster.has_company())
            && let Some(message) = message()
        {
            cluster.broadcast(message);
        }
    }

    /// Waits until the listeners have had word of all that has been committed so far.
    pub async fn hear_all(&self) -> Result {
        match self.database.cluster().filter(|cluster| cluster.has_company()) {
            Some(cluster) => cluster.hear_all().await,
            None => Ok(()),
        }
    }

    /// Returns whether this process may work on the session. It then holds it until [`Self::release`].
    pub(super) async fn claim(&self, session: SessionId) -> Result<bool> {
        match self.database.cluster() {
            Some(cluster) => cluster.claim(session).await,
            None => Ok(true),
        }
    }

    /// Lets any node take the session's next turn, or go on with its open one.
    pub async fn release(&self, session: SessionId) -> Result {
        match self.database.cluster() {
            Some(cluster) => cluster.release(session).await,
            None => Ok(()),
        }
    }

    /// The sessions that this node has begun a turn of, and has not released since.
    pub fn held(&self) -> Vec<SessionId> {
        self.database.cluster().map(|cluster| cluster.held()).unwrap_or_default()
    }

    /// From now on this node begins no turn, and another leads.
    pub async fn stop_taking_work(&self) -> Result {
        match self.database.cluster() {
            Some(cluster) => cluster.stop_taking_work().await,
            None => Ok(()),
        }
    }

    /// Gives up the lease, and with it all sessions, for good. It blocks.
    pub fn leave(&self) -> Result {
        self.database.cluster().map_or(Ok(()), |cluster| cluster.leave())
    }
}
