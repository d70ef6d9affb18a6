//! `creel import openclaw`.

use crate::support::*;

/// A world with no config of its own, and `config` in OpenClaw's folder.
fn moving(config: Value) -> World {
    let world = World::new();
    std::fs::remove_file(world.path("home/creel.json5")).unwrap();
    world.write(".openclaw/openclaw.json", format!("\u{feff}// saved on Windows\r\n{config}"));
    world
}

fn import(world: &World) -> Ran {
    world.creel(&["import", "openclaw", ".openclaw"])
}

fn tools(world: &World, agent: &str) -> String {
    let reach = world.creel(&["explain", "--agent", agent, "--json"]).json();
    reach["tools"].as_array().unwrap().iter().map(|tool| tool.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_config_workspace_and_transcript_come_over_twice_and_the_source_is_untouched() {
    let model =
        Model::start(|seen| say(seen.messages.iter().map(|said| said.text.as_str()).collect::<Vec<_>>().join("|")));
    let world = moving(json!({
        "models": { "mode": "merge", "$include": "./models.json" },
        "agents": { "defaults": { "model": { "primary": "lab/m" }, "workspace": "/Users/someone/.openclaw/workspace" } },
        "browser": { "enabled": true },
        "channels": { "whatsapp": {} },
    }));
    world.write(".openclaw/models.json", json!({ "providers": { "lab": { "baseUrl": model.server.url() + "/v1" }, "g": { "api": "google-generative-ai" } } }).to_string());
    world.write(".openclaw/workspace/memory/day.md", "a memory");
    world.link(".openclaw/workspace/SOUL.md", "/etc/hostname");
    world.write(
        ".openclaw/agents/main/sessions/sessions.json",
        json!({ "agent:main:telegram:direct:7": { "sessionId": "s1" }, "agent:main:lost": { "sessionId": "s2" } })
            .to_string(),
    );
    let entry = |id: &str, parent: &str, message: Value| {
        json!({ "type": "message", "id": id, "parentId": parent, "timestamp": "2026-03-01T10:00:00Z", "message": message }).to_string()
    };
    let text = |text: &str| json!([{ "type": "text", "text": text }]);
    let call = |id: &str| json!({ "type": "toolCall", "id": id, "name": "read", "arguments": { "path": "a" } });
    let lines = [
        json!({ "type": "session", "version": 3, "id": "s1" }).to_string(),
        entry("1", "", json!({ "role": "user", "content": text("龙虾") })),
        entry("x", "1", json!({ "role": "assistant", "content": text("a branch that was left") })),
        entry(
            "2",
            "1",
            json!({ "role": "assistant", "content": [{ "type": "thinking", "thinking": "hm" }, call("c|1"), call("c2")] }),
        ),
        entry("3", "2", json!({ "role": "toolResult", "toolCallId": "c|1", "content": text("content") })),
        "{\"type\":\"mess".into(),
    ];
    world.write(".openclaw/agents/main/sessions/s1.jsonl", lines.join("\r\n"));
    let source = world.snapshot(".openclaw");
    let left_out = [
        "browser: creel has no such setting",
        "models.providers.g:",
        "channels.whatsapp:",
        "the session agent:main:lost",
        "1 line of",
    ];
    import(&world).ends(0, &["New files: 2", "New sessions: 1"]).ends(0, &left_out);
    world.write("home/workspaces/main/memory/day.md", "edited since");
    import(&world).ends(0, &["New files: 0", "New sessions: 0"]);
    world.creel(&["check"]).ok();
    assert_eq!(
        world.creel(&["run", "--session", "telegram:dm:7", "and now"]).ok(),
        "龙虾||content|No result was recorded.|and now\n"
    );
    assert_eq!(world.call("read", json!({ "path": "memory/day.md" })).ok(), "edited since\n");
    assert!(world.snapshot(".openclaw") == source && world.path("home/workspaces/main/SOUL.md").is_symlink());

    world.write("home/creel.json5", "{}");
    import(&world).ends(0, &["imported-1.json5 into it by hand"]);
    assert_eq!(world.read("home/creel.json5").unwrap(), "{}");
}

#[test]
fn a_restriction_that_creel_lacks_is_never_simply_dropped() {
    let allow = json!(["group:fs", "exec", "web_fetch"]);
    let world = moving(json!({ "agents": { "entries": {
        "plain": { "tools": { "allow": allow } },
        "boxed": { "tools": { "allow": allow }, "sandbox": { "mode": "all", "workspaceAccess": "ro" } },
        "sealed": { "tools": { "allow": allow }, "sandbox": { "mode": "non-main" } },
        "guarded": { "tools": { "allow": allow, "exec": { "security": "allowlist" } } },
        "picky": { "tools": { "allow": allow, "byProvider": { "openai": { "deny": ["write", "web_*"] } } } },
        "odd": { "tools": { "allow": ["group:unheard-of"] } },
        "listed": { "tools": ["read"] },
        "moded": { "tools": { "allow": ["read", "exec"], "exec": { "mode": "deny" } } },
        "sender": { "tools": { "allow": ["read", "exec"], "toolsBySender": { "*": { "deny": ["exec"] } } } },
        "vague": { "tools": { "byProvider": { "openai": { "deny": ["${UNSET}"] } } } },
        "renamed": { "tools": { "allow": ["read", "cron"], "deny": ["automations"] } },
        "unset": { "tools": { "deny": ["${UNSET}"] } },
        "broken": { "tools": { "deny": "exec" } },
    } } }));
    import(&world).ends(0, &["in place of sandbox.workspaceAccess"]);
    for (agent, expected) in [
        ("plain", "read write edit apply_patch ls grep exec web_fetch session_changes"),
        ("boxed", "read ls grep exec"),
        ("sealed", "exec"),
        ("guarded", "read write edit apply_patch ls grep web_fetch session_changes"),
        ("picky", "read ls grep exec"),
        ("odd", ""),
        ("listed", ""),
        ("moded", "read ls grep"),
        ("sender", "read ls grep"),
        ("vague", ""),
        ("renamed", "read ls grep"),
        ("unset", ""),
        ("broken", ""),
    ] {
        assert_eq!(tools(&world, agent), expected, "{agent}");
    }
    world.creel(&["explain", "GET", "https://192.0.2.1/"]).ends(1, &["refused"]);
}

#[test]
fn no_program_is_turned_on_and_the_report_says_how_for_agents_that_ran_them_on_the_host() {
    let grants = json!({ "programs": ["*"] });
    let entries = json!({
        "main": { "grants": grants },
        "mixed": { "sandbox": { "mode": "non-main" } },
        "boxed": { "sandbox": { "mode": "all" } },
        "reader": { "tools": { "allow": ["read"] } },
        "denied": { "tools": { "exec": { "security": "deny" } } },
        "patient": { "tools": { "allow": ["exec", "process"], "byProvider": { "a": { "deny": ["process"] } } } },
    });
    let world = moving(json!({ "agents": { "defaults": { "grants": grants }, "entries": entries } }));
    import(&world).ends(0, &["exec on the host, for main, mixed, patient:", "creel grant program", "grants.programs"]);
    assert_eq!(world.creel(&["explain", "--json"]).json()["programs"], json!([]));
    assert!(!world.creel(&["check"]).err.contains("`process`"));
    world.creel(&["explain", "--agent", "patient", "--tool", "process"]).ends(1, &["refused"]);
}

fn written(world: &World) -> Value {
    world.read("home/creel.json5").unwrap().split_once('\n').unwrap().1.parse().unwrap()
}

#[test]
fn nobody_gains_a_target_an_interpreter_a_listener_or_a_provider() {
    let anyone = json!({ "allowAgents": ["*"] });
    let world = moving(json!({
        "models": { "providers": { "openai": { "api": "unheard-of", "baseUrl": "http://127.0.0.1:1" } } },
        "tools": { "subagents": { "tools": { "deny": ["exec"] } } },
        "gateway": { "http": { "endpoints": { "chatCompletions": { "enabled": "no" } } } },
        "agents": {
            "defaults": { "subagents": anyone, "heartbeat": { "target": "last", "directPolicy": "block" } },
            "list": [
                { "id": "main", "subagents": { "allowAgents": ["ghost", "boxed"] } },
                { "id": "boxed", "sandbox": { "mode": "all" } },
                { "id": "free" },
            ],
        },
    }));
    import(&world).ok();
    let config = written(&world);
    let targets = [0, 1, 2].map(|index| config["agents"]["list"][index]["subagents"]["allowAgents"].clone());
    assert_eq!(targets, [json!(["boxed"]), json!(["boxed"]), json!(["*"])]);
    assert_eq!(config["models"]["providers"]["openai"], json!({ "baseUrl": "https://left-out.invalid" }));
    assert_eq!(config["agents"]["defaults"]["heartbeat"], json!({ "target": "none" }));
    assert_eq!(config["gateway"]["http"]["endpoints"]["chatCompletions"]["enabled"], false);
    holds(&config["tools"]["subagents"]["tools"]["deny"].to_string(), &["python"]);
}

#[test]
fn what_an_agent_inherited_or_another_file_said_still_binds_it() {
    let agent = json!({ "id": "main", "sandbox": { "mode": "all", "workspaceAccess": "rw" }, "tools": { "sandbox": { "tools": { "deny": ["browser"] } } } });
    for (config, approvals, expected) in [
        (
            json!({ "tools": { "sandbox": { "tools": { "allow": ["read"] } } }, "agents": { "list": [agent] } }),
            "{}",
            "read ls grep",
        ),
        (json!({ "tools": { "allow": ["read", "exec"] } }), r#"{"defaults":{"security":"deny"}}"#, "read ls grep"),
        (json!({ "tools": "minimal" }), "{}", ""),
        (json!({ "agents": { "list": [{ "id": "My Bot", "tools": { "allow": ["read"] } }] } }), "{}", ""),
    ] {
        let world = moving(config.clone());
        world.write(".openclaw/exec-approvals.json", approvals);
        import(&world).ok();
        assert_eq!(tools(&world, "main"), expected, "{config}");
    }
}

#[test]
fn no_key_or_workspace_is_taken_for_another() {
    let world = moving(json!({
        "models": { "providers": { "openai": { "baseUrl": "http://127.0.0.1:1", "apiKey": { "source": "env", "id": "PROXY" } } } },
        "agents": { "list": [{ "id": "main" }, { "id": "other", "workspace": "~/other/.openclaw/workspace" }] },
        "channels": { "discord": { "token": "t", "groupPolicy": "open", "guilds": { "network": {} } } },
    }));
    world.write("other/.openclaw/workspace/a", "");
    import(&world).ok();
    let config = written(&world);
    assert_eq!(config["models"]["providers"]["openai"]["apiKey"], "${KEY_THAT_WAS_LEFT_OUT}");
    assert_eq!(config["agents"]["list"][1]["workspace"], world.host("other/.openclaw/workspace"));
    assert_eq!(config["channels"]["discord"]["enabled"], false);
}

#[test]
fn a_rule_elsewhere_that_silenced_a_channel_switches_it_off() {
    for (key, value) in [
        ("session", json!({ "sendPolicy": { "default": "deny" } })),
        ("plugins", json!({ "entries": { "telegram": { "enabled": false } } })),
        ("agents", json!({ "ownership": "explicit", "entries": { "a": {}, "b": {} } })),
        ("agents", json!({ "list": [{ "id": "no good" }, { "id": "b" }] })),
    ] {
        let world = moving(json!({ key: value, "channels": { "telegram": { "botToken": "t" }, "signal": {} } }));
        import(&world).ok();
        assert_eq!(written(&world)["channels"], json!({ "telegram": { "botToken": "t", "enabled": false } }), "{key}");
    }
}

#[test]
fn the_source_is_never_a_home_or_a_workspace_under_another_name() {
    let world = moving(json!({ "agents": { "list": [{ "id": "a", "workspace": "${HOME}/alias" }] } }));
    world.write(".openclaw/inner/note", "a note");
    world.link("alias", ".openclaw/inner");
    let source = world.snapshot(".openclaw");
    let mut inside = world.command(env!("CARGO_BIN_EXE_creel"));
    inside.env("CREEL_HOME", world.path("alias/home")).args(["import", "openclaw", ".openclaw"]);
    Running::of(&mut inside).finish().ends(2, &["must lie outside"]);
    import(&world).ends(0, &["New files: 1"]);
    world.call("write", json!({ "path": "note", "content": "changed" })).ok();
    assert!(world.snapshot(".openclaw") == source);
}

#[test]
fn a_channel_whose_rules_cannot_all_be_kept_is_switched_off() {
    let world = moving(json!({
        "channels": {
            "telegram": { "botToken": "${T}", "streaming": "partial", "allowFrom": ["@name", "7"] },
            "discord": { "token": "${D}", "guilds": { "9": { "roles": ["1"] } } },
            "feishu": { "appId": "cli_1", "appSecret": "${F}" },
        },
        "bindings": [{ "agentId": "main", "match": { "channel": "feishu", "teamId": "t" } }],
    }));
    import(&world)
        .ends(0, &["channels.telegram.allowFrom[@name]", "channels.discord.enabled", "channels.feishu.enabled"]);
    let written = written(&world);
    assert_eq!(written["channels"]["telegram"], json!({ "botToken": "${T}", "allowFrom": ["7"], "owners": [] }));
    assert!(written["channels"]["discord"]["enabled"] == false && written["channels"]["feishu"]["enabled"] == false);
}

#[test]
fn any_value_anywhere_gives_a_config_that_checks_or_a_clear_error() {
    let sample = json!({
        "agents": { "defaults": { "heartbeat": { "every": "1h" }, "models": { "a": {} }, "systemAgent": {} }, "list": [{ "id": "a", "tools": { "allow": ["read"] } }], "entries": { "b": {} } },
        "tools": { "subagents": { "tools": { "deny": [] } }, "byProvider": { "p": {} } },
        "channels": { "telegram": { "allowFrom": ["1"], "accounts": { "x": { "botToken": "t" } } } },
        "bindings": [{ "agentId": "a", "match": { "channel": "telegram" } }],
        "commands": { "allowFrom": {} },
        "gateway": { "http": {} },
    });
    let mut places = vec![String::new()];
    while let Some(place) = places.pop() {
        let inner = sample.pointer(&place).unwrap();
        let keys = inner
            .as_object()
            .into_iter()
            .flat_map(|object| object.keys().cloned())
            .chain((0..inner.as_array().map_or(0, Vec::len)).map(|index| index.to_string()));
        places.extend(keys.map(|key| format!("{place}/{key}")));
        for value in [json!("text"), json!([7]), Value::Null] {
            let mut config = sample.clone();
            *config.pointer_mut(&place).unwrap() = value;
            let world = moving(config.clone());
            let ran = import(&world);
            assert!(ran.code == 2 || (ran.code == 0 && world.creel(&["check"]).code == 0), "{config}: {ran:?}");
        }
    }
}

#[test]
fn an_include_cannot_leave_the_folder_or_loop() {
    for (name, cause) in [("../elsewhere.json", "in the config's folder"), ("openclaw.json", "cycle")] {
        let world = moving(json!({ "$include": name }));
        world.write("elsewhere.json", "{}");
        import(&world).ends(2, &[cause]);
        assert_eq!(world.read("home/creel.json5"), None);
    }
}

#[test]
fn the_import_opens_no_route_and_reaches_no_service_that_openclaw_did_not() {
    let world = moving(json!({
        "models": { "providers": { "groq": { "api": "unheard-of", "baseUrl": "http://127.0.0.1:1" } } },
        "gateway": { "http": { "endpoints": { "chatCompletions": { "enabled": true } } } },
    }));
    import(&world).ok();
    let config = written(&world);
    assert_eq!(config["models"]["providers"]["groq"], json!({ "baseUrl": "https://left-out.invalid" }));
    assert_eq!(config["gateway"]["http"]["endpoints"]["responses"]["enabled"], false);
}

#[test]
fn each_agent_keeps_its_model_and_one_that_cannot_be_reached_is_named_and_not_swapped() {
    let model = Model::start(|seen| say(&seen.model));
    let local = json!({ "api": "ollama", "baseUrl": model.server.url(), "models": [{ "id": "listed" }] });
    let choice = |model: Value| json!({ "model": model });
    let world = moving(json!({
        "models": { "providers": { "local": local, "aws": { "api": "bedrock-converse-stream" } } },
        "agents": {
            "defaults": {
                "model": { "primary": "Fast", "fallbacks": ["github-copilot/a", "Z.AI/glm"] },
                "models": { "local/unlisted": { "alias": "fast" } },
            },
            "entries": {
                "main": {},
                "moon": choice(json!("moonshot/kimi")),
                "short": choice(json!("opus-4.6")),
                "hosted": choice(json!("together/org/m")),
                "login": choice(json!("openai-codex/gpt")),
                "cloud": choice(json!("aws/m")),
                "spare": choice(json!({ "fallbacks": ["groq/m"] })),
            },
        },
    }));
    import(&world).ends(0, &["the fallback github-copilot/a", "the provider of openai-codex/gpt", "TOGETHER_API_KEY"]);
    let agents = world.creel(&["agents", "list", "--json"]).json();
    let models: Vec<&Value> = agents.as_array().unwrap().iter().map(|agent| &agent["model"]).collect();
    let kept =
        "local/unlisted moonshot/kimi anthropic/claude-opus-4-6 together/org/m openai-codex/gpt aws/m local/unlisted";
    assert_eq!(json!(models), json!(kept.split(' ').collect::<Vec<_>>()));
    assert_eq!(written(&world)["agents"]["defaults"]["model"]["fallbacks"], json!(["zai/glm"]));
    world.creel(&["check"]).ends(0, &["providers.openai-codex could not be imported", "providers.aws could not be"]);
    assert_eq!(world.run("hello").ok(), "unlisted\n");
}

#[test]
fn searches_go_to_the_service_that_they_went_to_or_to_none() {
    let plugins =
        json!({ "entries": { "searxng": { "config": { "webSearch": { "baseUrl": "http://127.0.0.1:1" } } } } });
    for (search, expected) in [
        (json!({ "provider": "duckduckgo" }), Value::Null),
        (json!({ "perplexity": { "apiKey": "k" } }), Value::Null),
        (json!({ "provider": "searxng" }), json!({ "provider": "searxng", "baseUrl": "http://127.0.0.1:1" })),
        (json!({ "apiKey": "${KEY}", "maxResults": 3 }), json!({ "apiKey": "${KEY}" })),
    ] {
        let world = moving(json!({ "tools": { "web": { "search": search } }, "plugins": plugins }));
        import(&world).ok();
        assert_eq!(written(&world)["tools"]["web"]["search"], expected, "{search}");
    }
}

#[test]
fn variables_come_over_to_a_file_that_only_its_owner_can_read() {
    use std::os::unix::fs::PermissionsExt;
    let agents = json!({ "list": [{ "id": "main", "description": "${A} ${B} ${C}" }] });
    let world = moving(json!({ "env": { "A": "it's", "vars": { "B": "config" }, "shellEnv": {} }, "agents": agents }));
    world.write(".openclaw/.env", "B=file\r\nC=#\r\nC=last\r\n");
    for _ in 0..2 {
        assert!(!import(&world).ends(0, &["env.shellEnv"]).out.contains("by hand"));
    }
    assert_eq!(world.creel(&["agents", "list", "--json"]).json()[0]["description"], "it's file last");
    assert_eq!(world.path("home/.env").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
