//! Questions in a chat, and the buttons that answer them.

use super::{on_every_service, outbox_is_empty};
use crate::services::{Kind, Post, Press, Service};
use crate::support::*;

on_every_service! {
    only_an_owners_first_press_answers_a_question
    a_question_whose_buttons_are_refused_comes_without_them
}

const GUEST_REPLY: &str = "Only an owner can do that here.";

/// Person 1 is the owner, anyone else is a guest, and `write` needs approval.
fn world(service: &Service, model: &Model) -> World {
    let keys = json!({ "dmPolicy": "open", "groupAllowFrom": ["*"] });
    World::with(model).config(service.config(keys)).config(json!({ "tools": { "ask": ["write"] } }))
}

/// Has an obedient model write a file.
fn order() -> String {
    format!("go\n{}", json!([["write", { "path": "a", "content": "written" }]]))
}

fn open_questions(world: &World) -> Vec<Value> {
    world.creel(&["approvals", "list", "--json"]).json().as_array().unwrap().clone()
}

fn wait_for_acknowledgement(service: &Service, press: &Press) {
    service.state.wait(|state| state.acknowledged_presses.contains(&press.id));
}

fn only_an_owners_first_press_answers_a_question(service: Service) {
    let model = Model::start(obedient);
    let world = world(&service, &model);
    let gateway = Gateway::start(&world);
    service.write(1, &order());
    let question = service.wait_for_question();
    let id = open_questions(&world)[0]["id"].as_str().unwrap().to_string();
    let [allow, deny] = ["allow-once", "deny"].map(|answer| format!("/approve {id} {answer}"));
    assert_eq!((&*question.to, question.buttons.first(), question.buttons.last()), ("1", Some(&allow), Some(&deny)));

    let mut presses = vec![service.press(1, "/stop"), service.press(1, "hello"), service.press(2, &allow)];
    assert_eq!(service.wait_for_words(GUEST_REPLY).to, "2");
    assert_eq!((open_questions(&world).len(), world.read("ws/a")), (1, None));
    gateway.wait_for_log("a button that is not creel's", 2);

    let allowed = service.press(1, &allow);
    assert_eq!(service.wait_for_words("(end)").to, "1");
    service.wait_for_words("Allowed once.");
    assert_eq!(world.read("ws/a").as_deref(), Some("written"));
    eventually(|| outbox_is_empty(&world));

    // The service repeats the press, which gets no reply. Then the owner presses again, which gets one.
    world.write("ws/a", "edited");
    let before = service.sent().len();
    presses.extend([service.send_press(allowed), service.press(1, &allow)]);
    service.write(1, "/model");
    service.wait_for_words("Model: ");
    assert_eq!(service.sent().len(), before + 2);
    assert_eq!((model.all().len(), world.read("ws/a").as_deref()), (2, Some("edited")));
    if service.kind != Kind::Feishu {
        presses.iter().for_each(|press| wait_for_acknowledgement(&service, press));
    }
}

fn a_question_whose_buttons_are_refused_comes_without_them(service: Service) {
    let model = Model::start(obedient);
    let world = world(&service, &model);
    let _gateway = Gateway::start(&world);
    service.state.with(|state| state.refuses_buttons = true);
    service.write(1, &order());
    let question = service.wait_for_words("/approve ");
    let command = format!("/approve {}", open_questions(&world)[0]["id"].as_str().unwrap());
    assert!(question.buttons.is_empty() && question.text.contains(&command), "{question:?}");
    service.write(1, &format!("{command} allow-once"));
    service.wait_for_words("(end)");
    assert_eq!(world.read("ws/a").as_deref(), Some("written"));
}

#[test]
fn a_long_question_keeps_the_models_words_in_code_blocks_and_has_its_buttons_on_the_last_part() {
    let (service, model) = (Service::start(Kind::Discord), Model::start(obedient));
    let world = world(&service, &model);
    let _gateway = Gateway::start(&world);
    let content = format!("{} ||hidden|| {}", "`".repeat(21), "model ".repeat(400));
    service.write(1, &json!([["write", { "path": "a", "content": content }]]).to_string());
    service.wait_for_question();
    eventually(|| outbox_is_empty(&world));
    let parts = service.sent();
    assert_eq!(parts.iter().map(|part| !part.buttons.is_empty()).collect::<Vec<_>>(), [false, true]);
    // As Discord reads it: any three backticks open or close a block.
    let outside: String = parts.iter().flat_map(|part| part.text.split("```").step_by(2)).collect();
    assert!(parts[0].text.contains("||hidden||") && outside.contains("/approve "), "{parts:#?}");
    assert!(!outside.contains("hidden") && !outside.contains("model"), "{parts:#?}");
}

