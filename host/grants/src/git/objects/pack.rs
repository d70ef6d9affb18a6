//! A pack, in which an object may be stored as a delta of another.
//!
//! Git starts to read wherever the index says, so the two are judged together. All objects must be whole, not only the trees: where git
//! cannot read a delta's base, it takes an object of that id from elsewhere, and that could be a tree.

use std::io;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::delta;
use super::id::{Hasher, check_id};
use super::inflate::{Bytes, Inflater, damaged, refuse};
use super::pack_entry::{Entry, Kind};
use super::pack_index::PackIndex;
use super::pairing::belong_together;
use super::tree::{self, LfsConfigIds};
use crate::git::index_reader::ID_SIZES;

/// For the objects and the delta that are held at once. By default git makes no delta of a file over 512 MiB.
const MAX_HELD_BYTES: u64 = 1280 << 20;
/// Only one verdict in the process may hold more than this, since a pack of a few bytes can ask for all of it.
const FREELY_HELD_BYTES: u64 = 64 << 20;
static HOLDING_MUCH: Mutex<()> = Mutex::new(());

#[derive(Default)]
struct Object {
    kind: &'static str,
    content: Vec<u8>,
    /// What its bases hold, as far as other deltas still need them.
    bytes_held_before: u64,
}

/// Git does not use two files that are no pair, so those pass. Returns the ids that the trees name `.lfsconfig`, which the caller must
/// judge.
pub fn check_pack(pack: &dyn Bytes, index: &dyn Bytes) -> io::Result<LfsConfigIds> {
    let mut lfs_configs = LfsConfigIds::new();
    for id_size in ID_SIZES {
        if belong_together(pack, index, id_size)? {
            check_objects(pack, &PackIndex::read(index, id_size)?, &mut lfs_configs)?;
        }
    }
    Ok(lfs_configs)
}

fn check_objects(pack: &dyn Bytes, index: &PackIndex, lfs_configs: &mut LfsConfigIds) -> io::Result<()> {
    let id_size = index.id_size;
    let mut listed: Vec<(u64, usize)> = index.offsets.iter().copied().zip(0..).collect();
    listed.sort_unstable();
    let starts: Vec<u64> = listed.iter().map(|(start, _)| *start).collect();
    let ends = starts.iter().skip(1).copied().chain([pack.size() - id_size as u64]);
    let mut entries = Vec::new();
    for ((start, number), end) in listed.into_iter().zip(ends) {
        entries.push((index.id(number), Entry::read(pack, start..end, index)?));
    }

    // Both hold positions in `entries`.
    let mut deltas_of = vec![Vec::new(); entries.len()];
    let mut pending = Vec::new();
    let no_base = Rc::new(Object::default());
    for (position, (_, entry)) in entries.iter().enumerate().rev() {
        match entry.kind {
            Kind::Delta(base) => deltas_of[starts.binary_search(&base).map_err(|_| damaged())?].push(position),
            Kind::Whole(_) => pending.push((position, no_base.clone())),
        }
    }
    let (mut inflater, mut room, mut unjudged) = (Inflater::new(), Room::default(), entries.len());
    while let Some((position, base)) = pending.pop() {
        let (id, entry) = &entries[position];
        let object = match entry.kind {
            Kind::Whole(kind) if kind != "tree" && deltas_of[position].is_empty() => {
                let mut hasher = Hasher::new(id_size, kind, entry.size);
                inflater.run_exact(pack, entry.stream.clone(), entry.size, |piece| hasher.add(piece))?;
                hasher.check_is(id)?;
                no_base.clone()
            }
            _ => {
                let object = unpack(pack, entry, base, &mut inflater, &mut room)?;
                if object.kind == "tree" {
                    tree::check(&object.content, id_size, lfs_configs)?;
                }
                check_id(id, object.kind, &object.content)?;
                Rc::new(object)
            }
        };
        pending.extend(deltas_of[position].iter().map(|delta| (*delta, object.clone())));
        unjudged -= 1;
    }
    // What is left are deltas in a circle.
    if unjudged == 0 { Ok(()) } else { Err(damaged()) }
}

/// Puts the object together.
fn unpack(
    pack: &dyn Bytes,
    entry: &Entry,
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
