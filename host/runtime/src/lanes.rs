//! Lanes bound how many turns of each kind run at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::time::Duration;

use creel_core::config::Config;
use creel_store::{Session, SessionId, Store};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedSemaphorePermit, RwLock, Semaphore, watch};
use tokio_util::sync::CancellationToken;

/// How many subagents wait in memory for each place in their lane. Any more are only rows, and are fetched as the line
/// shortens.
const LINE_PER_PLACE: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Lane {
    Main,
    Subagent,
    Cron,
    /// A turn that answers another session.
    Nested,
}

impl Lane {
    fn of(session: &Session, is_for_another_session: bool) -> Self {
        match session.key.kind() {
            _ if session.parent.is_some() => Self::Subagent,
            _ if is_for_another_session => Self::Nested,
            "cron" => Self::Cron,
            _ => Self::Main,
        }
    }

    fn width(self, config: &Config) -> u32 {
        match self {
            Self::Main => config.defaults.max_concurrent,
            Self::Subagent => config.defaults.subagents.max_concurrent,
            Self::Cron => config.cron.max_concurrent_runs,
            Self::Nested => 1,
        }
    }
}

struct Places {
    width: u32,
    free: Arc<Semaphore>,
}

#[derive(Default)]
#[doc(hidden)]
pub struct Lanes {
    places: Mutex<HashMap<Lane, Places>>,
    /// Read-locked from a reply's commit until its calls have results, so that a clean stop can wait for them.
    calls_under_way: Arc<RwLock<()>>,
    line: Line,
    /// Cancelled when this node hands its turns over to others.
    handing_over: CancellationToken,
}

/// The subagents that wait for a place.
struct Line {
    length: AtomicUsize,
    longest: AtomicUsize,
    /// Every subagent that has been turned away comes after this one.
    last_admitted: AtomicI64,
}

impl Default for Line {
    fn default() -> Self {
        Self { length: 0.into(), longest: LINE_PER_PLACE.into(), last_admitted: i64::MAX.into() }
    }
}

impl Lanes {
    /// Takes the slot. Returns `false` at once for a subagent that finds the line full; [`Self::refill_line`] names it later.
    pub(crate) async fn wait_in_line(&self, session: &Session, slot: &Slot) -> bool {
        let Line { length, longest, last_admitted } = &self.line;
        if session.parent.is_none() {
            slot.take().await;
            return true;
        }
        let most = slot.width as usize * LINE_PER_PLACE;
        longest.store(most, Ordering::SeqCst);
        if session.id > self.last_in_line() || length.load(Ordering::SeqCst) >= most {
            last_admitted.fetch_min(session.id.0 - 1, Ordering::SeqCst);
            return false;
        }
        length.fetch_add(1, Ordering::SeqCst);
        slot.take().await;
        length.fetch_sub(1, Ordering::SeqCst);
        true
    }

    pub(crate) fn last_in_line(&self) -> SessionId {
        SessionId(self.line.last_admitted.load(Ordering::SeqCst))
    }

    /// The oldest of the subagents that were turned away, once there is room for them.
    pub(crate) async fn refill_line(&self, store: &Store) -> creel_store::Result<Vec<SessionId>> {
        let Line { length, longest, last_admitted } = &self.line;
        let room = longest.load(Ordering::SeqCst) / 2;
        if self.last_in_line().0 == i64::MAX || length.load(Ordering::SeqCst) > room {
            return Ok(Vec::new());
        }
        // The line opens first, so that whoever comes after the query has been made is not left out.
        let after = last_admitted.swap(i64::MAX, Ordering::SeqCst);
        let next = store.runnable_subagents(SessionId(after), room).await;
        let last = match &next {
            Ok(next) => next.get(room - 1).map_or(i64::MAX, |last| last.0),
            Err(_) => after,
        };
        last_admitted.fetch_min(last, Ordering::SeqCst);
        next
    }

    /// Ends each turn as soon as it has no tool call under way, and leaves it open for another node.
    pub fn hand_over(&self) {
        self.handing_over.cancel();
    }

    /// A slot in the session's lane, which is not taken yet. If the lane's width has changed, the turns that already hold
    /// or await a place keep to the old one.
    pub(crate) fn slot(&self, config: &Config, session: &Session, is_for_another_session: bool) -> Slot {
        let lane = Lane::of(session, is_for_another_session);
        let width = lane.width(config);
        let mut all = self.places.lock();
        let fresh = || Places { width, free: Arc::new(Semaphore::new(width as usize)) };
        let places = all.entry(lane).or_insert_with(fresh);
        if places.width != width {
            *places = fresh();
        }
        Slot {
            width,
            places: places.free.clone(),
            calls_under_way: self.calls_under_way.clone(),
            place: Mutex::default(),
            calls: Mutex::default(),
            has_calls: watch::Sender::new(false),
            handing_over: self.handing_over.clone(),
        }
    }

    /// While the result is held, a clean stop waits. Once the process is stopping, this never returns.
    pub async fn delay_shutdown(&self) -> impl Send + use<> {
        self.calls_under_way.clone().read_owned().await
    }

    /// Lets no more tool calls start, for good, and gives those under way `patience` to end.
    pub async fn drain(&self, patience: Duration) {
        let lock = tokio::time::timeout(patience, self.calls_under_way.clone().write_owned()).await;
        std::mem::forget(lock);
    }
}

/// One turn's place in a lane, which it gives up while it waits for another session.
pub(crate) struct Slot {
    width: u32,
    places: Arc<Semaphore>,
    calls_under_way: Arc<RwLock<()>>,
    place: Mutex<Option<OwnedSemaphorePermit>>,
    calls: Mutex<Option<OwnedRwLockReadGuard<()>>>,
    has_calls: watch::Sender<bool>,
    handing_over: CancellationToken,
}

impl Slot {
    pub async fn take(&self) {
        let place = self.places.clone().acquire_owned().await.ok();
        *self.place.lock() = place;
    }

    pub fn release(&self) {
        *self.place.lock() = None;
        self.allow_shutdown();
    }

    /// Makes a clean stop wait for the turn's tool calls. Once the process is stopping, this never returns.
    pub async fn delay_shutdown(&self) {
        if self.calls.lock().is_some() {
            return;
        }
        let guard = self.calls_under_way.clone().read_owned().await;
        *self.calls.lock() = Some(guard);
        self.has_calls.send_replace(true);
    }

    pub fn allow_shutdown(&self) {
        *self.calls.lock() = None;
        self.has_calls.send_replace(false);
    }

    /// Ends when the node is handing its turns over, and this one has no tool call under way.
    pub fn until_handed_over(&self) -> impl Future<Output = ()> + use<> {
        let (handing_over, mut has_calls) = (self.handing_over.clone(), self.has_calls.subscribe());
        async move {
            handing_over.cancelled().await;
            if has_calls.wait_for(|has_calls| !has_calls).await.is_err() {
                // The slot is gone, so the turn is ending by itself.
                std::future::pending().await
            }
        }
    }
}
