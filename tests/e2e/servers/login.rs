//! OAuth, against the official Python SDK's authorization server, and against some that break its rules.

use std::os::unix::fs::PermissionsExt;

use reqwest::Url;

use super::*;

/// Starts a command that logs in, and returns it with the address that it shows.
fn begin_login(world: &World, arguments: &[&str]) -> (Running, Url) {
    let mut creel = world.start(arguments);
    let mut lines = BufReader::new(creel.child().stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let Some(address) = lines.find(|line| line.starts_with("http")) else { panic!("{:#?}", creel.finish()) };
    (creel, address.parse().unwrap())
}

/// Opens `address` and follows its redirects, as a browser does. Returns the last page.
fn browse(world: &World, address: &str) -> String {
    Running::of(world.command("/usr/bin/curl").args(["--silent", "--location", address])).finish().ok()
}

fn log_in(world: &World, arguments: &[&str]) {
    let (creel, address) = begin_login(world, arguments);
    holds(&browse(world, address.as_str()), &["go back to creel"]);
    creel.finish().ok();
}

/// A world with the SDK's server as the plugin `docs`, whose tokens last this long.
fn logged_in(world: World, seconds: &str) -> (World, Running) {
    let (server, origin) = world.sdk_server(["oauth", seconds]);
    log_in(&world, &["plugin", "install", "--mcp", "--yes", "--name", "docs", &format!("{origin}/mcp")]);
    (world.allowing("docs"), server)
}

fn access_token(world: &World) -> Value {
    world.read("home/plugins/docs/login.json").unwrap().parse::<Value>().unwrap()["accessToken"].clone()
}

#[test]
fn a_login_is_a_secret_that_is_renewed_when_the_server_turns_it_away() {
    let model = Model::start(obedient);
    let (world, _server) = logged_in(World::with(&model), "3600");
    let first = access_token(&world);
    let mut session = world.session(&[]);
    assert_eq!(session.call("docs_token", json!({})).text, "your token is [secret]");
    assert_eq!(access_token(&world), first);
    assert_eq!(world.path("home/plugins/docs/login.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let task = json!([["docs_token", {}]]).to_string();
    world.order(json!([["sessions_spawn", { "label": "child", "task": task, "grants": { "secrets": [] } }]]));
    holds(&world.transcript(&world.key("child")).join("\n"), &["refused: use the login of docs"]);

    session.call("docs_forget", json!({ "refresh_too": false })).ok();
    assert_eq!(session.call("docs_add", json!({ "a": 2, "b": 3 })).text, "5");
    assert_ne!(access_token(&world), first);
    session.call("docs_forget", json!({ "refresh_too": true })).ok();
    session.call("docs_token", json!({})).fails(&["creel plugin login docs"]);
    log_in(&world, &["plugin", "login", "docs"]);
    session.call("docs_token", json!({})).ok();
}

#[test]
fn processes_take_turns_at_a_refresh_token_that_works_once() {
    let (world, _server) = logged_in(World::new(), "1");
    let first = access_token(&world);
    let mut sessions: Vec<_> = (0..4).map(|_| world.session(&[])).collect();
    for _ in 0..3 {
        sessions.iter_mut().for_each(|session| session.begin("docs_token", json!({})));
        sessions.iter_mut().for_each(|session| drop(session.outcome().ok()));
    }
    assert_ne!(access_token(&world), first);
}

#[test]
fn a_login_is_not_sent_to_another_address_that_takes_the_plugins_name() {
    let (world, _server) = logged_in(World::new(), "3600");
    let other = remote::scripted(|_| None);
    world.install_server("docs", &[&other.url()]).ok();
    world.call("docs_echo", json!({})).ok();
    assert!(other.requests.with(|all| all.iter().all(|request| !request.headers.contains_key("authorization"))));
}

/// A server that wants a login, and is its own authorization server. `change` edits its one document.
fn guarded(change: fn(&mut Value)) -> Server {
    Server::start(move |request| {
        let origin = format!("http://{}", request.headers["host"]);
        let mut document = json!({
            "resource": origin, "authorization_servers": [origin], "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"), "token_endpoint": format!("{origin}/token"),
            "code_challenge_methods_supported": ["S256"],
        });
        change(&mut document);
        let status = if request.path.starts_with("/.well-known") { 200 } else { 401 };
        Response::new(status, "application/json", document.to_string())
    })
}

#[test]
fn an_authorization_server_that_breaks_the_rules_is_not_used() {
    type Change = fn(&mut Value);
    let cases: [(Change, &str); 5] = [
        (|document| document["resource"] = "https://bank.test".into(), "a login to another server"),
        (|document| document["issuer"] = "https://other.test".into(), "says that it is"),
        (|document| document["code_challenge_methods_supported"] = json!(["plain"]), "PKCE with S256"),
        (|document| document["authorization_endpoint"] = "file:///login".into(), "no public https address"),
        (|_| {}, "pass --client-id"),
    ];
    for (change, cause) in cases {
        World::new().install_server("docs", &[&guarded(change).url()]).ends(1, &["cannot log in to docs", cause]);
    }
}

#[test]
fn a_return_with_the_wrong_state_or_issuer_gets_no_token() {
    let (world, site) = (World::new(), guarded(|_| {}));
    for (rest, cause) in
        [("code=1&iss=https://other.test", "another authorization server"), ("error=no", "turned down")]
    {
        let install = ["plugin", "install", "--mcp", "--yes", "--name", "docs", &site.url(), "--client-id", "mine"];
        let (creel, address) = begin_login(&world, &install);
        let query: std::collections::HashMap<_, _> = address.query_pairs().collect();
        assert_eq!((&*query["client_id"], &*query["resource"]), ("mine", &*site.url()));
        holds(&browse(&world, &format!("{}?state=other&code=1", query["redirect_uri"])), &["not the login"]);
        browse(&world, &format!("{}?state={}&{rest}", query["redirect_uri"], query["state"]));
        creel.finish().ends(1, &[cause]);
    }
    assert!(site.requests.with(|all| all.iter().all(|request| request.path != "/token")));
}

#[test]
fn a_code_from_another_sites_login_page_is_sent_only_if_it_names_the_issuer() {
    // To a browser, `localhost` is another origin than the issuer's `127.0.0.1`.
    let site = guarded(|document| {
        let page = document["authorization_endpoint"].as_str().unwrap().replace("127.0.0.1", "localhost");
        document["authorization_endpoint"] = page.into();
    });
    let (world, url) = (World::new(), site.url());
    for (rest, cause, sent) in [(String::new(), "did not name its issuer", 0), (format!("&iss={url}"), "status 401", 1)]
    {
        let install = ["plugin", "install", "--mcp", "--yes", "--name", "docs", &url, "--client-id", "mine"];
        let (creel, address) = begin_login(&world, &install);
        let query: std::collections::HashMap<_, _> = address.query_pairs().collect();
        browse(&world, &format!("{}?state={}&code=1{rest}", query["redirect_uri"], query["state"]));
        creel.finish().ends(1, &[cause]);
        assert_eq!(site.requests.with(|all| all.iter().filter(|request| request.path == "/token").count()), sent);
    }
}

#[test]
fn a_login_does_not_reach_a_private_host_that_the_agent_is_granted() {
    let intranet = Server::start(|_| Response::new(200, "text/plain", ""));
    let url = format!("https://intranet.test:{}", intranet.port);
    let challenge = format!("Bearer resource_metadata={url}/metadata");
    let site = Server::start(move |_| Response::new(401, "text/plain", "").header("www-authenticate", &challenge));
    let world = World::new()
        .config(json!({ "network": { "hosts": { "intranet.test": "127.0.0.1" } } }))
        .defaults(json!({ "grants": { "net": [url] } }));
    world.install_server("docs", &[&site.url()]).ends(1, &["a private address on another host"]);
    assert_eq!(intranet.connections(), 0);
}

#[test]
fn a_call_that_is_running_is_not_sent_again_after_a_401() {
    let site = remote::scripted(|message| {
        // The long `retry` keeps the call open after the stream has ended.
        let ping = "id: 1\nretry: 600000\ndata: {\"jsonrpc\":\"2.0\",\"id\":\"ping\",\"method\":\"ping\"}\n\n";
        match message {
            // The form that renews a token.
            Value::Null => Some(Response::new(200, "application/json", r#"{"access_token":"second-token"}"#)),
            _ if message["method"] == "tools/call" => Some(Response::new(200, "text/event-stream", ping)),
            _ if message["id"] == "ping" => Some(Response::new(401, "text/plain", "")),
            _ => None,
        }
    });
    let (world, url) = (World::new().allowing("docs"), site.url());
    world.install_server("docs", &[&url]).ok();
    let client =
        json!({ "id": "mine", "postsSecret": false, "tokenEndpoint": format!("{url}/token"), "resource": url });
    let login =
        json!({ "v": 1, "server": url, "client": client, "accessToken": "first-token", "refreshToken": "more" });
    world.write("home/plugins/docs/login.json", login.to_string());
    world.call("docs_echo", json!({})).ends(1, &["status 401 while the tool was running"]);
    assert_eq!(site.last().headers["authorization"], "Bearer first-token");
    assert_eq!(site.requests.with(|all| all.iter().filter(|request| request.body.contains("tools/call")).count()), 1);
}
