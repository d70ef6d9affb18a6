//! How programs meet sessions: what a model is told, what ends a program, and what is recorded of it.

mod progress;

use super::*;
use crate::support::gateway::collect;

/// A program that stays in the background. It shows in `/proc` under a name of its own.
struct Sleeper(String);

impl Sleeper {
    fn new() -> Self {
        Self(unique_word())
    }

    fn call(&self) -> Value {
        self.call_after("true")
    }

    /// It runs `script` first.
    fn call_after(&self, script: &str) -> Value {
        json!(["exec", { "command": format!("{script} && exec -a {} sleep 600", self.0), "background": true }])
    }

    fn is_running(&self) -> bool {
        processes_with(&self.0).iter().any(|(_, line)| line.starts_with(&self.0))
    }

    #[track_caller]
    fn start_in(gateway: &Gateway, session: &str) -> Self {
        let sleeper = Self::new();
        order(gateway, session, json!([sleeper.call()]));
        eventually(|| sleeper.is_running());
        sleeper
    }
}

/// Has an [`obedient`] model make these calls, and returns the request once it has settled.
#[track_caller]
fn order(gateway: &Gateway, session: &str, calls: Value) -> Value {
    gateway.get(&gateway.send(session, &calls.to_string()))
}

fn spawn_of(label: &str, call: Value) -> Value {
    json!(["sessions_spawn", { "label": label, "task": json!([call]).to_string() }])
}

pub(super) fn audit(world: &World) -> Vec<Value> {
    world.creel(&["audit", "--json"]).json().as_array().unwrap().clone()
}

/// Why each of them ended, by the audit log.
#[track_caller]
fn causes<const N: usize>(world: &World, sleepers: [&Sleeper; N]) -> [String; N] {
    let records = audit(world);
    sleepers.map(|sleeper| {
        let is_its_end = |record: &&Value| {
            record["tool"] == "background program" && record["programs"].to_string().contains(&sleeper.0)
        };
        let record = records.iter().find(is_its_end).unwrap_or_else(|| panic!("no end is recorded: {records:#?}"));
        assert_eq!(record["outcome"], "interrupted");
        let ending: Value = record["arguments"].as_str().unwrap().parse().unwrap();
        let cause = ending["stopped"].as_str().unwrap().trim_start_matches("the program was stopped");
        cause.trim_start_matches([',', ' ']).into()
    })
}

fn scratch_folders(world: &World) -> usize {
    world.path("home/scratch").read_dir().unwrap().count()
}

#[test]
fn a_model_is_told_of_programs_only_where_they_are_granted() {
    let model = Model::start(obedient);
    let granted = json!({ "id": "builder", "grants": { "programs": ["rg", "git"] } });
    let world = World::with(&model).agents(json!([{ "id": "main" }, granted]));
    world.run("plain").ok();
    world.creel(&["run", "--agent", "builder", "granted"]).ok();
    let told = ["plain", "granted"].map(|task| {
        let seen = &model.of(task)[0];
        let line = seen.system.lines().find(|line| line.contains("programs")).map(String::from);
        (line, seen.tools.contains(&"process".into()), seen.body["tools"].to_string().contains(r#""background":"#))
    });
    let line = "exec can start these programs: git, rg. The whole of a long output is kept in /run/creel/output.";
    assert_eq!(told, [(None, false, false), (Some(line.into()), true, true)]);
}

#[test]
fn a_stop_from_any_process_ends_the_programs_of_an_idle_tree_and_a_shutdown_ends_the_rest() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["bash"]);
    let mut gateway = Gateway::start(&world);
    let [roots, childs] = [Sleeper::new(), Sleeper::new()];
    order(&gateway, "main", json!([roots.call(), spawn_of("kid", childs.call())]));
    let others = Sleeper::start_in(&gateway, "other");
    eventually(|| roots.is_running() && childs.is_running());

    gateway.post("/api/sessions/main/stop", json!({})).json(200);
    assert_eq!([&roots, &childs, &others].map(Sleeper::is_running), [false, false, true]);

    let later = Sleeper::start_in(&gateway, "main");
    world.creel(&["sessions", "stop", "other"]).ok();
    eventually(|| !others.is_running());
    order(&gateway, "main", json!("anything"));
    assert!(later.is_running());

    gateway.process.signal(rustix::process::Signal::TERM);
    assert!(gateway.process.child().wait().unwrap().success() && !later.is_running());
    let stopped = "with its session";
    assert_eq!(
        causes(&world, [&roots, &childs, &others, &later]),
        [stopped, stopped, stopped, "because creel was shut down"]
    );
}

