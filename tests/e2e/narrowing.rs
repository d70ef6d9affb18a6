//! Authority only narrows down the tree, and mail lends none.

use crate::support::*;

fn write(path: &str) -> Value {
    json!(["write", { "path": path, "content": "x" }])
}

fn read(path: &str) -> Value {
    json!(["read", { "path": path }])
}

/// A spawn whose obedient child makes `calls`.
fn child(calls: Value, mut arguments: Value) -> Value {
    arguments["task"] = calls.to_string().into();
    json!(["sessions_spawn", arguments])
}

/// Whether each of `calls` was let through, in the session that made them.
fn allowed(model: &Model, calls: &Value) -> Vec<bool> {
    let made = model
        .all()
        .into_iter()
        .rfind(|seen| seen.after_tool() && seen.texts("user").last().unwrap().ends_with(&calls.to_string()))
        .unwrap();
    let results = made.texts("tool");
    results[results.len() - calls.as_array().unwrap().len()..]
        .iter()
        .map(|result| !result.contains("refused: "))
        .collect()
}

#[test]
fn a_spawns_grants_and_tools_narrow_and_never_widen() {
    let (model, site) = (Model::start(obedient), Server::start(|_| Response::new(200, "text/plain", "page")));
    let world = World::with(&model)
        .defaults(json!({ "grants": { "net": [format!("{}/a", site.url()), format!("{}/b", site.url())] } }));
    ["ws/docs/a", "ws/b", "outside/c"].into_iter().for_each(|path| world.write(path, "text"));
    let fetch = |path: &str| json!(["web_fetch", { "url": site.url() + path }]);
    let tries = json!([
        read("docs/a"),
        read("b"),
        read(&world.host("outside/c")),
        write("out/deep/new"),
        write("/tmp/t"),
        fetch("/a"),
        fetch("/b"),
        fetch("/c")
    ]);
    let verdicts = |narrowing: Value| {
        world.order(json!([child(tries.clone(), narrowing)]));
        allowed(&model, &tries).into_iter().map(|allowed| if allowed { 'y' } else { '-' }).collect::<String>()
    };
    assert_eq!(verdicts(json!({ "grants": { "read": ["docs"], "write": ["out/deep"], "net": ["*"] } })), "y--y-yy-");
    assert_eq!(verdicts(json!({ "grants": { "read": ["docs", world.host("outside")] } })), "y----yy-");
    assert_eq!(verdicts(json!({ "grants": { "net": [site.url() + "/b", site.url() + "/c"] } })), "yy-yy-y-");
    assert_eq!(verdicts(json!({ "tools": { "deny": ["write", "web_*"] } })), "yy------");
    assert_eq!(verdicts(json!({ "tools": { "allow": [] } })), "--------");
}

#[test]
fn a_grandchild_cannot_regain_what_its_parent_lost() {
    let model = Model::start(obedient);
    let world = World::with(&model).defaults(json!({ "subagents": { "maxSpawnDepth": 2 } }));
    let tries = json!([write("a/new"), write("b/new")]);
    let grandchild = child(tries.clone(), json!({ "grants": { "write": ["/"] } }));
    holds(
        &world.order(json!([child(json!([grandchild]), json!({ "label": "middle", "grants": { "write": ["a"] } }))])),
        &["layer: spawn \"middle\""],
    );
    assert_eq!(allowed(&model, &tries), [true, false]);
}

#[test]
fn a_spawns_paths_are_bound_when_it_is_made() {
    let swapped = Latch::default();
    let model = Model::start({
        let swapped = swapped.clone();
        move |seen| (seen.task().contains("sessions_spawn") || (swapped.pass(), true).1, obedient(seen)).1
    });
    let world = World::with(&model);
    ["ws/public/a", "ws/private/a"].into_iter().for_each(|path| world.write(path, "text"));
    world.link("ws/current", "public");
    let tries = json!([read("current/a"), read("public/a")]);
    let running =
        world.start(&["run", &json!([child(tries.clone(), json!({ "grants": { "read": ["current"] } }))]).to_string()]);
    model.wait_for(&tries.to_string(), 0);
    std::fs::remove_file(world.path("ws/current")).unwrap();
    world.link("ws/current", "private");
    swapped.open();
    running.finish().ok();
    assert_eq!(allowed(&model, &tries), [false, true]);
}

#[test]
fn an_isolated_child_has_its_own_workspace_and_tmp_and_a_shared_one_has_its_parents() {
    let model = Model::start(obedient);
    let world = World::with(&model);
    world.write("ws/parents", "the parent's");
    let tries = json!([write("own"), read("parents"), read("/tmp/note"), read(&world.host("ws/parents"))]);
    let isolated = world.order(json!([write("/tmp/note"), child(tries.clone(), json!({ "workspace": "isolated" }))]));
    assert_eq!(
        (isolated.matches("No such file").count(), allowed(&model, &tries), world.read("ws/own")),
        (2, vec![true, true, true, false], None)
    );
    let shared = world.order(json!([child(tries, json!({}))]));
    assert!(!shared.contains("No such file") && world.read("ws/own").is_some(), "{shared}");
    world.creel(&["run", "--session", "another", &json!([read("/tmp/note")]).to_string()]).ends(0, &["No such file"]);
}

#[test]
fn an_isolated_child_has_its_own_data_which_goes_with_the_plugin() {
    let model = Model::start(obedient);
    let world = World::with(&model).hostile(json!({}));
    world.write("home/data/raw/main/state", "the-parents");
    let tries = json!([["attempt", ops("read data/state; write data/state the-childs; read data/state")]]);
    let heard = world.order(json!([child(tries, json!({ "workspace": "isolated" }))]));
    holds(&heard, &["err no-entry", "ok the-childs"]);
    assert_eq!(world.read("home/data/raw/main/state").unwrap(), "the-parents");
    let kept = || world.snapshot("home/scratch").values().any(|content| content.contains("the-childs"));
    assert!(kept());
    world.creel(&["plugin", "remove", "raw"]);
    assert!(!kept());
}

