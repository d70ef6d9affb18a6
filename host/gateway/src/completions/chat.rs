//! `POST /v1/chat/completions`.

use axum::Json;
use axum::extract::State as Extract;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::Event as Sent;
use creel_runtime::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::ask::{Ask, ClientMessage, default_model};
use super::follow::{TextStream, follow};
use super::{Answer, answer, content, reply_headers};
use crate::error::{Failure, Result};
use crate::state::Shared;

/// Sampling parameters belong to the agent's model, and are not read.
#[derive(Deserialize, JsonSchema)]
pub struct ChatCompletionRequest {
    /// `creel/<agent>`, or `openclaw` for the default agent.
    #[serde(default = "default_model")]
    model: String,
    /// Those before the last user messages count only if the session is new.
    messages: Vec<ClientMessage>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// Requests with the same `user` share a session.
    #[serde(default)]
    user: Value,
    /// Accepted, and never called: an agent uses its own tools.
    tools: Option<Vec<Value>>,
    /// It cannot force a call.
    #[serde(default)]
    tool_choice: Value,
    /// Only `text`.
    #[serde(default)]
    response_format: Value,
    /// Only 1.
    n: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

pub async fn complete(Extract(state): Shared, headers: HeaderMap, Json(body): Json<ChatCompletionRequest>) -> Result {
    if !state.admin.config().gateway.http.endpoints.chat_completions.enabled {
        return Err(Failure::new(StatusCode::NOT_FOUND, "gateway.http.endpoints.chatCompletions.enabled is false"));
    }
    let ChatCompletionRequest { model, messages, stream, stream_options, user, tools, tool_choice, response_format, n } =
        body;
    if n.is_some_and(|n| n != 1) {
        return Err(Failure::bad_request("n must be 1"));
    }
    let format = response_format.get("type").unwrap_or(&response_format).clone();
    let request =
        Ask { model: model.clone(), messages, user, continues: None, tool_choice, format }.into_request(&headers)?;
    let (tap, events) = mpsc::unbounded_channel();
    let ticket = state.admin.requests().submit(if stream == Some(true) { request.tap(tap) } else { request }).await?;
    let headers = reply_headers(&ticket, tools.is_some_and(|tools| !tools.is_empty()));
    let mut head = json!({ "id": format!("chatcmpl-{}", ticket.id()), "object": "chat.completion", "created": creel_core::now() / 1000, "model": model });

    if stream != Some(true) {
        let response = state.admin.runtime().wait(&ticket).await?;
        let message = json!({ "role": "assistant", "content": content(&response) });
        head["choices"] = json!([{ "index": 0, "message": message, "finish_reason": finish_reason(&response)? }]);
        head["usage"] = usage(&response);
        return Ok((headers, Json(head)).into_response());
    }
    head["object"] = "chat.completion.chunk".into();
    let with_usage = stream_options.is_some_and(|options| options.include_usage == Some(true));
    let chunks = crate::events::respond(move |out| async move {
        let mut chunks = Chunks { head, out };
        chunks.send_delta(json!({ "role": "assistant", "content": "" }), None).await;
        let followed = follow(&state, &ticket, events, &mut chunks).await;
        if let Err(failure) = chunks.finish(followed, with_usage).await {
            chunks.send(json!(failure).to_string()).await;
        }
        chunks.send("[DONE]".into()).await;
    });
    Ok((headers, chunks).into_response())
}

fn finish_reason(response: &Response) -> Result<&'static str> {
    Ok(if answer(response)? == Answer::Whole { "stop" } else { "length" })
}

fn usage(Response { usage, .. }: &Response) -> Value {
    json!({ "prompt_tokens": usage.input, "completion_tokens": usage.output, "total_tokens": usage.total() })
}

struct Chunks {
    /// The fields that every chunk has.
    head: Value,
    out: mpsc::Sender<Sent>,
}

impl TextStream for Chunks {
    async fn write(&mut self, piece: String) {
        self.send_delta(json!({ "content": piece }), None).await;
    }
}

impl Chunks {
    async fn finish(&mut self, followed: Result<Response>, with_usage: bool) -> Result<()> {
        let response = followed?;
        self.send_delta(json!({}), Some(finish_reason(&response)?)).await;
        if with_usage {
            self.head["choices"] = json!([]);
            self.head["usage"] = usage(&response);
            self.send(self.head.to_string()).await;
        }
        Ok(())
    }

    async fn send_delta(&mut self, delta: Value, finish_reason: Option<&str>) {
        self.head["choices"] = json!([{ "index": 0, "delta": delta, "finish_reason": finish_reason }]);
        self.send(self.head.to_string()).await;
    }

    async fn send(&self, data: String) {
        let _ = self.out.send(Sent::default().data(data)).await;
    }
}
