//! Finds the hooks and configs that one repository names: by `core.hooksPath`, by an include, or by a link.

use std::path::{Path, PathBuf};

use creel_core::path::fold;

use super::bare::is_repository;
use super::config_summary::{ConfigSummary, Unknown, read};
use super::gitfile::{POINTER, followed};
use super::guarded::Guarded;
use super::layout::{classify, is_git_folder};
use crate::{Disk, REPLACEMENT_NAME, Trail};

/// Stands for the code of a repository that could name any file.
pub(super) const EVERYTHING: &str = "/";

/// What git would run or include if it were started in `folder`, and found its repository there.
pub(super) fn code_of_repository_at(folder: &Path, disk: Disk) -> Vec<PathBuf> {
    let code_in = |git_folder: Result<PathBuf, Unknown>| {
        match git_folder.and_then(|git_folder| code_of_git_folder(&git_folder, folder, disk)) {
            Ok(named) => named,
            // Anything in it could be a hook, once the owner has repaired it.
            Err(Unknown::Malformed) => vec![folder.into()],
            Err(Unknown::Unreadable) => vec![EVERYTHING.into()],
        }
    };
    let folded = fold(folder);
    if classify(&folded).is_some() {
        // A program can take a `HEAD` away for a while, so here the name alone counts.
        return if is_git_folder(&folded) { code_in(Ok(folder.into())) } else { Vec::new() };
    }
    let dot_git = folder.join(".git");
    let pointer = read(&dot_git, Guarded::GitFile, disk);
    let mut named =
        code_in(pointer.map(|text| if text.starts_with(POINTER) { followed(folder, &text) } else { dot_git }));
    // A program can make any folder look like a bare repository, so that must only ever add to the protection.
    if is_repository(folder, disk) {
        named.extend(code_in(Ok(folder.into())));
    }
    named
}

/// `hooks_run_in` is the work tree, or else the repository's own folder.
pub(super) fn code_of_git_folder(git_folder: &Path, hooks_run_in: &Path, disk: Disk) -> Result<Vec<PathBuf>, Unknown> {
    let common = followed(git_folder, &read(&git_folder.join("commondir"), Guarded::CommonDir, disk)?);
    let mut named =
        [common.join("hooks"), common.clone(), git_folder.into()].map(|folder| (disk.links_in)(&folder, 1)).concat();
    let configs =
        [ConfigSummary::of(common.join("config"), disk)?, ConfigSummary::of(git_folder.join("config.worktree"), disk)?];
    let set_work_trees = configs.iter().flat_map(|paths| &paths.work_trees).map(|tree| git_folder.join(tree));
    let link = read(&git_folder.join("gitdir"), Guarded::WorkTreeLink, disk)?;
    let linked_work_tree = followed(git_folder, &link).parent().filter(|_| !link.is_empty()).map(Path::to_owned);
    for folder in set_work_trees.chain(linked_work_tree).chain([hooks_run_in.into()]) {
        named.extend(configs.iter().flat_map(|paths| paths.hooks_in(&folder, disk)));
    }
    named.extend(configs.into_iter().flat_map(|paths| paths.included));
    Ok(with_links_on_the_way(&named, disk))
}

/// Where each of `paths` leads, and what decides how it gets there.
pub(super) fn with_links_on_the_way(paths: &[PathBuf], disk: Disk) -> Vec<PathBuf> {
    let trails = paths.iter().map(|path| (disk.trail)(path));
    // No link may stand on the way to a protected path. A name that nobody may use anyway so pins a folder, and leaves it writable.
    let pinned = |folders: Vec<PathBuf>| folders.into_iter().map(|folder| folder.join(REPLACEMENT_NAME));
    trails.flat_map(|Trail { real, links, left }| links.into_iter().chain(pinned(left)).chain([real])).collect()
}
