//! The commands around a run: the config, grants, the audit log and stored sessions.

mod env_file;
mod leftovers;
mod looking;
mod revoke;

use crate::support::*;

#[test]
fn a_bad_config_exits_2_with_file_line_and_key() {
    let world = World::new();
    world.write("home/creel.json5", "\u{feff}{\r\n  // 注释\r\n  agents: { defaults: {\r\n    modle: 'a/b' } } }");
    for command in [&["check"][..], &["run", "hi"], &["sessions", "list"]] {
        world.creel(command).ends(2, &["creel.json5:4: agents.defaults.modle", "nearest valid key is `model`"]);
    }
    world.write("home/creel.json5", b"\xff\xfe{\0}\0");
    world.creel(&["check"]).ends(2, &["save it as UTF-8"]);
    world.creel(&["--config", "gone.json5", "check"]).ends(2, &["gone.json5"]);
}

#[test]
fn a_config_in_the_current_folder_is_never_picked_up() {
    let world = World::new();
    world.write("creel.json5", "{ agents: { list: [{ id: 'planted' }] } }");
    assert_eq!(world.creel(&["agents", "list", "--json"]).json()[0]["id"], "main");
    assert_eq!(world.creel(&["agents", "list", "--json", "--config", "creel.json5"]).json()[0]["id"], "planted");
}

#[test]
fn what_is_unknown_is_an_error_that_lists_the_known() {
    let model = Model::start(obedient);
    let world = World::with(&model).agents(json!([{ "id": "a" }, { "id": "b" }]));
    world.creel(&["run", "--agent", "c", "hi"]).ends(2, &["the known ones are a, b"]);
    world.creel(&["run", "--model", "mock/huge", "hi"]).ends(2, &["mock/big", "wasm/survey"]);
    world.call("reed", json!({})).ends(2, &["read, write"]);
    World::new().run("hi").ends(2, &["no model is chosen"]);
    assert_eq!(world.sessions(), [] as [Value; 0]);
}

#[test]
fn check_warns_of_what_is_missing_and_the_run_that_needs_it_fails() {
    let model = Model::start(obedient);
    let agent = json!({ "id": "main", "permissions": ["read", "browser"], "tools": { "deny": ["canvas"] }, "grants": { "fs": [{ "host": "../gone" }] } });
    let mut world = World::with(&model).agents(json!([agent]));
    world.env.clear();
    let warnings = world.creel(&["check"]).ends(0, &["MOCK_KEY is not set", "gone does not exist", "`browser`"]).err;
    assert!(!warnings.contains("canvas") && !warnings.contains("OPENAI"), "{warnings}");
    world.run("hi").ends(1, &["gone is granted to agent main, but does not exist"]);
}

