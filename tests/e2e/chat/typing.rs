//! What becomes of keys.

use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const UP: &str = "\x1b[A";

fn heard(model: &Model) -> Vec<String> {
    model.all().iter().map(|seen| seen.last().to_string()).collect()
}

#[test]
fn what_is_typed_while_the_model_works_is_kept_and_sent_in_order() {
    let go_on = Latch::default();
    let model = Model::start({
        let go_on = go_on.clone();
        move |seen| (go_on.pass(), say(format!("heard {}\n", seen.last()).repeat(30))).1
    });
    let world = World::with(&model);
    let mut chat = Terminal::chat(&world, 80, 24);
    chat.enter("one");
    chat.wait_for("main  thinking");
    chat.press("two\rthr");
    chat.wait_for("queued: two\n\n> thr\n");
    go_on.open();
    holds(&chat.wait_for_requests(1), &["  heard one\n\n> two\n\n  heard two\n", " · 220 tokens", "\n> thr\n"]);
    assert_eq!(chat.screen.with(|screen| screen.emulator.cursor().col), "> thr".len());
    chat.enter("ee");
    chat.wait_for_requests(2);
    assert_eq!(heard(&model), ["one", "two", "three"]);
}

#[test]
fn a_stop_keeps_the_line_and_names_the_messages_that_it_dropped() {
    let model = Model::start(|_| stall());
    let world = World::with(&model);
    let mut chat = Terminal::chat(&world, 80, 24);
    chat.enter("one");
    chat.wait_for("main  thinking");
    chat.press("two\rhalf\x03");
    holds(&chat.wait_for("Not answered, and Up recalls it: two"), &["\n> half\n"]);
}

#[test]
fn esc_swallows_no_letter_and_a_paste_is_one_message() {
    let model = Model::start(|_| say("ok"));
    let world = World::with(&model);
    let mut chat = Terminal::chat(&world, 80, 24);
    chat.press("\x1bhello \x1bbye\x1b");
    chat.press("\x05\x15\x1bOk \x1b你好\x1b");
    chat.wait_for("> Ok 你好\n");
    chat.press("\x1b\rsecond\\\r\x1b[200~/third\r\tfourth\r\x1b[201~");
    chat.wait_for("> Ok 你好\n  second\n  /third\n      fourth\n");
    chat.enter("end");
    chat.wait_for_requests(1);
    chat.enter("\x1bhello\x1bworld");
    chat.wait_for_requests(2);
    assert_eq!(heard(&model), ["Ok 你好\nsecond\n/third\n\tfourth\nend", "helloworld"]);
}

#[test]
fn history_outlasts_the_chat_and_holds_no_secret() {
    let model = Model::start(|_| say("ok"));
    let world = World::with(&model);
    world.write("home/chat-history.jsonl", include_str!("../../compat/chat-history-1.jsonl"));
    let mut chat = Terminal::chat(&world, 80, 24);
    chat.press(&format!("key {PROVIDER_KEY}\r private\r/exit\r"));
    chat.finish().ok();

    let mut chat = Terminal::chat(&world, 80, 24);
    let mut shows = |keys: &str, line: &str| {
        chat.press(keys);
        chat.wait_for(&format!("\n> {line}\n  mock/big"));
    };
    shows(&format!("draft{UP}{UP}"), "key [secret]");
    shows(UP, "two\n  行");
    shows("\x1b[B\x1b[B\x1b[B", "draft");
    shows("\x15first\x12", "the \"first\" message");
}

#[test]
fn tab_completes_commands_and_paths_and_an_attachment_goes_with_the_next_message() {
    let model = Model::start(|_| say("ok"));
    let world = World::with(&model);
    ["ws/src/main.rs", "ws/src/mail.rs", "my notes.txt"].into_iter().for_each(|path| world.write(path, "text"));
    let mut chat = Terminal::chat(&world, 80, 24);
    chat.press("/co");
    chat.wait_for("> /co\n  /compact  ");
    chat.press("\x15/att\tabsent\r/attach ws\r/attach my\t\r");
    holds(
        &chat.wait_for("attached: my notes.txt"),
        &["error: cannot attach absent: No such file", "ws: it is not a file"],
    );
    chat.press("see s\t\t");
    chat.wait_for("> see src/mai\n  mail.rs  main.rs\n");
    chat.enter("n\t");
    chat.wait_for_requests(1);
    chat.enter("again");
    chat.wait_for_requests(2);
    holds(&heard(&model)[0], &["see src/main.rs\n", "my_notes.txt"]);
    assert_eq!(heard(&model)[1], "again");
    assert_eq!(world.path("home/chat-history.jsonl").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_terminal_is_left_as_it_was_found() {
    let world = World::new();
    for (is_terminated, code) in [(false, 0), (true, 1)] {
        let mut chat = Terminal::chat(&world, 80, 24);
        let screen = chat.screen.clone();
        if is_terminated {
            let pid = Pid::from_raw(world.read("pid").unwrap().trim().parse().unwrap()).unwrap();
            kill_process(pid, Signal::TERM).unwrap();
        } else {
            chat.press("\x04");
        }
        screen.wait(|screen| !screen.emulator.bracketed_paste_mode() && !screen.text().contains("\n>"));
        chat.finish().ends(code, &[]);
        holds(&world.read("modes").unwrap().replace('\n', " "), &[" icrnl", " isig", " icanon", " echo "]);
    }
}
