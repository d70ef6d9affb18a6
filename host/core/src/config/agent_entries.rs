//! Checks the entries of `agents`, and folds `agents.defaults` into each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::agent::{Agent, AgentEntry, Defaults, Delegation, FsGrant, Grants};
use super::error::Result;
use super::location::Location;
use super::models::{Choices, ModelChoice, check_choice};
use super::settings::Secret;
use crate::path::{self, DATA, TMP, WORKSPACE};
use crate::rules::ToolPolicy;
use crate::{AgentId, Budget, Home, text};

/// An agent's entry, with its id and its place in the file.
pub(super) struct WrittenAgent<'a> {
    pub id: AgentId,
    pub entry: AgentEntry,
    pub at: Location<'a>,
}

/// The agents of `agents.list` or `agents.entries`, with the default one first. If there are none, `main`.
pub(super) fn in_order<'a>(
    list: Vec<AgentEntry>,
    entries: BTreeMap<String, AgentEntry>,
    at: &Location<'a>,
) -> Result<Vec<WrittenAgent<'a>>> {
    at.key("entries").require(list.is_empty() || entries.is_empty(), "use either agents.list or agents.entries")?;
    let mut agents = Vec::new();
    for (index, entry) in list.into_iter().enumerate() {
        let at = at.key("list").key(index);
        let id = entry.id.clone().ok_or_else(|| at.error("an agent needs an id, such as id: \"main\""))?;
        add_distinct(&mut agents, WrittenAgent { id, entry, at })?;
    }
    for (key, entry) in entries {
        let at = at.key("entries").key(&key);
        let id = at.check(key.parse())?;
        at.require(entry.id.is_none(), "the key is the agent's id; remove `id`")?;
        add_distinct(&mut agents, WrittenAgent { id, entry, at })?;
    }
    if agents.is_empty() {
        agents.push(WrittenAgent { id: AgentId::main(), entry: AgentEntry::default(), at: at.clone() });
    }
    agents.sort_by_key(|agent| {
        // A list keeps its order. `entries` has none to go by, so there `main` comes before the rest.
        let follows_main = agent.entry.id.is_none() && agent.id != AgentId::main();
        (!agent.entry.default, follows_main)
    });
    Ok(agents)
}

fn add_distinct<'a>(agents: &mut Vec<WrittenAgent<'a>>, agent: WrittenAgent<'a>) -> Result {
    let WrittenAgent { id, entry, at } = &agent;
    let is_new = agents.iter().all(|other| other.id != *id);
    at.key("id").require(is_new, format_args!("there is already an agent `{id}`"))?;
    let is_second_default = entry.default && agents.iter().any(|other| other.entry.default);
    at.key("default").require(!is_second_default, "only one agent can be the default")?;
    agents.push(agent);
    Ok(())
}

/// The parts of the config that an agent's entry is checked against.
pub(super) struct AgentResolver<'a> {
    pub home: &'a Home,
    pub choices: Choices<'a>,
    pub secrets: &'a BTreeMap<String, Secret>,
    pub agents: &'a [AgentId],
}

