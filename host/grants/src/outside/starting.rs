//! Who may start an outside agent, by a spawn or by a message, and in which folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use creel_core::config::{AcpAgent, Config};
use creel_core::path::GuestPath;
use creel_core::rules::ToolName;
use creel_core::text;

use super::steps::{is_narrowed, lists_program, narrowings};
use crate::approvals::Reaches;
use crate::chain::with_opened_places;
use crate::layer::{MAKE_OWNER, Source};
use crate::{Authority, Chain, FileOp, MountKind, Refusal, Step};

const NEEDS_EXEC: &str = "starting a program needs a tool policy that admits `exec`";

/// The config's entry for the agent `name`, if the operator allows it with these variables.
pub fn allowed_agent<'a>(
    config: &'a Config,
    name: &str,
    env: &BTreeMap<String, String>,
) -> Result<&'a AcpAgent, Refusal> {
    let acp = &config.acp;
    let is_allowed = acp.allowed_agents.iter().any(|allowed| allowed == name);
    let Some(agent) = acp.agents.get(name).filter(|_| is_allowed) else {
        let danger = if confined(config, name).is_some() { "" } else { "it would run outside the sandbox, and " };
        let reason =
            format!("{danger}acpAgentId must be one that the operator allows: {}", text::listed(&acp.allowed_agents));
        let fix = "define it under acp.agents, and add its name to acp.allowedAgents";
        return Err(Refusal::new(starting(name), Source::Global, reason, Some(fix.into())));
    };
    if let Some(variable) = env.keys().find(|variable| !agent.allow_env.contains(variable)) {
        let reason = format!("a spawn may set only: {}", text::listed(&agent.allow_env));
        let fix = format!("add it to acp.agents.{name}.allowEnv");
        return Err(Refusal::new(format_args!("set the variable {variable}"), Source::Global, reason, Some(fix)));
    }
    Ok(agent)
}

/// Whether the spawner of the session with the chain `child` may start the agent `name`. It is asked at each turn too,
/// since the agent may have ceased to be confined.
pub fn check_spawner(config: &Config, child: &Chain, name: &str) -> Result<(), Refusal> {
    let own_steps = child.steps.iter().rposition(|step| matches!(step, Step::Subagent { .. }));
    let spawners_steps = &child.steps[..own_steps.unwrap_or(child.steps.len())];
    if child.is_from_non_owner() {
        return Err(not_an_owner(name));
    }
    if let Some(agent) = confined(config, name) {
        return check_start(name, agent, spawners_steps);
    }
    if !child.drafts.is_empty() {
        let reason = "it would work in a draft, and a process outside the sandbox sees only the real files";
        return Err(Refusal::new(starting(name), Source::Host, reason, Some(confine(name))));
    }
    if is_narrowed(spawners_steps) {
        let reason =
            "this session's authority was narrowed, and a process outside the sandbox could not be held to that";
        return Err(Refusal::new(starting(name), Source::Host, reason, Some(confine(name))));
    }
    Ok(())
}

/// Whether the operator's tool policies, as they bind `authority`, let it start the agent `name`. A confined one is a native program.
pub fn check_tool_policy(authority: &Authority, name: &str) -> Result<(), Refusal> {
    let mut operators = authority
        .layers
        .iter()
        .filter(|layer| matches!(layer.source, Source::Global | Source::Agent(_) | Source::Subagent));
    match operators.find(|layer| !layer.admits(ToolName::built_in("exec"))) {
        Some(layer) if confined(authority.config(), name).is_some() => {
            Err(layer.source.refuse(starting(name), NEEDS_EXEC.into(), "tool", "exec"))
        }
        _ => Ok(()),
    }
}

/// Whether the agent `name`, which was started confined, may go on running under `authority`.
pub fn may_go_on(authority: &Authority, name: &str) -> bool {
    let entry = allowed_agent(authority.config(), name, &BTreeMap::new());
    entry.is_ok_and(|agent| agent.confined) && check_tool_policy(authority, name).is_ok()
}

/// Whether the agent `name` takes mail that comes with the chain `mail`. Each turn starts its process anew, so a
/// confined one is held to that chain, and the sender must be someone who may start it.
pub fn check_sender(config: &Config, name: &str, spawned_with: &Chain, mail: &Chain) -> Result<(), Refusal> {
    let Some(agent) = confined(config, name) else { return check_same_authority(name, spawned_with, mail) };
    if mail.is_from_non_owner() {
        return Err(not_an_owner(name));
    }
    let own_steps = with_opened_places(&spawned_with.steps);
    let mut senders_steps = with_opened_places(&mail.steps);
    senders_steps.retain(|step| !own_steps.contains(step));
    check_start(name, agent, &senders_steps)
}

