//! Whether an outside agent may be started, at its spawn and again at each turn.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use creel_core::config::{AcpAgent, Config};
use creel_core::path::GuestPath;
use creel_grants::{Authority, Chain, Refusal, outside};
use creel_store::AcpSpec;

use crate::turn::TurnContext;

/// What a spawn asks for.
pub(crate) struct Wanted {
    pub agent: Option<String>,
    pub cwd: Option<String>,
    pub env: BTreeMap<String, String>,
}

/// `chain` and `child` are the chain and the authority that the child would have.
pub(crate) fn for_spawn(config: &Config, chain: &Chain, child: &Authority, wanted: Wanted) -> Result<AcpSpec, Refusal> {
    let agent = wanted.agent.or(config.acp.default_agent.clone()).unwrap_or_default();
    outside::check_spawner(config, chain, &agent)?;
    outside::check_tool_policy(child, &agent)?;
    let cwd = working_folder(child, &agent, &GuestPath::new(wanted.cwd.unwrap_or_default()))?;
    outside::allowed_agent(config, &agent, &wanted.env)?;
    Ok(AcpSpec { agent, cwd, env: wanted.env })
}

/// The config or the folder may have changed since the spawn.
pub(super) fn for_turn<'a>(context: TurnContext<'a>, spec: &AcpSpec) -> Result<&'a AcpAgent, Refusal> {
    if let Some(child) = context.spec {
        outside::check_spawner(context.config(), &child.chain, &spec.agent)?;
        outside::check_sender(context.config(), &spec.agent, &child.chain, &context.turn.scope.chain)?;
    }
    let authority = &context.gate.access.authority;
    outside::check_tool_policy(authority, &spec.agent)?;
    let leads_to = working_folder(authority, &spec.agent, &GuestPath::new(authority.mounts().guest_path(&spec.cwd)))?;
    outside::check_same_folder(&spec.agent, &spec.cwd, &leads_to)?;
    outside::allowed_agent(context.config(), &spec.agent, &spec.env)
}

fn working_folder(authority: &Authority, agent: &str, cwd: &GuestPath) -> Result<PathBuf, Refusal> {
    let is_folder =
        |path: &Path, is_workspace| if is_workspace { std::fs::create_dir_all(path).is_ok() } else { path.is_dir() };
    outside::working_folder(authority, agent, cwd, is_folder)
}
