//! `/tools/invoke`.

use axum::Json;
use axum::extract::State as Extract;
use axum::http::{HeaderMap, StatusCode};
use creel_admin::Admin;
use creel_core::Content;
use creel_runtime::{Request, ToolOutput};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Failure, Result};
use crate::headers::{AGENT_HEADER, SESSION_HEADER, header};
use crate::state::Shared;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Invocation {
    tool: String,
    #[serde(default)]
    args: Map<String, Value>,
    /// Short for `args.action`.
    action: Option<String>,
    agent_id: Option<String>,
    /// Session tools act as this session; the agent's `main` unless given.
    session_key: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Invoked {
    ok: bool,
    result: ToolResult,
}

#[derive(Serialize, JsonSchema)]
struct ToolResult {
    content: Vec<Content>,
    /// The same for programs, if the tool gives it.
    details: Option<Value>,
}

pub async fn invoke(Extract(state): Shared, headers: HeaderMap, Json(call): Json<Invocation>) -> Result<Json<Invoked>> {
    let Invocation { tool, mut args, action, agent_id, session_key } = call;
    if let Some(action) = action {
        args.entry("action").or_insert(action.into());
    }
    let mut scope = Request::default();
    if let Some(agent) = agent_id.or(header(&headers, AGENT_HEADER)?) {
        scope = scope.agent(agent);
    }
    if let Some(session) = session_key.or(header(&headers, SESSION_HEADER)?) {
        scope = scope.session(session);
    }
    let ToolOutput { content, structured_content, .. } = call_tool(&state.admin, scope, &tool, args).await?;
    Ok(Json(Invoked { ok: true, result: ToolResult { content, details: structured_content } }))
}

/// A refusal is a 403, and any other failure of the tool a 422.
pub async fn call_tool(admin: &Admin, scope: Request, tool: &str, arguments: Map<String, Value>) -> Result<ToolOutput> {
    let caller = admin.caller(&scope, false).await?;
    creel_admin::preflight(caller.gate(), tool)?;
    let output = caller.call(tool, &Value::from(arguments).to_string()).await;
    if caller.has_used_programs() {
        // One thread serves all requests, and must not wait for programs to end.
        let _ = tokio::task::spawn_blocking(move || drop(caller)).await;
    }
    if !output.is_error {
        return Ok(output);
    }
    let cause = output.structured_content.as_ref().and_then(|data| data["error"].as_str());
    let status = if output.was_refused { StatusCode::FORBIDDEN } else { StatusCode::UNPROCESSABLE_ENTITY };
    Err(Failure::new(status, cause.map_or_else(|| output.to_text(), Into::into)))
}
