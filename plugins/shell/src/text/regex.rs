//! Regular expressions as POSIX and GNU spell them, translated for `fancy_regex`.

use std::cell::OnceCell;
use std::ops::Range;

use bstr::ByteSlice;
use fancy_regex::{BytesMode, RegexBuilder};

use super::escapes::{control, digits};
use super::units::first_length;
use crate::system::error::{Error, Result, halt};

const MAX_BACKTRACKING_STEPS: usize = 100_000_000;
const MAX_COMPILED_BYTES: usize = 100 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Basic,
    Extended,
    Fixed,
    /// As `Basic`, but `+` and `?` need no backslash. `find` has it.
    Emacs,
    /// Perl's and Rust's. The first alternative that matches wins, rather than the longest.
    Perl,
}

#[derive(Clone, Copy)]
pub struct Style {
    pub syntax: Syntax,
    pub ignores_case: bool,
    /// Whether `\n`, `\t` and `\x41` stand for characters, in brackets too, as in sed and awk.
    pub has_escapes: bool,
    /// Whether `^` and `$` match at each line break.
    pub is_multiline: bool,
}

impl Style {
    pub fn of(syntax: Syntax) -> Self {
        Self { syntax, ignores_case: false, has_escapes: false, is_multiline: false }
    }
}

/// The whole match, and then each group.
pub type Groups = Vec<Option<Range<usize>>>;

pub struct Regex {
    quick: fancy_regex::Regex,
    style: Style,
    /// The slower search for the longest match. Only alternatives make it differ from the first one.
    longest: Option<OnceCell<Result<fancy_regex::Regex>>>,
}

impl Regex {
    pub fn new(pattern: &[u8], style: Style) -> Result<Self> {
        Self::translated(&translate(pattern, style)?, style)
    }

    pub fn translated(pattern: &str, style: Style) -> Result<Self> {
        let needs_longest = style.syntax != Syntax::Perl && pattern.contains('|');
        Ok(Self { quick: build(pattern, style, false)?, style, longest: needs_longest.then(OnceCell::new) })
    }

    pub fn is_match(&self, text: &[u8]) -> Result<bool> {
        self.quick.is_match(text).map_err(gave_up)
    }

    fn exact(&self) -> Result<&fancy_regex::Regex> {
        let Some(longest) = &self.longest else { return Ok(&self.quick) };
        longest.get_or_init(|| build(self.quick.as_str(), self.style, true)).as_ref().map_err(Error::clone)
    }

    pub fn find(&self, text: &[u8], from: usize) -> Result<Option<Range<usize>>> {
        let first = self.quick.find_from_pos(text, from).map_err(gave_up)?.map(|found| found.range());
        match first {
            Some(first) if self.longest.is_some() => {
                Ok(self.exact()?.find_from_pos(text, first.start).map_err(gave_up)?.map(|found| found.range()))
            }
            _ => Ok(first),
        }
    }

    /// The groups of a match that [`Self::find`] gave, when it searched from `from`.
    pub fn groups(&self, text: &[u8], from: usize) -> Result<Groups> {
        let found = self.exact()?.captures_from_pos(text, from).map_err(gave_up)?;
        Ok(found.map_or(Vec::new(), |found| (0..found.len()).map(|at| Some(found.get(at)?.range())).collect()))
    }

    /// Every match, except an empty one that touches the one before it.
    pub fn find_all(&self, text: &[u8], most: usize) -> Result<Vec<Range<usize>>> {
        let (mut all, mut from) = (Vec::<Range<usize>>::new(), 0);
        while from <= text.len()
            && all.len() < most
            && let Some(found) = self.find(text, from)?
        {
            from = found.end + if found.is_empty() { first_length(&text[found.end..]).max(1) } else { 0 };
            if !found.is_empty() || all.last().is_none_or(|last| last.end != found.start) {
                all.push(found);
            }
        }
        Ok(all)
    }

    pub fn group_count(&self) -> usize {
        self.quick.captures_len()
    }

