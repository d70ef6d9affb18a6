//! Splits a response's body into server-sent events.

use std::io::{self, Cursor};

use creel_core::text;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use sse_stream::SseByteStream;

use crate::Error;

/// A reply of 128,000 tokens, sent one token an event, takes about half of this.
const MAX_STREAM_BYTES: usize = 64 << 20;
/// Other tasks get a turn each time that this much has been read. A fast server never makes the reader wait.
const BYTES_BETWEEN_YIELDS: usize = 16 << 10;

/// The data of each event in `body`.
pub(crate) fn data(
    body: impl Stream<Item = io::Result<impl AsRef<[u8]>>>,
) -> impl Stream<Item = Result<String, Error>> {
    let mut total = 0;
    let slices = body.map(move |chunk| {
        let chunk = chunk?;
        total += chunk.as_ref().len();
        if total > MAX_STREAM_BYTES {
            return Err(io::Error::other("it is longer than 64 MiB"));
        }
        let slices: Vec<_> = chunk.as_ref().chunks(BYTES_BETWEEN_YIELDS).map(|slice| Ok(slice.to_vec())).collect();
        Ok(stream::iter(slices))
    });
    // Some servers close without the blank line that ends their last event.
    let slices = slices.try_flatten().chain(stream::iter([io::Result::Ok(b"\n\n".to_vec())]));

    let mut since_yield = 0;
    let paced = slices.and_then(move |slice| {
        let must_yield = since_yield >= BYTES_BETWEEN_YIELDS;
        if must_yield {
            since_yield = 0;
        }
        since_yield += slice.len();
        async move {
            if must_yield {
                tokio::task::yield_now().await;
            }
            Ok(Cursor::new(slice))
        }
    });
    SseByteStream::new(paced)
        .map_ok(|event| event.data.unwrap_or_default())
        .map_err(|error| Error::unavailable(format!("the stream broke: {}", text::causes(&error))))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    /// Reads a body that has all arrived. Returns its events, and how often another task on the thread ran meanwhile.
    async fn read(body: &str, chunk_bytes: usize) -> (Vec<String>, usize) {
        let turns = Arc::new(AtomicUsize::new(0));
        let other = tokio::spawn({
            let turns = turns.clone();
            async move {
                loop {
                    turns.fetch_add(1, Relaxed);
                    tokio::task::yield_now().await;
                }
            }
        });
        let chunks: Vec<io::Result<Vec<u8>>> =
            body.as_bytes().chunks(chunk_bytes).map(|chunk| Ok(chunk.into())).collect();
        let events = tokio::spawn(data(stream::iter(chunks)).try_collect()).await.unwrap().unwrap();
        other.abort();
        (events, turns.load(Relaxed))
    }

    #[tokio::test]
    async fn other_tasks_run_while_a_fast_stream_is_read() {
        let count = 100 * BYTES_BETWEEN_YIELDS / 10;
        let long = "中x".repeat(25 * BYTES_BETWEEN_YIELDS);
        for (kind, body, wanted) in [
            ("small events", "data: ab\n\n".repeat(count), vec!["ab"; count]),
            ("one long event", format!("data: {long}"), vec![long.as_str()]),
            ("comments", ": comment\n".repeat(count), vec![]),
        ] {
            for chunk_bytes in [100, body.len()] {
                let (events, turns) = read(&body, chunk_bytes).await;
                assert!(events == wanted, "{kind}, in chunks of {chunk_bytes}");
                assert!(turns >= 90, "{kind}, in chunks of {chunk_bytes}: the other task ran {turns} times");
            }
        }
    }

    #[tokio::test]
    async fn a_stream_that_is_too_long_fails() {
        let body = stream::iter([Ok(vec![b':'; MAX_STREAM_BYTES + 1])]);
        let error = data(body).try_collect::<Vec<_>>().await.unwrap_err();
        assert!(error.message.contains("longer than 64 MiB"), "{error}");
    }
}
