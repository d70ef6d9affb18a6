//! `read`, `write`, `edit`, `apply_patch`, `ls`, `grep`, and the memory tools.

mod encodings;
mod finding;
mod moves;
mod updates;

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn following_the_notes_of_read_gives_the_whole_file() {
    let world = World::new();
    let text = format!("{}{}\nend\n", "短 line\r\n".repeat(2500), "é".repeat(40_000));
    world.write("ws/long.txt", format!("\u{feff}{text}"));
    let (mut whole, mut arguments) = (String::new(), json!({ "path": "long.txt" }));
    loop {
        let page = world.call_as(&["--json"], "read", arguments.clone()).json()["content"][0]["text"]
            .as_str()
            .unwrap()
            .to_string();
        let Some((page, note)) = page.rsplit_once("\n[") else { break whole += &page };
        whole += page;
        let number =
            |key: &str| note.split_once(key).map(|(_, rest)| rest.split(' ').next().unwrap().parse::<u64>().unwrap());
        (arguments["offset"], arguments["column"]) = (number("offset=").into(), number("column=").into());
    }
    assert_eq!(whole, text);
}

#[test]
fn read_names_the_cause_when_it_cannot_show_a_file() {
    let world = World::new();
    world.write("ws/utf16.txt", b"a\0");
    world.write("ws/utf32.txt", b"\xff\xfe\0\0a\0\0\0");
    world.write("ws/fake.png", "text");
    world.write("ws/a/b.txt", "1\n2\n3\n");
    for (arguments, cause) in [
        (json!({ "path": "utf16.txt" }), "encoding=utf-16le"),
        (json!({ "path": "utf32.txt" }), "UTF-32"),
        (json!({ "path": "a/b.txt", "page": 2 }), "no document with pages"),
        (json!({ "path": "fake.png" }), "is not image/png"),
        (json!({ "path": "a" }), "list it with ls"),
        (json!({ "path": "gone" }), "gone: No such file"),
        (json!({ "path": "a/".repeat(1 << 19) }), "too long"),
        (json!({ "path": "a/b.txt", "offset": 9 }), "past the end"),
        (json!({ "path": "a/b.txt", "lines": 9 }), "Its parameters are:"),
    ] {
        world.call("read", arguments).ends(1, &[cause]);
    }
    holds(
        &world.call("read", json!({ "file_path": world.host("ws/a/b.txt"), "offset": "2", "limit": 1 })).ok(),
        &["2\n\n[Showing lines 2-2"],
    );
}

#[test]
fn write_and_edit_keep_what_they_were_not_asked_to_change() {
    let world = World::new();
    world.call("write", json!({ "path": "new/deep/run.sh", "content": "\u{feff}one\r\ntwo\r\nthree" })).ok();
    std::fs::set_permissions(world.path("ws/new/deep/run.sh"), std::fs::Permissions::from_mode(0o755)).unwrap();
    world.call("edit", json!({ "path": "new/deep/run.sh", "old_string": "one\ntwo", "new_string": "1\n2" })).ok();
    world.call("edit", json!({ "path": "new/deep/run.sh", "edits": [{ "oldText": "three", "newText": "" }] })).ok();
    assert_eq!(world.read("ws/new/deep/run.sh").unwrap(), "\u{feff}1\r\n2\r\n");
    assert_eq!(world.path("ws/new/deep/run.sh").metadata().unwrap().permissions().mode() & 0o777, 0o755);
}

#[test]
fn a_change_that_does_not_fit_lines_ending_in_cr_says_so() {
    let world = World::new();
    world.write("ws/a", "one\rtwo\r");
    let edit = |old: &str| world.call("edit", json!({ "path": "a", "oldText": old, "newText": "1\r2" }));
    edit("one\ntwo").ends(1, &["end in CR alone"]);
    let patch = "*** Begin Patch\n*** Update File: a\n-two\n+2\n*** End Patch";
    world.call("apply_patch", json!({ "input": patch })).ends(1, &["end in CR alone"]);
    edit("one\rtwo").ok();
    assert_eq!(world.read("ws/a").unwrap(), "1\r2\r");
}

#[test]
fn a_write_past_the_quota_leaves_the_old_content() {
    let world = World::new().defaults(json!({ "grants": { "limits": { "writeMb": 1 } } }));
    world.write("ws/a", "old");
    world.call("write", json!({ "path": "a", "content": "x".repeat(2 << 20) })).ends(1, &["writeMb"]);
    assert_eq!(world.read("ws/a").unwrap(), "old");
}

