//! An object in a file of its own: one zlib stream of its type, its size, a NUL and its content.

use std::io;

use super::id::Hasher;
use super::inflate::{Bytes, Inflater, damaged};
use super::tree::{self, LfsConfigIds};

/// Git needs no more for the type and the size.
const MAX_HEADER_BYTES: u64 = 32;

/// Returns the ids that it names `.lfsconfig`, which the caller must judge.
pub fn check_loose_object(file: &dyn Bytes, id: &[u8]) -> io::Result<LfsConfigIds> {
    let keep_if_tree =
        |kind: &str, size| if kind == "tree" { tree::check_size(size).map(|()| true) } else { Ok(false) };
    let mut lfs_configs = LfsConfigIds::new();
    if let Some(content) = read(file, id, keep_if_tree)? {
        tree::check(&content, id.len(), &mut lfs_configs)?;
    }
    Ok(lfs_configs)
}

/// The content of the object, if it is a blob of at most `most_bytes`.
pub fn read_loose_blob(file: &dyn Bytes, id: &[u8], most_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    read(file, id, |kind, size| Ok(kind == "blob" && size <= most_bytes))
}

/// Checks that the object has this `id`. Returns its content, if `is_wanted` says so of its type and size.
fn read(file: &dyn Bytes, id: &[u8], is_wanted: impl Fn(&str, u64) -> io::Result<bool>) -> io::Result<Option<Vec<u8>>> {
    let (mut inflater, mut start) = (Inflater::new(), Vec::new());
    inflater.run(file, 0..file.size(), MAX_HEADER_BYTES, |piece| start.extend(piece))?;
    let (kind, size) = header_in(&start).ok_or_else(damaged)?;
    let mut content = is_wanted(kind, size)?.then(Vec::new);
    let header_bytes = format!("{kind} {size}\0").len();
    let (mut hasher, mut to_skip) = (Hasher::new(id.len(), kind, size), header_bytes);
    inflater.run_exact(file, 0..file.size(), size.saturating_add(header_bytes as u64), |piece| {
        let (header, piece) = piece.split_at(to_skip.min(piece.len()));
        to_skip -= header.len();
        hasher.add(piece);
        if let Some(content) = &mut content {
            content.extend(piece);
        }
    })?;
    hasher.check_is(id)?;
    Ok(content)
}

/// The type and the size, if they are spelt as git spells them.
fn header_in(start: &[u8]) -> Option<(&str, u64)> {
    let end = start.iter().position(|byte| *byte == 0)?;
    let (kind, digits) = std::str::from_utf8(&start[..end]).ok()?.split_once(' ')?;
    let size: u64 = digits.parse().ok()?;
    (["commit", "tree", "blob", "tag"].contains(&kind) && size.to_string() == digits).then_some((kind, size))
}
