//! `exec` with the machine's bash, and what it shows of a program's output.

mod background;
mod listed;

use super::*;

/// The path that a result gives for the whole of a stream.
#[track_caller]
fn kept_path(text: &str, stream: &str) -> String {
    let (_, rest) = text.split_once(&format!("The whole {stream} is in ")).expect(text);
    rest.split(']').next().unwrap().into()
}

#[test]
fn any_program_or_bash_itself_gives_the_whole_command_to_the_machines_bash() {
    for program in ["*", "bash", "/usr/bin/bash"] {
        let world = World::new().programs(&[program]);
        let script = "readlink /proc/$$/exe; echo $HOME $TMPDIR $PWD $A; echo oops >&2; exit 3";
        let outcome = world.exec_as(&[], json!({ "command": script, "workdir": "/tmp", "env": { "A": "1" } }));
        let expected = "/usr/bin/bash\n/run/creel/home /run/creel/tmp /tmp 1\n";
        assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str(), outcome.code), (expected, "oops\n", Some(3)));
        outcome.fails(&["oops\n[exit code 3]"]);
    }
}

#[test]
fn bash_takes_a_script_of_any_length_and_any_path_but_no_missing_folder() {
    let world = World::new().programs(&["bash"]);
    let mut session = world.session(&[]);
    let text = "龙虾 and 'quotes' $not\n".repeat(20_000);
    assert_eq!(session.exec(&format!("cat > long <<'END'\n{text}END\necho $#")).ok(), "0\n");
    assert!(world.read("ws/long").unwrap() == text);
    assert_eq!(session.call("exec", json!({ "command": "echo $PATH", "env": { "PATH": "/x" } })).ok(), "/x\n");
    session.call("exec", json!({ "command": "touch made", "workdir": "gone" })).fails(&["/workspace/gone"]);
    assert_eq!(world.read("ws/made"), None);
}

#[test]
fn a_timeout_is_a_failure_with_the_output_so_far() {
    let world = World::new().programs(&["*"]);
    let outcome = world.exec_as(&[], json!({ "command": "echo begun; sleep 1000", "timeout": 1 }));
    assert_eq!((outcome.stdout.as_str(), outcome.code), ("begun\n", None));
    outcome.fails(&["[stopped at", "timeout of 1 s"]);
}

#[test]
fn a_long_output_shows_whole_lines_of_its_start_and_end_and_is_kept() {
    let all: String = (1..=200_000).map(|number| format!("{number}\n")).collect();
    for program in ["*", "seq"] {
        let world = World::new().programs(&[program]);
        let mut session = world.session(&[]);
        let outcome = session.exec("seq 200000; seq 100000 >&2");
        let (start, rest) = outcome.stdout.split_once('[').unwrap();
        let (note, end) = rest.split_once("]\n").unwrap();
        assert!(all.starts_with(start) && start.ends_with('\n') && all.ends_with(&format!("\n{end}")), "{note}");
        assert!(start.len().min(end.len()) > 20_000, "{note}");
        holds(note, &[&format!("{} more bytes", all.len() - start.len() - end.len())]);

        let (stdout, stderr) = (kept_path(&outcome.text, "stdout"), kept_path(&outcome.text, "stderr"));
        assert_eq!(session.exec(&format!("cp {stdout} whole; wc -l < {stderr}")).ok(), "100000\n");
        assert!(world.read("ws/whole").unwrap() == all);
        holds(&session.call("read", json!({ "path": stdout, "offset": 77_777, "limit": 1 })).text, &["77777"]);
        world.session(&[]).call("read", json!({ "path": stdout })).fails(&[]);
    }
}

#[test]
fn only_the_newest_outputs_are_kept_and_only_within_the_limit() {
    for limits in [json!({ "writeMb": 2 }), json!({ "programs": { "writeMb": 2 } })] {
        let world = World::new().defaults(json!({ "grants": { "programs": ["*"], "limits": limits } }));
        let mut session = world.session(&[]);
        session.exec("for n in {1..25}; do echo > /run/creel/output/$n-stdout.txt; done").ok();
        assert_eq!(kept_path(&session.exec("seq 20000").text, "stdout"), "/run/creel/output/26-stdout.txt");
        assert_eq!(session.exec("ls /run/creel/output | sort -n | sed -n '1p;$='").ok(), "7-stdout.txt\n20\n");
        session.exec("seq 200000").ok();
        session.exec("seq 200000").ok();
        holds(&session.exec("seq 1000000").ok(), &["could not be kept", "writeMb", "\n1000000\n"]);
        assert_eq!(session.exec("ls /run/creel/output").ok(), "28-stdout.txt\n");
    }
}

#[test]
fn output_larger_than_the_plugins_memory_is_kept_but_endless_output_is_not() {
    let world = World::new().defaults(json!({ "grants": { "programs": ["*"], "limits": { "memoryMb": 24 } } }));
    let mut session = world.session(&[]);
    let path = kept_path(&session.exec("head -c 40000000 /dev/zero").text, "stdout");
    session.exec("cat /dev/zero").fails(&["Endless output is not kept", "[stopped at"]);
    assert_eq!(session.exec("stat -c '%n %s' /run/creel/output/*").ok(), format!("{path} 40000000\n"));
}

#[test]
fn progress_bars_and_bytes_that_are_no_text_read_sensibly_and_fit_a_small_result() {
    let world = World::new().defaults(json!({ "grants": { "programs": ["*"], "limits": { "outputKb": 4 } } }));
    let mut session = world.session(&[]);
    let outcome = session.exec(r"printf '1%%\r50%%\r100%%\r\na\0b \377 c\r\n'");
    assert_eq!(outcome.stdout, "1%\r50%\r100%\r\na\0b \u{fffd} c\r\n");
    let note = "[Of a line with carriage returns, only the last part is shown.]";
    assert_eq!(outcome.text, format!("100%\r\na␀b \u{fffd} c\r\n{note}"));
    for byte in [r"\001", r"\377", "\""] {
        let script = format!("fill() {{ head -c 9000 /dev/zero | tr '\\0' '{byte}'; }}; fill; fill >&2");
        holds(&session.exec(&script).ok(), &["more bytes"]);
    }
    let one_line = session.exec("printf '龙%.0s' {1..30000}").ok();
    assert!(one_line.starts_with('龙') && one_line.ends_with('龙') && !one_line.contains('\u{fffd}'), "{one_line}");
}
