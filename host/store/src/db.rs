//! The connection, migrations and transactions.

use std::path::PathBuf;
use std::time::Duration;

use creel_core::{Home, Millis, Status};
use parking_lot::Mutex;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row, ToSql, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::owner::{self, Owner};
use crate::{Session, SessionId};

/// Entry `n` takes the store from version `n` to `n + 1`. A released entry is never edited.
const MIGRATIONS: [&str; 2] = [include_str!("migrations/001.sql"), include_str!("migrations/002.sql")];
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", describe(.0))]
    Sqlite(#[from] rusqlite::Error),
    #[error("{path} has format version {found}, and this creel knows up to {}; upgrade creel", MIGRATIONS.len())]
    TooNew { path: PathBuf, found: usize },
    #[error("{0} must be upgraded, and an older creel is still using it; stop that one, and try again")]
    InUse(PathBuf),
    #[error("cannot use {0}: {1}")]
    Io(PathBuf, std::io::Error),
    #[error("the turn was stopped")]
    Stopped,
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
    /// A store that does not `drive` never takes a tree over, and leaves new work to a process that does.
    pub fn open(home: &Home, drive: bool) -> Result<Self> {
        let path = home.store();
        let mut connection = Connection::open(&path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(128);
        // With a write-ahead log, NORMAL loses nothing when a process dies, and stays consistent when the power fails.
        connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")?;
        // Starts take turns: a change of journal mode does not wait for other connections, and no upgrade may come
        // between reading the version and becoming an owner.
        let _alone = owner::lock(&home.owners().join(owner::MIGRATION_LOCK))?;
        let found: usize = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if found != MIGRATIONS.len() {
            let pending = MIGRATIONS.get(found..).ok_or_else(|| Error::TooNew { path: path.clone(), found })?;
            // Its queries were written for the old format, so it would hold its trees and never finish them.
            if found > 0 && owner::any_is_alive(&home.owners()) {
                return Err(Error::InUse(path));
            }
            connection.pragma_update(None, "journal_mode", "WAL")?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            pending.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
            transaction.commit()?;
        }
        Ok(Self { connection: Mutex::new(connection), owner: Owner::new(home.owners(), drive)? })
    }

    pub fn read<T>(&self, query: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        let connection = self.connection.lock();
        let _open = Open::begin(&connection, "BEGIN")?;
        query(&Db { connection: &connection, owner: &self.owner })
    }

    /// Commits `change` and all that follows from it, or nothing.
    pub fn write<T, E: From<Error>>(
        &self,
        change: impl FnOnce(&mut Tx<'_>) -> std::result::Result<T, E>,
    ) -> std::result::Result<(T, Changes), E> {
        let connection = self.connection.lock();
        let open = Open::begin(&connection, "BEGIN IMMEDIATE")?;
        let db = Db { connection: &connection, owner: &self.owner };
        let mut tx = Tx { db, now: creel_core::now(), touched: Vec::new(), changes: Changes::default() };
        let value = change(&mut tx)?;
        tx.settle()?;
        let changes = tx.changes;
        open.run("COMMIT")?;
        Ok((value, changes))
    }
}

/// A transaction that is undone unless it commits. Rusqlite's own parses its statements afresh, 50 times in a turn.
struct Open<'a>(&'a Connection);

impl<'a> Open<'a> {
    fn begin(connection: &'a Connection, sql: &str) -> Result<Self> {
        let open = Self(connection);
        open.run(sql).map(|()| open)
    }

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
    row.get::<_, Json<T>>(column).map(|json| json.0)
}

pub(crate) fn optional_json<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> rusqlite::Result<Option<T>> {
    Ok(row.get::<_, Option<Json<T>>>(column)?.map(|json| json.0))
}

/// A value in a text column, by its `FromStr`.
pub(crate) struct Parsed<T>(pub T);

impl<T: std::str::FromStr<Err: std::error::Error + Send + Sync + 'static>> FromSql for Parsed<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map(Self).map_err(FromSqlError::other)
    }
}

pub(crate) fn status(row: &Row<'_>, column: &str) -> rusqlite::Result<Status> {
    row.get::<_, Parsed<Status>>(column).map(|parsed| parsed.0)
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
