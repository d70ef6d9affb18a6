//! What an operator or a parent does with the grant: `grant`, `revoke`, `explain`, `check`, spawns and plugins.

use crate::support::*;

/// Runs creel where there is no `/dev/fuse`, as in a container.
pub(super) fn without_fuse(world: &World, arguments: &[&str]) -> Ran {
    let mut command = world.command("/usr/bin/bwrap");
    command.args(["--dev-bind", "/", "/", "--dev", "/dev", env!("CARGO_BIN_EXE_creel")]);
    Running::of(command.args(arguments)).finish()
}

/// Runs a script outside the sandbox, in the workspace.
fn prepare(world: &World, script: &str) {
    let mut command = world.command("/bin/sh");
    Running::of(command.current_dir(world.path("ws")).env("PATH", "/usr/bin:/bin").args(["-ec", script])).finish().ok();
}

/// Those of `creel check`, but for the one about a cgroup, which depends on the machine.
pub(super) fn warnings(world: &World) -> String {
    let printed = world.creel(&["check"]).ends(0, &["is valid"]).err;
    printed.split_inclusive('\n').filter(|line| !line.contains(" here, because ")).collect()
}

#[test]
fn a_program_runs_from_its_grant_to_its_revoke_and_explain_agrees() {
    let world = World::new();
    world.write("home/creel.json5", "// mine\n{ agents: { defaults: { workspace: '../ws' } } }");
    let is_refused = || {
        world.creel(&["explain", "program", "git"]).ends(1, &["creel grant --agent main program git"]);
        assert!(world.exec("git --version").is_error);
    };
    is_refused();
    assert_eq!(world.creel(&["grant", "program", "git"]).ends(0, &["Granted to agent main"]).err, "");
    world.creel(&["grant", "program", "git"]).ends(0, &["Already granted"]);
    world.creel(&["explain", "program", "git"]).ends(0, &["allowed for exec"]);
    world.creel(&["explain", "program", "curl"]).ends(1, &["may start are: git"]);
    world.creel(&["explain", "--tool", "read", "program", "git"]).ends(2, &["starts no programs"]);
    world.creel(&["explain"]).ends(0, &["Programs: git", "512 processes", "  programs: git"]);
    holds(&world.exec("git --version").ok(), &["git version"]);
    assert_eq!(world.creel(&["revoke", "program", "git"]).ends(0, &["Revoked"]).err, "");
    is_refused();
    assert!(world.read("home/creel.json5").unwrap().starts_with("// mine\n"));
    world.creel(&["grant", "program", "git status"]).ends(2, &["give its name alone"]);
}

#[test]
fn a_revoke_names_the_entry_that_still_grants_the_program() {
    for (defaults, own, code, words) in [
        (json!(["git"]), json!(["git"]), 0, "\"git\" in agents.defaults.grants.programs"),
        (json!([]), json!(["git", "*"]), 0, "\"*\" in grants.programs"),
        (json!([]), json!(["git", "bash"]), 0, "\"bash\" in grants.programs"),
        (json!([]), json!(["git", "/usr/bin/git"]), 0, "still"),
        (json!(["*"]), json!([]), 2, "\"*\" in grants.programs"),
    ] {
        let world = World::new()
            .defaults(json!({ "grants": { "programs": defaults, "env": { "PATH": "/usr/bin" } } }))
            .agents(json!([{ "id": "main", "grants": { "programs": own } }]));
        world.creel(&["revoke", "program", "git"]).ends(code, &[words]);
    }
}

