//! `{a,b}` and `{1..3}`.

use bstr::ByteSlice;

use crate::syntax::tree::{Part, Word};
use crate::system::error::{Bytes, Error, Result, halt};

const MAX_WORDS: u64 = 1_000_000;

/// Only unquoted bytes can be braces or commas.
#[derive(Clone, Copy)]
enum Token<'a> {
    Byte(u8),
    Other(&'a Part),
}

pub fn has_braces(word: &Word) -> bool {
    word.iter().any(|part| matches!(part, Part::Bare(text) if text.contains(&b'{')))
}

pub fn expand(word: &Word) -> Result<Vec<Word>> {
    let mut tokens = Vec::new();
    for part in word {
        match part {
            Part::Bare(text) => tokens.extend(text.iter().copied().map(Token::Byte)),
            other => tokens.push(Token::Other(other)),
        }
    }
    let (mut words, mut pending) = (Vec::new(), vec![tokens]);
    while let Some(tokens) = pending.pop() {
        let mut groups = (0..tokens.len()).filter_map(|start| Some((start, group(&tokens[start..]).transpose()?)));
        let Some((start, group)) = groups.next() else {
            words.push(to_word(&tokens));
            continue;
        };
        let (length, choices) = group?;
        pending
            .extend(choices.iter().rev().map(|choice| [&tokens[..start], choice, &tokens[start + length..]].concat()));
        if (words.len() + pending.len()) as u64 > MAX_WORDS {
            return Err(too_many());
        }
    }
    Ok(words)
}

fn too_many() -> Error {
    halt(format!("a brace expansion passes the limit of {MAX_WORDS} words; use seq"))
}

fn to_word(tokens: &[Token<'_>]) -> Word {
    let mut word = Word::with_capacity(1);
    for token in tokens {
        match (token, word.last_mut()) {
            (Token::Byte(byte), Some(Part::Bare(text))) => text.push(*byte),
            (Token::Byte(byte), _) => word.push(Part::Bare(vec![*byte])),
            (Token::Other(part), _) => word.push((*part).clone()),
        }
    }
    word
}

/// A group's length and its choices.
type Group<'a> = (usize, Vec<Vec<Token<'a>>>);

/// The group that `tokens` starts with, if any.
fn group<'a>(tokens: &[Token<'a>]) -> Result<Option<Group<'a>>> {
    if !matches!(tokens[0], Token::Byte(b'{')) {
        return Ok(None);
    }
    let (mut depth, mut choices, mut from) = (0, Vec::new(), 1);
    for (at, token) in tokens.iter().enumerate() {
        match token {
            Token::Byte(b'{') => depth += 1,
            Token::Byte(b'}') if depth > 1 => depth -= 1,
            Token::Byte(b',') if depth == 1 => choices.push(tokens[std::mem::replace(&mut from, at + 1)..at].to_vec()),
            Token::Byte(b'}') if choices.is_empty() => {
                let [Part::Bare(inside)] = &to_word(&tokens[1..at])[..] else { break };
                let as_tokens = |text: Bytes| text.into_iter().map(Token::Byte).collect();
                return Ok(range(inside).transpose()?.map(|all| (at + 1, all.into_iter().map(as_tokens).collect())));
            }
            Token::Byte(b'}') => {
                choices.push(tokens[from..at].to_vec());
                return Ok(Some((at + 1, choices)));
            }
            _ => {}
        }
    }
    Ok(None)
}

fn range(inside: &[u8]) -> Option<Result<Vec<Bytes>>> {
    let (first, rest) = inside.to_str().ok()?.split_once("..")?;
    let (last, step) = rest.split_once("..").unwrap_or((rest, "1"));
    let step = step.parse::<i64>().ok()?.unsigned_abs().max(1);
    let (from, to, are_letters) = match (first.as_bytes(), last.as_bytes()) {
        ([from], [to]) if from.is_ascii_alphabetic() && to.is_ascii_alphabetic() => {
            ((*from).into(), (*to).into(), true)
        }
        _ => (first.parse::<i64>().ok()?, last.parse::<i64>().ok()?, false),
    };
    let steps = from.abs_diff(to) / step;
    if steps >= MAX_WORDS {
        return Some(Err(too_many()));
    }
    let is_padded = |text: &str| matches!(text.trim_start_matches('-').as_bytes(), [b'0', _, ..]);
    let width = if is_padded(first) || is_padded(last) { first.len().max(last.len()) } else { 0 };
    let item = |count: u64| {
        let value = if from <= to {
            from.wrapping_add_unsigned(count * step)
        } else {
            from.wrapping_sub_unsigned(count * step)
        };
        if are_letters { vec![value as u8] } else { format!("{value:0width$}").into() }
    };
    Some(Ok((0..=steps).map(item).collect()))
}
