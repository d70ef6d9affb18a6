//! The hooks and configs that a repository keeps outside its `.git`: by `core.hooksPath`, by an include, or by a link.
//!
//! A write is judged against the repositories that it lies in, and those that the mounts lie in.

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
    /// What the repositories at or above each folder name.
    by_folder: HashMap<PathBuf, Places>,
}

impl Seen {
    fn nothing() -> Self {
        Self { since: Instant::now(), by_folder: HashMap::new() }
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
        folders.any(|folder| self.named_above(folder, &mut seen.by_folder).iter().any(|place| test(place)))
    }

    fn named_above(&self, folder: &Path, by_folder: &mut HashMap<PathBuf, Places>) -> Places {
        let unseen: Vec<&Path> = folder.ancestors().take_while(|above| !by_folder.contains_key(*above)).collect();
        let nearest_seen = folder.ancestors().nth(unseen.len()).and_then(|above| by_folder.get(above));
        let mut places = nearest_seen.cloned().unwrap_or_default();
        for above in unseen.into_iter().rev() {
            for place in named_at(above, self.disk) {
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
    let mut named = (disk.links_in)(&common, 1);
    let mut hook_folders = Vec::new();
    for config in [common.join("config"), git_folder.join("config.worktree")] {
        let content = read(&config, Guarded::Config, disk)?;
        let configs = with_includes(config, content, disk)?;
        for (_, content) in &configs {
            let written = paths_set(content, |name| name.section == "core" && name.key == "hookspath");
            hook_folders.extend(written.iter().map(|written| file_named(hooks_run_in, written)));
        }
        named.extend(configs.into_iter().skip(1).map(|(included, _)| included));
    }
    // The hooks in husky's `.husky/_` only call those of the same name in `.husky`.
    let huskys = hook_folders.iter().filter(|folder| folder.ends_with(".husky/_")).filter_map(|folder| folder.parent());
    hook_folders.extend(huskys.map(Path::to_owned).collect::<Vec<_>>());
    named.extend(hook_folders.iter().chain([&common.join("hooks")]).flat_map(|folder| (disk.links_in)(folder, 1)));
    let trails = named.iter().chain(&hook_folders).map(|path| (disk.trail)(path));
    Some(trails.flat_map(|Trail { real, links }| links.into_iter().chain([real])).collect())
}

/// `config` and all that it includes, each with its content. `None` if one cannot be read.
pub(super) fn with_includes(config: PathBuf, content: Vec<u8>, disk: Disk) -> Option<Vec<(PathBuf, Vec<u8>)>> {
    let mut configs = vec![(config, content)];
    for next in 0..MAX_CONFIGS {
        let Some((config, content)) = configs.get(next) else { break };
        let folder = config.parent().unwrap_or(config).to_owned();
        for written in paths_set(content, |name| matches!(name.section, "include" | "includeif") && name.key == "path")
        {
            let included = file_named(&folder, &written);
            let content = read(&included, Guarded::Config, disk)?;
            configs.push((included, content));
        }
    }
    Some(configs)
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
