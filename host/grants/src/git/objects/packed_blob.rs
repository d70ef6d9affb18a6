//! Reads small blobs out of a pack.

use std::io;

use super::delta;
use super::id::check_id;
use super::inflate::{Bytes, Inflater, damaged};
use super::pack_entry::{Entry, Kind};
use super::pack_index::PackIndex;
use super::pairing::belong_together;

/// Git writes chains of at most 50 deltas, unless it is told otherwise.
const MAX_DELTAS: usize = 250;

pub struct PackReader<'a> {
    pack: &'a dyn Bytes,
    index: PackIndex,
}

impl<'a> PackReader<'a> {
    /// `None` if git would not take the two files for a pair.
    pub fn new(pack: &'a dyn Bytes, index: &dyn Bytes, id_size: usize) -> io::Result<Option<Self>> {
        let index = belong_together(pack, index, id_size)?.then(|| PackIndex::read(index, id_size)).transpose()?;
        Ok(index.map(|index| Self { pack, index }))
    }

    /// `None` if the pack has no blob with this `id`, or that or one of its bases has over `most_bytes`.
    pub fn blob(&self, id: &[u8], most_bytes: u64) -> io::Result<Option<Vec<u8>>> {
        let Some(mut offset) = self.index.offset_of(id) else { return Ok(None) };
        let (mut inflater, mut deltas) = (Inflater::new(), Vec::new());
        let mut content = loop {
            let entry = Entry::read(self.pack, offset..self.pack.size(), &self.index)?;
            if entry.size > most_bytes || deltas.len() > MAX_DELTAS {
                return Ok(None);
            }
            let mut inflated = Vec::new();
            inflater.run_exact(self.pack, entry.stream, entry.size, |piece| inflated.extend(piece))?;
            match entry.kind {
                Kind::Whole("blob") => break inflated,
                Kind::Whole(_) => return Ok(None),
                Kind::Delta(base) => offset = base,
            }
            deltas.push(inflated);
        };
        for delta in deltas.iter().rev() {
            if delta::result_size(delta).is_none_or(|size| size > most_bytes) {
                return Ok(None);
            }
            content = delta::apply(delta, &content).ok_or_else(damaged)?;
        }
        check_id(id, "blob", &content)?;
        Ok(Some(content))
    }
}
