//! `agents`: who may do what.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::jobs::Heartbeat;
use super::limits::Limits;
use super::memory_search::{Embedder, MemorySearch};
use super::models::ModelChoice;
use crate::path::GuestPath;
use crate::rules::{FilePattern, NetRule, ProgramRule, ToolPattern, ToolPolicy};
use crate::{AgentId, Budget, Thinking};

/// An agent, with `agents.defaults` folded in.
#[derive(Debug, Clone)]
pub struct Agent {
    pub id: AgentId,
    pub name: Option<String>,
    pub description: Option<String>,
    pub workspace: PathBuf,
    pub model: Option<ModelChoice>,
    pub tools: ToolPolicy,
    pub grants: Grants,
    pub budget: Budget,
    pub subagents: Delegation,
    /// The skills that its prompt lists; `None` is all.
    pub skills: Option<Vec<String>>,
    /// `None` if its memory is searched by keywords alone.
    pub embedder: Option<Arc<Embedder>>,
}

impl Agent {
    /// Whether the operator lets this agent hand work to `target`.
    pub fn may_delegate_to(&self, target: &AgentId) -> bool {
        let listed = |name: &String| name == "*" || name.eq_ignore_ascii_case(target.as_str());
        self.id == *target || self.subagents.allow_agents.iter().flatten().any(listed)
    }
}

