//! A byte-order mark is honoured, and any other encoding is named.

use crate::support::*;

/// `龙虾 old` and a line break.
const GBK: &[u8] = b"\xc1\xfa\xcf\xba old\r\n";

fn utf_16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes_of).collect()
}

fn bytes(world: &World, name: &str) -> Vec<u8> {
    std::fs::read(world.path("ws").join(name)).unwrap()
}

fn patch(old: &str, new: &str) -> String {
    format!("*** Begin Patch\n*** Update File: a\n-{old}\n+{new}\n*** End Patch")
}

#[test]
fn utf_16_with_a_mark_is_read_searched_and_changed_and_stays_utf_16() {
    let world = World::new();
    for bytes_of in [u16::to_le_bytes, u16::to_be_bytes] {
        world.write("ws/a", utf_16("\u{feff}one\r\n龙虾 🦞\r\n", bytes_of));
        assert_eq!(
            world.call_as(&["--json"], "read", json!({ "path": "a" })).json()["content"][0]["text"],
            "one\r\n龙虾 🦞\r\n"
        );
        assert_eq!(world.call("grep", json!({ "pattern": "虾" })).ok(), "a:2:龙虾 🦞\n");
        world.call("edit", json!({ "path": "a", "oldText": "龙虾", "newText": "蟹\n蟹", "encoding": "gbk" })).ok();
        world.call("apply_patch", json!({ "input": patch("one", "é") })).ok();
        assert_eq!(bytes(&world, "a"), utf_16("\u{feff}é\r\n蟹\r\n蟹 🦞\r\n", bytes_of));
    }
    world.call("write", json!({ "path": "b", "content": "é", "encoding": "utf-16" })).ok();
    assert_eq!(bytes(&world, "b"), b"\xff\xfe\xe9\0");
}

#[test]
fn another_encoding_is_refused_with_the_parameter_that_reads_and_keeps_it() {
    let world = World::new();
    world.write("ws/a", GBK);
    let calls = [
        ("read", json!({ "path": "a" }), 1, "龙虾 old"),
        ("grep", json!({ "pattern": "龙虾" }), 0, "a:1:龙虾 old"),
        ("edit", json!({ "path": "a", "oldText": "old", "newText": "新" }), 1, "Made 1 edit"),
        ("apply_patch", json!({ "input": patch("龙虾 新", "龙虾 新!") }), 1, "M a"),
    ];
    for (tool, mut arguments, code, result) in calls {
        world.call(tool, arguments.clone()).ends(code, &["with the parameter encoding"]);
        arguments["encoding"] = "GBK".into();
        world.call(tool, arguments).ends(0, &[result]);
    }
    assert_eq!(bytes(&world, "a"), b"\xc1\xfa\xcf\xba \xd0\xc2!\r\n");
    world.call("write", json!({ "path": "b", "content": "龙虾 old\r\n", "encoding": "cp936" })).ok();
    assert_eq!(bytes(&world, "b"), GBK);
    world.call("read", json!({ "path": "b", "encoding": "utf-8" })).ends(0, &["\u{fffd}", " old", "not all UTF-8"]);
    world.write("ws/c", "padded\0\0");
    world.call("read", json!({ "path": "c", "encoding": "utf-8" })).ends(0, &["padded"]);
    world.call("read", json!({ "path": "b", "encoding": "klingon" })).ends(1, &["klingon is not known", "gb18030"]);
}

#[test]
fn a_change_that_an_encoding_cannot_hold_changes_nothing() {
    let world = World::new();
    // Shift JIS has two codes for ≒, and this is the one that is not written.
    for (content, encoding, cause) in
        [(GBK, "gbk", "GBK has no character '🦞'"), (b"\x87\x90 old", "shift_jis", "alter other characters")]
    {
        world.write("ws/a", content);
        world
            .call("edit", json!({ "path": "a", "oldText": "old", "newText": "🦞", "encoding": encoding }))
            .ends(1, &[cause]);
        world
            .call("write", json!({ "path": "a", "content": "🦞", "encoding": encoding }))
            .ends(1, &["has no character"]);
        assert_eq!(bytes(&world, "a"), content);
    }
}
