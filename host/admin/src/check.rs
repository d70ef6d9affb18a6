//! What a valid config still lacks on this machine.

use std::collections::HashSet;
use std::sync::Arc;

use creel_core::config::{Account, Agent, ChatAccess, Config, DmPolicy, DmScope, Placement};
use creel_core::rules::{ToolPattern, ToolPolicy};
use creel_core::text;
use creel_runtime::internal::{Models, Skills};
use creel_sandbox::fs::Files;
use creel_tools::{Registry, Setup, Toolbox};

use crate::check_programs::{self, NO_SESSION};
use crate::import::NOWHERE;

/// Each on one line, and none twice.
pub(crate) fn warnings(toolbox: &Arc<Toolbox>, models: &Models) -> Vec<String> {
    let registry = &toolbox.current();
    let setup = &registry.setup;
    let config = &setup.config;
    let mut warnings = missing_credentials(config);
    for model in config.chosen_models() {
        if let Err(error) = models.check(setup, model) {
            warnings.push(error.to_string());
        }
    }
    for (name, _) in config.providers.iter().filter(|(_, provider)| provider.base_url.as_str().starts_with(NOWHERE)) {
        warnings
            .push(format!("models.providers.{name} could not be imported; give its baseUrl, or choose another model"));
    }
    for agent in &config.agents {
        let own = agent_warnings(registry, agent);
        warnings.extend(own.iter().map(|warning| format!("agent {}: {warning}", agent.id)));
    }
    for (key, policy) in [("tools", &config.tools.policy()), ("tools.subagents.tools", &config.tools.subagents.tools)] {
        warnings.extend(unknown_tools(registry, policy).iter().map(|warning| format!("{key}: {warning}")));
    }
    warnings.extend(check_programs::warnings(toolbox, registry));
    warnings.extend(plugin_warnings(setup));
    if config.session.dm_scope == DmScope::Main && config.channels.0.iter().any(hears_non_owners) {
        warnings.push("session.dmScope is \"main\", so people who are not owners share the owner's history".into());
    }

    let mut seen = HashSet::new();
    let lines = warnings.iter().map(|warning| text::one_line(warning).into_owned());
    lines.filter(|line| seen.insert(line.clone())).collect()
}

/// The key of a provider that nothing names is not needed.
fn missing_credentials(config: &Config) -> Vec<String> {
    let unused_providers = config.providers.keys().filter(|name| !config.names_provider(name));
    let unused_prefixes: Vec<_> = unused_providers.map(|name| format!("models.providers.{name}.")).collect();
    let mut warnings = Vec::new();
    for (key, credential) in config.credentials() {
        let is_needed = !unused_prefixes.iter().any(|prefix| key.starts_with(prefix));
        if is_needed && let Err(why) = credential.reveal() {
            warnings.push(format!("{key}: {why}"));
        }
    }
    warnings
}

fn agent_warnings(registry: &Registry, agent: &Agent) -> Vec<String> {
    let Setup { config, plugins, .. } = &*registry.setup;
    let mut warnings = Vec::new();
    if !agent.workspace.is_dir() && !agent.workspace.starts_with(config.home.root()) {
        warnings.push(format!("the workspace {} does not exist; its first run makes it", agent.workspace.display()));
    }
    for grant in agent.grants.fs.iter().filter(|grant| !grant.host.exists()) {
        warnings.push(format!("the granted path {} does not exist", grant.host.display()));
    }
    warnings.extend(unknown_tools(registry, &agent.tools));
    for name in agent.grants.plugins.keys().filter(|name| plugins.named(name).is_none()) {
        warnings.push(format!("grants.plugins.{name} is for a plugin that is not installed"));
    }
    warnings.extend(competing_secrets(config, agent));
    warnings.extend(skill_warnings(&registry.setup, agent));
    if agent.budget.usd.is_some() {
        for name in agent.model.iter().chain(&agent.subagents.model).flat_map(|choice| &choice.0) {
            if creel_models::Model::find(config, name).is_ok_and(|model| model.price().is_none()) {
                warnings.push(format!("budget.usd will refuse {name}, which has no `cost`"));
            }
        }
    }
    warnings
}

