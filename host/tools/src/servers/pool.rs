//! The connections that stay open between calls: one for each session, authority and version of a server.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::connection::Connection;

/// How many connections are kept that no call is using.
const MAX_IDLE: usize = 32;

#[derive(Default)]
pub(crate) struct Pool(Mutex<HashMap<PathBuf, Arc<Slot>>>);

/// The place of one connection. Calls take turns at it, so each effect of the server belongs to one of them.
pub(super) struct Slot {
    pub connection: tokio::sync::Mutex<Option<Connection>>,
    last_used: Mutex<Instant>,
}

/// A call's hold on a slot. The slot's idle time begins when it is dropped.
pub(super) struct Lease(pub Arc<Slot>);

impl Drop for Lease {
    fn drop(&mut self) {
        *self.0.last_used.lock() = Instant::now();
    }
}

impl Pool {
    pub(super) fn lease(self: &Arc<Self>, key: PathBuf, idle_time: Duration) -> Lease {
        let mut slots = self.0.lock();
        if let Some(slot) = slots.get(&key) {
            return Lease(slot.clone());
        }
        let idle = || slots.iter().filter(|(_, slot)| is_idle(slot));
        if idle().count() >= MAX_IDLE
            && let Some(oldest) = idle().min_by_key(|(_, slot)| *slot.last_used.lock()).map(|(key, _)| key.clone())
        {
            slots.remove(&oldest);
        }
        let slot = Arc::new(Slot { connection: tokio::sync::Mutex::default(), last_used: Mutex::new(Instant::now()) });
        slots.insert(key.clone(), slot.clone());
        tokio::spawn(close_when_idle(Arc::downgrade(self), key, idle_time));
        Lease(slot)
    }

    /// Closes the connection if it has been idle long enough. Otherwise, returns when to look again.
    fn close_if_idle(&self, key: &PathBuf, idle_time: Duration) -> Option<Instant> {
        let (mut slots, now) = (self.0.lock(), Instant::now());
        let slot = slots.get(key)?;
        let due = if is_idle(slot) { *slot.last_used.lock() } else { now } + idle_time;
        if due > now {
            return Some(due);
        }
        slots.remove(key);
        None
    }
}

fn is_idle(slot: &Arc<Slot>) -> bool {
    Arc::strong_count(slot) == 1
}

async fn close_when_idle(pool: Weak<Pool>, key: PathBuf, idle_time: Duration) {
    while let Some(due) = pool.upgrade().and_then(|pool| pool.close_if_idle(&key, idle_time)) {
        tokio::time::sleep_until(due).await;
    }
}
