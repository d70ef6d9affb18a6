//! What an outside agent asks creel's leave for, apart from files and URLs, which its permit judges.

use creel_core::config::Config;
use creel_core::rules::ProgramRule;

use super::starting::confine;
use super::steps::{is_narrowed, lists_program, narrowings};
use crate::layer::Source;
use crate::{Chain, Refusal};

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
