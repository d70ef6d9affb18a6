//! What a running call shares with the code that drives it: its limits, whether it must stop, and which thread
//! it is on.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::{Duration, Instant};

use creel_core::config::Limits;
use parking_lot::Mutex;

use crate::Failure;
use crate::versions::Versions;

/// Once a call's programs have been stopped at the time limit, its guest has this long to return what they printed.
const TIME_TO_REPORT: Duration = Duration::from_secs(3);

/// What a call has used, through its guest, its commands and its programs together.
#[derive(Default)]
pub(crate) struct Spent {
    pub written: AtomicU64,
    pub network: AtomicU64,
    pub requests: AtomicU64,
    /// The first of the limits for programs at which a request has failed.
    pub met_network_limit: OnceLock<String>,
    /// What its components hold now. Native programs are counted apart.
    pub memory: AtomicU64,
}

pub struct Control {
    began: Instant,
    time_limit: Duration,
    /// It is set when the call starts its first program.
    program_time_limit: OnceLock<Duration>,
    pub(crate) spent: Arc<Spent>,
    pub(crate) versions: Arc<Mutex<Versions>>,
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
            program_time_limit: OnceLock::new(),
            spent: Arc::default(),
            versions: Arc::default(),
            is_cancelled: AtomicBool::new(false),
            wants_thread: AtomicBool::new(false),
            has_thread: AtomicBool::new(false),
        }
    }

    /// As if it had begun so long ago.
    #[must_use]
    pub fn after(self, time_used: Duration) -> Self {
        Self { began: self.began.checked_sub(time_used).unwrap_or(self.began), ..self }
    }

    /// For the host's own work, which nothing stops.
    pub fn unlimited() -> Self {
        Self::new(Duration::MAX)
    }

    /// For programs that outlive their call, and so have counts of their own.
    pub fn for_background_programs() -> Self {
        Self { program_time_limit: Duration::MAX.into(), ..Self::unlimited() }
    }

    /// For the programs of this call. They share its counts, and whoever runs them keeps their time.
    pub fn for_programs(&self) -> Self {
        Self { spent: self.spent.clone(), ..Self::for_background_programs() }
    }

    /// For a component that this call runs as a command, on a thread of its own. It shares the call's counts, and what
    /// it changes is the call's own change.
    pub(crate) fn for_command(&self, limits: &Limits) -> Self {
        let control =
            Self { spent: self.spent.clone(), versions: self.versions.clone(), ..Self::new(limits.timeout()) };
        if self.has_program_limits() {
            control.use_program_limits(limits);
        }
        control.set_has_thread();
        control
    }

    /// From now on `limits.programs` replace the call's usual limits.
    pub(crate) fn use_program_limits(&self, limits: &Limits) {
        let _ = self.program_time_limit.set(limits.programs.timeout());
    }

    pub fn has_program_limits(&self) -> bool {
        self.program_time_limit.get().is_some()
    }

    /// The key of the config that holds the limits which apply now.
    pub(crate) fn limits_key(&self) -> &'static str {
        if self.has_program_limits() { "grants.limits.programs" } else { "grants.limits" }
    }

    pub(crate) fn write_limit(&self, limits: &Limits) -> u64 {
        if self.has_program_limits() { limits.programs.write_bytes() } else { limits.write_bytes() }
    }

    pub(crate) fn network_limit(&self, limits: &Limits) -> u64 {
        if self.has_program_limits() { limits.programs.network_bytes() } else { limits.network_bytes() }
    }

    pub fn has_sent_any_request(&self) -> bool {
        self.spent.requests.load(SeqCst) > 0
    }

    /// Says which of the limits for programs a request has failed at, if any has.
    pub fn met_network_limit(&self) -> Option<&str> {
        self.spent.met_network_limit.get().map(String::as_str)
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub(crate) fn time_left(&self) -> Duration {
        let limit = self.program_time_limit.get().map_or(self.time_limit, |limit| limit.saturating_add(TIME_TO_REPORT));
        limit.saturating_sub(self.elapsed())
    }

    pub(crate) fn out_of_time(&self) -> Failure {
        Failure::Time(self.program_time_limit.get().unwrap_or(&self.time_limit).as_secs_f64(), self.limits_key())
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, SeqCst);
    }

    /// Whether the call was cancelled or is out of time. Every loop that can take long asks this.
    pub fn must_stop(&self) -> bool {
        self.is_cancelled.load(SeqCst) || self.is_out_of_time()
    }

    pub fn is_out_of_time(&self) -> bool {
        self.time_left().is_zero()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_that_an_earlier_guest_used_counts_towards_the_limit() {
        let limit = Duration::from_secs(1);
        assert!(Control::new(limit).after(limit).is_out_of_time());
    }
}
