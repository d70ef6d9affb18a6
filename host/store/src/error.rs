//! Why an operation of the store failed. It then changed nothing.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The database itself failed. The text names the cause and the fix.
    #[error("the store failed: {0}")]
    Database(String),
    /// The database cannot be reached at present. A change that was being committed may have been made all the same.
    #[error("the database is away: {0}")]
    Unavailable(String),
    #[error("this node takes no work: {0}")]
    StandsBy(String),
    /// One row cannot be read. The rest of the store is sound.
    #[error("a row of the store is damaged: {0}")]
    Damaged(String),
    #[error("{path} has format version {found}, and this creel knows up to {known}; upgrade creel")]
    TooNew { path: PathBuf, found: usize, known: usize },
    #[error("{0} must be upgraded, and an older creel is still using it; stop that one, and try again")]
    InUse(PathBuf),
    #[error("cannot use {0}: {1}")]
    Io(PathBuf, std::io::Error),
    /// The turn that asked is no longer open.
    #[error("the turn was stopped")]
    Stopped,
    /// No session or request has that id.
    #[error("the session has been deleted")]
    Missing,
    /// What the caller had read has changed since. It should read again, and repeat the operation.
    #[error("someone else changed the same thing at the same moment; try again")]
    Conflict,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Takes a damaged row for a missing one.
pub fn unless_damaged<T>(found: Result<Option<T>>) -> Result<Option<T>> {
    match found {
        Err(Error::Damaged(_)) => Ok(None),
        found => found,
    }
}

/// `None` if the operation met an [`Error::Conflict`], and is to be repeated.
pub fn unless_conflict<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Conflict) => Ok(None),
        result => result.map(Some),
    }
}
