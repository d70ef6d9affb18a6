//! The processes that drive trees on SQLite. One is alive as long as it holds the lock on its file, which the kernel releases
//! however it dies.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// The one file in the owners' folder that is no owner's.
pub const MIGRATION_LOCK: &str = "migration.lock";

/// This process, as an owner of trees.
pub struct Owner {
    /// `None` for a process that drives nothing.
    pub id: Option<String>,
    /// Where owners have their files; `None` where no other owner can be alive.
    folder: Option<PathBuf>,
    _lock: Option<File>,
}

pub fn lock(path: &Path) -> Result<File> {
    let locked = || {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file = File::create(path)?;
        file.lock().map(|()| file)
    };
    locked().map_err(|error| Error::Io(path.into(), error))
}

pub fn any_is_alive(folder: &Path) -> bool {
    let mut files = folder.read_dir().into_iter().flatten().flatten().filter(|file| file.file_name() != MIGRATION_LOCK);
    files.any(|file| File::open(file.path()).is_ok_and(|file| file.try_lock_shared().is_err()))
}

impl Owner {
    pub fn register(folder: PathBuf) -> Result<Self> {
        let id = uuid::Uuid::new_v4().to_string();
        let mut file = lock(&folder.join(&id))?;
        // The process id only helps to explain a wait, so a full disk is no reason to fail.
        let _ = write!(file, "{}", std::process::id());
        Ok(Self { id: Some(id), folder: Some(folder), _lock: Some(file) })
    }

    pub fn of_nothing(folder: PathBuf) -> Self {
        Self { id: None, folder: Some(folder), _lock: None }
    }

    pub fn alone(id: String) -> Self {
        Self { id: Some(id), folder: None, _lock: None }
    }

    /// In doubt a process counts as alive: a tree with two drivers is worse than one that waits.
    pub fn is_alive(&self, owner: &str) -> bool {
        if self.id.as_deref() == Some(owner) {
            return true;
        }
        let Some(path) = self.file_of(owner) else { return false };
        match File::open(&path) {
            Ok(file) if file.try_lock_shared().is_ok() => {
                let _ = std::fs::remove_file(path);
                false
            }
            Ok(_) => true,
            Err(error) => error.kind() != std::io::ErrorKind::NotFound,
        }
    }

    pub fn has_living_company(&self) -> bool {
        self.folder.as_deref().is_some_and(any_is_alive)
    }

    pub fn process_id(&self, owner: &str) -> Option<u32> {
        std::fs::read_to_string(self.file_of(owner)?).ok()?.parse().ok()
    }

    fn file_of(&self, owner: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(owner))
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Some(file) = self.id.as_ref().and_then(|id| self.file_of(id)) {
            let _ = std::fs::remove_file(file);
        }
    }
}
