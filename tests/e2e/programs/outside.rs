//! Confined outside agents, played by one that is built on the official Python SDK.

use std::path::{Path, PathBuf};

use super::granting::without_fuse;
use super::{processes_with, unique_word};
use crate::support::*;

/// The agent's Python, its packages and its script are granted for reading, as any toolchain is.
fn world(model: &Model, more: Value) -> World {
    let [python, script] = python("acp_agent.py").map(PathBuf::from);
    let real = |path: &Path| path.canonicalize().unwrap();
    let (venv, script) = (real(python.ancestors().nth(2).unwrap()), real(&script));
    let installation = real(&python).ancestors().nth(2).unwrap().to_path_buf();
    let folders = [&venv, &installation, &script].into_iter().filter(|path| !path.starts_with("/usr"));
    let fs: Vec<Value> = folders.map(|host| json!({ "host": host })).collect();
    let coder = json!({ "command": venv.join("bin/python"), "args": [script], "confined": true });
    let world = World::with(model)
        .config(json!({ "acp": { "allowedAgents": ["coder"], "agents": { "coder": coder } } }))
        .config(json!({ "acp": { "agents": { "coder": more } } }))
        .defaults(json!({ "grants": { "fs": fs, "hide": [".env"] }, "subagents": { "maxSpawnDepth": 2 } }));
    world.write("ws/src/a", "inside");
    world.write("ws/.env", "hidden marker");
    world.write("ws/MEMORY.md", "private marker");
    world.write("outside/secret", "outside marker");
    world
}

fn task(orders: &str, more: Value) -> Value {
    let mut arguments = json!({ "task": orders, "label": "c", "runtime": "acp", "acpAgentId": "coder" });
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!([["sessions_spawn", arguments]])
}

#[test]
fn what_it_does_without_asking_is_held_to_the_grants_and_audited() {
    let model = Model::start(obedient);
    let site = Server::start(|_| Response::new(200, "text/plain", "the page"));
    let (granted, other) = (format!("http://api.test:{}", site.port), format!("http://other.test:{}", site.port));
    let mut world = world(&model, json!({ "env": { "MODE": "fast" } }))
        .config(json!({
            "network": { "hosts": { "api.test": "127.0.0.1", "other.test": "127.0.0.1" } },
            "secrets": { "key": { "value": "${KEY}", "sendTo": granted, "header": "X-Key" } },
        }))
        .defaults(json!({ "grants": { "net": [granted], "secrets": ["key"] } }));
    world.env.push(("KEY", "key marker".into()));
    let outside = world.host("outside");
    let orders = format!(
        "cwd; env MODE; env KEY; open a; create b direct; read b; write b asked; open b; ask edit /workspace/src/a; \
         open ../.env; open ../MEMORY.md; open {outside}/secret; create {outside}/new x; read {outside}/secret; \
         fetch {granted}/one; fetch {other}/two"
    );
    let heard = world.order(task(&orders, json!({ "cwd": "src" })));
    holds(&heard, &["status: completed", "/workspace/src /workspace/src\nMODE=fast\nKEY=None\ninside\n"]);
    holds(&heard, &["created\ndirect\nwritten\nasked\n", "a: allow_once", "outside the mounts", "the page"]);
    assert!(!heard.contains("marker") && world.read("outside/new").is_none(), "{heard}");
    assert_eq!((site.last().path.as_str(), site.last().headers["x-key"].as_str()), ("/one", "key marker"));

    let records = world.creel(&["audit", "--json"]).json();
    let record = records.as_array().unwrap().iter().find(|record| record["tool"] == "acp").unwrap();
    holds(&record["written"].to_string(), &[&world.host("ws/src/b")]);
    holds(&record["requests"].to_string(), &["api.test"]);
    holds(&record["refusals"].to_string(), &["other.test"]);
    world.creel(&["explain"]).ends(0, &["held to its grants: coder"]);
    assert_eq!(super::granting::warnings(&world), "");
}

