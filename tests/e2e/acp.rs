//! Outside agents, played by one that is built on the official Python SDK.

use std::io::BufRead;

use crate::support::*;

fn world(model: &Model, agent: Value) -> World {
    let [python, script] = python("acp_agent.py");
    let mut coder = json!({ "command": python, "args": [script], "allowEnv": ["MODE"] });
    coder.as_object_mut().unwrap().extend(agent.as_object().unwrap().clone());
    let acp = json!({ "allowedAgents": ["coder"], "agents": { "coder": coder, "unlisted": coder } });
    let world = World::with(model).config(json!({ "acp": acp }));
    world.write("ws/src/a", "inside");
    world.write("outside/secret", "outside marker");
    world
}

fn task(orders: &str, more: Value) -> Value {
    let mut arguments = json!({ "task": orders, "label": "c", "runtime": "acp", "acpAgentId": "coder" });
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!([["sessions_spawn", arguments]])
}

/// Waits until the agent hangs, and returns whether it or its helper still runs.
fn hanging(world: &World) -> impl Fn() -> bool + use<> {
    eventually(|| world.read("ws/pids").is_some_and(|pids| pids.contains(' ')));
    let pids = world.read("ws/pids").unwrap();
    move || {
        pids.split_whitespace()
            .any(|pid| std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|state| !state.contains(") Z ")))
    }
}

#[test]
fn it_completes_a_task_and_is_refused_what_lies_outside_its_grant() {
    let model = Model::start(obedient);
    let world = world(&model, json!({}));
    world.write("ws/MEMORY.md", "private marker");
    ["ws/linked", "ws/empty", "ws/.git"].iter().for_each(|folder| std::fs::create_dir(world.path(folder)).unwrap());
    for (link, target) in
        [("ws/link", "../outside/secret"), ("ws/linked/l", "../../outside/secret"), ("ws/.git/hook", "../src/a")]
    {
        world.link(link, target);
    }
    let orders = "read a; write b new; read ../../outside/secret; read ../link; read ../MEMORY.md; write ../../outside/new x; \
                  write ../.git/config x; env MODE; env MOCK_KEY; ask edit a; ask edit a ../../outside/secret; ask edit /tmp/a; \
                  ask edit; ask search ..; ask delete ..; ask search .; ask search ../linked; ask move ../empty b; ask delete ../.git/hook; ask think a; ask execute; ask fetch; ask other";
    let heard = world.order(task(orders, json!({ "cwd": "src", "env": { "MODE": "fast" } })));
    holds(&heard, &["status: completed", "inside\nwritten\n", "MODE=fast", "MOCK_KEY=None", "edit a: allow_once"]);
    assert_eq!(
        [heard.matches("refused: ").count(), heard.matches("reject_once").count(), heard.matches("marker").count()],
        [5, 12, 0],
        "{heard}"
    );
    assert_eq!(
        [world.read("ws/src/b"), world.read("outside/new"), world.read("ws/.git/config")],
        [Some("new".into()), None, None]
    );
    world.creel(&["audit", "--refused"]).ends(0, &["outside/secret", "not sandboxed"]);
    world.creel(&["explain"]).ends(0, &["OUTSIDE the sandbox", "coder"]);
}

#[test]
fn a_spawns_narrowing_binds_its_requests_and_commands_need_both_switches() {
    let model = Model::start(obedient);
    let world = world(&model, json!({ "allowExec": true }));
    holds(&world.order(task("ask execute; write top x", json!({}))), &["execute: allow_once", "written"]);
    let narrowed = json!({ "cwd": "src", "tools": { "deny": ["exec"] }, "grants": { "write": ["src"] } });
    holds(
        &world.order(task("ask execute; write ../top y", narrowed)),
        &["execute: reject_once", "[layer: spawn \"c\"]"],
    );
    assert_eq!(world.read("ws/top").unwrap(), "x");
    let only_files = json!({ "cwd": "src", "grants": { "write": ["src"] } });
    holds(&world.order(task("ask execute", only_files)), &["execute: reject_once"]);
}

#[test]
fn it_may_not_change_a_folder_in_which_another_session_has_a_claim() {
    let model = Model::start(|seen| if seen.task() == "hold" { stall() } else { obedient(seen) });
    let world = world(&model, json!({}));
    world.write("ws/free/a", "x");
    let claim = json!([["sessions_spawn", { "task": "hold", "claims": ["src/a"] }]]);
    let _holder = world.start(&["run", "--session", "other", &claim.to_string()]);
    model.wait_for("hold", 0);
    let heard = world.order(task("ask delete src; ask delete free; ask search src", json!({})));
    holds(&heard, &["delete src: reject_once", "delete free: allow_once", "search src: allow_once"]);
}

