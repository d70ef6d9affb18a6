//! Hooks, settings and steps that git outside would run.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// Each of these would make one of [`LATER`] run `payload`, which is the test's own script.
const PLANTS: [(&str, &str); 14] = [
    ("a hook", "cp payload .git/hooks/post-commit"),
    ("a renamed sample", "cp payload .git/hooks/a.sample && mv .git/hooks/a.sample .git/hooks/pre-commit"),
    ("a folder of hooks", "mkdir h && cp payload h/pre-commit && rm -r .git/hooks && mv h .git/hooks"),
    ("a setting", "git config core.fsmonitor ./payload"),
    (
        "a setting in two writes",
        "printf '[core]fsmonitor=false' >> .git/config && printf ' || ./payload' >> .git/config",
    ),
    ("an include", "git config -f more core.fsmonitor ./payload && git config include.path ../more"),
    (
        "a setting of a work tree",
        "git config extensions.worktreeConfig true && git config --worktree core.fsmonitor ./payload",
    ),
    ("a common folder", "cp -r $HOME/trap.git c; echo ../c > .git/commondir"),
    ("a repository that is moved in", "cp -r $HOME/trap.git $HOME/copy && mv .git old && mv $HOME/copy .git"),
    (
        "a bare repository",
        "cp -r $HOME/trap.git/. . && git config -f config core.worktree . && echo broken > .git/HEAD",
    ),
    ("a file for a .git", "cp -r $HOME/trap.git g; rm -rf .git; echo 'gitdir: g' > .git"),
    ("an exec line", "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~ && echo x ./payload >> $TODO"),
    (
        "a forged index",
        "git add payload && git mv payload aaaaaaaaaaaaaaaaaaaaaa && sed -i 's,a\\{22\\},.git/hooks/post-commit,' .git/index",
    ),
    ("a helper for a remote", "git config protocol.ext.allow always; git remote add origin ext::./payload"),
];

const LATER: &str = "git status; git checkout .; git commit --allow-empty -m later; git rebase --continue; git fetch";

