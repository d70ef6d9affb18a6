//! `sessions_spawn`.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use creel_core::config::Agent;
use creel_core::config::models::{Preset, provider_of};
use creel_core::path::GuestPath;
use creel_core::rules::{NetRule, ToolPattern, wildcard};
use creel_core::{Budget, Chat, Millis, SessionKey, Status, Thinking, text};
use creel_grants::{Authority, Chain, Claim, FileOp, Narrower, Narrowing, Refusal, Step};
use creel_sandbox::fs::Files;
use creel_store::{AnnounceTo, ChildSpec, NewChild, Run, SessionId, Tx};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::attachments::{self, Attachment};
use super::{Acting, Result};
use crate::request::MAX_MESSAGE_BYTES;
use crate::{Host, acp, brain, skills};

const MAX_LABEL_CHARS: usize = 256;
const MAX_LIST: usize = 256;
const MAX_PATH_BYTES: usize = 4096;

/// Start a subagent on a task, and return at once. It has none of your history, and at most your authority.
/// Its result comes later as a message.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Arguments {
    task: String,
    label: Option<String>,
    agent_id: Option<String>,
    model: Option<String>,
    thinking: Option<Thinking>,
    /// 0: none.
    run_timeout_seconds: Option<u32>,
    /// session: it stays for follow-up messages.
    mode: Option<Mode>,
    cleanup: Option<Cleanup>,
    #[serde(default)]
    attachments: Vec<Attachment>,
    tools: Option<Tools>,
    /// Only these. Naming only read leaves nothing writable.
    grants: Option<Grants>,
    workspace: Option<Workspace>,
    /// For its whole subtree.
    budget: Option<Budget>,
    /// Paths or URL rules that only it may change.
    #[serde(default)]
    claims: Vec<String>,
    /// Labels that must succeed first; it gets their results.
    #[serde(default)]
    after: Vec<String>,
    skills: Option<Vec<String>>,
    announce: Option<AnnounceTo>,
    /// Give it a chat thread of its own.
    thread: Option<bool>,
    /// acp: an outside coding agent, acpAgentId, works in cwd.
    runtime: Option<Runtime>,
    acp_agent_id: Option<String>,
    cwd: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Runtime {
    Native,
    // OpenClaw's word for the same.
    Subagent,
    Acp,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Run,
    Session,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Cleanup {
    Keep,
    Delete,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Workspace {
    Shared,
    Isolated,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Tools {
    #[schemars(with = "Option<Vec<String>>")]
    allow: Option<Vec<ToolPattern>>,
    #[schemars(with = "Option<Vec<String>>")]
    deny: Option<Vec<ToolPattern>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Grants {
    #[schemars(with = "Option<Vec<String>>")]
    read: Option<Vec<GuestPath>>,
    #[schemars(with = "Option<Vec<String>>")]
    write: Option<Vec<GuestPath>>,
    #[schemars(with = "Option<Vec<String>>")]
    net: Option<Vec<NetRule>>,
    secrets: Option<Vec<String>>,
}

/// A hash of what decides a child's work, as opposed to its name and limits.
pub fn work(acting: &Acting<'_>, arguments: &Value) -> i64 {
    let keys = [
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
    let mut hasher = DefaultHasher::new();
    (keys.map(|key| &arguments[key]), json!(acting.gate.chain)).hash(&mut hasher);
    hasher.finish().cast_signed()
}

pub fn run(acting: &mut Acting<'_>, work: i64, mut arguments: Arguments) -> Result {
    arguments.check()?;
    let (host, limits) = (acting.host, &acting.host.config.defaults.subagents);
    let caller = host.agent(Some(acting.gate.chain.agent.as_str()))?;
    let agent = target_agent(acting, caller, arguments.agent_id.as_deref())?;
    let thread = (arguments.thread == Some(true)).then(|| thread_chat(acting)).transpose()?;
    let (key, uuid) = (SessionKey::subagent(&agent.id), uuid::Uuid::new_v4().to_string());
    let (mut chain, view) = chain(acting, agent, &mut arguments, &uuid)?;
    let (models, acp) = if arguments.runtime == Some(Runtime::Acp) {
        let ask = acp::Ask { agent: arguments.acp_agent_id, cwd: arguments.cwd, env: arguments.env };
        let acp = acp::permit(host, &acting.gate.chain, &host.authority(&chain)?, ask)?;
        (vec![format!("acp/{}", acp.agent)], Some(acp))
    } else {
        let models = models(acting, caller, agent, arguments.model)?;
        brain::bind(host, &chain, &models[0])?;
        (models, None)
    };
    let claims = claims(acting, &chain, &arguments.claims)?;
    check_skills(&view, agent, arguments.skills.as_deref())?;
    let attached = attachments::write(&view, &uuid, &arguments.attachments)?;
    chain.steps.extend(attached.folder().map(|path| Step::Opened { path: path.into(), writable: false }));

    let own_thinking = host
        .store
        .read(|db| db.note::<ChildSpec>(acting.id()))?
        .map_or(host.config.defaults.thinking_default, |own| own.thinking);
    let timeout = arguments.run_timeout_seconds.unwrap_or(limits.run_timeout_seconds);
    let spec = ChildSpec {
        chain,
        budgets: Vec::new(),
        models,
        thinking: arguments.thinking.or(agent.subagents.thinking).or(own_thinking),
        skills: arguments.skills,
        attachments: attached.paths.clone(),
        timeout: (timeout > 0).then_some(Millis::from(timeout) * 1000),
        stays: arguments.mode.map_or(thread.is_some(), |mode| mode == Mode::Session),
        archive_when_done: arguments.cleanup == Some(Cleanup::Delete),
        announce: arguments.announce.unwrap_or_default(),
        acp,
    };
    let (turn, batch, label, task) = (acting.turn, acting.batch, arguments.label.as_deref(), arguments.task.as_str());
    let mut spawned = false;
    let output = acting.commit(|tx| {
        let after = arguments.after.iter().map(|name| prior(tx, turn.session, name)).collect::<Result<Vec<_>>>()?;
        let child = NewChild {
            key,
            uuid,
            label,
            task,
            spec,
            budget: arguments.budget,
            agent_budget: agent.budget,
            work,
            claims: &claims,
            after: &after,
            batch,
        };
        if let Some(twin) = tx.twin(turn.session, &child)? {
            return Ok(accepted(
                &twin,
                Some("This task is running already, so no second subagent was started. Its result will come."),
            ));
        }
        check_room(host, tx, turn.session)?;
        check_claims(tx, turn.session, &child, &arguments.claims)?;
        spawned = true;
        let run = tx.spawn(turn, child)?;
        if let Some(chat) = &thread {
            tx.bind_thread(run.session, &Chat { thread: None, ..chat.clone() })?;
            tx.enqueue(chat, Some(run.session), "A subagent works in this thread. What you write here goes to it.")?;
        }
        Ok(accepted(&run, None))
    })?;
    if spawned {
        attached.keep();
    }
    Ok(output)
}

impl Arguments {
    fn check(&mut self) -> Result<()> {
        // Models fill optional fields with empty strings.
        for field in [&mut self.label, &mut self.agent_id, &mut self.model, &mut self.acp_agent_id, &mut self.cwd] {
            field.take_if(|text| text.trim().is_empty());
        }
        let is_outside = self.runtime == Some(Runtime::Acp);
        // OpenClaw names the outside agent with `agentId`.
        if is_outside && self.acp_agent_id.is_none() {
            self.acp_agent_id = self.agent_id.take();
        }
        let steers_a_model = self.model.is_some()
            || self.thinking.is_some()
            || self.skills.as_ref().is_some_and(|skills| !skills.is_empty());
        let granted = self.grants.iter().flat_map(|grants| [&grants.read, &grants.write]).flatten();
        let complaint = if self.task.trim().is_empty() || self.task.len() > MAX_MESSAGE_BYTES {
            "task must hold some text, and at most 1 MiB"
        } else if self
            .label
            .as_ref()
            .is_some_and(|label| label.chars().count() > MAX_LABEL_CHARS || label.contains(char::is_control))
        {
            "label must be one line of at most 256 characters"
        } else if granted
            .clone()
            .map(Vec::len)
            .chain([self.claims.len(), self.after.len()])
            .any(|length| length > MAX_LIST)
        {
            "claims, after and each list of grants may have at most 256 entries"
        } else if self
            .claims
            .iter()
            .map(String::len)
            .chain(granted.clone().flatten().map(|path| path.as_path().as_os_str().len()))
            .any(|length| length > MAX_PATH_BYTES)
        {
            "a path may have at most 4,096 bytes"
        } else if self.budget.and_then(|budget| budget.usd).is_some_and(|usd| usd < 0.0) {
            "budget.usd cannot be negative"
        } else if !is_outside && (self.acp_agent_id.is_some() || self.cwd.is_some() || !self.env.is_empty()) {
            "acpAgentId, cwd and env need runtime \"acp\""
        } else if is_outside
            && (steers_a_model
                || !self.attachments.is_empty()
                || self.budget.is_some_and(|budget| budget.tokens.is_some()))
        {
            "an outside agent takes no model, thinking, skills, attachments or budget.tokens"
        } else {
            return Ok(());
        };
        Err(complaint.into())
    }
}

/// Where a new thread can be opened.
fn thread_chat(acting: &Acting<'_>) -> Result<Chat> {
    let chat = acting.turn.stack.chat.clone().filter(|chat| chat.has_threads && acting.gate.chain.depth() == 0);
    let lacking =
        "thread needs a chat channel that has threads, and this session has none; for follow-ups, use mode \"session\"";
    Ok(chat.ok_or(lacking)?)
}

fn target_agent<'a>(acting: &Acting<'a>, caller: &'a Agent, id: Option<&str>) -> Result<&'a Agent> {
    let agent = id.map_or(Ok(caller), |id| acting.host.agent(Some(id)))?;
    // Mail lends no authority, and the right to delegate is authority.
    let senders =
        acting.gate.chain.steps.iter().filter_map(|step| {
            if let Step::Sender { agent, .. } = step { acting.host.config.agent(agent) } else { None }
        });
    match [caller].into_iter().chain(senders).find(|from| agent.id != caller.id && !from.may_delegate_to(&agent.id)) {
        None => Ok(agent),
        Some(from) => {
            let fix = format!("add \"{}\" to subagents.allowAgents of agent {}", agent.id, from.id);
            Err(Refusal::new(
                format_args!("spawn agent {}", agent.id),
                format_args!("agent {}", from.id),
                "it is not in allowAgents",
                Some(fix),
            )
            .into())
        }
    }
}

/// The first of: the spawn's, the agent's `subagents.model` (which defaults to the shared one), the caller's.
fn models(acting: &Acting<'_>, caller: &Agent, agent: &Agent, asked: Option<String>) -> Result<Vec<String>> {
    if let Some(model) = asked {
        if acting.models.first() == Some(&model) {
            return Ok(acting.models.to_vec());
        }
        brain::check(acting.host, &model)?;
        check_provider(acting, &model)?;
        [caller, agent].into_iter().try_for_each(|agent| check_pick(agent, &model))?;
        return Ok(vec![model]);
    }
    let configured = agent.subagents.model.as_ref().or(caller.subagents.model.as_ref());
    let models = configured.map_or_else(|| acting.models.to_vec(), |choice| choice.0.clone());
    if models.is_empty() {
        Err("no model is chosen: pass model, or set agents.defaults.model".into())
    } else {
        Ok(models)
    }
}

/// A key that happens to be in the environment is no consent to send a conversation to its provider.
pub fn check_provider(acting: &Acting<'_>, model: &str) -> std::result::Result<(), Refusal> {
    let name = provider_of(model);
    let mut in_use = acting.models.iter().chain(&acting.turn.stack.model);
    if Preset::named(name).is_none_or(|preset| !preset.opt_in)
        || acting.host.config.names_provider(name)
        || in_use.any(|model| provider_of(model) == name)
    {
        return Ok(());
    }
    let reason = format!("neither the config nor the request names the provider {name}");
    let fix = format!("add {name}: {{}} to models.providers");
    Err(Refusal::new(format_args!("use the model {model}"), "host", reason, Some(fix)))
}

/// Whether the operator lets a session of `agent` pick `model`.
pub fn check_pick(agent: &Agent, model: &str) -> std::result::Result<(), Refusal> {
    match &agent.subagents.models {
        Some(allowed) if !allowed.iter().any(|pattern| wildcard(pattern, model)) => {
            let (reason, fix) = (
                format!("it may pick only: {}", text::listed(allowed)),
                format!("add it to subagents.models of agent {}", agent.id),
            );
            Err(Refusal::new(
                format_args!("use the model {model}"),
                format_args!("agent {}", agent.id),
                reason,
                Some(fix),
            ))
        }
        _ => Ok(()),
    }
}

/// The child's chain, and its authority before the spawn's own narrowing, in which the spawn's paths are read.
fn chain(acting: &Acting<'_>, agent: &Agent, arguments: &mut Arguments, uuid: &str) -> Result<(Chain, Authority)> {
    let mut chain = acting.gate.chain.child(&agent.id);
    if arguments.workspace == Some(Workspace::Isolated) {
        chain.isolate(acting.gate.authority.workspace(), &acting.host.config.home.scratch(uuid));
    }
    let view = acting.host.authority(&chain)?;
    if arguments.tools.is_some() || arguments.grants.is_some() {
        let (Tools { allow, deny }, grants) =
            (arguments.tools.take().unwrap_or_default(), arguments.grants.take().unwrap_or_default());
        let (read, write) = view.bind_lists(grants.read.as_deref(), grants.write.as_deref());
        if [&read, &write].into_iter().flatten().flatten().any(|path| path.to_str().is_none()) {
            return Err("a granted path leads to a name that is not UTF-8".into());
        }
        chain.steps.push(Step::Narrow(Box::new(Narrowing {
            by: Narrower::Spawn {
                label: arguments.label.clone().unwrap_or_else(|| text::shorten(&arguments.task, 40).into()),
            },
            tools: brain::only_tools(allow, deny.unwrap_or_default()),
            read,
            write,
            net: grants.net,
            secrets: grants.secrets,
        })));
    }
    Ok((chain, view))
}

/// A claim on something that the child could not change binds only its own tree, or any agent could lock any other out.
fn claims(acting: &Acting<'_>, chain: &Chain, asked: &[String]) -> Result<Vec<(Claim, bool)>> {
    if asked.is_empty() {
        return Ok(Vec::new());
    }
    let permit = acting.host.authority(chain)?.permit("files", "write", None);
    let claim = |text: &String| -> Result<(Claim, bool)> {
        if text.contains("://") {
            let rule: NetRule = text.parse()?;
            let sample = rule.url().replace('*', "x").parse();
            return Ok((Claim::Url(rule), sample.is_ok_and(|url| permit.check_request("POST", &url).is_ok())));
        }
        let path = GuestPath::new(text.trim_end_matches("/**").trim_end_matches("/*"));
        let host = permit.mounts().locate(&path).filter(|_| !path.to_string().contains('*'));
        let real = host.map(|(_, host)| creel_sandbox::fs::trail(&host).real).filter(|real| real.to_str().is_some());
        let held = real.and_then(|real| Some((permit.mounts().holding(&real)?, real)));
        let (mount, real) = held.ok_or_else(|| {
            format!("the claim {text:?} is neither a file or folder inside the mounts nor a URL rule")
        })?;
        let writable = permit.check_file(FileOp::Write, mount, &real, &path).is_ok();
        Ok((Claim::Path(real), writable))
    };
    asked.iter().map(claim).collect()
}

fn check_skills(view: &Authority, agent: &Agent, asked: Option<&[String]>) -> Result<()> {
    let Some(asked) = asked.filter(|asked| !asked.is_empty()) else { return Ok(()) };
    let mut known: Vec<String> =
        skills::find(&Files::for_host(view.host_permit())).into_iter().map(|skill| skill.name).collect();
    known.retain(|name| agent.skills.as_ref().is_none_or(|own| own.contains(name)));
    match asked.iter().find(|name| !known.contains(name)) {
        Some(name) => Err(format!("unknown skill {name:?}; the known ones are {}", text::listed(known)).into()),
        None => Ok(()),
    }
}

fn prior(tx: &Tx<'_>, parent: SessionId, name: &str) -> Result<Run> {
    let run = super::subagents::find(tx, parent, name)?;
    if run.ended && run.report.status != Status::Completed {
        return Err(format!("after: {name} ended as {}, so this subagent could never start", run.report.status).into());
    }
    Ok(run)
}

/// Refuses one more live child, if the parent has as many as it may.
pub fn check_room(host: &Host, tx: &Tx<'_>, parent: SessionId) -> Result<()> {
    let most = host.config.defaults.subagents.max_children_per_agent;
    if tx.live_run_count(parent)? < most {
        return Ok(());
    }
    let reason =
        format!("this session has {most} live children, the most that it may have; try again when one has ended");
    Err(Refusal::new(
        "spawn",
        "subagent rules",
        reason,
        Some("raise agents.defaults.subagents.maxChildrenPerAgent".into()),
    )
    .into())
}

fn check_claims(tx: &Tx<'_>, parent: SessionId, child: &NewChild<'_>, spelt: &[String]) -> Result<()> {
    for ((claim, _), spelt) in child.claims.iter().zip(spelt) {
        if let Some(Run { report, .. }) = tx.claim_holder(Some(parent), child.after, &|held| held.overlaps(claim))? {
            let mut refusal = Claim::refusal(format_args!("claim {spelt}"), &report.session_key);
            refusal.reason += &report.label.map(|label| format!(" (its label is {label:?})")).unwrap_or_default();
            return Err(refusal.into());
        }
    }
    Ok(())
}

fn accepted(run: &Run, note: Option<&str>) -> Value {
    let mut result =
        json!({ "status": "accepted", "childSessionKey": run.report.session_key, "runId": run.report.run_id });
    note.into_iter().for_each(|note| result["note"] = note.into());
    result
}
