//! What was built for, or stored by, a released version. The files in `tests/compat` never change.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use rustix::fs::{CWD, FileType, Mode};

use crate::support::*;

/// Asserts that `value` has each of `expected`'s fields. It may have gained more.
#[track_caller]
fn has_fields(value: &Value, expected: Value) {
    for (key, field) in expected.as_object().unwrap() {
        assert_eq!(value.get(key), Some(field), "{key} in {value}");
    }
}

#[test]
fn a_tool_built_against_the_first_wit_still_runs() {
    let world = World::new().config(
        json!({ "tools": { "alsoAllow": ["frozen"] }, "plugins": { "entries": { "frozen": { "config": 1 } } } }),
    );
    world.write("ws/poem", "a line");
    world.install(&guest("frozen_tool")).ok();
    let result = world.call_as(&["--json"], "recite", json!({ "path": "/workspace/poem" })).json();
    assert_eq!(result["content"], json!([{ "type": "text", "text": "a line" }]));
    let limits = json!({ "maxChildren": 5, "outputBytes": 256 << 10, "writeBytes": 512 << 20, "timeoutSeconds": 60.0 });
    has_fields(&result["structuredContent"], json!({ "agentId": "main", "sessionKey": null, "depth": 0, "config": 1 }));
    has_fields(&result["structuredContent"], limits);
}

#[test]
fn a_tool_built_against_the_wit_with_programs_still_runs() {
    let world = World::new().programs(&["cat", "ls"]).config(json!({ "tools": { "alsoAllow": ["starter"] } }));
    world.write("ws/poem", "a line");
    world.install(&guest("frozen_starter")).ok();
    let result = world.call_as(&["--json"], "parrot", json!({})).json();
    assert_eq!(result["content"][0]["text"], "line and another", "{result}");
    let data = &result["structuredContent"];
    has_fields(&data["ended"], json!({ "command": "recital", "running": false, "exitCode": 0, "stopped": null }));
    has_fields(&data["ended"], json!({ "stdoutBytes": 18, "stderrBytes": 0, "stdoutRead": 0, "stderrRead": 0 }));
    has_fields(&data["listed"][0], json!({ "id": data["killed"]["id"], "running": true }));
    assert!(data["killed"]["stopped"].is_string() && data["killed"]["seconds"].is_number(), "{data}");
    has_fields(&data["context"], json!({ "programs": ["cat"] }));
    assert_eq!(data["refused"], true);
}

#[test]
fn an_agent_built_against_the_first_wit_still_runs() {
    let world = World::new().config(json!({ "tools": { "alsoAllow": ["elder"] } }));
    world.install(&guest("frozen_agent")).ok();
    let heard = world.creel(&["run", "--model", "wasm/elder", "go"]).json();
    let (child, spawned) = (world.key("young"), &heard[1]["data"]);
    has_fields(&heard[0], json!({ "type": "message", "text": "go" }));
    has_fields(
        &heard[1],
        json!({ "type": "toolResult", "name": "sessions_spawn", "isError": false, "interrupted": false }),
    );
    has_fields(spawned, json!({ "status": "accepted", "childSessionKey": child }));
    has_fields(
        &heard[2],
        json!({ "type": "announce", "runId": spawned["runId"], "sessionKey": child, "label": "young" }),
    );
    has_fields(&heard[2], json!({ "status": "completed", "reply": "from the child", "data": { "n": 7 } }));
}

#[test]
fn a_store_of_the_first_format_opens_whole_and_its_open_work_goes_on() {
    opens_whole_and_goes_on(include_str!("../compat/store-1.sql"));
}

#[test]
fn a_store_of_the_second_format_opens_whole_and_its_open_work_goes_on() {
    opens_whole_and_goes_on(include_str!("../compat/store-2.sql"));
}

