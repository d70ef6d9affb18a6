//! `creel restore` of archives that creel did not write: one of the first format, and damaged or hostile ones.

use std::fs::Permissions;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};

use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{Builder, EntryType, Header};

use crate::support::*;

/// Its entries, in a world with no home.
fn sample() -> (World, Vec<Value>) {
    let world = World::new();
    world.store().execute_batch(&include_str!("../../compat/store-3.sql").replace("{root}/", &world.host(""))).unwrap();
    std::fs::rename(world.path("home/creel.sqlite"), world.path("store-3.sql")).unwrap();
    std::fs::remove_dir_all(world.path("home")).unwrap();
    let sample: Value = include_str!("../../compat/backup-1.json").replace("{root}/", &world.host("")).parse().unwrap();
    (world, sample["entries"].as_array().unwrap().clone())
}

fn archive(world: &World, entries: &[Value]) -> Vec<u8> {
    let mut archive = Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
    for entry in entries {
        let text = |name: &str| entry[name].as_str().unwrap_or_default();
        let content = match (entry.get("json"), text("store")) {
            (Some(json), _) => json.to_string().into_bytes(),
            (None, "") => text("text").into(),
            (None, store) => std::fs::read(world.path(store)).unwrap(),
        };
        let mut header = Header::new_gnu();
        header.set_entry_type(match text("kind") {
            "" => EntryType::Regular,
            "folder" => EntryType::Directory,
            "link" => EntryType::Symlink,
            "fifo" => EntryType::Fifo,
            "hard link" => EntryType::Link,
            "long name" => EntryType::GNULongName,
            _ => EntryType::Char,
        });
        // The setters refuse the names that matter here.
        let fields = header.as_old_mut();
        fields.name[..text("path").len()].copy_from_slice(text("path").as_bytes());
        fields.linkname[..text("target").len()].copy_from_slice(text("target").as_bytes());
        header.set_mode(entry["mode"].as_u64().unwrap_or(0o600) as u32);
        header.set_mtime(1_000_000_000);
        header.set_size(entry["size"].as_u64().unwrap_or(content.len() as u64));
        header.set_cksum();
        archive.append(&header, &content[..]).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

#[track_caller]
fn is_refused(world: &World, archive: &[u8], words: &str) {
    world.write("saved", archive);
    let before = world.snapshot("");
    world.creel(&["restore", "saved"]).ends(1, &[words]);
    assert!(world.snapshot("") == before, "something was changed, though {words}");
}

#[test]
fn a_backup_of_the_first_format_is_restored_whole() {
    let (world, entries) = sample();
    world.write("saved", archive(&world, &entries));
    world.creel(&["restore", "saved"]).ends(0, &["2026-12-31 09:00:00 UTC", "the workspace of main"]);
    assert_eq!(world.status("agent:main:main"), "waiting");
    assert_eq!(
        ["data/link", "gateway-token"].map(|path| world.read(&format!("home/{path}")).unwrap()),
        ["kept", "token\n"]
    );
    let [folder, file, pipe] = ["", "file", "pipe"].map(|name| world.path("home/data").join(name).metadata().unwrap());
    assert_eq!((folder.mode() & 0o777, file.mode() & 0o777, file.mtime()), (0o555, 0o640, 1_000_000_000));
    assert!(pipe.file_type().is_fifo());
    std::fs::set_permissions(world.path("home/data"), Permissions::from_mode(0o700)).unwrap();
}

#[test]
fn a_damaged_backup_changes_nothing() {
    let (world, entries) = sample();
    let whole = archive(&world, &entries);
    let changed = |position: usize, entry: Value| {
        let mut entries = entries.clone();
        entries[position] = entry;
        archive(&world, &entries)
    };
    is_refused(&world, b"plain text", "no backup of creel's");
    is_refused(&world, &archive(&world, &entries[1..]), "no backup of creel's");
    is_refused(&world, &archive(&world, &entries[..1]), "holds no store");
    is_refused(&world, &whole[..whole.len() / 2], "damaged or cut short");
    is_refused(&world, &whole[..whole.len() - 1], "damaged or cut short");
    is_refused(&world, &patched(whole.clone(), b"token\n", b"taken\n"), "damaged or cut short");
    is_refused(&world, &changed(0, json!({ "path": "creel-backup.json", "json": { "format": 2 } })), "upgrade creel");
    is_refused(&world, &changed(1, json!({ "path": "home/creel.sqlite", "text": "" })), "its store cannot be used");
    // Its row and its index no longer agree.
    let store = std::fs::read(world.path("store-3.sql")).unwrap();
    world.write("store-3.sql", patched(store, b"1fe40a87-fe32", b"2fe40a87-fe32"));
    is_refused(&world, &archive(&world, &entries), "its store cannot be used");
}

#[test]
fn a_hostile_archive_changes_nothing() {
    let (world, entries) = sample();
    world.write("ws/victim", "mine");
    let link = |path: &str, target: &str| json!({ "path": path, "kind": "link", "target": target });
    let file = |path: &str| json!({ "path": path, "text": "theirs" });
    let cases = [
        (vec![file("home/../../ws/new")], "no path inside a home"),
        (vec![file("ws/new")], "no path inside a home"),
        (vec![file("/home/new")], "no path inside a home"),
        (vec![link("home/way", "../../ws"), file("home/way/new")], "does not follow a folder"),
        (vec![link("home/way", "../../ws/victim"), file("home/way")], "File exists"),
        (vec![link("home/undo", "../../ws")], "creel saves no such thing"),
        (vec![file("home/creel.sqlite-wal")], "creel saves no such thing"),
        (
            vec![json!({ "path": "home/undo", "kind": "folder" }), file("home/undo/applying.json")],
            "creel saves no such thing",
        ),
        (vec![json!({ "path": "home/way", "kind": "hard link", "target": "../../ws/victim" })], "is no file, folder"),
        (vec![json!({ "path": "home/way", "kind": "device" })], "is no file, folder"),
        (vec![json!({ "path": "home/large", "size": 1_u64 << 60 })], "MiB that are free"),
        (
            vec![json!({ "path": "home/x", "kind": "long name", "text": "n".repeat(1 << 20) }), file("home/x")],
            "over 1 MiB",
        ),
    ];
    for (more, words) in cases {
        is_refused(&world, &archive(&world, &[entries.clone(), more].concat()), words);
    }
}
