//! Shows on stderr what goes on while a command waits for work.

use std::time::Instant;

use creel_admin::{Admin, short_name};
use creel_core::text::one_line;
use creel_runtime::{Error, Event, Events, Status, SubagentResult};
use futures::FutureExt;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Interval, MissedTickBehavior};

use crate::activity::{Activity, TICK, spinner};
use crate::approvals::{OpenQuestions, ask_forever};
use crate::outcome::Result;
use crate::output::note;
use crate::progress::LatestLine;
use crate::terminal::line::{DIM, Line};
use crate::terminal::region::{self, ClearsRegion, Frame, Stream};

const MAX_TREE_ROWS: usize = 20;
/// What a line is cut to where there is no terminal to fit.
pub const PLAIN_WIDTH: usize = 200;

pub fn interrupts() -> Result<Signal> {
    signal(SignalKind::interrupt()).map_err(|error| Error::Failed(format!("cannot listen for Ctrl-C: {error}")))
}

/// Ends this process's programs when a command returns, however it does, so that each has its last audit record.
pub struct EndsPrograms<'a>(pub &'a Admin);

impl Drop for EndsPrograms<'_> {
    fn drop(&mut self) {
        let process = self.0.process();
        if process.has_programs() {
            note("Ending the programs that are still running, since none outlives creel.");
        }
        process.end_programs();
    }
}

/// Shows `events` and asks `questions` until `work` is done. Ctrl-C runs `stop`, and a second one gives up waiting.
/// Only refused calls get a line, unless `shows_output` is set and there is a terminal.
pub async fn show<T>(
    mut events: Events,
    questions: OpenQuestions<'_>,
    shows_output: bool,
    mut interrupts: Signal,
    work: impl Future<Output = Result<T>>,
    stop: impl Future<Output = Result<()>>,
) -> Result<T> {
    let is_drawn = Stream::Err.can_draw();
    let followed = if shows_output && is_drawn { questions.session_keys().to_vec() } else { Vec::new() };
    let mut progress = Progress { activity: Activity::new(followed, shows_output), is_drawn, ended: Vec::new() };
    let mut work = std::pin::pin!(work);
    let mut stop = Some(stop);
    let mut asking = std::pin::pin!(ask_forever(questions));
    let (mut ticks, _region) = (ticks(), ClearsRegion);
    let result = loop {
        tokio::select! {
            result = &mut work => break result,
            Some(event) = events.next() => progress.update(&event),
            _ = ticks.tick(), if is_drawn => progress.draw(),
            Err(error) = &mut asking => break Err(error),
            _ = interrupts.recv() => match stop.take() {
                Some(stop) => stop.await?,
                None => break Err(Error::Failed("interrupted; `creel resume` carries on with what is left".into())),
            },
        }
    };
    while let Some(event) = waiting_event(&mut events) {
        progress.update(&event);
    }
    if is_drawn {
        progress.draw();
    }
    result
}

/// An event that has been sent already.
pub fn waiting_event(events: &mut Events) -> Option<Event> {
    tokio::task::unconstrained(events.next()).now_or_never().flatten()
}

/// Shows the latest line of a direct call's programs until `work` is done, and then takes it away.
pub async fn show_output<T>(mut events: Events, work: impl Future<Output = T>) -> T {
    let (mut line, mut began) = (LatestLine::default(), None);
    let mut work = std::pin::pin!(work);
    let (mut ticks, _region) = (ticks(), ClearsRegion);
    loop {
        tokio::select! {
            result = &mut work => return result,
            Some(event) = events.next() => if let Event::Output { text, .. } = event {
                began.get_or_insert_with(Instant::now);
                line.push(&text);
            },
            _ = ticks.tick() => if let Some(began) = began {
                let rows = vec![spinner(began).with(&line.to_string(), DIM)];
                region::draw(Stream::Err, &[], Frame { rows, cursor: None });
            },
        }
    }
}

/// A subagent's result that goes to the user.
pub fn delivery(run: &SubagentResult) -> String {
    format!(
        "[{}: {}]\n{}",
        one_line(run.label.as_ref().unwrap_or(&run.session_key)),
        run.status,
        run.error.as_ref().unwrap_or(&run.result)
    )
}

fn ticks() -> Interval {
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

struct Progress {
    activity: Activity,
    is_drawn: bool,
    /// What the next drawing prints above the tree.
    ended: Vec<Line>,
}

impl Progress {
    fn update(&mut self, event: &Event) {
        if self.is_drawn {
            self.ended.extend(self.activity.update(event, Stream::Err.size().width));
            // A question is printed at once, and must come after the calls before it.
            if matches!(event, Event::ToolResult { .. }) && !self.ended.is_empty() {
                self.draw();
            }
            return;
        }
        let ended = self.activity.update(event, PLAIN_WIDTH);
        match event {
            Event::Status { depth: 0, .. } | Event::Status { status: Status::Queued, .. } => {}
            Event::Status { session_key, label, depth, status, .. } => {
                let name = short_name(session_key, label.as_deref());
                note(format_args!("{}{name}: {status}", "  ".repeat(*depth as usize)));
            }
            _ => ended.iter().for_each(note),
        }
    }

    fn draw(&mut self) {
        let size = Stream::Err.size();
        let rows = self.activity.tree(size.width, MAX_TREE_ROWS.min(size.height - 1));
        region::draw(Stream::Err, &std::mem::take(&mut self.ended), Frame { rows, cursor: None });
    }
}
