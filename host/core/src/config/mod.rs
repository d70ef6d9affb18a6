//! The config file: its shape, how it is read and checked, and edits that keep its comments.

mod acp;
mod agent;
mod channels;
mod edit;
mod env;
mod gateway;
mod jobs;
pub mod models;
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
pub use models::{Api, ModelEntry, Provider};
pub use settings::{Network, Placement, SearchProvider, Secret, Span, Visibility, WebSearch};
pub use source::read_plain;

use crate::schedule::JobSpec;
use crate::{AgentId, Home, Mask};

/// Servers that need no key are often given a dummy one, such as `ollama`, and masking that word would mangle text.
const MIN_MASKED_KEY: usize = 8;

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
        let mut all = Vec::new();
        for (id, provider) in &self.providers {
            all.extend(provider.api_key.iter().map(|key| (format!("models.providers.{id}.apiKey"), key)));
            all.extend(
                provider.headers.iter().map(|(name, value)| (format!("models.providers.{id}.headers.{name}"), value)),
            );
        }
        all.extend(self.secrets.iter().map(|(name, secret)| (format!("secrets.{name}.value"), &secret.value)));
        all.extend(self.gateway.auth.token.iter().map(|token| ("gateway.auth.token".into(), token)));
        all.extend(self.channels.credentials());
        for (id, agent) in &self.acp.agents {
            all.extend(agent.env.iter().map(|(name, value)| (format!("acp.agents.{id}.env.{name}"), value)));
        }
        all
    }

    /// Masks every credential that is set on this machine.
    pub fn mask(&self) -> Mask {
        // A plain header or variable, such as a referrer, is no secret.
        let is_secret = |(key, credential): &(String, &Credential)| {
            let header = key.split_once(".headers.").or(key.split_once(".env.")).map(|(_, name)| name.to_lowercase());
            credential.has_variables()
                || header.is_none_or(|name| {
                    ["auth", "key", "token", "secret", "cookie"].iter().any(|word| name.contains(word))
                })
        };
        let values = self.credentials().into_iter().filter(is_secret).flat_map(|(key, credential)| {
            let shortest = if key.starts_with("secrets.") { 1 } else { MIN_MASKED_KEY };
            credential.sensitive_parts().into_iter().filter(move |value| value.len() >= shortest)
        });
        Mask::new(values)
    }
}

#[cfg(test)]
mod tests;
