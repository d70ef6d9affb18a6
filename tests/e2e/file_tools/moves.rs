//! `apply_patch` deletes and moves any file.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn patch(world: &World, changes: &str) -> Ran {
    world.call("apply_patch", json!({ "input": format!("*** Begin Patch\n{changes}\n*** End Patch") }))
}

fn moving(from: &str, to: &str) -> String {
    format!("*** Update File: {from}\n*** Move to: {to}\n")
}

fn with_files(world: World) -> World {
    world.write("ws/a.png", b"\x89PNG\xff");
    world.write("ws/other", "other\n");
    world.write("ws/run.sh", "old\n");
    std::fs::set_permissions(world.path("ws/run.sh"), Permissions::from_mode(0o755)).unwrap();
    world
}

/// A file's text, and whether it can be run.
fn state(world: &World, name: &str) -> Option<(String, bool)> {
    let text = world.read(&format!("ws/{name}"))?;
    Some((text, world.path("ws").join(name).metadata().unwrap().permissions().mode() & 0o777 == 0o755))
}

#[test]
fn a_file_that_is_not_text_can_be_moved_and_deleted() {
    let world = with_files(World::new());
    patch(&world, &moving("a.png", "pictures/b.png")).ok();
    assert_eq!(std::fs::read(world.path("ws/pictures/b.png")).unwrap(), b"\x89PNG\xff");
    patch(&world, "*** Delete File: pictures/b.png").ok();
    assert!(!world.path("ws/pictures/b.png").exists() && !world.path("ws/a.png").exists());
}

#[test]
fn a_moved_file_keeps_its_mode() {
    for (changes, name, text) in [
        (moving("run.sh", "bin/go") + "-old\n+new", "bin/go", "new\n"),
        (moving("run.sh", "b") + &moving("b", "c"), "c", "old\n"),
        (moving("other", "z") + &moving("run.sh", "other"), "other", "old\n"),
        ("*** Delete File: other\n".to_string() + &moving("run.sh", "other"), "other", "old\n"),
    ] {
        let world = with_files(World::new());
        patch(&world, &changes).ok();
        assert_eq!([state(&world, name), state(&world, "run.sh")], [Some((text.into(), true)), None], "{changes}");
    }
}

#[test]
fn two_files_can_swap_names() {
    let world = with_files(World::new());
    patch(&world, &[moving("run.sh", "t"), moving("other", "run.sh"), moving("t", "other")].concat()).ok();
    assert_eq!([world.read("ws/run.sh").unwrap(), world.read("ws/other").unwrap()], ["other\n", "old\n"]);
}

#[test]
fn a_move_is_taken_back_with_its_mode_when_a_later_change_fails() {
    let world = with_files(World::new().defaults(json!({ "grants": { "readOnly": ["other"] } })));
    patch(&world, &(moving("run.sh", "go") + "-old\n+new\n*** Delete File: other")).ends(1, &["No file was changed"]);
    assert_eq!([state(&world, "run.sh"), state(&world, "go")], [Some(("old\n".into(), true)), None]);
}
