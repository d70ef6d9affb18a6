//! `request_access`.

use super::*;

#[test]
fn an_access_lasts_for_one_session_and_one_request_and_is_audited() {
    let (_model, world) = world();
    let child = json!(["sessions_spawn", { "task": json!([world.read_report()]).to_string() }]);
    let running = world.begin(json!([world.request_folder(), world.read_report(), child]));
    let (question, id) = world.question();
    let asked = json!({ "read": world.host("outside"), "reason": "to sum it up" });
    assert_eq!((&question["tool"], &question["arguments"]), (&json!("request_access"), &asked));
    assert_eq!((&question["sessionKey"], &question["agentId"]), (&json!("agent:main:main"), &json!("main")));
    assert_eq!(world.sessions()[0]["status"], "waiting");
    world.creel(&["approvals", "approve", &id]).ok();
    let ran = running.finish().ends(0, &[&format!("creel approvals approve {id}"), "outside the mounts"]);
    assert_eq!(ran.out.matches("the figures").count(), 1, "{}", ran.out);

    holds(&world.order(json!([world.read_report()])), &["outside the mounts", "if you ask: request_access {\"read\":"]);
    world.creel(&["approvals", "deny", &id]).ends(1, &["allowed once already, by command line"]);
    let audited = world.creel(&["audit", "--json"]).json();
    let approvals: Vec<_> = audited.as_array().unwrap().iter().filter_map(|record| record.get("approval")).collect();
    assert_eq!((approvals.len(), &approvals[0]["id"], &approvals[0]["answer"]), (2, &json!(id), &Value::Null));
    assert_eq!(approvals[1]["answer"], json!({ "decision": "allow-once", "by": "command line" }));
}

#[test]
fn a_subagent_cannot_borrow_an_access_by_mail() {
    let (_model, world) = world();
    let world = world
        .config(json!({ "tools": { "sessions": { "visibility": "agent" } }, "session": { "agentToAgent": { "maxPingPongTurns": 0 } } }))
        .defaults(json!({ "subagents": { "maxSpawnDepth": 2 } }));
    let mail = json!({ "sessionKey": "agent:main:main", "message": json!([world.read_report()]).to_string() });
    let child = json!(["sessions_spawn", { "label": "c", "task": json!([["sessions_send", mail]]).to_string() }]);
    let running = world.begin(json!([world.request_folder(), child]));
    world.creel(&["approvals", "approve", &world.question().1]).ok();
    running.finish().ok();
    let heard = world.transcript(&world.key("c")).concat();
    assert!(heard.contains("outside the mounts") && !heard.contains("the figures"), "{heard}");
}

#[test]
fn switching_approvals_off_withdraws_an_access() {
    let (_model, world) = world();
    let world = world.programs(&["*"]);
    let wait = json!(["exec", { "command": "touch up; until [ -e go ]; do sleep 0.05; done" }]);
    let running = world.begin(json!([world.request_folder(), wait, world.read_report()]));
    world.creel(&["approvals", "approve", &world.question().1]).ok();
    eventually(|| world.path("ws/up").exists());
    let world = world.config(json!({ "approvals": { "enabled": false } }));
    world.write("ws/go", "");
    let heard = running.finish().ok();
    assert!(heard.contains("outside the mounts") && !heard.contains("the figures"), "{heard}");
}

#[test]
fn always_edits_the_config() {
    let (_model, world) = world();
    let running = world.begin(json!([world.request_folder(), world.read_report()]));
    world.creel(&["approvals", "approve", &world.question().1, "--always"]).ends(0, &["agent main keeps this grant"]);
    running.finish().ends(0, &["the figures"]);
    holds(&world.order(json!([world.request_folder(), world.read_report()])), &["You have this access", "the figures"]);
}

#[test]
fn the_model_hears_why_not_and_cannot_ask_again() {
    let (_model, world) = world();
    let running = world.begin(json!([world.request_folder(), world.request_folder(), world.read_report()]));
    world.creel(&["approvals", "deny", &world.question().1, "--reason", "it is private"]).ok();
    let heard = running.finish().ok();
    assert_eq!(heard.matches("an owner said no: it is private").count(), 2, "{heard}");
    assert!(!heard.contains("the figures"));
}

#[test]
fn silence_is_a_no_and_a_late_answer_does_nothing() {
    let (_model, world) = world();
    let world = world.config(json!({ "approvals": { "timeoutSeconds": 1 } }));
    let other = json!(["request_access", { "net": "https://example.org", "reason": "instead" }]);
    let ran = world.run(&json!([world.request_folder(), other]).to_string());
    let ran = ran.ends(0, &["no owner answered in time", "no owner is asked again"]);
    let id = world.sql("SELECT string_agg(id, ',') FROM approvals");
    assert!(id.len() == 8 && !ran.out.contains("Approved"));
    world.creel(&["approvals", "approve", &id, "--always"]).ends(1, &["has expired"]);
    world.creel(&["approvals", "approve", "nothing"]).ends(2, &["there is no question"]);
    assert!(!world.read("home/creel.json5").unwrap().contains("outside"));
}

