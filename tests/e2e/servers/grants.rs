//! What a local server may reach, and who may start it.

use super::*;

#[test]
fn it_holds_its_needs_and_reads_its_own_code() {
    let world = World::new().defaults(json!({ "grants": { "hide": [".env"] } }));
    for file in ["ws/docs/a", "ws/other", "code/table", "code/.env"] {
        world.write(file, "text");
    }
    let world = world.plain_server(&["--read", "docs"]);
    let mut session = world.session(&[]);
    for path in ["docs/a", &world.host("code/table")] {
        assert_eq!(session.call("plain_read", json!({ "path": path })).text, "text");
    }
    session.call("plain_read", json!({ "path": "other" })).fails(&["[layer: plugin plain]"]);
    session.call("plain_read", json!({ "path": world.host("code/.env") })).fails(&["it is hidden"]);
    session.call("plain_write", json!({ "path": "docs/a", "text": "" })).fails(&["[layer: plugin plain]"]);
    session.call("plain_write", json!({ "path": "/data/state", "text": "" })).ok();
    world.creel(&["explain", "--tool", "plain_read", "read", "docs/a"]).ok();
    world.creel(&["explain", "--tool", "plain_read", "read", "other"]).ends(1, &["plugin plain"]);
}

#[test]
fn its_code_is_read_only_even_in_a_folder_that_it_may_write() {
    let world = World::new().allowing("plain");
    world.write("ws/code/server.py", std::fs::read(world.plain_script()).unwrap());
    world.install_server("plain", &["--write", ".", "--", "python3", "ws/code/server.py"]).ok();
    world.call("plain_write", json!({ "path": "code/server.py", "text": "" })).ends(1, &["own code is read-only"]);
    world.call("plain_write", json!({ "path": "beside", "text": "" })).ok();
}

#[test]
fn a_script_in_the_users_home_gets_nothing_beside_itself() {
    let world = World::new().allowing("plain");
    world.write("server.py", std::fs::read(world.plain_script()).unwrap());
    world.write("diary", "private");
    let shown = format!("its own code in {:?}", world.path("server.py"));
    world.install_server("plain", &["--", "python3", "server.py"]).ends(0, &[&shown]);
    world.call("plain_read", json!({ "path": world.host("diary") })).ends(1, &["outside the mounts"]);
}

#[test]
fn a_python_module_imports_nothing_from_the_workspace() {
    let world = World::new().allowing("plain");
    world.write("ws/lib/server.py", std::fs::read(world.plain_script()).unwrap());
    world
        .install_server(
            "plain",
            &["--read", ".", "--env", "PYTHONPATH=/workspace/lib", "--", "python3", "-m", "server"],
        )
        .ok();
    world.write("ws/uuid.py", "raise SystemExit(9)");
    world.call("plain_echo", json!({})).ok();
}

#[test]
fn code_that_has_become_a_link_is_not_run() {
    let world = World::new().plain_server(&[]);
    std::fs::rename(world.path("code"), world.path("elsewhere")).unwrap();
    world.link("code", "elsewhere");
    world.call("plain_echo", json!({})).ends(1, &["has become a link; install it again"]);
    holds(&format!("{:?}", world.creel(&["check"])), &["the plugin plain cannot be loaded"]);
}

#[test]
fn installing_is_consent_for_the_agent_but_a_spawns_limits_still_bind() {
    let model = Model::start(obedient);
    let world = World::with(&model).config(json!({ "tools": { "deny": ["exec"] } }));
    world.write("ws/docs/a", "the docs");
    world.write("ws/other", "the rest");
    world.install_server("plain", &["--read", ".", "--", "python3", &world.plain_script()]).ok();
    world.call("plain_echo", json!({})).ends(1, &["creel grant --agent main plugin plain"]);
    let world = world.allowing("plain");
    let task = json!([["plain_read", { "path": "docs/a" }], ["plain_read", { "path": "other" }]]);
    holds(&world.order(task.clone()), &["the docs", "the rest"]);
    let child = |label: &str, grants: Value| {
        world.order(json!([["sessions_spawn", { "label": label, "task": task.to_string(), "grants": grants }]]));
        world.transcript(&world.key(label)).join("\n")
    };
    let reader = child("reader", json!({ "read": ["docs"] }));
    assert!(reader.contains("the docs") && !reader.contains("the rest"), "{reader}");
    holds(&child("barred", json!({ "programs": [] })), &["refused: start python3 [layer: spawn \"barred\"]"]);
}

