//! What drafts and undo cost. Calls are made in process, and `changes`, `merge` and `undo` through the binary.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use creel_admin::Admin;
use creel_runtime::{Caller, Options, Request, Runtime};

use crate::probe::{COMPARISON, compare, median, output, timed};
use crate::support::*;

const LARGE: usize = 100_000;

/// A workspace of so many 4 KiB files, 100 to a folder.
fn workspace(model: &Model, files: usize) -> World {
    let world = World::with(model).defaults(json!({ "grants": { "hide": ["**/.env"] } }));
    for number in 0..files {
        world.write(&format!("ws/{}", name(number)), format!("{number:63}\n").repeat(64));
    }
    world
}

fn name(number: usize) -> String {
    format!("part{}/file{number}", number / 100)
}

struct Host {
    admin: Admin,
    threads: tokio::runtime::Runtime,
}

impl Host {
    fn of(world: &World) -> Self {
        let threads = tokio::runtime::Runtime::new().unwrap();
        let runtime = threads.block_on(async { Runtime::open(Options::default().home(world.path("home"))).unwrap() });
        Self { admin: Admin::new(&runtime), threads }
    }

    fn caller(&self, scope: &Request) -> Caller {
        self.threads.block_on(self.admin.caller(scope, false)).unwrap()
    }

    fn call(&self, caller: &Caller, tool: &str, arguments: Value) {
        let result = self.threads.block_on(caller.call(tool, &arguments.to_string()));
        assert!(!result.is_error, "{result:?}");
    }

    fn write(&self, caller: &Caller, path: &str) {
        self.call(caller, "write", json!({ "path": path, "content": "new\n".repeat(1024) }));
    }
}

/// Alternates between the two sides, so that both meet the same noise.
fn in_turns(rounds: usize, batch: usize, mut work: impl FnMut(usize)) -> [Vec<Duration>; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for side in (0..2 * rounds).map(|round| round % 2) {
        times[side].extend(timed(batch, || work(side)));
    }
    times
}

pub fn run() {
    let model = Model::start(obedient);
    let (small, large) = (workspace(&model, 100), workspace(&model, LARGE));
    println!("{COMPARISON}");
    making(&large, &small);
    reading(&workspace(&model, 5000));
    writing(&model);
    println!("\n| Files changed | Of | `changes` | `merge` | `undo` |\n|---|---|---|---|---|");
    for (changed, world, files) in [(100, &small, 100), (100, &large, LARGE), (1000, &large, LARGE)] {
        let [changes, merge, undo] = settling(world, changed);
        println!("| {changed} | {files} | {changes:.1?} | {merge:.1?} | {undo:.1?} |");
    }
}

/// A draft is made by its first write, so that is timed too, and so is its removal.
fn making(large: &World, small: &World) {
    let hosts = [large, small].map(Host::of);
    let times = in_turns(10, 20, |side| hosts[side].write(&hosts[side].caller(&Request::default().draft()), &name(0)));
    let own_times = times[0].clone();
    compare("A draft of 100,000 files, with one write", "of 100 files", times);

    let git = |words: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=A", "-c", "user.email=a@b", "-c", "gc.auto=0"]).args(words.split(' '));
        output(git.current_dir(large.path("ws")))
    };
    for words in ["init -q", "add .", "commit -qm Begin", "repack -adq"] {
        git(words);
    }
    let mut number = 0;
    let add = || {
        number += 1;
        git(&format!("worktree add -q ../tree{number}"));
    };
    compare("The same", "`git worktree add`", [own_times, timed(3, add)]);
}

/// The draft has changed a file in every folder, so each lookup passes through both layers.
fn reading(world: &World) {
    let host = Host::of(world);
    let callers = [Request::default().draft(), Request::default()].map(|scope| host.caller(&scope));
    for number in (0..5000).step_by(100) {
        host.write(&callers[0], &name(number));
    }
    let read = |side: usize| host.call(&callers[side], "read", json!({ "path": name(1) }));
    compare("4 KiB read in a draft", "outside one", in_turns(20, 500, read));
    let grep = |side: usize| host.call(&callers[side], "grep", json!({ "pattern": "needle" }));
    compare("`grep` over 5,000 files in a draft", "outside one", in_turns(10, 2, grep));
}

/// Each write is the first to its file, so each is copied. The callers' ends are timed too, where more is kept.
fn writing(model: &Model) {
    let worlds = [true, false].map(|enabled| workspace(model, 5000).config(json!({ "undo": { "enabled": enabled } })));
    let (hosts, mut written) = (worlds.each_ref().map(Host::of), [0, 0]);
    let request = |side: usize| {
        let caller = hosts[side].caller(&Request::default());
        for _ in 0..100 {
            hosts[side].write(&caller, &name(written[side]));
            written[side] += 1;
        }
    };
    compare("A request of 100 writes of 4 KiB, with undo on", "off", in_turns(50, 1, request));

    for world in &worlds {
        File::create(world.path("ws/log")).unwrap().set_len(1 << 30).unwrap();
    }
    let before = kibibytes(&worlds[0].path("home/undo"));
    let append = |side: usize| {
        hosts[side].call(&hosts[side].caller(&Request::default()), "exec", json!({ "command": "echo line >> log" }));
    };
    compare("A request that appends a line to a 1 GiB file", "undo off", in_turns(10, 5, append));
    assert!(kibibytes(&worlds[0].path("home/undo")) < before + 1024, "the file was copied");
}

fn kibibytes(folder: &Path) -> u64 {
    output(Command::new("du").arg("-sk").arg(folder)).split_whitespace().next().unwrap().parse().unwrap()
}

fn settling(world: &World, changed: usize) -> [Duration; 3] {
    let command = format!("for n in $(seq 0 {}); do echo more >> part$((n / 100))/file$n; done", changed - 1);
    let mut times = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..5 {
        let order = json!([["exec", { "command": command }]]).to_string();
        world.creel(&["run", "--draft", &order]).ends(0, &[&format!("changes {changed} files")]);
        for (times, command) in times.iter_mut().zip(["changes", "merge", "undo"]) {
            times.extend(timed(1, || drop(world.creel(&[command]).ok())));
        }
    }
    times.map(median)
}
