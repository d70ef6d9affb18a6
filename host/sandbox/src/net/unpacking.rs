//! Unpacks an answer that is compressed although its guest asked for `Accept-Encoding: identity`, as files in object
//! stores often are. The host does it, so that the mask sees what the guest will.

use std::io::{BufRead, ErrorKind, Read};

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING};

use super::body::Stop;

const PIECE_BYTES: u64 = 256 << 10;
const PACKED_PIECE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub enum Coding {
    Gzip,
    Deflate,
}

pub fn is_asked_for(request: &HeaderMap) -> bool {
    request.get(ACCEPT_ENCODING).is_some_and(|codings| codings.as_bytes().eq_ignore_ascii_case(b"identity"))
}

/// Whether this value of `Content-Encoding` means no compression. Some servers put the character set there, and browsers pass over it.
pub fn is_plain(coding: &[u8]) -> bool {
    ["", "identity", "none", "utf-8"].iter().any(|plain| coding.eq_ignore_ascii_case(plain.as_bytes()))
}

/// Takes the coding out of an answer's headers. `None` if it has none.
pub fn take_coding(answer: &mut HeaderMap) -> Result<Option<Coding>, Stop> {
    let values = answer.get_all(CONTENT_ENCODING).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    let coding = match Vec::from_iter(values).join(", ").to_ascii_lowercase().trim() {
        plain if is_plain(plain.as_bytes()) => None,
        "gzip" | "x-gzip" => Some(Coding::Gzip),
        "deflate" => Some(Coding::Deflate),
        other => {
            let cause =
                format!("the answer is compressed as {other:.40} unasked, and creel unpacks only gzip and deflate");
            return Err(Stop::Failed(cause));
        }
    };
    answer.remove(CONTENT_ENCODING);
    Ok(coding)
}

/// `count` is told of each piece, and can stop it. Other tasks run between pieces.
pub async fn unpack(coding: Coding, packed: &[u8], count: impl Fn(usize) -> Result<(), Stop>) -> Result<Vec<u8>, Stop> {
    let input = Pausing { rest: packed, until_pause: PACKED_PIECE_BYTES };
    let mut decoder: Box<dyn Read + Send + '_> = match (coding, packed) {
        (_, []) => return Ok(Vec::new()),
        (Coding::Gzip, _) => Box::new(MultiGzDecoder::new(input)),
        // The standard means zlib's format by this name, but some servers leave out its header.
        (Coding::Deflate, &[method, flags, ..])
            if method & 15 == 8 && u16::from_be_bytes([method, flags]) % 31 == 0 =>
        {
            Box::new(ZlibDecoder::new(input))
        }
        (Coding::Deflate, _) => Box::new(DeflateDecoder::new(input)),
    };
    let mut whole = Vec::new();
    loop {
        let before = whole.len();
        match decoder.by_ref().take(PIECE_BYTES).read_to_end(&mut whole) {
            Ok(0) => return Ok(whole),
            Err(error) if error.kind() != ErrorKind::WouldBlock => {
                return Err(Stop::Failed(format!("the compressed answer is damaged: {error}")));
            }
            _ => count(whole.len() - before)?,
        }
        tokio::task::yield_now().await;
    }
}

/// Makes its reader stop after each piece, since any amount of input can unpack to nothing.
struct Pausing<'a> {
    rest: &'a [u8],
    until_pause: usize,
}

impl BufRead for Pausing<'_> {
    fn fill_buf(&mut self) -> std::io::Result<&[u8]> {
        if self.until_pause == 0 {
            self.until_pause = PACKED_PIECE_BYTES;
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(&self.rest[..self.until_pause.min(self.rest.len())])
    }

    fn consume(&mut self, amount: usize) {
        self.rest = &self.rest[amount..];
        self.until_pause -= amount;
    }
}

impl Read for Pausing<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;

    #[tokio::test]
    async fn input_that_unpacks_to_nothing_is_read_piece_by_piece() {
        let four_empty_blocks = b"\x02\x08\x20\x80\x00";
        let packed = [four_empty_blocks.repeat(PACKED_PIECE_BYTES), b"\x03\x00".into()].concat();
        let pieces = Cell::new(0);
        let count = |_| {
            pieces.set(pieces.get() + 1);
            Ok(())
        };
        assert_eq!(unpack(Coding::Deflate, &packed, count).await.ok(), Some(Vec::new()));
        assert_eq!(pieces.get(), 5);
    }

    #[tokio::test]
    async fn a_pause_may_fall_in_any_part_of_a_gzip_member() {
        for length in PACKED_PIECE_BYTES - 60..PACKED_PIECE_BYTES {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
            encoder.write_all(&vec![7; length]).unwrap();
            let packed = encoder.finish().unwrap().repeat(2);
            assert!(unpack(Coding::Gzip, &packed, |_| Ok(())).await.ok() == Some(vec![7; length * 2]), "{length}");
        }
    }
}
