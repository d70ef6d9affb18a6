//! The sessions that are at work, each with what it is doing.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use creel_core::text::counted;
use creel_runtime::Status;

use super::figures;
use crate::progress::LatestLine;
use crate::terminal::line::{ACCENT, BOLD, DIM, Line, PLAIN};

/// How often a spinner turns.
pub const TICK: Duration = Duration::from_millis(100);
const SPINNER: [&str; 10] = ["⠋ ", "⠙ ", "⠹ ", "⠸ ", "⠼ ", "⠴ ", "⠦ ", "⠧ ", "⠇ ", "⠏ "];

/// By session key.
pub type Rows = HashMap<String, Row>;
type Children<'a> = HashMap<Option<&'a str>, Vec<(&'a str, &'a Row)>>;

pub struct Row {
    pub name: String,
    pub parent: Option<String>,
    pub status: Status,
    pub began: Instant,
    /// The summaries of the calls that are under way, oldest first.
    pub calls: Vec<String>,
    pub finished_calls: usize,
    /// Whether a reply is streaming in.
    pub is_writing: bool,
    pub output: LatestLine,
}

pub fn spinner(since: Instant) -> Line {
    let turns = since.elapsed().as_millis() / TICK.as_millis();
    Line::new(SPINNER[turns as usize % SPINNER.len()], ACCENT)
}

/// At most `height` lines, with each session below its parent.
pub fn lines(rows: &Rows, width: usize, height: usize) -> Vec<Line> {
    let mut children = Children::new();
    for (key, row) in rows {
        let parent = row.parent.as_deref().filter(|parent| rows.contains_key(*parent));
        children.entry(parent).or_default().push((key, row));
    }
    children.values_mut().for_each(|siblings| siblings.sort_unstable_by_key(|(key, row)| (row.began, *key)));
    let mut drawing = Drawing { children: &children, lines: Vec::new(), sessions: 0, width, height };
    drawing.add_children(None, "");
    let Drawing { mut lines, sessions, .. } = drawing;
    if sessions < rows.len() {
        lines.push(Line::new(&format!("… and {} more", rows.len() - sessions), DIM));
    }
    lines.truncate(height);
    lines
}

struct Drawing<'a> {
    children: &'a Children<'a>,
    lines: Vec<Line>,
    /// How many have been drawn.
    sessions: usize,
    width: usize,
    height: usize,
}

impl<'a> Drawing<'a> {
    fn add_children(&mut self, parent: Option<&'a str>, trunk: &str) {
        let Some(siblings) = self.children.get(&parent) else { return };
        for (position, (key, row)) in siblings.iter().enumerate() {
            // The last line is kept for the count of the rest.
            if self.lines.len() + 1 >= self.height.max(2) {
                return;
            }
            let (branch, below) = match parent {
                None => ("", ""),
                Some(_) if position + 1 == siblings.len() => ("└─ ", "   "),
                Some(_) => ("├─ ", "│  "),
            };
            let child_count = self.children.get(&Some(key)).map_or(0, Vec::len);
            self.lines.push(row.line(&format!("{trunk}{branch}"), child_count, self.width));
            self.sessions += 1;
            let (trunk, output) = (format!("{trunk}{below}"), row.output.to_string());
            if !output.is_empty() && self.lines.len() + 1 < self.height {
                let bar = if child_count > 0 { "│" } else { " " };
                self.lines.push(Line::new(&format!("{trunk}{bar}   {output}"), DIM));
            }
            self.add_children(Some(key), &trunk);
        }
    }
}

impl Row {
    fn line(&self, branch: &str, child_count: usize, width: usize) -> Line {
        let doing = match (self.status, &self.calls[..]) {
            (Status::Waiting, _) if child_count > 0 => format!("waiting for {}", counted(child_count, "subagent")),
            (Status::Waiting, [call, ..]) => format!("waiting: {call}"),
            (Status::Running, [call]) => call.clone(),
            (Status::Running, [call, others @ ..]) => format!("{call}, and {} more", others.len()),
            (Status::Running, []) if self.is_writing => "writing".into(),
            (Status::Running, []) => "thinking".into(),
            (status, _) => status.to_string(),
        };
        let mark = if self.status == Status::Queued { Line::new("· ", DIM) } else { spinner(self.began) };
        let time = Line::new(&format!(" · {}", figures::time(self.began.elapsed())), DIM);
        let line = Line::new(branch, DIM).then(&mark).with(&self.name, BOLD).with(&format!("  {doing}"), PLAIN);
        line.cut(width.saturating_sub(time.width())).then(&time)
    }
}
