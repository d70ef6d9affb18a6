//! Sessions, runs and usage, as they are shown and printed.

use creel_core::{Home, Status, Usage, rfc3339, text};
use creel_runtime::SubagentResult;
use creel_sandbox::changes::has_draft;
use creel_store::Session;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionInfo {
    pub session_key: String,
    pub session_id: String,
    pub agent_id: String,
    pub status: Status,
    pub parent: Option<String>,
    pub label: Option<String>,
    pub depth: u32,
    pub archived: bool,
    /// Whether it has a draft that is neither merged nor discarded.
    pub draft: bool,
    pub start_time: String,
    pub last_activity_time: String,
    pub token_usage: TokenUsage,
    /// Why a part of the session's own row cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
}

impl SessionInfo {
    /// Its status, and whether it is archived, has a draft or is damaged.
    pub fn status_line(&self) -> String {
        let damage = self.damage.as_ref().map(|cause| format!(", damaged: {cause}")).unwrap_or_default();
        let (archived, draft) =
            (if self.archived { ", archived" } else { "" }, if self.draft { ", draft" } else { "" });
        format!("{}{archived}{draft}{damage}", self.status)
    }

    pub(crate) fn new(session: Session, home: &Home) -> Self {
        Self {
            draft: has_draft(&home.draft(&session.uuid)),
            session_key: session.key.to_string(),
            session_id: session.uuid,
            agent_id: session.key.agent().to_string(),
            status: session.status,
            parent: session.parent.map(|(_, key)| key.to_string()),
            label: session.label,
            depth: session.depth,
            archived: session.archived,
            start_time: rfc3339(session.created_at),
            last_activity_time: rfc3339(session.active_at),
            token_usage: session.usage.into(),
            damage: session.damage,
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenUsage {
    pub input: u64,
    pub output: u64,
    pub total: u64,
    pub estimated_cost: f64,
}

impl From<Usage> for TokenUsage {
    fn from(usage: Usage) -> Self {
        Self { input: usage.input, output: usage.output, total: usage.total(), estimated_cost: usage.usd }
    }
}

/// One run of a subagent.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunInfo {
    session_key: String,
    label: Option<String>,
    task: String,
    status: Status,
    result: String,
    error: Option<String>,
    #[serde(rename = "runtime")]
    runtime_ms: u64,
    tokens: Tokens,
    estimated_cost: f64,
}

#[derive(Debug, Serialize)]
struct Tokens {
    input: u64,
    output: u64,
}

impl From<SubagentResult> for RunInfo {
    fn from(run: SubagentResult) -> Self {
        Self {
            session_key: run.session_key,
            label: run.label,
            task: run.task,
            status: run.status,
            result: run.result,
            error: run.error,
            runtime_ms: run.runtime.as_millis() as u64,
            tokens: Tokens { input: run.usage.input, output: run.usage.output },
            estimated_cost: run.usage.usd,
        }
    }
}

/// A session's label, or else the part of its key that tells it from others.
pub fn short_name(session_key: &str, label: Option<&str>) -> String {
    let short = session_key.split_once(":subagent:").map(|(_, id)| format!("subagent {}", text::head(id, 8)));
    text::one_line(&text::shorten(label.or(short.as_deref()).unwrap_or(session_key), 60)).into_owned()
}
