//! Renders Markdown as it streams in. Each line is rendered once it is whole and never again, so what has been printed
//! stays right and a long reply costs no more than its length. Only a table waits for its end.

mod inline;
mod table;

use anstyle::Style;

use crate::terminal::line::{ACCENT, BOLD, DIM, Line, PLAIN};

/// How much of an unfinished line, and how many rows of an unfinished table, a preview holds.
const PREVIEW_BYTES: usize = 8 << 10;
const PREVIEW_ROWS: usize = 40;
/// Outside a list, a line that is indented this far is code.
const CODE_INDENT: usize = 4;
/// Further marks of lists and quotes at the start of a line are text.
const MAX_NESTING: usize = 8;

#[derive(Default)]
pub struct Markdown {
    keeps_marks: bool,
    unfinished: String,
    /// A line with a bar, which the next line may show to be a table's heading. Then the rest of that table.
    held: Vec<String>,
    fence: Option<Fence>,
    is_in_list: bool,
    has_printed: bool,
    /// Blank lines wait for what follows, so that there is at most one, and none at the end.
    owes_blank: bool,
}

#[derive(Clone, Copy)]
struct Fence {
    mark: char,
    length: usize,
    /// How much stood before it on its line.
    indent: usize,
    is_quoted: bool,
}

impl Markdown {
    /// With `keeps_marks`, for a terminal without styles, the marks of headings, emphasis and code stay.
    pub fn new(keeps_marks: bool) -> Self {
        Self { keeps_marks, ..Self::default() }
    }

    /// Returns the rows that are now final. Code is not wrapped, so that it can be copied.
    pub fn push(&mut self, text: &str, width: usize) -> Vec<Line> {
        let mut rows = Vec::new();
        for piece in text.split_inclusive('\n') {
            self.unfinished.push_str(piece);
            if piece.ends_with('\n') {
                let line = std::mem::take(&mut self.unfinished);
                rows.extend(self.line(line.trim_end_matches(['\n', '\r']), width));
            }
        }
        rows
    }

    /// Returns the remaining rows, and is then ready for another text.
    pub fn finish(&mut self, width: usize) -> Vec<Line> {
        let mut rows = if self.unfinished.is_empty() { Vec::new() } else { self.push("\n", width) };
        rows.extend(self.release(width));
        *self = Self::new(self.keeps_marks);
        rows
    }

    /// How the end of what is not final yet would look if the text stopped here.
    pub fn preview(&self, width: usize) -> Vec<Line> {
        let (top, body) = self.held.split_at(self.held.len().min(2));
        let held = [top, &body[body.len().saturating_sub(PREVIEW_ROWS)..]].concat();
        let start = self.unfinished.ceil_char_boundary(self.unfinished.len().saturating_sub(PREVIEW_BYTES));
        let mut copy = Self { unfinished: self.unfinished[start..].into(), held, ..*self };
        copy.finish(width).iter().flat_map(|row| row.wrap(width)).collect()
    }

    fn line(&mut self, line: &str, width: usize) -> Vec<Line> {
        if let Some(fence) = self.fence {
            return self.code(fence, line).into_iter().collect();
        }
        let has_bar = line.contains('|');
        let goes_on = if self.held.len() == 1 { table::is_divider(line) } else { has_bar && self.held.len() > 1 };
        let mut rows = if goes_on { Vec::new() } else { self.release(width) };
        if goes_on || (has_bar && !line.contains("```")) {
            self.held.push(line.into());
        } else {
            rows.extend(self.text(line, width));
        }
        rows
    }

    fn release(&mut self, width: usize) -> Vec<Line> {
        match &std::mem::take(&mut self.held)[..] {
            [] => Vec::new(),
            [line] => self.text(line, width),
            [heading, divider, body @ ..] => {
                self.spaced(table::render(heading, divider, body, width, self.keeps_marks))
            }
        }
    }

    fn code(&mut self, fence: Fence, line: &str) -> Option<Line> {
        let is_margin = |byte: &u8| *byte == b' ' || (fence.is_quoted && *byte == b'>');
        let code = &line[line.bytes().take(fence.indent).take_while(is_margin).count()..];
        let marks = code.trim();
        let is_end =
            marks.len() >= fence.length && marks.chars().all(|c| c == fence.mark) && indent_of(code) < CODE_INDENT;
        if is_end {
            self.fence = None;
        }
        (!is_end || self.keeps_marks).then(|| Line::new(code, ACCENT).indented(fence.indent))
    }

