//! A review file by file, for reading.

use std::io::{self, Cursor, ErrorKind};

use creel_core::{FileChange, Mask};
use creel_runtime::Error;
use creel_sandbox::changes::{ChangedFile, Review};
use schemars::JsonSchema;
use serde::Serialize;

use super::wording::tally;
use crate::Page;

const MAX_DIFF_BYTES: usize = 256 << 10;

/// The changed files of a draft, or else of the last request that changed any.
#[derive(Debug, Serialize, JsonSchema)]
pub struct FileDiffs {
    #[serde(flatten)]
    pub page: Page<FileDiff>,
    pub draft: bool,
    /// All the changes in a few words, and not only those of this page.
    pub summary: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FileDiff {
    #[serde(flatten)]
    pub file: FileChange,
    /// With `removed`, a number of lines; `null` unless the file is text.
    pub added: Option<usize>,
    pub removed: Option<usize>,
    /// A unified diff, with secrets masked. `null` if it is over 256 KiB.
    pub diff: Option<String>,
}

impl FileDiffs {
    /// It blocks.
    pub(super) fn of(
        review: &Review,
        is_draft: bool,
        mask: &Mask,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Self, Error> {
        let Page { items, next } = Page::slice(review.files.iter().collect(), cursor, limit)?;
        let items = items.into_iter().map(|file| FileDiff::of(file, mask)).collect::<io::Result<_>>();
        let items = items.map_err(|error| Error::Failed(format!("the changes cannot be read: {error}")))?;
        Ok(Self { page: Page { items, next }, draft: is_draft, summary: tally(review) })
    }
}

impl FileDiff {
    fn of(file: &ChangedFile, mask: &Mask) -> io::Result<Self> {
        let mut buffer = Cursor::new(vec![0; MAX_DIFF_BYTES].into_boxed_slice());
        let diff = match file.write_patch(&mut buffer) {
            Ok(()) => Some(mask.masked(String::from_utf8_lossy(&buffer.get_ref()[..buffer.position() as usize]))),
            Err(full) if full.kind() == ErrorKind::WriteZero => None,
            Err(error) => return Err(error),
        };
        let (added, removed) = file.line_counts()?.map(|lines| (lines.added, lines.removed)).unzip();
        Ok(Self { file: FileChange { path: file.name(), change: file.kind() }, added, removed, diff })
    }
}
