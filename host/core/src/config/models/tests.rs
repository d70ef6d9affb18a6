use std::path::Path;

use serde_json::{Value, json};

use super::*;
use crate::Home;
use crate::config::{Config, ConfigError};

fn parse(config: Value) -> Result<Config, ConfigError> {
    Config::parse(Home::new("/h".into(), "/h".into()), Path::new("/h/creel.json5"), &config.to_string())
}

fn provider(name: &str, entry: Value) -> Provider {
    parse(json!({ "models": { "providers": { name: entry } } })).unwrap().providers.remove(name).unwrap()
}

#[test]
fn the_responses_api_is_the_default_at_openais_own_address_only() {
    let api = |name, entry| provider(name, entry).api;
    assert_eq!(parse(json!({})).unwrap().providers["openai"].api, Api::Responses);
    assert_eq!(api("work", json!({ "baseUrl": "https://api.openai.com/v1" })), Api::Responses);
    assert_eq!(api("openai", json!({ "baseUrl": "http://127.0.0.1:1/v1" })), Api::Chat);
    assert_eq!(api("openai", json!({ "api": "openai-completions" })), Api::Chat);
    assert_eq!(api("anthropic", json!({ "baseUrl": "http://127.0.0.1:1" })), Api::Anthropic);
}

#[test]
fn a_server_of_the_users_own_gains_nothing_from_sharing_a_services_name() {
    for preset in PRESETS.iter().filter(|preset| preset.opt_in) {
        let own = provider(preset.name, json!({ "baseUrl": "http://127.0.0.1:1/v1", "models": [{ "id": "a" }] }));
        assert_eq!((own.api, own.api_key, own.open_ended), (Api::Chat, None, false), "{}", preset.name);
        let service = provider(preset.name, json!({ "models": [{ "id": "a" }] }));
        assert_eq!((service.api, service.api_key.is_some(), service.open_ended), (preset.api, true, true));
    }
}

#[test]
fn a_service_is_known_by_its_address_under_any_name() {
    assert!(provider("box", json!({ "baseUrl": "http://box.example:11434/v1" })).dialect.is_ollama);
    assert!(provider("eu", json!({ "baseUrl": "https://api.mistral.ai/v1" })).dialect.short_call_ids);
    assert!(provider("eu", json!({ "baseUrl": "https://api.mistral.ai.example/v1" })).preset.is_none());
}

#[test]
fn a_component_can_neither_be_a_fallback_nor_have_one() {
    for (primary, fallback) in [("ollama/a", "wasm/survey"), ("wasm/survey", "ollama/a")] {
        let model = json!({ "primary": primary, "fallbacks": [fallback] });
        for defaults in [json!({ "model": model }), json!({ "subagents": { "model": model } })] {
            let error = parse(json!({ "agents": { "defaults": defaults } })).unwrap_err().message;
            assert!(error.contains("wasm/survey is a component"), "{error}");
        }
    }
}

#[test]
fn a_dated_snapshot_is_its_model_and_a_longer_name_is_not() {
    let find = |id| catalog::OPENAI.iter().find(|known| known.is(id)).map(|known| known.id);
    assert_eq!(find("gpt-5.4-2026-03-05"), Some("gpt-5.4"));
    assert_eq!(find("gpt-5.4-mini"), Some("gpt-5.4-mini"));
    assert_eq!(find("gpt-5.4-pro"), None);
}
