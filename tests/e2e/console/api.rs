//! What the console is told, and the commands that must agree with it. These need no browser.

use std::io::BufRead;

use crate::support::*;

#[test]
fn a_sessions_reach_is_what_every_layer_allows_and_explain_agrees() {
    let model = Model::start(obedient);
    let net = json!(["https://*.a.org", "https://b.org"]);
    let world = World::with(&model).defaults(json!({ "grants": { "net": net }, "subagents": { "maxSpawnDepth": 2 } }));
    world.write("ws/src/deep/a", "");
    let write = json!([["write", { "path": "src/made", "content": "x" }]]).to_string();
    let grants = json!({ "write": ["src"], "net": ["https://x.a.org"] });
    world.order(json!([
        ["sessions_spawn", { "label": "writer", "task": write, "grants": grants }],
        ["sessions_spawn", { "label": "reader", "task": "hi", "tools": { "allow": ["read"] }, "grants": grants }],
    ]));
    assert_eq!(world.read("ws/src/made").unwrap(), "x");
    let gateway = Gateway::start(&world);
    let lists = |key: &str| {
        let reach = gateway.get(&format!("/api/sessions/{key}/grants"));
        assert_eq!(world.creel(&["explain", "--session", key, "--json"]).json(), reach);
        json!([reach["writes"], reach["network"]])
    };
    let writer = world.key("writer");
    assert_eq!(lists("main"), json!([["/tmp", "/workspace"], net]));
    assert_eq!(lists(&writer), json!([["/workspace/src"], ["https://x.a.org"]]));
    assert_eq!(lists(&world.key("reader")), json!([[], []]));
    world.creel(&["explain", "--session", &writer]).ends(0, &["Writes: /workspace/src\n"]);

    for (verb, subject, is_allowed) in
        [("write", "src/b", true), ("write", "b", false), ("GET", "https://b.org/", false)]
    {
        let verdict = gateway.get(&format!("/api/sessions/{writer}/explain?question={verb}+{subject}"));
        assert_eq!(verdict["allowed"], is_allowed, "{verdict}");
        assert_eq!(world.creel(&["explain", "--session", &writer, "--json", verb, subject]).json(), verdict);
    }
    world.creel(&["explain", "--session", "none"]).ends(2, &["there is no session"]);
    world.creel(&["explain", "--session", "main", "--agent", "main"]).ends(2, &["cannot be used with"]);
}

#[test]
fn sessions_show_tells_how_each_turn_ended() {
    let model = Model::start(|seen| match seen.last() {
        "fail" => Answer::Raw(wire::error(401, "bad key")),
        "hang" => Answer::Stall("So far".into()),
        _ => say("fine"),
    });
    let world = World::with(&model);
    world.run("hello").ok();
    world.run("fail").ends(1, &["bad key"]);
    let world = world.defaults(json!({ "timeoutSeconds": 1 }));
    world.run("hang").ends(1, &["time limit"]);
    let shown = world.creel(&["sessions", "show", "main"]).ok();
    holds(
        &shown,
        &["  fine\n■ turn completed\n", "  fail\n■ turn failed: mock/big: HTTP 401", "■ turn timeout: it ran past"],
    );
    let endings = world.creel(&["sessions", "export", "main"]).json()["endings"].take();
    let statuses: Vec<_> = endings.as_array().unwrap().iter().map(|ending| &ending["status"]).collect();
    assert_eq!(statuses, ["completed", "failed", "timeout"]);
}

#[test]
fn a_reply_that_is_under_way_or_cut_off_shows_no_secret_nor_the_start_of_one() {
    let model = Model::start(|_| Answer::Stall(format!("Keys: {PROVIDER_KEY} {}", &PROVIDER_KEY[..12])));
    let world = World::with(&model);
    let gateway = Gateway::start(&world);
    gateway.send("main", "hi");
    let conversation = || gateway.get("/api/sessions/main/conversation");
    eventually(|| {
        conversation()["activity"]["text"].as_str().is_some_and(|text| text.contains("] ") || text.contains("sk-"))
    });
    assert_eq!(conversation()["activity"]["text"], "Keys: [secret] ");
    gateway.post("/api/sessions/main/stop", json!({})).json(200);
    eventually(|| conversation()["steps"][0]["ending"]["unfinished"] == "Keys: [secret] ");
}

#[test]
fn a_retry_runs_once_and_reaches_no_other_or_archived_session() {
    let model = Model::start(|_| Answer::Raw(wire::error(401, "bad key")));
    let world = World::with(&model);
    let gateway = Gateway::start(&world);
    for session in ["main", "other"] {
        gateway.get(&gateway.send(session, session));
    }
    let ending = |key: &str| json!({ "ending": gateway.get(&format!("/api/sessions/{key}/conversation"))["steps"][0]["ending"]["id"] });
    let retry = |key: &str, ending| gateway.post(&format!("/api/sessions/{key}/retry"), ending);
    let first = retry("main", ending("main")).json(200);
    assert_eq!(retry("main", ending("main")).json(200), first);
    retry("main", ending("other")).refused(404, "no turn of");
    gateway.post("/api/sessions/other/archive", json!({})).json(200);
    retry("other", ending("other")).refused(400, "archived");
    gateway.ask("/api/sessions/other/messages/1/pictures", &[], "").refused(404, "no message 1");
    gateway.ask("/api/sessions/main/messages/1/calls/0", &[], "").refused(404, "no call 0");
}

