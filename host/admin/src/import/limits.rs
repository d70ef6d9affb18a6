//! Restrictions that OpenClaw has and creel spells otherwise. Each becomes entries of a deny list.

use std::path::Path;

use creel_core::AgentId;
use creel_core::rules::{SESSION_TOOLS, ToolName, ToolPolicy};
use serde_json::{Value, json};

use super::report::Report;
use super::settings::{agents, entry, take};

const OTHER_TOOLS: &str =
    "read write edit apply_patch exec process python web_fetch web_search memory_search memory_get message cron";
/// What OpenClaw takes from every subagent, and creel only from leaves.
const WITHHELD: [&str; 3] = ["sessions_send", "session_status", "agents_list"];

/// OpenClaw keeps more limits on `exec` in a file of their own.
pub fn carry_over_approvals(settings: &mut Value, file: &Path, report: &mut Report) {
    let limiting = ["\"deny\"", "\"allowlist\"", "\"always\"", "\"on-miss\""];
    if std::fs::read_to_string(file).map_or(file.exists(), |text| limiting.iter().any(|word| text.contains(word))) {
        deny(policy_of(settings), &["group:runtime"]);
        report.change("tools.deny", "it has group:runtime, in place of exec-approvals.json");
    }
}

/// A scope's `tools`. One that is no object cannot be read, and so denies everything.
fn policy_of(scope: &mut Value) -> &mut Value {
    let policy = entry(scope, "tools");
    if !policy.is_object() {
        *policy = if policy.is_null() { json!({}) } else { json!({ "deny": ["*"] }) };
    }
    policy
}

pub fn carry_over(settings: &mut Value, report: &mut Report) {
    policy_of(entry(policy_of(settings), "subagents"));
    for agent in agents(settings).filter(|agent| !agent["tools"].is_null()) {
        policy_of(agent);
    }
    let shared = settings.clone();
    leave_programs_off(settings, &shared, report);
    for agent in agents(settings) {
        let own = agent.clone();
        for (cause, tools) in restrictions(&shared, &own).into_iter().filter(|(_, tools)| !tools.is_empty()) {
            deny(entry(agent, "tools"), &tools);
            let id = own["id"].as_str().unwrap_or_default();
            report.change(
                format!("agents.list[{id}].tools.deny"),
                format!("it has {}, in place of {cause}", tools.join(", ")),
            );
        }
    }
    let policy = entry(settings, "tools.subagents.tools");
    let is_named = |tool: &&str| {
        ["allow", "alsoAllow"]
            .iter()
            .any(|list| policy[list].as_array().is_some_and(|list| list.contains(&json!(tool))))
    };
    let mut withheld: Vec<&str> = WITHHELD.into_iter().filter(|tool| !is_named(tool)).collect();
    if refused_by(policy).contains(&"python") {
        withheld.push("python");
    }
    deny(policy, &withheld);
    report.change(
        "tools.subagents.tools.deny",
        format!("it has {}, which no subagent had in OpenClaw", withheld.join(", ")),
    );
    // In OpenClaw this catalogue is also the list of models that may be picked.
    if let Some(catalogue) = shared["agents"]["defaults"]["models"].as_object().filter(|models| !models.is_empty()) {
        *entry(settings, "agents.defaults.subagents.models") = catalogue.keys().cloned().collect();
        report.change("agents.defaults.subagents.models", "it has the models of agents.defaults.models");
    }
    limit_delegation(settings, &shared, report);
}

/// Only the operator turns native programs on. The report says how, for each agent that had them.
fn leave_programs_off(settings: &mut Value, shared: &Value, report: &mut Report) {
    // OpenClaw has no such key, so it granted nothing there.
    let mut had_key = take(settings, &["agents", "defaults", "grants", "programs"]).is_some();
    let mut on_host = Vec::new();
    for agent in agents(settings) {
        had_key |= take(agent, &["grants", "programs"]).is_some();
        if ran_exec_on_host(shared, agent) {
            on_host.push(agent["id"].as_str().unwrap_or_default().to_string());
        }
    }
    if had_key {
        report.leave_out("grants.programs", "an import turns on no native program; use `creel grant program`");
    }
    if !on_host.is_empty() {
        report.leave_out(
            format!("exec on the host, for {}", on_host.join(", ")),
            "here it starts no native program until you run `creel grant program NAME --agent ID`; NAME may be '*'",
        );
    }
}

