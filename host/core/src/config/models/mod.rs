//! `models.providers`, and the providers and models that creel knows without an entry.

mod api;
mod catalog;
mod presets;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use url::Url;

pub use self::api::Api;
pub use self::catalog::{CATALOG_DATE, Effort, KnownModel, Surcharge};
pub use self::presets::{Dialect, PRESETS, Preset, ThinkingField};
use super::env::Credential;
use super::error::Result;
use super::location::Location;
use crate::{Price, text};

/// The start of a model's name when it is a component.
pub const COMPONENT_PREFIX: &str = "wasm/";

/// A model and its fallbacks, in the order to try them. Never empty.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct ModelChoice(pub Vec<String>);

impl TryFrom<Value> for ModelChoice {
    type Error = serde_json::Error;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, expecting = "\"provider/model\" or { primary, fallbacks }")]
        struct WithFallbacks {
            primary: String,
            #[serde(default)]
            fallbacks: Vec<String>,
        }
        if let Value::String(model) = value {
            return Ok(Self(vec![model]));
        }
        let WithFallbacks { primary, fallbacks } = serde_json::from_value(value)?;
        let mut models = vec![primary];
        models.extend(fallbacks);
        Ok(Self(models))
    }
}

#[derive(Debug, Clone)]
pub struct Provider {
    pub api: Api,
    pub base_url: Url,
    pub api_key: Option<Credential>,
    pub headers: BTreeMap<String, Credential>,
    pub models: Vec<ModelEntry>,
    pub idle_timeout_seconds: Option<u32>,
    /// The known service behind this provider, recognised by its address or else by its name.
    pub preset: Option<&'static Preset>,
    pub dialect: Dialect,
    /// Whether a model that `models` does not list may be used.
    pub open_ended: bool,
    /// Whether the config has an entry for this provider.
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
    /// The kinds of input that the model takes.
    pub input: Option<Vec<Input>>,
    /// The levels of thinking that the model takes.
    pub efforts: Option<Vec<Effort>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Input {
    Text,
    Image,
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
    models: Vec<ModelEntry>,
    idle_timeout_seconds: Option<u32>,
}

/// A provider for each preset and for each entry of the config. An entry replaces the preset of its name.
pub(super) fn resolve(
    entries: BTreeMap<String, ProviderEntry>,
    at: &Location<'_>,
) -> Result<BTreeMap<String, Provider>> {
    let mut providers = BTreeMap::new();
    for preset in &PRESETS {
        let provider = at.check(ProviderEntry::default().resolve(preset.name))?;
        providers.insert(preset.name.to_string(), Provider { configured: false, ..provider });
    }
    for (name, entry) in entries {
        let at = at.key(&name);
        let is_usable = !name.is_empty() && !name.contains('/') && name != "wasm";
        at.require(is_usable, "a provider's name has no `/`, and is not `wasm`")?;
        entry.check(&at)?;
        let provider = at.key("baseUrl").check(entry.resolve(&name))?;
        providers.insert(name, provider);
    }
    Ok(providers)
}

/// The models that a config may name.
#[derive(Clone, Copy)]
pub(super) struct Choices<'a> {
    pub providers: &'a BTreeMap<String, Provider>,
    /// Those that an embedding program has added.
    pub own_models: &'a [String],
}

impl Choices<'_> {
    /// The error lists the providers' models.
    pub fn check(self, model: &str) -> Result<(), String> {
        if !self.own_models.iter().any(|own| own == model) {
            Provider::find(self.providers, model)?;
        }
        Ok(())
    }
}

/// Fails unless each model of `choice` is known, and can hand a turn on to the next.
pub(super) fn check_choice(choices: Choices<'_>, choice: &ModelChoice, at: &Location<'_>) -> Result {
    for model in &choice.0 {
        if !model.starts_with(COMPONENT_PREFIX) {
            at.check(choices.check(model))?;
        } else if choice.0.len() > 1 {
            // A component has its own state and grants, so no turn can pass between it and a model.
            let why = format!("{model} is a component, which cannot be a fallback or have one; name it alone");
            return Err(at.error(why));
        }
    }
    Ok(())
}

