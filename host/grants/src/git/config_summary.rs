//! Reads from the disk what a config and its includes say of hooks, work trees and the sparse index.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use creel_core::path::fold;

use super::config::{Name, ParseError, parse};
use super::guarded::Guarded;
use super::layout::is_git_folder;
use super::warnings::file_named;
use crate::Disk;

/// Includes can form a circle.
const MAX_CONFIGS: usize = 1000;
const SYSTEM_CONFIG: &str = "/etc/gitconfig";

/// What a config names, by itself or through its includes.
#[derive(Debug, Default)]
pub(super) struct ConfigSummary {
    pub included: Vec<PathBuf>,
    /// The values of `core.hooksPath`, and of `init.templateDir`, from which each new repository gets its hooks and config.
    hooks: Vec<PathBuf>,
    /// The values of `core.worktree`.
    pub work_trees: Vec<PathBuf>,
    /// Whether any line switches `index.sparse` on. A later `false` is ignored, since a program could add that and drop it again.
    pub has_sparse_index: bool,
    /// One of the user's configs that could name anything.
    pub unreadable: Option<PathBuf>,
}

/// Why creel cannot tell what a config names.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Unknown {
    /// Git does not obey it either.
    Malformed,
    /// It cannot be opened, or is past creel's limits. Git may obey it all the same.
    Unreadable,
}

impl ConfigSummary {
    pub fn of(config: PathBuf, disk: Disk) -> Result<Self, Unknown> {
        let content = read(&config, Guarded::Config, disk)?;
        let (configs, contents): (Vec<_>, Vec<_>) = with_includes(config, content, disk)?.into_iter().unzip();
        let paths_of = |section: &str, key: &str| {
            let is_it = |name: Name<'_>| name.section == section && name.key == key;
            contents.iter().flat_map(|content| paths_set(content, is_it)).collect::<Vec<_>>()
        };
        let templates = paths_of("init", "templatedir").into_iter().flat_map(code_of_template);
        let hooks = paths_of("core", "hookspath").into_iter().chain(templates).collect();
        let work_trees = paths_of("core", "worktree");
        let mut settings = contents.iter().flat_map(|content| parse(content).unwrap_or_default());
        let has_sparse_index = settings.any(|setting| setting.name == b"index.sparse" && !setting.is_off());
        Ok(Self {
            included: configs.into_iter().skip(1).collect(),
            hooks,
            work_trees,
            has_sparse_index,
            unreadable: None,
        })
    }

    /// The configs of creel's user and of the machine, which count as included in every repository's.
    pub fn of_the_user(disk: Disk) -> Self {
        let in_home = [".gitconfig", ".config/git/config"].map(|name| Some(std::env::home_dir()?.join(name)));
        let in_xdg_home = std::env::var_os("XDG_CONFIG_HOME").map(|folder| Path::new(&folder).join("git/config"));
        let chosen = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"].map(|name| std::env::var_os(name).map(PathBuf::from));
        let template = std::env::var_os("GIT_TEMPLATE_DIR").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let mut all = Self { hooks: template.into_iter().flat_map(code_of_template).collect(), ..Self::default() };
        for config in in_home.into_iter().chain(chosen).chain([in_xdg_home, Some(SYSTEM_CONFIG.into())]).flatten() {
            let summary = Self::of(config.clone(), disk);
            if matches!(summary, Err(Unknown::Unreadable)) {
                all.unreadable = Some(config.clone());
            }
            let Self { included, hooks, has_sparse_index, .. } = summary.unwrap_or_default();
            all.has_sparse_index |= has_sparse_index;
            all.included.extend(included.into_iter().chain([config]));
            // A program can make a repository at any depth, from which `../../hooks` leads to any folder's `hooks`.
            let is_way_up = |part: &Component<'_>| matches!(part, Component::CurDir | Component::ParentDir);
            all.hooks.extend(hooks.iter().map(|path| path.components().skip_while(is_way_up).collect()));
        }
        all
    }

