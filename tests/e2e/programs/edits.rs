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
fn a_secret_added_while_a_program_runs_is_masked_in_its_answers() {
    let server = Server::start(|_| Response::new(200, "text/plain", TOKEN));
    let (world, site) = world_that_reaches(&server);
    let mut session = with_a_shell(&world);
    assert_eq!(type_in(&world, &mut session, &format!("curl -s {site}")), TOKEN);
    let world = add_secret(world, &site);
    assert_eq!(type_in(&world, &mut session, &format!("curl -s {site}")), "[secret]");
    assert_eq!(server.last().headers["accept-encoding"], "identity");
    holds(&session.exec(&format!("curl -so page {site}")).text, &["puts in place of a secret"]);
}

#[test]
fn a_request_is_refused_as_soon_as_its_site_is_revoked() {
    let server = Server::start(|_| Response::new(200, "text/plain", ""));
    let (world, site) = world_that_reaches(&server);
    let mut session = world.session(&[]);
    let script = format!(": > up; until test -e go; do :; done; curl -fs {site}");
    session.begin("exec", json!({ "command": script, "timeout": 20 }));
    eventually(|| world.path("ws/up").exists());
    let world = world.defaults(json!({ "grants": { "net": [] } }));
    world.write("ws/go", "");
    session.outcome().fails(&[]);
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_secret_that_is_added_just_before_a_program_prints_it_is_masked() {
    let world = World::new().programs(&["*"]);
    let mut session = world.session(&[]);
    session.begin("exec", json!({ "command": ": > up; until test -s key; do :; done; echo $(< key)", "timeout": 20 }));
    eventually(|| world.path("ws/up").exists());
    let world = add_secret(world, "https://other.test");
    world.write("ws/key", TOKEN);
    assert_eq!(session.outcome().ok(), "[secret]\n");
}

#[test]
fn a_secret_added_while_a_program_runs_is_masked_in_its_result_and_the_audit_log() {
    let server = Server::start(|_| Response::new(200, "text/plain", "").header("content-encoding", "UTF-8"));
    let (world, site) = world_that_reaches(&server);
    let mut session = world.session(&[]);
    let script = format!("touch up; until test -s key; do sleep 0.01; done; curl -fs {site}/$(cat key) && cat key");
    session.call("exec", json!({ "command": script, "background": true })).ok();
    session.begin("exec", json!({ "command": format!("touch second; {script}") }));
    eventually(|| world.path("ws/second").exists());
    let world = add_secret(world, &site);
    world.write("ws/key", TOKEN);
    assert_eq!(session.outcome().ok(), "[secret]");
    server.requests.wait(|requests| requests.len() == 2);
    session.end();
    assert!(world.snapshot("home/audit").values().all(|log| !log.contains(TOKEN)));
}

#[test]
fn an_answer_that_is_awaited_when_a_secret_is_added_is_masked_for_a_program_and_a_component() {
    for programs in [&["*"][..], &[]] {
        let edited = Arc::new(Latch::default());
        let waits = edited.clone();
        let server = Server::start(move |request| {
            waits.pass();
            let padding = if request.path == "/long" { " ".repeat(300_000) } else { String::new() };
            Response::new(200, "text/plain", padding + TOKEN).header("x-seen", TOKEN)
        });
        let (world, site) = world_that_reaches(&server);
        let world = world.programs(programs);
        let mut session = world.session(&[]);
        session.begin("exec", json!({ "command": format!("curl -fsi {site} > page; curl -fs {site}/long >> page") }));
        eventually(|| server.connections() == 1);
        let world = add_secret(world, &site);
        edited.open();
        session.outcome().ok();
        assert_eq!(world.read("ws/page").unwrap().matches("[secret]").count(), 3);
        assert_eq!(server.last().headers["accept-encoding"], "identity");
    }
}

#[test]
fn a_compressed_answer_is_cut_off_only_once_its_own_server_is_given_a_secret() {
    let stream = Response { endless: true, ..Response::new(200, "text/event-stream", "first\n") };
    let server = Server::start(move |_| stream.clone().header("content-encoding", "br"));
    let (world, site) = world_that_reaches(&server);
    let mut session = world.session(&[]);
    session.begin("exec", json!({ "command": format!("curl -fsN {site} > page"), "timeout": 20 }));
    let received = |world: &World| world.read("ws/page").map_or(0, |page| page.lines().count());
    eventually(|| received(&world) > 0);
    let world = add_secret(world, "https://other.test");
    let before = received(&world);
    eventually(|| received(&world) > before + 10);
    let _world = add_secret(world, &site);
    session.outcome().fails(&["the server has since been given a secret"]);
}

#[test]
fn a_secret_that_has_left_grants_env_stays_masked_in_what_a_program_has_printed() {
    let mut world = World::new().programs(&["*"]);
    world.env.push(("OLD", TOKEN.into()));
    let world = world.defaults(json!({ "grants": { "env": { "MY_TOKEN": "${OLD}" } } }));
    let mut session = world.session(&[]);
    session.call("exec", json!({ "command": "echo $MY_TOKEN; touch up; sleep 60", "background": true })).ok();
    eventually(|| world.path("ws/up").exists());
    let _world = world.defaults(json!({ "grants": { "env": { "MY_TOKEN": "" } } }));
    holds(&session.call("process", json!({ "action": "log", "sessionId": "1" })).text, &["[secret]"]);
}

#[test]
fn a_raised_limit_gives_tmpdir_more_room_and_keeps_its_files() {
    let limit = |megabytes| json!({ "grants": { "limits": { "programs": { "writeMb": megabytes } } } });
    let world = World::new().programs(&["*"]).defaults(limit(2));
    let mut session = world.session(&[]);
    session.exec("echo kept > $TMPDIR/older").ok();
    let _world = world.defaults(limit(8));
    assert_eq!(session.exec("head -c 4M /dev/zero > $TMPDIR/new && cat $TMPDIR/older").ok(), "kept\n");
}

#[test]
fn a_running_program_can_write_a_folder_that_has_become_writable() {
    let world = World::new().programs(&["*"]);
    world.write("more/notes", "");
    let (folder, notes) = (world.host("more"), world.host("more/notes"));
    let grant = |access| json!({ "grants": { "fs": [{ "host": folder, "access": access }] } });
    let world = world.defaults(grant("read"));
    let mut session = with_a_shell(&world);
    let script = format!("echo new 2>&- > {notes}; cat {notes}");
    assert_eq!(type_in(&world, &mut session, &script), "");
    let world = world.defaults(grant("write"));
    assert_eq!(type_in(&world, &mut session, &script), "new\n");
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