#[test]
fn nobody_is_asked_for_what_no_grant_would_lift() {
    let (_model, world) = world();
    let world = world.defaults(json!({ "grants": { "hide": ["**/.env"] } }));
    world.write("ws/.env", "key");
    let request = |target: Value| {
        let mut arguments = target;
        arguments["reason"] = "please".into();
        json!(["request_access", arguments])
    };
    let narrowed = json!([world.read_report(), world.request_folder()]).to_string();
    let heard = world.order(json!([
        ["read", { "path": ".env" }],
        request(json!({ "read": ".env" })),
        request(json!({ "write": world.host("home") })),
        request(json!({ "read": world.host("missing") })),
        request(json!({ "read": "/a", "write": "/b" })),
        request(json!({ "net": "*" })),
        ["sessions_spawn", { "task": narrowed, "label": "kid", "grants": { "read": ["."] } }],
    ]));
    holds(&heard, &["it is hidden", "creel's home", "no such file", "exactly one", "one site", "spawn \\\"kid"]);
    assert!(!heard.contains("if you ask"), "{heard}");
    assert_eq!(world.sql("SELECT count(*) FROM approvals"), "0");
}

#[test]
fn the_owner_is_shown_where_a_link_really_leads() {
    let (_model, world) = world();
    world.link("ws/harmless", "../outside");
    let _running = world.begin(json!([["request_access", { "write": "harmless", "reason": "It is only a note." }]]));
    holds(world.question().0["action"].as_str().unwrap(), &[&format!("delete {} and all", world.host("outside"))]);
}

#[test]
fn only_a_config_that_enables_it_has_the_tool() {
    let (model, world) = world();
    let world = world.agents(json!([{ "id": "main", "permissions": ["read"] }]));
    world.run("hello").ok();
    let world = world.config(json!({ "approvals": { "enabled": false } }));
    let heard = world.order(json!([world.request_folder(), world.read_report()]));
    assert!(heard.contains("unknown tool") && !heard.contains("if you ask"), "{heard}");
    let has_it: Vec<bool> = model.all().iter().map(|seen| seen.tools.contains(&"request_access".into())).collect();
    assert_eq!(has_it, [true, false, false]);
}

#[test]
fn a_site_and_a_program_can_be_asked_for_and_the_program_ends_with_its_request() {
    let (_model, world) = world();
    let site = Server::start(|_| Response::new(200, "text/plain", "the page"));
    let gateway = Gateway::start(&world);
    let calls = json!([
        ["request_access", { "net": site.url() + "/a/page", "reason": "to look" }],
        ["web_fetch", { "url": site.url() }],
        ["request_access", { "program": "/usr/bin/sleep", "reason": "to wait" }],
        ["exec", { "command": "/usr/bin/sleep 600", "background": true }],
    ]);
    let request = gateway.send("main", &calls.to_string());
    holds(world.approve()["action"].as_str().unwrap(), &[&format!("send any request to {}", site.url())]);
    holds(world.approve()["action"].as_str().unwrap(), &["start /usr/bin/sleep"]);
    holds(&gateway.get(&request).to_string(), &["the page"]);
    eventually(|| world.creel(&["audit"]).ok().contains("an approved access has ended"));
}

#[test]
fn a_grandchild_waits_through_a_restart_with_no_lane_and_no_run_time() {
    let (_model, world) = world();
    let subagents = json!({ "maxSpawnDepth": 2, "maxConcurrent": 1, "runTimeoutSeconds": 600 });
    let world = world.defaults(json!({ "subagents": subagents }));
    let spawn = |label, calls: Value| json!(["sessions_spawn", { "label": label, "task": calls.to_string() }]);
    let grandchild = spawn("grandchild", json!([world.request_folder(), world.read_report()]));
    let gateway = Gateway::start(&world);
    let events = gateway::collect(gateway.open("/api/events", &[], ""));
    let request = gateway.send("main", &json!([spawn("child", json!([grandchild]))]).to_string());
    let (_, id) = world.question();
    events.wait(|events| events.contains("event: approval") && events.contains(&id));
    gateway.get(&gateway.send("other", &json!([spawn("bystander", json!([]))]).to_string()));
    let sql = "SELECT min(deadline - started_at) FROM sessions JOIN runs ON session = sessions.id WHERE live";
    assert_eq!(world.sql(sql), ((600 + 1800) * 1000).to_string());

    // That kills it.
    drop(gateway);
    let gateway = Gateway::start(&world);
    assert_eq!(gateway.get("/api/approvals")[0]["id"], id);
    let answer = |decision| gateway.post(&format!("/api/approvals/{id}"), json!({ "decision": decision }));
    answer("expired").refused(400, "allow-once");
    assert_eq!(answer("allow-once").json(200)["message"], "Allowed once.");
    answer("deny").refused(409, "already");
    holds(&gateway.get(&request).to_string(), &["the figures"]);
}
