//! The files that a command is given.

use std::fmt::Display;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::system::files::{entries, normalize};

/// A file, by the name that the script gave it and by its whole path.
#[derive(Clone)]
pub struct Operand {
    pub shown: String,
    pub path: PathBuf,
}

impl Operand {
    pub fn join(&self, name: &str) -> Self {
        Self { shown: format!("{}/{name}", self.shown.trim_end_matches('/')), path: normalize(&self.path.join(name)) }
    }

    /// The last name as it was written, which may be `.` or `..`.
    pub fn last_name(&self) -> &str {
        self.shown.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
    }

    /// What has the name. It follows no link, and a final `/` fits only a folder.
    pub fn look(&self) -> io::Result<fs::Metadata> {
        if self.shown.is_empty() {
            return Err(ErrorKind::NotFound.into());
        }
        let found = fs::symlink_metadata(&self.path)?;
        if self.shown.ends_with('/') && !found.is_dir() {
            return Err(io::Error::new(ErrorKind::NotADirectory, "Not a directory"));
        }
        Ok(found)
    }

    pub fn entries(&self) -> io::Result<Vec<String>> {
        Ok(entries(&self.path)?.into_iter().map(|(name, _)| name).collect())
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "'{}'", self.shown)
    }
}

/// Whether `path` leads to the very file that is named `other`, which is no link itself.
pub fn leads_to(path: &Path, other: &Path) -> bool {
    !other.is_symlink()
        && fs::canonicalize(path).is_ok_and(|real| fs::canonicalize(other).is_ok_and(|other| other == real))
}
