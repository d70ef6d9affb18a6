//! `subagents` and `sessions_yield`: a parent's hold on its own children.

use creel_core::{Message, Sender, Status, ToolOutput, text};
use creel_store::{Run, RunId, SessionId, Store};
use creel_tools::Traits;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{AfterCalls, Result, ToolContext, failed};
use super::changes::Paths;
use super::children::{RECENT_RUNS, find_child};
use super::definition::{REPEATABLE, SessionTool};
use super::{drafts, send};

const DEFAULT_WAIT_SECONDS: u32 = 300;
/// The target that means every live child.
const ALL: &str = "all";

/// Manage your subagents. wait returns when they end; steer redirects a running one; close ends a session-mode one.
/// diff, merge and discard act on its draft, or on paths in it.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Subagents {
    action: Option<Action>,
    /// A label, run id, key, or all.
    target: Option<String>,
    message: Option<String>,
    until: Option<Until>,
    timeout_seconds: Option<u32>,
    #[serde(default)]
    paths: Paths,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Wait,
    Kill,
    Steer,
    Close,
    Diff,
    Merge,
    Discard,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Until {
    All,
    Any,
}

impl SessionTool for Subagents {
    const NAME: &str = "subagents";
    const TRAITS: Traits = REPEATABLE;

    async fn run(self, context: ToolContext<'_>) -> Result {
        let target = self.target.as_deref().filter(|target| !target.is_empty());
        let named = target.ok_or_else(|| failed("give target: a label, run id or session key"));
        match self.action.unwrap_or(Action::List) {
            Action::List => Ok(ToolOutput::json(listing(context.store, context.session.id).await?)),
            Action::Wait => {
                let seconds = self.timeout_seconds.unwrap_or(DEFAULT_WAIT_SECONDS);
                wait(context, target.unwrap_or(ALL), self.until.unwrap_or(Until::All), seconds).await
            }
            Action::Kill => kill(context, named?).await,
            Action::Close => close(context, named?).await,
            Action::Diff => drafts::diff(context, named?, &self.paths).await,
            Action::Merge => drafts::merge(context, named?, &self.paths).await,
            Action::Discard => drafts::discard(context, named?, &self.paths).await,
            Action::Steer => {
                let text = self.message.unwrap_or_default();
                send::check_message(&text)?;
                steer(context, named?, text).await
            }
        }
    }
}

/// End your turn now. Your subagents' results will start the next one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Yield {
    #[schemars(skip)]
    message: Option<String>,
}

impl SessionTool for Yield {
    const NAME: &str = "sessions_yield";
    const TRAITS: Traits = REPEATABLE;

    async fn run(self, context: ToolContext<'_>) -> Result {
        context.set_after_calls(AfterCalls::EndTurn);
        Ok(ToolOutput::json(json!({ "status": "yielded", "message": self.message })))
    }
}

/// The one run that `target` names, or `None` for all.
async fn select(context: ToolContext<'_>, target: &str) -> Result<Option<RunId>> {
    if target == ALL {
        return Ok(None);
    }
    Ok(Some(find_child(context.store, context.session.id, target).await?.id))
}

/// Only the commit knows which children were still live, so the result follows it. Killing again does no harm.
async fn kill(context: ToolContext<'_>, target: &str) -> Result {
    let killed = context.store.kill_children(context.turn, select(context, target).await?).await?;
    context.services.scratch.end_stopped_programs().await;
    let labels: Vec<_> = killed.iter().map(Run::name).collect();
    Ok(ToolOutput::json(json!({ "status": "ok", "killed": killed.len(), "labels": labels })))
}

async fn close(context: ToolContext<'_>, target: &str) -> Result {
    let run = find_child(context.store, context.session.id, target).await?;
    let closed = json!({ "status": "ok", "closed": run.name() });
    context.store.close_child(run.session, context.result(&closed)).await?;
    context.services.scratch.end_stopped_programs().await;
    context.committed(closed)
}

async fn steer(context: ToolContext<'_>, target: &str, text: String) -> Result {
    let store = context.store;
    let has_ended =
        |status| failed(format!("it is {status}, so there is nothing to steer; sessions_send starts a new run"));
    let child = store.session(find_child(store, context.session.id, target).await?.session).await?;
    if !child.status.is_live() {
        return Err(has_ended(child.status));
    }
    let scope = send::scope_for(context, &child).await?;
    let message = Message::from(Sender::Session(context.session.key.clone()), text);
    let accepted = json!({ "status": "accepted", "sessionKey": child.key });
    store.steer(child.id, scope, message, context.result(&accepted)).await?.map_err(has_ended)?;
    context.committed(accepted)
}

async fn wait(context: ToolContext<'_>, target: &str, until: Until, seconds: u32) -> Result {
    let (store, parent) = (context.store, context.session.id);
    let only = select(context, target).await?;
    let live_at_first = store.live_run_count(parent).await?;
    let is_done = || async {
        if let Some(id) = only {
            return Ok(store.run(id).await?.is_none_or(|run| run.ended));
        }
        // No run of this session can start while it waits, so a count is enough.
        let live = store.live_run_count(parent).await?;
        Ok(live == 0 || (until == Until::Any && (live < live_at_first || store.has_announce(parent).await?)))
    };
    store.pause_for_children(context.turn).await?;
    context.wait(seconds, is_done).await?;
    context.set_after_calls(AfterCalls::TakeAnnounces);
    let status = if is_done().await? { "ok" } else { "timeout" };
    let mut result = listing(store, parent).await?;
    result["status"] = status.into();
    result["note"] = "The results of those that ended come as messages.".into();
    Ok(ToolOutput::json(result))
}

async fn listing(store: &Store, parent: SessionId) -> Result<Value> {
    let runs = store.runs_of(parent).await?;
    let mut too_old = runs.iter().filter(|run| run.ended).count().saturating_sub(RECENT_RUNS);
    let (mut active, mut recent) = (Vec::new(), Vec::new());
    for (position, run) in runs.iter().enumerate() {
        if run.ended && too_old > 0 {
            too_old -= 1;
            continue;
        }
        let report = &run.report;
        let stays = report.status == Status::Completed && store.session(run.session).await?.status == Status::Idle;
        let row = json!({
            "index": position + 1, "runId": report.run_id, "sessionKey": report.session_key, "label": report.label,
            "task": text::shorten(&run.task, 200), "status": if stays { Status::Idle } else { report.status },
            "runtimeMs": report.runtime_ms, "totalTokens": report.usage.total(),
        });
        if run.ended { recent.push(row) } else { active.push(row) }
    }
    Ok(json!({ "status": "ok", "total": runs.len(), "active": active, "recent": recent }))
}
