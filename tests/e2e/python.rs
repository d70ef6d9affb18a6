//! `python3` in the shell. A small guest stands in for CPython, which `scripts/check-python` tests.

use sha2::{Digest, Sha256};

use crate::support::*;

/// Installs the stand-in as `creel plugin install python` would, with these fields in its manifest.
fn install(world: &World, name: &str, source: &str, commands: Value) {
    let wasm = guest("interpreter");
    let digest = format!("{:x}", Sha256::digest(&wasm));
    let tools = json!([{ "name": name, "inputSchema": { "type": "object" } }]);
    let manifest = json!({ "name": name, "tools": tools, "shellCommands": commands });
    let approval =
        json!({ "v": 1, "digest": format!("sha256:{digest}"), "source": source, "kind": "tool", "manifest": manifest });
    world.write(&format!("home/plugins/{name}/{digest}.wasm"), wasm);
    world.write(&format!("home/plugins/{name}/plugin.json"), approval.to_string());
}

fn with_python(grants: Value) -> World {
    let world = World::new().defaults(json!({ "grants": grants }));
    install(&world, "python", "built in", json!(["python3"]));
    world
}

fn exec(world: &World, command: &str) -> Ran {
    world.call("exec", json!({ "command": command }))
}

#[test]
fn python3_gets_its_arguments_folder_variables_and_bytes_and_gives_its_exit_code() {
    let world = with_python(json!({}));
    world.write("ws/app/tool.py", "#!/usr/bin/env python3\n");
    let bytes: Vec<u8> = (0..3_000_000u32).map(|number| (number % 251) as u8).collect();
    world.write("ws/app/in", &bytes);
    let script = "cd app; export GREETING=hi; python3 'a b' ''; ./tool.py x; python3 exit 42; echo $?
        cat in | python3 copy | python3 copy > out; python3 copy";
    let expected =
        [r#"["a b", ""]"#, r#"["./tool.py", "x"]"#].map(|args| format!("{args} in /workspace/app with Some(\"hi\")\n"));
    assert_eq!(exec(&world, script).ok(), expected.concat() + "42\n");
    assert!(std::fs::read(world.path("ws/app/out")).unwrap() == bytes);
}

#[test]
fn python3_grants_no_native_program() {
    let world = with_python(json!({}));
    exec(&world, "python3 exit 0 && git status").ends(1, &["git"]);
    world.call("exec", json!({ "command": "python3 spin", "background": true })).ends(1, &["nothing was started"]);
    let tools = world.creel(&["explain", "--json"]).json()["tools"].to_string();
    assert!(tools.contains("python") && !tools.contains("process"), "{tools}");
}

#[test]
fn an_agent_that_is_denied_python_does_not_get_it_through_exec() {
    let world = with_python(json!({})).agents(json!([{ "id": "main", "permissions": ["exec", "write"] }]));
    exec(&world, "python3 write a x").ends(1, &["refused: tool python", "creel grant --agent main tool python"]);
    assert_eq!(world.read("ws/a"), None);
    world.creel(&["grant", "--agent", "main", "tool", "python"]).ok();
    exec(&world, "python3 write a x").ok();
    assert_eq!(world.read("ws/a").unwrap(), "x");
}

#[test]
fn asking_before_python_covers_the_shell_that_can_run_it() {
    let world = with_python(json!({})).config(json!({ "tools": { "ask": ["python"] } }));
    exec(&world, "python3 write a x").ends(1, &["needs an owner's approval"]);
    assert_eq!(world.read("ws/a"), None);
}

#[test]
fn python3_is_bound_by_what_limits_the_shell_and_by_what_limits_python() {
    let server = Server::start(|_| Response::new(200, "text/plain", "fetched"));
    let get = format!("python3 get {}", server.url());
    assert_eq!(exec(&with_python(json!({ "net": [server.url()] })), &get).ok(), "fetched\n");
    for plugin in ["shell", "python"] {
        let world =
            with_python(json!({ "net": [server.url()], "plugins": { plugin: { "read": ["docs"], "net": [] } } }));
        world.write("ws/private", "marker");
        let layer = format!("[layer: grants.plugins.{plugin}]");
        exec(&world, "python3 read private").ends(1, &["read /workspace/private", &layer]);
        exec(&world, &get).ends(1, &[&layer]);
    }
    let world = with_python(json!({ "net": [server.url()] })).config(json!({ "tools": { "deny": ["web_fetch"] } }));
    exec(&world, &get).ends(1, &["admits `web_fetch`"]);
    assert_eq!(server.connections(), 1);
}

#[test]
fn python3_shares_the_calls_memory_and_ends_with_its_time() {
    let world = with_python(json!({ "limits": { "memoryMb": 64 } }));
    assert_eq!(exec(&world, "for n in 1 2 3; do python3 hold 40; done; echo done").ok(), "done\n");
    exec(&world, "python3 hold 64; echo after > a").ends(1, &["memory limit of 64 MiB (grants.limits.memoryMb)"]);
    exec(&world, "python3 print 100 > /dev/null; echo after > a").ends(1, &["memory limit of 64 MiB"]);
    assert_eq!(world.read("ws/a"), None);
    assert_eq!(exec(&world, "timeout 0.2 python3 spin > /dev/null; echo $?").ok(), "124\n");
    world.write("ws/unread", vec![b'x'; 6 << 20]);
    let ran = world.call("exec", json!({ "command": "cat unread | python3 spin", "timeout": 1 })).ends(1, &[]);
    assert!(!ran.err.contains("grants.limits"), "the script's own timeout comes first: {}", ran.err);
    let world = with_python(json!({ "plugins": { "python": { "limits": { "timeoutSeconds": 0.2 } } } }));
    exec(&world, "python3 spin").ends(1, &["time limit of 0.2 s"]);
}

#[test]
fn what_python3_writes_is_the_calls_own_change() {
    let world = with_python(json!({}));
    world.write("ws/a", "one");
    assert_eq!(exec(&world, "cat a; python3 write a two; echo three > a; cat a").ok(), "onethree\n");
    holds(&world.creel(&["audit"]).ok(), &[&world.host("ws/a")]);
}

#[test]
fn no_agent_can_change_the_packages() {
    let world = with_python(json!({ "fs": [{ "host": "..", "guest": "/all", "access": "write" }] }));
    let module = "home/plugins/python/library/site-packages/a.py";
    world.write(module, "kept");
    world.link("ws/link", &world.host(module));
    assert_eq!(exec(&world, "python3 read /python/site-packages/a.py").ok(), "kept\n");
    for path in ["/python/site-packages/a.py", "link", &format!("/all/{module}")] {
        exec(&world, &format!("python3 write {path} changed")).ends(1, &["only `creel python add` changes"]);
    }
    assert_eq!(world.read(module).unwrap(), "kept");
}

#[test]
fn neither_an_earlier_python_nor_a_strangers_plugin_adds_a_command() {
    let world = World::new().config(json!({ "tools": { "alsoAllow": ["snake"] } }));
    install(&world, "python", "built in", json!([]));
    install(&world, "snake", "elsewhere", json!(["python3"]));
    exec(&world, "python3 write a x").ends(1, &["python3"]);
    assert_eq!(world.read("ws/a"), None);
    world.creel(&["python", "add", "pytest"]).ends(1, &["creel plugin install python"]);
}

#[test]
fn a_native_python3_that_is_granted_takes_its_place() {
    let world = with_python(json!({ "programs": ["python3"] }));
    assert_eq!(exec(&world, "python3 -c 'print(6 * 7)'").ok(), "42\n");
    let world = with_python(json!({ "programs": ["cat"] }));
    assert_eq!(exec(&world, "echo both | cat | python3 copy | cat").ok(), "both\n");
}

#[test]
fn only_a_package_name_is_given_to_pip() {
    let world = with_python(json!({}));
    for requirement in ["./project", "a@https://example.org/a.zip", "a.tar.gz", "a\n-e."] {
        world.creel(&["python", "add", requirement]).ends(2, &["is not a package's name"]);
    }
    world.creel(&["python", "remove", "pytest"]).ends(2, &["pytest was not added"]);
}

#[test]
fn dev_null_is_empty_and_takes_anything() {
    assert_eq!(
        exec(&with_python(json!({})), "python3 write /dev/null x && python3 read /dev/null && echo ok").ok(),
        "ok\n"
    );
}

#[test]
fn a_failure_shows_the_refusal_that_mattered_and_no_harmless_probe() {
    let world = with_python(json!({}));
    assert_eq!(exec(&world, "python3 probe").ends(1, &["1 failed"]).err.matches("refused").count(), 0);
    let ran = exec(&world, "python3 probe; python3 read /srv/a").ends(1, &["creel grant --agent main read /srv/a"]);
    assert_eq!(ran.err.matches("refused").count(), 1);
    let ran = exec(&world, "python3 read /proc/version").ends(1, &["refused: read /proc/version"]);
    assert!(!ran.err.contains("creel grant"), "no grant would help: {}", ran.err);
}
