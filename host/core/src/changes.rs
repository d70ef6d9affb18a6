//! Changed files, as they are listed to people, programs and models.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    /// From the workspace. That of a folder ends in `/`.
    pub path: String,
    pub change: ChangeKind,
}

/// The start of a list of changed files. The store keeps it as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangeSummary {
    pub files: Vec<FileChange>,
    /// How many files are left out.
    pub more: usize,
}

impl ChangeSummary {
    const MAX_FILES: usize = 50;
}

impl FromIterator<FileChange> for ChangeSummary {
    fn from_iter<Files: IntoIterator<Item = FileChange>>(files: Files) -> Self {
        let mut all = files.into_iter();
        Self { files: all.by_ref().take(Self::MAX_FILES).collect(), more: all.count() }
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        })
    }
}

/// A line for each file.
impl fmt::Display for ChangeSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for FileChange { path, change } in &self.files {
            writeln!(f, "{change} {}", text::one_line(&text::shorten(path, 300)))?;
        }
        match self.more {
            0 => Ok(()),
            more if self.files.is_empty() => writeln!(f, "{}", text::counted(more, "file")),
            more => writeln!(f, "and {more} more"),
        }
    }
}
