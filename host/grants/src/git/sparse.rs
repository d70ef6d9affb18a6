//! Repositories whose owner has switched the sparse index on.
//!
//! The owner's `git status` then folds folders of the index into the trees that its cache names, and unfolds them again. A program
//! chooses that cache, so it could make git track any path.

use std::path::Path;

use super::config_summary::ConfigSummary;
use super::layout::common_folder_of;
use super::user_config;
use super::verdict::Verdict;
use crate::Disk;

/// `git_folder` is the one that holds the index.
pub(super) fn check_is_off(git_folder: &Path, disk: Disk) -> Verdict {
    let common = common_folder_of(git_folder).map(|common| common.join("config"));
    let own = ["config", "config.worktree"].map(|name| git_folder.join(name));
    let mut is_on = user_config::load(disk).map_err(|_| "your own git config cannot be read")?.has_sparse_index;
    for config in own.into_iter().chain(common) {
        is_on |=
            ConfigSummary::of(config, disk).map_err(|_| "the repository's config cannot be read")?.has_sparse_index;
    }
    if is_on {
        return Err("with index.sparse, your `git status` could make it track any file. An owner can run \
                    `git sparse-checkout reapply --no-sparse-index`, and unset that in any other config"
            .into());
    }
    Ok(())
}
