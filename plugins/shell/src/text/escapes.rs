//! Backslash escapes, and quoting for the shell.

use bstr::ByteSlice;

use crate::system::error::Bytes;

/// The escapes differ a little between the places that have them.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// `echo -e`: an octal byte starts with `\0`, and `\c` ends the output.
    Echo,
    /// `printf %b`: as `Echo`, but the `0` may be left out.
    Argument,
    /// `$'…'`, a format of `printf`, and the like.
    C,
}

/// The byte that a letter stands for after a backslash, as in `\n`.
pub fn control(letter: u8) -> Option<u8> {
    b"abfnrtv".find_byte(letter).map(|at| b"\x07\x08\x0c\n\r\t\x0b"[at])
}

/// The number in up to `most` leading digits, and how many there are.
pub fn digits(text: &[u8], radix: u32, most: usize) -> (u32, usize) {
    let values = text.iter().take(most).map_while(|byte| char::from(*byte).to_digit(radix));
    values.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1))
}

/// Decodes the escape whose backslash came just before `rest`. Returns how much of `rest` belongs to it.
pub fn decode_one(rest: &[u8], dialect: Dialect, output: &mut Bytes) -> usize {
    let (bytes, used) = match *rest {
        [b'e' | b'E', ..] => (vec![0x1b], 1),
        [b'\\', ..] => (vec![b'\\'], 1),
        [quote @ (b'"' | b'\'' | b'?'), ..] if dialect == Dialect::C => (vec![quote], 1),
        [b'0', ..] if dialect != Dialect::C => {
            let (value, count) = digits(rest, 8, 4);
            (vec![value as u8], count)
        }
        [b'0'..=b'7', ..] if dialect != Dialect::Echo => {
            let (value, count) = digits(rest, 8, 3);
            (vec![value as u8], count)
        }
        [b'x', next, ..] if next.is_ascii_hexdigit() => {
            let (value, count) = digits(&rest[1..], 16, 2);
            (vec![value as u8], count + 1)
        }
        [kind @ (b'u' | b'U'), next, ..] if next.is_ascii_hexdigit() => {
            let (value, count) = digits(&rest[1..], 16, if kind == b'u' { 4 } else { 8 });
            (char::from_u32(value).unwrap_or(char::REPLACEMENT_CHARACTER).to_string().into(), count + 1)
        }
        _ => rest.first().copied().and_then(control).map_or((vec![b'\\'], 0), |byte| (vec![byte], 1)),
    };
    output.extend(bytes);
    used
}

/// The decoded text, and whether a `\c` ended it.
pub fn decode(mut text: &[u8], dialect: Dialect) -> (Bytes, bool) {
    let mut output = Vec::new();
    while let Some((before, rest)) = text.split_once_str("\\") {
        output.extend(before);
        text = match rest {
            [b'c', ..] if dialect != Dialect::C => return (output, true),
            [b'c', letter, rest @ ..] => {
                output.push(letter & 0x1f);
                rest
            }
            _ => &rest[decode_one(rest, dialect, &mut output)..],
        };
    }
    output.extend(text);
    (output, false)
}

/// `$'…'`, if `text` holds bytes that cannot be shown as they are.
fn dollar_quoted(text: &[u8]) -> Option<Bytes> {
    if text.is_utf8() && !text.iter().any(u8::is_ascii_control) {
        return None;
    }
    let mut quoted = String::from("$'");
    for chunk in text.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match "abfnrtv".bytes().find(|name| control(*name).map(char::from) == Some(letter)) {
                Some(name) => quoted.extend(['\\', name.into()]),
                None if letter == '\x1b' => quoted += "\\E",
                None if letter.is_ascii_control() => quoted += &format!("\\{:03o}", u32::from(letter)),
                None if matches!(letter, '\\' | '\'') => quoted.extend(['\\', letter]),
                None => quoted.push(letter),
            }
        }
        quoted.extend(chunk.invalid().iter().map(|byte| format!("\\{byte:03o}")));
    }
    Some((quoted + "'").into())
}

/// As `${name@Q}` quotes.
pub fn single_quoted(text: &[u8]) -> Bytes {
    dollar_quoted(text).unwrap_or_else(|| [b"'", &text.replace("'", r"'\''")[..], b"'"].concat())
}

/// As `declare -p` quotes.
pub fn double_quoted(text: &[u8]) -> Bytes {
    dollar_quoted(text).unwrap_or_else(|| [b"\"", &backslashed(text, b"\"$\\`")[..], b"\""].concat())
}

/// As `printf %q` quotes.
pub fn word_quoted(text: &[u8]) -> Bytes {
    let start: &[u8] = if matches!(text, [b'~' | b'#', ..]) { b"\\" } else { b"" };
    match text {
        [] => b"''".into(),
        _ => dollar_quoted(text).unwrap_or_else(|| [start, &backslashed(text, b" !\"$&'()*,;<>?[\\]^`{|}")].concat()),
    }
}

pub fn backslashed(text: &[u8], special: &[u8]) -> Bytes {
    let mut escaped = Vec::with_capacity(text.len());
    for byte in text {
        if special.contains(byte) {
            escaped.push(b'\\');
        }
        escaped.push(*byte);
    }
    escaped
}
