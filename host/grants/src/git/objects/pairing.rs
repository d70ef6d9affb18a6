//! Binds an index to one pack.
//!
//! A git outside the sandbox moves packs and indexes into place unseen, and so could complete a pair of which a program has made one
//! half. Git pairs them by the pack's checksum. So a program's pack must have its true checksum, and its index is accepted only beside
//! its pack. Then no index can meet any other pack than the one that it was judged with.

use std::io;

use super::id::Hasher;
use super::inflate::{Bytes, refuse};
use crate::git::index_reader::ID_SIZES;

const PIECE_BYTES: usize = 1 << 20;

pub fn check_checksum(pack: &dyn Bytes) -> io::Result<()> {
    for id_size in ID_SIZES {
        let Some(end) = pack.size().checked_sub(id_size as u64) else { continue };
        let mut hasher = Hasher::plain(id_size);
        for start in (0..end).step_by(PIECE_BYTES) {
            hasher.add(&pack.part(start, (end - start).min(PIECE_BYTES as u64) as usize)?);
        }
        if hasher.is(&pack.part(end, id_size)?) {
            return Ok(());
        }
    }
    Err(refuse("it is a pack that does not end in its own checksum"))
}

pub fn check_are_a_pair(pack: &dyn Bytes, index: &dyn Bytes) -> io::Result<()> {
    for id_size in ID_SIZES {
        if belong_together(pack, index, id_size)? {
            return Ok(());
        }
    }
    Err(refuse("a pack's index can be judged only beside that pack; put the .pack there first, or copy with `cp -r`"))
}

/// Whether git would take the two for a pair. The pack ends in its checksum, and the index in that and its own.
pub(super) fn belong_together(pack: &dyn Bytes, index: &dyn Bytes, id_size: usize) -> io::Result<bool> {
    let starts = pack.size().checked_sub(id_size as u64).zip(index.size().checked_sub(2 * id_size as u64));
    let Some((in_pack, in_index)) = starts else { return Ok(false) };
    Ok(pack.part(in_pack, id_size)? == index.part(in_index, id_size)?)
}
