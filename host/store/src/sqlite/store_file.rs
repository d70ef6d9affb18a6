//! A home's `creel.sqlite`, for work that needs no open store. Each method blocks, on a connection of its own.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use creel_core::Home;

use super::{file, open};
use crate::{Error, Result, owner};

const CHECKPOINT_TRIES: u32 = 5;
const CHECKPOINT_PAUSE: Duration = Duration::from_millis(10);

pub struct StoreFile<'a>(pub &'a Home);

impl StoreFile<'_> {
    /// Makes the file whole without its write-ahead log. What another process stands in the way of is left to that one.
    /// A store that is missing or read-only is left alone.
    pub fn checkpoint(&self) -> Result {
        // SQLite keeps the log beside the real file.
        let Ok(path) = self.0.store().canonicalize() else { return Ok(()) };
        let mut log = path.clone().into_os_string();
        log.push("-wal");
        if !Path::new(&log).metadata().is_ok_and(|log| log.len() > 0) {
            return Ok(());
        }
        let Some(connection) = open::if_writable(&path)? else { return Ok(()) };
        for _ in 0..CHECKPOINT_TRIES {
            if file::checkpoint(&connection)? {
                break;
            }
            std::thread::sleep(CHECKPOINT_PAUSE);
        }
        Ok(())
    }

    /// Removes what is left of deleted rows, if there is a file. Writes wait while it is rewritten.
    pub fn scrub(&self) -> Result {
        let path = self.0.store();
        if !path.exists() {
            return Ok(());
        }
        let read_only = || Error::Io(path.clone(), std::io::ErrorKind::PermissionDenied.into());
        file::scrub(&open::if_writable(&path)?.ok_or_else(read_only)?)
    }

    /// Checks a `snapshot` that was taken in the home at `origin`, and fits it to be this home's store.
    pub fn prepare(&self, snapshot: &Path, origin: &Path) -> Result {
        let connection = open::snapshot(snapshot, file::check_integrity)?;
        if origin != self.0.root() {
            file::move_paths(&connection, origin, self.0.root())?;
        }
        connection.close().map_err(|(_, error)| error.into())
    }

    /// While the result is held, no process can open the store. `None` if one drives sessions or serves in this home.
    pub fn lock_if_unused(&self) -> Result<Option<File>> {
        let lock = owner::lock(&self.0.owners().join(owner::MIGRATION_LOCK))?;
        Ok((!self.is_in_use()).then_some(lock))
    }

    pub fn is_in_use(&self) -> bool {
        owner::any_is_alive(&self.0.owners())
    }
}
