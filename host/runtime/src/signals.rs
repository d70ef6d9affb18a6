//! Tells whoever waits that the store may have changed.

use std::collections::HashMap;

use creel_store::RequestId;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::Error;

#[derive(Default)]
#[doc(hidden)]
pub struct Signals {
    progress: watch::Sender<()>,
    activity: watch::Sender<()>,
    /// For those who wait for one request in a cluster, where each look at the store is a round trip.
    by_request: Mutex<HashMap<RequestId, watch::Sender<()>>>,
    /// Why the store stopped some work, until that is tried again.
    stall: Mutex<Option<String>>,
}

/// Waits for work to move on. Make it before the first look at the store, so that no change falls in between.
pub(crate) struct Watcher<'a> {
    signals: &'a Signals,
    progress: watch::Receiver<()>,
}

impl Signals {
    pub(crate) fn watch(&self) -> Watcher<'_> {
        Watcher { signals: self, progress: self.progress.subscribe() }
    }

    /// It changes only with [`Self::notify_requests`] and [`Self::notify_everyone`].
    pub(crate) fn watch_request(&self, request: RequestId) -> Watcher<'_> {
        Watcher { signals: self, progress: self.by_request.lock().entry(request).or_default().subscribe() }
    }

    pub(crate) fn notify_requests(&self, requests: &[RequestId]) {
        let by_request = self.by_request.lock();
        for watched in requests.iter().filter_map(|request| by_request.get(request)) {
            watched.send_replace(());
        }
    }

    /// Says that anything may have changed.
    pub(crate) fn notify_everyone(&self) {
        self.by_request.lock().retain(|_, watched| watched.send(()).is_ok());
        self.notify_progress();
        self.notify_activity();
    }

    /// Says that a status has changed, mail has come or a turn has ended.
    pub(crate) fn notify_progress(&self) {
        self.progress.send_replace(());
    }

    /// Changes when the journal or the outbox may have grown, in whichever process.
    pub fn activity(&self) -> watch::Receiver<()> {
        self.activity.subscribe()
    }

    pub(crate) fn notify_activity(&self) {
        self.activity.send_replace(());
    }

    pub(crate) fn report_stall(&self, cause: &creel_store::Error) {
        *self.stall.lock() = Some(cause.to_string());
        self.notify_everyone();
    }

    /// Returns whether there was one.
    pub(crate) fn clear_stall(&self) -> bool {
        self.stall.lock().take().is_some()
    }

    /// Fails if the store has stopped this process's work.
    pub fn check_stall(&self) -> Result<(), Error> {
        match &*self.stall.lock() {
            Some(cause) => {
                Err(Error::Failed(format!("{cause}. What was accepted is kept; `creel resume` carries on with it")))
            }
            None => Ok(()),
        }
    }
}

impl Watcher<'_> {
    /// It fails at once if the store has stopped this process's work, which would make the wait endless.
    pub async fn changed(&mut self) -> Result<(), Error> {
        self.signals.check_stall()?;
        // The sender lives as long as `self.signals`.
        let _ = self.progress.changed().await;
        Ok(())
    }
}
