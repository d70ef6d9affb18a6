//! Advances the engine's epoch, so that a spinning guest can be moved to its own thread, or stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(5);
/// The thread stays awake this many idle ticks, so that calls in a row do not each pay to wake it.
const LINGER: u32 = 100;

#[derive(Default)]
struct Shared {
    calls: AtomicUsize,
    closed: AtomicBool,
}

pub struct Ticker {
    shared: Arc<Shared>,
    thread: Thread,
}

/// Keeps the epoch moving while it lives.
pub struct Ticking<'a>(&'a Shared);

impl Ticker {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let state = shared.clone();
        let handle = thread::Builder::new().name("creel-epoch".into()).spawn(move || {
            let mut idle = 0;
            while !state.closed.load(SeqCst) {
                thread::sleep(TICK);
                engine.increment_epoch();
                idle = if state.calls.load(SeqCst) == 0 { idle + 1 } else { 0 };
                if idle > LINGER {
                    thread::park();
                    idle = 0;
                }
            }
        })?;
        Ok(Self { shared, thread: handle.thread().clone() })
    }

    pub fn run(&self) -> Ticking<'_> {
        self.shared.calls.fetch_add(1, SeqCst);
        // No system call unless the thread is really parked.
        self.thread.unpark();
        Ticking(&self.shared)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, SeqCst);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.shared.closed.store(true, SeqCst);
        self.thread.unpark();
    }
}
