//! Outside agents. A confined one is held to its session's authority, as any native program is. The process of any
//! other has all the rights of creel's user, so every doubt is a no.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::config::{AcpAgent, Config};
use creel_core::path::GuestPath;
use creel_core::rules::{ProgramRule, ToolName};
use creel_core::text;

use crate::approvals::Reaches;
use crate::chain::with_opened_places;
use crate::layer::{Layer, MAKE_OWNER, Source};
use crate::{Authority, Chain, FileOp, MountKind, Narrowing, NetworkUse, Permit, Refusal, Step};

const NEEDS_EXEC: &str = "starting a program needs a tool policy that admits `exec`";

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

/// The permit of a confined agent: that of the plugin `shell`, without the secrets that are granted to that plugin alone.
pub fn permit(authority: &Authority, shell_plugin: &str) -> Permit {
    // It runs a model's own code, so it must not give the network back to a session without `web_fetch`.
    let mut permit = authority.permit(shell_plugin, NetworkUse::AsWebFetch, None);
    let is_agent_layer = |layer: &Arc<Layer>| matches!(layer.source, Source::Agent(_));
    let without_plugin_secrets = authority.layers.iter().filter(|layer| is_agent_layer(layer));
    for (layer, plain) in permit.layers.iter_mut().filter(|layer| is_agent_layer(layer)).zip(without_plugin_secrets) {
        Arc::make_mut(layer).secrets.clone_from(&plain.secrets);
    }
    permit
}

