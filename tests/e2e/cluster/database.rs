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
