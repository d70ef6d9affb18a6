//! Keeps track of the hooks and configs that repositories keep outside their `.git`.
//!
//! A write is judged against the repositories in the mounts, those that the mounts lie in, and the user's own config.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use creel_core::config::Access;
use creel_core::path::{fold, within};

use super::blind_spot::BlindSpot;
use super::config_summary::ConfigSummary;
use super::includes::Unknown;
use super::lfs::has_lockable_line;
use super::repository_code::{EVERYTHING, RepositoryCode, paths_to_protect};
use super::user_config;
use crate::{Disk, Mount, Repositories, Search};

/// How long a snapshot stays valid. It must expire, because a background program keeps one permit for hours.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// How many names of a mount are searched for repositories. If a writable one has more, nothing may be written.
const MAX_NAMES: usize = 5_000_000;
/// A read-only mount may be a whole archive, so only its top is searched.
const READ_ONLY_LEVELS: usize = 3;

/// Folded host paths.
type Places = Arc<Vec<String>>;

/// Finds the hooks and configs that git would use outside a `.git`, and caches their paths.
#[derive(Debug)]
pub(crate) struct NamedCode {
    disk: Disk,
    mounts: Vec<Mount>,
    snapshot: Mutex<Option<Snapshot>>,
}

/// What the disk held at one time.
#[derive(Debug)]
struct Snapshot {
    taken: Instant,
    /// An error means that any file could be a hook.
    known: Result<KnownCode, BlindSpot>,
}

#[derive(Debug)]
struct KnownCode {
    user_config: ConfigSummary,
    /// What the repositories in the mounts name outside their own folders.
    outside_own_folder: Vec<String>,
    /// What the repositories at or above each folder name. It is filled as folders are asked about.
    by_folder: HashMap<PathBuf, Places>,
    /// The attributes files in the writable mounts.
    attributes: Vec<PathBuf>,
    /// The first of them that has a `lockable` line. They are read only for a call that needs to know.
    with_lockable: OnceLock<Option<PathBuf>>,
}

impl NamedCode {
    pub fn new(mounts: Vec<Mount>, disk: Disk) -> Self {
        Self { disk, mounts, snapshot: Mutex::default() }
    }

