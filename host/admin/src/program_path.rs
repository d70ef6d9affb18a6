//! Follows a path as a native program's kernel does. That differs from a component's way: it enters each folder before a `..`, and
//! reads a link's target among the sandbox's paths.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use creel_core::path::{GuestPath, WORKSPACE};
use creel_grants::{FileOp, Permit, Refusal};
use creel_sandbox::fs::{Files, MAX_LINKS};

/// Where `path` leads, or the refusal that a program meets on the way. Only links in the mounts are followed.
pub(crate) fn follow_as_a_program(permit: &Permit, path: &Path) -> Result<GuestPath, Refusal> {
    let last_first = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut pending, mut reached) = (last_first(path), GuestPath::new(WORKSPACE));
    let mut links_left = MAX_LINKS;
    while let Some(name) = pending.pop() {
        let folder = reached.clone();
        reached = folder.join(&name);
        let Some((mount, host)) = permit.mounts().locate(&reached) else { continue };
        if pending.last().is_some_and(|next| next == "..") || host.is_symlink() {
            permit.check_file(FileOp::Stat, mount, &host, &reached)?;
        }
        if links_left > 0 && host.is_symlink() {
            links_left -= 1;
            let target: PathBuf = Files::for_host(permit.clone()).link_target(&reached).unwrap_or_else(|_| name.into());
            pending.extend(last_first(&target));
            reached = folder;
        } else if reached.as_path() == mount.host && permit.mounts().locate(&folder).is_none() {
            // A mount's host path is a link to its guest path.
            reached = GuestPath::new(&mount.guest);
        }
    }
    Ok(reached)
}
