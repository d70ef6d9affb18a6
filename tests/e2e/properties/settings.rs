//! Where an agent's settings meet the defaults, and an account's meet its channel's.

use std::collections::BTreeMap;
use std::sync::Arc;

use creel_core::config::Config;
use creel_core::path::GuestPath;
use creel_core::rules::ToolName;
use creel_core::{AgentId, Channel, Chat, Home};
use creel_grants::chat::{self, Admission, Envelope};
use creel_grants::{Authority, Chain, Disk, FileOp, NetworkUse, Trail};
use proptest::prelude::*;

use super::seeded;
use crate::support::*;

const DEFAULTS: &str = "agents.defaults";
const AGENT: &str = "agents.entries.main";

/// Settings of `agents.defaults` and of an agent: the key, a value, and how the names begin of the powers that it
/// gives. `+` marks a grant. Any other setting gives those only by going over the same key in the defaults.
const SHARED_SETTINGS: &str = r#"
    grants.fs                            | [{"host":"/srv"}]     | +files read /srv, +web read /srv
    grants.net                           | ["https://a.example"] | +files site a, +web site a
    grants.net                           | ["https://b.example"] | +files site b, +web site b
    grants.secrets                       | ["key"]               | +files site a secret, +web site a secret
    grants.programs                      | ["git"]               | +files start git, +web start git
    grants.programs                      | ["*"]                 | +files start, +web start
    grants.env                           | {"MODE":"fast"}       |
    grants.writable                      | [".git"]              | +files write .git, +web write .git
    grants.hide                          | ["docs"]              |
    grants.hide                          | []                    |
    grants.readOnly                      | ["out"]               |
    grants.limits                        | {}                    |
    grants.limits.memoryMb               | 64                    | files memory, web memory
    grants.limits.memoryMb               | 32                    |
    grants.limits.writeMb                | 8                     |
    grants.limits.programs               | {}                    |
    grants.limits.programs.processes     | 64                    | files processes, web processes
    grants.limits.programs.processes     | 32                    |
    grants.plugins.PLUGIN                | {}                    |
    grants.plugins.PLUGIN.read           | ["docs"]              | PLUGIN read docs
    grants.plugins.PLUGIN.read           | ["src"]               | PLUGIN read src
    grants.plugins.PLUGIN.write          | ["out"]               | +PLUGIN write out, +PLUGIN read out
    grants.plugins.PLUGIN.write          | []                    |
    grants.plugins.PLUGIN.net            | ["https://a.example"] | PLUGIN site a
    grants.plugins.PLUGIN.net            | []                    |
    grants.plugins.PLUGIN.programs       | ["git"]               | PLUGIN start git
    grants.plugins.PLUGIN.programs       | []                    |
    grants.plugins.PLUGIN.secrets        | []                    |
    grants.plugins.PLUGIN.limits.memoryMb| 16                    |
    grants.plugins.PLUGIN.limits.writeMb | 4                     |
    budget.modelCalls                    | 20                    | budget calls
    budget.modelCalls                    | 10                    |
    budget.tokens                        | 1000                  |
    budget.usd                           | 2                     |
    subagents.allowAgents                | ["other"]             | +delegate
    subagents.allowAgents                | []                    |
    subagents.models                     | ["openai/a"]          |
    subagents.thinking                   | "low"                 |"#;
/// Settings of the global tool policy and of an agent's.
const TOOL_SETTINGS: &str = r#"
    tools.deny    | ["write"]                     |
    tools.deny    | ["web_fetch"]                 |
    tools.allow   | ["group:fs", "session_status"]|
    tools.profile | "coding"                      | tool, files read, files write, web read, web write, files start, web start"#;

#[derive(Debug, Clone)]
struct Setting {
    scope: &'static str,
    key: String,
    value: Value,
    gives: Vec<String>,
}

fn settings() -> Vec<Setting> {
    let mut all = Vec::new();
    for (table, scope) in
        [(SHARED_SETTINGS, DEFAULTS), (SHARED_SETTINGS, AGENT), (TOOL_SETTINGS, ""), (TOOL_SETTINGS, AGENT)]
    {
        for line in table.lines().skip(1) {
            let plugins: &[&str] = if line.contains("PLUGIN") { &["files", "Files", "web"] } else { &[""] };
            for plugin in plugins {
                let [key, value, gives] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
                    panic!("{line}")
                };
                let gives = gives.replace("PLUGIN", &plugin.to_lowercase());
                let gives = gives.split(", ").filter(|power| !power.is_empty()).map(String::from).collect();
                all.push(Setting { scope, key: key.replace("PLUGIN", plugin), value: value.parse().unwrap(), gives });
            }
        }
    }
    all
}

