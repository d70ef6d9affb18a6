//! Symbolic and hard links work as builds need them, and widen nothing.

use super::files::{names, python, world};
use crate::support::*;

#[test]
fn links_work_as_package_managers_make_them() {
    let world = world();
    let script = "set -e
        mkdir -p lib/tool bin && echo tool > lib/tool/main
        ln -s ../lib/tool/main bin/tool && cat bin/tool && readlink bin/tool
        ln -s lib lib64 && cat lib64/tool/main
        ln -s /usr/bin/env bin/env && bin/env echo system
        echo other > lib/other && ln -sf ../lib/other bin/tool && cat bin/tool
        chmod 755 lib/other && ln lib/other hard && rm lib/other && stat -c %a hard && cat hard
        rm bin/tool lib64";
    assert_eq!(world.exec(script).ok(), "tool\n../lib/tool/main\ntool\nsystem\nother\n755\nother\n");
    assert_eq!(names(&world, "ws"), ["bin", "bin/env", "hard", "lib", "lib/tool", "lib/tool/main"]);
}

#[test]
fn no_change_reaches_a_files_other_hard_links() {
    use std::os::unix::fs::MetadataExt;

    let world = World::new().programs(&["*"]);
    world.write("outside", "as it was\n");
    let state = || world.path("outside").metadata().map(|found| (found.mode(), found.modified().unwrap())).unwrap();
    let (before, mut session) = (state(), world.session(&[]));
    for (number, (change, printed)) in [
        ("echo new > NAME; cat NAME", "new\n"),
        ("echo new >> NAME; cat NAME", "as it was\nnew\n"),
        ("python3 -ISc 'import os; os.truncate(\"NAME\", 2)'; cat NAME", "as"),
        ("chmod 700 NAME; stat -c %a NAME", "700\n"),
        ("touch -cd @5 NAME; stat -c %Y NAME", "5\n"),
    ]
    .into_iter()
    .enumerate()
    {
        std::fs::hard_link(world.path("outside"), world.path(&format!("ws/{number}"))).unwrap();
        let script = format!("set -e; cat NAME > /dev/null; {change}").replace("NAME", &number.to_string());
        assert_eq!(session.exec(&script).ok(), printed);
        assert_eq!((world.read("outside").unwrap(), state()), ("as it was\n".into(), before), "{change}");
    }
}

#[test]
fn a_tree_with_a_symbolic_link_is_copied_by_hard_links() {
    let script = "mkdir a; echo text > a/file; ln -s file a/link; cp -al a b && readlink b/link && cat b/link";
    assert_eq!(world().exec(script).ok(), "file\ntext\n");
}

#[test]
fn a_link_in_home_may_lead_anywhere_and_gives_nothing_more() {
    let world = world().defaults(json!({ "grants": { "hide": [".env"] } }));
    for (file, text) in [("ws/package/main", "linked\n"), ("ws/.env", "marker"), ("outside", "marker")] {
        world.write(file, text);
    }
    let mut session = world.session(&[]);
    let links = format!("cd; ln -s /workspace/package /workspace/.env {} /dev/null .", world.host("outside"));
    assert_eq!(session.exec(&format!("{links} && cat package/main null")).ok(), "linked\n");
    session.exec("cat ~/.env").fails(&["it is hidden"]);
    session.exec("cat ~/outside").fails(&["No such file"]);
    for script in ["mv ~/outside .", "mkdir ~/folder; cp -P ~/outside ~/folder; mv ~/folder ."] {
        session.exec(script).fails(&["in its own mount"]);
    }
    let targets = "cd; ln -s ~/a one; ln -s ../../output two; readlink one two";
    assert_eq!(session.exec(targets).ok(), "/run/creel/home/a\n../../output\n");
}

#[test]
fn no_link_in_a_grant_leads_through_one_in_home() {
    let world = world();
    let grants = json!({ "grants": { "fs": [{ "host": world.host(""), "guest": "/all", "access": "write" }] } });
    let world = world.defaults(grants);
    let mut session = world.session(&[]);
    session.exec("ln -s /usr/bin/true ~/hop").ok();
    let hop = world.snapshot("home/scratch").into_keys().find(|path| path.ends_with("hop")).unwrap();
    let from_the_top = hop.strip_prefix(world.path("")).unwrap().display();
    session.exec(&format!("ln -s {from_the_top} /all/planted")).fails(&["inside its own mount"]);
}

