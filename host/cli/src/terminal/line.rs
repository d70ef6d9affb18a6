//! A line of styled text. Text is escaped on its way in, so only a style can become an escape sequence.

use std::fmt::{self, Display, Write};

use anstyle::{AnsiColor, Style};
use creel_core::text::one_line;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();

/// Chinese and Japanese may break between any two characters, but not before these.
const CLOSING_MARKS: &str = "，。、！？；：）」』》”’,.!?;:)";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    spans: Vec<(String, Style)>,
}

/// What a reader sees as one character.
struct Cell<'a> {
    text: &'a str,
    style: Style,
    width: usize,
}

impl Line {
    pub fn new(text: &str, style: Style) -> Self {
        Self::default().with(text, style)
    }

    pub fn push(&mut self, text: &str, style: Style) {
        let text = text.replace('\t', "    ");
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some((last, last_style)) if *last_style == style => last.push_str(&one_line(&text)),
            _ => self.spans.push((one_line(&text).into_owned(), style)),
        }
    }

    pub fn with(mut self, text: &str, style: Style) -> Self {
        self.push(text, style);
        self
    }

    pub fn then(mut self, other: &Self) -> Self {
        self.spans.extend(other.spans.iter().cloned());
        self
    }

    pub fn indented(&self, columns: usize) -> Self {
        Self::new(&" ".repeat(columns), PLAIN).then(self)
    }

    /// In columns.
    pub fn width(&self) -> usize {
        self.cells().map(|cell| cell.width).sum()
    }

    /// Its start, with an ellipsis if the whole is wider than `width`.
    pub fn cut(&self, width: usize) -> Self {
        // Twice the width leaves room for characters that take no column.
        let cells: Vec<Cell> = self.cells().take(2 * width + 1).collect();
        if cells.len() <= 2 * width && fitting(&cells, width) == cells.len() {
            return self.clone();
        }
        Self::of(&cells[..fitting(&cells, width.saturating_sub(1))]).with("…", DIM)
    }

    /// At least one row. It breaks between words where it can.
    pub fn wrap(&self, width: usize) -> Vec<Self> {
        let cells: Vec<Cell> = self.cells().collect();
        let (mut rows, mut rest) = (Vec::new(), &cells[..]);
        loop {
            let most = fitting(rest, width).max(1);
            if most >= rest.len() {
                rows.push(Self::of(rest));
                return rows;
            }
            let end = (1..=most).rev().find(|&at| may_break(&rest[at - 1], &rest[at])).unwrap_or(most);
            let spaces = rest[..end].iter().rev().take_while(|cell| cell.text == " ").count();
            rows.push(Self::of(&rest[..end - spaces]));
            let Some(next) = rest[end..].iter().position(|cell| cell.text != " ") else { return rows };
            rest = &rest[end + next..];
        }
    }

    /// Wrapped to `width`, behind `first` on its first row and `later` on the others. Those two are equally wide.
    pub fn wrap_behind(&self, first: &Self, later: &Self, width: usize) -> Vec<Self> {
        // However deep a list is nested, its text keeps some room.
        let rows = self.wrap(width.saturating_sub(first.width()).max(width / 3));
        let prefixes = [first].into_iter().chain(std::iter::repeat(later));
        prefixes.zip(&rows).map(|(prefix, row)| prefix.clone().then(row)).collect()
    }

    pub fn to_ansi(&self) -> String {
        let mut ansi = String::new();
        for (text, style) in &self.spans {
            let _ = write!(ansi, "{style}{text}{style:#}");
        }
        ansi
    }

    fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.spans.iter().flat_map(|(text, style)| {
            text.graphemes(true).map(|text| Cell { text, style: *style, width: text.width() })
        })
    }

    fn of(cells: &[Cell]) -> Self {
        let runs = cells.chunk_by(|a, b| a.style == b.style);
        Self { spans: runs.map(|run| (run.iter().map(|cell| cell.text).collect(), run[0].style)).collect() }
    }
}

/// Without its styles.
impl Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spans.iter().try_for_each(|(text, _)| formatter.write_str(text))
    }
}

/// How many of the first cells fit in `width`.
fn fitting(cells: &[Cell], width: usize) -> usize {
    let mut used = 0;
    let overflows = |cell: &Cell| {
        used += cell.width;
        used > width
    };
    cells.iter().position(overflows).unwrap_or(cells.len())
}

fn may_break(before: &Cell, after: &Cell) -> bool {
    let is_between_words = before.text == " " || after.text == " ";
    is_between_words || (before.width.max(after.width) > 1 && !CLOSING_MARKS.contains(after.text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrapped(text: &str, width: usize) -> Vec<String> {
        Line::new(text, PLAIN).wrap(width).iter().map(Line::to_string).collect()
    }

    #[test]
    fn wrapping_counts_columns_and_keeps_words_and_characters_whole() {
        assert_eq!(wrapped("one two three", 7), ["one two", "three"]);
        assert_eq!(wrapped("abcdefgh i", 5), ["abcde", "fgh i"]);
        assert_eq!(wrapped("你好世界，再见", 8), ["你好世", "界，再见"]);
        assert_eq!(wrapped("e\u{301}e\u{301}👩‍💻", 2), ["e\u{301}e\u{301}", "👩‍💻"]);
        assert_eq!(wrapped("你", 0), ["你"]);
        assert_eq!(wrapped("", 5), [""]);
    }

    #[test]
    fn a_cut_line_fits_and_says_that_it_was_cut() {
        let cut = |width| Line::new("ab", BOLD).with("你好", PLAIN).cut(width).to_string();
        assert_eq!([cut(6), cut(5), cut(4)], ["ab你好", "ab你…", "ab…"]);
    }

    #[test]
    fn only_a_style_becomes_an_escape_sequence() {
        let line = Line::new("a\x1b[2J", BOLD).with("\r\n\u{9b}", BOLD);
        assert_eq!(line.to_ansi(), "\x1b[1ma\\u{1b}[2J\\r\\n\\u{9b}\x1b[0m");
    }
}
