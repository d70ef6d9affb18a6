//! Heartbeats and cron jobs.

use crate::services::{Kind, Service};
use crate::support::*;

#[test]
fn a_heartbeat_runs_its_checklist_and_only_news_is_delivered() {
    let model = Model::start(|seen| {
        say(["HEARTBEAT_OK", "**HEARTBEAT_OK** all quiet", "The disk is full"]
            .get(seen.step())
            .map_or("HEARTBEAT_OK", |said| *said))
    });
    let telegram = Service::start(Kind::Telegram);
    let world = World::with(&model)
        .config(telegram.config(json!({})))
        .defaults(json!({ "heartbeat": { "every": "1s", "target": "telegram" } }));
    world.write("ws/HEARTBEAT.md", "- check the disk");
    let _gateway = Gateway::start(&world);
    assert_eq!(telegram.wait_for(1), ["1: The disk is full"]);
    holds(&model.all()[0].system, &["- check the disk"]);
    assert!(world.transcript("agent:main:heartbeat").len() >= 6);
}

#[test]
fn a_heartbeat_rests_while_its_checklist_is_blank() {
    let model = Model::start(|_| say("done"));
    let jobs = json!([{ "name": "clock", "schedule": { "every": "1s" }, "message": "tick" }]);
    let world = World::with(&model)
        .defaults(json!({ "heartbeat": { "every": "1s" } }))
        .config(json!({ "cron": { "jobs": jobs } }));
    world.write("ws/HEARTBEAT.md", "\u{feff}# Checklist\r\n\r\n");
    let _gateway = Gateway::start(&world);
    model.wait_for("tick", 1);
    assert!(model.all().iter().all(|seen| seen.task() == "tick"));
}

#[test]
fn a_job_does_not_overlap_itself() {
    let model = Model::start(|seen| match (seen.task(), seen.step()) {
        ("slow", 0) => spawn([json!({ "task": "child" })]),
        ("child", _) => stall(),
        _ => say("done"),
    });
    let job = |name: &str, schedule: Value| json!({ "name": name, "schedule": schedule, "message": name });
    let jobs = [
        job("slow", json!({ "kind": "every", "everyMs": 1000 })),
        job("clock", json!({ "expr": "* * * * * *", "tz": "Asia/Tokyo" })),
    ];
    let world = World::with(&model).config(json!({ "cron": { "jobs": jobs } }));
    let _gateway = Gateway::start(&world);
    model.wait_for("clock", 3);
    assert_eq!(world.transcript("cron:slow").iter().filter(|text| *text == "slow").count(), 1);
    world.creel(&["cron", "run", "slow"]).ends(1, &["running already"]);
    world.creel(&["cron", "remove", "slow"]).ends(2, &["the config defines"]);
}

#[test]
fn jobs_outlast_a_restart_and_one_that_was_missed_runs_once() {
    let model = Model::start(|seen| say(format!("did {}", seen.last())));
    let once = json!([{ "name": "past", "schedule": { "at": "2020-01-01T00:00:00Z" }, "message": "past" }]);
    let world = World::with(&model).config(json!({ "cron": { "jobs": once } }));
    world.creel(&["cron", "add", "soon", "--at", "1s", "soon"]).ok();
    world.creel(&["cron", "add", "clock", "--every", "1s", "tick"]).ok();
    world.creel(&["cron", "add", "clock", "--every", "2s", "tock"]).ends(2, &["already a job"]);
    world.creel(&["cron", "add", "clock ", "--every", "2s", "tock"]).ends(2, &["outer spaces"]);
    world.creel(&["cron", "add", "x", "--cron", "61 * * * *", "x"]).ends(2, &["not a cron expression"]);
    assert_eq!(world.creel(&["cron", "run", "clock"]).ok(), "did tick\n");
    for step in [2, 4] {
        let _gateway = Gateway::start(&world);
        model.wait_for("tick", step);
    }
    assert_eq!(
        [world.transcript("cron:past"), world.transcript("cron:soon")],
        [["past", "did past"], ["soon", "did soon"]]
    );
    let listed = world.creel(&["cron", "list", "--json"]).json();
    assert_eq!(listed.as_array().unwrap().iter().map(|job| &job["name"]).collect::<Vec<_>>(), ["clock", "past"]);
}