/// The store was killed while `main` waited for an answer, after it had been allowed to read `outside`.
#[test]
fn a_store_of_the_third_format_keeps_its_questions_and_their_answers() {
    let model = Model::start(obedient);
    let kept = json!({ "pruneAfter": "36500d", "maxAge": "36500d" });
    let config =
        json!({ "approvals": { "enabled": true }, "tools": { "ask": ["write"] }, "session": { "maintenance": kept } });
    let world = World::with(&model).config(config);
    world.write("outside/report", "the figures");
    world.store().execute_batch(&include_str!("../compat/store-3.sql").replace("{root}/", &world.host(""))).unwrap();
    world.store().execute("UPDATE approvals SET expires_at = 1 << 45", ()).unwrap();

    let open = world.creel(&["approvals", "list", "--json"]).json();
    has_fields(&open[0], json!({ "tool": "write", "always": "write leaves the ask list of every agent" }));
    world.creel(&["approvals", "approve", open[0]["id"].as_str().unwrap()]).ok();
    world.creel(&["resume"]).ends(0, &["the figures"]);
    assert_eq!(world.read("ws/note").unwrap(), "text");
}

#[test]
fn what_an_older_store_had_spent_is_counted_by_model_even_beside_a_damaged_reply() {
    let world = World::new();
    world.store().execute_batch(&include_str!("../compat/store-2.sql").replace("{root}/", &world.host(""))).unwrap();
    let damage = r#"DELETE FROM turns; DELETE FROM mail; DELETE FROM jobs;
        UPDATE entries SET message = '{"type":"assistant", torn' WHERE id = (
            SELECT min(id) FROM entries WHERE message LIKE '{"type":"assistant"%')"#;
    world.store().execute_batch(damage).unwrap();
    let stored: u64 = world.sessions().iter().map(|session| session["tokenUsage"]["total"].as_u64().unwrap()).sum();
    let spent = Gateway::start(&world).get("/api/usage?days=365&last=2027-01-31")["total"].take();
    assert_eq!(spent["tokenUsage"]["total"], stored);
    let models: Vec<_> = spent["models"].as_array().unwrap().iter().map(|model| &model["name"]).collect();
    assert_eq!(models, ["mock/big", "(not recorded)"]);
}

/// A job ran once. Then a turn of `main` was stopped in mid-reply, with a message waiting.
#[test]
fn a_store_of_the_fourth_format_keeps_its_endings_runs_and_spending() {
    let kept = json!({ "pruneAfter": "36500d", "maxAge": "36500d" });
    let world = World::new().config(json!({ "session": { "maintenance": kept } }));
    world.store().execute_batch(&include_str!("../compat/store-4.sql").replace("{root}/", &world.host(""))).unwrap();
    let shown = ["  Half a reply", "■ turn cancelled: it was stopped", "■ never ran: it was stopped"];
    world.creel(&["sessions", "show", "main"]).ends(0, &shown);
    let gateway = Gateway::start(&world);
    has_fields(
        &gateway.get("/api/jobs/main/digest/runs")["items"][0],
        json!({ "status": "completed", "messageId": 1 }),
    );
    let spent = gateway.get("/api/usage?days=365&last=2027-01-31");
    has_fields(&spent["total"]["models"][0], json!({ "name": "lab/large" }));
}

#[test]
fn a_store_is_not_upgraded_under_an_older_process() {
    let world = World::new();
    world.store().execute_batch(include_str!("../compat/store-1.sql")).unwrap();
    world.write("home/owners/older", "");
    let older = std::fs::File::open(world.path("home/owners/older")).unwrap();
    older.lock().unwrap();
    world.creel(&["resume"]).ends(1, &["an older creel is still using it"]);
    assert_eq!(world.sessions().len(), 6);
    assert_eq!(world.store().pragma_query_value(None, "user_version", |row| row.get(0)), Ok(1));
    older.unlock().unwrap();
    world.creel(&["outbox", "retry"]).ok();
    assert_eq!(world.store().pragma_query_value(None, "user_version", |row| row.get(0)), Ok(4));
}

