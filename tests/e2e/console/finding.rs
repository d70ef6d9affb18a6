//! Finding a session or a message, and moving about.

use super::at_each_size;
use crate::support::browser::{ENTER, Size};
use crate::support::*;

const ROWS: &str = ".session-list .session-row";
const TAB: &str = "\u{e004}";
const DOWN: &str = "\u{e015}";

#[test]
fn search_and_filters_reach_every_session_and_message_and_back_returns() {
    at_each_size(|browser| {
        let model = Model::start(|seen| match seen.task() {
            "Fail" => Answer::Raw(wire::error(401, "bad key")),
            _ => say("Noted **well**."),
        });
        let world = World::with(&model).agents(json!([{ "id": "main" }, { "id": "scout" }]));
        let gateway = Gateway::start(&world);
        for (session, message) in [("main", "Hello"), ("agent:scout:trip", "Fail"), ("past", "The lobster recipe")] {
            gateway.get(&gateway.send(session, message));
        }
        gateway.post("/api/sessions/past/archive", json!({})).json(200);
        // More than the gateway gives in one page takes a while, and once is enough.
        let stored = if browser.size() == Size::Laptop { 1010 } else { 110 };
        world.store_sessions(stored);
        world.store_messages(200);
        browser.sign_in(&gateway);
        browser.wait_for(".session-list li:nth-child(2)", "Answer 200 has bold and code.");
        browser.inspect("sessions");

        // Two clicks at once, until the list ends.
        let more =
            "const more = document.querySelector('.session-list .more'); more?.click(); more?.click(); return !more";
        eventually(|| browser.script(more) == true);
        let distinct = format!("return new Set([...document.querySelectorAll({ROWS:?})].map((row) => row.href)).size");
        assert_eq!(json!([browser.count(ROWS), browser.script(&distinct)]), json!([stored + 2, stored + 2]));

        let only = |words: &str| {
            eventually(|| browser.count(ROWS) == 1);
            browser.wait_for(ROWS, words);
        };
        browser.press("Filters");
        browser.type_into("select[name=agent]", "scout");
        only("trip");
        browser.visit("sessions?status=failed&from=2001-01-01");
        only("scout failed");
        browser.visit("sessions?to=2001-01-01");
        browser.wait_for(".session-list", "No session matches");
        browser.press("Clear filters");
        browser.press("Archived");
        only("Noted well.");
        browser.press("Current");

        browser.press_in(".rail", "Sessions");
        browser.keys("/lobster");
        only("The lobster recipe main · user archived");
        browser.inspect("search");
        browser.keys(&format!("{DOWN}{ENTER}"));
        browser.wait_for(".target", "The lobster recipe");
        browser.wait_for(".foot", "This session is archived.");
        assert_eq!(browser.count("#message"), 0);
        browser.press("Restore");
        browser.say("Go on");
        eventually(|| world.transcript("past").len() == 4);
        browser.back();
        browser.wait_for(ROWS, "The lobster recipe");
        assert_eq!(browser.script("return document.getElementById('search').value"), "lobster");

        browser.visit("sessions?q=Question+71");
        only("Question 71?");
        browser.press_in(".list-body", "main");
        browser.wait_for(".target", "Question 71?");
        assert_eq!(browser.count(".step"), 60);
        browser.press("Show later");
        eventually(|| browser.count(".step") == 110);
        browser.press("Show earlier");
        eventually(|| browser.count(".step") == 160);
        browser.press("Latest");
        browser.wait_for(".step:last-child", "Answer 200");
        browser.wait_until("document.querySelector('.step:last-child').getBoundingClientRect().bottom < innerHeight");

        world.store_children(60);
        browser.press("Tree");
        browser.wait_for(".tab-body .totals", "60 subagents");
        browser.press_in(".tree", "Show more");
        eventually(|| browser.count(".node") == 61);

        if browser.size() == Size::Laptop {
            browser.visit("cost");
            browser.wait_for("main", "Cost");
            browser.script("document.querySelector('.skip').focus()");
            browser.keys(&format!("{TAB}{TAB}{ENTER}"));
            browser.wait_for("main", "Nothing waits for your approval");
        }
    });
}
