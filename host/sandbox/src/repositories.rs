//! Finds the git repositories in a mount, and caches the result.

use std::collections::BTreeMap;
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
    let found = run(search);
    let mut results = RESULTS.lock();
    results.retain(|_, cached| cached.lasts_until > began);
    results.insert(
        search.clone(),
        Cached { found: found.clone(), lasts_until: began + began.elapsed() * CACHE_TIME_FACTOR },
    );
    found
}

/// It follows no link. A folder that cannot be listed counts as empty, since no program can take that right from creel.
fn run(search: &Search) -> Repositories {
    let (mut pending, mut folders, mut names_left) = (vec![(search.top.clone(), 0)], Vec::new(), search.most_names);
    while let Some((folder, level)) = pending.pop() {
        let is_in_git_folder = folder.iter().any(|name| name == ".git");
        // In a `.git`, a program can take a `HEAD` away for a while. It cannot do so with a file that names code.
        let marks: &[&str] = if is_in_git_folder { &STEERING } else { &[".git", "HEAD"] };
        let mut is_marked = false;
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let Some(fewer) = names_left.checked_sub(1) else { return Repositories { folders, is_cut_short: true } };
            names_left = fewer;
            let name = entry.file_name();
            is_marked |= marks.iter().any(|mark| name == *mark) || search.more_marks.contains(&name);
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) || is_in_kernel_folder(&entry.path()) {
                continue;
            }
            if name == ".git" {
                pending.extend(["modules", "worktrees"].map(|inner| (entry.path().join(inner), level)));
            } else if is_in_git_folder {
                pending.push((entry.path(), level));
            } else if level < search.levels {
                pending.push((entry.path(), level + 1));
            }
        }
        folders.extend(is_marked.then_some(folder));
    }
    Repositories { folders, is_cut_short: false }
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
            let mut found = run(&Search { top: top.path().into(), levels, most_names, more_marks: Vec::new() });
            found.folders.sort();
            Some(found.folders).filter(|_| !found.is_cut_short)
        };
        let all = ["a", "a/.git/modules/b/c", "d/bare"].map(|folder| top.path().join(folder));
        assert_eq!([found(2, 8), found(1, 8), found(2, 7)], [Some(all.to_vec()), Some(all[..2].to_vec()), None]);
    }
}