/// Whether the agent `name`, which was started confined, may go on running under `authority`.
pub fn may_go_on(authority: &Authority, name: &str) -> bool {
    let entry = allowed_agent(authority.config(), name, &BTreeMap::new());
    entry.is_ok_and(|agent| agent.confined) && check_tool_policy(authority, name).is_ok()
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

/// An unconfined agent cannot be held to less than it was spawned with, so it takes no mail that comes with less.
fn check_same_authority(name: &str, spawned_with: &Chain, mail: &Chain) -> Result<(), Refusal> {
    if spawned_with.grants_the_same_as(mail) {
        return Ok(());
    }
    let reason = "the message comes with less authority than the agent was spawned with";
    Err(Refusal::new(format_args!("write to the outside agent {name:?}"), Source::Host, reason, None))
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

/// Whether the agent `name` may run a command, which it describes as `title`. `is_confined` is about the process
/// that asks, which the config may have ceased to describe.
pub fn check_command(
    config: &Config,
    chain: &Chain,
    name: &str,
    is_confined: bool,
    title: &str,
) -> Result<(), Refusal> {
    if !is_confined && is_narrowed(&chain.steps) {
        let reason = "its spawn was narrowed, and a command outside the sandbox could not be held to that";
        return Err(Refusal::new(title, Source::Global, reason, Some(confine(name))));
    }
    if let Some(only) = narrowings(&chain.steps).find(|only| !lists_program(only, ProgramRule::is_any)) {
        let reason = "it may start only some programs, and a command does not say which it starts".into();
        return Err(Source::Narrower(only.by.clone()).refuse(title, reason, "program", "*"));
    }
    // An `allowExec` that came with `confined` is no consent to the commands of a process that began without it.
    if config.acp.agents.get(name).is_some_and(|agent| agent.allow_exec && (is_confined || !agent.confined)) {
        return Ok(());
    }
    let reason = if is_confined {
        "the operator has not approved its commands"
    } else {
        "an outside agent's commands are not sandboxed"
    };
    Err(Refusal::new(title, Source::Global, reason, Some(format!("set acp.agents.{name}.allowExec"))))
}

/// The refusal of a request that cannot be judged.
pub fn too_vague(title: &str) -> Refusal {
    Refusal::new(title, Source::Global, "it does not say which files or URL it would touch", None)
}

fn confined<'a>(config: &'a Config, name: &str) -> Option<&'a AcpAgent> {
    config.acp.agents.get(name).filter(|agent| agent.confined)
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

fn narrowings(steps: &[Step]) -> impl Iterator<Item = &Narrowing> {
    steps.iter().filter_map(|step| if let Step::Narrow(only) = step { Some(&**only) } else { None })
}

fn lists_program(only: &Narrowing, is_wanted: impl Fn(&ProgramRule) -> bool) -> bool {
    only.programs.as_ref().is_none_or(|rules| rules.iter().any(is_wanted))
}

/// Whether a layer binds the session that a process outside the sandbox would not feel.
fn is_narrowed(steps: &[Step]) -> bool {
    steps.iter().any(|step| !matches!(step, Step::Subagent { .. } | Step::Opened { .. }))
}

fn not_an_owner(name: &str) -> Refusal {
    let reason = "only an owner's request may start a process on this machine";
    Refusal::new(starting(name), Source::Origin, reason, Some(MAKE_OWNER.into()))
}

fn confine(name: &str) -> String {
    format!("set acp.agents.{name}.confined")
}

fn starting(name: &str) -> String {
    format!("start the outside agent {name:?}")
}

#[cfg(test)]
mod tests {
    use creel_core::rules::ToolPolicy;
    use creel_core::{AgentId, Home};

    use super::*;
    use crate::Narrower;

    fn config() -> Config {
        let agents = "held: { command: 'coder', confined: true, allowExec: true }, \
            quiet: { command: 'coder', confined: true }, free: { command: 'coder', allowExec: true }";
        let text = format!("{{ acp: {{ agents: {{ {agents} }} }} }}");
        Config::parse(Home::new("/h".into(), "/h".into()), Path::new("/h/creel.json5"), &text).unwrap()
    }

    /// A spawn that takes the network away, denies `deny`, and lists `programs`.
    fn narrow(deny: &str, programs: Option<&str>) -> Step {
        Step::Narrow(Box::new(Narrowing {
            by: Narrower::Spawn { label: "narrow".into() },
            tools: ToolPolicy { deny: vec![deny.to_string().try_into().unwrap()], ..ToolPolicy::default() },
            read: None,
            write: None,
            net: Some(Vec::new()),
            secrets: None,
            programs: programs.map(|name| vec![name.to_string().try_into().unwrap()]),
        }))
    }

    fn chain(steps: impl Into<Vec<Step>>) -> Chain {
        Chain { steps: steps.into(), ..Chain::root(AgentId::main(), None, "/h/tmp".into()) }
    }

    #[test]
    fn whoever_spawns_or_writes_to_a_confined_agent_may_be_narrowed_but_must_have_kept_its_program() {
        let (config, child) = (config(), Step::Subagent { depth: 1 });
        for (step, may_start_confined) in [
            (narrow("write", None), true),
            (narrow("write", Some("coder")), true),
            (narrow("write", Some("git")), false),
            (narrow("exec", None), false),
            (Step::NonOwner, false),
        ] {
            let (spawned, mail) = (chain([step.clone(), child.clone()]), chain([child.clone(), step.clone()]));
            for (name, is_allowed) in [("held", may_start_confined), ("free", false)] {
                assert_eq!(check_spawner(&config, &spawned, name).is_ok(), is_allowed, "{name} {step:?}");
                let sent = check_sender(&config, name, &chain([child.clone()]), &mail);
                assert_eq!(sent.is_ok(), is_allowed, "{name} {step:?}");
            }
        }
    }

    #[test]
    fn it_gets_no_secret_that_is_the_shells_alone() {
        let secret = "{ value: 'a-long-value', sendTo: 'https://a.test', header: 'Key' }";
        let grants = "{ secrets: ['all', { name: 'own', plugin: 'shell' }] }";
        let config = format!(
            "{{ secrets: {{ all: {secret}, own: {secret} }}, agents: {{ defaults: {{ grants: {grants} }} }} }}"
        );
        let authority = crate::tests::authority(&crate::tests::config(&config), &chain([]));
        let held = ["all", "own"].map(|name| permit(&authority, "shell").check_secret(name).is_ok());
        assert_eq!(held, [true, false]);
    }

    #[test]
    fn only_a_confined_agent_works_in_a_draft() {
        let drafted = Chain { drafts: vec!["/h/drafts/1".into()], ..chain([Step::Subagent { depth: 1 }]) };
        assert_eq!(["held", "free"].map(|name| check_spawner(&config(), &drafted, name).is_ok()), [true, false]);
    }

    #[test]
    fn a_spawn_may_take_exec_from_the_agent_that_it_starts() {
        let (config, spawned) = (config(), chain([Step::Subagent { depth: 1 }, narrow("exec", Some("git"))]));
        for name in ["held", "free"] {
            assert_eq!(check_spawner(&config, &spawned, name), Ok(()));
            assert_eq!(check_sender(&config, name, &spawned, &spawned), Ok(()));
        }
    }

    #[test]
    fn a_confined_agents_command_needs_allow_exec_and_a_spawn_that_lists_no_programs() {
        let may_run = |name, is_confined, steps: &[Step]| {
            check_command(&config(), &chain(steps), name, is_confined, "make").is_ok()
        };
        assert!(
            may_run("held", true, &[narrow("write", None)]) && may_run("held", true, &[narrow("write", Some("*"))])
        );
        assert!(!may_run("held", true, &[narrow("write", Some("git"))]) && !may_run("quiet", true, &[]));
        assert!(may_run("free", false, &[]) && !may_run("free", false, &[narrow("write", None)]));
        assert!(!may_run("held", false, &[]));
    }
}
