//! Finding, adding and removing values in OpenClaw's config, whose shape is not known in advance.

use serde_json::{Value, json};

/// The value at a dotted `path`. Whatever lies on the way is made an object.
pub fn entry<'a>(value: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(value, |value, key| {
        if !value.is_object() {
            *value = json!({});
        }
        &mut value[key]
    })
}

pub fn agents(settings: &mut Value) -> impl Iterator<Item = &mut Value> {
    settings
        .pointer_mut("/agents/list")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .filter(|agent| agent.is_object())
}

/// `path` as a JSON pointer.
pub fn pointer(path: &[&str]) -> String {
    path.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
}

/// Removes the value at `path`, and returns it.
pub fn take(settings: &mut Value, path: &[&str]) -> Option<Value> {
    let (last, outer) = path.split_last()?;
    match settings.pointer_mut(&pointer(outer))? {
        Value::Array(items) => last.parse().ok().filter(|index| *index < items.len()).map(|index| items.remove(index)),
        outer => outer.as_object_mut()?.shift_remove(*last),
    }
}
