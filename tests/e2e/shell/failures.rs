//! `rm`, `mv`, `cp`, `ln` and `patch` give true exit codes, and a failed one loses nothing.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::exec;
use crate::support::*;

#[test]
fn a_removal_that_leaves_something_fails() {
    let world = World::new().defaults(json!({ "grants": { "hide": [".env"] } }));
    ["repo/.git/config", "repo/z", "other", "app/.env"]
        .into_iter()
        .for_each(|path| world.write(&format!("ws/{path}"), "x"));
    exec(&world, "rm -rf repo other").ends(1, &["cannot remove 'repo/.git/config'", "read-only"]);
    assert_eq!(
        ["repo/.git/config", "repo/z", "other"].map(|path| world.path("ws").join(path).exists()),
        [true, false, false]
    );
    exec(&world, "rm -rf app").ends(1, &["cannot remove 'app'"]);
    exec(&world, "rm -f app/.env").ends(1, &["hidden"]);
}

#[test]
fn a_refused_move_copy_or_link_changes_nothing() {
    let grants = json!({ "hide": [".env"], "readOnly": ["locked"], "limits": { "writeMb": 1 } });
    let world = World::new().defaults(json!({ "grants": grants }));
    for path in ["repo/a", "repo/.git/config", "repo/z", "app/a", "app/.env", "locked", "plain", "large/a"] {
        world.write(&format!("ws/{path}"), path);
    }
    world.write("ws/large/z", vec![0; 2 << 20]);
    world.link("ws/link", "plain");
    world.link("ws/to-large", "large");
    let before = world.snapshot("ws");
    for (command, cause) in [
        ("mv repo /tmp/repo", "read-only"),
        ("mv app /tmp/app", "hidden"),
        ("mv large /tmp/large", "/tmp may hold at most 1 MiB"),
        ("mv plain locked", "read-only"),
        ("mv -b locked plain", "read-only"),
        ("mv link plain", "same file"),
        ("cp -b link plain", "same file"),
        ("cp plain link", "same file"),
        ("cp -b large/a to-large/a", "same file"),
        ("mv large/a to-large/a", "same file"),
        ("cp -r large to-large/inner", "into itself"),
        ("cp -rL to-large large/inner", "into itself"),
        ("rm -r plain/", "Not a directory"),
        ("rm -rf to-large/", "Not a directory"),
        ("mv plain/ new", "Not a directory"),
        ("cp plain/ new", "Not a directory"),
        ("yes | cp /dev/stdin plain", "writeMb"),
        ("cp plain locked", "read-only"),
        ("ln -sf app plain", "a link must lead straight to a file"),
        ("ln -sf plain plain", "same file"),
        ("ln plain second", "two names"),
        ("rm -i plain", "unknown flag -i"),
        ("chown nobody plain", "not found"),
    ] {
        exec(&world, command).ends(1, &[cause]);
        assert!(world.snapshot("ws") == before, "{command}");
    }
}

#[test]
fn a_move_to_tmp_and_back_keeps_modes_and_links() {
    let world = World::new();
    world.write("ws/app/run", "x");
    world.link("ws/app/link", "run");
    std::fs::set_permissions(world.path("ws/app/run"), std::fs::Permissions::from_mode(0o750)).unwrap();
    exec(&world, "mv app /tmp/app && mv /tmp/app back").ok();
    assert_eq!(world.path("ws/back/run").metadata().unwrap().mode() & 0o777, 0o750);
    assert!(world.path("ws/back/link").is_symlink());
}

#[test]
#[cfg(target_os = "linux")]
fn a_move_between_disks_is_whole_or_leaves_both_sides_as_they_were() {
    let disk = tempfile::tempdir_in("/dev/shm").unwrap();
    let grants =
        json!({ "fs": [{ "host": "../far", "guest": "/far", "access": "write" }], "limits": { "writeMb": 1 } });
    let world = World::new().defaults(json!({ "workspace": disk.path(), "grants": grants }));
    ["far/small/a", "far/large/a"].into_iter().for_each(|path| world.write(path, "x"));
    world.link("far/small/0", "a");
    world.write("far/large/z", vec![0; 2 << 20]);
    let before = world.snapshot("far/large");
    exec(&world, "mv /far/large .").ends(1, &["writeMb"]);
    assert!(world.snapshot("far/large") == before && !disk.path().join("large").exists());
    exec(&world, "mv /far/small .").ok();
    assert_eq!(std::fs::read_to_string(disk.path().join("small/0")).unwrap(), "x");
    assert!(disk.path().join("small/0").is_symlink() && !world.path("far/small").exists());
}