#[test]
fn a_patch_applies_whole_or_not_at_all() {
    let world = World::new().defaults(json!({ "grants": { "readOnly": ["z.txt"] } }));
    ["ws/a.txt", "ws/b.txt", "ws/z.txt"].into_iter().for_each(|path| world.write(path, "old\n"));
    let changes = "*** Begin Patch\n*** Add File: c.txt\n+new\n*** Delete File: b.txt\n*** Update File: a.txt\n*** Move to: d/a.txt\n-old\n+moved\n";
    let patch = |more: &str| world.call("apply_patch", json!({ "input": format!("{changes}{more}*** End Patch") }));
    let contents =
        || ["a.txt", "b.txt", "c.txt", "d/a.txt"].map(|name| world.read(&format!("ws/{name}")).unwrap_or_default());
    patch("*** Update File: z.txt\n-old\n+new\n").ends(1, &["No file was changed", "read-only"]);
    assert_eq!(contents(), ["old\n", "old\n", "", ""]);
    patch("").ends(0, &["A c.txt\nD b.txt\nR a.txt -> d/a.txt"]);
    assert_eq!(contents(), ["", "", "new\n", "moved\n"]);
}

#[test]
fn ls_and_grep_cut_long_output_and_say_how_to_go_on() {
    let world = World::new().defaults(json!({ "grants": { "limits": { "outputKb": 2 } } }));
    (0..100).for_each(|number| world.write(&format!("ws/src/{number:03}.rs"), "fn a\r\nb\r\n"));
    world.write("ws/notes.md", "FN a\n");
    assert_eq!(world.call("ls", json!({})).ok(), "notes.md\nsrc/\n");
    world.call("ls", json!({ "path": "src" })).ends(0, &["000.rs\n", "more entries. Use offset="]);
    world.call("grep", json!({ "pattern": "a$", "glob": "*.rs" })).ends(0, &["src/000.rs:1:fn a\n", "Use offset="]);
    assert_eq!(world.call("grep", json!({ "pattern": "fn", "offset": 99 })).ok(), "src/099.rs:1:fn a\n");
    assert_eq!(
        world.call("grep", json!({ "pattern": "fn", "ignoreCase": true, "count": true })).ok(),
        "101 matching lines\n"
    );
}

#[test]
fn the_memory_tools_alone_reach_only_the_memory_files() {
    let world = World::new().agents(json!([{ "id": "main", "permissions": ["group:memory"] }]));
    world.write("ws/MEMORY.md", "Likes tea.\n");
    world.write("ws/memory/2026/01.md", "# Log\n\n船停在北码头。\n");
    world.write("ws/other.md", "北码头");
    let found = world.call("memory_search", json!({ "query": "北码头" })).json();
    assert_eq!(
        found["results"],
        json!([{ "path": "memory/2026/01.md", "startLine": 3, "endLine": 3, "score": 1.0, "snippet": "船停在北码头。" }])
    );
    assert_eq!(world.call("memory_get", json!({ "path": "memory/2026/01.md", "from": 3 })).ok(), "船停在北码头。\n");
    world.link("ws/memory/link.md", "../other.md");
    world
        .call("memory_get", json!({ "path": "memory/link.md" }))
        .ends(1, &["reading files needs a tool policy that admits `read`"]);
    world.call_as(&["--as-subagent"], "memory_search", json!({ "query": "tea" })).ends(1, &["subagent rules"]);
}

#[test]
fn grep_finds_the_last_line_whatever_the_files_length() {
    let world = World::new();
    for length in [0, 65_528, 65_529, 65_530, 1 << 20] {
        world.write(&format!("ws/{length}"), "\n".repeat(length) + "needle\n");
    }
    assert_eq!(world.call("grep", json!({ "pattern": "^needle$", "count": true })).ok(), "5 matching lines\n");
}

#[test]
fn grep_says_so_when_a_zero_byte_ends_the_search_of_a_text_file() {
    let world = World::new();
    world.write("ws/binary", "\0needle\n");
    assert_eq!(world.call("grep", json!({ "pattern": "needle" })).ok(), "No matches\n");
    world.call("grep", json!({ "pattern": "needle", "path": "binary" })).ends(0, &["binary: it holds a zero byte"]);
    world.write("ws/log", "needle\n".repeat(20_000) + "\0\nneedle\n");
    world.call("grep", json!({ "pattern": "needle", "count": true })).ends(0, &["log: it holds a zero byte"]);
}
