//! What a search has found, as the page that it returns.

use std::collections::VecDeque;
use std::path::Path;

use creel_sdk::{Output, json};
use handover::page;

use crate::encoding;
use crate::walk::shown;

const MAX_MATCHES: u64 = 200;
const MAX_LINE_BYTES: usize = 400;
/// How much of a long line is shown before its match.
const BYTES_BEFORE_MATCH: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Report {
    Lines { context: usize },
    Files,
    Count,
}

pub struct Found {
    report: Report,
    skip: u64,
    room: usize,
    /// The matches so far, with those that were skipped.
    count: u64,
    text: String,
    is_full: bool,
    /// In the current file: the numbers of the last line shown and of the last match shown.
    last_line: Option<u64>,
    last_match: Option<u64>,
    /// Rows that are shown only if the match after them is, with their numbers.
    waiting: VecDeque<(u64, String)>,
    /// A file that may have been misread.
    in_other_encoding: Option<String>,
    pub has_lookalikes: bool,
    pub ignored: usize,
}

impl Found {
    pub fn new(report: Report, skip: u64) -> Self {
        Self {
            report,
            skip,
            room: page::capacity() / 2,
            count: 0,
            text: String::new(),
            is_full: false,
            last_line: None,
            last_match: None,
            waiting: VecDeque::new(),
            in_other_encoding: None,
            has_lookalikes: false,
            ignored: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.is_full
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn begin_file(&mut self) {
        (self.last_line, self.last_match) = (None, None);
        self.waiting.clear();
    }

    pub fn note_other_encoding(&mut self, path: &Path) {
        self.in_other_encoding.get_or_insert_with(|| format!("{:.200}", shown(path).to_string_lossy()));
    }

    /// `column` finds where in the line the match starts. Returns whether the rest of the file is wanted.
    pub fn add_match(&mut self, path: &Path, number: u64, line: &[u8], column: impl FnOnce() -> usize) -> bool {
        match self.report {
            Report::Count => {}
            _ if self.count < self.skip => {}
            Report::Files => self.show_match(format!("{}\n", shown(path).display())),
            Report::Lines { context } => {
                let column = if line.len() > MAX_LINE_BYTES { column() } else { 0 };
                self.waiting.retain(|(before, _)| before + context as u64 >= number);
                let first = self.waiting.front().map_or(number, |(first, _)| *first);
                let is_apart = context > 0 && !self.text.is_empty() && self.last_line != Some(first - 1);
                let mut rows = String::from(if is_apart { "--\n" } else { "" });
                rows.extend(self.waiting.drain(..).map(|(_, row)| row));
                rows += &self.row(path, number, ':', line, column);
                self.show_match(rows);
                (self.last_line, self.last_match) = (Some(number), Some(number));
            }
        }
        self.count += u64::from(!self.is_full);
        !self.is_full && self.report != Report::Files
    }

    fn show_match(&mut self, rows: String) {
        self.is_full = self.count - self.skip == MAX_MATCHES
            || (!self.text.is_empty() && self.text.len() + rows.len() > self.room);
        if !self.is_full {
            self.text += &rows;
        }
    }

    pub fn add_context(&mut self, path: &Path, number: u64, line: &[u8]) {
        let Report::Lines { context } = self.report else { return };
        let row = self.row(path, number, '-', line, 0);
        if self.last_match.is_some_and(|last| number <= last + context as u64) {
            self.text += &row;
            self.last_line = Some(number);
            return;
        }
        self.waiting.push_back((number, row));
        if self.waiting.len() > context {
            self.waiting.pop_front();
        }
    }

    /// Of a long line it shows the part around `column`.
    fn row(&mut self, path: &Path, number: u64, sign: char, line: &[u8], column: usize) -> String {
        let line = line.trim_ascii_end();
        let start = if column + BYTES_BEFORE_MATCH <= MAX_LINE_BYTES { 0 } else { column - BYTES_BEFORE_MATCH };
        let start = (start..line.len()).find(|at| *at == 0 || line[*at] & 0xc0 != 0x80).unwrap_or(line.len());
        let part = page::fitting(&line[start..], MAX_LINE_BYTES);
        if str::from_utf8(part).is_err() {
            self.note_other_encoding(path);
        }
        let before = if start > 0 { format!("[column {start}]…") } else { String::new() };
        let after = if start + part.len() < line.len() { "…" } else { "" };
        format!("{}{sign}{number}{sign}{before}{}{after}\n", shown(path).display(), String::from_utf8_lossy(part))
    }

    pub fn into_output(self, note_on_ignored: &str, failures: &[String]) -> Output {
        let mut text = match self.report {
            Report::Count => format!("{} matching lines\n", self.count),
            _ if self.text.is_empty() => "No matches\n".into(),
            _ => self.text,
        };
        if self.has_lookalikes && self.count > 0 {
            text += "[Nothing matches exactly. These do, apart from look-alike characters.]\n";
        }
        if self.is_full {
            let what = if self.report == Report::Files { "files" } else { "lines" };
            text += &format!("[More {what} match. Use offset={} to continue, or narrow the search.]\n", self.count);
        }
        text += note_on_ignored;
        if let Some(path) = self.in_other_encoding {
            text += &format!("[{path} is in another encoding; {}.]\n", encoding::ADVICE);
        }
        if let Some(first) = failures.first() {
            text += &format!("[{} paths could not be searched to their end, such as {first}]\n", failures.len());
        }
        let data =
            json!({ "count": self.count, "more": self.is_full, "failures": failures.len(), "ignored": self.ignored });
        Output::new().text(text).data(data)
    }
}
