//! One key answers in a terminal, which `script` provides.

use std::io::Write;

use super::*;

struct Terminal {
    running: Running,
    screen: Watched<String>,
}

impl Terminal {
    fn running(world: &World, arguments: &str) -> Self {
        let command = format!("'{}' {arguments}", env!("CARGO_BIN_EXE_creel"));
        let mut script = world.command("/usr/bin/script");
        let mut running = Running::of(script.env("TERM", "xterm").args(["-qefc", &command, "/dev/null"]));
        Self { screen: gateway::collect(running.child().stdout.take().unwrap()), running }
    }

    fn press(&mut self, keys: &str) {
        self.running.child().stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    fn wait_for(&self, words: &str, times: usize) {
        self.screen.wait(|screen| screen.matches(words).count() >= times);
    }

    fn answer(&mut self, number: usize, key: &str) {
        self.wait_for("Allow it?", number);
        self.press(key);
    }
}

fn written(world: &World) -> [bool; 4] {
    ["a", "b", "c", "d"].map(|name| world.read(&format!("ws/{name}")).is_some())
}

#[test]
fn in_run_each_key_answers_one_question_and_one_answered_elsewhere_goes_away() {
    let (_model, world) = world();
    let world = world.asking(&["write"]);
    let calls = json!([write("a"), write("b"), write("c"), write("d"), write("e")]);
    let mut terminal = Terminal::running(&world, &format!("run '{calls}'"));
    terminal.answer(1, "y");
    terminal.answer(2, "n");
    terminal.wait_for("Allow it?", 3);
    world.approve();
    terminal.answer(4, "a");
    terminal.wait_for("(end)", 1);
    terminal
        .screen
        .with(|screen| holds(screen, &["│ path: a", "is closed", "write leaves the ask list of every agent"]));
    assert_eq!((written(&world), world.read("ws/e").is_some()), ([true, false, true, true], true));
    world.creel(&["audit"]).ends(0, &["denied by terminal", "allowed for good by terminal"]);
}

#[test]
fn in_chat_a_key_answers_only_on_an_empty_line() {
    let (_model, world) = world();
    let world = world.asking(&["write"]);
    let mut terminal = Terminal::running(&world, "chat");
    terminal.wait_for("> ", 1);
    terminal.press(&format!("{}\r", json!([write("a"), write("b"), write("c")])));
    terminal.answer(1, "/many\r");
    terminal.wait_for("unknown command /many", 1);
    terminal.press("n");
    terminal.answer(2, "y");
    terminal.answer(3, "a\r");
    terminal.wait_for("(end)", 1);
    assert_eq!(written(&world), [false, true, true, false]);
}

#[test]
fn a_direct_call_asks_at_the_terminal() {
    let (_model, world) = world();
    let world = world.asking(&["write"]);
    for (name, key, words) in [("a", "n", "an owner said no"), ("b", "y", "Wrote")] {
        let mut terminal = Terminal::running(&world, &format!("call write '{}'", write(name)[1]));
        terminal.answer(1, key);
        terminal.wait_for(words, 1);
    }
    assert_eq!(written(&world), [false, true, false, false]);
}
