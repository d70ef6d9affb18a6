//! What is revoked is gone from the next tool call.

use creel_runtime::{Options, Runtime};

use crate::support::*;

/// A model that pauses a turn, so that the test can edit the config in the middle of it.
struct Paused {
    model: Model,
    resume: Latch,
}

impl Paused {
    /// For the task `work`, it writes `1` in `/out`, pauses, and then makes the call `then`.
    fn before(then: (&'static str, Value)) -> Self {
        let resume = Latch::default();
        let resumed = resume.clone();
        let model = Model::start(move |seen| match (seen.task(), seen.step()) {
            ("work", 0) => call("write", json!({ "path": "/out/1", "content": "x" })),
            ("work", 1) => {
                resumed.pass();
                call(then.0, then.1.clone())
            }
            _ => obedient(seen),
        });
        Self { model, resume }
    }

    fn world(&self) -> World {
        let world = World::with(&self.model);
        world.write("out/0", "");
        world.agents(
            json!([{ "id": "main", "grants": { "fs": [{ "host": "../out", "guest": "/out", "access": "write" }] } }]),
        )
    }

    /// Makes `edit` during the pause, and returns the result of the call after it.
    fn result_after(&self, edit: impl FnOnce()) -> String {
        self.model.wait_for("work", 1);
        edit();
        self.resume.open();
        self.model.wait_for("work", 2);
        self.model.of("work")[2].last().into()
    }
}

fn second_write() -> (&'static str, Value) {
    ("write", json!({ "path": "/out/2", "content": "x" }))
}

#[test]
fn a_running_child_loses_a_revoked_folder_in_run_in_chat_and_in_a_gateway() {
    let spawn = json!([["sessions_spawn", { "task": "work" }]]).to_string();
    for way in ["run", "chat", "serve"] {
        let paused = Paused::before(second_write());
        let world = paused.world();
        let gateway = (way == "serve").then(|| Gateway::start(&world));
        let _run = (way == "run").then(|| world.start(&["run", &spawn]));
        let mut chat = (way == "chat").then(|| world.start(&["chat"]));
        chat.iter_mut().for_each(|chat| chat.send(&spawn));
        gateway.iter().for_each(|gateway| drop(gateway.send("main", &spawn)));
        let result = paused.result_after(|| drop(world.creel(&["revoke", "write", "out"]).ok()));
        holds(&result, &["refused: write /out/2"]);
        assert_eq!([world.read("out/1"), world.read("out/2")], [Some("x".into()), None], "{way}");
    }
}

#[test]
fn a_running_turn_loses_a_revoked_session_tool() {
    let paused = Paused::before(("sessions_spawn", json!({ "task": "more" })));
    let world = paused.world();
    let _running = world.start(&["run", "work"]);
    let result = paused.result_after(|| drop(world.creel(&["revoke", "tool", "sessions_spawn"]).ok()));
    holds(&result, &["refused: tool sessions_spawn"]);
}

#[test]
fn a_new_grant_does_not_lift_what_a_parent_withheld() {
    let paused = Paused::before(("write", json!({ "path": "/more/2", "content": "x" })));
    let world = paused.world();
    world.write("more/0", "");
    let _running =
        world.start(&["run", r#"[["sessions_spawn", { "task": "work", "grants": { "write": ["/out"] } }]]"#]);
    let mut config: Value = world.read("home/creel.json5").unwrap().parse().unwrap();
    let more = json!({ "host": "../more", "guest": "/more", "access": "write" });
    config["agents"]["list"][0]["grants"]["fs"].as_array_mut().unwrap().push(more);
    holds(&paused.result_after(|| world.write("home/creel.json5", config.to_string())), &["[layer: spawn"]);
    assert_eq!(world.read("more/2"), None);
}

#[test]
fn a_running_turn_gains_nothing_from_an_emptied_config_and_is_not_moved_to_another_workspace() {
    let moved = json!({ "agents": { "defaults": { "workspace": "../elsewhere" } } }).to_string();
    for (edited, refusal) in [("", "refused: tool read"), (&moved, "the workspace has been changed")] {
        let paused = Paused::before(("read", json!({ "path": "a" })));
        let world = paused.world().config(json!({ "tools": { "deny": ["read"] } }));
        let _running = world.start(&["run", "work"]);
        holds(&paused.result_after(|| world.write("home/creel.json5", edited)), &[refusal]);
    }
}

#[test]
fn a_revoke_holds_in_a_process_that_cannot_read_the_gateways_token() {
    let paused = Paused::before(second_write());
    let world = paused.world().config(json!({ "gateway": { "auth": { "token": "${UNSET}" } } }));
    let _running = world.start(&["run", "work"]);
    holds(&paused.result_after(|| drop(world.creel(&["revoke", "write", "out"]).ok())), &["refused: write /out/2"]);
}

#[test]
fn a_component_brain_that_is_revoked_in_mid_turn_makes_no_more_calls() {
    let world = World::new().agents(json!([{ "id": "main", "tools": { "alsoAllow": ["elder"] } }]));
    world.install(&guest("frozen_agent")).ok();
    // The turn begins, and then waits for whoever holds the lock under which its brain is compiled.
    std::fs::remove_file(world.path("home/cache")).unwrap();
    world.creel(&["run", "--session", "warm", "--model", "wasm/elder", "child"]).ok();
    let files = || world.path("home/cache").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let compiled = files().find(|path| path.extension().unwrap() == "cwasm").unwrap();
    std::fs::remove_file(&compiled).unwrap();
    let compiling = std::fs::File::create(compiled.with_extension("lock")).unwrap();
    compiling.lock().unwrap();
    let running = world.start(&["run", "--model", "wasm/elder", "go"]);
    let has_stepped = "SELECT 1 FROM budgets JOIN turns ON turns.request = budgets.id WHERE steps > 0";
    eventually(|| world.store().query_row(has_stepped, (), |_| Ok(())).is_ok());
    world.creel(&["revoke", "plugin", "elder"]).ok();
    compiling.unlock().unwrap();
    running.finish().ends(0, &["refused: go on with this turn", "elder"]);
    assert_eq!(world.sessions().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_that_outlives_its_runtime_loses_a_revoked_tool_and_a_removed_plugin() {
    let world = World::new().hostile(json!({}));
    let caller = Runtime::open(Options::default().home(world.path("home"))).unwrap().caller(None).unwrap();
    let (write, attempt) = (r#"{ "path": "a", "content": "x" }"#, ops("use files 0").to_string());
    assert!(!caller.call("write", write).await.is_error && !caller.call("attempt", &attempt).await.is_error);
    world.creel(&["revoke", "tool", "write"]).ok();
    holds(&caller.call("write", write).await.to_text(), &["refused: tool write"]);
    assert!(caller.tools().iter().all(|tool| tool.name != "write"));
    // Not even a config that cannot be used keeps a plugin alive.
    world.write("other.json5", "{}");
    world.write("home/creel.json5", "{ broken");
    assert!(!caller.call("attempt", &attempt).await.is_error);
    world.creel(&["--config", "other.json5", "plugin", "remove", "raw"]).ok();
    holds(&caller.call("attempt", &attempt).await.to_text(), &["unknown tool `attempt`"]);
}
