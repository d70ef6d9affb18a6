//! `exec` with `background`, and `process`.

use crate::programs::*;
use crate::support::*;

fn in_background(session: &mut Session, script: &str) -> Outcome {
    session.call("exec", json!({ "command": script, "background": true }))
}

#[track_caller]
fn id_of(outcome: &Outcome) -> u32 {
    let (_, rest) = outcome.text.split_once("[sessionId ").expect(&outcome.text);
    rest.split(':').next().unwrap().parse().unwrap()
}

fn process(session: &mut Session, id: u32, mut arguments: Value) -> Outcome {
    arguments["sessionId"] = json!(id);
    session.call("process", arguments)
}

/// All that the program prints until its result holds `words`.
fn poll_until(session: &mut Session, id: u32, words: &str) -> String {
    let mut text = String::new();
    for _ in 0..10 {
        text += &process(session, id, json!({ "action": "poll", "timeout": 10_000 })).text;
        if text.contains(words) {
            return text;
        }
    }
    panic!("no {words:?} in {text:?}");
}

#[test]
fn a_background_program_takes_input_and_each_poll_gives_only_what_is_new() {
    for program in ["*", "dash"] {
        let world = World::new().programs(&[program]);
        world.write("ws/sub/echo", "while read line; do echo \"$A $B $line in $PWD\"; done; exit 4");
        let mut session = world.session(&[]);
        let id = id_of(&in_background(&mut session, "cd sub && export A=1 && B='2 3' dash echo"));
        holds(&session.call("process", json!({ "action": "list" })).text, &[&format!("{id} [running]"), "dash echo"]);

        process(&mut session, id, json!({ "action": "write", "data": "one\n" })).ok();
        poll_until(&mut session, id, "1 2 3 one in /workspace/sub\n");
        assert_eq!(process(&mut session, id, json!({ "action": "poll" })).text, format!("[sessionId {id}: running]"));
        process(&mut session, id, json!({ "action": "write", "data": "two\n", "eof": true })).ok();
        let last = poll_until(&mut session, id, "exit code 4");
        assert!(last.contains("two") && !last.contains("one"), "{last}");
        process(&mut session, id, json!({ "action": "poll" })).fails(&["exit code 4"]);
        process(&mut session, id, json!({ "action": "write", "data": "late" })).fails(&["no more input"]);
    }
}

#[test]
fn log_gives_the_lines_that_are_asked_for() {
    let world = World::new().programs(&["*"]);
    let mut session = world.session(&[]);
    let id = id_of(&in_background(&mut session, "seq 300; printf last"));
    poll_until(&mut session, id, "exit code 0");
    let mut log = |mut arguments: Value| {
        arguments["action"] = json!("log");
        process(&mut session, id, arguments)
    };
    let last = log(json!({}));
    assert!(last.stdout.starts_with("102\n") && last.stdout.ends_with("300\nlast"), "{last:?}");
    holds(&last.text, &["[stdout: 200 of 301 lines, from offset 101]"]);
    assert_eq!(log(json!({ "offset": 0, "limit": 2 })).ok(), "1\n2\n");
    assert_eq!(log(json!({ "offset": 299 })).ok(), "300\nlast");
    assert_eq!(log(json!({ "limit": 1 })).ok(), "last");
    assert_eq!(log(json!({ "offset": u64::MAX, "limit": u64::MAX })).ok(), "");
}

#[test]
fn kill_ends_a_program_and_a_wrong_id_is_an_error() {
    let (world, word) = (World::new().programs(&["*"]), unique_word());
    let mut session = world.session(&[]);
    let id = id_of(&in_background(&mut session, &format!("echo up; sleep 1000; : {word}")));
    eventually(|| !processes_with(&word).is_empty());
    let killed = process(&mut session, id, json!({ "action": "kill" }));
    assert!(!killed.is_error && killed.text.contains("stopped: the program was killed"), "{killed:?}");
    assert_eq!(processes_with(&word), []);
    process(&mut session, id + 100, json!({ "action": "poll" })).fails(&["there is no program"]);
    session.call("process", json!({ "action": "kill" })).fails(&["give a sessionId"]);
}

#[test]
fn with_a_list_anything_but_one_program_starts_nothing() {
    let world = World::new().programs(&["dash"]);
    let mut session = world.session(&[]);
    for script in [
        "touch made",
        "/bin/touch made",
        "touch made; dash -c :",
        "dash -c 'touch made' | cat",
        "dash -c : > made",
        "dash -c 'touch made' &",
        "dash -c : $(touch made)",
        "dash -c : <(touch made)",
        "dash -c : ${A:-$(touch made)}",
        "P=touch; $P made",
        "",
    ] {
        in_background(&mut session, script).fails(&["nothing was started", "one granted program (dash)"]);
    }
    in_background(&mut session, "cd gone && dash -c 'touch /workspace/made'").fails(&["gone"]);
    in_background(&mut session, "git init made").fails(&["program git"]);
    assert!(!world.path("ws/made").exists());
    assert_eq!(session.call("process", json!({ "action": "list" })).text, "No background programs.");
}

#[test]
fn a_program_that_a_revoke_has_ended_is_still_listed_with_its_cause() {
    let world = World::new().programs(&["*"]);
    world.creel(&["grant", "net", "https://a.test"]).ok();
    let mut session = world.session(&[]);
    let id = id_of(&in_background(&mut session, "echo up; sleep 1000"));
    world.creel(&["revoke", "net", "https://a.test"]).ok();
    holds(&session.call("process", json!({ "action": "list" })).text, &[&format!("{id} [stopped"), "was narrowed"]);
    session.exec("true").ok();
    process(&mut session, id, json!({ "action": "poll" })).fails(&["authority was narrowed"]);
}

#[test]
fn a_write_that_a_program_does_not_read_says_how_much_was_sent() {
    let world = World::new().programs(&["*"]);
    let mut session = world.session(&[]);
    let late_reader = "until test -e go; do sleep 0.05; done; wc -c > counting; mv counting count";
    session.call("exec", json!({ "command": late_reader, "background": true })).ok();
    let mut write =
        |data: &str| session.call("process", json!({ "action": "write", "sessionId": "1", "data": data, "eof": true }));
    let refused = write(&"x".repeat(200_000)).fails(&["is not reading its input"]).text;
    let taken: usize = refused.split(' ').find_map(|word| word.parse().ok()).unwrap();
    world.write("ws/go", "");
    write(&"x".repeat(200_000 - taken)).ok();
    eventually(|| world.read("ws/count").as_deref() == Some("200000\n"));
}
