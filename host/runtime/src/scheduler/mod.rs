//! Drives the sessions that have work: one task for each, bounded by lanes, and one clock for deadlines.

mod failure;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_core::config::Config;
use creel_core::{Millis, now};
use creel_store::{Db, Retention, Session, SessionId, Stop, Work};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{OwnedRwLockReadGuard, OwnedSemaphorePermit, RwLock, Semaphore, watch};
use tokio_util::sync::CancellationToken;

use crate::reload::Reloader;
use crate::{Error, Host, turn};

/// How soon a deadline, or another process's message or stop, is noticed.
const TICK: Duration = Duration::from_millis(100);
const TICKS_PER_RETRY: u64 = 50;
const TICKS_PER_SWEEP: u64 = 600;
/// How long a message waits for another process before the user is told.
const QUIET_WAIT: Duration = Duration::from_secs(2);
/// A failed write is tried again, as after a crash, this often and for this long.
const STORE_RETRIES: (u32, Duration) = (3, Duration::from_secs(3));

pub struct Scheduler {
    handle: Handle,
    passive: bool,
    /// Main, subagent, cron and nested.
    lanes: Mutex<[(u32, Arc<Semaphore>); 4]>,
    /// Read from a reply's commit until its calls have results, so that a clean stop can wait for them.
    acting: Arc<RwLock<()>>,
    drivers: Mutex<HashMap<SessionId, Driver>>,
    /// Trees that another process drives, and that this one takes over if that process dies.
    watched: Mutex<HashMap<SessionId, Watch>>,
    /// Why the store stopped some work, until it is tried again.
    stalled: Mutex<Option<String>>,
    changed: watch::Sender<()>,
}

/// Why a tree of another process is watched.
#[derive(Clone, Copy)]
struct Watch {
    /// The session that has a message waiting.
    session: SessionId,
    /// When to say that the message still waits; `None` once that is done.
    explain_at: Option<Instant>,
}

#[derive(Default)]
struct Driver {
    /// Mail came while the driver was finding that there was none.
    again: bool,
    turn: Option<(i64, Arc<Progress>)>,
}

/// What others may know and do about a turn under way.
#[derive(Default)]
pub struct Progress {
    /// What the model has streamed of its current reply.
    pub streamed: Mutex<String>,
    cancel: CancellationToken,
}

/// A place in a lane, which a waiting turn gives up.
pub struct Slot {
    lane: Arc<Semaphore>,
    permit: Option<OwnedSemaphorePermit>,
    acting: Arc<RwLock<()>>,
    guard: Option<OwnedRwLockReadGuard<()>>,
}

impl Slot {
    pub fn release(&mut self) {
        (self.permit, self.guard) = (None, None);
    }

    /// Says whether the turn has tool calls under way. Once the process is stopping, none begins.
    pub async fn set_acting(&mut self, acting: bool) {
        if acting != self.guard.is_some() {
            self.guard = if acting { Some(self.acting.clone().read_owned().await) } else { None };
        }
    }

    pub async fn take(&mut self) {
        self.permit = self.lane.clone().acquire_owned().await.ok();
    }
}

impl Scheduler {
    pub fn new(passive: bool) -> Result<Self, Error> {
        let handle = Handle::try_current()
            .map_err(|_| Error::Usage("Runtime::open must be called within a Tokio runtime".into()))?;
        let lanes = Mutex::new([0; 4].map(|width| (width, Arc::new(Semaphore::new(0)))));
        let (acting, drivers, watched, stalled, changed) = Default::default();
        Ok(Self { handle, passive, lanes, acting, drivers, watched, stalled, changed })
    }

    /// Turns that already hold or await a place in a lane whose width changes keep to the old one.
    pub fn set_widths(&self, Config { defaults, cron, .. }: &Config) {
        let widths = [defaults.max_concurrent, defaults.subagents.max_concurrent, cron.max_concurrent_runs, 1];
        for (lane, width) in self.lanes.lock().iter_mut().zip(widths).filter(|(lane, width)| lane.0 != *width) {
            *lane = (width, Arc::new(Semaphore::new(width as usize)));
        }
    }

    pub async fn drain(&self, patience: Duration) {
        std::mem::forget(tokio::time::timeout(patience, self.acting.clone().write_owned()).await);
    }

    /// Fails if the store has stopped this process's work.
    pub fn check_store(&self) -> Result<(), Error> {
        let stalled = self.stalled.lock().clone();
        stalled.map_or(Ok(()), |cause| {
            Err(Error::Failed(format!("{cause}. What was accepted is kept; `creel resume` carries on with it")))
        })
    }

