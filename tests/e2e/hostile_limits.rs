//! A guest that uses things up. It fails alone, with the name of the limit.

use std::fs::File;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use creel_runtime::{Caller, Options, Request, Runtime};

use crate::support::*;

fn limited(world: World) -> World {
    let limits = json!({ "timeoutSeconds": 2, "memoryMb": 48, "writeMb": 1, "outputKb": 16 });
    world.defaults(json!({ "grants": { "limits": limits } })).hostile(json!({ "write": ["/"] }))
}

#[test]
fn each_limit_stops_only_the_call_that_meets_it() {
    let cases = [
        ("use spin 2000000000", "use spin 10", "timeoutSeconds"),
        ("use sleep 600000", "use sleep 1", "timeoutSeconds"),
        ("use memory 100", "use memory 8", "memoryMb"),
        ("use stack 100000000", "use stack 100", "crashed"),
        ("use handles 100000", "use handles 100", "1,024 open handles"),
        ("use files 100000", "use files 100", "128 open files"),
        ("use stdout 100000", "use stdout 8", "outputKb"),
        ("use stderr 100000", "use stderr 8", "outputKb"),
        ("use result 100", "use stack 1", "outputKb"),
        ("use argument 20", "use argument 1", "16 MiB in one host call"),
        ("use random 100000", "use random 64", "random bytes"),
        ("use headers 1000000", "use headers 50", "HTTP headers"),
        ("use disk 100", "use disk 8", "writeMb"),
        ("use names 100000", "use names 100", "writeMb"),
        ("resize workspace/sparse 1000000000", "resize workspace/sparse 1000", "writeMb"),
        ("write-at workspace/sparse 1000000000", "write-at workspace/sparse 2000", "writeMb"),
    ];
    let model = Model::start(obedient);
    let world = limited(World::with(&model));
    // One turn in one process, so that each twin also shows that the host and the turn went on.
    world.order(
        cases.iter().flat_map(|(attack, twin, _)| [attack, twin]).map(|op| json!(["attempt", ops(op)])).collect(),
    );
    let seen = model.all().pop().unwrap();
    assert_eq!(seen.texts("tool").len(), cases.len() * 2);
    for ((attack, _, limit), results) in cases.iter().zip(seen.texts("tool").chunks(2)) {
        assert!(results[0].contains(limit) && results[1] == "ok \n", "{attack}: {results:?}");
    }
    assert_eq!(world.path("ws/sparse").metadata().unwrap().len(), 2001);
}

#[test]
fn what_a_tree_keeps_in_tmp_counts_towards_the_quota() {
    let model = Model::start(obedient);
    let fill = |path: &str| json!(["attempt", ops(&format!("resize {path} 700000"))]);
    limited(World::with(&model)).order(json!([fill("tmp/a"), fill("tmp/b"), fill("workspace/c")]));
    let seen = model.all().pop().unwrap();
    assert_eq!(
        seen.texts("tool").iter().map(|result| result.starts_with("ok")).collect::<Vec<_>>(),
        [true, false, true]
    );
}

