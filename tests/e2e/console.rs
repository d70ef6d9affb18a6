//! The web console, in a real Chromium.

mod approvals;

use std::time::Duration;

use crate::support::browser::Browser;
use crate::support::*;

const ASK: &str = "Review this release before we ship it: auth, storage, docs and dependencies.";
const MARKUP: &str = "<img src=x onerror=\"document.title='ran'\"><b>bold</b>";

/// The pauses only give the timeline's bars their lengths.
fn script(seen: &Seen) -> Answer {
    let work = |millis, answer| {
        std::thread::sleep(Duration::from_millis(millis));
        answer
    };
    let read_only = |label: &str, task: &str| json!({ "label": label, "task": task, "tools": { "allow": ["read"] }, "grants": { "read": ["src"] } });
    match (seen.task(), seen.step()) {
        (ASK, 0) => spawn([
            json!({ "label": "auth", "task": "Audit login" }),
            read_only("storage", "Check the migrations"),
            json!({ "label": "docs", "task": "Check the docs" }),
            json!({ "label": "changelog", "task": "Draft the changelog", "after": ["docs"] }),
            json!({ "label": "dependencies", "task": "Look for advisories" }),
        ]),
        (ASK, 1) => say("Five subagents are on it. I will sum up as they report."),
        (ASK, _) if seen.last() == MARKUP => say(MARKUP),
        (ASK, _) if seen.results().len() == 4 => say(
            "One blocker: refresh tokens never expire. Storage and the docs are fine, and the changelog is drafted.",
        ),
        (ASK, _) => say("NO_REPLY"),
        ("Audit login", 0) => {
            work(300, spawn([read_only("tokens", "Review tokens"), read_only("sessions", "Review sessions")]))
        }
        ("Audit login", _) if seen.results().len() == 2 => {
            work(300, say("Refresh tokens never expire (src/token.rs:88)."))
        }
        ("Audit login", _) => say("NO_REPLY"),
        ("Review tokens", _) => work(1400, say("No expiry on refresh tokens.")),
        ("Review sessions", _) => work(800, say("Sound.")),
        ("Check the migrations", 0) => work(400, call("read", json!({ "path": ".env" }))),
        ("Check the migrations", _) => work(900, say("All 14 migrations can be reversed.")),
        ("Check the docs", _) => work(700, say("Every command in the README runs.")),
        ("Draft the changelog", _) => work(900, say("Drafted: 3 features and 9 fixes.")),
        ("Look for advisories", _) => stall(),
        _ => say("Done."),
    }
}

#[test]
fn a_user_sends_a_message_watches_children_kills_one_and_reads_a_refusal() {
    let model = Model::start(script);
    let priced = json!([{ "id": "large", "cost": { "input": 30, "output": 150 } }]);
    let world = World::new()
        .config(json!({ "models": { "providers": { "lab": { "baseUrl": model.server.url() + "/v1", "models": priced } } } }))
        .defaults(json!({ "model": "lab/large", "subagents": { "maxSpawnDepth": 2 } }));
    world.write("ws/.env", "KEY=1");
    world.call("ls", json!({})).ok();
    let gateway = Gateway::start(&world);
    for session in ["cron:nightly-report", "telegram:dm:100200300", "triage"] {
        gateway.get(&gateway.send(session, "Hello"));
    }
    let browser = Browser::start(&world);
    browser.emulate(1360, 720, "dark");
    browser.post("/url", json!({ "url": gateway.url() }));
    browser.wait_for("#login", "token");
    browser.enter("token", &gateway.token);
    browser.wait_for("#session-list", "triage");

    browser.enter("message", ASK);
    for row in ["dependencies running", "tokens completed", "storage completed", "changelog completed"] {
        browser.wait_for("#nodes", row);
    }
    browser.wait_for("#transcript", "One blocker");
    browser.wait_for("#nodes", "main waiting");
    browser.screenshot("dark");

    browser.press("storage");
    browser.wait_for("#transcript", "refused: read /workspace/.env [layer: spawn \"storage\"]");
    browser.wait_for("#inspector", "Tools read ls grep Reads /workspace/src Writes none Network none");
    browser.emulate(1360, 720, "light");
    browser.screenshot("light");

    browser.press("dependencies");
    browser.wait_for("#chat .bar", "dependencies Kill");
    browser.enter("message", "Hurry");
    browser.press("Kill");
    browser.wait_for("#nodes", "dependencies cancelled");
    browser.wait_for("#nodes", "main idle");
    assert_eq!(world.status("dependencies"), "cancelled");

    browser.press("main");
    browser.wait_for("#transcript", "One blocker");
    browser.enter("message", MARKUP);
    eventually(|| browser.text("#transcript").matches(MARKUP).count() == 2);
    assert_eq!(
        browser.script("return [document.title, document.querySelectorAll('main img').length]"),
        json!(["creel", 0])
    );

    browser.press("Refusals");
    browser.wait_for("#cards", "Tried read /workspace/.env Refused by spawn \"storage\"");
    browser.press("Plugins");
    browser.wait_for("#cards", "web_fetch");

    browser.emulate(390, 780, "light");
    browser.press("Tree");
    browser.wait_for("#nodes", "auth completed");
    assert_eq!(browser.script("return document.documentElement.scrollWidth"), 390);
    browser.screenshot("phone");

    let loaded = browser.script("return performance.getEntriesByType('resource').map((entry) => entry.name)");
    assert!(loaded.as_array().unwrap().iter().all(|url| url.as_str().unwrap().starts_with(&gateway.url())), "{loaded}");
    let log = browser.post("/se/log", json!({ "type": "browser" }));
    assert!(log.as_array().unwrap().iter().all(|line| line["source"] == "network"), "{log}");
}
