//! Sees to the scratch folder of a direct caller whose process has died. No session's row names it.
//!
//! A shell removes it at once. In case that is killed too, a caller that runs programs also holds a lock on a file with its folder's
//! name. The kernel frees that however the process ends, and the next process then finds the folder.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use creel_core::{Home, text};
use creel_programs::RemovalIfKilled;
use creel_sandbox::remove_tree;

fn marks_folder(home: &Home) -> PathBuf {
    home.owners().join("callers")
}

pub(super) struct Mark {
    _lock: File,
    _removal: RemovalIfKilled,
}

/// Marks a scratch folder as one to remove, once the result has been dropped.
pub(super) fn mark(home: &Home, scratch_name: &str) -> io::Result<Mark> {
    let folder = marks_folder(home);
    fs::create_dir_all(&folder)?;
    // It gets its name only once it is locked, so that nobody takes it for a dead caller's.
    let draft = tempfile::Builder::new().prefix(".").tempfile_in(&folder)?;
    draft.as_file().lock()?;
    let file = folder.join(scratch_name);
    Ok(Mark { _lock: draft.persist(&file)?, _removal: RemovalIfKilled::of(&home.scratch(scratch_name), &file)? })
}

/// The scratch folder of a direct caller that has gone.
pub struct AbandonedScratch {
    scratch: PathBuf,
    mark: PathBuf,
    _lock: File,
}

impl AbandonedScratch {
    /// While one is held, no other process finds it.
    pub fn find_all(home: &Home) -> Vec<Self> {
        let mut found = Vec::new();
        for entry in marks_folder(home).read_dir().into_iter().flatten().flatten() {
            if let Some(name) = entry.file_name().to_str().filter(|name| text::is_name(name))
                && let Ok(lock) = File::open(entry.path())
                && lock.try_lock().is_ok()
            {
                found.push(Self { scratch: home.scratch(name), mark: entry.path(), _lock: lock });
            }
        }
        found
    }

    /// After a failure, which is logged, it is found again.
    pub fn remove(self) {
        match remove_tree(&self.scratch) {
            Ok(()) => drop(fs::remove_file(&self.mark)),
            Err(error) => tracing::warn!("cannot remove {}: {error}", self.scratch.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_marked_folder_whose_caller_has_gone_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::new(folder.path().into(), folder.path().into());
        let names = ["alive", "gone", "session"];
        for name in names {
            fs::create_dir_all(home.scratch(name).join("tmp")).unwrap();
        }
        let _held = mark(&home, "alive").unwrap();
        drop(mark(&home, "gone").unwrap());
        AbandonedScratch::find_all(&home).into_iter().for_each(AbandonedScratch::remove);
        assert_eq!(names.map(|name| home.scratch(name).exists()), [true, false, true]);
        assert_eq!(marks_folder(&home).read_dir().unwrap().count(), 1);
    }
}
