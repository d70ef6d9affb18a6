//! Turns the file's shape into a [`Config`]: checks what types cannot, fills in defaults, resolves paths.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::agent::{AgentEntry, Defaults, Delegation};
use super::channels::Channels;
use super::settings::{File, Plugins};
use super::source::Source;
use super::{Agent, Binding, Config, ConfigError, Grants, Limits, ModelChoice, Provider, Secret, WebSearch};
use crate::path::{self, DATA, TMP, WORKSPACE};
use crate::rules::ToolPolicy;
use crate::{AgentId, Budget, Home, text};

pub(super) type Result<T = ()> = std::result::Result<T, ConfigError>;

/// A place in the file, for error messages.
#[derive(Clone)]
pub(super) struct At<'a>(&'a Source<'a>, Vec<String>);

impl At<'_> {
    /// `keys` may hold several, joined by dots.
    pub fn keys(&self, keys: &str) -> Self {
        keys.split('.').fold(self.clone(), |at, key| at.key(key))
    }

    pub fn key(&self, key: impl Display) -> Self {
        Self(self.0, [&self.1[..], &[key.to_string()]].concat())
    }

    pub fn error(&self, message: impl Display) -> ConfigError {
        self.0.error(&self.1, message)
    }

    pub fn check<T>(&self, result: std::result::Result<T, impl Display>) -> Result<T> {
        result.map_err(|why| self.error(why))
    }

    pub fn require(&self, holds: bool, message: impl Display) -> Result {
        if holds { Ok(()) } else { Err(self.error(message)) }
    }

    pub fn within<T: PartialOrd + Display>(
        &self,
        key: &str,
        value: impl Into<Option<T>>,
        range: RangeInclusive<T>,
    ) -> Result {
        let holds = value.into().is_none_or(|value| range.contains(&value));
        self.keys(key).require(holds, format_args!("must be from {} to {}", range.start(), range.end()))
    }
}

/// What an agent's entry is checked against.
struct Known<'a> {
    home: &'a Home,
    providers: &'a BTreeMap<String, Provider>,
    secrets: &'a BTreeMap<String, Secret>,
    agents: Vec<AgentId>,
}

pub(super) fn resolve(file: File, home: Home, source: &Source<'_>) -> Result<Config> {
    let File { models, mut secrets, agents, tools, session, network, plugins, gateway, channels, bindings, acp, cron } =
        file;
    let root = At(source, Vec::new());
    let providers = super::models::resolve(models.providers, &root.keys("models.providers"))?;
    for name in secrets.keys() {
        let usable = text::is_name(name) && name != WebSearch::SECRET;
        root.key("secrets")
            .key(name)
            .require(usable, "name a secret with letters, digits, `_` and `-`; `web_search` is reserved")?;
    }
    policy(&tools.policy(), &root.key("tools"))?;
    policy(&tools.subagents.tools, &root.keys("tools.subagents.tools"))?;
    root.within("session.agentToAgent.maxPingPongTurns", session.agent_to_agent.max_ping_pong_turns, 0..=5)?;
    let usable_proxy = network.proxy.as_ref().is_none_or(|url| matches!(url.scheme(), "http" | "https"));
    root.keys("network.proxy").require(usable_proxy, "must be an http or https URL")?;

    root.within("gateway.maxConcurrentRequests", gateway.max_concurrent_requests, 1..=100_000)?;
    let are_origins = gateway.control_ui.allowed_origins.iter().all(|url| url.origin().is_tuple() && url.path() == "/");
    root.keys("gateway.controlUi.allowedOrigins")
        .require(are_origins, "write origins like \"https://creel.example.org\"")?;
    acp.check(&root.key("acp"))?;
    let plugins = plugin_entries(plugins, &root.keys("plugins.entries"))?;
    for name in channels.keys() {
        let message = format_args!("there is no such channel; the channels are {}", text::listed(crate::Channel::ALL));
        root.key("channels")
            .key(name)
            .require(crate::Channel::ALL.iter().any(|known| known.as_str() == name), message)?;
    }
    let channels = if channels.is_empty() {
        Channels::default()
    } else {
        super::channels::resolve(&source.value()?["channels"], &root.key("channels"))?
    };

    let mut entries = roster(agents.list, agents.entries, &root.key("agents"))?;
    let heartbeats = entries
        .iter_mut()
        .filter_map(|(id, entry, at)| Some((id.clone(), entry.heartbeat.take()?, at.key("heartbeat"))))
        .collect();
    let known = Known {
        home: &home,
        providers: &providers,
        secrets: &secrets,
        agents: entries.iter().map(|e| e.0.clone()).collect(),
    };
    for (index, Binding { agent_id, .. }) in bindings.iter().enumerate() {
        let message = format_args!("there is no agent `{agent_id}`; the agents are {}", text::listed(&known.agents));
        root.key("bindings").key(index).key("agentId").require(known.agents.contains(agent_id), message)?;
    }
    let mut defaults = agents.defaults;
    known.defaults(&mut defaults, &root.keys("agents.defaults"))?;
    let agents =
        entries.into_iter().map(|(id, entry, at)| known.agent(id, entry, &defaults, &at)).collect::<Result<_>>()?;

    let search_key = tools.web.search.as_ref().and_then(|search| search.secret.clone());
    secrets.extend(search_key.map(|secret| (WebSearch::SECRET.into(), secret)));
    let config = Config {
        file: source.file.into(),
        home,
        is_blank: source.is_blank(),
        agents,
        defaults,
        providers,
        secrets,
        tools,
        session,
        network,
        plugins,
        gateway,
        channels,
        bindings,
        acp,
        cron,
        jobs: BTreeMap::new(),
    };
    Ok(Config { jobs: super::jobs::resolve(&config, heartbeats, &root)?, ..config })
}

