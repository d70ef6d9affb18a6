//! `models.providers`.

use std::collections::BTreeMap;

use serde::Deserialize;
use url::Url;

use super::validate::At;
use super::{ConfigError, Credential, ModelChoice};
use crate::Price;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Api {
    #[serde(rename = "openai-completions")]
    OpenAi,
    #[serde(rename = "anthropic-messages")]
    Anthropic,
}

#[derive(Debug, Clone)]
pub struct Provider {
    pub api: Api,
    pub base_url: Url,
    pub api_key: Option<Credential>,
    pub headers: BTreeMap<String, Credential>,
    pub models: Vec<ModelEntry>,
    /// Whether a model that `models` does not list may be used.
    pub open_ended: bool,
    /// Whether the config names this provider.
    pub configured: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ModelEntry {
    pub id: String,
    pub name: Option<String>,
    pub context_window: Option<u32>,
    pub max_tokens: Option<u32>,
    pub cost: Option<Price>,
    /// What it can be shown; anything, unless given.
    pub input: Option<Vec<Input>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Input {
    Text,
    Image,
}

impl ModelEntry {
    pub fn sees_images(&self) -> bool {
        self.input.as_ref().is_none_or(|input| input.contains(&Input::Image))
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Models {
    pub providers: BTreeMap<String, ProviderEntry>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct ProviderEntry {
    api: Option<Api>,
    base_url: Option<Url>,
    api_key: Option<Credential>,
    headers: BTreeMap<String, Credential>,
    pub models: Vec<ModelEntry>,
}

/// Providers that need no entry.
pub(super) const BUILT_IN: [(&str, Api, &str, Option<&str>); 3] = [
    ("anthropic", Api::Anthropic, "https://api.anthropic.com", Some("${ANTHROPIC_API_KEY}")),
    ("openai", Api::OpenAi, "https://api.openai.com/v1", Some("${OPENAI_API_KEY}")),
    ("ollama", Api::OpenAi, "http://127.0.0.1:11434/v1", None),
];

impl ProviderEntry {
    pub fn resolve(self, id: &str, configured: bool) -> Result<Provider, &'static str> {
        let preset = BUILT_IN.iter().find(|(name, ..)| *name == id);
        let base_url = self.base_url.or_else(|| preset?.2.parse().ok());
        let base_url = base_url
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none())
            .ok_or("baseUrl must be an http or https URL without a password, such as \"http://127.0.0.1:8080/v1\"")?;
        Ok(Provider {
            api: self.api.or(preset.map(|preset| preset.1)).unwrap_or(Api::OpenAi),
            base_url,
            api_key: self.api_key.or_else(|| preset?.3.map(Credential::new)),
            headers: self.headers,
            open_ended: preset.is_some() || self.models.is_empty(),
            models: self.models,
            configured,
        })
    }
}

impl Provider {
    /// The provider and entry for `provider/id`, or a message that lists what is known.
    pub fn find<'a>(providers: &'a BTreeMap<String, Self>, model: &str) -> Result<(&'a Self, ModelEntry), String> {
        let found = model.split_once('/').filter(|(_, id)| !id.is_empty()).and_then(|(name, id)| {
            let provider = providers.get(name)?;
            let listed = provider.models.iter().find(|entry| entry.id == id).cloned();
            let unlisted = || provider.open_ended.then(|| ModelEntry { id: id.into(), ..ModelEntry::default() });
            Some((provider, listed.or_else(unlisted)?))
        });
        found.ok_or_else(|| {
            let known = providers.iter().flat_map(|(name, provider)| {
                let ids = provider.models.iter().map(|entry| entry.id.as_str());
                ids.chain(provider.open_ended.then_some("<model>")).map(move |id| format!("{name}/{id}"))
            });
            format!(
                "unknown model `{}`; the known ones are {}",
                crate::text::shorten(model, 200),
                crate::text::listed(known)
            )
        })
    }
}

pub(super) fn resolve(
    entries: BTreeMap<String, ProviderEntry>,
    at: &At<'_>,
) -> Result<BTreeMap<String, Provider>, ConfigError> {
    let presets = BUILT_IN.iter().map(|(id, ..)| (id.to_string(), ProviderEntry::default(), false));
    let mut providers = BTreeMap::new();
    for (id, entry, configured) in presets.chain(entries.into_iter().map(|(id, entry)| (id, entry, true))) {
        let at = at.key(&id);
        at.require(
            !id.is_empty() && !id.contains('/') && id != "wasm",
            "a provider's name has no `/`, and is not `wasm`",
        )?;
        for (index, model) in entry.models.iter().enumerate() {
            let at = at.key("models").key(index);
            at.within("contextWindow", model.context_window, 1024..=u32::MAX)?;
            at.within("maxTokens", model.max_tokens, 1..=u32::MAX)?;
            let prices = model
                .cost
                .iter()
                .flat_map(|cost| [Some(cost.input), Some(cost.output), cost.cache_read, cost.cache_write]);
            at.key("cost").require(prices.flatten().all(|price| price >= 0.0), "a price cannot be negative")?;
        }
        let provider = at.key("baseUrl").check(entry.resolve(&id, configured))?;
        providers.insert(id, provider);
    }
    Ok(providers)
}

pub(super) fn check_choice(providers: &BTreeMap<String, Provider>, choice: &ModelChoice) -> Result<(), String> {
    for model in choice.0.iter().filter(|model| !model.starts_with("wasm/")) {
        Provider::find(providers, model)?;
    }
    Ok(())
}