fn ran_exec_on_host(shared: &Value, agent: &Value) -> bool {
    let exec = |key: &str| {
        let values = [agent, shared].map(|scope| &scope["tools"]["exec"][key]);
        values.into_iter().find(|value| !value.is_null())
    };
    let is_off = lacks_exec(shared, agent) || ["security", "mode"].into_iter().filter_map(exec).any(|it| it == "deny");
    // With the mode `non-main`, the main session stays on the host.
    !is_off && sandbox_mode(shared, agent).is_none_or(|mode| mode != "all")
}

fn lacks_exec(shared: &Value, agent: &Value) -> bool {
    [shared, agent].iter().any(|scope| refused_by(&scope["tools"]).contains(&"exec"))
}

/// OpenClaw skips an unknown id in `allowAgents`, and keeps a sandboxed agent from spawning one that is not.
fn limit_delegation(settings: &mut Value, shared: &Value, report: &mut Report) {
    let roster = shared["agents"]["list"].as_array().into_iter().flatten();
    let roster: Vec<(AgentId, bool)> =
        roster.filter_map(|agent| Some((agent["id"].as_str()?.parse().ok()?, is_sandboxed(shared, agent)))).collect();
    let inherited = take(settings, &["agents", "defaults", "subagents", "allowAgents"]).unwrap_or_default();
    for agent in agents(settings) {
        let own = &agent["subagents"]["allowAgents"];
        let written = if own.is_null() { inherited.clone() } else { own.clone() };
        if written.is_null() {
            continue;
        }
        let names: Vec<&str> = written.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let is_confined = is_sandboxed(shared, agent);
        let reached = roster.iter().filter(|(id, is_sandboxed)| {
            (*is_sandboxed || !is_confined)
                && names.iter().any(|name| *name == "*" || name.eq_ignore_ascii_case(id.as_str()))
        });
        let list = if names.contains(&"*") && !is_confined {
            json!(["*"])
        } else {
            reached.map(|(id, _)| id.as_str()).collect()
        };
        if list != written {
            let id = agent["id"].as_str().unwrap_or_default();
            report.change(
                format!("agents.list[{id}].subagents.allowAgents"),
                format!("it is {list}, the agents that it could spawn"),
            );
        }
        *entry(agent, "subagents.allowAgents") = list;
    }
}

fn is_sandboxed(shared: &Value, agent: &Value) -> bool {
    sandbox_mode(shared, agent).is_some_and(|mode| mode != "off")
}

fn sandbox_mode<'a>(shared: &'a Value, agent: &'a Value) -> Option<&'a Value> {
    let modes = [agent, &shared["agents"]["defaults"]].map(|scope| &scope["sandbox"]["mode"]);
    modes.into_iter().find(|mode| !mode.is_null())
}

pub fn deny(policy: &mut Value, tools: &[&str]) {
    let list = entry(policy, "deny");
    let mut denied = match list.take() {
        Value::Array(denied) => denied,
        Value::Null => Vec::new(),
        // A list that cannot be read may have denied anything.
        _ => vec!["*".into()],
    };
    for tool in tools.iter().map(|tool| json!(tool)) {
        if !denied.contains(&tool) {
            denied.push(tool);
        }
    }
    *list = denied.into();
}

