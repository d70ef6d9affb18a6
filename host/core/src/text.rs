//! Small helpers for text that people and models read.

use std::borrow::Cow;
use std::fmt::Display;

/// Whether `name` is 1 to 64 letters, digits, `_` and `-`, beginning with a letter or digit.
pub fn is_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
}

/// Whether `name` can be that of an environment variable.
pub fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The longest start of `text` that fits in `bytes`.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// `text`, cut to about `bytes` with an ellipsis.
pub fn shorten(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes { text.into() } else { format!("{}…", head(text, bytes)).into() }
}

/// `text` with every character that could move a cursor or reorder a line written out as an escape.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, |c, next| matches!((c, next), ('\n' | '\t', _) | ('\r', Some('\n'))))
}

/// As [`printable`], and on one line, so that it cannot pose as a line of the host's.
pub fn one_line(text: &str) -> Cow<'_, str> {
    escape(text, |_, _| false)
}

/// Escapes control and direction characters, except those that `keep` picks. It is also given the next character.
fn escape(text: &str, keep: impl Fn(char, Option<char>) -> bool) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        if is_unsafe(c) && !keep(c, chars.peek().copied()) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

/// `text` inside a fence that nothing in it can close.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}

/// `word` as one argument of a shell command that a person may paste.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "/._-:@+=,".contains(c)) {
        word.into()
    } else {
        format!("'{}'", one_line(word).replace('\'', r"'\''")).into()
    }
}

/// `2026-01-02T03:04:05.678Z` as `2026-01-02 03:04:05`.
pub fn clock(rfc3339: &str) -> String {
    head(rfc3339, 19).replace('T', " ")
}

/// The items joined by commas, or "none".
pub fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

/// `1 file` or `2 files`, for a noun whose plural adds an s.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The candidate that is spelt most like `word`.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = head(word, 64).to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&word, &candidate.to_lowercase());
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// An error and its causes on one line.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    let messages: Vec<String> = chain.map(ToString::to_string).collect();
    messages.join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_cannot_reach_a_terminal() {
        assert_eq!(printable("a\x1b[2J\rb\r\n\t中\u{202e}"), "a\\u{1b}[2J\\rb\r\n\t中\\u{202e}");
        assert_eq!(one_line("a\nInstall? [y/N]"), "a\\nInstall? [y/N]");
    }

    #[test]
    fn fenced_text_cannot_close_its_fence() {
        assert_eq!(fenced("a\n```\nb"), "````\na\n```\nb\n````");
    }

    #[test]
    fn a_pasted_word_stays_one_word() {
        assert_eq!(shell_word("/a b/'; rm x"), r"'/a b/'\''; rm x'");
        assert_eq!(shell_word("https://*.a.org"), "'https://*.a.org'");
    }
}
