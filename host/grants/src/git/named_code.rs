//! The hooks and configs that a repository keeps outside its `.git`: by `core.hooksPath`, by an include, or by a link.
//!
//! A write is judged against the repositories that it lies in, those that the mounts lie in, and the user's own config.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use creel_core::path::fold;

use super::bare::is_repository;
use super::config::{Name, parse};
use super::gitfile::{POINTER, followed};
use super::guarded::Guarded;
use super::layout::{classify, is_git_folder};
use super::warnings::file_named;
use crate::{Disk, Trail};

/// How long a look at the disk counts. A background program keeps one permit for hours.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// Includes can form a circle.
const MAX_CONFIGS: usize = 100;
const SYSTEM_CONFIG: &str = "/etc/gitconfig";

/// Folded host paths.
type Places = Arc<Vec<String>>;

#[derive(Debug)]
pub(crate) struct NamedCode {
    disk: Disk,
    mounts: Vec<PathBuf>,
    seen: Mutex<Seen>,
}

#[derive(Debug)]
struct Seen {
    since: Instant,
    of_the_user: Option<ConfigPaths>,
    /// What the repositories at or above each folder name.
    by_folder: HashMap<PathBuf, Places>,
}

impl Seen {
    fn nothing() -> Self {
        Self { since: Instant::now(), of_the_user: None, by_folder: HashMap::new() }
    }
}

impl NamedCode {
    pub fn new(mounts: Vec<PathBuf>, disk: Disk) -> Self {
        Self { disk, mounts, seen: Mutex::new(Seen::nothing()) }
    }

    /// Makes the next verdict look at the disk again.
    pub fn forget(&self) {
        *self.seen.lock().unwrap_or_else(PoisonError::into_inner) = Seen::nothing();
    }

    /// Whether any hook, folder of hooks or config that matters at `host` passes `test`, which gets its folded path.
    pub fn any(&self, host: &Path, test: impl Fn(&str) -> bool) -> bool {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        if seen.since.elapsed() > FRESH_FOR {
            *seen = Seen::nothing();
        }
        let mut folders = host.parent().into_iter().chain(self.mounts.iter().map(PathBuf::as_path));
        folders.any(|folder| self.named_above(folder, &mut seen).iter().any(|place| test(place)))
    }

    fn named_above(&self, folder: &Path, seen: &mut Seen) -> Places {
        let users = seen.of_the_user.get_or_insert_with(|| ConfigPaths::of_the_user(self.disk));
        let by_folder = &mut seen.by_folder;
        let unseen: Vec<&Path> = folder.ancestors().take_while(|above| !by_folder.contains_key(*above)).collect();
        let nearest_seen = folder.ancestors().nth(unseen.len()).and_then(|above| by_folder.get(above));
        let mut places = nearest_seen.cloned().unwrap_or_default();
        for above in unseen.into_iter().rev() {
            // A program can make a repository in any folder, and the user's own settings hold there too.
            let mut by_the_user = users.hooks_in(above, self.disk);
            if above.parent().is_none() {
                by_the_user.extend(users.included.iter().cloned());
            }
            for place in [named_at(above, self.disk), with_links_on_the_way(&by_the_user, self.disk)].concat() {
                Arc::make_mut(&mut places).push(fold(&place));
            }
            by_folder.insert(above.into(), places.clone());
        }
        places
    }
}

/// What git would run or include if it were started in `folder`, and found its repository there.
pub(super) fn named_at(folder: &Path, disk: Disk) -> Vec<PathBuf> {
    // If a repository cannot be read, anything in it could be a hook.
    let by = |git_folder: Option<PathBuf>| {
        git_folder.and_then(|git_folder| named_by(&git_folder, folder, disk)).unwrap_or_else(|| vec![folder.into()])
    };
    let folded = fold(folder);
    if classify(&folded).is_some() {
        // A program can take a `HEAD` away for a while, so here the name alone counts.
        return if is_git_folder(&folded) { by(Some(folder.into())) } else { Vec::new() };
    }
    let dot_git = folder.join(".git");
    let pointer = read(&dot_git, Guarded::GitFile, disk);
    let mut named = by(pointer.map(|text| if text.starts_with(POINTER) { followed(folder, &text) } else { dot_git }));
    // A program can make any folder look like a bare repository, so that must only ever add to the protection.
    if is_repository(folder, disk) {
        named.extend(by(Some(folder.into())));
    }
    named
}

