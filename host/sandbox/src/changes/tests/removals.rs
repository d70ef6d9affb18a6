//! What a removal keeps in a draft, and what taking one back may not bring about.

use super::*;

fn bytes_in(folder: &std::path::Path) -> u64 {
    let size = |entry: std::io::Result<std::fs::DirEntry>| {
        let entry = entry.unwrap();
        if entry.path().is_dir() { bytes_in(&entry.path()) } else { entry.metadata().unwrap().len() }
    };
    folder.read_dir().unwrap().map(size).sum()
}

#[test]
fn a_removal_in_a_draft_copies_nothing_and_is_a_conflict_if_the_file_has_changed() {
    let text = "line\n".repeat(100_000);
    let world = World::holding(&[("a", &text), ("b", &text)]);
    for path in ["a", "b"] {
        world.files("real", 1, true).remove(&at(path), false).unwrap();
    }
    assert!(bytes_in(&world.drafts(1)[0]) < 10_000);
    std::fs::write(world.real("b"), "the user's").unwrap();
    assert_eq!(conflicts(world.merge(1, &[])), ["b"]);
    world.merge(1, &[world.real("a")]).unwrap();
    assert_eq!([world.read("a"), world.read("b")], [None, Some("the user's".into())]);
}

#[test]
fn a_file_that_a_draft_removes_and_makes_again_is_copied_once_and_merges_by_lines() {
    let middle = "line\n".repeat(10_000);
    let world = World::holding(&[("a", &format!("first\n{middle}last\n"))]);
    let files = world.files("real", 1, true);
    for _ in 0..5 {
        files.remove(&at("a"), false).unwrap();
        append(&files, "a", &format!("the agent's\n{middle}last\n"));
    }
    assert!(bytes_in(&world.drafts(1)[0]) < 3 * middle.len() as u64);
    std::fs::write(world.real("a"), format!("first\n{middle}the user's\n")).unwrap();
    world.merge(1, &[]).unwrap();
    assert!(world.read("a") == Some(format!("the agent's\n{middle}the user's\n")));
}

#[test]
fn undo_brings_no_head_of_a_repository_together_with_settings() {
    let head = "ref: refs/heads/main\n";
    let world = World::holding(&[("x/HEAD", head), ("y/HEAD", head), ("z/HEAD", "a heading"), ("z/config", "")]);
    let files = world.files("real", 0, true);
    for path in ["x/HEAD", "y/HEAD", "z/HEAD"] {
        files.remove(&at(path), false).unwrap();
    }
    std::fs::write(world.real("x/config"), "another session's").unwrap();
    assert_eq!(conflicts(world.undo("real", 1)), ["HEAD"]);
    world.undo_except(&["x"]).unwrap();
    assert_eq!(["x/HEAD", "y/HEAD", "z/HEAD"].map(|path| world.real(path).exists()), [false, true, true]);

    world.files("real", 0, true).remove(&at("x/config"), false).unwrap();
    std::fs::write(world.real("x/HEAD"), head).unwrap();
    assert_eq!(conflicts(world.undo("real", 1)), ["config"]);
}
