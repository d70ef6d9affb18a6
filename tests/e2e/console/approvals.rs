//! Questions in the web console.

use super::MARKUP;
use crate::support::browser::Browser;
use crate::support::*;

/// Notes whether a question could be allowed at the moment when it appeared.
const WATCH_NEW_BUTTONS: &str =
    "new MutationObserver(() => { window.wasLive ||= !!document.querySelector('.allow:enabled') })
    .observe(document.getElementById('questions'), { childList: true })";

#[test]
fn questions_come_and_go_on_every_view_and_the_models_words_stay_text() {
    let model = Model::start(obedient);
    let world = World::with(&model).config(json!({ "approvals": { "enabled": true }, "tools": { "ask": ["write"] } }));
    world.write("ledger/total.txt", "4711");
    let gateway = Gateway::start(&world);
    let order =
        |session: &str, tool: &str, arguments: Value| gateway.send(session, &json!([[tool, arguments]]).to_string());
    let write =
        |path: &str| order(path, "write", json!({ "path": path, "content": format!("{MARKUP}\u{202e}\u{200b}") }));
    let browser = Browser::start(&world);
    let allow = |label| {
        eventually(|| browser.script("return !!document.querySelector('.allow:enabled')") == true);
        browser.press(label);
    };
    let wait_until_gone = || eventually(|| browser.text("#approvals").is_empty());

    let request = write("first");
    browser.emulate(1360, 720, "light");
    browser.post("/url", json!({ "url": format!("{}/#token={}", gateway.url(), gateway.token) }));
    browser.wait_for("#questions .arguments", "<b>bold</b>\\u{202e}\\u{200b}");
    browser.press("Plugins");
    browser.wait_for("#cards", "web_fetch");
    let question = gateway.get("/api/approvals")[0].take();
    browser.wait_for("#questions h3", question["action"].as_str().unwrap());
    assert_eq!(browser.text("#questions").contains("Allow always"), !question["always"].is_null());
    assert_eq!(
        browser.script("return [document.title, document.querySelectorAll('#questions img').length]"),
        json!(["(1) creel", 0])
    );
    allow("Allow once");
    gateway.get(&request);
    assert!(world.read("ws/first").unwrap().starts_with(MARKUP));
    wait_until_gone();

    // One question is answered elsewhere, while a reason is being typed for another.
    browser.script(WATCH_NEW_BUTTONS);
    let request = write("second");
    browser.wait_for("#questions", "second");
    browser.script("Object.assign(document.querySelector('#questions input'), { id: 'why', value: 'Not ' })");
    write("third");
    browser.wait_for("#questions", "third");
    let open = gateway.get("/api/approvals");
    let third = open.as_array().unwrap().iter().find(|question| question["arguments"]["path"] == "third").unwrap();
    world.creel(&["approvals", "deny", third["id"].as_str().unwrap()]).ok();
    eventually(|| !browser.text("#questions").contains("third"));
    assert_eq!(browser.script("return window.wasLive"), false);
    browser.enter("why", "today");
    holds(&gateway.get(&request).to_string(), &["Not today"]);
    assert_eq!(world.read("ws/second"), None);
    wait_until_gone();

    let request = order("fourth", "request_access", json!({ "read": world.host("ledger"), "reason": MARKUP }));
    browser.wait_for("#questions .reason", MARKUP);
    browser.wait_for("#questions .always", gateway.get("/api/approvals")[0]["always"].as_str().unwrap());
    browser.press("Chat");
    browser.screenshot("approval");
    browser.emulate(390, 780, "dark");
    assert_eq!(browser.script("return document.documentElement.scrollWidth"), 390);
    browser.screenshot("approval-phone");
    allow("Allow always");
    gateway.get(&request);
    world.call("read", json!({ "path": world.host("ledger/total.txt") })).ends(0, &["4711"]);
    wait_until_gone();
    let log = browser.post("/se/log", json!({ "type": "browser" }));
    assert!(log.as_array().unwrap().iter().all(|line| line["source"] == "network"), "{log}");
}
