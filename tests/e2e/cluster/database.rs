//! Reaching the database, and doing without it for a while.

use super::*;
use crate::support::postgres::psql;

const PASSWORD: &str = "s3cret-pass@word";

#[test]
fn while_the_database_is_away_requests_get_503_and_accepted_work_goes_on_afterwards() {
    let (server, go_on) = (Postgres::start("fsync = off"), Latch::default());
    let waiting = go_on.clone();
    let model = Model::start(move |_| {
        waiting.pass();
        say("done")
    });
    let world = clustered_on(&server, &model, 2);
    let gateway = Gateway::start(&world);
    let request = gateway.send("main", "begin");
    eventually(|| model.server.connections() > 0);
    server.crash();
    go_on.open();
    gateway.post("/api/sessions/other/messages", json!({ "message": "hello" })).refused(503, "the database is away");
    assert!(!is_ready(&gateway));
    world.creel(&["sessions", "list"]).ends(1, &["the database is away"]);

    server.resume();
    eventually(|| is_ready(&gateway));
    assert_eq!(gateway.get(&request)["reply"], "done");
    assert_eq!(world.transcript("main"), ["begin", "done"]);
}

#[test]
fn a_password_and_tls_are_used_and_the_password_is_never_shown() {
    let server = Postgres::start("fsync = off");
    let [certificate, key] = server::tls::identity_pem("localhost");
    server.write("server.crt", &certificate);
    server.write("server.key", &key);
    let own = server.new_store();
    psql(
        &own,
        &format!("CREATE ROLE guarded SUPERUSER LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE encrypted SUPERUSER LOGIN"),
    );
    psql(&own, "ALTER SYSTEM SET ssl = on");
    server.crash();
    server.resume();

    let model = Model::start(obedient);
    let mut world = World::with(&model).on("${STORE}");
    world.write("authority.pem", server::tls::authority_pem());
    world.write("ws/copy", PASSWORD);
    let trusting = format!("sslrootcert={}", world.host("authority.pem"));
    for (login, options, cause) in [
        ("guarded:s3cret-pass%40word@localhost", "", "[secret]"),
        ("guarded:s3cret-wrong@localhost", "", "password authentication failed"),
        ("guarded:s3cret-pass@word@localhost", "", "%40"),
        ("encrypted@localhost", trusting.as_str(), "(end)"),
        ("encrypted@localhost", "", "no encryption"),
        ("encrypted@localhost", "sslmode=require", "UnknownIssuer"),
        ("encrypted@127.0.0.1", trusting.as_str(), "not valid for name"),
    ] {
        world.env.retain(|(name, _)| *name != "STORE");
        world.env.push(("STORE", format!("postgres://{login}:{}/postgres?{options}", server.port)));
        let path = if login.starts_with("guarded") { "copy" } else { "none" };
        let ran = world.creel(&["run", "--verbose", &json!([["read", { "path": path }]]).to_string()]);
        let said = ran.out + &ran.err;
        assert!(said.contains(cause) && !said.contains("s3cret"), "{login} {options}: {said}");
    }
}

#[test]
fn a_lease_needs_a_url_and_looking_makes_no_table() {
    let world = World::new().config(json!({ "store": { "url": null, "leaseSeconds": 5 } }));
    world.creel(&["check"]).ends(2, &["store.leaseSeconds", "with a url"]);
    let url = Postgres::shared().new_store();
    let world = world.on(&url);
    assert_eq!((nodes(&world), world.sessions()), (vec![], vec![]));
    assert_eq!(psql(&url, "SELECT to_regclass('sessions')"), "");
}

#[test]
fn a_short_absence_of_the_database_loses_no_program_and_no_chat_message() {
    let (server, model, is_away) = (Postgres::start("fsync = off"), Model::start(obedient), Latch::default());
    let (away, offered) = (is_away.clone(), Watched::<usize>::default());
    let offers = offered.clone();
    // Telegram offers a message again until a later poll names an offset past it.
    let telegram = Server::start(move |request| {
        let from = json!({ "id": 7, "first_name": "A" });
        let message =
            json!({ "message_id": 1, "from": from, "chat": { "id": 7, "type": "private" }, "text": "in the dark" });
        let is_taken = request.body.parse::<Value>().is_ok_and(|poll| poll["offset"].as_i64() > Some(5));
        let result = match request.path.rsplit('/').next().unwrap() {
            "getUpdates" if is_taken => return Response::new(500, "text/plain", "nothing more"),
            "getUpdates" => {
                away.pass();
                offers.with(|count| *count += 1);
                json!([{ "update_id": 5, "message": message }])
            }
            _ => json!({ "id": 1, "username": "bot", "message_id": 2 }),
        };
        Response::new(200, "application/json", json!({ "ok": true, "result": result }).to_string())
    });
    let channel = json!({ "botToken": "1:token", "apiRoot": telegram.url(), "allowFrom": [7] });
    let world =
        clustered_on(&server, &model, 60).programs(&["*"]).config(json!({ "channels": { "telegram": channel } }));
    let gateway = Gateway::start(&world);
    let order = |call: Value| gateway.get(&gateway.send("main", &json!([call]).to_string()))["reply"].to_string();
    order(json!(["exec", { "command": "sleep 600", "background": true }]));
    telegram.requests.wait(|all| all.iter().any(|request| request.path.ends_with("getUpdates")));

    server.crash();
    is_away.open();
    gateway.wait_for_log("the database is away", 2);
    server.resume();
    model.seen.wait(|all| all.iter().any(|seen| seen.last().contains("in the dark")));
    holds(&order(json!(["process", { "action": "list" }])), &["running"]);
    assert!(offered.with(|count| *count) > 1);
}

#[test]
fn a_running_tool_waits_for_a_database_that_is_restarting_to_check_its_write() {
    let (server, model) = (Postgres::start("fsync = off"), Model::start(obedient));
    let world = clustered_on(&server, &model, 60);
    let gateway = Gateway::start(&world);
    let command = "touch begun; until [ -e go ]; do sleep 0.02; done; echo written > after";
    let request = gateway.send("main", &json!([["exec", { "command": command }]]).to_string());
    eventually(|| world.path("ws/begun").exists());
    server.crash();
    world.write("ws/go", "");
    std::thread::sleep(std::time::Duration::from_millis(300));
    server.resume();
    gateway.get(&request);
    assert_eq!(world.read("ws/after").unwrap(), "written\n");
}
