//! Questions in the web console.

use super::{MARKUP, at_each_size};
use crate::support::browser::ENTER;
use crate::support::*;

/// Notes whether a question could be allowed at the moment when the list changed.
const WATCH_NEW_BUTTONS: &str =
    "new MutationObserver(() => { window.wasLive ||= !!document.querySelector('.allow:enabled') })
    .observe(document.querySelector('.questions'), { childList: true })";

#[test]
fn questions_come_and_go_in_the_inbox_and_their_conversation_and_the_models_words_stay_text() {
    at_each_size(|browser| {
        let model = Model::start(obedient);
        let world =
            World::with(&model).config(json!({ "approvals": { "enabled": true }, "tools": { "ask": ["write"] } }));
        world.write("ledger/total.txt", "4711");
        let gateway = Gateway::start(&world);
        let order = |session: &str, tool: &str, arguments: Value| {
            gateway.send(session, &json!([[tool, arguments]]).to_string())
        };
        let write =
            |path: &str| order(path, "write", json!({ "path": path, "content": format!("{MARKUP}\u{202e}\u{200b}") }));
        let wait_until_gone = || eventually(|| browser.count(".question") == 0);

        browser.sign_in(&gateway);
        let request = write("first");
        browser.wait_for(".rail .count", "1");
        browser.press_in(".rail", "Inbox");
        browser.wait_for(".question .arguments", "<b>bold</b>\\u{202e}\\u{200b}");
        let question = gateway.get("/api/approvals")[0].take();
        browser.wait_for(".question .action", question["action"].as_str().unwrap());
        browser.wait_until("document.title === '(1) Inbox · creel'");
        assert_eq!(browser.count(".question img"), 0);
        browser.press("Allow once");
        gateway.get(&request);
        assert!(world.read("ws/first").unwrap().starts_with(MARKUP));
        wait_until_gone();

        // One question is answered elsewhere, while a reason is being typed for another.
        let request = write("second");
        browser.type_into(".question input", "Not ");
        browser.wait_until("document.querySelector('.allow:enabled')");
        browser.inspect("inbox");
        browser.script(WATCH_NEW_BUTTONS);
        write("third");
        browser.wait_for(".questions", "third");
        let third = gateway.get("/api/approvals")[1]["id"].take();
        world.creel(&["approvals", "deny", third.as_str().unwrap()]).ok();
        eventually(|| browser.count(".question") == 1);
        assert_eq!(browser.script("return window.wasLive"), false);
        browser.type_into(".question input", &format!("today{ENTER}"));
        holds(&gateway.get(&request).to_string(), &["Not today"]);
        assert_eq!(world.read("ws/second"), None);

        let request = order("fourth", "request_access", json!({ "read": world.host("ledger"), "reason": MARKUP }));
        browser.visit("sessions/fourth");
        browser.wait_for(".foot .reason", MARKUP);
        browser.wait_for(".foot .always", gateway.get("/api/approvals")[0]["always"].as_str().unwrap());
        browser.wait_for(".activity", "Waiting for an approval");
        browser.press("Allow always");
        gateway.get(&request);
        world.call("read", json!({ "path": world.host("ledger/total.txt") })).ends(0, &["4711"]);
        wait_until_gone();
    });
}