#[test]
fn a_kill_and_a_timeout_are_answered_only_once_the_programs_are_gone() {
    let childs = Sleeper::new();
    let same = Sleeper(childs.0.clone());
    let model = Model::start(move |seen| match seen.last() {
        "endless" => stall(),
        last if last.contains(r#""killed""#) => say(format!("running: {}", same.is_running())),
        _ => obedient(seen),
    });
    let world = World::with(&model).programs(&["bash"]);
    let gateway = Gateway::start(&world);
    let roots = Sleeper::new();
    order(&gateway, "main", json!([roots.call(), spawn_of("kid", childs.call())]));
    eventually(|| roots.is_running() && childs.is_running());

    let killed = order(&gateway, "main", json!([["subagents", { "action": "kill", "target": "kid" }]]));
    assert_eq!((&killed["reply"], roots.is_running()), (&json!("running: false"), true));

    let world = world.defaults(json!({ "timeoutSeconds": 1 }));
    let timed_out = gateway.get(&gateway.send("main", "endless"));
    assert_eq!((&timed_out["status"], roots.is_running()), (&json!("timeout"), false));
    assert_eq!(causes(&world, [&childs, &roots]), ["with its session", "at its session's time limit"]);
}

/// A child in a draft makes `call`, which starts `sleeper`. Its parent's `diff` must end that.
#[track_caller]
fn assert_review_ends(gateway: &Gateway, sleeper: &Sleeper, call: Value) {
    let mut spawn = spawn_of("kid", call);
    spawn[1]["workspace"] = json!("draft");
    order(gateway, "main", json!([spawn]));
    eventually(|| sleeper.is_running());
    order(gateway, "main", json!([["subagents", { "action": "diff", "target": "kid" }]]));
    assert!(!sleeper.is_running());
}

#[test]
fn a_finished_childs_programs_end_before_its_draft_is_reviewed() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["bash"]);
    let (gateway, sleeper) = (Gateway::start(&world), Sleeper::new());
    assert_review_ends(&gateway, &sleeper, sleeper.call_after("touch a"));
}

#[test]
fn programs_that_a_drafts_message_has_started_elsewhere_end_before_it_is_reviewed() {
    let model = Model::start(obedient);
    let subagents = json!({ "tools": { "alsoAllow": ["sessions_send"] } });
    let tools = json!({ "sessions": { "visibility": "all" }, "subagents": subagents });
    let config = json!({ "tools": tools, "session": { "agentToAgent": { "maxPingPongTurns": 0 } } });
    let world =
        World::with(&model).programs(&["bash"]).config(config).defaults(json!({ "subagents": { "maxSpawnDepth": 2 } }));
    let (gateway, sleeper) = (Gateway::start(&world), Sleeper::new());
    order(&gateway, "main", json!([["sessions_spawn", { "label": "other", "task": "hello", "mode": "session" }]]));
    let message = json!([sleeper.call_after("touch a")]).to_string();
    assert_review_ends(&gateway, &sleeper, json!(["sessions_send", { "label": "other", "message": message }]));
}

#[test]
fn a_program_ends_when_a_hidden_name_becomes_a_link_and_the_next_is_refused_its_target() {
    let world = World::new().programs(&["*"]).defaults(json!({ "grants": { "hide": [".env"] } }));
    world.write("ws/a/live", "");
    let mut session = world.session(&[]);
    session.begin("exec", json!({ "command": "cat a/live; touch up; sleep 20" }));
    eventually(|| world.path("ws/up").exists());
    std::os::unix::fs::symlink("a/live", world.path("ws/.env")).unwrap();
    session.outcome().fails(&["authority was narrowed"]);
    session.exec("cat a/live").fails(&["it is hidden"]);
}

#[test]
fn a_revocation_ends_a_program_that_nobody_calls_on_and_a_grant_does_not() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["bash"]);
    let gateway = Gateway::start(&world);
    let sleeper = Sleeper::start_in(&gateway, "main");
    world.creel(&["grant", "net", "https://a.test"]).ok();
    // Each program is asked whether it may go on before a request is answered.
    order(&gateway, "main", json!("anything"));
    assert!(sleeper.is_running());
    world.creel(&["revoke", "net", "https://a.test"]).ok();
    eventually(|| audit(&world).len() == 2);
    assert!(!sleeper.is_running());
    assert_eq!(causes(&world, [&sleeper]), ["because its session's authority was narrowed"]);
}

