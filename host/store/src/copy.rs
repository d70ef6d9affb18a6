//! Copies a whole store into an empty one, of either kind, and checks it before it commits.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::sql::{Connection, Dialect, Param, Params, Row, Value};
use crate::tables::Db;
use crate::{Error, Result};

/// Each table with the columns that order it, after those that it refers to. The search index is a cache.
const TABLES: [(&str, &str); 22] = [
    ("sessions", "id"),
    ("notes", "session, name"),
    ("entries", "id"),
    ("budgets", "id"),
    ("requests", "id"),
    ("mail", "id"),
    ("turns", "id"),
    ("runs", "id"),
    ("waits", "run, prior"),
    ("claims", "run, claim"),
    ("exchanges", "id"),
    ("events", "id"),
    ("seen", "id"),
    ("marks", "name"),
    ("outbox", "id"),
    ("threads", "session"),
    ("pairings", "channel, account, sender"),
    ("jobs", "agent, name"),
    ("approvals", "number"),
    ("endings", "id"),
    ("job_runs", "request"),
    ("spending", "at, agent, model"),
];
/// The tables that give out ids. No id is given twice, even once its row is gone.
const COUNTING: [&str; 11] = [
    "sessions",
    "entries",
    "budgets",
    "mail",
    "turns",
    "runs",
    "exchanges",
    "events",
    "outbox",
    "approvals",
    "endings",
];
/// Of `sessions`: its owner is a process of the other store, and triggers count its runs again.
const NOT_COPIED: [&str; 2] = ["owner", "awaited_runs"];
/// Integers on SQLite, and booleans on PostgreSQL.
const FLAGS: [&str; 4] = ["steers", "aside", "is_access", "is_taken"];
const ROWS_PER_INSERT: usize = 64;
const BYTES_PER_INSERT: usize = 1 << 20;

struct Column {
    name: String,
    /// As SQLite declares it.
    kind: String,
}

/// Returns how many rows there were. `layout` is an empty store on SQLite, and `to` has begun its transaction.
pub fn copy(from: &Db<'_>, to: &dyn Connection, layout: &dyn Connection) -> Result<u64> {
    for (table, _) in TABLES {
        let mut is_empty = true;
        to.query(&format!("SELECT 1 FROM {table} LIMIT 1"), &[], &mut |_| {
            is_empty = false;
            Ok(false)
        })?;
        if !is_empty {
            return Err(Error::Database("the store to copy to is not empty; name a new database or file".into()));
        }
    }
    let mut rows = 0;
    for (table, order) in TABLES {
        let columns = columns_of(layout, table)?;
        let names = columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ");
        let select = format!("SELECT {names} FROM {table} ORDER BY {order}");
        copy_rows(from.connection, to, &select, &format!("INSERT INTO {table} ({names}) VALUES"), &columns)
            .map_err(|error| Error::Database(format!("the table {table} cannot be copied, so nothing was: {error}")))?;
        let (count, digest) = summary(from.connection, &select, columns.len())?;
        if summary(to, &select, columns.len())? != (count, digest) {
            return Err(Error::Database(format!("the copy of the table {table} differs, so nothing was copied")));
        }
        rows += count;
        if COUNTING.contains(&table) {
            carry_on_counting(from, to, table, order)?;
        }
    }
    Ok(rows)
}

fn columns_of(layout: &dyn Connection, table: &str) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    // This leaves generated columns out.
    layout.query(&format!("SELECT name, type FROM pragma_table_info('{table}')"), &[], &mut |row| {
        columns.push(Column { name: row.get(0)?, kind: row.get(1)? });
        Ok(true)
    })?;
    columns.retain(|column| !NOT_COPIED.contains(&column.name.as_str()));
    Ok(columns)
}

fn copy_rows(from: &dyn Connection, to: &dyn Connection, select: &str, insert: &str, columns: &[Column]) -> Result {
    let one_row = format!("({})", vec!["?"; columns.len()].join(", "));
    let flush = |values: &mut Vec<Param<'static>>| {
        if !values.is_empty() {
            to.execute(
                &format!("{insert} {}", vec![one_row.as_str(); values.len() / columns.len()].join(", ")),
                values,
            )?;
        }
        values.clear();
        Result::Ok(())
    };
    let (mut values, mut bytes) = (Vec::new(), 0);
    from.query(select, &[], &mut |row| {
        for column in columns {
            let value = value_of(row, column)?;
            bytes += if let Param::Text(Some(text)) = &value { text.len() } else { 0 };
            values.push(value);
        }
        if values.len() >= ROWS_PER_INSERT * columns.len() || bytes > BYTES_PER_INSERT {
            bytes = 0;
            flush(&mut values)?;
        }
        Ok(true)
    })?;
    flush(&mut values)
}

fn value_of(row: &Row<'_>, Column { name, kind }: &Column) -> Result<Param<'static>> {
    let name = name.as_str();
    Ok(match kind.as_str() {
        "TEXT" => Param::Text(row.get::<Option<String>>(name)?.map(Into::into)),
        "REAL" => Param::Real(row.get(name)?),
        _ if FLAGS.contains(&name) => Param::Flag(row.get(name)?),
        _ => Param::Integer(row.get(name)?),
    })
}

/// The number of rows, and a digest of all their values.
fn summary(connection: &dyn Connection, select: &str, columns: usize) -> Result<(u64, u64)> {
    let (mut count, mut digest) = (0, DefaultHasher::new());
    connection.query(select, &[], &mut |row| {
        count += 1;
        for position in 0..columns {
            match row.value(position)? {
                Value::Null => 0_u8.hash(&mut digest),
                Value::Integer(integer) => (1_u8, integer).hash(&mut digest),
                Value::Real(real) => (2_u8, real.to_bits()).hash(&mut digest),
                Value::Text(bytes) => (3_u8, bytes).hash(&mut digest),
            }
        }
        Ok(true)
    })?;
    Ok((count, digest.finish()))
}

fn carry_on_counting(from: &Db<'_>, to: &dyn Connection, table: &str, column: &str) -> Result {
    let highest: Option<i64> = from.one(&format!("SELECT max({column}) FROM {table}"), (), |row| row.get(0))?;
    let Some(last) = from.last_id(table, column)?.max(highest) else { return Ok(()) };
    match to.dialect() {
        Dialect::Postgres => {
            (table, column, last).with(|params| to.execute("SELECT setval(pg_get_serial_sequence(?, ?), ?)", params))?
        }
        Dialect::Sqlite => {
            [table].with(|params| to.execute("DELETE FROM sqlite_sequence WHERE name = ?", params))?;
            (table, last).with(|params| to.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", params))?
        }
    };
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_table_but_the_search_index_is_copied() {
        let mut tables = BTreeSet::new();
        let sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'entry_words%'
                   AND name NOT IN ('indexed', 'sqlite_sequence')";
        let mut add = |row: &Row<'_>| Ok(tables.insert(row.get::<String>(0)?));
        Connection::query(&crate::sqlite::in_memory().unwrap(), sql, &[], &mut add).unwrap();
        assert_eq!(tables, TABLES.iter().map(|(table, _)| table.to_string()).collect());
    }
}
