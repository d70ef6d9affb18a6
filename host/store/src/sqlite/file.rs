//! Work on the database as a whole file: copying it, emptying its log, and clearing it of what was deleted.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use rusqlite::backup::{Backup, StepResult};

use super::open::BUSY_TIMEOUT;
use crate::{Error, Result};

/// How long one try to empty the log waits for readers. Other processes' writes wait with it.
const READER_WAIT: Duration = Duration::from_millis(100);
const PAUSE: Duration = Duration::from_millis(10);
/// The JSON that holds host paths which creel acts on: its table, its column, and which rows.
const PATH_COLUMNS: [(&str, &str, &str); 9] = [
    ("claims", "claim", "TRUE"),
    ("endings", "stack", "TRUE"),
    ("exchanges", "sender_stack", "TRUE"),
    ("exchanges", "target_stack", "TRUE"),
    ("jobs", "maker", "TRUE"),
    ("mail", "stack", "TRUE"),
    ("notes", "value", "name = 'spec'"),
    ("runs", "requester", "TRUE"),
    ("turns", "stack", "TRUE"),
];

/// Copies the database as it is at one moment into the new `file`. No write has to wait for it.
pub fn snapshot(connection: &Connection, file: &Path) -> Result {
    let mut copy = Connection::open(file)?;
    if Backup::new(connection, &mut copy)?.step(-1)? != StepResult::Done {
        return Err(Error::Database("another program has kept it locked, so close that program".into()));
    }
    // Its free pages came along, with whatever they once held.
    Ok(copy.execute_batch("VACUUM")?)
}

/// Brings the file up to date with the write-ahead log, and holds nobody up. Returns `false` if a reader of an earlier
/// state, or another checkpoint, has kept it from finishing.
pub fn checkpoint(connection: &Connection) -> Result<bool> {
    run_checkpoint(connection, "PRAGMA wal_checkpoint(PASSIVE)")
}

/// Removes every trace of deleted rows from the search index, the file and the log. It rewrites the whole database, since
/// even with `secure_delete` SQLite leaves copies of rows in the unused parts of pages.
pub fn scrub(connection: &Connection) -> Result {
    // The index keeps a deleted entry's words until its segments are merged.
    connection.execute_batch("INSERT INTO entry_words (entry_words) VALUES ('optimize'); VACUUM")?;
    connection.busy_timeout(READER_WAIT)?;
    let began = Instant::now();
    let emptied = loop {
        match run_checkpoint(connection, "PRAGMA wal_checkpoint(TRUNCATE)") {
            Ok(false) if began.elapsed() < BUSY_TIMEOUT => std::thread::sleep(PAUSE),
            ended => break ended,
        }
    };
    connection.busy_timeout(BUSY_TIMEOUT)?;
    emptied?.then_some(()).ok_or(Error::Database("another program is still reading it, so close that program".into()))
}

fn run_checkpoint(connection: &Connection, pragma: &str) -> Result<bool> {
    let (is_blocked, logged, copied): (bool, i64, i64) = connection.query_row(pragma, (), |row| row.try_into())?;
    Ok(!is_blocked && copied == logged)
}

/// Fails unless every page and index is sound.
pub fn check_integrity(connection: &Connection) -> Result {
    match connection.query_row("PRAGMA integrity_check(1)", (), |row| row.get::<_, String>(0))? {
        verdict if verdict == "ok" => Ok(()),
        damage => Err(Error::Database(damage)),
    }
}

/// Makes each stored path at or below `from` lie at or below `to`. Transcripts stay as they were said.
pub fn move_paths(connection: &Connection, from: &Path, to: &Path) -> Result {
    // A JSON string that lacks its closing quote.
    let start_of = |path: &Path| {
        let mut json = serde_json::to_string(path).map_err(|error| Error::Database(error.to_string()))?;
        json.pop();
        Result::Ok(json)
    };
    let starts = (start_of(from)?, start_of(to)?);
    for (table, column, rows) in PATH_COLUMNS {
        let moved = format!(r#"replace(replace({column}, ?1 || '/', ?2 || '/'), ?1 || '"', ?2 || '"')"#);
        connection.execute(&format!("UPDATE {table} SET {column} = {moved} WHERE {rows}"), (&starts.0, &starts.1))?;
    }
    Ok(())
}
