//! A pack, in which an object may be stored as a delta of another.
//!
//! Git starts to read wherever the index says, so the two are judged together. All objects must be whole, not only the trees: where git
//! cannot read a delta's base, it takes an object of that id from elsewhere, and that could be a tree.

use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::blob::{self, Blob};
use super::delta;
use super::id::Hasher;
use super::inflate::{Bytes, Inflater, damaged, refuse};
use super::pack_index::{PackIndex, belong_together};
use super::tree;
use crate::Permit;
use crate::git::index_reader::ID_SIZES;

/// An entry's type and size, and the longest way to name its base.
const MAX_HEADER_BYTES: usize = 48;
/// For the objects and the delta that are held at once. By default git makes no delta of a file over 512 MiB.
const MAX_HELD_BYTES: u64 = 1280 << 20;
/// Only one verdict in the process may hold more than this, since a pack of a few bytes can ask for all of it.
const FREELY_HELD_BYTES: u64 = 64 << 20;
static HOLDING_MUCH: Mutex<()> = Mutex::new(());

struct Entry<'a> {
    id: &'a [u8],
    kind: Kind,
    /// Of the object or the delta, once inflated.
    size: u64,
    stream: Range<u64>,
}

#[derive(Clone, Copy)]
enum Kind {
    /// With the name of its type.
    Whole(&'static str),
    /// With the offset of its base.
    Delta(u64),
}

#[derive(Default)]
struct Object {
    kind: &'static str,
    content: Vec<u8>,
    /// What its bases hold, as far as other deltas still need them.
    bytes_held_before: u64,
}

/// Either file may be unfinished. Git does not use the pack then.
pub fn check_pack(permit: &Permit, pack: &dyn Bytes, index: &dyn Bytes) -> io::Result<()> {
    for id_size in ID_SIZES {
        if belong_together(pack, index, id_size)? {
            check_objects(permit, pack, &PackIndex::read(index, id_size)?, id_size)?;
        }
    }
    Ok(())
}

fn check_objects(permit: &Permit, pack: &dyn Bytes, index: &PackIndex, id_size: usize) -> io::Result<()> {
    let mut listed: Vec<(u64, usize)> = index.offsets.iter().copied().zip(0..).collect();
    listed.sort_unstable();
    let starts: Vec<u64> = listed.iter().map(|(start, _)| *start).collect();
    let ends = starts.iter().skip(1).copied().chain([pack.size() - id_size as u64]);
    let mut entries = Vec::new();
    for ((start, number), end) in listed.into_iter().zip(ends) {
        let header = pack.part(start, MAX_HEADER_BYTES)?;
        entries.push(entry_at(&header, start..end, index.id(number), index).ok_or_else(damaged)?);
    }

    // Both hold positions in `entries`.
    let mut deltas_of = vec![Vec::new(); entries.len()];
    let mut pending = Vec::new();
    let no_base = Rc::new(Object::default());
    for (position, entry) in entries.iter().enumerate().rev() {
        match entry.kind {
            Kind::Delta(base) => deltas_of[starts.binary_search(&base).map_err(|_| damaged())?].push(position),
            Kind::Whole(_) => pending.push((position, no_base.clone())),
        }
    }
    let (mut inflater, mut room, mut unjudged) = (Inflater::new(), Room::default(), entries.len());
    while let Some((position, base)) = pending.pop() {
        let entry = &entries[position];
        let object = match entry.kind {
            Kind::Whole(kind) if kind != "tree" && deltas_of[position].is_empty() => {
                let (mut hasher, mut blob) = (Hasher::new(id_size, kind, entry.size), Blob::default());
                inflater.run_exact(pack, entry.stream.clone(), entry.size, |piece| {
                    hasher.add(piece);
                    if kind == "blob" {
                        blob.add(piece);
                    }
                })?;
                blob.check(permit)?;
                hasher.check_is(entry.id)?;
                no_base.clone()
            }
            _ => Rc::new(unpack(permit, pack, entry, base, &mut inflater, &mut room)?),
        };
        pending.extend(deltas_of[position].iter().map(|delta| (*delta, object.clone())));
        unjudged -= 1;
    }
    // What is left are deltas in a circle.
    if unjudged == 0 { Ok(()) } else { Err(damaged()) }
}

/// The entry that lies at `place`, and starts with `start`.
fn entry_at<'a>(start: &[u8], place: Range<u64>, id: &'a [u8], index: &PackIndex) -> Option<Entry<'a>> {
    let mut rest = start;
    // The first byte holds a bit for more to come, three for the type, and the lowest four of the size.
    let first = *rest.split_off_first()?;
    let higher_bits = if first < 0x80 { 0 } else { delta::take_size(&mut rest)? };
    let kind = match (first >> 4) & 0x07 {
        1 => Kind::Whole("commit"),
        2 => Kind::Whole("tree"),
        3 => Kind::Whole("blob"),
        4 => Kind::Whole("tag"),
        6 => Kind::Delta(place.start.checked_sub(take_distance(&mut rest)?)?),
        7 => Kind::Delta(index.offset_of(rest.split_off(..id.len())?)?),
        _ => return None,
    };
    let stream = place.start + (start.len() - rest.len()) as u64..place.end;
    Some(Entry { id, kind, size: (higher_bits << 4) | u64::from(first & 0x0f), stream })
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

/// Puts the object together, and judges it.
fn unpack(
    permit: &Permit,
    pack: &dyn Bytes,
    entry: &Entry<'_>,
    base: Rc<Object>,
    inflater: &mut Inflater,
    room: &mut Room,
) -> io::Result<Object> {
    let base_bytes = base.content.len() as u64;
    let held = base.bytes_held_before + base_bytes + entry.size;
    room.grow_to(held)?;
    let mut inflated = Vec::new();
    inflater.run_exact(pack, entry.stream.clone(), entry.size, |piece| inflated.extend(piece))?;
    let (kind, content) = match entry.kind {
        Kind::Whole(kind) => (kind, inflated),
        Kind::Delta(_) => {
            let size = delta::result_size(&inflated).ok_or_else(damaged)?;
            room.grow_to(held + size)?;
            (base.kind, delta::apply(&inflated, &base.content).ok_or_else(damaged)?)
        }
    };
    match kind {
        "tree" => tree::check(&content, entry.id.len())?,
        "blob" => blob::check(permit, &content)?,
        _ => {}
    }
    let mut hasher = Hasher::new(entry.id.len(), kind, content.len() as u64);
    hasher.add(&content);
    hasher.check_is(entry.id)?;
    let is_base_still_needed = Rc::strong_count(&base) > 1;
    Ok(Object {
        kind,
        content,
        bytes_held_before: base.bytes_held_before + if is_base_still_needed { base_bytes } else { 0 },
    })
}

/// The memory of one verdict.
#[derive(Default)]
struct Room(Option<MutexGuard<'static, ()>>);

impl Room {
    fn grow_to(&mut self, bytes: u64) -> io::Result<()> {
        if bytes > MAX_HELD_BYTES {
            return Err(refuse(
                "its deltas are too large to judge; have git write it with a lower core.bigFileThreshold",
            ));
        }
        if bytes > FREELY_HELD_BYTES && self.0.is_none() {
            self.0 = Some(HOLDING_MUCH.lock().unwrap_or_else(PoisonError::into_inner));
        }
        Ok(())
    }
}