#[test]
fn grant_and_check_say_why_a_granted_program_would_not_start() {
    let world = World::new().agents(json!([{ "id": "main" }, { "id": "reader", "permissions": ["read"] }]));
    assert_eq!(without_fuse(&world, &["check"]).ends(0, &[]).err, "");
    for name in ["git", "*"] {
        without_fuse(&world, &["grant", "program", name]).ends(0, &["warning", "/dev/fuse"]);
    }
    without_fuse(&world, &["check"]).ends(0, &["warning", "/dev/fuse"]);
    without_fuse(&world, &["explain", "program", "git"]).ends(1, &["/dev/fuse"]);
    assert_eq!(warnings(&world), "");
    world.creel(&["grant", "program", "nosuch"]).ends(0, &["warning", "PATH"]);
    world.creel(&["grant", "--agent", "reader", "program", "git"]).ends(0, &["warning", "tool exec"]);
    holds(&warnings(&world), &["agent main: the granted program nosuch", "agent reader: its programs", "tool exec"]);
}

#[test]
fn an_unknown_tool_is_neither_granted_nor_revoked() {
    let world = World::new();
    let config = world.read("home/creel.json5");
    for command in ["grant", "revoke"] {
        world.creel(&[command, "tool", "web_fech"]).ends(2, &["the nearest name is `web_fetch`"]);
    }
    assert_eq!(world.read("home/creel.json5"), config);
    for known in ["group:web", "web_*", "bash", "process"] {
        world.creel(&["grant", "tool", known]).ok();
    }
}

#[test]
fn explain_gives_a_programs_verdict_inside_a_repository_and_changes_nothing() {
    let world = World::new();
    prepare(&world, "git init -q");
    world.creel(&["explain", "write", ".git/index"]).ends(1, &["read-only"]);
    let world = world.programs(&["git"]);
    let before = [world.snapshot("ws"), world.snapshot("home/scratch")];
    for tool in [&[][..], &["--tool", "exec"]] {
        let explain = |path| world.creel(&[&["explain"], tool, &["write", path]].concat());
        explain(".git/index").ends(0, &["allowed for exec", "native program"]);
        explain(".git/config").ends(0, &["allowed for exec", "content"]);
        explain(".git/hooks/x").ends(1, &["refused"]);
        explain("/run/creel/home/.cache").ends(0, &["allowed for exec"]);
        explain("/usr/bin/git").ends(1, &["refused"]);
    }
    world.creel(&["explain", "read", "/usr/bin/git"]).ends(0, &["allowed for exec", "native program"]);
    world.creel(&["explain", "--tool", "write", "write", ".git/index"]).ends(1, &["read-only"]);
    world.creel(&["explain", "program", "git"]).ok();
    assert_eq!(warnings(&world), "");
    assert!(before == [world.snapshot("ws"), world.snapshot("home/scratch")]);
}

#[test]
fn a_secret_in_grants_env_is_masked_and_warned_of() {
    let env = json!({ "ODD": "${BLUE}", "PLACE": "${HOME}/tools" });
    let mut world = World::new().programs(&["bash"]).defaults(json!({ "grants": { "env": env } }));
    world.env.push(("BLUE", "blue-marker".into()));
    assert_eq!(world.exec("echo $ODD ${#ODD} $PLACE").ok(), format!("[secret] 11 {}\n", world.host("tools")));
    let warnings = warnings(&world);
    holds(&warnings, &["agents.defaults.grants.env.ODD", "`secrets`"]);
    assert!(!warnings.contains("PLACE") && !warnings.contains("marker"), "{warnings}");
}

#[test]
fn check_warns_of_tracked_hidden_files_and_runs_nothing_of_the_repository() {
    let world = World::new().defaults(json!({ "grants": { "hide": [".env"] } }));
    prepare(
        &world,
        "mkdir -p code/app; touch MEMORY.md open .env code/app/.env; git init -q; git add MEMORY.md open
         cd code/app; git init -q; git add .env; git update-index --split-index
         git config core.fsmonitor 'touch ran'",
    );
    assert_eq!(warnings(&world), "");
    let world = world.programs(&["git"]);
    let before = world.snapshot("ws");
    let heard = warnings(&world);
    holds(
        &heard,
        &["ws, and a program can read them from its history: MEMORY.md. ", "code/app, and", "history: .env. "],
    );
    assert!(world.snapshot("ws") == before);
    world.write("ws/.git/index", "DIRC and nonsense");
    holds(&warnings(&world), &["cannot tell whether git tracks"]);
    assert_eq!(warnings(&world.defaults(json!({ "grants": { "hide": [".env", ".git"] } }))), "");
}

