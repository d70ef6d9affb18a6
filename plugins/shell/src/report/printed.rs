//! One stream of output, which may be too long to hold in memory.

use std::ops::Range;

use creel_sdk::Result;
use creel_sdk::program::{Child, Stream};

const CHUNK_BYTES: usize = 1 << 20;
/// Past this, the middle of what the built-in commands print is dropped.
const MAX_HELD_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Printed {
    parts: Vec<Part>,
    held_bytes: usize,
    /// With those that were dropped.
    pub pushed_bytes: usize,
}

enum Part {
    Held(Vec<u8>),
    /// The host holds these.
    ByProgram(Child, Stream, Range<u64>),
    Dropped(u64),
}

impl Part {
    fn len(&self) -> u64 {
        match self {
            Self::Held(bytes) => bytes.len() as u64,
            Self::ByProgram(_, _, range) => range.end.saturating_sub(range.start),
            Self::Dropped(count) => *count,
        }
    }
}

impl Printed {
    pub fn by(child: Child, stream: Stream, part: Range<u64>) -> Self {
        Self { parts: vec![Part::ByProgram(child, stream, part)], ..Self::default() }
    }

    pub fn push_part(&mut self, child: Child, stream: Stream, part: Range<u64>) {
        match self.parts.last_mut() {
            Some(Part::ByProgram(last, of, range)) if (*last, *of, range.end) == (child, stream, part.start) => {
                range.end = part.end;
            }
            _ => self.parts.push(Part::ByProgram(child, stream, part)),
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.held_bytes += bytes.len();
        self.pushed_bytes += bytes.len();
        match self.parts.last_mut() {
            Some(Part::Held(last)) if last.len() < CHUNK_BYTES => last.extend_from_slice(bytes),
            _ => self.parts.push(Part::Held(bytes.into())),
        }
        if self.held_bytes > MAX_HELD_BYTES {
            // A result shows only the start and the end.
            let last_but_one = self.parts.len().saturating_sub(2);
            let mut offset = 0;
            for part in &mut self.parts[..last_but_one] {
                let length = part.len();
                if offset >= CHUNK_BYTES as u64 && matches!(part, Part::Held(_)) {
                    self.held_bytes -= length as usize;
                    *part = Part::Dropped(length);
                }
                offset += length;
            }
        }
    }

    pub fn len(&self) -> u64 {
        self.parts.iter().map(Part::len).sum()
    }

    pub fn read(&self, mut offset: u64, most: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for part in &self.parts {
            let wanted = part.len().saturating_sub(offset).min((most - bytes.len()) as u64) as usize;
            match part {
                _ if wanted == 0 => {}
                Part::Held(held) => bytes.extend_from_slice(&held[offset as usize..][..wanted]),
                Part::ByProgram(child, stream, range) => {
                    bytes.extend(child.read(*stream, range.start + offset, wanted)?)
                }
                Part::Dropped(_) => return Err("it is too long; redirect it to a file".into()),
            }
            offset = offset.saturating_sub(part.len());
        }
        Ok(bytes)
    }

    pub fn chunks(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        (0..self.len()).step_by(CHUNK_BYTES).map(|offset| self.read(offset, CHUNK_BYTES))
    }
}
