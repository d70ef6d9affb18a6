//! Somebody else edits a file while a merge, an undo or a move is under way.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::super::history::parts_in;
use super::super::transaction::{MEANWHILE, STEPS_UNTIL_KILL};
use super::*;
use crate::layers::log::{Logged, Record};

fn add_line(mut file: &std::fs::File) {
    file.write_all(b"the user's\n").unwrap();
}

fn open(path: &Path) -> std::fs::File {
    std::fs::File::options().append(true).create(true).open(path).unwrap()
}

/// Has `act` done to `path` at this thread's first step after its transaction's plan has got the name `plan`.
fn during(world: &World, plan: &str, path: &str, act: fn(&Path)) {
    let (plan, mut path) = (world.home.undo().join(plan), Some(world.real(path)));
    MEANWHILE.set(Box::new(move || {
        if let Some(path) = path.take_if(|_| plan.exists()) {
            act(&path);
        }
    }));
}

fn edit_during(world: &World, plan: &str, path: &str) {
    during(world, plan, path, |path| add_line(&open(path)));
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
fn an_edit_to_a_file_that_an_undo_has_just_restored_is_not_taken_by_the_next_undo() {
    let world = World::holding(&[]);
    for text in ["first\n", "second\n"] {
        world.files("real", 0, true).write(&at("a"), text.as_bytes()).unwrap();
    }
    edit_during(&world, "applied.json", "a");
    world.undo("real", 1).unwrap();
    assert_eq!(conflicts(world.undo("real", 1)), ["a"]);
    assert_eq!(world.read("a").unwrap(), "first\nthe user's\n");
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
fn a_file_that_is_made_during_a_merge_is_neither_replaced_nor_removed_with_its_folder() {
    for (made, conflict) in [("new", "new"), ("emptied/file", "emptied")] {
        let world = World::holding(&[]);
        std::fs::create_dir(world.real("emptied")).unwrap();
        let files = world.files("real", 1, true);
        files.remove(&at("emptied"), true).unwrap();
        append(&files, "new", "drafted");
        edit_during(&world, "applying.json", made);
        assert_eq!(conflicts(world.merge(1, &[])), [conflict]);
        assert_eq!(world.read(made).unwrap(), "the user's\n");
    }
}

#[test]
fn a_folder_that_becomes_a_link_during_a_merge_is_not_followed() {
    let world = World::holding(&[("dir/old", "")]);
    append(&world.files("real", 1, true), "dir/new", "drafted");
    during(&world, "applying.json", "dir", |dir| {
        std::fs::rename(dir, dir.with_file_name("elsewhere")).unwrap();
        std::os::unix::fs::symlink("elsewhere", dir).unwrap();
    });
    assert!(world.merge(1, &[]).unwrap_err().to_string().contains("has become a link"));
    assert_eq!(world.read("elsewhere/new"), None);
}

#[test]
fn an_edit_after_a_merge_was_killed_outlives_the_recovery() {
    let is_half_merged = |world: &World| world.read("a").is_some_and(|text| text == "new\n");
    let killed_after = |steps| {
        let world = with_drafted_edits();
        STEPS_UNTIL_KILL.set(steps);
        world.merge(1, &[]).unwrap_err();
        STEPS_UNTIL_KILL.set(u64::MAX);
        world
    };
    let world = (0..).map(killed_after).find(is_half_merged).unwrap();
    add_line(&open(&world.real("a")));
    recover(&world.home).unwrap();
    assert_eq!([world.read("a").unwrap(), world.read("b").unwrap()], ["new\nthe user's\n", "old\n"]);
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

/// The kernel writes a mapped page back through whichever handle is open, on another thread.
#[test]
fn a_write_stays_in_place_while_the_same_handle_appends() {
    let world = World::holding(&[("log", "first bytes")]);
    let files = world.files("real", 0, true).by(None);
    let log = files.open_file(&at("log"), crate::fs::Open { write: true, ..Default::default() }).unwrap();
    std::thread::scope(|threads| {
        for offset in [None, Some(10)] {
            let (files, log) = (&files, &log);
            threads.spawn(move || (0..10_000).for_each(|_| files.write_at(log, b"x", offset).unwrap()));
        }
    });
    assert_eq!(world.read("log").unwrap().len(), 11 + 10_000);
}
