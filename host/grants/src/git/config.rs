//! Reads a config file as git does.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Each name repeats its section, so these two keep a small file from filling memory.
const MAX_SECTION_BYTES: usize = 1024;
const MAX_SETTINGS: usize = 50_000;
/// The usual ways to switch a setting off.
pub(super) const OFF: &str = "false no off 0";

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Setting {
    /// As `git config --list` prints it: in lower case, but for a quoted subsection.
    pub name: Vec<u8>,
    /// `None` for a key with no `=`, which means true.
    pub value: Option<Vec<u8>>,
}

/// A setting's name, split at its first and last dot.
pub(super) struct Name<'a> {
    pub section: &'a str,
    pub subsection: Option<&'a [u8]>,
    pub key: &'a str,
}

impl Setting {
    pub fn is_off(&self) -> bool {
        let is_word = |value: &[u8]| OFF.split(' ').any(|word| word.as_bytes().eq_ignore_ascii_case(value));
        self.value.as_deref().is_some_and(|value| value.is_empty() || is_word(value))
    }

    /// The paths that its value may stand for. A newer git takes `:(optional)` for a mark, and an older one for a folder's name.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let value = self.value.as_deref().filter(|value| !value.is_empty());
        let unmarked = value.and_then(|value| value.strip_prefix(b":(optional)"));
        unmarked.into_iter().chain(value).map(|path| OsStr::from_bytes(path).into())
    }

    pub fn split_name(&self) -> Name<'_> {
        let text = |bytes| std::str::from_utf8(bytes).unwrap_or_default();
        let is_dot = |byte: &u8| *byte == b'.';
        match (self.name.iter().position(is_dot), self.name.iter().rposition(is_dot)) {
            (Some(first), Some(last)) => Name {
                section: text(&self.name[..first]),
                subsection: self.name.get(first + 1..last),
                key: text(&self.name[last + 1..]),
            },
            _ => Name { section: "", subsection: None, key: text(&self.name) },
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum ParseError {
    /// Git cannot read it either. It may well read one with the other faults.
    #[error("line {0} is malformed")]
    Malformed(usize),
    #[error("it holds a NUL byte")]
    Nul,
    #[error("it has over {MAX_SETTINGS} settings, or a heading of over {MAX_SECTION_BYTES} bytes")]
    TooLarge,
}

/// The settings in their order. Includes are not followed.
pub(super) fn parse(text: &[u8]) -> Result<Vec<Setting>, ParseError> {
    // Git cuts a name or a value short at a NUL, and other readers of the format do not.
    if text.contains(&0) {
        return Err(ParseError::Nul);
    }
    let mut reader = Reader { rest: text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text) };
    let mut section = Vec::new();
    let mut settings = Vec::new();
    while !reader.rest.is_empty() {
        let before = &text[..text.len() - reader.rest.len()];
        let malformed = || ParseError::Malformed(before.split(|byte| *byte == b'\n').count());
        match reader.next() {
            byte if is_space(byte) => {}
            b'#' | b';' => reader.skip_line(),
            b'[' => section = reader.section().ok_or_else(malformed)?,
            byte if byte.is_ascii_alphabetic() => settings.push(reader.setting(&section, byte).ok_or_else(malformed)?),
            _ => return Err(malformed()),
        }
        if section.len() > MAX_SECTION_BYTES || settings.len() > MAX_SETTINGS {
            return Err(ParseError::TooLarge);
        }
    }
    Ok(settings)
}

struct Reader<'a> {
    rest: &'a [u8],
}

impl Reader<'_> {
    /// CRLF and the end of the text both read as a line feed.
    fn next(&mut self) -> u8 {
        let (byte, rest) = match self.rest {
            [b'\r', b'\n', rest @ ..] => (b'\n', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => (b'\n', self.rest),
        };
        self.rest = rest;
        byte
    }

    fn skip_line(&mut self) {
        while self.next() != b'\n' {}
    }

    /// Reads what follows `[`, and gives the start of the names under it, with its last dot.
    fn section(&mut self) -> Option<Vec<u8>> {
        let mut name = Vec::new();
        let mut byte = self.next();
        while is_in_key(byte) || byte == b'.' {
            name.push(byte.to_ascii_lowercase());
            byte = self.next();
        }
        if is_space(byte) {
            while is_space(byte) && byte != b'\n' {
                byte = self.next();
            }
            if byte != b'"' {
                return None;
            }
            name.push(b'.');
            name.extend(self.subsection()?);
            byte = self.next();
        }
        if byte != b']' || name.is_empty() {
            return None;
        }
        name.push(b'.');
        Some(name)
    }

    fn subsection(&mut self) -> Option<Vec<u8>> {
        let mut name = Vec::new();
        loop {
            let byte = match self.next() {
                b'"' => return Some(name),
                b'\\' => self.next(),
                byte => byte,
            };
            if byte == b'\n' {
                return None;
            }
            name.push(byte);
        }
    }

    fn setting(&mut self, section: &[u8], first: u8) -> Option<Setting> {
        let mut name = section.to_vec();
        let mut byte = first;
        while is_in_key(byte) {
            name.push(byte.to_ascii_lowercase());
            byte = self.next();
        }
        while matches!(byte, b' ' | b'\t') {
            byte = self.next();
        }
        match byte {
            b'\n' => Some(Setting { name, value: None }),
            b'=' => Some(Setting { name, value: Some(self.value()?) }),
            _ => None,
        }
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        let mut value = Vec::new();
        // Space outside quotes counts only between two other things.
        let mut space = Vec::new();
        let mut is_quoted = false;
        loop {
            let byte = self.next();
            match byte {
                b'\n' => return (!is_quoted).then_some(value),
                b'#' | b';' if !is_quoted => {
                    self.skip_line();
                    return Some(value);
                }
                _ if is_space(byte) && !is_quoted => {
                    if !value.is_empty() {
                        space.push(byte);
                    }
                    continue;
                }
                _ => value.append(&mut space),
            }
            match byte {
                b'"' => is_quoted = !is_quoted,
                b'\\' => match self.next() {
                    b'\n' => {}
                    b'n' => value.push(b'\n'),
                    b't' => value.push(b'\t'),
                    b'b' => value.push(8),
                    escaped @ (b'\\' | b'"') => value.push(escaped),
                    _ => return None,
                },
                _ => value.push(byte),
            }
        }
    }
}

/// Git's own idea of space leaves out the form feed and the vertical tab.
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

fn is_in_key(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-'
}
