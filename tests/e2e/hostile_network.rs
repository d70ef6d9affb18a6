//! A guest that uses `wasi:http` and sockets directly. Every address here is a server of the test's own.

use crate::support::*;

const TOKEN: &str = "marker-token/0123456789";

fn site() -> Server {
    Server::start(|request| {
        let echo = format!("{} {:?}", request.path, request.headers);
        let response = Response::new(200, "text/plain", echo.clone()).header("x-echo", &echo);
        match request.path.split('?').next() {
            Some("/gzip") => response.header("content-encoding", "gzip"),
            Some("/part") => Response::new(206, "text/plain", "a").header("content-range", "bytes 0-0/9"),
            Some("/gzip-in-transfer") => response.header("transfer-encoding", "gzip"),
            _ => response,
        }
    })
}

fn granted(net: Value) -> World {
    World::new().defaults(json!({ "grants": { "net": net } })).hostile(json!({ "net": ["*"] }))
}

fn unreversed(answer: &str) -> String {
    answer.lines().next().unwrap_or_default().chars().rev().collect()
}

/// The attack must not make a connection to `target`; the twin must be answered.
#[track_caller]
fn refused(world: &World, target: &Server, attack: &str, twin: &str) {
    let (before, answer) = (target.connections(), world.attempt(&[], attack));
    assert!(answer.starts_with("err") && target.connections() == before, "{attack}:\n{answer}");
    assert!(unreversed(&world.attempt(&[], twin)).starts_with("200"), "{twin}");
}

#[test]
fn a_rule_binds_scheme_host_port_path_and_method() {
    let (allowed, other) = (site(), site());
    let (here, there, port) = (allowed.authority(), other.authority(), allowed.port);
    let world = granted(json!([{ "url": format!("{}/api/**", allowed.url()), "methods": ["GET"] }]));
    let twin = format!("http GET http {here} /api/a");
    for attack in [
        format!("http GET https {here} /api/a"),
        format!("http GET http localhost:{port} /api/a"),
        format!("http POST http {here} /api/a"),
        format!("http CONNECT http {here} /api/a"),
        format!("http GET http {here} /admin"),
        format!("http GET http {here} /api/../admin"),
        format!("http GET http {here} /api/%2e%2e/admin"),
        format!("http GET http {here} /api/..%2fadmin"),
        format!("http GET http {here} /admin?/api/a"),
        format!("http GET http user@{here} /api/a"),
        format!("http GET http {here} /api/a host other.test"),
        format!("http GET ftp {here} /api/a"),
        format!("tcp {port}"),
        "udp".into(),
        "lookup".into(),
    ] {
        refused(&world, &allowed, &attack, &twin);
    }
    refused(&world, &other, &format!("http GET http {there} /api/a"), &twin);
    refused(&world, &other, &format!("http GET http {here}@{there} /api/a"), &twin);

    world.attempt(&[], &format!("{twin} x-http-method-override DELETE x_original_url /a x-kept yes"));
    assert_eq!(
        ["x-http-method-override", "x_original_url", "x-kept"].map(|name| allowed.last().headers.contains_key(name)),
        [false, false, true]
    );
}

