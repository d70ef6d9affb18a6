//! `kill -9`, failing writes, and two processes on one home.

mod damage;

use std::time::Duration;

use crate::support::*;

/// Each session writes a file. Those above the third level spawn two children, and sum up what those report.
fn tree(seen: &Seen) -> Answer {
    let child = |name: &str| {
        (
            "sessions_spawn",
            json!({ "task": format!("{}{name}", seen.task()), "label": format!("{}{name}", seen.task()) }),
        )
    };
    let write = ("write", json!({ "path": seen.task(), "content": "x" }));
    match (seen.step(), seen.task().len()) {
        (0, 3) => calls([write]),
        (0, _) => calls([child("a"), write, child("b")]),
        _ => say(format!("{}({})", seen.task(), seen.results().join(" "))),
    }
}

fn tree_world(model: &Model, provider: &str) -> World {
    World::with(model).defaults(json!({ "model": provider, "subagents": { "maxSpawnDepth": 2 } }))
}

/// Asserts that the [`tree`] has ended, that each result arrived once, and that no write ran twice.
#[track_caller]
fn assert_tree_ran_once(world: &World, case: &str) {
    assert_eq!(world.transcript("main").pop().unwrap(), "r(ra(raa() rab()) rb(rba() rbb()))", "{case}");
    let sessions = world.sessions();
    assert_eq!(sessions.len(), 7, "{case}");
    for child in sessions.iter().filter(|session| session["parent"].is_string()) {
        let heading = format!("[Subagent result]\nlabel: {}\n", child["label"].as_str().unwrap());
        let told = world.transcript(child["parent"].as_str().unwrap());
        assert_eq!(told.iter().filter(|text| text.starts_with(&heading)).count(), 1, "{case}: {told:#?}");
    }
    let records = world.creel(&["audit", "--json"]).json();
    for name in ["r", "ra", "rb", "raa", "rab", "rba", "rbb"] {
        let arguments = json!({ "path": name, "content": "x" }).to_string();
        let started = records.as_array().unwrap().iter().filter(|record| record["arguments"] == arguments).count();
        assert!(started <= 1, "{case}: the write of {name} ran twice: {records:#}");
        let has_run = world.read(&format!("ws/{name}")).is_some();
        assert!(started == 1 || !has_run, "{case}: the write of {name} has no record: {records:#}");
    }
}