/// Secrets are added in the order of their names, so the last of two in one header or parameter replaces the first.
fn competing_secrets(config: &Config, agent: &Agent) -> Vec<String> {
    let place = |name: &String| {
        let secret = config.secrets.get(name)?;
        let placement = match &secret.placement {
            Placement::Header(header) => Placement::Header(header.to_ascii_lowercase()),
            query => query.clone(),
        };
        Some((&secret.send_to, placement))
    };
    let mut warnings = Vec::new();
    for first in &agent.grants.secrets {
        for last in agent.grants.secrets.iter().filter(|last| last.name > first.name) {
            let serve_one_tool =
                first.plugin.as_ref().is_none_or(|plugin| last.plugin.is_none() || last.is_for(plugin));
            if serve_one_tool && place(&first.name) == place(&last.name) {
                let [first, last] = [&first.name, &last.name];
                warnings.push(format!("the secrets {first} and {last} take the same place in a request, so only {last} is sent; revoke one"));
            }
        }
    }
    warnings
}

fn skill_warnings(setup: &Setup, agent: &Agent) -> Vec<String> {
    // An agent that cannot be resolved has a warning of its own at its first run.
    let Ok(authority) = setup.authority(&setup.root_chain(&agent.id, None, NO_SESSION)) else { return Vec::new() };
    // Looking into a workspace that is missing would make it.
    let found = agent.workspace.is_dir().then(|| Skills::find(&Files::for_host(authority.host_permit())));
    let Skills { listed, mut left_out } = found.unwrap_or_default();
    for name in agent.skills.iter().flatten().filter(|name| listed.iter().all(|skill| skill.name != **name)) {
        left_out.push(format!("its skills name `{name}`, which its workspace does not offer"));
    }
    left_out
}

fn unknown_tools(registry: &Registry, policy: &ToolPolicy) -> Vec<String> {
    let mut warnings = Vec::new();
    for entry in policy.allow.iter().chain(&policy.also_allow) {
        if !names_a_tool(registry, entry) {
            warnings.push(format!("the allow list names `{entry}`, which is no tool here"));
        }
    }
    let unknown_asked = policy.ask.iter().filter(|entry| !names_a_tool(registry, entry));
    warnings.extend(unknown_asked.map(|entry| format!("the ask list names `{entry}`, which is no tool here")));
    warnings
}

/// Whether an entry of a tool policy stands for anything here.
pub(crate) fn names_a_tool(registry: &Registry, entry: &ToolPattern) -> bool {
    entry.as_str().starts_with("group:")
        || registry.setup.plugins.brain(entry.as_str()).is_some()
        || registry.tools().any(|tool| entry.matches(tool.policy_name()))
}

fn plugin_warnings(Setup { config, plugins, .. }: &Setup) -> Vec<String> {
    let mut warnings = Vec::new();
    for name in config.plugins.entries.keys() {
        if !plugins.named(name).is_some_and(|plugin| plugin.is_third_party()) {
            warnings.push(format!("plugins.entries.{name} is for a plugin that is not installed"));
        }
    }
    for plugin in plugins.all() {
        if let Err(why) = plugin.verify() {
            warnings.push(format!("the plugin {} cannot be loaded: {why}", plugin.name()));
        }
    }
    warnings
}

fn hears_non_owners(account: &Account) -> bool {
    let ChatAccess { dm_policy, allow_from, owners, .. } = &account.access;
    match dm_policy {
        DmPolicy::Disabled => false,
        DmPolicy::Allowlist => allow_from.iter().any(|id| !owners.contains(id)),
        DmPolicy::Open | DmPolicy::Pairing => true,
    }
}