    pub fn notify(&self) {
        self.changed.send_replace(());
    }

    /// Whether a turn that was stopped has yet to count the tokens that it used.
    pub fn is_winding_down(&self) -> bool {
        self.drivers.lock().values().flat_map(|driver| &driver.turn).any(|(_, progress)| progress.cancel.is_cancelled())
    }

    fn set_turn(&self, session: SessionId, turn: Option<(i64, Arc<Progress>)>) {
        if let Some(driver) = self.drivers.lock().get_mut(&session) {
            driver.turn = turn;
        }
    }

    fn slot(&self, session: &Session, from_another_session: bool) -> Slot {
        let lane = match session.key.kind() {
            _ if session.parent.is_some() => 1,
            _ if from_another_session => 3,
            "cron" => 2,
            _ => 0,
        };
        Slot { lane: self.lanes.lock()[lane].1.clone(), permit: None, acting: self.acting.clone(), guard: None }
    }
}

impl Host {
    /// Makes sure that a driver looks at the session's mailbox after now.
    pub(crate) fn wake(self: &Arc<Self>, session: SessionId) {
        if self.scheduler.passive {
            return;
        }
        self.scheduler.drivers.lock().entry(session).and_modify(|driver| driver.again = true).or_insert_with(|| {
            self.scheduler.handle.spawn(self.clone().drive(session));
            Driver::default()
        });
    }

    /// Cancels the session's turn if the store no longer has it open.
    pub(crate) fn halt(&self, session: SessionId) {
        let turn = self.scheduler.drivers.lock().get(&session).and_then(|driver| driver.turn.clone());
        if let Some((id, progress)) = turn
            && matches!(self.store.read(|db| db.is_open(id)), Ok(false))
        {
            progress.cancel.cancel();
        }
    }

    /// Takes the tree over if no living process drives it.
    pub(crate) fn adopt(self: &Arc<Self>, tree: SessionId) -> creel_store::Result<bool> {
        Ok(self.store.read(|db| db.is_orphaned(tree))? && self.write(|tx| tx.adopt(tree))?)
    }