#[test]
fn edits_keep_comments_and_a_refusal_prints_the_command_that_lifts_it() {
    let world = World::new();
    std::fs::remove_file(world.path("home/creel.json5")).unwrap();
    world.creel(&["init"]).ok();
    world.creel(&["init"]).ends(1, &["exists already"]);
    let comments = || world.read("home/creel.json5").unwrap().matches("// ").count();
    let before = comments();
    world.creel(&["agents", "add", "reader", "--permissions", "read", "--workspace", "ws"]).ok();
    world.creel(&["agents", "add", "bad", "--model", "no/such"]).ends(2, &["not changed"]);

    world.write("it's here/a.txt", "text");
    let write = || {
        world.call_as(
            &["--agent", "reader"],
            "write",
            json!({ "path": world.host("it's here/a.txt"), "content": "new" }),
        )
    };
    for _ in ["the tool", "the path"] {
        let refusal = write().ends(1, &[]).err;
        let command = refusal.split_once("To allow it: creel").unwrap().1;
        assert!(
            world
                .command("/bin/sh")
                .args(["-c", &format!("{}{command}", env!("CARGO_BIN_EXE_creel"))])
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    write().ok();
    world.creel(&["revoke", "--agent", "reader", "write", "it's here/a.txt"]).ok();
    write().ends(1, &["reading only"]);
    world.creel(&["revoke", "--agent", "reader", "read", "it's here/a.txt"]).ok();
    world
        .creel(&["explain", "--agent", "reader", "read", &world.host("it's here/a.txt")])
        .ends(1, &["outside the mounts"]);
    world.creel(&["agents", "remove", "reader"]).ok();
    world.creel(&["agents", "remove", "main"]).ends(2, &["only agent"]);
    assert_eq!(comments(), before);
}

#[test]
fn network_rules_are_granted_explained_and_revoked() {
    let world = World::new().config(json!({ "network": { "hosts": { "api.test": "127.0.0.1" } } }));
    let explain = |method: &str| world.creel(&["explain", method, "https://api.test/v1"]).code;
    world.creel(&["grant", "net", "api.test"]).ends(2, &["https://*.example.org"]);
    world.creel(&["grant", "net", "https://api.test", "--methods", "get"]).ok();
    assert_eq!([explain("GET"), explain("POST")], [0, 1]);
    world.creel(&["explain"]).ends(0, &["network: GET https://api.test", "/workspace"]);
    world.creel(&["revoke", "net", "https://api.test/"]).ok();
    assert_eq!(explain("GET"), 1);
    world.creel(&["revoke", "net", "https://api.test"]).ends(2, &["no such grant"]);
}

#[test]
fn revoking_an_agents_only_tool_does_not_admit_all_the_others() {
    let world = World::new().agents(json!([{ "id": "main", "permissions": ["read"] }]));
    world.creel(&["revoke", "tool", "read"]).ok();
    assert_eq!(world.creel(&["explain", "--json"]).json()["tools"], json!([]));
}

#[test]
fn the_audit_log_has_calls_files_hosts_and_refusals() {
    let (model, site) = (Model::start(obedient), Server::start(|_| Response::new(200, "text/plain", "page")));
    let world = World::with(&model).defaults(json!({ "grants": { "net": [site.url()] } }));
    world.order(json!([["write", { "path": "a", "content": "x" }], ["web_fetch", { "url": site.url() + "/p?q=1" }], ["read", { "path": "/etc/hosts" }]]));
    world.call("read", json!({ "path": "a" })).ok();
    let audit =
        |filter: &[&str]| world.creel(&[&["audit", "--json"], filter].concat()).json().as_array().unwrap().clone();
    let all = audit(&["--since", "1h"]);
    assert_eq!((&all[0]["written"], &all[3]["read"]), (&json!([world.host("ws/a")]), &json!([world.host("ws/a")])));
    assert_eq!(
        (&all[1]["requests"], &all[2]["refusals"][0]["tried"]),
        (&json!([format!("GET {}/p", site.url())]), &json!("read /etc/hosts"))
    );
    let filters: [&[&str]; 5] =
        [&["--session", "main"], &["--plugin", "web"], &["--refused"], &["--until", "2020-01-01"], &["--limit", "2"]];
    assert_eq!(filters.map(|filter| audit(filter).len()), [3, 1, 1, 0, 2]);
}

#[test]
fn a_call_that_cannot_be_audited_does_not_run() {
    let world = World::new();
    world.write("home/audit", "a file where the folder should be");
    world.call("write", json!({ "path": "a", "content": "x" })).ends(1, &["could not be audited"]);
    assert_eq!(world.read("ws/a"), None);
}

#[test]
fn a_gateway_runs_no_call_while_its_log_is_full_and_follows_a_log_that_is_moved_or_removed() {
    let world = World::new();
    let gateway = Gateway::start(&world);
    let write = |path: &str| {
        gateway.post("/tools/invoke", json!({ "tool": "write", "args": { "path": path, "content": "x" } }))
    };
    let logged = || gateway.all("/api/audit", "written");
    write("a").json(200);
    let file = world.path("home/audit").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::rename(&file, world.path("rotated")).unwrap();
    write("b").json(200);
    assert_eq!(logged(), [json!([world.host("ws/b")])]);

    std::fs::remove_file(&file).unwrap();
    std::os::unix::fs::symlink("/dev/full", &file).unwrap();
    write("c").refused(422, "was not run, because it could not be audited");
    assert_eq!(world.read("ws/c"), None);

    std::fs::remove_dir_all(world.path("home/audit")).unwrap();
    write("d").json(200);
    assert_eq!(logged(), [json!([world.host("ws/d")])]);
}

#[test]
fn a_session_keeps_its_history_and_exports_in_the_documented_shape() {
    let model = Model::start(obedient);
    let world = World::with(&model);
    world.order(json!([["sessions_spawn", { "task": "hello", "label": "kid" }]]));
    world.run("second").ok();
    holds(model.all().last().unwrap().task(), &["sessions_spawn"]);

    let export = world.creel(&["sessions", "export", "agent:main:main"]).json();
    for key in "sessionKey sessionId agentId channel startTime lastActivityTime status".split(' ') {
        assert!(export[key].is_string(), "{key}");
    }
    assert_eq!(
        (&export["context"]["workspace"], &export["context"]["tools"][0]),
        (&json!(world.host("ws")), &json!("read"))
    );
    assert_eq!(
        (&export["messages"][2]["role"], &export["messages"][2]["toolName"]),
        (&json!("tool"), &json!("sessions_spawn"))
    );
    let child = &export["subagentResults"][0];
    assert_eq!(
        (&child["task"], &child["status"], &child["tokens"]),
        (&json!("hello"), &json!("completed"), &json!({ "input": 100, "output": 10 }))
    );
    assert_eq!(export["tokenUsage"], json!({ "input": 400, "output": 40, "total": 440, "estimatedCost": 0.48 }));
    world.creel(&["sessions", "tree"]).ends(0, &["agent:main:main", "\n  agent:main:subagent:", "kid"]);
    world.creel(&["sessions", "show", "main"]).ends(0, &["→ sessions_spawn", "  second"]);
}

#[test]
fn a_store_from_a_later_release_is_left_alone() {
    let world = World::new();
    world.creel(&["resume"]).ok();
    world.store().pragma_update(None, "user_version", 99).unwrap();
    world.creel(&["sessions", "list"]).ends(1, &["format version 99", "upgrade creel"]);
}
