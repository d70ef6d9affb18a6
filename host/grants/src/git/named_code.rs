//! The hooks and configs that a repository keeps outside its `.git`: by `core.hooksPath`, by an include, or by a link.
//!
//! A write is judged against the repositories that it lies in, those that the mounts lie in, those in any writable mount, and the
//! user's own config.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use creel_core::config::Access;
use creel_core::path::{fold, within};

use super::bare::is_repository;
use super::config_paths::{ConfigPaths, read};
use super::gitfile::{POINTER, followed};
use super::guarded::Guarded;
use super::layout::{classify, is_git_folder};
use crate::{Disk, Mount, Trail};

/// How long a look at the disk counts. A background program keeps one permit for hours.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// Folded host paths.
type Places = Arc<Vec<String>>;

/// Finds those files, and remembers them for a short while.
#[derive(Debug)]
pub(crate) struct NamedCode {
    disk: Disk,
    mounts: Vec<Mount>,
    cache: Mutex<Cache>,
}

#[derive(Debug)]
struct Cache {
    since: Instant,
    of_the_user: Option<ConfigPaths>,
    /// What the repositories at or above each folder name.
    by_folder: HashMap<PathBuf, Places>,
    /// What the repositories in the mounts name outside their own folders.
    beside_repositories: Option<Vec<String>>,
}

impl Cache {
    fn empty() -> Self {
        Self { since: Instant::now(), of_the_user: None, by_folder: HashMap::new(), beside_repositories: None }
    }
}

impl NamedCode {
    pub fn new(mounts: Vec<Mount>, disk: Disk) -> Self {
        Self { disk, mounts, cache: Mutex::new(Cache::empty()) }
    }

    /// Makes the next verdict look at the disk again.
    pub fn clear_cache(&self) {
        *self.cache.lock().unwrap_or_else(PoisonError::into_inner) = Cache::empty();
    }

    /// Whether any hook, folder of hooks or config that matters at `host` passes `test`, which gets its folded path.
    pub fn any(&self, host: &Path, test: impl Fn(&str) -> bool) -> bool {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if cache.since.elapsed() > FRESH_FOR {
            *cache = Cache::empty();
        }
        if cache.beside_repositories.is_none() {
            cache.beside_repositories = Some(self.code_beside_repositories());
            // A search of over a second must not be out of date as it ends.
            cache.since = Instant::now();
        }
        if cache.beside_repositories.iter().flatten().any(|place| test(place)) {
            return true;
        }
        let mut folders = host.parent().into_iter().chain(self.mounts.iter().map(|mount| mount.host.as_path()));
        folders.any(|folder| self.code_of_enclosing_repositories(folder, &mut cache).iter().any(|place| test(place)))
    }

    /// A mount that is too large to search, if there is one. Any file could then be a hook of one of its repositories.
    pub fn unsearched_mount(&self) -> Option<&Mount> {
        self.searched_mounts().find(|mount| (self.disk.repositories_in)(&mount.host).is_none())
    }

    /// The owner keeps no repository in creel's own folders.
    fn searched_mounts(&self) -> impl Iterator<Item = &Mount> {
        self.mounts.iter().filter(|mount| mount.access == Access::Write && !mount.kind.is_scratch())
    }

    fn code_beside_repositories(&self) -> Vec<String> {
        let mut places = Vec::new();
        for mount in self.searched_mounts() {
            let Some(repositories) = (self.disk.repositories_in)(&mount.host) else {
                return self.searched_mounts().map(|mount| fold(&mount.host)).collect();
            };
            for folder in repositories {
                let named = code_of_repository_at(&folder, self.disk);
                places.extend(named.iter().filter(|place| !within(place, &folder)).map(fold));
            }
        }
        places.sort();
        places.dedup();
        places
    }

    fn code_of_enclosing_repositories(&self, folder: &Path, cache: &mut Cache) -> Places {
        let user_config = cache.of_the_user.get_or_insert_with(|| ConfigPaths::of_the_user(self.disk));
        let by_folder = &mut cache.by_folder;
        let uncached: Vec<&Path> = folder.ancestors().take_while(|above| !by_folder.contains_key(*above)).collect();
        let nearest_cached = folder.ancestors().nth(uncached.len()).and_then(|above| by_folder.get(above));
        let mut places = nearest_cached.cloned().unwrap_or_default();
        for above in uncached.into_iter().rev() {
            // A program can make a repository in any folder, and the user's own settings hold there too.
            let mut by_the_user = user_config.hooks_in(above, self.disk);
            if above.parent().is_none() {
                by_the_user.extend(user_config.included.iter().cloned());
            }
            for place in
                [code_of_repository_at(above, self.disk), with_links_on_the_way(&by_the_user, self.disk)].concat()
            {
                Arc::make_mut(&mut places).push(fold(&place));
            }
            by_folder.insert(above.into(), places.clone());
        }
        places
    }
}

/// What git would run or include if it were started in `folder`, and found its repository there.
pub(super) fn code_of_repository_at(folder: &Path, disk: Disk) -> Vec<PathBuf> {
    // If a repository cannot be read, anything in it could be a hook.
    let code_or_whole_folder = |git_folder: Option<PathBuf>| {
        git_folder
            .and_then(|git_folder| code_of_git_folder(&git_folder, folder, disk))
            .unwrap_or_else(|| vec![folder.into()])
    };
    let folded = fold(folder);
    if classify(&folded).is_some() {
        // A program can take a `HEAD` away for a while, so here the name alone counts.
        return if is_git_folder(&folded) { code_or_whole_folder(Some(folder.into())) } else { Vec::new() };
    }
    let dot_git = folder.join(".git");
    let pointer = read(&dot_git, Guarded::GitFile, disk);
    let mut named = code_or_whole_folder(
        pointer.map(|text| if text.starts_with(POINTER) { followed(folder, &text) } else { dot_git }),
    );
    // A program can make any folder look like a bare repository, so that must only ever add to the protection.
    if is_repository(folder, disk) {
        named.extend(code_or_whole_folder(Some(folder.into())));
    }
    named
}

/// `hooks_run_in` is the work tree, or else the repository's own folder. `None` if one of its files cannot be read.
pub(super) fn code_of_git_folder(git_folder: &Path, hooks_run_in: &Path, disk: Disk) -> Option<Vec<PathBuf>> {
    let common = followed(git_folder, &read(&git_folder.join("commondir"), Guarded::CommonDir, disk)?);
    let mut named = [common.join("hooks"), common.clone()].map(|folder| (disk.links_in)(&folder, 1)).concat();
    let configs =
        [ConfigPaths::of(common.join("config"), disk)?, ConfigPaths::of(git_folder.join("config.worktree"), disk)?];
    let set_work_trees = configs.iter().flat_map(|paths| &paths.work_trees).map(|tree| git_folder.join(tree));
    for folder in set_work_trees.chain([hooks_run_in.into()]) {
        named.extend(configs.iter().flat_map(|paths| paths.hooks_in(&folder, disk)));
    }
    named.extend(configs.into_iter().flat_map(|paths| paths.included));
    Some(with_links_on_the_way(&named, disk))
}

/// Where each of `paths` leads, and the links by which it gets there.
fn with_links_on_the_way(paths: &[PathBuf], disk: Disk) -> Vec<PathBuf> {
    let trails = paths.iter().map(|path| (disk.trail)(path));
    trails.flat_map(|Trail { real, links }| links.into_iter().chain([real])).collect()
}