    pub fn group_named(&self, name: &[u8]) -> Option<usize> {
        self.quick.capture_names().position(|own| own.map(str::as_bytes) == Some(name))
    }
}

fn gave_up(error: fancy_regex::Error) -> Error {
    halt(format!("a regular expression met its limit ({error}); simplify it"))
}

fn build(pattern: &str, style: Style, finds_longest: bool) -> Result<fancy_regex::Regex> {
    let built = RegexBuilder::new(pattern)
        .bytes_mode(BytesMode::UnicodeBytes)
        .case_insensitive(style.ignores_case)
        .multi_line(style.is_multiline)
        .dot_matches_new_line(style.syntax != Syntax::Perl && !style.is_multiline)
        .leftmost_longest(finds_longest)
        .backtrack_limit(MAX_BACKTRACKING_STEPS)
        .delegate_size_limit(MAX_COMPILED_BYTES)
        .build();
    built.map_err(|error| format!("invalid regular expression: {error}").into())
}

fn push_literal(output: &mut String, letter: char) {
    if r"\.+*?()|[]{}^$#&-~".contains(letter) {
        output.push('\\');
    }
    output.push(letter);
}

/// The character that an escape such as `\n` or `\x41` stands for. It moves `rest` past it.
fn escaped_character(rest: &mut &str) -> Result<Option<char>> {
    let (value, length) = match rest.as_bytes() {
        [b'x', after @ ..] if digits(after, 16, 2).1 > 0 => (digits(after, 16, 2).0, digits(after, 16, 2).1 + 1),
        all @ [b'0', ..] => digits(all, 8, 3),
        [letter, ..] if *letter != b'b' && control(*letter).is_some() => (control(*letter).unwrap_or(0).into(), 1),
        _ => return Ok(None),
    };
    if value > 0x7f {
        return Err(NOT_UTF8.into());
    }
    *rest = &rest[length..];
    Ok(char::from_u32(value))
}

const NOT_UTF8: &str = "a pattern can match only UTF-8; convert the input with iconv, or change bytes with tr";

/// The pattern in Rust's syntax.
pub fn translate(pattern: &[u8], style: Style) -> Result<String> {
    let mut rest = pattern.to_str().map_err(|_| NOT_UTF8)?;
    let mut output = String::new();
    match style.syntax {
        Syntax::Perl => return Ok(rest.into()),
        Syntax::Fixed => std::mem::take(&mut rest).chars().for_each(|letter| push_literal(&mut output, letter)),
        Syntax::Basic | Syntax::Extended | Syntax::Emacs => {}
    }
    let is_basic = style.syntax != Syntax::Extended;
    let switched = if style.syntax == Syntax::Emacs { "(){|" } else { "(){|+?" };
    // Where the last thing that can be repeated begins, whether it is repeated already, and the open groups.
    let (mut atom, mut is_repeated, mut open) = (None, false, Vec::new());
    while let Some(mut letter) = take(&mut rest) {
        let (start, is_escaped) = (output.len(), letter == '\\');
        if is_escaped
            && style.has_escapes
            && let Some(meant) = escaped_character(&mut rest)?
        {
            push_literal(&mut output, meant);
            (atom, is_repeated) = (Some(start), false);
            continue;
        } else if is_escaped {
            letter = take(&mut rest).ok_or("a regular expression ends in a backslash")?;
        }
        let is_operator = if switched.contains(letter) { is_escaped == is_basic } else { !is_escaped };
        let repeat = match letter {
            '*' | '+' | '?' if is_operator && atom.is_some() => Some(letter.to_string()),
            '{' if is_operator && atom.is_some() => interval(&mut rest, is_basic)?,
            _ => None,
        };
        if let (Some(repeat), Some(atom)) = (repeat, atom) {
            // Rust would read `a+?` as a lazy repeat.
            if std::mem::replace(&mut is_repeated, true) {
                output.insert_str(atom, "(?:");
                output.push(')');
            }
            output += &repeat;
            continue;
        }
        let is_first = atom.is_none() && !output.ends_with('^');
        let is_last = rest.is_empty() || rest.starts_with("\\)") || rest.starts_with("\\|");
        (atom, is_repeated) = (Some(start), false);
        match letter {
            '(' | '|' if is_operator => {
                open.extend((letter == '(').then_some(start));
                output.push(letter);
                atom = None;
            }
            ')' if is_operator && (is_basic || !open.is_empty()) => {
                atom = Some(open.pop().ok_or("a regular expression has an unmatched \\)")?);
                output.push(')');
            }
            '^' if is_operator && (!is_basic || is_first) => {
                output.push('^');
                atom = None;
            }
            '$' if is_operator && (!is_basic || is_last) => output.push('$'),
            '*' | '+' | '?' if is_operator && !is_basic => atom = None,
            '.' if is_operator => output.push('.'),
            '[' if is_operator => bracket(&mut rest, style, &mut output)?,
            '1'..='9' if is_escaped => output += &format!("(?:\\{letter})"),
            'w' | 'W' | 's' | 'S' | 'b' | 'B' | '<' | '>' if is_escaped => output.extend(['\\', letter]),
            'y' if is_escaped && style.has_escapes => output += r"\b",
            '`' if is_escaped => output += r"\A",
            '\'' if is_escaped => output += r"\z",
            _ => push_literal(&mut output, letter),
        }
    }
    Ok(output)
}

