//! Runs a query or a change on whichever database holds the store.

use futures::future::BoxFuture;

use crate::commits::Commits;
use crate::tables::{Db, Tx};
use crate::{Result, postgres, sqlite};

pub(crate) enum Database {
    Sqlite(sqlite::Database),
    Postgres(postgres::Database),
}

impl Database {
    pub fn cluster(&self) -> Option<&postgres::Database> {
        if let Self::Postgres(cluster) = self { Some(cluster) } else { None }
    }

    pub fn commits(&self) -> &Commits {
        match self {
            Self::Sqlite(file) => file.commits(),
            Self::Postgres(cluster) => cluster.commits(),
        }
    }

    /// A read of a few rows by an index.
    pub async fn lookup<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match self {
            Self::Sqlite(file) => file.lookup(query),
            Self::Postgres(cluster) => cluster.lookup(query).await,
        }
    }

    pub fn lookup_blocking<T: Send + 'static>(
        &self,
        query: impl Fn(&Db<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        match self {
            Self::Sqlite(file) => file.lookup(query),
            Self::Postgres(cluster) => cluster.lookup_blocking(query),
        }
    }

    /// A read that grows with the data. It sees the store as it was at one moment.
    pub async fn scan<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match self {
            Self::Sqlite(file) => file.scan(query).await,
            Self::Postgres(cluster) => cluster.scan(query).await,
        }
    }

    /// Commits `change` and all that follows from it, or nothing. It is queued for the writing thread at once, and goes
    /// ahead even if the future is dropped.
    pub fn write<T, F>(&self, change: F) -> BoxFuture<'static, Result<T>>
    where
        T: Send + 'static,
        F: FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static,
    {
        match self {
            Self::Sqlite(file) => file.write(change),
            Self::Postgres(cluster) => cluster.write(false, change),
        }
    }

    /// Repeats `fill` while it returns `true`. It changes only what can be made again from other rows, so it runs even
    /// in a process that only looks.
    pub async fn fill_cache(&self, fill: fn(&mut Tx<'_>) -> Result<bool>) -> Result {
        match self {
            Self::Sqlite(file) => file.fill_cache(fill).await,
            Self::Postgres(cluster) => {
                while cluster.write(true, fill).await? {}
                Ok(())
            }
        }
    }

    /// Waits for the writes that are queued.
    pub async fn flush(&self) -> Result {
        match self {
            Self::Sqlite(file) => file.flush().await,
            Self::Postgres(cluster) => cluster.flush().await,
        }
    }

    pub async fn version(&self) -> Result<i64> {
        match self {
            Self::Sqlite(file) => file.version().await,
            Self::Postgres(cluster) => Ok(cluster.version()),
        }
    }
}
