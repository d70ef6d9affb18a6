//! Finds the git repositories in a mount, and caches the result.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use creel_core::path::is_in_kernel_folder;
use creel_grants::git::STEERING;
use creel_grants::{Repositories, Search};
use parking_lot::Mutex;

/// A result is kept this many times as long as its search took, so searching takes about 1% of the time.
const CACHE_TIME_FACTOR: u32 = 100;

static RESULTS: Mutex<BTreeMap<Search, Cached>> = Mutex::new(BTreeMap::new());

struct Cached {
    found: Repositories,
    lasts_until: Instant,
}

pub(crate) fn repositories_in(search: &Search) -> Repositories {
    let began = Instant::now();
    if let Some(cached) = RESULTS.lock().get(search).filter(|cached| cached.lasts_until > began) {
        return cached.found.clone();
    }
    let found = search_disk(search);
    let mut results = RESULTS.lock();
    results.retain(|_, cached| cached.lasts_until > began);
    results.insert(
        search.clone(),
        Cached { found: found.clone(), lasts_until: began + began.elapsed() * CACHE_TIME_FACTOR },
    );
    found
}

/// A folder that has yet to be searched.
struct Pending {
    folder: PathBuf,
    level: usize,
    /// In a `.git`, all levels are searched.
    is_in_dot_git: bool,
}

/// It follows no link. A folder that cannot be listed counts as empty: `chmod` never takes that right from a folder's owner, so no
/// program can hide a repository that way.
fn search_disk(search: &Search) -> Repositories {
    let is_in_dot_git = search.top.iter().any(|name| name == ".git");
    let mut pending = vec![Pending { folder: search.top.clone(), level: 0, is_in_dot_git }];
    let mut found = Repositories::default();
    let mut names_seen = 0;
    while let Some(Pending { folder, level, is_in_dot_git }) = pending.pop() {
        // In a `.git`, a program could remove a `HEAD` for a while. It cannot remove a config or hooks that name code.
        let markers: &[&str] = if is_in_dot_git { &STEERING } else { &[".git", "HEAD"] };
        let mut is_repository = false;
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            names_seen += 1;
            if names_seen > search.most_names {
                return Repositories { is_cut_short: true, ..found };
            }
            let name = entry.file_name();
            is_repository |= markers.iter().any(|marker| name == *marker) || search.more_markers.contains(&name);
            if name == ".gitattributes" {
                found.attributes.push(entry.path());
            }
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) || is_in_kernel_folder(&entry.path()) {
                continue;
            }
            if name == ".git" {
                let inner = ["modules", "worktrees"].map(|inner| entry.path().join(inner));
                pending.extend(inner.map(|folder| Pending { folder, level, is_in_dot_git: true }));
            } else if is_in_dot_git || level < search.levels {
                pending.push(Pending { folder: entry.path(), level: level + 1, is_in_dot_git });
            }
        }
        if is_repository {
            found.attributes.extend([".git/info/attributes", "info/attributes"].map(|file| folder.join(file)));
            found.folders.push(folder);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_finds_each_kind_of_repository_within_its_limits() {
        let top = tempfile::tempdir().unwrap();
        for file in ["a/.git/HEAD", "a/.git/modules/b/c/config", "d/bare/HEAD"] {
            let file = top.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let found = |levels, most_names| {
            let mut found =
                search_disk(&Search { top: top.path().into(), levels, most_names, more_markers: Vec::new() });
            found.folders.sort();
            Some(found.folders).filter(|_| !found.is_cut_short)
        };
        let all = ["a", "a/.git/modules/b/c", "d/bare"].map(|folder| top.path().join(folder));
        assert_eq!([found(2, 8), found(1, 8), found(2, 7)], [Some(all.to_vec()), Some(all[..2].to_vec()), None]);
    }
}
