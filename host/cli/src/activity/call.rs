//! A finished call: one line with its outcome, and below it the diff, the output or the refusal.

use anstyle::Style;
use creel_admin::call_summary::summarize;
use creel_core::text::{counted, shorten};
use serde_json::Value;

use super::diff;
use crate::terminal::line::{BAD, BOLD, DIM, GOOD, Line, PLAIN, WARNING};

const DIFF_LINES: usize = 24;
const OUTPUT_LINES: usize = 5;
const ERROR_LINES: usize = 8;
/// A result of one line up to this long is its own outcome.
const SHORT_RESULT_BYTES: usize = 40;
const MAX_REFUSAL_BYTES: usize = 2000;
const INDENT: usize = 4;
const REFUSAL: &str = "refused: ";
const ADVICE: &str = "To allow it: ";

pub struct FinishedCall<'a> {
    pub tool: &'a str,
    /// JSON as the model wrote it.
    pub arguments: &'a str,
    pub result: &'a str,
    pub is_error: bool,
    pub was_refused: bool,
}

/// The tool's name and what the call is about.
pub fn summary(tool: &str, arguments: &str) -> String {
    summarize(tool, &parsed(arguments))
}

/// `mark`, the summary and `outcome`. The summary gives way if the line is too long.
pub fn headline(mark: Line, summary: &str, outcome: &Line, width: usize) -> Line {
    let (tool, subject) = summary.split_at(summary.find(' ').unwrap_or(summary.len()));
    let outcome = if outcome.width() == 0 { Line::default() } else { Line::new(" · ", DIM).then(outcome) };
    mark.with(tool, BOLD).with(subject, PLAIN).cut(width.saturating_sub(outcome.width()).max(width / 2)).then(&outcome)
}

pub fn diff_style(line: &str) -> Style {
    match line.as_bytes().first() {
        Some(b'+') => GOOD,
        Some(b'-') => BAD,
        _ => DIM,
    }
}

impl FinishedCall<'_> {
    /// `who` stands before the summary.
    pub fn lines(&self, who: &str, width: usize) -> Vec<Line> {
        let arguments = parsed(self.arguments);
        let room = width.saturating_sub(INDENT);
        let (outcome, details) = if self.is_error { self.failure(room) } else { self.success(&arguments, room) };
        let mark = if self.is_error { Line::new("✗ ", BAD) } else { Line::new("✓ ", GOOD) };
        let headline = headline(mark.with(who, DIM), &summarize(self.tool, &arguments), &outcome, width);
        [headline].into_iter().chain(details.iter().map(|line| line.indented(INDENT))).collect()
    }

    fn failure(&self, width: usize) -> (Line, Vec<Line>) {
        // A session tool reports in JSON.
        let report = parsed(self.result);
        let cause = report["error"].as_str().unwrap_or(self.result);
        (Line::new(if self.was_refused { "refused" } else { "failed" }, BAD), last_lines(cause, ERROR_LINES, width))
    }

    fn success(&self, arguments: &Value, width: usize) -> (Line, Vec<Line>) {
        if let Some(diff) = diff::of_call(self.tool, arguments) {
            let count = |sign| diff.iter().filter(|line| line.starts_with(sign)).count();
            let outcome = Line::new(&format!("+{}", count('+')), GOOD).with(&format!(" -{}", count('-')), BAD);
            return (outcome, first_lines(diff.iter().map(String::as_str), DIFF_LINES, diff_style, width));
        }
        if let ("write", Some(content)) = (self.tool, arguments["content"].as_str()) {
            let outcome = Line::new(&counted(content.lines().count(), "line"), DIM);
            return (outcome, first_lines(content.lines(), OUTPUT_LINES, |_| DIM, width));
        }
        if matches!(self.tool, "exec" | "process" | "python") {
            return (Line::default(), last_lines(self.result, OUTPUT_LINES, width));
        }
        let (result, is_content) = (self.result.trim(), matches!(self.tool, "read" | "web_fetch" | "memory_get"));
        let outcome = match result.lines().count() {
            0 => "empty".into(),
            1 if !is_content && result.starts_with('{') => {
                shorten(parsed(result)["status"].as_str().unwrap_or("done"), SHORT_RESULT_BYTES).into_owned()
            }
            1 if !is_content && result.len() <= SHORT_RESULT_BYTES => result.into(),
            count => counted(count, "line"),
        };
        (Line::new(&outcome, DIM), Vec::new())
    }
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|_| json.into())
}

fn first_lines<'a>(
    mut lines: impl Iterator<Item = &'a str>,
    most: usize,
    style: fn(&str) -> Style,
    width: usize,
) -> Vec<Line> {
    let mut shown: Vec<Line> = lines.by_ref().take(most).map(|line| Line::new(line, style(line)).cut(width)).collect();
    shown.extend(left_out(lines.count(), "more line"));
    shown
}

fn last_lines(text: &str, most: usize, width: usize) -> Vec<Line> {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let (earlier, last) = lines.split_at(lines.len().saturating_sub(most));
    let rows_for_each = most / last.len().max(1);
    let mut shown: Vec<Line> = left_out(earlier.len(), "earlier line").into_iter().collect();
    for line in last {
        if line.starts_with(REFUSAL) {
            shown.extend(refusal(&shorten(line, MAX_REFUSAL_BYTES), width));
        } else {
            shown.extend(Line::new(line, DIM).cut(rows_for_each * width).wrap(width));
        }
    }
    shown
}

/// The advice has a line of its own, which is not wrapped, so that its command can be copied.
fn refusal(text: &str, width: usize) -> Vec<Line> {
    let (cause, advice) = text.split_at(text.rfind(ADVICE).unwrap_or(text.len()));
    let mut lines = Line::new(cause.trim_end(), WARNING).wrap(width);
    lines.extend((!advice.is_empty()).then(|| Line::new(advice, WARNING)));
    lines
}

fn left_out(count: usize, noun: &str) -> Option<Line> {
    (count > 0).then(|| Line::new(&format!("… {}", counted(count, noun)), DIM))
}
