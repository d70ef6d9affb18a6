//! Giving a session work, and learning what has come of it.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State as Extract};
use axum::http::HeaderMap;
use base64::Engine;
use creel_admin::{RequestInfo, SessionMessage, Upload};
use creel_runtime::{Request, Ticket};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::parameters::Key;
use crate::error::{Failure, Result};
use crate::headers::traceparent;
use crate::state::Shared;

const MAX_FILES: usize = 8;
const MAX_WAIT_SECONDS: u64 = 600;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    message: String,
    /// For this message only.
    model: Option<String>,
    /// For a week, a message with the same id to the same session stores nothing, and gets the first one's answer.
    id: Option<String>,
    /// Has the session work in its draft, until that is merged or discarded.
    #[serde(default)]
    draft: bool,
    /// Up to 8. The whole body may then have 24 MiB.
    #[serde(default)]
    files: Vec<NewFile>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewFile {
    name: String,
    /// Its content, in base64.
    data: String,
}

impl TryFrom<NewMessage> for SessionMessage {
    type Error = Failure;

    fn try_from(NewMessage { message, model, id, draft, files }: NewMessage) -> Result<Self> {
        if files.len() > MAX_FILES {
            return Err(Failure::bad_request("a message may have at most 8 pictures and files"));
        }
        let decode = |NewFile { name, data }| match base64::engine::general_purpose::STANDARD.decode(data) {
            Ok(bytes) => Ok(Upload { name, bytes }),
            Err(error) => Err(Failure::bad_request(format!("a file's data must be base64: {error}"))),
        };
        let files = files.into_iter().map(decode).collect::<Result<_>>()?;
        Ok(Self { text: message, model, id, is_draft: draft, files, traceparent: None })
    }
}

/// The message is stored, and a crash cannot lose it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    request_id: i64,
    session_key: String,
}

pub fn accepted(ticket: &Ticket) -> Json<Accepted> {
    Json(Accepted { request_id: ticket.id(), session_key: ticket.session_key().into() })
}

pub async fn send(
    Extract(state): Shared,
    Path(Key { key }): Path<Key>,
    headers: HeaderMap,
    Json(new): Json<NewMessage>,
) -> Result<Json<Accepted>> {
    let message = SessionMessage { traceparent: traceparent(&headers), ..new.try_into()? };
    Ok(accepted(&state.admin.messages().send(&key, message).await?))
}

pub async fn steer(
    Extract(state): Shared,
    Path(Key { key }): Path<Key>,
    Json(new): Json<NewMessage>,
) -> Result<Json<Accepted>> {
    match state.admin.messages().steer(&key, new.try_into()?).await? {
        Ok(ticket) => Ok(accepted(&ticket)),
        Err(at_rest) => Err(Failure::new(axum::http::StatusCode::CONFLICT, at_rest.to_string())),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    /// The id of the turn's `ending`.
    ending: i64,
}

pub async fn retry(
    Extract(state): Shared,
    Path(Key { key }): Path<Key>,
    Json(Retry { ending }): Json<Retry>,
) -> Result<Json<Accepted>> {
    Ok(accepted(&state.admin.messages().retry(&key, ending).await?))
}

pub async fn spawn(
    Extract(state): Shared,
    Path(Key { key }): Path<Key>,
    Json(arguments): Json<Map<String, Value>>,
) -> Result<Json<Value>> {
    let scope = Request::default().session(state.admin.sessions().resolve(&key).await?);
    let output = crate::invoke::call_tool(&state.admin, scope, "sessions_spawn", arguments).await?;
    Ok(Json(output.structured_content.unwrap_or_default()))
}

#[derive(Deserialize, JsonSchema)]
pub struct RequestId {
    id: i64,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Patience {
    /// Wait up to this many seconds, at most 600, for the request to settle.
    wait: u64,
}

pub async fn request(
    Extract(state): Shared,
    Path(RequestId { id }): Path<RequestId>,
    Query(Patience { wait }): Query<Patience>,
) -> Result<Json<RequestInfo>> {
    if wait > MAX_WAIT_SECONDS {
        return Err(Failure::bad_request("wait may be at most 600"));
    }
    let ticket = state.admin.requests().ticket(id).await?;
    let _ = tokio::time::timeout(Duration::from_secs(wait), state.admin.runtime().wait(&ticket)).await;
    Ok(Json(state.admin.requests().info(&ticket).await?))
}