/// The value at `keys`, which are joined by dots. What is missing on the way is made.
fn at<'a>(config: &'a mut Value, keys: &str) -> &'a mut Value {
    keys.split('.').filter(|key| !key.is_empty()).fold(config, |value, key| &mut value[key])
}

/// `config` with `keys` set, unless it is set already.
fn with(config: &Value, keys: &str, value: &Value) -> Option<Value> {
    let mut config = config.clone();
    let place = at(&mut config, keys);
    if !place.is_null() {
        return None;
    }
    *place = value.clone();
    Some(config)
}

fn parse(config: &Value) -> Arc<Config> {
    let home = Home::new("/h".into(), "/h".into());
    Arc::new(Config::parse(home.clone(), &home.config(), &config.to_string()).unwrap())
}

fn any_config() -> impl Strategy<Value = Value> {
    prop::collection::vec(prop::sample::select(settings()), 0..24).prop_map(|chosen| {
        let mut config = json!({
            "secrets": { "key": { "value": "k", "sendTo": "https://a.example", "header": "K" } },
            "agents": { "defaults": { "workspace": "/ws" }, "entries": { "main": {}, "other": {} } },
        });
        for Setting { scope, key, value, .. } in chosen {
            // Two grants of one guest path are an error.
            if key != "grants.fs" || !config.to_string().contains("/srv") {
                config = with(&config, &format!("{scope}.{key}"), &value).unwrap_or(config);
            }
        }
        config
    })
}

/// How much the agent `main` has of each power.
fn powers(config: &Value) -> BTreeMap<String, u64> {
    let config = parse(config);
    let disk = Disk {
        trail: |path| Trail { real: path.into(), ..Trail::default() },
        links_in: |_, _| Vec::new(),
        other_paths_to: |_| Vec::new(),
        repositories_in: |_| Default::default(),
        start_of: |_, _| Some(Vec::new()),
    };
    let chain = Chain::root(AgentId::main(), None, "/h/scratch/1/tmp".into());
    let (authority, agent) = (Authority::resolve(&config, &chain, disk).unwrap(), config.default_agent());
    let mut powers = BTreeMap::new();
    let mut has = |name: String, amount: u64| powers.insert(name, amount);
    for tool in ["read", "write", "exec", "web_fetch", "message"] {
        has(format!("tool {tool}"), authority.admits(ToolName::built_in(tool)).into());
    }
    for plugin in ["files", "web"] {
        let permit = authority.permit(plugin, NetworkUse::Granted, None);
        for path in ["docs/a", "src/a", "out/a", ".git/a", "/srv/a"] {
            let asked = GuestPath::new(path);
            for op in [FileOp::Read, FileOp::Write] {
                let found = permit.mounts().locate(&asked);
                let is_allowed = found.is_some_and(|(mount, host)| permit.check_file(op, mount, &host, &asked).is_ok());
                has(format!("{plugin} {} {path}", op.verb()), is_allowed.into());
            }
        }
        for site in ["a", "b"] {
            let egress = permit.check_request("GET", &format!("https://{site}.example").parse().unwrap());
            has(format!("{plugin} site {site}"), egress.is_ok().into());
            has(format!("{plugin} site {site} secret"), egress.is_ok_and(|egress| !egress.secrets.is_empty()).into());
        }
        for program in ["git", "curl"] {
            has(format!("{plugin} start {program}"), permit.check_program(&[program]).is_ok().into());
        }
        has(format!("{plugin} processes"), permit.limits().programs.processes().into());
        has(format!("{plugin} memory"), permit.limits().memory_bytes());
        has(format!("{plugin} bytes"), permit.limits().write_bytes());
    }
    has("budget calls".into(), agent.budget.model_calls.map_or(u64::MAX, u64::from));
    has("budget tokens".into(), agent.budget.tokens.unwrap_or(u64::MAX));
    has("budget usd".into(), agent.budget.usd.map_or(u64::MAX, |usd| usd as u64));
    has("delegate".into(), agent.may_delegate_to(&"other".parse().unwrap()).into());
    has("any model".into(), agent.subagents.models.is_none().into());
    powers
}

fn gained(before: &BTreeMap<String, u64>, after: BTreeMap<String, u64>) -> Vec<String> {
    after.into_iter().filter(|(name, amount)| *amount > before[name]).map(|(name, _)| name).collect()
}

/// A Discord server's and a channel's keys that limit who is heard, at each level where they can stand.
fn chat_limits() -> Vec<(String, Value)> {
    let mut all = Vec::new();
    for place in ["guilds.9", "guilds.*", "guilds.9.channels.5", "guilds.9.channels.*"] {
        for (key, value) in [("enabled", json!(false)), ("requireMention", json!(true)), ("allowFrom", json!([2]))] {
            all.push((format!("{place}.{key}"), value));
        }
    }
    all
}

