//! What is left of a `memorySearch` that creel cannot take whole.

use serde_json::{Value, json};

use super::report::Report;
use super::settings::{entry, pointer};

/// If what stood at `removed` said where notes are sent, they are sent nowhere. The rest of the setting, or the one that
/// an agent inherits, would choose another server.
pub fn make_up_for(settings: &mut Value, removed: &[&str], report: &mut Report) {
    let Some(at) = removed.iter().position(|key| *key == "memorySearch") else { return };
    let (owner, inner) = (&removed[..at], &removed[at + 1..]);
    if !matches!(owner, ["agents", "defaults"] | ["agents", "list", _]) {
        return;
    }
    let Some(owner) = settings.pointer_mut(&pointer(owner)) else { return };
    let chose_the_server = match inner {
        [] | ["enabled" | "provider" | "model" | "remote"] | ["remote", "baseUrl" | "apiKey" | "headers", ..] => true,
        // With no provider named, OpenClaw prefers a model's file on this machine.
        ["local"] => matches!(owner["memorySearch"]["provider"].as_str(), None | Some("auto")),
        _ => false,
    };
    if chose_the_server {
        *entry(owner, "memorySearch") = json!({ "provider": "none" });
        report.change(
            removed[..=at].join("."),
            "memory is searched by keywords; name an embedding model on an OpenAI-compatible server",
        );
    }
}
