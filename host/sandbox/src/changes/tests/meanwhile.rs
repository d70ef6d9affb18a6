//! Somebody else edits a file while a merge, an undo or a move is under way.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::super::history::parts_in;
use super::super::transaction::MEANWHILE;
use super::*;
use crate::layers::log::{Logged, Record};

fn add_line(mut file: &std::fs::File) {
    file.write_all(b"the user's\n").unwrap();
}

fn open(path: &Path) -> std::fs::File {
    std::fs::File::options().append(true).open(path).unwrap()
}

/// Adds a line to `path` at this thread's first step after its transaction's plan has got the name `plan`.
fn edit_during(world: &World, plan: &str, path: &str) {
    let (plan, mut path) = (world.home.undo().join(plan), Some(world.real(path)));
    MEANWHILE.set(Box::new(move || {
        if let Some(path) = path.take_if(|_| plan.exists()) {
            add_line(&open(&path));
        }
    }));
}

fn with_drafted_edits() -> World {
    let world = World::holding(&[("a", "old\n"), ("b", "old\n")]);
    for path in ["a", "b"] {
        world.files("real", 1, true).write(&at(path), b"new\n").unwrap();
    }
    world
}

#[test]
fn an_edit_to_a_file_that_a_merge_has_just_written_is_not_undone_with_it() {
    let world = with_drafted_edits();
    edit_during(&world, "applied.json", "a");
    world.merge(1, &[]).unwrap();
    assert_eq!(conflicts(world.undo("real", 1)), ["a"]);
    assert_eq!(world.read("a").unwrap(), "new\nthe user's\n");
}

#[test]
fn an_edit_that_stops_a_merge_is_kept_and_is_no_request() {
    let world = with_drafted_edits();
    edit_during(&world, "applying.json", "b");
    assert_eq!(conflicts(world.merge(1, &[])), ["b"]);
    assert_eq!(world.undo("real", 1).unwrap().0, 0);
    assert_eq!([world.read("a").unwrap(), world.read("b").unwrap()], ["old\n", "old\nthe user's\n"]);
}

#[test]
fn an_edit_to_a_file_that_undo_is_about_to_cut_back_stops_the_whole_undo() {
    let large = "x".repeat(LARGE);
    let world = World::holding(&[("a", &large), ("b", &large)]);
    let files = world.files("real", 0, true);
    for path in ["a", "b"] {
        append(&files, path, "more\n");
    }
    edit_during(&world, "applying.json", "b");
    assert_eq!(conflicts(world.undo("real", 1)), ["b"]);
    let end = |path| world.read(path).unwrap().split_off(LARGE);
    assert_eq!([end("a"), end("b")], ["more\n", "more\nthe user's\n"]);
    world.undo_except(&["b"]).unwrap();
    assert_eq!([end("a"), end("b")], ["", "more\nthe user's\n"]);
}

#[test]
fn an_edit_to_a_file_whose_folder_is_being_moved_is_not_undone_with_the_move() {
    let names: Vec<String> = (0..300).map(|number| format!("old/{number}")).collect();
    let world = World::holding(&names.iter().map(|name| (name.as_str(), "text\n")).collect::<Vec<_>>());
    let handles: Vec<(PathBuf, _)> = names.iter().map(|name| (world.real(name), open(&world.real(name)))).collect();
    let first_copied = || {
        let part = parts_in(&world.home.history("real")).unwrap().pop()?;
        Logged::read(&part.folder).unwrap().records.iter().find_map(|record| match record {
            Record::Before(state) => handles.iter().find(|(path, _)| *path == state.path.0),
            _ => None,
        })
    };
    let edited = std::thread::scope(|scope| {
        let moving = scope.spawn(|| world.files("real", 0, true).rename(&at("old"), &at("new")).unwrap());
        while !moving.is_finished() && first_copied().is_none() {}
        let (path, handle) = first_copied().unwrap();
        add_line(handle);
        path.file_name().unwrap().to_str().unwrap()
    });
    assert_eq!(conflicts(world.undo("real", 1)), [edited]);
}

#[test]
fn an_edit_between_two_changes_of_one_request_is_not_undone_with_them() {
    let world = World::holding(&[("a", "old\n")]);
    let files = world.files("real", 0, true);
    append(&files, "a", "first\n");
    add_line(&open(&world.real("a")));
    append(&files, "a", "second\n");
    assert_eq!(conflicts(world.undo("real", 1)), ["a"]);
}
