//! Hooks and configs that the operator keeps outside a `.git`.

use super::*;

const PROTECTED: &str = "your git takes it for a hook or a config";

#[test]
fn a_hook_that_is_a_link_protects_its_script_and_no_mode_hides_the_link() {
    let world = world();
    outside(&world, "git init -q; echo true > check; ln -s ../../check .git/hooks/pre-commit").ok();
    world.exec("echo false > check").fails(&["run code outside the sandbox"]);
    assert_eq!(world.exec("chmod 311 . .git/hooks; stat -c %a . .git/hooks").ok(), "711\n711\n");
}

#[test]
fn a_relative_path_in_the_operators_config_cannot_come_to_name_a_programs_file() {
    let world = world();
    outside(&world, "git init -q --template= repo; cd repo; commit a one; git worktree add -q ../theirs").ok();
    let mut session = world.session(&[]);
    for setting in
        ["include.path ../team.config", "core.hooksPath hooks", "core.hooksPath %a", "core.hooksPath ../../hooks"]
    {
        outside(&world, &format!("git -C repo config {setting}")).ok();
        for script in [
            "mkdir -p a; mv repo/.git a",
            "mkdir -p b; echo 'gitdir: ../repo/.git' > b/.git",
            "mkdir -p c; echo 'gitdir: ../repo/.git/worktrees/theirs' > c/.git",
            "mkdir -p c; echo 'gitdir: /workspace/repo/.git/worktrees/theirs' > c/.git",
            "mkdir -p repo/.git/worktrees/d; echo /workspace/repo/.git > repo/.git/worktrees/d/commondir",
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
    // The program could change this script anyway.
    outside(&world, "git -C repo config filter.a.clean ./clean; echo '*.a filter=a' > repo/.gitattributes").ok();
    session.exec("cd repo; git worktree add -q ../mine; echo 'gitdir: ../repo/.git/worktrees/mine' > ../b/.git").ok();
}

#[test]
fn the_hooks_and_configs_that_a_repository_names_are_read_only_at_any_depth() {
    let world = world();
    let layout = "git init -q --template= a/b/c/repo; cd a/b/c/repo; commit a one; git worktree add -q ../tree
        git config core.hooksPath .husky/_; git config include.path ../team.config
        mkdir -p .husky/_ .git/hooks; git config -f team.config includeIf.onbranch:main.path own/more.config
        ln -s ../../linked .husky/_/pre-push; ln -s ../../check .git/hooks/pre-commit
        git init -q --bare --template= .git/modules/m; git config -f .git/modules/m/config include.path extra";
    outside(&world, layout).ok();
    let mut session = world.session(&[]);
    let mut exec = |script: &str| session.exec(&format!("cd a/b/c/repo; {script}"));
    for file in [".husky/_/pre-commit", ".husky/pre-commit", "team.config", "own/more.config", "linked", "check"] {
        exec(&format!("mkdir -p own; echo x >> {file}")).fails(&[PROTECTED, "grants.writable"]);
    }
    exec("mkdir ../tree/.husky").fails(&[PROTECTED]);
    exec("rm .git/modules/m/HEAD").ok();
    exec("echo x > .git/modules/m/extra").fails(&[PROTECTED]);
    exec("rmdir own; mkdir mine; echo x > mine/more.config; mv mine own").fails(&[PROTECTED]);
    exec("ln -s mine own").fails(&["on the way to a protected path"]);
    exec("echo two > a; git commit -qam two; mkdir ../.husky").ok();
    let write = json!({ "path": "a/b/c/repo/team.config", "content": "x" });
    world.call("write", write.clone()).ends(1, &[PROTECTED]);
    world.defaults(json!({ "grants": { "writable": ["team.config"] } })).call("write", write).ok();
}

#[test]
fn a_repository_around_one_mount_protects_its_hooks_in_another() {
    let world =
        world().defaults(json!({ "grants": { "fs": [{ "host": "../kept", "guest": "/kept", "access": "write" }] } }));
    outside(&world, "mkdir ../kept; git init -q; git config core.hooksPath ../kept/hooks").ok();
    world.exec("mkdir /kept/other && mkdir /kept/hooks").fails(&["/kept/hooks", PROTECTED]);
}

#[test]
fn a_program_that_is_running_loses_a_folder_that_becomes_one_of_hooks() {
    let world = world();
    outside(&world, "git init -q; mkdir hooks").ok();
    let mut session = world.session(&[]);
    session.begin("exec", json!({ "command": "while touch hooks/a; do sleep 0.05; done; false" }));
    eventually(|| world.path("ws/hooks/a").exists());
    outside(&world, "git config core.hooksPath hooks").ok();
    session.outcome().fails(&[PROTECTED]);
}

#[test]
fn a_repository_cannot_be_taken_away_from_the_hooks_that_it_protects() {
    let world = world();
    let layout = "git init -q --template= repo; git -C repo config core.hooksPath $PWD/repo/hooks
        git init -q --template=; mkdir .git/modules; git init -q --template= --separate-git-dir .git/modules/m m
        git -C m config core.hooksPath $PWD/m/hooks; git config core.hooksPath $PWD/hooks; mkdir away";
    outside(&world, layout).ok();
    let mut session = world.session(&[]);
    for script in ["mv repo/.git away", "mv repo away", "rm m/.git", "mv m away", "mv .git away"] {
        session.exec(script).fails(&["would no longer be read-only"]);
    }
    outside(&world, "git -C repo config core.hooksPath /usr/share/hooks").ok();
    session.exec("mv repo away").ok();
}

#[test]
fn a_relative_path_in_an_included_config_keeps_its_repository_in_place() {
    let world = world();
    let layout = "git init -q --template= repo; git config -f ../team.config core.hooksPath hooks
        git -C repo config include.path $PWD/../team.config";
    outside(&world, layout).ok();
    world.exec("mkdir a; echo 'gitdir: ../repo/.git' > a/.git").fails(&["is a relative path"]);
}

#[test]
fn the_next_call_is_held_to_a_new_setting() {
    let world = world();
    outside(&world, "git init -q; mkdir hooks").ok();
    let mut session = world.session(&[]);
    session.exec("touch hooks/a").ok();
    outside(&world, "git config core.hooksPath hooks").ok();
    session.exec("touch hooks/b").fails(&[PROTECTED]);
}

#[test]
fn a_folder_that_looks_like_a_bare_repository_keeps_the_protection_of_its_git_folder() {
    let world = world();
    outside(&world, "git init -q; git config core.hooksPath .githooks").ok();
    world.exec("echo 'ref: refs/heads/x' > h; ln -s h HEAD").ok();
    world.exec("mkdir .githooks").fails(&[PROTECTED]);
}

#[test]
fn a_repository_whose_config_includes_another_stays_in_its_place() {
    let world = world();
    outside(&world, "git init -q; git init -q --template= a; git -C a config include.path more").ok();
    world.exec("mkdir .git/modules; mv a/.git .git/modules/m").fails(&["includes another"]);
}

#[test]
fn the_users_own_config_and_the_hooks_that_it_names_are_read_only() {
    let mut world = world();
    world.write("ws/settings", "[core]\nhooksPath = .githooks\n[include]\npath = more\n");
    world.env.push(("GIT_CONFIG_GLOBAL", world.host("ws/settings")));
    for script in ["echo >> settings", "echo > more", "mkdir .githooks", "mkdir -p a/b/.githooks"] {
        world.exec(script).fails(&[PROTECTED]);
    }
    world.exec("mkdir a/hooks; mv a b").ok();
    world.write("ws/more", "[core]\nhooksPath = ../../shared\n");
    world.exec("mkdir b/shared").fails(&[PROTECTED]);
}

#[test]
fn a_linked_work_tree_or_a_submodule_cannot_be_cut_off_from_the_hooks_that_it_protects() {
    let world = world();
    let layout = "git init -q --template= a; (cd a; commit a one; git worktree add -q ../tree; git config core.hooksPath $PWD/../tree/hooks)
        git init -q --template= b; mkdir b/.git/modules away; git init -q --template= --separate-git-dir b/.git/modules/m b/m
        git config -f b/.git/modules/m/config core.hooksPath $PWD/b/m/hooks; (cd b/m; commit a one; git worktree add -q ../../mtree)";
    outside(&world, layout).ok();
    for script in [
        "rm b/.git/modules/m/worktrees/mtree/commondir",
        "rm b/.git/modules/m/worktrees/mtree/gitdir",
        "mv a/.git away",
        "mv b/.git away",
    ] {
        world.exec(script).fails(&["would no longer be read-only"]);
    }
    works(&world, "cd a; git worktree add -q ../mine; git worktree remove ../mine; rm -r .git/worktrees");
    world.exec("mkdir tree/hooks").fails(&[PROTECTED]);
    outside(&world, "rm b/.git/modules/m/worktrees/mtree/gitdir").ok();
    world.exec("mv b/.git/modules/m/worktrees a/.git").fails(&["would no longer be read-only"]);
}

#[test]
fn a_config_that_git_can_read_and_creel_cannot_leaves_nothing_writable() {
    for padding in ["echo [advice]; seq -f x=%g 50000", "printf '#%01048576d\\n' 0"] {
        let world = world();
        outside(&world, &format!("git init -q; ({padding}) > .git/config; git config core.hooksPath hooks")).ok();
        world.exec("mkdir hooks").fails(&["any file could be one of its hooks"]);
        outside(&world, "mkdir inner; mv .git inner").ok();
        world.exec("mkdir hooks").fails(&["ws/inner is unreadable or too large", "repair that config"]);
        outside(&world, "echo ] > inner/.git/config").ok();
        world.exec("mkdir hooks && mkdir inner/hooks").fails(&["/workspace/inner/hooks", "ws/inner is malformed"]);
    }
}

#[test]
fn a_link_in_a_folder_of_hooks_protects_its_script() {
    let world = world();
    outside(&world, "git init -q a; git init -q b; git -C b config core.hooksPath hooks").ok();
    for (hooks, script) in [("a/.git/hooks", "one"), ("b/hooks", "two")] {
        outside(&world, &format!("mkdir -p {hooks}/pre-commit.d; ln -s $PWD/{script} {hooks}/pre-commit.d")).ok();
        world.exec(&format!("touch {script}")).fails(&["read-only"]);
    }
}

#[test]
fn includes_are_limited_together_in_number_size_and_settings() {
    let world = world();
    outside(&world, "git init -q").ok();
    for (times, included) in [(1000, ":"), (5, "printf '#%01000000d' 0"), (5, "echo [a]; seq -f x=%g 45000")] {
        let including = |times| format!("(echo [include]; seq -f path=other#%g {times}) > .git/config");
        outside(&world, &format!("({included}) > .git/other; {}", including(times))).ok();
        world.exec("touch a").fails(&["unreadable or too large"]);
        outside(&world, &including(times - 1)).ok();
        world.exec("touch a").ok();
    }
}

#[test]
fn a_work_tree_that_is_its_own_folder_of_hooks_is_not_called_malformed() {
    let world = world();
    outside(&world, "git init -q inner; git -C inner config core.hooksPath .").ok();
    let refused = world.exec("touch inner/pre-commit").fails(&["/workspace/inner/pre-commit"]);
    assert!(!refused.text.contains("malformed"), "{refused:?}");
}

#[test]
fn hooks_are_found_in_each_way_that_git_spells_a_path() {
    let world = world();
    for start in ["~root/..", "%(prefix)/", ":(optional)"] {
        outside(&world, &format!(r#"git init -q; git config core.hooksPath "{start}$PWD/hooks""#)).ok();
        world.exec("touch other && mkdir hooks").fails(&["/workspace/hooks", PROTECTED]);
    }
}

#[test]
fn relative_hooks_are_read_only_in_the_work_tree_that_the_config_sets() {
    let world = world();
    outside(&world, "git init -q; mkdir site; git config core.hooksPath hooks; git config core.worktree ../site").ok();
    world.exec("mkdir site/other && mkdir site/hooks").fails(&["/workspace/site/hooks", PROTECTED]);
}

#[test]
fn a_repository_protects_the_hooks_and_configs_that_lie_beside_it() {
    let world = world();
    let layout = "mkdir hooks linked; for name in one two deep/a/b/c/d/three; do git init -q --template= $name; done
        git -C one config include.path ../../shared.config; ln -s ../../linked two/.git/hooks
        git -C deep/a/b/c/d/three config core.hooksPath $PWD/hooks
        git init -q --bare bare.git; git -C bare.git config core.hooksPath ../for-pushes";
    outside(&world, layout).ok();
    let mut session = world.session(&[]);
    for file in ["shared.config", "linked/pre-commit", "hooks/pre-commit", "for-pushes"] {
        session.exec(&format!("echo planted > {file}")).fails(&[PROTECTED]);
    }
    world.call("write", json!({ "path": "hooks/pre-commit", "content": "planted" })).ends(1, &[PROTECTED]);
    session.exec("printf '#%01048574d\\n' 0 > new; mv new one/.git/config.worktree").fails(&["too large to judge"]);
    let close = "cd one/.git; chmod 0 config; (umask 777; : > config.worktree); stat -c %a config config.worktree";
    assert_eq!(session.exec(close).ok(), "400\n400\n");
    // Only root's creel can move such a file at all.
    session.exec("touch z; chmod 0 z; mv z two/.git/gitdir");
    assert_eq!(outside(&world, "find two/.git -perm 0").ok(), "");
    session.exec("mv deep/a a").fails(&["would no longer be read-only"]);
    session.exec("echo planted > hooks/pre-commit").fails(&[PROTECTED]);
}

#[test]
fn hooks_are_found_from_idle_submodules_far_work_trees_read_only_grants_and_templates() {
    let world = world();
    let layout = "git init -q; commit a one; git config extensions.worktreeConfig true
        git init -q --bare .git/modules/lib/m; git -C .git/modules/lib/m config core.hooksPath $PWD/one; rm .git/modules/lib/m/HEAD
        git worktree add -q ../far; git -C ../far config --worktree core.hooksPath ../ws/two
        git worktree add -q ../linked; ln -s $PWD/three .git/worktrees/linked/config.worktree
        git init -q ../kept/a; git -C ../kept/a config core.hooksPath $PWD/four
        git config --global init.templateDir $PWD/five";
    outside(&world, layout).ok();
    let mut world = world.defaults(json!({ "grants": { "fs": [{ "host": "../kept" }] } }));
    world.env.push(("GIT_TEMPLATE_DIR", world.host("ws/six")));
    let mut session = world.session(&[]);
    for name in ["one", "two", "three", "four", "five", "six"] {
        session.exec(&format!("touch other && mkdir {name}")).fails(&[name, PROTECTED]);
    }
}

#[test]
fn a_folder_that_the_way_to_a_hook_leaves_again_cannot_become_a_link() {
    let world = world();
    let layout = "git init -q; mkdir one two hooks; git config core.hooksPath $PWD/one/../hooks
        ln -s $PWD/two/../check .git/hooks/pre-commit; git config --global core.hooksPath ./../shared";
    outside(&world, layout).ok();
    let mut session = world.session(&[]);
    for name in ["one", "two"] {
        session.exec(&format!("mkdir -p x; touch {name}/a && mv {name} x/")).ok();
        session.exec(&format!("ln -s x/{name} {name}")).fails(&["on the way to a protected path"]);
    }
    session.exec("ln -s a x/one/b && mkdir x/shared").fails(&["/workspace/x/shared", PROTECTED]);
}

#[test]
fn hooks_are_found_in_huskys_own_folder_and_by_a_templates_link() {
    let world = world();
    let layout = "git init -q; mkdir -p tools/_ ../template/hooks; echo script > tools/_/h
        git config core.hooksPath tools/_; git config --global core.hooksPath $PWD/one
        git config --global init.templateDir $PWD/../template; ln -s $PWD/two ../template/hooks/pre-commit";
    outside(&world, layout).ok();
    let mut session = world.session(&[]);
    for name in ["tools/pre-commit", "one", "two"] {
        session.exec(&format!("touch other && touch {name}")).fails(&[name, PROTECTED]);
    }
    holds(&world.creel(&["check"]).err, &["/workspace/node_modules, which the agent can change"]);
}

#[test]
fn the_users_own_config_holds_in_each_repository_and_must_be_readable() {
    let world = world();
    outside(&world, "git init -q a; ln -s ../shared a/.githooks; git config --global core.hooksPath .githooks").ok();
    world.exec("mkdir shared").fails(&[PROTECTED]);
    world.exec("mkdir aside; mv a/.git aside").ok();
    world.exec("mkdir shared").fails(&[PROTECTED]);
    world.exec("mv aside/.git a").ok();
    for usual in ["hooks", ".git/hooks"] {
        outside(&world, &format!("git config --global core.hooksPath {usual}")).ok();
        works(&world, "git init -q b; rm -r b");
        world.exec("touch a/.git/hooks/pre-commit").fails(&["read-only"]);
    }
    outside(&world, r"printf '#\0' > ../more; git config --global include.path $PWD/../more").ok();
    world.exec("touch c").fails(&[".gitconfig or what it includes is unreadable"]);
}

#[test]
fn a_sample_cannot_change_beside_a_hook_that_may_run_it() {
    let world = world();
    outside(&world, r#"git init -q; echo 'for part in "$0".*; do "$part"; done' > .git/hooks/pre-commit"#).ok();
    for name in ["pre-commit.sample", "pre-commit.new.sample"] {
        world.exec(&format!("echo planted >> .git/hooks/{name}")).fails(&["the hook beside it may run it"]);
    }
    works(&world, "git init -q; git init -q a; cp -r a b; mv b c; rm -rf a c");
}

#[test]
fn a_script_that_status_or_commit_would_run_for_a_setting_is_read_only() {
    let world = world();
    let settings = [
        ("core.fsmonitor", "tools/monitor", "tools/monitor"),
        ("core.pager", ".git/hooks/update.sample", ".git/hooks/update.sample"),
        ("filter.a.clean", "python3 -u clean.py --config notes.toml %f", "clean.py"),
        ("lfs.extension.a.clean", "awk -f tools/a.awk", "tools/a.awk"),
        ("gpg.program", "$PWD/tools/sign it", "'tools/sign it'"),
        ("--global core.editor", "$PWD/edit", "edit"),
    ];
    outside(&world, "git init -q; mkdir tools").ok();
    for (name, command, file) in settings {
        outside(&world, &format!(r#"git config {name} "{command}""#)).ok();
        world.exec(&format!("echo planted >> {file}")).fails(&["your git takes it for a hook"]);
    }
    works(&world, "echo > notes.toml; echo > tools/other; ln -s testing .git/tAAAAAA");
    works(&world, "rm .git/tAAAAAA");
}

#[test]
fn a_malformed_config_protects_all_that_it_could_name_once_it_is_repaired() {
    for damage in [
        "echo '[user' >> ~/.gitconfig",
        "echo '[user' > ../more; git config --global includeIf.onbranch:none.path $PWD/../more",
        "echo '[user' > ../more; git config include.path $PWD/../more",
    ] {
        let world = world();
        outside(&world, &format!("git init -q; {damage}")).ok();
        world.exec("mkdir .githooks").fails(&["malformed", "repair that config"]);
        assert_eq!(
            world.creel(&["check"]).err.contains("nothing in its mounts can be written"),
            damage.contains("global") || damage.contains('~')
        );
    }
}
