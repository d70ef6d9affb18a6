//! Reads a sed script.

use bstr::ByteSlice;

use crate::system::error::{Bytes, Result, utf8};
use crate::text::escapes::{Dialect, control, decode, decode_one};
use crate::text::regex::{Regex, Style, Syntax};
use crate::text::units::{characters, is_blank, number};

pub enum Address {
    Line(u64),
    Last,
    /// `None` is the last expression that was used.
    Matching(Option<Box<Regex>>),
    /// `first~step`.
    Every(u64, u64),
    /// `+N`.
    Following(u64),
}

pub struct Step {
    pub from: Option<Address>,
    pub to: Option<Address>,
    pub is_negated: bool,
    pub action: Action,
}

pub enum Action {
    /// A command with no argument, by its letter.
    Plain(u8),
    /// `{`, with the place of the step after its `}`.
    Block(usize),
    /// `a`, `i` or `c`.
    Text(u8, Bytes),
    /// `b`, `t`, `T` or `:`, with the label.
    Label(u8, Bytes),
    /// `r` or `w`.
    File(u8, String),
    Quit {
        prints: bool,
        status: i32,
    },
    Substitute(Box<Substitution>),
    Translate(Vec<(Bytes, Bytes)>),
}

pub struct Substitution {
    pub regex: Option<Regex>,
    pub replacement: Vec<Piece>,
    /// The first match to change, counted from 1.
    pub first: usize,
    pub is_global: bool,
    pub prints: bool,
    pub file: Option<String>,
}

pub enum Piece {
    Text(Bytes),
    Group(usize),
    /// One of `ULEul`.
    Case(u8),
}

struct Parser<'a> {
    rest: &'a [u8],
    syntax: Syntax,
}

pub fn parse(text: &[u8], is_extended: bool) -> Result<Vec<Step>> {
    let mut parser = Parser { rest: text, syntax: if is_extended { Syntax::Extended } else { Syntax::Basic } };
    let (mut steps, mut open) = (Vec::<Step>::new(), Vec::new());
    loop {
        parser.take_while(|byte| byte.is_ascii_whitespace() || byte == b';');
        if parser.rest.is_empty() {
            break;
        } else if parser.eat(b'#') {
            parser.line();
        } else if parser.eat(b'}') {
            let start: usize = open.pop().ok_or("unexpected `}'")?;
            steps[start].action = Action::Block(steps.len());
        } else {
            let from = parser.address()?;
            let to = if parser.eat(b',') { Some(parser.address()?.ok_or("unexpected `,'")?) } else { None };
            let (is_negated, action) = (parser.eat(b'!'), parser.action()?);
            if matches!(action, Action::Block(_)) {
                open.push(steps.len());
            } else if !matches!(action, Action::Text(..) | Action::Label(..)) {
                parser.take_while(is_blank);
                if !matches!(parser.rest.first(), None | Some(b';' | b'\n' | b'}' | b'#' | b'\r')) {
                    return Err(format!("extra characters after a command: {}", parser.line().as_bstr()).into());
                }
            }
            steps.push(Step { from, to, is_negated, action });
        }
    }
    if open.is_empty() { Ok(steps) } else { Err("unmatched `{'".into()) }
}

impl<'a> Parser<'a> {
    fn take_while(&mut self, fits: impl Fn(u8) -> bool) -> &'a [u8] {
        self.rest.split_off(..self.rest.iter().take_while(|byte| fits(**byte)).count()).unwrap_or_default()
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.take_while(is_blank);
        self.rest.strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Result<u8> {
        Ok(*self.rest.split_off_first().ok_or("the script ends in the middle of a command")?)
    }

