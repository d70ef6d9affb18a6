//! Each chat service, from a message to its reply.

mod buttons;
mod contents;

use crate::services::{Kind, PICTURE, Post, Service, TOKEN};
use crate::support::*;

/// Runs a scenario as one test for each service.
macro_rules! on_every_service {
    ($($scenario:ident)*) => {$(
        mod $scenario {
            use super::*;
            #[test] fn telegram() { $scenario(Service::start(Kind::Telegram)) }
            #[test] fn discord() { $scenario(Service::start(Kind::Discord)) }
            #[test] fn feishu() { $scenario(Service::start(Kind::Feishu)) }
        }
    )*};
}
use on_every_service;

on_every_service! {
    a_message_gets_one_turn_and_every_reply_across_a_cut_a_kill_and_an_outage
    a_group_hears_only_mentions_and_a_thread_goes_to_its_subagent
    a_long_reply_fits_the_limits_loses_nothing_and_pings_nobody
    a_picture_reaches_the_model_and_the_sandbox
    a_wrong_token_is_reported_once_and_other_channels_go_on
    a_message_that_the_service_refuses_is_kept_for_the_operator
}

pub fn outbox_is_empty(world: &World) -> bool {
    world.creel(&["outbox", "list", "--json"]).json() == json!([])
}

fn a_message_gets_one_turn_and_every_reply_across_a_cut_a_kill_and_an_outage(service: Service) {
    let restarted = Latch::default();
    let is_restarted = restarted.clone();
    let model = Model::start(move |seen| match (seen.task(), seen.last()) {
        ("dig", _) if !is_restarted.with(|open| *open) => stall(),
        ("dig", _) => say("gold"),
        (_, "hello") => say("hi"),
        (_, "find it") => spawn([json!({ "task": "dig" })]),
        (_, "bye") => say("bye"),
        _ if seen.after_tool() => say("started"),
        _ => say(format!("found {}", seen.results().concat())),
    });
    let world = World::with(&model).config(service.config(json!({})));
    let gateway = Gateway::start(&world);
    service.push(json!({ "t": "UNKNOWN", "header": { "event_type": "unknown" }, "poll_answer": {} }));
    service.write(1, "hello");
    service.wait_for(1);
    service.cut();
    let asked = service.write(1, "find it");
    service.post(asked.clone());
    service.wait_for(2);
    model.wait_for("dig", 0);
    eventually(|| outbox_is_empty(&world));
    drop(gateway);

    service.post(asked);
    service.state.with(|state| state.failing = Some(502));
    restarted.open();
    let gateway = Gateway::start(&world);
    service.state.wait(|state| state.failed > 0);
    drop(gateway);
    service.write(1, "bye");
    service.state.with(|state| state.failing = None);
    let _gateway = Gateway::start(&world);
    assert_eq!(service.wait_for(4), ["1: hi", "1: started", "1: found gold", "1: bye"]);
    let transcript = world.transcript(&format!("agent:main:{}:dm:{}", service.name(), service.person(1)));
    assert_eq!(transcript.iter().filter(|text| *text == "find it").count(), 1);
    let (typing, logins, resumes) = service.state.with(|state| (state.typing, state.logins, state.resumes));
    assert!(service.kind == Kind::Feishu || typing > 0);
    assert!(service.kind != Kind::Discord || (logins == 1 && resumes >= 2));
}

fn a_group_hears_only_mentions_and_a_thread_goes_to_its_subagent(service: Service) {
    let model = Model::start(|seen| match (seen.task(), seen.step()) {
        ("dig", 0) => say("digging"),
        ("dig", _) => say(format!("child heard {}", seen.last().rsplit(' ').next().unwrap())),
        (_, 0) => spawn([json!({ "task": "dig", "label": "digger", "thread": true })]),
        _ => say("NO_REPLY"),
    });
    let world = World::with(&model).config(service.config(json!({})));
    ["MEMORY", "USER", "SOUL"].iter().for_each(|name| world.write(&format!("ws/{name}.md"), format!("{name} marker")));
    let _gateway = Gateway::start(&world);
    let in_group = |text: &str| Post { from: 1, in_group: true, text: text.into(), ..Post::default() };
    service.post(in_group("chatter"));
    service.mention(1, "start");
    service.state.wait(|state| state.sent.iter().any(|sent| sent.text == "digging"));
    service.post(Post { thread: Some("70".into()), ..in_group("deeper") });
    // Feishu opens a thread with a message of its own.
    let opening = usize::from(service.kind == Kind::Feishu);
    assert_eq!(service.wait_for(3 + opening)[1 + opening..], ["group/70: digging", "group/70: child heard deeper"]);
    let first = &model.all()[0];
    assert_eq!(first.task(), format!("[member ({})] start", service.person(1)));
    assert!(
        first.system.contains("SOUL marker")
            && !first.system.contains("MEMORY marker")
            && !first.system.contains("USER marker")
    );
    assert_eq!(world.status(&format!("agent:main:{}:group:{}", service.name(), service.group())), "idle");
}

fn a_long_reply_fits_the_limits_loses_nothing_and_pings_nobody(service: Service) {
    let lines = |count, line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    let reply = format!(
        "@everyone <at id=all></at> <AT user_id=\"all\">\n\n{}\n\n```{}\n{}```\nthe end",
        lines(110, |n| format!("**w{n}w** 🦞🦞🦞🦞🦞🦞🦞🦞 <b> & ")),
        "f".repeat(2100),
        lines(300, |n| format!("let c{n}c = a < b && c;\n")),
    );
    let model = Model::start(move |_| say(&reply));
    let _gateway = Gateway::start(&World::with(&model).config(service.config(json!({}))));
    service.write(1, "go");
    service.state.wait(|state| state.sent.last().is_some_and(|sent| sent.text.ends_with("the end")));
    let parts: Vec<String> = service.sent().into_iter().map(|sent| sent.text).collect();
    let whole = parts.concat();
    assert!(
        (0..110)
            .map(|n| format!("w{n}w"))
            .chain((0..300).map(|n| format!("c{n}c")))
            .all(|word| whole.matches(&word).count() == 1)
    );
    assert_eq!(
        [whole.matches('🦞').count(), whole.matches('f').count(), whole.matches("<b>").count()],
        [880, 2100, 110]
    );
    assert!(parts.iter().all(|part| part.matches("```").count() % 2 == 0));
}

