//! Lists and compares what indexes hold.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::index_reader::{ID_SIZES, Reader, STAT_BYTES};
use super::lfs;
use super::objects::LfsConfigIds;

/// An entry of an index, or a resolved conflict, which git can turn back into an entry.
#[derive(PartialEq, Eq, Hash)]
struct Record<'a> {
    path: Vec<u8>,
    /// Its modes and ids, and for an entry its times and size.
    fields: &'a [u8],
    /// The ids of its objects, end to end.
    ids: &'a [u8],
    /// False for a resolved conflict.
    is_entry: bool,
}

/// The paths that git could find in the index `new`, and not in `old`.
pub fn paths_gained(old: &[u8], new: &[u8]) -> Vec<PathBuf> {
    let mut gained = Vec::new();
    for id_size in ID_SIZES {
        let mut was_entry: HashMap<Vec<u8>, bool> = HashMap::new();
        for Record { path, is_entry, .. } in records_in(old, id_size) {
            *was_entry.entry(path).or_default() |= is_entry;
        }
        // A path that was only a resolved conflict is gained when it becomes an entry.
        let is_known = |record: &Record<'_>| was_entry.get(&record.path).is_some_and(|was| *was || !record.is_entry);
        gained.extend(
            records_in(new, id_size).iter().filter(|record| !is_known(record)).map(|record| tidied(&record.path)),
        );
    }
    gained
}

/// The paths whose entries in the index `new` differ in any way from those in `old`.
pub fn paths_changed(old: &[u8], new: &[u8]) -> Vec<PathBuf> {
    let mut changed = Vec::new();
    for id_size in ID_SIZES {
        let known: HashSet<_> = records_in(old, id_size).into_iter().collect();
        changed.extend(
            records_in(new, id_size).iter().filter(|record| !known.contains(record)).map(|record| tidied(&record.path)),
        );
    }
    changed
}

/// The objects that the index `new` names `.lfsconfig`, and `old` does not.
pub fn lfs_configs_gained(old: &[u8], new: &[u8]) -> LfsConfigIds {
    let in_index = |index| {
        let mut ids = LfsConfigIds::new();
        for id_size in ID_SIZES {
            // The owner's commit stores a tree for each folder, and a program can make any of those the top of `HEAD`.
            let is_config =
                |record: &Record<'_>| record.path.rsplit(|byte| *byte == b'/').next() == Some(lfs::CONFIG_NAME);
            let configs = records_in(index, id_size).into_iter().filter(is_config);
            ids.extend(configs.flat_map(|record| record.ids.chunks(id_size)).map(Vec::from));
        }
        ids
    };
    let in_new = in_index(new);
    if in_new.is_empty() {
        return in_new;
    }
    // One that comes to the top is judged even if the owner has tracked it further down.
    &(&in_new - &in_index(old)) | &(&lfs_config_in_force(new) - &lfs_config_in_force(old))
}

/// The id of the `.lfsconfig` that git-lfs would read from `index`, under each size of id.
pub fn lfs_config_in_force(index: &[u8]) -> LfsConfigIds {
    let records = ID_SIZES.into_iter().flat_map(|id_size| records_in(index, id_size));
    records
        .filter(|record| record.is_entry && record.path == lfs::CONFIG_NAME)
        .map(|record| record.ids.into())
        .collect()
}

/// The path and id of each `.gitattributes` in `index`.
pub fn attributes_in(index: &[u8]) -> BTreeSet<(PathBuf, Vec<u8>)> {
    let records = ID_SIZES.into_iter().flat_map(|id_size| records_in(index, id_size));
    let is_attributes =
        |record: &Record<'_>| record.path.rsplit(|byte| *byte == b'/').next() == Some(b".gitattributes");
    let attributes = records.filter(|record| record.is_entry && is_attributes(record));
    attributes.map(|record| (tidied(&record.path), record.ids.into())).collect()
}

/// Those that the index `new` has, and `old` does not.
pub fn attributes_staged(old: &[u8], new: &[u8]) -> BTreeSet<(PathBuf, Vec<u8>)> {
    let in_new = attributes_in(new);
    if in_new.is_empty() { in_new } else { &in_new - &attributes_in(old) }
}

/// Without `.` and doubled slashes. It keeps a last slash, with which the kernel follows a link of that name.
pub(super) fn tidied(path: &[u8]) -> PathBuf {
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
    let records = records_in(index, ID_SIZES.into_iter().find(is_well_formed)?).into_iter();
    // In a split index, an entry that replaces one of the shared file has no path.
    Some(records.filter(|record| record.is_entry && !record.path.is_empty()).map(|record| record.path))
}

fn records_in(index: &[u8], id_size: usize) -> Vec<Record<'_>> {
    let mut records = Vec::new();
    let Some((mut reader, count)) = Reader::new(index, id_size) else { return records };
    for _ in 0..count {
        let fields = reader.rest.get(..STAT_BYTES + id_size).unwrap_or_default();
        if reader.next_entry().is_err() {
            return records;
        }
        let ids = fields.get(STAT_BYTES..).unwrap_or_default();
        records.push(Record { path: reader.path().into(), fields, ids, is_entry: true });
    }
    let conflicts = reader.resolved_conflicts();
    records.extend(conflicts.map(|conflict| Record {
        path: conflict.path.into(),
        fields: conflict.sides,
        ids: conflict.ids,
        is_entry: false,
    }));
    records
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
