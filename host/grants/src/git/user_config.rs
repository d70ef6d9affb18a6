//! The git configs of creel's user and of the machine, which hold in every repository.

use std::path::{Component, Path, PathBuf};

use super::config_summary::ConfigSummary;
use crate::Disk;

/// Where the system's files are for a git from the distribution, and for one that was built on the machine.
const SYSTEM_FOLDERS: [&str; 2] = ["/etc", "/usr/local/etc"];

/// What they name together. They all count as included. The error is one that is unreadable or malformed, and so could name anything.
pub(super) fn load(disk: Disk) -> Result<ConfigSummary, PathBuf> {
    let mut all = ConfigSummary::default();
    if let Some(template) = path_in_variable("GIT_TEMPLATE_DIR").filter(|folder| folder.is_absolute()) {
        all.add_template(template);
    }
    for file in places("attributes") {
        all.included.push(file.clone());
        all.attribute_files.push(file);
    }
    for config in configs() {
        let summary = ConfigSummary::of(config.clone(), disk).map_err(|_| config.clone())?;
        all.drivers.extend(summary.drivers);
        all.required_filters.extend(summary.required_filters);
        all.attribute_files.extend(summary.attribute_files);
        all.has_sparse_index |= summary.has_sparse_index;
        // On outweighs off, and off outweighs unset.
        all.sets_lockable_read_only = all.sets_lockable_read_only.max(summary.sets_lockable_read_only);
        all.included.extend(summary.included.into_iter().chain([config]));
        // A program can make a repository at any depth, from which `../../hooks` leads to any folder's `hooks`.
        let is_way_up = |part: &Component<'_>| matches!(part, Component::CurDir | Component::ParentDir);
        all.hooks.extend(summary.hooks.iter().map(|path| path.components().skip_while(is_way_up).collect()));
    }
    Ok(all)
}

/// Git reads only some of these, but the owner's shell may have other variables than creel has.
fn configs() -> impl Iterator<Item = PathBuf> {
    let others = [
        std::env::home_dir().map(|home| home.join(".gitconfig")),
        path_in_variable("GIT_CONFIG_GLOBAL"),
        path_in_variable("GIT_CONFIG_SYSTEM"),
    ];
    places("config").into_iter().chain(others.into_iter().flatten())
}

/// Where the user's and the system's `config` or `attributes` may be.
fn places(name: &str) -> Vec<PathBuf> {
    let folders = [std::env::home_dir().map(|home| home.join(".config")), path_in_variable("XDG_CONFIG_HOME")];
    let users = folders.into_iter().flatten().map(|folder| folder.join("git").join(name));
    users.chain(SYSTEM_FOLDERS.map(|folder| Path::new(folder).join(format!("git{name}")))).collect()
}

fn path_in_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from)
}
