//! Words the cases in which creel cannot tell which files are git hooks, and so protects all that could be.

use std::path::Path;

#[derive(Debug, Clone)]
pub(crate) struct BlindSpot {
    pub reason: String,
    pub fix: &'static str,
}

impl BlindSpot {
    pub(super) fn unreadable_user_config(config: &Path) -> Self {
        let config = config.display();
        Self::in_config(format!(
            "{config} or what it includes is unreadable, malformed or too large, so any file could be a git hook"
        ))
    }

    pub(super) fn unreadable_repository(folder: &Path) -> Self {
        let folder = folder.display();
        Self::in_config(format!(
            "the git config of {folder} is unreadable or too large, so any file could be one of its hooks"
        ))
    }

    pub(super) fn malformed_repository(folder: &Path) -> Self {
        let folder = folder.display();
        Self::in_config(format!("the git config of {folder} is malformed, so any file there could be one of its hooks"))
    }

    pub(super) fn large_mount(mount: &Path, most_names: usize) -> Self {
        let mount = mount.display();
        let reason =
            format!("{mount} holds over {most_names} names, too many to find the hooks that its repositories name");
        Self { reason, fix: "grant writing in smaller folders" }
    }

    fn in_config(reason: String) -> Self {
        Self { reason, fix: "repair that config" }
    }
}
