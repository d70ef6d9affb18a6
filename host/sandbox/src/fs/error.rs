//! Why a file operation failed.

use std::io;

use creel_core::path::GuestPath;
use creel_grants::Refusal;
use rustix::io::Errno;

use crate::limits::LONGEST_LOCK_WAIT;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(Box<Refusal>),
    #[error("the call reached its write limit of {0} MiB ({1}.writeMb)")]
    Quota(u64, &'static str),
    #[error("{} may hold at most {} MiB ({}.writeMb); remove what is no longer needed there", .0.display(), .1, .2)]
    Full(std::path::PathBuf, u64, &'static str),
    #[error(
        "someone else changed {0} while this call was working on it, so this call's change to it was not made; read it again, and repeat the change"
    )]
    Changed(GuestPath),
    #[error(
        "a change was not made, because another process has held the lock on its folder for {} s; resume or end that process",
        LONGEST_LOCK_WAIT.as_secs()
    )]
    Locked,
    #[error(
        "a change was not made, because it could not be recorded for undo: {0}; make room in creel's home, or set undo.enabled to false"
    )]
    Unkept(io::Error),
    #[error("the call was cancelled, or ran out of time")]
    Stopped,
    #[error(transparent)]
    Io(io::Error),
}

impl Error {
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Io(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory))
    }
}

impl From<io::Error> for Error {
    /// The layers below know only errors of I/O, and pass ours on inside one.
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Io)
    }
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        Self::Io(errno.into())
    }
}

pub type Result<T = ()> = std::result::Result<T, Error>;
