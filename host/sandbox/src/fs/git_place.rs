//! Keeps a repository in its place if its config runs a protected file by a relative path.
//!
//! Git resolves such a path from the `.git`, or from whichever work tree it runs in. From another, it would mean a file of the
//! program's.

use std::path::{Path, PathBuf};

use creel_core::path::GuestPath;
use creel_grants::git::{Guarded, MainWorkTree, common_folder_of, followed, moves_work_tree, shares_work_tree_setting};

use super::error::Result;
use super::files::Files;
use super::inspect::Inspection;
use crate::disk::trail;
use crate::layers::{Kind, trail_for};

impl Files {
    /// Judges a change to the guarded file at `host`, if it can give a repository another work tree.
    pub(super) fn check_keeps_place(
        &self,
        kind: Guarded,
        host: &Path,
        [old, new]: [&[u8]; 2],
        asked: &GuestPath,
    ) -> Result {
        match kind {
            Guarded::GitFile => {
                if !old.is_empty() && old != new {
                    self.check_no_code_outside_git_folder(host.parent().unwrap_or(host), asked)?;
                }
                self.check_pointer(host, new, asked)
            }
            // The old target is judged too. Otherwise a program could remove the file, point a `.git` at its folder, and have an
            // undo restore it.
            Guarded::CommonDir => {
                self.check_pointer(host, old, asked)?;
                if old != new {
                    self.check_can_detach(host, old, asked)?;
                }
                self.check_pointer(host, new, asked)?;
                if new.is_empty() { Ok(()) } else { self.check_can_have_work_tree(host, asked) }
            }
            Guarded::WorkTreeLink if !old.is_empty() && old != new => self.check_can_unlink_work_tree(host, old, asked),
            Guarded::Config if moves_work_tree(old, new) => {
                self.check_can_change_place(host.parent().unwrap_or(host), asked)
            }
            _ => Ok(()),
        }
    }

    /// Refuses to create a `commondir` outside `worktrees/NAME`. Refusing only the write would leave an empty file, which breaks git.
    pub(super) fn check_is_no_stray_commondir(&self, host: &Path, asked: &GuestPath) -> Result {
        let is_misplaced = host.ends_with("commondir")
            && host.parent().and_then(common_folder_of).is_none()
            && self.permit.guarded(host) == Some(Guarded::CommonDir);
        if is_misplaced {
            return Err(self.forbid(format_args!("write {asked}"), "only a linked work tree may have a commondir"));
        }
        Ok(())
    }

    /// Judges moving the guarded file at `was` with its folder.
    pub(super) fn check_can_move_with_folder(&self, kind: Guarded, was: &Path, asked: &GuestPath) -> Result {
        let folder = was.parent().unwrap_or(was);
        match kind {
            Guarded::Config => {
                self.check_can_change_place(folder, asked)?;
                let verdict = self.permit.check_no_includes(&self.guarded_start(was, kind)?, asked);
                let verdict = verdict
                    .and_then(|()| self.permit.check_can_detach_work_trees(folder, MainWorkTree::Detached, asked));
                verdict.map_err(|refusal| self.refused(refusal, false))?;
                let work_tree = folder.parent().filter(|_| folder.ends_with(".git"));
                work_tree.map_or(Ok(()), |work_tree| self.check_no_code_outside_git_folder(work_tree, asked))
            }
            Guarded::GitFile => self.check_no_code_outside_git_folder(folder, asked),
            Guarded::CommonDir => self.check_can_detach(was, &self.guarded_start(was, kind)?, asked),
            Guarded::WorkTreeLink => self.check_can_unlink_work_tree(was, &self.guarded_start(was, kind)?, asked),
            _ => Ok(()),
        }
    }

    /// Judges taking the `commondir` at `host`, which holds `content`, from its work tree.
    fn check_can_detach(&self, host: &Path, content: &[u8], asked: &GuestPath) -> Result {
        if content.is_empty() {
            return Ok(());
        }
        for common in self.targets_of_pointer(host.parent().unwrap_or(host), content) {
            self.check_can_change_place(&common, asked)?;
            let verdict = self.permit.check_can_detach_work_trees(&common, MainWorkTree::Kept, asked);
            verdict.map_err(|refusal| self.refused(refusal, false))?;
        }
        Ok(())
    }

