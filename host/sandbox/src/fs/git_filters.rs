//! Keeps a program from giving a filter to a hidden file that is tracked, and from staging attributes that it could not write.
//!
//! Such a file's history is no secret, but its uncommitted edits are. With `filter=lfs`, the owner's `git status` would copy those into
//! the `.git`. Git reads attributes from the work tree, from the index where the work tree has none, and from `info/attributes`.

use std::path::{Path, PathBuf};

use creel_core::path::{GuestPath, within};
use creel_grants::git::{
    Guarded, attributes_staged, common_folder_of, may_change_any_filter, may_change_filter_of, paths_gained,
};

use super::error::Result;
use super::files::Files;
use super::git_blobs::BlobSearch;
use crate::layers::{Kind, View};

const COULD_FILTER: &str = "it could change the filter of a hidden file that git tracks, and git-lfs would then store your \
    uncommitted edits of that file where a program can read them. Use a pattern with another ending, such as `*.png`, \
    or have an owner make this change";
const NOT_FOUND: &str = "it names a .gitattributes that is not among the repository's own objects, or is too large to judge. \
    Clone without --shared or --reference, or in $HOME";

impl Files {
    /// Judges changing the attributes file at `host` from `old` to `new`.
    pub(super) fn check_filters_in_attributes(&self, host: &Path, [old, new]: [&[u8]; 2], asked: &GuestPath) -> Result {
        if may_change_any_filter(old, new) && may_change_filter_of(&self.hidden_files_under(host)?, old, new) {
            return Err(self.forbid(format_args!("write {asked}"), COULD_FILTER));
        }
        Ok(())
    }

    /// Judges writing `new` as the index at `host`. Attributes that it stages must be as harmless as those in the work tree.
    pub(super) fn check_filters_in_index(&self, view: View<'_>, host: &Path, new: &[u8], asked: &GuestPath) -> Result {
        let git_folder = host.parent().unwrap_or(host);
        let staged = attributes_staged(&self.index_of(git_folder)?, new);
        if staged.is_empty() {
            return Ok(());
        }
        let forbid = |reason: &str| self.forbid(format_args!("write {asked}"), reason);
        let (work_trees, drivers) = (self.named_work_trees(git_folder)?, self.permit.owners_drivers());
        let hidden: Vec<PathBuf> = work_trees.iter().flat_map(|tree| self.hidden_among(tree, new)).collect();
        if hidden.is_empty() && drivers.is_empty() {
            return Ok(());
        }
        for (path, id) in staged {
            let (mut in_work_tree, mut governed) = (Vec::new(), Vec::new());
            for attributes in work_trees.iter().map(|tree| tree.join(&path)) {
                in_work_tree.extend(self.guarded_start(&attributes, Guarded::Attributes)?);
                governed.extend(beside_or_below(&attributes, &hidden));
            }
            let judge = |blob: &[u8]| {
                drivers.check_none_added(&in_work_tree, blob).map_err(|reason| forbid(&reason))?;
                if may_change_filter_of(&governed, &in_work_tree, blob) { Err(forbid(COULD_FILTER)) } else { Ok(()) }
            };
            let mut search =
                BlobSearch { files: self, missing: [id].into(), kind: Guarded::Attributes, asked, judge: &judge };
            search.look_in_folder(view, &common_folder_of(git_folder).unwrap_or(git_folder).join("objects"))?;
            if !search.missing.is_empty() {
                return Err(forbid(NOT_FOUND));
            }
        }
        Ok(())
    }

    /// The tracked hidden files that the attributes file at `host` applies to.
    fn hidden_files_under(&self, host: &Path) -> Result<Vec<PathBuf>> {
        let mut hidden = Vec::new();
        if let Some(repository) = host.parent().filter(|_| !is_in_work_tree(host)).and_then(Path::parent) {
            for git_folder in [vec![repository.to_owned()], self.paths_in(&repository.join("worktrees"))?].concat() {
                for work_tree in self.named_work_trees(&git_folder)? {
                    hidden.extend(self.hidden_and_tracked(&work_tree, &git_folder)?);
                }
            }
            return Ok(hidden);
        }
        // The nearest repository may be one that the program has made, inside the owner's.
        for work_tree in host.ancestors().skip(1) {
            if let Some(git_folder) = self.readable_git_folder_of(work_tree) {
                hidden.extend(self.hidden_and_tracked(work_tree, &git_folder)?);
            }
        }
        Ok(beside_or_below(host, &hidden))
    }

    fn hidden_and_tracked(&self, work_tree: &Path, git_folder: &Path) -> Result<Vec<PathBuf>> {
        let mut hidden = Vec::new();
        // A split index keeps most of its entries in a second file.
        for index in self.paths_in(git_folder)?.iter().filter(|file| is_index_or_its_shared_part(file)) {
            hidden.extend(self.hidden_among(work_tree, &self.guarded_start(index, Guarded::Index)?));
        }
        Ok(hidden)
    }

    /// The host paths of the files in `index` that the caller may not read.
    fn hidden_among(&self, work_tree: &Path, index: &[u8]) -> Vec<PathBuf> {
        let tracked = paths_gained(&[], index).into_iter().filter(|path| path.is_relative());
        tracked.map(|path| work_tree.join(path)).filter(|file| !self.permit.may_read(file)).collect()
    }

    fn paths_in(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let view = self.view(folder);
        let names = if view.version(folder)?.kind() == Kind::Folder { view.names_in(folder)? } else { Vec::new() };
        Ok(names.iter().map(|name| folder.join(name)).collect())
    }
}

/// Whether `attributes` is a `.gitattributes`, and not a repository's `info/attributes`.
fn is_in_work_tree(attributes: &Path) -> bool {
    attributes.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_index_or_its_shared_part(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name == "index" || name.as_encoded_bytes().starts_with(b"sharedindex."))
}

fn beside_or_below(attributes: &Path, files: &[PathBuf]) -> Vec<PathBuf> {
    let folder = attributes.parent().unwrap_or(attributes);
    files.iter().filter(|file| within(file, folder)).cloned().collect()
}
