//! `session_status`.

use creel_core::config::Config;
use creel_core::{Millis, ToolOutput, rfc3339, text};
use creel_grants::{sessions, spawning};
use creel_store::{ChildSpec, Session, Store};
use creel_tools::Traits;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::{Result, ToolContext};
use super::definition::{REPEATABLE, SessionTool};
use super::visibility;
use crate::models::models_for;

/// Show the time, and a session's status, model and usage. model switches your own; "default" switches back.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct SessionStatus {
    session_key: Option<String>,
    model: Option<String>,
}

impl SessionTool for SessionStatus {
    const NAME: &str = "session_status";
    const TRAITS: Traits = REPEATABLE;

    async fn run(self, context: ToolContext<'_>) -> Result {
        let mut session = visibility::find_or_own(context, self.session_key.as_deref()).await?;
        if let Some(model) = self.model.filter(|model| !model.is_empty()) {
            switch_model(context, &session, model).await?;
            session = context.store.session(session.id).await?;
        }
        let shows_own_turn = session.id == context.session.id && session.model.is_none();
        let model = context.call.models.first().filter(|_| shows_own_turn).map(String::as_str);
        let now = context.services.clock.now();
        Ok(ToolOutput::text(status_card(context.config, context.store, &session, model, now).await?))
    }
}

async fn switch_model(context: ToolContext<'_>, session: &Session, model: String) -> Result<()> {
    let (access, scope) = (context.access, &context.turn.scope);
    sessions::check_model_switch(&access.chain, scope.hops, visibility::kinship(context, session).await?)?;
    let model = (model != "default").then_some(model);
    if let Some(model) = &model {
        context.services.models.check(&access.setup, model)?;
        spawning::check_provider(context.config, context.call.models.iter().chain(&scope.model), model)?;
        spawning::check_model(context.own_agent()?, model)?;
    }
    Ok(context.store.set_model(session.reference(), model).await?)
}

/// The lines that tell how a session stands. `model` goes before what the session or its agent names.
pub async fn status_card(
    config: &Config,
    store: &Store,
    session: &Session,
    model: Option<&str>,
    now: Millis,
) -> creel_store::Result<String> {
    let spec = store.note::<ChildSpec>(session.id).await?;
    let models = models_for(config, session, spec.as_ref(), model).unwrap_or_default();
    let mut lines =
        vec![format!("Time: {}", rfc3339(now / 1000 * 1000)), format!("Session: {} ({})", session.key, session.status)];
    if let Some(run) = store.last_run(session.id).await? {
        lines.push(format!("Task: {}", text::one_line(&text::shorten(&run.task, 200))));
    }
    let (usage, children) = (session.usage, store.live_run_count(session.id).await?);
    lines.extend([
        format!("Model: {}", models.first().map_or("none", String::as_str)),
        format!("Tokens: {} in, {} out; cost ${:.4}", usage.input, usage.output, usage.usd),
        format!("Live subagents: {children}"),
    ]);
    Ok(lines.join("\n"))
}