    /// The name with which each relative path of hooks starts.
    pub fn first_names_of_hooks(&self) -> Vec<OsString> {
        let relative =
            self.hooks.iter().map(|written| file_named(Path::new(""), written)).filter(|path| path.is_relative());
        relative.filter_map(|path| Some(path.iter().next()?.to_owned())).collect()
    }

    /// The folders of hooks, and the links in them, for a git that runs its hooks in `folder`.
    pub fn hooks_in(&self, folder: &Path, disk: Disk) -> Vec<PathBuf> {
        let mut folders: Vec<PathBuf> = self.hooks.iter().map(|written| file_named(folder, written)).collect();
        // The hooks in husky's `.husky/_` only call those of the same name in `.husky`, which may have another name.
        let is_huskys = |folder: &&PathBuf| {
            let has_its_script = || (disk.start_of)(&folder.join("h"), 1).is_none_or(|start| !start.is_empty());
            folder.ends_with(".husky/_") || (folder.ends_with("_") && has_its_script())
        };
        let huskys = folders.iter().filter(is_huskys).filter_map(|folder| folder.parent());
        folders.extend(huskys.map(Path::to_owned).collect::<Vec<_>>());
        let links: Vec<PathBuf> = folders.iter().flat_map(|folder| (disk.links_in)(folder, 1)).collect();
        // A repository's usual folder of hooks has rules of its own, under which `git init` can fill it with samples.
        folders.retain(|folder| {
            !(folder.ends_with("hooks") && folder.parent().is_some_and(|above| is_git_folder(&fold(above))))
        });
        [folders, links].concat()
    }
}

fn code_of_template(folder: PathBuf) -> [PathBuf; 2] {
    [folder.join("hooks"), folder]
}

/// `config` and all that it includes, each with its content.
pub(super) fn with_includes(config: PathBuf, content: Vec<u8>, disk: Disk) -> Result<Vec<(PathBuf, Vec<u8>)>, Unknown> {
    let mut configs = vec![(config, content)];
    for next in 0..MAX_CONFIGS {
        let Some((config, content)) = configs.get(next) else { return Ok(configs) };
        match parse(content) {
            _ if content.len() >= Guarded::Config.judged_bytes() => return Err(Unknown::Unreadable),
            Err(ParseError::Nul | ParseError::TooLarge) => return Err(Unknown::Unreadable),
            Err(ParseError::Malformed(_)) if next == 0 => return Err(Unknown::Malformed),
            // Git obeys the rest, if it includes this one only under a condition.
            Err(ParseError::Malformed(_)) | Ok(_) => {}
        }
        let folder = config.parent().unwrap_or(config).to_owned();
        for written in includes(content) {
            let included = file_named(&folder, &written);
            let content = read(&included, Guarded::Config, disk)?;
            configs.push((included, content));
        }
    }
    Err(Unknown::Unreadable)
}

pub(super) fn includes(config: &[u8]) -> Vec<PathBuf> {
    paths_set(config, |name| matches!(name.section, "include" | "includeif") && name.key == "path")
}

/// The values of the chosen settings.
fn paths_set(config: &[u8], is_chosen: impl Fn(Name<'_>) -> bool) -> Vec<PathBuf> {
    let settings = parse(config).unwrap_or_default().into_iter().filter(|setting| is_chosen(setting.split_name()));
    let values = settings.filter_map(|setting| setting.value).filter(|value| !value.is_empty());
    // A newer git takes `:(optional)` for a mark, and an older one for the start of a relative path.
    let readings = values.flat_map(|value| [value.strip_prefix(b":(optional)").map(Vec::from), Some(value)]);
    readings.flatten().map(|value| OsStr::from_bytes(&value).into()).collect()
}

pub(super) fn read(file: &Path, kind: Guarded, disk: Disk) -> Result<Vec<u8>, Unknown> {
    (disk.start_of)(file, kind.judged_bytes()).ok_or(Unknown::Unreadable)
}
