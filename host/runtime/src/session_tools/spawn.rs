//! `sessions_spawn`.

use std::hash::{DefaultHasher, Hash, Hasher};

use creel_core::config::{Agent, Config};
use creel_core::path::GuestPath;
use creel_core::rules::NetRule;
use creel_core::{Chat, Millis, SessionKey, ToolOutput, text};
use creel_grants::budget::Ceiling;
use creel_grants::spawning::{self, ChildLimit};
use creel_grants::{Authority, Chain, Claim, FileOp, Permit, Step};
use creel_sandbox::fs::{Files, trail, trail_for};
use creel_store::{AcpSpec, ChildSpec, NewChild, NotSpawned, SessionRef};
use creel_tools::Traits;
use serde_json::{Value, json};

use super::call::{Result, ToolContext, ToolError, failed};
use super::children::find_child;
use super::definition::{REPEATABLE, SessionTool};
use super::spawn_arguments::{Cleanup, Mode, Spawn, Workspace};
use super::spawn_files;
use crate::acp;
use crate::skills::Skills;

const THREAD_GREETING: &str = "A subagent works in this thread. What you write here goes to it.";
/// The arguments that decide a child's work, as opposed to its name and limits.
const WORK_ARGUMENTS: [&str; 14] = [
    "task",
    "agentId",
    "model",
    "attachments",
    "tools",
    "grants",
    "workspace",
    "after",
    "skills",
    "announce",
    "runtime",
    "acpAgentId",
    "cwd",
    "env",
];

impl SessionTool for Spawn {
    const NAME: &str = "sessions_spawn";
    const TRAITS: Traits = Traits { program_parameters: &["/properties/grants/properties/programs"], ..REPEATABLE };

    fn unused_parameters(config: &Config) -> Vec<&'static str> {
        let mut unused = Vec::new();
        if config.acp.allowed_agents.is_empty() {
            unused.extend(["/properties/runtime", "/properties/acpAgentId", "/properties/cwd", "/properties/env"]);
        }
        if config.agents.len() == 1 {
            unused.push("/properties/agentId");
        }
        if config.channels.0.is_empty() {
            unused.push("/properties/thread");
        }
        unused
    }

    async fn run(self, context: ToolContext<'_>) -> Result {
        let ToolContext { store, config, services, .. } = context;
        let mut asked = self.checked()?;
        let agent = match &asked.agent_id {
            Some(id) => context.agent(id)?,
            None => context.own_agent()?,
        };
        spawning::check_delegation(config, &context.access.chain, &agent.id)?;
        let thread = if asked.thread == Some(true) { Some(chat_for_thread(context)?) } else { None };
        let session = SessionRef {
            key: SessionKey::subagent(&agent.id, services.ids.uuid()),
            uuid: services.ids.uuid().to_string(),
        };
        let (mut chain, before_limits) = chain_for(context, agent, &mut asked, &session.uuid)?;
        let (models, acp) = brain_for(context, agent, &chain, &mut asked)?;
        let claims = claims_for(context, &chain, &asked.claims)?;
        check_skills(&before_limits, agent, asked.skills.as_deref().unwrap_or_default())?;
        let (attached, attachments) = spawn_files::write(&before_limits, &session.uuid, &asked.attachments)?;
        if let Some(folder) = attached.host_folder() {
            chain.steps.push(Step::Opened { path: folder.into(), writable: false });
        }
        let mut after = Vec::new();
        for name in &asked.after {
            after.push(find_child(store, context.session.id, name).await?.id);
        }

        let own_spec = store.note::<ChildSpec>(context.session.id).await?;
        let own_thinking = own_spec.map_or(config.defaults.thinking_default, |own| own.thinking);
        let timeout_seconds = asked.run_timeout_seconds.unwrap_or(config.defaults.subagents.run_timeout_seconds);
        let spec = ChildSpec {
            chain,
            budgets: Vec::new(),
            models,
            thinking: asked.thinking.or(agent.subagents.thinking).or(own_thinking),
            skills: asked.skills,
            attachments,
            timeout: (timeout_seconds > 0).then_some(Millis::from(timeout_seconds) * 1000),
            stays: asked.mode.map_or(thread.is_some(), |mode| mode == Mode::Session),
            archive_when_done: asked.cleanup == Some(Cleanup::Delete),
            announce: asked.announce.unwrap_or_default(),
            acp,
            span: context.call.span,
        };
        let child = NewChild {
            session,
            run_id: services.ids.uuid().to_string(),
            label: asked.label,
            task: asked.task,
            spec,
            ceiling: asked.budget.map(Ceiling::for_subtree),
            agent_ceiling: Ceiling::for_request(agent.budget),
            claims,
            after,
            asked_in: context.call.reply,
            work_hash: work_hash(context),
            limit: ChildLimit::of(config),
            thread: thread.map(|chat| (chat, THREAD_GREETING.into())),
        };
        let result = accepted(&child.session.key, &child.run_id);
        let spawning = store.spawn(child, context.result(&result));
        match attached.keep_if(spawning, |spawned| matches!(spawned, Ok(Ok(())))).await? {
            Ok(()) => context.committed(result),
            Err(obstacle) => explain(obstacle, &asked.after, &asked.claims),
        }
    }
}