#[test]
fn archiving_or_deleting_in_another_process_ends_programs_and_leaves_none_of_their_files() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["bash"]);
    let gateway = Gateway::start(&world);
    let [archived, deleted] = ["archived", "deleted"].map(|session| {
        let sleeper = Sleeper::new();
        // It goes on making files while the other process removes them.
        let busy = "{ while sleep 0.02; do mkdir -p ~/again /tmp/again; done & }";
        order(&gateway, session, json!([sleeper.call_after(&format!("mkdir -p ~/a/b && chmod 500 ~/a && {busy}"))]));
        eventually(|| sleeper.is_running());
        sleeper
    });
    assert_eq!(scratch_folders(&world), 2);
    world.creel(&["sessions", "archive", "archived"]).ok();
    world.creel(&["sessions", "delete", "deleted"]).ok();
    eventually(|| !archived.is_running() && !deleted.is_running() && scratch_folders(&world) == 0);
    eventually(|| audit(&world).len() == 4);
    assert_eq!(causes(&world, [&archived]), ["because its session was archived"]);
    let is_its_end =
        |record: &&Value| record["sessionKey"] == "agent:main:deleted" && record["outcome"] == "interrupted";
    assert_eq!(audit(&world).iter().find(is_its_end).unwrap()["arguments"], "(deleted)");
    assert_eq!(scratch_folders(&world), 0);
}

#[test]
fn in_a_chat_ctrl_c_new_and_leaving_each_end_programs_before_they_are_answered() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["bash"]);
    let mut chat = world.start(&["chat"]);
    let screen = collect(chat.child().stdout.take().unwrap());
    let mut replies = 0;
    let mut start = |chat: &mut Running| {
        let sleeper = Sleeper::new();
        chat.send(&json!([sleeper.call_after("touch ~/a /tmp/a")]).to_string());
        replies += 1;
        screen.wait(|screen| screen.matches("(end)").count() == replies);
        eventually(|| sleeper.is_running());
        sleeper
    };

    let interrupted = start(&mut chat);
    chat.signal(rustix::process::Signal::INT);
    screen.wait(|screen| screen.contains("Stopped"));
    assert_eq!((interrupted.is_running(), scratch_folders(&world)), (false, 1));

    let reset = start(&mut chat);
    chat.send("/new");
    screen.wait(|screen| screen.contains("Started a new session"));
    assert_eq!((reset.is_running(), scratch_folders(&world)), (false, 0));

    let left = start(&mut chat);
    chat.finish().ends(0, &["Ending the programs that are still running"]);
    assert_eq!(causes(&world, [&interrupted, &left]), ["with its session", "because creel was shut down"]);
}

#[test]
fn a_direct_callers_programs_end_with_it_and_the_log_has_their_commands_and_all_that_they_did() {
    let secret = json!({ "value": "${KEY}", "sendTo": "https://a.test", "header": "X-Key" });
    let mut world = World::new().programs(&["bash"]).config(json!({ "secrets": { "key": secret } }));
    world.env.push(("KEY", "a-secret-value".into()));
    let mut session = world.session(&[]);
    session.exec("true a-secret-value").ok();
    let sleeper = Sleeper::new();
    let call = sleeper.call_after("until [ -e go ]; do sleep 0.02; done; touch late ~/a");
    session.call("exec", call[1].clone()).ok();
    world.write("ws/go", "");
    eventually(|| sleeper.is_running());
    session.end();

    assert_eq!((sleeper.is_running(), scratch_folders(&world)), (false, 0));
    assert_eq!(causes(&world, [&sleeper]), ["because its caller has gone"]);
    let shown = world.creel(&["audit"]).ok();
    let (calls, end) = shown.split_once("background program").unwrap();
    assert!(calls.lines().any(|line| line.starts_with("    ran ") && line.contains("true [secret]")), "{shown}");
    holds(end, &[&format!("wrote {}", world.host("ws/late"))]);
    assert!(!format!("{:?}", world.snapshot("home/audit")).contains("a-secret-value"));
}

#[test]
fn the_log_has_the_end_of_a_long_command() {
    let world = World::new().programs(&["*"]);
    world.exec(&format!(": {}; echo the-end", "x".repeat(150_000))).ok();
    holds(&audit(&world)[0]["programs"].to_string(), &["echo the-end"]);
}
