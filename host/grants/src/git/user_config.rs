//! The git configs of creel's user and of the machine, which hold in every repository.

use std::path::{Component, Path, PathBuf};

use super::config_summary::ConfigSummary;
use super::includes::Unknown;
use crate::Disk;

const SYSTEM_CONFIG: &str = "/etc/gitconfig";
const SYSTEM_ATTRIBUTES: &str = "/etc/gitattributes";

/// What they name together. They all count as included. The error is one that cannot be read, and so could name anything.
pub(super) fn load(disk: Disk) -> Result<ConfigSummary, PathBuf> {
    let mut all = ConfigSummary::default();
    if let Some(template) = path_in_variable("GIT_TEMPLATE_DIR").filter(|folder| folder.is_absolute()) {
        all.add_template(template);
    }
    for file in places("attributes").into_iter().chain([SYSTEM_ATTRIBUTES.into()]) {
        all.included.push(file.clone());
        all.attribute_files.push(file);
    }
    for config in configs() {
        let summary = match ConfigSummary::of(config.clone(), disk) {
            Ok(summary) => summary,
            Err(Unknown::Malformed) => ConfigSummary::default(),
            Err(Unknown::Unreadable) => return Err(config),
        };
        all.drivers.extend(summary.drivers);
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
        Some(Path::new(SYSTEM_CONFIG).into()),
    ];
    places("config").into_iter().chain(others.into_iter().flatten())
}

/// Where the user's file of this name is, in git's own folder of settings.
fn places(name: &str) -> Vec<PathBuf> {
    let folders = [std::env::home_dir().map(|home| home.join(".config")), path_in_variable("XDG_CONFIG_HOME")];
    folders.into_iter().flatten().map(|folder| folder.join("git").join(name)).collect()
}

fn path_in_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from)
}