#[test]
fn a_copy_that_follows_links_does_not_copy_its_own_target() {
    let world = World::new();
    world.write("ws/d/a", "x");
    world.link("ws/d/back", "../e");
    exec(&world, "cp -rL d e").ends(1, &["into itself"]);
    assert!(world.path("ws/e/a").exists() && !world.path("ws/e/back").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_appears_during_a_move_between_disks_stays() {
    let disk = tempfile::tempdir_in("/dev/shm").unwrap();
    let grants = json!({ "fs": [{ "host": "../far", "guest": "/far", "access": "write" }] });
    let world = World::new().defaults(json!({ "workspace": disk.path(), "grants": grants }));
    world.write("far/d/b", "moved");
    std::fs::create_dir(world.path("far/d/a")).unwrap();
    std::fs::create_dir(disk.path().join("d")).unwrap();
    // The move lists the source and makes `a`, and then waits for this lock to save `b`.
    let folder = std::fs::File::open(disk.path().join("d")).unwrap();
    folder.lock().unwrap();
    let running = world.start(&["call", "exec", &json!({ "command": "mv -T /far/d d" }).to_string()]);
    eventually(|| disk.path().join("d/a").exists());
    world.write("far/d/newcomer", "kept");
    folder.unlock().unwrap();
    running.finish().ends(1, &["still in '/far/d'"]);
    assert_eq!(world.read("far/d/newcomer").unwrap(), "kept");
    assert_eq!(world.path("far/d").read_dir().unwrap().count(), 1);
    assert_eq!(std::fs::read_to_string(disk.path().join("d/b")).unwrap(), "moved");
}

#[test]
fn a_command_that_fails_or_is_ended_halfway_leaves_its_file_as_it_was() {
    let world = World::new();
    world.write("ws/f", "a\né\n");
    for script in
        ["timeout 0.1 sed -i '2{:again;b again}' f", "iconv -t ASCII -o f f", "timeout 0.1 cp <(echo a; sleep 1) f"]
    {
        exec(&world, script).ends(1, &["exit code"]);
        assert_eq!(world.read("ws/f").unwrap(), "a\né\n", "{script}");
    }
}

#[test]
fn a_patch_that_cannot_be_applied_whole_changes_nothing() {
    let world = World::new().defaults(json!({ "grants": { "readOnly": ["locked"] } }));
    ["first", "f", "locked"].into_iter().for_each(|name| world.write(&format!("ws/{name}"), "1\n2\n3\n"));
    world.link("ws/link", "f");
    // An old time shows whether a file that is put back keeps its own.
    exec(&world, "touch -d 2020-01-01 first").ok();
    let before = world.snapshot("ws");
    let change = |name: &str| format!("--- {name}\n+++ {name}\n@@ -2 +2 @@\n-2\n+two\n");
    for (second, cause) in [
        (change("f").replace("-2\n", "-9\n"), "f: hunk #1 does not match"),
        (change("first"), "applied already"),
        (change("f") + "+more\n", "do not fit its numbers"),
        (change("f").replace("+2 @@", "+2,2 @@"), "do not fit its numbers"),
        (change("f") + "words\n@@ -3 +3 @@\n-3\n+three\n", "a hunk does not follow"),
        (change("missing"), "is -p right?"),
        (change("../workspace/f"), "no name inside this folder"),
        (change("/workspace/f"), "no name inside this folder"),
        (change("link"), "not a regular file"),
        (change("locked"), "read-only"),
        ("--- /dev/null\n+++ f\n@@ -0,0 +1 @@\n+0\n".into(), "it exists"),
        ("--- f\n+++ /dev/null\n@@ -1 +0,0 @@\n-1\n".into(), "other lines too"),
        (format!("diff --git f g\nrename from f\nrename to g\n{}", change("f")), "not supported"),
        ("diff --git e e\nnew file mode 100644\n".into(), "not supported"),
    ] {
        exec(&world, &format!("patch -p0 <<'END'\n{}{second}END", change("first"))).ends(1, &[cause]);
        assert_eq!(world.snapshot("ws"), before, "{second}");
    }
}
