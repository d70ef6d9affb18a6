//! A pack, in which an object may be stored as a delta of another.
//!
//! Git starts to read wherever the index says, so the two are judged together. All objects must be whole, not only the trees: where git
//! cannot read a delta's base, it takes an object of that id from elsewhere, and that could be a tree.

use std::io;
use std::ops::Range;
use std::rc::Rc;

use super::delta::{self, Step};
use super::inflate::{Bytes, Inflater, damaged, refuse};
use super::pack_index::{PackIndex, belong_together};
use super::tree;
use crate::git::index_reader::ID_SIZES;

/// An entry's type and size, and the longest way to name its base.
const MAX_HEADER_BYTES: usize = 48;
/// By default git makes no delta of a file over 512 MiB, and keeps none that is over half of its file.
const MAX_DELTA_BYTES: u64 = 256 << 20;
/// For the trees of one chain of deltas, which may all be held at once.
const MAX_BYTES_OF_A_CHAIN: u64 = 512 << 20;

struct Entry {
    kind: Kind,
    /// Of the object or the delta, once inflated.
    size: u64,
    stream: Range<u64>,
}

#[derive(Clone, Copy)]
enum Kind {
    Tree,
    /// A commit, a file or a tag.
    Other,
    /// With the offset of its base.
    Delta(u64),
}

/// What the deltas of an object need of it.
#[derive(Default)]
struct Base {
    size: u64,
    /// Its content, if it is a tree.
    tree: Option<Vec<u8>>,
    bytes_of_chain: u64,
}

/// Either file may be unfinished. Git does not use the pack then.
pub fn check_pack(pack: &dyn Bytes, index: &dyn Bytes) -> io::Result<()> {
    for id_size in ID_SIZES {
        if belong_together(pack, index, id_size)? {
            check_objects(pack, &PackIndex::read(index, id_size)?, id_size)?;
        }
    }
    Ok(())
}

fn check_objects(pack: &dyn Bytes, index: &PackIndex, id_size: usize) -> io::Result<()> {
    let mut starts = index.offsets.clone();
    starts.sort_unstable();
    let ends = starts.iter().skip(1).copied().chain([pack.size() - id_size as u64]);
    let read_entry = |place: Range<u64>| {
        entry_at(&pack.part(place.start, MAX_HEADER_BYTES)?, place, index, id_size).ok_or_else(damaged)
    };
    let entries =
        starts.iter().zip(ends).map(|(start, end)| read_entry(*start..end)).collect::<io::Result<Vec<Entry>>>()?;

    // Both hold positions in `entries`.
    let mut deltas_of = vec![Vec::new(); entries.len()];
    let mut pending = Vec::new();
    let no_base = Rc::new(Base::default());
    for (position, entry) in entries.iter().enumerate().rev() {
        match entry.kind {
            Kind::Delta(base) => deltas_of[starts.binary_search(&base).map_err(|_| damaged())?].push(position),
            Kind::Tree | Kind::Other => pending.push((position, no_base.clone())),
        }
    }
    let (mut inflater, mut unjudged) = (Inflater::new(), entries.len());
    while let Some((position, base)) = pending.pop() {
        let object = Rc::new(unpack(pack, &entries[position], &base, &mut inflater)?);
        object.tree.as_ref().map_or(Ok(()), |content| tree::check(content, id_size))?;
        pending.extend(deltas_of[position].iter().map(|delta| (*delta, object.clone())));
        unjudged -= 1;
    }
    // What is left are deltas in a circle.
    if unjudged == 0 { Ok(()) } else { Err(damaged()) }
}

/// The entry that lies at `place`, and starts with `start`.
fn entry_at(start: &[u8], place: Range<u64>, index: &PackIndex, id_size: usize) -> Option<Entry> {
    let mut rest = start;
    // The first byte holds a bit for more to come, three for the type, and the lowest four of the size.
    let first = *rest.split_off_first()?;
    let higher_bits = if first < 0x80 { 0 } else { delta::take_size(&mut rest)? };
    let kind = match (first >> 4) & 0x07 {
        2 => Kind::Tree,
        1 | 3 | 4 => Kind::Other,
        6 => Kind::Delta(place.start.checked_sub(take_distance(&mut rest)?)?),
        7 => Kind::Delta(index.offset_of(rest.split_off(..id_size)?)?),
        _ => return None,
    };
    let stream = place.start + (start.len() - rest.len()) as u64..place.end;
    Some(Entry { kind, size: (higher_bits << 4) | u64::from(first & 0x0f), stream })
}

/// Seven bits to a byte, the highest first, with one added for each further byte.
fn take_distance(bytes: &mut &[u8]) -> Option<u64> {
    let mut distance: u64 = 0;
    loop {
        let byte = *bytes.split_off_first()?;
        distance += u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(distance);
        }
        distance = distance.checked_add(1)?.checked_mul(128)?;
    }
}

/// Only trees are put together. Of all else, it is enough to know that git could.
fn unpack(pack: &dyn Bytes, entry: &Entry, base: &Base, inflater: &mut Inflater) -> io::Result<Base> {
    let mut inflated = Vec::new();
    match entry.kind {
        Kind::Other => {
            inflater.run_exact(pack, entry.stream.clone(), entry.size, |_| ())?;
            return Ok(Base { size: entry.size, ..Base::default() });
        }
        Kind::Tree => tree::check_size(entry.size)?,
        Kind::Delta(_) if entry.size > MAX_DELTA_BYTES => return Err(damaged()),
        Kind::Delta(_) => {}
    }
    inflater.run_exact(pack, entry.stream.clone(), entry.size, |piece| inflated.extend(piece))?;
    match entry.kind {
        Kind::Delta(_) => apply(&inflated, base),
        _ => Ok(Base { size: entry.size, tree: Some(inflated), bytes_of_chain: entry.size }),
    }
}

fn apply(delta: &[u8], base: &Base) -> io::Result<Base> {
    let size = delta::result_size(delta).ok_or_else(damaged)?;
    let Some(old_tree) = &base.tree else {
        delta::replay(delta, base.size, |_| ()).ok_or_else(damaged)?;
        return Ok(Base { size, ..Base::default() });
    };
    tree::check_size(size)?;
    let bytes_of_chain = base.bytes_of_chain + size;
    if bytes_of_chain > MAX_BYTES_OF_A_CHAIN {
        return Err(refuse("its chains of deltas are too long to judge; have git write it with a lower pack.depth"));
    }
    let mut new_tree = Vec::with_capacity(size as usize);
    let add = |step| match step {
        Step::Copy(part) => new_tree.extend(&old_tree[part]),
        Step::Insert(bytes) => new_tree.extend(bytes),
    };
    delta::replay(delta, base.size, add).ok_or_else(damaged)?;
    Ok(Base { size, tree: Some(new_tree), bytes_of_chain })
}
