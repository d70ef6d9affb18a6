//! A command that checks, lists, shows or explains changes nothing.

use std::path::PathBuf;

use crate::support::*;

const LOOKS: [&str; 17] = [
    "check",
    "explain",
    "explain read a",
    "explain write /tmp/a",
    "explain write /data/a",
    "audit",
    "agents list",
    "plugin list",
    "plugin inspect files",
    "cron list",
    "pairing list",
    "outbox list",
    "sessions list --archived",
    "sessions tree",
    "sessions search lobster",
    "sessions show main",
    "sessions export main",
];

fn job(name: &str, message: &str) -> Value {
    json!({ "name": name, "schedule": { "every": "1h" }, "message": message })
}

/// Every row of the store but those of the search index, and every other file of the home.
fn contents(world: &World) -> (Vec<String>, Vec<(PathBuf, String)>) {
    let store = world.store();
    let mut rows = vec![format!("{:?}", store.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)))];
    for table in ["sessions", "notes", "entries", "jobs", "outbox", "events"] {
        let mut select = store.prepare(&format!("SELECT * FROM {table}")).unwrap();
        rows.extend(select.query_map((), |row| Ok(format!("{row:?}"))).unwrap().map(Result::unwrap));
    }
    drop(store);
    let mut files = world.snapshot("home");
    files.remove(&world.path("home/creel.sqlite"));
    (rows, files.into_iter().collect())
}

#[test]
fn looking_with_any_config_changes_nothing() {
    let model = Model::start(obedient);
    let world = World::with(&model).config(json!({ "cron": { "jobs": [job("kept", "lobster")] } }));
    world.order(json!([["write", { "path": "/tmp/a", "content": "lobster" }], ["sessions_spawn", { "task": "x" }]]));
    world.creel(&["cron", "run", "kept"]).ok();
    let brief = json!({ "maintenance": { "pruneAfter": "1ms", "maxAge": "1ms" } });
    world.write("other.json5", json!({ "session": brief, "cron": { "jobs": [job("another", "x")] } }).to_string());
    let before = contents(&world);
    for look in LOOKS {
        world.creel(&[&["--config", "other.json5"], &look.split(' ').collect::<Vec<_>>()[..]].concat()).ok();
        assert_eq!(contents(&world), before, "{look}");
    }
    assert_eq!(world.creel(&["--config", "other.json5", "cron", "list", "--json"]).json()[0]["name"], "another");
}

#[test]
fn looking_makes_no_home_and_upgrades_no_store() {
    let world = World::new();
    std::fs::remove_dir_all(world.path("home")).unwrap();
    for look in LOOKS {
        let code = if look.ends_with(" main") { 2 } else { 0 };
        world.creel(&look.split(' ').collect::<Vec<_>>()).ends(code, &[]);
        assert!(!world.path("home").exists(), "{look}");
    }
    std::fs::create_dir(world.path("home")).unwrap();
    world.store().execute_batch(include_str!("../../compat/store-1.sql")).unwrap();
    let before = contents(&world);
    world.creel(&["sessions", "search", "lobster"]).ends(0, &["agent:main:old"]);
    assert_eq!(contents(&world), before);
}

#[test]
fn a_read_only_home_can_be_looked_at_after_a_clean_exit_and_after_a_kill() {
    for lost in [None, Some(""), Some("home/creel.sqlite-shm")] {
        let model = Model::start(|seen| if seen.last() == "hang" { stall() } else { obedient(seen) });
        let world = World::with(&model);
        world.order(json!([["write", { "path": "a", "content": "lobster" }]]));
        if let Some(lost) = lost {
            let killed = world.start(&["run", "--session", "cut", "hang"]);
            model.wait_for("hang", 0);
            drop(killed);
            assert_eq!(std::fs::remove_file(world.path(lost)).is_ok(), !lost.is_empty());
        }
        let chmod = |mode| Running::of(world.command("chmod").args(["-R", mode, "home"])).finish().ok();
        let creel = |line: &str| {
            // Without this capability, file modes bind root as well.
            let bound = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"];
            let start = if rustix::process::geteuid().is_root() { &bound[..] } else { &["env"] };
            let mut command = world.command(start[0]);
            Running::of(command.args(&start[1..]).arg(env!("CARGO_BIN_EXE_creel")).args(line.split(' '))).finish()
        };
        chmod("a-w");
        let (looks, change) = (LOOKS.map(creel), creel("sessions archive main"));
        chmod("u+w");
        change.ends(1, &["Permission denied"]);
        let shown = looks.map(Ran::ok);
        holds(&shown[14], &["agent:main:main", "lobster"]);
        assert_eq!(shown[12].contains("agent:main:cut"), lost.is_some());
    }
}

#[test]
fn a_command_with_another_config_leaves_a_gateways_jobs_as_they_are() {
    let model = Model::start(|seen| say(seen.last()));
    let clock = json!({ "name": "clock", "schedule": { "every": "1s" }, "message": "tick" });
    let world = World::with(&model).config(json!({ "cron": { "jobs": [clock, job("both", "ours")] } }));
    let mut other: Value = world.read("home/creel.json5").unwrap().parse().unwrap();
    let foreign = json!({ "name": "foreign", "schedule": { "at": "2020-01-01T00:00:00Z" }, "message": "foreign" });
    other["cron"]["jobs"] = json!([job("both", "theirs"), foreign]);
    world.write("other.json5", other.to_string());
    let _gateway = Gateway::start(&world);
    model.wait_for("tick", 0);
    let commands = ["list", "add x --every 1h x", "remove x", "run both", "run foreign"];
    let printed = commands.map(|command| {
        world.creel(&[&["--config", "other.json5", "cron"], &command.split(' ').collect::<Vec<_>>()[..]].concat()).ok()
    });
    assert_eq!(printed[3], "theirs\n");
    model.wait_for("tick", model.of("tick").len() + 1);
    assert_eq!(model.of("foreign").len(), 1, "the gateway runs no job of another config");
    let stored =
        world.store().query_row("SELECT spec ->> 'message' FROM jobs WHERE name = 'both'", (), |row| row.get(0));
    assert_eq!(stored, Ok("ours".to_string()));
}
