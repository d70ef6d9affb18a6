//! The parser's place in a script.

use std::cell::OnceCell;
use std::rc::Rc;

use bstr::ByteSlice;

use super::tree::{List, Word};
use crate::system::error::{Bytes, Error, Result};

/// This guards the stack.
const MAX_NESTING: usize = 100;

pub struct Cursor<'a> {
    pub rest: &'a [u8],
    pub line: usize,
    pub depth: usize,
    /// The heredocs whose text starts after the next line break.
    pub heredocs: Vec<Heredoc>,
    /// Reads the commands inside a word, as in `$(…)`.
    pub read_list: fn(&mut Cursor<'_>) -> Result<List>,
}

pub struct Heredoc {
    pub delimiter: Bytes,
    pub is_quoted: bool,
    pub strips_tabs: bool,
    pub text: Rc<OnceCell<Word>>,
}

pub fn ends_word(byte: u8) -> bool {
    b" \t\n;&|<>()".contains(&byte)
}

pub fn name_length(text: &[u8]) -> usize {
    let length = text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
    if text.first().is_some_and(u8::is_ascii_digit) { 0 } else { length }
}

pub fn is_name(text: &[u8]) -> bool {
    !text.is_empty() && name_length(text) == text.len()
}

impl<'a> Cursor<'a> {
    /// A cursor for text that was taken out of this one's.
    pub fn inside<'b>(&self, text: &'b [u8]) -> Cursor<'b> {
        Cursor { rest: text, line: self.line, depth: self.depth, heredocs: Vec::new(), read_list: self.read_list }
    }

    pub fn peek(&self) -> Option<u8> {
        self.rest.first().copied()
    }

    pub fn take(&mut self, count: usize) -> &'a [u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(count.min(self.rest.len()));
        self.line += taken.iter().filter(|byte| **byte == b'\n').count();
        taken
    }

    pub fn take_text(&mut self, count: usize) -> String {
        self.take(count).to_str_lossy().into_owned()
    }

    pub fn is_at(&self, text: &str) -> bool {
        self.rest.starts_with(text.as_bytes())
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.is_at(text) && !self.take(text.len()).is_empty()
    }

    pub fn eat_any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|choice| self.eat(choice))
    }

    pub fn expect(&mut self, text: &str) -> Result {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn is_at_keyword(&self, word: &str) -> bool {
        self.is_at(word) && self.rest.get(word.len()).is_none_or(|next| ends_word(*next))
    }

    pub fn eat_keyword(&mut self, word: &str) -> bool {
        self.skip_blanks();
        self.is_at_keyword(word) && self.eat(word)
    }

    pub fn expect_keyword(&mut self, word: &str) -> Result {
        if self.eat_keyword(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    /// Skips a comment too.
    pub fn skip_blanks(&mut self) {
        while self.eat_any(&[" ", "\t", "\\\n"]).is_some() {}
        if self.is_at("#") {
            self.take(self.rest.find_byte(b'\n').unwrap_or(usize::MAX));
        }
    }

    pub fn expected(&self, what: &str) -> Error {
        let found = match self.rest.lines().next() {
            None => "the end of the script".into(),
            Some([]) => "a line break".into(),
            Some(line) => format!("`{:.30}`", line.to_str_lossy()),
        };
        let hint = if self.rest.contains_str("\r\n") { " (the script has CRLF line ends)" } else { "" };
        format!("line {}: syntax error: expected {what}, found {found}{hint}", self.line).into()
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(format!("line {}: the script's nesting passes the limit of {MAX_NESTING}", self.line).into());
        }
        self.depth += 1;
        let outcome = read(self);
        self.depth -= 1;
        outcome
    }
}
