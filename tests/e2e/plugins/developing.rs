//! The loop of writing a plugin: building, installing with less than it asks for, and its log.

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use crate::support::gateway::collect;
use crate::support::*;

/// A Python project whose compiler copies `source.wasm`, and touches a source as npm does its lock file.
/// `scripts/check-plugins` uses the real ones.
fn project() -> World {
    let world = World::new();
    let compiler = "project/.venv/bin/componentize-py";
    world.write(
        compiler,
        "#!/bin/sh\necho built >> ../builds\ntouch app.py\n! grep -q broken app.py && cp source.wasm plugin.wasm\n",
    );
    std::fs::set_permissions(world.path(compiler), std::fs::Permissions::from_mode(0o755)).unwrap();
    world.write("project/app.py", "");
    save(&world, json!({ "version": "1" }));
    world
}

fn save(world: &World, manifest: Value) {
    // A file's time is coarser than a test is quick.
    if let Ok(built) = std::fs::File::open(world.path("project/plugin.wasm")) {
        built.set_modified(SystemTime::now() - Duration::from_secs(10)).unwrap();
    }
    world.write("saved.wasm", raw_guest(manifest));
    std::fs::rename(world.path("saved.wasm"), world.path("project/source.wasm")).unwrap();
}

fn installed(world: &World) -> Value {
    world.creel(&["plugin", "inspect", "raw", "--json"]).json()
}

fn builds(world: &World) -> usize {
    world.read("builds").unwrap_or_default().lines().count()
}

#[test]
fn a_project_is_built_before_it_is_installed_but_never_without_consent() {
    let world = project();
    world.creel(&["plugin", "install", "project"]).ends(1, &["outside the sandbox", "not built"]);
    world.creel(&["plugin", "inspect", "project"]).ends(1, &["has not been built"]);
    assert_eq!(builds(&world), 0);
    world.creel(&["plugin", "install", "project", "--yes"]).ok();
    world.creel(&["plugin", "install", "project"]).ok();
    assert_eq!(builds(&world), 1);

    save(&world, json!({ "version": "2" }));
    world.creel(&["plugin", "inspect", "project"]).ends(0, &["is newer than plugin.wasm"]);
    let registry = Server::start(|_| Response::new(500, "text/plain", ""));
    let reference = format!("oci://{}/raw:1", registry.authority());
    world.creel(&["plugin", "push", "project", &reference]).ends(1, &["creel plugin build"]);
    world.creel(&["plugin", "install", "project"]).ok();
    assert_eq!(installed(&world)["version"], "2");

    save(&world, json!({ "version": "1" }));
    world.write("project/app.py", "broken");
    world.creel(&["plugin", "install", "project"]).ends(1, &["failed"]);
    assert_eq!(installed(&world)["version"], "2");
}

#[test]
fn dev_installs_each_save_outlives_a_failed_build_and_asks_before_it_allows_more() {
    let world = project();
    let mut dev = world.start(&["plugin", "dev", "project", "--agent", "main"]);
    let notes = collect(dev.child().stderr.take().unwrap());
    let wait_for_build = |count| notes.wait(|notes| notes.matches("Watching project").count() == count);
    dev.send("y");
    wait_for_build(1);
    world.call("attempt", json!({})).ok();

    world.write("project/app.py", "broken");
    wait_for_build(2);
    notes.with(|notes| holds(notes, &["error: .venv/bin/componentize-py"]));
    world.write("project/app.py", "mended");
    wait_for_build(3);
    save(&world, json!({ "version": "2" }));
    wait_for_build(4);
    assert_eq!(installed(&world)["version"], "2");

    dev.send("n");
    save(&world, json!({ "version": "3", "needs": { "read": ["docs"], "net": ["*"] } }));
    wait_for_build(5);
    notes.with(|notes| holds(notes, &["not installed"]));
    assert_eq!((installed(&world)["version"].clone(), builds(&world)), (json!("2"), 5));
    world.creel(&["plugin", "dev", "ws"]).ends(2, &["holds no Cargo.toml"]);
}

#[test]
fn flags_narrow_what_a_creel_plugin_asks_for() {
    let [named, other] = [(); 2].map(|()| Server::start(|_| Response::new(200, "text/plain", "")));
    let world = World::new()
        .config(json!({ "tools": { "alsoAllow": ["raw"] } }))
        .defaults(json!({ "grants": { "net": [named.url(), other.url()] } }));
    world.write("plugin.wasm", raw_guest(json!({ "needs": { "read": ["docs"], "net": ["*"] } })));
    let install = |flags: &[&str]| world.creel(&[&["plugin", "install", "plugin.wasm"], flags].concat());
    install(&["--yes", "--read", "src"]).ends(1, &["--read /workspace/src is more than it asks for"]);
    install(&["--yes"]).ends(0, &["any host"]);
    install(&["--net", &named.url()]).ends(0, &[&format!("send requests to {}", named.url()), "nothing new"]);
    let answer =
        world.attempt(&[], &format!("http GET http {} /; http GET http {} /", named.authority(), other.authority()));
    holds(&answer, &["[layer: plugin raw]", "no flag that narrows it"]);
    assert_eq!([named.connections(), other.connections()], [1, 0]);
    install(&[]).ends(1, &["MORE", "not installed"]);
}

#[test]
fn a_crash_tells_the_model_of_the_panic_and_never_of_the_log() {
    let world = World::new().hostile(json!({}));
    for (crash, words) in [("misspelt", "unknown op"), ("use stack 100000000", "crashed")] {
        let ops = format!("log private-words; {crash}");
        let answer = world.attempt(&[], &ops);
        assert!(answer.contains(words) && !answer.contains("private-words"), "{answer}");
        holds(&world.attempt(&["--verbose"], &ops), &["plugin log: private-words"]);
    }
}