/// Each setting that restricts `agent`, with the tools to deny for it.
fn restrictions(shared: &Value, agent: &Value) -> Vec<(&'static str, Vec<&'static str>)> {
    let at = |value: &'_ Value, path: &str| value.pointer(path).filter(|value| !value.is_null()).cloned();
    let default = |path: &str| at(agent, path).or_else(|| at(&shared["agents"]["defaults"], path)).unwrap_or_default();
    let tools = |path: &str| at(&agent["tools"], path).or_else(|| at(&shared["tools"], path)).unwrap_or_default();
    let when = |holds: bool, denied: &[&'static str]| if holds { denied.to_vec() } else { Vec::new() };
    let other_than = |value: Value, free: &str| !value.is_null() && value != free;

    let is_sandboxed = is_sandboxed(shared, agent);
    let access = default("/sandbox/workspaceAccess");
    // Each of a sandbox's lists has its own default in OpenClaw.
    let list = |name: &str, usual: Value| {
        Some(tools(&format!("/sandbox/tools/{name}"))).filter(|list| !list.is_null()).unwrap_or(usual)
    };
    let sandbox_tools = json!({ "allow": list("allow", json!(["group:fs", "exec", "group:sessions"])), "deny": list("deny", json!(["cron"])) });
    let each_policy = |key: &str| {
        let tables = [shared, agent].into_iter().filter_map(|scope| scope["tools"][key].as_object());
        tables.flat_map(|policies| policies.values()).flat_map(refused_by).collect()
    };
    let exec_is_guarded = [("/exec/security", "full"), ("/exec/mode", "full"), ("/exec/ask", "off")]
        .into_iter()
        .any(|(key, free)| other_than(tools(key), free));
    vec![
        ("sandbox.workspaceAccess", when(is_sandboxed && access != "rw", &["write"])),
        ("sandbox.workspaceAccess", when(is_sandboxed && access != "rw" && access != "ro", &["read", "group:memory"])),
        ("the sandbox's tool policy", when(is_sandboxed, &refused_by(&sandbox_tools))),
        (
            "sandbox.sessionToolsVisibility",
            when(
                is_sandboxed
                    && default("/sandbox/sessionToolsVisibility") != "all"
                    && ["agent", "all"].iter().any(|wide| tools("/sessions/visibility") == *wide),
                &["sessions_list", "sessions_history", "sessions_send", "session_status"],
            ),
        ),
        ("tools.byProvider", each_policy("byProvider")),
        ("tools.toolsBySender", each_policy("toolsBySender")),
        ("tools.exec", when(exec_is_guarded, &["group:runtime"])),
        ("a policy without exec", when(lacks_exec(shared, agent), &["python"])),
        ("tools.web.fetch.enabled", when(tools("/web/fetch/enabled") == false, &["web_fetch"])),
        ("tools.web.search.enabled", when(tools("/web/search/enabled") == false, &["web_search"])),
        ("tools.message", when(!tools("/message").is_null(), &["message"])),
        ("memorySearch.enabled", when(default("/memorySearch/enabled") == false, &["group:memory"])),
        ("session.sendPolicy", when(!shared["session"]["sendPolicy"].is_null(), &["message", "sessions_send"])),
    ]
}

/// The built-in tools that a policy does not admit. An entry that creel cannot read matches none of them, but
/// a variable in a deny list may name any.
fn refused_by(policy: &Value) -> Vec<&'static str> {
    let list = |key: &str| {
        let known = |entry: &Value| {
            if serde_json::from_value::<creel_core::rules::ToolPattern>(entry.clone()).is_ok() {
                entry.clone()
            } else if key == "deny" && entry.as_str().is_some_and(|entry| entry.contains("${")) {
                "*".into()
            } else {
                "unknown".into()
            }
        };
        policy[key].as_array().into_iter().flatten().map(known).collect::<Value>()
    };
    let policy = json!({ "profile": policy["profile"], "allow": list("allow"), "alsoAllow": list("alsoAllow"), "deny": list("deny") });
    let policy = serde_json::from_value::<ToolPolicy>(policy).ok();
    let all = OTHER_TOOLS.split(' ').chain(SESSION_TOOLS);
    let admits = |tool| policy.as_ref().is_some_and(|policy| policy.admits(ToolName::built_in(tool)));
    // In OpenClaw, Python is reached through `exec`.
    all.filter(|tool| !admits(tool) || (*tool == "python" && !admits("exec"))).collect()
}
