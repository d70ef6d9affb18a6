//! One key answers in a terminal.

use super::*;

impl Terminal {
    fn answer(&mut self, number: usize, key: &str) {
        self.wait_until(|text| text.matches("Allow it?").count() >= number);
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
    let mut terminal = Terminal::start(&world, &["run", &calls.to_string()], 100, 30);
    terminal.answer(1, "y");
    terminal.answer(2, "n");
    terminal.answer(3, "");
    world.approve();
    terminal.answer(4, "a");
    holds(&terminal.wait_for("(end)"), &["│ path: a", "is closed", "write leaves the ask list of every agent"]);
    assert_eq!((written(&world), world.read("ws/e").is_some()), ([true, false, true, true], true));
    world.creel(&["audit"]).ends(0, &["denied by terminal", "allowed for good by terminal"]);
}

#[test]
fn in_chat_a_key_answers_only_on_an_empty_line() {
    let (_model, world) = world();
    let world = world.asking(&["write"]);
    let mut terminal = Terminal::chat(&world, 100, 30);
    terminal.press(&format!("{}\r", json!([write("a"), write("b"), write("c")])));
    terminal.answer(1, "/many\r");
    terminal.wait_for("unknown command /many");
    terminal.press("yes, but");
    terminal.wait_for("> yes, but\n");
    terminal.press("\x15");
    terminal.press("n");
    terminal.answer(2, "y");
    terminal.answer(3, "a\r");
    holds(&terminal.wait_for("(end)"), &["✗ write a · refused", "an owner said no", "✓ write b"]);
    assert_eq!(written(&world), [false, true, true, false]);
}

#[test]
fn a_direct_call_asks_at_the_terminal() {
    let (_model, world) = world();
    let world = world.asking(&["write"]);
    for (name, key, words) in [("a", "n", "an owner said no"), ("b", "y", "Wrote")] {
        let mut terminal = Terminal::start(&world, &["call", "write", &write(name)[1].to_string()], 100, 30);
        terminal.answer(1, key);
        terminal.wait_for(words);
    }
    assert_eq!(written(&world), [false, true, false, false]);
}
