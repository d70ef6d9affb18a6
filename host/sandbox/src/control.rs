//! What a running call shares with the code that drives it: whether it must stop, and which thread it is on.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Poll;
use std::time::{Duration, Instant};

pub struct Control {
    began: Instant,
    time_limit: Duration,
    is_cancelled: AtomicBool,
    wants_thread: AtomicBool,
    has_thread: AtomicBool,
}

impl Control {
    /// The time limit runs from now.
    pub fn new(time_limit: Duration) -> Self {
        Self {
            began: Instant::now(),
            time_limit,
            is_cancelled: AtomicBool::new(false),
            wants_thread: AtomicBool::new(false),
            has_thread: AtomicBool::new(false),
        }
    }

    /// For the host's own work, which nothing stops.
    pub fn unlimited() -> Self {
        Self::new(Duration::MAX)
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn time_limit(&self) -> Duration {
        self.time_limit
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, SeqCst);
    }

    /// Whether the call was cancelled or is out of time. Every loop that can take long asks this.
    pub fn must_stop(&self) -> bool {
        self.is_cancelled.load(SeqCst) || self.is_out_of_time()
    }

    pub fn is_out_of_time(&self) -> bool {
        self.elapsed() >= self.time_limit
    }

    /// Returns once the call is on a thread of its own, where it may block.
    pub async fn move_to_own_thread(&self) {
        std::future::poll_fn(|_| {
            if self.has_thread() {
                return Poll::Ready(());
            }
            // No waker is needed: `threads::run` sees the flag, and polls the call again on the new thread.
            self.wants_thread.store(true, SeqCst);
            Poll::Pending
        })
        .await
    }

    pub fn wants_thread(&self) -> bool {
        self.wants_thread.load(SeqCst)
    }

    pub fn has_thread(&self) -> bool {
        self.has_thread.load(SeqCst)
    }

    pub fn set_has_thread(&self) {
        self.has_thread.store(true, SeqCst);
    }
}