/// Has a program open `file` by the redirection `how`, runs `outside`, and then has it run `then`.
fn while_file_is_open(world: &World, how: &str, outside: impl Fn(), then: &str) -> super::Outcome {
    let mut session = world.session(&[]);
    let script = format!("exec 6{how} file; touch up; until test -e go; do sleep 0.02; done; {then}");
    session.begin("exec", json!({ "command": script }));
    eventually(|| world.path("ws/up").exists());
    outside();
    world.write("ws/go", "");
    let outcome = session.outcome();
    session.end();
    outcome
}

#[test]
fn a_write_does_not_reach_a_hard_link_that_was_made_after_the_file_was_opened() {
    let world = world();
    let link = || std::fs::hard_link(world.path("ws/file"), world.path("snapshot")).unwrap();
    while_file_is_open(&world, ">", link, "echo later >&6").fails(&["has been given another hard link"]);
    assert_eq!(world.read("snapshot").unwrap(), "");
}

#[test]
fn removing_an_open_files_old_name_does_not_free_it_from_the_rules_of_its_new_one() {
    for (is_linked, then) in [(false, ": > file; rm file"), (false, ": > next; mv next file"), (true, "rm file")] {
        let world = world().defaults(json!({ "grants": { "hide": [".env"] } }));
        let [file, hidden] = ["ws/file", "ws/.env"].map(|name| world.path(name));
        let hide =
            || if is_linked { std::fs::hard_link(&file, &hidden) } else { std::fs::rename(&file, &hidden) }.unwrap();
        while_file_is_open(&world, ">", hide, &format!("{then}; echo later >&6")).fails(&["it has been moved"]);
        assert_eq!(world.read("ws/.env").unwrap(), "", "{then}");
    }
}

#[test]
fn a_listed_program_starts_through_a_link_in_home_which_lends_no_name_to_another() {
    let world = World::new().programs(&["ln", "true", "/run/creel/home/listed"]);
    let mut session = world.session(&[]);
    let links = "mkdir -p /tmp/d/e/f /tmp/d/usr/bin; cd /tmp; /usr/bin/ln -s /usr/bin/id d/usr/bin/true; /usr/bin/ln -s d/e/f a
        /usr/bin/ln -s /tmp/a/../../usr/bin/true /run/creel/home/true; /usr/bin/ln -s /tmp/d/usr/bin/true /run/creel/home/listed";
    session.exec(links).ok();
    session.exec("/run/creel/home/true").fails(&["not a granted program"]);
    session
        .exec("/usr/bin/ln -s /usr/bin/id /run/creel/tmp/listed; /run/creel/tmp/listed")
        .fails(&["not a granted program"]);
    let outcome = session.exec("/run/creel/home/listed -un");
    assert_eq!(outcome.text.trim(), "agent");
    session.exec("/usr/bin/ln -sf /usr/bin/true /run/creel/home/true; /run/creel/home/true").ok();
}

#[test]
fn a_name_that_the_path_finds_behind_a_link_in_home_allows_no_other_file() {
    let grants = json!({ "programs": ["/usr/bin/ln", "tool"], "env": { "PATH": "/run/creel/home:/usr/bin" } });
    let links = "/usr/bin/ln -s /tmp/none /run/creel/home/tool; /usr/bin/ln -s /usr/bin/id /run/creel/tmp/tool";
    World::new()
        .defaults(json!({ "grants": grants }))
        .exec(&format!("{links}; /run/creel/tmp/tool"))
        .fails(&["not a granted program"]);
}

#[test]
fn an_open_file_that_has_lost_its_name_shows_nothing_that_is_written_under_another() {
    let world = with_a_hard_linked_file();
    let fill_in = || {
        std::fs::remove_file(world.path("ws/file")).unwrap();
        world.write("outside", "marker");
    };
    assert!(!while_file_is_open(&world, "<", fill_in, "cat <&6").fails(&["it has been moved"]).text.contains("marker"));
}

