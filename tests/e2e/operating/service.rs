//! The systemd unit, as systemd reads it, and the log that it gets.

use crate::support::*;

/// All that systemd has understood of a unit in which it finds no fault.
#[track_caller]
fn verified(world: &World, unit: &str) -> String {
    let mut verify = world.command("/usr/bin/systemd-analyze");
    let ran = Running::of(verify.args(["verify", "--man=no", &world.host(unit)])).finish();
    assert!(ran.code == 0 && !ran.err.contains("creel"), "{ran:#?}");
    Running::of(verify.env("SYSTEMD_LOG_LEVEL", "debug")).finish().out
}

#[test]
fn systemd_reads_odd_paths_in_a_unit_as_they_were_given() {
    let world = World::new();
    let (program, home) = (world.host("a b%h$HOME/creel"), world.host(r#"my "home" 100% \n $x"#));
    world.write("a b%h$HOME/c.json5", "{}");
    let built = env!("CARGO_BIN_EXE_creel");
    std::fs::hard_link(built, &program).or_else(|_| std::fs::copy(built, &program).map(drop)).unwrap();
    let install = |more: &[&str]| {
        let mut command = world.command(&program);
        Running::of(command.env("CREEL_HOME", &home).args(["service", "install"]).args(more)).finish()
    };
    let commands = install(&["--config", "a b%h$HOME/c.json5"]).ok();
    assert_eq!(
        commands,
        "systemctl --user daemon-reload\nsystemctl --user enable --now creel\nloginctl enable-linger\n"
    );
    let (unit, folder) = (".config/systemd/user/creel.service", world.host(r"a b%h\$HOME"));
    let command = format!(r#"Command Line: "{folder}/creel" serve --config "{folder}/c.json5""#);
    holds(&verified(&world, unit), &[&format!("Environment: CREEL_HOME={home}\n"), &command]);

    let before = world.read(unit);
    install(&[]).ends(2, &["is another unit", "--force"]);
    assert_eq!(world.read(unit), before);
    install(&["--force"]).ok();
    install(&[]).ok();
    install(&["--force", "--config", "a\nExecStartPre=/bin/true"]).ends(2, &["a unit cannot name"]);
    install(&["--name", "../x"]).ends(2, &["letters"]);
}

#[test]
fn a_system_unit_runs_as_the_owner_of_its_home() {
    let world = World::new();
    let user = Running::of(world.command("/usr/bin/id").arg("-un")).finish().ok();
    let install = |user: &str| world.creel(&["service", "install", "--dir", "units", "--system", user]);
    install("nobody").ends(2, &["is no folder of nobody's"]);
    install("no-such-user").ends(2, &["there is no user"]);
    install(user.trim()).ends(0, &["sudo systemctl enable --now"]);
    holds(&verified(&world, "units/creel.service"), &[&format!("User: {user}")]);
}

#[test]
fn with_a_json_log_every_line_on_stderr_is_an_object() {
    let cause = json!({ "error": { "message": "no\n\u{9b}way" } }).to_string();
    let model = Model::after([Response::new(401, "application/json", cause).off_spec()]);
    let world = World::with(&model);
    let mut process = world.start(&["serve", "--port", "0", "--log-format", "json"]);
    let log = gateway::collect(process.child().stderr.take().unwrap());
    log.wait(|log| log.contains("The token is in"));
    let lines = || log.with(|log| log.lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>());
    let port = lines()[0]["message"].as_str().unwrap().rsplit(':').next().unwrap().parse().unwrap();
    let gateway =
        Gateway { process, port, token: world.read("home/gateway-token").unwrap().trim().into(), log: log.clone() };
    gateway.send("main", "hello");
    gateway.wait_for_log("main failed", 1);
    let failure = lines().pop().unwrap();
    assert!(
        failure["level"] == "warn" && failure["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok(),
        "{failure}"
    );

    let error: Value = world.creel(&["serve", "--port", "0", "--log-format", "json"]).ends(1, &[]).err.parse().unwrap();
    assert_eq!(error["level"], "error");
    holds(error["message"].as_str().unwrap(), &["another `creel serve`"]);
}
