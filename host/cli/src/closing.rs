//! What a process owes before it ends: its last spans, and a `creel.sqlite` that is whole without its write-ahead log.

use std::sync::Arc;
use std::time::Duration;

use creel_admin::{StoreFile, Tracer, on_a_thread};
use creel_core::Home;
use creel_runtime::Error;
use tokio::signal::unix::{SignalKind, signal};

use crate::outcome::Result;

/// After `kill -9`, the file lacks at most what was written in this time.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(2);
/// What a shell reports of a process that SIGTERM has ended.
const TERMINATED: i32 = 143;

#[derive(Clone)]
pub struct Closing {
    /// `None` if there is no home folder.
    home: Option<Home>,
    tracer: Option<Arc<Tracer>>,
}

impl Closing {
    /// From now on the file is kept up with its log.
    pub fn prepare(home: Option<Home>, tracer: Option<Arc<Tracer>>) -> Self {
        let closing = Self { home, tracer };
        let periodic = closing.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(CHECKPOINT_INTERVAL).await;
                if let Err(error) = periodic.checkpoint().await {
                    tracing::debug!("{error}");
                }
            }
        });
        closing
    }

    /// For a command that has no use of its own for the signal.
    pub fn close_at_sigterm(&self) -> Result<()> {
        let mut terminations = signal(SignalKind::terminate())
            .map_err(|error| Error::Failed(format!("cannot listen for SIGTERM: {error}")))?;
        let closing = self.clone();
        tokio::spawn(async move {
            terminations.recv().await;
            closing.close().await;
            std::process::exit(TERMINATED);
        });
        Ok(())
    }

    pub async fn close(&self) {
        if let Some(tracer) = &self.tracer {
            tracer.finish().await;
        }
        if let Err(error) = self.checkpoint().await {
            tracing::warn!("creel.sqlite is whole only together with creel.sqlite-wal: {error}");
        }
    }

    async fn checkpoint(&self) -> Result<()> {
        let Some(home) = self.home.clone() else { return Ok(()) };
        Ok(on_a_thread(move || StoreFile(&home).checkpoint()).await??)
    }
}
