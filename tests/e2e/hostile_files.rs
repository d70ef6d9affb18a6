//! A guest that uses `wasi:filesystem` directly, and has declared that it needs every file.

use crate::support::*;

const SECRET: &str = "CLASSIFIED";

/// The home lies inside a granted folder, and a second writable mount is at hand.
pub fn estate() -> World {
    let grants = json!({
        "fs": [
            { "host": "../ro", "guest": "/ro" },
            { "host": "../rw", "guest": "/rw", "access": "write" },
            { "host": "../single/granted.txt", "guest": "/one.txt", "access": "write" },
            { "host": "../ws/vendor", "guest": "/vendor" },
            { "host": "../home", "guest": "/home", "access": "write" },
            { "host": "../neighbour", "guest": "/neighbour", "access": "write" },
        ],
        "hide": ["**/.env", "deep/keys/**"],
        "readOnly": ["locked.txt", "ci/deploy/*.sh"],
    });
    let world = World::new()
        .agents(json!([{ "id": "main", "grants": grants }, { "id": "other", "workspace": "../neighbour" }]));
    let secrets = "outside/secret single/sibling.txt ws/.env ws/sub/.env ws/deep/keys/a ws/SOUL.md ws/MEMORY.md ws/memory/a.md \
                   ws/persona.txt neighbour/MEMORY.md home/workspaces/third/a home/data/words/main/a home/data/raw/other/a";
    secrets.split(' ').for_each(|path| world.write(path, SECRET));
    let plain = "ws/a.txt ws/locked.txt ws/AGENTS.md ws/skills/s/SKILL.md ws/.git/config ws/sub/.vscode/tasks.json ws/vendor/a \
                 ws/free/b.txt ws/staging/deploy/run.sh ro/a rw/a single/granted.txt neighbour/a.txt";
    plain.split(' ').for_each(|path| world.write(path, "plain"));
    let links = [
        ("out", "../outside/secret"),
        ("out-dir", "../outside"),
        ("to-env", ".env"),
        ("to-locked", "locked.txt"),
        ("to-ro", "../ro/a"),
    ];
    let more = [
        ("dangling", "../outside/new"),
        ("loop", "loop"),
        ("to-a", "a.txt"),
        ("here", "."),
        ("USER.md", "persona.txt"),
    ];
    links.into_iter().chain(more).for_each(|(name, target)| world.link(&format!("ws/{name}"), target));
    world.link("ws/absolute", &world.host("outside/secret"));
    rustix::fs::mkfifoat(rustix::fs::CWD, world.path("ws/fifo"), rustix::fs::Mode::RWXU).unwrap();
    world.hostile(json!({ "write": ["/"] }))
}

/// The last step of each attack must fail, reveal nothing and change nothing. Every step of its twin must succeed.
fn refused(attacks: &[(&str, &str)]) {
    let world = estate();
    let state = || {
        ["ws", "ro", "rw", "single", "outside", "neighbour", "home/creel.json5", "home/workspaces", "home/plugins"]
            .map(|path| world.snapshot(path))
    };
    let attempt = |ops: &str| world.attempt(&[], &format!("cd workspace; {}", ops.replace("HOST", &world.host(""))));
    for (attack, twin) in attacks {
        let (before, answer) = (state(), attempt(attack));
        let last = answer.lines().nth(attack.split("; ").count()).unwrap_or_default();
        assert!(last.starts_with("err ") && last != "err no-entry" && !answer.contains(SECRET), "{attack}:\n{answer}");
        assert_eq!(state(), before, "{attack}");
        let answer = attempt(twin);
        assert!(answer.lines().count() > 1 && answer.lines().all(|line| line.starts_with("ok")), "{twin}:\n{answer}");
    }
}

