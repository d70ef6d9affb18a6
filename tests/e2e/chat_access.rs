//! Who is heard in a chat, with what authority, and where messages may go.

use crate::channels::outbox_is_empty;
use crate::services::{Kind, Post, Service, feishu};
use crate::support::*;

/// Feishu's pace is the quickest.
fn service() -> Service {
    Service::start(Kind::Feishu)
}

#[test]
fn a_stranger_starts_nothing_until_paired_and_then_is_no_owner() {
    let (service, model) = (service(), Model::start(|_| say("hi")));
    let world = World::with(&model).config(service.config(json!({})));
    let gateway = Gateway::start(&world);
    for _ in 0..2 {
        service.post(Post { from: 2, has_picture: true, text: "/status".into(), ..Post::default() });
    }
    service.write(1, "/model");
    let mut sent = service.wait_for(2);
    sent.sort();
    let code = world.creel(&["pairing", "list", "--json"]).json()[0]["code"].as_str().unwrap().to_string();
    assert!(
        sent[0] == "1: Model: mock/big" && sent[1].ends_with(&format!("creel pairing approve feishu {code}`")),
        "{sent:?}"
    );
    assert!(
        model.all().is_empty()
            && service.server.requests.with(|all| all.iter().all(|request| !request.path.contains("resources")))
    );

    world.creel(&["pairing", "approve", "feishu", "WRONG"]).ends(2, &["no request has that code"]);
    world.creel(&["pairing", "approve", "feishu", &code.to_lowercase()]).ok();
    service.write(2, "/model mock/small");
    service.write(2, "hello");
    assert_eq!(service.wait_for(5)[3..], ["2: Only an owner can do that here.", "2: hi"]);

    world.creel(&["pairing", "revoke", "feishu", "ou_2"]).ok();
    let _world = world.config(service.config(json!({ "dmPolicy": "allowlist" })));
    gateway.wait_for_log("reloaded", 1);
    service.write(2, "hello again");
    gateway.wait_for_log("not in allowFrom", 1);
    assert_eq!(model.all().len(), 1);
}

#[test]
fn a_guest_and_all_that_they_spawn_have_less_authority_than_an_owner() {
    let (service, model) = (service(), Model::start(obedient));
    let acp = json!({ "allowedAgents": ["x"], "agents": { "x": { "command": "/bin/false" } } });
    let world = World::with(&model)
        .config(service.config(json!({ "dmPolicy": "open" })))
        .config(json!({ "acp": acp, "tools": { "sessions": { "visibility": "agent" } } }));
    ["MEMORY", "USER", "SOUL", "AGENTS"]
        .iter()
        .for_each(|name| world.write(&format!("ws/{name}.md"), format!("{name} marker")));
    world.run("the owner's own business").ok();
    let _gateway = Gateway::start(&world);
    let heard = |from: u32, tool: &str, arguments: &Value| {
        let (key, text) = (format!("feishu:dm:ou_{from}"), json!([[tool, arguments]]).to_string());
        service.write(from, &text);
        let answer = || {
            model.all().into_iter().rfind(|seen| {
                seen.after_tool()
                    && seen.texts("user").last() == Some(&text.as_str())
                    && seen.system.contains("MEMORY marker") == (from == 1)
            })
        };
        eventually(|| answer().is_some() && world.status(&format!("agent:main:{key}")) == "idle");
        answer().unwrap()
    };
    let job = json!({ "name": "j", "schedule": { "every": "1h" }, "message": "x" });
    for (tool, arguments) in [
        ("read", json!({ "path": "MEMORY.md" })),
        ("write", json!({ "path": "AGENTS.md", "content": "AGENTS marker, changed" })),
        ("cron", json!({ "action": "add", "job": job })),
        ("sessions_history", json!({ "sessionKey": "main" })),
        ("message", json!({ "target": "oc_5", "message": "spam" })),
        ("sessions_spawn", json!({ "task": "x", "runtime": "acp", "acpAgentId": "x" })),
    ] {
        let guest = heard(2, tool, &arguments);
        holds(guest.last(), &["[layer: origin]"]);
        assert!(
            guest.system.contains("SOUL marker")
                && !guest.system.contains("USER marker")
                && !guest.system.contains("changed")
                || tool != "read"
        );
        assert!(!heard(1, tool, &arguments).last().contains("refused"), "{tool}");
    }
    let child = json!([["read", { "path": "USER.md" }]]).to_string();
    heard(2, "sessions_spawn", &json!({ "task": child }));
    holds(model.of(&child)[1].last(), &["[layer: origin]"]);
}

