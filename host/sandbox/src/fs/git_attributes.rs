//! Judges changes to git's attributes. They must switch on no driver of the owner's, and give no filter to a hidden file that is tracked.
//!
//! Such a file's history is no secret, but its uncommitted edits are. With `filter=lfs`, the owner's `git status` would copy those into
//! the `.git`. Git reads attributes from the work tree, from the index where the work tree has none, and from `info/attributes`.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use creel_core::path::GuestPath;
use creel_grants::git::{
    Drivers, Guarded, attributes_in, attributes_staged, changes_case_of_patterns, common_folder_of,
    may_change_any_filter, may_change_filter_of, paths_gained,
};

use super::error::Result;
use super::files::Files;
use super::git_blobs::BlobSearch;
use crate::layers::{Kind, View};

const COULD_FILTER: &str = "it could change the filter of a hidden file that git tracks, and git-lfs would then store your \
    uncommitted edits of that file where a program can read them. Use a narrower pattern, such as `*.png` or `art/**`, \
    or have an owner make this change";
const NOT_FOUND: &str = "it names a .gitattributes that is not among the repository's own objects, or is too large to judge. \
    Clone without --shared or --reference, or in $HOME";

impl Files {
    /// Judges a change to the guarded file at `host`, if it bears on attributes. An index's objects are looked for in `view`.
    pub(super) fn check_attributes(
        &self,
        view: View<'_>,
        kind: Guarded,
        host: &Path,
        [old, new]: [&[u8]; 2],
        asked: &GuestPath,
    ) -> Result {
        let folder = host.parent().unwrap_or(host);
        match kind {
            Guarded::Attributes => {
                self.check_filters_of_hidden_files(host, [old, new], asked)?;
                self.check_drivers(host, [old, new], asked)
            }
            Guarded::Index => self.check_staged_attributes(view, folder, new, asked),
            Guarded::Config
                if changes_case_of_patterns(old, new) && !self.hidden_files_of_repository(folder)?.is_empty() =>
            {
                Err(self.forbid(format_args!("write {asked}"), COULD_FILTER))
            }
            _ => Ok(()),
        }
    }

    /// For the attributes file at `host`.
    pub(super) fn check_filters_of_hidden_files(
        &self,
        host: &Path,
        [old, new]: [&[u8]; 2],
        asked: &GuestPath,
    ) -> Result {
        if may_change_any_filter(old, new) && may_change_filter_of(&self.hidden_files_under(host)?, old, new) {
            return Err(self.forbid(format_args!("write {asked}"), COULD_FILTER));
        }
        Ok(())
    }

    fn check_drivers(&self, host: &Path, [old, new]: [&[u8]; 2], asked: &GuestPath) -> Result {
        if new.is_empty() {
            return Ok(());
        }
        let nearest = || host.ancestors().skip(1).find_map(|folder| self.git_folder_of(folder));
        let mut drivers = match repository_of_info(host).map(Path::to_owned).or_else(nearest) {
            Some(git_folder) => self.drivers_of(&git_folder)?,
            None => self.permit.owners_drivers(&[]),
        };
        drivers.note_use_in(old);
        drivers.check_none_is_switched_on(new).map_err(|reason| self.forbid(format_args!("write {asked}"), &reason))
    }

    /// Attributes that the index `new` stages must be as harmless as those that a program may write.
    fn check_staged_attributes(&self, view: View<'_>, git_folder: &Path, new: &[u8], asked: &GuestPath) -> Result {
        let staged = attributes_staged(&self.index_of(git_folder)?, new);
        if staged.is_empty() {
            return Ok(());
        }
        let forbid = |reason: &str| self.forbid(format_args!("write {asked}"), reason);
        let mut drivers = self.drivers_of(git_folder)?;
        let work_trees = self.named_work_trees(git_folder)?;
        let hidden: Vec<Vec<PathBuf>> = work_trees.iter().map(|tree| self.hidden_among(tree, new)).collect();
        if !drivers.has_unused() && hidden.iter().all(Vec::is_empty) {
            return Ok(());
        }
        for (path, id) in staged {
            let mut in_work_trees = Vec::new();
            for (tree, hidden) in work_trees.iter().zip(&hidden) {
                let attributes = self.judged_attributes(&tree.join(&path))?;
                drivers.note_use_in(&attributes);
                in_work_trees.push((attributes, seen_from(path.parent().unwrap_or(&path), hidden)));
            }
            let judge = |blob: &[u8]| {
                drivers.check_none_is_switched_on(blob).map_err(|reason| forbid(&reason))?;
                let differs =
                    |(attributes, hidden): &(Vec<u8>, Vec<PathBuf>)| may_change_filter_of(hidden, attributes, blob);
                if in_work_trees.iter().any(differs) { Err(forbid(COULD_FILTER)) } else { Ok(()) }
            };
            let mut search =
                BlobSearch { files: self, missing: [id].into(), kind: Guarded::Attributes, asked, judge: &judge };
            search.look_in_folder(view, &repository_of(git_folder).join("objects"))?;
            if !search.missing.is_empty() {
                return Err(forbid(NOT_FOUND));
            }
        }
        Ok(())
    }