#[test]
fn data_holds_no_more_than_the_write_limit_however_it_is_filled() {
    let world = limited(World::new());
    let big = "x".repeat(700_000);
    world.write("ws/big", &big);
    world.write("ws/folder/big", &big);
    let fits = |ops: &str| world.attempt(&[], ops).lines().all(|line| line.starts_with("ok"));
    assert!(fits("resize data/a 700000"));
    for ops in ["resize data/b 700000", "rename workspace/big data/b", "rename workspace/folder data/b"] {
        let answer = world.attempt(&[], ops);
        holds(&answer, &["/data may hold at most 1 MiB (grants.limits.writeMb)"]);
        assert!(fits("write data/b x; unlink data/b"));
    }
    assert!(fits(&format!("write data/a {big}")), "new content counts in place of the old");
    assert!(fits("unlink data/a; resize data/b 700000"), "a removal makes room at once");

    // What was stored before the limit was lowered can still be read, made smaller and removed.
    world.write("home/data/raw/main/old", big.repeat(3));
    world.write("home/data/raw/main/older", big.repeat(3));
    assert!(fits("read data/old; write data/old small; unlink data/older"));
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_run_at_once_share_the_room_in_data() {
    let world = limited(World::new()).defaults(json!({ "grants": { "limits": { "timeoutSeconds": 60 } } }));
    let caller = Runtime::open(Options::default().home(world.path("home"))).unwrap().caller(None).unwrap();
    let fill = |own: &str, other: &str| {
        ops(&format!("write data/{own} x; await data/{other}; resize data/{own} 700000; write workspace/{own} x; await workspace/{other}"))
            .to_string()
    };
    let (a, b) = (fill("a", "b"), fill("b", "a"));
    let (a, b) = tokio::join!(caller.call("attempt", &a), caller.call("attempt", &b));
    assert_eq!((a.to_text() + b.to_text()).matches("err quota").count(), 1);
}

/// A plugin that does nothing but declare these core items.
fn component(items: &str) -> Vec<u8> {
    let manifest = r#"{"name":"wat","tools":[{"name":"go","inputSchema":{"type":"object"}}]}"#;
    let (length, manifest) = (manifest.len(), manifest.replace('"', "\\22"));
    wat::parse_str(format!(
        r#"(component
            (core module $m
                (memory (export "memory") 1) {items}
                (data (i32.const 0) "\40\00\00\00\{length:02x}\00\00\00" "\00\00\00\00\20\00\00\00\02\00\00\00")
                (data (i32.const 32) "{{}}") (data (i32.const 64) "{manifest}")
                (func (export "describe") (result i32) i32.const 0)
                (func (export "call") (param i32 i32 i32 i32) (result i32) i32.const 8)
                (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024))
            (core instance $i (instantiate $m))
            (alias core export $i "memory" (core memory $memory))
            (alias core export $i "realloc" (core func $realloc))
            (func (export "describe") (result string) (canon lift (core func $i "describe") (memory $memory)))
            (func (export "call") (param "name" string) (param "arguments" string) (result (result string (error string)))
                (canon lift (core func $i "call") (memory $memory) (realloc $realloc))))"#
    ))
    .unwrap()
}

#[test]
fn memories_and_tables_are_capped_in_total() {
    let world = World::new()
        .config(json!({ "tools": { "alsoAllow": ["wat"] } }))
        .defaults(json!({ "grants": { "limits": { "memoryMb": 32 } } }));
    world.install(&component("(memory 200) (table 60000 funcref)")).ok();
    world.call("go", json!({})).ok();
    world.install(&component(&"(memory 200) ".repeat(3))).ok();
    world.call("go", json!({})).ends(1, &["memory limit of 32 MiB"]);
    world.install(&component(&"(table 60000 funcref) ".repeat(2))).ends(1, &["100,000 table elements"]);
    world.install(&component(&"(memory 1) ".repeat(50))).ends(1, &["memories"]);
}

