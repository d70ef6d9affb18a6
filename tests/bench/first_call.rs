//! The first `exec` in a new home, which compiles the shell unless the binary holds its code.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::probe::{COMPARISON, compare, timed};
use crate::support::*;

fn first_exec(creel: &str) -> Vec<Duration> {
    let in_a_new_home = |_| {
        let world = World::new();
        // A world's cache is a link to one that all worlds share.
        std::fs::remove_file(world.path("home/cache")).unwrap();
        let mut exec = world.command(creel);
        exec.args(["call", "exec", r#"{"command":"echo hi"}"#]);
        timed(1, || assert_eq!(Running::of(&mut exec).finish().ok(), "hi\n"))
    };
    (0..3).flat_map(in_a_new_home).collect()
}

pub fn run() {
    let built = env!("CARGO_BIN_EXE_creel");
    let world = World::new();
    let bundled = world.host("creel");
    std::fs::copy(built, &bundled).unwrap();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/bundle-code");
    assert!(Command::new(script).arg(&bundled).status().unwrap().success());

    println!("{COMPARISON}");
    let times = [first_exec(&bundled), first_exec(built)];
    compare("First `exec` in a new home, with the archive's bundled code", "a source build", times);
}
