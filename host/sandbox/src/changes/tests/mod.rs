//! Seeded trees and operations, and single cases in the modules. `CREEL_DRAFTS=N` tries N seeds.

mod crashes;
mod git;
mod meanwhile;
mod moves;
mod operations;
mod owners;
mod removals;
mod world;

use std::process::Command;

use creel_core::path::GuestPath;

use self::operations::Operation;
use self::world::{Entry, Tree, World, on_disk, through};
use super::*;

/// Over this size, undo keeps no copy of a file that only grows.
const LARGE: usize = (1 << 20) + 1;

fn at(path: &str) -> GuestPath {
    GuestPath::new(path)
}

fn append(files: &crate::fs::Files, path: &str, text: &str) {
    Operation::Write(at(path), text.into(), None).apply(files).unwrap();
}

/// The name of each file that `outcome` has a conflict over.
#[track_caller]
fn conflicts<T: std::fmt::Debug>(outcome: Result<T, Error>) -> Vec<String> {
    let Err(Error::Conflicts(conflicts)) = outcome else { panic!("no conflict: {outcome:?}") };
    conflicts.iter().map(|conflict| conflict.host.file_name().unwrap().to_string_lossy().into()).collect()
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("CREEL_DRAFTS").map_or(60, |count| count.parse().unwrap())
}

/// Does the same random things in the real folder's draft and in a plain copy, which must look alike throughout.
fn work_on_both(world: &World, drafts: usize, random: &mut fastrand::Rng, as_program: bool, count: usize) {
    let (drafted, plain) = (world.files("real", drafts, as_program), world.files("copy", 0, as_program));
    for _ in 0..count {
        let operation = Operation::random(random, &world.tree("copy"));
        let outcomes = [&drafted, &plain].map(|files| operation.apply(files).map_err(|error| error.to_string()));
        assert_eq!(outcomes[0].is_ok(), outcomes[1].is_ok(), "{operation:?}: {outcomes:?}");
        assert_eq!(through(&drafted), world.tree("copy"), "after {operation:?}");
    }
}

#[test]
fn a_draft_looks_like_a_plain_copy_merges_to_it_and_is_undone() {
    for seed in seeds() {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let (world, as_program) = (World::planted(&mut random), seed % 2 == 0);
        let original = world.tree("real");

        work_on_both(&world, 1, &mut random, as_program, 25);
        let outer = world.tree("copy");
        work_on_both(&world, 2, &mut random, as_program, 15);
        assert_eq!(through(&world.files("real", 1, true)), outer);
        world.merge(2, &[]).unwrap();
        work_on_both(&world, 1, &mut random, as_program, 5);
        assert_eq!(world.tree("real"), original);

        world.merge(1, &[]).unwrap();
        assert_eq!(world.tree("real"), world.tree("copy"));
        assert!(!has_draft(&world.drafts(1)[0]));
        for side in ["real", "copy"] {
            world.undo(side, 100).unwrap();
            assert_eq!(world.tree(side), original, "{side}");
        }
    }
}

#[test]
fn a_request_is_undone_after_a_later_one_wrote_the_same_bytes_again() {
    for requests_at_once in [1, 2] {
        let world = World::holding(&[]);
        world.files("real", 0, true).write(&at("file"), b"same").unwrap();
        let later = world.files("real", 0, true);
        for path in ["file", "other"] {
            later.write(&at(path), b"same").unwrap();
        }
        for _ in 0..2 / requests_at_once {
            world.undo("real", requests_at_once).unwrap();
        }
        assert_eq!(world.tree("real"), Tree::new());
    }
}

#[test]
fn git_applies_a_drafts_diff_to_the_same_files_as_its_merge() {
    // Git knows no folders, and of a mode only whether the file can be run.
    let as_git_sees = |mut tree: Tree| {
        tree.retain(|_, entry| !matches!(entry, Entry::Folder(_)));
        for entry in tree.values_mut() {
            if let Entry::File(mode, _) = entry {
                *mode &= 0o100;
            }
        }
        tree
    };
    for seed in seeds() {
        let mut random = fastrand::Rng::with_seed(seed);
        let world = World::planted(&mut random);
        work_on_both(&world, 1, &mut random, true, 30);
        let (review, mut patch) =
            (Review::of(draft_changes(&world.drafts(1)).unwrap(), &world.path("real")), Vec::new());
        review.write_patch(PatchFor::GitApply, &mut patch).unwrap();
        std::fs::write(world.path("patch"), &patch).unwrap();
        // Git cannot put a file in the place of a folder that holds an empty one.
        Command::new("find")
            .arg(world.path("real"))
            .args(["-mindepth", "1", "-type", "d", "-empty", "-delete"])
            .status()
            .unwrap();
        let mut git = Command::new("git");
        git.current_dir(world.path("real")).env("GIT_CEILING_DIRECTORIES", world.path(""));
        let applied = git.env("LC_ALL", "C").args(["apply", "--allow-empty", "../patch"]).output().unwrap();
        // Nor a folder in the place of a link that leads to itself.
        if String::from_utf8_lossy(&applied.stderr).contains("Too many levels of symbolic links") {
            continue;
        }
        let patch = String::from_utf8(patch).unwrap();
        assert!(applied.status.success(), "seed {seed}: {}\n{patch}", String::from_utf8_lossy(&applied.stderr));
        assert_eq!(as_git_sees(world.tree("real")), as_git_sees(on_disk(&world.path("copy"))), "seed {seed}: {patch}");
    }
}

#[test]
fn a_draft_that_is_merged_path_by_path_ends_as_one_merged_whole() {
    for seed in seeds() {
        let mut random = fastrand::Rng::with_seed(seed);
        let world = World::planted(&mut random);
        work_on_both(&world, 1, &mut random, true, 30);
        for name in operations::NAMES {
            match world.merge(1, &[world.path("real").join(name)]) {
                Ok(_) | Err(Error::Unchanged(_)) => {}
                Err(error) => panic!("seed {seed}: {error}"),
            }
            assert_eq!(through(&world.files("real", 1, true)), world.tree("copy"), "seed {seed}, {name}");
        }
        assert_eq!(world.tree("real"), world.tree("copy"), "seed {seed}");
    }
}