    fn text(&mut self, line: &str, width: usize) -> Vec<Line> {
        let trimmed = line.trim();
        if trimmed.is_empty() {
            self.owes_blank = self.has_printed;
            return Vec::new();
        }
        if is_rule(trimmed) {
            return self.spaced(vec![Line::new(&"─".repeat(width.min(40)), DIM)]);
        }
        let indent = indent_of(line);
        if indent >= CODE_INDENT && !self.is_in_list {
            return self.spaced(vec![Line::new(line, ACCENT)]);
        }
        let Margin { first, later, text, is_item } = Margin::of(trimmed, indent.min(width / 2));
        self.is_in_list = is_item || (self.is_in_list && indent > 0);
        if let Some((mark, length)) = opening_fence(text) {
            let before = &line[..line.trim_end().len() - text.len()];
            self.fence = Some(Fence { mark, length, indent: before.len(), is_quoted: before.contains('>') });
            let label = if self.keeps_marks { text } else { text[length..].trim() };
            let has_label = is_item || !label.is_empty();
            return self.spaced(has_label.then(|| first.with(label, DIM)).into_iter().collect());
        }
        let (text, style) = heading(text).filter(|_| !self.keeps_marks).unwrap_or((text, PLAIN));
        self.spaced(inline::render(text, style, self.keeps_marks).wrap_behind(&first, &later, width))
    }

    fn spaced(&mut self, rows: Vec<Line>) -> Vec<Line> {
        self.has_printed = true;
        std::mem::take(&mut self.owes_blank).then(Line::default).into_iter().chain(rows).collect()
    }
}

/// What quotes and lists put before a line's text, on its first row and on the later ones.
struct Margin<'a> {
    first: Line,
    later: Line,
    text: &'a str,
    is_item: bool,
}

impl<'a> Margin<'a> {
    fn of(text: &'a str, indent: usize) -> Self {
        let blank = Line::default().indented(indent);
        let mut margin = Self { first: blank.clone(), later: blank, text, is_item: false };
        for _ in 0..MAX_NESTING {
            if let Some(rest) = margin.text.strip_prefix('>').filter(|rest| !rest.starts_with('=')) {
                margin.first.push("│ ", DIM);
                margin.later.push("│ ", DIM);
                margin.text = rest.trim_start();
            } else if let Some((marker, rest)) = list_marker(margin.text) {
                margin.first.push(&format!("{marker} "), PLAIN);
                margin.later.push(&" ".repeat(marker.chars().count() + 1), PLAIN);
                margin.text = rest.trim_start();
                margin.is_item = true;
            } else {
                break;
            }
        }
        margin
    }
}

/// The marker to show, and the item's text.
fn list_marker(text: &str) -> Option<(&str, &str)> {
    let (word, rest) = text.split_once(' ')?;
    let is_number = |digits: &str| (1..10).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit());
    match word {
        "-" | "*" => Some(("•", rest)),
        _ if word == "+" || word.strip_suffix(['.', ')']).is_some_and(is_number) => Some((word, rest)),
        _ => None,
    }
}

fn heading(text: &str) -> Option<(&str, Style)> {
    let (marks, title) = text.split_once(' ')?;
    let style = match marks {
        "#" => BOLD.underline(),
        "##" | "###" | "####" | "#####" | "######" => BOLD,
        _ => return None,
    };
    Some((title.trim_start(), style))
}

fn opening_fence(text: &str) -> Option<(char, usize)> {
    let mark = text.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let label = text.trim_start_matches(mark);
    let length = text.len() - label.len();
    (length >= 3 && !label.contains('`')).then_some((mark, length))
}

fn is_rule(text: &str) -> bool {
    ['-', '*', '_']
        .into_iter()
        .any(|mark| text.chars().all(|c| c == mark || c == ' ') && text.matches(mark).count() >= 3)
}

fn indent_of(line: &str) -> usize {
    line.chars().take_while(|c| matches!(c, ' ' | '\t')).map(|c| if c == '\t' { CODE_INDENT } else { 1 }).sum()
}

#[cfg(test)]
mod tests;
