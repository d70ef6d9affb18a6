//! What a removal keeps in a draft, and what a merge or an undo may neither remove nor bring about.

use super::*;
use crate::layers::in_draft;
use crate::layers::log::{Log, Record};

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
fn a_folder_that_undo_would_remove_stays_for_somebody_elses_file() {
    let world = World::holding(&[]);
    let files = world.files("real", 0, true);
    files.make_dir(&at("made")).unwrap();
    append(&files, "made/agents", "a");
    std::fs::write(world.real("made/users"), "b").unwrap();
    world.undo("real", 1).unwrap();
    assert_eq!([world.read("made/agents"), world.read("made/users")], [None, Some("b".into())]);
}

#[test]
fn undo_leaves_an_object_in_its_repository() {
    let world = World::holding(&[(".git/HEAD", "ref: refs/heads/main\n"), (".git/objects/ab/other", "")]);
    let (files, object) = (world.files("real", 0, true), format!(".git/objects/ab/{}", "c".repeat(38)));
    // An unfinished one needs no verdict.
    append(&files, &object, "\0");
    append(&files, "file", "a");
    world.undo("real", 1).unwrap();
    assert_eq!([world.read(&object), world.read("file")], [Some("\0".into()), None]);
}

#[test]
fn a_request_with_more_paths_than_were_recorded_is_not_half_undone() {
    let world = World::holding(&[]);
    append(&world.files("real", 0, true), "file", "a");
    let part = history::parts_in(&world.home.history("real")).unwrap().remove(0);
    Log::open(&part.folder).unwrap().add(&[Record::Overflowed]).unwrap();
    assert!(matches!(world.undo("real", 1), Err(Error::Overflowed)));
    assert_eq!(world.read("file").unwrap(), "a");
}

#[test]
fn a_merge_makes_no_head_of_a_repository() {
    let world = World::holding(&[("x/HEAD", "a heading")]);
    append(&world.files("real", 1, true), "x/HEAD", ", longer");
    // No guest could write this, so it stands for content that is unsafe only where it is merged to.
    std::fs::write(in_draft(&world.drafts(1)[0], &world.real("x/HEAD")), "ref: refs/heads/main\n").unwrap();
    assert!(world.merge(1, &[]).unwrap_err().to_string().contains("bare git repository"));
    assert_eq!(world.read("x/HEAD").unwrap(), "a heading");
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
