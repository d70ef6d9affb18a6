//! Reads words, with their quotes and expansions.

use std::rc::Rc;

use bstr::ByteSlice;

use super::cursor::{Cursor, ends_word, name_length};
use super::tree::{Operation, Parameter, Part, Word};
use crate::system::error::Result;
use crate::text::escapes::{Dialect, decode};

/// Where a word stands, which decides what ends it and what quotes mean in it.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Command,
    /// After `=~`, where parentheses and bars belong to the word.
    Regex,
    DoubleQuotes,
    Heredoc,
    /// Up to one of these bytes, as inside `${…}`.
    Until(&'static [u8]),
    /// As `Until`, but brackets nest.
    Expression(&'static [u8]),
    /// The word of `"${name:-word}"`, where single quotes are plain text.
    QuotedFallback,
}

fn push(word: &mut Word, text: &[u8], is_quoted: bool) {
    match (word.last_mut(), is_quoted) {
        (Some(Part::Quoted(last)), true) | (Some(Part::Bare(last)), false) => last.extend(text),
        (_, true) => word.push(Part::Quoted(text.into())),
        (_, false) => word.push(Part::Bare(text.into())),
    }
}

/// A word that must be there.
pub fn required(cursor: &mut Cursor<'_>) -> Result<Word> {
    cursor.skip_blanks();
    Some(read(cursor, Place::Command)?).filter(|word| !word.is_empty()).ok_or_else(|| cursor.expected("a word"))
}

pub fn read(cursor: &mut Cursor<'_>, place: Place) -> Result<Word> {
    let is_quoted = matches!(place, Place::DoubleQuotes | Place::Heredoc | Place::QuotedFallback);
    let (mut word, mut depth) = (Word::new(), 0);
    while let Some(byte) = cursor.peek() {
        if place == Place::Command
            && let Some(sign) = cursor.eat_any(&["<(", ">("])
        {
            let list = Rc::new(cursor.nested(cursor.read_list)?);
            cursor.expect(")")?;
            word.push(Part::Process { list, is_read: sign == "<(" });
            continue;
        }
        let opens_group = byte == b'('
            && matches!(word.last(), Some(Part::Bare(text)) if text.last().is_some_and(|last| b"?*+@!".contains(last)));
        let is_end = match place {
            Place::Command => ends_word(byte) && !opens_group,
            Place::Regex => b" \t\n;&)".contains(&byte),
            Place::DoubleQuotes => byte == b'"',
            Place::Heredoc => false,
            Place::Until(ends) | Place::Expression(ends) => ends.contains(&byte),
            Place::QuotedFallback => byte == b'}',
        };
        if is_end && depth == 0 {
            break;
        }
        match (place, byte) {
            (Place::Command | Place::Regex | Place::Expression(_), b'(') | (Place::Expression(_), b'[') => depth += 1,
            (_, b')') | (Place::Expression(_), b']') if depth > 0 => depth -= 1,
            _ => {}
        }
        cursor.take(1);
        match byte {
            b'\\' => match cursor.peek() {
                Some(b'\n') => drop(cursor.take(1)),
                Some(b'$' | b'`' | b'\\') => push(&mut word, cursor.take(1), true),
                Some(b'"') if place != Place::Heredoc => push(&mut word, cursor.take(1), true),
                Some(b'}') if place == Place::QuotedFallback => push(&mut word, cursor.take(1), true),
                Some(_) if !is_quoted => push(&mut word, cursor.take(1), true),
                _ => push(&mut word, b"\\", true),
            },
            b'\'' if !is_quoted => {
                let length = cursor.rest.find_byte(b'\'').unwrap_or(usize::MAX);
                push(&mut word, cursor.take(length), true);
                cursor.expect("'")?;
            }
            b'"' if place != Place::Heredoc => {
                word.push(Part::DoubleQuoted(cursor.nested(|cursor| read(cursor, Place::DoubleQuotes))?));
                cursor.expect("\"")?;
            }
            b'`' => word.push(cursor.nested(|cursor| backquoted(cursor, place))?),
            b'$' if !is_quoted && cursor.is_at("\"") => {}
            b'$' if !matches!(place, Place::DoubleQuotes | Place::Heredoc) && cursor.eat("'") => {
                let mut length = 0;
                while let Some(byte) = cursor.rest.get(length).filter(|byte| **byte != b'\'') {
                    length += if *byte == b'\\' { 2 } else { 1 };
                }
                let (text, _) = decode(cursor.take(length), Dialect::C);
                push(&mut word, text.split_str("\0").next().unwrap_or_default(), true);
                cursor.expect("'")?;
            }
            b'$' => match cursor.nested(|cursor| expansion(cursor, is_quoted))? {
                Some(part) => word.push(part),
                None => push(&mut word, b"$", is_quoted),
            },
            _ => push(&mut word, &[byte], is_quoted),
        }
    }
    Ok(word)
}

fn backquoted(cursor: &mut Cursor<'_>, place: Place) -> Result<Part> {
    let mut text = Vec::new();
    while !cursor.rest.is_empty() && !cursor.is_at("`") {
        match cursor.rest {
            [b'\\', b'$' | b'`' | b'\\', ..] => text.push(cursor.take(2)[1]),
            [b'\\', b'"', ..] if place == Place::DoubleQuotes => text.push(cursor.take(2)[1]),
            _ => text.extend(cursor.take(1)),
        }
    }
    cursor.expect("`")?;
    let mut inner = cursor.inside(&text);
    let list = (inner.read_list)(&mut inner)?;
    if inner.rest.is_empty() { Ok(Part::Output(Rc::new(list))) } else { Err(inner.expected("a command")) }
}

/// Whether the cursor is at `((…))`, rather than at two subshells.
pub fn is_at_arithmetic(cursor: &Cursor<'_>) -> bool {
    let Some(inside) = cursor.rest.strip_prefix(b"((") else { return false };
    let mut depth = 0;
    let end = inside.iter().position(|byte| {
        depth += i32::from(*byte == b'(') - i32::from(*byte == b')');
        depth < 0
    });
    end.is_some_and(|end| inside.get(end + 1) == Some(&b')'))
}

pub fn arithmetic(cursor: &mut Cursor<'_>) -> Result<Word> {
    cursor.expect("((")?;
    let expression = read(cursor, Place::Expression(b")"))?;
    cursor.expect("))")?;
    Ok(expression)
}

/// What follows a `$`. `None` if the sign stands for itself.
fn expansion(cursor: &mut Cursor<'_>, is_quoted: bool) -> Result<Option<Part>> {
    if is_at_arithmetic(cursor) {
        return Ok(Some(Part::Arithmetic(arithmetic(cursor)?)));
    }
    if cursor.eat("(") {
        let outer_heredocs = std::mem::take(&mut cursor.heredocs);
        let list = (cursor.read_list)(cursor)?;
        cursor.expect(")")?;
        cursor.heredocs.splice(..0, outer_heredocs);
        return Ok(Some(Part::Output(Rc::new(list))));
    }
    if let Some(expression) = subscript(cursor)? {
        return Ok(Some(Part::Arithmetic(expression)));
    }
    let parameter = match name_length(cursor.rest).max(special_length(cursor.rest)) {
        0 if cursor.eat("{") => braced(cursor, is_quoted)?,
        0 => return Ok(None),
        length => Parameter { name: cursor.take_text(length), ..Parameter::default() },
    };
    Ok(Some(Part::Parameter(Rc::new(parameter))))
}

fn special_length(text: &[u8]) -> usize {
    usize::from(text.first().is_some_and(|byte| b"@*#?$!-0123456789".contains(byte)))
}

pub fn subscript(cursor: &mut Cursor<'_>) -> Result<Option<Word>> {
    if !cursor.eat("[") {
        return Ok(None);
    }
    let index = read(cursor, Place::Expression(b"]"))?;
    cursor.expect("]")?;
    Ok(Some(index))
}

fn braced(cursor: &mut Cursor<'_>, is_quoted: bool) -> Result<Parameter> {
    let has_prefix =
        matches!(cursor.rest, [b'#' | b'!', next, ..] if next.is_ascii_alphanumeric() || b"_@*#".contains(next));
    let prefix = if has_prefix { cursor.eat_any(&["#", "!"]) } else { None };
    let digits = cursor.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let name = cursor.take_text(name_length(cursor.rest).max(digits).max(special_length(cursor.rest)));
    if name.is_empty() {
        return Err(cursor.expected("a variable's name"));
    }
    let index = subscript(cursor)?;
    let operation = match prefix {
        Some("#") => Operation::Length,
        Some(_) if cursor.is_at("*}") || cursor.is_at("@}") => {
            cursor.take(1);
            Operation::Names
        }
        _ => operation(cursor, is_quoted)?,
    };
    cursor.expect("}")?;
    Ok(Parameter { name, index, is_indirect: prefix == Some("!"), operation })
}

fn operation(cursor: &mut Cursor<'_>, is_quoted: bool) -> Result<Operation> {
    let to_end = Place::Until(b"}");
    Ok(if let Some(sign) = cursor.eat_any(&[":-", ":=", ":?", ":+", "-", "=", "?", "+"]) {
        let word = read(cursor, if is_quoted { Place::QuotedFallback } else { to_end })?;
        Operation::Fallback { sign: sign.as_bytes()[sign.len() - 1], counts_empty: sign.len() == 2, word }
    } else if let Some(sign) = cursor.eat_any(&["##", "#", "%%", "%"]) {
        Operation::Trim(sign, read(cursor, to_end)?)
    } else if let Some(sign) = cursor.eat_any(&["^^", "^", ",,", ","]) {
        Operation::Case(sign, read(cursor, to_end)?)
    } else if let Some(sign) = cursor.eat_any(&["//", "/#", "/%", "/"]) {
        let mut pattern = if sign == "//" && cursor.eat("/") { vec![Part::Quoted(b"/".into())] } else { Vec::new() };
        pattern.extend(read(cursor, Place::Until(b"/}"))?);
        cursor.eat("/");
        Operation::Replace(sign, pattern, read(cursor, to_end)?)
    } else if cursor.eat(":") {
        let offset = read(cursor, Place::Expression(b":}"))?;
        Operation::Slice(offset, if cursor.eat(":") { Some(read(cursor, to_end)?) } else { None })
    } else if let Some(sign) = cursor.eat_any(&["@Q", "@E", "@U", "@u", "@L"]) {
        Operation::Transform(sign.as_bytes()[1])
    } else {
        Operation::Value
    })
}

/// Skips blanks, comments and line breaks, and reads the heredocs that begin at those.
pub fn skip_lines(cursor: &mut Cursor<'_>) -> Result {
    cursor.skip_blanks();
    while cursor.eat("\n") {
        for heredoc in std::mem::take(&mut cursor.heredocs) {
            let mut text = Vec::new();
            while let Some(line) = cursor.rest.lines_with_terminator().next() {
                cursor.take(line.len());
                let tabs = line.iter().take_while(|byte| heredoc.strips_tabs && **byte == b'\t').count();
                if line[tabs..].strip_suffix(b"\n").unwrap_or(&line[tabs..]) == heredoc.delimiter {
                    break;
                }
                text.extend(&line[tabs..]);
            }
            let word = if heredoc.is_quoted {
                vec![Part::Quoted(text)]
            } else {
                read(&mut cursor.inside(&text), Place::Heredoc)?
            };
            let _ = heredoc.text.set(vec![Part::DoubleQuoted(word)]);
        }
        cursor.skip_blanks();
    }
    Ok(())
}
