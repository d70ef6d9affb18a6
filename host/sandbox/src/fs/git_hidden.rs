//! Keeps a program from making git track a hidden file. Git outside the sandbox reads what it tracks, and may copy it into
//! the `.git`: at `git commit -a`, and with git-lfs even at `git status`.
//!
//! The index of `A/.git` belongs to the work tree `A`. A program can give any other index another work tree, by a link or a
//! pointer, so that one is judged against every folder that it could come to mean.
//!
//! Git adds no path that goes through a link, but it does read the file at one that is in its index already.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use creel_core::config::Access;
use creel_core::path::{GuestPath, fold, within};
use creel_core::text::one_line;
use creel_grants::Mount;
use creel_grants::git::{Guarded, common_folder_of, is_in_git_folder, paths_changed, paths_gained, work_trees_set};

use super::error::Result;
use super::files::Files;
use super::git_place::linked_work_tree;
use super::git_worktree::ANOTHERS_WORK_TREE;
use super::inspect::Inspection;
use crate::disk::trail;
use crate::layers::trail_for;

const BESIDE_HIDDEN_FILES: &str = "it decides which files your own git tracks in a folder that holds hidden ones";
const UNKNOWN_WORK_TREE: &str = "its repository does not say where its work tree is; an owner can set core.worktree";
const TO_A_WHOLE_REPOSITORY: &str =
    "a .git file may lead only to a submodule or a linked work tree; use `git worktree add`";

impl Files {
    /// Judges a change to the guarded file at `host`, if it decides which files git tracks.
    pub(super) fn check_tracks_nothing_hidden(
        &self,
        kind: Guarded,
        host: &Path,
        [old, new]: [&[u8]; 2],
        asked: &GuestPath,
    ) -> Result {
        let (folder, mut inspection) = (host.parent().unwrap_or(host), Inspection::new(self, "write", asked));
        // A plain `.git` in a scratch folder cannot be given a work tree among the owner's files.
        if self.scratch_mount_of(host).is_some() && folder.ends_with(".git") {
            return Ok(());
        }
        let tracked = match kind {
            Guarded::Index if !new.is_empty() => self.hidden_path_gained(folder, new, &mut inspection)?,
            Guarded::Config if !work_trees_set(new).is_empty() && work_trees_set(old) != work_trees_set(new) => {
                let trees: Vec<_> = work_trees_set(new).iter().map(|tree| trail(&folder.join(tree)).real).collect();
                self.hidden_path_once_moved(folder, &trees, &mut inspection)?
            }
            Guarded::GitFile if inspection.hides_anything_in(folder)? => {
                return Err(inspection.forbid(BESIDE_HIDDEN_FILES));
            }
            Guarded::GitFile if !new.is_empty() => self.hidden_path_once_pointed_at(folder, new, &mut inspection)?,
            // It names the work tree against which the index beside it is judged.
            Guarded::WorkTreeLink if self.links_to_anothers_work_tree(folder, old) => {
                return Err(inspection.forbid(ANOTHERS_WORK_TREE));
            }
            _ => None,
        };
        let Some(path) = tracked else { return Ok(()) };
        let path = one_line(&path.to_string_lossy()).into_owned();
        Err(inspection.forbid(&format!("it would make your own git track {path}, where it may find a hidden file")))
    }

    /// A path that `index` adds to the index of `git_folder`, and which could name a hidden file.
    fn hidden_path_gained(
        &self,
        git_folder: &Path,
        index: &[u8],
        inspection: &mut Inspection<'_>,
    ) -> Result<Option<PathBuf>> {
        let (earlier, work_trees) = (self.index_of(git_folder)?, self.named_work_trees(git_folder)?);
        let gained = paths_gained(&earlier, index);
        // Under the wrong size of id, even an honest index now and then has a path that starts at a slash.
        let (absolute, gained): (Vec<_>, Vec<_>) = gained.into_iter().partition(|path| path.is_absolute());
        if let Some(path) = absolute.into_iter().find(|path| path.iter().take(2).collect::<PathBuf>().exists()) {
            return Ok(Some(path));
        }
        // Such a repository may have been made with `--separate-git-dir`, for a work tree that is anywhere.
        let stands_alone = !is_in_git_folder(git_folder) && common_folder_of(git_folder).is_none();
        if stands_alone && !gained.is_empty() && self.work_trees_set_in(git_folder)?.is_empty() {
            return Err(inspection.forbid(UNKNOWN_WORK_TREE));
        }
        let through_a_link = || self.path_through_a_link(&paths_changed(&earlier, index), &work_trees);
        if let Some(path) = self.barred_path(&gained, &work_trees).or_else(through_a_link) {
            return Ok(Some(path));
        }
        if git_folder.ends_with(".git") { Ok(None) } else { self.hidden_from_any_folder(&gained, inspection) }
    }

    /// A tracked path that would name a hidden file, once `folder` has a `.git` that holds `pointer`.
    fn hidden_path_once_pointed_at(
        &self,
        folder: &Path,
        pointer: &[u8],
        inspection: &mut Inspection<'_>,
    ) -> Result<Option<PathBuf>> {
        for git_folder in self.targets_of_pointer(folder, pointer) {
            if git_folder.ends_with(".git") {
                return Err(inspection.forbid(TO_A_WHOLE_REPOSITORY));
            }
            // With a `core.worktree`, git does not work where the pointer is, but where that path now leads.
            let trees = self.work_trees_set_in(&git_folder)?;
            let tracked = if trees.is_empty() {
                self.path_through_a_link(&paths_gained(&[], &self.index_of(&git_folder)?), &[folder.into()])
            } else {
                self.hidden_path_once_moved(&git_folder, &trees, inspection)?
            };
            if tracked.is_some() {
                return Ok(tracked);
            }
        }
        Ok(None)
    }

