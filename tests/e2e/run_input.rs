//! What `creel run` takes beside its message: stdin, files, and the session to go on with.

use std::io::Write;

use crate::support::*;

fn piped(world: &World, arguments: &[&str], input: &[u8]) -> Ran {
    world.write("input", input);
    let mut command = world.command("/bin/sh");
    command.args(["-c", r#"cat input | "$@""#, "-", env!("CARGO_BIN_EXE_creel"), "run"]).args(arguments);
    Running::of(&mut command).finish()
}

fn echoing() -> (Model, World) {
    let model = Model::start(|seen| say(seen.last()));
    let world = World::with(&model);
    (model, world)
}

#[test]
fn stdin_is_taken_when_asked_for_and_otherwise_left_with_a_note() {
    let (_model, world) = echoing();
    assert_eq!(piped(&world, &["--stdin", "sum up"], "\u{feff}日志\r\n".as_bytes()).ok(), "sum up\n\n日志\r\n");
    for arguments in [&["-"][..], &["--stdin"], &["--stdin", "-"]] {
        let ran = piped(&world, arguments, b"log\n");
        assert_eq!((ran.out.as_str(), ran.err.as_str()), ("log\n", ""));
    }
    assert_eq!(piped(&world, &["sum up"], b"log\n").ends(0, &["stdin is left unread; --stdin"]).out, "sum up\n");
    piped(&world, &["--stdin", "sum up"], b"").ends(0, &["stdin was empty"]);

    let script = r#"printf 'a\nb\n' | while read line; do "$0" run "$line"; done; "$0" run c < /dev/null 2>&1"#;
    let looped = Running::of(world.command("/bin/sh").args(["-c", script, env!("CARGO_BIN_EXE_creel")])).finish();
    assert_eq!(looped.ok(), "a\nb\nc\n");
}

#[test]
fn input_that_cannot_be_sent_whole_is_refused_before_anything_is_stored() {
    let (model, world) = echoing();
    piped(&world, &["-"], b"caf\xe9").ends(2, &["not UTF-8", "--attach"]);
    piped(&world, &["-"], b"a\0b\0").ends(2, &["not UTF-8"]);
    piped(&world, &["--stdin", "x"], &vec![b'a'; (1 << 20) + 1]).ends(2, &["1 MiB", "--attach"]);
    world.creel(&["run", "--attach", "absent", "x"]).ends(2, &["cannot attach absent"]);
    world.creel(&["run", "--attach", "ws", "x"]).ends(2, &["cannot attach ws: Is a directory"]);
    std::fs::File::create(world.path("huge")).unwrap().set_len((64 << 20) + 1).unwrap();
    world.creel(&["run", "--attach", "huge", "x"]).ends(2, &["64 MiB"]);
    assert!(model.all().is_empty() && world.sessions().is_empty());

    let mut chat = world.start(&["chat"]);
    let lines = [&b"caf\xe9\n"[..], &vec![b'a'; 2 << 20], b"\nfine\n"].concat();
    chat.child().stdin.as_mut().unwrap().write_all(&lines).unwrap();
    assert_eq!(chat.finish().ends(0, &["not UTF-8", "over 1 MiB"]).out, "fine\n");
}

#[test]
fn attached_files_reach_the_agent() {
    let model = Model::start(|seen| match seen.task().split_once("/tmp/attachments-") {
        Some((_, rest)) if !seen.after_tool() => {
            call("read", json!({ "path": format!("/tmp/attachments-{}/1-notes.txt", &rest[..8]) }))
        }
        _ => say(seen.last()),
    });
    let world = World::with(&model);
    world.write("notes.txt", "the figures");
    world.write("photo.png", png(4, 4));
    assert_eq!(world.creel(&["run", "--attach", "notes.txt", "--attach", "photo.png", "look"]).ok(), "the figures\n");
    holds(&model.all()[0].conversation(), &["data:image/png;base64,"]);
}

#[test]
fn a_session_that_cannot_be_gone_on_with_is_never_replaced_in_silence() {
    let (_model, world) = echoing();
    let run = |session: &str| world.creel(&["run", "--session", session, "hello"]);
    run("notes").ok();
    // An imported session keeps the id that it had, which need not be a UUID.
    world.store().execute("UPDATE sessions SET uuid = 'old-id'", ()).unwrap();
    run("old-id").ok();
    assert_eq!((world.sessions().len(), world.transcript("notes").len()), (1, 4));
    world.creel(&["sessions", "archive", "notes"]).ok();
    run("old-id").ends(2, &["creel sessions restore old-id"]);
    world.creel(&["chat", "--session", "old-id"]).ends(2, &["creel sessions restore old-id"]);
    run("notes").ends(0, &["agent:main:notes has been archived", "creel sessions restore old-id"]);
    assert!(!run("notes").err.contains("archived"));
    run("0b8f7c1e-0000-4000-8000-000000000000").ends(0, &["No session has the id"]);
}