fn accepted(child: &SessionKey, run_id: &str) -> Value {
    json!({ "status": "accepted", "childSessionKey": child, "runId": run_id })
}

/// `after` and `claims` are as the caller spelt them.
fn explain(obstacle: NotSpawned, after: &[String], claims: &[String]) -> Result {
    match obstacle {
        NotSpawned::Duplicate(run) => {
            let mut result = accepted(&run.report.session_key, &run.report.run_id);
            result["note"] =
                "This task is running already, so no second subagent was started. Its result will come.".into();
            Ok(ToolOutput::json(result))
        }
        NotSpawned::PriorFailed(position, status) => {
            Err(failed(format!("after: {} ended as {status}, so this subagent could never start", after[position])))
        }
        NotSpawned::Refused(refusal) => Err(ToolError::Refused(refusal)),
        NotSpawned::Claimed(position, holder) => {
            Err(Claim::conflict(&claims[position], &holder.report.session_key, holder.report.label.as_deref()).into())
        }
    }
}

fn work_hash(context: ToolContext<'_>) -> i64 {
    let mut hasher = DefaultHasher::new();
    (WORK_ARGUMENTS.map(|name| &context.arguments[name]), json!(context.access.chain)).hash(&mut hasher);
    hasher.finish().cast_signed()
}

fn chat_for_thread(context: ToolContext<'_>) -> Result<Chat> {
    match &context.turn.scope.chat {
        Some(chat) if chat.has_threads && context.access.chain.depth() == 0 => Ok(chat.clone()),
        _ => Err(failed(
            "thread needs a chat channel that has threads, and this session has none; for follow-ups, use mode \"session\"",
        )),
    }
}

/// The child's chain, and its authority before the spawn's own limits, under which the spawn's paths are read.
fn chain_for(context: ToolContext<'_>, agent: &Agent, asked: &mut Spawn, uuid: &str) -> Result<(Chain, Authority)> {
    let access = context.access;
    let mut chain = access.chain.child(&agent.id);
    let home = &context.config.home;
    match asked.workspace {
        Some(Workspace::Isolated) => chain.isolate(access.authority.workspace(), &home.scratch(uuid)),
        Some(Workspace::Draft) => chain.enter_draft(home.draft(uuid))?,
        Some(Workspace::Shared) | None => {}
    }
    let before_limits = access.setup.authority(&chain)?;
    if let Some(limits) = asked.take_limits() {
        if !chain.drafts.is_empty() {
            check_same_links(&before_limits, limits.read.iter().chain(&limits.write).flatten())?;
        }
        let step = before_limits.spawn_step(limits);
        // The store keeps a chain as JSON.
        if step.read.iter().chain(&step.write).flatten().any(|path| path.to_str().is_none()) {
            return Err(failed("a granted path leads to a name that is not UTF-8"));
        }
        chain.steps.push(Step::Narrow(Box::new(step)));
    }
    Ok((chain, before_limits))
}

/// A spawn's paths are bound as the disk has them, so in a draft they must lead to the same places.
fn check_same_links<'a>(authority: &Authority, mut paths: impl Iterator<Item = &'a GuestPath>) -> Result<()> {
    let permit = authority.host_permit();
    let leads_elsewhere = |path: &&GuestPath| {
        permit.mounts().locate(path).is_some_and(|(_, host)| trail_for(&permit, &host).real != trail(&host).real)
    };
    match paths.find(leads_elsewhere) {
        Some(path) => Err(failed(format!("the draft has changed a link on the way to {path}; grant another path"))),
        None => Ok(()),
    }
}

