//! Opening the store.

use std::sync::Arc;

use creel_core::{Clock, Home, Ids};

use crate::database::Database;
use crate::{Changes, Membership, MemoryDatabase, Result, Role, postgres, sqlite};

/// One process's handle on the store. Clones share it.
#[derive(Clone)]
pub struct Store {
    pub(super) database: Arc<Database>,
}

impl Store {
    /// Blocks while it makes or upgrades the store.
    pub fn open(home: &Home, role: Role, clock: Arc<dyn Clock>, ids: Arc<dyn Ids>) -> Result<Self> {
        Ok(Self { database: Arc::new(Database::Sqlite(sqlite::Database::open(home, role, clock, ids)?)) })
    }

    /// As [`Self::open`], on PostgreSQL. A process that drives becomes a node.
    pub fn join(
        home: &Home,
        membership: &Membership,
        role: Role,
        clock: Arc<dyn Clock>,
        ids: Arc<dyn Ids>,
    ) -> Result<Self> {
        let database = match postgres::Database::open(home, membership, role, clock.clone(), ids.clone())? {
            Some(cluster) => Database::Postgres(cluster),
            None => Database::Sqlite(sqlite::Database::empty(clock, ids)?),
        };
        Ok(Self { database: Arc::new(database) })
    }

    /// A store that drives, uses no thread or file, and takes every other owner for dead.
    pub fn in_memory(database: &MemoryDatabase, clock: Arc<dyn Clock>, ids: Arc<dyn Ids>) -> Self {
        Self { database: Arc::new(Database::Sqlite(sqlite::Database::in_memory(database, clock, ids))) }
    }

    /// Adds a listener that is told of each commit of this process, in order, before the operation returns. It
    /// holds up the next write, so it must be quick, and must not wait for the store.
    pub fn on_commit(&self, listener: impl Fn(Changes) + Send + Sync + 'static) {
        self.database.commits().listen(Box::new(listener));
    }

    /// Waits until the changes that have been asked for so far are done.
    pub async fn flush(&self) -> Result {
        self.database.flush().await
    }

    /// A number that changes whenever this process should look for what others have done. On SQLite that is at each of
    /// their commits. In a cluster [`Self::on_remote_changes`] tells of those, and this is the poll in case a notice was lost.
    pub async fn version(&self) -> Result<i64> {
        self.database.version().await
    }
}