#[test]
fn check_warns_until_what_a_repositorys_config_runs_is_read_only() {
    let world = World::new().programs(&["git"]);
    prepare(
        &world,
        "git init -q; touch clean.sh; git config core.hooksPath .husky; git config include.path ../shared.gitconfig
         git config alias.clean-up '!sh clean.sh'; git config core.pager /usr/bin/less
         git config core.sshCommand $PWD/watch; git config core.fsmonitor tools/monitor",
    );
    // The hooks, the monitor and the included config are read-only as it is.
    let files = ["/workspace/clean.sh", "/workspace/watch"];
    let heard = warnings(&world);
    holds(&heard, &files);
    assert_eq!(heard.matches("grants.readOnly").count(), 2, "{heard}");
    assert_eq!(warnings(&world.defaults(json!({ "grants": { "readOnly": files } }))), "");
}

#[test]
fn check_warns_of_a_hook_that_is_a_link_to_a_writable_file() {
    let world = World::new().programs(&["git"]).defaults(json!({ "grants": { "writable": ["check"] } }));
    prepare(&world, "git init -q inner; cd inner; touch ../check; ln -s ../../../check .git/hooks/pre-commit");
    holds(&warnings(&world), &["hooks/pre-commit is /workspace/check", "grants.readOnly"]);
}

#[test]
fn check_warns_of_hooks_that_run_what_a_writable_work_tree_says() {
    let world = World::new().programs(&["git"]);
    prepare(&world, "git init -q; echo '# File generated by pre-commit' > .git/hooks/commit-msg");
    holds(&warnings(&world), &["the hooks of pre-commit in", "core.hooksPath=/dev/null"]);
    assert_eq!(warnings(&world.defaults(json!({ "grants": { "readOnly": ["**"] } }))), "");
}

#[test]
fn check_warns_of_the_hooks_and_drivers_that_run_in_a_writable_work_tree() {
    let world = World::new().programs(&["git"]);
    prepare(&world, "git init -q; git lfs install --local");
    assert_eq!(warnings(&world), "");
    prepare(
        &world,
        "echo ./lint > .git/hooks/pre-commit; git config filter.tidy.clean 'npx tidy'; git config filter.unused.clean a
         echo '*.js filter=tidy' > .gitattributes",
    );
    holds(&warnings(&world), &["your git runs filter=tidy, the hook pre-commit in"]);
    assert_eq!(warnings(&world.defaults(json!({ "grants": { "readOnly": ["**"] } }))), "");
}

#[test]
fn check_says_where_programs_have_no_cgroup() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("Skipped: only root can mount.");
    }
    let world = World::new().programs(&["git"]);
    world.start_with_tmpfs_at("/sys/fs/cgroup", "check").finish().ends(0, &["counted only roughly", "creel service"]);
}

#[test]
fn a_spawn_narrows_the_programs_and_never_adds_one() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["git", "python3"]);
    let calls =
        ["git --version", "python3 --version", "node --version"].map(|line| json!(["exec", { "command": line }]));
    let spawn = |programs: Value| {
        let grants = json!({ "programs": programs });
        world.order(json!([["sessions_spawn", { "task": json!(calls).to_string(), "label": "c", "grants": grants }]]))
    };
    let heard = spawn(json!(["git", "node"]));
    holds(
        &heard,
        &["git version", "refused: start python3 [layer: spawn \"c\"]", "refused: start node [layer: agent main]"],
    );
    assert!(!spawn(json!([])).contains("git version"));
    holds(&spawn(json!(["git status"])), &["give its name alone"]);
    holds(&spawn(json!(vec!["git"; 257])), &["at most 256 entries"]);
}

