//! What a process that runs all day needs.

use std::time::Duration;

use creel_core::{Message, Millis, SessionKey};
use tokio::sync::watch;

use super::{Operator, Tally};
use crate::Error;

/// How things stand now.
pub struct Gauges {
    /// Sessions that are queued, running and waiting.
    pub sessions: [u64; 3],
    pub outbox: u64,
    pub tally: Tally,
}

impl Operator {
    /// Marks this process as the gateway. It then logs turns that fail or time out, waits for the store without blocking
    /// other tasks, and refuses a config edit whose token cannot be read.
    pub fn become_gateway(&self) {
        self.0.become_gateway();
    }

    /// Changes when the journal or the outbox may have grown, in whichever process.
    pub fn news(&self) -> watch::Receiver<()> {
        self.0.news.subscribe()
    }

    pub fn masked(&self, text: impl Into<String>) -> String {
        self.0.mask.masked(text)
    }

    /// Takes over the trees that no living process drives.
    pub fn adopt_orphans(&self) -> Result<(), Error> {
        self.0.store.read(|db| db.live_trees())?.into_iter().try_for_each(|tree| Ok(self.0.adopt(tree).map(drop)?))
    }

    /// Lets no more tool calls start, and gives those under way `patience` to end. What is left resumes at the next start.
    pub async fn drain(&self, patience: Duration) {
        self.0.scheduler.drain(patience).await;
    }

    /// Fails if the store cannot be read, or has stopped work.
    pub fn check_health(&self) -> Result<(), Error> {
        self.0.store.read(|db| db.version())?;
        self.0.scheduler.check_store()
    }

    pub fn gauges(&self) -> Result<Gauges, Error> {
        let (sessions, outbox) = self.0.store.read(|db| Ok((db.live_counts()?, db.outbox_length(None)?)))?;
        Ok(Gauges { sessions, outbox, tally: *self.0.tally.lock() })
    }

    /// Adds a session from another host, and returns whether its id was new.
    pub fn import_session(
        &self,
        key: &SessionKey,
        id: &str,
        label: Option<&str>,
        past: Vec<(Millis, Message)>,
    ) -> Result<bool, Error> {
        let past: Vec<_> = past.into_iter().map(|(at, message)| (at, self.0.mask.message(message))).collect();
        Ok(self.0.write(|tx| tx.import(key, id, label, &past))?)
    }
}
