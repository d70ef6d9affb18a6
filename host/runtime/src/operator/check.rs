//! What a valid config still lacks on this machine.

use creel_core::config::{Account, ChatAccess, DmPolicy, DmScope};
use creel_core::rules::ToolPolicy;
use creel_core::text;

use super::Operator;
use crate::brain;

impl Operator {
    pub fn warnings(&self) -> Vec<String> {
        let (host, config) = (&self.0, &self.0.config);
        let mut warnings: Vec<String> = Vec::new();
        let models: Vec<&String> = config.chosen_models().collect();
        let unused = config.providers.keys().filter(|name| !config.names_provider(name));
        let unused: Vec<_> = unused.map(|name| format!("models.providers.{name}.")).collect();
        for (key, credential) in
            config.credentials().into_iter().filter(|(key, _)| !unused.iter().any(|prefix| key.starts_with(prefix)))
        {
            warnings.extend(credential.reveal().err().map(|why| format!("{key}: {why}")));
        }
        warnings.extend(models.iter().filter_map(|model| brain::check(host, model).err()));
        for agent in &config.agents {
            let id = &agent.id;
            if !agent.workspace.is_dir() && !agent.workspace.starts_with(config.home.root()) {
                warnings.push(format!(
                    "agent {id}: the workspace {} does not exist; its first run makes it",
                    agent.workspace.display()
                ));
            }
            let missing = agent.grants.fs.iter().filter(|grant| !grant.host.exists());
            warnings.extend(
                missing.map(|grant| format!("agent {id}: the granted path {} does not exist", grant.host.display())),
            );
            warnings.extend(
                self.unknown_tools(&agent.tools)
                    .map(|name| format!("agent {id}: the allow list names `{name}`, which is no tool here")),
            );
            let unknown = agent.grants.plugins.keys().filter(|name| host.plugins.named(name).is_none());
            warnings.extend(
                unknown.map(|name| format!("agent {id}: grants.plugins.{name} is for a plugin that is not installed")),
            );
            let unpriced =
                |model: &&String| creel_models::Model::find(config, model).is_ok_and(|model| model.price().is_none());
            let own = agent
                .model
                .iter()
                .chain(&agent.subagents.model)
                .flat_map(|choice| &choice.0)
                .filter(|_| agent.budget.usd.is_some());
            warnings.extend(
                own.filter(unpriced)
                    .map(|model| format!("agent {id}: budget.usd will refuse {model}, which has no `cost`")),
            );
        }
        for (key, policy) in
            [("tools", &config.tools.policy()), ("tools.subagents.tools", &config.tools.subagents.tools)]
        {
            warnings.extend(
                self.unknown_tools(policy)
                    .map(|name| format!("{key}: the allow list names `{name}`, which is no tool here")),
            );
        }
        let unknown = config
            .plugins
            .entries
            .keys()
            .filter(|name| host.plugins.named(name).is_none_or(|plugin| plugin.approved_needs().is_none()));
        warnings.extend(unknown.map(|name| format!("plugins.entries.{name} is for a plugin that is not installed")));
        let damaged =
            host.plugins.all().filter_map(|plugin| Some((plugin.manifest.name.clone(), plugin.verify().err()?)));
        warnings.extend(damaged.map(|(name, why)| format!("the plugin {name} cannot be loaded: {why}")));
        let has_guests = |account: &Account| {
            let ChatAccess { dm_policy, allow_from, owners, .. } = &account.access;
            match dm_policy {
                DmPolicy::Allowlist => allow_from.iter().any(|id| !owners.contains(id)),
                other => *other != DmPolicy::Disabled,
            }
        };
        if config.session.dm_scope == DmScope::Main && config.channels.0.iter().any(has_guests) {
            warnings.push("session.dmScope is \"main\", so people who are not owners share the owner's history".into());
        }
        let mut seen = std::collections::HashSet::new();
        warnings
            .into_iter()
            .map(|warning| text::one_line(&warning).into_owned())
            .filter(|warning| seen.insert(warning.clone()))
            .collect()
    }

    fn unknown_tools<'a>(&'a self, policy: &'a ToolPolicy) -> impl Iterator<Item = &'a str> {
        let plugins = &self.0.plugins;
        let entries =
            policy.allow.iter().chain(&policy.also_allow).filter(|entry| !entry.as_str().starts_with("group:"));
        let unknown = entries.filter(|entry| {
            plugins.brain(entry.as_str()).is_none() && !plugins.tools().any(|tool| entry.matches(tool.policy_name()))
        });
        unknown.map(|entry| entry.as_str())
    }
}
