//! The connection and its transactions.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use creel_core::{Home, Millis, Status};
use parking_lot::{Mutex, MutexGuard};
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::clock::Moment;
use crate::open::{self, MIGRATIONS, Role};
use crate::owner::Owner;
use crate::{Session, SessionId, damage};

pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// Between two tries for a lock that another process holds.
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", describe(.0))]
    Sqlite(rusqlite::Error),
    /// One row cannot be read. The rest of the store is sound.
    #[error("a row of the store is damaged: {0}")]
    Damaged(String),
    #[error("{path} has format version {found}, and this creel knows up to {}; upgrade creel", MIGRATIONS.len())]
    TooNew { path: PathBuf, found: usize },
    #[error("{0} must be upgraded, and an older creel is still using it; stop that one, and try again")]
    InUse(PathBuf),
    #[error("cannot use {0}: {1}")]
    Io(PathBuf, std::io::Error),
    #[error("the turn was stopped")]
    Stopped,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        damage::cause(&error).map_or(Self::Sqlite(error), Self::Damaged)
    }
}

fn describe(error: &rusqlite::Error) -> String {
    let advice = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            "; another program has kept it locked for 5 s, so close that program"
        }
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => "; check that its disk has free space",
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            "; restore creel.sqlite from a backup, or move it away"
        }
        _ => "",
    };
    format!("the store failed: {error}{advice}")
}

pub type Result<T = ()> = std::result::Result<T, Error>;

/// What a commit means for the running process.
#[derive(Debug, Default)]
pub struct Changes {
    /// Sessions with work to take.
    pub woken: Vec<SessionId>,
    /// Sessions whose turn was ended from outside.
    pub halted: Vec<SessionId>,
    /// Sessions whose status changed.
    pub statuses: Vec<Session>,
    /// Runs that ended and report to the user instead of a parent.
    pub delivered: Vec<crate::Run>,
    /// The ids of sessions whose `/tmp` is no longer needed.
    pub archived: Vec<String>,
    /// Whether the journal or the outbox grew.
    pub logged: bool,
}

pub struct Store {
    connection: Mutex<Connection>,
    owner: Owner,
    role: Role,
    /// The reading of the wall clock that this process's deadlines agree with.
    clock: Mutex<Moment>,
    sleep: OnceLock<fn(Duration)>,
}

/// A consistent view of the store.
pub struct Db<'a> {
    connection: &'a Connection,
    pub(crate) owner: &'a Owner,
}

/// A transaction.
pub struct Tx<'a> {
    db: Db<'a>,
    pub(crate) now: Millis,
    /// Sessions whose status must be worked out again before the commit.
    pub(crate) touched: Vec<SessionId>,
    pub(crate) changes: Changes,
}

impl Store {
    pub fn open(home: &Home, role: Role) -> Result<Self> {
        let (connection, owner) = match role {
            Role::Look => (open::for_looking(home)?, Owner::new(home.owners(), false)?),
            Role::Drive | Role::Edit => open::for_writing(home, role)?,
        };
        let clock = Mutex::new(Moment::now());
        Ok(Self { connection: Mutex::new(connection), owner, role, clock, sleep: OnceLock::new() })
    }

    /// Sets how a thread sleeps while its write waits for another process.
    pub fn sleep_with(&self, sleep: fn(Duration)) {
        let _ = self.sleep.set(sleep);
    }

    pub fn read<T>(&self, query: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        let open = Open(self.connection.lock());
        open.run("BEGIN")?;
        query(&Db { connection: &open.0, owner: &self.owner })
    }

    /// Commits `change` and all that follows from it, or nothing.
    pub fn write<T, E: From<Error>>(
        &self,
        change: impl FnOnce(&mut Tx<'_>) -> std::result::Result<T, E>,
    ) -> std::result::Result<(T, Changes), E> {
        self.write_at(Moment::now, change)
    }

    pub(crate) fn write_at<T, E: From<Error>>(
        &self,
        clock: impl FnOnce() -> Moment,
        change: impl FnOnce(&mut Tx<'_>) -> std::result::Result<T, E>,
    ) -> std::result::Result<(T, Changes), E> {
        let open = self.begin_writing()?;
        let now = clock();
        let db = Db { connection: &open.0, owner: &self.owner };
        let mut tx = Tx { db, now: now.wall, touched: Vec::new(), changes: Changes::default() };
        let jump = now.jump_since(*self.clock.lock());
        if let Some(jump) = jump {
            tx.move_deadlines(jump)?;
        }
        let value = change(&mut tx)?;
        tx.settle()?;
        let changes = tx.changes;
        open.run("COMMIT")?;
        if jump.is_some() {
            *self.clock.lock() = now;
        }
        Ok((value, changes))
    }

    /// Whether the wall clock has been moved since the last write. The next one moves the deadlines to match.
    pub fn clock_has_jumped(&self) -> bool {
        Moment::now().jump_since(*self.clock.lock()).is_some()
    }

    /// While another process is writing, this waits without the connection, so that reads go on.
    fn begin_writing(&self) -> Result<Open<'_>> {
        let (began, mut pause) = (Instant::now(), Duration::from_millis(1));
        loop {
            let open = Open(self.connection.lock());
            open.0.busy_timeout(Duration::ZERO)?;
            let begun = open.run("BEGIN IMMEDIATE");
            open.0.busy_timeout(BUSY_TIMEOUT)?;
            match begun {
                Err(Error::Sqlite(error))
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && began.elapsed() < BUSY_TIMEOUT => {
                }
                begun => return begun.map(|()| open),
            }
            drop(open);
            self.sleep.get().copied().unwrap_or(std::thread::sleep)(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Runs `work`, which changes only what can be made again from other rows, even in a process that only looks.
    /// Where such a process cannot write the store, it goes on with a private copy.
    pub(crate) fn with_cache<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        if self.role != Role::Look {
            return work();
        }
        self.connection.lock().pragma_update(None, "query_only", false)?;
        let done = work().or_else(|_| {
            let copy = open::private_copy(&self.connection.lock())?;
            *self.connection.lock() = copy;
            work()
        });
        self.connection.lock().pragma_update(None, "query_only", true)?;
        done
    }
}

/// A transaction that is undone unless it commits. Rusqlite's own parses its statements afresh, 50 times in a turn.
struct Open<'a>(MutexGuard<'a, Connection>);

impl Open<'_> {
    fn run(&self, sql: &str) -> Result {
        Ok(self.0.prepare_cached(sql)?.execute(()).map(drop)?)
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            let _ = self.run("ROLLBACK");
        }
    }
}

