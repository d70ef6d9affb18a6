//! The config file: its shape, how it is read and checked, and edits that keep its comments.

mod acp;
mod agent;
mod agent_entries;
mod bindings;
mod channels;
mod edit;
mod env;
mod env_file;
mod error;
mod gateway;
mod jobs;
mod limits;
mod load;
mod location;
mod lock;
mod memory_search;
pub mod models;
mod program_variables;
mod sensitive;
mod settings;
mod source;
mod store;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use acp::AcpAgent;
pub use agent::{Access, Agent, FsGrant, Grants, PluginGrants, SecretGrant};
pub use bindings::{Binding, DmScope, PeerKind};
pub use channels::{Account, ChatAccess, DmPolicy, Group, GroupPolicy, Id, Login, Webhook};
pub use edit::{Editor, Grant, PolicyOf};
pub use env::{Credential, read_env_file, variable};
pub use env_file::parse_env_file;
pub use error::ConfigError;
pub use gateway::{Bind, Gateway};
pub use jobs::check_job_name;
pub use limits::{Limits, ProgramLimits};
pub use lock::create;
pub use memory_search::Embedder;
pub use models::{Api, ModelChoice, ModelEntry, Provider};
pub use sensitive::looks_secret;
pub use settings::{Network, Placement, SearchProvider, Secret, Visibility, WebSearch};
pub use source::read_plain;
pub use store::Cluster;

use self::program_variables::ProgramVariable;
use self::sensitive::Role;
pub use crate::key::HEARTBEAT;
use crate::schedule::JobSpec;
pub use crate::schedule::span::Span;
use crate::{AgentId, Home, Mask};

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
    pub approvals: settings::Approvals,
    pub audit: settings::Audit,
    pub undo: settings::Undo,
    pub network: Network,
    pub plugins: settings::Plugins,
    pub gateway: Gateway,
    /// Set if the store is a PostgreSQL database.
    pub cluster: Option<Cluster>,
    pub channels: channels::Channels,
    pub bindings: Vec<Binding>,
    pub acp: acp::Acp,
    pub cron: jobs::Cron,
    /// Cron jobs and heartbeats, by agent and name.
    pub jobs: BTreeMap<(AgentId, String), JobSpec>,
    program_variables: Vec<ProgramVariable>,
}

impl Config {
    pub fn agent(&self, id: &AgentId) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.id == *id)
    }

    pub fn default_agent(&self) -> &Agent {
        &self.agents[0]
    }

    /// Every model that an agent or a job is set to use.
    pub fn chosen_models(&self) -> impl Iterator<Item = &String> {
        let choices = self.agents.iter().flat_map(|agent| [&agent.model, &agent.subagents.model]).flatten();
        let of_agents = choices.flat_map(|choice| &choice.0);
        let of_jobs = self.jobs.values().filter_map(|job| job.model.as_ref());
        of_agents.chain(of_jobs)
    }

    /// Whether the provider has an entry, or stands in a chosen model or a `subagents.models` list.
    pub fn names_provider(&self, name: &str) -> bool {
        let pickable = self.agents.iter().flat_map(|agent| agent.subagents.models.iter().flatten());
        self.providers.get(name).is_some_and(|provider| provider.configured)
            || self.chosen_models().chain(pickable).any(|model| models::provider_of(model) == name)
    }

    /// Every credential, with the key that holds it.
    pub fn credentials(&self) -> Vec<(String, &Credential)> {
        self.credentials_by_role().into_iter().map(|(key, _, credential)| (key, credential)).collect()
    }

    fn credentials_by_role(&self) -> Vec<(String, Role<'_>, &Credential)> {
        let mut all: Vec<(String, Role<'_>, &Credential)> = Vec::new();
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
        let embedders = self.agents.iter().filter_map(|agent| agent.embedder.as_ref());
        for (name, Secret { value, placement, prefix, .. }) in embedders.flat_map(|embedder| &embedder.secrets) {
            let role = match placement {
                Placement::Header(header) if prefix.is_empty() => Role::Named(header),
                _ => Role::Key,
            };
            if !all.iter().any(|(known, _, credential)| known == name && *credential == value) {
                all.push((name.clone(), role, value));
            }
        }
        if let Some(token) = &self.gateway.auth.token {
            all.push(("gateway.auth.token".into(), Role::Key, token));
        }
        if let Some(cluster) = &self.cluster {
            all.push(("store.url".into(), Role::Key, &cluster.url));
        }
        for account in &self.channels.0 {
            for credential in account.login.credentials() {
                all.push((format!("channels.{} ({})", account.channel, account.id), Role::Key, credential));
            }
        }
        for (id, agent) in &self.acp.agents {
            for (name, value) in &agent.env {
                all.push((format!("acp.agents.{id}.env.{name}"), Role::Named(name), value));
            }
        }
        all
    }

    /// Whether creel sends any credential to the server at `origin`, for a tool or for itself.
    pub fn sends_a_credential_to(&self, origin: &url::Origin) -> bool {
        let embedders = self.agents.iter().filter_map(|agent| agent.embedder.as_ref());
        let mut secrets = self
            .secrets
            .values()
            .chain(embedders.flat_map(|embedder| embedder.secrets.iter().map(|(_, secret)| secret)));
        let with_keys =
            self.providers.values().filter(|provider| provider.api_key.is_some() || !provider.headers.is_empty());
        let chats = self.channels.0.iter().map(|account| &account.login.api_root);
        let mut services = with_keys.map(|provider| &provider.base_url).chain(chats);
        let server = self.network.server_at(origin);
        let is_it = |other: &url::Origin| self.network.server_at(other) == server;
        secrets.any(|secret| is_it(&secret.send_to)) || services.any(|url| is_it(&url.origin()))
    }

    /// The keys in any `grants.env` whose values look like secrets.
    pub fn secrets_shown_to_programs(&self) -> Vec<&str> {
        let secret = self.program_variables.iter().filter(|variable| !variable.secret_parts().is_empty());
        secret.map(|variable| variable.key.as_str()).collect()
    }

    /// Masks every secret that is set on this machine.
    pub fn mask(&self) -> Mask {
        let mut secrets = Vec::new();
        for (_, role, credential) in self.credentials_by_role() {
            secrets.extend(sensitive::parts(credential.template(), role, env::variable));
        }
        secrets.extend(self.program_variables.iter().flat_map(ProgramVariable::secret_parts));
        let passwords = self.cluster.iter().flat_map(Cluster::passwords);
        secrets.extend(passwords.filter(|password| password.len() >= sensitive::MIN_KEY_BYTES));
        Mask::new(secrets)
    }

    /// The part of [`Self::mask`] that programs can print: the secrets in `grants.env`.
    pub fn mask_of_program_variables(&self) -> Mask {
        Mask::new(self.program_variables.iter().flat_map(ProgramVariable::secret_parts))
    }
}

#[cfg(test)]
mod tests;