#[test]
fn a_write_to_a_file_that_the_owner_has_renamed_is_recorded_and_undone_under_the_new_name() {
    let world = world();
    world.write("ws/file", "original\n");
    let rename = || std::fs::rename(world.path("ws/file"), world.path("ws/renamed")).unwrap();
    while_file_is_open(&world, "<>", rename, "echo XX >&6").ok();
    holds(&super::life::audit(&world)[0]["written"].to_string(), &["ws/renamed"]);
    world.creel(&["undo"]).ok();
    assert_eq!(world.read("ws/renamed").unwrap(), "original\n");
}

fn with_a_hard_linked_file() -> World {
    let world = world();
    world.write("outside", "old\n");
    std::fs::hard_link(world.path("outside"), world.path("ws/file")).unwrap();
    world
}

#[test]
fn an_open_file_with_other_hard_links_stays_readable_whatever_happens_to_its_name() {
    for (change, read) in
        [("rm file", "old\n"), ("echo new > next; mv next file", "old\n"), ("echo new >> file", "old\nnew\n")]
    {
        assert_eq!(with_a_hard_linked_file().exec(&format!("exec 4< file; {change}; cat <&4")).ok(), read, "{change}");
    }
}

/// For each kind of lock, prints what another process meets after the file's first change, and once the lock is given up.
const LOCKS_ACROSS_A_COPY: &str = r#"
import fcntl, subprocess, sys
def is_free(lock):
    code = f"import fcntl; fcntl.{lock}(open('file', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    return subprocess.run([sys.executable, '-IS', '-c', code], stderr=subprocess.DEVNULL).returncode == 0
held = open('file')
fcntl.flock(held, fcntl.LOCK_EX); fcntl.lockf(held, fcntl.LOCK_SH, 2, 1)
print(is_free('flock'), is_free('lockf'))
fcntl.flock(held, fcntl.LOCK_UN); fcntl.lockf(held, fcntl.LOCK_UN)
print(is_free('flock'), is_free('lockf'))"#;

#[test]
fn a_lock_holds_when_its_file_is_split_from_its_other_names_or_copied_into_a_draft() {
    let script = json!({ "command": python(LOCKS_ACROSS_A_COPY) });
    for flags in [&[][..], &["--draft"]] {
        assert_eq!(with_a_hard_linked_file().exec_as(flags, script.clone()).ok(), "False False\nTrue True\n");
    }
}

#[test]
fn check_warns_of_a_hidden_file_that_has_a_second_name() {
    let world = world().defaults(json!({ "grants": { "hide": ["**/.env"] } }));
    for file in ["ws/.env", "ws/settings", "ws/app/main", "ws/plain"] {
        world.write(file, "");
    }
    for (file, name) in [("ws/.env", "ws/app/copy"), ("ws/plain", "ws/same")] {
        std::fs::hard_link(world.path(file), world.path(name)).unwrap();
    }
    std::os::unix::fs::symlink("../settings", world.path("ws/app/.env")).unwrap();
    let heard = super::granting::warnings(&world);
    holds(&heard, &["/workspace/.env is hidden, but can be read as /workspace/app/copy", "as /workspace/settings"]);
    let hidden = json!({ "grants": { "hide": ["**/.env", "/workspace/app/copy", "/workspace/settings"] } });
    assert_eq!(super::granting::warnings(&world.defaults(hidden)), "");
}

#[test]
fn explain_and_check_say_where_an_owners_link_leads_a_program_and_its_text_is_unchanged() {
    let world = world().defaults(json!({ "grants": { "readOnly": ["kept"] } }));
    world.write("ws/file", "");
    world.write("ws/kept/other", "");
    let links = [
        ("data", "../data"),
        ("back", "../ws/file"),
        ("kept/up", "../file"),
        ("env", "/usr/bin/env"),
        ("null", "/dev/null"),
        ("scratch", "/tmp/nothing"),
    ];
    for (link, target) in links {
        world.link(&format!("ws/{link}"), target);
        assert_eq!(world.exec(&format!("readlink {link}")).ok().trim_end(), target);
    }
    for (verb, path, code) in [
        ("write", "data/new", 0),
        ("read", "back", 1),
        ("write", "kept/up", 0),
        ("read", "env", 0),
        ("write", "null", 0),
    ] {
        let script = if verb == "read" { format!("cat {path} > /dev/null") } else { format!("echo >> {path}") };
        assert_eq!(world.exec(&script).is_error, code == 1, "{script}");
        world.creel(&["explain", "--tool", "exec", verb, path]).ends(code, &[]);
    }
    world.creel(&["explain", "write", "data/new"]).ends(0, &["the path leads to /data/new"]);
    holds(
        &super::granting::warnings(&world),
        &[
            "the link /workspace/data leads a program to the sandbox's own /data",
            "own /tmp/nothing, not to the machine's",
        ],
    );
}

