//! Opening the store's file, and bringing its format up to date.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use creel_core::Home;
use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::owner::{self, Owner};
use crate::{Error, Result, Role};

/// How long a connection waits for another process's lock.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// Entry `n` takes the store from version `n` to `n + 1`. A released entry is never edited.
const MIGRATIONS: [&str; 4] = [
    include_str!("../migrations/sqlite/001.sql"),
    include_str!("../migrations/sqlite/002.sql"),
    include_str!("../migrations/sqlite/003.sql"),
    include_str!("../migrations/sqlite/004.sql"),
];
/// Each write empties the cache of every other connection, so a spare one has little use for it.
const SPARE_CACHE_KIB: i32 = 256;

/// Makes or upgrades the store if need be.
pub fn for_writing(home: &Home, role: Role) -> Result<(Connection, Owner)> {
    // Starts take turns: a change of journal mode does not wait for other connections, and no upgrade may come
    // between reading the version and becoming an owner.
    let _alone = owner::lock(&home.owners().join(owner::MIGRATION_LOCK))?;
    let path = home.store();
    let mut connection = Connection::open(&path)?;
    configure(&connection)?;
    let found = known_version(&connection, &path)?;
    if found < MIGRATIONS.len() {
        // A running older creel cannot query the new format, so it would never finish its sessions.
        if found > 0 && owner::any_is_alive(&home.owners()) {
            return Err(Error::InUse(path));
        }
        connection.pragma_update(None, "journal_mode", "WAL")?;
        migrate(&mut connection, found)?;
    }
    let owner = if role == Role::Drive { Owner::register(home.owners())? } else { Owner::of_nothing(home.owners()) };
    Ok((connection, owner))
}

/// One more connection to a store that is open for writing. It only reads.
pub fn spare(path: &Path) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
    configure(&connection)?;
    connection.pragma_update(None, "query_only", true)?;
    // A negative size is in KiB.
    connection.pragma_update(None, "cache_size", -SPARE_CACHE_KIB)?;
    Ok(connection)
}

/// The store in `file`, which is made if need be, with its write lock taken.
pub fn open_to_fill(file: &Path) -> Result<Connection> {
    // It will hold every conversation, wherever it lies.
    let made = std::fs::File::options().append(true).create(true).mode(0o600).open(file);
    drop(made.map_err(|error| Error::Io(file.into(), error))?);
    let mut connection = Connection::open(file)?;
    configure(&connection)?;
    let found = known_version(&connection, file)?;
    if found == 0 {
        connection.pragma_update(None, "journal_mode", "WAL")?;
    }
    migrate(&mut connection, found)?;
    connection.execute_batch("BEGIN IMMEDIATE")?;
    Ok(connection)
}

/// One more connection to a store that exists. `None` if this process may not write it.
pub fn if_writable(path: &Path) -> Result<Option<Connection>> {
    let connection = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
    match configure(&connection) {
        Err(error) if matches!(error.sqlite_error_code(), Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen)) => {
            Ok(None)
        }
        Err(error) => Err(error.into()),
        Ok(()) => Ok((!connection.is_readonly("main")?).then_some(connection)),
    }
}

/// A copy of a store that no other process has, in the current format. It must pass `check` before it is changed.
pub fn snapshot(path: &Path, check: fn(&Connection) -> Result) -> Result<Connection> {
    let mut connection = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
    connection.pragma_update(None, "trusted_schema", false)?;
    configure(&connection)?;
    check(&connection)?;
    let found = known_version(&connection, path)?;
    if found == 0 {
        return Err(Error::Database("it is no store of creel's".into()));
    }
    connection.pragma_update(None, "journal_mode", "WAL")?;
    migrate(&mut connection, found)?;
    Ok(connection)
}

pub fn in_memory() -> Result<Connection> {
    let mut connection = Connection::open_in_memory()?;
    configure(&connection)?;
    migrate(&mut connection, 0)?;
    Ok(connection)
}

/// A connection that refuses every write. A missing store reads as empty, and an older one through an upgraded copy.
pub fn for_looking(home: &Home) -> Result<Connection> {
    let path = home.store();
    let exists = path.try_exists().map_err(|error| Error::Io(path.clone(), error))?;
    // Another process may be making or upgrading it.
    let _steady =
        std::fs::File::open(home.owners().join(owner::MIGRATION_LOCK)).inspect(|lock| drop(lock.lock_shared()));
    let mut connection = if exists { existing(&path)? } else { Connection::open_in_memory()? };
    let found = known_version(&connection, &path)?;
    if found < MIGRATIONS.len() {
        connection = private_copy(&connection)?;
        migrate(&mut connection, found)?;
    }
    connection.pragma_update(None, "query_only", true)?;
    Ok(connection)
}

/// Opens a store that may lie in a read-only folder.
fn existing(path: &Path) -> Result<Connection> {
    // Asked for as writable, so that SQLite removes its `-wal` and `-shm` files afterwards.
    let connection = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
    match configure(&connection) {
        Err(error) if matches!(error.sqlite_error_code(), Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen)) => {}
        configured => return configured.map(|()| connection).map_err(Error::from),
    }
    // SQLite can neither find nor make the `-shm` file through which processes share a store, so none is using it.
    let real = path.canonicalize().map_err(|error| Error::Io(path.into(), error))?;
    let mut log = real.clone().into_os_string();
    log.push("-wal");
    let unshared = if Path::new(&log).exists() { "vfs=unix-none" } else { "immutable=1" };
    let escaped: String = real.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(format!("file:{escaped}?{unshared}"), flags)?;
    // In this mode SQLite keeps the log's index in memory.
    connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    configure(&connection)?;
    Ok(connection)
}

/// A writable copy in a temporary file, which has no name and ends with the connection.
pub fn private_copy(original: &Connection) -> Result<Connection> {
    let mut copy = Connection::open("")?;
    if Backup::new(original, &mut copy)?.step(-1)? != StepResult::Done {
        return Err(rusqlite::Error::SqliteFailure(rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_BUSY), None).into());
    }
    Ok(copy)
}

/// This is also the first read of the file.
fn configure(connection: &Connection) -> rusqlite::Result<()> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(192);
    // With a write-ahead log, NORMAL loses nothing when a process dies, and stays consistent when the power fails.
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
}

fn known_version(connection: &Connection, path: &Path) -> Result<usize> {
    let found: usize = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if found > MIGRATIONS.len() {
        return Err(Error::TooNew { path: path.into(), found, known: MIGRATIONS.len() });
    }
    Ok(found)
}

fn migrate(connection: &mut Connection, from: usize) -> Result {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in &MIGRATIONS[from..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
    Ok(transaction.commit()?)
}
