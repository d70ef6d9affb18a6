//! Which process drives a tree. A process is alive as long as it holds the lock on its file, which the kernel
//! releases however it dies.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::{Db, Error, Result, SessionId, Stop, Tx};

/// The one file in the owners' folder that is no owner's.
pub(crate) const MIGRATION_LOCK: &str = "migration.lock";

pub(crate) struct Owner {
    folder: PathBuf,
    /// `None` for a process that drives nothing.
    pub id: Option<String>,
    _lock: Option<File>,
}

pub(crate) fn lock(path: &Path) -> Result<File> {
    let locked = || {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file = File::create(path)?;
        file.lock().map(|()| file)
    };
    locked().map_err(|error| Error::Io(path.into(), error))
}

pub(crate) fn any_is_alive(folder: &Path) -> bool {
    let mut files = folder.read_dir().into_iter().flatten().flatten().filter(|file| file.file_name() != MIGRATION_LOCK);
    files.any(|file| File::open(file.path()).is_ok_and(|file| file.try_lock_shared().is_err()))
}

impl Owner {
    pub fn new(folder: PathBuf, drive: bool) -> Result<Self> {
        let id = drive.then(|| uuid::Uuid::new_v4().to_string());
        let lock = id.as_ref().map(|id| lock(&folder.join(id))).transpose()?;
        if let Some(mut file) = lock.as_ref() {
            // It only helps to explain a wait, so a full disk is no reason to fail.
            let _ = write!(file, "{}", std::process::id());
        }
        Ok(Self { folder, id, _lock: lock })
    }

    /// In doubt a process counts as alive: a tree with two drivers is worse than one that waits.
    fn is_alive(&self, id: &str) -> bool {
        let path = self.folder.join(id);
        match File::open(&path) {
            Ok(file) if file.try_lock_shared().is_ok() => {
                let _ = std::fs::remove_file(path);
                false
            }
            Ok(_) => true,
            Err(error) => error.kind() != std::io::ErrorKind::NotFound,
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.id.iter().for_each(|id| drop(std::fs::remove_file(self.folder.join(id))));
    }
}

impl Db<'_> {
    pub(crate) fn owner_of(&self, tree: SessionId) -> Result<Option<String>> {
        Ok(self.maybe("SELECT owner FROM sessions WHERE id = ?", [tree], |row| row.get(0))?.flatten())
    }

    pub(crate) fn owns(&self, tree: SessionId) -> Result<bool> {
        Ok(self.owner.id.is_some() && self.owner_of(tree)? == self.owner.id)
    }

    /// The id of the process that drives `tree`, if it is known.
    pub fn process_of(&self, tree: SessionId) -> Result<Option<u32>> {
        let Some(owner) = self.owner_of(tree)? else { return Ok(None) };
        Ok(std::fs::read_to_string(self.owner.folder.join(owner)).ok().and_then(|id| id.parse().ok()))
    }

    /// Whether this process drives any tree that has work left.
    pub fn is_driving(&self) -> Result<bool> {
        self.exists("SELECT 1 FROM sessions WHERE owner = ?", [&self.owner.id])
    }

    /// Whether `tree` has work left, and no living process drives it.
    pub fn is_orphaned(&self, tree: SessionId) -> Result<bool> {
        Ok(self.is_live(tree)?
            && self.owner_of(tree)?.is_none_or(|id| Some(&id) != self.owner.id.as_ref() && !self.owner.is_alive(&id)))
    }

    /// The trees that have work left, whoever drives them.
    pub fn live_trees(&self) -> Result<Vec<SessionId>> {
        self.column("SELECT DISTINCT tree FROM sessions INDEXED BY sessions_live WHERE live", ())
    }

    pub fn is_live(&self, tree: SessionId) -> Result<bool> {
        self.exists("SELECT 1 FROM sessions INDEXED BY sessions_live WHERE tree = ? AND live", [tree])
    }

    /// The sessions of this process's trees that have mail or an open turn.
    pub fn runnable(&self) -> Result<Vec<SessionId>> {
        self.column(
            "SELECT s.id FROM sessions root JOIN sessions s INDEXED BY sessions_live ON s.tree = root.id AND s.live
             WHERE root.owner = ? AND (s.status = 'queued' OR EXISTS (SELECT 1 FROM turns WHERE session = s.id))",
            [&self.owner.id],
        )
    }
}

impl Tx<'_> {
    /// Takes `tree` over if it is orphaned, and wakes what can go on. Returns whether it did.
    pub fn adopt(&mut self, tree: SessionId) -> Result<bool> {
        if self.owner.id.is_none() || !self.is_orphaned(tree)? {
            return Ok(false);
        }
        // A root's clock measures one turn's work, so the time that nobody was working does not count.
        self.execute("UPDATE sessions SET owner = ?, deadline = NULL WHERE id = ?", (&self.owner.id, tree))?;
        for session in self.overdue(self.now)? {
            self.stop(session, &Stop::timeout(String::new()))?;
        }
        // A session whose status is damaged has work, and does not count as live until it is settled.
        let sql = "SELECT id FROM sessions WHERE tree = ? AND NOT live
                   AND (EXISTS (SELECT 1 FROM turns WHERE session = sessions.id)
                        OR EXISTS (SELECT 1 FROM mail WHERE session = sessions.id))";
        let overlooked: Vec<SessionId> = self.column(sql, [tree])?;
        self.touched.extend(&overlooked);
        self.changes.woken.extend(overlooked);
        let runnable = self.runnable()?;
        self.changes.woken.extend(runnable);
        Ok(true)
    }
}
