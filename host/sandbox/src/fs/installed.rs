//! Finds the programs and files that the operator has installed, in a system folder or a grant.

use std::path::{Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt};
use creel_core::config::Access;
use creel_core::path::{GuestPath, is_in_system_folder};
use creel_grants::{FileOp, Permit};

use crate::layers::{View, trail_for};

/// Where `host` leads, if that is an executable file which the programs of `permit` can see.
pub fn visible_program(permit: &Permit, host: &Path) -> Option<PathBuf> {
    visible_file(permit, host).filter(|(_, found)| found.mode() & 0o111 != 0).map(|(real, _)| real)
}

fn visible_file(permit: &Permit, host: &Path) -> Option<(PathBuf, Metadata)> {
    let is_visible = |host: &Path| match permit.mounts().holding(host) {
        Some(mount) => permit.check_file(FileOp::Read, mount, host, &GuestPath::new(host)).is_ok(),
        None => is_in_system_folder(host) && !permit.is_in_private_place(host),
    };
    let real = trail_for(permit, host).real;
    let found = View::new(permit.drafts_over(&real)).stat(&real).ok()?.filter(Metadata::is_file)?;
    (is_visible(host) && (real == host || is_visible(&real))).then_some((real, found))
}

/// Whether `host` is `/dev/null`, or else a visible program or system file under a name that no guest can change.
pub(super) fn is_installed_file(permit: &Permit, host: &Path) -> bool {
    let is_fixed = |host: &Path| permit.mounts().holding(host).is_none_or(|mount| mount.access == Access::Read);
    let is_installed = |(real, found): (PathBuf, Metadata)| {
        is_fixed(&real) && (found.mode() & 0o111 != 0 || is_in_system_folder(&real))
    };
    host == Path::new("/dev/null") || (is_fixed(host) && visible_file(permit, host).is_some_and(is_installed))
}
