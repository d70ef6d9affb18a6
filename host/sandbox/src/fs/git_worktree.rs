//! Keeps a program from cutting off a linked work tree that it may not change.
//!
//! Git in the sandbox cannot see a work tree outside the mounts, so `git worktree prune` takes it for one that has been deleted.

use std::path::Path;

use creel_core::path::{GuestPath, fold};
use creel_grants::FileOp;
use creel_grants::git::{Guarded, common_folder_of};

use super::error::Result;
use super::files::Files;
use super::git_place::linked_work_tree;

pub(super) const ANOTHERS_WORK_TREE: &str = "it belongs to a work tree that the program may not change";
/// What a work tree needs in its folder below `.git/worktrees`.
const NEEDED: [&str; 4] = ["head", "index", "commondir", "gitdir"];

impl Files {
    /// Judges taking the name `host` away from its file.
    pub(super) fn check_spares_other_work_trees(&self, host: &Path, asked: &GuestPath) -> Result {
        let folder = host.parent().unwrap_or(host);
        let is_needed =
            common_folder_of(folder).is_some() && NEEDED.contains(&fold(host.file_name().unwrap_or_default()).as_str());
        let link = folder.join("gitdir");
        if is_needed
            && self.permit.guarded(&link).is_some()
            && self.links_to_anothers_work_tree(folder, &self.guarded_start(&link, Guarded::WorkTreeLink)?)
        {
            return Err(self.forbid(format_args!("remove {asked}"), ANOTHERS_WORK_TREE));
        }
        Ok(())
    }

    /// `gitdir` is the content of the file of that name in `git_folder`.
    pub(super) fn links_to_anothers_work_tree(&self, git_folder: &Path, gitdir: &[u8]) -> bool {
        let Some(pointer) = linked_work_tree(git_folder, gitdir).map(|tree| tree.join(".git")) else { return false };
        let allows = |mount| self.permit.check_file(FileOp::Write, mount, &pointer, &GuestPath::new(&pointer)).is_ok();
        !self.permit.mounts().holding(&pointer).is_some_and(allows)
    }
}
