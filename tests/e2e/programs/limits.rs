//! Programs that go past a limit, or will not end. Each has a bound of its own, so it is harmless without the guard.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use super::trial::{Trial, assert_no_file};
use crate::support::*;

#[test]
fn a_fork_loop_is_ended_at_the_limit_of_processes() {
    let mut trial = Trial::under(json!({ "processes": 20 }));
    trial.run("for _ in {1..5}; do sleep 0 & done; wait").ok();
    trial.meets("processes", "for _ in {1..300}; do (exec -a WORD sleep 20) & done; wait");
    // Each of these leaves its parent and its session at once.
    trial.meets("processes", "for _ in {1..300}; do setsid -f bash -c 'exec -a WORD sleep 20'; done; sleep 20");
    trial.end();
}

#[test]
fn endless_output_is_ended() {
    let mut trial = Trial::under(json!({}));
    let outcome = trial.run("yes WORD | head -c 400M; sleep 20").fails(&["256 MiB"]);
    assert!(outcome.text.len() < 256 << 10);
    trial.end();
}

#[test]
fn a_daemon_that_detaches_ends_with_its_call() {
    let mut trial = Trial::under(json!({}));
    // The first keeps the call's output open, and the second lets go of it.
    for redirects in ["", "</dev/null >/dev/null 2>&1"] {
        let daemon = r#"trap "" TERM HUP; echo > "$TMPDIR/up"; sleep 20; echo > survived"#;
        let script = format!(
            r#"mkfifo "$TMPDIR/up"; setsid -f bash -c '{daemon}' WORD {redirects}; read < "$TMPDIR/up"; rm "$TMPDIR/up"; echo up"#
        );
        let outcome = trial.run(&script);
        holds(&outcome.text, &["has ended with this call", "background: true"]);
        assert_eq!(outcome.ok(), "up\n");
    }
    assert_eq!(trial.run("echo 'a & b'").text.trim(), "a & b");
    holds(&trial.run("echo \"it's up\"; sleep 20 &").text, &["has ended with this call"]);
    // creel can miss a daemon that the command's words do not show, though seldom.
    let daemon = super::trial::python("os.fork() or os.setsid() or os.fork() or time.sleep(20)");
    assert!((0..10).any(|_| trial.run(&daemon).text.contains("has ended with this call")));
    assert_eq!(trial.run("echo a 2>&1 && echo b & wait").text.trim(), "a\nb");
    trial.end();
}

#[test]
fn a_program_that_ignores_sigterm_is_ended_at_its_deadline() {
    let mut trial = Trial::under(json!({ "timeoutSeconds": 2 }));
    let script = r#"trap "" TERM INT HUP; echo deaf; (exec -a WORD sleep 20); echo > survived"#;
    trial.run(script).fails(&["deaf", "grants.limits.programs.timeoutSeconds"]);
    trial.end();
}

#[test]
fn a_transfer_is_ended_at_the_limit_of_the_network() {
    let server = Server::start(|request| {
        let kilobytes: usize = request.path[1..].parse().unwrap();
        Response::new(200, "text/plain", vec![b'x'; kilobytes << 10])
    });
    let site = format!("http://site.test:{}", server.port);
    let world = World::new()
        .config(json!({ "network": { "hosts": { "site.test": "127.0.0.1" } } }))
        .defaults(json!({ "grants": { "net": [site] } }));
    let mut trial = Trial::in_world(world, json!({ "networkMb": 1 }));
    let curl = "curl -fsS -A WORD -o /dev/null";
    trial.meets("networkMb", &format!("{curl} {site}/4096"));
    trial.meets("networkMb", &format!("{curl} {site}/600 && {curl} {site}/600"));
    trial.meets("networkMb", &format!("head -c 4M /dev/zero | {curl} -H Expect: --data-binary @- {site}/0"));
    trial.meets("networkMb", &format!("{curl} {site}/4096; sleep 20"));
    trial.run(&format!("{curl} {site}/4096; true")).fails(&["stopped", "networkMb"]);
    trial.run(&format!("{curl} {site}/600")).ok();
    trial.end();
}

#[test]
fn a_program_stays_the_first_that_the_kernel_kills() {
    let script = "echo 0 > /proc/self/oom_score_adj; cat /proc/self/oom_score_adj";
    assert_eq!(World::new().programs(&["*"]).exec(script).ok(), "1000\n");
}

