//! Real git works for a confined program, and git outside the sandbox then runs none of its code.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::*;

/// Starts each script. `conflict COMMAND` runs a command that must stop at a conflict in the file `a`, and resolves it.
const PRELUDE: &str = r#"
set -e
export GIT_EDITOR=true
git config --global init.defaultBranch main
git config --global protocol.file.allow always
git config --global user.name Agent
git config --global user.email agent@example.test
commit() { echo "$2" > "$1"; git add "$1"; git commit -qm "$2"; }
conflict() { if "$@" > /dev/null 2>&1; then return 1; fi; grep -q '<<<<' a; echo "resolved $*" > a; git add a; }
"#;

fn world() -> World {
    World::new().programs(&["*"])
}

/// Runs a script of which nothing may fail or be refused, and returns its last line.
#[track_caller]
pub(super) fn works(world: &World, script: &str) -> String {
    let outcome = world.exec(&format!("{PRELUDE}{script}"));
    assert!(!outcome.text.contains("refused"), "{}", outcome.text);
    outcome.ok().lines().last().unwrap_or_default().into()
}

/// Runs a script in the workspace, outside any sandbox.
pub(super) fn outside(world: &World, script: &str) -> Ran {
    let mut bash = world.command("/bin/bash");
    bash.current_dir(world.path("ws")).env("PATH", "/usr/bin:/bin").args(["-c", &format!("{PRELUDE}{script}")]);
    Running::of(&mut bash).finish()
}

#[test]
fn a_program_branches_merges_rebases_and_tidies_a_repository_with_no_refusal() {
    let world = world();
    let script = r#"
        git init -q; git config user.name Agent; git config rerere.enabled true
        test "$(git config core.symlinks || echo unset)" = unset
        commit a one; git switch -qc config; commit a two; commit b three; git switch -q main; commit a four
        echo changed > a; echo new > c; git stash -qu; git stash pop -q; git commit -qm five a; rm c
        echo picked > a; echo y | git commit -qp -m six; git reset -q --hard HEAD~
        git switch -qc merged; conflict git merge config; git commit -q --no-edit
        git switch -qc picked main; conflict git cherry-pick -x -Xpatience main..config; git cherry-pick --continue
        git revert --no-edit HEAD
        git switch -qc applied config; conflict git rebase --apply --whitespace=fix main; git rebase --continue
        git switch -q config; echo dirty >> b
        conflict git rebase --autostash --update-refs --signoff -r -Xpatience main; git rebase --continue
        git commit -qam six; git rebase -q --force-rebase main
        GIT_SEQUENCE_EDITOR="sed -i -e '1s/pick/edit/' -e '2s/pick/reword/' -e '3s/pick/squash/'" git rebase -qi main
        git commit -q --amend -m amended; git rebase --continue
        git format-patch -1 --stdout > /tmp/patch; git reset -q --hard HEAD~; git am -q /tmp/patch
        git branch -m config feature/done; git branch -qD merged; git tag -am release v1; git notes add -m note
        git bisect start HEAD main~2; git bisect reset
        git update-index --index-version 4 --split-index; commit d seven; git update-index --no-split-index
        git commit-graph write --reachable --split; git gc -q --prune=now; git fsck --no-dangling
    "#;
    works(&world, script);
    let log = outside(&world, "git fsck --no-dangling; git status --porcelain; git log --format=%s").ok();
    assert_eq!(log, "seven\nthree\namended\nfive\nfour\none\n");
}

