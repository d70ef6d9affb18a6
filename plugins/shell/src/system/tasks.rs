//! Runs a script's pipeline stages and background jobs in turns.
//!
//! There are few tasks, so each round polls them all. A task that waits only says when another round is worth it.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::error::{Error, Result, check_halt, halt};

pub type Task<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;
/// Blocks for at most the time that it is given.
type Wait = Rc<dyn Fn(Duration)>;

/// A busy task lets the others run after so many steps.
const STEPS_IN_A_TURN: u32 = 256;

thread_local! {
    static HAS_NEWS: Cell<bool> = const { Cell::new(false) };
    static NEXT_TIMER: Cell<Option<Instant>> = const { Cell::new(None) };
    static IDLE_WAIT: Cell<Option<Wait>> = const { Cell::new(None) };
    static STEPS: Cell<u32> = const { Cell::new(0) };
    static NEW_JOBS: RefCell<Vec<Task<'static, ()>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `main`, and every job that it spawns, to the end or to a halt.
pub fn run<T>(main: impl Future<Output = T>, timeout: Option<Duration>) -> Result<T> {
    let deadline = timeout.map(|timeout| (Instant::now() + timeout, timeout.as_secs()));
    let (mut main, mut outcome, mut jobs) = (pin!(main), None, Vec::new());
    let mut context = Context::from_waker(Waker::noop());
    loop {
        if outcome.is_none()
            && let Poll::Ready(value) = main.as_mut().poll(&mut context)
        {
            outcome = Some(value);
        }
        jobs.extend(NEW_JOBS.take());
        jobs.retain_mut(|job| check_halt().is_ok() && job.as_mut().poll(&mut context).is_pending());
        jobs.extend(NEW_JOBS.take());
        check_halt()?;
        if let Some(value) = outcome.take_if(|_| jobs.is_empty()) {
            return Ok(value);
        }
        if let Some((_, seconds)) = deadline.filter(|(end, _)| Instant::now() >= *end) {
            return Err(halt(format!("it reached its timeout of {seconds} s")));
        }
        let idle_wait = IDLE_WAIT.take();
        match (HAS_NEWS.take(), NEXT_TIMER.take()) {
            (true, _) => {}
            (false, Some(timer)) => {
                let until = deadline.map_or(timer, |(end, _)| end.min(timer));
                idle_wait.as_deref().unwrap_or(&std::thread::sleep)(until.saturating_duration_since(Instant::now()));
            }
            (false, None) => return Err(halt("all of its commands are waiting for each other")),
        }
    }
}

pub fn spawn(job: impl Future<Output = ()> + 'static) {
    NEW_JOBS.with_borrow_mut(|jobs| jobs.push(Box::pin(job)));
    wake();
}

/// Says that something has changed for which a task may be waiting.
pub fn wake() {
    HAS_NEWS.set(true);
}

pub async fn until(mut holds: impl FnMut() -> bool) {
    poll_fn(|_| if holds() { Poll::Ready(()) } else { Poll::Pending }).await;
}

pub async fn sleep(time: Duration) {
    let end = Instant::now() + time;
    until(|| {
        let has_passed = Instant::now() >= end;
        if !has_passed {
            NEXT_TIMER.set(Some(NEXT_TIMER.get().map_or(end, |next| next.min(end))));
        }
        has_passed
    })
    .await;
}

/// As [`sleep`]. While no task has work, the shell blocks in `wait`, which ends the sleep early by returning true.
pub async fn sleep_in(time: Duration, wait: impl Fn(Duration) -> bool + 'static) {
    let has_ended = Rc::new(Cell::new(false));
    let flag = has_ended.clone();
    let wait: Wait = Rc::new(move |time| flag.set(wait(time)));
    let offer_wait = || {
        if !has_ended.get() {
            IDLE_WAIT.set(Some(wait.clone()));
        }
        has_ended.get()
    };
    race(sleep(time), until(offer_wait)).await;
}

/// Every loop calls this, so that timeouts and other tasks get their turn.
pub async fn step() -> Result {
    STEPS.set(STEPS.get().wrapping_add(1));
    if STEPS.get().is_multiple_of(STEPS_IN_A_TURN) {
        give_way().await;
    }
    check_halt()
}

pub async fn give_way() {
    let mut has_waited = false;
    wake();
    until(|| std::mem::replace(&mut has_waited, true)).await;
}

/// Runs all the tasks at once. Each is dropped as it ends, which closes its pipes.
pub async fn all<T>(tasks: Vec<Task<'_, T>>) -> Result<Vec<T>> {
    let mut slots: Vec<_> = tasks.into_iter().map(|task| (Some(task), None)).collect();
    poll_fn(|context| {
        for (task, outcome) in &mut slots {
            if let Some(Poll::Ready(value)) = task.as_mut().map(|task| task.as_mut().poll(context)) {
                (*task, *outcome) = (None, Some(value));
            }
            if check_halt().is_err() {
                return Poll::Ready(Err(Error::Halted));
            }
        }
        if slots.iter().any(|(task, _)| task.is_some()) {
            return Poll::Pending;
        }
        Poll::Ready(Ok(slots.iter_mut().filter_map(|(_, outcome)| outcome.take()).collect()))
    })
    .await
}

/// The outcome of whichever ends first. The other is dropped.
pub async fn race<T>(first: impl Future<Output = T>, second: impl Future<Output = T>) -> T {
    let (mut first, mut second) = (pin!(first), pin!(second));
    poll_fn(|context| match first.as_mut().poll(context) {
        Poll::Pending => second.as_mut().poll(context),
        ready => ready,
    })
    .await
}
