//! Moves a guest that runs long or changes files to a thread of its own.
//!
//! Most calls take less time than a hop between threads, so a call starts on its caller's thread. It moves to a thread
//! of its own when an epoch tick finds it still running, or before it changes a file. Calls do not share those
//! threads, so one that blocks holds up no other. The sandbox's slots bound their number.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use wasmtime::{Result, UpdateDeadline};

use crate::Failure;
use crate::control::Control;

/// A tick that comes sooner than this after a call's start leaves the call where it is.
const SHORT_CALL: Duration = Duration::from_millis(1);
/// How often a call that waits looks whether its time limit has changed.
const LIMIT_CHECK: Duration = Duration::from_secs(1);
/// A call that computes through this many ticks gives way to the host, and to shorter calls.
const TICKS_AT_FULL_PRIORITY: u32 = 10;
/// With less, many such calls delay a turn. With more, they get almost no time on a machine that is busy.
#[cfg(target_os = "linux")]
const ADDED_NICENESS: i32 = 15;
/// Since Linux 6.12, a thread that wakes takes the processor at once from one whose time slice is longer than its own,
/// which is at most 3 ms. Otherwise it may wait for the kernel's next tick, however low the other's priority is.
#[cfg(target_os = "linux")]
const TIME_SLICE: Duration = Duration::from_millis(5);

type Work<T> = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

/// Runs `work` to its end or its time limit. When this returns or is dropped, `work` has been dropped, and so can do
/// nothing more.
pub async fn run<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
    control: &Arc<Control>,
) -> Result<T> {
    match start_here(Box::pin(timed(work, control.clone())), control).await {
        Err(_) if control.is_out_of_time() => Err(control.out_of_time().into()),
        result => result,
    }
}

/// Ends a guest that sleeps past its time. One that computes, or waits in a host call, asks `must_stop` itself.
async fn timed<T>(work: impl Future<Output = Result<T>>, control: Arc<Control>) -> Result<T> {
    let mut work = std::pin::pin!(work);
    // The limit changes when the call starts a program.
    while !control.is_out_of_time() {
        if let Ok(result) = tokio::time::timeout(control.time_left().min(LIMIT_CHECK), &mut work).await {
            return result;
        }
    }
    Err(control.out_of_time().into())
}

async fn start_here<T: Send + 'static>(mut work: Work<T>, control: &Control) -> Result<T> {
    let finished = poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Ready(result) => Poll::Ready(Some(result)),
        Poll::Pending if control.wants_thread() => Poll::Ready(None),
        Poll::Pending => Poll::Pending,
    })
    .await;
    match finished {
        Some(result) => result,
        None => run_on_own_thread(work, control).await,
    }
}

async fn run_on_own_thread<T: Send + 'static>(work: Work<T>, control: &Control) -> Result<T> {
    control.set_has_thread();
    let moved = MovedWork { work: Arc::new(Mutex::new(Some(work))), control };
    let (sender, receiver) = oneshot::channel();
    let work = moved.work.clone();
    let runtime = tokio::runtime::Handle::current();
    let span = tracing::Span::current();
    // The guest's timers and requests are still served by the caller's runtime.
    let body = move || span.in_scope(|| runtime.block_on(drive(&work, sender)));
    let Ok(thread) = std::thread::Builder::new().name("creel-guest".into()).spawn(body) else {
        return Err(Failure::Fixed("threads that the system allows").into());
    };
    if let Ok(result) = receiver.await {
        return result;
    }
    // Only a panic ends the thread without a result. It goes on in the caller, as if the call had never moved.
    match thread.join() {
        Err(panic) => std::panic::resume_unwind(panic),
        Ok(()) => Err(wasmtime::format_err!("its thread ended without a result")),
    }
}

/// Polls the work until it is done, or until the caller has taken it back.
async fn drive<T>(work: &Mutex<Option<Work<T>>>, mut sender: oneshot::Sender<Result<T>>) {
    let finished = poll_fn(|context| {
        if sender.poll_closed(context).is_ready() {
            return Poll::Ready(None);
        }
        match work.lock().as_mut() {
            Some(work) => work.as_mut().poll(context).map(Some),
            None => Poll::Ready(None),
        }
    })
    .await;
    if let Some(result) = finished {
        let _ = sender.send(result);
    }
}

/// The caller's hold on work that another thread polls. That thread has the lock while it does.
struct MovedWork<'a, T> {
    work: Arc<Mutex<Option<Work<T>>>>,
    control: &'a Control,
}

impl<T> Drop for MovedWork<'_, T> {
    /// The caller writes the call's audit record next, so this waits until the guest has stopped: at its next tick,
    /// at once if it is waiting, or after the one change that it is in the middle of.
    fn drop(&mut self) {
        self.control.cancel();
        drop(self.work.lock().take());
    }
}

/// What a running guest does at each epoch tick.
pub struct Ticks {
    control: Arc<Control>,
    on_own_thread: u32,
}

impl Ticks {
    pub fn new(control: Arc<Control>) -> Self {
        Self { control, on_own_thread: 0 }
    }

    pub fn on_tick(&mut self) -> UpdateDeadline {
        if self.control.must_stop() {
            return UpdateDeadline::Interrupt;
        }
        if self.control.has_thread() {
            self.on_own_thread = self.on_own_thread.saturating_add(1);
            if self.on_own_thread == TICKS_AT_FULL_PRIORITY {
                lower_thread_priority();
            }
            return UpdateDeadline::Continue(1);
        }
        if self.control.elapsed() < SHORT_CALL {
            return UpdateDeadline::Continue(1);
        }
        let control = self.control.clone();
        UpdateDeadline::YieldCustom(1, Box::pin(async move { control.move_to_own_thread().await }))
    }
}

/// A priority cannot be raised again, which is why a thread serves only one call.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn lower_thread_priority() {
    let Ok(niceness) = rustix::process::nice(ADDED_NICENESS) else { return };
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_OTHER as u32,
        sched_flags: libc::SCHED_FLAG_KEEP_POLICY as u64,
        sched_nice: niceness,
        sched_priority: 0,
        sched_runtime: TIME_SLICE.as_nanos() as u64,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel only reads the struct, whose size it is told.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}

/// Only Linux keeps a priority for each thread.
#[cfg(not(target_os = "linux"))]
fn lower_thread_priority() {}
