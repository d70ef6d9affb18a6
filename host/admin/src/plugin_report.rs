//! Each plugin with what it needs, who may use it, and whether it can be used.

use creel_core::Needs;
use creel_core::rules::ToolName;
use creel_tools::{Kind, Plugin, Setup};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PluginInfo {
    pub name: String,
    pub version: String,
    pub description: String,
    pub digest: String,
    pub source: String,
    /// `tool`, `agent`, `foreign` or `mcp`; `null` if its record is damaged.
    #[schemars(with = "Option<String>")]
    pub kind: Option<Kind>,
    pub tools: Vec<String>,
    /// What the operator approved. A built-in has whatever the session has.
    #[schemars(with = "Option<Value>")]
    pub needs: Option<Needs>,
    /// The agents whose tool policy admits it, or one of its tools.
    pub agents: Vec<String>,
    /// Why it cannot be used.
    pub problem: Option<String>,
}

/// The built-in ones, the installed ones, and then those whose record is damaged. It blocks, to read each one's code.
pub(crate) fn report(setup: &Setup) -> Vec<PluginInfo> {
    let damaged = setup.plugins.damaged.iter().map(|(name, cause)| PluginInfo {
        name: name.clone(),
        problem: Some(format!("{cause}. Install it again, or run: creel plugin remove {name}")),
        ..PluginInfo::default()
    });
    setup.plugins.all().map(|plugin| describe(setup, plugin)).chain(damaged).collect()
}

fn describe(setup: &Setup, plugin: &Plugin) -> PluginInfo {
    let manifest = plugin.manifest();
    PluginInfo {
        name: manifest.name.clone(),
        version: manifest.version.clone(),
        description: manifest.description.clone(),
        digest: plugin.approval.digest.to_string(),
        source: plugin.approval.source.clone(),
        kind: Some(plugin.approval.kind),
        tools: manifest.tools.iter().map(|tool| tool.name.clone()).collect(),
        needs: plugin.approved_needs().cloned(),
        agents: users_of(setup, plugin),
        problem: plugin.verify().err().map(|error| error.to_string()),
    }
}

fn users_of(setup: &Setup, plugin: &Plugin) -> Vec<String> {
    let third_party = plugin.is_third_party().then(|| plugin.name());
    let mut users = Vec::new();
    for agent in &setup.config.agents {
        let Ok(authority) = setup.authority(&setup.root_chain(&agent.id, None, "plugins")) else { continue };
        let may_use = if plugin.is_brain() {
            third_party.is_none_or(|name| authority.check_brain(name).is_ok())
        } else {
            let mut tools = plugin.manifest().tools.iter();
            tools.any(|tool| authority.admits(ToolName { name: &tool.name, plugin: third_party }))
        };
        if may_use {
            users.push(agent.id.to_string());
        }
    }
    users
}