    /// The owner's drivers for the repository in `git_folder`, and which of them it uses. A checkout removes a `.gitattributes` before it
    /// writes the new one, so the index counts too.
    pub fn drivers_of(&self, git_folder: &Path) -> Result<Drivers> {
        let repository = repository_of(git_folder);
        let mut drivers = self.permit.owners_drivers(&[repository.join("config"), git_folder.join("config.worktree")]);
        if !drivers.has_unused() {
            return Ok(drivers);
        }
        let at_the_top = self.named_work_trees(git_folder)?.into_iter().map(|tree| tree.join(".gitattributes"));
        for file in at_the_top.chain([repository.join("info/attributes")]) {
            drivers.note_use_in(&self.judged_attributes(&file)?);
        }
        let tracked = [self.index_of(repository)?, self.index_of(git_folder)?].map(|index| attributes_in(&index));
        let (missing, drivers) = (tracked.into_iter().flatten().map(|(_, id)| id).collect(), RefCell::new(drivers));
        let note_use = |blob: &[u8]| {
            drivers.borrow_mut().note_use_in(blob);
            Ok(())
        };
        let asked = GuestPath::new(self.permit.mounts().guest_path(git_folder));
        let mut search =
            BlobSearch { files: self, missing, kind: Guarded::Attributes, asked: &asked, judge: &note_use };
        search.look_in_folder(self.view(repository), &repository.join("objects"))?;
        Ok(drivers.into_inner())
    }

    /// Empty unless every write to `host` is judged as attributes, or no program can write there. One could otherwise have planted it.
    fn judged_attributes(&self, host: &Path) -> Result<Vec<u8>> {
        let is_judged =
            self.permit.guarded(host) == Some(Guarded::Attributes) || self.permit.mounts().holding(host).is_none();
        if is_judged { self.guarded_start(host, Guarded::Attributes) } else { Ok(Vec::new()) }
    }

    /// The tracked hidden files that the attributes file at `host` applies to, as its patterns would spell them.
    fn hidden_files_under(&self, host: &Path) -> Result<Vec<PathBuf>> {
        if let Some(repository) = repository_of_info(host) {
            return self.hidden_files_of_repository(repository);
        }
        let (folder, mut hidden) = (host.parent().unwrap_or(host), Vec::new());
        // The nearest repository may be one that the program has made, inside the owner's.
        for work_tree in folder.ancestors() {
            if let (Some(git_folder), Ok(inner)) = (self.git_folder_of(work_tree), folder.strip_prefix(work_tree)) {
                hidden.extend(seen_from(inner, &self.hidden_and_tracked(work_tree, &git_folder)?));
            }
        }
        Ok(hidden)
    }

    /// Those of all its work trees, each from the top of its own.
    fn hidden_files_of_repository(&self, repository: &Path) -> Result<Vec<PathBuf>> {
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
    fn hidden_among(&self, work_tree: &Path, index: &[u8]) -> Vec<PathBuf> {
        let tracked = paths_gained(&[], index).into_iter().filter(|path| path.is_relative());
        tracked.filter(|path| !self.permit.may_read(&work_tree.join(path))).collect()
    }

    fn paths_in(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let view = self.view(folder);
        let names = if view.version(folder)?.kind() == Kind::Folder { view.names_in(folder)? } else { Vec::new() };
        Ok(names.iter().map(|name| folder.join(name)).collect())
    }
}

/// The folder that has the objects and the config. It is another one for a linked work tree.
fn repository_of(git_folder: &Path) -> &Path {
    common_folder_of(git_folder).unwrap_or(git_folder)
}

/// The repository whose `info/attributes` this is. `None` for a `.gitattributes`.
fn repository_of_info(attributes: &Path) -> Option<&Path> {
    let is_in_work_tree = attributes.file_name()?.as_encoded_bytes().starts_with(b".");
    attributes.parent()?.parent().filter(|_| !is_in_work_tree)
}

fn is_index_or_its_shared_part(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name == "index" || name.as_encoded_bytes().starts_with(b"sharedindex."))
}

/// Those of `files` that lie below `folder`, from there.
fn seen_from(folder: &Path, files: &[PathBuf]) -> Vec<PathBuf> {
    files.iter().flat_map(|file| file.strip_prefix(folder)).map(Path::to_owned).collect()
}
