//! The values of parameters, and what `${…}` does to them.

use std::ops::Range;
use std::rc::Rc;

use bstr::ByteSlice;

use super::shell::{PROCESS_ID, Shell};
use super::variables::Value;
use crate::system::error::{Bytes, Result};
use crate::system::files::random;
use crate::text::glob::Glob;
use crate::text::units::{characters, first_length, with_case};

/// The letters of `set`, and the options that they stand for.
pub const OPTION_LETTERS: [(u8, &str); 7] = [
    (b'a', "allexport"),
    (b'e', "errexit"),
    (b'f', "noglob"),
    (b'u', "nounset"),
    (b'x', "xtrace"),
    (b'C', "noclobber"),
    (b'E', "errtrace"),
];

/// A variable, or a special parameter such as `?` or `1`.
pub fn value_of(shell: &Shell, name: &str) -> Rc<Value> {
    if let Some(variable) = shell.variables.get(name) {
        return variable.value.clone();
    }
    let number = |value: &dyn ToString| Value::Scalar(value.to_string().into());
    let since_1970 = || std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    Rc::new(match name {
        "@" | "*" => Value::list(shell.arguments.clone()),
        "#" => number(&shell.arguments.len()),
        "?" => number(&shell.status),
        "$" | "BASHPID" => number(&PROCESS_ID),
        "!" => shell.at.last_job.map_or(Value::None, |id| number(&id)),
        "-" => Value::Scalar(OPTION_LETTERS.iter().filter(|(_, name)| shell.is_on(name)).map(|on| on.0).collect()),
        "RANDOM" => number(&(random() % 32768)),
        "LINENO" => number(&shell.at.line),
        "SECONDS" => number(&shell.clock.1.saturating_add(shell.clock.0.elapsed().as_secs())),
        "EPOCHSECONDS" => number(&since_1970().as_secs()),
        "EPOCHREALTIME" => number(&format!("{:.6}", since_1970().as_secs_f64())),
        "PIPESTATUS" => Value::list(shell.at.pipe_statuses.iter().map(|status| status.to_string().into())),
        "FUNCNAME" => Value::list(shell.at.functions.iter().rev().cloned()),
        "BASH_SOURCE" => Value::list(shell.at.sources.iter().rev().cloned()),
        "BASH_VERSINFO" => Value::list(["5", "2", "0"].map(Bytes::from)),
        _ => match name.parse::<usize>() {
            Ok(0) => Value::Scalar(shell.name.clone()),
            Ok(number) => shell.arguments.get(number - 1).cloned().map_or(Value::None, Value::Scalar),
            Err(_) => Value::None,
        },
    })
}

/// Splits `name[index]`.
pub fn split_subscript(text: &[u8]) -> (String, Option<&[u8]>) {
    match text.strip_suffix(b"]").and_then(|text| text.split_once_str("[")) {
        Some((name, index)) => (name.to_str_lossy().into(), Some(index)),
        None => (text.to_str_lossy().into(), None),
    }
}

/// Where the longest or shortest suffix that matches begins.
fn suffix(text: &[u8], pattern: &Glob, is_longest: bool) -> Option<usize> {
    let mut starts = vec![0];
    for character in characters(text) {
        starts.push(starts[starts.len() - 1] + character.len());
    }
    let fits = |start: &usize| pattern.matches(&text[*start..]);
    if is_longest { starts.into_iter().find(fits) } else { starts.into_iter().rfind(fits) }
}

pub fn trim(text: &[u8], sign: &str, pattern: &Glob) -> Bytes {
    match sign {
        "#" => text[pattern.prefixes(text).first().copied().unwrap_or(0)..].into(),
        "##" => text[pattern.prefixes(text).pop().unwrap_or(0)..].into(),
        _ => text[..suffix(text, pattern, sign == "%%").unwrap_or(text.len())].into(),
    }
}

/// What matched is put between the pieces of `replacement`, where it had an `&`.
pub fn replace(text: &[u8], sign: &str, pattern: &Glob, replacement: &[Bytes]) -> Bytes {
    let mut matches: Vec<Range<usize>> = Vec::new();
    match sign {
        "/#" => matches.extend(pattern.prefixes(text).pop().map(|end| 0..end)),
        "/%" => matches.extend(suffix(text, pattern, true).map(|start| start..text.len())),
        _ => {
            let mut at = 0;
            while at < text.len() && (sign == "//" || matches.is_empty()) {
                let length = pattern.prefixes(&text[at..]).pop().filter(|length| *length > 0);
                matches.extend(length.map(|length| at..at + length));
                at += length.unwrap_or_else(|| first_length(&text[at..]));
            }
        }
    }
    let (mut changed, mut kept_from) = (Vec::new(), 0);
    for found in matches {
        changed.extend(&text[kept_from..found.start]);
        kept_from = found.end;
        changed.extend(bstr::join(&text[found], replacement));
    }
    changed.extend(&text[kept_from..]);
    changed
}

pub fn change_case(text: &[u8], sign: &str, pattern: &Glob) -> Bytes {
    let change = |(at, character): (usize, &[u8])| {
        let is_meant = (at == 0 || sign.len() == 2) && (pattern.literal() == Some(b"") || pattern.matches(character));
        if is_meant { with_case(character, sign.starts_with('^')) } else { character.into() }
    };
    characters(text).enumerate().flat_map(change).collect()
}

/// The part of `count` things that `${name:offset:length}` means.
pub fn slice(count: usize, offset: i64, length: Option<i64>) -> Result<Range<usize>> {
    let count = count as i64;
    let start = if offset < 0 { count + offset } else { offset };
    let end = match length {
        _ if !(0..=count).contains(&start) => return Ok(0..0),
        None => count,
        Some(length) if length >= 0 => start.saturating_add(length).min(count),
        Some(length) if count + length >= start => count + length,
        Some(length) => return Err(format!("{length}: substring expression < 0").into()),
    };
    Ok(start as usize..end as usize)
}
