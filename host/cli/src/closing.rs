//! What a process owes before it ends: its last spans, and a `creel.sqlite` that is whole without its write-ahead log.

use std::sync::Arc;
use std::time::Duration;

use creel_admin::{StoreFile, Tracer, on_a_thread};
use creel_core::Home;

use crate::outcome::Result;

/// After `kill -9`, the file lacks at most what was written in this time.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(2);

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
