//! Looks through folders on the disk, for the verdicts that depend on all that is in one.

use std::fs::FileType;
use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::path::{Path, PathBuf};

use creel_core::path::GuestPath;

use super::error::{Error, Result};
use super::files::Files;

/// A grant may be a whole disk, and a link may lead to one.
const MAX_ENTRIES: usize = 2_000_000;

/// One verdict's look at the disk.
pub(super) struct Inspection<'a> {
    files: &'a Files,
    /// What is being judged, for a refusal.
    verb: &'a str,
    asked: &'a GuestPath,
    entries_left: usize,
}

impl<'a> Inspection<'a> {
    pub fn new(files: &'a Files, verb: &'a str, asked: &'a GuestPath) -> Self {
        Self { files, verb, asked, entries_left: MAX_ENTRIES }
    }

    pub fn forbid(&self, reason: &str) -> Error {
        self.files.forbid(format_args!("{} {}", self.verb, self.asked), reason)
    }

    /// A folder that has gone, that only a draft has, or that creel's user may not list, counts as empty. No guest can close a folder
    /// to creel.
    pub fn entries_in(&mut self, folder: &Path) -> Result<Vec<(PathBuf, FileType)>> {
        let listing = match folder.read_dir() {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => None,
            listing => Some(listing?),
        };
        let mut entries = Vec::new();
        for entry in listing.into_iter().flatten() {
            if self.files.control.must_stop() {
                return Err(Error::Stopped);
            }
            if self.entries_left == 0 {
                let reason = format!("judging it takes a look at over {MAX_ENTRIES} files; an owner can do it");
                return Err(self.forbid(&reason));
            }
            self.entries_left -= 1;
            let entry = entry?;
            entries.push((entry.path(), entry.file_type()?));
        }
        Ok(entries)
    }

    /// Whether `folder` holds a hidden file, or a rule hides one there by the folder's path.
    pub fn hides_anything_in(&mut self, folder: &Path) -> Result<bool> {
        let permit = &self.files.permit;
        Ok(permit.is_on_a_hidden_way(folder)
            || self.hidden_or_linked_in(folder)?.iter().any(|path| !permit.may_read(path)))
    }

    /// The outermost files and folders below `top` that may not be read, and the links to folders. It looks into no `.git`.
    pub fn hidden_or_linked_in(&mut self, top: &Path) -> Result<Vec<PathBuf>> {
        let (mut pending, mut found) = (vec![top.to_owned()], Vec::new());
        while let Some(folder) = pending.pop() {
            for (path, kind) in self.entries_in(&folder)? {
                if !self.files.permit.may_read(&path) || (kind.is_symlink() && path.is_dir()) {
                    found.push(path);
                } else if kind.is_dir() && !path.ends_with(".git") {
                    pending.push(path);
                }
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::tests::files_with;

    #[test]
    fn an_inspection_is_refused_once_all_its_folders_hold_too_many_entries() {
        let (_scratch, workspace, files) = files_with(|_| false);
        let asked = GuestPath::new("link");
        let mut inspection = Inspection { entries_left: 1, ..Inspection::new(&files, "move", &asked) };
        assert_eq!(inspection.entries_in(&workspace).unwrap().len(), 1);
        let refusal = inspection.entries_in(&workspace.join("old")).unwrap_err().to_string();
        assert!(refusal.contains("move /workspace/link") && refusal.contains("over 2000000 files"), "{refusal}");
    }
}
