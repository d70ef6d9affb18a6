//! The built-in shell, with a list of programs that it may start.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// Runs each script in one session, and compares its stdout.
#[track_caller]
fn assert_prints(world: &World, cases: &[(&str, &str)]) {
    let mut session = world.session(&[]);
    let mut wrong = Vec::new();
    for (script, expected) in cases {
        let outcome = session.exec(script);
        if outcome.is_error || outcome.stdout != *expected || outcome.text.contains("refused") {
            wrong.push(format!("{script}\n  expected {expected:?}\n  got {:.600}", format!("{:?}", outcome.text)));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_listed_program_starts_from_wherever_a_command_can() {
    let world = World::new().programs(&["dash", "sed", "cd", "sh", "printf"]);
    world.write("ws/sub/run.sh", "dash -c 'echo in a script'");
    world.write("ws/tool", "#!/usr/bin/env dash\necho \"$0 $1\"");
    assert_prints(
        &world,
        &[
            ("sed -n '$e readlink /proc/$PPID/exe' tool", "/usr/bin/sed\n"),
            ("cd sub && dash -c pwd", "/workspace/sub\n"),
            ("dash -c 'exit 7'; echo $?", "7\n"),
            ("printf 'a\\nb\\n' | xargs -n1 dash -c 'echo got $0'", "got a\ngot b\n"),
            ("env A=1 dash -c 'echo $A'", "1\n"),
            ("timeout 100 dash -c 'echo in time'", "in time\n"),
            ("timeout 0.1 dash -c 'sleep 1000'; echo $?", "124\n"),
            ("find sub -name '*.sh' -exec dash -c 'echo found $0' {} ';'", "found sub/run.sh\n"),
            ("command -v dash; which dash; command -v git || echo none", "/usr/bin/dash\n/usr/bin/dash\nnone\n"),
            ("$(which dash) -c 'echo a'; /usr/bin/dash -c 'echo b'; /bin/echo c", "a\nb\nc\n"),
            ("/usr/bin/printf --version | grep -c coreutils; printf -v a b; echo $a", "1\nb\n"),
            ("bash sub/run.sh; ./sub/run.sh", "in a script\nin a script\n"),
            ("./tool x; T=./tool; $T y", "./tool x\n./tool y\n"),
            ("command -v ./gone >/dev/null 2>&1 && ./gone || command -v ./tool", "./tool\n"),
            ("sh -c 'readlink /proc/$$/exe'", "/usr/bin/dash\n"),
            ("for n in $(seq 30); do dash -c 'echo x' & done | wc -l", "30\n"),
        ],
    );
}

#[test]
fn bytes_stay_intact_and_pipes_behave_as_in_bash() {
    let world = World::new().programs(&["dash", "rg"]);
    let mut random = fastrand::Rng::with_seed(1);
    let bytes: Vec<u8> = (0..600_000).map(|_| random.u8(..)).collect();
    world.write("ws/in", &bytes);
    world.write("ws/sub/loop.sh", "seq 3 | while read n; do dash -c \"echo $n\"; done");
    assert_prints(
        &world,
        &[
            ("dash -c cat < in > a; cat in | dash -c cat | dash -c cat | cat > b", ""),
            ("/usr/bin/dash -c cat < in | /usr/bin/dash -c cat > c; dash -c 'cat in >&2' 2> d", ""),
            ("x=$(dash -c 'printf \"龙 \\r\\n\\n\"'); printf '[%s]' \"$x\"", "[龙 \r]"),
            ("dash -c 'echo out; echo err >&2' 2>&1 | sort", "err\nout\n"),
            ("dash -c cat <<< here", "here\n"),
            ("dash -c yes | head -2", "y\ny\n"),
            ("yes | dash -c 'head -1'", "y\n"),
            ("seq 3 | while read n; do dash -c \"echo $n\"; done", "1\n2\n3\n"),
            ("bash sub/loop.sh", "1\n2\n3\n"),
            ("cd sub; rg -l while", "loop.sh\n"),
            ("seq 2 > f; dash -c 'cat f; echo 3 >> f'; cat f; echo 4 > f; dash -c 'cat f'", "1\n2\n1\n2\n3\n4\n"),
        ],
    );
    for copy in ["a", "b", "c", "d"] {
        assert!(std::fs::read(world.path("ws").join(copy)).unwrap() == bytes, "{copy}");
    }
}

#[test]
fn a_script_may_overwrite_what_its_own_program_changed() {
    let world = World::new().programs(&["dash"]);
    let script = "echo 1 > f; cat f; dash -c 'echo 22 > f'; echo 3 > f; cat f; dash -c 'echo 44 > f'; rm f";
    assert_eq!(world.exec(script).ok(), "1\n3\n");
}

#[test]
fn a_program_gets_the_exported_variables_but_not_the_shells_made_up_ones() {
    let grants = json!({ "programs": ["printenv"], "env": { "PATH": "/opt/tools:/usr/bin" } });
    let world = World::new().defaults(json!({ "grants": grants }));
    assert_prints(
        &world,
        &[
            ("printenv HOME TMPDIR PATH", "/run/creel/home\n/run/creel/tmp\n/opt/tools:/usr/bin\n"),
            ("export A=1; B=2; C=3 printenv A C; printenv B || echo unset", "1\n3\nunset\n"),
            ("PATH=/workspace/bin:$PATH; printenv PATH", "/workspace/bin:/opt/tools:/usr/bin\n"),
            ("HOME=$PWD TMPDIR=/tmp printenv HOME TMPDIR", "/workspace\n/tmp\n"),
        ],
    );
    let asked = json!({ "command": "printenv HOME A", "env": { "HOME": "/workspace", "A": "1" } });
    assert_eq!(world.exec_as(&[], asked).ok(), "/workspace\n1\n");
}

#[test]
fn a_venv_and_a_listed_path_work_as_they_are_usually_spelt() {
    let world = World::new().programs(&["python3", "/workspace/gradlew"]);
    world.write("ws/gradlew", "#!/bin/sh\nreadlink /proc/$$/exe");
    std::fs::set_permissions(world.path("ws/gradlew"), PermissionsExt::from_mode(0o755)).unwrap();
    world.write("ws/where.py", "import sys; print(sys.prefix)");
    let make = "python3 -m venv --without-pip v; { echo '#!/workspace/v/bin/python3'; cat where.py; } > v/bin/where";
    assert_prints(
        &world,
        &[
            ("./gradlew; mkdir sub; cd sub; ../gradlew", "/usr/bin/dash\n/usr/bin/dash\n"),
            (make, ""),
            ("v/bin/python3 where.py; v/bin/where", "/workspace/v\n/workspace/v\n"),
            ("V=v; [ -x $V/bin/python3 ] && $V/bin/python3 where.py", "/workspace/v\n"),
            ("source v/bin/activate; python3 where.py; where", "/workspace/v\n/workspace/v\n"),
            (". v/bin/activate; /usr/bin/python3 where.py; deactivate; python3 where.py", "/usr\n/usr\n"),
        ],
    );
}

#[test]
fn a_missing_program_gives_127_and_one_that_is_not_granted_126_with_the_fix() {
    let world = World::new().programs(&["dash"]);
    let missing = world.exec("no-such-program").fails(&["no-such-program: command not found", "may start: dash"]);
    let refused = world.exec("git status").fails(&["git: not a granted program", "creel grant", "program git"]);
    let no_file = world.exec("./gone").fails(&["./gone: No such file"]);
    assert_eq!([missing.code, refused.code, no_file.code], [Some(127), Some(126), Some(127)]);
}

#[test]
fn a_stopped_program_ends_the_script_with_the_cause_and_the_output_so_far() {
    let script = "echo first; dash -c 'echo second; sleep 1000' || true; touch later";
    let limits = json!({ "programs": { "timeoutSeconds": 2 } });
    let limited = World::new().defaults(json!({ "grants": { "programs": ["dash"], "limits": limits } }));
    let cases = [
        (limited, json!({ "command": script }), "grants.limits.programs.timeoutSeconds"),
        (World::new().programs(&["dash"]), json!({ "command": script, "timeout": 2 }), "timeout"),
    ];
    for (world, arguments, cause) in cases {
        let outcome = world.exec_as(&[], arguments).fails(&["[stopped", cause]);
        assert_eq!((outcome.stdout.as_str(), outcome.code), ("first\nsecond\n", None));
        assert_eq!(world.read("ws/later"), None);
    }
}

#[test]
fn a_program_that_one_list_has_by_its_name_and_another_by_its_path_can_be_started() {
    for (granted, narrowed) in [("dash", "/usr/bin/dash"), ("/usr/bin/dash", "dash")] {
        let only = json!({ "grants": { "plugins": { "shell": { "programs": [narrowed] } } } });
        assert_eq!(World::new().programs(&[granted]).defaults(only).exec("dash -c 'echo ran'").ok(), "ran\n");
    }
}
