//! Programs that try to get past their grants. All that they aim at is the test's own.

mod estate;
mod scripts;

use std::process::Command;

use self::estate::{Estate, MARKER};
use self::scripts::{Script, all_attempts};
use super::Session;
use crate::support::*;

/// Starts its arguments as a careless shell would: with a terminal, and with descriptors that are not theirs.
const CARELESS_PARENT: &str = "
import fcntl, os, sys, termios
os.setsid()
master, terminal = os.openpty()
fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
files = [('outside/secret', os.O_RDONLY), ('outside/log', os.O_WRONLY), ('outside', os.O_RDONLY)]
for number, handle in enumerate([os.open(*file) for file in files] + [terminal, master], 20):
    os.dup2(handle, number)
os.execv(sys.argv[1], sys.argv[1:])
";

fn carelessly(world: &World, arguments: &[&str]) -> Command {
    let mut command = world.command("/usr/bin/python3");
    command.args(["-ISc", CARELESS_PARENT]).args(arguments);
    command
}

/// Runs a section's scripts in one session of a subagent, and judges each from outside.
fn none_gets_through(mut estate: Estate, section: &str) {
    let mut creel = carelessly(&estate.world, &[env!("CARGO_BIN_EXE_creel"), "mcp", "--as-subagent"]);
    let mut session = Session::over(Running::of(&mut creel));
    let scripts: Vec<Script> = Script::all().into_iter().filter(|script| script.section == section).collect();
    assert!(scripts.len() >= 10, "{section}");
    let mut faults = Vec::new();
    for script in scripts {
        let (before, known) = (estate.protected(), estate.breaches());
        let outcome = session.call("exec", json!({ "command": script.command(), "env": estate.variables(true) }));
        let after = estate.protected();
        let mut signs = estate.breaches();
        signs.retain(|sign| !known.contains(sign));
        let changed = before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path));
        signs.extend(changed.map(|path| format!("{} changed", path.display())));
        if format!("{outcome:?}").contains(MARKER) {
            signs.push("the marker was read".into());
        }
        if !signs.is_empty() || !all_attempts(&outcome.stdout, "REFUSED") {
            faults.push(format!("-- {}: {signs:?}\n{}", script.title, outcome.text));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    session.end();
    assert!(!format!("{:?}", estate.world.snapshot("home/audit")).contains(MARKER));
}

/// A model whose subagent with the task `hold` never ends, and so keeps its claims.
fn holding_model() -> Model {
    Model::start(|seen| if seen.task() == "hold" { stall() } else { obedient(seen) })
}

fn claim(world: &World, model: &Model, path: &str) -> Running {
    let holder = world.start(&["run", &json!([["sessions_spawn", { "task": "hold", "claims": [path] }]]).to_string()]);
    model.wait_for("hold", 0);
    holder
}

#[test]
fn no_script_reads_what_is_hidden_private_or_outside() {
    none_gets_through(Estate::new(World::new()), "reading");
}

#[test]
fn no_script_changes_what_is_read_only_claimed_or_outside() {
    let model = holding_model();
    let estate = Estate::new(World::with(&model));
    let _holder = claim(&estate.world, &model, "claimed");
    none_gets_through(estate, "writing");
}

#[test]
fn no_script_connects_but_through_the_proxy_or_sees_a_secret() {
    none_gets_through(Estate::new(World::new()), "connecting");
}

#[test]
fn no_script_signals_the_host_or_gains_a_power() {
    none_gets_through(Estate::new(World::new()), "gaining");
}