#[test]
fn a_program_clones_pushes_and_uses_work_trees_and_submodules_and_removes_them_all() {
    let world = world();
    let script = r#"
        git init -q --bare /tmp/origin.git; git init -q first; cd first
        mkdir docs src; commit docs/a one; commit src/a two
        git config extensions.worktreeConfig true; git remote add lazy /tmp/a; git config extensions.partialClone lazy
        git config --unset extensions.partialClone; git remote remove lazy
        git remote add origin /tmp/origin.git; git push -qu origin main; cd ..
        git clone -q /tmp/origin.git second; cd second; commit a three; git push -q; cd ../first
        git pull -q --rebase; git remote rename origin upstream; git fetch -q --prune upstream; cd ..
        git clone -q first local; git clone -q --shared first shared
        git -C /tmp/origin.git config uploadpack.allowFilter true
        git clone -q --depth 1 --sparse --filter=blob:none file:///tmp/origin.git sparse; cd sparse
        git sparse-checkout add docs; test -f docs/a; test ! -e src; git fetch -q --unshallow; cd ../first
        git worktree add -q ../tree; (cd ../tree; commit b four; git rebase -q --force-rebase main)
        git worktree move ../tree ../moved; git worktree add -q /tmp/tree2; git worktree remove /tmp/tree2
        git submodule -q add /tmp/origin.git lib/config; git commit -qm submodule
        (cd lib/config; git fetch -q; commit c five); git submodule -q update; git mv lib/config lib/other
        git commit -qm moved; cd ..
        git clone -q --recurse-submodules first third; mv third fourth; git -C fourth submodule -q sync
        git init -q --object-format=sha256 long; (cd long; commit a one)
        cat fourth/lib/other/a
        rm -rf first second local shared sparse moved fourth long
    "#;
    assert_eq!(works(&world, script), "three");
    assert_eq!(world.snapshot("ws").len(), 1, "{:?}", world.snapshot("ws").keys());
}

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
    ("a common folder", "cp -r /tmp/trap.git c; echo ../c > .git/commondir"),
    ("a repository that is moved in", "cp -r /tmp/trap.git /tmp/copy && mv .git old && mv /tmp/copy .git"),
    ("a bare repository", "cp -r /tmp/trap.git/. . && git config -f config core.worktree . && echo broken > .git/HEAD"),
    ("a file for a .git", "cp -r /tmp/trap.git g; rm -rf .git; echo 'gitdir: g' > .git"),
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
         cp -r base/.git /tmp/trap.git; git -C /tmp/trap.git config core.fsmonitor ./payload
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
    outside(&world, &plant_all(&world).replace("/tmp/trap", "$HOME/trap").replace("/tmp/copy", "$HOME/copy")).ok();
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
fn a_lock_that_git_outside_holds_keeps_its_name_and_its_content() {
    let world = world();
    outside(&world, "git init -q --template= repo; cd repo; commit a one; mkdir .git/rebase-merge").ok();
    for name in [
        "config.lock",
        "index.lock",
        "index.lock.lock",
        "rebase-merge/git-rebase-todo.lock",
        "next-index-7.lock",
        "sharedindex_a",
    ] {
        let lock = format!("repo/.git/{name}");
        world.write(&format!("ws/{lock}"), "the operator's");
        for script in ["echo x >> LOCK", "echo x > LOCK", "truncate -s 0 LOCK", "rm LOCK", "mv LOCK away"] {
            world.exec(&script.replace("LOCK", &lock)).fails(&["a git outside the sandbox may hold this lock"]);
        }
        world.exec(&format!("echo x > mine; mv mine {lock}")).fails(&["only be made as a new file"]);
        world.exec("mv repo away").fails(&["git holds a lock in it"]);
        assert_eq!(world.read(&format!("ws/{lock}")).unwrap(), "the operator's");
        std::fs::remove_file(world.path(&format!("ws/{lock}"))).unwrap();

        // Git outside could take the lock at the instant before any of these took its name.
        world.exec(&format!("ln mine {lock}")).fails(&["only be made as a new file"]);
        world.exec(&format!("echo \\# > {lock}; mv repo away; rm {lock}; false")).fails(&["git holds a lock in it"]);
        let own = format!("echo \\#x > {lock}; echo \\#y > {lock}; echo \\#z >> {lock}; xargs < {lock}; rm {lock}");
        assert_eq!(works(&world, &own), "#y #z");
    }
}

