//! Unpacks an answer that is compressed although its guest asked for `Accept-Encoding: identity`, as files in object
//! stores often are. The host does it, so that the mask sees what the guest will.

use std::io::Read;

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING};

use super::body::Stop;

const PIECE_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy)]
pub enum Coding {
    Gzip,
    Deflate,
}

pub fn is_asked_for(request: &HeaderMap) -> bool {
    request.get(ACCEPT_ENCODING).is_some_and(|codings| codings.as_bytes().eq_ignore_ascii_case(b"identity"))
}

/// Takes the coding out of an answer's headers. `None` if it has none.
pub fn take_coding(answer: &mut HeaderMap) -> Result<Option<Coding>, Stop> {
    let values = answer.get_all(CONTENT_ENCODING).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    let coding = match Vec::from_iter(values).join(", ").to_ascii_lowercase().trim() {
        // Some servers put the character set here, and browsers pass over it.
        "" | "identity" | "none" | "utf-8" => None,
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
    let mut decoder: Box<dyn Read + Send + '_> = match (coding, packed) {
        (_, []) => return Ok(Vec::new()),
        (Coding::Gzip, _) => Box::new(MultiGzDecoder::new(packed)),
        // The standard means zlib's format by this name, but some servers leave out its header.
        (Coding::Deflate, &[method, flags, ..])
            if method & 15 == 8 && u16::from_be_bytes([method, flags]) % 31 == 0 =>
        {
            Box::new(ZlibDecoder::new(packed))
        }
        (Coding::Deflate, _) => Box::new(DeflateDecoder::new(packed)),
    };
    let mut whole = Vec::new();
    loop {
        let read = decoder.by_ref().take(PIECE_BYTES).read_to_end(&mut whole);
        match read.map_err(|error| Stop::Failed(format!("the compressed answer is damaged: {error}")))? {
            0 => return Ok(whole),
            length => count(length)?,
        }
        tokio::task::yield_now().await;
    }
}