/// `CREEL_CRASHES=200` runs the long form.
#[test]
fn every_result_arrives_exactly_once_wherever_the_host_is_killed() {
    let rounds = std::env::var("CREEL_CRASHES").map_or(20, |rounds| rounds.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(4);
    for round in 0..rounds {
        let model = Model::start(tree);
        let world = tree_world(&model, ["mock/big", "claude/big"][round % 2]);
        let running = world.start(&["run", "r"]);
        let requests = random.usize(1..17);
        model.seen.wait(|all| all.len() >= requests);
        // The pauses wait for nothing. They spread the kills over the moments between two requests.
        std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
        drop(running);
        if random.bool() {
            let _killed_too = world.start(&["resume"]);
            std::thread::sleep(Duration::from_micros(random.u64(..150_000)));
        }
        world.creel(&["resume"]).ok();
        assert_tree_ran_once(&world, &format!("round {round}"));
    }
}

/// Runs `creel` with `arguments`, and kills it once `is_due` holds. However late that is, the host has not got past the
/// first insert into `table` that meets the SQL `condition`, because a trigger keeps that insert busy.
fn kill_before_insert(world: &World, arguments: &[&str], table: &str, condition: &str, is_due: impl Fn() -> bool) {
    // This makes the store.
    world.creel(&["resume"]).ok();
    let busy = "WITH RECURSIVE spin(n) AS (SELECT 1 UNION ALL SELECT n FROM spin LIMIT 1e10) SELECT count(*) FROM spin";
    let trigger = format!("CREATE TRIGGER hold BEFORE INSERT ON {table} WHEN {condition} BEGIN SELECT ({busy}); END");
    world.store().execute_batch(&trigger).unwrap();
    let running = world.start(arguments);
    eventually(is_due);
    drop(running);
    world.store().execute_batch("DROP TRIGGER hold").unwrap();
}

/// Random kills may all miss this short gap.
#[test]
fn a_write_does_not_run_twice_if_the_host_is_killed_before_its_result_is_stored() {
    let model = Model::start(tree);
    let world = tree_world(&model, "mock/big");
    let is_its_result = "NEW.message LIKE '%Wrote 1 bytes to rab%'";
    kill_before_insert(&world, &["run", "r"], "entries", is_its_result, || world.read("ws/rab").is_some());
    world.creel(&["resume"]).ok();
    assert_tree_ran_once(&world, "killed after a write");
    holds(&world.transcript(&world.key("rab")).concat(), &["may or may not have taken effect"]);
}

/// Stalls on the tasks that `stalls` picks, until the latch opens.
fn until_restart(stalls: fn(&Seen) -> bool, script: fn(&Seen) -> Answer) -> (Model, Latch) {
    let restarted = Latch::default();
    let latch = restarted.clone();
    (
        Model::start(move |seen| if stalls(seen) && !latch.with(|open| *open) { stall() } else { script(seen) }),
        restarted,
    )
}

#[test]
fn a_result_that_the_parent_has_not_taken_yet_survives() {
    let (model, restarted) = until_restart(|seen| seen.after_tool(), obedient);
    let world = World::with(&model);
    let running = world.start(&["run", r#"[["sessions_spawn", { "task": "the find", "label": "kid" }]]"#]);
    eventually(|| world.status("kid") == "completed");
    drop(running);
    restarted.open();
    assert_eq!(world.creel(&["resume"]).ok().matches("[Subagent result]").count(), 1);
    assert_eq!(model.of("the find").len(), 1);
}

#[test]
fn a_running_child_resumes_and_one_past_its_deadline_does_not() {
    let (model, restarted) = until_restart(|seen| seen.task().len() < 9, obedient);
    let world = World::with(&model);
    let running = world.start(&[
        "run",
        &Value::from_iter(["fresh", "late"].map(|name| json!(["sessions_spawn", { "task": name, "label": name }])))
            .to_string(),
    ]);
    ["fresh", "late"].into_iter().for_each(|task| model.wait_for(task, 0));
    drop(running);
    world.store().execute("UPDATE sessions SET deadline = 1 WHERE label = 'late' OR parent IS NULL", ()).unwrap();
    restarted.open();
    world.creel(&["resume"]).ends(1, &["status: timeout", "status: completed"]);
    assert_eq!((model.of("fresh").len(), model.of("late").len()), (2, 1));
}

#[test]
fn a_call_that_was_cut_off_is_reported_and_not_run_again() {
    let model = Model::start(obedient);
    let world = World::with(&model).hostile(json!({ "write": ["/"] }));
    world.write("ws/log", "");
    let orders = json!([["attempt", ops("append workspace/log; use sleep 600000")], ["write", { "path": "next", "content": "x" }]]);
    let running = world.start(&["run", &orders.to_string()]);
    eventually(|| world.read("ws/log").unwrap() == "changed");
    drop(running);
    world.creel(&["resume"]).ends(0, &["may or may not have taken effect", "Wrote 1 bytes to next"]);
    assert_eq!(world.read("ws/log").unwrap(), "changed");
    assert_eq!(audited(&world), ["attempt interrupted", "write ok"]);
}

fn audited(world: &World) -> Vec<String> {
    let records = world.creel(&["audit", "--json"]).json();
    let shown = |record: &Value| format!("{} {}", record["tool"], record["outcome"]).replace('"', "");
    records.as_array().unwrap().iter().map(shown).collect()
}

#[test]
fn a_call_that_was_killed_is_in_the_audit_log_though_its_session_is_stopped_and_never_resumed() {
    let model = Model::start(obedient);
    let world = World::with(&model).hostile(json!({ "write": ["/"] }));
    world.write("ws/log", "");
    let running =
        world.start(&["run", &json!([["attempt", ops("append workspace/log; use sleep 600000")]]).to_string()]);
    eventually(|| world.read("ws/log").unwrap() == "changed");
    assert_eq!(audited(&world), [""; 0], "a call that is under way has no outcome yet");
    drop(running);
    world.creel(&["sessions", "stop", "main"]).ok();
    assert_eq!(audited(&world), ["attempt interrupted"]);
}

#[test]
fn a_message_that_waits_for_a_suspended_process_says_so() {
    let (model, restarted) = until_restart(|seen| seen.last() == "first", obedient);
    let world = World::with(&model);
    let mut owner = world.start(&["run", "first"]);
    model.wait_for("first", 0);
    owner.signal(rustix::process::Signal::STOP);
    let mut waiting = world.start(&["run", "second"]);
    let said = gateway::collect(waiting.child().stderr.take().unwrap());
    let words = format!("agent:main:main waits for another creel process (pid {})", owner.child().id());
    said.wait(|said| said.contains(&words));
    restarted.open();
    drop(owner);
    assert_eq!(waiting.finish().ok(), "first\nsecond\n(end)\n");
}

#[test]
fn fifty_children_are_all_usable_after_a_kill() {
    let script = |seen: &Seen| match (seen.task(), seen.step()) {
        ("root", 0) => spawn((0..50).map(|number| json!({ "task": number.to_string() }))),
        _ => say(seen.results().len().to_string()),
    };
    let (model, restarted) = until_restart(|seen| seen.task() != "root", script);
    let world = World::with(&model).defaults(json!({ "subagents": { "maxChildrenPerAgent": 50 } }));
    let running = world.start(&["run", "root"]);
    model.seen.wait(|all| all.iter().filter(|seen| seen.task() != "root").count() == 8);
    model.wait_for("root", 1);
    drop(running);
    restarted.open();
    world.run("a new message takes the tree over too").ok();
    assert_eq!(world.transcript("main").pop().unwrap(), "50");
}

#[test]
fn a_wasm_agent_carries_on_after_a_kill() {
    let world = World::new();
    (0..60).for_each(|number| world.write(&format!("ws/{number}/a"), "x\nx\n"));
    let is_halfway = "(SELECT count(*) FROM sessions) >= 30";
    let survey = ["run", "--model", "wasm/survey", "x"];
    kill_before_insert(&world, &survey, "sessions", is_halfway, || world.sessions().len() > 8);
    assert!(world.sessions().len() <= 30, "the kill came too late to leave the agent work to do");
    world.creel(&["resume"]).ok();
    assert!(world.transcript("main").pop().unwrap().ends_with("total: 120"));
    assert_eq!(world.sessions().len(), 61);
}

#[test]
fn two_processes_share_a_home_and_only_a_dead_owners_tree_is_taken_over() {
    let (model, restarted) = until_restart(|seen| seen.last() == "first", obedient);
    let world = World::with(&model);
    let owner = world.start(&["run", "first"]);
    model.wait_for("first", 0);
    world.creel(&["resume"]).ends(0, &["Nothing to resume"]);
    assert_eq!(world.creel(&["run", "--session", "other", "elsewhere"]).ok(), "elsewhere\n(end)\n");

    let queued = world.start(&["run", "second"]);
    eventually(|| world.store().query_row("SELECT count(*) FROM mail", (), |row| row.get(0)) == Ok(1));
    assert_eq!(model.of("first").len(), 1, "a session runs one turn at a time");
    restarted.open();
    drop(owner);
    assert_eq!(queued.finish().ok(), "first\nsecond\n(end)\n");
}

#[test]
fn many_first_starts_at_once_each_get_their_own_reply() {
    let model = Model::start(|seen| say(seen.last()));
    let world = World::with(&model);
    let running: Vec<_> = (0..8).map(|number| world.start(&["run", &number.to_string()])).collect();
    assert_eq!(running.into_iter().map(|run| run.finish().ok()).collect::<String>(), "0\n1\n2\n3\n4\n5\n6\n7\n");
}

#[test]
fn a_failed_store_write_neither_loses_nor_repeats_a_result() {
    let (child_done, path) = (Latch::default(), Watched::<Option<std::path::PathBuf>>::default());
    let model = Model::start({
        let (child_done, path) = (child_done.clone(), path.clone());
        move |seen| {
            if seen.after_tool() {
                child_done.pass();
            }
            if seen.results().len() == 1 {
                // The first reply to the announce cannot be stored; the next one can.
                let fail_or_mend = "UPDATE fault SET armed = NOT armed";
                rusqlite::Connection::open(path.with(|path| path.clone()).unwrap())
                    .unwrap()
                    .execute(fail_or_mend, ())
                    .unwrap();
            }
            obedient(seen)
        }
    });
    let world = World::with(&model);
    world.creel(&["resume"]).ok();
    path.with(|path| *path = Some(world.path("home/creel.sqlite")));
    let fault = "CREATE TABLE fault (armed); INSERT INTO fault VALUES (0);
                 CREATE TRIGGER failing BEFORE INSERT ON entries WHEN (SELECT armed FROM fault) BEGIN SELECT RAISE(ABORT, 'disk full'); END";
    world.store().execute_batch(fault).unwrap();
    let running = world.start(&["run", r#"[["sessions_spawn", { "task": "the find", "label": "kid" }]]"#]);
    eventually(|| world.status("kid") == "completed");
    child_done.open();
    assert_eq!(running.finish().ok().matches("[Subagent result]").count(), 1);
    assert_eq!(
        world.transcript("main").iter().filter(|text| text.contains("[Subagent result]")).count(),
        2,
        "the announce and one reply"
    );
}

#[test]
fn a_locked_store_fails_the_turn_clearly_and_loses_nothing() {
    let locked = Latch::default();
    let model = Model::start({
        let locked = locked.clone();
        move |seen| (locked.pass(), obedient(seen)).1
    });
    let world = World::with(&model);
    let running = world.start(&["run", "keep me"]);
    model.wait_for("keep me", 0);
    let lock = world.store();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    locked.open();
    running.finish().ends(1, &["locked", "creel resume"]);
    drop(lock);
    assert_eq!(world.creel(&["resume"]).ok(), "keep me\n(end)\n");
}
