//! OpenClaw's restrictions on chats. Where creel has nothing like one, the channel is switched off.

use creel_core::Channel;
use serde_json::{Value, json};

use super::report::Report;
use super::settings::{agents, entry, take};

pub fn carry_over(settings: &mut Value, report: &mut Report) {
    let shared = settings.clone();
    for name in shared["channels"].as_object().into_iter().flat_map(|channels| channels.keys()) {
        if Channel::ALL.iter().all(|channel| channel.as_str() != name) {
            take(settings, &["channels", name]);
            report.leave_out(format!("channels.{name}"), "creel has no such channel");
        }
    }
    let (plugins, rules) = (&shared["plugins"], &shared["session"]["sendPolicy"]);
    let mut verdicts =
        rules["rules"].as_array().into_iter().flatten().map(|rule| &rule["action"]).chain([&rules["default"]]);
    if verdicts.any(|verdict| !verdict.is_null() && verdict != "allow") {
        close_all(settings, "session.sendPolicy", report);
    }
    for name in Channel::ALL.map(Channel::as_str) {
        let is_denied = plugins["deny"].as_array().is_some_and(|denied| denied.contains(&json!(name)));
        if is_denied || plugins["enabled"] == false || plugins["entries"][name]["enabled"] == false {
            close(settings, name, "plugins", report);
        }
        let Some(keys) = settings.pointer_mut(&format!("/channels/{name}")).filter(|keys| keys.is_object()) else {
            continue;
        };
        if keys["groupPolicy"].is_null() && shared["channels"]["defaults"]["groupPolicy"] == "disabled" {
            keys["groupPolicy"] = "disabled".into();
            report.change(format!("channels.{name}.groupPolicy"), "it is disabled, as in channels.defaults");
        }
        // Whoever `commands` leaves out was no owner, even as the only entry of an `allowFrom`.
        if ["ownerAllowFrom", "allowFrom"].iter().any(|key| !shared["commands"][key].is_null()) {
            keys["owners"] = json!([]);
            let why = "it is empty, in place of the lists under `commands`; name the owners there";
            report.change(format!("channels.{name}.owners"), why);
        }
    }
    let blocks = |scope: &Value| scope["heartbeat"]["directPolicy"] == "block";
    let all_block = blocks(&shared["agents"]["defaults"]);
    let mut silence = |scope: &mut Value| {
        if scope["heartbeat"].is_object() && (all_block || blocks(scope)) {
            take(scope, &["heartbeat", "to"]);
            *entry(scope, "heartbeat.target") = "none".into();
            report.change("heartbeat.target", "it is none, in place of directPolicy");
        }
    };
    agents(settings).for_each(&mut silence);
    if let Some(defaults) = settings.pointer_mut("/agents/defaults") {
        silence(defaults);
    }
}

pub fn close_all(settings: &mut Value, cause: &str, report: &mut Report) {
    for channel in Channel::ALL {
        close(settings, channel.as_str(), cause, report);
    }
}

/// Switches a channel off, because the setting `cause` may have restricted it.
pub fn close(settings: &mut Value, channel: &str, cause: &str, report: &mut Report) {
    let keys = settings.get_mut("channels").and_then(|channels| channels.get_mut(channel));
    if let Some(keys) = keys.filter(|keys| keys.is_object() && keys["enabled"] != false) {
        keys["enabled"] = false.into();
        let why = format!("it is false, because {cause} may have restricted the channel");
        report.change(format!("channels.{channel}.enabled"), why);
    }
}
