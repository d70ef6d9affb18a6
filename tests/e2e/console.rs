//! The web console, in a real Chromium against the real gateway.

mod api;
mod approvals;
mod conversation;
mod finding;
mod oversight;
mod tree;
mod trouble;

use crate::support::browser::{Browser, ENTER, Size};
use crate::support::*;

const MARKUP: &str = "<img src=x onerror=\"document.title='ran'\"><b>bold</b>";

/// What axe-core finds serious, and whatever reaches past the side of the page.
const INSPECT: &str = "
    const done = arguments[0];
    const boxes = [document.documentElement, ...document.querySelectorAll('.console, .page, .scroller, .tab-body, .list-body')];
    const wide = boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => `too wide: ${box.className}`);
    axe.run({ resultTypes: ['violations'] }).then(({ violations }) => done([...wide, ...violations
        .filter(({ impact }) => ['serious', 'critical'].includes(impact))
        .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)]))";

/// Runs `steps` on a laptop in light, and on a phone in dark. No page may log an error, or load anything from elsewhere.
fn at_each_size(steps: impl Fn(&Browser)) {
    let profile = World::new();
    let browser = Browser::start(&profile);
    for (size, scheme) in [(Size::Laptop, "light"), (Size::Phone, "dark")] {
        println!("{size:?}");
        browser.emulate(size, scheme);
        steps(&browser);
        let foreign = "return performance.getEntriesByType('resource').filter(({ name }) => !name.startsWith(origin))";
        assert_eq!(browser.script(foreign), json!([]));
        // Another test's gateway may get the port that this page would go on calling.
        browser.script("localStorage.clear(); sessionStorage.clear()");
        browser.post("/url", json!({ "url": "about:blank" }));
        let log = browser.post("/se/log", json!({ "type": "browser" }));
        assert!(log.as_array().unwrap().iter().all(|line| line["source"] == "network"), "{log}");
    }
}

impl Browser {
    /// Checks that the view is accessible and fits, and saves a picture of it.
    #[track_caller]
    fn inspect(&self, view: &str) {
        self.wait_until("!document.querySelector('.loading')");
        if self.script("return typeof axe") == "undefined" {
            let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/axe/node_modules/axe-core/axe.min.js");
            self.script(&std::fs::read_to_string(path).expect("run scripts/test once: it installs axe-core"));
        }
        self.screenshot(&format!("{view}-{:?}", self.size()).to_lowercase());
        assert_eq!(self.post("/execute/async", json!({ "script": INSPECT, "args": [] })), json!([]), "{view}");
    }

    /// Writes a message and sends it, and waits until the gateway has it.
    #[track_caller]
    fn say(&self, message: &str) {
        self.type_into("#message", message);
        match self.size() {
            Size::Laptop => self.keys(ENTER),
            Size::Phone => self.press_in(".composer", "Send"),
        }
        self.wait_for_typed("");
    }

    #[track_caller]
    fn wait_for_typed(&self, text: &str) {
        self.wait_until(&format!("document.getElementById('message')?.value === {text:?}"));
    }

    fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    fn back(&self) {
        self.post("/back", json!({}));
    }
}

#[test]
fn a_wrong_token_is_told_a_link_signs_in_and_a_changed_token_or_a_button_signs_out() {
    at_each_size(|browser| {
        let world = World::new();
        let gateway = Gateway::start(&world);
        browser.post("/url", json!({ "url": format!("{}/#/cost", gateway.url()) }));
        browser.type_into("#token", &format!("wrong{ENTER}"));
        browser.wait_for("main", "That is not this gateway's token.");
        browser.inspect("sign-in");
        browser.sign_in(&gateway);
        assert_eq!(browser.script("return location.hash"), "#/cost");

        for (view, words) in [
            ("Cost", "Nothing was spent"),
            ("Schedules", "Nothing is scheduled"),
            ("Audit", "No tool has been called"),
            ("Inbox", "No draft is waiting"),
            ("Sessions", "No sessions yet"),
        ] {
            browser.press_in(".rail", view);
            browser.wait_for(".stage", words);
            browser.inspect(&format!("empty-{view}"));
        }
        browser.press("New");
        browser.type_into("#message", "kept");
        world.write("home/gateway-token", "another\n");
        browser.wait_for("main", "The gateway's token has changed.");
        browser.type_into("#token", &format!("another{ENTER}"));
        browser.wait_for_typed("kept");

        browser.press_in(".rail", "Inbox");
        browser.press("Sign out");
        browser.reload();
        browser.wait_for("main", "Sign in to creel");
        assert_eq!(browser.script("return sessionStorage.length + localStorage.length"), 0);
    });
}
