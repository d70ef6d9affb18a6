//! What a program's git is shown in place of a hidden file that it tracks: the size and time that the index remembers.
//!
//! Git then takes the file for unchanged. If it could not look at the file at all, `git stash`, `git reset --hard` and
//! `git rebase --abort` would fail. Nothing is learnt from the file itself, and it still cannot be opened.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::path::{GuestPath, within};
use creel_grants::git::objects::blob_id;
use creel_grants::git::{Guarded, Remembered, remembered_files};

use super::files::{Files, HiddenInIndex};
use crate::disk::trail;

pub enum StandIn {
    File(Remembered),
    /// A hidden folder that holds tracked files.
    Folder,
}

impl Files {
    /// For a `path` that is hidden. `None` unless an index that the caller may read has it.
    pub fn stand_in_for(&self, path: &GuestPath) -> Option<StandIn> {
        let (_, host) = self.permit.mounts().locate(path)?;
        let work_tree = host.ancestors().skip(1).find(|folder| self.stat_unjudged(&folder.join(".git")).is_some())?;
        let index = trail(&self.git_folder_of(work_tree)?.join("index")).real;
        if !self.permit.may_read(&index) || !self.permit.may_read(&work_tree.join(".git")) {
            return None;
        }
        let about = self.stat_unjudged(&index)?;
        let hidden = self.hidden_in_index(work_tree, &index, &about)?;
        let (first, file) = hidden.range(host.clone()..).next().filter(|(first, _)| within(first, &host))?;
        if *first != host {
            return Some(StandIn::Folder);
        }
        // Git reads a file that is as new as its index. Having failed to, it would take the file for changed.
        (i64::try_from(file.modified.as_secs()).ok()? < about.mtime()).then_some(StandIn::File(*file))
    }

    /// Where the `.git` in `work_tree` leads, if there is one.
    pub(super) fn git_folder_of(&self, work_tree: &Path) -> Option<PathBuf> {
        let dot_git = work_tree.join(".git");
        self.stat_unjudged(&dot_git)?;
        let pointer = self.guarded_start(&dot_git, Guarded::GitFile).ok()?;
        if pointer.is_empty() {
            return Some(trail(&dot_git).real);
        }
        self.targets_of_pointer(work_tree, &pointer).into_iter().find(|folder| self.stat_unjudged(folder).is_some())
    }

    /// Git asks about each hidden file in turn, so the last index that was read is kept.
    fn hidden_in_index(
        &self,
        work_tree: &Path,
        index: &Path,
        about: &Metadata,
    ) -> Option<Arc<BTreeMap<PathBuf, Remembered>>> {
        let version = (work_tree.to_owned(), about.ino(), about.ctime(), about.ctime_nsec());
        let mut kept = self.last_index.lock();
        if kept.as_ref().is_none_or(|kept| kept.version != version) {
            let content = self.guarded_start(index, Guarded::Index).ok()?;
            // By a false size of 0, git notes that it must read a file.
            let has_true_size = |file: &Remembered| {
                let id = file.id_in(&content);
                file.size > 0 || id == blob_id(id.len(), &[])
            };
            let tracked = remembered_files(&content).into_iter().filter(|(_, file)| has_true_size(file));
            let by_host = tracked.map(|(path, file)| (work_tree.join(path), file));
            let files = Arc::new(by_host.filter(|(host, _)| !self.permit.may_read(host)).collect());
            *kept = Some(HiddenInIndex { version, files });
        }
        kept.as_ref().map(|kept| kept.files.clone())
    }
}
