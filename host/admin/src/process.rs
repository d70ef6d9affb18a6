//! What a process that runs all day needs: its health, its figures, and a clean stop.

use std::time::Duration;

use creel_runtime::Error;
use creel_runtime::internal::{Lanes, ModelCounts, Models, Signals};
use creel_store::{LiveCounts, Standing, Store};
use creel_tools::{CallCounts, Toolbox};
use tokio::sync::watch;

/// How things stand now.
pub struct Gauges {
    pub sessions: LiveCounts,
    /// How many chat messages are waiting to be sent.
    pub outbox: u64,
    pub tools: CallCounts,
    pub models: ModelCounts,
}

pub struct Process<'a> {
    pub(crate) store: &'a Store,
    pub(crate) toolbox: &'a Toolbox,
    pub(crate) models: &'a Models,
    pub(crate) signals: &'a Signals,
    pub(crate) lanes: &'a Lanes,
}

impl Process<'_> {
    /// Changes when the journal or the outbox may have grown, in whichever process.
    pub fn activity(&self) -> watch::Receiver<()> {
        self.signals.activity()
    }

    /// Takes up any edit of the config or the plugins, and returns how many there have been so far.
    pub(crate) fn reload(&self) -> u64 {
        self.toolbox.refresh();
        self.toolbox.edits()
    }

    /// Takes over the trees that no living process drives.
    pub async fn adopt_orphans(&self) -> Result<(), Error> {
        for tree in self.store.foreign_trees().await? {
            self.store.adopt(tree).await?;
        }
        Ok(())
    }

    /// Lets no more tool calls start, and gives those under way `patience` to end. What is left resumes at the next start,
    /// or at once on another node.
    pub async fn drain(&self, patience: Duration) {
        if self.store.is_clustered() {
            // Without the database, the lease runs out by itself.
            let _ = self.store.stop_taking_work().await;
            self.lanes.hand_over();
        }
        self.lanes.drain(patience).await;
        self.flush().await;
    }

    /// Whether this process does what only one may: schedules and chat connections.
    pub fn leads(&self) -> bool {
        self.store.standing() == Standing::Leads
    }

    /// Whether any native program is running, apart from MCP servers.
    pub fn has_programs(&self) -> bool {
        self.toolbox.programs.has_commands()
    }

    /// Ends every native program, so that each has its last audit record before the process exits. It blocks.
    pub fn end_programs(&self) {
        self.toolbox.programs.shut_down();
    }

    /// While the result is held, [`Self::drain`] waits. Once that has begun, this never returns.
    pub async fn delay_shutdown(&self) -> impl Send + use<> {
        self.lanes.delay_shutdown().await
    }

    /// Waits for the changes of the store that tasks have asked for, also those of tasks that have since been dropped.
    pub async fn flush(&self) {
        if let Err(error) = self.store.flush().await {
            tracing::warn!("{error}");
        }
    }

    /// Fails if the store cannot be read, or has stopped work.
    pub async fn check_health(&self) -> Result<(), Error> {
        self.store.journal_span().await?;
        if !matches!(self.store.standing(), Standing::Leads | Standing::Works) {
            return Err(Error::Unavailable("this node takes no work; `creel nodes` says why".into()));
        }
        self.signals.check_stall()
    }

    pub async fn gauges(&self) -> Result<Gauges, Error> {
        Ok(Gauges {
            sessions: self.store.live_counts().await?,
            outbox: self.store.outbox_length().await?,
            tools: self.toolbox.counts(),
            models: self.models.counts(),
        })
    }
}
