//! What a program prints is shown while it runs.

use std::io::Read;

use crate::support::gateway::collect;
use crate::support::*;

/// Prints a line that tries to set the window's title, and goes on once the file `go` exists. The line's number shows
/// that it is the output, and not the command.
const SCRIPT: &str = r"printf 'step %s\033]0;title\007\n' $((6*7)) >&2; until [ -e go ]; do sleep 0.02; done";
const SHOWN: &str = r"step 42\u{1b}]0;title\u{7}";

fn order(script: &str) -> String {
    json!([["exec", { "command": script }]]).to_string()
}

/// Starts creel on a terminal, and gives all that reaches the screen.
fn in_terminal(world: &World, arguments: &[&str]) -> (Running, Watched<String>) {
    let wrapper = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let mut command = world.command("/usr/bin/python3");
    command.env("TERM", "xterm").args(["-c", wrapper, env!("CARGO_BIN_EXE_creel")]).args(arguments);
    let mut running = Running::of(&mut command);
    let (mut output, screen) = (running.child().stdout.take().unwrap(), Watched::<String>::default());
    let written = screen.clone();
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = output.read(&mut buffer) {
            written.with(|screen| *screen += &String::from_utf8_lossy(&buffer[..length]));
        }
    });
    (running, screen)
}

#[test]
fn run_call_and_chat_show_the_latest_line_as_text_while_the_program_runs() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["bash"]);
    let run = in_terminal(&world, &["run", "--session", "run", &order(SCRIPT)]);
    let call = in_terminal(&world, &["call", "exec", &json!({ "command": SCRIPT }).to_string()]);
    let mut chat = in_terminal(&world, &["chat"]);
    chat.1.wait(|screen| screen.contains("> "));
    chat.0.send(&order(SCRIPT));
    for (_, screen) in [&run, &call, &chat] {
        screen.wait(|screen| screen.contains(SHOWN));
    }
    world.write("ws/go", "");
    chat.0.send("/exit");
    for (running, screen) in [run, call, chat] {
        running.finish().ok();
        assert!(!screen.with(|screen| screen.contains("\x1b]0;")));
    }
}

#[test]
fn with_json_or_on_a_pipe_no_progress_is_shown() {
    let model = Model::start(|seen| if seen.after_tool() { say("done") } else { obedient(seen) });
    let world = World::with(&model).programs(&["bash"]);
    // It lasts for several reports of progress, and for a redraw.
    let script = "echo step $((6*7)); sleep 0.5";
    let (run, runs_screen) = in_terminal(&world, &["run", "--json", "--session", "json", &order(script)]);
    let (call, calls_screen) =
        in_terminal(&world, &["call", "--json", "exec", &json!({ "command": script }).to_string()]);
    let piped = world.run(&order(script));
    assert!(piped.out == "done\n" && !piped.err.contains("step 42"), "{piped:#?}");
    run.finish().ok();
    call.finish().ok();
    for screen in [runs_screen, calls_screen] {
        screen.wait(|screen| screen.contains("\n}"));
        let screen = screen.with(|screen| screen.clone());
        let before_result = screen.split("{\r\n").next().unwrap();
        assert!(!before_result.contains("step 42"), "{screen:?}");
    }
}

#[test]
fn the_gateways_event_stream_has_the_output_while_the_program_runs() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["bash"]);
    let gateway = Gateway::start(&world);
    let events = collect(gateway.open("/api/events", &[], ""));
    events.wait(|events| events.contains("event: open"));
    let request = gateway.send("main", &order(SCRIPT));
    let data = json!({ "sessionKey": "agent:main:main", "text": "step 42\x1b]0;title\x07\n" });
    events.wait(|events| events.contains(&format!("event: output\ndata: {data}\n")));
    world.write("ws/go", "");
    assert_eq!(gateway.get(&request)["status"], "completed");
}
