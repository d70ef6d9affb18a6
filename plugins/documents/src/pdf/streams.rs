//! The bytes of a PDF's streams and strings.

use std::borrow::Cow;
use std::io::{self, Read};

use creel_sdk::Result;
use flate2::bufread::ZlibDecoder;
use hayro_syntax::Filter;
use hayro_syntax::object::Stream;

/// The most detailed maps draw a page with a few tens of megabytes.
const MAX_STREAM_BYTES: u64 = 60 << 20;

pub struct Unpacked<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub is_damaged: bool,
}

/// The parser unpacks any amount, and says nothing of damage. So the stream is first unpacked here, and thrown away.
pub fn unpack<'a>(stream: &Stream<'a>) -> Result<Unpacked<'a>> {
    let mut is_damaged = false;
    let packed = stream.raw_data();
    if matches!(stream.filters().first(), Some(Filter::FlateDecode)) && !packed.is_empty() {
        match io::copy(&mut ZlibDecoder::new(&packed[..]).take(MAX_STREAM_BYTES + 1), &mut io::sink()) {
            Ok(length) if length > MAX_STREAM_BYTES => {
                return Err(format!("unpacks to over {} MiB, the limit", MAX_STREAM_BYTES >> 20).into());
            }
            checked => is_damaged = checked.is_err(),
        }
    }
    let bytes = stream.decoded_data();
    Ok(Unpacked { is_damaged: is_damaged || bytes.is_err(), bytes: bytes.unwrap_or_default() })
}

/// A string that stands outside a page's content, such as a comment.
pub fn text_string(bytes: &[u8]) -> String {
    /// PDFDocEncoding from 0x80 to 0xa0. The rest of it is Latin-1.
    const HIGH: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{fffd}€";
    let character =
        |byte: &u8| byte.checked_sub(0x80).and_then(|at| HIGH.chars().nth(at.into())).unwrap_or((*byte).into());
    match bytes {
        [0xfe, 0xff, rest @ ..] => {
            String::from_utf16_lossy(&Vec::from_iter(rest.as_chunks().0.iter().copied().map(u16::from_be_bytes)))
        }
        [0xef, 0xbb, 0xbf, rest @ ..] => String::from_utf8_lossy(rest).into_owned(),
        _ => bytes.iter().map(character).collect(),
    }
}
