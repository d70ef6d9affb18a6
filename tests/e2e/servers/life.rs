//! When a local server starts and stops, and whose its effects are.

use super::*;
use crate::programs::{Session, processes_with};

/// Differs for each start of the server.
fn life(session: &mut Session) -> String {
    let answer = session.call("plain_life", json!({}));
    assert!(!answer.is_error, "{answer:?}");
    answer.text
}

#[test]
fn it_starts_at_its_first_call_and_stops_when_idle() {
    let world = World::new().plain_server(&["--idle-seconds", "2"]);
    let is_running = || !processes_with(&world.host("code/server.py")).is_empty();
    let mut session = world.session(&[]);
    assert!(!is_running());
    let first = life(&mut session);
    assert!(life(&mut session) == first && is_running());
    eventually(|| !is_running());
    assert_ne!(life(&mut session), first);
    session.end();
    assert!(!is_running());
    assert_eq!(world.starts(), 2);
}

#[test]
fn it_is_replaced_as_soon_as_its_grants_change() {
    let world = World::new().plain_server(&["--read", "."]);
    world.write("ws/plans", "text");
    let mut session = world.session(&[]);
    let first = life(&mut session);
    let world = world.defaults(json!({ "subagents": { "maxChildrenPerAgent": 3 } }));
    assert_eq!(life(&mut session), first);
    session.call("plain_read", json!({ "path": "plans" })).ok();
    let world = world.defaults(json!({ "grants": { "hide": ["plans"] } }));
    session.call("plain_read", json!({ "path": "plans" })).fails(&["it is hidden"]);
    world.creel(&["plugin", "remove", "plain"]).ok();
    eventually(|| processes_with(&world.host("code/server.py")).is_empty());
}

#[test]
fn a_warm_servers_writes_are_audited_and_undone_with_the_request_that_made_them() {
    let model = Model::start(obedient);
    let world = World::with(&model).plain_server(&["--write", "."]);
    let mut chat = world.start(&["chat"]);
    for name in ["first", "second"] {
        chat.send(&json!([["plain_write", { "path": name, "text": name }]]).to_string());
    }
    chat.finish().ok();
    assert_eq!(world.starts(), 1);
    let written: Vec<Value> = world.records_of("plain_write").iter().map(|record| record["written"].clone()).collect();
    assert_eq!(written, [json!([world.host("ws/first")]), json!([world.host("ws/second")])]);
    world.creel(&["undo"]).ok();
    assert_eq!((world.read("ws/first").as_deref(), world.read("ws/second")), (Some("first"), None));
}

#[test]
fn a_warm_server_sees_a_file_that_has_just_been_written() {
    let world = World::new().plain_server(&["--read", "."]);
    let mut session = world.session(&[]);
    for name in (0..10).map(|number| format!("file{number}")) {
        session.call("plain_read", json!({ "path": name })).fails(&["No such file"]);
        world.write(&format!("ws/{name}"), "text");
        assert_eq!(session.call("plain_read", json!({ "path": name })).text, "text");
    }
}

#[test]
fn its_writes_in_a_draft_wait_for_the_merge() {
    let model = Model::start(obedient);
    let world = World::with(&model).plain_server(&["--write", "."]);
    let ran =
        world.creel(&["run", "--draft", &json!([["plain_write", { "path": "new", "text": "text" }]]).to_string()]);
    assert!(!ran.err.contains("still running"), "{ran:?}");
    assert_eq!(world.read("ws/new"), None);
    world.creel(&["merge"]).ok();
    assert_eq!(world.read("ws/new").as_deref(), Some("text"));
}

#[test]
fn a_cancelled_call_is_cancelled_at_the_server_which_stays_up() {
    let world = World::new().plain_server(&["--write", "."]);
    let mut session = world.session(&[]);
    let first = life(&mut session);
    session.begin("plain_wait", json!({}));
    // The empty file appears an instant before its making is recorded.
    eventually(|| world.read("ws/waiting").is_some_and(|text| text == "up"));
    session.creel.send(r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":3}}"#);
    eventually(|| world.read("ws/cancelled").is_some());
    assert_eq!(life(&mut session), first.replace("0 cancelled", "1 cancelled"));
    let record = &world.records_of("plain_wait")[0];
    assert_eq!((&record["outcome"], &record["written"]), (&json!("interrupted"), &json!([world.host("ws/waiting")])));
}

#[test]
fn progress_is_shown_as_text_and_a_stop_ends_the_server() {
    let model = Model::start(obedient);
    let world = World::with(&model).plain_server(&["--write", "."]);
    let gateway = Gateway::start(&world);
    let events = gateway::collect(gateway.open("/api/events", &[], ""));
    events.wait(|heard| heard.contains("event: open"));
    gateway.send("main", &json!([["plain_wait", {}]]).to_string());
    events.wait(|heard| heard.contains(r"1/2 half\\u{1b}[2J"));
    gateway.post("/api/sessions/main/stop", json!({})).json(200);
    eventually(|| processes_with(&world.host("code/server.py")).is_empty());
}
