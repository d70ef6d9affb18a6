//! Runs transactions, each on the thread that suits it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_core::{Clock, Home, Ids};
use futures::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use rusqlite::{Connection, ErrorCode};

use super::connections::{Connections, MemoryDatabase};
use super::open::{self, BUSY_TIMEOUT};
use crate::commits::{Changed, Commits};
use crate::owner::Owner;
use crate::tables::{Db, Process, Tx};
use crate::workers::Workers;
use crate::{Result, Role};

/// Between two tries for a lock that another process holds.
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
const READING_THREADS: usize = 2;

pub(crate) struct Database {
    /// `None` where there is only one connection. Everything then runs on its caller's thread.
    threads: Option<Threads>,
    shared: Arc<Shared>,
}

struct Threads {
    writer: Workers,
    readers: Workers,
}

struct Shared {
    connections: Connections,
    owner: Owner,
    commits: Commits,
    /// Since when another process has held the write lock.
    locked_since: Mutex<Option<Instant>>,
}

impl Database {
    pub fn open(home: &Home, role: Role, clock: Arc<dyn Clock>, ids: Arc<dyn Ids>) -> Result<Self> {
        if role == Role::Look {
            let connections = Connections::Single(Mutex::new(open::for_looking(home)?));
            return Ok(Self::new(None, connections, Owner::of_nothing(home.owners()), clock, ids));
        }
        let (main, owner) = open::for_writing(home, role)?;
        let connections = Connections::File { spares: Mutex::default(), main: Mutex::new(main), path: home.store() };
        let threads = Threads {
            writer: Workers::start("creel-write", 1)?,
            readers: Workers::start("creel-read", READING_THREADS)?,
        };
        Ok(Self::new(Some(threads), connections, owner, clock, ids))
    }

    /// Reads as empty, and refuses every write.
    pub fn empty(clock: Arc<dyn Clock>, ids: Arc<dyn Ids>) -> Result<Self> {
        let connection = open::in_memory()?;
        connection.pragma_update(None, "query_only", true)?;
        Ok(Self::new(None, Connections::Single(Mutex::new(connection)), Owner::alone(String::new()), clock, ids))
    }

    pub fn in_memory(database: &MemoryDatabase, clock: Arc<dyn Clock>, ids: Arc<dyn Ids>) -> Self {
        let owner = Owner::alone(ids.uuid().to_string());
        Self::new(None, Connections::to_memory(database), owner, clock, ids)
    }

    fn new(
        threads: Option<Threads>,
        connections: Connections,
        owner: Owner,
        clock: Arc<dyn Clock>,
        ids: Arc<dyn Ids>,
    ) -> Self {
        let shared = Shared { connections, owner, commits: Commits::new(clock, ids), locked_since: Mutex::default() };
        Self { threads, shared: Arc::new(shared) }
    }

    pub fn commits(&self) -> &Commits {
        &self.shared.commits
    }

    /// A read of a few rows by an index. It runs on the caller's thread, since it takes less time than waking another.
    pub fn lookup<T>(&self, query: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        let Shared { connections, .. } = &*self.shared;
        // The main connection has the newest pages in its cache.
        match connections.main_if_free()? {
            Some(main) => self.shared.read(&main, query),
            None => connections.with_spare(|spare| self.shared.read(spare, query)),
        }
    }

    /// A read that grows with the data. It runs on a reading thread.
    pub async fn scan<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        self.on_reader(move || shared.connections.with_spare(|spare| shared.read(spare, query))).await
    }

    async fn on_reader<T: Send + 'static>(&self, read: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        match &self.threads {
            Some(threads) => threads.readers.run(read).await,
            None => read(),
        }
    }

    pub fn write<T, F>(&self, change: F) -> BoxFuture<'static, Result<T>>
    where
        T: Send + 'static,
        F: FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static,
    {
        let (shared, asked_at) = (self.shared.clone(), Instant::now());
        self.on_writer(move || shared.write(asked_at, change))
    }

    pub async fn snapshot(&self, file: PathBuf) -> Result {
        let shared = self.shared.clone();
        self.on_reader(move || shared.connections.with_spare(|spare| super::file::snapshot(spare, &file))).await
    }

    /// Waits for the writes that are queued.
    pub async fn flush(&self) -> Result {
        self.on_writer(|| Ok(())).await
    }

    fn on_writer<T, F>(&self, job: F) -> BoxFuture<'static, Result<T>>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T> + Send + 'static,
    {
        match &self.threads {
            Some(threads) => Box::pin(threads.writer.run(job)),
            None => Box::pin(std::future::ready(job())),
        }
    }

    /// Changes whenever another process commits. Only the connection that writes can tell that from its own commits.
    pub async fn version(&self) -> Result<i64> {
        let shared = self.shared.clone();
        let read = move |main: &Connection| shared.read(main, |db| db.one("PRAGMA data_version", (), |row| row.get(0)));
        if let Some(main) = self.shared.connections.main_if_free()? {
            return read(&main);
        }
        let shared = self.shared.clone();
        self.on_writer(move || read(&*shared.connections.main()?)).await
    }

    /// Where a process that only looks cannot write the store, it goes on with a private copy.
    pub async fn fill_cache(&self, fill: fn(&mut Tx<'_>) -> Result<bool>) -> Result {
        let Connections::Single(connection) = &self.shared.connections else {
            while self.write(fill).await? {}
            return Ok(());
        };
        let fill_all = || {
            while self.shared.write(Instant::now(), fill)? {}
            Result::Ok(())
        };
        connection.lock().pragma_update(None, "query_only", false)?;
        let filled = fill_all().or_else(|_| {
            let copy = open::private_copy(&connection.lock())?;
            *connection.lock() = copy;
            fill_all()
        });
        connection.lock().pragma_update(None, "query_only", true)?;
        filled
    }
}

