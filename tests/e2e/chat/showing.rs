//! What is on the screen.

use crate::support::*;

const MARKDOWN: &str = "# Findings\n\nThe **parser** drops `\\r`, and 这一行会在两个汉字之间换行，不会错位。\n\n\
    - first point, which is long enough to wrap\n\n| 文件 | Lines |\n|---|--:|\n| a.rs | 7 |\n\n```rust\nlet a = *b * *c;\n```\nStill going";

fn with_a_frozen_file(model: &Model) -> World {
    World::with(model).defaults(json!({ "grants": { "readOnly": ["frozen"] } }))
}

#[test]
fn markdown_is_laid_out_while_it_streams_and_stays_after_a_stop() {
    let model = Model::start(|_| Answer::Stall(MARKDOWN.into()));
    let world = World::with(&model);
    let mut chat = Terminal::chat(&world, 40, 12);
    chat.enter("go");
    let reply = "> go\n\n  Findings\n\n  The parser drops \\r, and 这一行会在两\n  个汉字之间换行，不会错位。\n\n  \
        • first point, which is long enough\n    to wrap\n\n  文件 │ Lines\n  ─────┼──────\n  a.rs │     7\n\n  \
        rust\n  let a = *b * *c;\n  Still going\n";
    holds(&chat.wait_for(reply), &["main  writing · "]);
    assert!(chat.raw().contains("\x1b[1mparser\x1b[0m"));
    chat.press("\x03");
    let screen = chat.wait_until(|text| text.contains("Stopped 1 session") && !text.contains("writing"));
    assert_eq!((screen.matches(reply).count(), screen.matches("Still going").count()), (1, 1), "{screen}");
}

#[test]
fn each_call_shows_its_outcome_diff_or_refusal_in_chat_and_in_run() {
    let model = Model::start(|seen| if seen.after_tool() { say("Done.") } else { obedient(seen) });
    let world = with_a_frozen_file(&model);
    let order = json!([
        ["write", { "path": "a", "content": "one\ntwo\n" }],
        ["edit", { "path": "a", "oldText": "one\ntwo", "newText": "one\n2" }],
        ["read", { "path": "a" }],
        ["read", { "path": "absent" }],
        ["write", { "path": "frozen", "content": "x" }],
    ]);
    let wanted = [
        "✓ write a · 2 lines\n    one\n    two\n✓ edit a · +1 -1\n     one\n    -two\n    +2\n✓ read a · 2 lines\n✗ read absent · failed\n",
        "✗ write frozen · refused\n",
        "    refused: write /workspace/frozen [layer: ",
        "\n    To allow it: ",
    ];
    let mut chat = Terminal::chat(&world, 100, 30);
    chat.enter(&order);
    let screen = chat.wait_for_requests(1);
    holds(&screen, &wanted);
    holds(&screen, &["  Done.\n", " · 220 tokens · $0.", "\n>\n  mock/big · 220 tokens · $0."]);

    let run = Terminal::start(&world, &["run", "--session", "run", &order.to_string()], 100, 30);
    let screen = run.wait_for("\nDone.\n");
    holds(&screen, &wanted);
    assert!(!screen.contains("thinking"), "{screen}");

    let piped = world.creel(&["run", "--session", "piped", &order.to_string()]);
    assert!(piped.out == "Done.\n" && piped.err.contains(wanted[1]) && !piped.err.contains('✓'), "{piped:#?}");
}

#[test]
fn the_tree_shows_who_is_at_work_and_leaves_no_trace_of_itself() {
    let model = Model::start(|seen| match (seen.task(), seen.step()) {
        ("go", 0) => spawn([json!({ "task": "lead", "label": "lead" }), json!({ "task": "slow", "label": "other" })]),
        ("lead", 0) => spawn([json!({ "task": "slow", "label": "helper" })]),
        ("slow", _) => stall(),
        _ => say("Started."),
    });
    let world = World::with(&model).defaults(json!({ "subagents": { "maxSpawnDepth": 2 } }));
    let mut chat = Terminal::chat(&world, 80, 24);
    chat.enter("go");
    let tree =
        "main  waiting for 2 subagents\n├─ lead  waiting for 1 subagent\n│  └─ helper  thinking\n└─ other  thinking\n";
    let without_motion = |text: &str| {
        let still = |line: &str| {
            line.split(" · ").next().unwrap().split(|c| ('⠀'..='⣿').contains(&c)).collect::<Vec<_>>().join("~")
        };
        text.lines().map(|line| still(line).replace("~ ", "") + "\n").collect::<String>()
    };
    chat.wait_until(|text| without_motion(text).contains(tree));
    chat.resize(20, 24);
    chat.wait_until(|text| text.contains("│  └─") && !text.contains("helper  thinking"));
    chat.resize(80, 24);
    chat.enter("/stop");
    let screen = chat.wait_for_requests(1);
    holds(&screen, &["✗ helper: cancelled · 0 calls", "✗ lead: cancelled · 1 call", "  Started.\n"]);
    assert!(!screen.contains("─ ") && !screen.contains("waiting"), "{screen}");
}

