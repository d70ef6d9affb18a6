//! A merge or an undo that is cut off at any step, and its recovery too.

use super::super::transaction::{STEPS_UNTIL_KILL, has_unfinished_transaction};
use super::*;

/// Cuts `act` off one step later each time, until it has been made. Each time the tree must be wholly before or after.
fn cut_off_at_each_step(world: &World, after: &Tree, act: impl Fn() -> bool) -> u64 {
    let before = world.tree("real");
    for steps in 0.. {
        STEPS_UNTIL_KILL.set(steps);
        let is_done = act();
        STEPS_UNTIL_KILL.set(steps / 2);
        let _ = recover(&world.home);
        STEPS_UNTIL_KILL.set(u64::MAX);
        recover(&world.home).unwrap();
        assert!(!has_unfinished_transaction(&world.home));
        if is_done || world.tree("real") != before {
            assert_eq!(world.tree("real"), *after, "cut off after {steps} steps");
            return steps;
        }
    }
    unreachable!()
}

#[test]
fn a_kill_at_any_step_leaves_the_folder_wholly_before_or_wholly_after() {
    let mut cuts = 0;
    for seed in seeds().step_by(6) {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let world = World::planted(&mut random);
        let original = world.tree("real");
        work_on_both(&world, 1, &mut random, true, 30);
        cuts += cut_off_at_each_step(&world, &world.tree("copy"), || world.merge(1, &[]).is_ok());
        assert!(!has_draft(&world.drafts(1)[0]));
        cuts += cut_off_at_each_step(&world, &original, || world.undo("real", 1).is_ok());
        assert_eq!(world.undo("real", 1).unwrap().0, 0);
    }
    assert!(cuts > 100, "{cuts}");
}

#[test]
fn a_kill_at_any_step_leaves_files_that_only_grew_all_cut_back_or_none() {
    let large = "x".repeat(LARGE);
    let world = World::holding(&[("a", &large), ("b", &large)]);
    let (original, files) = (world.tree("real"), world.files("real", 0, true));
    for path in ["a", "b", "new"] {
        append(&files, path, "more");
    }
    assert!(cut_off_at_each_step(&world, &original, || world.undo("real", 1).is_ok()) > 5);
}

#[test]
fn a_large_file_that_was_appended_to_and_at_once_overwritten_is_undone_after_a_kill() {
    let large = "x".repeat(LARGE);
    let world = World::holding(&[("log", &large)]);
    let files = world.files("real", 0, true);
    let file = files.open_file(&at("log"), crate::fs::Open { write: true, ..Default::default() }).unwrap();
    files.write_at(&file, b"end", None).unwrap();
    files.write_at(&file, b"start", Some(0)).unwrap();
    // The file is still open, so the log is as a kill would leave it.
    assert_eq!(world.undo("real", 1).unwrap().0, 1);
    assert!(world.read("log") == Some(large));
}
