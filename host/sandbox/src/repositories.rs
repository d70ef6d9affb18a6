//! Finds the git repositories in a mount, and remembers them for as long as the search is worth.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use creel_core::path::is_in_kernel_folder;
use creel_grants::MAX_SEARCHED_ENTRIES;
use parking_lot::Mutex;

/// A search counts for so many times as long as it took. Searching then takes a fixed share of the time, however large the mount is.
const LASTS_TIMES_ITS_COST: u32 = 100;

static SEARCHES: Mutex<BTreeMap<PathBuf, Search>> = Mutex::new(BTreeMap::new());

struct Search {
    found: Option<Vec<PathBuf>>,
    lasts_until: Instant,
}

pub(crate) fn repositories_in(top: &Path) -> Option<Vec<PathBuf>> {
    let began = Instant::now();
    if let Some(search) = SEARCHES.lock().get(top).filter(|search| search.lasts_until > began) {
        return search.found.clone();
    }
    let found = search(top, MAX_SEARCHED_ENTRIES);
    let mut searches = SEARCHES.lock();
    searches.retain(|_, search| search.lasts_until > began);
    searches.insert(
        top.into(),
        Search { found: found.clone(), lasts_until: began + began.elapsed() * LASTS_TIMES_ITS_COST },
    );
    found
}

/// It follows no link, and enters no `.git`. No guest can close a folder to creel, so one that cannot be listed counts as empty.
fn search(top: &Path, mut entries_left: usize) -> Option<Vec<PathBuf>> {
    let (mut pending, mut found) = (vec![top.to_owned()], Vec::new());
    while let Some(folder) = pending.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            entries_left = entries_left.checked_sub(1)?;
            let name = entry.file_name();
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if name == ".git" || (name == "HEAD" && !is_folder) {
                found.push(folder.clone());
            } else if is_folder {
                pending.extend(Some(entry.path()).filter(|inner| !is_in_kernel_folder(inner)));
            }
        }
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_finds_work_trees_and_bare_repositories_or_gives_up() {
        let top = tempfile::tempdir().unwrap();
        for folder in ["a/.git/modules", "HEAD/bare"] {
            std::fs::create_dir_all(top.path().join(folder)).unwrap();
        }
        for file in ["a/.git/HEAD", "HEAD/bare/HEAD"] {
            std::fs::write(top.path().join(file), "").unwrap();
        }
        let mut found = search(top.path(), 5).unwrap();
        found.sort();
        assert_eq!(found, ["HEAD/bare", "a"].map(|folder| top.path().join(folder)));
        assert_eq!(search(top.path(), 4), None);
    }
}