/// The `agents` section as it is written.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Agents {
    pub defaults: Defaults,
    pub list: Vec<AgentEntry>,
    pub entries: BTreeMap<String, AgentEntry>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct AgentEntry {
    pub id: Option<AgentId>,
    pub default: bool,
    pub name: Option<String>,
    pub description: Option<String>,
    pub workspace: Option<PathBuf>,
    pub model: Option<ModelChoice>,
    pub permissions: Option<Vec<ToolPattern>>,
    pub tools: ToolPolicy,
    pub grants: Grants,
    pub budget: Budget,
    pub subagents: Delegation,
    pub skills: Option<Vec<String>>,
    pub heartbeat: Option<Heartbeat>,
    pub memory_search: MemorySearch,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Defaults {
    pub(super) workspace: Option<PathBuf>,
    pub(super) model: Option<ModelChoice>,
    pub(super) grants: Grants,
    pub(super) budget: Budget,
    pub(super) heartbeat: Option<Heartbeat>,
    pub(super) memory_search: MemorySearch,
    /// The time zone of schedules. `None` is the machine's own.
    pub user_timezone: Option<String>,
    pub thinking_default: Option<Thinking>,
    /// The time limit for one turn of a session that is not a subagent.
    pub timeout_seconds: u32,
    pub max_concurrent: u32,
    pub bootstrap_max_chars: usize,
    pub bootstrap_total_max_chars: usize,
    pub subagents: Subagents,
}

impl Default for Defaults {
    fn default() -> Self {
        Self {
            workspace: None,
            model: None,
            grants: Grants::default(),
            budget: Budget::default(),
            heartbeat: None,
            memory_search: MemorySearch::default(),
            user_timezone: None,
            thinking_default: None,
            timeout_seconds: 600,
            max_concurrent: 4,
            bootstrap_max_chars: 20_000,
            bootstrap_total_max_chars: 150_000,
            subagents: Subagents::default(),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Subagents {
    pub max_spawn_depth: u32,
    pub max_children_per_agent: u32,
    pub max_concurrent: u32,
    pub archive_after_minutes: u32,
    pub run_timeout_seconds: u32,
    pub(super) model: Option<ModelChoice>,
    pub(super) models: Option<Vec<String>>,
    pub(super) thinking: Option<Thinking>,
    pub(super) allow_agents: Option<Vec<String>>,
}

impl Default for Subagents {
    fn default() -> Self {
        Self {
            max_spawn_depth: 1,
            max_children_per_agent: 5,
            max_concurrent: 8,
            archive_after_minutes: 60,
            run_timeout_seconds: 1800,
            model: None,
            models: None,
            thinking: None,
            allow_agents: None,
        }
    }
}

impl Subagents {
    /// The defaults for what each agent may set for itself.
    pub(super) fn delegation(&self) -> Delegation {
        Delegation {
            model: self.model.clone(),
            models: self.models.clone(),
            thinking: self.thinking,
            allow_agents: self.allow_agents.clone(),
        }
    }
}

/// The part of `subagents` that each agent may set for itself.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Delegation {
    pub model: Option<ModelChoice>,
    /// The models that a spawn may pick. An entry may hold `*`.
    pub models: Option<Vec<String>>,
    pub thinking: Option<Thinking>,
    pub allow_agents: Option<Vec<String>>,
}

impl Delegation {
    pub(super) fn or(self, defaults: Self) -> Self {
        Self {
            model: self.model.or(defaults.model),
            models: self.models.or(defaults.models),
            thinking: self.thinking.or(defaults.thinking),
            allow_agents: self.allow_agents.or(defaults.allow_agents),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Grants {
    pub fs: Vec<FsGrant>,
    pub hide: Vec<FilePattern>,
    pub read_only: Vec<FilePattern>,
    /// Exceptions to the protection of files that run code outside the sandbox.
    pub writable: Vec<FilePattern>,
    pub net: Vec<NetRule>,
    pub secrets: Vec<SecretGrant>,
    /// The native programs that may be started.
    pub programs: Vec<ProgramRule>,
    /// The variables of those programs, beside the defaults.
    pub env: BTreeMap<String, String>,
    pub limits: Limits,
    pub plugins: BTreeMap<String, PluginGrants>,
}

impl Grants {
    /// An agent's own grants, added to the default ones. A key that the agent leaves out keeps its default.
    pub(super) fn added_to(self, mut all: Self) -> Self {
        let Self { fs, hide, read_only, writable, net, secrets, programs, env, limits, plugins } = self;
        all.fs.extend(fs);
        all.hide.extend(hide);
        all.read_only.extend(read_only);
        all.writable.extend(writable);
        all.net.extend(net);
        all.secrets.extend(secrets);
        all.programs.extend(programs);
        all.env.extend(env);
        all.limits = limits.or(all.limits);
        // Names that differ in letter case stay separate entries, and each of them binds the plugin.
        for (name, own) in plugins {
            let default = all.plugins.remove(&name).unwrap_or_default();
            all.plugins.insert(name, own.or(default));
        }
        all
    }
}

/// The use of a secret: by all of an agent's tools, or by one plugin.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct SecretGrant {
    pub name: String,
    pub plugin: Option<String>,
}

impl SecretGrant {
    pub fn is_for(&self, plugin: &str) -> bool {
        self.plugin.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(plugin))
    }
}

impl TryFrom<Value> for SecretGrant {
    type Error = serde_json::Error;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, expecting = "a secret's name or { name, plugin }")]
        struct ForPlugin {
            name: String,
            plugin: String,
        }
        if let Value::String(name) = value {
            return Ok(Self { name, plugin: None });
        }
        let ForPlugin { name, plugin } = serde_json::from_value(value)?;
        Ok(Self { name, plugin: Some(plugin) })
    }
}

/// Narrows one plugin for one agent. A list that is given means "only these".
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct PluginGrants {
    pub read: Option<Vec<GuestPath>>,
    pub write: Option<Vec<GuestPath>>,
    pub net: Option<Vec<NetRule>>,
    pub secrets: Option<Vec<String>>,
    pub programs: Option<Vec<ProgramRule>>,
    pub limits: Limits,
}

impl PluginGrants {
    fn or(self, defaults: Self) -> Self {
        // `read` without `write` says that nothing is writable, which a default must not undo.
        let write = if self.read.is_some() { self.write } else { self.write.or(defaults.write) };
        Self {
            read: self.read.or(defaults.read),
            write,
            net: self.net.or(defaults.net),
            secrets: self.secrets.or(defaults.secrets),
            programs: self.programs.or(defaults.programs),
            limits: self.limits.or(defaults.limits),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FsGrant {
    pub host: PathBuf,
    /// Where guests see the folder. Defaults to the host path.
    pub guest: Option<PathBuf>,
    #[serde(default)]
    pub access: Access,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    #[default]
    Read,
    Write,
}
