//! Lists and compares what indexes hold.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::index_reader::{ID_SIZES, Reader, STAT_BYTES};
use super::lfs;
use super::objects::LfsConfigs;

/// A path that an index names.
#[derive(PartialEq, Eq, Hash)]
struct Named<'a> {
    path: Vec<u8>,
    /// Its modes and ids, and for an entry its times and size.
    fields: &'a [u8],
    /// Those of its objects, one after the other.
    ids: &'a [u8],
    /// Otherwise it is that of a resolved conflict, which git can make an entry again.
    is_entry: bool,
}

/// The paths that git could find in the index `new`, and not in `old`.
pub fn paths_gained(old: &[u8], new: &[u8]) -> Vec<PathBuf> {
    let mut gained = Vec::new();
    for id_size in ID_SIZES {
        let mut was_entry: HashMap<Vec<u8>, bool> = HashMap::new();
        for Named { path, is_entry, .. } in named_in(old, id_size) {
            *was_entry.entry(path).or_default() |= is_entry;
        }
        let is_known = |named: &Named<'_>| was_entry.get(&named.path).is_some_and(|was| *was || !named.is_entry);
        gained.extend(named_in(new, id_size).iter().filter(|named| !is_known(named)).map(|named| tidied(&named.path)));
    }
    gained
}

/// The paths whose entries in the index `new` differ in any way from those in `old`.
pub fn paths_changed(old: &[u8], new: &[u8]) -> Vec<PathBuf> {
    let mut changed = Vec::new();
    for id_size in ID_SIZES {
        let known: HashSet<_> = named_in(old, id_size).into_iter().collect();
        changed.extend(
            named_in(new, id_size).iter().filter(|named| !known.contains(named)).map(|named| tidied(&named.path)),
        );
    }
    changed
}

/// The objects that the index `new` names `.lfsconfig`, and `old` does not.
pub fn lfs_configs_gained(old: &[u8], new: &[u8]) -> LfsConfigs {
    let in_index = |index| {
        let mut ids = LfsConfigs::new();
        for id_size in ID_SIZES {
            let configs = named_in(index, id_size).into_iter().filter(|named| named.path == lfs::CONFIG_NAME);
            ids.extend(configs.flat_map(|named| named.ids.chunks(id_size)).map(Vec::from));
        }
        ids
    };
    let in_new = in_index(new);
    if in_new.is_empty() { in_new } else { &in_new - &in_index(old) }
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
    let named = named_in(index, ID_SIZES.into_iter().find(is_well_formed)?).into_iter();
    // In a split index, an entry that replaces one of the shared file has no path.
    Some(named.filter(|named| named.is_entry && !named.path.is_empty()).map(|named| named.path))
}

fn named_in(index: &[u8], id_size: usize) -> Vec<Named<'_>> {
    let mut named = Vec::new();
    let Some((mut reader, count)) = Reader::new(index, id_size) else { return named };
    for _ in 0..count {
        let fields = reader.rest.get(..STAT_BYTES + id_size).unwrap_or_default();
        if reader.next_entry().is_err() {
            return named;
        }
        let ids = fields.get(STAT_BYTES..).unwrap_or_default();
        named.push(Named { path: reader.path().into(), fields, ids, is_entry: true });
    }
    let conflicts = reader.resolved_conflicts();
    named.extend(conflicts.map(|conflict| Named {
        path: conflict.path.into(),
        fields: conflict.sides,
        ids: conflict.ids,
        is_entry: false,
    }));
    named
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
