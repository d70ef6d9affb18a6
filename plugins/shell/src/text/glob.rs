//! The shell's patterns: `*`, `?`, `[…]`, and groups such as `@(a|b)`.
//!
//! Matching follows the set of places that the pattern has reached, so no pattern takes exponential time.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::units::{first_length, with_case};
use crate::system::error::Bytes;

const MAX_NESTING: usize = 32;
pub const SPECIAL: &[u8] = b"\\*?[]()|+@!^-&";

pub struct Glob {
    pieces: Vec<Piece>,
    ignores_case: bool,
}

enum Piece {
    Text(Bytes),
    AnyText,
    AnyCharacter,
    Set {
        is_negated: bool,
        members: Vec<Member>,
    },
    /// The sign before the parenthesis, and the alternatives.
    Group(u8, Vec<Vec<Piece>>),
}

enum Member {
    Range(u32, u32),
    Class(Bytes),
}

impl Glob {
    pub fn new(pattern: &[u8], ignores_case: bool) -> Self {
        let pattern = if ignores_case { with_case(pattern, false) } else { pattern.into() };
        Self { pieces: parse(&mut &pattern[..], 0), ignores_case }
    }

    /// The only text that matches, if the pattern has no wildcard.
    pub fn literal(&self) -> Option<&[u8]> {
        match &self.pieces[..] {
            [] => Some(b""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        let lower = self.ignores_case.then(|| with_case(text, false));
        let text = lower.as_deref().unwrap_or(text);
        self.prefixes(text).last() == Some(&text.len())
    }

    /// The lengths of all the prefixes that match, shortest first.
    pub fn prefixes(&self, text: &[u8]) -> Vec<usize> {
        advance(&self.pieces, text, vec![0])
    }
}

/// Inside a group, this stops before a `|` or `)`.
fn parse(rest: &mut &[u8], depth: usize) -> Vec<Piece> {
    let mut pieces = Vec::new();
    while let Some((&byte, mut after)) = rest.split_first() {
        let piece = match byte {
            b'|' | b')' if depth > 0 => break,
            b'?' | b'*' | b'+' | b'@' | b'!'
                if after.starts_with(b"(") && after.contains(&b')') && depth < MAX_NESTING =>
            {
                let mut alternatives = Vec::new();
                while matches!(after.split_off_first(), Some(b'(' | b'|')) {
                    alternatives.push(parse(&mut after, depth + 1));
                }
                Piece::Group(byte, alternatives)
            }
            b'*' => Piece::AnyText,
            b'?' => Piece::AnyCharacter,
            b'[' => parse_set(&mut after).unwrap_or(Piece::Text(vec![byte])),
            b'\\' => Piece::Text(vec![*after.split_off_first().unwrap_or(&byte)]),
            _ => Piece::Text(vec![byte]),
        };
        *rest = after;
        match (pieces.last_mut(), piece) {
            (Some(Piece::Text(text)), Piece::Text(more)) => text.extend(more),
            (_, piece) => pieces.push(piece),
        }
    }
    pieces
}

/// The first character's number. A stray byte gets one that no character has.
fn code(text: &[u8]) -> Option<u32> {
    Some(bstr::decode_utf8(text).0.map_or(0xDC00 + u32::from(*text.first()?), u32::from))
}

fn parse_set(pattern: &mut &[u8]) -> Option<Piece> {
    let is_negated = matches!(pattern.first(), Some(b'!' | b'^'));
    let (mut rest, mut members) = (&pattern[usize::from(is_negated)..], Vec::new());
    let take = |rest: &mut &[u8]| {
        let text = rest.strip_prefix(b"\\").unwrap_or(rest);
        *rest = &text[first_length(text)..];
        code(text)
    };
    while members.is_empty() || !rest.starts_with(b"]") {
        if let Some((name, after)) = rest.strip_prefix(b"[:").and_then(|inside| inside.split_once_str(":]")) {
            members.push(Member::Class(name.into()));
            rest = after;
            continue;
        }
        let first = take(&mut rest)?;
        let is_range = matches!(rest, [b'-', next, ..] if *next != b']');
        rest = &rest[usize::from(is_range)..];
        members.push(Member::Range(first, if is_range { take(&mut rest)? } else { first }));
    }
    *pattern = &rest[1..];
    Some(Piece::Set { is_negated, members })
}

/// Whether `letter` is in a class such as `alpha`. `None` if there is no such class.
pub fn is_in_class(letter: char, class: &[u8]) -> Option<bool> {
    Some(match class {
        b"alpha" => letter.is_alphabetic(),
        b"alnum" => letter.is_alphanumeric(),
        b"word" => letter.is_alphanumeric() || letter == '_',
        b"digit" => letter.is_ascii_digit(),
        b"xdigit" => letter.is_ascii_hexdigit(),
        b"upper" => letter.is_uppercase(),
        b"lower" => letter.is_lowercase(),
        b"space" => letter.is_whitespace(),
        b"blank" => matches!(letter, ' ' | '\t'),
        b"cntrl" => letter.is_control(),
        b"print" => !letter.is_control(),
        b"graph" => !letter.is_control() && !letter.is_whitespace(),
        b"punct" => !letter.is_control() && !letter.is_whitespace() && !letter.is_alphanumeric(),
        b"ascii" => letter.is_ascii(),
        _ => return None,
    })
}

fn boundaries(text: &[u8], from: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(from), |at| (*at < text.len()).then(|| at + first_length(&text[*at..])))
}

/// The places that `pieces` can reach from `places`, in order.
fn advance(pieces: &[Piece], text: &[u8], mut places: Vec<usize>) -> Vec<usize> {
    for piece in pieces {
        let Some(&first) = places.first() else { break };
        let past_character = |fits: &dyn Fn(u32) -> bool| -> Vec<usize> {
            let fitting = places.iter().filter(|at| code(&text[**at..]).is_some_and(fits));
            fitting.map(|at| at + first_length(&text[*at..])).collect()
        };
        places = match piece {
            Piece::Text(wanted) => {
                places.iter().filter(|at| text[**at..].starts_with(wanted)).map(|at| at + wanted.len()).collect()
            }
            Piece::AnyText => boundaries(text, first).collect(),
            Piece::AnyCharacter => past_character(&|_| true),
            Piece::Set { is_negated, members } => past_character(&|code| {
                let holds = |member: &Member| match member {
                    Member::Range(low, high) => (*low..=*high).contains(&code),
                    Member::Class(name) => char::from_u32(code).and_then(|c| is_in_class(c, name)) == Some(true),
                };
                members.iter().any(holds) != *is_negated
            }),
            Piece::Group(sign, alternatives) => advance_group(*sign, alternatives, text, places),
        };
    }
    places
}

fn advance_group(sign: u8, alternatives: &[Vec<Piece>], text: &[u8], mut places: Vec<usize>) -> Vec<usize> {
    let once = |places: &[usize]| -> BTreeSet<usize> {
        alternatives.iter().flat_map(|pieces| advance(pieces, text, places.into())).collect()
    };
    let mut reached = BTreeSet::new();
    if matches!(sign, b'?' | b'*') {
        reached.extend(&places);
    }
    match sign {
        b'!' => {
            for place in places {
                let excluded = once(&[place]);
                reached.extend(boundaries(text, place).filter(|end| !excluded.contains(end)));
            }
        }
        b'*' | b'+' => {
            while !places.is_empty() {
                places = once(&places).into_iter().filter(|end| reached.insert(*end)).collect();
            }
        }
        _ => reached.extend(once(&places)),
    }
    reached.into_iter().collect()
}
