//! Finds the hooks and configs that one repository names: by `core.hooksPath`, by an include, or by a link.

use std::path::{Path, PathBuf};

use creel_core::path::fold;

use super::bare::is_repository;
use super::config_summary::{ConfigSummary, LEVELS_OF_HOOKS};
use super::gitfile::{POINTER, followed};
use super::guarded::Guarded;
use super::includes::{Unknown, read_judged_part};
use super::layout::{classify, is_git_folder, is_link_test};
use crate::{Disk, REPLACEMENT_NAME, Trail};

/// The path to protect where any file could be a hook.
pub(super) const EVERYTHING: &str = "/";

/// What git would run or include if it were started in one folder, and found its repository there.
#[derive(Default)]
pub(super) struct RepositoryCode {
    pub paths: Vec<PathBuf>,
    /// Why `paths` has the whole folder, or [`EVERYTHING`], in place of what a config names.
    pub unknown: Vec<Unknown>,
}

impl RepositoryCode {
    pub fn at(folder: &Path, disk: Disk) -> Self {
        let mut code = Self::default();
        for git_folder in git_folders_at(folder, disk) {
            match git_folder.and_then(|git_folder| code_of_git_folder(&git_folder, folder, disk)) {
                Ok(paths) => code.paths.extend(paths),
                Err(unknown) => {
                    // Git obeys no malformed config. Once the owner has repaired it, anything in the folder could be a hook.
                    code.paths.push(if unknown == Unknown::Malformed { folder.into() } else { EVERYTHING.into() });
                    code.unknown.push(unknown);
                }
            }
        }
        code
    }
}

/// The repositories that a git in `folder` could use, without looking above it.
fn git_folders_at(folder: &Path, disk: Disk) -> Vec<Result<PathBuf, Unknown>> {
    let folded = fold(folder);
    let is_inside_dot_git = classify(&folded).is_some();
    if is_inside_dot_git {
        // Here the path decides what is a repository. `HEAD` cannot, since a program could remove it for a while.
        return Vec::from_iter(is_git_folder(&folded).then(|| Ok(folder.into())));
    }
    let dot_git = folder.join(".git");
    let pointer = read_judged_part(&dot_git, Guarded::GitFile, disk);
    let own = pointer.map(|text| if text.starts_with(POINTER) { followed(folder, &text) } else { dot_git });
    // A program can make any folder look like a bare repository, so that must only ever add to the protection.
    let bare = is_repository(folder, disk).then(|| Ok(folder.into()));
    [own].into_iter().chain(bare).collect()
}

/// The hooks and included configs of the repository in `git_folder`. `hooks_run_in` is its work tree, or else its own folder.
pub(super) fn code_of_git_folder(git_folder: &Path, hooks_run_in: &Path, disk: Disk) -> Result<Vec<PathBuf>, Unknown> {
    let common = followed(git_folder, &read_judged_part(&git_folder.join("commondir"), Guarded::CommonDir, disk)?);
    let configs =
        [ConfigSummary::of(common.join("config"), disk)?, ConfigSummary::of(git_folder.join("config.worktree"), disk)?];
    let mut named = (disk.links_in)(&common.join("hooks"), LEVELS_OF_HOOKS);
    named.extend([&common, git_folder].into_iter().flat_map(|folder| (disk.links_in)(folder, 1)));
    // `git init` makes this one for an instant, and must be able to remove it.
    named.retain(|link| {
        !(is_link_test(&fold(link.file_name().unwrap_or_default())) && (disk.trail)(link).real.ends_with("testing"))
    });
    for folder in work_trees_of(git_folder, &configs, disk)?.into_iter().chain([hooks_run_in.into()]) {
        named.extend(configs.iter().flat_map(|config| config.hooks_in(&folder, disk)));
    }
    named.extend(configs.into_iter().flat_map(|config| config.included));
    Ok(paths_to_protect(&named, disk))
}

/// Those that the repository names itself, by `core.worktree` or in its `gitdir`.
fn work_trees_of(git_folder: &Path, configs: &[ConfigSummary], disk: Disk) -> Result<Vec<PathBuf>, Unknown> {
    let set = configs.iter().flat_map(|config| &config.work_trees).map(|tree| git_folder.join(tree));
    let link = read_judged_part(&git_folder.join("gitdir"), Guarded::WorkTreeLink, disk)?;
    let linked = followed(git_folder, &link).parent().filter(|_| !link.is_empty()).map(Path::to_owned);
    Ok(set.chain(linked).collect())
}

/// Where each of `named` leads, and what decides how it gets there.
pub(super) fn paths_to_protect(named: &[PathBuf], disk: Disk) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for Trail { real, links, left } in named.iter().map(|path| (disk.trail)(path)) {
        paths.extend(links);
        // If a folder that the path leaves by `..` became a link, the path would lead elsewhere. Protecting a reserved name in that
        // folder keeps it from being replaced, and leaves its other files writable.
        paths.extend(left.iter().map(|folder| folder.join(REPLACEMENT_NAME)));
        paths.push(real);
    }
    paths
}