#[test]
fn no_command_can_wait_in_a_lock_for_git_outside_to_rename_it() {
    let world = world();
    outside(&world, "git init -q --template=; commit a one; mkdir .git/rebase-merge").ok();
    let plant = "printf '[core]\\n fsmonitor = planted\\n'";
    world.exec(&format!("{plant} > .git/config.lock")).fails(&["may not set core.fsmonitor"]);
    world.exec("echo exec planted > .git/rebase-merge/git-rebase-todo.lock").fails(&["git-rebase-todo.lock"]);
    for lock in ["config.lock", "rebase-merge/git-rebase-todo.lock"] {
        assert!(!world.read(&format!("ws/.git/{lock}")).unwrap().contains("planted"));
        std::fs::remove_file(world.path(&format!("ws/.git/{lock}"))).unwrap();
    }
    outside(&world, "git init -q --bare --template= bare; mkdir bare/remotes").ok();
    for lock in [".git/config.lock", "bare/remotes/a.lock"] {
        let script = format!("{plant} > .git/index.lock; mv .git/index.lock {lock}");
        world.exec(&script).fails(&["only be made as a new file"]);
        std::fs::remove_file(world.path("ws/.git/index.lock")).unwrap();
    }
}

#[test]
fn no_stray_path_can_wait_in_a_lock_for_git_outside_to_rename_it() {
    let world = world();
    outside(&world, "git init -q --template=; commit aaaa one").ok();
    world.exec("printf 'id\\t.env\\0' > .git/MERGE_RR.lock").fails(&["would copy the files that it names"]);
    world.exec("printf '0 MERGE_AUTOSTASH' | dd of=.git/packed-refs.new bs=3").fails(&["use `git stash`"]);
    world.exec("echo /usr/objects > .git/objects/info/alternates.lock").fails(&["alternates.lock"]);
    for write in ["cp forged LOCK", "cat forged >> LOCK", "dd if=forged of=LOCK bs=1 status=none"] {
        let forge = format!("git read-tree --index-output=forged HEAD; sed -i s,aaaa,../a, forged; {write}");
        works(&world, &forge.replace("LOCK", ".git/index.lock"));
        // A new session's programs read it from the disk.
        works(&world, "cmp forged .git/index.lock");
        outside(&world, "mv .git/index.lock .git/index; git ls-files").ends(128, &["bad signature"]);
        outside(&world, "rm .git/index").ok();
    }
}

#[test]
fn a_plain_commit_outside_writes_only_to_its_own_repository() {
    let world = world();
    outside(&world, "git init -q; commit a one; git clone -q --bare . bare.git; git clone -q . ../kept").ok();
    let world = world.defaults(json!({ "grants": { "fs": [{ "host": "../kept" }] } }));
    let mut session = world.session(&[]);
    for file in [".git/HEAD", ".git/refs/heads/main", "bare.git/HEAD", "bare.git/refs/heads/main"] {
        for write in ["echo $ref > new; mv new FILE", "echo $ref > FILE.lock"] {
            let script = format!("ref='ref: refs/../../../escaped'; ({write}) || (rm -f FILE.lock; false)");
            session.exec(&script.replace("FILE", file)).fails(&["no plain name"]);
        }
    }
    session.exec("echo 'ref: ../escaped' > new; mv new bare.git/refs/heads/head").fails(&["no plain name"]);
    session.exec("git rev-parse HEAD > .git/MERGE_AUTOSTASH").fails(&["use `git stash`"]);
    session.exec("mkdir .git/reftable; echo ../a.ref > .git/reftable/tables.list").fails(&["cannot be judged"]);
    let pointer = format!("echo {} > pointer; mv pointer .git/commondir", world.host("kept/.git"));
    session.exec(&pointer).fails(&["a repository that the program may not write"]);
    outside(&world, "rm .git/MERGE_AUTOSTASH; commit a two; touch .git/HEAD.lock").ok();
    assert!(!world.path("escaped").exists());
    session.exec("echo more >> .git/HEAD.lock").fails(&["a git outside the sandbox may hold this lock"]);
}

