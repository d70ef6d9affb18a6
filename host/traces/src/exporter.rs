//! Queues spans, and sends them in batches on a task of its own. Whoever records one never waits for the collector.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::collector::Failure;
use crate::otlp::{AnyValue, ExportRequest, KeyValue, Resource, ResourceSpans, Scope, ScopeSpans};
use crate::{Settings, Span};

const MAX_WAITING_BYTES: usize = 64 << 20;
/// Collectors commonly refuse more than 4 MiB.
const FULL_BATCH_BYTES: usize = 2 << 20;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);

pub struct Exporter {
    pub settings: Settings,
    queue: Mutex<Queue>,
    has_spans: Notify,
    has_full_batch: Notify,
    closing: CancellationToken,
    closed: CancellationToken,
}

#[derive(Default)]
struct Queue {
    /// Each is encoded.
    spans: VecDeque<Vec<u8>>,
    bytes: usize,
    /// Whether a span has found no room since the last batch was taken.
    has_overflowed: bool,
}

impl Exporter {
    /// It must be called within a Tokio runtime.
    pub fn start(settings: Settings) -> Arc<Self> {
        let exporter = Arc::new(Self {
            settings,
            queue: Mutex::default(),
            has_spans: Notify::new(),
            has_full_batch: Notify::new(),
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
        });
        tokio::spawn(exporter.clone().run());
        exporter
    }

    /// The span is dropped if the queue is full.
    pub fn record(&self, span: Span) {
        let (span, batching) = (span.encode(self.settings.limits), self.settings.batching);
        let mut queue = self.queue.lock();
        if queue.spans.len() >= batching.max_waiting || queue.bytes >= MAX_WAITING_BYTES {
            queue.has_overflowed = true;
            return;
        }
        queue.bytes += span.len();
        queue.spans.push_back(span);
        self.has_spans.notify_one();
        if queue.spans.len() >= batching.max_batch || queue.bytes >= FULL_BATCH_BYTES {
            self.has_full_batch.notify_one();
        }
    }

    /// Sends what is queued, with no more retries, and then stops.
    pub async fn close(&self) {
        self.closing.cancel();
        self.closed.cancelled().await;
    }

    async fn run(self: Arc<Self>) {
        let mut last_complaint = None;
        loop {
            let gather = async {
                self.has_spans.notified().await;
                let _ = tokio::time::timeout(self.settings.batching.delay, self.has_full_batch.notified()).await;
            };
            self.closing.run_until_cancelled(gather).await;
            let is_last = self.closing.is_cancelled();
            while let Some((spans, has_overflowed)) = self.next_batch() {
                let overflow = has_overflowed.then(|| "too many were waiting; see OTEL_BSP_MAX_QUEUE_SIZE".to_string());
                let complaint = self.deliver(spans).await.err().map(|failure| failure.cause).or(overflow);
                // A failure that lasts is logged once.
                if let Some(cause) = complaint.as_ref().filter(|_| complaint != last_complaint) {
                    let origin = self.settings.collector.url.origin().ascii_serialization();
                    tracing::warn!("spans for the collector at {origin} were lost: {cause}");
                }
                last_complaint = complaint;
            }
            if is_last {
                return self.closed.cancel();
            }
        }
    }

    /// The oldest spans, and whether any were dropped since the batch before.
    fn next_batch(&self) -> Option<(Vec<Vec<u8>>, bool)> {
        let mut queue = self.queue.lock();
        let (mut spans, mut bytes) = (Vec::new(), 0);
        while spans.len() < self.settings.batching.max_batch
            && bytes < FULL_BATCH_BYTES
            && let Some(span) = queue.spans.pop_front()
        {
            bytes += span.len();
            spans.push(span);
        }
        queue.bytes -= bytes;
        (!spans.is_empty()).then(|| (spans, std::mem::take(&mut queue.has_overflowed)))
    }

    async fn deliver(&self, spans: Vec<Vec<u8>>) -> Result<(), Failure> {
        let message = self.message_with(spans);
        let deadline = tokio::time::Instant::now() + self.settings.batching.timeout;
        let mut backoff = FIRST_BACKOFF;
        loop {
            let is_last_try = self.closing.is_cancelled();
            let sent = tokio::time::timeout_at(deadline, self.settings.collector.send(&message)).await;
            let Err(failure) = sent.unwrap_or_else(|_| Err(Failure::lasting("it did not answer in time"))) else {
                return Ok(());
            };
            let Some(asked_for) = failure.retry_after else { return Err(failure) };
            let next_try = tokio::time::Instant::now() + asked_for.max(backoff.mul_f64(0.5 + fastrand::f64()));
            if is_last_try || next_try >= deadline {
                return Err(failure);
            }
            self.closing.run_until_cancelled(tokio::time::sleep_until(next_try)).await;
            backoff *= 2;
        }
    }

    fn message_with(&self, spans: Vec<Vec<u8>>) -> Vec<u8> {
        let attribute =
            |(key, value): (&String, &String)| KeyValue { key: key.clone(), value: Some(AnyValue::of_text(value)) };
        let resource = Some(Resource { attributes: self.settings.resource.iter().map(attribute).collect() });
        let scope = Some(Scope { name: "creel".into(), version: env!("CARGO_PKG_VERSION").into() });
        let resource_spans = vec![ResourceSpans { resource, scope_spans: vec![ScopeSpans { scope, spans }] }];
        ExportRequest { resource_spans }.encode_to_vec()
    }
}
