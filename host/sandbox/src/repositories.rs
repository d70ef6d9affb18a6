//! Finds the git repositories in a mount, and caches the result.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::Instant;

use creel_core::path::is_in_kernel_folder;
use creel_grants::Repositories;
use parking_lot::Mutex;

/// A result is kept this many times as long as its search took, so searching takes about 1% of the time.
const CACHE_TIME_FACTOR: u32 = 100;

/// By the folder, and the most names that were looked at.
static SEARCHES: Mutex<BTreeMap<(PathBuf, usize), Search>> = Mutex::new(BTreeMap::new());

struct Search {
    found: Repositories,
    lasts_until: Instant,
}

pub(crate) fn repositories_in(top: &Path, most_names: usize) -> Repositories {
    let (began, key) = (Instant::now(), (top.to_owned(), most_names));
    if let Some(search) = SEARCHES.lock().get(&key).filter(|search| search.lasts_until > began) {
        return search.found.clone();
    }
    let found = search(top, most_names);
    let mut searches = SEARCHES.lock();
    searches.retain(|_, search| search.lasts_until > began);
    searches.insert(key, Search { found: found.clone(), lasts_until: began + began.elapsed() * CACHE_TIME_FACTOR });
    found
}

/// It follows no link. A folder that cannot be listed counts as empty, since no program can take that right from creel.
fn search(top: &Path, mut names_left: usize) -> Repositories {
    let (mut pending, mut folders) = (VecDeque::from([(top.to_owned(), false)]), Vec::new());
    while let Some((folder, is_in_git_folder)) = pending.pop_front() {
        // In a `.git`, a program can take a `HEAD` away for a while. It cannot do so with a file that names code.
        let marks: &[&str] =
            if is_in_git_folder { &["config", "config.worktree", "commondir", "hooks"] } else { &[".git", "HEAD"] };
        let mut is_marked = false;
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let Some(fewer) = names_left.checked_sub(1) else { return Repositories { folders, is_cut_short: true } };
            names_left = fewer;
            let name = entry.file_name();
            is_marked |= marks.iter().any(|mark| name == *mark);
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) || is_in_kernel_folder(&entry.path()) {
                continue;
            }
            if name == ".git" {
                pending.extend(["modules", "worktrees"].map(|inner| (entry.path().join(inner), true)));
            } else {
                pending.push_back((entry.path(), is_in_git_folder));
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
    fn a_search_finds_each_kind_of_repository_from_the_top_down() {
        let top = tempfile::tempdir().unwrap();
        for file in ["a/.git/HEAD", "a/.git/modules/b/c/config", "d/bare/HEAD"] {
            let file = top.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let all = ["a", "d/bare", "a/.git/modules/b/c"].map(|folder| top.path().join(folder));
        let [whole, part] = [8, 7].map(|most_names| search(top.path(), most_names));
        assert_eq!((&whole.folders[..], whole.is_cut_short), (&all[..], false));
        assert_eq!((&part.folders[..], part.is_cut_short), (&all[..2], true));
    }
}
