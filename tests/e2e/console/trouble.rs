//! Turns that fail or are stopped, and a gateway that goes away.

use std::sync::atomic::{AtomicBool, Ordering};

use super::at_each_size;
use crate::support::*;

#[test]
fn text_stays_with_its_turn_and_each_failure_and_dropped_message_stays_in_its_place() {
    at_each_size(|browser| {
        let has_failed = AtomicBool::new(false);
        let model = Model::start(move |seen| match seen.last() {
            "Begin" => Answer::Stall("The **start** of it".into()),
            "Busy" => Answer::Raw(wire::error(429, "slow down").header("retry-after", "59")),
            _ if !has_failed.swap(true, Ordering::SeqCst) => Answer::Raw(wire::error(401, "bad key")),
            _ => say("A fresh reply"),
        });
        let world = World::with(&model);
        let gateway = Gateway::start(&world);
        gateway.send("main", "Begin");
        eventually(|| gateway.get("/api/sessions/main/conversation")["activity"]["text"] == "The **start** of it");

        browser.sign_in(&gateway);
        browser.visit("sessions/main");
        browser.wait_for(".activity", "The start of it mock/big is writing");
        browser.type_into("#message", "Go left");
        browser.press("Steer");
        browser.wait_for(".queued", "Go left Queued, to steer this turn");
        gateway.send("main", "From elsewhere");
        browser.wait_for(".queued:last-child", "From elsewhere Queued");
        browser.inspect("busy");
        browser.press("Stop");
        browser.wait_for(".step:last-child", "This message never ran: it was stopped");

        browser.press_in(".step:last-child", "Send again");
        browser.wait_for(".step:last-child", "bad key");
        assert_eq!(browser.count(".setback"), 0);
        browser.reload();
        browser.wait_for(".step:nth-child(2)", "The start of it The turn was cancelled: it was stopped");
        browser.wait_for(".step:nth-child(3)", "This message never ran");
        browser.wait_for(".step:last-child", "The turn failed: mock/big: HTTP 401");
        browser.inspect("failed");
        browser.press("Retry");
        browser.wait_for(".step:last-child", "A fresh reply");
        assert_eq!(browser.text(".step:last-child .markdown"), "A fresh reply");
        assert_eq!(model.all().last().unwrap().last(), "From elsewhere");

        browser.say("Busy");
        browser.wait_for(".setback", "Trying again after: mock/big: HTTP 429");
    });
}

#[test]
fn a_lost_connection_is_told_stops_the_clocks_keeps_what_is_typed_and_catches_up() {
    at_each_size(|browser| {
        let model = Model::start(|seen| if seen.task() == "work" { stall() } else { say("noted") });
        let world = World::with(&model);
        let gateway = Gateway::start(&world);
        gateway.post("/api/sessions/main/spawn", json!({ "task": "work", "label": "kid" })).json(200);
        browser.sign_in(&gateway);
        browser.visit("sessions/main/tree");
        browser.wait_for(".tab-body", "kid running");
        browser.wait_for(".totals", "1 at work");
        let port = gateway.port;
        drop(gateway);
        browser.wait_for(".offline", "Offline since");
        browser.wait_for(".totals", "1 last seen at work");
        let frozen = browser.text(".nodes");
        browser.inspect("offline");
        world.creel(&["sessions", "stop", &world.key("kid")]).ok();
        assert_eq!(browser.text(".nodes"), frozen);

        browser.press("Conversation");
        browser.type_into("#message", "Still here");
        browser.press_in(".composer", "Send");
        browser.wait_for(".composer", "No answer came");
        let _gateway = Gateway::start_on(&world, port);
        browser.wait_for(".steps", "kid it was stopped cancelled");
        browser.wait_until("!document.querySelector('.offline')");
        browser.press_in(".composer", "Send");
        browser.wait_for("[role=log]", "Still here");
    });
}