impl Db<'_> {
    /// Changes whenever another process commits.
    pub fn version(&self) -> Result<i64> {
        self.one("PRAGMA data_version", (), |row| row.get(0))
    }

    pub(crate) fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<T> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read)?)
    }

    pub(crate) fn maybe<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    pub(crate) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }

    /// As [`Self::all`], without the rows that are damaged.
    pub(crate) fn all_sound<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.all(sql, params, |row| match read(row) {
            Err(error) if damage::cause(&error).is_some() => Ok(None),
            sound => sound.map(Some),
        })?;
        Ok(rows.into_iter().flatten().collect())
    }

    pub(crate) fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.all(sql, params, |row| row.get(0))
    }

    pub(crate) fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.connection.prepare_cached(sql)?.exists(params)?)
    }
}

impl Tx<'_> {
    /// Returns how many rows changed.
    pub(crate) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.db.connection.prepare_cached(sql)?.execute(params)?)
    }

    /// Returns the new row's id.
    pub(crate) fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.db.connection.prepare_cached(sql)?.insert(params)?)
    }
}

impl<'a> std::ops::Deref for Tx<'a> {
    type Target = Db<'a>;

    fn deref(&self) -> &Db<'a> {
        &self.db
    }
}

/// A value in a JSON column.
pub(crate) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, slot: Assign<'_>) -> rusqlite::Result<()> {
        serde_json::to_string(&self.0)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .to_sql(slot)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

pub(crate) fn json<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    damage::get::<Json<T>>(row, column).map(|json| json.0)
}

/// A value in a text column, by its `FromStr`.
pub(crate) struct Parsed<T>(pub T);

impl<T: std::str::FromStr<Err: std::error::Error + Send + Sync + 'static>> FromSql for Parsed<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map(Self).map_err(FromSqlError::other)
    }
}

pub(crate) fn status(row: &Row<'_>, column: &str) -> rusqlite::Result<Status> {
    damage::get::<Parsed<Status>>(row, column).map(|parsed| parsed.0)
}

pub(crate) fn usage(row: &Row<'_>) -> rusqlite::Result<creel_core::Usage> {
    Ok(creel_core::Usage { input: row.get("input")?, output: row.get("output")?, usd: row.get("usd")? })
}

/// Declares the id type of a table, so that ids of different tables cannot be mixed up.
macro_rules! id {
    ($name:ident) => {
        #[derive(
            Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
        )]
        pub struct $name(pub i64);

        impl rusqlite::ToSql for $name {
            fn to_sql(&self, slot: rusqlite::types::Assign<'_>) -> rusqlite::Result<()> {
                self.0.to_sql(slot)
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                value.as_i64().map(Self)
            }
        }
    };
}
pub(crate) use id;

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;
    use crate::testing::Fixture;

    #[test]
    fn a_read_goes_on_while_a_write_waits_for_another_process() {
        static WAITING: Barrier = Barrier::new(2);
        let Fixture { store, home, .. } = &Fixture::new();
        let other = Store::open(home, Role::Edit).unwrap();
        // The write stays in its wait until the read is done.
        store.sleep_with(|_| {
            WAITING.wait();
            WAITING.wait();
        });
        std::thread::scope(|scope| {
            let lock = other.begin_writing().unwrap();
            let write = scope.spawn(|| store.write(|tx| tx.set_mark("mark", &1)).map(drop));
            WAITING.wait();
            let is_free = !store.connection.is_locked();
            let read = is_free.then(|| store.read(|db| db.mark::<u8>("mark")).unwrap());
            drop(lock);
            WAITING.wait();
            assert_eq!(read, Some(None));
            write.join().unwrap().unwrap();
        });
    }

    #[test]
    fn a_store_that_is_opened_to_look_refuses_every_write() {
        let fixture = Fixture::new();
        let looking = Store::open(&fixture.home, Role::Look).unwrap();
        assert!(looking.write(|tx| tx.set_mark("mark", &1)).is_err());
        looking.search("word", 1).unwrap();
        assert!(looking.write(|tx| tx.set_mark("mark", &1)).is_err());
    }
}
