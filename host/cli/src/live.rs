//! The tree of sessions on stderr, while work goes on.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::Duration;

use creel_admin::{Admin, short_name};
use creel_core::text::{one_line, shorten};
use creel_runtime::{Error, Event, Events, Status, SubagentResult};
use futures::FutureExt;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::approvals::{OpenQuestions, ask_forever};
use crate::outcome::Result;
use crate::output::note;
use crate::progress::LatestLine;

/// More rows than this would not fit a screen, so finished ones give way.
const MAX_ROWS: usize = 20;
const TICK: Duration = Duration::from_millis(120);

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
pub async fn show<T>(
    mut events: Events,
    questions: OpenQuestions<'_>,
    shows_output: bool,
    mut interrupts: Signal,
    work: impl Future<Output = Result<T>>,
    stop: impl Future<Output = Result<()>>,
) -> Result<T> {
    let mut tree = Tree { shows_output, ..Tree::default() };
    let mut work = std::pin::pin!(work);
    let mut stop = Some(stop);
    let bars = tree.bars.clone();
    let mut asking = std::pin::pin!(ask_forever(questions, &bars));
    let result = loop {
        tokio::select! {
            result = &mut work => break result,
            Some(event) = events.next() => tree.update(event),
            Err(error) = &mut asking => break Err(error),
            _ = interrupts.recv() => match stop.take() {
                Some(stop) => stop.await?,
                None => break Err(Error::Failed("interrupted; `creel resume` carries on with what is left".into())),
            },
        }
    };
    while let Some(Some(event)) = tokio::task::unconstrained(events.next()).now_or_never() {
        tree.update(event);
    }
    tree.rows.values().for_each(|row| row.bar.abandon());
    result
}

/// Shows the latest line of a direct call's programs until `work` is done, and then takes it away.
pub async fn show_output<T>(mut events: Events, work: impl Future<Output = T>) -> T {
    let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    if let Ok(style) = ProgressStyle::with_template("{spinner:.cyan} {wide_msg:.dim}") {
        bar.set_style(style);
    }
    let mut line = LatestLine::default();
    let mut work = std::pin::pin!(work);
    loop {
        tokio::select! {
            result = &mut work => return result,
            Some(event) = events.next() => if let Event::Output { text, .. } = event {
                if bar.message().is_empty() {
                    bar.enable_steady_tick(TICK);
                }
                line.push(&text);
                bar.set_message(line.to_string());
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

#[derive(Default)]
struct Tree {
    bars: MultiProgress,
    rows: HashMap<String, Row>,
    /// Whether a row shows what its session's programs print.
    shows_output: bool,
}

struct Row {
    bar: ProgressBar,
    status: Status,
    output: LatestLine,
}

impl Tree {
    fn update(&mut self, event: Event) {
        match event {
            Event::Status { session_key, parent, label, depth, status, .. } => {
                let name = format!("{}{}", "  ".repeat(depth as usize), short_name(&session_key, label.as_deref()));
                if std::io::stderr().is_terminal() {
                    self.set_status(session_key, parent, name, status);
                } else if depth > 0 && status != Status::Queued {
                    note(format_args!("{name}: {status}"));
                }
            }
            Event::ToolCall { session_key, tool, arguments, .. } => {
                let doing =
                    one_line(&format!("running    {} {}", shorten(&tool, 64), shorten(&arguments, 200))).into_owned();
                if let Some(row) = self.rows.get_mut(&session_key) {
                    row.bar.set_message(doing);
                    row.output = LatestLine::default();
                }
            }
            Event::Output { session_key, text, .. } if self.shows_output => {
                if let Some(row) = self.rows.get_mut(&session_key).filter(|row| row.status.is_live()) {
                    row.output.push(&text);
                    row.bar.set_message(format!("running    {}", row.output));
                }
            }
            Event::Retry { cause, .. } => self.bars.suspend(|| note(one_line(&cause))),
            _ => {}
        }
    }

    fn remove_oldest_finished(&mut self) {
        let finished = self.rows.iter().filter(|(_, row)| !row.status.is_live());
        let Some(key) = finished.max_by_key(|(_, row)| row.bar.elapsed()).map(|(key, _)| key.clone()) else { return };
        if let Some(row) = self.rows.remove(&key) {
            self.bars.remove(&row.bar);
        }
    }

    fn set_status(&mut self, key: String, parent: Option<String>, name: String, status: Status) {
        if !self.rows.contains_key(&key) {
            if self.rows.len() >= MAX_ROWS {
                self.remove_oldest_finished();
            }
            if self.rows.len() >= MAX_ROWS {
                return;
            }
            let bar = ProgressBar::new_spinner().with_prefix(name);
            let bar = match parent.and_then(|parent| self.rows.get(&parent)) {
                Some(parent) => self.bars.insert_after(&parent.bar, bar),
                None => self.bars.add(bar),
            };
            self.rows.insert(key.clone(), Row { bar, status, output: LatestLine::default() });
        }
        let Some(row) = self.rows.get_mut(&key) else { return };
        let mark = match status {
            Status::Completed | Status::Idle => "✓",
            _ if status.is_live() => "{spinner:.cyan}",
            _ => "✗",
        };
        let style = ProgressStyle::with_template(&format!("{mark} {{prefix:30}} {{wide_msg:.dim}}"));
        if let Ok(style) = style {
            row.bar.set_style(style);
        }
        row.bar.set_message(status.as_str());
        if status.is_live() {
            row.bar.enable_steady_tick(TICK)
        } else {
            row.bar.disable_steady_tick()
        }
        row.status = status;
    }
}
