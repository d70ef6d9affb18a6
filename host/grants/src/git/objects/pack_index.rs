//! A pack's `.idx`, in version 2. It lists the ids of the pack's objects in order, and where each starts.

use std::io;

use super::inflate::{Bytes, damaged, refuse};

const SIGNATURE: &[u8] = b"\xfftOc\0\0\0\x02";
/// The signature, and for each first byte of an id, how many ids start with that or less.
const HEADER_BYTES: usize = SIGNATURE.len() + 256 * 4;
/// That is room for nine million objects.
const MAX_INDEX_BYTES: usize = 256 << 20;
/// With this bit, an offset is a position in the table of large offsets.
const IS_LARGE: u32 = 1 << 31;

pub(super) struct PackIndex {
    bytes: Vec<u8>,
    pub id_size: usize,
    /// By the position of each object's id.
    pub offsets: Vec<u64>,
}

pub fn check_index_size(bytes: u64) -> io::Result<()> {
    if bytes > MAX_INDEX_BYTES as u64 {
        return Err(refuse(
            "its pack holds too many objects to judge; have git write smaller ones with pack.packSizeLimit",
        ));
    }
    Ok(())
}

/// Whether the pack's `index` has `id`. `None` if it is no index of version 2.
pub fn index_lists(index: &[u8], id: &[u8]) -> Option<bool> {
    let (header, ids) = index.split_at_checked(HEADER_BYTES).filter(|_| index.starts_with(SIGNATURE))?;
    // The ids are sorted. For each first byte, the header counts the ids that start with it or a lower one.
    let counts = header[SIGNATURE.len()..].as_chunks().0;
    let end_of_group = |first_byte: usize| u32::from_be_bytes(counts[first_byte]) as usize * id.len();
    let first_byte = usize::from(*id.first()?);
    let group = ids.get(first_byte.checked_sub(1).map_or(0, end_of_group)..end_of_group(first_byte))?;
    Some(group.chunks(id.len()).any(|listed| listed == id))
}

impl PackIndex {
    pub fn read(file: &dyn Bytes, id_size: usize) -> io::Result<Self> {
        check_index_size(file.size())?;
        let bytes = file.part(0, MAX_INDEX_BYTES)?;
        let offsets = offsets_in(&bytes, id_size).ok_or_else(damaged)?;
        let index = Self { bytes, id_size, offsets };
        // Git searches by halves, and could otherwise find another object than `offset_of` does.
        let is_sorted = (1..index.offsets.len()).all(|position| index.id(position - 1) < index.id(position));
        if is_sorted { Ok(index) } else { Err(damaged()) }
    }

    pub fn offset_of(&self, id: &[u8]) -> Option<u64> {
        let (mut low, mut high) = (0, self.offsets.len());
        while low < high {
            let middle = low.midpoint(high);
            match self.id(middle).cmp(id) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Greater => high = middle,
                std::cmp::Ordering::Equal => return Some(self.offsets[middle]),
            }
        }
        None
    }

    pub fn id(&self, position: usize) -> &[u8] {
        &self.bytes[HEADER_BYTES + position * self.id_size..][..self.id_size]
    }
}

/// After the header come the ids, a checksum of four bytes for each object, the offsets, and the large offsets.
fn offsets_in(index: &[u8], id_size: usize) -> Option<Vec<u64>> {
    let (header, rest) = index.split_at_checked(HEADER_BYTES).filter(|_| index.starts_with(SIGNATURE))?;
    let count = u32::from_be_bytes(*header.last_chunk()?) as usize;
    let (offsets, large) = rest.get(count * (id_size + 4)..)?.split_at_checked(count * 4)?;
    let offset = |stored: &[u8; 4]| match u32::from_be_bytes(*stored) {
        small if small & IS_LARGE == 0 => Some(small.into()),
        position => large.as_chunks().0.get((position & !IS_LARGE) as usize).copied().map(u64::from_be_bytes),
    };
    offsets.as_chunks().0.iter().map(offset).collect()
}