    /// Judges taking the `gitdir` at `host`, which holds `content`, from its work tree. Git outside would then prune the
    /// `commondir` too, and nothing would say against which folder the index must be judged.
    fn check_can_unlink_work_tree(&self, host: &Path, content: &[u8], asked: &GuestPath) -> Result {
        let common_dir = host.with_file_name("commondir");
        self.check_can_detach(&common_dir, &self.guarded_start(&common_dir, Guarded::CommonDir)?, asked)?;
        let mut inspection = Inspection::new(self, "write", asked);
        let tree = linked_work_tree(host.parent().unwrap_or(host), content);
        if let Some(tree) = tree.filter(|tree| self.permit.may_read(tree))
            && inspection.hides_anything_in(&tree)?
        {
            return Err(inspection.forbid("it names a work tree that holds hidden files; an owner can change it"));
        }
        Ok(())
    }

    fn check_no_code_outside_git_folder(&self, work_tree: &Path, asked: &GuestPath) -> Result {
        let verdict = self.permit.check_no_code_outside_git_folder(work_tree, asked);
        verdict.map_err(|refusal| self.refused(refusal, false))
    }

    /// Judges the repository that `content` names, in a `.git` file or a `commondir` at `host`.
    fn check_pointer(&self, host: &Path, content: &[u8], asked: &GuestPath) -> Result {
        if content.is_empty() {
            return Ok(());
        }
        let targets = self.targets_of_pointer(host.parent().unwrap_or(host), content);
        targets.iter().try_for_each(|git_folder| self.check_can_change_place(git_folder, asked))
    }

    /// `common_dir` is the file `worktrees/NAME/commondir` of a repository.
    fn check_can_have_work_tree(&self, common_dir: &Path, asked: &GuestPath) -> Result {
        let config = common_dir.ancestors().nth(3).unwrap_or(common_dir).join("config");
        if shares_work_tree_setting(&self.guarded_start(&config, Guarded::Config)?) {
            let reason = "its repository sets both core.worktree and extensions.worktreeConfig, so git would work in another folder";
            return Err(self.forbid(format_args!("write {asked}"), reason));
        }
        Ok(())
    }

    /// Where `content` leads git from the folder `from`: outside the sandbox, and inside it.
    pub(super) fn targets_of_pointer(&self, from: &Path, content: &[u8]) -> Vec<PathBuf> {
        let mounts = self.permit.mounts();
        let inside = mounts.locate(&GuestPath::new(followed(&mounts.guest_path(from), content))).map(|(_, host)| host);
        let readings = std::iter::once(followed(from, content)).chain(inside);
        let mut targets: Vec<PathBuf> = readings.map(|path| trail_for(&self.permit, &path).real).collect();
        targets.dedup();
        targets
    }

    /// Judges moving `git_folder`, or giving it another path or work tree.
    pub(super) fn check_can_change_place(&self, git_folder: &Path, asked: &GuestPath) -> Result {
        let common = self.guarded_start(&git_folder.join("commondir"), Guarded::CommonDir)?;
        let configs = self.targets_of_pointer(git_folder, &common).into_iter().map(|common| common.join("config"));
        for config in configs.chain([git_folder.join("config.worktree")]) {
            let content = self.guarded_start(&config, Guarded::Config)?;
            self.permit
                .check_no_relative_code_paths(&config, &content, asked)
                .map_err(|refusal| self.refused(refusal, false))?;
        }
        Ok(())
    }

    /// As much of the file as is judged, or nothing if it is not there.
    pub(super) fn guarded_start(&self, host: &Path, kind: Guarded) -> Result<Vec<u8>> {
        let file = self.view(host).version(host)?;
        Ok(if file.kind() == Kind::File { file.start(kind.judged_bytes() as u64)? } else { Vec::new() })
    }
}

/// The work tree that the `gitdir` in `git_folder` names, if it is there on the host.
pub(super) fn linked_work_tree(git_folder: &Path, gitdir: &[u8]) -> Option<PathBuf> {
    let pointer = followed(git_folder, gitdir);
    Some(trail(pointer.parent().filter(|_| pointer.is_file())?).real)
}
