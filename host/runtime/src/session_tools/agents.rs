//! `agents_list`.

use creel_core::ToolOutput;
use creel_tools::Traits;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::call::{Result, ToolContext};
use super::definition::{READ_ONLY, SessionTool};

/// List the agents that you can spawn.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListAgents {}

impl SessionTool for ListAgents {
    const NAME: &str = "agents_list";
    const TRAITS: Traits = Traits { is_offered: |authority| authority.config().agents.len() > 1, ..READ_ONLY };

    async fn run(self, context: ToolContext<'_>) -> Result {
        let own = context.own_agent()?;
        let allowed = context.config.agents.iter().filter(|agent| own.may_delegate_to(&agent.id));
        let agents: Vec<_> = allowed
            .map(|agent| json!({ "id": agent.id, "name": agent.name, "description": agent.description }))
            .collect();
        let allows_any = own.subagents.allow_agents.iter().flatten().any(|name| name == "*");
        Ok(ToolOutput::json(json!({ "requester": own.id, "allowAny": allows_any, "agents": agents })))
    }
}