#[test]
fn a_process_that_starts_during_an_upgrade_finds_the_newer_format() {
    for command in [&["sessions", "list"][..], &["resume"]] {
        let world = World::new();
        world.creel(&["resume"]).ok();
        let upgrade = std::fs::File::open(world.path("home/owners/migration.lock")).unwrap();
        upgrade.lock().unwrap();
        let mut starting = world.start(command);
        let id = format!(" {} ", starting.child().id());
        let locks = || std::fs::read_to_string("/proc/locks").unwrap();
        eventually(|| locks().lines().any(|lock| lock.contains("->") && lock.contains(&id)));
        world.store().pragma_update(None, "user_version", 99).unwrap();
        upgrade.unlock().unwrap();
        starting.finish().ends(1, &["format version 99"]);
    }
}

#[test]
fn audit_logs_with_and_without_start_lines_give_one_record_for_each_call() {
    let (world, first) = (World::new(), include_str!("../compat/audit-1.jsonl"));
    world.write("home/audit/2026-01-01.jsonl", first);
    world.write("home/audit/2026-01-02.jsonl", include_str!("../compat/audit-1-started.jsonl"));
    let mut expected: Vec<Value> = first.lines().map(|line| line.parse().unwrap()).collect();
    expected.push(json!({
        "v": 1, "time": 1_767_312_000_100_i64, "agentId": "main", "sessionKey": null, "plugin": "shell", "tool": "exec",
        "arguments": r#"{"command":"sleep 9"}"#, "outcome": "interrupted", "micros": 0,
    }));
    expected.push(json!({
        "v": 1, "time": 1_767_312_000_201_i64, "agentId": "main", "sessionKey": null, "plugin": "files", "tool": "read",
        "arguments": r#"{"path":"a"}"#, "outcome": "ok", "micros": 388, "read": ["/ws/a"],
    }));
    assert_eq!(world.creel(&["audit", "--json"]).json(), Value::from(expected));
}

#[test]
fn an_audit_record_keeps_its_place_in_a_transcript() {
    let (world, line) = (World::new(), include_str!("../compat/audit-1-place.jsonl"));
    world.write("home/audit/2026-01-01.jsonl", line);
    let place = json!({ "sessionId": "5f0c2a9e-7b1d-4c3a-9e58-0d6b7a1c2f34", "messageId": 2, "position": 1 });
    has_fields(&world.creel(&["audit", "--json"]).json()[0], json!({ "tool": "read", "place": place }));
}