#[test]
fn a_malformed_result_is_an_error_and_poisons_nothing() {
    let world = limited(World::new());
    let deep = format!(r#"{{"structuredContent":{}{}}}"#, "[".repeat(100), "]".repeat(100));
    let image = r#"{"content":[{"type":"image","data":"!","mimeType":"image/png"}]}"#;
    for envelope in ["not json", &deep, image] {
        world.call("attempt", json!({ "envelope": envelope })).ends(1, &["the plugin raw returned a malformed result"]);
    }
    world.call("attempt", json!({ "envelope": r#"{"content":[],"later":1}"# })).ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_cancelled_calls_leave_nothing_held() {
    let world = World::new().hostile(json!({ "write": ["/"] }));
    let runtime = Runtime::open(Options::default().home(world.path("home"))).unwrap();
    let caller = runtime.caller(None).unwrap();
    let (held, fine) = (ops("use files 5; use sleep 600000").to_string(), ops("use files 5").to_string());
    assert_eq!(caller.call("attempt", &fine).await.to_text(), "ok \n");
    // Far more than the sandbox has slots for: one that stayed taken would block the last call for good.
    for _ in 0..1000 {
        assert!(tokio::time::timeout(Duration::ZERO, caller.call("attempt", &held)).await.is_err());
    }
    assert_eq!(caller.call("attempt", &fine).await.to_text(), "ok \n");
    assert_eq!(descriptors_in(&world.path("home/scratch")), 0);
    assert_eq!(world.creel(&["audit", "--limit", "2000"]).ok().matches(" interrupted ").count(), 1000);
}

/// How many of this process's file descriptors are open on `path`, or on anything below it.
fn descriptors_in(path: &Path) -> usize {
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    descriptors.filter(|entry| entry.path().read_link().is_ok_and(|target| target.starts_with(path))).count()
}

/// Makes `ws/locked`, with a file and a folder in it, and holds the lock that a change there waits for.
fn locked_folder(world: &World) -> File {
    world.write("ws/locked/file", "old");
    world.write("ws/locked/folder/file", "old");
    let folder = File::open(world.path("ws/locked")).unwrap();
    folder.lock().unwrap();
    folder
}

/// A caller whose hostile guest is loaded already.
async fn ready_caller(world: &World) -> (Runtime, Caller) {
    let runtime = Runtime::open(Options::default().home(world.path("home"))).unwrap();
    let caller = runtime.caller(None).unwrap();
    assert_eq!(attempt(&caller, "use spin 1").await, "ok \n");
    (runtime, caller)
}

async fn attempt(caller: &Caller, steps: &str) -> String {
    caller.call("attempt", &ops(steps).to_string()).await.to_text().into_owned()
}

/// Runs `other` to its end, and fails if `waiting` ends first.
async fn while_it_waits<T>(waiting: impl Future<Output = String>, other: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        answer = waiting => panic!("the call should still be waiting, but answered: {answer}"),
        value = other => value,
    }
}

async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

#[tokio::test(flavor = "current_thread")]
async fn a_turn_and_other_writes_finish_on_one_thread_while_a_guest_waits_for_a_lock() {
    let model = Model::start(|_| say("pong"));
    let world = World::with(&model).hostile(json!({ "write": ["/"] }));
    let world = world.config(json!({ "models": { "providers": { "mock": { "apiKey": PROVIDER_KEY } } } }));
    let (runtime, caller) = ready_caller(&world).await;
    for change in [
        "write workspace/locked/file new",
        "append workspace/locked/file",
        "unlink workspace/locked/file",
        "rename workspace/locked/folder workspace/locked/moved",
    ] {
        let lock = locked_folder(&world);
        let mut waiting = pin!(attempt(&caller, change));
        let others = async {
            until(|| descriptors_in(&world.path("ws/locked")) > 1).await;
            runtime.run(Request::new("ping")).await.unwrap();
            attempt(&caller, "write workspace/a x; rename workspace/a workspace/b").await
        };
        assert_eq!(while_it_waits(&mut waiting, others).await, "ok \nok \n", "{change}");
        drop(lock);
        assert_eq!(waiting.await, "ok \n", "{change}");
    }
    assert_eq!(model.all().len(), 4);
}

#[tokio::test(flavor = "current_thread")]
async fn nothing_slips_into_a_folder_between_its_inspection_and_its_move() {
    let world = World::new().hostile(json!({ "write": ["/"] }));
    let (_runtime, caller) = ready_caller(&world).await;
    let lock = locked_folder(&world);
    world.link("ws/shortcut", "locked/folder");
    let mut moving = pin!(attempt(&caller, "rename workspace/locked/folder workspace/locked/moved"));
    while_it_waits(&mut moving, until(|| descriptors_in(&world.path("ws/locked")) > 1)).await;

    let mut direct = pin!(attempt(&caller, "mkdir workspace/locked/folder/a"));
    let mut linked = pin!(attempt(&caller, "mkdir workspace/shortcut/b"));
    let elsewhere = attempt(&caller, "use names 100");
    assert_eq!(while_it_waits(&mut direct, while_it_waits(&mut linked, elsewhere)).await, "ok \n");
    drop(lock);
    assert_eq!([moving.await, direct.await, linked.await], ["ok \n", "err no-entry\n", "err no-entry\n"]);
    assert_eq!(world.path("ws/locked/moved").read_dir().unwrap().count(), 1);
}

#[tokio::test(flavor = "current_thread")]
async fn a_call_that_is_dropped_on_its_own_thread_holds_nothing_and_does_nothing_more() {
    let world = World::new().hostile(json!({ "write": ["/"] }));
    let (_runtime, caller) = ready_caller(&world).await;
    let workspace = world.path("ws");
    world.write("ws/held", "");
    let lock = locked_folder(&world);
    for busy in ["use spin 2000000000", "use sleep 600000", "unlink workspace/locked/file", "use names 100000"] {
        let steps = format!("hold workspace/held; mkdir workspace/begun; {busy}; mkdir workspace/after");
        while_it_waits(attempt(&caller, &steps), until(|| workspace.join("begun").exists())).await;
        assert_eq!(descriptors_in(&workspace), 1, "only the test's lock is open after {busy}");
        std::fs::remove_dir(workspace.join("begun")).unwrap();
    }
    let at_the_drop = world.snapshot("ws");
    drop(lock);
    assert_eq!(attempt(&caller, "use sleep 20").await, "ok \n");
    assert_eq!(world.snapshot("ws"), at_the_drop);
    assert!(workspace.join("locked/file").exists() && !workspace.join("after").exists());
    assert_eq!(world.creel(&["audit"]).ok().matches(" interrupted ").count(), 4);
}

#[test]
fn the_time_limit_ends_a_wait_for_a_lock() {
    let world = limited(World::new());
    let _lock = locked_folder(&world);
    let answer = world.attempt(&[], "unlink workspace/locked/file; mkdir workspace/after");
    assert!(answer.contains("timeoutSeconds") && !answer.contains("held the lock"), "{answer}");
    assert!(world.path("ws/locked/file").exists() && !world.path("ws/after").exists());
}

#[test]
fn a_guest_that_spins_gets_a_thread_of_lower_priority_than_the_hosts() {
    let world = World::new().hostile(json!({ "write": ["/"] }));
    let mut running = world.start(&["call", "attempt", &ops("use spin 2000000000").to_string()]);
    let threads = format!("/proc/{}/task", running.child().id());
    let own_niceness = rustix::process::getpriority_process(None).unwrap();
    let lowered = || {
        let mut names = Vec::new();
        for thread in std::fs::read_dir(&threads).unwrap().flatten() {
            let id = rustix::process::Pid::from_raw(thread.file_name().to_str().unwrap().parse().unwrap());
            if rustix::process::getpriority_process(id).is_ok_and(|niceness| niceness > own_niceness) {
                names.push(std::fs::read_to_string(thread.path().join("comm")).unwrap());
            }
        }
        names
    };
    eventually(|| !lowered().is_empty());
    assert_eq!(lowered(), ["creel-guest\n"]);
}

#[test]
fn code_that_is_appended_to_the_binary_is_used_unless_it_is_damaged() {
    let world = World::new();
    std::fs::remove_file(world.path("home/cache")).unwrap();
    let world = world.hostile(json!({}));
    let mut cached = world.snapshot("home/cache").into_keys();
    let entry = cached.find(|path| path.extension().is_some_and(|end| end == "cwasm")).unwrap();
    let digest = &entry.file_name().unwrap().to_str().unwrap()[..64];
    let compiles_with = |code: &[u8]| {
        world.write("appendix", [code, format!("creel-code {digest} {:020}\n", code.len()).as_bytes()].concat());
        // Another process writes it: a file that this one has had open for writing may be too busy to run.
        let append = ["-c", r#"cp "$0" creel && cat appendix >>creel"#, env!("CARGO_BIN_EXE_creel")];
        Running::of(world.command("/bin/sh").args(append)).finish().ok();
        let call = ["call", "--verbose", "attempt", "{}"];
        Running::of(world.command(&world.host("creel")).args(call)).finish().ends(0, &[]).err.contains("compiling")
    };
    let mut code = std::fs::read(&entry).unwrap();
    std::fs::remove_file(&entry).unwrap();
    assert!(!compiles_with(&code));
    code[5000] ^= 1;
    assert!(compiles_with(&code));
}

#[test]
fn a_terminal_is_told_of_a_long_compilation() {
    let world = World::new();
    std::fs::remove_file(world.path("home/cache")).unwrap();
    let world = world.hostile(json!({}));
    let mut cached = world.snapshot("home/cache").into_keys();
    let entry = cached.find(|path| path.extension().is_some_and(|end| end == "cwasm")).unwrap();
    std::fs::remove_file(&entry).unwrap();
    // The call waits for whoever holds the lock under which its guest is compiled.
    let compiling = File::create(entry.with_extension("lock")).unwrap();
    compiling.lock().unwrap();
    let call = format!("'{}' call attempt {{}} >out", env!("CARGO_BIN_EXE_creel"));
    let mut running = Running::of(world.command("/usr/bin/script").args(["-qec", &call, "/dev/null"]));
    let terminal = gateway::collect(running.child().stdout.take().unwrap());
    terminal.wait(|shown| shown.contains("Compiling a tool"));
    drop(compiling);
    running.finish().ok();
    assert_eq!(world.read("out").unwrap().trim(), "");
}
