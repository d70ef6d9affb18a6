//! How much one result holds.

/// More than this crowds a model's context.
const MAX_BYTES: usize = 50 << 10;
/// Room for the envelope and the note on how to continue.
const RESERVE: usize = 300;

/// The bytes of text that fit in a result, as JSON.
pub fn capacity() -> usize {
    MAX_BYTES.min(creel_sdk::context().output_bytes.saturating_sub(RESERVE))
}

/// The size of `bytes` inside a JSON string.
pub fn weight(bytes: &[u8]) -> usize {
    bytes.iter().map(|byte| weight_of(*byte)).sum()
}

/// The longest start of `bytes` that weighs at most `room` and ends between characters.
pub fn fitting(bytes: &[u8], room: usize) -> &[u8] {
    let mut used = 0;
    let over = bytes.iter().position(|byte| {
        used += weight_of(*byte);
        used > room
    });
    let Some(end) = over else { return bytes };
    let is_boundary = |at: &usize| bytes[*at] & 0xc0 != 0x80;
    &bytes[..(end.saturating_sub(3)..=end).rfind(is_boundary).unwrap_or(end)]
}

fn weight_of(byte: u8) -> usize {
    match byte {
        b'\n' | b'\r' | b'\t' | b'"' | b'\\' => 2,
        ..0x20 => 6,
        _ => 1,
    }
}
