//! Reads the zlib streams in which git stores objects.

use std::io;
use std::ops::Range;

use flate2::{Decompress, FlushDecompress, Status};

const PIECE_BYTES: usize = 64 << 10;

/// The content of a file, which may be too large to hold.
pub trait Bytes {
    fn size(&self) -> u64;

    /// Fills `buffer`. The caller stays within the size.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    /// As many of the `most` bytes at `offset` as there are.
    fn part(&self, offset: u64, most: usize) -> io::Result<Vec<u8>> {
        let mut part = vec![0; self.size().saturating_sub(offset).min(most as u64) as usize];
        self.read_at(&mut part, offset)?;
        Ok(part)
    }
}

pub(super) fn refuse(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

pub(super) fn damaged() -> io::Error {
    refuse("git could not have written it, so the trees in it cannot be judged")
}

/// Why inflating stopped.
#[derive(PartialEq)]
pub(super) enum End {
    OfStream,
    OfInput,
    /// More came out than was asked for.
    Enough,
}

/// Keeps its buffers from one stream to the next.
pub(super) struct Inflater {
    state: Decompress,
    output: Vec<u8>,
}

impl Inflater {
    pub fn new() -> Self {
        Self { state: Decompress::new(true), output: vec![0; PIECE_BYTES] }
    }

    /// Hands the stream at `place` to `take` in pieces, until it ends or has passed `most` bytes.
    pub fn run(
        &mut self,
        file: &dyn Bytes,
        place: Range<u64>,
        most: u64,
        mut take: impl FnMut(&[u8]),
    ) -> io::Result<End> {
        self.state.reset(true);
        for start in place.clone().step_by(PIECE_BYTES) {
            let input = file.part(start, (place.end - start).min(PIECE_BYTES as u64) as usize)?;
            let mut rest = &input[..];
            loop {
                let (read, made) = (self.state.total_in(), self.state.total_out());
                let status =
                    self.state.decompress(rest, &mut self.output, FlushDecompress::None).map_err(|_| damaged())?;
                let (read, made) = (self.state.total_in() - read, self.state.total_out() - made);
                take(&self.output[..made as usize]);
                rest = &rest[read as usize..];
                if self.state.total_out() > most {
                    return Ok(End::Enough);
                } else if status == Status::StreamEnd {
                    return Ok(End::OfStream);
                } else if (read, made) == (0, 0) {
                    break;
                }
            }
            if !rest.is_empty() {
                return Err(damaged());
            }
        }
        Ok(End::OfInput)
    }

    /// As [`Self::run`], for a stream that must hold exactly `size` bytes.
    pub fn run_exact(
        &mut self,
        file: &dyn Bytes,
        place: Range<u64>,
        size: u64,
        take: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let is_whole = self.run(file, place, size, take)? == End::OfStream && self.state.total_out() == size;
        if is_whole { Ok(()) } else { Err(damaged()) }
    }
}