#[test]
fn a_job_holds_no_more_authority_than_the_session_that_made_it() {
    let model = Model::start(obedient);
    let agents = json!([{ "id": "main" }, { "id": "limited", "permissions": ["read", "cron", "group:sessions"] }]);
    let world = World::with(&model)
        .agents(agents)
        .config(json!({ "tools": { "sessions": { "visibility": "all" }, "agentToAgent": { "enabled": true } } }));
    let add = |name: &str| {
        let write = json!([["write", { "path": name, "content": "x" }]]).to_string();
        json!([["cron", { "action": "add", "job": { "name": name, "schedule": { "every": "1h" }, "message": write } }]])
    };
    let through_main = |order: Value| {
        let send = json!([["sessions_send", { "sessionKey": "agent:main:main", "message": order.to_string() }]]);
        world.creel(&["run", "--agent", "limited", &send.to_string()]).ok()
    };
    world.order(add("own"));
    through_main(add("lent"));
    holds(&world.creel(&["cron", "run", "lent"]).ok(), &["refused: tool write [layer: agent limited]"]);
    through_main(json!([["cron", { "action": "run", "jobId": "own" }]]));
    holds(&world.transcript("cron:own").concat(), &["[layer: agent limited]"]);
    assert_eq!((world.read("ws/own"), world.read("ws/lent")), (None, None));
    world.creel(&["cron", "run", "own"]).ok();
    assert_eq!(world.read("ws/own").unwrap(), "x");

    world.creel(&["cron", "add", "operators", "--every", "1h", "x"]).ok();
    world.call("cron", json!({ "action": "remove", "jobId": "operators" })).ends(1, &["yours are lent, own"]);
    world.call_as(&["--as-subagent"], "cron", json!({ "action": "list" })).ends(1, &["subagent rules"]);
}

#[test]
fn with_cron_switched_off_no_job_runs_or_is_added() {
    let model = Model::start(|_| say("HEARTBEAT_OK"));
    let cron =
        json!({ "enabled": false, "jobs": [{ "name": "clock", "schedule": { "every": "1s" }, "message": "tick" }] });
    let world = World::with(&model)
        .config(json!({ "cron": cron }))
        .defaults(json!({ "heartbeat": { "every": "1s", "prompt": "beat" } }));
    let _gateway = Gateway::start(&world);
    model.wait_for("beat", 1);
    assert!(model.of("tick").is_empty());
    world.creel(&["cron", "add", "x", "--every", "1h", "x"]).ends(2, &["cron.enabled"]);
    world.creel(&["cron", "run", "clock"]).ends(2, &["cron.enabled"]);
}

#[test]
fn a_session_cannot_outrun_its_budget_through_a_job() {
    let model = Model::start(obedient);
    let world = World::with(&model);
    let add =
        |schedule: Value| json!({ "action": "add", "job": { "name": "j", "schedule": schedule, "message": "work" } });
    for schedule in [json!({ "every": "59s" }), json!({ "expr": "* * 9 * * *" })] {
        world.call("cron", add(schedule)).ends(1, &["a minute apart"]);
    }
    let from_a_job = json!([["cron", add(json!({ "at": "1s" }))]]).to_string();
    world.creel(&["run", "--session", "cron:other", &from_a_job]).ends(0, &["a minute apart"]);
    world.call("cron", add(json!({ "every": "1m" }))).ok();
    let world = world.defaults(json!({ "budget": { "modelCalls": 1 } }));
    world.run(&json!([["cron", { "action": "run", "jobId": "j" }]]).to_string()).ends(1, &["is spent"]);
    world.creel(&["resume"]);
    assert!(model.of("work").is_empty() && world.transcript("cron:j") == ["work"]);
}

#[test]
fn a_job_of_the_config_takes_neither_the_place_nor_the_history_of_its_namesake() {
    let model = Model::start(|seen| say(seen.texts("user").join("+")));
    let world = World::with(&model);
    world.creel(&["cron", "add", "j", "--every", "1h", "old"]).ok();
    world.creel(&["cron", "run", "j"]).ok();
    let world =
        world.config(json!({ "cron": { "jobs": [{ "name": "j", "schedule": { "every": "1h" }, "message": "new" }] } }));
    assert_eq!(world.creel(&["cron", "run", "j"]).ok(), "new\n");
    world.creel(&["cron", "list"]).ends(0, &["j-", "operator"]);
}

#[test]
fn a_key_in_a_jobs_message_is_masked_in_the_list() {
    let provider = json!({ "baseUrl": "http://127.0.0.1:1/v1", "apiKey": "${LAB_KEY}" });
    let job = json!({ "name": "x", "schedule": { "every": "1h" }, "message": "use ${LAB_KEY}" });
    let config = json!({ "models": { "providers": { "lab": provider } }, "cron": { "jobs": [job] } });
    let mut world = World::new().config(config);
    world.env.push(("LAB_KEY", "key-of-the-lab".into()));
    let listed = world.creel(&["cron", "list", "--json"]).ok();
    assert!(listed.contains("use ") && !listed.contains("key-of-the-lab"), "{listed}");
}
