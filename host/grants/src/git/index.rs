//! The verdict on an index. Git checks a path when it adds it, and trusts it from then on.
//!
//! With `../x` or `.git/hooks/x` in a forged index, `git checkout .` would write that file, and `git status` would
//! run in that folder if the entry calls it a submodule. So an index must spell out every path that git will use.
//!
//! An index does not say whether its ids are SHA-1 or SHA-256, and a program can change the config that does. So it is read with both
//! sizes of id. The wrong size yields garbage, which is refused only where git could act on it.

use creel_core::path::fold;

use super::index_reader::{ID_SIZES, ReadError, Reader};
use super::lfs;
use super::verdict::{Verdict, shown};
use crate::Permit;

/// The mode of an entry that stands for all the paths in a tree.
const SPARSE_FOLDER: u32 = 0o040_000;
/// The cache of trees, and the conflicts that have been resolved.
const KNOWN_EXTENSIONS: [&[u8; 4]; 2] = [b"TREE", b"REUC"];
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
    let mut is_well_formed = false;
    for id_size in ID_SIZES {
        // Git looks for this extension from the end. Its threads then start at offsets that the file chooses.
        let last_extension = index.len().checked_sub(12 + 2 * id_size).and_then(|start| index.get(start..));
        if last_extension.is_some_and(|bytes| bytes.starts_with(b"EOIE\0\0\0")) {
            check_is_not_refused(b"EOIE")?;
        }
        is_well_formed |= check_reading(permit, index, id_size)?;
    }
    if is_well_formed { Ok(()) } else { Err("it is not a git index of version 2, 3 or 4".into()) }
}

/// Judges what git would find with one size of id. Says whether git could have written the index so.
fn check_reading(permit: &Permit, index: &[u8], id_size: usize) -> Result<bool, String> {
    let Some((mut reader, count)) = Reader::new(index, id_size) else { return Ok(false) };
    let stray = |path: &[u8]| format!("it names {}, which is outside the work tree or in a .git", shown(path));
    let (mut objection, mut absolute_path) = (None, None);
    for _ in 0..count {
        match reader.next_entry() {
            Ok(()) => {}
            Err(ReadError::Fatal) => return Ok(false),
            Err(ReadError::PastTheEnd) => return objection.map_or(Ok(false), Err),
            Err(ReadError::TooLong) => return Err("its paths are too many or too long to judge".into()),
        }
        let path = reader.path();
        if has_stray_name(path) || is_in_a_known_folder(permit, path) {
            objection.get_or_insert_with(|| stray(path));
        } else if has_folder_named_like_lfs_config(path) {
            objection
                .get_or_insert_with(|| format!("it names {}, and no folder may be called .lfsconfig", shown(path)));
        } else if reader.mode == SPARSE_FOLDER {
            objection = objection.or(check_is_not_refused(b"sdir").err());
        } else if path.starts_with(b"/") {
            absolute_path.get_or_insert_with(|| stray(path));
        }
    }
    for conflict in reader.resolved_conflicts() {
        if has_stray_name(conflict.path) || is_in_a_known_folder(permit, conflict.path) {
            return Err(stray(conflict.path));
        } else if !conflict.has_plain_modes || has_folder_named_like_lfs_config(conflict.path) {
            return Err("git could not have written its list of resolved conflicts".into());
        }
    }
    // Under the wrong size of id a path starts anywhere, and now and then at a slash. So where the reading is not
    // well formed, an absolute path counts only in a known folder.
    if let Some(objection) = objection.or(absolute_path.filter(|_| reader.is_well_formed)) {
        return Err(objection);
    }
    for (name, _) in reader.extensions() {
        check_is_not_refused(name)?;
        // The wrong size of id makes names up, even out of a checksum, so an unknown one counts only if it looks real.
        if reader.is_well_formed && name.iter().all(u8::is_ascii_alphabetic) && !KNOWN_EXTENSIONS.contains(&name) {
            return Err(format!("an index with the extension {} cannot be judged", shown(name)));
        }
    }
    Ok(reader.is_well_formed)
}

fn check_is_not_refused(extension: &[u8; 4]) -> Verdict {
    let Some((_, setting)) = REFUSED_EXTENSIONS.iter().find(|(name, _)| *name == extension) else { return Ok(()) };
    Err(format!(
        "an index with the extension {} cannot be judged; have git write it with `-c {setting}`",
        shown(extension)
    ))
}

fn has_stray_name(path: &[u8]) -> bool {
    path.split(|byte| *byte == b'/').any(|name| match name {
        b".." => true,
        _ if name.is_ascii() => name.eq_ignore_ascii_case(b".git"),
        _ => std::str::from_utf8(name).is_ok_and(|name| fold(name) == ".git"),
    })
}

/// The cache of trees could give such a folder the id of a blob, which git-lfs would read as its config after the owner's commit.
fn has_folder_named_like_lfs_config(path: &[u8]) -> bool {
    path.rsplit(|byte| *byte == b'/').skip(1).any(|name| name == lfs::CONFIG_NAME)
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
