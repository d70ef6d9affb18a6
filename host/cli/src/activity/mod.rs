//! What the sessions are doing, worked out from their events: lines for what has ended, and a tree of what has not.

mod call;
mod diff;
pub mod figures;
mod tree;

use std::time::Instant;

use creel_admin::short_name;
use creel_core::text::counted;
use creel_runtime::{Event, Status};

pub use self::call::{FinishedCall, diff_style};
use self::tree::{Row, Rows};
pub use self::tree::{TICK, spinner};
use crate::progress::LatestLine;
use crate::terminal::line::{BAD, BOLD, DIM, GOOD, Line, WARNING};

pub struct Activity {
    /// The sessions whose calls each get a line. Of any other, only a refused call does.
    followed: Vec<String>,
    /// Whether the tree shows what programs print.
    shows_output: bool,
    rows: Rows,
}

impl Activity {
    pub fn new(followed: Vec<String>, shows_output: bool) -> Self {
        Self { followed, shows_output, rows: Rows::new() }
    }

    /// Returns the lines for whatever the event has ended.
    pub fn update(&mut self, event: &Event, width: usize) -> Vec<Line> {
        match event {
            Event::Status { session_key, status, .. } if !status.is_live() => {
                return self.end(session_key, *status, width);
            }
            Event::Status { session_key, parent, label, status, .. } => {
                let new_row = || Row {
                    name: name_of(session_key, label.as_deref()),
                    parent: parent.clone(),
                    status: *status,
                    began: Instant::now(),
                    calls: Vec::new(),
                    finished_calls: 0,
                    is_writing: false,
                    output: LatestLine::default(),
                };
                self.rows.entry(session_key.clone()).or_insert_with(new_row).status = *status;
            }
            Event::Text { session_key, .. } => self.change(session_key, |row| row.is_writing = true),
            Event::Reply { session_key, .. } => self.change(session_key, |row| row.is_writing = false),
            Event::ToolCall { session_key, tool, arguments, .. } => self.change(session_key, |row| {
                row.is_writing = false;
                row.calls.push(call::summary(tool, arguments));
            }),
            Event::Output { session_key, text, .. } if self.shows_output => {
                self.change(session_key, |row| row.output.push(text));
            }
            Event::ToolResult { session_key, tool, arguments, text, is_error, was_refused, .. } => {
                self.change(session_key, |row| {
                    // Results come in the order of their calls.
                    row.calls.drain(..row.calls.len().min(1));
                    row.finished_calls += 1;
                    row.output = LatestLine::default();
                });
                if *was_refused || self.followed.contains(session_key) {
                    let call =
                        FinishedCall { tool, arguments, result: text, is_error: *is_error, was_refused: *was_refused };
                    return call.lines(&self.who(session_key), width);
                }
            }
            Event::Retry { session_key, cause, .. } => {
                self.change(session_key, |row| row.is_writing = false);
                return vec![Line::new("! ", WARNING).with(&self.who(session_key), DIM).with(cause, WARNING)];
            }
            _ => {}
        }
        Vec::new()
    }

    pub fn tree(&self, width: usize, height: usize) -> Vec<Line> {
        tree::lines(&self.rows, width, height)
    }

    pub fn is_busy(&self) -> bool {
        !self.rows.is_empty()
    }

    /// `None` unless the session is at work.
    pub fn status_of(&self, key: &str) -> Option<Status> {
        self.rows.get(key).map(|row| row.status)
    }

    /// For when all work is known to be over. An event may have been missed, or another process may have done the work.
    pub fn clear(&mut self) {
        self.rows.clear();
    }

    fn change(&mut self, key: &str, change: impl FnOnce(&mut Row)) {
        if let Some(row) = self.rows.get_mut(key) {
            change(row);
        }
    }

    /// What stands before a subagent's line.
    fn who(&self, key: &str) -> String {
        let subagent = self.rows.get(key).filter(|row| row.parent.is_some());
        subagent.map(|row| format!("{}: ", row.name)).unwrap_or_default()
    }

    fn end(&mut self, key: &str, status: Status, width: usize) -> Vec<Line> {
        let Some(row) = self.rows.remove(key) else { return Vec::new() };
        if row.parent.is_none() {
            let cut_off =
                |summary: &String| call::headline(Line::new("✗ ", BAD), summary, &Line::new("cut off", BAD), width);
            return row.calls.iter().map(cut_off).collect();
        }
        let is_good = matches!(status, Status::Completed | Status::Idle);
        let (mark, style) = if is_good { (Line::new("✓ ", GOOD), DIM) } else { (Line::new("✗ ", BAD), BAD) };
        let figures = format!(" · {} · {}", counted(row.finished_calls, "call"), figures::time(row.began.elapsed()));
        vec![mark.with(&row.name, BOLD).with(&format!(": {status}"), style).with(&figures, DIM)]
    }
}

/// An agent's main session goes by the agent's id.
fn name_of(key: &str, label: Option<&str>) -> String {
    let name = short_name(key, label);
    name.strip_prefix("agent:").map_or(name.as_str(), |name| name.strip_suffix(":main").unwrap_or(name)).into()
}
