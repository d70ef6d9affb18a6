//! Judges a change that bears on git's attributes. It must switch on no driver of the owner's, and give no filter to a hidden file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use creel_core::path::GuestPath;
use creel_grants::git::{
    Guarded, attributes_in, attributes_staged, changes_case_of_patterns, may_change_filter_of, moves_work_tree,
    tracked_paths,
};

use super::error::Result;
use super::files::Files;
use super::git_attribute_sources::repository_of_info;
use super::git_blobs::{BlobSearch, repository_of};
use super::git_hidden_filters::{COULD_FILTER, seen_from};
use crate::layers::View;

const NOT_FOUND: &str = "it names a .gitattributes that is not among the repository's own objects, or is too large to judge. \
    To copy a repository, clone it with no --shared or --reference, or use $HOME";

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
            Guarded::Index => {
                self.check_stages_no_option(folder, new, asked)?;
                self.check_staged_attributes(view, folder, [old, new], asked)
            }
            Guarded::Config
                if changes_case_of_patterns(old, new) && !self.hidden_files_of_repository(folder)?.is_empty() =>
            {
                Err(self.forbid(format_args!("write {asked}"), COULD_FILTER))
            }
            Guarded::Config if moves_work_tree(old, new) => self.check_drivers_can_move(folder, asked),
            Guarded::GitFile | Guarded::CommonDir if !new.is_empty() => self
                .targets_of_pointer(folder, new)
                .iter()
                .try_for_each(|target| self.check_drivers_can_move(target, asked)),
            _ => Ok(()),
        }
    }

    /// Judges moving the repository in `git_folder`, or giving it another work tree.
    pub(super) fn check_drivers_can_move(&self, git_folder: &Path, asked: &GuestPath) -> Result {
        let verdict = self.drivers_of(&[git_folder.into()])?.check_repository_can_move();
        verdict.map_err(|reason| self.forbid(format_args!("give the repository of {asked} another place"), &reason))
    }

    fn check_drivers(&self, host: &Path, [old, new]: [&[u8]; 2], asked: &GuestPath) -> Result {
        let around = self.repositories_around(host).map(|(_, git_folder)| git_folder);
        let git_folders: Vec<PathBuf> =
            repository_of_info(host).map(Path::to_owned).into_iter().chain(around).collect();
        let mut drivers = self.drivers_of(&git_folders)?;
        drivers.note_use_in(old);
        drivers.check_none_is_switched_on(new).map_err(|reason| self.forbid(format_args!("write {asked}"), &reason))
    }

    /// Git gives a file's path to a command for diffs as it is, so `-o/any/file` would be an option.
    fn check_stages_no_option(&self, git_folder: &Path, index: &[u8], asked: &GuestPath) -> Result {
        let options_in = |index: &[u8]| -> BTreeSet<Vec<u8>> {
            tracked_paths(index).into_iter().flatten().filter(|path| path.starts_with(b"-")).collect()
        };
        let mut options = options_in(index);
        if !options.is_empty() {
            options = &options - &options_in(&self.index_of(git_folder)?);
        }
        if options.is_empty() || !self.drivers_of(&[git_folder.into()])?.has_one_for_diffs_in_use() {
            return Ok(());
        }
        let reason =
            "it names a path that starts with -, which your command for diffs would take for an option; rename that";
        Err(self.forbid(format_args!("write {asked}"), reason))
    }

    /// Attributes that the index `new` stages must be as harmless as those that a program may write.
    fn check_staged_attributes(
        &self,
        view: View<'_>,
        git_folder: &Path,
        [old, new]: [&[u8]; 2],
        asked: &GuestPath,
    ) -> Result {
        let mut staged = attributes_staged(old, new);
        // Git fills a second index from the first, as for a stash.
        if !staged.is_empty() {
            staged = &staged - &attributes_in(&self.index_of(git_folder)?);
        }
        if staged.is_empty() {
            return Ok(());
        }
        let forbid = |reason: &str| self.forbid(format_args!("write {asked}"), reason);
        let mut drivers = self.drivers_of(&[git_folder.into()])?;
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
}
