//! Lanes bound how many turns of each kind run at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use creel_core::config::Config;
use creel_store::Session;
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedSemaphorePermit, RwLock, Semaphore};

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
}

impl Lanes {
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
            places: places.free.clone(),
            calls_under_way: self.calls_under_way.clone(),
            place: Mutex::default(),
            calls: Mutex::default(),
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
    places: Arc<Semaphore>,
    calls_under_way: Arc<RwLock<()>>,
    place: Mutex<Option<OwnedSemaphorePermit>>,
    calls: Mutex<Option<OwnedRwLockReadGuard<()>>>,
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
    }

    pub fn allow_shutdown(&self) {
        *self.calls.lock() = None;
    }
}