#[test]
fn a_retry_keeps_its_turns_model_workspace_and_draft_and_never_lends_a_guest_the_owners_authority() {
    let model = Model::after([wire::error(401, "bad key")]);
    let world = World::with(&model);
    world.write("other/mark", "elsewhere");
    let order = json!([["read", { "path": "mark" }], ["write", { "path": "made", "content": "x" }]]).to_string();
    world.creel(&["run", "--draft", "--model", "mock/small", "--workspace", "other", &order]).ends(1, &["bad key"]);
    let gateway = Gateway::start(&world);
    let retry = || gateway.post("/api/sessions/main/retry", json!({ "ending": 1 }));
    let set_steps = |steps: &str| {
        world.store().execute("UPDATE endings SET stack = json_set(stack, '$.chain.steps', json(?))", [steps]).unwrap()
    };
    set_steps(r#"["stranger"]"#);
    retry().refused(409, "less authority");
    set_steps("[]");
    let done = gateway.get(&format!("/api/requests/{}?wait=50", retry().json(200)["requestId"]));
    holds(done["reply"].as_str().unwrap(), &["elsewhere"]);
    assert_eq!((model.all()[1].model.as_str(), world.read("other/made")), ("small", None));
    assert_eq!(gateway.get("/api/drafts")["items"][0]["sessionKey"], "agent:main:main");
}

#[test]
fn an_event_stream_ends_when_its_token_is_changed_in_the_file_or_the_config() {
    let world = World::new();
    let mut gateway = Gateway::start(&world);
    let ends_after = |gateway: &Gateway, change: Box<dyn FnOnce() + '_>| {
        let mut events = gateway.open("/api/events", &[], "");
        assert!(events.fill_buf().unwrap().starts_with(b"HTTP/1.0 200"));
        change();
        // A stream that went on would send a comment to keep itself alive.
        assert!(events.lines().all(|line| !line.unwrap().starts_with(':')));
        gateway.ask("/api/agents", &[], "").refused(401, "Bearer");
    };
    ends_after(&gateway, Box::new(|| world.write("home/gateway-token", "second\n")));
    gateway.token = "second".into();
    world.write("home/gateway-token", "");
    gateway.ask("/api/agents", &[("authorization", "Bearer ")], "").refused(401, "Bearer");
    let config = json!({ "gateway": { "auth": { "token": "third" } } });
    ends_after(&gateway, Box::new(|| world.write("home/creel.json5", config.to_string())));
}

#[test]
fn cost_is_split_by_the_users_days_and_by_agent_and_model() {
    let model = Model::start(|_| say("hi"));
    let world = World::with(&model)
        .defaults(json!({ "userTimezone": "Asia/Kathmandu" }))
        .agents(json!([{ "id": "main" }, { "id": "scout", "model": "mock/small" }]));
    let gateway = Gateway::start(&world);
    for session in ["main", "agent:scout:main"] {
        gateway.get(&gateway.send(session, "hello"));
    }
    // Midnight there is 18:15 UTC. One is moved to the quarter before it, and one to the quarter after.
    let moved = "UPDATE spending SET at = unixepoch('2026-03-01 18:15') * 1000 - iif(agent = 'main', 900000, 0)";
    world.store().execute(moved, ()).unwrap();
    let report = gateway.get("/api/usage?days=3&last=2026-03-02");
    let day = |day: &Value| json!([day["day"], day["agents"][0]["name"], day["models"][0]["name"]]);
    assert_eq!(
        Value::from_iter(report["days"].as_array().unwrap().iter().map(day)),
        json!([["2026-02-28", null, null], ["2026-03-01", "main", "mock/big"], ["2026-03-02", "scout", "mock/small"]])
    );
    assert_eq!(
        (&report["total"]["tokenUsage"]["total"], &report["unpricedModels"]),
        (&json!(220), &json!(["mock/small"]))
    );
}

#[test]
fn a_plugin_is_listed_with_its_users_and_with_the_cause_once_its_code_has_changed() {
    let world = World::new().agents(json!([{ "id": "main" }, { "id": "user", "tools": { "alsoAllow": ["raw"] } }]));
    world.install(&raw_guest(json!({ "needs": { "read": ["docs"] } }))).ok();
    let gateway = Gateway::start(&world);
    let listed = || gateway.get("/api/plugins")["items"].as_array().unwrap().last().unwrap().clone();
    let sound = listed();
    assert_eq!(
        json!([sound["agents"], sound["needs"]["read"], sound["problem"]]),
        json!([["user"], ["/workspace/docs"], null])
    );
    world.write(
        &format!("home/plugins/raw/{}.wasm", sound["digest"].as_str().unwrap().trim_start_matches("sha256:")),
        "x",
    );
    holds(listed()["problem"].as_str().unwrap(), &["not the one that was approved"]);
}
