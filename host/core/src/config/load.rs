//! Turns a config file's text into a [`Config`]: checks what types cannot, fills in defaults, resolves paths.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::acp::Acp;
use super::agent::Agents;
use super::agent_entries::{self, AgentResolver, check_tool_policy};
use super::bindings::Binding;
use super::channels::{self, AccountEntry, Channels};
use super::error::Result;
use super::gateway::Gateway;
use super::jobs::{AgentHeartbeat, Cron, JobResolver};
use super::location::Location;
use super::models::{self, Choices, Models};
use super::program_variables;
use super::settings::{Approvals, Audit, Network, Plugins, Secret, Session, Tools, Undo, WebSearch};
use super::source::{self, Source};
use super::store::StoreEntry;
use super::{Config, ConfigError};
use crate::{AgentId, Channel, Home, text};

/// The top level of the file, as it is written.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct File {
    models: Models,
    secrets: BTreeMap<String, Secret>,
    agents: Agents,
    tools: Tools,
    session: Session,
    approvals: Approvals,
    audit: Audit,
    undo: Undo,
    network: Network,
    plugins: Plugins,
    gateway: Gateway,
    store: StoreEntry,
    /// Keyed by text, since an error below an enum key loses that key from its path.
    channels: BTreeMap<String, AccountEntry>,
    bindings: Vec<Binding>,
    acp: Acp,
    cron: Cron,
}

impl Config {
    /// Reads `file`. Only the home's own config may be absent.
    pub fn load(home: Home, file: &Path) -> Result<Self, ConfigError> {
        Self::load_with(home, file, None, &[])
    }

    /// Reads `text` as if it stood in `file`.
    pub fn parse(home: Home, file: &Path, text: &str) -> Result<Self, ConfigError> {
        Self::load_with(home, file, Some(text), &[])
    }

    /// Reads `text`, or else `file`. The config may name `own_models` beside its providers' models.
    pub fn load_with(home: Home, file: &Path, text: Option<&str>, own_models: &[String]) -> Result<Self, ConfigError> {
        let text = match text {
            Some(text) => text.into(),
            None => source::read(&home, file)?,
        };
        let source = Source::parse(file, &text)?;
        resolve(source.deserialize()?, home, &source, own_models)
    }
}

