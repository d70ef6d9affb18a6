//! Turns an OpenClaw config into creel's. creel's own parser says what it cannot take, and that is left out; where it
//! may have been a restriction, what it restricted is switched off.

use std::path::Path;

use creel_core::Home;
use creel_core::config::Config;
use creel_core::config::models::Preset;
use creel_runtime::Error;
use serde_json::{Value, json};

use super::chats::{self, close, close_all};
use super::limits;
use super::models::{self, NOWHERE, provider_entry};
use super::report::Report;
use super::settings::{entry, pointer, take};

const MAX_LEFT_OUT: usize = 2000;
/// Keys of a channel that change only how replies look or travel.
const COSMETIC: &str = "name streaming streamMode blockStreaming blockStreamingCoalesce draftChunk textChunkLimit chunkMode \
    maxLinesPerMessage linkPreview markdown renderMode replyToMode historyLimit dmHistoryLimit retry timeoutSeconds \
    ackReaction reactionLevel reactionNotifications typingIndicator resolveSenderNames responsePrefix customCommands \
    botName activity activityType status heartbeat threadBindings configWrites systemPrompt slug network defaultAccount \
    verificationToken encryptKey webhookHost webhookPort webhookPath";

/// Gives the agents one spelling, `agents.list`, with at least one entry and the default one marked.
pub fn respell(settings: &mut Value, report: &mut Report) {
    let keyed =
        take(settings, &["agents", "entries"]).and_then(|entries| entries.as_object().cloned()).unwrap_or_default();
    let mut list = settings["agents"]["list"].as_array().cloned().unwrap_or_default();
    list.extend(keyed.into_iter().map(|(id, mut agent)| {
        *entry(&mut agent, "id") = id.into();
        agent
    }));
    list.retain(Value::is_object);
    if list.is_empty() {
        list.push(json!({ "id": "main" }));
    }
    let named =
        take(settings, &["agents", "defaults", "systemAgent"]).map(|mut agent| entry(&mut agent, "agentId").take());
    let is_default = |agent: &Value| agent["default"] == true;
    let default =
        list.iter().position(is_default).or(list.iter().position(|agent| Some(&agent["id"]) == named.as_ref()));
    let has_no_default = default.is_none() && list.len() > 1 && settings["agents"]["ownership"] == "explicit";
    list[default.unwrap_or(0)]["default"] = true.into();
    *entry(settings, "agents.list") = list.into();
    if has_no_default {
        close_all(settings, "agents.ownership", report);
    }
    let completions = entry(settings, "gateway.http.endpoints.chatCompletions.enabled");
    if !completions.is_boolean() {
        *completions = false.into();
        report.change("gateway.http.endpoints.chatCompletions.enabled", "it is false, as OpenClaw's default was");
    }
    let serves_completions = *completions == true;
    let responses = entry(settings, "gateway.http.endpoints.responses.enabled");
    if !responses.is_boolean() {
        *responses = false.into();
        if serves_completions {
            report.change("gateway.http.endpoints.responses.enabled", "it is false, as OpenClaw's default was");
        }
    }
}

/// The text of creel's config, which is to stand in `file`.
pub fn translate(mut settings: Value, home: &Home, file: &Path, report: &mut Report) -> Result<String, Error> {
    models::carry_over(&mut settings, report);
    limits::carry_over(&mut settings, report);
    models::carry_over_search(&mut settings, report);
    chats::carry_over(&mut settings, report);
    for _ in 0..MAX_LEFT_OUT {
        let text = format!("// Imported from OpenClaw.\n{settings:#}\n");
        let Err(error) = Config::parse(home.clone(), file, &text) else { return Ok(text) };
        let path: Vec<&str> = error.path.iter().map(String::as_str).collect();
        let why = error.message.split_once(": ").map_or(error.message.as_str(), |(_, why)| why);
        let why = if why.starts_with("unknown key") { "creel has no such setting" } else { why };
        let removed = part_to_remove(&settings, &path)
            .ok_or_else(|| Error::Config(format!("the config cannot be imported: {}", error.message)))?;
        let what = describe(&settings, removed);
        let value = take(&mut settings, removed).unwrap_or_default();
        report.leave_out(&what, why);
        make_up_for(&mut settings, removed, &value, &what, report);
        stand_in(&mut settings, removed, report);
        super::memory::make_up_for(&mut settings, removed, report);
    }
    Err(Error::Config(format!("more than {MAX_LEFT_OUT} settings would be left out; is this an OpenClaw config?")))
}

