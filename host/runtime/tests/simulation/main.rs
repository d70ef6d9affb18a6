//! A seeded simulation of the turn loop and the spawn tree, with a fake clock, fake ids and a scripted model. It uses no
//! process, socket or sleep. Processes are killed between commits, and each tree is then held to three promises:
//!
//! - Authority only narrows down the tree.
//! - A child's result reaches its parent exactly once, across a crash at any moment.
//! - A status tells the truth.
//!
//! `CREEL_TREES=20000` runs more trees. A failure names the seed of its tree.

#![allow(clippy::unwrap_used, reason = "a failure of the harness should stop the test")]

mod plan;
mod promises;
mod script;
mod world;

use std::sync::Arc;

use plan::Plan;
use world::{Crash, World};

/// The fewest commits in which a new process gets anything done: it adopts the tree, resumes a turn, stores its prompt,
/// pays for a model call and stores the reply.
const COMMITS_FOR_PROGRESS: u32 = 5;

fn tree_count(usual: u64) -> u64 {
    std::env::var("CREEL_TREES").map_or(usual, |count| count.parse().unwrap())
}

/// Runs `check` for each seed, on every core.
fn for_each_seed(seeds: std::ops::Range<u64>, check: impl Fn(&World, u64) + Sync) {
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| {
        for first in 0..threads {
            let (seeds, check) = (seeds.clone(), &check);
            scope.spawn(move || {
                let world = World::new();
                seeds.skip(first).step_by(threads).for_each(|seed| check(&world, seed));
            });
        }
    });
}

#[test]
fn the_promises_hold_when_the_process_dies_at_any_one_commit() {
    for_each_seed(0..tree_count(1000) / 50, |world, seed| {
        let plan = Arc::new(Plan::random(seed));
        let undisturbed = world.run(&plan, &mut std::iter::empty());
        promises::check(&undisturbed, "no crash");
        for after_commits in 1..=undisturbed.commits {
            for is_late in [false, true] {
                let crash = Crash { after_commits, is_late, downtime: 0 };
                promises::check(&world.run(&plan, &mut [crash].into_iter()), &format!("{crash:?}"));
            }
        }
    });
}

#[test]
fn the_promises_hold_when_every_process_dies_young() {
    for_each_seed(1000..1000 + tree_count(1000), |world, seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut crashes = std::iter::repeat_with(|| Crash {
            after_commits: random.u32(1..4 * COMMITS_FOR_PROGRESS),
            is_late: random.bool(),
            downtime: if random.u8(..10) == 0 { 60_000 } else { 0 },
        });
        promises::check(&world.run(&Arc::new(Plan::random(seed)), &mut crashes), "many crashes");
    });
}
