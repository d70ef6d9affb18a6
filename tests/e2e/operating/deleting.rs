//! Deleting a session leaves none of its text, and the audit log keeps its days.

use crate::support::*;

const MARKER: &str = "zqxmarker";

/// Through another process: closing one of the store's files would release the locks that SQLite holds for this one.
fn files_with_marker(world: &World) -> String {
    // The search index stores only the end of a word whose start it shares with the word before.
    Running::of(world.command("/usr/bin/grep").args(["-rla", &MARKER[1..], "home"])).finish().out
}

fn audited(world: &World) -> Vec<String> {
    let records = world.creel(&["audit", "--json"]).json();
    let shown = |record: &Value| ["tool", "outcome", "arguments"].map(|name| record[name].as_str().unwrap()).join(" ");
    records.as_array().unwrap().iter().map(shown).collect()
}

fn status_of(name: &str) -> Value {
    json!(["session_status", { "sessionKey": name }])
}

#[test]
fn no_file_holds_a_deleted_trees_text_and_other_sessions_with_its_key_keep_theirs() {
    let model = Model::start(obedient);
    let world = World::with(&model);
    let id_of_main = || world.sessions()[0]["sessionId"].as_str().unwrap().to_string();
    world.order(json!([status_of("earlier")]));
    world.creel(&["sessions", "archive", "main"]).ok();
    // It is long enough to fill pages of its own.
    world.run(&format!("{MARKER} ").repeat(2000)).ok();
    world.order(
        json!([["sessions_spawn", { "task": json!([["read", { "path": format!("/{MARKER}") }]]).to_string() }]]),
    );
    world.creel(&["sessions", "search", MARKER]).ends(0, &["agent:main:main"]);
    let doomed = id_of_main();
    world.creel(&["sessions", "archive", "main"]).ok();
    world.order(json!([status_of("later")]));
    let gateway = Gateway::start(&world);
    holds(&files_with_marker(&world), &["audit/", "creel.sqlite"]);

    world.creel(&["sessions", "delete", &doomed]).ends(0, &["Deleted 2 sessions"]);
    assert_eq!(files_with_marker(&world), "");
    let expected = [
        r#"session_status error {"sessionKey":"earlier"}"#,
        "sessions_spawn ok (deleted)",
        "read refused (deleted)",
        r#"session_status error {"sessionKey":"later"}"#,
    ];
    let mut records = audited(&world);
    // The child may have been quicker than the record of its spawn.
    records[1..3].sort_by(|a, b| b.cmp(a));
    assert_eq!(records, expected);
    world.creel(&["sessions", "search", "earlier"]).ends(0, &["agent:main:main"]);
    assert_eq!(gateway.get(&gateway.send("main", "hello"))["status"], "completed");
}

#[test]
fn calls_and_programs_that_are_under_way_leave_no_text_when_they_end() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["python3"]);
    let gateway = Gateway::start(&world);
    let sleep = |name: &str| format!("python3 -c 'open(\"{name}\", \"w\"); import time; time.sleep(600)' {MARKER}");
    let calls =
        json!([["exec", { "command": sleep("back"), "background": true }], ["exec", { "command": sleep("fore") }]]);
    gateway.send("main", &calls.to_string());
    eventually(|| world.path("ws/back").exists() && world.path("ws/fore").exists());
    holds(&files_with_marker(&world), &["audit/", "creel.sqlite"]);

    world.creel(&["sessions", "delete", "main"]).ok();
    eventually(|| audited(&world).iter().filter(|record| record.contains("interrupted")).count() >= 2);
    eventually(|| files_with_marker(&world).is_empty());
}

#[test]
fn a_delete_that_could_not_clear_the_disk_fails_and_is_finished_by_the_next() {
    let model = Model::start(obedient);
    let world = World::with(&model);
    world.run(MARKER).ok();
    let id = world.sessions()[0]["sessionId"].as_str().unwrap().to_string();
    let reader = world.store();
    reader.execute_batch("BEGIN; CREATE TEMP TABLE seen AS SELECT count(*) FROM entries").unwrap();
    world
        .creel(&["sessions", "delete", "main"])
        .ends(1, &["may still be on the disk", &format!("sessions delete {id}")]);
    reader.execute_batch("COMMIT").unwrap();
    assert_ne!(files_with_marker(&world), "");
    world.creel(&["sessions", "delete", &id]).ends(0, &["Deleted 1 session"]);
    assert_eq!(files_with_marker(&world), "");
    world.creel(&["sessions", "delete", &id]).ends(2, &[]);
}

#[test]
fn old_audit_files_go_only_if_the_config_says_so_and_never_by_looking() {
    let world = World::new();
    let yesterday = creel_core::rfc3339(creel_core::now() - 24 * 60 * 60 * 1000);
    let kept = [format!("{}.jsonl", &yesterday[..10]), "1.jsonl".into(), "2020-01-01.txt".into()];
    let old = ["2020-01-01.jsonl".to_string(), "2020-01-01.other.jsonl".into()];
    kept.iter().chain(&old).for_each(|name| world.write(&format!("home/audit/{name}"), ""));
    let count = |world: &World, names: &[String]| {
        names.iter().filter(|name| world.path("home/audit").join(name).exists()).count()
    };
    world.creel(&["resume"]).ok();
    let world = world.config(json!({ "audit": { "keep": "1d" } }));
    world.creel(&["audit"]).ok();
    world.creel(&["check"]).ok();
    assert_eq!(count(&world, &old), 2);
    world.creel(&["resume"]).ok();
    assert_eq!((count(&world, &old), count(&world, &kept)), (0, 3));
    world.config(json!({ "audit": { "keep": "0d" } })).creel(&["check"]).ends(2, &["audit.keep"]);
}
