//! An object in a file of its own: one zlib stream of its type, its size, a NUL and its content.

use std::io;

use super::id::Hasher;
use super::inflate::{Bytes, End, Inflater, damaged};
use super::tree::{self, MAX_TREE_BYTES};

const TREE: &[u8] = b"tree ";
/// A stream can start with any amount of padding, but in one of git's the type is near the start.
const TYPE_WITHIN_BYTES: u64 = 1024;

/// `file` may be unfinished, since a copy writes it in pieces.
pub fn check_loose_object(file: &dyn Bytes, id: &[u8]) -> io::Result<()> {
    let (mut inflater, mut object) = (Inflater::new(), Vec::new());
    let start = 0..file.size().min(TYPE_WITHIN_BYTES);
    inflater.run(file, start, TREE.len() as u64, |piece| object.extend(piece))?;
    if object.len() < TREE.len() && file.size() > TYPE_WITHIN_BYTES {
        return Err(damaged());
    }
    if !object.starts_with(TREE) {
        return Ok(());
    }
    object.clear();
    tree::check_size(file.size())?;
    let end = inflater.run(file, 0..file.size(), MAX_TREE_BYTES, |piece| object.extend(piece))?;
    tree::check_size(object.len() as u64)?;
    let content = object.splitn(2, |byte| *byte == 0).nth(1).unwrap_or_default();
    tree::check(content, id.len())?;
    if end == End::OfInput {
        return Ok(());
    }
    // Git would take what is missing of a longer tree from its own memory.
    if !object.starts_with(format!("tree {}\0", content.len()).as_bytes()) {
        return Err(damaged());
    }
    let mut hasher = Hasher::new(id.len(), "tree", content.len() as u64);
    hasher.add(content);
    hasher.check_is(id)
}
