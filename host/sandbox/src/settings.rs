//! A plugin's settings, as a component that was not written for creel reads them.

use std::collections::BTreeMap;

use serde_json::Value;
use wasmtime::component::{ComponentType, Linker, Lower};

/// `plugins.entries.<name>.config` from a call's context, with each value as text.
pub fn settings(context: &str) -> BTreeMap<String, String> {
    let context: Value = serde_json::from_str(context).unwrap_or_default();
    let Some(config) = context["config"].as_object() else { return BTreeMap::new() };
    let as_text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    config.iter().map(|(key, value)| (key.clone(), as_text(value))).collect()
}

#[derive(ComponentType, Lower)]
#[component(variant)]
#[allow(dead_code, reason = "the interface has these cases, and settings in memory never fail")]
enum ConfigError {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

/// Provides `wasi:config`.
pub fn link_config<T>(linker: &mut Linker<T>, context: fn(&T) -> &str) -> wasmtime::Result<()> {
    for version in ["0.2.0-draft", "0.2.0-rc.1"] {
        let mut store = linker.instance(&format!("wasi:config/store@{version}"))?;
        store.func_wrap("get", move |store, (key,): (String,)| {
            Ok((Ok::<_, ConfigError>(settings(context(store.data())).remove(&key)),))
        })?;
        store.func_wrap("get-all", move |store, ()| {
            Ok((Ok::<_, ConfigError>(Vec::from_iter(settings(context(store.data())))),))
        })?;
    }
    Ok(())
}
