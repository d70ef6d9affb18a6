//! `creel backup`, and `creel restore` of what it wrote.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

impl World {
    /// Runs a command with `home` as its home.
    pub(super) fn creel_in(&self, home: &str, arguments: &[&str]) -> Ran {
        Running::of(self.command(env!("CARGO_BIN_EXE_creel")).env("CREEL_HOME", self.path(home)).args(arguments))
            .finish()
    }

    /// Gives a restored home the tests' compiled tools.
    fn share_cache_with(&self, home: &str) {
        let _ = std::fs::remove_dir(self.path(home).join("cache"));
        self.link(&format!("{home}/cache"), self.path("old/cache").read_link().unwrap().to_str().unwrap());
    }

    fn lose_home(&self) {
        std::fs::rename(self.path("home"), self.path("old")).unwrap();
    }
}

fn with_workspace_in_home(model: &Model) -> World {
    World::with(model).defaults(json!({ "workspace": "workspaces/main" }))
}

#[test]
fn a_backup_of_a_running_gateway_restores_its_sessions_files_drafts_and_history() {
    let model = Model::start(obedient);
    let world = with_workspace_in_home(&model).agents(json!([{ "id": "main" }, { "id": "far", "workspace": "../ws" }]));
    let long = format!("home/workspaces/main/{}/é", "n".repeat(200));
    world.write(&long, "deep");
    world.write("home/workspaces/main/gone", "old");
    world.write("ws/outside", "not to be saved");
    world.link("home/workspaces/main/link", &world.host("ws"));
    std::fs::set_permissions(world.path(&long), Permissions::from_mode(0o4751)).unwrap();
    world.write("disk/plugin/main/kept", "linked");
    world.link("home/data", &world.host("disk"));
    let gateway = Gateway::start(&world);
    gateway.get(&gateway.send("main", &json!([["write", { "path": "notes", "content": "one" }]]).to_string()));
    let draft = json!([["write", { "path": "drafted", "content": "two" }], ["exec", { "command": "rm gone" }]]);
    world.creel(&["run", "--session", "drafting", "--draft", &draft.to_string()]).ok();
    world.write("home/undo/applying.json.old", "{}");

    let outside = format!("{}, the workspace of far", world.host("ws"));
    assert!(!world.creel(&["backup", "saved"]).ends(0, &[&outside]).err.contains("workspace of main"));
    assert_eq!(world.path("saved").metadata().unwrap().mode() & 0o777, 0o600);
    world.creel(&["restore", "saved"]).ends(1, &["creel is running in that home"]);
    drop(gateway);
    world.creel(&["restore", "saved"]).ends(1, &["the home has data"]);
    let listing =
        Running::of(world.command("/bin/tar").env("PATH", "/usr/bin:/bin").args(["-tzf", "saved"])).finish().ok();
    for absent in ["cache", "owners", "-wal", "outside", "applying"] {
        assert!(!listing.contains(absent), "{listing}");
    }
    let seen = || {
        (
            world.sessions(),
            world.transcript("main"),
            world.creel(&["audit", "--json"]).ok(),
            world.read("home/gateway-token"),
        )
    };
    let before = seen();
    world.lose_home();

    world.creel_in("new", &["restore", "saved"]).ends(1, &["holds a draft", &world.host("home")]);
    assert!(!world.path("new").exists());
    world.creel(&["restore", "saved"]).ends(0, &[&outside]);
    assert_eq!(seen(), before);
    let modes = ["home", &long].map(|path| world.path(path).metadata().unwrap().mode() & 0o7777);
    assert_eq!((modes, world.read("home/data/plugin/main/kept")), ([0o700, 0o751], Some("linked".into())));
    assert_eq!(world.path("home/workspaces/main/link").read_link().unwrap(), world.path("ws"));
    assert_eq!(world.store().pragma_query_value(None, "journal_mode", |row| row.get(0)), Ok("wal".to_string()));
    let changes = json!([{ "path": "drafted", "change": "added" }, { "path": "gone", "change": "deleted" }]);
    assert_eq!(world.creel(&["changes", "drafting", "--json"]).json(), changes);
    world.creel(&["merge", "drafting", "drafted"]).ok();
    world.creel(&["undo", "main"]).ok();
    assert_eq!(
        ["drafted", "notes"].map(|name| world.read(&format!("home/workspaces/main/{name}"))),
        [Some("two".into()), None]
    );
}

