//! Finds where a grant of a folder above the workspace shows it a second time.
//!
//! The view has a node for each path, so a file there would seem to be another one. `cp` would then empty it, when asked to copy it onto
//! itself. A bind mount makes the two paths one file again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use creel_core::path::{GuestPath, WORKSPACE, is_in_system_folder, join};
use creel_grants::MountKind;

use super::lookup::Found;
use super::state::State;

impl State {
    /// Only those that a program reaches through folders alone. The others are links to `/workspace`, or lie behind one. A path below which a
    /// grant shows another folder is left as it is.
    pub fn second_paths_of_workspace(&self) -> BTreeSet<PathBuf> {
        let files = self.lookup_files();
        let mounts = files.permit().mounts();
        let Some(workspace) = mounts.of_kind(MountKind::Workspace) else { return BTreeSet::new() };
        let mut paths = BTreeSet::new();
        for mount in mounts.iter().filter(|mount| mount.kind == MountKind::Granted) {
            if let Ok(way) = workspace.host.strip_prefix(&mount.host) {
                paths.extend(mount.spellings().map(|spelling| join(spelling, way)));
            }
        }
        let is_folder = |path: &Path| match self.find(&GuestPath::new(path)) {
            Ok(Found::Disk(found)) => found.metadata.is_dir(),
            found => matches!(found, Ok(Found::Folder)),
        };
        paths.retain(|path| {
            !path.starts_with(WORKSPACE)
                && !is_in_system_folder(path)
                && mounts.locate(&GuestPath::new(path)).is_some_and(|(_, host)| host == workspace.host)
                && !mounts
                    .iter()
                    .any(|mount| mount.guest != *path && mount.guest.starts_with(path) && mount.guest != mount.host)
                && path.ancestors().all(is_folder)
        });
        paths
    }
}