    /// A path in the index of `git_folder` that would name a hidden file in one of its new `work_trees`, or in any other folder.
    fn hidden_path_once_moved(
        &self,
        git_folder: &Path,
        work_trees: &[PathBuf],
        inspection: &mut Inspection<'_>,
    ) -> Result<Option<PathBuf>> {
        let mut paths = paths_gained(&[], &self.index_of(git_folder)?);
        paths.retain(|path| path.is_relative());
        match self.barred_path(&paths, work_trees).or_else(|| self.path_through_a_link(&paths, work_trees)) {
            None => self.hidden_from_any_folder(&paths, inspection),
            barred => Ok(barred),
        }
    }

    fn barred_path(&self, paths: &[PathBuf], work_trees: &[PathBuf]) -> Option<PathBuf> {
        paths.iter().find(|path| work_trees.iter().any(|tree| self.is_barred(tree, &tree.join(path)))).cloned()
    }

    /// A hidden name is barred even if no such file exists yet. So is a way into a scratch folder, since a program may make an
    /// unguarded repository in its `HOME`.
    fn is_barred(&self, work_tree: &Path, file: &Path) -> bool {
        !self.permit.may_read(file) || self.scratch_mount_of(file) != self.scratch_mount_of(work_tree)
    }

    /// One of `paths` that leads to a barred file through a link in one of `work_trees`.
    fn path_through_a_link(&self, paths: &[PathBuf], work_trees: &[PathBuf]) -> Option<PathBuf> {
        let mut real_folders = HashMap::new();
        let mut leads_to_barred_file = |tree: &PathBuf, path: &Path| {
            let (folder, name) = split_at_last_slash(path);
            let real = real_folders
                .entry(tree.join(folder))
                .or_insert_with_key(|folder| Some(trail_for(&self.permit, folder).real).filter(|real| real != folder));
            real.as_ref().is_some_and(|real| self.is_barred(tree, &real.join(name)))
        };
        let mut relative = paths.iter().filter(|path| path.is_relative());
        relative.find(|path| work_trees.iter().any(|tree| leads_to_barred_file(tree, path))).cloned()
    }

    /// One of the relative `paths` that names a hidden file from some folder of a writable mount.
    fn hidden_from_any_folder(&self, paths: &[PathBuf], inspection: &mut Inspection<'_>) -> Result<Option<PathBuf>> {
        if paths.is_empty() {
            return Ok(None);
        }
        let paths: BTreeMap<String, &PathBuf> = paths.iter().map(|path| (fold(path), path)).collect();
        let is_writable = |mount: &&Mount| !mount.kind.is_scratch() && mount.access == Access::Write;
        for mount in self.permit.mounts().iter().filter(is_writable) {
            for hidden_or_link in inspection.hidden_or_linked_in(&mount.host)? {
                for tree in hidden_or_link.ancestors().skip(1).filter(|tree| within(tree, &mount.host)) {
                    let prefix = fold(hidden_or_link.strip_prefix(tree).unwrap_or(&hidden_or_link));
                    let mut candidates =
                        paths.range(prefix.clone()..).take_while(|(path, _)| path.starts_with(&prefix));
                    if let Some((_, path)) = candidates.find(|(_, path)| self.is_hidden_in(tree, path)) {
                        return Ok(Some(path.to_path_buf()));
                    }
                }
            }
        }
        Ok(None)
    }

    fn is_hidden_in(&self, work_tree: &Path, path: &Path) -> bool {
        let file = work_tree.join(path);
        (!self.permit.may_read(&file) && file.symlink_metadata().is_ok())
            || self.path_through_a_link(&[path.into()], &[work_tree.into()]).is_some()
    }

    fn scratch_mount_of(&self, host: &Path) -> Option<&Mount> {
        self.permit.mounts().holding(host).filter(|mount| mount.kind.is_scratch())
    }

    pub(super) fn index_of(&self, git_folder: &Path) -> Result<Vec<u8>> {
        self.guarded_start(&git_folder.join("index"), Guarded::Index)
    }

    fn work_trees_set_in(&self, git_folder: &Path) -> Result<Vec<PathBuf>> {
        let mut trees = Vec::new();
        for config in ["config", "config.worktree"] {
            let set = work_trees_set(&self.guarded_start(&git_folder.join(config), Guarded::Config)?);
            trees.extend(set.iter().map(|tree| trail(&git_folder.join(tree)).real));
        }
        Ok(trees)
    }

    /// The work trees that `git_folder` has by its place, its settings or its `gitdir`. They may lie outside the mounts.
    pub(super) fn named_work_trees(&self, git_folder: &Path) -> Result<Vec<PathBuf>> {
        let mut trees = self.work_trees_set_in(git_folder)?;
        // Any other folder stands in for a work tree to come, since a name that is hidden at any depth is hidden in it too.
        trees.push(git_folder.parent().filter(|_| git_folder.ends_with(".git")).unwrap_or(git_folder).into());
        let link = self.guarded_start(&git_folder.join("gitdir"), Guarded::WorkTreeLink)?;
        trees.extend(linked_work_tree(git_folder, &link));
        Ok(trees)
    }
}

/// Unlike [`Path::parent`], it takes all of `a/b/` for the folder.
fn split_at_last_slash(path: &Path) -> (&Path, &OsStr) {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if !path.as_os_str().as_encoded_bytes().ends_with(b"/") => (folder, name),
        _ => (path, OsStr::new("")),
    }
}
