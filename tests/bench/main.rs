//! Measures the figures in docs/performance.md. Arguments choose parts by name; with none, all run.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod bindfs;
mod calls;
mod cluster;
mod console;
mod drafts;
mod first_call;
mod limits;
mod mcp;
mod native;
mod probe;
mod programs;
mod scale;
mod servers;
mod sides;
#[path = "../e2e/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
mod turns;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const PARTS: [(&str, fn()); 18] = [
    ("calls", calls::run),
    ("programs", programs::run),
    ("start", native::start),
    ("repository", native::repository),
    ("suites", native::suites),
    ("build", native::build),
    ("drafts", drafts::run),
    ("servers", servers::run),
    ("first", first_call::run),
    ("turns", turns::run),
    ("busy", turns::beside_spinning_guests),
    ("scale", scale::growth),
    ("cluster", cluster::run),
    ("waiting", cluster::waiting_in_a_file),
    ("waiting-postgres", cluster::waiting_in_postgres),
    ("leaks", scale::leaks),
    ("limits", limits::run),
    ("console", console::run),
];

fn main() {
    // The mock model holds a connection for each live subagent.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, run) in PARTS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name)) {
        println!("\n## {name}\n");
        run();
    }
}