#[test]
fn a_failure_says_what_was_refused() {
    let model = Model::start(obedient);
    let site = Server::start(|_| Response::new(200, "text/plain", "the page"));
    let url = format!("http://api.test:{}", site.port);
    let world = world(&model, json!({})).config(json!({ "network": { "hosts": { "api.test": "127.0.0.1" } } }));
    let orders = format!("fetch {url}/; crash");
    let heard = world.order(task(&orders, json!({})));
    holds(&heard, &["status: failed", "out of cheese", &format!("creel grant --agent main net {url}")]);
    let world = world.defaults(json!({ "grants": { "net": [url] } }));
    holds(&world.order(task(&orders, json!({ "tools": { "deny": ["web_fetch"] } }))), &["admits `web_fetch`"]);
    assert_eq!(site.connections(), 0);
}

#[test]
fn what_it_makes_creel_hold_is_limited_and_a_limit_that_it_meets_fails_its_run() {
    let model = Model::start(obedient);
    let world = world(&model, json!({})).defaults(json!({ "grants": { "limits": { "programs": { "writeMb": 1 } } } }));
    world.write("ws/big", vec![0; 2 << 20]);
    for (orders, cause) in [
        ("hoard big", "128 MiB of answers unread"),
        ("babble", "128 MiB in a turn"),
        ("longid", "limit of 4 KiB"),
        ("fill new", "limits.programs.writeMb"),
    ] {
        holds(&world.order(task(orders, json!({}))), &["status: failed", cause]);
    }
    let orders = format!("ask edit src/a {}", "a/".repeat(2100));
    holds(&world.order(task(&orders, json!({}))), &["reject_once"]);
}

#[test]
fn it_is_never_started_unconfined() {
    let model = Model::start(obedient);
    let world = world(&model, json!({}));
    let script = format!("echo > {}", world.host("outside/started"));
    let world = world.config(json!({ "acp": { "agents": { "coder": { "command": "sh", "args": ["-c", script] } } } }));
    holds(&without_fuse(&world, &["run", &task("x", json!({})).to_string()]).out, &["status: failed", "/dev/fuse"]);
    without_fuse(&world, &["check"]).ends(0, &["/dev/fuse"]);
    assert_eq!(world.read("outside/started"), None);
}

#[test]
fn a_narrowed_spawner_may_start_it_unless_it_was_denied_programs() {
    let model = Model::start(obedient);
    let world = world(&model, json!({ "allowExec": true }));
    let through_child = |key: &str, limit: Value| {
        let orders = task("ask execute; create top x; create src/b x", json!({}));
        world.order(json!([["sessions_spawn", { "task": orders.to_string(), key: limit }]]))
    };
    holds(&through_child("tools", json!({ "deny": ["exec"] })), &["forbidden", "admits `exec`"]);
    holds(&through_child("grants", json!({ "programs": ["git"] })), &["forbidden", "may be started are: git"]);
    holds(&through_child("grants", json!({ "write": ["src"] })), &["execute: allow_once"]);
    assert_eq!([world.read("ws/top"), world.read("ws/src/b")], [None, Some("x".into())]);
}

#[test]
fn it_does_not_start_or_go_on_where_the_config_denies_exec() {
    let model = Model::start(obedient);
    let deny = json!({ "deny": ["exec"] });
    for tools in [deny.clone(), json!({ "subagents": { "tools": deny } })] {
        let world = world(&model, json!({}));
        world.order(task("cwd", json!({ "mode": "session" })));
        let session = world.key("c");
        let world = world.config(json!({ "tools": tools }));
        holds(&world.order(task("create a x", json!({ "label": "other" }))), &["forbidden", "admits `exec`"]);
        world.creel(&["run", "--session", &session, "create a x"]).ends(1, &["admits `exec`"]);
        assert_eq!(world.read("ws/a"), None);
    }
}

#[test]
fn a_message_to_it_is_no_way_round_an_ask_list() {
    let model = Model::start(obedient);
    let world = world(&model, json!({}));
    world.order(task("cwd", json!({ "mode": "session" })));
    let world = world.config(json!({ "tools": { "ask": ["write"] } }));
    let send = json!([["sessions_send", { "sessionKey": world.key("c"), "message": "create a x" }]]);
    holds(&world.order(send), &["it can act without asking", "spawn it anew"]);
    assert_eq!(world.read("ws/a"), None);
}

