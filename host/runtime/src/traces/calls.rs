//! The spans of a turn's calls of models and tools.

use creel_core::{ToolCall, ToolOutput, Usage, text};
use creel_models::{Completion, Error, ErrorKind, Request, StopReason};
use creel_store::SpawnSpan;
use creel_traces::{Span, SpanId, SpanKind};

use super::turn::{STOPPED, TurnTrace, set_model, split_model};

const CALL_ID_BYTES: usize = 128;

/// If it is dropped before its end, the call counts as stopped.
pub(crate) struct CallSpan<'a> {
    turn: &'a TurnTrace,
    id: SpanId,
    /// `None` once it has been sent.
    span: Option<Span>,
}

impl<'a> CallSpan<'a> {
    /// For one attempt.
    pub fn of_model(turn: &'a TurnTrace, model: &str, request: &Request<'_>) -> Self {
        let id = SpanId::random();
        let mut span = turn.child("chat", split_model(model).1, SpanKind::Client, id);
        set_model(&mut span, model);
        if let Some(content) = turn.content() {
            span.set_text("gen_ai.system_instructions", content.instructions(request));
            span.set_text("gen_ai.input.messages", content.input(request.messages));
        }
        Self { turn, id, span: Some(span) }
    }

    /// `used` is what an attempt that failed has cost.
    pub fn end_with_reply(mut self, result: &Result<Completion, Error>, used: Usage) {
        let Some(mut span) = self.span.take() else { return };
        let usage = result.as_ref().map_or(used, |completion| completion.reply.usage);
        span.set_count("gen_ai.usage.input_tokens", usage.input);
        span.set_count("gen_ai.usage.output_tokens", usage.output);
        span.set_real("creel.usage.usd", usage.usd);
        match result {
            Ok(completion) => {
                let reason = finish_reason(completion);
                span.set_texts("gen_ai.response.finish_reasons", &[reason]);
                if let Some(content) = self.turn.content() {
                    span.set_text("gen_ai.output.messages", content.output(&completion.reply, reason));
                }
            }
            Err(error) => {
                span.fail(error_type(error.kind), self.turn.content().map(|content| content.text(&error.message)));
            }
        }
        self.turn.record(span);
    }

    /// The name of a tool that does not exist is the model's own words, and so is left out.
    pub fn of_tool(turn: &'a TurnTrace, call: &ToolCall, exists: bool) -> Self {
        let (id, name) = (SpanId::random(), if exists { call.name.as_str() } else { "(unknown)" });
        let mut span = turn.child("execute_tool", name, SpanKind::Internal, id);
        span.set_text("gen_ai.tool.name", name);
        span.set_text("gen_ai.tool.type", "function");
        span.set_text("gen_ai.tool.call.id", text::head(&call.id, CALL_ID_BYTES));
        if let Some(content) = turn.content() {
            span.set_text("gen_ai.tool.call.arguments", content.text(&call.arguments));
        }
        Self { turn, id, span: Some(span) }
    }

    /// For a subagent that this call spawns.
    pub fn as_parent(&self) -> SpawnSpan {
        self.turn.spawn_span(self.id)
    }

    /// Its result may yet have to wait for those of earlier calls.
    pub fn stop_clock(&mut self) {
        if let Some(span) = &mut self.span {
            span.stop_clock();
        }
    }

    pub fn end_with_output(mut self, output: &ToolOutput) {
        let Some(mut span) = self.span.take() else { return };
        match self.turn.content().map(|content| content.text(&output.to_text())) {
            said if output.is_error => span.fail(if output.was_refused { "refused" } else { "tool_error" }, said),
            Some(said) => span.set_text("gen_ai.tool.call.result", said),
            None => {}
        }
        self.turn.record(span);
    }
}

impl Drop for CallSpan<'_> {
    fn drop(&mut self) {
        if let Some(mut span) = self.span.take() {
            span.fail(STOPPED, None);
            self.turn.record(span);
        }
    }
}

fn finish_reason(completion: &Completion) -> &'static str {
    match completion.stop {
        StopReason::Finished if completion.reply.calls().next().is_some() => "tool_call",
        StopReason::Finished => "stop",
        StopReason::Length(_) | StopReason::WindowFull(_) => "length",
        StopReason::Refused(_) => "content_filter",
        StopReason::Other(_) => "error",
    }
}

fn error_type(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::TooLong => "too_long",
        ErrorKind::Refused => "refused",
        ErrorKind::RateLimited => "rate_limited",
        ErrorKind::BadEntry(_) | ErrorKind::NoTools => "bad_request",
        ErrorKind::Authentication => "authentication",
        ErrorKind::Quota => "quota",
        ErrorKind::UnknownModel => "unknown_model",
        ErrorKind::Unreachable | ErrorKind::WrongAddress => "unreachable",
        ErrorKind::Unavailable => "unavailable",
        ErrorKind::Silent => "timeout",
        ErrorKind::Unreadable => "unreadable",
    }
}