#[test]
fn it_is_forbidden_unless_the_agent_the_folder_and_the_variables_are_allowed() {
    let model = Model::start(obedient);
    let agents = json!([{ "id": "main", "grants": { "fs": [{ "host": "../outside", "guest": "/ro" }] } }, { "id": "reader", "permissions": ["read", "group:sessions"] }]);
    let world =
        world(&model, json!({ "command": "/bin/sh", "args": ["-c", "echo > \"$HOME/started\""] })).agents(agents);
    let world = world.defaults(json!({ "subagents": { "maxSpawnDepth": 2 } }));
    world.link("ws/out", "../outside");
    for (more, cause) in [
        (json!({ "acpAgentId": "unlisted" }), "acp.allowedAgents"),
        (json!({ "acpAgentId": "/bin/sh" }), "acp.allowedAgents"),
        (json!({ "env": { "LD_PRELOAD": "x" } }), "allowEnv"),
        (json!({ "cwd": "/etc" }), "outside the mounts"),
        (json!({ "cwd": "/ro" }), "reading only"),
        (json!({ "cwd": "out" }), "reading only"),
        (json!({ "cwd": "/tmp" }), "existing folder"),
        (json!({ "grants": { "read": ["src"] } }), "may write are: none"),
    ] {
        holds(&world.order(task("x", more)), &["forbidden", cause]);
    }
    holds(
        &world.creel(&["run", "--agent", "reader", &task("x", json!({})).to_string()]).ok(),
        &["forbidden", "admits `write`"],
    );
    let through_child = json!({ "task": task("x", json!({})).to_string(), "tools": { "deny": ["exec"] } });
    holds(&world.order(json!([["sessions_spawn", through_child]])), &["forbidden", "was narrowed"]);
    holds(&world.order(json!([["sessions_spawn", { "task": "x", "model": "acp/coder" }]])), &["unknown model"]);
    assert_eq!(world.read("started"), None);
    world.order(task("x", json!({})));
    assert!(world.read("started").is_some());
}

#[test]
fn a_stop_a_timeout_and_the_hosts_death_each_end_all_its_processes() {
    let model = Model::start(obedient);
    for ending in ["stop", "timeout", "kill"] {
        let world = world(&model, json!({}));
        let running = world.start(&["run", &task("hang pids", json!({})).to_string()]);
        let is_alive = hanging(&world);
        assert!(is_alive());
        match ending {
            "stop" => drop(world.creel(&["sessions", "stop", &world.key("c")]).ok()),
            "timeout" => drop(world.store().execute("UPDATE sessions SET deadline = 1 WHERE label = 'c'", ()).unwrap()),
            _ => running.signal(rustix::process::Signal::KILL),
        }
        eventually(|| !is_alive());
        let heard = running.finish().out + &world.creel(&["resume"]).out;
        holds(
            &heard,
            match ending {
                "stop" => &["status: cancelled", "halfway"],
                "timeout" => &["status: timeout", "halfway"],
                _ => &["status: failed", "not started again"],
            },
        );
    }
}

#[test]
fn a_session_goes_on_by_loading_or_by_a_recap_and_a_crash_gives_its_last_words() {
    let model = Model::start(obedient);
    let [_, script] = python("acp_agent.py");
    for (args, recalled) in
        [(json!([script, "--load"]), "loaded=True recap=False"), (json!([script]), "loaded=False recap=True")]
    {
        let world = world(&model, json!({ "args": args }));
        holds(&world.order(task("recall", json!({ "mode": "session" }))), &["loaded=False recap=False"]);
        assert_eq!(world.status("c"), "idle");
        let send = |message: &str| world.order(json!([["sessions_send", { "label": "c", "message": message }]]));
        holds(&send("recall"), &[&format!("\"reply\":\"{recalled}\"")]);
        holds(&send("crash"), &["status: failed", "out of cheese"]);
    }
}

#[test]
fn a_program_that_is_no_agent_fails_its_run_at_once() {
    let model = Model::start(obedient);
    for (script, cause) in
        [("echo 'Log in:'; sleep 600", "does not speak ACP"), ("sleep 600 & read -r _", "exited before")]
    {
        let world = world(&model, json!({ "command": "/bin/sh", "args": ["-c", script] }));
        holds(&world.order(task("x", json!({}))), &["status: failed", cause]);
    }
}

#[test]
fn mail_with_less_authority_never_enters_its_conversation() {
    let model = Model::start(obedient);
    let agents = json!([{ "id": "main" }, { "id": "reader", "permissions": ["read", "group:sessions"] }]);
    let tools = json!({ "sessions": { "visibility": "all" }, "agentToAgent": { "enabled": true } });
    let world = world(&model, json!({})).agents(agents).config(json!({ "tools": tools }));
    world.order(task("recall", json!({ "mode": "session" })));
    let send = json!([["sessions_send", { "sessionKey": world.key("c"), "message": "write planted x" }]]);
    holds(&world.creel(&["run", "--agent", "reader", &send.to_string()]).ok(), &["less authority"]);
    assert!(!world.transcript(&world.key("c")).concat().contains("planted"));
}