#[test]
fn a_plugins_programs_are_shown_need_consent_and_leave_no_home_for_its_successor() {
    let world = World::new();
    let install = |programs: Value| {
        world.write("plugin.wasm", raw_guest(json!({ "needs": { "programs": programs } })));
        world.creel(&["plugin", "install", "plugin.wasm"])
    };
    install(json!(["git", "make"])).ends(1, &["start the native program \"git\"", "not installed"]);
    world.creel(&["plugin", "install", "plugin.wasm", "--yes"]).ok();
    world.creel(&["plugin", "list"]).ends(0, &["PROGRAMS", "git, make"]);
    world.creel(&["plugin", "inspect", "raw"]).ends(0, &["native program \"make\""]);
    install(json!(["git"])).ends(0, &["nothing new"]);
    install(json!(["git", "curl"])).ends(1, &["MORE than that one", "not installed"]);
    install(json!(["*"])).ends(1, &["start any native program", "not installed"]);

    let homes = ["raw", "shell"].map(|plugin| format!("home/scratch/session/programs/chain/homes/{plugin}/.profile"));
    homes.iter().for_each(|file| world.write(file, "planted"));
    world.creel(&["plugin", "remove", "raw"]).ok();
    assert_eq!(homes.map(|file| world.read(&file).is_some()), [false, true]);
}

#[test]
fn explain_says_when_an_allowed_call_would_wait_for_an_owner() {
    let world = World::new().programs(&["git"]);
    let condition = |world: &World| world.creel(&["explain", "--json", "program", "git"]).json()["condition"].clone();
    assert_eq!(condition(&world), Value::Null);
    let world = world.config(json!({ "tools": { "ask": ["write"] } }));
    holds(condition(&world).as_str().unwrap(), &["wait for an owner"]);
    world.creel(&["explain", "write", "a"]).ends(0, &["allowed for write", "wait for an owner"]);
    assert!(!world.creel(&["explain", "read", "a"]).ok().contains("owner"));
}

#[test]
fn a_path_outside_the_mounts_gets_only_advice_that_works() {
    let in_creels_own = World::new().programs(&["*"]).exec("touch /run/creel/new").fails(&["outside the mounts"]);
    assert!(!in_creels_own.text.contains("creel grant"), "{}", in_creels_own.text);
    let world = World::new().programs(&["*"]);
    let at_the_top = world.exec("touch /new").fails(&["creel grant --agent main write /new"]);
    assert!(!at_the_top.text.contains("read /new"), "{}", at_the_top.text);
    world.exec("touch /srv/site/new").fails(&["grant `write` in place of `read`"]);
    let in_creels_home = world.creel(&["explain", "read", &world.host("home/creel.json5")]).ends(1, &["is hidden"]);
    assert!(!in_creels_home.out.contains("creel grant"), "{}", in_creels_home.out);
}

#[test]
fn what_the_kernel_refuses_is_explained_too() {
    let world = World::new().programs(&["*"]);
    holds(&world.exec("echo a > /dev/full; true").text, &["$TMPDIR and /dev/shm together"]);
    world.exec("touch /usr/lib/new").fails(&["Install into the workspace or $HOME"]);
    world.exec("curl -sS --noproxy '*' http://a.test").fails(&["its only way out is the proxy"]);
    let python = |code: &str| world.exec(&format!("python3 -ISc 'import os, socket; {code}'"));
    python("socket.create_connection((\"a.test\", 80))").fails(&["its only way out is the proxy"]);
    python("os.memfd_create(\"a\")").fails(&["has no memfd_create"]);
    python("os.kill(os.getpid(), 31)").fails(&["runs no 32-bit program"]);
    for own in ["sandbox", "127.0.0.2"] {
        world.exec(&format!("curl -sS http://{own}:1")).fails(&["localhost is the sandbox's own"]);
    }
    assert_eq!(world.exec("echo EROFS").text.lines().filter(|line| line.contains("sandbox")).count(), 0);
}