/// Whether each of some messages to a Discord account with these keys is heard.
fn heard(keys: &Value) -> Vec<bool> {
    let config = parse(&json!({ "channels": { "discord": keys } }));
    let mut heard = Vec::new();
    for (guild, id) in [("9", "5"), ("9", "6"), ("8", "7")] {
        for (sender, addressed) in [("2", true), ("2", false), ("3", true)] {
            let account = "a".into();
            let chat = Chat {
                channel: Channel::Discord,
                account,
                id: id.into(),
                thread: None,
                is_group: true,
                has_threads: false,
            };
            let envelope =
                Envelope { chat, sender: sender.into(), guild: Some(guild.into()), roles: Vec::new(), addressed };
            heard.push(chat::admit(&config.channels.0[0], &envelope, false) == Admission::NonOwner);
        }
    }
    heard
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_added_setting_widens_anything_but_what_it_grants(
        config in any_config(),
        added in prop::collection::vec(prop::sample::select(settings()), 8),
    ) {
        let before = powers(&config);
        for Setting { scope, key, value, gives } in added {
            let is_taken = key == "grants.fs" && config.to_string().contains("/srv");
            let Some(changed) = with(&config, &format!("{scope}.{key}"), &value).filter(|_| !is_taken) else { continue };
            let wider_scope = if key.starts_with("tools.") { "" } else { DEFAULTS };
            let overrides = scope == AGENT && with(&config, &format!("{wider_scope}.{key}"), &value).is_none();
            let granted: Vec<&str> =
                gives.iter().filter_map(|power| power.strip_prefix('+').or(overrides.then_some(power))).collect();
            let mut gained = gained(&before, powers(&changed));
            gained.retain(|power| !granted.iter().any(|start| power.starts_with(start)));
            prop_assert!(gained.is_empty(), "{scope}.{key}: {value} gave {gained:?}");
        }
    }

    /// In creel 0.1.0, an agent's entry for a plugin took the place of the default entry of the same name.
    #[test]
    fn an_agent_gains_nothing_by_the_default_entry_for_a_plugin_that_it_narrows_itself(config in any_config()) {
        let mut alone = config.clone();
        if let Some(defaults) = alone.pointer_mut("/agents/defaults/grants/plugins").and_then(Value::as_object_mut) {
            defaults.retain(|name, _| config["agents"]["entries"]["main"]["grants"]["plugins"][name].is_null());
        }
        prop_assert_eq!(gained(&powers(&alone), powers(&config)), [""; 0]);
    }

    #[test]
    fn an_accounts_limit_on_a_listed_group_lets_nobody_new_be_heard_and_the_channels_list_admits_nobody_for_it(
        shared in prop::collection::vec(prop::sample::select(chat_limits()), 0..4),
        (key, value) in prop::sample::select(chat_limits()),
    ) {
        let listed = json!({ "*": {}, "9": { "channels": { "5": {}, "*": {} } } });
        let mut keys = json!({ "requireMention": false, "guilds": listed, "accounts": { "a": {} } });
        for (key, value) in shared {
            *at(&mut keys, &key) = value;
        }
        let before = heard(&keys);
        *at(&mut keys, &format!("accounts.a.{key}")) = value;
        let after = heard(&keys);
        keys.as_object_mut().unwrap().remove("guilds");
        for wider in [before, heard(&keys)] {
            prop_assert!(after.iter().zip(wider).all(|(after, wider)| wider || !after));
        }
    }
}

#[test]
fn an_agent_that_sets_only_a_plugins_limits_keeps_its_default_paths() {
    for name in ["files", "Files"] {
        let world =
            World::new().defaults(json!({ "grants": { "plugins": { "files": { "read": ["docs"] } } } })).agents(
                json!([{ "id": "main", "grants": { "plugins": { name: { "limits": { "timeoutSeconds": 30 } } } } }]),
            );
        world.write("ws/docs/a", "open");
        world.write("ws/b", "closed");
        world.call("read", json!({ "path": "docs/a" })).ends(0, &["open"]);
        world.call("read", json!({ "path": "b" })).ends(1, &["grants.plugins.files"]);
        world.call("write", json!({ "path": "docs/a", "content": "x" })).ends(1, &["grants.plugins.files"]);
    }
}

#[test]
fn an_agents_own_read_list_goes_over_the_default_one_and_leaves_nothing_writable() {
    let entry = |entry: Value| json!({ "grants": { "plugins": { "files": entry } } });
    let (defaults, own) = (entry(json!({ "read": ["docs"], "write": ["out"] })), entry(json!({ "read": ["src"] })));
    let powers = powers(&json!({ "agents": { "defaults": defaults, "entries": { "main": own } } }));
    assert_eq!(["read src/a", "read docs/a", "write out/a"].map(|power| powers[&format!("files {power}")]), [1, 0, 0]);
}