#[test]
fn nothing_from_a_model_a_tool_or_a_file_steers_the_terminal() {
    const STEERS: &str = "\x1b]0;t\x07\x1b[9A\u{9b}2J\rz\u{202e}";
    let model = Model::start(|seen| match (seen.task(), seen.step()) {
        ("go", 0) => calls([
            ("write", json!({ "path": "a", "content": STEERS })),
            ("edit", json!({ "path": "a", "oldText": "z", "newText": STEERS })),
            ("exec", json!({ "command": "cat a" })),
            ("read", json!({ "path": STEERS })),
            (STEERS, json!({ STEERS: STEERS })),
            ("sessions_spawn", json!({ "task": STEERS, "label": "kid\x1b[9A" })),
        ]),
        _ => say(format!("{STEERS} &#27;[9A [a](<{STEERS}>)\n|{STEERS}|\n|-|\n```{STEERS}\n{STEERS}")),
    });
    let world = World::with(&model);
    world.write(&format!("ws/b{STEERS}"), "");
    for _first_and_resumed in 0..2 {
        let mut chat = Terminal::chat(&world, 200, 50);
        chat.enter("go");
        chat.wait_for_requests(1);
        chat.press("b\t");
        holds(&chat.wait_for(r"> b\u{1b}]0;t"), &[r"\u{1b}[9A\u{9b}2J\rz\u{202e}"]);
        let raw = chat.raw();
        assert!(
            !raw.contains(['\x07', '\u{9b}', '\u{202e}']) && !raw.contains("\x1b]") && !raw.contains("\rz"),
            "{raw:?}"
        );
    }
}

#[test]
fn no_color_keeps_the_marks_and_a_dumb_terminal_gets_no_escape_at_all() {
    let model = Model::start(|seen| if seen.after_tool() { say("# Title\n**bold**") } else { call("ls", json!({})) });
    let mut world = World::with(&model);
    world.env.push(("NO_COLOR", "1".into()));
    let mut chat = Terminal::chat(&world, 80, 24);
    chat.enter("go");
    holds(&chat.wait_for_requests(1), &["✓ ls", "  # Title\n  **bold**\n"]);
    let is_a_style =
        |sequence: &str| sequence.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').starts_with('m');
    assert!(!chat.raw().split("\x1b[").skip(1).any(is_a_style), "{:?}", chat.raw());
    drop(chat);

    world.env = [&world.env[..1], &[("TERM", "dumb".into())]].concat();
    let mut chat = Terminal::chat(&world, 80, 24);
    chat.enter("go");
    holds(&chat.wait_for("tokens"), &["> go\n✓ ls", "\n# Title\n**bold**\n"]);
    assert!(!chat.raw().contains('\x1b'), "{:?}", chat.raw());
}

#[test]
fn a_resumed_session_shows_its_last_exchanges() {
    let model = Model::start(|seen| match seen.last() {
        "four" => call("write", json!({ "path": "frozen", "content": "" })),
        _ => say(format!("Reply **{}**", seen.step() + 1)),
    });
    let world = with_a_frozen_file(&model);
    ["one", "two", "three", "four"].into_iter().for_each(|message| drop(world.run(message).ok()));
    let screen = Terminal::chat(&world, 80, 40).wait_for("mock/big · 550 tokens");
    holds(
        &screen,
        &["leaves.\n\n> two\n\n  Reply 2\n\n> three\n", "> four\n\n✗ write frozen · refused\n\n  Reply 5\n"],
    );
}

#[test]
fn a_reply_that_another_process_got_is_shown() {
    let go_on = Latch::default();
    let model = Model::start({
        let go_on = go_on.clone();
        move |seen| (go_on.pass(), say(format!("heard {}", seen.last()))).1
    });
    let world = World::with(&model);
    let other = world.start(&["run", "first"]);
    model.wait_for("first", 0);
    let mut chat = Terminal::chat(&world, 80, 24);
    chat.enter("second");
    chat.wait_for("· Ctrl-C stops");
    go_on.open();
    other.finish().ok();
    assert_eq!(chat.wait_for_requests(1).matches("  heard second\n").count(), 1);
}
