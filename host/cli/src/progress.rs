//! Tells someone at a terminal why a tool's first call is taking long.

use std::io::IsTerminal;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tracing::Subscriber;
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::output::note;

/// A compilation that is done by then is not worth a word.
const PATIENCE: Duration = Duration::from_millis(700);

/// Follows the sandbox's `compile` spans. It prints whole lines, since a spinner would fight with a run's own.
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
