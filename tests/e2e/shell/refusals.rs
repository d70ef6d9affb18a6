//! The shell looks only where it may, so a result holds no refusal but the one that mattered.

use super::exec;
use crate::support::*;

#[test]
fn a_program_that_is_not_granted_gives_one_fix_and_that_fix_works() {
    let world = World::new();
    let missing = world.exec("git --version").fails(&["git: command not found", "`creel grant program git`"]);
    assert_eq!(missing.text.matches("creel grant").count(), 1, "{}", missing.text);
    world.creel(&["grant", "program", "git"]).ok();
    holds(&world.exec("git --version").ok(), &["git version"]);
}

#[test]
fn a_search_that_finds_nothing_shows_no_refusal() {
    let grants = json!({ "hide": [".env", ".ignore"], "plugins": { "shell": { "read": ["app"], "write": ["app"] } } });
    let world = World::new().defaults(json!({ "grants": grants }));
    for path in [".gitignore", ".git/config", "app/.env", "app/.ignore", "app/src/a"] {
        world.write(&format!("ws/{path}"), "text");
    }
    for script in
        ["cd app/src; rg zebra", "rg zebra app", "grep -r zebra app", "cd app; ls -la; which git", "type -P git"]
    {
        let text = world.exec(script).fails(&["[exit code 1]"]).text;
        assert!(!text.contains("refused") && !text.contains("creel grant"), "{script}: {text}");
    }
}

#[test]
fn a_time_zone_needs_no_file() {
    assert_eq!(World::new().exec("TZ=Asia/Kolkata date -d @0 +%R").text, "05:30\n");
}

#[test]
fn rg_says_when_it_passed_over_files_and_found_nothing() {
    let world = World::new();
    [(".ignore", "built"), ("built/a", "zebra")]
        .into_iter()
        .for_each(|(path, text)| world.write(&format!("ws/{path}"), text));
    exec(&world, "rg zebra").ends(1, &["-uu searches them too"]);
    assert_eq!(exec(&world, "rg -uu zebra").ok(), "built/a:zebra\n");
}

/// The comparison cannot hold this: its folders may lie inside a checkout, which only the real `rg` sees.
#[test]
fn rg_heeds_gitignore_only_in_a_repository() {
    let world = World::new();
    world.write("ws/.gitignore", "a");
    world.write("ws/a", "zebra");
    assert_eq!(exec(&world, "rg -l zebra").ok(), "a\n");
    world.write("ws/.git/config", "");
    exec(&world, "rg -l zebra").ends(1, &["[exit code 1]"]);
}

#[test]
fn what_is_not_built_in_fails_and_says_what_to_use() {
    let world = World::new();
    world.write("ws/a", "é\n");
    for (script, advice) in [
        ("tree", "use `find`"),
        ("hexdump a", "`hexdump -C`"),
        ("cat a | hexdump -C -s 1", "`tail -c`"),
        ("install -m u+x a b", "octal"),
        ("find . -perm 644", "unknown flag -perm"),
        ("yq . a", "use `jq`"),
        ("sort --parallel=2 a", "`sort --help` lists"),
        ("awk -v IGNORECASE=1 /É/ a", "lacks GNU's IGNORECASE"),
        ("echo 's(1)' | bc -l", "use awk"),
        ("sed 's/\\xe9/e/' a", "iconv"),
        ("iconv -t ASCII a", "-c drops"),
        ("TZ=Nowhere/Land date", "Asia/Tokyo"),
    ] {
        exec(&world, script).ends(1, &[advice]);
    }
}

#[test]
fn a_grant_is_not_advised_where_a_narrower_rule_admits_no_program() {
    let world =
        World::new().programs(&["git"]).defaults(json!({ "grants": { "plugins": { "shell": { "programs": [] } } } }));
    for (command, background) in [("git --version", false), ("./tool", false), ("git gc", true)] {
        let refused = world.exec_as(&[], json!({ "command": command, "background": background }));
        let text = refused.fails(&["No program may start here", "widen grants.plugins.shell of agent main"]).text;
        assert!(!text.contains("creel grant"), "{text}");
    }
}
