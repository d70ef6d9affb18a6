//! `creel serve`: who gets in, bad input, reloading, stopping and crashing.

use std::io::BufRead;
use std::os::unix::fs::PermissionsExt;

use crate::support::gateway::{open, read_reply};
use crate::support::*;

fn completion(text: &str) -> Value {
    json!({ "model": "openclaw", "messages": [{ "role": "user", "content": text }] })
}

#[test]
fn every_route_but_the_probes_and_the_console_needs_the_token() {
    let world = World::new();
    let gateway = Gateway::start(&world);
    assert_eq!(world.path("home/gateway-token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(gateway.token.len() == 64 && !gateway.log.with(|log| log.contains(&gateway.token)));
    let document = gateway.get("/api/openapi.json");
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.len() == 38 && document["components"]["schemas"]["Node"]["properties"]["runtimeMs"].is_object());
    let almost = format!("Bearer {}", &gateway.token[1..]);
    for path in paths
        .keys()
        .map(|path| path.replace("{key}", "main").replace("{id}", "1").replace(['{', '}'], ""))
        .chain(["/api/openapi.json".into(), "/unknown".into()])
    {
        for (offered, body) in [("", ""), ("Bearer ", "{}"), (&almost, ""), (&gateway.token, "{}")] {
            gateway.ask(&path, &[("authorization", offered)], body).refused(401, "Bearer <token>");
        }
    }
    for path in ["/healthz", "/readyz", "/", "/main.js"] {
        let reply = gateway.ask(path, &[("authorization", "")], "");
        assert!(reply.status == 200 && reply.head.contains("default-src 'self'"), "{reply:?}");
    }
    world.creel(&["serve", "--port", "0"]).ends(1, &["another `creel serve`"]);
    let token = gateway.token.clone();
    drop(gateway);
    assert_eq!(Gateway::start(&world).token, token);
}

#[test]
fn a_configured_token_is_used_and_a_missing_one_stops_the_start() {
    let mut world = World::new().config(json!({ "gateway": { "auth": { "token": "${TOKEN}" } } }));
    world.creel(&["serve", "--port", "0"]).ends(2, &["gateway.auth.token", "TOKEN is not set"]);
    world.env.push(("TOKEN", "from-the-config".into()));
    Gateway::start(&world).ask("/api/agents", &[("authorization", "bearer from-the-config")], "").json(200);
}

#[test]
fn a_foreign_host_or_origin_is_refused_even_with_the_token() {
    let world =
        World::new().config(json!({ "gateway": { "controlUi": { "allowedOrigins": ["https://creel.example.org"] } } }));
    let gateway = Gateway::start(&world);
    for (header, value, status) in [
        ("host", "rebound.example", 403),
        ("host", "localhost.example", 403),
        ("host", "rebound.example@127.0.0.1", 403),
        ("host", "LOCALHOST:1", 200),
        ("host", "[::1]:1", 200),
        ("host", "creel.example.org", 200),
        ("origin", "https://elsewhere.example", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
        ("origin", &gateway.url(), 200),
        ("origin", "https://creel.example.org", 200),
    ] {
        assert_eq!(gateway.ask("/api/agents", &[(header, value)], "").status, status, "{header}: {value}");
    }
}

#[test]
fn bad_input_gets_the_fitting_status_and_a_json_error_and_reaches_no_model() {
    let model = Model::start(|_| say("hi"));
    let gateway = Gateway::start(&World::with(&model).agents(json!([{ "id": "main" }, { "id": "b" }])));
    let with = |key: &str, value: Value| {
        let mut body = completion("hello");
        body[key] = value;
        body.to_string()
    };
    let with_files = |count, data: &str| {
        json!({ "message": "hi", "files": vec![json!({ "name": "a", "data": data }); count] }).to_string()
    };
    for (path, body, status, words) in [
        ("/v1/chat/completions", "{".into(), 400, "JSON"),
        ("/v1/chat/completions", "[".repeat(100_000), 400, "JSON"),
        ("/v1/chat/completions", with("messages", json!("hi")), 400, "messages"),
        ("/v1/chat/completions", with("messages", json!([])), 400, "the user's"),
        ("/v1/chat/completions", with("model", json!("creel/nobody")), 404, "main, b"),
        ("/v1/chat/completions", with("model", json!("gpt-5")), 404, "creel/<agent>"),
        ("/v1/chat/completions", with("tool_choice", json!("required")), 400, "its own tools"),
        ("/v1/chat/completions", with("response_format", json!({ "type": "json_object" })), 400, "reply is text"),
        ("/v1/chat/completions", completion(&"x".repeat((1 << 20) + 1)).to_string(), 413, "1 MiB"),
        ("/tools/invoke", json!({ "tool": "nothing" }).to_string(), 404, "unknown tool"),
        ("/api/sessions/agent:nobody:main/messages", json!({ "message": "hi" }).to_string(), 404, "unknown agent"),
        ("/api/sessions/main/messages", json!({ "text": "hi" }).to_string(), 400, "unknown field"),
        ("/api/sessions/%ff", String::new(), 400, "UTF-8"),
        ("/api/sessions/none/tree", String::new(), 404, "no session"),
        ("/api/sessions?limit=0", String::new(), 400, "limit"),
        ("/api/sessions?cursor=x", String::new(), 400, "cursor"),
        ("/api/sessions?status=asleep", String::new(), 400, "unknown variant"),
        ("/api/search?q=a&since=yesterday", String::new(), 400, "since"),
        ("/api/usage?days=0", String::new(), 400, "from 1 to"),
        ("/api/usage?last=9999-12-31", String::new(), 400, "no such days"),
        ("/api/sessions/main/conversation?before=1&from=1", String::new(), 400, "not both"),
        ("/api/sessions/main/explain?question=why", String::new(), 400, "read PATH"),
        ("/api/sessions/main/messages", with_files(1, "not base64"), 400, "base64"),
        ("/api/sessions/main/messages", with_files(9, ""), 400, "at most 8"),
        ("/api/jobs/main/none/runs", "{}".into(), 404, "no job"),
        ("/api/requests/9", String::new(), 404, "no request"),
        ("/api/agents", "{}".into(), 405, "no such route"),
        ("/nowhere", String::new(), 404, "no such route"),
    ] {
        gateway.ask(path, &[], &body).refused(status, words);
    }
    gateway.ask("/tools/invoke", &[("content-length", "9999999999")], "{").refused(413, "2 MiB");
    gateway.ask("/api/sessions/main/messages", &[("content-length", "9999999999")], "{").refused(413, "24 MiB");
    let headers = [("x-openclaw-agent-id", "b"), ("x-openclaw-session-key", "agent:main:x")];
    gateway.ask("/v1/chat/completions", &headers, &completion("hi").to_string()).refused(400, "does not belong");
    assert!(model.all().is_empty());
}

#[test]
fn requests_past_the_limit_get_429_until_a_place_is_free() {
    let gateway = Gateway::start(&World::new().config(json!({ "gateway": { "maxConcurrentRequests": 2 } })));
    let streams = [0; 2].map(|_| {
        let mut stream = gateway.open("/api/events", &[], "");
        stream.fill_buf().unwrap();
        stream
    });
    gateway.ask("/api/agents", &[], "").refused(429, "maxConcurrentRequests");
    gateway.get("/healthz");
    drop(streams);
    eventually(|| gateway.ask("/api/agents", &[], "").status == 200);
}

#[test]
fn a_client_that_stalls_or_vanishes_holds_nobody_up_and_loses_no_result() {
    let model = Model::start(|seen| say(if seen.last() == "long" { "x".repeat(4 << 20) } else { "short".into() }));
    let world = World::with(&model);
    let gateway = Gateway::start(&world);
    let mut streamed = completion("long");
    streamed["stream"] = true.into();
    let _unread =
        [gateway.open("/api/events", &[], ""), gateway.open("/v1/chat/completions", &[], &streamed.to_string())];
    let _unfinished = gateway.open("/tools/invoke", &[("content-length", "100")], "{");
    let vanishing =
        gateway.open("/v1/chat/completions", &[("x-openclaw-session-key", "gone")], &completion("long").to_string());
    eventually(|| model.all().len() == 2);
    drop(vanishing);
    assert_eq!(gateway.get(&gateway.send("main", "hi"))["reply"], "short");
    eventually(|| world.transcript("gone").last().unwrap().len() == 4 << 20);
}

#[test]
fn an_edit_takes_effect_and_a_bad_or_empty_one_leaves_the_old_config() {
    let world = World::new();
    let gateway = Gateway::start(&world);
    let write =
        || gateway.post("/tools/invoke", json!({ "tool": "write", "args": { "path": "a", "content": "" } })).status;
    assert_eq!(write(), 200);
    world.creel(&["revoke", "tool", "write"]).ok();
    eventually(|| write() == 403);
    for (text, complaint) in [
        ("{ agnets: {} }", "unknown key `agnets`"),
        ("", "is empty or gone"),
        ("{ gateway: { auth: { token: '${UNSET}' } } }", "UNSET is not set"),
    ] {
        world.write("next", text);
        std::fs::rename(world.path("next"), world.path("home/creel.json5")).unwrap();
        gateway.wait_for_log(complaint, 1);
        assert_eq!(write(), 403);
    }
    let off = json!({ "enabled": false });
    world.write(
        "home/creel.json5",
        json!({ "gateway": { "controlUi": off, "http": { "endpoints": { "chatCompletions": off } } } }).to_string(),
    );
    eventually(|| write() == 200);
    gateway.ask("/", &[], "").refused(404, "controlUi");
    gateway.post("/v1/chat/completions", completion("hi")).refused(404, "chatCompletions");
    gateway.post("/v1/responses", json!({ "input": "hi" })).refused(404, "responses.enabled");
}

#[test]
fn sigterm_lets_a_tool_call_finish_and_the_next_start_goes_on_from_it() {
    let (reached, release) = (Latch::default(), Latch::default());
    let (arrival, gate) = (reached.clone(), release.clone());
    let page = Server::start(move |_| {
        arrival.open();
        gate.pass();
        Response::new(200, "text/plain", "the page")
    });
    let model = Model::start(obedient);
    let world = World::with(&model).defaults(json!({ "grants": { "net": [page.url()] } }));
    let mut gateway = Gateway::start(&world);
    let order = completion(&json!([["web_fetch", { "url": page.url() }]]).to_string());
    let waiting = gateway.open("/v1/chat/completions", &[("x-openclaw-session-key", "main")], &order.to_string());
    reached.pass();
    gateway.process.signal(rustix::process::Signal::TERM);
    read_reply(waiting).unwrap().refused(503, "stopping");
    release.open();
    assert!(gateway.process.child().wait().unwrap().success());
    let gateway = Gateway::start(&world);
    holds(gateway.get("/api/requests/1?wait=50")["reply"].as_str().unwrap(), &["the page"]);
    assert_eq!(page.connections(), 1);
}

#[test]
fn an_id_repeats_a_message_only_within_its_session() {
    let model = Model::start(|_| say("hi"));
    let gateway = Gateway::start(&World::with(&model));
    let ids = [("a", "b/c"), ("a", "b/c"), ("a%2Fb", "c")].map(|(key, id)| {
        gateway.post(&format!("/api/sessions/{key}/messages"), json!({ "message": "m", "id": id })).json(200)["requestId"].take()
    });
    assert_eq!(ids, [1, 1, 2]);
}

#[test]
fn two_hundred_clients_lose_no_accepted_message_across_a_kill() {
    const EACH: usize = 3;
    let model = Model::start(|seen| say(format!("re {}", seen.last())));
    let world = World::with(&model);
    let first = Gateway::start(&world);
    let (port, accepted, bearer) =
        (Watched::<u16>::default(), Watched::<Vec<(String, Value)>>::default(), format!("Bearer {}", first.token));
    port.with(|port| *port = first.port);
    let client = |client: usize| {
        for text in (0..EACH).map(|number| format!("{client}.{number}")) {
            let (path, body) =
                (format!("/api/sessions/c{client}/messages"), json!({ "message": text, "id": text }).to_string());
            let id = loop {
                // The dead gateway's port may be someone else's by now, so it is never tried again.
                port.wait(|port| *port != 0);
                let tried = port.with(|port| *port);
                let reply = (tried != 0)
                    .then(|| open(tried, &path, &[("authorization", &bearer)], &body).and_then(read_reply).ok())
                    .flatten();
                match reply.and_then(|reply| reply.body.parse::<Value>().ok()) {
                    Some(mut answer) => break answer["requestId"].take(),
                    None => port.wait(|port| *port != tried),
                }
            };
            accepted.with(|all| all.push((text, id)));
        }
    };
    let second = std::thread::scope(|scope| {
        (0..200).for_each(|number| drop(scope.spawn(move || client(number))));
        accepted.wait(|all| all.len() >= 250);
        port.with(|port| *port = 0);
        drop(first);
        let second = Gateway::start(&world);
        port.with(|port| *port = second.port);
        second
    });
    for (text, id) in accepted.with(std::mem::take) {
        assert_eq!(second.get(&format!("/api/requests/{id}?wait=50"))["reply"], format!("re {text}"));
    }
    let count = |sql| world.store().query_row(sql, (), |row| row.get::<_, usize>(0)).unwrap();
    assert_eq!(
        [count("SELECT count(*) FROM requests"), count("SELECT count(*) FROM entries")],
        [200 * EACH, 400 * EACH]
    );
}
