//! The part of a document's text that one result holds, and the note on how to get the rest.

use std::ops::Range;

use creel_sdk::{Output, Result};
use handover::{Span, page};

/// Takes a document line by line, and keeps those that were asked for and that fit.
pub struct Excerpt {
    first_page: usize,
    /// What is still to be skipped, and how much more is wanted.
    span: Span,
    /// The bytes that the result still has room for.
    room: usize,
    text: String,
    has_lines: bool,
    /// The current page, if the document has pages.
    page: Option<usize>,
    /// The lines and characters of the current page that have gone by.
    lines: usize,
    characters: usize,
    /// The arguments that go on from where it became full.
    next: Option<String>,
}

impl Excerpt {
    pub fn new(first_page: usize, span: Option<Span>) -> Self {
        Self {
            first_page: first_page.max(1),
            span: span.unwrap_or(Span::Lines { first: 1, column: 0, most: usize::MAX }),
            room: page::capacity(),
            text: String::new(),
            has_lines: false,
            page: None,
            lines: 0,
            characters: 0,
            next: None,
        }
    }

    /// The indices of the wanted pages, of a document that has `count` of them. `noun` is what it calls one.
    pub fn wanted_pages(&self, count: usize, noun: &str) -> Result<Range<usize>> {
        if self.first_page > count {
            let plural = if count == 1 { "" } else { "s" };
            return Err(format!("page {} is past the end; it has {count} {noun}{plural}", self.first_page).into());
        }
        Ok(self.first_page - 1..count)
    }

    /// Begins the page with this index. Returns whether there is room for any of it.
    pub fn begin_page(&mut self, index: usize, heading: &str) -> bool {
        if self.is_full() {
            return false;
        }
        let heading = format!("[{heading}]\n");
        let weight = page::weight(heading.as_bytes());
        let (Span::Lines { most, .. } | Span::Characters { most, .. }) = self.span;
        if self.page.is_some() && (weight >= self.room || most == 0) {
            self.next = Some(format!("page={}", index + 1));
            return false;
        }
        // What is skipped counts on from page to page.
        if let Span::Lines { first, .. } = &mut self.span {
            *first = first.saturating_sub(self.lines);
        }
        (self.page, self.lines, self.characters) = (Some(index + 1), 0, 0);
        self.room = self.room.saturating_sub(weight);
        self.text += &heading;
        true
    }

    pub fn is_full(&self) -> bool {
        self.next.is_some()
    }

    /// Adds one line or more.
    pub fn add(&mut self, text: &str) {
        for line in text.split('\n') {
            if !self.is_full() {
                self.add_line(&format!("{}\n", line.trim_end()));
            }
        }
    }

    fn add_line(&mut self, line: &str) {
        self.lines += 1;
        let (start, wanted_end) = match &mut self.span {
            Span::Lines { first, .. } if self.lines < *first => return,
            Span::Lines { column, most, .. } => {
                let start = line.floor_char_boundary(std::mem::take(column));
                (start, if *most == 0 { start } else { line.len() })
            }
            Span::Characters { skip, most } => {
                let start = after_characters(line, *skip);
                *skip -= line[..start].chars().count();
                (start, start + after_characters(&line[start..], *most))
            }
        };
        let mut end = start + page::fitting(&line.as_bytes()[start..wanted_end], self.room).len();
        if end < line.len() && self.has_lines && matches!(self.span, Span::Lines { .. }) {
            // A line is split only if it is too long for a result of its own.
            end = start;
        }
        let shown = &line[start..end];
        self.text += shown;
        self.has_lines |= !shown.is_empty();
        self.room -= page::weight(shown.as_bytes());
        self.characters += line[..end].chars().count();
        match &mut self.span {
            Span::Lines { most, .. } => *most = most.saturating_sub(1),
            Span::Characters { most, .. } => *most -= shown.chars().count(),
        }
        if end < line.len() {
            self.next = Some(self.arguments_to_go_on(end));
        }
    }

    fn arguments_to_go_on(&self, column: usize) -> String {
        let page = self.page.map(|page| format!("page={page} and ")).unwrap_or_default();
        match self.span {
            Span::Characters { .. } => format!("{page}offset={}", self.characters),
            Span::Lines { .. } if column == 0 => format!("{page}offset={}", self.lines),
            Span::Lines { .. } => format!("{page}offset={} and column={column}", self.lines),
        }
    }

    pub fn finish(mut self) -> Result<Output> {
        match self.next {
            Some(next) => self.text += &format!("\n[There is more. Use {next} to continue.]"),
            None if !self.has_lines => return Err("the offset is past the end".into()),
            None => {}
        }
        Ok(Output::new().text(self.text))
    }
}

/// Where the first `count` characters of `text` end.
fn after_characters(text: &str, count: usize) -> usize {
    text.char_indices().nth(count).map_or(text.len(), |(at, _)| at)
}
