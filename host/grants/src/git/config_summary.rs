//! What a config and its includes say of hooks, scripts and drivers, work trees, the sparse index and git-lfs's lockable files.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use creel_core::path::fold;

use super::code_settings::run_by_status_or_commit;
use super::config::{Name, Setting};
use super::config_path::resolve;
use super::driver_settings::attribute_for;
use super::guarded::Guarded;
use super::includes::{Unknown, read_judged_part, with_includes};
use super::layout::is_git_folder;
use crate::Disk;

/// How deep a folder of hooks is searched for links. A hook often runs all that is in a folder such as `pre-commit.d`.
pub(super) const LEVELS_OF_HOOKS: u32 = 2;
const LOCKABLE_SWITCH: &[u8] = b"lfs.setlockablereadonly";

#[derive(Debug, Default)]
pub(super) struct ConfigSummary {
    pub included: Vec<PathBuf>,
    /// The values of `core.hooksPath`, and of `init.templateDir`, from which each new repository gets its hooks and config. Also the
    /// scripts that settings such as `core.fsmonitor` name, and `core.attributesFile`, since nothing judges what is written there.
    pub hooks: Vec<PathBuf>,
    /// The attributes for which it has a command, such as `filter=nbstripout`.
    pub drivers: BTreeSet<Vec<u8>>,
    /// The names of the filters without which git must not store or check out a file.
    pub required_filters: BTreeSet<Vec<u8>>,
    /// Attributes outside the work tree: `core.attributesFile`, and the user's and the machine's default files.
    pub attribute_files: Vec<PathBuf>,
    /// The values of `core.worktree`.
    pub work_trees: Vec<PathBuf>,
    /// Whether any line switches `index.sparse` on. A later `false` is ignored, since a program could add that and drop it again.
    pub has_sparse_index: bool,
    /// `lfs.setLockableReadOnly`. In doubt it is on: any line can switch it on, but only the config itself, not an include, off.
    pub sets_lockable_read_only: Option<bool>,
}

impl ConfigSummary {
    pub fn of(config: PathBuf, disk: Disk) -> Result<Self, Unknown> {
        let content = read_judged_part(&config, Guarded::Config, disk)?;
        let configs = with_includes(config, &content, disk)?;
        let mut summary = Self::default();
        for setting in configs.iter().flat_map(|config| &config.settings) {
            summary.drivers.extend(attribute_for(setting));
            let Name { section, subsection, key } = setting.split_name();
            match (section, key) {
                ("core", "hookspath") => summary.hooks.extend(setting.paths()),
                ("core", "attributesfile") => setting.paths().for_each(|file| summary.add_attribute_file(file)),
                ("core", "worktree") => summary.work_trees.extend(setting.paths()),
                ("init", "templatedir") => setting.paths().for_each(|folder| summary.add_template(folder)),
                ("filter", "required") if !setting.is_off() => {
                    summary.required_filters.extend(subsection.map(Vec::from))
                }
                ("index", "sparse") if subsection.is_none() => summary.has_sparse_index |= !setting.is_off(),
                _ => summary.hooks.extend(run_by_status_or_commit(setting)),
            }
        }
        for (position, config) in configs.iter().enumerate() {
            for setting in config.settings.iter().filter(|setting| setting.name == LOCKABLE_SWITCH) {
                if is_on_for_lfs(setting) {
                    summary.sets_lockable_read_only = Some(true);
                } else if position == 0 {
                    summary.sets_lockable_read_only.get_or_insert(false);
                }
            }
        }
        summary.included = configs.into_iter().skip(1).map(|config| config.path).collect();
        Ok(summary)
    }

    pub fn add_attribute_file(&mut self, file: PathBuf) {
        self.hooks.push(file.clone());
        self.attribute_files.push(file);
    }

    pub fn add_template(&mut self, folder: PathBuf) {
        self.hooks.extend([folder.join("hooks"), folder]);
    }

    /// The name with which each relative path of hooks starts.
    pub fn first_names_of_hooks(&self) -> Vec<OsString> {
        let relative =
            self.hooks.iter().map(|written| resolve(Path::new(""), written)).filter(|path| path.is_relative());
        relative.filter_map(|path| Some(path.iter().next()?.to_owned())).collect()
    }

    /// The folders of hooks, and the links in them, for a git that runs its hooks in `folder`.
    pub fn hooks_in(&self, folder: &Path, disk: Disk) -> Vec<PathBuf> {
        let mut folders: Vec<PathBuf> = self.hooks.iter().map(|written| resolve(folder, written)).collect();
        // The hooks in husky's `.husky/_` only call those of the same name in `.husky`, which may have another name.
        let is_huskys = |folder: &&PathBuf| {
            let has_its_script = || (disk.start_of)(&folder.join("h"), 1).is_none_or(|start| !start.is_empty());
            folder.ends_with(".husky/_") || (folder.ends_with("_") && has_its_script())
        };
        let huskys = folders.iter().filter(is_huskys).filter_map(|folder| folder.parent());
        folders.extend(huskys.map(Path::to_owned).collect::<Vec<_>>());
        let links: Vec<PathBuf> = folders.iter().flat_map(|folder| (disk.links_in)(folder, LEVELS_OF_HOOKS)).collect();
        // A repository's usual folder of hooks has rules of its own, under which `git init` can fill it with samples.
        folders.retain(|folder| {
            !(folder.ends_with("hooks") && folder.parent().is_some_and(|above| is_git_folder(&fold(above))))
        });
        [folders, links].concat()
    }
}

/// Unlike git, git-lfs takes an empty value for its default.
fn is_on_for_lfs(setting: &Setting) -> bool {
    !setting.is_off() || setting.value.as_ref().is_some_and(Vec::is_empty)
}
