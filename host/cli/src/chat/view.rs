//! Decides what a chat shows of the events of its session and its subagents.

use std::collections::VecDeque;

use creel_runtime::{Event, Events, Status};

use super::printer::{Kind, Printer};
use crate::activity::{Activity, diff_style};
use crate::live;
use crate::terminal::line::{BAD, DIM, Line, PLAIN, WARNING};
use crate::terminal::region::{Frame, Stream};

const MAX_TREE_ROWS: usize = 16;
const MAX_QUEUED_ROWS: usize = 3;
/// How many events are taken before keys get another turn.
const EVENTS_AT_ONCE: usize = 1024;

pub struct View {
    pub printer: Printer,
    events: Events,
    key: String,
    activity: Activity,
    /// The text of the latest step that had any.
    streamed: String,
    is_streaming: bool,
    /// Subagents' lines, which wait so that they do not split a reply.
    postponed: Vec<Line>,
    /// Messages that wait for the turn which is under way.
    queued: VecDeque<String>,
    /// How many of the session's turns have ended in this process.
    turns_ended: u64,
}

impl View {
    pub fn new(events: Events, key: &str, is_drawn: bool) -> Self {
        Self {
            printer: Printer::new(is_drawn),
            events,
            key: key.into(),
            activity: Activity::new(vec![key.into()], is_drawn),
            streamed: String::new(),
            is_streaming: false,
            postponed: Vec::new(),
            queued: VecDeque::new(),
            turns_ended: 0,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.activity.is_busy()
    }

    pub fn turns_ended(&self) -> u64 {
        self.turns_ended
    }

    pub fn say(&mut self, text: &str) {
        self.printer.say(Kind::Other, text, |_| PLAIN);
    }

    pub fn say_diff(&mut self, text: &str) {
        self.printer.say(
            Kind::Other,
            text,
            |line| if line.starts_with(['+', '-', '@']) { diff_style(line) } else { PLAIN },
        );
    }

    pub fn ask(&mut self, question: &str) {
        self.printer.say(Kind::Other, question, |line| if line.starts_with('│') { PLAIN } else { WARNING });
    }

    pub fn hint(&mut self, text: &str) {
        self.printer.add(Kind::Other, text.lines().map(|line| Line::new(line, DIM)).collect());
    }

    pub fn error(&mut self, cause: &str) {
        self.printer.add(Kind::Other, format!("error: {cause}").lines().map(|line| Line::new(line, BAD)).collect());
    }

    /// Shows a message that has been sent, where its turn will begin.
    pub fn sent(&mut self, text: &str) {
        if self.printer.is_drawn() && self.activity.status_of(&self.key) == Some(Status::Running) {
            self.queued.push_back(text.into());
        } else {
            self.printer.message(text);
        }
    }

    /// For when no work is left.
    pub fn settle(&mut self) {
        self.end_reply();
        self.activity.clear();
        for text in std::mem::take(&mut self.queued) {
            self.printer.message(&text);
        }
    }

    /// `status` is a row for work that is not a session's.
    pub fn draw(&mut self, status: Option<Line>, prompt: Frame) {
        let size = Stream::Out.size();
        let queued = self.queued.iter().take(MAX_QUEUED_ROWS);
        let queued: Vec<Line> = queued.map(|text| Line::new(&format!("queued: {}", first_line(text)), DIM)).collect();
        let room = size.height.saturating_sub(prompt.rows.len() + queued.len() + 3).min(size.height / 2);
        let work = [self.activity.tree(size.width, room.min(MAX_TREE_ROWS)), Vec::from_iter(status), queued].concat();
        let mut rows = Vec::new();
        if !work.is_empty() {
            rows.push(Line::default());
            rows.extend(work);
        }
        if !prompt.rows.is_empty() {
            rows.push(Line::default());
        }
        let cursor = prompt.cursor.map(|(row, column)| (rows.len() + row, column));
        rows.extend(prompt.rows);
        self.printer.draw(Frame { rows, cursor });
    }

    /// Waits for events, and shows them. Dropping the future loses none.
    pub async fn show_next(&mut self) {
        let Some(event) = self.events.next().await else { return std::future::pending().await };
        self.show(&event);
        self.catch_up();
    }

    /// Shows the events that have been sent already, so that what comes next is shown after them.
    pub fn catch_up(&mut self) {
        for _ in 0..EVENTS_AT_ONCE {
            let Some(event) = live::waiting_event(&mut self.events) else { return };
            self.show(&event);
        }
    }

    fn show(&mut self, event: &Event) {
        let ended = self.activity.update(event, self.printer.width());
        match event {
            Event::Text { session_key, text, .. } if *session_key == self.key => {
                if !std::mem::replace(&mut self.is_streaming, true) {
                    self.streamed.clear();
                }
                self.streamed.push_str(text);
                self.printer.stream(text);
            }
            Event::Thinking { text, .. } => self.printer.think(text),
            Event::ToolCall { session_key, .. } | Event::Retry { session_key, .. } if *session_key == self.key => {
                self.end_reply();
            }
            Event::Reply { session_key, text, error, .. } if *session_key == self.key => {
                self.end_turn(text, error.as_deref())
            }
            Event::Status { session_key, status: status @ (Status::Cancelled | Status::Timeout), .. }
                if *session_key == self.key =>
            {
                self.end_reply();
                self.turns_ended += 1;
                if *status == Status::Cancelled {
                    self.drop_queued();
                }
            }
            Event::Delivered(run) => self.printer.whole_reply(&live::delivery(run)),
            _ => {}
        }
        if self.is_streaming {
            self.postponed.extend(ended);
        } else {
            self.printer.add(Kind::Activity, ended);
        }
    }

    fn end_turn(&mut self, reply: &str, error: Option<&str>) {
        self.end_reply();
        // A component streams nothing, and events that came too fast may have been missed.
        if !std::mem::take(&mut self.streamed).contains(reply.trim()) {
            self.printer.whole_reply(reply);
        }
        if let Some(error) = error {
            self.error(error);
        }
        self.turns_ended += 1;
        if let Some(text) = self.queued.pop_front() {
            self.printer.message(&text);
        }
    }

    fn end_reply(&mut self) {
        self.is_streaming = false;
        self.printer.end_reply();
        self.printer.add(Kind::Activity, std::mem::take(&mut self.postponed));
    }

    fn drop_queued(&mut self) {
        for text in std::mem::take(&mut self.queued) {
            self.hint(&format!("Not answered, and Up recalls it: {}", first_line(&text)));
        }
    }
}

fn first_line(text: &str) -> &str {
    creel_core::text::head(text.lines().next().unwrap_or_default(), 200)
}
