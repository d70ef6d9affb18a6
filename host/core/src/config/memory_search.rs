//! `memorySearch`: the embedding model through which `memory_search` finds notes by meaning.

use std::collections::BTreeMap;

use serde::Deserialize;
use url::Url;

use super::env::Credential;
use super::error::Result;
use super::location::Location;
use super::models::{Api, Provider};
use super::settings::{Placement, Secret};
use crate::rules::NetRule;
use crate::text;

/// The provider that is only its `remote`.
const GENERIC: &str = "openai-compatible";
/// The models that OpenClaw uses where none is named.
const DEFAULT_MODELS: [(&str, &str); 4] = [
    ("openai", "text-embedding-3-small"),
    ("google", "gemini-embedding-001"),
    ("mistral", "mistral-embed"),
    ("ollama", "nomic-embed-text"),
];

/// A model on a server that speaks OpenAI's embeddings API.
#[derive(Debug)]
pub struct Embedder {
    pub model: String,
    pub endpoint: Url,
    /// Lets `memory_search`, and no other tool, reach the endpoint.
    pub rule: NetRule,
    /// The key and the headers that the host adds to those requests, each with a name for messages.
    pub secrets: Vec<(String, Secret)>,
}

/// The setting as it is written, in OpenClaw's shape.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct MemorySearch {
    enabled: Option<bool>,
    provider: Option<String>,
    model: Option<String>,
    remote: Remote,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct Remote {
    base_url: Option<Url>,
    api_key: Option<Credential>,
    headers: BTreeMap<String, Credential>,
}

impl MemorySearch {
    /// An agent's own setting, over the default one. A key is never inherited by another server.
    pub fn or(self, defaults: &Self) -> Self {
        let enabled = self.enabled.or(defaults.enabled);
        if self.provider.is_some() && self.provider_name() != defaults.provider_name() {
            return Self { enabled, ..self };
        }
        let Self { provider, model, mut remote, .. } = self;
        let defaults = defaults.clone();
        if remote.base_url.is_none() || remote.base_url == defaults.remote.base_url {
            remote = Remote {
                base_url: defaults.remote.base_url,
                api_key: remote.api_key.or(defaults.remote.api_key),
                headers: defaults.remote.headers.into_iter().chain(remote.headers).collect(),
            };
        }
        Self { enabled, provider: provider.or(defaults.provider), model: model.or(defaults.model), remote }
    }

    /// `None` unless it names a provider, a model or a server: notes are sent nowhere by default.
    pub fn resolve(&self, providers: &BTreeMap<String, Provider>, at: &Location<'_>) -> Result<Option<Embedder>> {
        let name = self.provider_name();
        let names_any = self.provider.is_some() || self.model.is_some() || self.remote.base_url.is_some();
        if !names_any || name == "none" || self.enabled == Some(false) {
            return Ok(None);
        }
        let provider = providers.get(name);
        let unknown = format_args!(
            "there is no provider `{name}`; use {GENERIC}, none, or one of {}",
            text::listed(providers.keys())
        );
        at.key("provider").require(provider.is_some() || name == GENERIC, unknown)?;
        let has_embeddings = provider.is_none_or(|provider| provider.api != Api::Anthropic);
        at.key("provider").require(has_embeddings, "Anthropic's API has no embeddings; name another provider")?;

        let default_model = DEFAULT_MODELS.iter().find(|(known, _)| *known == name).map(|(_, model)| *model);
        let model = self.model.as_deref().or(default_model).map(str::trim).filter(|model| !model.is_empty());
        let model = model.ok_or_else(|| at.key("model").error("name the embedding model"))?;
        let model = model.strip_prefix(&format!("{name}/")).unwrap_or(model).into();

        let at = at.key("remote");
        let base = self.remote.base_url.as_ref().or(provider.map(|provider| &provider.base_url));
        let endpoint = base.and_then(|base| endpoint_at(base, name)).ok_or_else(|| {
            let example = "\"http://127.0.0.1:8080/v1\"";
            at.key("baseUrl").error(format_args!("must be an http or https URL without a password, such as {example}"))
        })?;
        let address = &endpoint[..url::Position::AfterPath];
        let rule = address.parse::<NetRule>().and_then(|rule| rule.with_methods(&["POST".into()]));
        let rule = at.key("baseUrl").check(rule)?;
        for name in self.remote.headers.keys() {
            at.key("headers").key(name).require(text::is_name(name), "name a header with letters, digits and `-`")?;
        }
        Ok(Some(Embedder { model, secrets: self.remote.secrets_for(&endpoint, provider), endpoint, rule }))
    }

    fn provider_name(&self) -> &str {
        match self.provider.as_deref() {
            None | Some("auto") => "openai",
            Some("gemini") => "google",
            Some(name) => name,
        }
    }
}

impl Remote {
    fn secrets_for(&self, endpoint: &Url, provider: Option<&Provider>) -> Vec<(String, Secret)> {
        // A provider's own key and headers go only to its own server.
        let provider = provider.filter(|provider| provider.base_url.origin() == endpoint.origin());
        let secret = |header: &str, prefix: &str, value: &Credential| Secret {
            value: value.clone(),
            send_to: endpoint.origin(),
            placement: Placement::Header(header.into()),
            prefix: prefix.into(),
        };
        let mut secrets = Vec::new();
        if let Some(key) = self.api_key.as_ref().or(provider.and_then(|provider| provider.api_key.as_ref())) {
            secrets.push(("memorySearch.remote.apiKey".into(), secret("Authorization", "Bearer ", key)));
        }
        for (name, value) in provider.into_iter().flat_map(|provider| &provider.headers).chain(&self.headers) {
            secrets.push((format!("memorySearch.remote.headers.{name}"), secret(name, "", value)));
        }
        secrets
    }
}

fn endpoint_at(base: &Url, provider: &str) -> Option<Url> {
    if !matches!(base.scheme(), "http" | "https") || base.password().is_some() {
        return None;
    }
    // OpenClaw's configs give the address of Ollama's own API, which has OpenAI's below it.
    let folder = if provider == "ollama" && base.path() == "/" { "/v1" } else { base.path().trim_end_matches('/') };
    let mut endpoint = base.clone();
    endpoint.set_path(&format!("{folder}/embeddings"));
    Some(endpoint)
}