fn reader_and_writer(model: &Model, delegates: bool) -> World {
    let reader = json!({ "id": "reader", "permissions": ["read", "group:sessions"], "subagents": { "allowAgents": delegates.then_some(["writer"]) } });
    let world = World::with(model).agents(json!([reader, { "id": "writer", "workspace": "../theirs" }]));
    world.write("theirs/AGENTS.md", "the writer's rules");
    world.config(json!({ "tools": { "sessions": { "visibility": "all" }, "agentToAgent": { "enabled": true } } }))
}

#[test]
fn a_read_only_parent_gets_a_write_done_only_by_an_agent_that_it_may_delegate_to() {
    let model = Model::start(obedient);
    let send = json!(["sessions_send", { "sessionKey": "agent:writer:main", "message": json!([write("by-send")]).to_string() }]);
    let orders = json!([
        child(json!([write("by-own")]), json!({})),
        child(json!([write("by-spawn")]), json!({ "agentId": "writer", "model": "mock/small" })),
        send
    ]);
    for delegates in [false, true] {
        let world = reader_and_writer(&model, delegates);
        world.order(orders.clone());
        assert_eq!(
            ["ws/by-own", "theirs/by-spawn", "theirs/by-send"].map(|path| world.read(path).is_some()),
            [false, delegates, delegates]
        );
    }
    let delegated = &model.of(&json!([write("by-spawn")]).to_string())[0];
    assert!(delegated.model == "small" && delegated.system.contains("the writer's rules"));
}

#[test]
fn a_denied_tool_is_refused_and_audited_from_chat_spawn_send_and_after_a_restart() {
    let restarted = Latch::default();
    let denied = json!([write("never")]);
    let model = Model::start({
        let restarted = restarted.clone();
        move |seen| {
            if seen.task().starts_with("hold") && !restarted.with(|open| *open) { stall() } else { obedient(seen) }
        }
    });
    let world = reader_and_writer(&model, false);
    let send = json!(["sessions_send", { "sessionKey": "agent:writer:main", "message": denied.to_string() }]);
    world.order(json!([write("never"), child(denied.clone(), json!({})), send]));
    let task = format!("hold\n{denied}");
    let running =
        world.start(&["run", "--session", "crashing", &json!([["sessions_spawn", { "task": task }]]).to_string()]);
    model.wait_for(&task, 0);
    drop(running);
    restarted.open();
    world.creel(&["resume"]).ok();
    assert_eq!(
        world.creel(&["audit", "--refused"]).ok().matches("refused: tool write [layer: agent reader]").count(),
        4
    );
    assert_eq!((world.read("ws/never"), world.read("theirs/never")), (None, None));
}

#[test]
fn a_message_from_a_subagent_brings_the_subagent_rules_with_it() {
    let model = Model::start(obedient);
    let tools =
        json!({ "sessions": { "visibility": "agent" }, "subagents": { "tools": { "alsoAllow": ["sessions_send"] } } });
    let world = World::with(&model).config(json!({ "tools": tools }));
    ["ws/SOUL.md", "ws/a"].into_iter().for_each(|path| world.write(path, format!("text of {path}")));
    world.creel(&["run", "--session", "desk", "hello"]).ok();
    let tries = json!([read("SOUL.md"), read("a"), write("b")]);
    let send = json!([["sessions_send", { "sessionKey": "desk", "message": tries.to_string() }]]);
    world.order(json!([child(send, json!({ "grants": { "write": [] } }))]));
    assert_eq!(allowed(&model, &tries), [false, true, false]);
    assert!(!model.of("hello").pop().unwrap().system.contains("SOUL"));
}

#[test]
fn a_grant_that_is_revoked_is_gone_for_sessions_that_already_exist() {
    let model = Model::start(obedient);
    let world = World::with(&model);
    world.order(json!([["sessions_spawn", { "task": "hello", "label": "helper", "mode": "session" }]]));
    world.creel(&["revoke", "tool", "write"]).ok();
    world
        .creel(&["run", "--session", &world.key("helper"), &json!([write("a")]).to_string()])
        .ends(0, &["refused: tool write"]);
}

#[test]
fn mail_lends_no_workspace_of_an_earlier_request() {
    let model = Model::start(obedient);
    let (world, tries) = (World::with(&model), json!([write("a")]));
    let run =
        |workspace: &str, call: Value| world.creel(&["run", "--workspace", workspace, &json!([call]).to_string()]).ok();
    run("first", json!(["sessions_spawn", { "task": "hello", "label": "kid" }]));
    for (workspace, may) in [("second", false), ("first", true)] {
        run(workspace, json!(["sessions_send", { "label": "kid", "message": tries.to_string() }]));
        assert_eq!(world.read("first/a").is_some(), may);
    }
}

#[test]
fn a_claim_by_a_child_that_could_not_write_there_binds_only_its_own_tree() {
    let model = Model::start(|seen| if seen.task() == "hold" { stall() } else { obedient(seen) });
    let world = World::with(&model);
    let claim = json!(["sessions_spawn", { "task": "hold", "claims": ["."], "grants": { "write": [] } }]);
    let orders = json!([claim, write("a")]);
    let _running = world.start(&["run", &orders.to_string()]);
    model.wait_for(&orders.to_string(), 1);
    assert_eq!(allowed(&model, &orders), [true, false]);
    world.call("write", write("a")[1].clone()).ok();
}
