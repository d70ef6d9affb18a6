//! One stream of output, which may be too long to hold in memory.

use std::ops::Range;

use creel_sdk::Result;
use creel_sdk::program::{Child, Stream};

const CHUNK_BYTES: usize = 1 << 20;

/// Bytes in memory, and then a part of a program's stream, which the host holds.
#[derive(Default)]
pub struct Printed {
    held: Vec<u8>,
    by_program: Option<(Child, Stream, Range<u64>)>,
}

impl From<Vec<u8>> for Printed {
    fn from(held: Vec<u8>) -> Self {
        Self { held, by_program: None }
    }
}

impl Printed {
    pub fn by(child: Child, stream: Stream, part: Range<u64>) -> Self {
        Self::default().followed_by(child, stream, part)
    }

    pub fn followed_by(self, child: Child, stream: Stream, part: Range<u64>) -> Self {
        Self { by_program: Some((child, stream, part)), ..self }
    }

    pub fn len(&self) -> u64 {
        let by_program = self.by_program.as_ref().map_or(0, |(_, _, part)| part.end.saturating_sub(part.start));
        self.held.len() as u64 + by_program
    }

    pub fn read(&self, offset: u64, most: usize) -> Result<Vec<u8>> {
        let wanted = self.len().saturating_sub(offset).min(most as u64) as usize;
        let held = &self.held[offset.min(self.held.len() as u64) as usize..];
        let mut bytes = held[..wanted.min(held.len())].to_vec();
        if let Some((child, stream, part)) = &self.by_program {
            let from = part.start + offset.saturating_sub(self.held.len() as u64);
            bytes.extend(child.read(*stream, from, wanted - bytes.len())?);
        }
        Ok(bytes)
    }

    pub fn chunks(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        (0..self.len()).step_by(CHUNK_BYTES).map(|offset| self.read(offset, CHUNK_BYTES))
    }
}
