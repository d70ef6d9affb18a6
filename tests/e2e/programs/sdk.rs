//! A stranger's plugin that starts programs through the SDK.

use super::*;

/// The plugin declares `sh`, `cat` and `git`, and reads only `docs`.
fn with_runner(programs: &[&str]) -> World {
    let world = World::new().programs(programs).config(json!({ "tools": { "alsoAllow": ["runner"] } }));
    world.write("ws/docs/page", "a page\n");
    world.write("ws/diary", "private");
    world.install(&guest("runner")).ends(0, &["sh", "cat", "git"]);
    world
}

fn sh(script: &str) -> Value {
    json!({ "program": "sh", "args": ["-c", script] })
}

#[test]
fn a_plugin_starts_only_what_it_declared_and_the_agent_has() {
    let world = with_runner(&["sh", "cat", "ls"]);
    let mut session = world.session(&[]);
    assert_eq!(session.call("programs", json!({})).text, r#"[["cat","sh"],[]]"#);
    let cat = json!({ "program": "cat", "args": ["page", "-"], "input": "more" });
    assert_eq!(session.call("run_program", cat).text, "a page\nmore");
    session.call("run_program", json!({ "program": "ls", "args": [] })).fails(&["refused", "runner"]);
    session.call("run_program", json!({ "program": "git", "args": [] })).fails(&["creel grant", "program git"]);
    let outside_its_needs = session.call("run_program", sh("cat ../diary")).fails(&["exit code 1"]);
    assert!(!outside_its_needs.text.contains("private"), "{outside_its_needs:?}");
}

#[test]
fn a_plugin_has_a_home_and_background_programs_of_its_own() {
    let world = with_runner(&["*"]);
    let mut session = world.session(&[]);
    session.exec("echo shell > ~/from-shell").ok();
    assert_eq!(session.call("run_program", sh("echo $GREETING > ~/from-plugin; ls ~")).text, "from-plugin\n");
    assert_eq!(session.call("run_program", sh("cat ~/from-plugin")).text, "hello\n");
    assert_eq!(session.exec("ls ~").ok(), "from-shell\n");

    let id: u32 = session.call("start_cat", json!({})).text.parse().unwrap();
    holds(&session.call("programs", json!({})).text, &["cat\"]]"]);
    assert_eq!(session.call("process", json!({ "action": "list" })).text, "No background programs.");
    session.call("process", json!({ "action": "write", "sessionId": id, "data": "planted" })).fails(&["no program"]);
    assert_eq!(session.call("finish", json!({ "id": id, "input": "its own" })).text, "its own");
}

#[test]
fn a_program_that_the_host_stopped_is_an_error_with_the_cause() {
    let world = with_runner(&["sh"]);
    let endless = json!({ "program": "sh", "args": ["-c", "echo half; sleep 1000"], "seconds": 0.1 });
    world.call("run_program", endless).ends(1, &["stopped", "timeout of 0.1 s"]);
}

#[test]
fn only_a_plugin_that_starts_programs_imports_the_interface() {
    let name = b"creel:plugin/programs";
    let imports = |plugin: &str| guest(plugin).windows(name.len()).any(|bytes| bytes == name);
    assert_eq!(["words", "driver", "runner"].map(imports), [false, false, true]);
}
