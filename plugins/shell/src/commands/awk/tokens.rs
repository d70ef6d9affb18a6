//! Splits an awk program into tokens.

use bstr::ByteSlice;

use crate::system::error::{Bytes, Result};
use crate::text::escapes::{Dialect, control, decode_one};
use crate::text::units::{float_length, leading_float};

/// Each comes before those that are a prefix of it.
const SIGNS: &str =
    "**= ** += -= *= /= %= ^= == <= >= != !~ ++ -- >> && || { } ( ) [ ] ; , + - * / % ^ ! > < | ? : ~ $ = \n";
const KEYWORDS: &str = "BEGIN END function func if else while for do break continue next nextfile exit return delete in getline print printf";

#[derive(Clone, PartialEq, Debug)]
pub enum Token {
    /// An operator, a keyword or a line break.
    Sign(&'static str),
    Name(String),
    /// A name with a `(` right after it.
    Callee(String),
    Number(f64),
    Text(Bytes),
    Regex(Bytes),
}

/// As in a string in a program. A backslash that starts no escape is dropped.
pub fn unescape(mut rest: &[u8]) -> Bytes {
    let mut text = Vec::new();
    while let Some(&byte) = rest.split_off_first() {
        match (byte, rest.first()) {
            (b'\\', Some(next)) if control(*next).is_some() || b"01234567x".contains(next) => {
                rest = &rest[decode_one(rest, Dialect::C, &mut text)..];
            }
            (b'\\', Some(_)) => text.extend(rest.split_off_first().filter(|next| **next != b'\n')),
            _ => text.push(byte),
        }
    }
    text
}

/// The length of a string or an expression, up to the closing `end`.
fn quoted_length(text: &[u8], end: u8) -> Result<usize> {
    let (mut at, mut bracket) = (0, None);
    loop {
        match text.get(at).filter(|byte| **byte != b'\n').ok_or("a string or a regular expression is not closed")? {
            b'\\' => at += 1,
            b'[' if end == b'/' && bracket.is_none() => {
                bracket = Some(at + 1 + usize::from(text.get(at + 1) == Some(&b'^')))
            }
            b'[' if text[at..].starts_with(b"[:") => at += text[at..].find(":]").map_or(0, |end| end + 1),
            b']' if bracket.is_some_and(|first| at > first) => bracket = None,
            byte if *byte == end && bracket.is_none() => return Ok(at),
            _ => {}
        }
        at += 1;
    }
}

pub fn tokenize(mut rest: &[u8]) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    while let Some(&first) = rest.first() {
        let follows_value = !matches!(tokens.last(), None | Some(Token::Sign(_)))
            || matches!(tokens.last(), Some(Token::Sign(")" | "]" | "++" | "--")));
        let (token, length) = match first {
            b' ' | b'\t' | b'\r' => (None, 1),
            b'\\' if rest.starts_with(b"\\\n") => (None, 2),
            b'#' => (None, rest.find_byte(b'\n').unwrap_or(rest.len())),
            b'"' | b'/' if first == b'"' || !follows_value => {
                let inside = &rest[1..][..quoted_length(&rest[1..], first)?];
                let token = if first == b'"' {
                    Token::Text(unescape(inside))
                } else {
                    Token::Regex(inside.replace(r"\/", "/"))
                };
                (Some(token), inside.len() + 2)
            }
            b'0' if matches!(rest.get(1), Some(b'x' | b'X' | b'0'..=b'7')) => {
                return Err("write a number in decimal, with no leading zero".into());
            }
            b'0'..=b'9' | b'.' if float_length(rest) > 0 => {
                (leading_float(rest).map(Token::Number), float_length(rest))
            }
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => {
                let length = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
                let name = rest[..length].to_str_lossy().into_owned();
                let token = match KEYWORDS.split(' ').find(|keyword| *keyword == name) {
                    Some(keyword) => Token::Sign(keyword),
                    None if rest.get(length) == Some(&b'(') => Token::Callee(name),
                    None => Token::Name(name),
                };
                (Some(token), length)
            }
            _ => {
                let sign = SIGNS.split(' ').find(|sign| rest.starts_with(sign.as_bytes()));
                let sign = sign.ok_or_else(|| format!("syntax error at '{:.20}'", rest.to_str_lossy()))?;
                let continues_line = matches!(
                    tokens.last(),
                    Some(Token::Sign("{" | "&&" | "||" | "," | "?" | ":" | "do" | "else" | "\n"))
                );
                let token = Token::Sign(match sign {
                    "**" => "^",
                    "**=" => "^=",
                    _ => sign,
                });
                ((sign != "\n" || !continues_line).then_some(token), sign.len())
            }
        };
        tokens.extend(token);
        rest = &rest[length..];
    }
    Ok(tokens)
}