fn take(rest: &mut &str) -> Option<char> {
    let letter = rest.chars().next()?;
    *rest = &rest[letter.len_utf8()..];
    Some(letter)
}

/// `{1,3}`, after its brace. In the extended syntax, a brace that starts none stands for itself.
fn interval(rest: &mut &str, is_basic: bool) -> Result<Option<String>> {
    let is_count = |inside: &str| !inside.is_empty() && inside.chars().all(|c| c.is_ascii_digit() || c == ',');
    match rest.split_once(if is_basic { "\\}" } else { "}" }) {
        Some((inside, after)) if is_count(inside) => {
            *rest = after;
            Ok(Some(format!("{{{}{inside}}}", if inside.starts_with(',') { "0" } else { "" })))
        }
        _ if is_basic => Err("a regular expression has an invalid \\{…\\}".into()),
        _ => Ok(None),
    }
}

fn bracket(rest: &mut &str, style: Style, output: &mut String) -> Result {
    output.push('[');
    if rest.starts_with('^') {
        output.extend(take(rest));
    }
    let start = output.len();
    loop {
        if let Some((name, after)) = rest.strip_prefix("[:").and_then(|inside| inside.split_once(":]")) {
            *output += match name {
                "alpha" => r"\p{Alphabetic}",
                "alnum" => r"\p{Alphabetic}0-9",
                "upper" => r"\p{Uppercase}",
                "lower" => r"\p{Lowercase}",
                "space" => r"\s",
                "blank" => r" \t",
                "digit" => "0-9",
                "xdigit" => "0-9A-Fa-f",
                "punct" => r"\p{P}\p{S}",
                "cntrl" => r"\p{Cc}",
                "print" => r"\P{Cc}",
                "graph" => r"[^\p{Cc}\s]",
                _ => return Err(format!("there is no character class [:{name}:]").into()),
            };
            *rest = after;
            continue;
        }
        if rest.starts_with("[=") || rest.starts_with("[.") && rest.contains(".]]") {
            return Err("[=…=] and [.….] are not supported; name the characters".into());
        }
        match take(rest).ok_or("a regular expression has an unmatched [")? {
            ']' if output.len() > start => break,
            '-' if output.len() > start && !rest.starts_with(']') => output.push('-'),
            '\\' if style.has_escapes => match escaped_character(rest)? {
                Some(meant) => push_literal(output, meant),
                None if rest.starts_with('\\') => push_literal(output, take(rest).unwrap_or('\\')),
                None => push_literal(output, '\\'),
            },
            letter => push_literal(output, letter),
        }
    }
    output.push(']');
    Ok(())
}
