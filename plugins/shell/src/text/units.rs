//! Characters, numbers, sizes and lengths of time, as commands take and show them.

use std::time::Duration;

use bstr::ByteSlice;

use crate::system::error::{Bytes, Result};

/// Each character's bytes. A byte that belongs to no character stands alone.
pub fn characters(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let first;
        (first, text) = text.split_at(first_length(text));
        Some(first).filter(|first| !first.is_empty())
    })
}

/// The length of the first of [`characters`].
pub fn first_length(text: &[u8]) -> usize {
    match bstr::decode_utf8(text) {
        (Some(_), length) => length,
        (None, length) => length.min(1),
    }
}

/// Changes each character that has one counterpart in the other case.
pub fn with_case(text: &[u8], upper: bool) -> Bytes {
    let mut changed = Vec::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        for letter in chunk.valid().chars() {
            let other = match upper {
                true if letter.to_uppercase().len() == 1 => letter.to_uppercase().next(),
                false => letter.to_lowercase().next(),
                true => None,
            };
            changed.extend(other.unwrap_or(letter).encode_utf8(&mut [0; 4]).bytes());
        }
        changed.extend(chunk.invalid());
    }
    changed
}

pub fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

pub fn number<T: std::str::FromStr>(text: &[u8]) -> Result<T> {
    let parsed = text.to_str().ok().and_then(|text| text.trim().parse().ok());
    parsed.ok_or_else(|| format!("invalid number: '{}'", text.as_bstr()).into())
}

/// The length of the decimal number that `text` starts with, as in `-1.5e3`.
pub fn float_length(text: &[u8]) -> usize {
    let digits = |from: usize| text.iter().skip(from).take_while(|byte| byte.is_ascii_digit()).count();
    let sign = |at: usize| usize::from(matches!(text.get(at), Some(b'+' | b'-')));
    let whole = digits(sign(0));
    let mut end = sign(0) + whole;
    let fraction = if text.get(end) == Some(&b'.') { digits(end + 1) + 1 } else { 0 };
    if whole == 0 && fraction <= 1 {
        return 0;
    }
    end += fraction;
    let exponent = end + 1 + sign(end + 1);
    if matches!(text.get(end), Some(b'e' | b'E')) && digits(exponent) > 0 { exponent + digits(exponent) } else { end }
}

pub fn leading_float(text: &[u8]) -> Option<f64> {
    let text = text.trim_ascii_start();
    text[..float_length(text)].to_str().ok()?.parse().ok()
}

/// A count with a unit such as `K`, `KiB` or `MB`.
pub fn size(text: &[u8]) -> Result<u64> {
    let (digits, unit) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let power = unit.first().and_then(|letter| b"KMGT".find_byte(letter.to_ascii_uppercase())).map(|at| at as u32 + 1);
    let factor = match (unit, power) {
        (b"" | b"c", _) => Some(1),
        (b"b", _) => Some(512),
        ([_] | [_, b'i', b'B'], Some(power)) => Some(1024u64.pow(power)),
        ([_, b'B'], Some(power)) => Some(1000u64.pow(power)),
        _ => None,
    };
    let total = number::<u64>(digits).ok().zip(factor).and_then(|(count, factor)| count.checked_mul(factor));
    total.ok_or_else(|| format!("invalid number: '{}'", text.as_bstr()).into())
}

/// A size such as `4.0K` or `12M`, rounded up.
pub fn human_size(bytes: u64, base: f64) -> String {
    let mut value = bytes as f64;
    if value < base {
        return bytes.to_string();
    }
    for unit in "KMGTPE".chars() {
        value /= base;
        let tenths = (value * 10.0 - 1e-9).ceil() / 10.0;
        if tenths < 10.0 {
            return format!("{tenths:.1}{unit}");
        } else if value.ceil() < base {
            return format!("{}{unit}", value.ceil());
        }
    }
    bytes.to_string()
}

/// A time such as `1.5` or `2m`.
pub fn duration(text: &[u8]) -> Result<Duration> {
    let units = [(b"s", 1.0), (b"m", 60.0), (b"h", 3600.0), (b"d", 86_400.0)];
    let with_unit = units.into_iter().find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)));
    let (count, seconds) = with_unit.unwrap_or((text, 1.0));
    match number::<f64>(count) {
        // No call's time limit is longer.
        Ok(count) if count >= 0.0 => Ok(Duration::from_secs_f64((count * seconds).min(f64::from(u32::MAX)))),
        _ => Err(format!("invalid time '{}'; give one such as 0.5, 30s or 2m", text.as_bstr()).into()),
    }
}
