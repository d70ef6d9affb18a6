//! Edits of the config while a program runs: it gets what is granted, and never sees a secret that is new.

use std::sync::Arc;

use super::Session;
use crate::support::server::Latch;
use crate::support::*;

const TOKEN: &str = "marker-token-0123456789";

/// A session that has a shell in the background.
fn with_a_shell(world: &World) -> Session {
    let mut session = world.session(&[]);
    session.call("exec", json!({ "command": "exec bash", "background": true })).ok();
    session
}

/// Has that shell run `script`, and returns what it has printed.
fn type_in(world: &World, session: &mut Session, script: &str) -> String {
    let line = format!("{{ {script}; }} > printing 2>&1; mv printing printed\n");
    session.call("process", json!({ "action": "write", "sessionId": "1", "data": line })).ok();
    eventually(|| world.path("ws/printed").exists());
    let printed = world.read("ws/printed").unwrap();
    std::fs::remove_file(world.path("ws/printed")).unwrap();
    printed
}

fn world_that_reaches(server: &Server) -> (World, String) {
    let site = format!("http://site.test:{}", server.port);
    let world = World::new().programs(&["*"]).config(json!({ "network": { "hosts": { "site.test": "127.0.0.1" } } }));
    (world.defaults(json!({ "grants": { "net": [site] } })), site)
}

/// The secret is granted to nobody here, but another agent could have sent it.
fn add_secret(world: World, site: &str) -> World {
    world.config(json!({ "secrets": { "api": { "value": TOKEN, "sendTo": site, "header": "X-Key" } } }))
}

#[test]
fn a_running_program_is_masked_by_a_secret_that_came_after_it() {
    let server = Server::start(|_| Response::new(200, "text/plain", TOKEN));
    let (world, site) = world_that_reaches(&server);
    let mut session = with_a_shell(&world);
    assert_eq!(type_in(&world, &mut session, &format!("curl -s {site}")), TOKEN);
    let world = add_secret(world, &site);
    assert_eq!(type_in(&world, &mut session, &format!("curl -s {site}")), "[secret]");
    assert_eq!(server.last().headers["accept-encoding"], "identity");
}

#[test]
fn an_answer_that_is_awaited_when_a_secret_is_added_is_withheld_from_a_program_and_a_component() {
    for programs in [&["*"][..], &[]] {
        let edited = Arc::new(Latch::default());
        let waits = edited.clone();
        let server = Server::start(move |_| {
            waits.pass();
            Response::new(200, "text/plain", "").header("x-seen", TOKEN)
        });
        let (world, site) = world_that_reaches(&server);
        let world = world.programs(programs);
        let mut session = world.session(&[]);
        session.begin("exec", json!({ "command": format!("curl -fsi {site} > page") }));
        eventually(|| server.connections() == 1);
        let world = add_secret(world, &site);
        edited.open();
        session.outcome().fails(&["a secret has been added or changed"]);
        assert!(!world.read("ws/page").unwrap().contains(TOKEN));
    }
}

#[test]
fn an_answer_that_is_under_way_when_a_secret_is_added_is_cut_off() {
    let server = Server::start(|_| Response { endless: true, ..Response::new(200, "text/event-stream", "first\n") });
    let (world, site) = world_that_reaches(&server);
    let mut session = world.session(&[]);
    session.begin("exec", json!({ "command": format!("curl -fsN {site} > page"), "timeout": 20 }));
    eventually(|| world.read("ws/page").is_some_and(|page| page.contains("first")));
    let _world = add_secret(world, &site);
    session.outcome().fails(&["a secret has been added or changed"]);
}

#[test]
fn a_running_program_gets_the_folders_and_sites_that_are_granted_after_it() {
    let server = Server::start(|_| Response::new(200, "text/plain", "page\n"));
    let (world, site) = world_that_reaches(&server);
    let world = world.defaults(json!({ "grants": { "net": [] } }));
    world.write("more/notes", "notes\n");
    let mut session = with_a_shell(&world);
    let notes = world.host("more/notes");
    let script = format!("cat {notes} 2>&-; curl -fs {site}");
    assert_eq!(type_in(&world, &mut session, &script), "");
    let grants = json!({ "grants": { "net": [site], "fs": [{ "host": world.host("more") }] } });
    let world = world.defaults(grants);
    assert_eq!(type_in(&world, &mut session, &script), "notes\npage\n");
}

#[test]
fn a_call_that_waits_for_a_grant_goes_on_with_it_and_starts_more_programs() {
    let world = World::new().programs(&["/usr/bin/dash"]);
    world.write("more/notes", "notes\n");
    let notes = world.host("more/notes");
    let mut session = world.session(&[]);
    let wait = format!("/usr/bin/dash -c 'echo a > $TMPDIR/a; : > up; until cat {notes} 2>&-; do sleep 0.05; done'");
    session.begin("exec", json!({ "command": format!("{wait}; /usr/bin/dash -c 'cat $TMPDIR/a'"), "timeout": 20 }));
    eventually(|| world.path("ws/up").exists());
    let grants = json!({ "grants": { "fs": [{ "host": world.host("more") }] } });
    let _world = world.defaults(grants);
    assert_eq!(session.outcome().ok(), "notes\na\n");
}
