//! Why a config cannot be used.

use std::path::{Path, PathBuf};

pub(super) type Result<T = (), E = ConfigError> = std::result::Result<T, E>;

/// A config that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {message}", file.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct ConfigError {
    pub file: PathBuf,
    pub line: Option<usize>,
    /// The keys that lead to the value at fault.
    pub path: Vec<String>,
    pub message: String,
}

impl ConfigError {
    /// An error about the file as a whole.
    pub(super) fn about(file: &Path, message: impl Into<String>) -> Self {
        Self { file: file.into(), line: None, path: Vec::new(), message: message.into() }
    }
}
