//! Watching a tree, and asking what its sessions may do.

use std::time::Duration;

use super::at_each_size;
use crate::support::browser::{ENTER, Size};
use crate::support::*;

const ASK: &str = "Review this release before we ship it: auth, storage, docs and dependencies.";
const SUMMARY: &str = "# One blocker\n\nRefresh tokens **never expire**, in `src/token.rs`. The rest is ready.\n\n\
    | Area | Verdict | Findings |\n|---|---|--:|\n| Auth | Blocked | 1 |\n| Storage | Ready | 0 |\n| Docs | Ready | 0 |\n\n\
    ```rust\nToken::new(user).expires_in(Duration::from_days(30))\n```";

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
        (ASK, _) if seen.results().len() == 4 => say(SUMMARY),
        (ASK, _) => say("NO_REPLY"),
        ("Audit login", 0) => {
            work(150, spawn([read_only("tokens", "Review tokens"), read_only("sessions", "Review sessions")]))
        }
        ("Audit login", _) if seen.results().len() == 2 => work(150, say("Refresh tokens never expire.")),
        ("Audit login", _) => say("NO_REPLY"),
        ("Review tokens", _) => work(700, say("No expiry on refresh tokens.")),
        ("Review sessions", _) => work(400, say("Sound.")),
        ("Check the migrations", 0) => work(200, call("read", json!({ "path": ".env" }))),
        ("Check the migrations", _) => work(450, say("All 14 migrations can be reversed.")),
        ("Check the docs", _) => work(350, say("Every command in the README runs.")),
        ("Draft the changelog", _) => work(450, say("Drafted: 3 features and 9 fixes.")),
        ("Look for advisories", _) => stall(),
        ("What broke overnight?", _) => say("Nothing. All 212 tests pass on main."),
        _ => say("Three new issues, and none is urgent."),
    }
}

#[test]
fn a_user_watches_a_tree_reads_a_refusal_asks_the_gate_and_stops_a_child() {
    at_each_size(|browser| {
        let model = Model::start(script);
        let priced = json!([{ "id": "large", "cost": { "input": 30, "output": 150 } }]);
        let world = World::new()
            .config(json!({ "models": { "providers": { "lab": { "baseUrl": model.server.url() + "/v1", "models": priced } } } }))
            .defaults(json!({ "model": "lab/large", "subagents": { "maxSpawnDepth": 2 } }));
        world.write("ws/.env", "KEY=1");
        let gateway = Gateway::start(&world);
        gateway.post("/tools/invoke", json!({ "tool": "ls" })).json(200);
        for (session, message) in [("cron:nightly-report", "What broke overnight?"), ("triage", "Any new issues?")] {
            gateway.get(&gateway.send(session, message));
        }
        browser.sign_in(&gateway);
        browser.press("New");
        browser.say(ASK);
        browser.wait_for(".steps", "One blocker");
        browser.wait_for(".activity", "Waiting for its subagents");
        if browser.size() == Size::Laptop {
            browser.wait_for(".nodes", "changelog completed");
            browser.wait_for(".session-list", "One blocker");
            browser.emulate(Size::Laptop, "dark");
            browser.inspect("readme");
            browser.emulate(Size::Laptop, "light");
        }

        browser.press("Tree");
        browser.wait_for(".tab-body .totals", "7 subagents · 1 at work");
        for row in ["dependencies running", "tokens completed", "storage completed"] {
            browser.wait_for(".nodes", row);
        }
        browser.inspect("tree");
        browser.press("storage");
        browser.wait_for(".call", "read .env refused refused: read /workspace/.env [layer: spawn \"storage\"]");
        browser.press("read .env");
        browser.wait_for(".call", "Tried read /workspace/.env Ask the gate now Refused by spawn \"storage\"");
        browser.inspect("call");
        browser.press("Ask the gate now");
        browser.wait_for(".verdict", "refused Tried read /workspace/.env");
        browser.wait_for(".reach", "Tools read ls grep Reads /workspace/src Writes none Network none");
        browser.inspect("access");
        browser.script("document.getElementById('ask').value = ''");
        browser.type_into("#ask", &format!("read src/token.rs{ENTER}"));
        browser.wait_for(".verdict", "allowed Every layer allows it");

        browser.visit(&format!("sessions/{}", world.key("dependencies")));
        browser.wait_for(".activity", "Waiting for lab/large");
        browser.press("Stop");
        browser.wait_for(".steps", "The turn was cancelled");
        browser.press("Its parent");
        browser.wait_for(".session-head", "idle");

        // An archived child stays in the tree and in its totals, and can be read.
        let tokens: u64 = gateway
            .all(&format!("/api/sessions/{}/tree", world.key("docs")), "tokenUsage")
            .iter()
            .map(|used| used["total"].as_u64().unwrap())
            .sum();
        browser.press("Tree");
        world.creel(&["sessions", "archive", &world.key("auth")]).ok();
        browser.wait_for(".tab-body .totals", "7 subagents · 3 archived");
        holds(&browser.text(".totals").replace(',', ""), &[&format!("{tokens} tokens")]);
        browser.press("tokens");
        browser.wait_for(".session", "No expiry on refresh tokens.");
        browser.wait_for(".foot", "This session is archived.");
    });
}
