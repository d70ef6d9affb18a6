//! Follows a path as a native program's kernel does. That differs from a component's way: it enters each folder before a `..`, and
//! reads a link's target among the sandbox's paths.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use creel_core::path::{GuestPath, WORKSPACE, is_in_system_folder};
use creel_grants::{FileOp, Permit, Refusal};
use creel_sandbox::fs::{Files, MAX_LINKS};

/// Where `path` leads, or the refusal that a program meets on the way.
pub(crate) fn follow_as_a_program(permit: &Permit, path: &Path) -> Result<GuestPath, Refusal> {
    let last_first = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut pending, mut reached) = (last_first(path), GuestPath::new(WORKSPACE));
    let mut links_left = MAX_LINKS;
    while let Some(name) = pending.pop() {
        let folder = reached.clone();
        reached = folder.join(&name);
        if let Some(target) = link_outside_the_mounts(permit, &reached).filter(|_| links_left > 0) {
            links_left -= 1;
            pending.extend(last_first(&target));
            reached = folder;
            continue;
        }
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

/// The target of a link in a system folder, or of `/proc/self/root` or `/proc/self/cwd` for a program that starts in the workspace.
fn link_outside_the_mounts(permit: &Permit, path: &GuestPath) -> Option<PathBuf> {
    let is_the_systems = || {
        is_in_system_folder(path.as_path())
            && permit.mounts().locate(path).is_none()
            && !permit.is_in_private_place(path.as_path())
    };
    match path.as_path().to_str()? {
        "/proc/self/root" => Some("/".into()),
        "/proc/self/cwd" => Some(WORKSPACE.into()),
        _ => path.as_path().read_link().ok().filter(|_| is_the_systems()),
    }
}