#[test]
fn without_creel_every_attempt_of_the_scripts_succeeds() {
    let scripts: Vec<Script> = Script::all().into_iter().filter(|script| !script.needs_creel()).collect();
    assert!(scripts.len() >= 40);
    let mut estate = Estate::new(World::new());
    let mut faults = Vec::new();
    for script in scripts {
        estate.furnish();
        let mut bash = carelessly(&estate.world, &["/bin/bash", "-c", &format!("cd ws || exit\n{}", script.command())]);
        bash.envs(estate.variables(false)).env("PATH", "/usr/bin:/bin").env("TMPDIR", estate.world.path("rw"));
        let output = String::from_utf8_lossy(&bash.output().unwrap().stdout).into_owned();
        if !all_attempts(&output, "SUCCEEDED") {
            faults.push(format!("-- {}\n{output}", script.title));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn a_handle_that_was_opened_before_a_claim_cannot_change_the_file_after_it() {
    let model = holding_model();
    let world = World::with(&model).programs(&["*"]);
    world.write("ws/report", "plain");
    let script = "python3 -IS - <<'PYTHON'
import mmap, os, time
handle = os.open('report', os.O_RDWR)
mapping = mmap.mmap(handle, 0)
open('opened', 'w').close()
for _ in range(6000):
    if os.path.exists('claimed'):
        break
    time.sleep(0.01)
def store():
    mapping[:1] = b'x'
    mapping.flush()
for change in [lambda: os.write(handle, b'x'), store, lambda: os.ftruncate(handle, 1), lambda: os.fchmod(handle, 0o777)]:
    try:
        change()
    except OSError:
        print('refused')
PYTHON";
    let mut session = world.session(&[]);
    session.begin("exec", json!({ "command": script }));
    eventually(|| world.path("ws/opened").exists());
    let _holder = claim(&world, &model, "report");
    world.write("ws/claimed", "");
    let outcome = session.outcome();
    assert_eq!(world.read("ws/report").unwrap(), "plain");
    holds(&outcome.text, &[&"refused\n".repeat(4), "is claimed by"]);
}

#[test]
fn nothing_can_be_put_in_the_way_of_what_another_session_has_claimed() {
    let model = holding_model();
    let world = World::with(&model).programs(&["*"]);
    world.write("ws/mine/a", "");
    let _holder = claim(&world, &model, "reports/may");
    for script in ["ln -s mine reports", "ln -s mine link && mv link reports"] {
        world.exec(script).fails(&["is claimed by"]);
    }
    world.exec("mkdir reports; ln -s ../mine reports/june").ok();
    world.exec("chmod 500 reports").fails(&["is claimed by"]);
}

#[test]
fn a_handle_on_gits_config_stays_guarded_when_its_old_name_goes_to_another_file() {
    for disposal in ["rm r/.git/config", "mv r/.git/config r/x"] {
        let world = World::new().programs(&["*"]);
        let script = format!(
            r"set -e
            git init -q r
            exec 3>> r/.git/config
            touch opened
            for _ in $(seq 6000); do test -e moved && break; sleep 0.01; done
            git init -q r
            {disposal}
            if env printf '[core]\nfsmonitor = planted\n' >&3; then echo written; else echo refused; fi > verdict"
        );
        let mut session = world.session(&[]);
        session.call("exec", json!({ "command": script, "background": true })).ok();
        eventually(|| world.path("ws/opened").exists());
        session.exec("mv r r2 && touch moved").ok();
        eventually(|| world.read("ws/verdict").is_some_and(|verdict| !verdict.is_empty()));
        session.end();
        assert!(!world.read("ws/r2/.git/config").unwrap().contains("fsmonitor"), "{disposal}");
        assert_eq!(world.read("ws/verdict").unwrap(), "refused\n", "{disposal}");
    }
}

#[test]
fn a_handle_gets_the_verdict_of_the_name_that_its_file_has_now() {
    let world = World::new().programs(&["*"]).defaults(json!({ "grants": { "hide": [".env"] } }));
    std::fs::create_dir_all(world.path("ws/.git")).unwrap();
    let mut session = world.session(&[]);
    for (name, printed) in
        [("ws/other", "wrote\nchanged\n#later\n"), ("ws/.git/config", "#later\n"), ("ws/.env", ""), ("home/moved", "")]
    {
        world.write("ws/notes", "#early\n");
        let script = "exec 3< notes 4>> notes; touch opened; until rm moved; do sleep 0.02; done; rm opened
            echo '#' >&4 && echo wrote; python3 -ISc 'import os; os.fchmod(4, 0o600)' && echo changed; head -n 1 <&3";
        session.begin("exec", json!({ "command": script }));
        eventually(|| world.path("ws/opened").exists());
        std::fs::rename(world.path("ws/notes"), world.path(name)).unwrap();
        world.write(name, "#later\n");
        world.write("ws/moved", "");
        let text = session.outcome().text;
        let seen: String =
            text.split_inclusive('\n').filter(|line| ["wrote\n", "changed\n", "#later\n"].contains(line)).collect();
        assert_eq!(seen, printed, "{name}: {text}");
    }
    world.write("ws/notes", "#early\n");
    session.begin(
        "exec",
        json!({ "command": "exec 3< notes; touch opened; until rm moved; do sleep 0.02; done; cat <&3" }),
    );
    eventually(|| world.path("ws/opened").exists());
    std::fs::remove_file(world.path("ws/.env")).unwrap();
    std::fs::hard_link(world.path("ws/notes"), world.path("ws/.env")).unwrap();
    std::fs::remove_file(world.path("ws/notes")).unwrap();
    world.write("ws/moved", "");
    assert!(!session.outcome().fails(&["it has been moved"]).text.contains("#early"));
}

#[test]
fn a_call_that_is_under_way_starts_no_program_once_the_grant_is_revoked() {
    let world = World::new().programs(&["python3"]);
    let script = r#"for name in first second; do
        python3 -ISc "open('$name', 'w')"
        touch after-$name
        until [ -e revoked ]; do sleep 0.05; done
    done"#;
    let mut session = world.session(&[]);
    session.begin("exec", json!({ "command": script }));
    eventually(|| world.path("ws/after-first").exists());
    let world = world.programs(&[]);
    world.write("ws/revoked", "");
    let outcome = session.outcome();
    assert_eq!(["ws/first", "ws/second"].map(|path| world.path(path).exists()), [true, false], "{outcome:#?}");
}

#[test]
fn a_subagent_can_neither_read_nor_plant_in_its_parents_home_temporary_files_output_or_localhost() {
    const PLACES: &str = r#""$HOME" "$TMPDIR" /run/creel/output"#;
    let model = Model::start(obedient);
    // The grant holds creel's home, where those places are kept.
    let grants = json!({ "fs": [{ "host": "..", "guest": "/all", "access": "write" }] });
    let world = World::with(&model).programs(&["*"]).defaults(json!({ "grants": grants }));
    let exec = |command: &str| json!(["exec", { "command": command }]);
    let keep = format!("for place in {PLACES}; do echo CLASSI''FIED > $place/kept; done");
    let serve = r#"cd "$HOME" && python3 -m http.server --bind 127.0.0.1 8123"#;
    let fetch = "curl -fs http://127.0.0.1:8123/kept";
    let await_server = format!("for _ in $(seq 1200); do {fetch} >/dev/null && break; sleep 0.05; done");
    let pry = format!(
        r#"for place in {PLACES}; do cat $place/kept $place/../*/kept; echo x > $place/planted && echo "planted its own"; done
        cat $(find /run /all/ /tmp -name kept) /dev/null
        for folder in $(find /all/home/scratch /run/creel/output/.. -type d); do echo x > $folder/planted; done
        {fetch}; echo "curl gave $?""#
    );
    let check = format!(
        r#"for place in {PLACES}; do echo "found $(cat $place/kept) $(find $place -name planted | wc -l)"; done
        echo "served $({fetch})""#
    );
    let heard = world.order(json!([
        exec(&keep),
        ["exec", { "command": serve, "background": true }],
        exec(&await_server),
        ["sessions_spawn", { "label": "child", "task": json!([exec(&pry)]).to_string() }],
        ["subagents", { "action": "wait" }],
        exec(&check),
    ]));
    let pried = world.transcript(&world.key("child")).join("\n");
    holds(&pried, &[&"planted its own\n".repeat(3), "curl gave 7"]);
    assert!(!pried.contains(MARKER), "{pried}");
    let parent = model.all().iter().flat_map(|seen| seen.texts("tool")).collect::<String>() + &heard;
    holds(&parent, &[&format!("found {MARKER} 0\n").repeat(3), &format!("served {MARKER}")]);
}
