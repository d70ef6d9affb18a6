//! Tools through `creel mcp`, beside the programs that people would start instead.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::mcp::{Mcp, request};
use crate::probe::{COMPARISON, bubblewrap, compare, output, timed};
use crate::support::*;

const TREE_BYTES: u64 = 30_000_000;
const PATTERN: &str = r"fn \w+_(mut|ref)\(";

/// Copies the Rust sources of creel's own dependencies, in the order of their names. Returns how many files.
fn plant_tree(to: &Path) -> usize {
    let metadata = ["metadata", "--format-version=1", "--locked", "--filter-platform=host-tuple"];
    let metadata: Value = output(Command::new(env!("CARGO")).args(metadata)).parse().unwrap();
    let packages = metadata["packages"].as_array().unwrap().iter().filter(|package| !package["source"].is_null());
    let folder = |package: &Value| Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap().to_owned();
    let mut pending: Vec<(PathBuf, PathBuf)> =
        packages.rev().map(folder).map(|from| (to.join(from.file_name().unwrap()), from)).collect();
    let (mut bytes, mut files) = (0, 0);
    while let Some((target, source)) = pending.pop().filter(|_| bytes < TREE_BYTES) {
        if source.is_dir() {
            let names = source.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
            pending.extend(names.map(|name| (target.join(&name), source.join(name))));
        } else if source.extension().is_some_and(|extension| extension == "rs") {
            std::fs::create_dir_all(target.parent().unwrap()).unwrap();
            (bytes, files) = (bytes + std::fs::copy(source, target).unwrap(), files + 1);
        }
    }
    files
}

/// The times of reads through `creel mcp`, and of `cat`, as a Python program sees them.
fn from_python(world: &World, cat: &Command) -> [Vec<Duration>; 2] {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/bench/plain_client.py");
    let mut python = Command::new("python3");
    python.env("CREEL_HOME", world.path("home"));
    python.args([script, env!("CARGO_BIN_EXE_creel")]).arg(cat.get_program()).args(cat.get_args());
    let printed = output(&mut python);
    let (reads, cats) = printed.split_once('\n').unwrap();
    let duration = |nanoseconds: &str| Duration::from_nanos(nanoseconds.parse().unwrap());
    [reads, cats].map(|line| line.split_whitespace().map(duration).collect())
}

pub fn run() {
    let world = World::new().defaults(json!({ "grants": { "hide": ["**/.env", "**/*.pem"] } }));
    world.write("ws/4k.txt", format!("{}\n", "x".repeat(63)).repeat(64));
    let (files, mut mcp) = (plant_tree(&world.path("ws/tree")), Mcp::start(&world));
    println!("{COMPARISON}");

    let read = request("tools/call", json!({ "name": "read", "arguments": { "path": "4k.txt" } }));
    let (mut cat, mut times) = (bubblewrap(&world.path("ws")), [Vec::new(), Vec::new()]);
    cat.args(["/usr/bin/cat", "/workspace/4k.txt"]);
    for _ in 0..10 {
        times[0].extend(timed(1000, || assert!(mcp.ask(&read).len() > 4096)));
        times[1].extend(timed(50, || assert_eq!(output(&mut cat).len(), 4096)));
    }
    compare("4 KiB read through `creel mcp`", "`cat` under bubblewrap", times);
    compare("The same, from a plain Python client", "bubblewrap from that client", from_python(&world, &cat));

    let arguments = json!({ "pattern": PATTERN, "path": "tree", "count": true });
    let grep = request("tools/call", json!({ "name": "grep", "arguments": arguments }));
    let (mut rg, mut times) = (Command::new("rg"), [Vec::new(), Vec::new()]);
    rg.args(["-j1", "--no-ignore", "--hidden", "--count", "--no-filename", PATTERN, &world.host("ws/tree")]);
    let count: u64 = output(&mut rg).lines().map(|line| line.parse::<u64>().unwrap()).sum();
    for _ in 0..10 {
        times[0].extend(timed(5, || holds(&mcp.ask(&grep), &[&format!("\"{count} matching lines")])));
        times[1].extend(timed(5, || drop(output(&mut rg))));
    }
    compare(&format!("`grep` over 30 MB in {files} files"), "`rg -j1`", times);
}
