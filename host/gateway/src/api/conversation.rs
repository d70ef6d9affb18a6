//! A session as a chat application shows it.

use axum::Json;
use axum::extract::{Path, Query, State as Extract};
use creel_admin::{CallDetail, Conversation, EntryId, Window};
use creel_core::Content;
use schemars::JsonSchema;
use serde::Deserialize;

use super::parameters::{Key, size};
use crate::error::{Failure, Result};
use crate::state::Shared;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Part {
    /// The steps before the message with this id. With neither this nor `from`, the latest steps.
    before: Option<i64>,
    /// The step that holds the message with this id, and those after it.
    from: Option<i64>,
    /// From 1 to 1,000; 100 unless given.
    limit: Option<usize>,
}

pub async fn show(
    Extract(state): Shared,
    Path(Key { key }): Path<Key>,
    Query(Part { before, from, limit }): Query<Part>,
) -> Result<Json<Conversation>> {
    let window = match (before, from) {
        (None, None) => Window::Latest,
        (Some(id), None) => Window::Before(EntryId(id)),
        (None, Some(id)) => Window::From(EntryId(id)),
        (Some(_), Some(_)) => return Err(Failure::bad_request("give before or from, but not both")),
    };
    Ok(Json(state.admin.browser().conversation(&key, window, size(limit)?).await?))
}

#[derive(Deserialize, JsonSchema)]
pub struct MessagePath {
    key: String,
    /// The message's id.
    id: i64,
}

pub async fn pictures(
    Extract(state): Shared,
    Path(MessagePath { key, id }): Path<MessagePath>,
) -> Result<Json<Vec<Content>>> {
    Ok(Json(state.admin.browser().pictures(&key, id).await?))
}

#[derive(Deserialize, JsonSchema)]
pub struct CallPath {
    key: String,
    /// The id of the reply that asked for the call.
    id: i64,
    /// The call's position in that reply, from 0.
    position: usize,
}

pub async fn call(
    Extract(state): Shared,
    Path(CallPath { key, id, position }): Path<CallPath>,
) -> Result<Json<CallDetail>> {
    Ok(Json(state.admin.browser().call(&key, id, position).await?))
}
