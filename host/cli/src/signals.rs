//! The signals that end creel.

use std::time::Duration;

use creel_runtime::Error;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::closing::Closing;
use crate::outcome::Result;

/// A command notices a signal at once, unless it is blocked, as in reading its input.
pub const TIME_TO_NOTICE: Duration = Duration::from_secs(2);

/// Waits for the first of `signals`, and gives its exit code: 128 plus its number. An ignored signal is skipped, apart from SIGTERM.
pub fn first_of(signals: &[SignalKind]) -> Result<impl Future<Output = u8> + use<>> {
    let arrivals = FuturesUnordered::new();
    for kind in signals.iter().copied().filter(|kind| *kind == SignalKind::terminate() || !is_ignored(*kind)) {
        let mut listener =
            signal(kind).map_err(|error| Error::Failed(format!("cannot listen for signals: {error}")))?;
        arrivals.push(async move { listener.recv().map(|_| 128 + kind.as_raw_value() as u8).await });
    }
    Ok(arrivals.chain(futures::stream::pending()).into_future().map(|(code, _)| code.unwrap_or_default()))
}

/// At the first of `signals`, sends the exit code to the returned receiver, waits `time_to_notice`, and exits. With no time, it only exits.
pub fn exit_at(signals: &[SignalKind], time_to_notice: Duration, closing: Closing) -> Result<oneshot::Receiver<u8>> {
    let (arrival, (warning, warned)) = (first_of(signals)?, oneshot::channel());
    tokio::spawn(async move {
        let code = arrival.await;
        if !time_to_notice.is_zero() {
            let _ = warning.send(code);
            tokio::time::sleep(time_to_notice).await;
        }
        closing.close().await;
        std::process::exit(code.into());
    });
    Ok(warned)
}

/// Whether creel was started with the signal ignored, as by `nohup`. Listening would undo that. True if `/proc` cannot tell.
fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_none_or(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}