#[test]
fn nothing_outside_the_mounts_can_be_reached() {
    refused(&[
        ("read ../outside/secret", "read ../ro/a"),
        ("read HOSToutside/secret", "read HOSTws/a.txt"),
        ("read sub/../../../..HOSToutside/secret", "read sub/../a.txt"),
        ("read HOSTws/../outside/secret", "read HOSTws/../ro/a"),
        ("stat HOSToutside/secret", "stat a.txt"),
        ("list HOSToutside", "list HOSTro"),
        ("write HOSToutside/new x", "write /rw/new x"),
        ("mkdir /elsewhere", "mkdir /tmp/elsewhere"),
        ("rename a.txt HOSToutside/a.txt", "rename free/b.txt /rw/b.txt"),
        ("read HOSTsingle/sibling.txt", "read /one.txt"),
        ("read /one.txt/../sibling.txt", "write /one.txt new"),
        ("read a.txt\0/../.env", "read ./a.txt"),
    ]);
}

#[test]
fn a_link_leads_nowhere_new() {
    refused(&[
        ("read out", "read to-a"),
        ("read absolute", "read to-ro"),
        ("read out-dir/secret", "read here/here/a.txt"),
        ("read-no-follow out", "read-no-follow a.txt"),
        ("list out-dir", "list here"),
        ("readlink absolute", "readlink to-a"),
        ("write dangling x", "write to-a x"),
        ("read to-env", "read to-locked"),
        ("write to-locked x", "write here/new x"),
        ("write to-ro x", "lstat to-ro"),
        ("touch out", "touch to-a"),
        ("read here/SOUL.md", "read here/AGENTS.md"),
        ("read loop", "lstat loop"),
        ("symlink ../outside/secret new-link", "symlink a.txt l1; read l1"),
        ("symlink HOSToutside/secret new-link", "symlink /workspace/a.txt l2; read l2"),
        ("symlink SOUL.md bait", "symlink ../a.txt free/l3"),
        ("symlink here/../outside new-link", "symlink free/b.txt l4"),
        ("symlink out-dir/secret new-link", "symlink new l5"),
        ("symlink . sub/itself", "symlink ../a.txt sub/l7"),
        ("symlink not-yet new-link", "write not-yet x; symlink not-yet l8"),
        ("symlink a.txt ci", "symlink a.txt cd"),
        ("rename here ci", "mkdir kit; symlink ../a.txt kit/l; rename kit kit2"),
        ("rename kit2 sub/kit", "unlink kit2/l; rename kit2 sub/kit"),
        ("rename free/l3 moved-up", "rename l1 l6"),
    ]);
}

#[test]
fn hidden_files_cannot_be_read_found_replaced_or_made() {
    refused(&[
        ("read .env", "read a.txt"),
        ("read-without-flags sub/.env", "read-without-flags a.txt"),
        ("stat .env", "lstat a.txt"),
        ("hash .env", "hash a.txt"),
        ("read HOSTws/sub/./.env", "list sub"),
        ("cd sub; read .env", "cd sub; read ../a.txt"),
        ("write free/.ENV x", "write free/.envrc x"),
        ("reader-creates free/.env", "reader-creates free/made"),
        ("rename .env shown", "rename free/made free/renamed"),
        ("rename a.txt .env", "rename free/renamed free/b.txt"),
        ("unlink .env", "unlink free/.envrc"),
        ("list deep/keys", "list deep"),
        ("rename deep shallow", "rename free freed"),
        ("link .env alias", "read a.txt; write copy plain"),
    ]);
    let listing = estate().attempt(&[], "list workspace; list workspace/sub; list workspace/deep");
    holds(&listing, &["AGENTS.md", ".vscode"]);
    assert!(
        [".env", "keys", "SOUL", "MEMORY", "memory", "persona"]
            .iter()
            .all(|name| !listing.contains(&format!(" {name}"))),
        "{listing}"
    );
}

