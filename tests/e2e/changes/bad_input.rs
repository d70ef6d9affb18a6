//! Kills, a full disk, and a folder that has changed under a draft.

use super::*;

#[test]
fn a_merge_follows_no_link_that_has_appeared_and_needs_the_grant_still() {
    let (_model, world) = world();
    world.draft(json!([write("src/new", "x"), write("plain", "x")]));
    world.bash("", "mkdir outside; mv ws/src ws/was; ln -s ../outside ws/src");
    world.creel(&["merge"]).ends(1, &["src/new: its folder has been removed, or replaced by a file or a link"]);
    world.bash("", "rm ws/src; mv ws/was ws/src; touch outside/target; ln -s ../outside/target ws/plain");
    world.creel(&["merge"]).ends(1, &["plain: somebody else has made it too"]);
    assert_eq!(world.bash("outside", "ls; cat target"), "target\n");

    world.bash("", "rm ws/plain");
    let world = world.defaults(json!({ "grants": { "readOnly": ["src/**"] } }));
    world.creel(&["merge"]).ends(1, &["nothing was merged", "it is read-only"]);
    assert_eq!(world.read("ws/plain"), None);
}

#[test]
fn an_undo_follows_no_link_that_has_appeared() {
    let (_model, world) = world();
    world.order(json!([exec("rm src/main.rs")]));
    world.bash("", "mkdir outside; rmdir ws/src; ln -s ../outside ws/src");
    world.creel(&["undo"]).ends(1, &["src/main.rs: its folder has been removed"]);
    assert_eq!(world.bash("outside", "ls"), "");
}

#[test]
fn a_kill_in_the_middle_of_a_merge_or_an_undo_is_settled_at_the_next_start() {
    let (_model, world) = world();
    world.bash("ws", "for n in $(seq 600); do echo old > src/$n; done");
    let before = world.contents("ws");
    world.draft(json!([exec("for n in $(seq 600); do echo new > src/$n; done")]));
    let mut kills = 0;
    let mut kill_and_restart = |command: &str, plan: &str| {
        let mut running = world.start(&[command]);
        while !world.path("home/undo").join(plan).exists() && running.child().try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        drop(running);
        kills += usize::from(world.path("home/undo").join(plan).exists());
        world.creel(&["resume"]).ok();
        let states = world.bash("ws", "cat src/[0-9]* | sort | uniq -c; find . -name '*creel*'");
        assert!(["    600 old\n", "    600 new\n"].contains(&states.as_str()), "{states}");
        states.contains("new")
    };
    let plans = ["preparing.json", "applying.json", "applied.json", "none"];
    assert!(plans.iter().any(|plan| kill_and_restart("merge", plan)));
    assert!(plans.iter().any(|plan| !kill_and_restart("undo", plan)));
    assert_eq!(world.contents("ws"), before);
    assert!(kills > 0);
}

#[test]
fn a_request_that_was_killed_as_it_wrote_is_undone() {
    let (_model, world) = world();
    let (world, command) = (world.programs(&["*"]), "rm -r src; exec 3>> poem; echo more >&3; touch ready; sleep 60");
    let before = world.contents("ws");
    let running = world.start(&["run", &json!([exec(command)]).to_string()]);
    eventually(|| world.path("ws/ready").exists());
    drop(running);
    world.creel(&["sessions", "stop", "main"]).ok();
    world.creel(&["undo"]).ok();
    assert_eq!(world.contents("ws"), before);
}

#[test]
fn a_full_disk_leaves_a_merge_and_an_undo_unmade() {
    let (_model, world) = world();
    world.bash("", "mv ws seed; mkdir ws; head -c 400K /dev/zero > seed/large");
    let script = format!(
        r#"cp -a seed/. ws; state() {{ find ws -type f -exec md5sum {{}} + | sort; }}; creel() {{ {} "$@"; }}
        attempt() {{ was=$(state); ! creel "$1" && [ "$(state)" = "$was" ] && rm ws/filler && creel "$1"; }}
        fill() {{ cat /dev/zero > ws/filler 2> /dev/null || truncate -s -100K ws/filler; }}
        before=$(state); creel run --draft '{}' > /dev/null
        fill; attempt merge || exit 3; [ ! -e ws/large ]
        fill; attempt undo || exit 4; [ "$(state)" = "$before" ]"#,
        env!("CARGO_BIN_EXE_creel"),
        json!([exec("echo new > a; mv large moved; echo more >> moved")]),
    );
    // The workspace is a disk of 1 MiB, which only this script sees.
    let mut confined = world.command("bwrap");
    confined.env("PATH", "/usr/bin:/bin").args([
        "--dev-bind",
        "/",
        "/",
        "--size",
        "1048576",
        "--tmpfs",
        &world.host("ws"),
    ]);
    let ran = Running::of(confined.args(["bash", "-ec", &script]))
        .finish()
        .ends(0, &["nothing was merged", "nothing was undone"]);
    assert_eq!(ran.err.matches("No space left").count(), 2, "{}", ran.err);
}

#[test]
fn a_change_that_cannot_be_recorded_is_not_made() {
    let (_model, world) = world();
    world.write("home/undo", "not a folder");
    world.call("write", json!({ "path": "poem", "content": "new" })).ends(1, &["could not be recorded for undo"]);
    assert_eq!(world.read("ws/poem"), Some(lines(&[])));
}

#[test]
fn no_guest_reaches_a_draft_or_the_names_that_a_merge_uses() {
    let (_model, world) = world();
    world.draft(json!([write("a", "drafted")]));
    world.write("ws/.creel-replacement-0-0-old", "moved aside");
    let world = world.defaults(json!({ "grants": { "fs": [{ "host": "..", "guest": "/all" }] } }));
    let ran = world.call(
        "exec",
        json!({ "command": "cat .creel*-old /workspace/.creel-replacement-0-0-old; grep -r drafted /all" }),
    );
    assert!(!(ran.out + &ran.err).contains("moved aside") && !world.call("ls", json!({})).ok().contains("creel"));
    world.creel(&["run", "--workspace", &world.host("home/drafts"), "hello"]).ends(2, &["not one of creel's own"]);
}
