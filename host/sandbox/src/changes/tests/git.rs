//! A merge or an undo writes nothing that could steer git, unless it has been judged under that name.

use super::*;
use crate::layers::in_draft;

const HEAD: &str = "ref: refs/heads/main\n";

#[test]
fn a_file_that_only_has_the_id_of_a_lost_one_does_not_take_its_place() {
    for (lost, forged) in [(".git/config", "[a]b = c"), ("bare/packed-refs", "0 stash\n"), ("origin", "gitdir: ")] {
        let mut world = World::holding(&[(lost, "# before"), ("bare/HEAD", HEAD)]);
        world.max_kept_bytes = 0;
        let time = world.real(lost).metadata().unwrap().modified().unwrap();
        // This stands for the disk, which may give a removed file's inode to the next new one.
        std::fs::hard_link(world.real(lost), world.path("inode")).unwrap();
        let files = world.files("real", 0, true);
        files.remove(&at(lost), false).unwrap();
        append(&files, "new", "a");
        drop(files);
        std::fs::write(world.path("inode"), forged).unwrap();
        std::fs::File::open(world.path("inode")).unwrap().set_modified(time).unwrap();
        std::fs::rename(world.path("inode"), world.real("new")).unwrap();
        let name = lost.rsplit('/').next().unwrap();
        assert!(conflicts(world.undo("real", 1)).contains(&name.into()), "{lost}");
    }
}

#[test]
fn a_moved_repository_is_put_back_only_from_copies() {
    for max_kept_bytes in [0, u64::MAX] {
        let mut world = World::holding(&[("a/.git/config", "# settings"), ("a/.git/description", "data")]);
        world.max_kept_bytes = max_kept_bytes;
        let original = world.tree("real");
        world.files("real", 0, true).rename(&at("a"), &at("b")).unwrap();
        let outcome = world.undo("real", 1);
        if max_kept_bytes == 0 {
            assert_eq!(conflicts(outcome), ["config", "config"]);
        } else {
            assert_eq!(world.tree("real"), original, "{outcome:?}");
        }
    }
}

#[test]
fn undo_merges_no_lines_of_a_bare_repositorys_files() {
    let world = World::holding(&[("bare/HEAD", HEAD), ("bare/packed-refs", "# 1\n# 2\n# 3\n")]);
    world.whole_request(|files| append(files, "bare/packed-refs", "# 4\n"));
    std::fs::write(world.real("bare/packed-refs"), "# one\n# 2\n# 3\n# 4\n").unwrap();
    assert_eq!(conflicts(world.undo("real", 1)), ["packed-refs"]);
}

#[test]
fn neither_a_merge_nor_an_undo_leaves_a_pointer_by_another_name() {
    let world = World::holding(&[("origin", "1\n2\n3\n")]);
    append(&world.files("real", 1, true), "new", "a");
    std::fs::write(in_draft(&world.drafts(1)[0], &world.real("new")), "gitdir: a").unwrap();
    assert!(world.merge(1, &[]).unwrap_err().to_string().contains("only a .git may"));

    world.whole_request(|files| append(files, "origin", "4\n"));
    std::fs::write(world.real("origin"), "gitdir: a\n2\n3\n4\n").unwrap();
    assert_eq!(conflicts(world.undo("real", 1)), ["origin"]);
}
