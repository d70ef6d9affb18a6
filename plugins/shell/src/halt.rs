//! Ends the whole script. A command that only failed would let a pipe or the next line act on data that was cut.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

#[derive(Default)]
pub struct Halt {
    reason: OnceLock<String>,
    /// The interpreter looks at this before each command.
    cancelled: OnceLock<Arc<AtomicBool>>,
}

impl Halt {
    pub fn connect(&self, cancelled: Arc<AtomicBool>) {
        let _ = self.cancelled.set(cancelled);
    }

    /// The first reason is kept. The error is for the caller to return.
    pub fn because(&self, reason: impl Into<String>) -> bashkit::Error {
        let _ = self.reason.set(reason.into());
        if let Some(cancelled) = self.cancelled.get() {
            cancelled.store(true, Ordering::Relaxed);
        }
        bashkit::Error::Cancelled
    }

    pub fn reason(&self) -> Option<&str> {
        self.reason.get().map(String::as_str)
    }

    pub fn check(&self) -> bashkit::Result<()> {
        if self.reason().is_some() { Err(bashkit::Error::Cancelled) } else { Ok(()) }
    }
}
