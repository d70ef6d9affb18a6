//! `POST /v1/responses`. A response holds one message, with all that the agent said.

use axum::Json;
use axum::extract::State as Extract;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::Event as Sent;
use creel_admin::Admin;
use creel_runtime::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::ask::{Ask, Body, ClientMessage, Role, default_model};
use super::follow::{TextStream, follow};
use super::{Answer, answer, content, reply_headers};
use crate::error::{Failure, Result};
use crate::state::Shared;

const ID_PREFIX: &str = "resp_";

/// Sampling and reasoning parameters belong to the agent's model, and are not read.
#[derive(Deserialize, JsonSchema)]
pub struct ResponseRequest {
    /// `creel/<agent>`, or `openclaw` for the default agent.
    #[serde(default = "default_model")]
    model: String,
    /// Items before the last user messages count only if the session is new.
    input: Input,
    instructions: Option<String>,
    /// The session of that response goes on.
    previous_response_id: Option<String>,
    stream: Option<bool>,
    /// Requests with the same `user` share a session.
    #[serde(default)]
    user: Value,
    /// Accepted, and never called: an agent uses its own tools.
    tools: Option<Vec<Value>>,
    /// It cannot force a call.
    #[serde(default)]
    tool_choice: Value,
    /// Its `format` can only be `text`.
    #[serde(default)]
    text: Value,
    /// Refused.
    background: Option<bool>,
    /// Refused.
    conversation: Option<Value>,
    /// Refused.
    prompt: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "input must be a string, or a list of items")]
enum Input {
    Text(String),
    Items(Vec<Item>),
}

#[derive(Deserialize, JsonSchema)]
struct Item {
    /// `message`, unless given.
    r#type: Option<String>,
    role: Option<Role>,
    /// Reasoning has content of its own kind.
    content: Option<Body>,
    /// A tool's result.
    #[serde(default)]
    output: Value,
}

impl Item {
    /// `None` for another model's calls and reasoning, which mean nothing to the agent.
    fn into_message(self) -> Result<Option<ClientMessage>> {
        match (self.r#type.as_deref().unwrap_or("message"), self.role) {
            ("message", Some(role)) => Ok(Some(ClientMessage { role, content: self.content })),
            ("message", None) => Err(Failure::bad_request("a message in `input` needs a role")),
            ("item_reference", _) => {
                Err(Failure::bad_request("items are not stored by id; send them whole, or use previous_response_id"))
            }
            (kind, _) if kind.ends_with("_output") => {
                let content = Body::deserialize(&self.output).unwrap_or_else(|_| Body::Text(self.output.to_string()));
                Ok(Some(ClientMessage { role: Role::Tool, content: Some(content) }))
            }
            _ => Ok(None),
        }
    }
}

impl ResponseRequest {
    async fn into_ask(self, admin: &Admin) -> Result<Ask> {
        if self.background == Some(true) || self.conversation.is_some() || self.prompt.is_some() {
            let advice = "`background`, `conversation` and `prompt` are not served; to go on with a session, use previous_response_id";
            return Err(Failure::bad_request(advice));
        }
        let message = |role, text| ClientMessage { role, content: Some(Body::Text(text)) };
        let mut messages: Vec<_> = self.instructions.map(|text| message(Role::System, text)).into_iter().collect();
        match self.input {
            Input::Text(text) => messages.push(message(Role::User, text)),
            Input::Items(items) => {
                for item in items {
                    messages.extend(item.into_message()?);
                }
            }
        }
        let continues = match &self.previous_response_id {
            Some(id) => Some(session_of(admin, id).await?),
            None => None,
        };
        let format = self.text["format"]["type"].clone();
        Ok(Ask { model: self.model, messages, user: self.user, continues, tool_choice: self.tool_choice, format })
    }
}

/// The key of the session that gave a response.
async fn session_of(admin: &Admin, response_id: &str) -> Result<String> {
    let id = response_id.strip_prefix(ID_PREFIX).and_then(|id| id.parse().ok());
    let id = id.ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, "previous_response_id is no id that creel gave"))?;
    Ok(admin.requests().session_to_continue(id).await?)
}