impl Shared {
    fn read<T>(&self, connection: &Connection, query: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        run(connection, "BEGIN")?;
        let _rollback = Rollback(connection);
        self.commits.read(connection, Process::OnFile(&self.owner), query)
    }

    fn write<T>(&self, asked_at: Instant, change: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        let changed = self.commit(&*self.begin_writing(asked_at)?, change)?;
        Ok(self.commits.committed(changed))
    }

    fn commit<T>(&self, connection: &Connection, change: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<Changed<T>> {
        let _rollback = Rollback(connection);
        let changed = self.commits.change(connection, Process::OnFile(&self.owner), change)?;
        run(connection, "COMMIT")?;
        Ok(changed)
    }

    /// Takes the write lock. Writes that queue up behind another process's lock each wait their own 5 s, side by side.
    fn begin_writing(&self, asked_at: Instant) -> Result<MutexGuard<'_, Connection>> {
        let mut pause = Duration::from_millis(1);
        loop {
            let connection = self.connections.main()?;
            connection.busy_timeout(Duration::ZERO)?;
            let begun = run(&connection, "BEGIN IMMEDIATE");
            connection.busy_timeout(BUSY_TIMEOUT)?;
            let Err(error) = begun else {
                *self.locked_since.lock() = None;
                return Ok(connection);
            };
            if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) {
                return Err(error.into());
            }
            let locked_since = *self.locked_since.lock().get_or_insert_with(Instant::now);
            if locked_since.max(asked_at).elapsed() >= BUSY_TIMEOUT {
                return Err(error.into());
            }
            drop(connection);
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

/// Rusqlite's own transactions would parse these statements afresh each time.
fn run(connection: &Connection, sql: &str) -> rusqlite::Result<()> {
    connection.prepare_cached(sql)?.execute(())?;
    Ok(())
}

/// Undoes the connection's transaction, unless it has committed.
struct Rollback<'a>(&'a Connection);

impl Drop for Rollback<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            let _ = run(self.0, "ROLLBACK");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use creel_core::{RandomIds, SystemClock};
    use futures::executor::block_on;

    use super::*;

    fn open(folder: &tempfile::TempDir) -> Database {
        let home = Home::new(folder.path().into(), folder.path().into());
        Database::open(&home, Role::Drive, Arc::new(SystemClock), Arc::new(RandomIds)).unwrap()
    }

    #[test]
    fn reads_go_on_while_a_write_is_under_way_and_do_not_see_it() {
        let folder = tempfile::tempdir().unwrap();
        let database = open(&folder);
        let ((has_begun, begun), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel());
        let write = database.write(move |tx| {
            tx.save_value("name", "1")?;
            has_begun.send(()).unwrap();
            may_go_on.recv().unwrap();
            Ok(())
        });
        begun.recv().unwrap();
        let read = |db: &Db<'_>| db.value::<u8>("name");
        assert_eq!((database.lookup(read).unwrap(), block_on(database.scan(read)).unwrap()), (None, None));
        go_on.send(()).unwrap();
        block_on(write).unwrap();
        assert_eq!(database.lookup(read).unwrap(), Some(1));
    }

    #[test]
    fn a_panic_in_a_write_reaches_its_caller_undoes_it_and_leaves_the_store_working() {
        let folder = tempfile::tempdir().unwrap();
        let database = open(&folder);
        let write = database.write(|tx| -> Result {
            tx.save_value("lost", "1")?;
            panic!("a bug");
        });
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| block_on(write))).is_err());
        block_on(database.write(|tx| tx.save_value("kept", "2"))).unwrap();
        let values = database.lookup(|db| Ok([db.value::<u8>("lost")?, db.value("kept")?]));
        assert_eq!(values.unwrap(), [None, Some(2)]);
    }
}