/// Whether a session's message may start the agent `name` for a turn under `authority`. Unlike a spawn, it does not wait for an owner.
pub fn check_needs_no_approval(authority: &Authority, name: &str) -> Result<(), Refusal> {
    if authority.ask_entries(ToolName::built_in("exec"), Reaches::ALL).is_empty() {
        return Ok(());
    }
    let reason = "it can act without asking, and an `ask` list makes such work wait for an owner";
    let fix = Some("spawn it anew with this task, which asks".into());
    Err(Refusal::new(format_args!("write to the outside agent {name:?}"), Source::Host, reason, fix))
}

/// The host path of `cwd`, if it is a folder in a write grant, or for a confined agent in any grant. `is_folder` is
/// told whether the path is the workspace itself, which may still have to be made.
pub fn working_folder(
    authority: &Authority,
    name: &str,
    cwd: &GuestPath,
    is_folder: impl FnOnce(&Path, bool) -> bool,
) -> Result<PathBuf, Refusal> {
    let op = if confined(authority.config(), name).is_some() { FileOp::List } else { FileOp::Write };
    let permit = authority.file_tools_permit();
    let outside = |target| permit.outside(op, cwd, target);
    let (_, spelt) = permit.mounts().locate(cwd).ok_or_else(|| outside(cwd.as_path()))?;
    let real = (authority.disk.trail)(&spelt).real;
    let mount = permit.mounts().holding(&real).ok_or_else(|| outside(&real))?;
    permit.check_file(op, mount, &real, cwd)?;
    let is_workspace = mount.kind == MountKind::Workspace && real == mount.host;
    let is_in_grant = matches!(mount.kind, MountKind::Workspace | MountKind::Granted);
    if is_in_grant && real.to_str().is_some() && is_folder(&real, is_workspace) {
        return Ok(real);
    }
    let reason = format!("cwd must be an existing folder in the workspace or in a {} grant", op.verb());
    Err(Refusal::new(format_args!("work in {cwd}"), Source::Host, reason, None))
}

/// Whether the folder that the agent was spawned in is still where its path leads.
pub fn check_same_folder(name: &str, spawned_in: &Path, leads_to: &Path) -> Result<(), Refusal> {
    if spawned_in == leads_to {
        return Ok(());
    }
    Err(Refusal::new(starting(name), Source::Host, "its folder now leads somewhere else", None))
}

/// An unconfined agent cannot be held to less than it was spawned with, so it takes no mail that comes with less.
fn check_same_authority(name: &str, spawned_with: &Chain, mail: &Chain) -> Result<(), Refusal> {
    if spawned_with.grants_the_same_as(mail) {
        return Ok(());
    }
    let reason = "the message comes with less authority than the agent was spawned with";
    Err(Refusal::new(format_args!("write to the outside agent {name:?}"), Source::Host, reason, None))
}

/// The config's entry is the operator's consent to start a confined agent, but no parent's or brain's. Where one of
/// those took programs away, this is no way to get one back.
fn check_start(name: &str, agent: &AcpAgent, steps: &[Step]) -> Result<(), Refusal> {
    for only in narrowings(steps) {
        let source = Source::Narrower(only.by.clone());
        if !only.tools.admits(ToolName::built_in("exec")) {
            return Err(source.refuse(starting(name), NEEDS_EXEC.into(), "tool", "exec"));
        }
        if !lists_program(only, |rule| rule.covers(&agent.command)) {
            let listed = text::listed(only.programs.iter().flatten());
            let reason =
                format!("its command is {}, and the programs that may be started are: {listed}", agent.command);
            return Err(source.refuse(starting(name), reason, "program", &agent.command));
        }
    }
    Ok(())
}

fn not_an_owner(name: &str) -> Refusal {
    let reason = "only an owner's request may start a process on this machine";
    Refusal::new(starting(name), Source::Origin, reason, Some(MAKE_OWNER.into()))
}

fn starting(name: &str) -> String {
    format!("start the outside agent {name:?}")
}

fn confined<'a>(config: &'a Config, name: &str) -> Option<&'a AcpAgent> {
    config.acp.agents.get(name).filter(|agent| agent.confined)
}

/// The fix for whatever only a confined agent may do.
pub(super) fn confine(name: &str) -> String {
    format!("set acp.agents.{name}.confined")
}