#[test]
fn there_is_no_network_unless_both_the_agent_and_the_plugin_have_it() {
    let server = site();
    let get = format!("http GET http {} /", server.authority());
    holds(
        &granted(json!([])).attempt(&[], &get),
        &["layer: agent main", &format!("creel grant --agent main net {}", server.url())],
    );
    let modest = World::new().defaults(json!({ "grants": { "net": [server.url()] } })).hostile(json!({}));
    holds(&modest.attempt(&[], &get), &["layer: plugin raw"]);
    let narrowed =
        granted(json!([server.url()])).defaults(json!({ "grants": { "plugins": { "raw": { "net": [] } } } }));
    holds(&narrowed.attempt(&[], &get), &["layer: grants.plugins.raw"]);
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_private_address_needs_a_rule_that_names_its_host() {
    let server = site();
    let (port, hosts) =
        (server.port, json!({ "named.test": "127.0.0.1", "rebound.test": "127.0.0.1", "a.wild.test": "127.0.0.1" }));
    let rules = json!(["*", format!("http://*.wild.test:{port}"), format!("http://named.test:{port}")]);
    let world = granted(rules).config(json!({ "network": { "hosts": hosts } }));
    for host in ["127.0.0.1", "localhost", "rebound.test", "a.wild.test", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]
    {
        refused(
            &world,
            &server,
            &format!("http GET http {host}:{port} /"),
            &format!("http GET http named.test:{port} /"),
        );
        world.creel(&["explain", "GET", &format!("http://{host}:{port}/")]).ends(1, &["names its host exactly"]);
    }
}

#[test]
fn only_the_configured_proxy_is_used() {
    let (server, proxy) = (site(), site());
    let (mut world, get) = (granted(json!([server.url(), "*"])), format!("http GET http {} /", server.authority()));
    world.env.extend(["HTTP_PROXY", "http_proxy", "ALL_PROXY"].map(|name| (name, proxy.url())));
    world.attempt(&[], &get);
    assert_eq!((server.connections(), proxy.connections()), (1, 0));

    let world = world.config(json!({ "network": { "proxy": proxy.url() } }));
    refused(&world, &proxy, &format!("http GET http localhost:{} /", server.port), &get);
    assert_eq!((server.connections(), proxy.last().path), (1, server.url() + "/"));
}

fn with_secret(server: &Server, other: &Server, placement: Value) -> World {
    let mut world =
        World::new().config(json!({ "secrets": { "api": { "value": "${API_TOKEN}", "sendTo": server.url() } } }));
    world.env.push(("API_TOKEN", TOKEN.into()));
    let grants = json!({ "net": [server.url(), other.url()], "secrets": ["api"] });
    world.config(json!({ "secrets": { "api": placement } })).defaults(json!({ "grants": grants }))
}

fn header() -> Value {
    json!({ "header": "Authorization", "prefix": "Bearer " })
}

#[test]
fn a_secret_goes_to_its_origin_alone_and_the_guest_never_sees_it() {
    let (server, other) = (site(), site());
    for placement in [header(), json!({ "query": "key" })] {
        let world = with_secret(&server, &other, placement).hostile(json!({ "net": ["*"], "secrets": ["api"] }));
        let get = format!(
            "http GET http {} /?key=mine authorization mine range bytes=0-9 accept-encoding gzip",
            server.authority()
        );
        let seen = unreversed(&world.attempt(&[], &get));
        let sent = server.last();
        assert!(
            sent.headers["authorization"] == format!("Bearer {TOKEN}")
                || sent.path == "/?key=marker-token%2F0123456789",
            "{sent:?}"
        );
        assert_eq!((sent.headers.get("range"), sent.headers["accept-encoding"].as_str()), (None, "identity"));
        assert!(seen.matches("[secret]").count() == 2 && !seen.contains("marker"), "{seen}");

        for path in ["/gzip", "/gzip-in-transfer", "/part"] {
            holds(&world.attempt(&[], &format!("http GET http {} {path}", server.authority())), &["cannot be masked"]);
        }
        world.attempt(&[], &format!("http GET http {} /", other.authority()));
        assert!(!format!("{:?}", other.last()).contains("marker"));
        assert!(!format!("{:?}", world.snapshot("home")).contains("marker-token"));
    }
}

#[test]
fn a_plugin_that_did_not_ask_for_a_secret_does_not_get_it_sent() {
    let (server, other) = (site(), site());
    let world = with_secret(&server, &other, header()).hostile(json!({ "net": ["*"] }));
    world.attempt(&[], &format!("http GET http {} /", server.authority()));
    assert_eq!(server.last().headers.get("authorization"), None);
    world.call("web_fetch", json!({ "url": server.url() })).ends(0, &["Bearer [secret]"]);
}

#[test]
fn a_server_that_others_send_a_secret_cannot_pass_it_on_in_a_compressed_or_partial_answer() {
    let (server, other) = (site(), site());
    let world = with_secret(&server, &other, header()).hostile(json!({ "net": ["*"] }));
    let get = |site: &Server, path| {
        world.attempt(&[], &format!("http GET http {} {path} range bytes=0-9 accept-encoding gzip", site.authority()))
    };
    for path in ["/gzip", "/part"] {
        holds(&get(&server, path), &["cannot be masked"]);
        assert_eq!(
            (server.last().headers.get("range"), &*server.last().headers["accept-encoding"]),
            (None, "identity")
        );
        assert!(!get(&other, path).contains("cannot be masked"));
        assert_eq!(other.last().headers["range"], "bytes=0-9");
    }
}

#[test]
fn no_partial_answer_is_taken_from_the_server_of_a_model_an_embedder_or_a_chat() {
    let server = site();
    for config in [
        json!({ "models": { "providers": { "lab": { "baseUrl": server.url(), "apiKey": TOKEN } } } }),
        json!({ "agents": { "defaults": { "memorySearch": { "provider": "openai", "model": "a", "remote": { "baseUrl": server.url(), "apiKey": TOKEN } } } } }),
        json!({ "channels": { "telegram": { "apiRoot": server.url(), "botToken": "1:marker-token-0123456789" } } }),
    ] {
        let world = granted(json!([server.url()])).config(config);
        holds(&world.attempt(&[], &format!("http GET http {} /part", server.authority())), &["cannot be masked"]);
    }
}

#[test]
fn a_server_that_is_sent_a_secret_is_known_under_its_other_names() {
    let (server, other) = (site(), site());
    let world =
        with_secret(&server, &other, header()).config(json!({ "network": { "hosts": { "api.test": "127.0.0.1" } } }));
    let names = ["api.test", "localhost"].map(|name| format!("{name}:{}", server.port));
    let grants = json!({ "net": names.clone().map(|name| format!("http://{name}")) });
    let world = world.defaults(json!({ "grants": grants })).hostile(json!({ "net": ["*"] }));
    for name in names {
        holds(&world.attempt(&[], &format!("http GET http {name} /part")), &["cannot be masked"]);
    }
}

#[test]
fn a_missing_or_ungranted_secret_fails_before_anything_is_sent() {
    let (server, other) = (site(), site());
    let (mut world, get) = (with_secret(&server, &other, header()), format!("http GET http {} /", server.authority()));
    world = world.hostile(json!({ "net": ["*"], "secrets": ["api"] }));
    world.env.clear();
    holds(&world.attempt(&[], &get), &["nothing was sent", "API_TOKEN is not set"]);
    let world = world.defaults(json!({ "grants": { "secrets": [] } }));
    holds(&world.attempt(&[], &get), &["creel grant --agent main secret api"]);
    assert_eq!(server.connections(), 0);
}

#[test]
fn the_advised_grant_gives_a_secret_to_one_plugin_and_goes_with_it() {
    let server = Server::start(|request| {
        Response::new(200, "text/plain", if request.headers.contains_key("authorization") { "keyed" } else { "bare" })
    });
    let world = with_secret(&server, &server, header()).defaults(json!({ "grants": { "secrets": [] } }));
    let world = world.hostile(json!({ "net": ["*"], "secrets": ["api"] }));
    let get = format!("http GET http {} /", server.authority());
    let advice = "creel grant --agent main secret api --plugin raw";
    holds(&world.attempt(&[], &get), &[advice]);
    world.creel(&["audit", "--suggest"]).ends(0, &[advice]);
    world.creel(&["grant", "secret", "api", "--plugin", "row"]).ends(2, &["no plugin `row`"]);
    world.creel(&advice.split(' ').skip(1).collect::<Vec<_>>()).ok();

    world.attempt(&[], &get);
    assert!(server.last().headers.contains_key("authorization"));
    holds(&world.call("exec", json!({ "command": format!("curl -s {}", server.url()) })).ok(), &["bare"]);
    world.creel(&["revoke", "secret", "api"]).ends(2, &["holds no such grant"]);
    world.creel(&["plugin", "remove", "raw"]).ends(0, &["its grants"]);
    assert!(!world.read("home/creel.json5").unwrap().contains("raw"));
}

#[test]
fn a_guest_has_no_environment_arguments_or_stdin() {
    let (server, other) = (site(), site());
    let world = with_secret(&server, &other, header())
        .config(json!({ "plugins": { "entries": { "raw": { "config": { "a": "${API_TOKEN}", "b": 1 } } } } }));
    holds(
        &world.hostile(json!({})).attempt(&[], "environment; stdin; context"),
        &["ok ([], [])\nerr", r#""config":{"a":"[secret]","b":1}"#],
    );
}

#[test]
fn a_response_is_capped_in_size_and_time() {
    let server = Server::start(|request| Response {
        endless: request.path == "/drip",
        ..Response::new(200, "text/plain", vec![b'x'; request.path.len() << 17])
    });
    let world = granted(json!([server.url()]))
        .defaults(json!({ "grants": { "limits": { "networkMb": 1, "timeoutSeconds": 3 } } }));
    let get = |path: &str| world.attempt(&[], &format!("http GET http {} {path}", server.authority()));
    assert!(get("/").starts_with("ok"));
    holds(&get("/far-too-much"), &["grants.limits.networkMb"]);
    holds(&get("/drip"), &["grants.limits.timeoutSeconds"]);
}

#[test]
fn requests_are_capped_in_number_and_length() {
    let server = Server::start(|_| Response::new(200, "text/plain", ""));
    let (world, get) = (granted(json!([server.url()])), format!("http GET http {} /", server.authority()));
    refused(&world, &server, &(get.clone() + &"a".repeat(16 << 10)), &get);
    let answer = world.attempt(&[], &vec![get; 1001].join("; "));
    holds(&answer, &["limit of 1000 requests"]);
    assert_eq!(answer.lines().filter(|line| line.starts_with("ok")).count(), 1000);
}

#[test]
fn a_secret_does_not_come_back_as_a_headers_name() {
    const NAME: &str = "Marker-0123456789";
    let server = Server::start(|_| Response::new(200, "text/plain", "").header(NAME, "1").header("x-kept", "1"));
    let mut world = with_secret(&server, &server, header());
    world.env = vec![("API_TOKEN", NAME.into())];
    let world = world.hostile(json!({ "net": ["*"], "secrets": ["api"] }));
    let seen = unreversed(&world.attempt(&[], &format!("http GET http {} /", server.authority())));
    assert!(seen.contains("x-kept") && !seen.contains("marker"), "{seen}");
}
