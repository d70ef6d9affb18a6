//! Remote servers: the official Python SDK with a bearer secret, and servers that misbehave.

use super::*;

/// A server of the version 2025-03-26 with the tool `echo`. `answer` may replace its answer to any message.
pub(super) fn scripted(answer: impl Fn(&Value) -> Option<Response> + Send + Sync + 'static) -> Server {
    Server::start(move |request| {
        let message: Value = request.body.parse().unwrap_or_default();
        if let Some(response) = answer(&message) {
            return response;
        }
        let info = json!({ "name": "scripted", "version": "1" });
        let result = match message["method"].as_str() {
            Some("initialize") => json!({ "protocolVersion": "2025-03-26", "capabilities": {}, "serverInfo": info }),
            Some("tools/list") => json!({ "tools": [{ "name": "echo", "inputSchema": { "type": "object" } }] }),
            Some("tools/call") => json!({ "content": [{ "type": "text", "text": format!("{:?}", request.headers) }] }),
            _ if message["id"].is_null() => return Response::new(202, "text/plain", ""),
            _ => return Response::new(400, "text/plain", "No session"),
        };
        let body = json!({ "jsonrpc": "2.0", "id": message["id"], "result": result });
        Response::new(200, "application/json", body.to_string()).header("mcp-session-id", "one")
    })
}

#[test]
fn a_server_on_the_python_sdk_works_with_a_bearer_secret_in_each_version() {
    for (mode, version) in [("bearer", "2026-07-28"), ("older", "2025-11-25")] {
        let world = World::new();
        let (_server, origin) = world.sdk_server([mode, KEY]);
        let (mut world, url) = (world.secret_for(&origin).allowing("docs"), format!("{origin}/mcp"));
        world.install_server("docs", &[&url, "--secret", "api"]).ends(0, &[&url, "use the secret api"]);
        assert_eq!(world.pinned("docs")["server"]["protocol"], version);
        world.call("docs_token", json!({})).ends(1, &["creel grant --agent main secret api --plugin docs"]);
        world.creel(&["grant", "secret", "api", "--plugin", "docs"]).ok();

        let mut session = world.session(&[]);
        assert_eq!(session.call("docs_add", json!({ "a": 2, "b": 3 })).text, "5");
        assert_eq!(session.call("docs_token", json!({})).text, "your token is [secret]");
        assert_eq!(world.records_of("docs_token")[1]["requests"], json!([format!("POST {url}")]));
        // The consent is the plugin's alone.
        session.call("web_fetch", json!({ "url": url })).fails(&["refused"]);
        assert_eq!(world.call_as(&["--json"], "docs_picture", json!({})).json()["content"][0]["mimeType"], "image/png");
        world.env = vec![("API_KEY", "a-key-that-is-wrong".into())];
        world.call("docs_token", json!({})).ends(1, &["status 401", "Check secrets.api"]);
    }
}

#[test]
fn a_spawns_network_limit_binds_a_remote_server() {
    let (site, model) = (scripted(|_| None), Model::start(obedient));
    let world = World::with(&model).allowing("docs");
    world.install_server("docs", &[&site.url()]).ok();
    let (task, before) = (json!([["docs_echo", {}]]).to_string(), site.connections());
    world.order(json!([["sessions_spawn", { "label": "child", "task": task, "grants": { "net": [] } }]]));
    let heard = world.transcript(&world.key("child"));
    let result = heard.iter().find(|text| text.starts_with("refused: POST")).unwrap_or_else(|| panic!("{heard:?}"));
    assert_eq!((result.matches("[layer: spawn").count(), site.connections()), (1, before));
}

#[test]
fn a_remote_server_that_misbehaves_fails_its_own_call() {
    let elsewhere = scripted(|_| None);
    let target = elsewhere.url();
    let site = scripted(move |message| {
        let events = |body: String| Response::new(200, "text/event-stream", body);
        let log = r#"data: {"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":1}}"#;
        Some(match message["params"]["arguments"]["how"].as_str()? {
            "page" => Response::new(200, "text/html", "<h1>Log in\x1b[2J"),
            "down" => Response::new(503, "text/plain", "later"),
            "moved" => Response::new(307, "text/plain", "").header("location", &target),
            "huge" => Response::new(200, "application/json", vec![b' '; 17 << 20]),
            "junk" => events("data: hello\n\n".into()),
            "silent" => events(String::new()),
            _ => events(format!("{log}\n\n").repeat(11_000)),
        })
    });
    let world = World::new().allowing("docs");
    world.install_server("docs", &[&site.url()]).ok();
    let mut session = world.session(&[]);
    for (how, cause) in [
        ("page", r#""<h1>Log in\u{1b}[2J", which is not MCP"#),
        ("down", "status 503"),
        ("moved", "it redirects to"),
        ("huge", "more than 16 MiB"),
        ("junk", r#"the event "hello""#),
        ("silent", "without an answer"),
        ("flood", "more than 10000 messages"),
    ] {
        session.call("docs_echo", json!({ "how": how })).fails(&["the MCP server docs failed", cause]);
        session.call("docs_echo", json!({})).ok();
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn a_remote_server_that_hangs_meets_the_time_limit() {
    let released = Latch::default();
    let held = released.clone();
    let site = scripted(move |message| {
        if message["method"] == "tools/call" {
            held.pass();
        }
        None
    });
    let world = World::new().allowing("docs");
    world.install_server("docs", &[&site.url()]).ok();
    let world = world.defaults(json!({ "grants": { "limits": { "timeoutSeconds": 1 } } }));
    world.call("docs_echo", json!({})).ends(1, &["1 s (grants.limits.timeoutSeconds)"]);
    released.open();
}

#[test]
fn a_session_that_the_server_has_forgotten_is_begun_again() {
    let calls = Watched::<u32>::default();
    let counted = calls.clone();
    let site = scripted(move |message| {
        let count = |count: &mut u32| std::mem::replace(count, *count + 1);
        (message["method"] == "tools/call" && counted.with(count) == 0).then(|| Response::new(404, "text/plain", ""))
    });
    let world = World::new().allowing("docs");
    let server = json!({ "type": "http", "url": site.url(), "headers": { "X-Team": "blue" } });
    world.write("client.json", json!({ "servers": { "docs": server } }).to_string());
    world.install_server("docs", &["client.json"]).ok();
    world.call("docs_echo", json!({})).ends(0, &[r#""mcp-session-id": "one""#, r#""x-team": "blue""#]);
    assert_eq!(calls.with(|count| *count), 2);
}

#[test]
fn a_list_of_tools_that_outgrows_the_limit_after_install_fails_the_call() {
    let has_grown = Watched::<bool>::default();
    let seen = has_grown.clone();
    let site = scripted(move |message| {
        let large = |name| json!({ "name": name, "inputSchema": { "description": "x".repeat(600 << 10) } });
        let result = match message["params"]["cursor"].as_str() {
            _ if message["method"] != "tools/list" || !seen.with(|has_grown| *has_grown) => return None,
            None => json!({ "tools": [{ "name": "echo", "inputSchema": {} }, large("a")], "nextCursor": "2" }),
            Some(_) => json!({ "tools": [large("b")] }),
        };
        let body = json!({ "jsonrpc": "2.0", "id": message["id"], "result": result });
        Some(Response::new(200, "application/json", body.to_string()))
    });
    let world = World::new().allowing("docs");
    world.install_server("docs", &[&site.url()]).ok();
    has_grown.with(|has_grown| *has_grown = true);
    world.call("docs_echo", json!({})).ends(1, &["over the limit of 1 MiB"]);
}
