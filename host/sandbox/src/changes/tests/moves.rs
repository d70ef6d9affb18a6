//! Undo never loses a file that was only moved.

use super::*;

/// Undo keeps no content in it.
fn with_one_file() -> World {
    let mut world = World::holding(&[("dir/only", "the only copy")]);
    world.max_kept_bytes = 0;
    world
}

#[test]
fn a_moved_file_of_which_no_copy_was_kept_is_put_back() {
    for requests_at_once in [1, 2] {
        let world = with_one_file();
        let original = world.tree("real");
        world.files("real", 0, true).rename(&at("dir"), &at("archive")).unwrap();
        world.files("real", 0, true).rename(&at("archive/only"), &at("last")).unwrap();
        for _ in 0..2 / requests_at_once {
            world.undo("real", requests_at_once).unwrap();
        }
        assert_eq!(world.tree("real"), original);
    }
}

#[test]
fn leaving_out_the_old_name_of_a_moved_file_does_not_remove_it() {
    for max_kept_bytes in [0, u64::MAX] {
        let mut world = with_one_file();
        world.max_kept_bytes = max_kept_bytes;
        world.files("real", 0, true).rename(&at("dir/only"), &at("moved")).unwrap();
        assert_eq!(conflicts(world.undo_except(&["dir"])), ["moved"]);
    }
}

#[test]
fn a_file_that_was_moved_and_then_changed_is_not_removed_while_the_rest_is_undone() {
    let world = with_one_file();
    let files = world.files("real", 0, true);
    files.rename(&at("dir"), &at("archive")).unwrap();
    files.write(&at("archive/only"), b"the only copy, revised").unwrap();
    files.rename(&at("archive/only"), &at("last")).unwrap();
    files.write(&at("unrelated"), b"x").unwrap();
    assert_eq!(conflicts(world.undo("real", 1)), ["only", "last"]);
    assert_eq!(conflicts(world.undo_except(&["dir/only"])), ["last"]);
    world.undo_except(&["dir/only", "last"]).unwrap();
    assert_eq!([world.read("last"), world.read("unrelated")], [Some("the only copy, revised".into()), None]);
}

#[test]
fn a_file_that_a_merge_has_moved_is_not_removed() {
    let world = with_one_file();
    world.files("real", 1, true).rename(&at("dir/only"), &at("moved")).unwrap();
    world.merge(1, &[]).unwrap();
    assert_eq!(conflicts(world.undo_except(&["dir/only"])), ["moved"]);
}
