//! One damaged row fails the session that needs it, and no other.

use super::until_restart;
use crate::support::*;

const OF_MAIN: &str = "session = (SELECT id FROM sessions WHERE key = 'agent:main:main')";
const OF_KID: &str = "session = (SELECT id FROM sessions WHERE label = 'kid')";

#[test]
fn a_session_with_a_damaged_entry_fails_and_says_why_while_the_gateway_goes_on() {
    let model = Model::start(obedient);
    let world = World::with(&model);
    world.run("a lobster").ok();
    world.store().execute("UPDATE entries SET message = '{\"torn' WHERE id = 2", ()).unwrap();
    let gateway = Gateway::start(&world);
    let failed = gateway.get(&gateway.send("main", "again"));
    assert_eq!(failed["status"], "failed");
    holds(failed["error"].as_str().unwrap(), &["damaged", "`message` of row 2", "creel sessions archive"]);
    assert_eq!(gateway.get(&gateway.send("other", "hi"))["status"], "completed");
    gateway.get("/readyz");
    assert_eq!(gateway.all("/api/sessions/main/messages", "role").len(), 3);
    world.creel(&["sessions", "show", "main"]).ends(0, &["a lobster", "damaged", "{\"torn", "again"]);
    world.creel(&["sessions", "search", "lobster"]).ends(0, &["agent:main:main"]);
    world.creel(&["sessions", "archive", "main"]).ok();
    assert_eq!(gateway.get(&gateway.send("main", "afresh"))["status"], "completed");
}

#[test]
fn whichever_row_of_a_tree_at_work_is_damaged_its_work_ends_and_the_cause_is_told() {
    let damages = [
        format!("turns SET stack = 'x' WHERE {OF_KID}"),
        format!("entries SET message = 'x' WHERE {OF_KID}"),
        format!("notes SET value = 'x' WHERE name = 'spec' AND {OF_KID}"),
        format!("runs SET data = 'x' WHERE {OF_KID}"),
        format!("runs SET requester = 'x' WHERE {OF_KID}"),
        format!("entries SET message = 'x' WHERE {OF_MAIN}"),
        "mail SET stack = 'x'".into(),
        "mail SET message = 'x'".into(),
        "sessions SET key = 'x' WHERE label = 'kid'".into(),
        "sessions SET status = 'x', outcome = 'x', input = -1 WHERE label = 'kid'".into(),
    ];
    for damage in damages {
        let (model, restarted) = until_restart(|seen| seen.task() == "slow", obedient);
        let world = World::with(&model);
        let kid = json!(["sessions_spawn", { "task": "slow", "label": "kid" }]);
        let next = json!(["sessions_spawn", { "task": "next", "after": ["kid"] }]);
        let running = world.start(&["run", &json!([kid, next]).to_string()]);
        model.wait_for("slow", 0);
        eventually(|| world.status("agent:main:main") == "waiting");
        drop(running);
        restarted.open();
        assert!(world.store().execute(&format!("UPDATE {damage}"), ()).unwrap() > 0, "{damage}");

        assert_eq!(world.sessions().len(), 3, "{damage}");
        let resumed = world.creel(&["resume"]);
        assert!(
            format!("{resumed:?}").contains("damaged") && !resumed.err.contains("is kept"),
            "{damage}: {resumed:#?}"
        );
        let is_live = |session: &Value| ["queued", "running", "waiting"].contains(&session["status"].as_str().unwrap());
        assert!(!world.sessions().iter().any(is_live), "{damage}");
        world.creel(&["sessions", "export", "main"]).ok();
        world.creel(&["sessions", "delete", "main"]).ends(0, &["Deleted 3"]);
    }
}

#[test]
fn a_damaged_claim_binds_only_its_own_tree_and_a_damaged_turn_can_be_stopped() {
    let model = Model::start(|seen| if seen.task() == "slow" { stall() } else { obedient(seen) });
    let world = World::with(&model);
    let running = world.start(&["run", r#"[["sessions_spawn", { "task": "slow", "label": "kid", "claims": ["a"] }]]"#]);
    model.wait_for("slow", 0);
    world
        .store()
        .execute_batch(&format!("UPDATE claims SET claim = 'x'; UPDATE turns SET stack = 'x' WHERE {OF_KID}"))
        .unwrap();
    let write = json!([["write", { "path": "b", "content": "x" }]]).to_string();
    world.run(&write).ends(0, &["claimed by"]);
    world.creel(&["run", "--session", "other", &write]).ends(0, &["Wrote"]);
    world.creel(&["sessions", "stop", "main"]).ok();
    running.finish().ends(1, &["cancelled"]);
}

#[test]
fn a_damaged_job_is_listed_with_its_cause_and_the_others_run() {
    let model = Model::start(obedient);
    let world = World::with(&model);
    for name in ["bad", "good"] {
        world.creel(&["cron", "add", name, "--every", "1s", name]).ok();
    }
    world.store().execute("UPDATE jobs SET spec = 'x' WHERE name = 'bad'", ()).unwrap();
    let _gateway = Gateway::start(&world);
    model.wait_for("good", 0);
    world.creel(&["cron", "list"]).ends(0, &["bad", "damaged: `spec`", "good"]);
    world.creel(&["cron", "remove", "bad"]).ok();
    assert_eq!(world.creel(&["cron", "list", "--json"]).json().as_array().unwrap().len(), 1);
}

#[test]
fn a_damaged_message_in_the_outbox_holds_no_other_up() {
    let model = Model::start(|_| say("the news"));
    let telegram = crate::services::Service::start(crate::services::Kind::Telegram);
    let world = World::with(&model).config(telegram.config(json!({})));
    world.creel(&["cron", "add", "news", "--every", "1h", "--channel", "telegram", "x"]).ok();
    for _ in 0..2 {
        world.creel(&["cron", "run", "news"]).ok();
    }
    world.store().execute("UPDATE outbox SET chat = 'x' WHERE id = 1", ()).unwrap();
    world.creel(&["outbox", "list"]).ends(0, &["the news", "damaged"]);
    let _gateway = Gateway::start(&world);
    assert_eq!(telegram.wait_for(1), ["1: the news"]);
}
