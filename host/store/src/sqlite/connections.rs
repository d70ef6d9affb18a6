//! The connections of one process: one that writes, and spare ones so that a read never waits for it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};
use rusqlite::Connection;

use super::open;
use crate::{Error, Result};

/// A database in memory, which outlives the stores that are opened on it as a file outlives processes.
#[derive(Clone)]
pub struct MemoryDatabase {
    connection: Arc<Mutex<Connection>>,
    /// How often it has been disconnected.
    disconnections: Arc<AtomicU64>,
}

impl MemoryDatabase {
    pub fn new() -> Result<Self> {
        Ok(Self { connection: Arc::new(Mutex::new(open::in_memory()?)), disconnections: Arc::default() })
    }

    /// Makes every later operation of the stores that are open on it fail, as if their process had died.
    pub fn disconnect(&self) {
        self.disconnections.fetch_add(1, Ordering::SeqCst);
    }
}

pub enum Connections {
    /// The spares close first, so that the last connection can fold the write-ahead log into the file.
    File {
        spares: Mutex<Vec<Connection>>,
        main: Mutex<Connection>,
        path: PathBuf,
    },
    /// For a process that only looks.
    Single(Mutex<Connection>),
    Memory {
        database: MemoryDatabase,
        disconnections: u64,
    },
}

impl Connections {
    pub fn to_memory(database: &MemoryDatabase) -> Self {
        Self::Memory { database: database.clone(), disconnections: database.disconnections.load(Ordering::SeqCst) }
    }

    /// The connection that writes.
    pub fn main(&self) -> Result<MutexGuard<'_, Connection>> {
        match self {
            Self::File { main, .. } | Self::Single(main) => Ok(main.lock()),
            Self::Memory { database, disconnections } => {
                if database.disconnections.load(Ordering::SeqCst) != *disconnections {
                    return Err(Error::Database("it was disconnected".into()));
                }
                Ok(database.connection.lock())
            }
        }
    }

    /// As [`Self::main`], unless that would mean waiting for a write to a file.
    pub fn main_if_free(&self) -> Result<Option<MutexGuard<'_, Connection>>> {
        match self {
            Self::File { main, .. } => Ok(main.try_lock()),
            Self::Single(_) | Self::Memory { .. } => self.main().map(Some),
        }
    }

    /// Reads without holding up a write.
    pub fn with_spare<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let Self::File { spares, path, .. } = self else { return read(&*self.main()?) };
        let spare = spares.lock().pop();
        // With no file descriptor left, or once the file has been moved, only the main connection still works.
        let Ok(spare) = spare.map_or_else(|| open::spare(path), Ok) else { return read(&*self.main()?) };
        let result = read(&spare);
        spares.lock().push(spare);
        result
    }
}
