//! Reads and writes JSON. Numbers keep their spelling, and strings their bytes.

use std::fmt;
use std::rc::Rc;

use bstr::ByteSlice;

use super::json::{Json, Object, sorted};
use crate::system::error::Bytes;
use crate::text::escapes::{control, digits};
use crate::text::units::float_length;

/// As jq's.
const MAX_NESTING: usize = 256;

pub enum Unreadable {
    Unfinished,
    Invalid(String),
}

fn invalid(rest: &[u8]) -> Unreadable {
    match rest {
        [] => Unreadable::Unfinished,
        _ => Unreadable::Invalid(format!("invalid JSON at '{}'", rest[..rest.len().min(30)].as_bstr())),
    }
}

pub fn read_all(mut rest: &[u8]) -> Result<Vec<Json>, String> {
    let mut values = Vec::new();
    while !rest.trim_ascii_start().is_empty() {
        values.push(
            read(&mut rest).map_err(|why| {
                if let Unreadable::Invalid(why) = why { why } else { "the JSON is unfinished".into() }
            })?,
        );
    }
    Ok(values)
}

pub fn read_one(text: &[u8]) -> Result<Json, String> {
    let [value] = read_all(text)?.try_into().map_err(|_| "one JSON value was expected")?;
    Ok(value)
}

pub fn read(rest: &mut &[u8]) -> Result<Json, Unreadable> {
    *rest = rest.strip_prefix("\u{feff}".as_bytes()).unwrap_or(rest);
    value(rest, 0)
}

fn eat(rest: &mut &[u8], byte: u8) -> bool {
    *rest = rest.trim_ascii_start();
    rest.strip_prefix(&[byte]).map(|after| *rest = after).is_some()
}

fn expect(rest: &mut &[u8], byte: u8) -> Result<(), Unreadable> {
    if eat(rest, byte) { Ok(()) } else { Err(invalid(rest)) }
}

fn value(rest: &mut &[u8], depth: usize) -> Result<Json, Unreadable> {
    if depth > MAX_NESTING {
        return Err(Unreadable::Invalid(format!("the JSON nests deeper than the limit of {MAX_NESTING}")));
    } else if eat(rest, b'"') {
        return Ok(Json::text(&string(rest)?));
    } else if eat(rest, b'[') {
        let mut items = Vec::new();
        while !eat(rest, b']') {
            if !items.is_empty() {
                expect(rest, b',')?;
            }
            items.push(value(rest, depth + 1)?);
        }
        return Ok(Json::Array(Rc::new(items)));
    } else if eat(rest, b'{') {
        let mut object = Object::new();
        while !eat(rest, b'}') {
            if !object.is_empty() {
                expect(rest, b',')?;
            }
            let key = expect(rest, b'"').and_then(|()| string(rest))?;
            expect(rest, b':')?;
            object.insert(key.into(), value(rest, depth + 1)?);
        }
        object.shrink_to_fit();
        return Ok(Json::Object(Rc::new(object)));
    }
    let before = *rest;
    let length = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
    match rest.split_off(..length).unwrap_or_default() {
        b"null" => Ok(Json::Null),
        b"true" => Ok(true.into()),
        b"false" => Ok(false.into()),
        word => number(word).ok_or_else(|| invalid(before)),
    }
}

pub fn number(text: &[u8]) -> Option<Json> {
    let spelling = text.to_str().ok().filter(|_| float_length(text) == text.len())?;
    let is_json = !matches!(
        spelling.trim_start_matches('-').as_bytes(),
        [b'+' | b'.', ..] | [b'0', b'0'..=b'9', ..] | [.., b'.']
    );
    let is_plain = text.len() < 16 && text.iter().all(u8::is_ascii_digit);
    Some(Json::Number(spelling.parse().ok()?, (is_json && !is_plain).then(|| spelling.into())))
}