#[test]
fn an_open_file_does_not_show_its_size_once_it_is_hidden() {
    let world = world().defaults(json!({ "grants": { "hide": [".env"] } }));
    let hide = || std::fs::rename(world.path("ws/file"), world.path("ws/.env")).unwrap();
    while_file_is_open(&world, "<>", hide, "stat --cached=never -c %s - <&6").fails(&["it has been moved"]);
}

#[test]
fn a_link_that_climbs_out_of_another_means_the_same_file_to_a_tool_and_a_program() {
    let world = world();
    world.write("ws/real/sub/any", "");
    world.write("ws/real/conf", "meant");
    world.write("ws/conf", "other");
    world.link("ws/current", "real/sub");
    world.link("ws/link", "current/../conf");
    holds(&world.call("read", json!({ "path": "link" })).ok(), &[&world.exec("cat link").ok(), "meant"]);
    world.call("write", json!({ "path": "link", "content": "new" })).ok();
    assert_eq!(["ws/real/conf", "ws/conf"].map(|path| world.read(path).unwrap()), ["new", "other"]);
    let world = world.defaults(json!({ "grants": { "readOnly": ["real"] } }));
    world.creel(&["explain", "write", "link"]).ends(1, &[]);
}

#[test]
fn a_write_to_an_open_file_that_undo_has_replaced_is_said_to_be_lost() {
    let world = world();
    world.write("ws/file", "original\n");
    world.exec("echo changed > file").ok();
    let undo = || drop(world.creel(&["undo", "--requests", "2"]).ok());
    holds(&while_file_is_open(&world, ">>", undo, "echo later >&6").text, &["/workspace/file was replaced", "is lost"]);
    assert_eq!(world.read("ws/file").unwrap(), "original\n");
}

#[test]
fn a_link_may_lead_to_a_file_of_the_system_but_not_to_a_folder_or_another_device() {
    let world = world();
    world.exec("ln -s /dev/null log; echo > log; ln -s /usr/lib/os-release release; grep -q ID= release").ok();
    world.write("granted/plain", "");
    let granted = world.host("granted");
    let world = world.defaults(json!({ "grants": { "fs": [{ "host": granted }] } }));
    for target in ["/usr/lib", "/dev/zero", "/etc/passwd", &format!("{granted}/plain")] {
        world.exec(&format!("ln -s {target} other")).fails(&["in its own mount"]);
    }
}

#[test]
fn a_hard_link_that_misses_later_writes_is_named() {
    let world = world();
    assert!(!world.exec("exec 3> a; echo 1 >&3; ln a whole").text.contains("lacks"));
    holds(
        &world.exec("exec 3> b; ln b early; echo 1 >&3").text,
        &["/workspace/early lacks what was written to /workspace/b"],
    );
}

#[test]
fn check_looks_into_hidden_folders_and_at_links_that_patterns_go_through() {
    let world = world().defaults(json!({ "grants": { "hide": ["secrets", "conf/key", "real/other"] } }));
    world.write("ws/secrets/key", "");
    std::fs::hard_link(world.path("ws/secrets/key"), world.path("ws/copy")).unwrap();
    world.write("ws/real/key", "");
    world.link("ws/conf", "real");
    let expected =
        ["secrets/key is hidden, but can be read as /workspace/copy", "goes through the link /workspace/conf"];
    holds(&super::granting::warnings(&world), &expected);
    let world = world.defaults(json!({ "grants": { "hide": ["real/key"] } }));
    assert_eq!(super::granting::warnings(&world), "");
}
