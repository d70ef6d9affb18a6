//! A guest that uses things up. It fails alone, with the name of the limit.

use std::time::Duration;

use creel_runtime::{Options, Runtime};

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
    let open = std::fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.path().read_link().ok());
    assert_eq!(open.filter(|path| path.starts_with(world.path("home/scratch"))).count(), 0);
    assert_eq!(world.creel(&["audit", "--limit", "2000"]).ok().matches(" interrupted ").count(), 1000);
}