/// The agents of either spelling, the default one first.
fn roster<'a>(
    list: Vec<AgentEntry>,
    entries: BTreeMap<String, AgentEntry>,
    at: &At<'a>,
) -> Result<Vec<(AgentId, AgentEntry, At<'a>)>> {
    at.key("entries").require(list.is_empty() || entries.is_empty(), "use either agents.list or agents.entries")?;
    let listed = list.into_iter().enumerate().map(|(index, entry)| (None, entry, at.key("list").key(index)));
    let keyed = entries.into_iter().map(|(id, entry)| (Some(id.parse::<AgentId>()), entry, at.key("entries").key(id)));
    let mut roster: Vec<(AgentId, AgentEntry, At<'a>)> = Vec::new();
    for (key, entry, at) in listed.chain(keyed) {
        let key = at.check(key.transpose())?;
        at.require(key.is_none() || entry.id.is_none(), "the key is the agent's id; remove `id`")?;
        let id = key.or(entry.id.clone()).ok_or_else(|| at.error("an agent needs an id, such as id: \"main\""))?;
        at.key("id")
            .require(roster.iter().all(|other| other.0 != id), format_args!("there is already an agent `{id}`"))?;
        at.key("default").require(
            !entry.default || roster.iter().all(|other| !other.1.default),
            "only one agent can be the default",
        )?;
        roster.push((id, entry, at));
    }
    if roster.is_empty() {
        roster.push((AgentId::main(), AgentEntry::default(), at.clone()));
    }
    // `entries` has no order to go by, so there `main` comes first.
    roster.sort_by_key(|(id, entry, _)| (!entry.default, entry.id.is_none() && *id != AgentId::main()));
    Ok(roster)
}

fn policy(policy: &ToolPolicy, at: &At<'_>) -> Result {
    let message = "alsoAllow widens a profile and cannot stand beside an allow list; move its entries there";
    at.key("alsoAllow").require(policy.allow.is_empty() || policy.also_allow.is_empty(), message)
}

fn limits(limits: &Limits, at: &At<'_>) -> Result {
    at.within("limits.timeoutSeconds", limits.timeout_seconds, 0.01..=86_400.0)?;
    at.within("limits.memoryMb", limits.memory_mb, 1..=4096)?;
    at.within("limits.outputKb", limits.output_kb, 1..=8192)?;
    at.within("limits.networkMb", limits.network_mb, 1..=1024)
}

impl Known<'_> {
    fn defaults(&self, defaults: &mut Defaults, at: &At<'_>) -> Result {
        let subagents = &defaults.subagents;
        at.within("timeoutSeconds", defaults.timeout_seconds, 1..=u32::MAX)?;
        at.within("maxConcurrent", defaults.max_concurrent, 1..=100_000)?;
        at.within("subagents.maxSpawnDepth", subagents.max_spawn_depth, 1..=5)?;
        at.within("subagents.maxChildrenPerAgent", subagents.max_children_per_agent, 1..=10_000)?;
        at.within("subagents.maxConcurrent", subagents.max_concurrent, 1..=100_000)?;
        at.within("subagents.archiveAfterMinutes", subagents.archive_after_minutes, 1..=u32::MAX)?;
        self.common(defaults.model.as_ref(), &defaults.budget, &delegation(defaults), at)?;
        defaults.workspace = defaults.workspace.take().map(|path| self.workspace(&path, at)).transpose()?;
        self.grants(&mut defaults.grants, &[], &at.key("grants"))
    }

    fn agent(&self, id: AgentId, mut entry: AgentEntry, defaults: &Defaults, at: &At<'_>) -> Result<Agent> {
        if let Some(permissions) = entry.permissions {
            let at = at.key("permissions");
            at.require(entry.tools.allow.is_empty(), "permissions is short for tools.allow; give one of them")?;
            at.require(
                !permissions.is_empty(),
                "an empty list would admit every tool; for none, write tools: { deny: [\"*\"] }",
            )?;
            entry.tools.allow = permissions;
        }
        policy(&entry.tools, &at.key("tools"))?;
        self.common(entry.model.as_ref(), &entry.budget, &entry.subagents, at)?;
        self.grants(&mut entry.grants, &defaults.grants.fs, &at.key("grants"))?;
        let workspace = entry.workspace.map(|path| self.workspace(&path, at)).transpose()?;
        let (own, shared) = (entry.subagents, delegation(defaults));
        Ok(Agent {
            name: entry.name,
            description: entry.description,
            workspace: workspace.or(defaults.workspace.clone()).unwrap_or_else(|| self.home.workspace(&id)),
            model: entry.model.or(defaults.model.clone()),
            tools: entry.tools,
            grants: entry.grants.over(defaults.grants.clone()),
            budget: entry.budget.or(defaults.budget),
            subagents: Delegation {
                model: own.model.or(shared.model),
                models: own.models.or(shared.models),
                thinking: own.thinking.or(shared.thinking),
                allow_agents: own.allow_agents.or(shared.allow_agents),
            },
            skills: entry.skills,
            id,
        })
    }

    fn common(&self, model: Option<&ModelChoice>, budget: &Budget, subagents: &Delegation, at: &At<'_>) -> Result {
        at.within("budget.usd", budget.usd, 0.0..=1e9)?;
        for (key, choice) in [("model", model), ("subagents.model", subagents.model.as_ref())] {
            if let Some(choice) = choice {
                at.keys(key).check(super::models::check_choice(self.providers, choice))?;
            }
        }
        for name in subagents.allow_agents.iter().flatten().filter(|name| *name != "*") {
            let known = self.agents.iter().any(|id| id.as_str().eq_ignore_ascii_case(name));
            let message = format_args!("there is no agent `{name}`; the agents are {}", text::listed(&self.agents));
            at.keys("subagents.allowAgents").require(known, message)?;
        }
        Ok(())
    }

    fn workspace(&self, path: &Path, at: &At<'_>) -> Result<PathBuf> {
        let at = at.key("workspace");
        let path = host_path(path, &at)?;
        at.require(!self.home.is_reserved(&path), "creel keeps its own state there; choose another folder")?;
        Ok(path)
    }

    fn grants(&self, grants: &mut Grants, inherited: &[super::FsGrant], at: &At<'_>) -> Result {
        let mut taken: Vec<PathBuf> = ["/", WORKSPACE, TMP, DATA].map(PathBuf::from).into();
        taken.extend(inherited.iter().filter_map(|grant| grant.guest.clone()));
        for (index, grant) in grants.fs.iter_mut().enumerate() {
            let at = at.key("fs").key(index);
            grant.host = host_path(&grant.host, &at.key("host"))?;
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
        let narrowed = grants.plugins.values().flat_map(|plugin| plugin.secrets.iter().flatten());
        for name in grants.secrets.iter().chain(narrowed) {
            let message =
                format_args!("there is no secret `{name}`; the secrets are {}", text::listed(self.secrets.keys()));
            at.key("secrets").require(self.secrets.contains_key(name), message)?;
        }
        grants.plugins.iter().try_for_each(|(name, plugin)| limits(&plugin.limits, &at.key("plugins").key(name)))?;
        limits(&grants.limits, at)
    }
}

fn delegation(defaults: &Defaults) -> Delegation {
    let shared = &defaults.subagents;
    Delegation {
        model: shared.model.clone(),
        models: shared.models.clone(),
        thinking: shared.thinking,
        allow_agents: shared.allow_agents.clone(),
    }
}

/// Installed plugins have names in lower case, so an entry spelt in another way would reach none.
fn plugin_entries(written: Plugins, at: &At<'_>) -> Result<Plugins> {
    let mut entries = BTreeMap::new();
    for (name, entry) in written.entries {
        let is_new = entries.insert(name.to_ascii_lowercase(), entry).is_none();
        at.key(&name).require(is_new, "another entry has this name in other letter case; merge the two")?;
    }
    Ok(Plugins { entries })
}

fn host_path(path: &Path, at: &At<'_>) -> Result<PathBuf> {
    at.check(absolute(path, at.0.file))
}

/// Expands `~`, and reads a relative path from the config file's folder.
pub(super) fn absolute(path: &Path, config_file: &Path) -> std::result::Result<PathBuf, &'static str> {
    match path.strip_prefix("~") {
        _ if path.as_os_str().is_empty() => Err("a path cannot be empty"),
        Ok(rest) => Ok(path::join(&std::env::home_dir().ok_or("there is no home folder for `~`")?, rest)),
        Err(_) => Ok(path::join(config_file.parent().unwrap_or(config_file), path)),
    }
}
