//! A session's own draft, from the command line.

use super::*;

#[test]
fn a_draft_keeps_changes_from_the_folder_until_it_is_merged() {
    let (model, world) = world();
    let before = world.contents("ws");
    let ran = world.draft(json!([
        write("new/file", "new\n"),
        edit_line(2, "two"),
        exec("mv src lib; echo hi > /tmp/x; mv /tmp/x .")
    ]));
    holds(&ran.err, &["The draft changes 5 files (3 added, 1 modified, 1 deleted)", "`creel merge`"]);
    holds(&model.all()[0].system, &["You work in a draft"]);
    assert_eq!(world.contents("ws"), before);
    assert_eq!(
        world.changed("main"),
        ["added lib/main.rs", "added new/file", "modified poem", "deleted src/main.rs", "added x"]
    );
    holds(&world.creel(&["changes"]).ok(), &["--- a/poem\n+++ b/poem\n", "-line 2.\n+two\n"]);
    holds(&world.creel(&["changes", "--stat"]).ok(), &["modified         +1 -1  poem\n", "5 files"]);
    assert_eq!(world.sessions()[0]["draft"], true);

    // It stays in its draft without the flag. Nobody else sees that.
    holds(&world.order(json!([exec("cat new/file; ls")])), &["new\nlib\nnew\npoem\nx\n"]);
    world.call("read", json!({ "path": "new/file" })).ends(1, &[]);

    world.creel(&["merge"]).ends(0, &["Merged 5 files"]);
    assert_eq!([world.read("ws/poem"), world.read("ws/src/main.rs")], [Some(lines(&[(2, "two")])), None]);
    assert_eq!(world.sessions()[0]["draft"], false);
    holds(world.transcript("main").last().unwrap(), &["The user has merged", "modified poem"]);
    world.creel(&["merge"]).ends(1, &["no unmerged draft"]);
    world.creel(&["undo"]).ok();
    assert_eq!(world.contents("ws"), before);
}

#[test]
fn a_merge_keeps_the_users_edits_and_a_conflict_changes_nothing() {
    let (_model, world) = world();
    world.draft(json!([edit_line(2, "agent"), write("other", "x")]));
    world.write("ws/poem", lines(&[(2, "user")]));
    let before = world.contents("ws");
    world.creel(&["merge"]).ends(1, &["nothing was merged", "poem: somebody else has changed the same lines"]);
    assert_eq!(world.contents("ws"), before);

    world.write("ws/poem", lines(&[(15, "user")]));
    world.creel(&["merge"]).ok();
    assert_eq!(world.read("ws/poem"), Some(lines(&[(2, "agent"), (15, "user")])));
}

#[test]
fn some_paths_can_be_merged_and_the_rest_discarded() {
    let (_model, world) = world();
    world.draft(json!([write("keep/a", "a"), write("drop/b", "b")]));
    world.creel(&["merge", "keep"]).ends(2, &["Paths follow the session"]);
    world.creel(&["merge", "main", "keep", "kep"]).ends(2, &["nothing at kep was changed"]);
    world.creel(&["merge", "main", "keep/a"]).ok();
    assert_eq!(world.changed("main"), ["added drop/b"]);
    world.creel(&["undo"]).ends(1, &["works in a draft", "creel discard"]);
    world.creel(&["discard"]).ends(0, &["Discarded the changes to 1 file"]);
    assert_eq!([world.read("ws/keep/a"), world.read("ws/drop/b")], [Some("a".into()), None]);
    holds(world.transcript("main").last().unwrap(), &["discarded your draft", "added drop/b"]);
}

#[test]
fn a_draft_covers_write_grants_and_judges_paths_as_the_real_folder_does() {
    let (_model, world) = world();
    let grants = json!({ "hide": [".env"], "readOnly": ["src/**"], "fs": [{ "host": "../out", "guest": "/out", "access": "write" }] });
    let world = world.defaults(json!({ "grants": grants }));
    world.write("ws/.env", "hidden");
    world.write("out/old", "old");
    let heard =
        world.draft(json!([write("/out/old", "new"), write("src/main.rs", ""), exec("cat .env; mv .env shown")])).out;
    holds(&heard, &["it is read-only", "it is hidden"]);
    assert_eq!(
        (world.changed("main"), world.read("out/old")),
        (vec!["modified ../out/old".into()], Some("old".into()))
    );
    world.creel(&["merge"]).ok();
    assert_eq!(world.read("out/old").unwrap(), "new");
}

#[test]
fn a_draft_outlives_archiving_goes_with_a_delete_and_ends_if_it_changed_nothing() {
    let (_model, world) = world();
    world.draft(json!([exec("echo a > a; rm a")]));
    assert_eq!(world.sessions()[0]["draft"], false);
    world.draft(json!([write("a", "a")]));
    let id = world.sessions()[0]["sessionId"].as_str().unwrap().to_string();
    world.creel(&["sessions", "archive", "main"]).ok();
    world.order(json!([write("b", "b")]));
    assert_eq!((world.changed(&id), world.read("ws/b")), (vec!["added a".into()], Some("b".into())));
    world.creel(&["sessions", "delete", &id]).ok();
    assert_eq!(world.bash("home", "ls drafts"), "");
}

#[test]
fn a_strangers_tool_can_be_tried_in_a_draft() {
    let world = World::new().hostile(json!({ "read": ["/workspace"], "write": ["/workspace"] }));
    world.write("ws/poem", "old\n");
    let attempt = ops("write /workspace/poem new");
    let ran = world.call_as(&["--draft"], "attempt", attempt.clone());
    ran.ends(0, &["It would have changed 1 file (1 modified)", "-old\n+new\n"]);
    let result = world.call_as(&["--draft", "--json"], "attempt", attempt).json();
    assert_eq!(result["changes"], json!([{ "path": "poem", "change": "modified" }]));
    assert_eq!((world.read("ws/poem").unwrap(), world.bash("home", "ls scratch")), ("old\n".into(), String::new()));
    world.call_as(&["--draft"], "sessions_spawn", json!({ "task": "write" })).ends(1, &["a draft cannot take back"]);
}
