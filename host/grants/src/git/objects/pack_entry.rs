//! The header with which each object in a pack starts.

use std::io;
use std::ops::Range;

use super::delta;
use super::inflate::{Bytes, damaged};
use super::pack_index::PackIndex;

/// An entry's type and size, and the longest way to name its base.
const MAX_HEADER_BYTES: usize = 48;

pub(super) struct Entry {
    pub kind: Kind,
    /// Of the object or the delta, once inflated.
    pub size: u64,
    pub stream: Range<u64>,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// With the name of its type.
    Whole(&'static str),
    /// With the offset of its base.
    Delta(u64),
}

impl Entry {
    /// The entry that starts `place`, and ends in it.
    pub fn read(pack: &dyn Bytes, place: Range<u64>, index: &PackIndex) -> io::Result<Self> {
        parse(&pack.part(place.start, MAX_HEADER_BYTES)?, place, index).ok_or_else(damaged)
    }
}

fn parse(start: &[u8], place: Range<u64>, index: &PackIndex) -> Option<Entry> {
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
        7 => Kind::Delta(index.offset_of(rest.split_off(..index.id_size)?)?),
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