impl ProviderEntry {
    fn check(&self, at: &Location<'_>) -> Result {
        at.within("idleTimeoutSeconds", self.idle_timeout_seconds, 1..=86_400)?;
        for (index, model) in self.models.iter().enumerate() {
            let at = at.key("models").key(index);
            at.within("contextWindow", model.context_window, 1024..=u32::MAX)?;
            at.within("maxTokens", model.max_tokens, 1..=u32::MAX)?;
            if let Some(Price { input, output, cache_read, cache_write }) = model.cost {
                let mut prices = [input, output].into_iter().chain(cache_read).chain(cache_write);
                at.key("cost").require(prices.all(|price| price >= 0.0), "a price cannot be negative")?;
            }
        }
        Ok(())
    }

    fn resolve(self, name: &str) -> Result<Provider, &'static str> {
        let named = Preset::named(name);
        // An entry that gives an opt-in name an address describes a server of the user's own. It must not receive the
        // public service's key, or admit more models than it lists.
        let defaults = named.filter(|preset| !preset.opt_in || self.base_url.is_none());
        let base_url = self.base_url.or_else(|| defaults?.base_url.parse().ok());
        let base_url = base_url
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none())
            .ok_or("baseUrl must be an http or https URL without a password, such as \"http://127.0.0.1:8080/v1\"")?;
        let at_address = Preset::at(&base_url);
        let default_api = match defaults {
            _ if at_address.is_some_and(|preset| preset.name == "openai") => Api::Responses,
            // Far more servers imitate OpenAI's chat completions than its Responses API.
            Some(preset) if preset.name != "openai" => preset.api,
            _ => Api::Chat,
        };
        let dialect = match (at_address, named) {
            (Some(service), _) => service.dialect,
            // A proxy under a service's name gets its dialect, except for the reply limit's field and the promise of a
            // stop reason.
            (None, Some(service)) => {
                let Dialect { reply_limit_field, gives_stop_reason, .. } = Dialect::UNKNOWN;
                Dialect { reply_limit_field, gives_stop_reason, ..service.dialect }
            }
            (None, None) => Dialect::UNKNOWN,
        };
        Ok(Provider {
            dialect,
            api: self.api.unwrap_or(default_api),
            base_url,
            api_key: self.api_key.or_else(|| defaults?.key()),
            headers: self.headers,
            open_ended: defaults.is_some() || self.models.is_empty(),
            models: self.models,
            idle_timeout_seconds: self.idle_timeout_seconds,
            preset: at_address.or(named),
            configured: true,
        })
    }
}

impl Provider {
    /// The provider and entry for `provider/id`, or a message that lists what is known.
    pub fn find<'a>(providers: &'a BTreeMap<String, Self>, model: &str) -> Result<(&'a Self, ModelEntry), String> {
        if let Some((name, id)) = model.split_once('/')
            && let Some(provider) = providers.get(name)
            && let Some(entry) = provider.entry(id)
        {
            return Ok((provider, entry));
        }
        let mut known = Vec::new();
        for (name, provider) in providers {
            known.extend(provider.models.iter().map(|entry| format!("{name}/{}", entry.id)));
            if provider.open_ended {
                known.push(format!("{name}/<model>"));
            }
        }
        Err(format!("unknown model `{}`; the known ones are {}", text::shorten(model, 200), text::listed(known)))
    }

    fn entry(&self, id: &str) -> Option<ModelEntry> {
        if let Some(listed) = self.models.iter().find(|entry| entry.id == id) {
            return Some(listed.clone());
        }
        let is_admitted = self.open_ended && !id.is_empty();
        is_admitted.then(|| ModelEntry { id: id.into(), ..ModelEntry::default() })
    }
}

/// The part of `provider/id` before the slash.
pub fn provider_of(model: &str) -> &str {
    model.split('/').next().unwrap_or_default()
}

#[cfg(test)]
mod tests;
