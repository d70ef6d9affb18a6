//! Finds the programs that the operator has installed, in a system folder or a grant.

use std::path::{Path, PathBuf};

use cap_std::fs::MetadataExt;
use creel_core::config::Access;
use creel_core::path::{GuestPath, is_in_system_folder};
use creel_grants::{FileOp, Permit};

use crate::layers::{View, trail_for};

/// Where `host` leads, if that is an executable file which the programs of `permit` can see.
pub fn visible_program(permit: &Permit, host: &Path) -> Option<PathBuf> {
    let is_visible = |host: &Path| match permit.mounts().holding(host) {
        Some(mount) => permit.check_file(FileOp::Read, mount, host, &GuestPath::new(host)).is_ok(),
        None => is_in_system_folder(host) && !permit.is_in_private_place(host),
    };
    let real = trail_for(permit, host).real;
    let is_executable = View::new(permit.drafts_over(&real))
        .stat(&real)
        .ok()?
        .is_some_and(|found| found.is_file() && found.mode() & 0o111 != 0);
    (is_executable && is_visible(host) && (real == host || is_visible(&real))).then_some(real)
}

/// Whether `host` is such a program, under a name that no guest can change.
pub(super) fn is_installed_program(permit: &Permit, host: &Path) -> bool {
    let is_fixed = |host: &Path| permit.mounts().holding(host).is_none_or(|mount| mount.access == Access::Read);
    is_fixed(host) && visible_program(permit, host).is_some_and(|real| is_fixed(&real))
}
