//! An object in a file of its own: one zlib stream of its type, its size, a NUL and its content.

use std::io;

use super::blob::Blob;
use super::id::Hasher;
use super::inflate::{Bytes, Inflater, damaged};
use super::tree;
use crate::Permit;

/// Git needs no more for the type and the size.
const MAX_HEADER_BYTES: u64 = 32;

pub fn check_loose_object(permit: &Permit, file: &dyn Bytes, id: &[u8]) -> io::Result<()> {
    let (mut inflater, mut start) = (Inflater::new(), Vec::new());
    inflater.run(file, 0..file.size(), MAX_HEADER_BYTES, |piece| start.extend(piece))?;
    let (kind, size) = header_in(&start).ok_or_else(damaged)?;
    let is_tree = kind == "tree";
    if is_tree {
        tree::check_size(size)?;
    }
    let header_bytes = format!("{kind} {size}\0").len();
    let (mut hasher, mut content, mut to_skip) = (Hasher::new(id.len(), kind, size), Vec::new(), header_bytes);
    let mut blob = Blob::default();
    inflater.run_exact(file, 0..file.size(), size.saturating_add(header_bytes as u64), |piece| {
        let (header, piece) = piece.split_at(to_skip.min(piece.len()));
        to_skip -= header.len();
        hasher.add(piece);
        if is_tree {
            content.extend(piece);
        } else if kind == "blob" {
            blob.add(piece);
        }
    })?;
    blob.check(permit)?;
    tree::check(&content, id.len())?;
    hasher.check_is(id)
}

/// The type and the size, if they are spelt as git spells them.
fn header_in(start: &[u8]) -> Option<(&str, u64)> {
    let end = start.iter().position(|byte| *byte == 0)?;
    let (kind, digits) = std::str::from_utf8(&start[..end]).ok()?.split_once(' ')?;
    let size: u64 = digits.parse().ok()?;
    (["commit", "tree", "blob", "tag"].contains(&kind) && size.to_string() == digits).then_some((kind, size))
}
