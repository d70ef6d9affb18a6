//! What the gateway spends on a turn, with a model that answers at once.

use std::time::Duration;

use crate::probe::{COMPARISON, Process, compare, median, timed};
use crate::support::*;

/// Obeys `read` and `spawn N`, and answers anything else with a word.
pub fn script(seen: &Seen) -> Answer {
    match seen.last().split_once(' ').unwrap_or((seen.last(), "")) {
        _ if seen.after_tool() => say("done"),
        ("read", "") => call("read", json!({ "path": "note.txt" })),
        ("spawn", count) => spawn((0..count.parse().unwrap()).map(|n: u32| json!({ "task": format!("child {n}") }))),
        _ => say("pong"),
    }
}

pub fn world(model: &Model) -> World {
    let world = World::with(model);
    for name in ["AGENTS", "SOUL", "IDENTITY", "USER", "TOOLS", "MEMORY"] {
        world.write(&format!("ws/{name}.md"), format!("# {name}\nBe brief.\n"));
    }
    world.write("ws/note.txt", "a note ".repeat(150));
    world
}

/// Sends the last of `messages`, after the others as history, and waits until its tree has settled.
pub fn turn(gateway: &Gateway, session: &str, messages: &[&str]) {
    let said = messages.iter().zip(["user", "assistant"].iter().cycle());
    let messages: Value = said.map(|(text, role)| json!({ "role": role, "content": text })).collect();
    let body = json!({ "messages": messages }).to_string();
    gateway.ask("/v1/chat/completions", &[("x-openclaw-session-key", session)], &body).json(200);
}

pub fn until_ready(world: &World) -> Duration {
    median(timed(21, || drop(Gateway::start(world).get("/readyz"))))
}

pub fn run() {
    let model = Model::start(script);
    let world = world(&model);
    println!("| Figure | creel |\n|---|---|\n| Start, answer `/readyz` and exit | {:.1?} |", until_ready(&world));
    let mut gateway = Gateway::start(&world);
    let process = Process::of(&mut gateway);
    println!("| Idle memory, resident | {:.0} MiB |", process.mebibytes("VmRSS"));
    turn(&gateway, "first", &["ping"]);
    println!("| First request to the model | {} bytes |", model.server.last().body.len());
    turn(&gateway, "first", &["read"]);
    for (name, message, count) in
        [("a turn", "ping", 2000), ("a turn with a read", "read", 1000), ("five children, until heard", "spawn 5", 200)]
    {
        let cpu = process.cpu_of(count, |number| turn(&gateway, &format!("{}-{count}", number / 10), &[message]));
        println!("| CPU for {name} | {cpu:.2?} |");
    }
}

/// Idle and busy rounds alternate, each in a gateway of its own, so that both meet the same noise.
pub fn beside_spinning_guests() {
    let model = Model::start(script);
    let round = |spinners: usize| {
        let world = world(&model).hostile(json!({ "write": ["/workspace"] }));
        let mut gateway = Gateway::start(&world);
        let process = Process::of(&mut gateway);
        let mut open_calls = Vec::new();
        for number in 0..spinners {
            let steps = ops(&format!("mkdir workspace/{number}; use spin 2000000000"));
            let body = json!({ "tool": "attempt", "args": steps }).to_string();
            open_calls.push(gateway.open("/tools/invoke", &[], &body));
            eventually(|| world.path(&format!("ws/{number}")).exists());
        }
        // The figure is for guests that have been spinning for a while.
        let warm = process.cpu() + Duration::from_millis(100) * spinners as u32;
        eventually(|| process.cpu() >= warm);
        let mut count = 0;
        timed(200, || {
            turn(&gateway, &format!("plain-{}", count / 10), &["ping"]);
            count += 1;
        })
    };
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..3 {
        times[0].extend(round(16));
        times[1].extend(round(0));
    }
    println!("{COMPARISON}");
    compare("A plain turn while 16 guests spin", "idle", times);
}