impl AgentResolver<'_> {
    /// Checks `agents.defaults`, and makes its paths absolute.
    pub fn defaults(&self, mut defaults: Defaults, at: &Location<'_>) -> Result<Defaults> {
        let subagents = &defaults.subagents;
        at.within("timeoutSeconds", defaults.timeout_seconds, 1..=u32::MAX)?;
        at.within("maxConcurrent", defaults.max_concurrent, 1..=100_000)?;
        at.within("subagents.maxSpawnDepth", subagents.max_spawn_depth, 1..=5)?;
        at.within("subagents.maxChildrenPerAgent", subagents.max_children_per_agent, 1..=10_000)?;
        at.within("subagents.maxConcurrent", subagents.max_concurrent, 1..=100_000)?;
        at.within("subagents.archiveAfterMinutes", subagents.archive_after_minutes, 1..=u32::MAX)?;
        self.check_shared_keys(defaults.model.as_ref(), &defaults.budget, &subagents.delegation(), at)?;
        if let Some(path) = &mut defaults.workspace {
            *path = self.workspace(path, at)?;
        }
        self.resolve_grants(&mut defaults.grants, &[], &at.key("grants"))?;
        defaults.memory_search.resolve(self.choices.providers, &at.key("memorySearch"))?;
        Ok(defaults)
    }

    pub fn agent(&self, written: WrittenAgent<'_>, defaults: &Defaults) -> Result<Agent> {
        let WrittenAgent { id, mut entry, at } = written;
        if let Some(permissions) = entry.permissions {
            let at = at.key("permissions");
            at.require(entry.tools.allow.is_empty(), "permissions is short for tools.allow; give one of them")?;
            at.require(
                !permissions.is_empty(),
                "an empty list would admit every tool; for none, write tools: { deny: [\"*\"] }",
            )?;
            entry.tools.allow = permissions;
        }
        check_tool_policy(&entry.tools, &at.key("tools"))?;
        self.check_shared_keys(entry.model.as_ref(), &entry.budget, &entry.subagents, &at)?;
        self.resolve_grants(&mut entry.grants, &defaults.grants.fs, &at.key("grants"))?;
        let workspace = match (&entry.workspace, &defaults.workspace) {
            (Some(own), _) => self.workspace(own, &at)?,
            (None, Some(shared)) => shared.clone(),
            (None, None) => self.home.workspace(&id),
        };
        let memory_search = entry.memory_search.or(&defaults.memory_search);
        let embedder = memory_search.resolve(self.choices.providers, &at.key("memorySearch"))?;
        Ok(Agent {
            id,
            name: entry.name,
            description: entry.description,
            workspace,
            model: entry.model.or(defaults.model.clone()),
            tools: entry.tools,
            grants: entry.grants.added_to(defaults.grants.clone()),
            budget: entry.budget.or(defaults.budget),
            subagents: entry.subagents.or(defaults.subagents.delegation()),
            skills: entry.skills,
            embedder: embedder.map(Arc::new),
        })
    }

    /// Checks the keys that an agent's entry has in common with `agents.defaults`.
    fn check_shared_keys(
        &self,
        model: Option<&ModelChoice>,
        budget: &Budget,
        subagents: &Delegation,
        at: &Location<'_>,
    ) -> Result {
        at.within("budget.usd", budget.usd, 0.0..=1e9)?;
        if let Some(choice) = model {
            check_choice(self.choices, choice, &at.key("model"))?;
        }
        if let Some(choice) = &subagents.model {
            check_choice(self.choices, choice, &at.keys("subagents.model"))?;
        }
        for name in subagents.allow_agents.iter().flatten().filter(|name| *name != "*") {
            let is_known = self.agents.iter().any(|id| id.as_str().eq_ignore_ascii_case(name));
            let message = format_args!("there is no agent `{name}`; the agents are {}", text::listed(self.agents));
            at.keys("subagents.allowAgents").require(is_known, message)?;
        }
        Ok(())
    }

    fn workspace(&self, path: &Path, at: &Location<'_>) -> Result<PathBuf> {
        let at = at.key("workspace");
        let path = at.check(absolute(path, at.file()))?;
        at.require(!self.home.is_reserved(&path), "creel keeps its own state there; choose another folder")?;
        Ok(path)
    }

    /// Checks `grants`, and gives each folder an absolute host path and a guest path that no other folder has.
    fn resolve_grants(&self, grants: &mut Grants, inherited: &[FsGrant], at: &Location<'_>) -> Result {
        let mut taken: Vec<PathBuf> = ["/", WORKSPACE, TMP, DATA].map(PathBuf::from).into();
        taken.extend(inherited.iter().filter_map(|grant| grant.guest.clone()));
        for (index, grant) in grants.fs.iter_mut().enumerate() {
            let at = at.key("fs").key(index);
            grant.host = at.key("host").check(absolute(&grant.host, at.file()))?;
            let guest = grant.guest.as_ref().unwrap_or(&grant.host);
            at.key("guest").require(guest.is_absolute(), "must be an absolute path, such as \"/exports\"")?;
            let guest = path::join(Path::new("/"), guest);
            at.key("guest").require(
                !taken.contains(&guest),
                format_args!("{} is taken; choose another guest path", guest.display()),
            )?;
            taken.push(guest.clone());
            grant.guest = Some(guest);
        }
        let of_plugins = grants.plugins.values().flat_map(|plugin| plugin.secrets.iter().flatten());
        for name in grants.secrets.iter().map(|secret| &secret.name).chain(of_plugins) {
            let message =
                format_args!("there is no secret `{name}`; the secrets are {}", text::listed(self.secrets.keys()));
            at.key("secrets").require(self.secrets.contains_key(name), message)?;
        }
        for (name, plugin) in &grants.plugins {
            plugin.limits.check(&at.key("plugins").key(name))?;
        }
        resolve_env(&mut grants.env, &at.key("env"))?;
        grants.limits.check(at)
    }
}

pub(super) fn check_tool_policy(policy: &ToolPolicy, at: &Location<'_>) -> Result {
    let message = "alsoAllow widens a profile and cannot stand beside an allow list; move its entries there";
    at.key("alsoAllow").require(policy.allow.is_empty() || policy.also_allow.is_empty(), message)
}

/// Checks the variables, and expands each `~` that begins a value or follows a `:` in it, as a shell does.
fn resolve_env(env: &mut BTreeMap<String, String>, at: &Location<'_>) -> Result {
    for (name, value) in env {
        let at = at.key(name);
        at.require(text::is_variable_name(name), "name a variable with letters, digits and `_`")?;
        at.require(!value.contains('\0'), "a value cannot hold a NUL character")?;
        let mut parts = Vec::new();
        for part in value.split(':') {
            if part == "~" || part.starts_with("~/") {
                parts.push(at.check(absolute(Path::new(part), at.file()))?.to_string_lossy().into_owned());
            } else {
                parts.push(part.into());
            }
        }
        let is_anchored = name != "PATH" || parts.iter().all(|folder| folder.starts_with('/'));
        at.require(is_anchored, "each folder of PATH must start with `/` or `~/`")?;
        *value = parts.join(":");
    }
    Ok(())
}

/// Expands `~`, and reads a relative path from the config file's folder.
pub(super) fn absolute(path: &Path, config_file: &Path) -> Result<PathBuf, &'static str> {
    if path.as_os_str().is_empty() {
        return Err("a path cannot be empty");
    }
    if let Ok(below_home) = path.strip_prefix("~") {
        let home = std::env::home_dir().ok_or("there is no home folder for `~`")?;
        return Ok(path::join(&home, below_home));
    }
    Ok(path::join(config_file.parent().unwrap_or(config_file), path))
}
