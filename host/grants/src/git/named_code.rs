//! Keeps track of the hooks and configs that repositories keep outside their `.git`.
//!
//! A write is judged against the repositories in the mounts, those that the mounts lie in, and the user's own config.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use creel_core::config::Access;
use creel_core::path::{fold, within};

use super::config_summary::ConfigSummary;
use super::repository_code::{EVERYTHING, code_of_repository_at, with_links_on_the_way};
use crate::{Disk, Mount, Search};

/// How long a look at the disk counts. A background program keeps one permit for hours.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// How many names of a mount are searched for repositories. If a writable one has more, nothing may be written.
const MAX_NAMES: usize = 5_000_000;
/// A read-only mount may be a whole archive, so only its top is searched.
const READ_ONLY_LEVELS: usize = 3;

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
    of_the_user: Option<ConfigSummary>,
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
            // The search may take longer than `FRESH_FOR`, so the cache's age counts from its end.
            cache.since = Instant::now();
        }
        if cache.beside_repositories.iter().flatten().any(|place| test(place)) {
            return true;
        }
        let mut folders = host.parent().into_iter().chain(self.mounts.iter().map(|mount| mount.host.as_path()));
        folders.any(|folder| self.code_of_enclosing_repositories(folder, &mut cache).iter().any(|place| test(place)))
    }

    /// If `host` counts as a hook only because creel cannot tell what a repository names: why, and the fix.
    pub fn blind_spot(&self, host: &Path) -> Option<(String, &'static str)> {
        let of_the_user = ConfigSummary::of_the_user(self.disk);
        if let Some(config) = &of_the_user.unreadable {
            let reason = format!(
                "{} or what it includes is unreadable or too large, so any file could be a git hook",
                config.display()
            );
            return Some((reason, "repair that config"));
        }
        let repositories = match self.repositories(&of_the_user) {
            Ok(repositories) => repositories,
            Err(mount) => {
                let reason = format!(
                    "{} holds over {MAX_NAMES} names, too many to find the hooks that its repositories name",
                    mount.guest.display()
                );
                return Some((reason, "grant writing in smaller folders"));
            }
        };
        let around = self.mounts.iter().flat_map(|mount| mount.host.ancestors());
        let mut all = repositories.iter().map(PathBuf::as_path).chain(around);
        let names = |folder: &Path, place: &Path| code_of_repository_at(folder, self.disk).contains(&place.into());
        let reason = if let Some(folder) = all.find(|folder| names(folder, EVERYTHING.as_ref())) {
            format!(
                "the git config of {} is unreadable or too large, so any file could be one of its hooks",
                folder.display()
            )
        } else {
            let folder = host.ancestors().find(|folder| names(folder, folder))?;
            format!("the git config of {} is malformed, so any file there could be one of its hooks", folder.display())
        };
        Some((reason, "repair that config"))
    }

    /// The error is a writable mount that is too large to search. The owner keeps no repository in creel's own folders.
    fn repositories(&self, of_the_user: &ConfigSummary) -> Result<Vec<PathBuf>, &Mount> {
        let mut all = Vec::new();
        for mount in self.mounts.iter().filter(|mount| !mount.kind.is_scratch()) {
            let is_writable = mount.access == Access::Write;
            let found = (self.disk.repositories_in)(&Search {
                top: mount.host.clone(),
                levels: if is_writable { usize::MAX } else { READ_ONLY_LEVELS },
                most_names: MAX_NAMES,
                // A program can make a repository of any folder in which the user's config finds hooks.
                more_marks: of_the_user.first_names_of_hooks(),
            });
            if is_writable && found.is_cut_short {
                return Err(mount);
            }
            all.extend(found.folders);
        }
        Ok(all)
    }

    fn code_beside_repositories(&self) -> Vec<String> {
        let of_the_user = ConfigSummary::of_the_user(self.disk);
        let (Ok(repositories), None) = (self.repositories(&of_the_user), &of_the_user.unreadable) else {
            return vec![EVERYTHING.into()];
        };
        let mut places = Vec::new();
        for folder in repositories {
            let by_the_user = with_links_on_the_way(&of_the_user.hooks_in(&folder, self.disk), self.disk);
            let named = [code_of_repository_at(&folder, self.disk), by_the_user].concat();
            places.extend(named.iter().filter(|place| !within(place, &folder)).map(fold));
        }
        places.sort();
        places.dedup();
        places
    }

    fn code_of_enclosing_repositories(&self, folder: &Path, cache: &mut Cache) -> Places {
        let user_config = cache.of_the_user.get_or_insert_with(|| ConfigSummary::of_the_user(self.disk));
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