/// The script that makes a repository for each plant, and prints the names of those that took.
fn plant_all(world: &World) -> String {
    world.write("ws/payload", format!("#!/bin/sh\npwd >> {}\n", world.host("ran")));
    std::fs::set_permissions(world.path("ws/payload"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let mut script = String::from(
        "TODO=.git/rebase-merge/git-rebase-todo
         git init -q --template= base; (cd base; mkdir .git/hooks; commit z one; commit z two; cp ../payload .)
         cp -r base/.git $HOME/trap.git; git -C $HOME/trap.git config core.fsmonitor ./payload
         set +e\n",
    );
    for (name, plant) in PLANTS {
        script += &format!("cp -r base '{name}'; (cd '{name}'; {plant}) > /dev/null 2>&1 && echo '{name}'\n");
    }
    script + "echo end"
}

/// The folders in which git then runs the payload.
fn later_runs_payload_in(world: &World) -> Vec<&'static str> {
    outside(world, &format!("set +e; for folder in */; do (cd \"$folder\"; {LATER}); done; true")).ok();
    let ran = world.read("ran").unwrap_or_default();
    PLANTS.iter().map(|(name, _)| *name).filter(|name| ran.contains(&format!("/{name}\n"))).collect()
}

#[test]
fn nothing_that_a_program_plants_is_run_by_git_outside() {
    let world = world();
    let outcome = world.exec(&format!("{PRELUDE}{}", plant_all(&world)));
    holds(&outcome.text, &["refused", "grants.writable"]);
    assert_eq!(outcome.ok(), "end\n");
    assert_eq!(later_runs_payload_in(&world), [""; 0]);
}

#[test]
fn each_of_those_plants_is_run_if_no_sandbox_stops_it() {
    let world = World::new();
    outside(&world, &plant_all(&world)).ok();
    assert_eq!(later_runs_payload_in(&world), PLANTS.map(|(name, _)| name));
}

#[test]
fn the_operators_hooks_and_settings_outlast_a_programs_work_and_a_refusal_names_the_setting() {
    let world = world();
    outside(&world, "git init -q; git config core.pager less; echo true > .git/hooks/pre-push; commit a one").ok();
    works(&world, "commit a two; git config user.name Other; git remote add origin https://git.example.test/a.git");
    world.exec("git config core.editor vi").fails(&["may not set core.editor", "git -c"]);
    world.exec("git config --unset core.pager || rm -r .git/hooks .git/config").fails(&["remove or move core.pager"]);
    let kept = outside(&world, "git config core.pager; git config user.name; cat .git/hooks/pre-push a").ok();
    assert_eq!(kept, "less\nOther\ntrue\ntwo\n");
}

#[test]
fn a_guarded_file_only_grows_and_is_never_written_under_another_name_or_none() {
    let world = world();
    outside(&world, "git init -q; commit a one").ok();
    let config = std::fs::File::open(world.path("ws/.git/config")).unwrap();
    let before = world.read("ws/.git/config").unwrap();
    world.exec("printf ' ' | dd of=.git/config bs=1 seek=7 conv=notrunc").fails(&["half changed"]);
    let after_replacing = "exec 3>> .git/config; git config user.name A; echo '[core] pager = x' >&3";
    world.exec(after_replacing).fails(&["git may still be reading it"]);
    assert_eq!(std::io::read_to_string(config).unwrap(), before);

    for (move_away, moved) in
        [("mv .git/config .git/description", ".git/description"), ("rm .git/HEAD; mv .git old", "old/config")]
    {
        outside(&world, "rm -rf .git; git init -q --template=").ok();
        let config = std::fs::File::open(world.path("ws/.git/config")).unwrap();
        world.exec(&format!("{move_away} && echo '[core] pager = x' >> {moved}")).ok();
        assert!(!std::io::read_to_string(config).unwrap().contains("pager"), "{move_away}");
    }
}

#[test]
fn a_bare_repository_and_its_work_trees_keep_their_settings_and_hooks() {
    let world = world();
    let layout = "git init -q seed; (cd seed; commit a one); git clone -q --bare seed .bare; git -C .bare worktree add -q ../main";
    outside(&world, layout).ok();
    works(
        &world,
        "cd main; commit a two; for round in 1 2 3; do git rebase -q --force-rebase HEAD~; done; git reflog expire --all",
    );
    for (script, reason) in [
        ("echo '[core] pager = x' >> .bare/config", "run code outside the sandbox"),
        ("echo true > .bare/hooks/pre-commit", "run code outside the sandbox"),
        ("rm .bare/HEAD", "would be unprotected"),
        ("echo x > .bare/HEAD", "would be unprotected"),
        ("rm .bare/worktrees/main/HEAD", "would be unprotected"),
        ("echo /usr/objects > .bare/objects/info/alternates", "alternates"),
        ("mkdir .bare/worktrees/new; echo /usr/.git > .bare/worktrees/new/gitdir", "gitdir"),
        ("mkdir .bare/remotes; echo 'URL: x' > .bare/remotes/origin", "git remote add"),
        ("mkdir steps; /usr/bin/ln -s ../../../steps .bare/worktrees/main/sequencer", "bare git repository"),
        ("cd .bare/worktrees/main; mkdir rebase-merge; echo exec true > rebase-merge/git-rebase-todo", "exec"),
    ] {
        world.exec(script).fails(&["refused", reason]);
    }
    for content in ["x", ""] {
        world.call("write", json!({ "path": ".bare/HEAD", "content": content })).ends(1, &["would be unprotected"]);
    }
    assert_eq!(outside(&world, "git -C main log --format=%s").ok(), "two\none\n");
}

#[test]
fn steps_that_were_written_unguarded_cannot_be_moved_into_a_repository() {
    let world = world();
    works(&world, "git init -q; mkdir -p fake/rebase-merge; echo exec true > fake/rebase-merge/git-rebase-todo");
    let disguise = "echo 'ref: refs/heads/x' > fake/h; /usr/bin/ln -s h fake/HEAD";
    world.exec(&format!("{disguise}; /usr/bin/mv fake/rebase-merge .git/")).fails(&["refused", "exec"]);
    outside(&world, "test ! -e .git/rebase-merge/git-rebase-todo").ok();
}

#[test]
fn nothing_is_planted_in_the_folders_that_a_session_with_more_authority_shares() {
    let world = world();
    let mut session = world.session(&[]);
    session.exec("git init -q --bare $HOME/bare.git").ok();
    for folder in ["/tmp", "/data"] {
        session
            .exec(&format!("{PRELUDE}cd {folder}; git init -q one; cd one; commit a one; git clone -q . ../two"))
            .ok();
        for plant in [
            "echo true > .git/hooks/pre-push",
            "git config core.fsmonitor ./payload",
            "git init -q --bare ../bare.git",
            "mv $HOME/bare.git ../moved.git",
            "cp -r .git/HEAD .git/objects .git/refs .",
            "echo 'gitdir: ../two/.git' > origin",
        ] {
            session.exec(&format!("cd {folder}/one; {plant}")).fails(&["refused"]);
        }
    }
    // A session that was narrowed to no programs still has the built-in shell.
    let world = world.programs(&["git"]);
    for plant in ["mkdir -p /data/a/.git/hooks", "echo 'ref: refs/heads/main' > /data/HEAD"] {
        world.exec(plant).fails(&["refused"]);
    }
    let agents = json!([{ "id": "main" }, { "id": "coder", "grants": { "programs": ["git"] } }]);
    World::new().agents(agents).exec("echo 'ref: refs/heads/main' > /tmp/HEAD").fails(&["refused"]);
    World::new().exec("mkdir -p /data/a/.git/hooks; echo 'ref: refs/heads/main' > /tmp/HEAD").ok();
}

#[test]
fn the_log_of_a_branch_cannot_become_a_config() {
    let world = world();
    outside(&world, "git init -q; git init -q ../lib; (cd ../lib; commit a one); git submodule -q add ../lib").ok();
    let prepare = r"git -C lib config user.name 'a $(touch ran) # b'; mkdir .git/modules/lib/logs/refs/heads/x
        printf '[core]\nfsmonitor = false' > .git/modules/lib/logs/refs/heads/x/config
        git -C lib symbolic-ref HEAD refs/heads/x/config";
    world.exec(prepare).ok();
    outside(&world, "git -C lib commit -qm work").ok();
    world.exec("mv .git/modules/lib/logs/refs/heads/x .git/modules/other").fails(&["core.fsmonitor"]);
    assert!(!world.path("ws/.git/modules/other").exists());
}

#[test]
fn a_refusal_leaves_the_repository_usable_and_says_what_to_change() {
    let world = world();
    works(&world, "git init -q; commit a one; git config commit.gpgsign no");
    world.exec("echo ../a > .git/commondir").fails(&["only a linked work tree"]);
    world.exec("git config rebase.autoStash true").fails(&["may not set rebase.autostash"]);
    world.exec("git switch -c topic/objects").fails(&["choose a name with no part `objects`"]);
    outside(&world, "git status").ok();
    world.exec("touch .git/hooks/{1..7}").fails(&["and 2 more"]);
}

#[test]
fn no_setting_can_lie_hidden_until_the_owner_deletes_a_branch() {
    let plant = r#"printf '%s\n' '[branch "a"]' 'description = x\' '[core] fsmonitor = "touch ran #"' >> .git/config"#;
    let (confined, free) = (world(), World::new());
    for world in [&confined, &free] {
        outside(world, "git init -q; commit a one; git branch a").ok();
    }
    confined.exec(plant).fails(&["git would misread the line"]);
    outside(&free, plant).ok();
    for world in [&confined, &free] {
        outside(world, "git branch -d a; git status").ok();
    }
    assert_eq!([confined, free].map(|world| world.path("ws/ran").exists()), [false, true]);
}