#[test]
fn its_home_lasts_for_the_session_and_mail_with_less_authority_gets_neither_that_nor_a_write() {
    let model = Model::start(obedient);
    let agents = json!([{ "id": "main" }, { "id": "reader", "permissions": ["read", "exec", "group:sessions"] }]);
    let tools = json!({ "sessions": { "visibility": "all" }, "agentToAgent": { "enabled": true } });
    let world = world(&model, json!({})).agents(agents).config(json!({ "tools": tools }));
    world.order(task("create ~/login home-marker; ask execute", json!({ "mode": "session" })));
    holds(&world.transcript(&world.key("c")).concat(), &["execute: reject_once", "allowExec"]);
    let send = |agent: &str, message: &str| {
        let send = json!([["sessions_send", { "sessionKey": world.key("c"), "message": message }]]);
        world.creel(&["run", "--agent", agent, &send.to_string()]).ok()
    };
    holds(&send("main", "recall; open ~/login"), &["home-marker"]);
    let heard = send("reader", "recall; open src/a; open ~/login; create planted x");
    holds(&heard, &["inside"]);
    assert!(!heard.contains("home-marker") && world.read("ws/planted").is_none(), "{heard}");
}

#[test]
fn a_narrowed_spawners_session_ends_when_the_agent_ceases_to_be_confined() {
    let model = Model::start(obedient);
    let world = world(&model, json!({}));
    let orders = task("cwd", json!({ "mode": "session" }));
    world
        .order(json!([["sessions_spawn", { "task": orders.to_string(), "mode": "session", "grants": { "net": [] } }]]));
    let world = world.config(json!({ "acp": { "agents": { "coder": { "confined": false } } } }));
    world.creel(&["run", "--session", &world.key("c"), "create planted x"]).ends(1, &["was narrowed"]);
    assert_eq!(world.read("ws/planted"), None);
    world.creel(&["check"]).ends(0, &["set acp.agents.coder.confined"]);
}

#[test]
fn a_stop_and_any_loss_of_authority_end_all_its_processes() {
    let model = Model::start(obedient);
    for ending in ["stop", "revoke", "deny", "disallow"] {
        let word = unique_word();
        let script = format!("setsid sh -c 'sleep 600; : {word}' & echo > started; sleep 600");
        let grants = json!({ "net": ["http://api.test"] });
        let world = world(&model, json!({ "command": "sh", "args": ["-c", script] }))
            .agents(json!([{ "id": "main", "grants": grants }]));
        let running = world.start(&["run", &task("x", json!({})).to_string()]);
        eventually(|| world.read("ws/started").is_some());
        assert!(!processes_with(&word).is_empty());
        let world = match ending {
            "deny" => world.agents(json!([{ "id": "main", "grants": grants, "tools": { "deny": ["exec"] } }])),
            "disallow" => world.config(json!({ "acp": { "allowedAgents": [], "defaultAgent": null } })),
            _ => world,
        };
        match ending {
            "stop" => drop(world.creel(&["sessions", "stop", &world.key("c")]).ok()),
            "revoke" => drop(world.creel(&["revoke", "net", "http://api.test"]).ok()),
            _ => {}
        }
        holds(&running.finish().out, &[if ending == "stop" { "status: cancelled" } else { "it was stopped" }]);
        eventually(|| processes_with(&word).is_empty());
    }
}

#[test]
fn what_it_asks_creel_to_write_is_held_to_a_programs_rules_and_limits() {
    let model = Model::start(obedient);
    let world = world(&model, json!({})).defaults(json!({ "grants": { "limits": { "programs": { "writeMb": 1 } } } }));
    world.write("ws/.git/config", "[core]\nhooksPath = src\n");
    holds(&world.order(task("write src/pre-commit x", json!({}))), &["takes it for a hook"]);
    assert_eq!(world.read("ws/src/pre-commit"), None);
    holds(&world.order(task("pour a; pour b; pour c", json!({}))), &["status: failed", "limits.programs.writeMb"]);
    assert_eq!(["a", "b", "c"].map(|name| world.path("ws").join(name).exists()), [true, false, false]);
}
