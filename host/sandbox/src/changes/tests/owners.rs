//! Owners, and the modes that bind every user but root.

use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use rustix::process::{Uid, geteuid};

use super::*;

const NOBODY: u32 = 65534;

/// Runs `act` on a thread that is not root's.
fn unprivileged<T: Send>(act: impl FnOnce() -> T + Send) -> T {
    let run = || {
        if geteuid().is_root() {
            rustix::thread::set_thread_uid(Uid::from_raw(NOBODY)).unwrap();
        }
        act()
    };
    std::thread::scope(|scope| scope.spawn(run).join().unwrap())
}

fn set_mode(path: &Path, mode: u32) {
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode)).unwrap();
}

fn with_read_only_folder() -> World {
    let world = World::holding(&[("ro/file", "a\n"), ("ro/inner/file", "a\n")]);
    set_mode(&world.real("ro/inner"), 0o555);
    set_mode(&world.real("ro"), 0o555);
    world
}

fn remove(world: World) {
    crate::removal::remove_tree(&world.path("")).unwrap();
}

#[test]
fn a_read_only_folder_is_merged_by_name_and_the_rest_after_it() {
    unprivileged(|| {
        let world = World::holding(&[]);
        let files = world.files("real", 1, true);
        files.make_dir(&at("module")).unwrap();
        append(&files, "module/file", "1");
        files.set_mode(&at("module"), 0o555).unwrap();
        append(&files, "other", "2");
        let drafted = through(&files);
        world.merge(1, &[world.real("module")]).unwrap();
        recover(&world.home).unwrap();
        assert_eq!(through(&files), drafted);
        world.merge(1, &[]).unwrap();
        assert_eq!(world.tree("real"), drafted);
        remove(world);
    });
}

#[test]
fn a_large_read_only_file_that_only_grew_is_restored() {
    unprivileged(|| {
        let world = World::holding(&[("log", &"x".repeat(LARGE))]);
        set_mode(&world.real("log"), 0o444);
        let files = world.files("real", 0, true);
        files.set_mode(&at("log"), 0o644).unwrap();
        append(&files, "log", "more");
        files.set_mode(&at("log"), 0o444).unwrap();
        world.undo("real", 1).unwrap();
        let restored = world.real("log").metadata().unwrap();
        assert_eq!((restored.len(), restored.mode() & 0o777), (LARGE as u64, 0o444));
    });
}

#[test]
fn a_read_only_folder_keeps_its_mode_through_drafts_merges_and_undo() {
    let changes: [fn(&crate::fs::Files); 3] = [
        |files| append(files, "ro/inner/file", "b\n"),
        |files| files.rename(&at("ro"), &at("moved")).unwrap(),
        |files| {
            files.make_dir_with_mode(&at("made"), 0o555).unwrap();
            files.make_dir_with_mode(&at("gone"), 0o555).unwrap();
            files.remove(&at("gone"), true).unwrap();
        },
    ];
    for change in changes {
        unprivileged(|| {
            let world = with_read_only_folder();
            let original = world.tree("real");
            change(&world.files("real", 0, true));
            let changed = world.tree("real");
            world.undo("real", 1).unwrap();
            assert_eq!(world.tree("real"), original);

            change(&world.files("real", 2, true));
            assert_eq!(through(&world.files("real", 2, true)), changed);
            world.merge(2, &[]).unwrap();
            world.merge(1, &[]).unwrap();
            assert_eq!(world.tree("real"), changed);
            world.undo("real", 1).unwrap();
            assert_eq!(world.tree("real"), original);
            remove(world);
        });
    }
}

#[test]
fn undo_restores_owners() {
    let world = World::holding(&[("dir/removed", "a"), ("replaced", "a")]);
    std::os::unix::fs::symlink("removed", world.real("dir/link")).unwrap();
    let paths = ["dir/link", "dir/removed", "dir", "replaced"];
    // Only root can give a file away.
    for path in paths.iter().filter(|_| geteuid().is_root()) {
        lchown(world.real(path), Some(NOBODY), Some(NOBODY - 1)).unwrap();
    }
    set_mode(&world.real("dir/removed"), 0o6755);
    let owners = || {
        let found = paths.map(|path| world.real(path).symlink_metadata().unwrap());
        found.map(|found| (found.uid(), found.gid(), found.mode()))
    };
    let (original, files) = (owners(), world.files("real", 0, true));
    for path in paths {
        files.remove(&at(path), path == "dir").unwrap();
    }
    append(&files, "replaced", "b");
    world.undo("real", 1).unwrap();
    assert_eq!(owners(), original);

    append(&world.files("real", 1, true), "replaced", "b");
    world.merge(1, &[]).unwrap();
    assert_eq!(owners(), original);
}

#[test]
fn a_restored_file_has_its_set_id_bits_only_if_it_has_its_owner() {
    let world = unprivileged(|| World::holding(&[]));
    std::fs::write(world.real("program"), "a").unwrap();
    set_mode(&world.real("program"), 0o6755);
    unprivileged(|| {
        world.files("real", 0, true).remove(&at("program"), false).unwrap();
        world.undo("real", 1).unwrap();
    });
    let restored = world.real("program").metadata().unwrap();
    assert_eq!(restored.mode() & 0o7777, if restored.uid() == geteuid().as_raw() { 0o6755 } else { 0o755 });
}
