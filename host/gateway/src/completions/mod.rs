//! OpenAI's chat completions and Responses API, with an agent in place of the model.

mod ask;
pub mod chat;
mod follow;
pub mod responses;

use axum::Json;
use axum::extract::State as Extract;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use creel_runtime::{Response, Status, Ticket};
use serde_json::{Value, json};

use crate::error::{Failure, Result};
use crate::headers::SESSION_HEADER;
use crate::state::Shared;

/// Names what a request held, and the agent did not use.
const UNUSED_HEADER: &str = "x-creel-unused";

pub async fn models(Extract(state): Shared) -> Json<Value> {
    let config = state.admin.config();
    let ids = config.agents.iter().map(|agent| format!("creel/{}", agent.id)).chain(["openclaw".into()]);
    let models: Vec<_> =
        ids.map(|id| json!({ "id": id, "object": "model", "created": 0, "owned_by": "creel" })).collect();
    Json(json!({ "object": "list", "data": models }))
}

/// The headers that tell a client which session answers, and that its own tools go unused.
fn reply_headers(ticket: &Ticket, had_tools: bool) -> HeaderMap {
    let mut headers = HeaderMap::new();
    if let Ok(key) = HeaderValue::from_bytes(ticket.session_key().as_bytes()) {
        headers.insert(SESSION_HEADER, key);
    }
    if had_tools {
        headers.insert(UNUSED_HEADER, HeaderValue::from_static("tools"));
    }
    headers
}

/// The results of subagents that report to the user.
fn deliveries(response: &Response) -> impl Iterator<Item = &str> {
    let runs = response.subagent_results.iter().filter(|run| run.for_user);
    runs.map(|run| run.error.as_deref().unwrap_or(&run.result))
}

fn content(response: &Response) -> String {
    let texts = [response.reply.as_str()].into_iter().chain(deliveries(response));
    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// How much of an answer a request got.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Whole,
    /// Time ran out, but there is a reply.
    Partial,
}

fn answer(response: &Response) -> Result<Answer> {
    let status = match response.status {
        Status::Completed => return Ok(Answer::Whole),
        Status::Timeout if !response.reply.is_empty() => return Ok(Answer::Partial),
        Status::Timeout => StatusCode::GATEWAY_TIMEOUT,
        Status::Cancelled => StatusCode::CONFLICT,
        _ => StatusCode::BAD_GATEWAY,
    };
    let mut message = response.error.clone().unwrap_or_else(|| response.status.to_string());
    if !response.reply.is_empty() {
        message += &format!("\n\nThe reply so far:\n{}", response.reply);
    }
    Err(Failure::new(status, message))
}
