//! Seeded random rules and paths: a program may do just what `creel explain` says.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::support::*;

const FILES: &str = "ws/a.txt ws/.env ws/sub/.ENV ws/sub/b.md ws/sub/deep/c.txt ws/SOUL.md ws/AGENTS.md ws/memory/a.md \
    ws/.vscode/tasks.json ws/.git/HEAD ws/.git/refs/heads/main ws/.git/hooks/pre-commit ws/vendor/a.txt \
    extra/a.txt extra/sub/b.md outside/a.txt";
const LINKS: [(&str, &str); 8] = [
    ("to-env", ".env"),
    ("to-sub", "sub"),
    ("to-extra", "../extra/a.txt"),
    ("out", "../outside/a.txt"),
    ("vendor/up", "../a.txt"),
    ("back", "../ws/a.txt"),
    ("tmp", "../tmp"),
    ("system", "/usr/bin/env"),
];
/// `ROOT` is the world's own path on the host.
const PATHS: &str = "a.txt .env sub/.ENV sub/b.md sub/deep/c.txt sub/../a.txt SOUL.md AGENTS.md memory/a.md \
    .vscode/tasks.json .git/refs/heads/main .git/hooks/pre-commit vendor/a.txt to-env to-sub/b.md to-extra out vendor/up back system \
    /extra/a.txt /extra/sub/b.md /vendor/a.txt ROOT/ws/sub/b.md ROOT/extra/a.txt ROOT/outside/a.txt ROOT/home/creel.json5";
/// These do not exist, so they can only be written.
const NEW_PATHS: &str =
    "new.txt new.md sub/new.txt sub/deep/.env HEARTBEAT.md .mcp.json /extra/new.md /tmp/new.txt /new tmp/new.txt";
const PATTERNS: &str = ".env *.md sub sub/deep/** **/c.txt a.txt /extra/sub /workspace/sub/*.md VENDOR";
const PLACES: &str = "/workspace /workspace/sub /workspace/sub/deep /extra /tmp";

/// Opens each `verb path` among its arguments, and prints whether it could.
const PROBE: &str = r#"
while [ $# -gt 0 ]; do
    if [ $1 = read ]; then (: < "$2"); else (: >> "$2"); fi 2>/dev/null && echo true || echo false
    shift 2
done"#;

fn words(list: &'static str) -> Vec<&'static str> {
    list.split_whitespace().collect()
}

fn grants() -> impl Strategy<Value = Value> {
    let patterns = || subsequence(words(PATTERNS), 0..3);
    let narrowing = prop::option::weighted(0.4, (subsequence(words(PLACES), 0..3), subsequence(words(PLACES), 0..3)));
    (patterns(), patterns(), select(vec!["read", "write"]), narrowing).prop_map(|(hide, read_only, access, only)| {
        let mounts = json!([
            { "host": "../extra", "guest": "/extra", "access": access },
            { "host": "../ws/vendor", "guest": "/vendor" },
        ]);
        let mut grants = json!({ "programs": ["*"], "fs": mounts, "hide": hide, "readOnly": read_only });
        if let Some((mut read, write)) = only {
            // A command cannot start in a workspace of which it may see nothing.
            read.push("/workspace/a.txt");
            grants["plugins"] = json!({ "shell": { "read": read, "write": write } });
        }
        grants
    })
}

fn questions() -> impl Strategy<Value = Vec<(&'static str, &'static str)>> {
    let existing = (select(vec!["read", "write"]), select(words(PATHS)));
    prop::collection::vec(prop_oneof![4 => existing, 1 => (Just("write"), select(words(NEW_PATHS)))], 10)
}

/// `CREEL_VERDICTS` sets how many sets of rules are tried.
#[test]
fn a_program_may_read_and_write_just_what_explain_allows() {
    let mut runner = TestRunner::new(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() });
    let cases = (grants(), prop::bool::weighted(0.8), any::<bool>(), questions());
    let (mut allowed, mut refused, mut differences) = (0, 0, Vec::new());
    for _ in 0..std::env::var("CREEL_VERDICTS").map_or(10, |count| count.parse().unwrap()) {
        let (grants, may_write, as_subagent, questions) = cases.new_tree(&mut runner).unwrap().current();
        let tools = if may_write { json!(["exec", "read", "write"]) } else { json!(["exec", "read"]) };
        let world = World::new().config(json!({ "tools": { "allow": tools } })).defaults(json!({ "grants": grants }));
        words(FILES).iter().for_each(|path| world.write(path, "plain"));
        LINKS.iter().for_each(|(name, target)| world.link(&format!("ws/{name}"), target));
        let flags: &[&str] = if as_subagent { &["--as-subagent"] } else { &[] };

        let (mut explained, mut arguments) = (Vec::new(), String::new());
        for (verb, path) in questions {
            let path = path.replace("ROOT/", &world.host(""));
            let verdict = world.creel(&[&["explain", "--json", "--tool", "exec", verb, &path], flags].concat()).json();
            arguments += &format!(" {verb} '{path}'");
            explained.push((verb, path, verdict));
        }
        let probed = world.exec_as(flags, json!({ "command": format!("set --{arguments}{PROBE}") })).ok();
        assert_eq!(probed.lines().count(), explained.len());
        for (could, (verb, path, verdict)) in probed.lines().zip(explained) {
            let could: bool = could.parse().unwrap();
            if verdict["allowed"] != could {
                differences.push(format!("{verb} {path}: explain says {verdict} under {flags:?} {tools} {grants}"));
            }
            *(if could { &mut allowed } else { &mut refused }) += 1;
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(allowed >= 10 && refused >= 10, "{allowed} allowed, and {refused} refused");
}