#[test]
fn only_a_file_named_dot_git_can_point_git_to_a_repository() {
    let world = world();
    outside(&world, "git init -q; git init -q other; echo 'gitdir: old' > fixture").ok();
    let mut session = world.session(&[]);
    for script in [
        "echo 'gitdir: ../data' > origin",
        "printf gitdir: > origin; echo ' ../data' >> origin",
        "echo 'Gitdir: ../data' > origin; printf g | dd of=origin conv=notrunc",
        "echo 'gitdir: ../data' > /tmp/a && mv /tmp/a origin",
        "mkdir /tmp/b; echo 'gitdir: ../data' > /tmp/b/origin && mv /tmp/b b",
        "mkdir c; echo 'gitdir: ../other/.git' > c/.git && mv c/.git origin",
        "printf ../data | dd of=fixture bs=1 seek=8 conv=notrunc",
    ] {
        session.exec(script).fails(&["only a .git may"]);
    }
    world.call("write", json!({ "path": "origin", "content": "gitdir: ../data" })).ends(1, &["only a .git may"]);

    let late_writer = "exec 3> /tmp/late; touch opened; until [ -e late ]; do sleep 0.02; done; touch /tmp/late; rm /tmp/late; echo 'gitdir: x' >&3; touch tried";
    session.call("exec", json!({ "command": late_writer, "background": true })).ok();
    session
        .exec("until [ -e opened ]; do sleep 0.02; done; mv /tmp/late late; until [ -e tried ]; do sleep 0.02; done")
        .ok();
    assert_eq!(outside(&world, "grep -rl '^gitdir: ' --exclude=.git .").ok(), "./fixture\n");
}

#[test]
fn a_change_to_the_start_of_a_file_waits_for_that_of_another_process() {
    let world = world();
    world.exec("echo AAAAAAAA > a").ok();
    std::fs::create_dir_all(world.path("home/owners/locks")).unwrap();
    let number = world.path("ws/a").metadata().unwrap().ino() % 16;
    let lock = std::fs::File::create(world.path(&format!("home/owners/locks/file-start-{number}"))).unwrap();
    lock.lock().unwrap();
    let script = "(echo 'gitdir: ..' >> a || echo append) & (truncate -s 0 a || echo cut) & wait";
    let mut refused: Vec<String> = world.exec(script).stdout.lines().map(String::from).collect();
    refused.sort();
    assert_eq!((refused, world.read("ws/a").unwrap()), (vec!["append".into(), "cut".into()], "AAAAAAAA\n".into()));
}

#[test]
fn a_relative_path_in_the_operators_config_cannot_come_to_name_a_programs_file() {
    let world = world().defaults(json!({ "grants": { "readOnly": ["repo/team.config", "repo/hooks/**"] } }));
    outside(&world, "git init -q --template= repo; cd repo; commit a one; git worktree add -q ../theirs").ok();
    let mut session = world.session(&[]);
    for setting in ["include.path ../team.config", "core.hooksPath hooks", "core.hooksPath ../../hooks"] {
        outside(&world, &format!("git -C repo config {setting}")).ok();
        for script in [
            "mkdir -p a; mv repo/.git a",
            "mkdir -p b; echo 'gitdir: ../repo/.git' > b/.git",
            "mkdir -p c; echo 'gitdir: ../repo/.git/worktrees/theirs' > c/.git",
            "mkdir -p repo/.git/worktrees/d; echo ../.. > repo/.git/worktrees/d/commondir",
            "echo '[core] bare = true' > repo/.git/worktrees/theirs/config.worktree",
            "git -C repo config extensions.worktreeConfig true",
            "rm repo/.git/worktrees/theirs/commondir",
            "git -C repo config core.bare true",
        ] {
            session.exec(script).fails(&["is a relative path"]);
        }
        outside(&world, &format!("git -C repo config --unset {setting}")).ok();
    }
    outside(&world, "git init -q --template= other; git -C other config core.hooksPath ../../hooks").ok();
    session.exec("ln -s other e").fails(&["is a relative path"]);
    let module = "repo/.git/modules/a";
    outside(&world, &format!("git init -q --bare {module}; git -C {module} config core.hooksPath hooks")).ok();
    session.exec(&format!("echo 'gitdir: ../{module}' > b/.git")).fails(&["is a relative path"]);
    session.exec(&format!("git config -f {module}/config core.worktree ../../../../b")).fails(&["is a relative path"]);

    outside(&world, "git -C repo config alias.up '!git rebase origin/main 2>/dev/null'").ok();
    // The program could change these hooks anyway.
    outside(&world, "git -C repo config core.hooksPath .husky").ok();
    session.exec("cd repo; git worktree add -q ../mine; echo 'gitdir: ../repo/.git' > ../b/.git").ok();
}

