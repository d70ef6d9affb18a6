//! The text that sed's `s` and `l` make of a line.

use super::script::{Piece, Substitution};
use crate::system::error::{Bytes, Result};
use crate::text::escapes::control;
use crate::text::regex::Regex;
use crate::text::units::{first_length, with_case};

/// `None` if nothing matched.
pub fn substitute(regex: &Regex, substitution: &Substitution, line: &[u8]) -> Result<Option<Bytes>> {
    let Substitution { replacement, first, is_global, .. } = substitution;
    let matches = regex.find_all(line, if *is_global { usize::MAX } else { *first })?;
    if matches.len() < *first {
        return Ok(None);
    }
    let needs_groups = replacement.iter().any(|piece| matches!(piece, Piece::Group(1..)));
    let (mut changed, mut kept_from) = (Vec::with_capacity(line.len()), 0);
    for found in &matches[first - 1..] {
        changed.extend(&line[kept_from..found.start]);
        kept_from = found.end;
        let groups = if needs_groups { regex.groups(line, found.start)? } else { vec![Some(found.clone())] };
        // Whether all the text, and the next character, become upper case or lower.
        let (mut all_upper, mut next_upper) = (None, None);
        for piece in replacement {
            let mut text = match piece {
                Piece::Text(text) => text,
                Piece::Group(at) => &line[groups.get(*at).cloned().flatten().unwrap_or_default()],
                Piece::Case(letter @ (b'u' | b'l')) => {
                    next_upper = Some(*letter == b'u');
                    continue;
                }
                Piece::Case(letter) => {
                    all_upper = (*letter != b'E').then_some(*letter == b'U');
                    continue;
                }
            };
            if let Some(upper) = next_upper.take_if(|_| !text.is_empty()) {
                changed.extend(with_case(text.split_off(..first_length(text)).unwrap_or_default(), upper));
            }
            match all_upper {
                Some(upper) => changed.extend(with_case(text, upper)),
                None => changed.extend(text),
            }
        }
    }
    changed.extend(&line[kept_from..]);
    Ok(Some(changed))
}

pub fn listed(line: &[u8]) -> Bytes {
    const WIDTH: usize = 69;
    let (mut text, mut column) = (String::new(), 0);
    for &byte in line {
        let shown = match "abfnrtv".bytes().find(|name| control(*name) == Some(byte)) {
            Some(name) => format!("\\{}", char::from(name)),
            None if byte == b'\\' => r"\\".into(),
            None if (b' '..=b'~').contains(&byte) => char::from(byte).into(),
            None => format!("\\{byte:03o}"),
        };
        if column + shown.len() > WIDTH {
            text += "\\\n";
            column = 0;
        }
        column += shown.len();
        text += &shown;
    }
    (text + "$\n").into()
}
