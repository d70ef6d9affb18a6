//! `acp`: outside coding agents. Their processes are not sandboxed, unless they are `confined`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::env::Credential;
use super::error::Result;
use super::location::Location;
use crate::text;

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Acp {
    /// The agents that may be spawned.
    pub allowed_agents: Vec<String>,
    pub default_agent: Option<String>,
    pub agents: BTreeMap<String, AcpAgent>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AcpAgent {
    pub command: String,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, Credential>,
    /// The variables that a spawn may set.
    #[serde(default)]
    pub allow_env: Vec<String>,
    /// Whether its process runs as a native program does, under its session's grants.
    #[serde(default)]
    pub confined: bool,
    /// Whether its requests to run a command are approved.
    #[serde(default)]
    pub allow_exec: bool,
    /// Which of the agent's sign-in methods to use, by id.
    pub auth_method: Option<String>,
}

impl Acp {
    pub(super) fn check(&self, at: &Location<'_>) -> Result {
        for (name, agent) in &self.agents {
            let at = at.key("agents").key(name);
            at.require(text::is_name(name), "name an agent with letters, digits, `_` and `-`")?;
            // A relative path would be looked up in the spawn's folder, which a model can write to.
            let anchored = agent.command.starts_with('/') || !agent.command.contains('/');
            at.key("command").require(
                anchored && !agent.command.is_empty(),
                "give a program's name or its absolute path, and put its arguments in `args`",
            )?;
        }
        let require_defined = |key: &str, name: &String| {
            let message = format_args!("there is no acp.agents.{name}; define it as {{ command, args }}");
            at.key(key).require(self.agents.contains_key(name), message)
        };
        for name in &self.allowed_agents {
            require_defined("allowedAgents", name)?;
        }
        if let Some(name) = &self.default_agent {
            require_defined("defaultAgent", name)?;
        }
        Ok(())
    }
}
