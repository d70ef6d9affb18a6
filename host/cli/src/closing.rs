//! What a process owes before it ends: its last spans, and a `creel.sqlite` that is whole without its write-ahead log.

use std::sync::Arc;
use std::time::Duration;

use creel_admin::{StoreFile, Tracer, on_a_thread};
use creel_core::Home;
use creel_runtime::Error;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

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

    /// Ends the process at the first of `signals`. The result learns of it `patience` earlier, so that the command can end in order.
    pub fn close_at(&self, signals: &[SignalKind], patience: Duration) -> Result<oneshot::Receiver<u8>> {
        let mut arrivals = FuturesUnordered::new();
        for kind in signals.iter().copied().filter(|kind| *kind == SignalKind::terminate() || !is_ignored(*kind)) {
            let mut listener =
                signal(kind).map_err(|error| Error::Failed(format!("cannot listen for signals: {error}")))?;
            arrivals.push(async move { listener.recv().await.map(|()| exit_code_after(kind)) });
        }
        let (closing, (signalled, told)) = (self.clone(), oneshot::channel());
        tokio::spawn(async move {
            let Some(code) = arrivals.next().await.flatten() else { return };
            if !patience.is_zero() {
                let _ = signalled.send(code);
                tokio::time::sleep(patience).await;
            }
            closing.close().await;
            std::process::exit(code.into());
        });
        Ok(told)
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

/// What a shell reports of a process that the signal has ended.
fn exit_code_after(kind: SignalKind) -> u8 {
    128 + kind.as_raw_value() as u8
}

/// Whether creel was started to ignore the signal, as by `nohup`. Listening would undo that. Only Linux tells it in this way.
fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_none_or(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}
