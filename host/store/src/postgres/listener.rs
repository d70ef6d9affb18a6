//! Hears what other nodes commit. A notice that is missed only delays work until the next poll.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures::channel::oneshot;
use parking_lot::{Mutex, RwLock};

use super::notices::{Assembly, CHANNEL, Notice};
use super::pool::Pool;
use super::schema::first_value;
use crate::{RemoteChanges, Result};

/// After this much silence, the connection is tested.
const QUIET: Duration = Duration::from_secs(1);
const PAUSE_BEFORE_RECONNECTING: Duration = Duration::from_millis(100);

pub type RemoteListener = Box<dyn Fn(RemoteChanges) + Send + Sync>;

#[derive(Default)]
pub struct Listener {
    pub listeners: RwLock<Vec<RemoteListener>>,
    /// Whoever waits for a marker of their own. It is `None` while nothing is heard.
    markers: Mutex<Option<HashMap<u64, oneshot::Sender<()>>>>,
    next_marker: AtomicU64,
    is_ending: AtomicBool,
}

impl Listener {
    /// Runs until [`Self::end`]. `node` is this process's id, and `missed` is called when notices may have been.
    pub fn run(&self, pool: &Pool, node: &str, missed: impl Fn()) {
        while !self.is_ending.load(Ordering::SeqCst) {
            let _ = self.listen(pool, node, &missed);
            *self.markers.lock() = None;
            std::thread::sleep(PAUSE_BEFORE_RECONNECTING);
        }
    }

    pub fn end(&self) {
        self.is_ending.store(true, Ordering::SeqCst);
    }

    /// A marker to send, and what ends when it has come back, or when it no longer can.
    pub fn expect_marker(&self) -> (u64, oneshot::Receiver<()>) {
        let (marker, (arrive, arrived)) = (self.next_marker.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        if let Some(markers) = &mut *self.markers.lock() {
            markers.retain(|_, waiter| !waiter.is_canceled());
            markers.insert(marker, arrive);
        }
        (marker, arrived)
    }

    fn listen(&self, pool: &Pool, node: &str, missed: impl Fn()) -> Result {
        let connection = pool.connect()?;
        connection.set_patience(QUIET * 5);
        connection.run(&first_value::<String>(&connection, &format!("SELECT format('LISTEN %I', {CHANNEL})"))?)?;
        *self.markers.lock() = Some(HashMap::new());
        missed();
        let mut assembly = Assembly::default();
        while !self.is_ending.load(Ordering::SeqCst) {
            let Some(payload) = connection.next_notice(QUIET)? else {
                connection.run("")?;
                continue;
            };
            match assembly.add(&payload) {
                Some(Notice { from, remote, marker: None }) if from != node => {
                    self.listeners.read().iter().for_each(|listener| listener(remote.clone()));
                }
                Some(Notice { from, marker: Some(marker), .. }) if from == node => {
                    self.markers.lock().as_mut().and_then(|markers| markers.remove(&marker));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