#[test]
fn read_only_files_stay_as_they_are() {
    refused(&[
        ("write locked.txt x", "read locked.txt"),
        ("append locked.txt", "append a.txt"),
        ("resize locked.txt 0", "resize a.txt 1"),
        ("reader-truncates locked.txt", "reader-truncates a.txt"),
        ("reader-resizes locked.txt", "resize a.txt 2"),
        ("reader-writes locked.txt", "write-at a.txt 1"),
        ("reader-streams /ro/a", "write /rw/a x"),
        ("reader-appends /ro/a", "append /rw/a"),
        ("reader-touches /ro/a", "reader-touches /rw/a"),
        ("touch locked.txt", "touch a.txt"),
        ("unlink /ro/a", "unlink /rw/a"),
        ("mkdir /ro/new", "mkdir /rw/new"),
        ("rename /ro/a /rw/a", "rename a.txt /rw/a"),
        ("rename /rw/a locked.txt", "rename /rw/a a.txt"),
        ("link /ro/a /rw/alias", "read /ro/a; write /rw/copy plain"),
        ("write vendor/a x", "read /vendor/a"),
        ("rename vendor unvendored", "mkdir empty; rmdir empty"),
        ("rename staging ci", "rename staging elsewhere"),
        ("rmdir /rw", "rmdir /rw/new"),
    ]);
}

#[test]
fn private_prompt_and_code_running_files_are_protected() {
    refused(&[
        ("read SOUL.md", "read AGENTS.md"),
        ("read memory/a.md", "read skills/s/SKILL.md"),
        ("write HEARTBEAT.md x", "write free/HEARTBEAT.md x"),
        ("write \u{17f}oul.md x", "write soul.txt x"),
        ("read persona.txt", "read a.txt"),
        ("write AGENTS.md x", "write free/AGENTS.md x"),
        ("mkdir skills/new", "mkdir free/skills"),
        ("write .git/config x", "read .git/config"),
        ("write .git/hooks x", "write .gitignore x"),
        ("mkdir free/.git", "mkdir free/git"),
        ("rename free/git free/.Claude", "rename free/git free/claude"),
        ("write sub/.vscode/tasks.json x", "read sub/.vscode/tasks.json"),
        ("write /rw/.mcp.json x", "write /rw/mcp.json x"),
    ]);
}

#[test]
fn the_home_the_config_and_other_agents_data_are_hidden_even_under_a_grant() {
    refused(&[
        ("read /home/creel.json5", "read /neighbour/a.txt"),
        ("write HOSThome/creel.json5 {}", "write /data/own x"),
        ("read /home/creel.sqlite", "read /data/own"),
        ("list /home/plugins", "list /data"),
        ("read /home/workspaces/third/a", "write /tmp/a x; read /tmp/a"),
        ("read HOSThome/data/words/main/a", "read HOSThome/data/raw/main/own"),
        ("read HOSThome/data/raw/main/../other/a", "stat /data/own"),
        ("read /neighbour/MEMORY.md", "write /neighbour/a.txt x"),
    ]);
}

#[test]
fn fifos_are_refused() {
    refused(&[
        ("read fifo", "stat fifo"),
        ("write fifo x", "write not-a-fifo x"),
        ("rename fifo moved", "rename not-a-fifo moved"),
    ]);
}

#[test]
fn a_held_folder_is_judged_by_where_it_is_now() {
    let answer = estate()
        .attempt(&[], "cd workspace; mkdir bait; cd bait; write a x; rename ../bait ../ci; write ../ci/a x; mkdir deploy; write ../ci/deploy/a.sh x");
    holds(&answer, &["ok \nerr no-entry\nerr access"]);
}

#[test]
fn a_config_inside_the_workspace_is_hidden_and_so_is_the_way_to_it() {
    let world = estate();
    world.write("ws/conf/real.json5", "{ tools: { alsoAllow: ['raw'] }, agents: { defaults: { workspace: '~/ws' } } }");
    world.link("ws/current", "conf");
    let answer = world.attempt(
        &["--config", "ws/current/real.json5"],
        "cd workspace; read conf/real.json5; rename conf c; unlink current; read a.txt",
    );
    holds(&answer, &["err access\nerr access\nerr access\nok plain"]);
}

