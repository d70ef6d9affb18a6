//! `creel.sqlite` is whole without its write-ahead log whenever nothing runs.

use rustix::process::Signal;

use crate::support::*;

/// How many messages a copy of that one file has.
fn messages_in_copy(world: &World) -> Option<u32> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(world.path("home/creel.sqlite"), folder.path().join("copy")).unwrap();
    let copy = rusqlite::Connection::open(folder.path().join("copy")).unwrap();
    copy.query_row("SELECT count(*) FROM entries", (), |row| row.get(0)).ok()
}

#[test]
fn the_file_alone_is_whole_after_a_command_a_sigterm_and_a_pause() {
    let model = Model::start(|seen| if seen.last() == "wait" { stall() } else { say("hello") });
    let world = World::with(&model);
    world.run("one").ok();
    assert_eq!(messages_in_copy(&world), Some(2));

    let run = world.start(&["run", "--session", "other", "wait"]);
    model.wait_for("wait", 0);
    run.signal(Signal::TERM);
    run.finish();
    assert_eq!(messages_in_copy(&world), Some(3));
    world.creel(&["sessions", "stop", "other"]).ok();

    let mut gateway = Gateway::start(&world);
    gateway.get(&gateway.send("main", "two"));
    gateway.process.signal(Signal::TERM);
    gateway.process.child().wait().unwrap();
    assert_eq!(messages_in_copy(&world), Some(5));

    let gateway = Gateway::start(&world);
    gateway.get(&gateway.send("main", "three"));
    eventually(|| messages_in_copy(&world) == Some(7));
    drop(gateway);
    assert_eq!(messages_in_copy(&world), Some(7));
}
