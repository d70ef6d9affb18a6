//! Prints a chat: laid out for a terminal, or as plain text with the conversation on stdout and the rest on stderr.

use std::io::Write;

use anstyle::Style;
use creel_core::text::{counted, printable};

use crate::live::PLAIN_WIDTH;
use crate::markdown::Markdown;
use crate::output;
use crate::terminal::line::{ACCENT, BOLD, DIM, Line};
use crate::terminal::region::{self, Frame, Stream};

/// A model's words are indented, so that they cannot pose as a line of the host's.
const MARGIN: usize = 2;
/// Longer lines are hard to read.
const MAX_TEXT_WIDTH: usize = 120;
const MAX_MESSAGE_LINES: usize = 20;

/// The kind of a block of output. A blank line stands between two blocks of different kinds.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Message,
    Thought,
    Reply,
    Activity,
    Other,
}

pub struct Printer {
    is_drawn: bool,
    /// What the next drawing prints for good.
    lines: Vec<Line>,
    last: Kind,
    reply: Markdown,
    /// The line of thinking that has not ended yet.
    thought: String,
    /// Whether plain stdout is in the middle of a line.
    is_mid_line: bool,
}

impl Printer {
    pub fn new(is_drawn: bool) -> Self {
        let reply = Markdown::new(!region::has_styles());
        Self { is_drawn, lines: Vec::new(), last: Kind::Other, reply, thought: String::new(), is_mid_line: false }
    }

    pub fn is_drawn(&self) -> bool {
        self.is_drawn
    }

    pub fn width(&self) -> usize {
        if self.is_drawn { Stream::Out.size().width } else { PLAIN_WIDTH }
    }

    /// Prints a result. The terminal wraps it, so that it can be copied.
    pub fn say(&mut self, kind: Kind, text: &str, style: impl Fn(&str) -> Style) {
        if self.is_drawn {
            self.add(kind, text.trim_end().lines().map(|line| Line::new(line, style(line))).collect());
        } else if !text.is_empty() {
            self.end_plain_line();
            output::say(text.trim_end());
        }
    }

    /// Prints progress, apart from the conversation.
    pub fn add(&mut self, kind: Kind, lines: Vec<Line>) {
        if lines.is_empty() {
            return;
        }
        if self.is_drawn {
            self.begin(kind);
            self.lines.extend(lines);
        } else {
            self.end_plain_line();
            lines.iter().for_each(output::note);
        }
    }

    /// Repeats what the user typed, since the prompt is gone. Without a prompt, the user has it already.
    pub fn message(&mut self, text: &str) {
        if !self.is_drawn {
            return;
        }
        let (mut mark, margin) = (Line::new("> ", ACCENT), Line::default().indented(MARGIN));
        let mut lines = Vec::new();
        for line in text.lines().take(MAX_MESSAGE_LINES) {
            let line = Line::new(line, BOLD).cut(MAX_MESSAGE_LINES * self.width());
            lines.extend(line.wrap_behind(&mark, &margin, self.width()));
            mark = margin.clone();
        }
        let more = text.lines().skip(MAX_MESSAGE_LINES).count();
        if more > 0 {
            lines.push(margin.with(&format!("… {}", counted(more, "more line")), DIM));
        }
        self.add(Kind::Message, lines);
    }

    pub fn stream(&mut self, text: &str) {
        self.end_thought();
        if self.is_drawn {
            self.begin(Kind::Reply);
            let rows = self.reply.push(text, self.text_width());
            self.add_indented(Kind::Reply, &rows);
        } else {
            let _ = write!(std::io::stdout(), "{}", printable(text)).and_then(|()| std::io::stdout().flush());
            self.is_mid_line = !text.ends_with('\n');
        }
    }

    /// Prints Markdown that came whole. A reply that is streaming in goes on after it.
    pub fn whole_reply(&mut self, text: &str) {
        if !self.is_drawn {
            return self.say(Kind::Reply, text, |_| Style::new());
        }
        let mut markdown = Markdown::new(!region::has_styles());
        let mut rows = markdown.push(text, self.text_width());
        rows.extend(markdown.finish(self.text_width()));
        self.add_indented(Kind::Reply, &rows);
        self.end_block();
    }

    pub fn think(&mut self, text: &str) {
        for piece in text.split_inclusive('\n') {
            self.thought.push_str(piece);
            if piece.ends_with('\n') || self.thought.len() > MAX_MESSAGE_LINES * MAX_TEXT_WIDTH {
                self.end_thought();
            }
        }
    }

    /// Ends whatever is streaming in.
    pub fn end_reply(&mut self) {
        self.end_thought();
        let rows = self.reply.finish(self.text_width());
        self.add_indented(Kind::Reply, &rows);
        self.end_plain_line();
        self.end_block();
    }

    /// Prints what has been added, and shows `below` under the end of what is streaming in.
    pub fn draw(&mut self, below: Frame) {
        let unfinished = [self.thought_rows(), self.reply.preview(self.text_width())].concat();
        let room = Stream::Out.size().height.saturating_sub(below.rows.len() + 1);
        let mut rows: Vec<Line> =
            unfinished[unfinished.len().saturating_sub(room)..].iter().map(|row| row.indented(MARGIN)).collect();
        let cursor = below.cursor.map(|(row, column)| (rows.len() + row, column));
        rows.extend(below.rows);
        region::draw(Stream::Out, &std::mem::take(&mut self.lines), Frame { rows, cursor });
    }

    fn text_width(&self) -> usize {
        self.width().saturating_sub(MARGIN).min(MAX_TEXT_WIDTH)
    }

    fn begin(&mut self, kind: Kind) {
        if std::mem::replace(&mut self.last, kind) != kind {
            self.lines.push(Line::default());
        }
    }

    /// A reply that follows another is set apart too.
    fn end_block(&mut self) {
        if self.last == Kind::Reply {
            self.last = Kind::Thought;
        }
    }

    fn add_indented(&mut self, kind: Kind, rows: &[Line]) {
        self.add(kind, rows.iter().map(|row| row.indented(MARGIN)).collect());
    }

    fn thought_rows(&self) -> Vec<Line> {
        let thought = self.thought.trim_end();
        if thought.is_empty() { Vec::new() } else { Line::new(thought, DIM.italic()).wrap(self.text_width()) }
    }

    fn end_thought(&mut self) {
        let rows = self.thought_rows();
        self.thought.clear();
        self.add_indented(Kind::Thought, &rows);
    }

    fn end_plain_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            output::say("");
        }
    }
}

/// However the chat ends, what it had to say is printed and the prompt is taken away.
impl Drop for Printer {
    fn drop(&mut self) {
        self.end_reply();
        if self.is_drawn {
            self.draw(Frame::default());
        }
    }
}
