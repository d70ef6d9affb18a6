//! One `tracing` span for each request, which is the parent of all its turns.

use std::collections::HashMap;

use creel_store::{Error, RequestId, Store};
use parking_lot::Mutex;
use tracing::Span;

/// It stays empty unless somebody collects spans.
#[derive(Default)]
pub(crate) struct RequestSpans(Mutex<HashMap<RequestId, Span>>);

impl RequestSpans {
    pub(super) fn of(&self, request: RequestId) -> Span {
        let mut open = self.0.lock();
        if let Some(span) = open.get(&request) {
            return span.clone();
        }
        let span = tracing::info_span!(parent: None, "request", id = request.0);
        if !span.is_disabled() {
            open.insert(request, span.clone());
        }
        span
    }

    pub(super) async fn close_finished(&self, store: &Store) {
        let open: Vec<RequestId> = self.0.lock().keys().copied().collect();
        for request in open {
            let is_over = match store.request(request).await {
                Ok(state) => state.is_finished,
                Err(error) => matches!(error, Error::Missing | Error::Damaged(_)),
            };
            if is_over {
                self.0.lock().remove(&request);
            }
        }
    }
}