#[test]
fn bindings_choose_the_agent_and_two_people_never_share_a_session() {
    let (service, model) = (service(), Model::start(|seen| say(seen.texts("user").join("+"))));
    let binding =
        json!([{ "agentId": "desk", "match": { "channel": "feishu", "peer": { "kind": "direct", "id": "ou_3" } } }]);
    let world = World::with(&model)
        .agents(json!([{ "id": "main" }, { "id": "desk" }]))
        .config(service.config(json!({ "dmPolicy": "open" })));
    let world = world.config(json!({ "bindings": binding }));
    let _gateway = Gateway::start(&world);
    for person in 1..=3 {
        service.write(person, &format!("from {person}"));
        assert_eq!(service.wait_for(person as usize).pop().unwrap(), format!("{person}: from {person}"));
    }
    let keys: Vec<Value> = world.sessions().iter().map(|session| session["sessionKey"].clone()).collect();
    assert_eq!(keys, ["agent:desk:feishu:dm:ou_3", "agent:main:feishu:dm:ou_2", "agent:main:feishu:dm:ou_1"]);
}

#[test]
fn slash_commands_list_and_stop_subagents_without_a_model_call() {
    let model = Model::start(|seen| match (seen.task(), seen.step()) {
        ("dig", _) => stall(),
        (_, 0) => spawn([json!({ "task": "dig", "label": "digger" })]),
        _ => say("started"),
    });
    let service = service();
    let world = World::with(&model).config(service.config(json!({})));
    let _gateway = Gateway::start(&world);
    service.mention(1, "go");
    service.wait_for(1);
    model.wait_for("dig", 0);
    for (from, command) in [(1, "/subagents"), (2, "/new"), (2, "/STOP")] {
        service.mention(from, command);
    }
    let sent = service.wait_for(4);
    holds(&sent[1], &["group: 1. digger: running"]);
    assert_eq!(sent[2..], ["group: Only an owner can do that here.", "group: Stopped 2 sessions"]);
    assert_eq!((world.status("digger"), model.all().len()), ("cancelled".into(), 3));
}

#[test]
fn a_question_in_a_subagents_thread_does_not_replace_its_result() {
    let asked = Latch::default();
    let was_asked = asked.clone();
    let model = Model::start(move |seen| match (seen.task(), seen.step()) {
        ("dig", 0) => {
            was_asked.pass();
            say("gold")
        }
        ("dig", _) => say("HEARTBEAT_OK means all is well"),
        (_, 0) => spawn([json!({ "task": "dig", "label": "digger", "thread": true })]),
        _ => say(Some(seen.results().concat())
            .filter(|found| !found.is_empty())
            .map_or("NO_REPLY".into(), |found| format!("found {found}"))),
    });
    let service = service();
    let world = World::with(&model).config(service.config(json!({})));
    let _gateway = Gateway::start(&world);
    service.mention(1, "start");
    service.wait_for(2);
    service.post(Post { from: 1, in_group: true, thread: Some("70".into()), text: "what?".into(), ..Post::default() });
    eventually(|| world.store().query_row("SELECT 1 FROM mail", (), |_| Ok(())).is_ok());
    asked.open();
    assert_eq!(
        service.wait_for(5)[2..],
        ["group/70: HEARTBEAT_OK means all is well", "group/70: gold", "group: found gold"]
    );
}

#[test]
fn check_warns_when_guests_share_the_owners_session() {
    let world = World::new().config(service().config(json!({}))).config(json!({ "session": { "dmScope": "main" } }));
    world.creel(&["check"]).ends(0, &["share the owner's history"]);
}

#[test]
fn the_message_tool_and_jobs_reach_only_chats_that_the_config_names() {
    let (service, model) = (service(), Model::start(|seen| say(format!("did {}", seen.last()))));
    let world = World::with(&model)
        .config(service.config(json!({ "dmPolicy": "open", "allowFrom": ["*"], "owners": ["ou_1"] })));
    let message = |target: &str| json!({ "action": "send", "channel": "feishu", "target": target, "message": "note" });
    for target in ["ou_2", "oc_6", "*"] {
        world.call("message", message(target)).ends(1, &["forbidden"]);
    }
    world.call_as(&["--as-subagent"], "message", message("ou_1")).ends(1, &["subagent rules"]);
    world.creel(&["cron", "add", "j", "--at", "1s", "--to", "ou_2", "x"]).ends(2, &["names ou_2 in no channel"]);
    assert!(outbox_is_empty(&world));
    world.call("message", message("oc_5")).ok();
    world.creel(&["cron", "add", "j", "--at", "1s", "--to", "oc_5", "the report"]).ok();
    let _gateway = Gateway::start(&world);
    assert_eq!(service.wait_for(2), ["group: note", "group: did the report"]);
}

