//! `tools.ask`.

use super::*;

#[test]
fn every_call_that_could_write_waits_and_no_other() {
    let (_model, world) = world();
    let world = world.asking(&["write"]).config(json!({ "approvals": { "enabled": false } }));
    let drafter =
        json!(["sessions_spawn", { "label": "kid", "workspace": "draft", "task": json!([write("c")]).to_string() }]);
    let running = world.begin(json!([["ls", {}], write("a"), ["exec", { "command": "echo > b" }], drafter]));
    let (question, _) = world.question();
    assert_eq!((&question["arguments"], world.read("ws/a")), (&write("a")[1], None));
    world.approve();
    let (question, id) = world.question();
    assert_eq!(question["tool"], "exec");
    world.creel(&["approvals", "deny", &id]).ok();
    assert_eq!(world.approve()["sessionKey"], world.key("kid"));
    running.finish().ends(0, &["an owner said no"]);

    let running = world.begin(
        json!([["subagents", { "action": "list" }], ["subagents", { "action": { "merge": null }, "target": "kid" }]]),
    );
    assert_eq!(world.approve()["arguments"]["target"], "kid");
    running.finish().ok();
    assert_eq!(["a", "b", "c"].map(|name| world.read(&format!("ws/{name}")).is_some()), [true, false, true]);
}

#[test]
fn a_call_that_waits_through_a_crash_runs_once_even_if_the_answer_came_meanwhile() {
    for flags in [&[][..], &["--always"]] {
        let (_model, world) = world();
        let world = world.agents(json!([{ "id": "main", "tools": { "ask": ["exec", "edit"] } }]));
        let running = world.begin(json!([["exec", { "command": "echo ran >> log" }]]));
        let (_, id) = world.question();
        running.signal(rustix::process::Signal::KILL);
        running.finish();
        world.creel(&[&["approvals", "approve", &id], flags].concat()).ok();
        assert!(!world.creel(&["resume"]).ok().contains("cut off"));
        assert_eq!(world.read("ws/log").unwrap(), "ran\n");
        let config = world.read("home/creel.json5").unwrap();
        assert!(config.contains("edit") && config.contains("exec") == flags.is_empty(), "{config}");
        assert_eq!(world.sql("SELECT min(CAST(is_taken AS INTEGER)) FROM approvals"), "1");
    }
}

#[test]
fn a_no_that_came_during_a_crash_holds_even_if_the_config_no_longer_asks() {
    let (_model, world) = world();
    let world = world.asking(&["write"]);
    let running = world.begin(json!([write("a"), write("b")]));
    let (_, id) = world.question();
    drop(running);
    world.creel(&["approvals", "deny", &id]).ok();
    let world = world.asking(&[]);
    world.creel(&["resume"]).ends(0, &["an owner said no"]);
    assert_eq!([world.read("ws/a"), world.read("ws/b")], [None, Some("text".into())]);
}

#[test]
fn a_stop_closes_the_question_and_says_that_the_call_was_not_run() {
    let (_model, world) = world();
    let world = world.asking(&["group:fs"]);
    let running = world.begin(json!([write("a")]));
    let (question, id) = world.question();
    assert_eq!(question["always"], Value::Null);
    world.creel(&["approvals", "approve", &id, "--always"]).ends(2, &["only be allowed once"]);
    world.creel(&["sessions", "stop", "main"]).ok();
    running.finish().ends(1, &[]);
    world.creel(&["approvals", "approve", &id]).ends(1, &["no longer waits"]);
    holds(&world.transcript("main").concat(), &["was not run"]);
    assert_eq!((world.open_questions(), world.read("ws/a")), (Vec::new(), None));
}

#[test]
fn a_yes_does_not_outweigh_a_revoke_or_cover_a_plugin_that_was_swapped() {
    let (_model, world) = world();
    let world = world.asking(&["write", "raw"]).hostile(json!({}));
    let running = world.begin(json!([write("a"), ["attempt", { "ops": [] }]]));
    world.question();
    world.creel(&["revoke", "tool", "write"]).ok();
    world.approve();
    world.question();
    world.install(&raw_guest(json!({ "version": "2" }))).ok();
    let (first, second) = (world.approve(), world.approve());
    assert!(first["id"] != second["id"] && second["tool"] == "attempt");
    running.finish().ends(0, &["does not admit `write`"]);
    assert_eq!(world.read("ws/a"), None);
}

#[test]
fn reads_that_would_run_at_once_ask_one_after_the_other() {
    let (_model, world) = world();
    let world = world.asking(&["read"]);
    ["a", "b"].iter().for_each(|name| world.write(&format!("ws/{name}"), format!("text of {name}")));
    let running = world.begin(json!([["read", { "path": "a" }], ["read", { "path": "b" }]]));
    assert_eq!([world.approve(), world.approve()].map(|asked| asked["arguments"]["path"].clone()), ["a", "b"]);
    running.finish().ends(0, &["text of a", "text of b"]);
}

#[test]
fn a_direct_call_with_nobody_to_ask_is_refused() {
    let (_model, world) = world();
    let world = world.asking(&["write"]);
    world.call("write", write("a")[1].clone()).ends(1, &["needs an owner's approval"]);
    let invoked = Gateway::start(&world).post("/tools/invoke", json!({ "tool": "write", "args": write("a")[1] }));
    invoked.refused(403, "needs an owner's approval");
    assert_eq!(world.read("ws/a"), None);
    world.creel(&["explain"]).ends(0, &["asks an owner before: write"]);
}

#[test]
fn an_outside_agent_waits_for_its_start_and_for_each_request() {
    let (_model, world) = world();
    let [python, script] = python("acp_agent.py");
    let coder = json!({ "command": python, "args": [script], "allowExec": true });
    let world =
        world.asking(&["write"]).config(json!({ "acp": { "allowedAgents": ["coder"], "agents": { "coder": coder } } }));
    let task = "ask edit a; write a one; write a two; ask execute; read a";
    let running = world.begin(json!([["sessions_spawn", { "task": task, "runtime": "acp", "acpAgentId": "coder" }]]));
    assert_eq!([world.approve(), world.approve()].map(|asked| asked["tool"].clone()), ["sessions_spawn", "write"]);
    let (question, id) = world.question();
    assert_eq!(question["arguments"]["content"], "two");
    world.creel(&["approvals", "deny", &id]).ok();
    assert_eq!(world.question().0["tool"], "exec");
    world.creel(&["revoke", "tool", "exec"]).ok();
    world.approve();
    running.finish().ends(0, &["edit a: allow_once", "an owner said no", "execute: reject_once"]);
    assert_eq!(world.read("ws/a").unwrap(), "one");
}
