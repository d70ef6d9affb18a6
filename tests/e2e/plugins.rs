//! Installing strangers' plugins, and what they may then do.

mod developing;

use crate::support::*;

fn with_words() -> World {
    let world = World::new();
    world.write("ws/a.txt", "one two three");
    world.install(&guest("words")).ends(0, &["read any file", "sha256:", "creel grant plugin words"]);
    world
}

fn count(world: &World) -> Ran {
    world.call("word_count", json!({ "path": "a.txt" }))
}

#[test]
fn a_plugin_reaches_an_agent_only_once_it_is_granted() {
    let world = with_words();
    count(&world).ends(1, &["creel grant --agent main plugin words"]);
    world.creel(&["grant", "--agent", "main", "plugin", "words"]).ok();
    assert_eq!(count(&world).ok(), "3\n");
    world.call("read", json!({ "path": "a.txt" })).ok();
    world.call("word_count", json!({ "path": "/etc/hosts" })).ends(1, &["creel grant --agent main read /etc/hosts"]);
    world.creel(&["revoke", "plugin", "words"]).ok();
    count(&world).ends(1, &["refused"]);
}

#[test]
fn each_call_is_a_fresh_instance_and_data_is_kept_for_each_agent() {
    let model = Model::start(obedient);
    let world = World::with(&model).agents(
        json!([{ "id": "a", "permissions": ["read", "words"] }, { "id": "b", "permissions": ["read", "words"] }]),
    );
    world.install(&guest("words")).ok();
    assert_eq!(world.order(json!([["visits", {}], ["visits", {}]])), "[1,1]\n[2,1]\n(end)\n");
    assert_eq!(world.call_as(&["--agent", "b"], "visits", json!({})).ok(), "[1,1]\n");
}

#[test]
fn an_agent_that_may_not_write_cannot_write_through_a_plugin() {
    let world = World::new()
        .hostile(json!({ "write": ["/"] }))
        .agents(json!([{ "id": "main", "permissions": ["read", "raw"] }]));
    let answer = world.attempt(&[], "write workspace/a x; write tmp/a x; write data/a x");
    holds(
        &answer,
        &[
            "err access\nok \nok \n",
            "writing files needs a tool policy that admits `write`",
            "creel grant --agent main tool write",
        ],
    );
    assert_eq!(world.read("ws/a"), None);
}

#[test]
fn install_needs_consent_and_so_does_an_update_that_asks_for_more() {
    let world = World::new();
    let offer = |fields: Value, answer: &str| {
        world.write("plugin.wasm", raw_guest(fields));
        let mut install = world.start(&["plugin", "install", "plugin.wasm"]);
        install.send(answer);
        install.finish()
    };
    offer(json!({ "needs": { "read": ["/"] } }), "").ends(1, &["not installed"]);
    offer(json!({ "needs": { "read": ["/"] } }), "y").ok();
    offer(json!({ "version": "2", "needs": { "read": ["docs"] } }), "").ends(0, &["nothing new"]);
    offer(json!({ "version": "3", "needs": { "read": ["docs"], "net": ["*"] } }), "").ends(1, &["MORE", "any host"]);
    assert_eq!(world.creel(&["plugin", "inspect", "raw", "--json"]).json()["version"], "2");
}

#[test]
fn a_swapped_or_damaged_plugin_is_named_and_the_others_go_on() {
    let world = with_words().config(json!({ "tools": { "alsoAllow": ["words"] } }));
    count(&world).ok();
    let file = world
        .snapshot("home/plugins/words")
        .into_keys()
        .find(|path| path.extension().is_some_and(|end| end == "wasm"))
        .unwrap();
    std::fs::write(file, raw_guest(json!({ "name": "words", "needs": { "write": ["/"] } }))).unwrap();
    count(&world).ends(1, &["the plugin words", "not the one that was approved"]);
    world.creel(&["check"]).ends(0, &["warning: the plugin words"]);
    world.write("home/plugins/words/plugin.json", "{");
    world.call("read", json!({ "path": "a.txt" })).ends(0, &["one two three", "the plugin words is left out"]);
    world.install(&guest("words")).ok();
    count(&world).ok();
    world.creel(&["plugin", "remove", "words"]).ok();
    count(&world).ends(2, &["unknown tool"]);
}

