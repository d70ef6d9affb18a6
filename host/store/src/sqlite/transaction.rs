//! An open transaction, and the few ways in which a statement is run in it.

use creel_core::{Ids, Millis};
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Row};

use super::columns::damage;
use super::owner::Owner;
use crate::{Changes, Result, SessionId};

/// A consistent view of the store.
pub(crate) struct Db<'a> {
    pub(super) connection: &'a Connection,
    pub(super) owner: &'a Owner,
    pub(super) now: Millis,
}

/// A transaction that may write.
pub(crate) struct Tx<'a> {
    pub(super) db: Db<'a>,
    pub(super) ids: &'a dyn Ids,
    /// Sessions whose status must be worked out again before the commit.
    pub(super) touched: Vec<SessionId>,
    pub(super) changes: Changes,
}

impl<'a> std::ops::Deref for Tx<'a> {
    type Target = Db<'a>;

    fn deref(&self) -> &Db<'a> {
        &self.db
    }
}

impl Db<'_> {
    pub(super) fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<T> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read)?)
    }

    pub(super) fn maybe<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }

    /// As [`Self::all`], without the rows that are damaged.
    pub(super) fn all_sound<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.all(sql, params, |row| match read(row) {
            Err(error) if damage(&error).is_some() => Ok(None),
            sound => sound.map(Some),
        })?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// The first column of each row.
    pub(super) fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.all(sql, params, |row| row.get(0))
    }

    pub(super) fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.connection.prepare_cached(sql)?.exists(params)?)
    }
}

impl Tx<'_> {
    /// Returns how many rows changed.
    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.db.connection.prepare_cached(sql)?.execute(params)?)
    }

    /// Returns the new row's id.
    pub(super) fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.db.connection.prepare_cached(sql)?.insert(params)?)
    }
}
