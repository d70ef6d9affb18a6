//! Keeps a program from choosing the files whose write bits git-lfs takes off.
//!
//! After the owner's commit, a hook of git-lfs does that to each changed path that an attribute makes `lockable`. It follows links, out
//! of the mounts too. A program could choose those paths by the attributes, by the index, or by a commit of its own.

use std::path::Path;

use creel_core::path::fold;

use super::bare::is_repository;
use super::config_summary::ConfigSummary;
use super::layout::is_git_folder;
use super::lfs::lockable_lines;
use super::user_config;
use super::verdict::Verdict;
use crate::{Disk, Permit};

/// A `.gitattributes`, or a repository's `info/attributes`.
pub(super) fn check_attributes(old: &[u8], new: &[u8]) -> Verdict {
    if lockable_lines(old) == lockable_lines(new) {
        return Ok(());
    }
    Err("a program may not add, change, move or drop a line with `lockable`: at your next commit, git-lfs takes the write bits \
         off what those name, also outside the mounts"
        .into())
}

/// Judges writing the index or the reference at `host`. A line anywhere in the mounts counts, since a program can give a repository
/// another work tree.
pub(super) fn check_may_choose_paths(permit: &Permit, host: &Path) -> Verdict {
    let is_owners = permit.mounts().holding(host).is_some_and(|mount| !mount.kind.is_scratch());
    match permit.named_code().filter(|_| is_owners).find_map(|code| code.attributes_with_lockable()) {
        Some(attributes) if sets_lockable_read_only(host, permit.disk) => Err(format!(
            "{} has a line with `lockable`, so at your next commit git-lfs would take the write bits off paths that a program has \
             chosen. An owner can run `git config lfs.setLockableReadOnly false` in this repository, or with --global",
            permit.mounts().guest_path(&attributes).display()
        )),
        _ => Ok(()),
    }
}

/// For the repository that the file at `host` belongs to.
fn sets_lockable_read_only(host: &Path, disk: Disk) -> bool {
    let has_config = |folder: &&Path| {
        (is_git_folder(&fold(folder)) || is_repository(folder, disk))
            && (disk.start_of)(&folder.join("config"), 1).is_none_or(|start| !start.is_empty())
    };
    let own = host.ancestors().skip(1).find(has_config).map(|folder| ConfigSummary::of(folder.join("config"), disk));
    let own = own.and_then(|config| config.map_or(Some(true), |config| config.sets_lockable_read_only));
    own.or_else(|| user_config::load(disk).ok()?.sets_lockable_read_only).unwrap_or(true)
}
