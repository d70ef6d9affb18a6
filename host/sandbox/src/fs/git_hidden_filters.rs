//! Keeps attributes from giving a filter to a hidden file that is tracked.
//!
//! Such a file's history is no secret, but its uncommitted edits are. With `filter=lfs`, the owner's `git status` would copy those into
//! the `.git`.

use std::path::{Path, PathBuf};

use creel_core::path::GuestPath;
use creel_grants::git::{Guarded, may_change_any_filter, may_change_filter_of, paths_gained};

use super::error::Result;
use super::files::Files;
use super::git_attribute_sources::repository_of_info;

pub(super) const COULD_FILTER: &str = "it could change the filter of a hidden file that git tracks, and git-lfs would then store your \
    uncommitted edits of that file where a program can read them. Use a narrower pattern, such as `*.png` or `art/**`, \
    or have an owner make this change";

impl Files {
    /// For the attributes file at `host`. A checkout removes the file and writes it anew. In between, git goes by the staged one.
    pub(super) fn check_filters_of_hidden_files(
        &self,
        host: &Path,
        [old, new]: [&[u8]; 2],
        asked: &GuestPath,
    ) -> Result {
        let comes_or_goes = old.is_empty() != new.is_empty();
        if !comes_or_goes && !may_change_any_filter(old, new) {
            return Ok(());
        }
        let refuse = || Err(self.forbid(format_args!("write {asked}"), COULD_FILTER));
        if let Some(repository) = repository_of_info(host) {
            return if may_change_filter_of(&self.hidden_files_of_repository(repository)?, old, new) {
                refuse()
            } else {
                Ok(())
            };
        }
        // The nearest repository may be one that the program has made, inside the owner's.
        for (work_tree, git_folder) in self.repositories_around(host) {
            let path = host.strip_prefix(work_tree).unwrap_or(host);
            let folder = path.parent().unwrap_or(path);
            let hidden = seen_from(folder, &self.hidden_and_tracked(work_tree, &git_folder)?);
            if hidden.is_empty() {
                continue;
            }
            let Some(staged) = self.staged_attributes(&git_folder, path, asked)? else { return refuse() };
            let agree = |one: &[u8], other: &[u8]| !may_change_filter_of(&hidden, one, other);
            let is_harmless = if new.is_empty() {
                // The file can come back empty. Below the top, that would let the lines above it through.
                (agree(&staged, b"") || agree(&staged, old)) && (agree(old, b"") || folder.as_os_str().is_empty())
            } else {
                agree(old, new) || (old.is_empty() && agree(&staged, new))
            };
            if !is_harmless {
                return refuse();
            }
        }
        Ok(())
    }

    /// The tracked hidden files of all its work trees, each from the top of its own.
    pub(super) fn hidden_files_of_repository(&self, repository: &Path) -> Result<Vec<PathBuf>> {
        let mut hidden = Vec::new();
        for git_folder in [vec![repository.to_owned()], self.paths_in(&repository.join("worktrees"))?].concat() {
            for work_tree in self.named_work_trees(&git_folder)? {
                hidden.extend(self.hidden_and_tracked(&work_tree, &git_folder)?);
            }
        }
        Ok(hidden)
    }

    fn hidden_and_tracked(&self, work_tree: &Path, git_folder: &Path) -> Result<Vec<PathBuf>> {
        let mut hidden = Vec::new();
        // A split index keeps most of its entries in a second file.
        for index in self.paths_in(git_folder)?.iter().filter(|file| is_index_or_its_shared_part(file)) {
            hidden.extend(self.hidden_among(work_tree, &self.guarded_start(index, Guarded::Index)?));
        }
        Ok(hidden)
    }

    /// The paths in `index` that the caller may not read in `work_tree`.
    pub(super) fn hidden_among(&self, work_tree: &Path, index: &[u8]) -> Vec<PathBuf> {
        let tracked = paths_gained(&[], index).into_iter().filter(|path| path.is_relative());
        tracked.filter(|path| !self.permit.may_read(&work_tree.join(path))).collect()
    }

    fn paths_in(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        Ok(self.view(folder).names_in(folder)?.iter().map(|name| folder.join(name)).collect())
    }
}

fn is_index_or_its_shared_part(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name == "index" || name.as_encoded_bytes().starts_with(b"sharedindex."))
}

/// Those of `files` that lie below `folder`, from there.
pub(super) fn seen_from(folder: &Path, files: &[PathBuf]) -> Vec<PathBuf> {
    files.iter().flat_map(|file| file.strip_prefix(folder)).map(Path::to_owned).collect()
}
