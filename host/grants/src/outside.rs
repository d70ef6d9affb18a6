//! Outside agents. Their processes have all the rights of creel's user, so every doubt is a no.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use creel_core::config::{AcpAgent, Config};
use creel_core::path::GuestPath;
use creel_core::text;

use crate::layer::{MAKE_OWNER, Source};
use crate::{Authority, Chain, FileOp, MountKind, Refusal, Step};

/// Whether a session with this chain may start any outside agent.
pub fn check_spawner(chain: &Chain, agent: &str) -> Result<(), Refusal> {
    if chain.is_from_non_owner() {
        let reason = "only an owner's request may leave the sandbox";
        return Err(Refusal::new(starting(agent), Source::Origin, reason, Some(MAKE_OWNER.into())));
    }
    if is_narrowed(chain) {
        let reason =
            "this session's authority was narrowed, and a process outside the sandbox could not be held to that";
        return Err(Refusal::new(starting(agent), Source::Host, reason, None));
    }
    Ok(())
}

/// The config's entry for the agent `name`, if the operator allows it with these variables.
pub fn allowed_agent<'a>(
    config: &'a Config,
    name: &str,
    env: &BTreeMap<String, String>,
) -> Result<&'a AcpAgent, Refusal> {
    let acp = &config.acp;
    let is_allowed = acp.allowed_agents.iter().any(|allowed| allowed == name);
    let Some(agent) = acp.agents.get(name).filter(|_| is_allowed) else {
        let reason = format!(
            "it would run outside the sandbox, and acpAgentId must be one that the operator allows: {}",
            text::listed(&acp.allowed_agents)
        );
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

/// An outside agent cannot be held to less than it was spawned with, so it takes no mail that comes with less.
pub fn check_mail(agent: &str, spawned_with: &Chain, mail: &Chain) -> Result<(), Refusal> {
    if spawned_with.grants_the_same_as(mail) {
        return Ok(());
    }
    let reason = "the message comes with less authority than the agent was spawned with";
    Err(Refusal::new(format_args!("write to the outside agent {agent:?}"), Source::Host, reason, None))
}

/// The host path of `cwd`, if it is a folder in a write grant. `is_folder` is told whether the path is the workspace
/// itself, which may still have to be made.
pub fn working_folder(
    authority: &Authority,
    cwd: &GuestPath,
    is_folder: impl FnOnce(&Path, bool) -> bool,
) -> Result<PathBuf, Refusal> {
    let permit = authority.file_tools_permit();
    let outside = |target| permit.outside(FileOp::Write, cwd, target);
    let (_, spelt) = permit.mounts().locate(cwd).ok_or_else(|| outside(cwd.as_path()))?;
    let real = (authority.disk.trail)(&spelt).real;
    let mount = permit.mounts().holding(&real).ok_or_else(|| outside(&real))?;
    permit.check_file(FileOp::Write, mount, &real, cwd)?;
    let is_workspace = mount.kind == MountKind::Workspace && real == mount.host;
    let is_in_grant = matches!(mount.kind, MountKind::Workspace | MountKind::Granted);
    if is_in_grant && real.to_str().is_some() && is_folder(&real, is_workspace) {
        return Ok(real);
    }
    let reason = "cwd must be an existing folder in the workspace or in a write grant";
    Err(Refusal::new(format_args!("work in {cwd}"), Source::Host, reason, None))
}

/// Whether the folder that the agent was spawned in is still where its path leads.
pub fn check_same_folder(agent: &str, spawned_in: &Path, leads_to: &Path) -> Result<(), Refusal> {
    if spawned_in == leads_to {
        return Ok(());
    }
    Err(Refusal::new(starting(agent), Source::Host, "its folder now leads somewhere else", None))
}

/// Whether the agent `name` may run a command, which it describes as `title`.
pub fn check_command(config: &Config, chain: &Chain, name: &str, title: &str) -> Result<(), Refusal> {
    if is_narrowed(chain) {
        let reason = "its spawn was narrowed, and a command outside the sandbox could not be held to that";
        return Err(Refusal::new(title, Source::Global, reason, None));
    }
    if config.acp.agents.get(name).is_some_and(|agent| agent.allow_exec) {
        return Ok(());
    }
    let fix = format!("set acp.agents.{name}.allowExec");
    Err(Refusal::new(title, Source::Global, "an outside agent's commands are not sandboxed", Some(fix)))
}

/// The refusal of a request that cannot be judged.
pub fn too_vague(title: &str) -> Refusal {
    Refusal::new(title, Source::Global, "it does not say which files or URL it would touch", None)
}

/// Whether a layer binds the session that a process outside the sandbox would not feel.
fn is_narrowed(chain: &Chain) -> bool {
    chain.steps.iter().any(|step| !matches!(step, Step::Subagent { .. } | Step::Opened { .. }))
}

fn starting(agent: &str) -> String {
    format!("start the outside agent {agent:?}")
}
