//! One conversion of C's `printf`, such as `%-8.2f`.

use super::escapes::digits;
use crate::system::error::{Bytes, Result};

/// A wider field could only fill the memory.
const MAX_WIDTH: u64 = 64 << 20;
/// Rust formats no more decimals than this.
const MAX_DECIMALS: usize = 60_000;
const UNFINISHED: &str = "a format ends in the middle of a conversion";

#[derive(Default)]
pub struct Conversion {
    flags: Bytes,
    pub width: usize,
    pub precision: Option<usize>,
    pub letter: u8,
}

impl Conversion {
    /// Reads what follows a `%`, and moves `rest` past it. `star` gives the number for each `*`.
    pub fn parse(rest: &mut &[u8], star: impl FnMut() -> i64) -> Result<Self> {
        let mut field = Self::parse_exactly(rest, star)?;
        // The size of C's type, as in `%lld`, means nothing here.
        while b"hlLjzt".contains(&field.letter) {
            field.letter = *rest.split_off_first().ok_or(UNFINISHED)?;
        }
        if b"eEfFgG".contains(&field.letter) && field.precision > Some(MAX_DECIMALS) {
            return Err(format!("a precision passes the limit of {MAX_DECIMALS}").into());
        }
        Ok(field)
    }

    fn parse_exactly(rest: &mut &[u8], mut star: impl FnMut() -> i64) -> Result<Self> {
        let flag_count = rest.iter().take_while(|byte| b"-+ #0'".contains(byte)).count();
        let mut flags = rest[..flag_count].to_vec();
        *rest = &rest[flag_count..];
        let mut size = |rest: &mut &[u8]| -> Result<i64> {
            let (value, count) = digits(rest, 10, 9);
            let (value, count) = if rest.first() == Some(&b'*') { (star(), 1) } else { (value.into(), count) };
            *rest = &rest[count..];
            if value.unsigned_abs() > MAX_WIDTH {
                return Err(format!("a width or precision passes the limit of {MAX_WIDTH}").into());
            }
            Ok(value)
        };
        let width = size(rest)?;
        flags.extend((width < 0).then_some(b'-'));
        let mut precision = None;
        if let Some(after) = rest.strip_prefix(b".") {
            *rest = after;
            precision = usize::try_from(size(rest)?).ok();
        }
        let letter = *rest.split_off_first().ok_or(UNFINISHED)?;
        Ok(Self { flags, width: width.unsigned_abs() as usize, precision, letter })
    }

    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    /// `text` takes `length` columns.
    pub fn padded(&self, text: &[u8], length: usize) -> Bytes {
        let padding = vec![b' '; self.width.saturating_sub(length)];
        if self.has(b'-') { [text, &padding].concat() } else { [&padding, text].concat() }
    }

    /// Width and precision count bytes.
    pub fn text(&self, text: &[u8]) -> Bytes {
        let text = &text[..self.precision.unwrap_or(usize::MAX).min(text.len())];
        self.padded(text, text.len())
    }

    pub fn integer(&self, value: i128) -> Bytes {
        let unsigned = value as u64;
        let (prefix, digits) = match self.letter {
            b'o' => ("0", format!("{unsigned:o}")),
            b'x' => ("0x", format!("{unsigned:x}")),
            b'X' => ("0X", format!("{unsigned:X}")),
            b'u' => ("", unsigned.to_string()),
            _ => (self.sign(value < 0), value.unsigned_abs().to_string()),
        };
        let shows_prefix = matches!(self.letter, b'd' | b'i') || (self.has(b'#') && value != 0);
        let digits = match self.precision {
            Some(0) if value == 0 => String::new(),
            Some(least) => "0".repeat(least.saturating_sub(digits.len())) + &digits,
            None => digits,
        };
        self.number(if shows_prefix { prefix } else { "" }, &digits, self.precision.is_none())
    }

    pub fn float(&self, value: f64) -> Bytes {
        let (size, precision) = (value.abs(), self.precision.unwrap_or(6));
        let mut digits = match self.letter.to_ascii_lowercase() {
            _ if !value.is_finite() => size.to_string().to_lowercase(),
            b'f' if precision == 0 && self.has(b'#') => format!("{size:.0}."),
            b'f' => format!("{size:.precision$}"),
            b'e' => scientific(size, precision, false),
            _ => general(size, precision, !self.has(b'#')),
        };
        if self.letter.is_ascii_uppercase() {
            digits.make_ascii_uppercase();
        }
        self.number(self.sign(value.is_sign_negative()), &digits, value.is_finite())
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        let signs = [(is_negative, "-"), (self.has(b'+'), "+"), (self.has(b' '), " ")];
        signs.into_iter().find_map(|(applies, sign)| applies.then_some(sign)).unwrap_or_default()
    }

    fn number(&self, prefix: &str, digits: &str, may_pad_with_zeros: bool) -> Bytes {
        let has_zeros = may_pad_with_zeros && self.has(b'0') && !self.has(b'-');
        let zeros = if has_zeros { self.width.saturating_sub(prefix.len() + digits.len()) } else { 0 };
        let text = [prefix, &"0".repeat(zeros), digits].concat();
        self.padded(text.as_bytes(), text.len())
    }
}

fn split_exponent(value: f64, decimals: usize) -> (String, i32) {
    let text = format!("{value:.decimals$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.into(), exponent.parse().unwrap_or(0))
}

fn trimmed(digits: &str, trims: bool) -> &str {
    if trims && digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
}

fn scientific(value: f64, decimals: usize, trims: bool) -> String {
    let (mantissa, exponent) = split_exponent(value, decimals);
    format!("{}e{exponent:+03}", trimmed(&mantissa, trims))
}

/// `%g`.
fn general(value: f64, precision: usize, trims: bool) -> String {
    let decimals = precision.saturating_sub(1);
    let (_, exponent) = split_exponent(value, decimals);
    if exponent < -4 || exponent > decimals as i32 {
        return scientific(value, decimals, trims);
    }
    trimmed(&format!("{value:.*}", (decimals as i32 - exponent) as usize), trims).into()
}

/// Fills a format whose letters stand for texts, as `stat` has. `value` gets each letter, and what follows it.
pub fn fill(mut rest: &[u8], value: impl Fn(u8, &mut &[u8]) -> Result<String>) -> Result<Bytes> {
    let mut text = Vec::new();
    while let Some(&byte) = rest.split_off_first() {
        if byte != b'%' || rest.split_off(..usize::from(rest.starts_with(b"%"))) == Some(b"%") {
            text.push(byte);
        } else {
            let field = Conversion::parse_exactly(&mut rest, || 0)?;
            text.extend(field.text(value(field.letter, &mut rest)?.as_bytes()));
        }
    }
    Ok(text)
}
