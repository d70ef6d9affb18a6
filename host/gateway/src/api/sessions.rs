//! Finding sessions, and what each is and may do.

use axum::Json;
use axum::extract::{Path, Query, State as Extract};
use creel_admin::{
    ExportedMessage, FoundMessage, ListedSession, Node, Outline, Question, Reach, SessionTraits, Verdict,
};
use creel_core::Status;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::parameters::{Key, Listing, Paging, list_query, size};
use crate::error::{Failure, Result};
use crate::state::{Shared, State};

const MAX_SEARCH_BYTES: usize = 1000;

list_query!(SessionsQuery {
    agent_id: Option<String>,
    status: Option<Status>,
    /// Last active at or after this RFC 3339 time.
    #[schemars(with = "Option<String>")]
    since: Option<Timestamp>,
    /// Last active before this RFC 3339 time.
    #[schemars(with = "Option<String>")]
    until: Option<Timestamp>,
    /// Leave subagents out.
    roots: bool,
    /// Archived sessions, in place of current ones.
    archived: bool,
});

list_query!(SearchQuery {
    /// The words that a message must all hold.
    q: String,
    agent_id: Option<String>,
    /// That of the message's session.
    status: Option<Status>,
    /// Written at or after this RFC 3339 time.
    #[schemars(with = "Option<String>")]
    since: Option<Timestamp>,
    /// Written before this RFC 3339 time.
    #[schemars(with = "Option<String>")]
    until: Option<Timestamp>,
});

fn traits(
    state: &State,
    agent: Option<String>,
    status: Option<Status>,
    times: [Option<Timestamp>; 2],
) -> Result<SessionTraits> {
    let agent = agent.map(|name| state.admin.browser().agent_id(&name)).transpose()?;
    let [since, until] = times.map(|time| time.map(|time| time.as_millisecond()));
    Ok(SessionTraits { agent, status, since, until })
}

pub async fn list(Extract(state): Shared, Query(query): Query<SessionsQuery>) -> Listing<ListedSession> {
    let SessionsQuery { agent_id, status, since, until, roots, archived, limit, cursor } = query;
    let only = traits(&state, agent_id, status, [since, until])?;
    Ok(Json(state.admin.browser().sessions(only, roots, archived, cursor.as_deref(), size(limit)?).await?))
}

pub async fn search(Extract(state): Shared, Query(query): Query<SearchQuery>) -> Listing<FoundMessage> {
    let SearchQuery { q, agent_id, status, since, until, limit, cursor } = query;
    if q.len() > MAX_SEARCH_BYTES {
        return Err(Failure::bad_request("a search may have at most 1,000 bytes"));
    }
    let only = traits(&state, agent_id, status, [since, until])?;
    Ok(Json(state.admin.browser().search(&q, only, cursor.as_deref(), size(limit)?).await?))
}

pub async fn show(Extract(state): Shared, Path(Key { key }): Path<Key>) -> Result<Json<Node>> {
    Ok(Json(state.admin.browser().node(&key).await?))
}

pub async fn tree(Extract(state): Shared, Path(Key { key }): Path<Key>, Query(paging): Query<Paging>) -> Listing<Node> {
    Ok(Json(state.admin.browser().tree(&key, paging.cursor.as_deref(), size(paging.limit)?).await?))
}

pub async fn outline(
    Extract(state): Shared,
    Path(Key { key }): Path<Key>,
    Query(paging): Query<Paging>,
) -> Result<Json<Outline>> {
    Ok(Json(state.admin.browser().outline(&key, paging.cursor.as_deref(), size(paging.limit)?).await?))
}

pub async fn messages(
    Extract(state): Shared,
    Path(Key { key }): Path<Key>,
    Query(paging): Query<Paging>,
) -> Listing<ExportedMessage> {
    Ok(Json(state.admin.browser().messages(&key, paging.cursor.as_deref(), size(paging.limit)?).await?))
}

pub async fn grants(Extract(state): Shared, Path(Key { key }): Path<Key>) -> Result<Json<Reach>> {
    Ok(Json(Reach::of(&state.admin.browser().gate(&key).await?)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Asked {
    /// `read PATH`, `write PATH`, `program NAME`, `tool NAME`, or a method and a URL.
    question: String,
}

pub async fn explain(
    Extract(state): Shared,
    Path(Key { key }): Path<Key>,
    Query(Asked { question }): Query<Asked>,
) -> Result<Json<Verdict>> {
    let how = "ask `read PATH`, `write PATH`, `program NAME`, `tool NAME` or `GET https://example.org/`";
    let (verb, subject) = question.trim().split_once(' ').ok_or_else(|| Failure::bad_request(how))?;
    let (gate, subject) = (state.admin.browser().gate(&key).await?, subject.trim());
    Ok(Json(if verb.eq_ignore_ascii_case("tool") {
        creel_admin::explain(&gate, Some(subject), None).await?
    } else {
        creel_admin::explain(&gate, None, Some(&Question::parse(verb, subject.into())?)).await?
    }))
}

#[derive(Serialize, JsonSchema)]
pub struct Stopped {
    /// How many sessions had work.
    stopped: usize,
}

pub async fn stop(Extract(state): Shared, Path(Key { key }): Path<Key>) -> Result<Json<Stopped>> {
    Ok(Json(Stopped { stopped: state.admin.sessions().stop(&key).await? }))
}

pub async fn archive(Extract(state): Shared, Path(Key { key }): Path<Key>) -> Result<Json<Node>> {
    state.admin.sessions().archive(&key).await?;
    Ok(Json(state.admin.browser().node(&key).await?))
}

pub async fn restore(Extract(state): Shared, Path(Key { key }): Path<Key>) -> Result<Json<Node>> {
    state.admin.sessions().restore(&key).await?;
    Ok(Json(state.admin.browser().node(&key).await?))
}
