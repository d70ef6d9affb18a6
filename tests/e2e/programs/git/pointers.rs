//! Files that lead git outside to another repository, or to another work tree.

use std::os::unix::fs::MetadataExt;

use super::*;

#[test]
fn a_plain_commit_outside_writes_only_to_its_own_repository() {
    let world = world();
    outside(&world, "git init -q; commit a one; git clone -q --bare . bare.git; git clone -q . ../kept").ok();
    let world = world.defaults(json!({ "grants": { "fs": [{ "host": "../kept", "guest": "/kept" }] } }));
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
    let pointer = "mkdir b; echo 'gitdir: /kept/.git/modules/a' > b/.git";
    session.exec(pointer).fails(&["a repository that the program may not write"]);
    for lender in [world.host("kept"), "/kept".into()] {
        let borrow = format!("echo {lender}/.git/objects > .git/objects/info/alternates");
        session.exec(&borrow).fails(&["a repository that the program may not write"]);
    }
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
        "echo 'gitdir: ../data' > $HOME/a && mv $HOME/a origin",
        "mkdir $HOME/b; echo 'gitdir: ../data' > $HOME/b/origin && mv $HOME/b b",
        "mkdir c; echo 'gitdir: ../other/.git/modules/a' > c/.git && mv c/.git origin",
        "printf ../data | dd of=fixture bs=1 seek=8 conv=notrunc",
    ] {
        session.exec(script).fails(&["only a .git may"]);
    }
    world.call("write", json!({ "path": "origin", "content": "gitdir: ../data" })).ends(1, &["only a .git may"]);

    let late_writer = "exec 3> $HOME/late; touch opened; until [ -e late ]; do sleep 0.02; done; touch $HOME/late; rm $HOME/late; echo 'gitdir: x' >&3; touch tried";
    session.call("exec", json!({ "command": late_writer, "background": true })).ok();
    session
        .exec("until [ -e opened ]; do sleep 0.02; done; mv $HOME/late late; until [ -e tried ]; do sleep 0.02; done")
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
fn a_submodules_work_tree_is_a_plain_folder_of_its_own_mount() {
    let world = world();
    outside(&world, "git init -q; git init -q --bare bare.git; git init -q --bare --template= .git/modules/a").ok();
    let set = |path: &str| world.exec(&format!("git config -f .git/modules/a/config core.worktree ../../../{path}"));
    set("../home/data/shell/main/a").fails(&["in the same mount"]);
    set("bare.git").fails(&["a plain folder"]);
    set("a").ok();

    outside(&world, "git config -f .git/modules/a/config extensions.worktreeConfig true").ok();
    let link = "cd .git/modules/a; mkdir -p worktrees/b; echo ../.. > worktrees/b/commondir";
    world.exec(link).fails(&["git would work in another folder"]);
}

#[test]
fn no_link_leads_from_a_grant_to_a_scratch_folder_in_it() {
    let world = world().defaults(json!({ "grants": { "fs": [{ "host": "..", "guest": "/all", "access": "write" }] } }));
    world.exec("mkdir /data/a /all/a; ln -s a /all/b").ok();
    world.exec("ln -s home/data/shell/main/a /all/c").fails(&["inside its own mount"]);
}

#[test]
fn no_setting_makes_a_push_check_files_out_or_write_to_a_read_only_repository() {
    let world = world();
    outside(&world, "git init -q; git init -q ../kept").ok();
    let kept = world.host("kept");
    let world = world.defaults(json!({ "grants": { "fs": [{ "host": kept }] } }));
    let mut session = world.session(&[]);
    for setting in
        ["receive.denyCurrentBranch updateInstead", "remote.origin.push +a:main", "remote.origin.mirror true"]
    {
        session.exec(&format!("git config {setting}")).fails(&["may not set", "which lifts every rule on that file"]);
    }
    for url in [kept.clone(), format!("file://{kept}/.git")] {
        session.exec(&format!("git config remote.origin.pushurl {url}")).fails(&["the program may not write"]);
    }
    session.exec("git config receive.denyCurrentBranch ignore && git config remote.origin.pushurl ~/a.git").ok();
}

#[test]
fn no_remote_is_left_without_a_url_since_git_would_take_its_name_for_a_path() {
    let world = world();
    works(&world, "git init -q; commit a one; git remote add origin https://a.test/a; git remote add fork https://b.test/b
        git config branch.main.remote origin; git remote rename origin upstream; git config branch.main.pushRemote fork");
    let mut session = world.session(&[]);
    for script in [
        "git config branch.main.remote secret",
        "git config branch.main.pushRemote secret",
        "git config remote.pushDefault secret",
        "git config remote.secret.fetch '+refs/*:refs/secret/*'",
        "git config --unset remote.fork.url",
        "git config --remove-section remote.fork",
    ] {
        session.exec(script).fails(&["would have no URL"]);
    }
    assert_eq!(works(&world, "git remote remove fork; git config branch.main.remote"), "upstream");
}
