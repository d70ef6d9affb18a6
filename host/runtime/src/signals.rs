//! Tells whoever waits that the store may have changed.

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::Error;

#[derive(Default)]
#[doc(hidden)]
pub struct Signals {
    progress: watch::Sender<()>,
    activity: watch::Sender<()>,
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
        self.notify_progress();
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
