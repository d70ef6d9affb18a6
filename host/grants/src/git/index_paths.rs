//! Lists and compares what indexes hold.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::index_reader::{ID_SIZES, Reader, STAT_BYTES};

/// The paths that git could find in the index `new`, and not in `old`.
pub fn paths_gained(old: &[u8], new: &[u8]) -> Vec<PathBuf> {
    let mut gained = Vec::new();
    for id_size in ID_SIZES {
        let known: HashSet<Vec<u8>> = paths_in(old, id_size).collect();
        gained.extend(paths_in(new, id_size).filter(|path| !known.contains(path)).map(|path| tidied(&path)));
    }
    gained
}

/// The paths whose entries in the index `new` differ in any way from those in `old`.
pub fn paths_changed(old: &[u8], new: &[u8]) -> Vec<PathBuf> {
    let mut changed = Vec::new();
    for id_size in ID_SIZES {
        let known: HashSet<_> = entries_in(old, id_size).collect();
        changed.extend(entries_in(new, id_size).filter(|entry| !known.contains(entry)).map(|(_, path)| tidied(&path)));
    }
    changed
}

/// Without `.` and doubled slashes. It keeps a last slash, with which the kernel follows a link of that name.
fn tidied(path: &[u8]) -> PathBuf {
    let parts = Path::new(OsStr::from_bytes(path)).components();
    let tidy: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
    if path.ends_with(b"/") || path.ends_with(b"/.") { tidy.join("") } else { tidy }
}

/// The paths in an index, or `None` if git could not have written it.
pub fn tracked_paths(index: &[u8]) -> Option<impl Iterator<Item = Vec<u8>>> {
    let is_well_formed = |id_size: &usize| {
        Reader::new(index, *id_size)
            .is_some_and(|(mut reader, count)| (0..count).all(|_| reader.next_staged().is_some()))
    };
    // In a split index, an entry that replaces one of the shared file has no path.
    Some(paths_in(index, ID_SIZES.into_iter().find(is_well_formed)?).filter(|path| !path.is_empty()))
}

fn paths_in(index: &[u8], id_size: usize) -> impl Iterator<Item = Vec<u8>> {
    entries_in(index, id_size).map(|(_, path)| path)
}

/// The times, mode, size and id of each entry, and its path.
fn entries_in(index: &[u8], id_size: usize) -> impl Iterator<Item = (&[u8], Vec<u8>)> {
    Reader::new(index, id_size).into_iter().flat_map(move |(mut reader, count)| {
        (0..count).map_while(move |_| {
            let fields = reader.rest.get(..STAT_BYTES + id_size)?;
            reader.next_entry().ok().map(|()| (fields, reader.path().to_vec()))
        })
    })
}

/// Whether two indexes stage the same. Their caches of times and trees may differ.
pub fn have_same_entries(one: &[u8], other: &[u8]) -> bool {
    let agree = |id_size| staged(one, id_size).is_some_and(|entries| Some(entries) == staged(other, id_size));
    ID_SIZES.into_iter().any(agree)
}

/// `None` if the index is not well formed, or is split.
fn staged(index: &[u8], id_size: usize) -> Option<Vec<Vec<u8>>> {
    let (mut reader, count) = Reader::new(index, id_size)?;
    let entries = (0..count).map(|_| reader.next_staged()).collect();
    if reader.rest.starts_with(b"link") { None } else { entries }
}