fn a_picture_reaches_the_model_and_the_sandbox(service: Service) {
    let model = Model::start(|seen| match seen.task().split_once("[Attached: ") {
        Some((_, path)) if seen.step() == 0 => call("ls", json!({ "path": path.rsplit_once('/').unwrap().0 })),
        _ => say(seen.last()),
    });
    let _gateway = Gateway::start(&World::with(&model).config(service.config(json!({}))));
    service.post(Post { from: 1, has_picture: true, text: "look".into(), ..Post::default() });
    holds(&service.wait_for(1)[0], &["1: 1-"]);
    let data = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, PICTURE);
    assert_eq!(
        model.all()[0].body["messages"][1]["content"][1]["image_url"]["url"],
        format!("data:image/png;base64,{data}")
    );
}

fn a_wrong_token_is_reported_once_and_other_channels_go_on(service: Service) {
    let other = Service::start(if service.kind == Kind::Telegram { Kind::Feishu } else { Kind::Telegram });
    let key = ["botToken", "token", "appSecret"][service.kind as usize];
    let model = Model::start(|_| say("hi"));
    let world = World::with(&model)
        .config(service.config(json!({ key: "654321:wrong-marker" })))
        .config(other.config(json!({})));
    let gateway = Gateway::start(&world);
    gateway.wait_for_log("This account is off", 1);
    other.write(1, "hello");
    assert_eq!(other.wait_for(1), ["1: hi"]);
    let log = gateway.log.with(|log| log.clone());
    assert!(
        log.matches(service.name()).count() == 1
            && log.contains(key)
            && !log.contains("wrong-marker")
            && service.server.connections() == 1,
        "{log}"
    );

    let _world = world.config(service.config(json!({ key: TOKEN })));
    service.write(1, "hello");
    assert_eq!(service.wait_for(1), ["1: hi"]);
}

fn a_message_that_the_service_refuses_is_kept_for_the_operator(service: Service) {
    let model = Model::start(|seen| say(seen.last()));
    let world = World::with(&model).config(service.config(json!({})));
    let gateway = Gateway::start(&world);
    service.state.with(|state| state.failing = Some(403));
    service.write(1, "first");
    gateway.wait_for_log("was refused", 1);
    // Feishu's access token has expired as well.
    service.state.with(|state| (state.failing, state.logins) = (None, state.logins + 1));
    service.write(1, "**unparsable**");
    assert_eq!(service.wait_for(1), ["1: **unparsable**"]);
    world.creel(&["outbox", "list"]).ends(0, &["answered 403", "first"]);
    world.creel(&["outbox", "retry"]).ok();
    assert_eq!(service.wait_for(2)[1], "1: first");
}

#[test]
fn what_was_asked_in_a_private_thread_opens_no_public_one() {
    let (service, model) = (Service::start(Kind::Discord), Model::start(obedient));
    let world = World::with(&model).config(service.config(json!({})));
    let _gateway = Gateway::start(&world);
    let text = format!("go\n{}", json!([["sessions_spawn", { "task": "dig", "thread": true }]]));
    let thread = Some("71".into());
    service.post(Post { from: 1, in_group: true, mentions_bot: true, thread, text, ..Post::default() });
    holds(&service.wait_for(1)[0], &["group/71: ", "thread needs a chat channel that has threads"]);
    assert_eq!(world.sessions().len(), 1);
}

#[test]
fn a_subagent_that_gets_no_thread_brings_its_first_result_to_where_it_was_asked() {
    let told = Latch::default();
    let was_told = told.clone();
    let model = Model::start(move |seen| match (seen.task(), seen.step()) {
        ("dig", 0) => (was_told.pass(), say("gold")).1,
        ("dig", _) => say("silver"),
        (_, 0) => spawn([json!({ "task": "dig", "label": "digger", "thread": true })]),
        _ if seen.last() == "ask" => call("sessions_send", json!({ "label": "digger", "message": "more" })),
        _ if seen.last().ends_with("ping") => say("pong"),
        _ => say("NO_REPLY"),
    });
    let service = Service::start(Kind::Discord);
    service.state.with(|state| (state.refuses_threads, state.failing) = (true, Some(403)));
    let world = World::with(&model).config(service.config(json!({})));
    let _gateway = Gateway::start(&world);
    service.mention(1, "start");
    // The notice is read from the store again, as after a restart.
    eventually(|| world.creel(&["outbox", "list"]).ok().contains("answered 403"));
    service.state.with(|state| state.failing = None);
    world.creel(&["outbox", "retry"]).ok();
    let notice = "group: No thread could be opened for the subagent, so its result will come here.";
    assert_eq!(service.wait_for(1), [notice]);
    told.open();
    assert_eq!(service.wait_for(2), [notice, "group: gold"]);

    let child = world.key("digger");
    let parent = world.sessions().into_iter().find(|session| session["sessionKey"] != child).unwrap();
    world.creel(&["run", "--session", parent["sessionKey"].as_str().unwrap(), "ask"]).ok();
    assert_eq!(world.transcript(&child).last().unwrap(), "silver");
    service.mention(1, "ping");
    assert_eq!(service.wait_for(3)[2], "group: pong");
}
