//! When a signal ends creel, the audit log keeps what its programs have done.

use rustix::process::Signal;

use crate::support::*;

fn command_that_writes(name: &str) -> String {
    format!("echo > {name}; sleep 100")
}

/// Sends `signal` once the files have been written, and checks how creel ends and what it has recorded.
#[track_caller]
fn check_recorded(world: &World, creel: &mut Running, signal: Signal, names: &[&str]) {
    eventually(|| names.iter().all(|name| world.path("ws").join(name).exists()));
    creel.signal(signal);
    assert_eq!(creel.child().wait().unwrap().code(), Some(128 + signal.as_raw()));
    let printed = std::io::read_to_string(creel.child().stderr.take().unwrap()).unwrap();
    assert!(!printed.contains("panicked"), "{printed}");
    let records = world.creel(&["audit", "--json"]).ok();
    for name in names {
        holds(&records, &[&world.host(&format!("ws/{name}"))]);
    }
}

#[test]
fn a_call_and_a_run_keep_their_records() {
    let model = Model::start(obedient);
    let arguments = json!({ "command": command_that_writes("file") });
    let (call, order) = (arguments.to_string(), json!([["exec", arguments]]).to_string());
    for signal in [Signal::TERM, Signal::HUP] {
        for command in [&["call", "exec", &call][..], &["run", &order], &["chat"]] {
            let world = World::with(&model).programs(&["*"]);
            let mut creel = world.start(command);
            if command == ["chat"] {
                creel.send(&order);
            }
            check_recorded(&world, &mut creel, signal, &["file"]);
        }
    }
}

#[test]
fn an_mcp_session_keeps_the_records_of_its_background_programs() {
    for signal in [Signal::TERM, Signal::HUP] {
        let world = World::new().programs(&["*"]);
        let mut session = world.session(&[]);
        session.call("exec", json!({ "command": command_that_writes("behind"), "background": true })).ok();
        session.begin("exec", json!({ "command": command_that_writes("ahead") }));
        check_recorded(&world, &mut session.creel, signal, &["behind", "ahead"]);
    }
}

#[test]
fn a_hangup_stays_ignored_under_nohup() {
    let world = World::new().programs(&["*"]);
    let arguments = json!({ "command": ": > up; until test -e go; do sleep 0.05; done; echo done" }).to_string();
    let creel =
        Running::of(world.command("/usr/bin/nohup").args([env!("CARGO_BIN_EXE_creel"), "call", "exec", &arguments]));
    eventually(|| world.path("ws/up").exists());
    creel.signal(Signal::HUP);
    world.write("ws/go", "");
    holds(&creel.finish().ok(), &["done"]);
}

#[test]
fn a_turn_takes_no_further_step_while_its_programs_end_and_can_be_resumed() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["*"]);
    let slow_to_end = json!({ "command": "trap '' TERM; echo > ready; sleep 100", "background": true });
    let steps = [slow_to_end, json!({ "command": command_that_writes("up") }), json!({ "command": "echo > after" })];
    let mut creel = world.start(&["run", &json!(steps.map(|step| json!(["exec", step]))).to_string()]);
    check_recorded(&world, &mut creel, Signal::TERM, &["ready", "up"]);
    assert!(!world.path("ws/after").exists());
    world.creel(&["resume"]).ok();
    assert!(world.path("ws/after").exists());
}

#[test]
fn a_gateway_takes_a_hangup_as_it_does_sigterm() {
    let world = World::new();
    let mut gateway = Gateway::start(&world);
    gateway.process.signal(Signal::HUP);
    assert!(gateway.process.child().wait().unwrap().success());
}

#[test]
fn a_call_fails_if_its_program_is_cut_off_as_creel_exits() {
    let arguments = json!({ "command": "sleep 100", "background": true });
    World::new().programs(&["*"]).call("exec", arguments).ends(1, &["Ending the programs"]);
}
