//! Finding code with `grep` and `ls`.

use crate::support::*;

fn project() -> World {
    let world = World::new();
    world.write("ws/.gitignore", "\u{feff}node_modules/\r\n*.log\r\n!keep.log\r\n/src/made.rs\r\n");
    world.write("ws/.git/info/exclude", "mine.rs\n");
    world.write("ws/src/deep/.ignore", "*.rs\n!b.rs\n");
    let files = ".git/HEAD .github/ci.yml a.log keep.log mine.rs node_modules/x/a.rs src/a.rs src/b.log src/deep/a.rs src/deep/b.rs src/made.rs";
    files.split(' ').for_each(|file| world.write(&format!("ws/{file}"), "needle\nneedle\n"));
    world
}

#[test]
fn ignore_files_are_honoured_with_a_note_and_a_switch() {
    let world = project();
    let files = |mut arguments: Value| {
        (arguments["pattern"], arguments["filesOnly"]) = ("needle".into(), true.into());
        world.call("grep", arguments).ok()
    };
    let note = "[Ignored: .git/, a.log, mine.rs and 4 more. Use includeIgnored=true for those.]\n";
    assert_eq!(files(json!({})), format!(".github/ci.yml\nkeep.log\nsrc/a.rs\nsrc/deep/b.rs\n{note}"));
    assert_eq!(files(json!({ "includeIgnored": true })).lines().count(), 11);
    holds(
        &files(json!({ "path": "src" })),
        &["src/a.rs\nsrc/deep/b.rs\n[Ignored: src/b.log, src/deep/a.rs, src/made.rs."],
    );
    assert_eq!(files(json!({ "path": "node_modules" })), "node_modules/x/a.rs\n");
    assert_eq!(files(json!({ "path": "a.log" })), "a.log\n");
    assert!(files(json!({ "glob": "!src", "offset": 1 })).starts_with("keep.log\n[Ignored"));
}

#[test]
fn files_are_found_by_glob() {
    let world = project();
    let find = |arguments| world.call("ls", arguments).ok();
    assert!(
        find(json!({ "glob": "*.rs" })).starts_with("src/a.rs\nsrc/deep/b.rs\n[Ignored: .git/, mine.rs, node_modules/")
    );
    assert_eq!(find(json!({ "glob": "src/*.{rs,log}", "includeIgnored": true })), "src/a.rs\nsrc/b.log\nsrc/made.rs\n");
    assert_eq!(find(json!({ "path": "src", "glob": "**/b.rs" })), "src/deep/b.rs\n");
    assert_eq!(find(json!({ "path": "src", "glob": "*.go" })), "No matches\n");
    world.call("ls", json!({ "glob": "[" })).ends(1, &["unclosed"]);
}

#[test]
fn context_lines_are_those_of_gnu_grep() {
    let world = World::new();
    let mut random = fastrand::Rng::with_seed(4);
    for name in ["a", "b"] {
        let lines = (0..60).map(|number| format!("{} {number}\n", if random.u8(..5) == 0 { "needle" } else { "hay" }));
        world.write(&format!("ws/{name}"), String::from_iter(lines));
    }
    for context in [1, 3] {
        let mut gnu = world.command("/usr/bin/grep");
        gnu.current_dir(world.path("ws")).args(["-n", &format!("-C{context}"), "needle", "a", "b"]);
        assert_eq!(
            world.call("grep", json!({ "pattern": "needle", "context": context })).ok(),
            Running::of(&mut gnu).finish().ok()
        );
    }
    world.write("ws/c", "x\n1\n2\nx\n3\n");
    assert_eq!(
        world.call("grep", json!({ "pattern": "x", "path": "c", "context": 1, "offset": 1 })).ok(),
        "c-3-2\nc:4:x\nc-5-3\n"
    );
}

#[test]
fn a_match_far_into_a_line_is_in_view_with_the_column_for_read() {
    let world = World::new();
    world.write("ws/a", format!("{}needle{}\n", "短".repeat(2000), "y".repeat(5000)));
    world.call("grep", json!({ "pattern": "needle" })).ends(0, &["a:1:[column 5901]…短", "短needley", "y…\n"]);
    assert!(world.call("read", json!({ "path": "a", "column": 5900 })).ok().starts_with(&("短".repeat(33) + "needle")));
}

#[test]
fn a_retyped_line_is_found_only_when_nothing_matches_exactly() {
    let world = World::new();
    world.write("ws/a", "one\nit’s cafe\u{301}（x）\n");
    world.write("ws/b", "say \"hi\"...\n");
    let grep = |pattern: &str| world.call("grep", json!({ "pattern": pattern })).ok();
    let note = "[Nothing matches exactly. These do, apart from look-alike characters.]\n";
    assert_eq!(grep(r"it's café\(.\)$"), format!("a:2:it’s cafe\u{301}（x）\n{note}"));
    assert_eq!(grep("“hi”…"), format!("b:1:say \"hi\"...\n{note}"));
    assert_eq!(grep("s…"), "No matches\n");
    world.write("ws/c", "it's\n");
    assert_eq!(grep("it's"), "c:1:it's\n");
}