pub async fn respond(Extract(state): Shared, headers: HeaderMap, Json(body): Json<ResponseRequest>) -> Result {
    if !state.admin.config().gateway.http.endpoints.serves_responses() {
        return Err(Failure::new(StatusCode::NOT_FOUND, "gateway.http.endpoints.responses.enabled is false"));
    }
    let (is_streamed, had_tools) =
        (body.stream == Some(true), body.tools.as_ref().is_some_and(|tools| !tools.is_empty()));
    let mut head = json!({
        "object": "response", "created_at": creel_core::now() / 1000, "status": "in_progress", "model": body.model,
        "output": [], "error": null, "incomplete_details": null, "previous_response_id": body.previous_response_id,
        "tools": [], "tool_choice": "none", "parallel_tool_calls": false,
    });
    let request = body.into_ask(&state.admin).await?.into_request(&headers)?;
    let (tap, events) = mpsc::unbounded_channel();
    let ticket = state.admin.requests().submit(if is_streamed { request.tap(tap) } else { request }).await?;
    let headers = reply_headers(&ticket, had_tools);
    head["id"] = format!("{ID_PREFIX}{}", ticket.id()).into();
    let mut output = Output { response: head, message_id: format!("msg_{}", ticket.id()), text: String::new() };

    if !is_streamed {
        let response = state.admin.runtime().wait(&ticket).await?;
        output.text = content(&response);
        output.finish(&response)?;
        return Ok((headers, Json(output.response)).into_response());
    }
    let stream = crate::events::respond(move |out| async move {
        let mut stream = Events { output, out, sequence_number: 0 };
        stream.begin().await;
        let followed = follow(&state, &ticket, events, &mut stream).await;
        stream.end(followed).await;
    });
    Ok((headers, stream).into_response())
}

/// The response as it is being written.
struct Output {
    response: Value,
    message_id: String,
    text: String,
}

impl Output {
    fn part(&self) -> Value {
        json!({ "type": "output_text", "text": self.text, "annotations": [] })
    }

    fn message(&self, status: &str, content: Vec<Value>) -> Value {
        json!({ "type": "message", "id": self.message_id, "role": "assistant", "status": status, "content": content })
    }

    fn finish(&mut self, response: &Response) -> Result<()> {
        let usage = response.usage;
        self.response["usage"] = json!({
            "input_tokens": usage.input, "output_tokens": usage.output, "total_tokens": usage.total(),
            // creel keeps only the totals, but clients require these.
            "input_tokens_details": { "cached_tokens": 0, "cache_write_tokens": 0 },
            "output_tokens_details": { "reasoning_tokens": 0 },
        });
        let status = if answer(response)? == Answer::Whole { "completed" } else { "incomplete" };
        self.response["status"] = status.into();
        self.response["output"] = json!([self.message(status, vec![self.part()])]);
        Ok(())
    }

    fn fail(&mut self, failure: &Failure) {
        self.response["status"] = "failed".into();
        self.response["error"] = json!({ "code": "server_error", "message": failure.message() });
        self.response["output"] = json!([self.message("incomplete", vec![self.part()])]);
    }
}

struct Events {
    output: Output,
    out: mpsc::Sender<Sent>,
    sequence_number: u64,
}

impl TextStream for Events {
    async fn write(&mut self, piece: String) {
        self.output.text += &piece;
        self.send_for_part("output_text.delta", json!({ "delta": piece, "logprobs": [] })).await;
    }
}

impl Events {
    async fn begin(&mut self) {
        for kind in ["created", "in_progress"] {
            self.send(kind, json!({ "response": self.output.response })).await;
        }
        let item = self.output.message("in_progress", Vec::new());
        self.send("output_item.added", json!({ "output_index": 0, "item": item })).await;
        self.send_for_part("content_part.added", json!({ "part": self.output.part() })).await;
    }

    async fn end(&mut self, followed: Result<Response>) {
        if let Err(failure) = followed.and_then(|response| self.output.finish(&response)) {
            self.output.fail(&failure);
        }
        let response = self.output.response.take();
        self.send_for_part("output_text.done", json!({ "text": self.output.text, "logprobs": [] })).await;
        self.send_for_part("content_part.done", json!({ "part": self.output.part() })).await;
        self.send("output_item.done", json!({ "output_index": 0, "item": response["output"][0] })).await;
        // The last event is named for the status.
        self.send(response["status"].as_str().unwrap_or("failed"), json!({ "response": response })).await;
    }

    async fn send_for_part(&mut self, kind: &str, mut event: Value) {
        event["item_id"] = self.output.message_id.as_str().into();
        event["output_index"] = 0.into();
        event["content_index"] = 0.into();
        self.send(kind, event).await;
    }

    async fn send(&mut self, kind: &str, mut event: Value) {
        let kind = format!("response.{kind}");
        event["type"] = kind.as_str().into();
        event["sequence_number"] = self.sequence_number.into();
        self.sequence_number += 1;
        let _ = self.out.send(Sent::default().event(kind).data(event.to_string())).await;
    }
}
