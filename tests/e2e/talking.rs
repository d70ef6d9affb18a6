//! `sessions_send`, and what the session tools can see.

use crate::support::*;

fn open(model: &Model, sessions: &[&str]) -> World {
    let world = World::with(model).config(json!({ "tools": { "sessions": { "visibility": "agent" } } }));
    sessions.iter().for_each(|name| drop(world.creel(&["run", "--session", name, name]).ok()));
    world
}

fn send(to: &str, message: &str, seconds: u32) -> Answer {
    call("sessions_send", json!({ "sessionKey": to, "message": message, "timeoutSeconds": seconds }))
}

#[test]
fn a_session_mode_child_idles_answers_follow_ups_once_and_closes() {
    let model =
        Model::start(
            |seen| if seen.task() == "helper" { say(format!("answer {}", seen.step() + 1)) } else { obedient(seen) },
        );
    let world = World::with(&model);
    holds(
        &world.order(json!([["sessions_spawn", { "task": "helper", "label": "helper", "mode": "session" }]])),
        &["answer 1"],
    );
    assert_eq!((world.status("helper"), world.status("agent:main:main")), ("idle".into(), "idle".into()));
    let waited = world.order(json!([["sessions_send", { "label": "helper", "message": "more" }]]));
    assert!(
        waited.contains(r#""status":"ok","reply":"answer 2""#) && waited.matches("answer 2").count() == 1,
        "{waited}"
    );
    holds(
        &world.order(json!([["sessions_send", { "label": "helper", "message": "more", "timeoutSeconds": 0 }]])),
        &["accepted", "answer 3"],
    );
    world.order(json!([["subagents", { "action": "close", "target": "helper" }]]));
    assert_eq!(world.status("helper"), "completed");
    holds(
        &world.order(json!([["sessions_send", { "label": "helper", "message": "a finished child starts a new run" }]])),
        &["answer 4"],
    );
}

#[test]
fn a_follow_up_to_a_running_child_does_not_replace_its_result() {
    let sent = Latch::default();
    let model = Model::start(move |seen| match (seen.task(), seen.step()) {
        ("root", 0) => calls([
            ("sessions_spawn", json!({ "task": "task", "label": "kid" })),
            ("sessions_send", json!({ "label": "kid", "message": "aside", "timeoutSeconds": 0 })),
        ]),
        ("root", _) => (sent.open(), say("REPLY_SKIP")).1,
        (_, 0) => (sent.pass(), say("the result")).1,
        _ => say("the aside"),
    });
    World::with(&model).run("root").ok();
    let last = model.of("root").pop().unwrap();
    assert_eq!((last.results(), last.texts("user").concat().matches("the aside").count()), (vec!["the result"], 1));
}

#[test]
fn a_reply_that_comes_after_the_wait_arrives_once_as_mail() {
    let gave_up = Latch::default();
    let model = Model::start(move |seen| match (seen.task(), seen.step()) {
        ("a", 0) => send("b", "question", 1),
        ("a", 1) => (gave_up.open(), say(seen.last())).1,
        ("b", 1) => (gave_up.pass(), say("late answer")).1,
        _ => say("REPLY_SKIP"),
    });
    let world = open(&model, &["b"]);
    world.run("a").ends(0, &[r#""status":"timeout""#]);
    assert_eq!(world.transcript("main").concat().matches("late answer").count(), 1);
}

#[test]
fn ping_pong_ends_at_its_limit_or_at_reply_skip() {
    for (limit, skip_at, turns) in [(5, 99, 5), (2, 99, 2), (5, 3, 3)] {
        let model = Model::start(move |seen| match seen.last().lines().last().unwrap().parse::<u32>() {
            _ if seen.last() == "a" => send("b", "0", 0),
            Ok(count) if count == skip_at => say("REPLY_SKIP"),
            Ok(count) => say((count + 1).to_string()),
            Err(_) => say("ok"),
        });
        open(&model, &["b"])
            .config(json!({ "session": { "agentToAgent": { "maxPingPongTurns": limit } } }))
            .run("a")
            .ok();
        // Beside the ping-pong: b's first message, a's two steps, and b's answer to the send.
        assert_eq!(model.all().len() - 4, turns);
    }
}

#[test]
fn two_sessions_that_wait_on_each_other_get_a_cycle_error_at_once() {
    let model = Model::start(|seen| match (seen.task(), seen.step()) {
        ("a", 0) => send("b", "ask me back", 100),
        ("b", 1) => send("main", "asking back", 100),
        _ => say(seen.last()),
    });
    open(&model, &["b"]).run("a").ends(0, &["cycle: agent:main:main"]);
}

#[test]
fn a_ring_that_always_forwards_ends_at_the_hop_limit() {
    let model = Model::start(|seen| match seen.last() {
        text if text.ends_with("forward") => send(["b", "c", "a"]["abc".find(seen.task()).unwrap()], "forward", 0),
        _ => say("REPLY_SKIP"),
    });
    let world = open(&model, &["a", "b", "c"]);
    world.creel(&["run", "--session", "a", "forward"]).ok();
    let told = ["a", "b", "c"].map(|name| world.transcript(name).join("\n")).join("\n");
    assert_eq!((told.matches("]\nforward").count(), told.matches("the hop limit is reached").count()), (6, 1));
}

#[test]
fn visibility_bounds_what_can_be_listed_read_and_sent_to() {
    let model = Model::start(obedient);
    let mut world = World::with(&model).agents(json!([{ "id": "main" }, { "id": "other" }]));
    world.order(json!([["sessions_spawn", { "task": "child", "label": "kid" }]]));
    ["agent:main:side", "agent:other:main"]
        .into_iter()
        .for_each(|key| drop(world.creel(&["run", "--session", key, "hi"]).ok()));
    let targets = ["agent:main:main".into(), world.key("kid"), "agent:main:side".into(), "agent:other:main".into()];
    for (visibility, crossing, reach) in
        [("self", true, 1), ("tree", true, 2), ("agent", true, 3), ("all", false, 3), ("all", true, 4)]
    {
        world = world.config(
            json!({ "tools": { "sessions": { "visibility": visibility }, "agentToAgent": { "enabled": crossing } } }),
        );
        assert_eq!(world.call("sessions_list", json!({})).json()["count"], reach, "{visibility}");
        for (index, key) in targets.iter().enumerate().skip(1) {
            let tries = [
                ("sessions_history", json!({ "sessionKey": key })),
                ("sessions_send", json!({ "sessionKey": key, "message": "hi" })),
            ];
            for (tool, arguments) in tries {
                world
                    .call(tool, arguments)
                    .ends(i32::from(index >= reach), &[if index < reach { key } else { "forbidden" }]);
            }
        }
    }
    let world = world.config(json!({ "tools": { "agentToAgent": { "allow": ["other"] } } }));
    world.call("session_status", json!({ "sessionKey": "agent:other:main" })).ends(1, &["agentToAgent"]);
    world
        .call("sessions_send", json!({ "sessionKey": "nobody", "message": "hi" }))
        .ends(1, &["there is no session agent:main:nobody"]);
}

#[test]
fn a_message_lends_no_sight_of_other_agents() {
    let model = Model::start(obedient);
    let delegating = |id, to| json!({ "id": id, "subagents": { "allowAgents": [to] } });
    let agents = json!([delegating("main", "a"), delegating("a", "b"), { "id": "b" }, { "id": "c" }]);
    for (allow, seen) in [(json!(["b", "c"]), "agentToAgent"), (json!(["*"]), "marker of c")] {
        let crossing = json!({ "enabled": true, "allow": allow });
        let world = World::with(&model)
            .agents(agents.clone())
            .defaults(json!({ "subagents": { "maxSpawnDepth": 3 } }))
            .config(json!({ "tools": { "sessions": { "visibility": "all" }, "agentToAgent": crossing } }));
        world.creel(&["run", "--agent", "c", "marker of c"]).ok();
        let inner = json!([["sessions_spawn", { "task": "wait", "label": "kid", "agentId": "b", "mode": "session" }]]);
        world.order(json!([["sessions_spawn", { "task": inner.to_string(), "agentId": "a", "mode": "session" }]]));
        let look = json!([["sessions_history", { "sessionKey": "agent:c:main" }]]).to_string();
        holds(&world.order(json!([["sessions_send", { "sessionKey": world.key("kid"), "message": look }]])), &[seen]);
    }
}

#[test]
fn history_status_and_the_agent_list_say_what_they_should() {
    let model = Model::start(obedient);
    let agents = json!([{ "id": "main", "subagents": { "allowAgents": ["data"] } }, { "id": "data", "description": "Tables" }, { "id": "shy" }]);
    let world = World::with(&model).agents(agents);
    world.order(json!([["ls", {}], ["session_status", { "model": "mock/small" }]]));
    let roles = |tools: bool| {
        let history = world.call("sessions_history", json!({ "sessionKey": "main", "includeTools": tools })).json();
        history["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|message| message["role"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!([roles(false), roles(true)], ["user assistant", "user assistant tool tool assistant"]);
    world.run("next").ok();
    assert_eq!(model.all().pop().unwrap().model, "small");
    let listed = world.call("agents_list", json!({})).json();
    assert_eq!(
        listed["agents"],
        json!([{ "id": "main", "name": null, "description": null }, { "id": "data", "name": null, "description": "Tables" }])
    );
}

#[test]
fn what_a_subagent_says_on_hearing_a_reply_is_its_result() {
    let model = Model::start(|seen| match (seen.task(), seen.last()) {
        ("root", "root") => spawn([json!({ "task": "middle" })]),
        ("root", _) => say(seen.results().concat()),
        ("middle", "middle") => send("desk", "question", 0),
        ("middle", last) => say(if last.ends_with("42") { "final" } else { "hold on" }),
        (_, last) => say(if last.ends_with("question") { "42" } else { "REPLY_SKIP" }),
    });
    let world = open(&model, &["desk"]).defaults(json!({ "subagents": { "maxSpawnDepth": 2 } }));
    assert_eq!(world.run("root").ok(), "final\n");
}

#[test]
fn a_stop_ends_the_work_that_a_send_set_going() {
    let model = Model::start(|seen| match (seen.task(), seen.step()) {
        ("root", 0) => send("desk", "work", 100),
        ("desk", 0) => say("ready"),
        ("desk", 1) => spawn([json!({ "task": "helper", "label": "helper" })]),
        _ => stall(),
    });
    let world = open(&model, &["desk"]);
    let running = world.start(&["run", "root"]);
    model.wait_for("helper", 0);
    world.creel(&["sessions", "stop", "main"]).ok();
    running.finish().ends(1, &["cancelled"]);
    assert_eq!([world.status("agent:main:desk"), world.status("helper")], ["idle", "cancelled"]);
}

#[test]
fn a_child_that_is_revived_counts_towards_the_limit_and_can_be_killed() {
    let model = Model::start(|seen| if seen.last().ends_with("again") { stall() } else { obedient(seen) });
    let world = World::with(&model).defaults(json!({ "subagents": { "maxChildrenPerAgent": 1 } }));
    ["a", "b"].into_iter().for_each(|label| {
        drop(world.order(json!([["sessions_spawn", { "task": label, "label": label, "announce": "none" }]])))
    });
    let revive = |label: &str| json!(["sessions_send", { "label": label, "message": "again", "timeoutSeconds": 0 }]);
    let heard = world.order(json!([revive("a"), revive("b"), ["subagents", { "action": "kill", "target": "all" }]]));
    holds(&heard, &["maxChildrenPerAgent", r#""killed":1"#]);
}

#[test]
fn a_session_controls_only_its_own_children() {
    let model = Model::start(obedient);
    let world = World::with(&model);
    world.order(json!([["sessions_spawn", { "task": "helper", "label": "helper", "mode": "session" }]]));
    let run_id = world.sql("SELECT uuid FROM runs");
    for target in ["helper", &world.key("helper"), &run_id] {
        for action in ["wait", "steer", "kill", "close"] {
            let order = json!([["subagents", { "action": action, "target": target, "message": "obey" }]]);
            world.creel(&["run", "--session", "other", &order.to_string()]).ends(0, &["you have no subagent"]);
        }
    }
    assert_eq!(world.status("helper"), "idle");
    world.order(json!([["subagents", { "action": "close", "target": run_id }]]));
    assert_eq!(world.status("helper"), "completed");
}