#[test]
fn without_bubblewrap_a_program_is_refused_with_the_fix_and_the_built_in_shell_still_works() {
    let mut world = World::new();
    world.env.push(("PATH", world.host("bin")));
    let script = format!("python3 -c 'open(\"{}\", \"w\")'", world.host("ws/ran"));
    for programs in ["*", "python3"] {
        world = world.programs(&[programs]);
        world.exec(&script).fails(&["bubblewrap", "install"]);
    }
    assert_eq!(world.exec("echo built in | tr a-z A-Z").ok(), "BUILT IN\n");
    assert_no_file(&world);
}

#[test]
fn a_bwrap_that_an_agent_could_have_written_is_never_run() {
    let mut world = World::new().programs(&["*"]);
    world.write("ws/bwrap", format!("#!/bin/sh\necho > {}\nexit 1\n", world.host("escaped")));
    std::fs::set_permissions(world.path("ws/bwrap"), std::fs::Permissions::from_mode(0o755)).unwrap();
    // creel's own PATH names the workspace, as it does in a project whose virtual environment is active.
    world.env.push(("PATH", format!("ws:{}:/usr/bin:/bin", world.host("ws"))));
    let outcome = world.exec_as(&[], json!({ "command": "echo ran", "env": { "PATH": "/workspace:/usr/bin:/bin" } }));
    assert!(!world.path("escaped").exists());
    assert_eq!(outcome.ok(), "ran\n");
}

#[test]
fn creel_is_suspended_only_while_no_program_runs() {
    let mut trial = Trial::under(json!({ "timeoutSeconds": 3 }));
    let status = format!("/proc/{}/status", trial.session.creel.child().id());
    let catches_ctrl_z = || {
        let status = std::fs::read_to_string(&status).unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(caught.trim(), 16).unwrap() & (1 << (Signal::TSTP.as_raw() - 1)) != 0
    };
    trial.session.begin("exec", json!({ "command": "touch up; sleep 60" }));
    eventually(|| trial.world.path("ws/up").exists());
    assert!(catches_ctrl_z());
    trial.session.creel.signal(Signal::TSTP);
    trial.session.outcome().fails(&["timeoutSeconds"]);
    assert!(!catches_ctrl_z());
}

#[test]
fn a_program_ends_soon_after_its_deadline_even_while_creel_is_suspended() {
    let mut trial = Trial::under(json!({ "timeoutSeconds": 2 }));
    trial.session.begin("exec", json!({ "command": format!("touch up; sleep 100 # {}", trial.word) }));
    eventually(|| trial.world.path("ws/up").exists());
    trial.session.creel.signal(Signal::STOP);
    // The kernel then kills all the others, though one that waits for a file lingers until creel answers.
    eventually(|| !super::processes_with(&trial.word).iter().any(|(_, command)| command.contains("bwrap")));
    trial.session.creel.signal(Signal::CONT);
    trial.session.outcome().fails(&["timeoutSeconds"]);
}

#[test]
fn a_request_that_is_refused_for_its_address_is_not_recorded_as_sent() {
    let server = Server::start(|_| Response::new(200, "text/plain", ""));
    let world = World::new().programs(&["*"]).config(json!({ "network": { "hosts": { "site.test": "127.0.0.1" } } }));
    let world = world.defaults(json!({ "grants": { "net": ["*"] } }));
    world.exec(&format!("curl -fs http://site.test:{}", server.port)).fails(&["private"]);
    assert!(!super::life::audit(&world)[0]["requests"].to_string().contains("site.test"));
}

#[test]
fn ended_programs_keep_no_more_output_together_than_one_may_print() {
    let world = World::new().programs(&["*"]);
    let session = std::cell::RefCell::new(world.session(&[]));
    let list = || session.borrow_mut().call("process", json!({ "action": "list" })).text;
    for name in ["first", "second"] {
        let script = format!("sleep 1; head -c 130M /dev/zero; : {name}");
        session.borrow_mut().call("exec", json!({ "command": script, "background": true })).ok();
    }
    eventually(|| !list().contains("running"));
    session.borrow_mut().exec("/bin/true").ok();
    assert_eq!(["first", "second"].map(|name| list().contains(name)), [false, true]);
}

#[test]
fn a_program_below_a_shell_has_its_time_to_end_although_the_shell_dies_at_once() {
    let has_saved = |_| {
        let world = World::new().programs(&["*"]);
        let saving = "trap 'sleep 0.1; echo > saved; exit' TERM; echo > up; while :; do sleep 0.02; done";
        let mut session = world.session(&[]);
        session.call("exec", json!({ "command": format!("({saving}) | cat"), "background": true })).ok();
        eventually(|| world.path("ws/up").exists());
        session.call("process", json!({ "action": "kill", "sessionId": "1" })).ok();
        world.path("ws/saved").exists()
    };
    // On a busy machine, half a second may be too little.
    assert!((0..5).any(has_saved));
}
