//! Makes the tables, and brings their format up to date.

use std::time::Duration;

use super::address::Address;
use super::connection::Postgres;
use crate::sql::Connection;
use crate::{Error, Result};

/// The format that the first migration makes. Formats have the same numbers on SQLite.
const FIRST_FORMAT: usize = 4;
/// A released entry is never edited.
const MIGRATIONS: [&str; 1] = [include_str!("../migrations/postgres/004.sql")];
pub const FORMAT: usize = FIRST_FORMAT + MIGRATIONS.len() - 1;

/// Waits for the lock that each write and each migration holds. Stores in other schemas have their own.
pub const BEGIN_WRITING: &str = "BEGIN; SELECT pg_advisory_xact_lock(hashtext('creel'), hashtext(current_schema()))";
/// A migration or a copy may take long over one statement.
const LONG_PATIENCE: Duration = Duration::from_secs(3600);

/// `None` if there is no store yet.
pub fn known_format(connection: &Postgres) -> Result<Option<usize>> {
    if !first_value::<bool>(connection, "SELECT to_regclass('creel_format') IS NOT NULL")? {
        return Ok(None);
    }
    match first_value(connection, "SELECT version FROM creel_format")? {
        found if found > FORMAT => Err(Error::TooNew { path: connection.name().into(), found, known: FORMAT }),
        found => Ok(Some(found)),
    }
}

pub fn migrate(address: &Address) -> Result<Postgres> {
    let connection = Postgres::connect(address)?;
    if known_format(&connection)? == Some(FORMAT) {
        return Ok(connection);
    }
    if !first_value::<bool>(&connection, "SELECT current_setting('server_encoding') = 'UTF8'")? {
        return Err(Error::Database(format!("{} must be made with `createdb --encoding UTF8`", address.name)));
    }
    connection.set_patience(LONG_PATIENCE);
    connection.run(BEGIN_WRITING)?;
    // Another process may have come first.
    let found = known_format(&connection)?;
    let has_nodes = || first_value(&connection, "SELECT EXISTS (SELECT 1 FROM nodes WHERE expires_at > now())");
    if found.is_some_and(|found| found < FORMAT) && has_nodes()? {
        return Err(Error::InUse(address.name.clone().into()));
    }
    for (format, migration) in (FIRST_FORMAT..).zip(MIGRATIONS) {
        if found.is_none_or(|found| found < format) {
            connection.run(migration)?;
        }
    }
    connection.run(&format!("UPDATE creel_format SET version = {FORMAT}; COMMIT"))?;
    Ok(connection)
}

/// A connection to the store at `url`, which is made if need be, with its write lock taken.
pub fn connect_to_fill(url: &str) -> Result<Postgres> {
    let connection = migrate(&Address::parse(url)?)?;
    connection.set_patience(LONG_PATIENCE);
    connection.run(BEGIN_WRITING)?;
    Ok(connection)
}

pub fn first_value<T: crate::sql::FromSql>(connection: &Postgres, sql: &str) -> Result<T> {
    let mut value = None;
    connection.query(sql, &[], &mut |row| {
        value = Some(row.get(0)?);
        Ok(false)
    })?;
    value.ok_or_else(|| Error::Database(format!("{} holds no store of creel's", connection.name())))
}
