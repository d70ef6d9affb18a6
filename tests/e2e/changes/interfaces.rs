//! The same review in a chat, over the API and in a terminal.

use super::*;

#[test]
fn chat_reviews_merges_discards_and_undoes() {
    let (_model, world) = world();
    let chat = |lines: &[&str]| {
        let mut chat = world.start(&["chat", "--draft"]);
        lines.iter().for_each(|line| chat.send(line));
        chat.finish()
    };
    chat(&[&json!([edit_line(2, "two"), write("a", "a")]).to_string()]).ok();
    let said = [
        "The draft changes 2 files",
        "+two",
        "Merged 1 file",
        "drops the whole draft",
        "Discarded the changes to 1 file",
    ];
    chat(&["/changes", "/merge poem", "/discard a", "/discard"]).ends(0, &said);
    assert_eq!([world.read("ws/poem"), world.read("ws/a")], [Some(lines(&[(2, "two")])), None]);
    chat(&["/undo all", "/undo 0", "/undo"]).ends(0, &["usage: /undo", "at least 1", "Undid 1 request"]);
    assert_eq!(world.read("ws/poem"), Some(lines(&[])));

    chat(&[&json!([write("a", "a")]).to_string()]).ok();
    chat(&["/new"]).ends(0, &["The old one's draft is kept: creel changes "]);
}

#[test]
fn the_api_reviews_merges_discards_and_undoes() {
    let (_model, world) = world();
    let gateway = Gateway::start(&world);
    world.draft(json!([write("a", "a\n"), write("b", "b\n")]));
    world.write("ws/b", format!("{PROVIDER_KEY}\n"));
    let changes = gateway.get("/api/sessions/main/changes");
    assert_eq!((&changes["draft"], &changes["files"][0]), (&json!(true), &json!({ "path": "a", "change": "added" })));
    holds(changes["diff"].as_str().unwrap(), &["+++ b/a\n@@ -0,0 +1 @@\n+a\n"]);

    let post = |action: &str, body| gateway.post(&format!("/api/sessions/main/{action}"), body);
    post("merge", json!({})).refused(409, "b: somebody else has made it too");
    assert_eq!(post("merge", json!({ "paths": ["a"] })).json(200)["message"], "Merged 1 file (1 added)");
    assert_eq!(post("discard", json!({})).json(200)["files"], json!([{ "path": "b", "change": "added" }]));
    assert_eq!(
        post("undo", json!({ "requests": 1 })).json(200)["files"],
        json!([{ "path": "a", "change": "deleted" }])
    );
    post("undo", json!({})).refused(409, "nothing to undo");

    world.order(json!([exec("rm b")]));
    holds(gateway.get("/api/sessions/main/changes")["diff"].as_str().unwrap(), &["-[secret]\n"]);
}

#[test]
fn in_a_terminal_a_diff_is_coloured_and_paged_and_cannot_steer_it() {
    let (_model, world) = world();
    world.draft(json!([write("a", "\u{1b}[2Jwiped\n")]));
    let terminal = "import pty, sys; pty.spawn(sys.argv[1:])";
    let mut python = world.command("/usr/bin/python3");
    python.env("PATH", "/usr/bin:/bin").env("PAGER", "sed s/^/paged:/");
    let shown = Running::of(python.args(["-c", terminal, env!("CARGO_BIN_EXE_creel"), "changes"])).finish().ok();
    holds(&shown, &["paged:\u{1b}[1mdiff --git a/a b/a", "paged:\u{1b}[32m+\\u{1b}[2Jwiped"]);
    holds(&world.creel(&["changes"]).ok(), &["\n+\u{1b}[2Jwiped\n"]);
}