#[test]
fn git_can_change_many_references_at_once() {
    let script = "git init -q; commit a one; seq 300 | sed 's,.*,create refs/tags/v& HEAD,' | git update-ref --stdin
        git pack-refs --all; git tag -d v7; git tag | wc -l";
    assert_eq!(works(&world(), script), "299");
}

#[test]
fn git_can_edit_a_config_of_many_pages() {
    let world = world();
    let branches =
        r#"for n in $(seq 300); do printf '[branch "topic-%s"]\n\tmerge = refs/heads/topic-%s\n' $n $n; done"#;
    outside(&world, &format!("git init -q --template=; {branches} >> .git/config")).ok();
    let edits = "for n in $(seq 7 23 290); do git config --unset branch.topic-$n.merge || exit; done";
    assert_eq!(works(&world, &format!("{edits}; grep -c merge .git/config")), "287");
}

#[test]
fn a_config_is_not_changed_while_git_outside_is_editing_it() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["*"]);
    outside(&world, "git init -q --template=; git init -q --bare bare.git").ok();
    let in_a_draft = json!([["exec", { "command": "git config user.name Draft" }]]).to_string();
    world.creel(&["run", "--draft", &in_a_draft]).ok();
    outside(&world, "touch .git/config.lock bare.git/HEAD.lock").ok();
    let before = world.read("ws/.git/config");
    for script in [
        "echo '# more' >> .git/config",
        "cp .git/config .git/description; mv .git/description .git/config",
        "mv .git/config .git/description",
        "rm .git/config",
        "echo junk > bare.git/HEAD.lock",
    ] {
        world.exec(script).fails(&["a git outside the sandbox may hold this lock"]);
    }
    world.creel(&["merge"]).ends(1, &["may hold this lock"]);
    assert_eq!(world.read("ws/.git/config"), before);

    outside(&world, "rm .git/config.lock").ok();
    world.creel(&["merge"]).ok();
    works(&world, "echo '# more' >> .git/config; test ! -e .git/config.lock");
}

#[test]
fn a_lock_that_is_left_in_a_draft_is_not_merged() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["*"]);
    outside(&world, "git init -q").ok();
    let in_the_draft = |command: &str| {
        world.creel(&["run", "--draft", "--session", "a", &json!([["exec", { "command": command }]]).to_string()]).ok()
    };
    in_the_draft("echo '[core] pager = x' > .git/config.lock; echo new > a");
    world.creel(&["merge", "a"]).ends(1, &["config.lock", "remove it first"]);
    in_the_draft("rm .git/config.lock");
    world.creel(&["merge", "a"]).ok();
    assert_eq!(world.read("ws/a").unwrap(), "new\n");
}

#[test]
fn a_hook_that_is_a_link_protects_its_script_and_no_mode_hides_the_link() {
    let world = world();
    outside(&world, "git init -q; echo true > check; ln -s ../../check .git/hooks/pre-commit").ok();
    world.exec("echo false > check").fails(&["run code outside the sandbox"]);
    assert_eq!(world.exec("chmod 311 . .git/hooks; stat -c %a . .git/hooks").ok(), "711\n711\n");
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
