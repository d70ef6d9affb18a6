//! The tree of sessions on stderr, while work goes on.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::Duration;

use creel_admin::short_name;
use creel_core::text::{one_line, shorten};
use creel_runtime::{Error, Event, Events, Status, SubagentResult};
use futures::FutureExt;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::outcome::Result;
use crate::output::note;

/// More rows than this would not fit a screen, so finished ones give way.
const MAX_ROWS: usize = 20;

pub fn interrupts() -> Result<Signal> {
    signal(SignalKind::interrupt()).map_err(|error| Error::Failed(format!("cannot listen for Ctrl-C: {error}")))
}

/// Shows `events` until `work` is done. Ctrl-C runs `stop`, and a second one gives up waiting.
pub async fn show<T>(
    mut events: Events,
    mut interrupts: Signal,
    work: impl Future<Output = Result<T>>,
    stop: impl Future<Output = Result<()>>,
) -> Result<T> {
    let mut tree = Tree::default();
    let mut work = std::pin::pin!(work);
    let mut stop = Some(stop);
    let result = loop {
        tokio::select! {
            result = &mut work => break result,
            Some(event) = events.next() => tree.update(event),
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
}

struct Row {
    bar: ProgressBar,
    status: Status,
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
                if let Some(row) = self.rows.get(&session_key) {
                    row.bar.set_message(doing);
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
            self.rows.insert(key.clone(), Row { bar, status });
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
            row.bar.enable_steady_tick(Duration::from_millis(120))
        } else {
            row.bar.disable_steady_tick()
        }
        row.status = status;
    }
}
