//! Why a merge or an undo was not made.

use std::io;
use std::path::{Path, PathBuf};

use creel_core::text::{counted, one_line};

use crate::fs;

const MAX_NAMED: usize = 20;

/// After any of these, no file has changed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", describe(.0, Path::new("")))]
    Conflicts(Vec<Conflict>),
    #[error("nothing at {} was changed", .0.display())]
    Unchanged(PathBuf),
    #[error("the request made more changes than can be kept, so it cannot be undone")]
    Overflowed,
    #[error(transparent)]
    Files(#[from] fs::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Conflict {
    pub host: PathBuf,
    pub reason: &'static str,
}

pub(super) type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    /// Its text, with each path relative to `workspace`.
    pub fn explain(&self, workspace: &Path) -> String {
        match self {
            Self::Conflicts(conflicts) => describe(conflicts, workspace),
            Self::Unchanged(host) => Self::Unchanged(host.strip_prefix(workspace).unwrap_or(host).into()).to_string(),
            other => other.to_string(),
        }
    }
}

fn describe(conflicts: &[Conflict], workspace: &Path) -> String {
    let mut text = format!("{}:", counted(conflicts.len(), "conflict"));
    for Conflict { host, reason } in conflicts.iter().take(MAX_NAMED) {
        text += &format!("\n  {}: {reason}", one_line(&host.strip_prefix(workspace).unwrap_or(host).to_string_lossy()));
    }
    if conflicts.len() > MAX_NAMED {
        text += &format!("\n  and {} more", conflicts.len() - MAX_NAMED);
    }
    text
}

/// Adds the path to an error of the system, which names none.
pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