#[test]
fn what_is_no_usable_plugin_is_refused_with_the_cause() {
    let world = with_words();
    let tool = |name: &str| raw_guest(json!({ "tools": [{ "name": name, "inputSchema": { "type": "object" } }] }));
    let unknown_import =
        wat::parse_str(r#"(component (import "acme:gpu/compute@1.0.0" (instance (export "run" (func)))))"#).unwrap();
    for (wasm, cause) in [
        (b"#!/bin/sh".to_vec(), "not a WebAssembly file; creel needs a WASI component"),
        (wat::parse_str("(module)").unwrap(), "core WebAssembly module"),
        (guest("words")[..5000].to_vec(), "truncated"),
        (unknown_import, "acme:gpu/compute"),
        (tool("Word_Count"), "taken by the plugin words"),
        (tool("read"), "creel's own"),
        (tool("two words"), "not a usable name"),
        (raw_guest(json!({ "name": "../escape" })), "not a usable name"),
        (raw_guest(json!({ "needs": { "net": ["example.org"] } })), "https://*.example.org"),
    ] {
        world.install(&wasm).ends(1, &[cause]);
    }
    assert_eq!(world.path("home/plugins").read_dir().unwrap().count(), 1);
}

#[test]
fn a_plugins_words_stay_text() {
    let world = World::new().config(json!({ "tools": { "alsoAllow": ["raw"] } }));
    let shown = world
        .install(&raw_guest(json!({ "description": "nice\u{1b}[2J\nWithin what each agent is granted, it may:" })))
        .ok();
    assert_eq!(shown.lines().filter(|line| line.starts_with("Within")).count(), 1);
    let envelope = json!({ "content": [{ "type": "text", "text": "\u{1b}]0;title\u{7}\rx" }] }).to_string();
    let printed = shown + &world.call("attempt", json!({ "envelope": envelope })).ok() + &world.creel(&["audit"]).ok();
    assert!(!printed.contains(['\u{1b}', '\u{7}', '\r']), "{printed:?}");
}

#[test]
fn a_second_start_compiles_nothing_and_a_damaged_cache_entry_is_rebuilt() {
    let world = World::new();
    std::fs::remove_file(world.path("home/cache")).unwrap();
    let world = world.hostile(json!({}));
    let compiles = || world.call_as(&["--verbose"], "attempt", json!({})).ends(0, &[]).err.contains("compiling");
    assert!(!compiles());
    let entries: Vec<_> = world
        .snapshot("home/cache")
        .into_keys()
        .filter(|path| path.extension().is_some_and(|end| end == "cwasm"))
        .collect();
    let [entry] = &entries[..] else { panic!("only what was used should be compiled: {entries:?}") };
    let mut code = std::fs::read(entry).unwrap();
    code[5000] ^= 1;
    std::fs::write(entry, code).unwrap();
    assert_eq!([compiles(), compiles()], [true, false]);
}

#[test]
fn a_component_brain_has_no_files_and_its_needs_bind_its_subtree() {
    let model = Model::start(obedient);
    let world = World::with(&model);
    ["ws/docs/a", "ws/b"].into_iter().for_each(|path| world.write(path, "readable"));
    world.install(&guest("driver")).ends(0, &["be a session's brain"]);
    let drive =
        |session: &str, message: &str| world.creel(&["run", "--session", session, "--model", "wasm/driver", message]);
    drive("1", "snoop").ends(1, &["creel grant --agent main plugin driver"]);
    world.creel(&["grant", "plugin", "driver"]).ok();
    assert_eq!(drive("2", "snoop").ok(), "version one\nfalse\n");

    let tries = json!([["read", { "path": "docs/a" }], ["read", { "path": "b" }], ["write", { "path": "docs/a", "content": "x" }]]);
    for message in [tries.clone(), json!([["sessions_spawn", { "task": tries.to_string(), "model": "mock/big" }]])] {
        let heard = drive(&message.to_string().len().to_string(), &message.to_string()).ok();
        assert_eq!(
            (heard.matches("readable").count(), heard.matches("[layer: brain driver]").count()),
            (1, 2),
            "{heard}"
        );
    }
}

#[test]
fn a_run_keeps_the_brain_that_it_began_with() {
    let updated = Latch::default();
    let model = Model::start({
        let updated = updated.clone();
        move |_| if updated.with(|open| *open) { say("child done") } else { stall() }
    });
    let world = World::with(&model).config(json!({ "tools": { "alsoAllow": ["driver"] } }));
    world.install(&guest("driver")).ok();
    let running = world.start(&[
        "run",
        "--model",
        "wasm/driver",
        r#"[["sessions_spawn", { "task": "wait", "model": "mock/big" }]]"#,
    ]);
    model.wait_for("wait", 0);
    eventually(|| world.status("agent:main:main") == "waiting");
    drop(running);
    world.install(&patched(guest("driver"), b"version one", b"version two")).ok();
    updated.open();
    world.creel(&["resume"]).ends(0, &["version one", "child done"]);
    assert_eq!(world.creel(&["run", "--model", "wasm/driver", "[]"]).ok(), "version two\n");
}
