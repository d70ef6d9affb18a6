//! `--log-format json`: each message on stderr is one JSON object, on one line.

use std::fmt::{Debug, Write as _};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use creel_core::text::printable;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

static IS_ON: AtomicBool = AtomicBool::new(false);

/// Prints the events of `tracing`.
pub struct JsonLog;

impl JsonLog {
    pub fn switch_on() -> Self {
        IS_ON.store(true, Ordering::Relaxed);
        Self
    }

    pub fn is_on() -> bool {
        IS_ON.load(Ordering::Relaxed)
    }

    /// Prints what a command has to say beside its result.
    pub fn note(text: &str) {
        match text.split_once(": ") {
            Some(("error", message)) => print(Level::ERROR, message),
            Some(("warning", message)) => print(Level::WARN, message),
            _ => print(Level::INFO, text),
        }
    }
}

impl<S: Subscriber> Layer<S> for JsonLog {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        print(*event.metadata().level(), &message);
    }
}

fn print(level: Level, message: &str) {
    let (time, level) = (creel_core::rfc3339(creel_core::now()), level.as_str().to_ascii_lowercase());
    let object = serde_json::json!({ "time": time, "level": level, "message": printable(message.trim_end()) });
    let _ = std::io::stderr().write_all(format!("{object}\n").as_bytes());
}
