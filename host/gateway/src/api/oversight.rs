//! The gateway as a whole: agents, plugins, jobs, the audit log and cost.

use axum::Json;
use axum::extract::{Path, Query, State as Extract};
use creel_admin::{AuditQuery, CallOutcome, Days, JobInfo, JobRunInfo, ListedCall, PluginInfo, UsageReport};
use jiff::Timestamp;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::messages::{Accepted, accepted};
use super::parameters::{Listing, Paging, list_query, size};
use crate::error::Result;
use crate::state::Shared;

const DEFAULT_DAYS: u16 = 30;

#[derive(Serialize, JsonSchema)]
pub struct AgentInfo {
    id: String,
    name: Option<String>,
    description: Option<String>,
    model: Option<String>,
    workspace: String,
    /// Whether it gets the messages that name no agent.
    default: bool,
}

pub async fn agents(Extract(state): Shared, Query(paging): Query<Paging>) -> Listing<AgentInfo> {
    let config = state.admin.config();
    let agents = config.agents.iter().map(|agent| AgentInfo {
        id: agent.id.to_string(),
        name: agent.name.clone(),
        description: agent.description.clone(),
        model: agent.model.as_ref().and_then(|choice| choice.0.first().cloned()),
        workspace: agent.workspace.display().to_string(),
        default: agent.id == config.default_agent().id,
    });
    paging.slice(agents.collect())
}

pub async fn plugins(Extract(state): Shared, Query(paging): Query<Paging>) -> Listing<PluginInfo> {
    paging.slice(state.admin.plugins().report().await?)
}

pub async fn jobs(Extract(state): Shared, Query(paging): Query<Paging>) -> Listing<JobInfo> {
    paging.slice(state.admin.jobs().list().await?)
}

#[derive(Deserialize, JsonSchema)]
pub struct JobName {
    agent: String,
    name: String,
}

pub async fn job_runs(
    Extract(state): Shared,
    Path(JobName { agent, name }): Path<JobName>,
    Query(paging): Query<Paging>,
) -> Listing<JobRunInfo> {
    Ok(Json(state.admin.jobs().runs(&agent, &name, paging.cursor.as_deref(), size(paging.limit)?).await?))
}

pub async fn run_job(Extract(state): Shared, Path(JobName { agent, name }): Path<JobName>) -> Result<Json<Accepted>> {
    Ok(accepted(&state.admin.jobs().run(Some(&agent), &name).await?))
}

list_query!(CallsQuery {
    agent_id: Option<String>,
    session_key: Option<String>,
    plugin: Option<String>,
    tool: Option<String>,
    outcome: Option<CallOutcome>,
    /// Only calls in which something was refused.
    refused: bool,
    /// Ended at or after this RFC 3339 time.
    #[schemars(with = "Option<String>")]
    since: Option<Timestamp>,
    /// Ended before this RFC 3339 time.
    #[schemars(with = "Option<String>")]
    until: Option<Timestamp>,
});

pub async fn audit(Extract(state): Shared, Query(asked): Query<CallsQuery>) -> Listing<ListedCall> {
    let mut query = AuditQuery::default();
    query.agent = asked.agent_id;
    query.session = asked.session_key;
    query.plugin = asked.plugin;
    query.tool = asked.tool;
    query.outcome = asked.outcome;
    query.refused = asked.refused;
    query.since = asked.since.map(|time| time.as_millisecond());
    query.until = asked.until.map(|time| time.as_millisecond() - 1);
    Ok(Json(state.admin.audit().page(query, asked.cursor.as_deref(), size(asked.limit)?).await?))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Period {
    /// From 1 to 3,660; 30 unless given.
    days: Option<u16>,
    /// The last of them, such as `2026-03-01`; today unless given.
    #[schemars(with = "Option<String>")]
    last: Option<Date>,
}

pub async fn usage(Extract(state): Shared, Query(Period { days, last }): Query<Period>) -> Result<Json<UsageReport>> {
    Ok(Json(state.admin.usage(Days { count: days.unwrap_or(DEFAULT_DAYS), last }).await?))
}