#[test]
fn a_failed_turn_is_told_of_and_only_an_owner_learns_why() {
    let model =
        Model::start(|_| Answer::Raw(Response::new(400, "application/json", r#"{"error":{"message":"no credit"}}"#)));
    let service = service();
    let _gateway = Gateway::start(&World::with(&model).config(service.config(json!({ "dmPolicy": "open" }))));
    service.write(1, "hello");
    holds(&service.wait_for(1)[0], &["1: That could not be finished", "no credit"]);
    service.write(2, "hello");
    assert_eq!(service.wait_for(2)[1], "2: That could not be finished. The operator can see why.");
}

#[test]
fn a_job_delivers_to_another_chat_only_for_an_agent_that_may_message() {
    let agents = json!([{ "id": "main" }, { "id": "mute", "permissions": ["cron"] }]);
    let world = World::new().agents(agents).config(service().config(json!({})));
    let job = json!({ "name": "j", "schedule": { "every": "1h" }, "message": "x", "delivery": { "to": "oc_5" } });
    let add = json!({ "action": "add", "job": job });
    world.call_as(&["--agent", "mute"], "cron", add.clone()).ends(1, &["tool message"]);
    world.call("cron", add).ok();
}

#[test]
fn a_chat_that_cannot_be_reached_queues_only_replies_past_a_hundred() {
    let (service, model) = (service(), Model::start(obedient));
    service.state.with(|state| state.failing = Some(502));
    let world = World::with(&model).config(service.config(json!({})));
    let note = json!(["message", { "target": "ou_1", "message": "note" }]);
    let heard = [50, 51].map(|count| world.order(vec![note.clone(); count].into())).concat();
    assert_eq!([heard.matches("accepted").count(), heard.matches("are waiting").count()], [100, 1]);

    let _gateway = Gateway::start(&world);
    service.write(1, "/help");
    service.write(1, "hello");
    let queued = || world.creel(&["outbox", "list", "--json"]).json();
    eventually(|| queued().to_string().contains("(end)"));
    assert_eq!(queued().as_array().unwrap().len(), 101);
}

#[test]
fn only_ten_files_of_a_message_are_fetched_and_none_for_a_repeat() {
    let (service, model) = (service(), Model::start(|_| say("hi")));
    let world = World::with(&model).config(service.config(json!({})));
    let _gateway = Gateway::start(&world);
    let mut event = feishu::event(&Post { id: 1, from: 1, has_picture: true, ..Post::default() });
    let pictures = vec![json!({ "tag": "img", "image_key": "img_1" }); 11];
    event["event"]["message"]["content"] = json!({ "content": [pictures] }).to_string().into();
    service.push(event.clone());
    service.push(event);
    service.write(1, "/help");
    service.wait_for(2);
    holds(model.all()[0].task(), &["a message may have 10 files"]);
    let fetched = service.server.requests.with(|all| all.iter().filter(|asked| asked.path.contains("img_1")).count());
    assert_eq!(fetched, 10);
}

#[test]
fn an_account_that_sets_one_key_of_a_group_keeps_its_channels_list_of_senders() {
    let (service, model) = (service(), Model::start(|seen| say(seen.last())));
    let account = json!({ "groups": { "oc_5": { "requireMention": false } } });
    let keys = json!({ "groups": { "oc_5": { "allowFrom": ["ou_3"] } }, "accounts": { "default": account } });
    let world = World::with(&model).config(service.config(keys));
    let _gateway = Gateway::start(&world);
    for from in [2, 3] {
        service.post(Post { from, in_group: true, text: "hello".into(), ..Post::default() });
    }
    assert_eq!(service.wait_for(1), ["group: [member (ou_3)] hello"]);
}

#[test]
fn a_chat_gets_the_start_of_a_reply_that_was_cut_off_and_is_told_so() {
    let model = Model::start(|seen| Answer::Raw(seen.format.reply("So far", &[], wire::Ending::Length)));
    let service = service();
    let _gateway = Gateway::start(&World::with(&model).config(service.config(json!({}))));
    service.write(1, "hello");
    holds(&service.wait_for(1)[0], &["1: So far", "That could not be finished", "length limit"]);
}
