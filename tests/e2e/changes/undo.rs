//! Taking back what was done outside a draft.

use super::*;

#[test]
fn requests_are_undone_from_the_last_and_the_model_is_told() {
    let (model, world) = world();
    let mut states = vec![world.contents("ws")];
    for calls in
        [json!([edit_line(1, "first")]), json!([exec("rm -r src; echo x >> poem")]), json!([write("a/b", "c")])]
    {
        world.run(&calls.to_string()).ends(0, &["Changed ", "`creel undo` takes it back"]);
        states.push(world.contents("ws"));
    }
    assert!(!world.run(&json!([exec("ls")]).to_string()).err.contains("Changed"));
    assert_eq!(world.changed("main"), ["added a/b"]);

    world.creel(&["undo"]).ends(0, &["Undid 1 request"]);
    assert_eq!(
        (world.contents("ws"), world.changed("main")),
        (states[2].clone(), vec!["modified poem".into(), "deleted src/main.rs".into()])
    );
    world.creel(&["undo", "--requests", "5"]).ends(0, &["Undid 2 requests"]);
    assert_eq!(world.contents("ws"), states[0]);
    world.creel(&["undo"]).ends(1, &["nothing to undo"]);
    world.run("hello").ok();
    holds(&model.all().last().unwrap().conversation(), &["The user has undone", "added src/main.rs"]);
}

#[test]
fn a_later_edit_by_somebody_else_is_kept_or_stops_the_whole_undo() {
    let (_model, world) = world();
    world.order(json!([edit_line(2, "agent"), write("new", "agent")]));
    world.write("ws/poem", lines(&[(2, "agent"), (15, "user")]));
    world.write("ws/new", "the user's");
    let before = world.contents("ws");
    world.creel(&["undo"]).ends(1, &["nothing was undone", "new: somebody else has changed it", "--except"]);
    assert_eq!(world.contents("ws"), before);

    world.creel(&["undo", "--except", "nwe"]).ends(2, &["nothing at nwe was changed"]);
    world.creel(&["undo", "--except", "new"]).ok();
    assert_eq!(
        [world.read("ws/poem"), world.read("ws/new")],
        [Some(lines(&[(15, "user")])), Some("the user's".into())]
    );
}

#[test]
fn a_direct_call_is_a_request_of_its_own_even_after_an_undo() {
    let (_model, world) = world();
    let before = world.contents("ws");
    let mut session = world.session(&[]);
    for command in ["echo one > poem", "echo two >> poem; mkdir new"] {
        session.exec(command).ok();
        world.creel(&["undo"]).ok();
        assert_eq!(world.contents("ws"), before, "{command}");
    }
}

#[test]
fn what_was_not_kept_is_named_and_nothing_is_half_restored() {
    let (_model, world) = world();
    let world = world.config(json!({ "undo": { "maxMb": 1 } }));
    world.write("ws/large", vec![b'x'; 2 << 20]);
    world.order(json!([exec("rm large poem")]));
    world.creel(&["undo"]).ends(1, &["large: its content was not kept"]);
    assert_eq!(world.read("ws/poem"), None);
    world.creel(&["undo", "--except", "large"]).ok();
    assert_eq!(world.read("ws/poem"), Some(lines(&[])));
}

#[test]
fn a_moved_file_that_is_too_large_to_keep_is_put_back_and_never_removed() {
    let (_model, world) = world();
    let world = world.config(json!({ "undo": { "maxMb": 1 } }));
    world.write("ws/large", vec![b'x'; 2 << 20]);
    let before = world.contents("ws");
    world.order(json!([exec("mkdir archive; mv large archive/")]));
    world.creel(&["undo", "--except", "large"]).ends(1, &["archive/large: it may be the only copy"]);
    world.creel(&["undo"]).ok();
    assert_eq!(world.contents("ws"), before);
}

#[test]
fn appending_to_a_large_file_copies_none_of_it() {
    let (_model, world) = world();
    world.write("ws/log", vec![b'x'; 8 << 20]);
    world.order(json!([exec("echo more >> log")]));
    assert!(world.bash("home", "du -sk undo | cut -f1").trim().parse::<u32>().unwrap() < 100);
    world.creel(&["undo"]).ok();
    assert_eq!(world.path("ws/log").metadata().unwrap().len(), 8 << 20);
}

#[test]
fn the_settings_are_enforced() {
    let (_model, world) = world();
    let world = world.config(json!({ "undo": { "enabled": false } }));
    world.order(json!([write("a", "a")]));
    assert!(!world.path("home/undo").exists());
    world.creel(&["undo"]).ends(1, &["undo.enabled is false"]);

    let world = world.config(json!({ "undo": { "enabled": true, "keep": "1ms" } }));
    world.order(json!([write("b", "b")]));
    world.creel(&["undo"]).ends(1, &["undo.keep"]);
    assert_eq!(world.bash("home", "ls undo"), "pruned\n");

    let world = world.config(json!({ "undo": { "keep": "7d", "maxMb": 1 } }));
    for name in ["one", "two"] {
        world.write(&format!("ws/{name}"), vec![b'x'; 700 << 10]);
        world.order(json!([exec(&format!("rm {name}"))]));
    }
    world.creel(&["undo"]).ok();
    world.creel(&["undo"]).ends(1, &["one: its content was not kept"]);
    world.config(json!({ "undo": { "maxMb": 0 } })).creel(&["check"]).ends(2, &["undo.maxMb", "at least 1"]);
}

#[test]
fn an_agent_sees_its_own_changes_at_any_depth_and_no_hidden_file() {
    let (model, world) = world();
    let look = json!(["session_changes", {}]);
    let child = json!([write("childs", "by the child\n"), look]).to_string();
    world.order(json!([write("MEMORY.md", "private\n"), edit_line(3, "three"), ["sessions_spawn", { "task": child }]]));
    let seen = model.of(&child).last().unwrap().last().to_string();
    holds(&seen, &["added childs", "+by the child", "Left out: 1 file"]);
    assert!(!seen.contains("MEMORY") && !seen.contains("private"), "{seen}");

    holds(&world.order(json!([["session_changes", { "paths": ["poem"] }]])), &["modified poem\n\ndiff", "+three"]);
    holds(&world.order(json!([["sessions_spawn", { "task": json!([look]).to_string() }]])), &["No changed files"]);
    let world = world.config(json!({ "tools": { "deny": ["read"] } }));
    holds(&world.order(json!([look])), &["forbidden"]);
}