fn resolve(file: File, home: Home, source: &Source<'_>, own_models: &[String]) -> Result<Config> {
    let File {
        models,
        mut secrets,
        agents,
        tools,
        session,
        approvals,
        audit,
        undo,
        network,
        plugins,
        gateway,
        store,
        channels,
        bindings,
        acp,
        cron,
    } = file;
    let root = Location::root(source);
    let providers = models::resolve(models.providers, &root.keys("models.providers"))?;
    check_secret_names(&secrets, &root.key("secrets"))?;
    check_tool_policy(&tools.policy(), &root.key("tools"))?;
    check_tool_policy(&tools.subagents.tools, &root.keys("tools.subagents.tools"))?;
    root.within("session.agentToAgent.maxPingPongTurns", session.agent_to_agent.max_ping_pong_turns, 0..=5)?;
    root.within("approvals.timeoutSeconds", approvals.timeout_seconds, 1..=7 * 24 * 60 * 60)?;
    root.keys("undo.maxMb")
        .require(undo.max_mb > 0, "must be at least 1; to keep nothing, set undo.enabled to false")?;
    let is_proxy_usable = network.proxy.as_ref().is_none_or(|url| matches!(url.scheme(), "http" | "https"));
    root.keys("network.proxy").require(is_proxy_usable, "must be an http or https URL")?;
    gateway.check(&root.key("gateway"))?;
    acp.check(&root.key("acp"))?;
    let plugins = with_lower_case_names(plugins, &root.keys("plugins.entries"))?;
    let channels = resolve_channels(&channels, source, &root.key("channels"))?;

    let entries = agent_entries::in_order(agents.list, agents.entries, &root.key("agents"))?;
    let agent_ids: Vec<AgentId> = entries.iter().map(|written| written.id.clone()).collect();
    check_bindings(&bindings, &agent_ids, &root.key("bindings"))?;
    let choices = Choices { providers: &providers, own_models };
    let resolver = AgentResolver { home: &home, choices, secrets: &secrets, agents: &agent_ids };
    let defaults = resolver.defaults(agents.defaults, &root.keys("agents.defaults"))?;
    let mut agents = Vec::new();
    let mut heartbeats = Vec::new();
    for mut written in entries {
        if let Some(heartbeat) = written.entry.heartbeat.take() {
            heartbeats.push(AgentHeartbeat { agent: written.id.clone(), heartbeat, at: written.at.key("heartbeat") });
        }
        agents.push(resolver.agent(written, &defaults)?);
    }

    let resolver = JobResolver {
        choices,
        channels: &channels,
        agents: &agent_ids,
        default_zone: defaults.user_timezone.as_deref(),
        default_heartbeat: defaults.heartbeat.as_ref(),
    };
    let jobs = resolver.resolve(&cron, heartbeats, &root)?;

    // The search key joins the secrets only after the grants are checked, so that no agent can be granted it.
    if let Some(WebSearch { secret: Some(search_key), .. }) = &tools.web.search {
        secrets.insert(WebSearch::SECRET.into(), search_key.clone());
    }
    let has_variables = agents.iter().any(|agent| !agent.grants.env.is_empty());
    let program_variables =
        if has_variables { program_variables::written_in(&source.written_value()["agents"]) } else { Vec::new() };
    let cluster = store.resolve(|| source.value(), &home, &agents, &root.key("store"))?;
    Ok(Config {
        cluster,
        file: source.file.into(),
        home,
        is_blank: source.is_blank(),
        agents,
        defaults,
        providers,
        secrets,
        tools,
        session,
        approvals,
        audit,
        undo,
        network,
        plugins,
        gateway,
        channels,
        bindings,
        acp,
        cron,
        jobs,
        program_variables,
    })
}

fn check_secret_names(secrets: &BTreeMap<String, Secret>, at: &Location<'_>) -> Result {
    for name in secrets.keys() {
        let is_usable = text::is_name(name) && name != WebSearch::SECRET;
        at.key(name).require(is_usable, "name a secret with letters, digits, `_` and `-`; `web_search` is reserved")?;
    }
    Ok(())
}

/// Installed plugins have names in lower case, so an entry spelt in another way would reach none.
fn with_lower_case_names(written: Plugins, at: &Location<'_>) -> Result<Plugins> {
    let mut entries = BTreeMap::new();
    for (name, entry) in written.entries {
        let replaced = entries.insert(name.to_ascii_lowercase(), entry);
        at.key(&name).require(replaced.is_none(), "another entry has this name in other letter case; merge the two")?;
    }
    Ok(Plugins { entries })
}

fn resolve_channels(
    written: &BTreeMap<String, AccountEntry>,
    source: &Source<'_>,
    at: &Location<'_>,
) -> Result<Channels> {
    if written.is_empty() {
        return Ok(Channels::default());
    }
    for name in written.keys() {
        let is_known = Channel::ALL.iter().any(|channel| channel.as_str() == name);
        let message = format_args!("there is no such channel; the channels are {}", text::listed(Channel::ALL));
        at.key(name).require(is_known, message)?;
    }
    channels::resolve(&source.value()?["channels"], at)
}

fn check_bindings(bindings: &[Binding], agents: &[AgentId], at: &Location<'_>) -> Result {
    for (index, Binding { agent_id, .. }) in bindings.iter().enumerate() {
        let message = format_args!("there is no agent `{agent_id}`; the agents are {}", text::listed(agents));
        at.key(index).key("agentId").require(agents.contains(agent_id), message)?;
    }
    Ok(())
}
