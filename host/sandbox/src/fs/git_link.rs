//! Keeps links from changing what a path means to a git outside the sandbox.
//!
//! Git follows the same paths again and again: the one by which it was started, and those that a repository stores, such as
//! `commondir` and `core.worktree`. A path that holds the name `.git` always leads to protected files. But if the path of a
//! bare repository came to mean a plain folder, git would run that folder's `config`. And if a work tree's path came to mean
//! a repository, or a folder outside the mount, a checkout would write there.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use creel_core::path::{GuestPath, is_in_kernel_folder, within};
use creel_grants::Mount;
use creel_grants::git::{is_in_git_folder, is_repository};

use super::error::Result;
use super::files::Files;
use super::inspect::Inspection;
use super::installed::is_installed_file;
use crate::disk::{DISK, trail};

const TO_A_REPOSITORY: &str =
    "a link there leads your own git to a bare repository, or into a .git; an owner can do it";
const TO_ANOTHERS_FILE: &str = "it would give a new path to a link there, which leads outside the mount or to what is protected; an owner can do it";

/// What a change does to the paths that go through a link.
#[derive(Clone, Copy)]
enum Paths<'a> {
    /// Whatever takes the link's place lies in the mount, so it does not matter if the link led out of it.
    End,
    /// New ones begin in this mount, and must stay in it. After a move, the old ones end too.
    Begin(&'a Mount),
}

enum Stop {
    Link(PathBuf),
    /// By a path that is free of links.
    Folder(PathBuf),
}

impl Files {
    /// Judges removing or replacing `host`, if it is a link.
    pub(super) fn check_link_can_go(&self, host: &Path, asked: &GuestPath) -> Result {
        let link = (host.is_symlink() && self.is_protected_on_disk(host)).then(|| Stop::Link(host.into()));
        self.check_all_behind(link.into_iter().collect(), Paths::End, "remove or replace", asked)
    }

    /// Judges moving the folder that holds `links`.
    pub(super) fn check_links_can_move(&self, mount: &Mount, links: Vec<PathBuf>, asked: &GuestPath) -> Result {
        let links = links.into_iter().filter(|link| self.is_protected_on_disk(link)).map(Stop::Link);
        self.check_all_behind(links.collect(), Paths::Begin(mount), "move", asked)
    }

    /// Judges a new link in `mount` that leads to `real`, a path that is free of links.
    pub(super) fn check_can_link_to(&self, mount: &Mount, real: &Path, asked: &GuestPath) -> Result {
        let folder = (real.is_dir() && self.is_protected_on_disk(real)).then(|| Stop::Folder(real.into()));
        self.check_all_behind(folder.into_iter().collect(), Paths::Begin(mount), "make the link", asked)
    }

    /// No git outside works in a draft, so its merge is judged instead.
    fn is_protected_on_disk(&self, host: &Path) -> bool {
        self.permit.guards_repositories_at(host) && self.permit.drafts_over(host).is_empty()
    }

    /// Inspects every folder and link that can be reached from `pending`.
    fn check_all_behind(&self, mut pending: Vec<Stop>, paths: Paths<'_>, verb: &str, asked: &GuestPath) -> Result {
        let (mut inspection, mut inspected) = (Inspection::new(self, verb, asked), HashSet::new());
        while let Some(stop) = pending.pop() {
            let folder = match stop {
                Stop::Folder(folder) => folder,
                Stop::Link(link) => match trail(&link).real {
                    // Even if nothing is there now, since a program can make that `.git` anew.
                    real if is_in_git_folder(&real) && !is_in_git_folder(&link) => {
                        return Err(inspection.forbid(TO_A_REPOSITORY));
                    }
                    real if matches!(paths, Paths::Begin(mount) if !self.could_have_linked(mount, &link, &real, asked)) =>
                    {
                        return Err(inspection.forbid(TO_ANOTHERS_FILE));
                    }
                    real if real.is_dir() => real,
                    _ => continue,
                },
            };
            if matches!(paths, Paths::Begin(_)) && is_in_git_folder(&folder) {
                self.check_can_change_place(&folder, asked)?;
            }
            if is_in_git_folder(&folder) || is_in_kernel_folder(&folder) || !inspected.insert(folder.clone()) {
                continue;
            }
            if self.is_protected_bare_repository(&folder) {
                return Err(inspection.forbid(TO_A_REPOSITORY));
            }
            for (path, kind) in inspection.entries_in(&folder)? {
                if kind.is_dir() {
                    pending.push(Stop::Folder(path));
                } else if kind.is_symlink() {
                    pending.push(Stop::Link(path));
                }
            }
        }
        Ok(())
    }

    /// Whether an agent would have been allowed to make `link`, which leads to `real`. Any other link must not get a new
    /// path: the agent could have left a dangling link to that path. A link in a `.git` passes, since no link may lead into one.
    fn could_have_linked(&self, mount: &Mount, link: &Path, real: &Path, asked: &GuestPath) -> bool {
        (is_in_git_folder(link) && !real.is_dir())
            || is_installed_file(&self.permit, real)
            || (within(real, &mount.host)
                && self.permit.check_link_end(mount, real, asked).is_ok()
                && !self.permit.is_on_a_protected_way(real)
                && !self.permit.mounts().iter().any(|any| within(&any.host, real)))
    }

    /// `grants.writable` can lift the protection of a bare repository in the mounts.
    fn is_protected_bare_repository(&self, folder: &Path) -> bool {
        is_repository(folder, DISK)
            && (self.permit.mounts().holding(folder).is_none()
                || self.permit.guards_repositories_at(&folder.join("config")))
    }
}
