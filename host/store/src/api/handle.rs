//! Opening the store.

use std::path::PathBuf;
use std::sync::Arc;

use creel_core::{Clock, Home, Ids};

use crate::sqlite::{Database, MemoryDatabase};
use crate::{Changes, Result, Role};

/// One process's handle on the store. Clones share it.
#[derive(Clone)]
pub struct Store {
    pub(super) database: Arc<Database>,
}

impl Store {
    /// Blocks while it makes or upgrades the store.
    pub fn open(home: &Home, role: Role, clock: Arc<dyn Clock>, ids: Arc<dyn Ids>) -> Result<Self> {
        Ok(Self { database: Arc::new(Database::open(home, role, clock, ids)?) })
    }

    /// A store that drives, uses no thread or file, and takes every other owner for dead.
    pub fn in_memory(database: &MemoryDatabase, clock: Arc<dyn Clock>, ids: Arc<dyn Ids>) -> Self {
        Self { database: Arc::new(Database::in_memory(database, clock, ids)) }
    }

    /// Adds a listener that is told of each commit of this process, in order, before the operation returns. It
    /// holds up the next write, so it must be quick, and must not wait for the store.
    pub fn on_commit(&self, listener: impl Fn(Changes) + Send + Sync + 'static) {
        self.database.listen(Box::new(listener));
    }

    /// Waits until the changes that have been asked for so far are done.
    pub async fn flush(&self) -> Result {
        self.database.flush().await
    }

    /// Writes the whole store, as it is at one moment, into the new SQLite `file`.
    pub async fn snapshot(&self, file: PathBuf) -> Result {
        self.database.snapshot(file).await
    }

    /// A number that changes whenever another process commits.
    pub async fn version(&self) -> Result<i64> {
        self.database.version().await
    }
}
