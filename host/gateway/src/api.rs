//! creel's own routes.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State as Extract};
use creel_admin::{
    AuditQuery, AuditRecord, ExportedMessage, JobInfo, Node, Page, Reach, RequestInfo, SessionInfo, SessionMessage,
};
use creel_core::Needs;
use creel_runtime::{Request, Ticket};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Failure, Result};
use crate::state::Shared;

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;
const MAX_WAIT_SECONDS: u64 = 600;

type Listing<T> = Result<Json<Page<T>>>;

/// Declares the query of a list: its own filters, and the two parameters that every list has.
macro_rules! list_query {
    ($name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty,)* }) => {
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields, default)]
        pub struct $name {
            $($(#[$doc])* $field: $kind,)*
            /// From 1 to 1,000; 100 unless given.
            limit: Option<usize>,
            /// The `next` of the page before.
            cursor: Option<String>,
        }
    };
}

list_query!(Paging {});
list_query!(SessionsQuery {
    agent_id: Option<String>,
    /// Leave subagents out.
    roots: bool,
    /// Archived sessions, in place of current ones.
    archived: bool,
});
list_query!(CallsQuery {
    agent_id: Option<String>,
    session_key: Option<String>,
    plugin: Option<String>,
    /// Only calls in which something was refused.
    refused: bool,
});

fn size(limit: Option<usize>) -> Result<usize> {
    match limit.unwrap_or(DEFAULT_PAGE) {
        limit @ 1..=MAX_PAGE => Ok(limit),
        _ => Err(Failure::bad_request("limit must be from 1 to 1,000")),
    }
}

impl Paging {
    fn slice<T>(self, all: Vec<T>) -> Listing<T> {
        Ok(Json(Page::slice(all, self.cursor.as_deref(), size(self.limit)?)?))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Key {
    /// A session key, a name under the default agent, or a session id.
    pub key: String,
}

#[derive(Serialize, JsonSchema)]
pub struct AgentInfo {
    id: String,
    name: Option<String>,
    description: Option<String>,
    model: Option<String>,
    workspace: String,
}

pub async fn agents(Extract(state): Shared, Query(paging): Query<Paging>) -> Listing<AgentInfo> {
    let config = state.admin.config();
    let agents = config.agents.iter().map(|agent| AgentInfo {
        id: agent.id.to_string(),
        name: agent.name.clone(),
        description: agent.description.clone(),
        model: agent.model.as_ref().and_then(|choice| choice.0.first().cloned()),
        workspace: agent.workspace.display().to_string(),
    });
    paging.slice(agents.collect())
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PluginInfo {
    name: String,
    version: String,
    description: String,
    digest: String,
    source: String,
    tools: Vec<String>,
    /// What the operator approved. A built-in has whatever the session has.
    #[schemars(with = "Option<Value>")]
    needs: Option<Needs>,
}

pub async fn plugins(Extract(state): Shared, Query(paging): Query<Paging>) -> Listing<PluginInfo> {
    let plugins = state.admin.plugins().list().into_iter().map(|plugin| PluginInfo {
        needs: (!plugin.is_built_in()).then_some(plugin.manifest.needs),
        tools: plugin.manifest.tools.into_iter().map(|tool| tool.name).collect(),
        name: plugin.manifest.name,
        version: plugin.manifest.version,
        description: plugin.manifest.description,
        digest: plugin.digest.to_string(),
        source: plugin.source,
    });
    paging.slice(plugins.collect())
}

pub async fn jobs(Extract(state): Shared, Query(paging): Query<Paging>) -> Listing<JobInfo> {
    paging.slice(state.admin.jobs().list().await?)
}

pub async fn sessions(Extract(state): Shared, Query(query): Query<SessionsQuery>) -> Listing<SessionInfo> {
    let SessionsQuery { agent_id, roots, archived, limit, cursor } = query;
    Ok(Json(
        state.admin.browser().sessions(agent_id.as_deref(), roots, archived, cursor.as_deref(), size(limit)?).await?,
    ))
}

pub async fn session(Extract(state): Shared, Path(Key { key }): Path<Key>) -> Result<Json<Node>> {
    Ok(Json(state.admin.browser().node(&key).await?))
}

pub async fn tree(Extract(state): Shared, Path(Key { key }): Path<Key>, Query(paging): Query<Paging>) -> Listing<Node> {
    Ok(Json(state.admin.browser().tree(&key, paging.cursor.as_deref(), size(paging.limit)?).await?))
}

pub async fn grants(Extract(state): Shared, Path(Key { key }): Path<Key>) -> Result<Json<Reach>> {
    Ok(Json(state.admin.browser().reach(&key).await?))
}

pub async fn messages(
    Extract(state): Shared,
    Path(Key { key }): Path<Key>,
    Query(paging): Query<Paging>,
) -> Listing<ExportedMessage> {
    Ok(Json(state.admin.browser().messages(&key, paging.cursor.as_deref(), size(paging.limit)?).await?))
}

pub async fn audit(Extract(state): Shared, Query(asked): Query<CallsQuery>) -> Listing<AuditRecord> {
    let mut query = AuditQuery::default();
    query.agent = asked.agent_id;
    query.session = asked.session_key;
    query.plugin = asked.plugin;
    query.refused = asked.refused;
    Ok(Json(state.admin.audit().page(query, asked.cursor.as_deref(), size(asked.limit)?).await?))
}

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
}

impl From<NewMessage> for SessionMessage {
    fn from(NewMessage { message, model, id, draft }: NewMessage) -> Self {
        Self { text: message, model, id, is_draft: draft }
    }
}

/// The message is stored, and a crash cannot lose it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    request_id: i64,
    session_key: String,
}

fn accepted(ticket: &Ticket) -> Json<Accepted> {
    Json(Accepted { request_id: ticket.id(), session_key: ticket.session_key().into() })
}

pub async fn send(
    Extract(state): Shared,
    Path(Key { key }): Path<Key>,
    Json(new): Json<NewMessage>,
) -> Result<Json<Accepted>> {
    Ok(accepted(&state.admin.messages().send(&key, new.into()).await?))
}

pub async fn steer(
    Extract(state): Shared,
    Path(Key { key }): Path<Key>,
    Json(new): Json<NewMessage>,
) -> Result<Json<Accepted>> {
    match state.admin.messages().steer(&key, new.into()).await? {
        Ok(ticket) => Ok(accepted(&ticket)),
        Err(at_rest) => Err(Failure::new(axum::http::StatusCode::CONFLICT, at_rest.to_string())),
    }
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

#[derive(Serialize, JsonSchema)]
pub struct Stopped {
    /// How many sessions had work.
    stopped: usize,
}

pub async fn stop(Extract(state): Shared, Path(Key { key }): Path<Key>) -> Result<Json<Stopped>> {
    Ok(Json(Stopped { stopped: state.admin.sessions().stop(&key).await? }))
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
