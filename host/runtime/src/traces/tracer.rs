//! A process's part in the traces of requests, and their root spans.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use creel_core::{Millis, Status};
use creel_store::{RequestId, RequestState, RequestTrace, Store, TurnScope};
use creel_traces::{Exporter, Settings, Span, SpanId, SpanKind, TraceId, TraceParent};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

use crate::Error;

/// How soon a request is found to have ended with no turn of this process, as by a stop.
const SWEEP: Duration = Duration::from_secs(2);
/// How long a slow collector may delay the end of the process.
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(3);

#[doc(hidden)]
pub struct Tracer {
    pub(super) exporter: Arc<Exporter>,
    /// The caller of requests that name none.
    inherited: Option<String>,
    /// The unfinished requests of which this process has run a turn.
    requests: Mutex<HashMap<RequestId, Arc<TracedRequest>>>,
    /// Questions to the store, which no turn waits for.
    errands: TaskTracker,
    tokio: Handle,
}

pub(super) struct TracedRequest {
    pub id: RequestId,
    pub trace: TraceId,
    pub root: SpanId,
    pub store: Store,
    caller: Option<SpanId>,
    began: Millis,
    /// The uuid of the session that it was sent to.
    session: String,
}

impl Tracer {
    /// `None` unless the `OTEL_*` variables ask for traces. `inherited` is a `traceparent`. It must be called within a
    /// Tokio runtime.
    pub fn start(
        variables: &dyn Fn(&str) -> Option<String>,
        inherited: Option<String>,
    ) -> Result<Option<Arc<Self>>, Error> {
        let settings = Settings::read(variables).map_err(|error| Error::Config(error.to_string()))?;
        let Some(settings) = settings else { return Ok(None) };
        let errands = TaskTracker::new();
        // A closed tracker still takes tasks. Closing only lets `wait` return whenever none is left.
        errands.close();
        let (exporter, tokio) = (Exporter::start(settings), Handle::current());
        let tracer = Arc::new(Self { exporter, inherited, requests: Mutex::default(), errands, tokio });
        tokio::spawn(keep_sweeping(Arc::downgrade(&tracer)));
        Ok(Some(tracer))
    }

    /// Sends the spans that have ended. What is still open is sent by the process that ends it.
    pub async fn finish(&self) {
        let send_all = async {
            self.sweep().await;
            self.errands.wait().await;
            self.exporter.close().await;
        };
        if tokio::time::timeout(PATIENCE_AT_EXIT, send_all).await.is_err() {
            tracing::warn!("the last spans may be lost: the collector did not take them within {PATIENCE_AT_EXIT:?}");
        }
    }

    /// What to store with a request that comes in `now`.
    pub(crate) fn for_new_request(&self, traceparent: Option<&str>, now: Millis) -> Box<RequestTrace> {
        let named = traceparent.or(self.inherited.as_deref()).filter(|_| self.exporter.settings.follows_callers);
        Box::new(RequestTrace {
            began: now,
            parent: named.and_then(TraceParent::parse).map(|parent| parent.to_string()),
        })
    }

    /// The request of a turn that began at `turn_began`. `None` if the sampler leaves it out.
    pub(super) async fn request_of(
        &self,
        store: &Store,
        scope: &TurnScope,
        turn_began: Millis,
    ) -> creel_store::Result<Option<Arc<TracedRequest>>> {
        let id = scope.request;
        let known = self.requests.lock().get(&id).cloned();
        if known.is_some() {
            return Ok(known);
        }
        let session = store.session(store.request(id).await?.session).await?.uuid;
        let name = format!("{session} request {}", id.0);
        let parent = scope.trace.as_ref().and_then(|trace| TraceParent::parse(trace.parent.as_deref()?));
        let trace = parent.map_or_else(|| TraceId::named(&name), |parent| parent.trace);
        if !self.exporter.settings.sampler.keeps(trace, parent) {
            return Ok(None);
        }
        let request = TracedRequest {
            id,
            trace,
            root: SpanId::named(&name),
            store: store.clone(),
            caller: parent.map(|parent| parent.span),
            began: scope.trace.as_ref().map_or(turn_began, |trace| trace.began),
            session,
        };
        Ok(Some(self.requests.lock().entry(id).or_insert(Arc::new(request)).clone()))
    }

    pub(super) fn run_errand(&self, errand: impl Future<Output = ()> + Send + 'static) {
        self.errands.spawn_on(errand, &self.tokio);
    }

    /// Sends the request's root span, if it has finished and no other process has.
    pub(super) async fn end_if_finished(&self, request: &TracedRequest) {
        let state = match request.store.request(request.id).await {
            Ok(state) if state.is_finished => Some(state),
            Err(creel_store::Error::Missing | creel_store::Error::Damaged(_)) => None,
            _ => return,
        };
        if self.requests.lock().remove(&request.id).is_none() {
            return;
        }
        let mut span = request.root_span(state);
        span.stop_clock();
        let is_first = request.store.mark_seen(format!("span/{:x}", request.root.0), None).await;
        if is_first.unwrap_or(true) {
            self.exporter.record(span);
        }
    }

    async fn sweep(&self) {
        let requests: Vec<_> = self.requests.lock().values().cloned().collect();
        for request in requests {
            self.errands.track_future(self.end_if_finished(&request)).await;
        }
    }
}

async fn keep_sweeping(tracer: Weak<Tracer>) {
    loop {
        tokio::time::sleep(SWEEP).await;
        let Some(tracer) = tracer.upgrade() else { return };
        tracer.sweep().await;
    }
}

impl TracedRequest {
    /// `state` is `None` if its session has been deleted.
    fn root_span(&self, state: Option<RequestState>) -> Span {
        let mut span = Span::new("request".into(), SpanKind::Internal, self.trace, self.root, self.caller);
        span.set_start(self.began);
        span.set_text("gen_ai.conversation.id", &self.session);
        span.set_count("creel.request.id", self.id.0.unsigned_abs());
        let (status, usage) =
            state.map_or((Status::Cancelled, Default::default()), |state| (state.status, state.usage));
        // Under the conventions' own names, a backend would add these to those of the `chat` spans.
        span.set_count("creel.usage.input_tokens", usage.input);
        span.set_count("creel.usage.output_tokens", usage.output);
        span.set_real("creel.usage.usd", usage.usd);
        if status != Status::Completed {
            span.fail(status.as_str(), None);
        }
        span
    }
}