/// A request changed `poem`, removed `removed`, moved `old-name` and made `made/file`. Then a draft changed `poem`, removed
/// `new-name` and made `added/file` and `early`, which was merged.
#[test]
fn a_draft_and_an_undo_log_of_the_first_format_are_merged_and_undone() {
    let model = Model::start(obedient);
    let world = World::with(&model).config(json!({ "undo": { "keep": "36500d" } }));
    world.run("hello").ok();
    let session = world.sessions()[0]["sessionId"].as_str().unwrap().to_string();
    let (draft, root) = (format!("home/drafts/{session}"), world.host("").trim_end_matches('/').to_string());
    let drafted = format!("{draft}/files{root}/ws");
    let put = |path: &str, text: &str| {
        world.write(path, text.replace("{root}", &root).replace("{session}", &session));
        std::fs::set_permissions(world.path(path), Permissions::from_mode(0o644)).unwrap();
    };
    let sample = |name: String| {
        std::fs::read_to_string(format!("{}/../../tests/compat/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    for name in ["log.jsonl", "content"] {
        put(&format!("{draft}/{name}"), &sample(format!("draft-1/{name}")));
        for part in ["1798698021447160128-1", "1798698021752793714-0"] {
            put(&format!("home/undo/{session}/{part}/{name}"), &sample(format!("undo-1/{part}/{name}")));
        }
    }
    for name in ["poem", "added/file"] {
        put(&format!("{drafted}/{name}"), &sample(format!("draft-1/ws/{name}")));
    }
    // A FIFO marks a removal, and git cannot hold one.
    let removal = world.path(&format!("{drafted}/new-name"));
    rustix::fs::mknodat(CWD, removal, FileType::Fifo, Mode::RUSR, 0).unwrap();
    put("ws/poem", "ONE\ntwo\nthree\nfour\nthe user's\n");
    for (path, text) in [("ws/new-name", "moved\n"), ("ws/made/file", "made\n"), ("ws/early", "early\n")] {
        put(path, text);
    }
    std::fs::set_permissions(world.path("ws/made"), Permissions::from_mode(0o755)).unwrap();

    let listed = world.creel(&["changes", "--json"]).json();
    let expected = [("added/file", "added"), ("new-name", "deleted"), ("poem", "modified")];
    assert_eq!(listed.as_array().unwrap().len(), expected.len(), "{listed}");
    for (position, (path, change)) in expected.into_iter().enumerate() {
        has_fields(&listed[position], json!({ "path": path, "change": change }));
    }
    // A removed file is known only by its inode and time, which no sample can share.
    world.creel(&["merge"]).ends(1, &["1 conflict", "new-name: somebody else has changed it"]);
    world.creel(&["merge", "main", "poem", "added"]).ok();
    assert_eq!(world.read("ws/poem").unwrap(), "ONE\ntwo\nTHREE\nfour\nthe user's\n");
    assert_eq!(world.read("ws/added/file").unwrap(), "added\n");
    world.creel(&["discard"]).ok();

    world.creel(&["undo", "--requests", "3"]).ends(0, &["Undid 3 requests"]);
    let restored = ["poem", "removed", "old-name"].map(|name| world.read(&format!("ws/{name}")).unwrap());
    assert_eq!(restored, ["one\ntwo\nthree\nfour\nthe user's\n", "removed\n", "moved\n"]);
    assert_eq!(world.path("ws").read_dir().unwrap().count(), restored.len());
}

/// The store was killed while the child `slow`, which may only read `docs`, waited on its model.
fn opens_whole_and_goes_on(dump: &str) {
    let model = Model::start(|seen| match seen.task() {
        "stall" if !seen.after_tool() => call("read", json!({ "path": "private" })),
        _ => obedient(seen),
    });
    let kept = json!({ "pruneAfter": "36500d", "maxAge": "36500d" });
    let world = World::with(&model).config(json!({ "session": { "maintenance": kept } }));
    world.store().execute_batch(&dump.replace("{root}/", &world.host(""))).unwrap();

    assert_eq!(world.sessions().len(), 6);
    assert_eq!(world.transcript("agent:main:old"), ["龙虾 is a lobster", "noted"]);
    world.creel(&["sessions", "search", "龙虾"]).ends(0, &["agent:main:old"]);
    let main = world.creel(&["sessions", "export", "main"]).json();
    has_fields(&main["subagentResults"][0], json!({ "label": "quick", "status": "completed", "result": "noted" }));
    holds(&main["messages"].to_string(), &["the note's text"]);
    world.creel(&["cron", "list"]).ends(0, &["digest", "0 9 * * 1-5 (Europe/Paris)", "reminder", "every 2h"]);
    world.creel(&["outbox", "list"]).ends(0, &["not sent yet"]);
    world.creel(&["pairing", "list"]).ends(0, &["telegram", "2002"]);
    // The first command that may write upgrades the store.
    world.creel(&["outbox", "retry"]).ok();
    let awaited = || world.store().query_row("SELECT sum(awaited_runs) FROM sessions", (), |row| row.get::<_, i64>(0));
    assert_eq!(awaited(), Ok(2));

    let resumed = world.creel(&["resume"]).ok();
    holds(&resumed, &["status: completed", "[layer: spawn \"slow\"]"]);
    assert_eq!((world.status("later").as_str(), awaited()), ("completed", Ok(0)));
}