/// Fills the place of what was removed, where creel's default would give more.
fn stand_in(settings: &mut Value, removed: &[&str], report: &mut Report) {
    let (path, value, why) = match removed {
        // Without an entry, its models would go to a public service of that name, or give way to the default model.
        ["models", "providers", name] if !name.is_empty() && !name.contains('/') && *name != "wasm" => {
            *provider_entry(settings, name) = json!({ "baseUrl": NOWHERE });
            let why = "it leads nowhere; give the provider's address";
            return report.change(format!("models.providers.{name}.baseUrl"), why);
        }
        // The public service's key must not go to another address.
        ["models", "providers", name, "apiKey"]
            if Preset::named(name).is_some_and(|preset| !preset.key_variables.is_empty()) =>
        {
            (format!("models.providers.{name}.apiKey"), json!("${KEY_THAT_WAS_LEFT_OUT}"), "it is unset; give the key")
        }
        ["agents", "list", _] if settings["agents"]["list"] == json!([]) => {
            ("agents.list".into(), json!([{ "id": "main", "tools": { "deny": ["*"] } }]), "its only agent has no tools")
        }
        _ => return,
    };
    *entry(settings, &path) = value;
    report.change(path, why);
}

/// What to remove for a fault at `path`: the nearest value that is written out, or more if the rest would then mislead.
fn part_to_remove<'a>(settings: &Value, path: &'a [&'a str]) -> Option<&'a [&'a str]> {
    let length = match path {
        ["bindings", _, ..] => 2,
        ["models", "providers", _, "api" | "baseUrl"] | ["agents", "list", _, "id"] => 3,
        ["tools", "web", "search", "provider" | "baseUrl"] => 3,
        _ => path.len(),
    };
    (1..=length).rev().map(|length| &path[..length]).find(|path| settings.pointer(&pointer(path)).is_some())
}

/// Switches off whatever a removed setting may have restricted. `value` stood at `path`.
fn make_up_for(settings: &mut Value, path: &[&str], value: &Value, what: &str, report: &mut Report) {
    let last = path.last().copied().unwrap_or_default();
    let was_last_entry = settings.pointer(&pointer(&path[..path.len() - 1])) == Some(&json!([]));
    let channel = match path {
        // One name fewer in a list of senders admits nobody new, unless the one that is left then counts as the owner.
        ["channels", channel, .., "allowFrom" | "groupAllowFrom" | "users", _] => {
            let owners = entry(entry(entry(settings, "channels"), channel), "owners");
            *owners = owners.as_array().cloned().unwrap_or_default().into();
            return;
        }
        ["channels", _, "accounts", _] => return,
        ["channels", channel, .., "groups" | "guilds" | "channels", _] => Some(channel.to_string()),
        ["channels", channel, _, ..] if !COSMETIC.split_whitespace().any(|key| key == last) => {
            Some(channel.to_string())
        }
        // Its messages would go to another agent.
        ["bindings", _] => value["match"]["channel"].as_str().map(str::to_lowercase),
        ["bindings"] => return close_all(settings, what, report),
        ["agents", "list", _] if value["default"] == true => return close_all(settings, what, report),
        _ => None,
    };
    if let Some(channel) = channel {
        return close(settings, &channel, what, report);
    }
    // An empty allow list admits everything.
    match path {
        ["tools", "agentToAgent", "allow", ..] => *entry(settings, "tools.agentToAgent.enabled") = false.into(),
        [policy @ .., "allow", _] if policy.contains(&"tools") && was_last_entry => {
            deny_all(settings, policy, what, report)
        }
        // A variable that is not set here may have named any tool.
        [policy @ .., "deny", _] if value.as_str().is_some_and(|entry| entry.contains("${")) => {
            deny_all(settings, policy, what, report)
        }
        [policy @ .., "allow" | "deny" | "profile"] if policy.last() == Some(&"tools") => {
            deny_all(settings, policy, what, report)
        }
        _ => {}
    }
}

fn deny_all(settings: &mut Value, policy: &[&str], cause: &str, report: &mut Report) {
    if let Some(policy) = settings.pointer_mut(&pointer(policy)) {
        limits::deny(policy, &["*"]);
    }
    report.change(policy.join("."), format!("every tool is denied, because {cause} could not be read"));
}

/// A path for people. An entry of a list is shown by its id or its own text, since positions shift as entries go.
fn describe(settings: &Value, path: &[&str]) -> String {
    let part = |length: usize| {
        let (outer, value) =
            (settings.pointer(&pointer(&path[..length - 1])), settings.pointer(&pointer(&path[..length])));
        let key = path[length - 1];
        let shown = value.and_then(|value| value.as_str().or(value["id"].as_str()).or(value["agentId"].as_str()));
        if outer.is_some_and(Value::is_array) { format!("[{}]", shown.unwrap_or(key)) } else { format!(".{key}") }
    };
    (1..=path.len()).map(part).collect::<String>().trim_start_matches('.').into()
}
