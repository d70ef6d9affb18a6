//! Who gets events.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use creel_store::{RequestId, SessionId, Store};
use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc};

use crate::cluster::Relayed;
use crate::{Event, Events};

/// How many events a subscriber to everything may fall behind before it misses some.
const BACKLOG: usize = 1024;

/// Someone who gets the events of one request.
#[derive(Debug, Clone)]
pub(crate) struct Follower {
    pub events: mpsc::UnboundedSender<Event>,
    /// Whether they get those of every session that works for it, and not only of the one that it was sent to.
    pub wants_whole_tree: bool,
}

pub(crate) struct Subscribers {
    to_everything: broadcast::Sender<Event>,
    /// Each with the session that its request was sent to.
    by_request: Mutex<HashMap<RequestId, (SessionId, Follower)>>,
    /// Those whose request is being stored, by its tag.
    expected: Mutex<HashMap<u64, Follower>>,
    next_tag: AtomicU64,
    /// Set if the other nodes of a cluster get the events of turns too.
    cluster: Option<Store>,
    /// Whether this is a gateway. Any other process shows only its own turns.
    hears_others: bool,
}

impl Subscribers {
    pub fn new(store: &Store, hears_others: bool) -> Self {
        Self {
            cluster: store.is_clustered().then(|| store.clone()),
            hears_others,
            to_everything: broadcast::Sender::new(BACKLOG),
            by_request: Mutex::default(),
            expected: Mutex::default(),
            next_tag: AtomicU64::new(0),
        }
    }

    pub fn subscribe(&self) -> Events {
        Events(self.to_everything.subscribe())
    }

    /// Returns the tag to post the follower's request with. The commit itself then adds the follower, before any turn can
    /// begin, so they miss nothing.
    pub fn reserve_tag(&self, follower: Follower) -> u64 {
        let tag = self.next_tag.fetch_add(1, Ordering::Relaxed);
        self.expected.lock().insert(tag, follower);
        tag
    }

    /// The request with this tag has been stored.
    pub fn follow(&self, tag: u64, request: RequestId, session: SessionId) {
        if let Some(follower) = self.expected.lock().remove(&tag) {
            self.by_request.lock().insert(request, (session, follower));
        }
    }

    /// Drops the followers who have gone, whether or not their request was ever stored.
    pub fn forget_closed(&self) {
        self.expected.lock().retain(|_, follower| !follower.events.is_closed());
        self.by_request.lock().retain(|_, (_, follower)| !follower.events.is_closed());
    }

    /// The event is made only if somebody gets it.
    pub fn emit(&self, event: impl FnOnce() -> Event) {
        if self.to_everything.receiver_count() > 0 {
            let _ = self.to_everything.send(event());
        }
    }

    /// As [`Self::emit`], and to whoever follows the request that a turn of `from` works for.
    pub fn emit_in(&self, request: RequestId, from: SessionId, event: impl FnOnce() -> Event) {
        let Some(cluster) = &self.cluster else { return self.emit_here(request, from, event) };
        let event = event();
        cluster.broadcast(|| serde_json::to_string(&Relayed::of(request, from, event.clone())?).ok());
        self.emit_here(request, from, || event);
    }

    /// Takes what another node has broadcast.
    pub fn emit_relayed(&self, broadcast: &str) {
        if let Ok(relayed) = serde_json::from_str::<Relayed>(broadcast)
            && (self.hears_others || self.has_follower(relayed.request))
        {
            self.emit_here(relayed.request, relayed.from, || relayed.into_event());
        }
    }

    pub fn has_follower(&self, request: RequestId) -> bool {
        self.by_request.lock().contains_key(&request)
    }

    fn emit_here(&self, request: RequestId, from: SessionId, event: impl FnOnce() -> Event) {
        let follower = match self.by_request.lock().get(&request) {
            Some((session, follower)) if follower.wants_whole_tree || *session == from => Some(follower.events.clone()),
            _ => None,
        };
        let Some(follower) = follower else { return self.emit(event) };
        let event = event();
        self.emit(|| event.clone());
        let _ = follower.send(event);
    }
}
