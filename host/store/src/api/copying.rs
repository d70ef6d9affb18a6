//! Copying the store to another database.

use std::path::PathBuf;

use super::Store;
use crate::copy::copy;
use crate::database::Database;
use crate::tables::Db;
use crate::workers::Workers;
use crate::{Error, Result, postgres, sqlite};

/// A store that is empty, or does not exist yet.
pub enum Destination {
    File(PathBuf),
    Postgres(String),
}

impl Store {
    /// Copies every row, and compares the two before it commits. Returns how many there were.
    ///
    /// It fails while any process drives sessions here, since what that did later would be left behind.
    pub async fn copy_to(&self, destination: Destination) -> Result<u64> {
        self.on_own_thread(move |db| {
            if db.has_drivers()? {
                return Err(Error::Database("a creel process is using it; stop that one, and copy then".into()));
            }
            fill(db, &destination)
        })
        .await
    }

    /// Writes the whole store, as it is at one moment, into the new SQLite `file`.
    pub async fn snapshot(&self, file: PathBuf) -> Result {
        match &*self.database {
            Database::Sqlite(database) => database.snapshot(file).await,
            Database::Postgres(_) => self.on_own_thread(move |db| fill(db, &Destination::File(file)).map(drop)).await,
        }
    }

    /// A connection to PostgreSQL blocks, and a scan may run on its caller's thread.
    async fn on_own_thread<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let database = self.database.clone();
        Workers::start("creel-copy", 1)?.run(move || futures::executor::block_on(database.scan(read))).await
    }
}

fn fill(from: &Db<'_>, destination: &Destination) -> Result<u64> {
    let layout = sqlite::in_memory()?;
    match destination {
        Destination::File(file) => {
            let to = sqlite::open_to_fill(file)?;
            let rows = copy(from, &to, &layout)?;
            to.execute_batch("COMMIT; PRAGMA wal_checkpoint(TRUNCATE)")?;
            Ok(rows)
        }
        Destination::Postgres(url) => {
            let to: postgres::Postgres = postgres::connect_to_fill(url)?;
            let rows = copy(from, &to, &layout)?;
            to.run("COMMIT")?;
            Ok(rows)
        }
    }
}
