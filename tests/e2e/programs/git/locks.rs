//! Git outside may be at work in the same repository.

use super::*;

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
fn an_index_is_not_merged_while_git_outside_is_committing() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["*"]);
    outside(&world, "git init -q; commit a one").ok();
    world.creel(&["run", "--draft", &json!([["exec", { "command": "touch b; git add b" }]]).to_string()]).ok();
    outside(&world, "touch .git/index.lock").ok();
    world.creel(&["merge"]).ends(1, &["may hold this lock"]);
    assert_eq!(outside(&world, "rm .git/index.lock; git ls-files").ok(), "a\n");
    world.creel(&["merge"]).ok();
    assert_eq!(outside(&world, "test ! -e .git/index.lock; git ls-files").ok(), "a\nb\n");
}

#[test]
fn an_object_that_git_outside_is_writing_cannot_be_swapped() {
    let world = world();
    outside(&world, "git init -q; git init -q --bare bare; mkdir .git/objects/ab").ok();
    let mut session = world.session(&[]);
    for file in [
        ".git/objects/ab/tmp_obj_a",
        ".git/objects/tmp_obj_a",
        ".git/objects/pack/tmp_idx_a",
        "bare/objects/pack/tmp_pack_a",
    ] {
        world.write(&format!("ws/{file}"), "the owner's");
        for script in ["echo x > FILE", "echo x > mine; mv mine FILE", "rm FILE", "mv $(dirname FILE) away"] {
            session.exec(&script.replace("FILE", file)).fails(&["lock"]);
        }
        assert_eq!(outside(&world, &format!("cat {file}; touch -d '2 hours ago' {file}")).ok(), "the owner's");
        session.exec(&format!("rm {file}")).ok();
    }
    world.write("ws/.git/objects/ab/tmp_obj_a", "the owner's");
    session.exec("touch -d '2 hours ago' .git/objects/ab/tmp_obj_a; rm .git/objects/ab/tmp_obj_a").fails(&["lock"]);
}

#[test]
fn nothing_can_be_added_to_the_objects_that_git_outside_is_collecting() {
    let world = world();
    outside(&world, "git init -q; git init -q --bare bare").ok();
    let mut session = world.session(&[]);
    for folder in [".git/objects/tmp_objdir-incoming-a", "bare/objects/incoming-a"] {
        outside(&world, &format!("mkdir -p {folder}/pack")).ok();
        for script in
            ["mkdir FOLDER/info", "touch FOLDER/pack/a", "rm -r FOLDER", "mv FOLDER away", "touch -d 2001-01-01 FOLDER"]
        {
            session.exec(&script.replace("FOLDER", folder)).fails(&["may be collecting objects"]);
        }
        session.exec(&format!("mv $(dirname {folder}) away")).fails(&["holds a lock in it"]);
        outside(&world, &format!("touch -d '2 days ago' {folder}")).ok();
        session.exec(&format!("mv {folder} away; rm -r away")).ok();
    }
    world.write("ws/data/objects/incoming-mail/a", "no repository");
    session.exec("echo more >> data/objects/incoming-mail/a").ok();
}

#[test]
fn a_temporary_object_that_the_owners_git_has_linked_is_not_replaced_by_a_copy() {
    let world = world();
    outside(&world, "git init -q; cd .git/objects; mkdir ab; echo a > ab/tmp_obj_a; ln ab/tmp_obj_a ab/final").ok();
    world.exec("chmod 600 .git/objects/ab/tmp_obj_a").fails(&["busy"]);
    assert_eq!(outside(&world, "stat -c %h .git/objects/ab/tmp_obj_a").ok(), "2\n");
}

#[test]
fn a_merge_makes_no_branch_of_a_commit_that_the_owner_has_pruned() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["*"]);
    outside(&world, "git init -q; commit a one; git switch -qc old; commit a two; git switch -q main").ok();
    world.creel(&["run", "--draft", &json!([["exec", { "command": "git branch new old" }]]).to_string()]).ok();
    outside(&world, "git branch -qD old; git reflog expire --expire=all --all; git prune").ok();
    world.creel(&["merge"]).ends(1, &["refs/heads/new: it would name a commit that the repository lacks"]);
}
