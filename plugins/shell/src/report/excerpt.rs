//! As much of a stream as a result has room for.

use creel_sdk::Result;

use super::printed::Printed;

const MAX_SHOWN_BYTES: usize = 50 << 10;

#[derive(Debug, PartialEq)]
pub struct Excerpt {
    /// The whole stream, if nothing is left out.
    pub start: String,
    pub left_out: u64,
    pub end: String,
}

impl Excerpt {
    /// It takes at most `room` bytes in JSON.
    pub fn of(printed: &Printed, room: usize) -> Result<Self> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let first = printed.read(0, MAX_SHOWN_BYTES)?;
        if first.len() as u64 == printed.len() && fitting(json_sizes(&first), room) == first.len() {
            return Ok(Self { start: text(&first), left_out: 0, end: String::new() });
        }
        let half = MAX_SHOWN_BYTES / 2;
        let last = printed.read(printed.len().saturating_sub(half as u64), half)?;
        let start = &first[..cut_before(&first, fitting(json_sizes(&first), room / 2).min(half))];
        let end = &last[cut_after(&last, last.len() - fitting(json_sizes(&last).into_iter().rev(), room / 2))..];
        let left_out = printed.len().saturating_sub((start.len() + end.len()) as u64);
        Ok(Self { start: text(start), left_out, end: text(end) })
    }
}

/// What each byte takes in JSON. An invalid one may become a replacement character.
fn json_sizes(bytes: &[u8]) -> Vec<usize> {
    let mut sizes = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        sizes.extend(chunk.valid().bytes().map(|byte| match byte {
            b'\n' | b'\r' | b'\t' | b'"' | b'\\' => 2,
            ..b' ' => 6,
            _ => 1,
        }));
        sizes.extend(chunk.invalid().iter().map(|_| 3));
    }
    sizes
}

/// How many of `sizes` fit in `room`.
fn fitting(sizes: impl IntoIterator<Item = usize>, room: usize) -> usize {
    let mut used = 0;
    let fits = |size: &usize| {
        used += size;
        used <= room
    };
    sizes.into_iter().take_while(fits).count()
}

/// The last line end up to `at`. If that would lose half of the bytes, the last end of a character.
fn cut_before(bytes: &[u8], at: usize) -> usize {
    let line_end = (at / 2..at).rfind(|index| bytes[*index] == b'\n').map(|index| index + 1);
    line_end.or_else(|| (at.saturating_sub(3)..=at).rfind(|index| starts_character(bytes, *index))).unwrap_or(at)
}

/// As [`cut_before`], for the bytes from `at` on.
fn cut_after(bytes: &[u8], at: usize) -> usize {
    let line_end = (at..at.midpoint(bytes.len())).find(|index| bytes[*index] == b'\n').map(|index| index + 1);
    line_end.or_else(|| (at..=at + 3).find(|index| starts_character(bytes, *index))).unwrap_or(at)
}

fn starts_character(bytes: &[u8], index: usize) -> bool {
    bytes.get(index).is_none_or(|byte| byte & 0xC0 != 0x80)
}
