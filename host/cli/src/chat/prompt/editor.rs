//! The text that is being typed, and the cursor in it.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use crate::terminal::keys::Key;
use crate::terminal::line::{Line, PLAIN};

/// Only this much on each side of the cursor is laid out, however much was pasted.
const VISIBLE_BYTES: usize = 8 << 10;

#[derive(Default)]
pub struct Editor {
    text: String,
    /// In bytes.
    cursor: usize,
    /// What Ctrl-Y puts back.
    killed: String,
}

impl Editor {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    /// Returns the old text.
    pub fn set(&mut self, text: String) -> String {
        self.cursor = text.len();
        std::mem::replace(&mut self.text, text)
    }

    /// Puts `text` in place of all from `start` to the cursor.
    pub fn replace_from(&mut self, start: usize, text: &str) {
        self.text.replace_range(start..self.cursor, text);
        self.cursor = start + text.len();
    }

    /// Does what the key does in a shell. Returns `false` for Up on the first line and Down on the last.
    pub fn press(&mut self, key: &Key) -> bool {
        let cursor = self.cursor;
        match key {
            Key::WordLeft | Key::Alt('b') if !self.text.is_empty() => self.cursor = self.word_start(),
            Key::WordRight | Key::Alt('f') if cursor < self.text.len() => self.cursor = self.word_end(),
            Key::Alt('d') if cursor < self.text.len() => self.kill(cursor..self.word_end()),
            // Where Alt would do nothing, the user pressed Esc and went on typing.
            Key::Char(c) | Key::Alt(c) => self.replace_from(cursor, c.encode_utf8(&mut [0; 4])),
            Key::Paste(text) => self.replace_from(cursor, text),
            Key::NewLine => self.replace_from(cursor, "\n"),
            Key::Ctrl('y') => self.replace_from(cursor, &self.killed.clone()),
            Key::Left | Key::Ctrl('b') => self.cursor = self.previous(),
            Key::Right | Key::Ctrl('f') => self.cursor = self.next(),
            Key::Home | Key::Ctrl('a') => self.cursor = self.line_at(cursor).start,
            Key::End | Key::Ctrl('e') => self.cursor = self.line_at(cursor).end,
            Key::Backspace => self.replace_from(self.previous(), ""),
            Key::Delete | Key::Ctrl('d') => self.text.replace_range(cursor..self.next(), ""),
            Key::WordBackspace | Key::Ctrl('w') => self.kill(self.word_start()..cursor),
            Key::Ctrl('u') => self.kill(self.line_at(cursor).start..cursor),
            Key::Ctrl('k') => self.kill(cursor..self.line_at(cursor).end),
            Key::Up | Key::Ctrl('p') => return self.move_to_line(self.line_at(cursor).start.checked_sub(1)),
            Key::Down | Key::Ctrl('n') => {
                return self.move_to_line(Some(self.line_at(cursor).end + 1).filter(|start| *start <= self.text.len()));
            }
            _ => {}
        }
        true
    }

    /// At most `height` rows around the cursor, and the cursor's row and column among them.
    pub fn rows(&self, width: usize, height: usize) -> (Vec<Line>, (usize, usize)) {
        let start = self.text.floor_char_boundary(self.cursor.saturating_sub(VISIBLE_BYTES));
        let end = self.text.ceil_char_boundary(self.text.len().min(self.cursor + VISIBLE_BYTES));
        let (mut rows, mut row, mut column, mut cursor) = (Vec::new(), Line::default(), 0, None);
        for (offset, character) in self.text[start..end].grapheme_indices(true) {
            let columns = if character == "\n" { 0 } else { Line::new(character, PLAIN).width() };
            if column + columns > width {
                rows.push(std::mem::take(&mut row));
                column = 0;
            }
            if start + offset >= self.cursor {
                cursor.get_or_insert((rows.len(), column));
            }
            if character == "\n" {
                rows.push(std::mem::take(&mut row));
                column = 0;
            } else {
                row.push(character, PLAIN);
                column += columns;
            }
        }
        let (cursor_row, cursor_column) = cursor.unwrap_or((rows.len(), column));
        rows.push(row);
        let first = cursor_row.saturating_sub(height / 2).min(rows.len().saturating_sub(height));
        (rows.into_iter().skip(first).take(height).collect(), (cursor_row - first, cursor_column))
    }

    fn kill(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.cursor = range.start;
            self.killed = self.text.drain(range).collect();
        }
    }

    /// To the same place in the line that holds `position`.
    fn move_to_line(&mut self, position: Option<usize>) -> bool {
        let Some(line) = position.map(|position| self.line_at(position)) else { return false };
        let column = self.text[self.line_at(self.cursor).start..self.cursor].graphemes(true).count();
        self.cursor = line.start + self.text[line].graphemes(true).take(column).map(str::len).sum::<usize>();
        true
    }

    fn line_at(&self, position: usize) -> Range<usize> {
        let start = self.text[..position].rfind('\n').map_or(0, |at| at + 1);
        start..self.text[position..].find('\n').map_or(self.text.len(), |at| position + at)
    }

    fn previous(&self) -> usize {
        self.cursor - self.before_cursor().graphemes(true).next_back().map_or(0, str::len)
    }

    fn next(&self) -> usize {
        self.cursor + self.text[self.cursor..].graphemes(true).next().map_or(0, str::len)
    }

    fn word_start(&self) -> usize {
        self.before_cursor().trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len()
    }

    fn word_end(&self) -> usize {
        self.text.len() - self.text[self.cursor..].trim_start().trim_start_matches(|c: char| !c.is_whitespace()).len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terminal::keys::Key::*;

    /// The text, with a bar at the cursor.
    fn after(text: &str, keys: &[Key]) -> String {
        let mut editor = Editor::default();
        editor.set(text.into());
        for key in keys.iter().chain(&[Char('|')]) {
            editor.press(key);
        }
        editor.text
    }

    #[test]
    fn keys_edit_whole_characters_words_and_lines() {
        assert_eq!(after("ae\u{301}👩‍💻", &[Backspace, Left]), "a|e\u{301}");
        assert_eq!(after("one two ", &[Ctrl('w'), Home, Ctrl('y')]), "two |one ");
        assert_eq!(after("你好世界\nab", &[Up, Ctrl('k')]), "你好|\nab");
        assert_eq!(after("one two", &[Alt('b'), Alt('d')]), "one |");
        assert_eq!(after("", &[Alt('b'), Alt('f'), Alt('d'), Alt('h')]), "bfdh|");
    }

    #[test]
    fn the_rows_follow_the_cursor() {
        let mut editor = Editor::default();
        editor.set("1\n2\n你好世界".into());
        editor.press(&Left);
        let (rows, cursor) = editor.rows(5, 3);
        assert_eq!(
            (rows.iter().map(Line::to_string).collect::<Vec<_>>().join("/"), cursor),
            ("2/你好/世界".into(), (2, 2))
        );
    }
}