#[test]
fn a_helper_does_not_outlive_an_agent_that_kills_its_own_group() {
    let model = Model::start(obedient);
    let script =
        "setsid sh -c 'echo $$ $$ > pids; exec sleep 600' & until [ -s pids ]; do sleep 0.01; done; kill -s KILL 0";
    let world = world(&model, json!({ "command": "/bin/sh", "args": ["-c", script] }));
    holds(&world.order(task("x", json!({}))), &["status: failed"]);
    let is_alive = hanging(&world);
    eventually(|| !is_alive());
}

#[test]
fn a_session_does_not_follow_its_folder_when_that_becomes_a_link() {
    let model = Model::start(obedient);
    let world = world(&model, json!({}));
    world.order(task("recall", json!({ "mode": "session", "cwd": "src" })));
    std::fs::rename(world.path("ws/src"), world.path("ws/other")).unwrap();
    world.link("ws/src", "other");
    let heard = world.order(json!([["sessions_send", { "label": "c", "message": "write b x" }]]));
    holds(&heard, &["leads somewhere else"]);
}

#[test]
fn it_finds_no_program_in_its_folder_and_its_requests_and_reply_are_capped() {
    let model = Model::start(obedient);
    let mut world = world(&model, json!({}));
    world.env.push(("PATH", ".:/usr/bin::bin".into()));
    let paths = (1..=256).map(|number| format!(" f{number}")).collect::<String>();
    let orders = format!("env PATH; ask edit{paths}; ask edit{paths} f257");
    holds(&world.order(task(&orders, json!({}))), &["PATH=/usr/bin\n", "f256: allow_once", "f257: reject_once"]);
    holds(&world.order(task("flood", json!({}))), &["status: failed", "limit of 8 MiB"]);
    holds(&world.order(task("churn", json!({}))), &["status: failed", "limit of 10000 tool calls"]);
}

#[test]
fn it_is_signed_in_by_the_chosen_or_the_only_way_and_else_the_ways_are_named() {
    let model = Model::start(obedient);
    let [_, script] = python("acp_agent.py");
    for (offered, chosen, heard) in [
        ("key,terminal", None, ["status: completed", "signed in with key"]),
        ("browser,key", Some("key"), ["status: completed", "signed in with key"]),
        ("browser,key", None, ["status: failed", "acp.agents.coder.authMethod may be one of: browser, key"]),
        ("key,terminal", Some("terminal"), ["status: failed", "does not offer to sign in"]),
        ("broken", None, ["status: failed", "the key has expired"]),
        ("useless", None, ["status: failed", "it still wants a sign-in"]),
    ] {
        let world = world(&model, json!({ "args": [script, format!("--auth={offered}")], "authMethod": chosen }));
        holds(&world.order(task("whoami", json!({}))), &heard);
    }
}

#[test]
fn an_agent_that_wants_a_sign_in_still_loads_its_conversation() {
    let model = Model::start(obedient);
    let [_, script] = python("acp_agent.py");
    let world = world(&model, json!({ "args": [script, "--load", "--auth=key"] }));
    world.order(task("recall", json!({ "mode": "session" })));
    let heard = world.order(json!([["sessions_send", { "label": "c", "message": "recall" }]]));
    holds(&heard, &["loaded=True recap=False"]);
}

#[test]
fn of_its_variables_and_a_providers_headers_only_the_secrets_are_masked() {
    let model = Model::start(obedient);
    let env = json!({ "SETTINGS": "${HOME}/.coder", "ODD": "${BLUE}" });
    let headers = json!({ "X-Folder": "${HOME}", "X-Odd": "${GREEN}" });
    let mut world = world(&model, json!({ "env": env }))
        .config(json!({ "models": { "providers": { "mock": { "headers": headers } } } }));
    world.env.extend([("BLUE", "blue-marker".into()), ("GREEN", "green-marker".into())]);
    let heard = world.order(task("env SETTINGS; env ODD", json!({})));
    holds(&heard, &[&format!("SETTINGS={}", world.host(".coder")), "ODD=[secret]"]);
    world.write("ws/notes", format!("{} green-marker", world.host("ws")));
    world.call("read", json!({ "path": "notes" })).ends(0, &[&format!("{} [secret]", world.host("ws"))]);
}

#[test]
fn a_key_that_it_streams_in_two_pieces_is_masked() {
    let model = Model::start(obedient);
    let gateway = Gateway::start(&world(&model, json!({})));
    let mut events = gateway.open("/api/events", &[], "");
    events.fill_buf().unwrap();
    let (start, end) = PROVIDER_KEY.split_at(12);
    let spawn = task(&format!("stutter {start} {end}"), json!({ "announce": "none" }));
    gateway.post("/api/sessions/main/spawn", spawn[0][1].clone()).json(200);
    let data = events.lines().filter_map(|line| line.unwrap().strip_prefix("data: ")?.parse::<Value>().ok());
    let first_text = data.filter_map(|mut data| data.get_mut("text").map(Value::take)).next();
    assert_eq!(first_text, Some(json!("[secret]")));
}