/// `hooks_run_in` is the work tree, or else the repository's own folder. `None` if one of its files cannot be read.
fn named_by(git_folder: &Path, hooks_run_in: &Path, disk: Disk) -> Option<Vec<PathBuf>> {
    let common = followed(git_folder, &read(&git_folder.join("commondir"), Guarded::CommonDir, disk)?);
    let mut named = [common.join("hooks"), common.clone()].map(|folder| (disk.links_in)(&folder, 1)).concat();
    for config in [common.join("config"), git_folder.join("config.worktree")] {
        let paths = ConfigPaths::of(config, disk)?;
        named.extend(paths.hooks_in(hooks_run_in, disk));
        named.extend(paths.included);
    }
    Some(with_links_on_the_way(&named, disk))
}

/// What a config names, by itself or through its includes.
#[derive(Debug, Default)]
struct ConfigPaths {
    included: Vec<PathBuf>,
    /// The values of `core.hooksPath`.
    hooks: Vec<PathBuf>,
}

impl ConfigPaths {
    fn of(config: PathBuf, disk: Disk) -> Option<Self> {
        let content = read(&config, Guarded::Config, disk)?;
        let (configs, contents): (Vec<_>, Vec<_>) = with_includes(config, content, disk)?.into_iter().unzip();
        let is_for_hooks = |name: Name<'_>| name.section == "core" && name.key == "hookspath";
        let hooks = contents.iter().flat_map(|content| paths_set(content, is_for_hooks)).collect();
        Some(Self { included: configs.into_iter().skip(1).collect(), hooks })
    }

    /// The configs of creel's user and of the machine, which count as included in every repository's.
    fn of_the_user(disk: Disk) -> Self {
        let in_home = [".gitconfig", ".config/git/config"].map(|name| Some(std::env::home_dir()?.join(name)));
        let in_xdg_home = std::env::var_os("XDG_CONFIG_HOME").map(|folder| Path::new(&folder).join("git/config"));
        let chosen = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"].map(|name| std::env::var_os(name).map(PathBuf::from));
        let mut all = Self::default();
        for config in in_home.into_iter().chain(chosen).chain([in_xdg_home, Some(SYSTEM_CONFIG.into())]).flatten() {
            let Self { included, hooks } = Self::of(config.clone(), disk).unwrap_or_default();
            all.included.extend(included.into_iter().chain([config]));
            all.hooks.extend(hooks);
        }
        all
    }

    /// The folders of hooks, and the links in them, for a git that runs its hooks in `folder`.
    fn hooks_in(&self, folder: &Path, disk: Disk) -> Vec<PathBuf> {
        let mut folders: Vec<PathBuf> = self.hooks.iter().map(|written| file_named(folder, written)).collect();
        // The hooks in husky's `.husky/_` only call those of the same name in `.husky`.
        let huskys = folders.iter().filter(|folder| folder.ends_with(".husky/_")).filter_map(|folder| folder.parent());
        folders.extend(huskys.map(Path::to_owned).collect::<Vec<_>>());
        let links: Vec<PathBuf> = folders.iter().flat_map(|folder| (disk.links_in)(folder, 1)).collect();
        [folders, links].concat()
    }
}

/// Where each of `paths` leads, and the links by which it gets there.
fn with_links_on_the_way(paths: &[PathBuf], disk: Disk) -> Vec<PathBuf> {
    let trails = paths.iter().map(|path| (disk.trail)(path));
    trails.flat_map(|Trail { real, links }| links.into_iter().chain([real])).collect()
}

/// `config` and all that it includes, each with its content. `None` if one cannot be read.
pub(super) fn with_includes(config: PathBuf, content: Vec<u8>, disk: Disk) -> Option<Vec<(PathBuf, Vec<u8>)>> {
    let mut configs = vec![(config, content)];
    for next in 0..MAX_CONFIGS {
        let Some((config, content)) = configs.get(next) else { break };
        let folder = config.parent().unwrap_or(config).to_owned();
        for written in includes(content) {
            let included = file_named(&folder, &written);
            let content = read(&included, Guarded::Config, disk)?;
            configs.push((included, content));
        }
    }
    Some(configs)
}

pub(super) fn includes(config: &[u8]) -> Vec<PathBuf> {
    paths_set(config, |name| matches!(name.section, "include" | "includeif") && name.key == "path")
}

/// The values of the chosen settings. Git does nothing under a config that it cannot parse, so such a one has none.
fn paths_set(config: &[u8], is_chosen: impl Fn(Name<'_>) -> bool) -> Vec<PathBuf> {
    let settings = parse(config).unwrap_or_default().into_iter().filter(|setting| is_chosen(setting.split_name()));
    let values = settings.filter_map(|setting| setting.value).filter(|value| !value.is_empty());
    values.map(|value| OsStr::from_bytes(&value).into()).collect()
}

fn read(file: &Path, kind: Guarded, disk: Disk) -> Option<Vec<u8>> {
    (disk.start_of)(file, kind.judged_bytes())
}