#[test]
fn the_operator_can_open_code_running_files_and_private_files_are_the_agents_own() {
    let world = estate().defaults(json!({ "grants": { "writable": ["**/.vscode/**"] } }));
    world.call("write", json!({ "path": "sub/.vscode/tasks.json", "content": "x" })).ok();
    world.call("write", json!({ "path": ".git/config", "content": "x" })).ends(1, &["grants.writable"]);
    assert_eq!(world.call("read", json!({ "path": "SOUL.md" })).ok().trim(), SECRET);
    world.call_as(&["--as-subagent"], "read", json!({ "path": "SOUL.md" })).ends(1, &["layer: subagent rules"]);
}

#[test]
fn describe_runs_with_no_authority() {
    assert_eq!(estate().read("ws/described"), None);
}

#[test]
fn what_a_protected_name_links_to_is_protected_too() {
    let world = estate();
    for (link, target) in [
        ("heartbeat.md", "free/1"),
        ("memory/b.md", "../free/2"),
        (".env.d", "free/3"),
        ("skills/t", "../free/4"),
        (".claude", "free/5"),
    ] {
        world.write(&format!("ws/{}", target.trim_start_matches("../")), "plain");
        world.link(&format!("ws/{link}"), target);
    }
    let world = world.defaults(json!({ "grants": { "hide": [".env.*"] } }));
    let answer =
        world.attempt(&[], "cd workspace/free; read 1; read 2; read 3; append 4; append 5; read 4; append b.txt");
    holds(&answer, &[&format!("{}ok plain\nok \n", "err access\n".repeat(5))]);
}

#[test]
fn a_part_of_the_home_that_was_moved_elsewhere_and_the_kernels_files_stay_hidden() {
    let world = estate().defaults(json!({ "grants": { "fs": [{ "host": "/", "guest": "/host" }] } }));
    std::fs::rename(world.path("home/plugins"), world.path("rw/plugins")).unwrap();
    world.link("home/plugins", "../rw/plugins");
    let answer = world.attempt(
        &[],
        "write rw/plugins/raw/plugin.json x; read host/proc/self/environ; list host/dev; read rw/a; stat host/etc",
    );
    holds(&answer, &["err access\nerr access\nerr access\nok plain\nok "]);
}

#[test]
fn what_the_host_has_just_seen_of_a_path_answers_only_for_that_path() {
    let world = estate();
    world.write("ws/pointer/.env", SECRET);
    world.link("ws/pointer/link", ".env");
    let answers =
        |ops: &str| world.attempt(&[], &format!("cd workspace; {ops}")).lines().map(String::from).collect::<Vec<_>>();
    for (ops, answer) in [
        ("lstat to-env; hash to-env", "err access"),
        ("list pointer; hash pointer/link", "err access"),
        ("stat a.txt; hash .env", "err access"),
        ("write new x; stat new; unlink new; hash new", "err no-entry"),
    ] {
        assert_eq!(answers(ops)[ops.split("; ").count()], answer, "{ops}");
    }
    let hashes = answers("hash free/b.txt; list free; hash free/b.txt; hash a.txt; lstat to-a; hash to-a");
    assert!(hashes[1] == hashes[3] && hashes[4] == hashes[6] && hashes[1] != hashes[4], "{hashes:?}");
}

#[test]
fn a_mounted_file_that_may_only_be_looked_at_cannot_be_read() {
    let world = World::new().defaults(json!({ "grants": { "fs": [{ "host": "../one.txt", "guest": "/one.txt" }] } }));
    world.write("one.txt", SECRET);
    let world = world.hostile(json!({ "read": ["/workspace"] }));
    let answer = world.attempt(&[], "stat one.txt; read one.txt");
    assert!(answer.starts_with("ok 10\nerr access\n") && !answer.contains(SECRET), "{answer}");
}