/// The child's model and its fallbacks, and its outside agent if it has one.
fn brain_for(
    context: ToolContext<'_>,
    agent: &Agent,
    chain: &Chain,
    asked: &mut Spawn,
) -> Result<(Vec<String>, Option<AcpSpec>)> {
    let setup = &context.access.setup;
    if asked.is_for_outside_agent() {
        let env = std::mem::take(&mut asked.env);
        let wanted = acp::Wanted { agent: asked.acp_agent_id.take(), cwd: asked.cwd.take(), env };
        let spec = acp::for_spawn(context.config, chain, &setup.authority(chain)?, wanted)?;
        return Ok((vec![format!("acp/{}", spec.agent)], Some(spec)));
    }
    let models = models_for(context, agent, asked.model.take())?;
    let first = models.first().ok_or_else(|| failed("no model is chosen: pass model, or set agents.defaults.model"))?;
    // Its turn would fail for the same reason, but then nobody could put it right.
    context.services.models.bind(setup, chain, first)?;
    Ok((models, None))
}

/// The first of: the spawn's, the `subagents.model` of the child's agent, that of the caller's, the caller's own models.
fn models_for(context: ToolContext<'_>, agent: &Agent, asked: Option<String>) -> Result<Vec<String>> {
    let (own_agent, own_models) = (context.own_agent()?, &context.call.models);
    let Some(model) = asked else {
        let configured = agent.subagents.model.as_ref().or(own_agent.subagents.model.as_ref());
        return Ok(configured.map_or(own_models, |choice| &choice.0).clone());
    };
    if own_models.first() == Some(&model) {
        return Ok(own_models.clone());
    }
    context.services.models.check(&context.access.setup, &model)?;
    spawning::check_provider(context.config, own_models.iter().chain(&context.turn.scope.model), &model)?;
    spawning::check_model(own_agent, &model)?;
    spawning::check_model(agent, &model)?;
    Ok(vec![model])
}

fn claims_for(context: ToolContext<'_>, chain: &Chain, asked: &[String]) -> Result<Vec<(Claim, bool)>> {
    if asked.is_empty() {
        return Ok(Vec::new());
    }
    let permit = context.access.setup.authority(chain)?.file_tools_permit();
    asked.iter().map(|text| claim(&permit, text)).collect()
}

/// The claim, and whether other trees must respect it. They must only if the child may change what it claims. Otherwise
/// an agent that can only read could lock writers out.
fn claim(permit: &Permit, text: &str) -> Result<(Claim, bool)> {
    if text.contains("://") {
        let rule: NetRule = text.parse().map_err(failed)?;
        let sample = rule.url().replace('*', "x").parse();
        return Ok((Claim::Url(rule), sample.is_ok_and(|url| permit.check_request("POST", &url).is_ok())));
    }
    let unusable =
        || failed(format!("the claim {text:?} is neither a file or folder inside the mounts nor a URL rule"));
    let path = GuestPath::new(text.trim_end_matches("/**").trim_end_matches("/*"));
    let (_, host) = permit.mounts().locate(&path).ok_or_else(unusable)?;
    let real = trail_for(permit, &host).real;
    if path.to_string().contains('*') || real.to_str().is_none() {
        return Err(unusable());
    }
    let mount = permit.mounts().holding(&real).ok_or_else(unusable)?;
    let is_writable = permit.check_file(FileOp::Write, mount, &real, &path).is_ok();
    Ok((Claim::Path(real), is_writable))
}

fn check_skills(authority: &Authority, agent: &Agent, asked: &[String]) -> Result<()> {
    if asked.is_empty() {
        return Ok(());
    }
    let found = Skills::find(&Files::for_host(authority.host_permit())).listed;
    let mut known: Vec<String> = found.into_iter().map(|skill| skill.name).collect();
    known.retain(|name| agent.skills.as_ref().is_none_or(|own| own.contains(name)));
    match asked.iter().find(|name| !known.contains(name)) {
        Some(name) => Err(failed(format!("unknown skill {name:?}; the known ones are {}", text::listed(known)))),
        None => Ok(()),
    }
}
