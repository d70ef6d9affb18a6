//! Where PostgreSQL spells a statement, or a text, otherwise than SQLite.

use std::borrow::Cow;

/// Stands before a digit in place of a zero byte, which PostgreSQL's text cannot hold, and of itself.
const ESCAPE: char = '\u{1}';
const ESCAPED_ZERO: &str = "\u{1}0";
const ESCAPED_ESCAPE: &str = "\u{1}1";

/// Numbers the parameters, and drops SQLite's hints to its planner. No statement has a `?` in a string.
pub fn statement(sql: &str) -> String {
    let sql = sql.replace(" INDEXED BY sessions_live", "").replace("+root.owner", "root.owner");
    let mut parts = sql.split('?');
    let mut translated = parts.next().unwrap_or_default().to_string();
    let mut highest = 0;
    for part in parts {
        let (digits, rest) = part.split_at(part.bytes().take_while(u8::is_ascii_digit).count());
        let number = digits.parse().unwrap_or(highest + 1);
        highest = number.max(highest);
        translated += &format!("${number}{rest}");
    }
    translated
}

pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains('\0') && !text.contains(ESCAPE) {
        return text.into();
    }
    text.replace(ESCAPE, ESCAPED_ESCAPE).replace('\0', ESCAPED_ZERO).into()
}

pub fn unescape(text: &str) -> Cow<'_, [u8]> {
    if !text.contains(ESCAPE) {
        return text.as_bytes().into();
    }
    text.replace(ESCAPED_ZERO, "\0").replace(ESCAPED_ESCAPE, "\u{1}").into_bytes().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_get_the_numbers_that_sqlite_gives_them() {
        assert_eq!(statement("? ?3, ?1 + ? (?12) ?"), "$1 $3, $1 + $4 ($12) $13");
    }

    #[test]
    fn every_text_comes_back_as_it_was() {
        for text in ["", "plain", "\0", "\u{1}", "\u{1}0", "\u{1}1\0\u{1}\u{1}00"] {
            assert!(!escape(text).contains('\0'));
            assert_eq!(unescape(&escape(text)), text.as_bytes());
        }
    }
}
