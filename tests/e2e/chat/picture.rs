//! The README's picture. With `UPDATE_PICTURE=1` this test writes it anew.

use std::fmt::Write;

use crate::support::*;

const PICTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/chat.svg");
const TASK: &str = "Fix the rounding in invoice.py, then have it reviewed.";
const REPLY: &str = "`total` rounded each line, so the errors added up. It now rounds **once**:\n\n\
    | Lines | Before | After |\n|---|--:|--:|\n| 3 × 0.335 | 1.02 | 1.01 |";
const COLUMNS: usize = 88;
/// Of a cell, in pixels.
const WIDTH: f32 = 8.4;
const HEIGHT: f32 = 17.0;

fn script(seen: &Seen) -> Answer {
    let (old, new) = ("    return sum(round(line, 2) for line in lines)", "    return round(sum(lines), 2)");
    let with_heading = |line: &str| format!("def total(lines):\n{line}");
    match (seen.task(), seen.step()) {
        (TASK, 0) => calls([
            ("grep", json!({ "pattern": "round" })),
            ("edit", json!({ "path": "invoice.py", "oldText": with_heading(old), "newText": with_heading(new) })),
            ("write", json!({ "path": "ledger.csv", "content": "" })),
        ]),
        (TASK, 1) => spawn([
            json!({ "task": "Review the change.", "label": "review" }),
            json!({ "task": "Add a test for it.", "label": "tests" }),
        ]),
        (TASK, _) => say(REPLY),
        ("Review the change.", 0) => spawn([
            json!({ "task": "Check each caller.", "label": "callers" }),
            json!({ "task": "Check the docs.", "label": "docs" }),
        ]),
        ("Review the change.", _) => say("Waiting."),
        ("Add a test for it.", _) => call("exec", json!({ "command": "bash check.sh" })),
        ("Check the docs.", _) => Answer::Stall("The docs".into()),
        _ => stall(),
    }
}

#[test]
fn the_readmes_picture_is_what_chat_shows() {
    let model = Model::start(script);
    let models = json!([{ "id": "scripted", "cost": { "input": 3, "output": 15 } }]);
    let world = World::with(&model)
        .programs(&["bash"])
        .config(json!({ "models": { "providers": { "mock": { "models": models } } } }))
        .defaults(json!({ "model": "mock/scripted", "grants": { "readOnly": ["ledger.csv"] }, "subagents": { "maxSpawnDepth": 2 } }));
    world.write("ws/invoice.py", "def total(lines):\n    return sum(round(line, 2) for line in lines)\n");
    world.write("ws/check.sh", "echo Checking *.py; sleep 60");
    let mut chat = Terminal::chat(&world, COLUMNS, 40);
    chat.enter(TASK);
    chat.press("Also check the tax");
    let wanted = [
        "main  waiting for 2",
        "review  waiting for 2",
        "callers  thinking",
        "docs  writing",
        "Checking invoice.py",
        " tokens",
        "> Also check the tax",
    ];
    chat.wait_until(|text| wanted.iter().all(|words| text.contains(words)));
    let picture = chat.screen.with(|screen| svg(&screen.emulator));
    if std::env::var_os("UPDATE_PICTURE").is_some() {
        std::fs::write(PICTURE, &picture).unwrap();
    }
    // Spinners and times vary, and the wording of results is for other tests to hold.
    let stored = std::fs::read_to_string(PICTURE).unwrap();
    for words in [TASK, "round(sum(lines), 2)", "refused", "│  ├─", "callers", "Also check the tax"] {
        holds(&picture, &[words]);
        holds(&stored, &[words]);
    }
}

/// Each run of text is stretched to its cells, so the columns line up in any font.
fn svg(emulator: &avt::Terminal) -> String {
    let rows: Vec<_> = emulator.screen().visible_rows().take(emulator.cursor().row + 2).collect();
    let (width, height) = ((COLUMNS + 4) as f32 * WIDTH, (rows.len() + 2) as f32 * HEIGHT);
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height}\" font-size=\"14\" \
         font-family=\"Menlo,'DejaVu Sans Mono',Consolas,monospace\" fill=\"#dde1e6\">\n<title>creel chat</title>\n\
         <style>text{{white-space:pre}}</style>\n<rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"#16181d\"/>\n"
    );
    for (number, row) in rows.iter().enumerate() {
        let mut column = 2;
        for run in row.cells().chunk_by(|a, b| a.pen() == b.pen()) {
            let whole: String = run.iter().map(avt::Cell::char).collect();
            let (text, start) = (whole.trim(), column + whole.len() - whole.trim_start().len());
            column += run.len();
            if text.is_empty() {
                continue;
            }
            let (x, y, length) =
                (start as f32 * WIDTH, (number as f32 + 1.75) * HEIGHT, text.chars().count() as f32 * WIDTH);
            let (style, text) = (attributes(run[0].pen()), text.replace('&', "&amp;").replace('<', "&lt;"));
            writeln!(svg, "<text x=\"{x:.1}\" y=\"{y:.0}\" textLength=\"{length:.1}\"{style}>{text}</text>").unwrap();
        }
    }
    let cursor = emulator.cursor();
    let (x, y) = ((cursor.col + 2) as f32 * WIDTH, (cursor.row + 1) as f32 * HEIGHT);
    svg + &format!("<rect x=\"{x:.1}\" y=\"{y}\" width=\"{WIDTH}\" height=\"{HEIGHT}\"/>\n</svg>\n")
}

fn attributes(pen: &avt::Pen) -> String {
    let colour = match pen.foreground() {
        Some(avt::Color::Indexed(1)) => " fill=\"#f47067\"",
        Some(avt::Color::Indexed(2)) => " fill=\"#6bc46d\"",
        Some(avt::Color::Indexed(3)) => " fill=\"#daaa3f\"",
        Some(avt::Color::Indexed(6)) => " fill=\"#56d4dd\"",
        _ if pen.is_faint() => " fill=\"#8b929c\"",
        _ => "",
    };
    format!("{colour}{}", if pen.is_bold() { " font-weight=\"bold\"" } else { "" })
}