#[test]
fn at_another_path_open_work_goes_on_in_the_new_home() {
    let has_stalled = AtomicBool::new(false);
    let model = Model::start(move |seen| match (seen.task(), seen.step()) {
        ("child", 0) if !has_stalled.swap(true, Ordering::SeqCst) => stall(),
        ("child", 0) => calls(["made", "/tmp/made"].map(|path| ("write", json!({ "path": path, "content": "here" })))),
        ("go", 0) => calls([
            ("write", json!({ "path": "first", "content": "" })),
            ("sessions_spawn", json!({ "task": "child", "workspace": "isolated" })),
        ]),
        _ => say("done"),
    });
    let world = with_workspace_in_home(&model);
    let run = world.start(&["run", "go"]);
    model.wait_for("child", 0);
    world.creel(&["backup", "saved"]).ok();
    drop(run);
    world.lose_home();
    world.creel_in("home/below", &["restore", "saved"]).ends(0, &["cannot be undone here"]);
    world.share_cache_with("home/below");
    world.creel_in("home/below", &["resume"]).ok();
    let made: Vec<_> = world.snapshot("home").into_keys().filter(|path| path.ends_with("made")).collect();
    assert!(made.len() == 2 && made.iter().all(|path| path.starts_with(world.path("home/below/scratch"))), "{made:?}");
    assert_eq!(world.path("home").read_dir().unwrap().count(), 1);
}

#[test]
fn a_config_that_names_its_home_is_not_restored_elsewhere() {
    let world = World::new();
    let workspace = world.host("home/workspaces/main");
    let world = world.defaults(json!({ "workspace": workspace }));
    world.creel(&["backup", "saved"]).ok();
    world.creel_in("new", &["restore", "saved"]).ends(1, &["its config names that path"]);
}

#[test]
fn a_backup_replaces_only_a_backup_stays_out_of_agents_reach_and_leaves_nothing_when_it_fails() {
    let world = World::new();
    world.write("out/precious", "mine");
    world.creel(&["backup", "out/precious"]).ends(2, &["is no backup"]);
    world.creel(&["backup", "home/saved"]).ends(2, &["holds your keys"]);
    world.creel(&["backup", "ws/saved"]).ends(2, &["holds your keys"]);
    world.creel_in("missing", &["backup", "out/saved"]).ends(2, &["there is no home"]);
    world.creel(&["backup", "out/saved"]).ok();
    world.creel(&["backup", "out/saved"]).ok();
    let before = world.snapshot("out");
    world.link("home/plugins", "/no/such/disk");
    world.creel(&["backup", "out/saved"]).ends(1, &["no backup was written", "plugins"]);
    assert_eq!(world.snapshot("out"), before);
}

#[test]
fn a_path_too_long_to_restore_is_left_out_and_a_read_only_folder_keeps_its_mode() {
    let world = World::new();
    world.write("home/notes/kept", "text");
    let deep = format!("mkdir -p home/notes/{}", format!("{}/", "d".repeat(200)).repeat(21));
    Running::of(world.command("/bin/sh").env("PATH", "/usr/bin:/bin").args(["-c", &deep])).finish().ok();
    std::fs::set_permissions(world.path("home/notes"), Permissions::from_mode(0o555)).unwrap();
    world.creel(&["backup", "saved"]).ends(0, &["too long a path"]);
    world.creel_in("other", &["restore", "saved"]).ok();
    assert_eq!(world.read("other/notes/kept").unwrap(), "text");
    assert_eq!(world.path("other/notes").metadata().unwrap().mode() & 0o777, 0o555);
}
