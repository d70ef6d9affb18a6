//! The paths in an index. Git checks a path when it adds it, and trusts it from then on.
//!
//! With `../x` or `.git/hooks/x` in a forged index, `git checkout .` would write that file, and `git status` would
//! run in that folder if the entry calls it a submodule. So an index must spell out every path that git will use.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use creel_core::path::fold;

use super::index_reader::{Reader, Stop};
use super::verdict::{Verdict, shown};
use crate::Permit;

/// SHA-1 and SHA-256. The config says which one a repository has, and a program can change that.
const ID_SIZES: [usize; 2] = [20, 32];
/// The mode of an entry that stands for all the paths in a tree.
const SPARSE_FOLDER: u32 = 0o040_000;
/// The cache of trees, and the conflicts that have been resolved. Git opens no file because of either.
const HARMLESS_EXTENSIONS: [&[u8; 4]; 2] = [b"TREE", b"REUC"];
/// Git's other extensions, each with the setting that does without it.
const REFUSED_EXTENSIONS: [(&[u8; 4], &str); 6] = [
    (b"UNTR", "core.untrackedCache=false"),
    (b"FSMN", "core.fsmonitor=false"),
    (b"link", "core.splitIndex=false"),
    (b"sdir", "index.sparse=false"),
    (b"IEOT", "index.threads=1"),
    (b"EOIE", "index.threads=1"),
];
const SYSTEM_FOLDERS: &str = "bin boot dev etc home lib lib64 media mnt opt proc root run sbin srv sys tmp usr var";

pub(super) fn check(permit: &Permit, index: &[u8]) -> Verdict {
    let mut is_sound = false;
    for id_size in ID_SIZES {
        // Git looks for this extension from the end. Its threads then start at offsets that the file chooses.
        let last_extension = index.len().checked_sub(12 + 2 * id_size).and_then(|start| index.get(start..));
        if last_extension.is_some_and(|bytes| bytes.starts_with(b"EOIE\0\0\0")) {
            check_extension(b"EOIE", true)?;
        }
        is_sound |= check_reading(permit, index, id_size)?;
    }
    if is_sound { Ok(()) } else { Err("it is not a git index of version 2, 3 or 4".into()) }
}

/// The paths that git could find in the index `new`, and not in `old`.
pub fn paths_gained(old: &[u8], new: &[u8]) -> Vec<PathBuf> {
    let mut gained = Vec::new();
    for id_size in ID_SIZES {
        let known: HashSet<Vec<u8>> = paths_in(old, id_size).collect();
        for path in paths_in(new, id_size).filter(|path| !known.contains(path)) {
            let parts = Path::new(OsStr::from_bytes(&path)).components();
            gained.push(parts.filter(|part| *part != Component::CurDir).collect());
        }
    }
    gained
}

/// The paths in an index, or `None` if git could not have written it.
pub fn tracked_paths(index: &[u8]) -> Option<impl Iterator<Item = Vec<u8>>> {
    let is_sound = |id_size: &usize| {
        Reader::new(index, *id_size)
            .is_some_and(|(mut reader, count)| (0..count).all(|_| reader.next_staged().is_some()))
    };
    // In a split index, an entry that replaces one of the shared file has no path.
    Some(paths_in(index, ID_SIZES.into_iter().find(is_sound)?).filter(|path| !path.is_empty()))
}

fn paths_in(index: &[u8], id_size: usize) -> impl Iterator<Item = Vec<u8>> {
    Reader::new(index, id_size).into_iter().flat_map(|(mut reader, count)| {
        (0..count).map_while(move |_| reader.next_entry().ok().map(|()| reader.path().to_vec()))
    })
}

/// Whether two indexes stage the same. Their caches of times and trees may differ.
pub fn have_same_entries(one: &[u8], other: &[u8]) -> bool {
    let agree = |id_size| staged(one, id_size).is_some_and(|entries| Some(entries) == staged(other, id_size));
    ID_SIZES.into_iter().any(agree)
}

/// `None` if the index is not sound, or is split.
fn staged(index: &[u8], id_size: usize) -> Option<Vec<Vec<u8>>> {
    let (mut reader, count) = Reader::new(index, id_size)?;
    let entries = (0..count).map(|_| reader.next_staged()).collect();
    if reader.rest.starts_with(b"link") { None } else { entries }
}

/// Judges what git would find with one size of id. Says whether git could have written the index so.
fn check_reading(permit: &Permit, index: &[u8], id_size: usize) -> Result<bool, String> {
    let Some((mut reader, count)) = Reader::new(index, id_size) else { return Ok(false) };
    let stray = |path: &[u8]| format!("it names {}, which is outside the work tree or in a .git", shown(path));
    let (mut objection, mut absolute_path) = (None, None);
    for _ in 0..count {
        match reader.next_entry() {
            Ok(()) => {}
            Err(Stop::Fatal) => return Ok(false),
            Err(Stop::PastTheEnd) => return objection.map_or(Ok(false), Err),
            Err(Stop::TooLong) => return Err("its paths are too many or too long to judge".into()),
        }
        let path = reader.path();
        if has_stray_name(path) || is_in_a_known_folder(permit, path) {
            objection.get_or_insert_with(|| stray(path));
        } else if reader.mode == SPARSE_FOLDER {
            objection = objection.or(check_extension(b"sdir", true).err());
        } else if path.starts_with(b"/") {
            absolute_path.get_or_insert_with(|| stray(path));
        }
    }
    // Under the wrong size of id a path starts anywhere, and now and then at a slash. So where the reading is not
    // sound, an absolute path counts only in a known folder.
    if let Some(objection) = objection.or(absolute_path.filter(|_| reader.is_sound)) {
        return Err(objection);
    }
    reader.extensions().try_for_each(|name| check_extension(name, reader.is_sound))?;
    Ok(reader.is_sound)
}

/// The wrong size of id makes names up, even out of a checksum. Of such names, only those count that git knows.
fn check_extension(name: &[u8; 4], is_sound: bool) -> Verdict {
    match REFUSED_EXTENSIONS.iter().find(|(refused, _)| *refused == name) {
        Some((_, setting)) => Err(format!(
            "an index with the extension {} cannot be judged; have git write it with `-c {setting}`",
            shown(name)
        )),
        None if is_sound && name.iter().all(u8::is_ascii_alphabetic) && !HARMLESS_EXTENSIONS.contains(&name) => {
            Err(format!("an index with the extension {} cannot be judged", shown(name)))
        }
        None => Ok(()),
    }
}

fn has_stray_name(path: &[u8]) -> bool {
    path.split(|byte| *byte == b'/').any(|name| match name {
        b".." => true,
        _ if name.is_ascii() => name.eq_ignore_ascii_case(b".git"),
        _ => std::str::from_utf8(name).is_ok_and(|name| fold(name) == ".git"),
    })
}

/// Whether `path` is absolute, and starts with a folder in which a file would matter.
fn is_in_a_known_folder(permit: &Permit, path: &[u8]) -> bool {
    let Some(rest) = path.strip_prefix(b"/") else { return false };
    let Some(top) = rest.split(|byte| *byte == b'/').find(|name| !matches!(name, [] | [b'.'])) else { return false };
    let places = permit.mounts.iter().flat_map(|mount| [&mount.host, &mount.spelt]);
    let mut own = places.filter_map(|place| place.iter().nth(1));
    own.any(|name| name.as_encoded_bytes().eq_ignore_ascii_case(top))
        || SYSTEM_FOLDERS.split(' ').any(|name| name.as_bytes().eq_ignore_ascii_case(top))
}
