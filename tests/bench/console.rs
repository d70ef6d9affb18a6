//! How the time to open a view of the console, and to show a key that is typed, grows with what is stored.

use crate::support::browser::{Browser, Size};
use crate::support::*;

const OPENINGS: usize = 15;
const TYPED: &str = "The quick brown fox jumps over the lazy dog, and then it does so again.";

/// From another view, the milliseconds until the frame that shows the selector `arguments[1]` at the place `arguments[0]`.
const OPEN: &str = "
    const [place, selector, done] = arguments;
    const shown = (selector) => new Promise((resolve) => {
        const observer = new MutationObserver(() => {
            if (!document.querySelector(selector)) return;
            observer.disconnect();
            requestAnimationFrame(() => setTimeout(resolve));
        });
        observer.observe(document.body, { childList: true, subtree: true });
    });
    (async () => {
        location.hash = '#/schedules';
        await shown('.page .empty');
        const began = performance.now();
        location.hash = place;
        await shown(selector);
        done(performance.now() - began);
    })()";

/// Notes the milliseconds from each key to the end of the frame after it.
const WATCH_KEYS: &str = "window.lags = [];
    addEventListener('keydown', ({ timeStamp }) =>
        requestAnimationFrame(() => setTimeout(() => lags.push(performance.now() - timeStamp))))";

struct Case {
    name: &'static str,
    count: u32,
    fill: fn(&World, u32),
    place: &'static str,
    selector: &'static str,
}

const CASES: [Case; 4] = [
    Case {
        name: "The list, by sessions",
        count: 10_000,
        fill: World::store_sessions,
        place: "#/sessions",
        selector: ".session-row",
    },
    Case {
        name: "A search, by sessions",
        count: 10_000,
        fill: World::store_sessions,
        place: "#/sessions?q=note",
        selector: ".snippet",
    },
    Case {
        name: "A conversation, by messages",
        count: 5000,
        fill: World::store_messages,
        place: "#/sessions/main",
        selector: ".step",
    },
    Case {
        name: "A tree, by children",
        count: 1000,
        fill: World::store_children,
        place: "#/sessions/main/tree",
        selector: ".node",
    },
];

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// The median times to open the view, and to show a key in the conversation beside it.
fn measure(browser: &Browser, case: &Case, count: u32) -> (f64, f64) {
    let model = Model::start(|_| say("Hello"));
    let world = World::with(&model);
    let gateway = Gateway::start(&world);
    gateway.get(&gateway.send("main", "Hello"));
    (case.fill)(&world, count);
    browser.sign_in(&gateway);
    let open = |_| browser.post("/execute/async", json!({ "script": OPEN, "args": [case.place, case.selector] }));
    let opening = median((0..OPENINGS).map(open).map(|time| time.as_f64().unwrap()).collect());

    browser.visit("sessions/main");
    browser.wait_until("document.querySelector('.step') && document.activeElement.id === 'message'");
    browser.script(WATCH_KEYS);
    for key in TYPED.chars() {
        browser.keys(&key.to_string());
    }
    let lags = serde_json::from_value(browser.script("return lags")).unwrap();
    browser.post("/url", json!({ "url": "about:blank" }));
    (opening, median(lags))
}

pub fn run() {
    println!("| To open | A tenth | All | Ratio | A key, at a tenth and at all |\n|---|---|---|---|---|");
    let profile = World::new();
    let browser = Browser::start(&profile);
    browser.emulate(Size::Laptop, "light");
    for case in &CASES {
        let Case { name, count, .. } = case;
        let [(small, small_key), (large, large_key)] = [count / 10, *count].map(|count| measure(&browser, case, count));
        let (tenth, ratio) = (count / 10, large / small);
        println!(
            "| {name} | {tenth}: {small:.0} ms | {count}: {large:.0} ms | {ratio:.2} | {small_key:.0} ms, {large_key:.0} ms |"
        );
    }
}