fn string(rest: &mut &[u8]) -> Result<Bytes, Unreadable> {
    let mut text = Vec::new();
    loop {
        let length = memchr::memchr2(b'"', b'\\', rest).ok_or(Unreadable::Unfinished)?;
        text.extend(&rest[..length]);
        *rest = &rest[length..];
        if eat(rest, b'"') {
            return Ok(text);
        }
        let mut units = Vec::new();
        while let Some(hex) = rest.strip_prefix(b"\\u") {
            let (unit, count) = digits(hex, 16, 4);
            *rest = &hex[count..];
            units.push(if count == 4 { unit as u16 } else { return Err(invalid(rest)) });
        }
        text.extend(String::from_utf16_lossy(&units).bytes());
        if units.is_empty() {
            *rest = &rest[1..];
            let escaped = rest
                .first()
                .and_then(|letter| if b"\"\\/".contains(letter) { Some(*letter) } else { control(*letter) });
            text.push(escaped.ok_or_else(|| invalid(rest))?);
            *rest = &rest[1..];
        }
    }
}

#[derive(Default)]
pub struct Layout {
    /// Empty for one line.
    pub indent: String,
    pub sorts_keys: bool,
    pub is_ascii: bool,
}

impl Layout {
    pub fn write(&self, value: &Json) -> Bytes {
        let mut output = Vec::new();
        self.put(value, 0, &mut output);
        output
    }

    fn put(&self, value: &Json, depth: usize, output: &mut Bytes) {
        let (brackets, members): (_, Vec<_>) = match value {
            Json::Null => return output.extend(b"null"),
            Json::Bool(truth) => return output.extend(truth.to_string().bytes()),
            Json::Number(_, Some(spelling)) => return output.extend(spelling.bytes()),
            Json::Number(number, None) => return output.extend(spell(*number).bytes()),
            Json::Text(text) => return self.put_string(text, output),
            Json::Array(items) => (b"[]", items.iter().map(|item| (None, item)).collect()),
            Json::Object(object) if self.sorts_keys => {
                (b"{}", sorted(object).into_iter().map(|(key, item)| (Some(key), item)).collect())
            }
            Json::Object(object) => (b"{}", object.iter().map(|(key, item)| (Some(key), item)).collect()),
        };
        let new_line = |depth: usize, output: &mut Bytes| {
            if !self.indent.is_empty() && !members.is_empty() {
                output.push(b'\n');
                (0..depth).for_each(|_| output.extend(self.indent.bytes()));
            }
        };
        output.push(brackets[0]);
        for (at, (key, item)) in members.iter().enumerate() {
            output.extend((at > 0).then_some(b','));
            new_line(depth + 1, output);
            if let Some(key) = key {
                self.put_string(key, output);
                output.extend(if self.indent.is_empty() { ":" } else { ": " }.bytes());
            }
            self.put(item, depth + 1, output);
        }
        new_line(depth, output);
        output.push(brackets[1]);
    }

    fn put_string(&self, text: &[u8], output: &mut Bytes) {
        output.push(b'"');
        for (start, end, letter) in text.char_indices() {
            match "\x08\x0c\n\r\t\"\\".find(letter) {
                Some(at) => output.extend([b'\\', b"bfnrt\"\\"[at]]),
                None if letter.is_ascii_control() || (self.is_ascii && !letter.is_ascii()) => {
                    letter
                        .encode_utf16(&mut [0; 2])
                        .iter()
                        .for_each(|unit| output.extend(format!("\\u{unit:04x}").bytes()));
                }
                None => output.extend(&text[start..end]),
            }
        }
        output.push(b'"');
    }
}

fn spell(number: f64) -> String {
    let number = number.clamp(f64::MIN, f64::MAX);
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        None => "null".into(),
        Some((digits, exponent)) if !(-4..17).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        Some(_) => number.to_string(),
    }
}

impl Json {
    /// A string's own bytes, or else the value as JSON.
    pub fn to_text(&self) -> Bytes {
        if let Self::Text(text) = self { text.to_vec() } else { Layout::default().write(self) }
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.200}", Layout::default().write(self).to_str_lossy())
    }
}
