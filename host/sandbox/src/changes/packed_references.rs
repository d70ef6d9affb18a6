//! Finds the references that git has packed on the other side of a merge or an undo.
//!
//! A reference is a file, or else a line of `packed-refs`. So a missing file does not show that nobody has changed the reference.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use creel_grants::git::Guarded;

use super::change::ByPath;
use crate::layers::{Kind, View};

/// Those of the `changed` paths that are missing in `view`, and are listed in a `packed-refs` which was written at or after `since`,
/// in nanoseconds since 1970. A `packed-refs` among the `edits` has been compared already.
pub(super) fn packed_by_others<'a>(
    changed: impl Iterator<Item = &'a PathBuf>,
    view: View<'_>,
    edits: &ByPath,
    since: i64,
) -> io::Result<Vec<PathBuf>> {
    let (mut packed, mut names_by_list) = (Vec::new(), HashMap::new());
    for host in changed {
        for repository in host.ancestors().filter(|folder| folder.ends_with("refs")).filter_map(Path::parent) {
            let list = repository.join("packed-refs");
            if !names_by_list.contains_key(&list) {
                let names = if edits.contains_key(&list) { HashSet::new() } else { names_in(view, &list, since)? };
                names_by_list.insert(list.clone(), names);
            }
            let name = host.strip_prefix(repository).unwrap_or(host).as_os_str().as_bytes();
            if names_by_list[&list].contains(name) && view.version(host)?.kind() == Kind::Missing {
                packed.push(host.clone());
            }
        }
    }
    Ok(packed)
}

fn names_in(view: View<'_>, list: &Path, since: i64) -> io::Result<HashSet<Vec<u8>>> {
    let version = view.version(list)?;
    if version.kind() != Kind::File || version.stamp.is_some_and(|stamp| stamp.modified < since) {
        return Ok(HashSet::new());
    }
    let text = version.start(Guarded::PackedReferences.judged_bytes() as u64)?;
    Ok(listed_names(&text).map(Vec::from).collect())
}

/// Each line of `packed-refs` that lists a reference is an id, a space and the name.
pub(super) fn listed_names(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| *byte == b'\n').filter_map(|line| line.splitn(2, |byte| *byte == b' ').nth(1))
}
