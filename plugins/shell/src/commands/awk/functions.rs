//! The built-in functions of awk that do no input or output.

use std::cmp::Ordering;

use bstr::ByteSlice;

use super::code::Special;
use super::state::State;
use super::value::{Array, Text, Value};
use crate::system::error::{Bytes, Result};
use crate::system::files::random;
use crate::text::dates;
use crate::text::regex::Regex;
use crate::text::units::{characters, with_case};

pub fn arithmetic(sign: u8, left: f64, right: f64) -> Result<f64> {
    Ok(match sign {
        b'/' | b'%' if right == 0.0 => return Err("division by zero attempted".into()),
        b'+' => left + right,
        b'-' => left - right,
        b'*' => left * right,
        b'/' => left / right,
        b'%' => left % right,
        _ => left.powf(right),
    })
}

/// Makes `values` the array's elements, counted from 1, and gives their number.
fn fill(array: &Value, values: Vec<Value>) -> Result<Value> {
    let (Value::Array(array), count) = (array, values.len()) else { return Err("an array was expected".into()) };
    array.replace(values.into_iter().enumerate().map(|(at, value)| (key(at + 1), value)).collect());
    Ok(Value::count(count))
}

pub fn key(index: usize) -> Text {
    index.to_string().as_bytes().into()
}

/// Whole numbers come in their order, and other keys as they were added. The first is last.
pub fn keys_to_visit(array: &Array) -> Value {
    let mut keys: Vec<Text> = array.borrow().keys().cloned().collect();
    if keys.iter().all(|key| key.iter().all(u8::is_ascii_digit)) {
        keys.sort_by(|one, other| (one.len(), one).cmp(&(other.len(), other)));
    }
    Value::Array(Array::new(std::cell::RefCell::new(keys.into_iter().rev().map(|key| (key, Value::Unset)).collect())))
}

/// The text with its matches replaced, and their number. `only` picks one match, counted from 1.
pub fn substitute(
    regex: &Regex,
    text: &[u8],
    replacement: &[u8],
    only: Option<usize>,
    has_groups: bool,
) -> Result<(Bytes, usize)> {
    let matches = regex.find_all(text, only.unwrap_or(usize::MAX))?;
    let (mut changed, mut kept_from) = (Vec::new(), 0);
    for found in matches.iter().skip(only.unwrap_or(1) - 1) {
        changed.extend(&text[kept_from..found.start]);
        kept_from = found.end;
        let mut rest = replacement;
        while let Some(&byte) = rest.split_off_first() {
            match (byte, rest) {
                (b'&', _) => changed.extend(&text[found.clone()]),
                (b'\\', [digit @ b'0'..=b'9', after @ ..]) if has_groups => {
                    let group = regex.groups(text, found.start)?.get(usize::from(digit - b'0')).cloned().flatten();
                    changed.extend(&text[group.unwrap_or_default()]);
                    rest = after;
                }
                (b'\\', [b'&', ..] | [b'\\', b'&', ..] | [b'\\', b'\\', b'&' | b'\\', ..]) => {
                    changed.extend(rest.split_off_first())
                }
                (b'\\', [b'\\', ..]) if has_groups => changed.extend(rest.split_off_first()),
                _ => changed.push(byte),
            }
        }
    }
    changed.extend(&text[kept_from..]);
    Ok((changed, matches.len()))
}

pub fn call(state: &mut State, name: &str, arguments: &[Value], zone: Option<&[u8]>) -> Result<Value> {
    let texts: Vec<Text> = arguments.iter().map(|value| state.text(value)).collect();
    let length = |text: &[u8]| if text.is_ascii() { text.len() } else { characters(text).count() };
    let number = |at: usize| arguments.get(at).map(Value::number);
    Ok(match (name, arguments) {
        ("length", [Value::Array(array)]) => Value::count(array.borrow().len()),
        ("length", _) => Value::count(length(&texts[0])),
        ("substr", _) => {
            let start = number(1).unwrap_or(1.0).trunc().max(1.0) as usize;
            let count = number(2).map_or(usize::MAX, |count| count as usize);
            Value::Text(characters(&texts[0]).skip(start - 1).take(count).flatten().copied().collect())
        }
        ("index", _) => Value::count(texts[0].find(&texts[1]).map_or(0, |at| length(&texts[0][..at]) + 1)),
        ("split", [_, array, ..]) => {
            let separator = texts.get(2).cloned().unwrap_or_else(|| state.special_text(Special::FieldSeparator));
            fill(array, state.split(&texts[0], &separator)?)?
        }
        ("gensub", _) => {
            let only = (!matches!(texts[2][..], [b'g' | b'G', ..])).then(|| (arguments[2].number() as usize).max(1));
            Value::text(&substitute(&*state.regex(&texts[0])?, &texts[3], &texts[1], only, true)?.0)
        }
        ("match", _) => {
            let (text, groups) = (&texts[0], state.regex(&texts[1])?.groups(&texts[0], 0)?);
            if let Some(Value::Array(array)) = arguments.get(2) {
                let found = groups
                    .iter()
                    .enumerate()
                    .filter_map(|(at, group)| Some((key(at), Value::input(&text[group.clone()?]))));
                array.replace(found.collect());
            }
            let whole = groups.first().cloned().flatten();
            let start = Value::count(whole.as_ref().map_or(0, |whole| length(&text[..whole.start]) + 1));
            *state.special(Special::MatchLength) =
                Value::Number(whole.map_or(-1.0, |whole| length(&text[whole]) as f64));
            *state.special(Special::MatchStart) = start.clone();
            start
        }
        ("sprintf", [_, values @ ..]) => Value::text(&state.sprintf(&texts[0], values)?),
        ("tolower" | "toupper", _) => Value::text(&with_case(&texts[0], name == "toupper")),
        ("asort" | "asorti", [Value::Array(array), ..]) => {
            let item =
                |(key, value): (&Text, &Value)| if name == "asort" { value.clone() } else { Value::Text(key.clone()) };
            let mut items: Vec<_> = array.borrow().iter().map(item).collect();
            items.sort_by(|one, other| match (one.is_numeric(), other.is_numeric()) {
                (true, true) => one.number().total_cmp(&other.number()),
                (false, false) => state.compare(one, other).unwrap_or(Ordering::Equal),
                (is_numeric, _) => false.cmp(&is_numeric).then(Ordering::Greater),
            });
            fill(&arguments[arguments.len() - 1], items)?
        }
        ("asort" | "asorti", _) => return Err("an array was expected".into()),
        ("systime", _) => Value::Number(jiff::Timestamp::now().as_second() as f64),
        ("strftime", _) => {
            let time = dates::from_seconds(number(1).map(|seconds| seconds as i64))?.to_zoned(dates::zone(zone)?);
            Value::text(dates::format(&texts[0], &time)?.as_bytes())
        }
        ("srand", _) => {
            let seed = number(0).unwrap_or_else(|| (random() >> 32) as f64);
            state.random = seed.to_bits();
            Value::Number(std::mem::replace(&mut state.seed, seed))
        }
        ("rand", _) => {
            use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
            state.random = BuildHasherDefault::<DefaultHasher>::new().hash_one(state.random);
            Value::Number((state.random >> 11) as f64 / (1u64 << 53) as f64)
        }
        _ => {
            let value = arguments[0].number();
            Value::Number(match name {
                "sqrt" => value.sqrt(),
                "exp" => value.exp(),
                "log" => value.ln(),
                "sin" => value.sin(),
                "cos" => value.cos(),
                "atan2" => value.atan2(arguments[1].number()),
                _ => value.trunc(),
            })
        }
    })
}