    /// Makes the next verdict read configs and links again. The list of repositories has a cache of its own, which stays.
    pub fn clear_cache(&self) {
        *self.snapshot.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    /// Whether any hook, folder of hooks or config that matters at `host` passes `test`, which gets its folded path.
    pub fn any_path_matches(&self, host: &Path, test: impl Fn(&str) -> bool) -> bool {
        let matches = |known: &mut KnownCode| {
            let has_match = |places: &[String]| places.iter().any(|place| test(place));
            let mut folders = host.parent().into_iter().chain(self.mount_folders());
            has_match(&known.outside_own_folder)
                || folders.any(|folder| has_match(&known.at_or_above(folder, self.disk)))
        };
        self.with_known_code(matches).unwrap_or_else(|_| test(EVERYTHING))
    }

    /// The cause, if every file counts as a hook.
    pub fn blind_spot_everywhere(&self) -> Option<BlindSpot> {
        self.with_known_code(|_| ()).err()
    }

    /// The cause, if `host` counts as a hook only because creel cannot tell what a repository names.
    pub fn blind_spot(&self, host: &Path) -> Option<BlindSpot> {
        if let Some(blind_spot) = self.blind_spot_everywhere() {
            return Some(blind_spot);
        }
        let has_config_that_is =
            |unknown, folder: &Path| RepositoryCode::at(folder, self.disk).unknown.contains(&unknown);
        let mut around = host.ancestors().chain(self.mount_folders().flat_map(Path::ancestors));
        if let Some(folder) = around.find(|folder| has_config_that_is(Unknown::Unreadable, folder)) {
            return Some(BlindSpot::unreadable_repository(folder));
        }
        host.ancestors()
            .find(|folder| has_config_that_is(Unknown::Malformed, folder))
            .map(BlindSpot::malformed_repository)
    }

    /// An attributes file that has a `lockable` line. With a blind spot there is none, since nothing may be written then.
    pub fn attributes_with_lockable(&self) -> Option<PathBuf> {
        let first = |known: &mut KnownCode| {
            let find = || known.attributes.iter().find(|file| has_lockable_line(file, self.disk)).cloned();
            known.with_lockable.get_or_init(find).clone()
        };
        self.with_known_code(first).ok()?
    }

    fn mount_folders(&self) -> impl Iterator<Item = &Path> {
        self.mounts.iter().map(|mount| mount.host.as_path())
    }

    fn with_known_code<T>(&self, read: impl FnOnce(&mut KnownCode) -> T) -> Result<T, BlindSpot> {
        let mut snapshot = self.snapshot.lock().unwrap_or_else(PoisonError::into_inner);
        snapshot.take_if(|snapshot| snapshot.taken.elapsed() > FRESH_FOR);
        // The search may take longer than `FRESH_FOR`, so the snapshot's age counts from its end.
        let snapshot = snapshot.get_or_insert_with(|| Snapshot { known: self.read_disk(), taken: Instant::now() });
        snapshot.known.as_mut().map(read).map_err(|blind_spot| blind_spot.clone())
    }

    fn read_disk(&self) -> Result<KnownCode, BlindSpot> {
        let user_config = user_config::load(self.disk).map_err(|config| BlindSpot::unreadable_user_config(&config))?;
        let mut outside_own_folder = Vec::new();
        let Repositories { folders, attributes, .. } = self.repositories(&user_config)?;
        for folder in folders {
            let code = code_for_git_started_in(&folder, &user_config, self.disk);
            if code.unknown.contains(&Unknown::Unreadable) {
                return Err(BlindSpot::unreadable_repository(&folder));
            }
            outside_own_folder.extend(code.paths.iter().filter(|path| !within(path, &folder)).map(fold));
        }
        outside_own_folder.sort();
        outside_own_folder.dedup();
        Ok(KnownCode {
            user_config,
            outside_own_folder,
            by_folder: HashMap::new(),
            attributes,
            with_lockable: OnceLock::new(),
        })
    }

    /// Lists the repositories in all mounts but the scratch folders, where the owner keeps none.
    fn repositories(&self, user_config: &ConfigSummary) -> Result<Repositories, BlindSpot> {
        let mut all = Repositories::default();
        for mount in self.mounts.iter().filter(|mount| !mount.kind.is_scratch()) {
            let is_writable = mount.access == Access::Write;
            let found = (self.disk.repositories_in)(&Search {
                top: mount.host.clone(),
                levels: if is_writable { usize::MAX } else { READ_ONLY_LEVELS },
                most_names: MAX_NAMES,
                // A program can make a repository of any folder in which the user's config finds hooks.
                more_markers: user_config.first_names_of_hooks(),
            });
            if is_writable && found.is_cut_short {
                return Err(BlindSpot::large_mount(&mount.guest, MAX_NAMES));
            }
            all.folders.extend(found.folders);
            all.attributes.extend(found.attributes.into_iter().filter(|_| is_writable));
        }
        Ok(all)
    }
}

impl KnownCode {
    /// What the repositories at or above `folder` name.
    fn at_or_above(&mut self, folder: &Path, disk: Disk) -> Places {
        let Self { user_config, by_folder, .. } = self;
        let uncached: Vec<&Path> = folder.ancestors().take_while(|above| !by_folder.contains_key(*above)).collect();
        let nearest_cached = folder.ancestors().nth(uncached.len()).and_then(|above| by_folder.get(above));
        // The user's configs hold everywhere, so every folder starts with them.
        let of_the_user = || Arc::new(paths_to_protect(&user_config.included, disk).iter().map(fold).collect());
        let mut places = nearest_cached.cloned().unwrap_or_else(of_the_user);
        for above in uncached.into_iter().rev() {
            for path in code_for_git_started_in(above, user_config, disk).paths {
                Arc::make_mut(&mut places).push(fold(&path));
            }
            by_folder.insert(above.into(), places.clone());
        }
        places
    }
}

/// The user's hooks count even if `folder` has no repository, since a program can make one there.
fn code_for_git_started_in(folder: &Path, user_config: &ConfigSummary, disk: Disk) -> RepositoryCode {
    let mut code = RepositoryCode::at(folder, disk);
    code.paths.extend(paths_to_protect(&user_config.hooks_in(folder, disk), disk));
    code
}
