//! The config file: its shape, how it is read and checked, and edits that keep its comments.

mod acp;
mod agent;
mod channels;
mod edit;
mod env;
mod gateway;
mod jobs;
mod lock;
pub mod models;
mod sensitive;
mod settings;
mod source;
mod validate;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use acp::AcpAgent;
pub use agent::{Access, Agent, FsGrant, Grants, Limits, ModelChoice, PluginGrants};
pub use channels::{Account, Binding, ChatAccess, DmPolicy, DmScope, Group, GroupPolicy, Id, Login, PeerKind, Webhook};
pub use edit::{Editor, Grant};
pub use env::Credential;
pub use gateway::{Bind, Gateway};
pub use jobs::{HEARTBEAT, check_job_name};
pub use lock::create;
pub use models::{Api, ModelEntry, Provider};
pub use settings::{Network, Placement, SearchProvider, Secret, Span, Visibility, WebSearch};
pub use source::read_plain;

use self::sensitive::Role;
use crate::schedule::JobSpec;
use crate::{AgentId, Home, Mask};

/// A config that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {message}", file.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct ConfigError {
    pub file: PathBuf,
    pub line: Option<usize>,
    /// The keys that lead to the value at fault.
    pub path: Vec<String>,
    pub message: String,
}

impl ConfigError {
    fn about(file: &Path, message: impl Into<String>) -> Self {
        Self { file: file.into(), line: None, path: Vec::new(), message: message.into() }
    }
}

/// A checked config, with defaults filled in and paths made absolute.
#[derive(Debug)]
pub struct Config {
    pub file: PathBuf,
    pub home: Home,
    /// Whether the file is missing, or holds no value.
    pub is_blank: bool,
    /// Never empty. The default agent comes first.
    pub agents: Vec<Agent>,
    pub defaults: agent::Defaults,
    pub providers: BTreeMap<String, Provider>,
    pub secrets: BTreeMap<String, Secret>,
    pub tools: settings::Tools,
    pub session: settings::Session,
    pub network: Network,
    pub plugins: settings::Plugins,
    pub gateway: Gateway,
    pub channels: channels::Channels,
    pub bindings: Vec<Binding>,
    pub acp: acp::Acp,
    pub cron: jobs::Cron,
    /// Cron jobs and heartbeats, by agent and name.
    pub jobs: BTreeMap<(AgentId, String), JobSpec>,
}

impl Config {
    /// Reads `file`. Only the home's own config may be absent.
    pub fn load(home: Home, file: &Path) -> Result<Self, ConfigError> {
        Self::parse(home.clone(), file, &source::read(&home, file)?)
    }

    /// Reads `text` as if it stood in `file`.
    pub fn parse(home: Home, file: &Path, text: &str) -> Result<Self, ConfigError> {
        let source = source::Source::parse(file, text)?;
        validate::resolve(source.deserialize()?, home, &source)
    }

    pub fn agent(&self, id: &AgentId) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.id == *id)
    }

    pub fn default_agent(&self) -> &Agent {
        &self.agents[0]
    }

    /// Every credential, with the key that holds it.
    pub fn credentials(&self) -> Vec<(String, &Credential)> {
        self.credentials_by_role().into_iter().map(|(key, _, credential)| (key, credential)).collect()
    }

    fn credentials_by_role(&self) -> Vec<(String, Role<'_>, &Credential)> {
        let mut all = Vec::new();
        for (id, provider) in &self.providers {
            if let Some(key) = &provider.api_key {
                all.push((format!("models.providers.{id}.apiKey"), Role::Key, key));
            }
            for (name, value) in &provider.headers {
                all.push((format!("models.providers.{id}.headers.{name}"), Role::Named(name), value));
            }
        }
        for (name, secret) in &self.secrets {
            all.push((format!("secrets.{name}.value"), Role::Secret, &secret.value));
        }
        if let Some(token) = &self.gateway.auth.token {
            all.push(("gateway.auth.token".into(), Role::Key, token));
        }
        all.extend(self.channels.credentials().map(|(key, login)| (key, Role::Key, login)));
        for (id, agent) in &self.acp.agents {
            for (name, value) in &agent.env {
                all.push((format!("acp.agents.{id}.env.{name}"), Role::Named(name), value));
            }
        }
        all
    }

    /// Masks every secret that is set on this machine.
    pub fn mask(&self) -> Mask {
        let credentials = self.credentials_by_role().into_iter();
        Mask::new(credentials.flat_map(|(_, role, value)| sensitive::parts(value.template(), role, env::variable)))
    }
}

#[cfg(test)]
mod tests;