    /// Waits until `check` finds something. It fails if the store has stopped this process's work.
    pub(crate) async fn until<T>(&self, check: impl Fn(&Db<'_>) -> creel_store::Result<Option<T>>) -> Result<T, Error> {
        let mut changed = self.scheduler.changed.subscribe();
        loop {
            if let Some(found) = self.store.read(&check)? {
                return Ok(found);
            }
            self.scheduler.check_store()?;
            let _ = changed.changed().await;
        }
    }

    async fn drive(self: Arc<Self>, session: SessionId) {
        let (reloader, mut failures) = (self.reloader(), (0, Instant::now()));
        loop {
            match self.contain(session, self.next_turn(&reloader, session)).await {
                Ok(true) | Err(creel_store::Error::Stopped) => {
                    failures = (0, Instant::now());
                    continue;
                }
                Ok(false) => {}
                Err(error) => {
                    failures = (failures.0 + 1, if failures.0 == 0 { Instant::now() } else { failures.1 });
                    if failures.0 < STORE_RETRIES.0 && failures.1.elapsed() < STORE_RETRIES.1 {
                        tokio::time::sleep(TICK).await;
                        continue;
                    }
                    *self.scheduler.stalled.lock() = Some(error.to_string());
                    self.scheduler.notify();
                }
            }
            let mut drivers = self.scheduler.drivers.lock();
            if !drivers.get_mut(&session).is_some_and(|driver| std::mem::take(&mut driver.again)) {
                drivers.remove(&session);
                return;
            }
        }
    }

    /// Returns whether to look for more.
    async fn next_turn(self: &Arc<Self>, reloader: &Reloader, id: SessionId) -> creel_store::Result<bool> {
        let (session, mut slot) = match self.store.read(|db| db.work(id))? {
            Work::Nothing => return Ok(false),
            Work::Foreign(tree) => {
                let watch = Watch { session: id, explain_at: Some(Instant::now() + QUIET_WAIT) };
                self.scheduler.watched.lock().insert(tree, watch);
                return self.adopt(tree);
            }
            Work::Turn { session, from_another_session } => {
                let slot = self.scheduler.slot(&session, from_another_session);
                (session, slot)
            }
        };
        slot.take().await;
        let host = reloader.refresh();
        let Some((turn, resumed)) = self.write(|tx| tx.begin_turn(id, host.turn_timeout()))? else { return Ok(true) };
        let progress = Arc::new(Progress::default());
        self.scheduler.set_turn(id, Some((turn.id, progress.clone())));
        // A stop may have come before there was anything to cancel.
        self.halt(id);
        // Boxed, so that a session which only waits for its lane stays small.
        let running = Box::pin(turn::run(&host, session, turn, resumed, slot, &progress));
        let result = progress.cancel.run_until_cancelled(running).await;
        self.scheduler.set_turn(id, None);
        if result.is_none() {
            self.scheduler.notify();
        }
        result.unwrap_or(Ok(())).map(|()| true)
    }

    pub(crate) fn start_clock(self: &Arc<Self>) {
        let shared = Arc::downgrade(&self.shared);
        self.scheduler.handle.spawn(async move {
            let mut version = 0;
            for tick in 1.. {
                tokio::time::sleep(TICK).await;
                let Some(shared) = shared.upgrade() else { return };
                let Some(reloader) = shared.reloader.lock().upgrade() else { continue };
                let host = reloader.host();
                host.taps.lock().retain(|_, (_, tap)| !tap.is_closed());
                // A panic has been printed, and must not end every later deadline.
                if let Ok(Err(error)) = std::panic::catch_unwind(AssertUnwindSafe(|| host.tick(tick, &mut version))) {
                    tracing::debug!("{error}");
                }
            }
        });
    }

    fn tick(self: &Arc<Self>, tick: u64, known_version: &mut i64) -> creel_store::Result {
        if self.store.clock_has_jumped() {
            self.write(|_| creel_store::Result::Ok(()))?;
        }
        let (version, overdue) = self.store.read(|db| Ok((db.version()?, db.overdue(now())?)))?;
        let retry = tick.is_multiple_of(TICKS_PER_RETRY) && self.scheduler.stalled.lock().take().is_some();
        if version != *known_version || retry {
            let running: Vec<_> = self
                .scheduler
                .drivers
                .lock()
                .iter()
                .filter(|(_, driver)| driver.turn.is_some())
                .map(|(id, _)| *id)
                .collect();
            running.into_iter().for_each(|session| self.halt(session));
            self.store.read(|db| db.runnable())?.into_iter().for_each(|session| self.wake(session));
            self.scheduler.notify();
            self.news.send_replace(());
            *known_version = version;
        }
        for session in overdue {
            let turn = self.scheduler.drivers.lock().get(&session).and_then(|driver| driver.turn.clone());
            let partial =
                self.mask.masked(turn.map(|(_, progress)| progress.streamed.lock().clone()).unwrap_or_default());
            let stopped = self
                .write(|tx| if tx.is_overdue(session)? { tx.stop(session, &Stop::timeout(partial)) } else { Ok(0) })?;
            if stopped > 0 && self.is_gateway() {
                tracing::warn!("{} ran past its time limit", self.store.read(|db| db.session(session))?.key);
            }
        }
        let watched = self.scheduler.watched.lock().clone();
        for (tree, watch) in watched {
            if self.adopt(tree)? || !self.store.read(|db| db.is_live(tree))? {
                self.scheduler.watched.lock().remove(&tree);
            } else if watch.explain_at.is_some_and(|time| time <= Instant::now()) {
                self.scheduler.watched.lock().insert(tree, Watch { explain_at: None, ..watch });
                self.explain_wait(watch.session)?;
            }
        }
        if tick.is_multiple_of(TICKS_PER_SWEEP) {
            self.archive_expired();
        }
        Ok(())
    }

    /// Says whom the session's mail waits for, if it still waits.
    fn explain_wait(&self, id: SessionId) -> creel_store::Result {
        self.store.read(|db| {
            if let Work::Foreign(tree) = db.work(id)?
                && db.mail_count(id)? > 0
            {
                let process = db.process_of(tree)?.map(|process| format!(" (pid {process})")).unwrap_or_default();
                tracing::warn!(
                    "the message to {} waits for another creel process{process}, which drives that session. If that \
                     one is suspended, resume it; if it ends, this one takes over",
                    db.session(id)?.key
                );
            }
            Ok(())
        })
    }

    /// A failure is only logged, and the next sweep tries again.
    pub(crate) fn archive_expired(self: &Arc<Self>) {
        let keep = Retention {
            finished_subagent: Millis::from(self.config.defaults.subagents.archive_after_minutes) * 60_000,
            idle: self.config.session.maintenance.prune_after.0,
            total: self.config.session.maintenance.max_age.0,
        };
        let archived = self.store.read(|db| db.expired(now(), keep)).and_then(|due| {
            due.chunks(500).try_for_each(|batch| {
                self.write(|tx| batch.iter().try_for_each(|session| tx.archive(*session).map(drop)))
            })
        });
        if let Err(error) = archived {
            tracing::warn!("cannot archive old sessions: {error}");
        }
    }
}