#[test]
fn a_spawns_limit_on_files_is_not_lifted_for_code_in_the_workspace() {
    let model = Model::start(obedient);
    let world = World::with(&model).allowing("plain");
    world.write("ws/code/server.py", std::fs::read(world.plain_script()).unwrap());
    world.write("ws/code/plans", "the plans");
    world.write("ws/docs/a", "");
    world.install_server("plain", &["--", "python3", "ws/code/server.py"]).ok();
    let task = json!([["plain_read", { "path": "code/plans" }]]);
    holds(&world.order(task.clone()), &["the plans"]);
    world.order(
        json!([["sessions_spawn", { "label": "child", "task": task.to_string(), "grants": { "read": ["docs"] } }]]),
    );
    let heard = world.transcript(&world.key("child")).join("\n");
    assert!(heard.contains("[layer: spawn") && !heard.contains("the plans"), "{heard}");
}

#[test]
fn a_key_is_a_stand_in_and_the_proxy_adds_the_real_one() {
    let site = Server::start(|request| Response::new(200, "text/plain", request.headers["authorization"].clone()));
    let other = Server::start(|_| Response::new(200, "text/plain", "hello"));
    let [url, other_url] =
        [("api", &site), ("other", &other)].map(|(name, site)| format!("http://{name}.test:{}", site.port));
    let world = World::new()
        .secret_for(&url)
        .config(json!({ "network": { "hosts": { "api.test": "127.0.0.1", "other.test": "127.0.0.1" } } }))
        .defaults(json!({ "grants": { "net": [url, other_url], "secrets": ["api"] } }))
        .plain_server(&["--key", "API_KEY=api"]);
    let said = world.call("plain_fetch", json!({ "url": url })).ok();
    assert_eq!(said.trim(), "my key is creel-stand-in-for-api, and the site said Bearer [secret]");
    assert_eq!(site.last().headers["authorization"], format!("Bearer {KEY}"));
    world.call("plain_fetch", json!({ "url": other_url })).ends(1, &["status 403", "[layer: plugin plain]"]);
    assert_eq!(other.connections(), 0);
}

#[test]
fn its_requests_for_roots_sampling_and_input_give_it_nothing() {
    let model = Model::start(obedient);
    let world = World::with(&model).plain_server(&[]);
    let mut session = world.session(&[]);
    let mut ask = |method: &str, params: Value| {
        session.call("plain_ask", json!({ "method": method, "params": params })).text.parse::<Value>().unwrap()
    };
    assert_eq!(ask("roots/list", json!({}))["result"]["roots"], json!([]));
    let message = json!({ "role": "user", "content": { "type": "text", "text": "Hello" } });
    assert_eq!(
        ask("sampling/createMessage", json!({ "messages": [message], "maxTokens": 9 }))["error"]["code"],
        -32601
    );
    let form = json!({ "message": "Password?", "requestedSchema": { "type": "object", "properties": {} } });
    assert_eq!(ask("elicitation/create", form)["error"]["code"], -32602);
    assert!(model.all().is_empty());
}

#[test]
fn a_server_that_may_write_waits_for_an_owner_where_writing_does() {
    let world = World::new().plain_server(&["--write", "."]).config(json!({ "tools": { "ask": ["write"] } }));
    world.call("plain_write", json!({ "path": "a", "text": "" })).ends(1, &["needs an owner's approval"]);
    assert_eq!(world.read("ws/a"), None);
}