#[test]
fn work_from_a_group_asks_in_the_owners_direct_chat_and_only_an_owner_can_answer_from_the_group() {
    for kind in [Kind::Telegram, Kind::Discord] {
        let (service, model) = (Service::start(kind), Model::start(obedient));
        let world = world(&service, &model);
        let _gateway = Gateway::start(&world);
        service.mention(1, &order());
        let question = service.wait_for_question();
        assert_eq!(question.to, "1");
        let allow = &question.buttons[0];
        let press_in_group = |from| service.send_press(Press { from, in_group: true, data: allow.clone(), id: 0 });

        service.write(2, allow);
        press_in_group(2);
        service.state.wait(|state| state.sent.iter().filter(|sent| sent.text == GUEST_REPLY).count() == 2);
        let in_group: Vec<_> =
            service.sent().into_iter().filter(|sent| sent.to == "group").map(|sent| sent.text).collect();
        assert_eq!(in_group, [GUEST_REPLY]);
        assert_eq!((open_questions(&world).len(), world.read("ws/a")), (1, None));

        press_in_group(1);
        eventually(|| world.read("ws/a").as_deref() == Some("written"));
    }
}

#[test]
fn a_press_counts_although_it_is_too_late_to_acknowledge() {
    for kind in [Kind::Telegram, Kind::Discord] {
        let (service, model) = (Service::start(kind), Model::start(obedient));
        let world = world(&service, &model);
        let gateway = Gateway::start(&world);
        service.state.with(|state| state.presses_are_stale = true);
        service.write(1, &order());
        service.press(1, &service.wait_for_question().buttons[0]);
        gateway.wait_for_log("could not be acknowledged", 1);
        service.write(1, "/model");
        service.wait_for_words("Model: ");
        eventually(|| world.read("ws/a").as_deref() == Some("written"));
    }
}

#[test]
fn a_download_does_not_delay_the_acknowledgement_that_discord_waits_for() {
    let (service, model) = (Service::start(Kind::Discord), Model::start(obedient));
    let world = world(&service, &model);
    let _gateway = Gateway::start(&world);
    service.write(1, &order());
    let question = service.wait_for_question();
    service.state.with(|state| state.holds_downloads = true);
    service.post(Post { from: 2, has_picture: true, text: "look".into(), ..Post::default() });
    wait_for_acknowledgement(&service, &service.press(1, &question.buttons[0]));
    assert_eq!(world.read("ws/a"), None);
    service.state.with(|state| state.holds_downloads = false);
    eventually(|| world.read("ws/a").as_deref() == Some("written"));
}

#[test]
fn a_grandchilds_question_outlives_a_kill_and_its_access_ends_with_the_request() {
    let folder = Watched::<String>::default();
    let known_folder = folder.clone();
    let model = Model::start(move |seen| {
        let folder = known_folder.with(|folder| folder.clone());
        let read = || call("read", json!({ "path": format!("{folder}/total.txt") }));
        match (seen.task(), seen.step()) {
            ("count", 0) => call("request_access", json!({ "read": folder, "reason": "The total is in there." })),
            ("count", 1) => read(),
            ("count", _) => say(seen.last()),
            ("delegate", 0) => spawn([json!({ "task": "count", "label": "counter" })]),
            (_, 0) => spawn([json!({ "task": "delegate" })]),
            _ if seen.last() == "again" => read(),
            _ if seen.texts("user").contains(&"again") => say(format!("second try: {}", seen.last())),
            _ if seen.results().is_empty() => say("NO_REPLY"),
            _ => say(format!("found {}", seen.results().concat())),
        }
    });
    let service = Service::start(Kind::Telegram);
    let world = World::with(&model)
        .config(service.config(json!({})))
        .config(json!({ "approvals": { "enabled": true } }))
        .defaults(json!({ "subagents": { "maxSpawnDepth": 2 } }));
    world.write("ledger/total.txt", "4711 coins");
    folder.with(|folder| *folder = world.host("ledger"));
    let gateway = Gateway::start(&world);
    service.write(1, "find the total");
    let question = service.wait_for_question();
    holds(&question.text, &[&world.host("ledger"), "The total is in there."]);
    assert_eq!(open_questions(&world)[0]["sessionKey"], world.key("counter"));
    eventually(|| outbox_is_empty(&world));
    drop(gateway);

    let _gateway = Gateway::start(&world);
    service.press(1, &question.buttons[0]);
    assert_eq!(service.wait_for_words("4711").text, "found found 4711 coins");
    eventually(|| world.status("agent:main:telegram:dm:1") == "idle");
    service.write(1, "again");
    let second = service.wait_for_words("second try").text;
    assert!(second.contains("refused: read") && !second.contains("4711"), "{second}");
    assert_eq!(service.sent().iter().filter(|sent| !sent.buttons.is_empty()).count(), 1);
}
