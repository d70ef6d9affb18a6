//! `/metrics`, in Prometheus's text format.

use std::fmt::{Display, Write};
use std::sync::atomic::Ordering;

use axum::extract::State as Extract;
use axum::http::header;
use axum::response::IntoResponse;
use creel_admin::Gauges;

use crate::error::Result;
use crate::state::Shared;

#[derive(Default)]
struct Report(String);

impl Report {
    fn head(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP creel_{name} {help}\n# TYPE creel_{name} {kind}");
    }

    fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.head(name, help);
        let _ = writeln!(self.0, "creel_{name} {value}");
    }

    fn by<const N: usize>(&mut self, name: &str, help: &str, (label, cases): (&str, [&str; N]), values: [u64; N]) {
        self.head(name, help);
        for (case, value) in cases.into_iter().zip(values) {
            let _ = writeln!(self.0, "creel_{name}{{{label}=\"{case}\"}} {value}");
        }
    }
}

pub async fn report(Extract(state): Shared) -> Result {
    let Gauges { sessions, outbox, tools, models } = state.admin.process().gauges().await?;
    let (traffic, usage) = (&state.traffic, models.usage);
    let sessions = [sessions.queued, sessions.running, sessions.waiting];
    let mut out = Report::default();
    out.by("sessions", "Sessions with work left.", ("status", ["queued", "running", "waiting"]), sessions);
    out.by("tool_calls_total", "Tool calls.", ("outcome", ["ok", "error", "refused", "interrupted"]), tools.by_outcome);
    out.one("tool_seconds_total", "Time spent in tool calls.", tools.seconds);
    out.one("model_calls_total", "Requests to models.", models.calls);
    out.one("model_errors_total", "Requests to models that failed.", models.errors);
    out.by("tokens_total", "Tokens used.", ("direction", ["input", "output"]), [usage.input, usage.output]);
    out.one("cost_usd_total", "Cost, for models that have a price.", usage.usd);
    out.one("outbox_messages", "Chat messages that are waiting to be sent.", outbox);
    out.one("http_open_requests", "Requests and streams that are open.", traffic.open.load(Ordering::Relaxed));
    let answered = traffic.answered.each_ref().map(|count| count.load(Ordering::Relaxed));
    out.by("http_responses_total", "Responses.", ("class", ["2xx", "3xx", "4xx", "5xx"]), answered);
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], out.0).into_response())
}
