//! Tells someone at a terminal why a call is taking long: a tool is being compiled, or a program is at work.

use std::fmt::{self, Display};
use std::io::IsTerminal;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use creel_core::text::one_line;
use tracing::Subscriber;
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::output::note;

/// A compilation that is done by then is not worth a word.
const PATIENCE: Duration = Duration::from_millis(700);
/// About how much of a program's line is shown.
const LINE_BYTES: usize = 160;

/// Follows the sandbox's `compile` spans.
pub struct CompileProgress;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for CompileProgress {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if attributes.metadata().name() != "compile" || !std::io::stderr().is_terminal() {
            return;
        }
        let Some(span) = context.span(id) else { return };
        // The span keeps the sender, so the channel closes when the span does.
        let (sender, closed) = mpsc::channel::<()>();
        span.extensions_mut().insert(sender);
        let _ = std::thread::Builder::new().spawn(move || report(&closed));
    }
}

fn report(closed: &Receiver<()>) {
    let began = Instant::now();
    if closed.recv_timeout(PATIENCE) != Err(RecvTimeoutError::Timeout) {
        return;
    }
    note("Compiling a tool for this machine. It is done once, and kept for later calls.");
    while closed.recv_timeout(Duration::from_secs(5)) == Err(RecvTimeoutError::Timeout) {
        note(format_args!("Still compiling, after {} s.", began.elapsed().as_secs()));
    }
}

/// The start of the latest line of a program's output that is not blank. It displays with control characters escaped.
#[derive(Default)]
pub struct LatestLine {
    start: String,
    has_ended: bool,
}

impl LatestLine {
    /// A piece may end in the middle of a line.
    pub fn push(&mut self, piece: &str) {
        for c in piece.chars() {
            // A progress bar redraws itself after a carriage return.
            if matches!(c, '\n' | '\r') {
                self.has_ended = true;
                continue;
            }
            if self.has_ended && !c.is_whitespace() {
                *self = Self::default();
            }
            if !self.has_ended && self.start.len() < LINE_BYTES {
                self.start.push(if c == '\t' { ' ' } else { c });
            }
        }
    }
}

impl Display for LatestLine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&one_line(self.start.trim()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_line_is_joined_from_pieces_bounded_and_cannot_steer_a_terminal() {
        let mut line = LatestLine::default();
        let mut after = |piece: &str| {
            line.push(piece);
            line.to_string()
        };
        assert_eq!(after("first\ntests .."), "tests ..");
        assert_eq!(after(".\r\n\n  \n"), "tests ...");
        assert_eq!(after("10%\r20%\t\x1b]0;title\x07\u{9b}"), r"20% \u{1b}]0;title\u{7}\u{9b}");
        assert_eq!(after(&format!("\n{}", "x".repeat(10_000))), "x".repeat(LINE_BYTES));
    }
}
