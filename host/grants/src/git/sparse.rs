//! Repositories whose owner has switched the sparse index on.
//!
//! The owner's `git status` then folds folders of the index into the trees that its cache names, and unfolds them again. A program
//! chooses that cache, so it could make git track any path.

use std::path::Path;

use super::config_paths::ConfigPaths;
use super::verdict::Verdict;
use crate::Disk;

/// `git_folder` is the one that holds the index.
pub(super) fn check_index_is_full(git_folder: &Path, disk: Disk) -> Verdict {
    let worktrees = git_folder.parent().filter(|above| above.ends_with("worktrees"));
    let common = worktrees.and_then(Path::parent).map(|common| common.join("config"));
    let own = ["config", "config.worktree"].map(|name| git_folder.join(name));
    let mut configs = own.into_iter().chain(common).map(|config| ConfigPaths::of(config, disk));
    if configs.any(|config| config.is_none_or(|config| config.has_sparse_index))
        || ConfigPaths::of_the_user(disk).has_sparse_index
    {
        return Err("with index.sparse, your `git status` could make it track any file. An owner can run \
                    `git sparse-checkout reapply --no-sparse-index`, and unset that in any other config"
            .into());
    }
    Ok(())
}