#[test]
fn explain_knows_what_every_program_is_given() {
    let world = World::new().programs(&["*"]);
    for (verb, path, code) in [
        ("read", "/etc/passwd", 0),
        ("read", "/etc/shadow", 1),
        ("write", "/etc/passwd", 1),
        ("write", "/run/creel/tmp/a", 0),
        ("read", "/proc/cpuinfo", 0),
        ("write", "/dev/ptmx", 0),
        ("read", "/usr/lib/ssl/certs/ca-certificates.crt", 0),
        ("write", "/proc/self/cwd/new", 0),
        ("read", "/proc/self/root/etc/shadow", 1),
    ] {
        world.creel(&["explain", verb, path]).ends(code, &[]);
        let script = if verb == "read" { format!("cat {path}") } else { format!("echo > {path}") };
        assert_eq!(world.exec(&script).is_error, code == 1, "{script}");
    }
    for pattern in ["/proc/cpuinfo", "/p*/cpuinfo", "/{proc,srv}/cpuinfo"] {
        let hiding = World::new().programs(&["*"]).defaults(json!({ "grants": { "hide": [pattern] } }));
        hiding.exec("cat /proc/cpuinfo").fails(&["no rule holds", "from grants.hide"]);
    }
    for (key, pattern) in [("hide", "/run/creel/home/key"), ("readOnly", "/run/creel/tmp"), ("readOnly", "/dev/shm")] {
        let world = World::new().programs(&["*"]).defaults(json!({ "grants": { key: [pattern] } }));
        world.exec("/bin/true").fails(&["no rule holds", &format!("from grants.{key}")]);
    }
}

#[test]
fn explain_and_check_say_where_a_program_gets_the_sandboxs_own_file() {
    let world = World::new().programs(&["git"]).defaults(json!({ "grants": { "fs": [{ "host": "/etc/passwd" }] } }));
    holds(&warnings(&world), &["the sandbox's own files at /etc/passwd"]);
    world.creel(&["explain", "read", "/etc/passwd"]).ends(0, &["the sandbox's own"]);
    world.creel(&["explain", "write", "/dev/stderr"]).ok();
    world.creel(&["explain", "read", "/dev/sda"]).ends(1, &["refused"]);
    world.write("more/notes", "");
    for guest in ["/bin/more", "/dev/more", "/run/creel/tmp/more"] {
        let grants = json!({ "grants": { "fs": [{ "host": world.host("more"), "guest": guest }] } });
        let other = World::new().programs(&["*"]).defaults(grants);
        let is_seen = !other.exec(&format!("cat {guest}/notes")).is_error;
        assert_eq!(warnings(&other).contains("the sandbox's own files"), !is_seen, "{guest}");
    }
}

#[test]
fn check_warns_of_a_writable_folder_on_the_owners_path() {
    let mut world = World::new().programs(&["*"]);
    world.env.push(("PATH", format!("{}:/usr/bin:/bin", world.host("ws/.venv/bin"))));
    holds(&warnings(&world), &[".venv/bin is on your PATH"]);
    assert_eq!(warnings(&world.defaults(json!({ "grants": { "readOnly": [".venv"] } }))), "");
}

#[test]
fn a_stock_password_in_grants_env_is_not_masked() {
    let env = json!({ "POSTGRES_PASSWORD": "postgres", "DB_PASSWORD": "Postgres7" });
    let world = World::new().programs(&["*"]).defaults(json!({ "grants": { "env": env } }));
    assert_eq!(world.exec("echo postgresql $DB_PASSWORD").ok(), "postgresql [secret]\n");
}

#[test]
fn check_warns_of_two_secrets_that_take_the_same_place() {
    let secret = |header| json!({ "value": "marker-0123456789", "sendTo": "https://a.test", "header": header });
    let secrets =
        json!({ "read": secret("Authorization"), "write": secret("authorization"), "other": secret("X-Key") });
    let world = World::new().config(json!({ "secrets": secrets }));
    let granting = |world: World, names| world.defaults(json!({ "grants": { "secrets": names } }));
    let world = granting(world, ["read", "other"]);
    assert!(!warnings(&world).contains("same place"));
    holds(&warnings(&granting(world, ["read", "write"])), &["read and write", "only write is sent"]);
}
