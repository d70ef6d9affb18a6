//! MCP servers: a warm call beside the official client's, and what installed servers cost a process that calls none.
//!
//! It uses the official "everything" server, which `scripts/test` installs.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use crate::mcp::{Mcp, request};
use crate::probe::{COMPARISON, Process, compare, median, timed};
use crate::support::*;

const MODULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/servers/node_modules");
const CLIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/bench/official_client.cjs");
const BATCH: usize = 500;

pub fn run() {
    let server = format!("{MODULES}/.bin/mcp-server-everything");
    let with_servers = |count| {
        let world = World::new();
        for name in (0..count).map(|number| format!("s{number}")) {
            world
                .creel(&["plugin", "install", "--mcp", "--yes", "--agent", "main", "--name", &name, "--", &server])
                .ok();
        }
        world
    };
    let worlds = [with_servers(20), with_servers(0)];
    println!("{COMPARISON}");
    warm_calls(&worlds[0], &server);
    start_up(&worlds);
    let [with, without] = worlds.each_ref().map(idle_memory);
    println!(
        "| An idle gateway's own memory, with 20 servers | {with:.1} MiB | None: {without:.1} MiB | {:.3} |",
        with / without
    );
}

/// creel's side includes the way through `creel mcp`, so it has one more pair of pipes than the other.
fn warm_calls(world: &World, server: &str) {
    let mut client = Running::of(
        world.command("/usr/bin/node").env("PATH", "/usr/bin").env("NODE_PATH", MODULES).args([CLIENT, server]),
    );
    let mut answers = BufReader::new(client.child().stdout.take().unwrap()).lines();
    let (mut creel, call) =
        (Mcp::start(world), request("tools/call", json!({ "name": "s0_echo", "arguments": { "message": "hi" } })));
    let first = timed(1, || holds(&creel.ask(&call), &["Echo: hi"]))[0];
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..10 {
        times[0].extend(timed(BATCH, || holds(&creel.ask(&call), &["Echo: hi"])));
        client.send(&BATCH.to_string());
        let line = answers.next().unwrap().unwrap();
        times[1].extend(line.split(' ').map(|nanoseconds| Duration::from_nanos(nanoseconds.parse().unwrap())));
    }
    client.finish().ok();
    println!("| The first call, which starts the server | {first:.1?} | | |");
    compare("A warm call, through `creel mcp`", "The official TypeScript client", times);
}

fn start_up(worlds: &[World; 2]) {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..10 {
        for (world, times) in worlds.iter().zip(&mut times) {
            times.push(median(timed(11, || drop(Mcp::start(world)))));
        }
    }
    compare("Starting `creel mcp`, with 20 servers", "None", times);
}

/// The pages that are not the binary's own.
fn idle_memory(world: &World) -> f64 {
    Process::of(&mut Gateway::start(world)).mebibytes("RssAnon")
}
