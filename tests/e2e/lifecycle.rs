//! Archiving, restoring, searching and deleting sessions.

use crate::support::*;

const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;

fn family(model: &Model) -> World {
    let world = World::with(model);
    let spawn = |label: &str, mode: &str| json!(["sessions_spawn", { "task": format!("{label} 我们在北码头见面"), "label": label, "mode": mode }]);
    world.order(
        json!([["write", { "path": "/tmp/a", "content": "x" }], spawn("done", "run"), spawn("helper", "session")]),
    );
    world
}

fn age(world: &World, column: &str, by: i64) {
    world.sql(&format!("UPDATE sessions SET {column} = {column} - {by}"));
}

/// How many sessions are current once a process that runs turns has started.
fn current(world: &World) -> usize {
    world.creel(&["resume"]).ok();
    world.creel(&["sessions", "list", "--json"]).json().as_array().unwrap().len()
}

#[test]
fn sessions_are_archived_on_time_and_stay_readable() {
    let model = Model::start(obedient);
    let world = family(&model);
    let steps = [59 * MINUTE, 2 * MINUTE, 6 * DAY, DAY];
    assert_eq!(steps.map(|by| (age(&world, "active_at", by), current(&world)).1), [3, 2, 2, 0]);
    holds(&world.transcript(&world.key("done"))[0], &["北码头"]);
    assert_eq!(world.path("home/scratch").read_dir().unwrap().count(), 0);
    world.creel(&["run", "--session", &world.key("done"), "again"]).ends(2, &["archived"]);

    let old = world.sessions().into_iter().find(|session| session["parent"].is_null()).unwrap();
    assert_eq!(world.run("afresh").ok(), "afresh\n(end)\n");
    assert!(world.transcript(old["sessionId"].as_str().unwrap()).len() > 4);
    assert_eq!([59 * DAY, 2 * DAY].map(|by| (age(&world, "created_at", by), current(&world)).1), [1, 0]);
}

#[test]
fn each_period_can_be_set() {
    let model = Model::start(obedient);
    let world = family(&model).defaults(json!({ "subagents": { "archiveAfterMinutes": 1 } }));
    age(&world, "active_at", 2 * MINUTE);
    assert_eq!(current(&world), 2);
    assert_eq!(current(&world.config(json!({ "session": { "maintenance": { "pruneAfter": "90s" } } }))), 0);
    assert_eq!(current(&family(&model).config(json!({ "session": { "maintenance": { "maxAge": "1ms" } } }))), 0);
}

#[test]
fn search_finds_words_in_any_script_until_the_session_is_deleted() {
    let model = Model::start(obedient);
    let world = family(&model);
    world.creel(&["run", "--session", "other", "Café by the PIER"]).ok();
    let finds = |query: &str| {
        !world.creel(&["sessions", "search", "--json", "--", query]).json().as_array().unwrap().is_empty()
    };
    assert_eq!(
        ["码头", "北", "helper 见面", "pier cafe", "码见", "pier 码头", "\" OR * -x"].map(finds),
        [true, true, true, true, false, false, false]
    );
    world.creel(&["sessions", "archive", "main"]).ok();
    assert!(finds("码头"));
    world.creel(&["sessions", "delete", "main"]).ends(0, &["Deleted 3"]);
    assert_eq!((finds("码头"), finds("pier"), world.sessions().len()), (false, true, 1));
}

#[test]
fn a_session_with_work_is_not_archived_and_deleting_a_child_tells_its_parent() {
    let model = Model::start(|seen| if seen.task() == "slow" { stall() } else { obedient(seen) });
    let world = World::with(&model);
    let running = world.start(&["run", r#"[["sessions_spawn", { "task": "slow", "label": "kid" }]]"#]);
    model.wait_for("slow", 0);
    age(&world, "created_at", 100 * DAY);
    world.creel(&["sessions", "archive", "main"]).ends(1, &["creel sessions stop"]);
    world.creel(&["sessions", "delete", &world.key("kid")]).ok();
    running.finish().ends(0, &["status: cancelled"]);
}

#[test]
fn a_restored_session_goes_on_with_its_history_and_its_age_counts_afresh() {
    let model = Model::start(obedient);
    let world = family(&model);
    let id = world.creel(&["sessions", "export", "main"]).json()["sessionId"].as_str().unwrap().to_string();
    world.creel(&["sessions", "restore", "main"]).ends(2, &["is not archived"]);
    world.creel(&["sessions", "archive", &world.key("done")]).ok();
    ["created_at", "active_at", "archived_at"].into_iter().for_each(|column| age(&world, column, 100 * DAY));
    assert_eq!(current(&world), 0);
    let restore = format!("creel sessions restore {id}");
    world.creel(&["run", "--session", &id, "go on"]).ends(2, &[&restore]);
    world.creel(&["sessions", "restore", &world.key("helper")]).ends(1, &[&restore]);
    world.run("a newer one").ok();
    world.creel(&["sessions", "restore", &id]).ends(1, &["has a newer session", &restore]);
    world.creel(&["sessions", "archive", "main"]).ok();

    world.creel(&["sessions", "restore", &id]).ends(0, &["Restored 2 sessions"]);
    assert_eq!(current(&world), 2);
    world.creel(&["run", "--session", &id, "go on"]).ok();
    holds(model.all().last().unwrap().task(), &["sessions_spawn"]);
    world.creel(&["run", "--session", &world.key("helper"), "you too"]).ok();
}
