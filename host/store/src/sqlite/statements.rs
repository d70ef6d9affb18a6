//! Statements and errors on SQLite.

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, ErrorCode};

use crate::sql::{Columns, Connection, Dialect, Param, Row, Value};
use crate::{Error, Result};

impl Connection for rusqlite::Connection {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn query(&self, sql: &str, params: &[Param<'_>], visit: &mut dyn FnMut(&Row<'_>) -> Result<bool>) -> Result {
        let mut statement = bound(self, sql, params)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()?
            && visit(&Row(row))?
        {}
        Ok(())
    }

    fn execute(&self, sql: &str, params: &[Param<'_>]) -> Result<usize> {
        Ok(bound(self, sql, params)?.raw_execute()?)
    }

    fn insert(&self, sql: &str, params: &[Param<'_>]) -> Result<i64> {
        bound(self, sql, params)?.raw_execute()?;
        Ok(self.last_insert_rowid())
    }
}

fn bound<'a>(connection: &'a rusqlite::Connection, sql: &str, params: &[Param<'_>]) -> Result<CachedStatement<'a>> {
    let mut statement = connection.prepare_cached(sql)?;
    if statement.parameter_count() != params.len() {
        return Err(rusqlite::Error::InvalidParameterCount(params.len(), statement.parameter_count()).into());
    }
    for (number, param) in (1_usize..).zip(params) {
        match param {
            Param::Flag(flag) => statement.raw_bind_parameter(number, flag),
            Param::Integer(integer) => statement.raw_bind_parameter(number, integer),
            Param::Real(real) => statement.raw_bind_parameter(number, real),
            Param::Text(text) => statement.raw_bind_parameter(number, text.as_deref()),
        }?;
    }
    Ok(statement)
}

impl Columns for rusqlite::Row<'_> {
    fn position(&self, name: &str) -> Option<usize> {
        self.as_ref().column_index(name).ok()
    }

    fn value(&self, position: usize) -> Result<Value<'_>> {
        Ok(match self.get_ref(position)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(integer) => Value::Integer(integer),
            ValueRef::Real(real) => Value::Real(real),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Value::Text(bytes.into()),
        })
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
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
        Self::Database(format!("{error}{advice}"))
    }
}
