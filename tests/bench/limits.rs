//! How soon input past a limit is refused, in a process with 2 GiB of address space and 120 s of CPU.

use std::io::Write;
use std::time::Instant;

use crate::support::*;

fn capped(world: &World, arguments: &[&str], input: &str) -> Ran {
    let mut command = world.command("/usr/bin/prlimit");
    let mut running =
        Running::of(command.args(["--as=2147483648", "--cpu=120", env!("CARGO_BIN_EXE_creel")]).args(arguments));
    let _ = running.child().stdin.take().unwrap().write_all(input.as_bytes());
    running.finish()
}

pub fn run() {
    let world = World::new().hostile(json!({ "write": ["/workspace"] }));
    let limits = json!({ "timeoutSeconds": 1, "memoryMb": 64, "writeMb": 16 });
    let world = world.defaults(json!({ "grants": { "limits": limits } }));
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    let shell = |command: &str| json!({ "command": command }).to_string();
    let attachments = json!({ "task": "x", "model": "wasm/survey", "attachments": vec![json!({ "name": "a", "content": "" }); 10_000] });
    world.write("nested.json5", nested(1_000_000));
    std::fs::File::create(world.path("huge")).unwrap().set_len(8 << 30).unwrap();
    // A capped process compiles with other settings, which is no part of a refusal.
    for (tool, arguments) in [("exec", shell("true")), ("attempt", "{}".into()), ("ls", "{}".into())] {
        capped(&world, &["call", tool, "-"], &arguments).ok();
    }
    println!("| Input | Refused in |\n|---|---|");
    for (name, cause, command, input) in [
        ("A config of 8 GiB", "4 MiB", "check --config huge", String::new()),
        ("A config nested a million deep", "nesting", "check --config nested.json5", String::new()),
        ("A plugin of 8 GiB", "128 MiB", "plugin install huge --yes", String::new()),
        ("Arguments of 64 MiB", "8 MiB", "call ls -", " ".repeat(64 << 20) + "{}"),
        ("Arguments nested a million deep", "recursion", "call ls -", format!("{{\"path\":{}}}", nested(1_000_000))),
        ("A path of 1 MiB", "too long", "call ls -", json!({ "path": "a/".repeat(1 << 19) }).to_string()),
        (
            "A pattern that explodes",
            "memoryMb",
            "call grep -",
            json!({ "pattern": "((a{1000}){1000}){1000}" }).to_string(),
        ),
        ("10,000 attachments", "50 files", "call sessions_spawn -", attachments.to_string()),
        ("A script nested 100,000 deep", "nesting", "call exec -", shell(&"( ".repeat(100_000))),
        ("A script that doubles a string", "memory limit", "call exec -", shell("a=x; while :; do a=$a$a; done")),
        ("A script that sleeps past 1 s", "time limit", "call exec -", shell("sleep 600")),
        ("A guest that spins past 1 s", "time limit", "call attempt -", ops("use spin 2000000000").to_string()),
        ("A guest that takes 4 GiB", "memoryMb", "call attempt -", ops("use memory 4096").to_string()),
        ("A guest that opens a million handles", "handles", "call attempt -", ops("use handles 1000000").to_string()),
        ("A guest that prints 1 GiB", "outputKb", "call attempt -", ops("use stdout 1048576").to_string()),
        ("A guest that writes 64 GiB", "writeMb", "call attempt -", ops("use disk 1048576").to_string()),
    ] {
        let began = Instant::now();
        let Ran { code, out, err } = capped(&world, &command.split(' ').collect::<Vec<_>>(), &input);
        let (took, said) = (began.elapsed(), out + &err);
        assert!((0..=2).contains(&code) && said.contains(cause), "{name} ended with {code}: {said}");
        println!("| {name} | {took:.0?} |");
    }
}
