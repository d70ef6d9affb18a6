//! What `creel check` says of native programs and outside agents.

mod git;
mod links;
mod repository;

use std::sync::Arc;

use creel_core::config::{Agent, Config};
use creel_grants::Refusal;
use creel_sandbox::programs::StartError;
use creel_tools::{Gate, Identity, Registry, Toolbox};

use crate::explain::SHELL;

/// Stands for a session's scratch folder, which is never made.
pub(crate) const NO_SESSION: &str = "check";

pub(crate) fn warnings(toolbox: &Arc<Toolbox>, registry: &Arc<Registry>) -> Vec<String> {
    let config = &registry.setup.config;
    let mut warnings = Vec::new();
    for key in config.secrets_shown_to_programs() {
        warnings.push(format!(
            "{key} looks like a secret, and every program can read it. Under `secrets`, it would be used and never seen"
        ));
    }
    let (confined, unconfined) = outside_agents(config);
    for name in unconfined {
        warnings.push(format!(
            "the outside agent {name} runs outside the sandbox, with all your rights; set acp.agents.{name}.confined to true"
        ));
    }
    let runs_programs = |agent: &&Agent| !agent.grants.programs.is_empty() || !confined.is_empty();
    if config.agents.iter().any(|agent| runs_programs(&agent)) {
        match creel_programs::check_machine() {
            Ok(shortfalls) => warnings.extend(shortfalls),
            Err(unavailable) => warnings.push(format!("no native program or confined agent can start: {unavailable}")),
        }
    }
    for agent in config.agents.iter().filter(runs_programs) {
        let own = agent_warnings(toolbox, registry, agent).unwrap_or_else(|refusal| vec![refusal.to_string()]);
        warnings.extend(own.iter().map(|warning| format!("agent {}: {warning}", agent.id)));
    }
    warnings
}

/// The names of the allowed ones that are confined, and of those that are not.
fn outside_agents(Config { acp, .. }: &Config) -> (Vec<&String>, Vec<&String>) {
    acp.allowed_agents.iter().partition(|name| acp.agents.get(*name).is_some_and(|agent| agent.confined))
}

fn agent_warnings(toolbox: &Arc<Toolbox>, registry: &Arc<Registry>, agent: &Agent) -> Result<Vec<String>, Refusal> {
    let chain = registry.setup.root_chain(&agent.id, None, NO_SESSION);
    let subagents = registry.setup.authority(&chain.child(&agent.id))?;
    let gate = Gate::new(toolbox, registry.clone(), chain, Identity::nobody(NO_SESSION))?;
    let own = gate.access.authority.file_tools_permit();
    let mut warnings =
        [git::warnings(&own, &subagents.host_permit()), links::warnings(&own, &registry.setup.config.home)].concat();
    let Some(shell) = registry.tool(SHELL).filter(|_| !agent.grants.programs.is_empty()) else { return Ok(warnings) };
    if let Err(refusal) = gate.check(shell) {
        warnings.push(format!("its programs cannot be started without `exec`, which is {refusal}"));
    }
    let permit = shell.plugin.as_ref().and_then(|plugin| gate.access.programs_permit(plugin, shell.traits.network));
    let Some(permit) = permit else { return Ok(warnings) };
    if let Err(refusal) = creel_programs::check_any_program_can_start(&permit) {
        warnings.push(refusal.to_string());
    }
    for mount in permit.mounts().iter().filter(|mount| creel_programs::is_the_sandboxs_own(&permit, &mount.guest)) {
        let path = mount.guest.display();
        warnings.push(format!("its programs get the sandbox's own files at {path}, in place of the granted ones. Give that grant another `guest` path"));
    }
    for program in agent.grants.programs.iter().filter(|rule| !rule.is_any()) {
        if let Err(StartError::NotFound(why)) = creel_programs::check_start(&permit, program.as_str()) {
            warnings.push(format!("the granted program {why}"));
        }
    }
    Ok(warnings)
}
