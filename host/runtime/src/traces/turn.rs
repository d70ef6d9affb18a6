//! The span of a turn.

use std::sync::Arc;

use creel_core::{Mask, Outcome};
use creel_store::{ChildSpec, Session, SpawnSpan, Store, Turn, TurnId, unless_damaged};
use creel_traces::{Span, SpanId, SpanKind};
use parking_lot::Mutex;

use super::content::Content;
use super::tracer::{TracedRequest, Tracer};

/// The `error.type` of what a stop or a time limit has cut off.
pub(super) const STOPPED: &str = "stopped";

/// If it is dropped while the turn is still open, its span is left to whoever resumes the turn.
pub(crate) struct TurnTrace {
    tracer: Arc<Tracer>,
    request: Arc<TracedRequest>,
    mask: Arc<Mask>,
    turn: TurnId,
    /// The session's uuid.
    conversation: String,
    id: SpanId,
    /// `None` once it has been sent.
    span: Mutex<Option<Span>>,
}

impl TurnTrace {
    /// `None` if the sampler leaves the request out.
    pub async fn begin(
        tracer: &Arc<Tracer>,
        store: &Store,
        mask: Arc<Mask>,
        (session, turn): (&Session, &Turn),
        is_resumed: bool,
    ) -> creel_store::Result<Option<Box<Self>>> {
        let entries = if is_resumed { store.entries_after(session.id, turn.after).await? } else { Vec::new() };
        let first_began = entries.first().map(|entry| entry.at);
        let request = tracer.request_of(store, &turn.scope, first_began.unwrap_or_else(creel_core::now)).await?;
        let Some(request) = request else { return Ok(None) };
        let spec = unless_damaged(store.note::<ChildSpec>(session.id).await)?;
        let spawn = spec.and_then(|spec| spec.span).filter(|spawn| spawn.request == request.id);
        let parent = spawn.map_or(request.root, |spawn| SpanId(spawn.id));

        let (id, agent) = (SpanId::named(&format!("{} turn {}", session.uuid, turn.id.0)), session.key.agent());
        let mut span = Span::new(format!("invoke_agent {agent}"), SpanKind::Internal, request.trace, id, Some(parent));
        if let Some(time) = first_began {
            span.set_start(time);
        }
        span.set_text("gen_ai.operation.name", "invoke_agent");
        span.set_text("gen_ai.conversation.id", &session.uuid);
        span.set_text("gen_ai.agent.name", agent.as_str());
        span.set_text("creel.session.key", mask.masked(session.key.to_string()));
        let (tracer, conversation, span) = (tracer.clone(), session.uuid.clone(), Mutex::new(Some(span)));
        Ok(Some(Box::new(Self { tracer, request, mask, turn: turn.id, conversation, id, span })))
    }

    pub fn set_model(&self, model: &str) {
        if let Some(span) = &mut *self.span.lock() {
            set_model(span, model);
        }
    }

    /// For a turn whose end is in the store.
    pub fn end(&self, outcome: &Outcome) {
        let Some(mut span) = self.span.lock().take() else { return };
        if let Some(error) = &outcome.error {
            span.fail("failed", self.content().map(|content| content.text(error)));
        }
        self.record(span);
    }

    /// A span below the turn's, of the GenAI `operation` on `subject`.
    pub(super) fn child(&self, operation: &str, subject: &str, kind: SpanKind, id: SpanId) -> Span {
        let mut span = Span::new(format!("{operation} {subject}"), kind, self.request.trace, id, Some(self.id));
        span.set_text("gen_ai.operation.name", operation);
        span.set_text("gen_ai.conversation.id", &self.conversation);
        span
    }

    pub(super) fn spawn_span(&self, id: SpanId) -> SpawnSpan {
        SpawnSpan { request: self.request.id, id: id.0 }
    }

    /// `None` unless the operator has asked for content.
    pub(super) fn content(&self) -> Option<Content<'_>> {
        self.tracer.exporter.settings.has_content.then_some(Content(&self.mask))
    }

    pub(super) fn record(&self, span: Span) {
        self.tracer.exporter.record(span);
    }
}

impl Drop for TurnTrace {
    fn drop(&mut self) {
        let (tracer, request, turn) = (self.tracer.clone(), self.request.clone(), self.turn);
        let cut_off = self.span.get_mut().take();
        self.tracer.run_errand(async move {
            if let Some(mut span) = cut_off
                && matches!(request.store.is_open(turn).await, Ok(false))
            {
                span.fail(STOPPED, None);
                tracer.exporter.record(span);
            }
            tracer.end_if_finished(&request).await;
        });
    }
}

/// The provider of `provider/id` as the conventions spell it, and the id.
pub(super) fn split_model(model: &str) -> (&str, &str) {
    match model.split_once('/').unwrap_or(("", model)) {
        ("google", id) => ("gcp.gemini", id),
        ("mistral", id) => ("mistral_ai", id),
        ("xai", id) => ("x_ai", id),
        as_written => as_written,
    }
}

pub(super) fn set_model(span: &mut Span, model: &str) {
    let (provider, id) = split_model(model);
    span.set_text("gen_ai.provider.name", provider);
    span.set_text("gen_ai.request.model", id);
}