    fn line(&mut self) -> &'a [u8] {
        self.take_while(|byte| byte != b'\n').trim_ascii_start()
    }

    fn number(&mut self) -> Result<u64> {
        number(self.take_while(|byte| byte.is_ascii_digit()))
    }

    fn address(&mut self) -> Result<Option<Address>> {
        Ok(Some(if self.eat(b'$') {
            Address::Last
        } else if self.eat(b'+') {
            Address::Following(self.number()?)
        } else if self.rest.first().is_some_and(u8::is_ascii_digit) {
            let first = self.number()?;
            if self.eat(b'~') { Address::Every(first, self.number()?) } else { Address::Line(first) }
        } else if self.rest.starts_with(b"/") || self.eat(b'\\') {
            let delimiter = self.next()?;
            let (pattern, flags) = (self.delimited(delimiter, true)?, self.take_while(|byte| b"IM".contains(&byte)));
            Address::Matching(self.regex(&pattern, flags)?.map(Box::new))
        } else {
            return Ok(None);
        }))
    }

    fn regex(&self, pattern: &[u8], flags: &[u8]) -> Result<Option<Regex>> {
        let has = |letters| flags.find_byteset(letters).is_some();
        let style = Style { syntax: self.syntax, ignores_case: has("Ii"), is_multiline: has("Mm"), has_escapes: true };
        (!pattern.is_empty()).then(|| Regex::new(pattern, style)).transpose()
    }

    /// The text up to `delimiter`. In a pattern, brackets may hold the delimiter.
    fn delimited(&mut self, delimiter: u8, is_pattern: bool) -> Result<Bytes> {
        let mut text = Vec::new();
        loop {
            match self.next()? {
                byte if byte == delimiter => return Ok(text),
                b'\\' => match self.next()? {
                    byte if byte == delimiter && (is_pattern || byte != b'&') => text.push(byte),
                    byte => text.extend([b'\\', byte]),
                },
                b'\n' if !is_pattern => return Err("unterminated command; write a line break as \\n".into()),
                b'[' if is_pattern => {
                    let mut length = usize::from(self.rest.starts_with(b"^")) + 1;
                    length -= usize::from(self.rest.get(length - 1) == Some(&b'['));
                    while let Some(rest @ [first, ..]) = self.rest.get(length..)
                        && *first != b']'
                    {
                        length += rest.strip_prefix(b"[:").and_then(|class| class.find(":]")).map_or(1, |end| end + 4);
                    }
                    text.push(b'[');
                    text.extend(self.rest.split_off(..=length).ok_or("unmatched [")?);
                }
                byte => text.push(byte),
            }
        }
    }

    fn action(&mut self) -> Result<Action> {
        self.take_while(is_blank);
        Ok(match self.next()? {
            b'{' => Action::Block(0),
            letter @ (b'a' | b'i' | b'c') => Action::Text(letter, self.text()?),
            letter @ (b'b' | b't' | b'T' | b':') => {
                self.take_while(is_blank);
                Action::Label(
                    letter,
                    self.take_while(|byte| !byte.is_ascii_whitespace() && !b";}".contains(&byte)).into(),
                )
            }
            letter @ (b'r' | b'w') => Action::File(letter, utf8(self.line())?.into()),
            letter @ (b'q' | b'Q') => {
                self.take_while(is_blank);
                Action::Quit { prints: letter == b'q', status: self.number().unwrap_or(0) as i32 }
            }
            b's' => Action::Substitute(Box::new(self.substitution()?)),
            b'y' => {
                let delimiter = self.next()?;
                let mut set = || self.delimited(delimiter, false).map(|text| decode(&text, Dialect::C).0);
                let (from, to) = (set()?, set()?);
                if characters(&from).count() != characters(&to).count() {
                    return Err("the strings of `y' have different lengths".into());
                }
                Action::Translate(characters(&from).map(Bytes::from).zip(characters(&to).map(Bytes::from)).collect())
            }
            letter if b"=dDFgGhHlnNpPxz".contains(&letter) => Action::Plain(letter),
            letter => return Err(format!("unknown command: `{}'", char::from(letter)).into()),
        })
    }

    /// The text of `a`, `i` or `c`, with its line break.
    fn text(&mut self) -> Result<Bytes> {
        if self.eat(b'\\') {
            let after = self.rest.trim_start_with(|letter| letter == ' ');
            self.rest = after.strip_prefix(b"\n").unwrap_or(self.rest);
            if self.rest.is_empty() {
                return Ok(Vec::new());
            }
        } else if self.rest.is_empty() {
            return Err("expected \\ after `a', `c' or `i'".into());
        }
        let mut text = Vec::new();
        while let Some(&byte) = self.rest.split_off_first().filter(|byte| **byte != b'\n') {
            match byte {
                b'\\' => text.extend(
                    self.rest.split_off_first().map(|next| control(*next).filter(|_| *next != b'b').unwrap_or(*next)),
                ),
                _ => text.push(byte),
            }
        }
        text.push(b'\n');
        Ok(text)
    }

    fn substitution(&mut self) -> Result<Substitution> {
        let delimiter = self.next()?;
        let (pattern, written) = (self.delimited(delimiter, true)?, self.delimited(delimiter, false)?);
        let flags = self.take_while(|byte| b"gpiImM0123456789".contains(&byte));
        let file = if self.eat(b'w') { Some(utf8(self.line())?.into()) } else { None };
        let digits: Bytes = flags.iter().copied().filter(u8::is_ascii_digit).collect();
        let (regex, mut rest, mut replacement) = (self.regex(&pattern, flags)?, &written[..], Vec::new());
        while let Some(&byte) = rest.split_off_first() {
            let mut text = Vec::new();
            let (piece, used) = match (byte, rest.first()) {
                (b'&', _) => (Piece::Group(0), 0),
                (b'\\', Some(digit @ b'0'..=b'9')) => (Piece::Group(usize::from(digit - b'0')), 1),
                (b'\\', Some(letter @ (b'U' | b'L' | b'E' | b'u' | b'l'))) => (Piece::Case(*letter), 1),
                (b'\\', Some(b'a' | b'f' | b'n' | b'r' | b't' | b'v' | b'x')) => {
                    let used = decode_one(rest, Dialect::C, &mut text);
                    (Piece::Text(text), used)
                }
                (b'\\', Some(next)) => (Piece::Text(vec![*next]), 1),
                _ => (Piece::Text(vec![byte]), 0),
            };
            rest = &rest[used..];
            match (piece, replacement.last_mut()) {
                (Piece::Group(at), _) if regex.as_ref().is_some_and(|regex| at >= regex.group_count()) => {
                    return Err(format!("invalid reference \\{at} in a replacement").into());
                }
                (Piece::Text(more), Some(Piece::Text(text))) => text.extend(more),
                (piece, _) => replacement.push(piece),
            }
        }
        let first = if digits.is_empty() { 1 } else { number::<std::num::NonZeroUsize>(&digits)?.get() };
        Ok(Substitution {
            regex,
            replacement,
            first,
            is_global: flags.contains(&b'g'),
            prints: flags.contains(&b'p'),
            file,
        })
    }
}
