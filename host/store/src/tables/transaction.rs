//! An open transaction, and the few ways in which a statement is run in it.

use creel_core::{Ids, Millis};

use crate::owner::Owner;
use crate::sql::{Connection, Dialect, FromSql, Params, Row};
use crate::{Changes, Error, Result, SessionId, Standing, unless_damaged};

/// A view of the store.
pub(crate) struct Db<'a> {
    pub connection: &'a dyn Connection,
    pub process: Process<'a>,
    pub now: Millis,
}

/// A transaction that may write. No other is under way.
pub(crate) struct Tx<'a> {
    pub db: Db<'a>,
    pub ids: &'a dyn Ids,
    /// Sessions whose status must be worked out again before the commit.
    pub touched: Vec<SessionId>,
    pub changes: Changes,
}

/// This process, among those that share the store.
#[derive(Clone, Copy)]
pub(crate) enum Process<'a> {
    OnFile(&'a Owner),
    Node(&'a Member<'a>),
}

pub(crate) struct Member<'a> {
    /// What its trees have as their `owner`; `None` if it drives nothing.
    pub owner: Option<&'a str>,
    pub config: String,
    pub standing: Standing,
}

impl<'a> std::ops::Deref for Tx<'a> {
    type Target = Db<'a>;

    fn deref(&self) -> &Db<'a> {
        &self.db
    }
}

impl Db<'_> {
    /// What this process's trees have as their `owner`; `None` if it drives nothing.
    pub(super) fn owner(&self) -> Option<&str> {
        match self.process {
            Process::OnFile(owner) => owner.id.as_deref(),
            Process::Node(member) => member.owner,
        }
    }

    /// For the few statements that cannot be the same on both.
    pub(super) fn by_dialect<T>(&self, sqlite: T, postgres: T) -> T {
        match self.connection.dialect() {
            Dialect::Sqlite => sqlite,
            Dialect::Postgres => postgres,
        }
    }

    pub fn one<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row<'_>) -> Result<T>) -> Result<T> {
        self.maybe(sql, params, read)?.ok_or_else(|| Error::Database("a row that must be there is not".into()))
    }

    /// The first row. PostgreSQL sends them all, so a statement that may have many needs a limit.
    pub fn maybe<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut first = None;
        self.visit(sql, params, &mut |row| {
            first = Some(read(row)?);
            Ok(false)
        })?;
        Ok(first)
    }

    pub fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.visit(sql, params, &mut |row| {
            all.push(read(row)?);
            Ok(true)
        })?;
        Ok(all)
    }

    /// As [`Self::all`], without the rows that are damaged.
    pub(super) fn all_sound<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.all(sql, params, |row| unless_damaged(read(row).map(Some)))?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// The first column of each row.
    pub fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.all(sql, params, |row| row.get(0))
    }

    pub fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.maybe(sql, params, |_| Ok(()))?.is_some())
    }

    /// The highest id that `table` has given out in `column`, also once that row is gone.
    pub fn last_id(&self, table: &str, column: &str) -> Result<Option<i64>> {
        let sql = self.by_dialect(
            "SELECT seq FROM sqlite_sequence WHERE name = ? AND ? IS NOT NULL",
            "SELECT pg_sequence_last_value(CAST(pg_get_serial_sequence(?, ?) AS regclass))",
        );
        Ok(self.maybe(sql, (table, column), |row| row.get(0))?.flatten())
    }

    fn visit(&self, sql: &str, params: impl Params, visit: &mut dyn FnMut(&Row<'_>) -> Result<bool>) -> Result {
        params.with(|params| self.connection.query(sql, params, visit))
    }
}

impl Tx<'_> {
    /// Returns how many rows changed.
    pub fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        params.with(|params| self.connection.execute(sql, params))
    }

    /// Returns the new row's id.
    pub(super) fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        params.with(|params| self.connection.insert(sql, params))
    }
}
