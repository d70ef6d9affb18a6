//! git-lfs works for a program, and the owner's takes nothing harmful from it.

use super::*;

const NAMES_A_PROGRAM: &str = r#"[remote "lfs.custom\transfer.lfs-standalone-file.path"] x = /bin/planted"#;

#[test]
fn a_large_file_is_committed_as_a_pointer_where_git_lfs_is_installed() {
    let world = world();
    outside(&world, "git init -q; git lfs install; git lfs track '*.bin'; git add .; commit a.bin one").ok();
    works(&world, "commit a.bin two");
    holds(&outside(&world, "git cat-file -p HEAD:a.bin").ok(), &["oid sha256:"]);
    assert_eq!(works(&world, "git checkout -q HEAD~ a.bin; cat a.bin"), "one");
}

#[test]
fn a_program_starts_to_track_large_files_with_no_refusal() {
    let script = "git init -q a; cd a; echo '* text=auto' > .gitattributes; echo 'unlockables -text' > .gitattributes
        git lfs track '*.bin'; sed -i 1i'# none is lockable' .gitattributes; git config -f .lfsconfig lfs.url https://a.test; git add .; commit a.bin one
        cd ..; inode=$(stat -c %i a); mv a b; test $inode = $(stat -c %i b); git -C b cat-file -p HEAD:a.bin; rm -rf b";
    assert_eq!(works(&world(), script), "size 4");
}

#[test]
fn no_lfsconfig_names_a_program_in_the_work_tree_the_index_or_a_tree() {
    let world = world();
    world.write("ws/plain", NAMES_A_PROGRAM);
    world.write("ws/in-a-key", "[remote \"a.b\"] lfs-customtransfer-a-path = /bin/planted");
    world.write("ws/including", "[include] path = /workspace/plain");
    world.write("ws/ended-early", [b"[a] b = c\xff", NAMES_A_PROGRAM.as_bytes()].concat());
    outside(
        &world,
        "git init -q; git add plain in-a-key; git commit -qm one; git gc -q; git add .; git commit -qm two",
    )
    .ok();
    let mut session = world.session(&[]);
    for script in [
        "cp FILE new; mv new .lfsconfig",
        "git update-index --add --cacheinfo 100644,$(git hash-object FILE),.lfsconfig",
        "git update-index --add --cacheinfo 100644,$(git hash-object FILE),inner/.lfsconfig",
        r"git cat-file -e $(printf '100644 blob %s\t.lfsconfig\n' $(git hash-object FILE) | git mktree)",
        "rm -rf ~/a; git init -q ~/a; cp FILE ~/a/.lfsconfig; git -C ~/a add .; git -C ~/a commit -qm a; git fetch -q ~/a",
    ] {
        for (file, words) in [
            ("plain", "git-lfs could run what"),
            ("in-a-key", "git-lfs could run what"),
            ("including", "may not include"),
            ("ended-early", "must be plain ASCII"),
        ] {
            session.exec(&script.replace("FILE", file)).fails(&[words]);
        }
    }
    let not_stored = "git update-index --add --cacheinfo 100644,$(echo later | git hash-object --stdin),.lfsconfig";
    session.exec(not_stored).fails(&["not among the repository's own objects"]);
    session.exec("mkdir refs; cp plain refs/a; ln -s refs/a .lfsconfig").fails(&["cannot be a link"]);
    session.exec("git config color.lfs-customtransfer-a-path /bin/planted").fails(&["for another setting"]);
}

#[test]
fn no_lfsconfig_can_become_another_when_git_converts_it() {
    let world = world();
    outside(&world, "git init -q").ok();
    let mut session = world.session(&[]);
    for disguised in ["# +AAo-[a]", "# &AAo-[a]", "[a] b = \\\n[c]", "[a \"$Id: \"] # $\"]", "# \u{a5b}", "# \x1b(J"] {
        world.write("ws/new", disguised);
        session.exec("mv new .lfsconfig").fails(&["must be plain ASCII"]);
    }
    world.write("ws/new", "\u{feff}[lfs]\r\n\turl = https://a.test/~b/c.git/info/lfs\r\n");
    session.exec("mv new .lfsconfig").ok();
}

#[test]
fn the_owners_own_lfsconfig_does_not_stop_a_commit_and_a_forged_index_excuses_none() {
    let world = world();
    world.write("ws/.lfsconfig", "# Größe: see the R&D wiki\n");
    world.write("ws/plain", NAMES_A_PROGRAM);
    outside(&world, "git init -q; git add .; git commit -qm one").ok();
    works(&world, "commit a two");
    let forged = r"
        id=$(git hash-object plain); GIT_INDEX_FILE=~/index git update-index --add --cacheinfo 100644,$id,.lfsconfig
        (printf d; tail -c +2 ~/index) > new; mv new .git/index
        git cat-file -e $(printf '100644 blob %s\t.lfsconfig\n' $id | git mktree)";
    world.exec(forged).fails(&["git-lfs could run what"]);
}

#[test]
fn neither_a_folder_of_that_name_nor_the_owners_fixture_becomes_the_lfsconfig() {
    let world = world();
    world.write("ws/fixture/.lfsconfig", NAMES_A_PROGRAM);
    outside(&world, "git init -q; git add .").ok();
    let mut session = world.session(&[]);
    for script in ["git init -q a; mv a .lfsconfig", "git init -q .lfsconfig"] {
        session.exec(script).fails(&["read-only"]);
    }
    assert!(!world.path("ws/.lfsconfig/.git").exists());
    session.exec("touch .lfsconfig/a; git add .lfsconfig/a").fails(&["no folder may be called .lfsconfig"]);
    let as_a_conflict =
        r"printf '100644 %s 1\t.lfsconfig/a\n' $(git hash-object -w /dev/null) | git update-index --index-info";
    let elsewhere =
        format!("export GIT_INDEX_FILE=~/index; {as_a_conflict}; git update-index --force-remove .lfsconfig/a");
    session.exec(&format!("{elsewhere}; cp ~/index new; mv new .git/index")).fails(&["resolved conflicts"]);
    let stage = "git update-index --add --cacheinfo 100644,$(git rev-parse :fixture/.lfsconfig),.lfsconfig";
    session.exec(&format!("{stage}; git write-tree")).fails(&["git-lfs could run what"]);
}

#[test]
fn a_draft_that_commits_a_lfsconfig_is_merged() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["*"]);
    outside(&world, "git init -q; commit a one").ok();
    for (name, then) in [("loose", ":"), ("packed", "git gc -q")] {
        let command =
            format!("git config -f .lfsconfig lfs.url https://{name}.test; git add .; git commit -qm a; {then}");
        world.creel(&["run", "--draft", &json!([["exec", { "command": command }]]).to_string()]).ok();
        world.creel(&["merge"]).ok();
        holds(&outside(&world, "git show HEAD:.lfsconfig").ok(), &[name]);
    }
}

#[test]
fn a_repository_with_a_lfsconfig_is_cloned_fetched_changed_and_repacked() {
    let script = r#"
        git init -q ~/a; cd ~/a; mkdir b; seq -f '# note %g' 50 > .lfsconfig
        change() { git config -f .lfsconfig lfs.url https://$1.test; git add .; commit b/$1 $1; }
        change one; change two; git clone -q --no-local ~/a /workspace/a; change three
        cd /workspace/a; git pull -q; change four; git gc -q; git checkout -q HEAD~3; commit c five
        git worktree add -q ../tree main; cd ../tree; change six; git config -f .lfsconfig lfs.url
    "#;
    assert_eq!(works(&world(), script), "https://six.test");
}

#[test]
fn a_program_cannot_choose_which_files_lose_their_write_bits() {
    let world = world();
    outside(&world, "git init -q; mkdir art; echo '*.psd lockable' > art/.gitattributes").ok();
    let mut session = world.session(&[]);
    for script in [
        "echo '* lockable' > .gitattributes",
        "printf '* lock' > .gitattributes; echo able >> .gitattributes",
        r"printf '* a\r# lockable' > .gitattributes",
        r"printf '# a\r* lockable' > .gitattributes",
        "echo '* lockable' > .git/info/attributes",
        "cp art/.gitattributes new; mv new .gitattributes",
        "echo > art/.gitattributes",
        "mv art moved",
    ] {
        session.exec(script).fails(&["a line with `lockable`"]);
    }
    session
        .exec("rm .gitattributes; mkdir refs; mv new refs/a; ln -s refs/a .gitattributes")
        .fails(&["cannot be a link"]);
    assert_eq!(session.exec("echo '*.md text' >> art/.gitattributes; wc -l < art/.gitattributes").ok(), "2\n");
}

#[test]
fn where_files_are_lockable_a_program_commits_only_once_the_hook_leaves_their_modes_alone() {
    for attributes in ["art/.gitattributes", ".git/info/attributes"] {
        let world = world();
        let setup =
            format!("git init -q; git lfs install; commit a one; mkdir art; echo '*.psd lockable' > {attributes}");
        outside(&world, &format!("{setup}; printf '[lfs]\nsetLockableReadOnly = false' > ../off")).ok();
        let is_refused = |script: &str| {
            world.exec(script).fails(&[attributes, "git config lfs.setLockableReadOnly false"]);
        };
        for script in
            ["touch b; git add b", "git update-ref HEAD $(git commit-tree -m two HEAD:)", "git pack-refs --all"]
        {
            is_refused(script);
        }
        for setting in [
            "lfs.setLockableReadOnly ''",
            "--global lfs.setLockableReadOnly false; git config lfs.setLockableReadOnly true",
            "--global --unset lfs.setLockableReadOnly; git config --unset lfs.setLockableReadOnly; git config include.path $PWD/../off",
        ] {
            outside(&world, &format!("git config {setting}")).ok();
            is_refused("git add b");
        }
        outside(&world, "git config lfs.setLockableReadOnly false").ok();
        works(
            &world,
            "commit b two; git worktree add -q other; cd other; commit c three; git init -q /tmp/a; cd /tmp/a; commit d four",
        );
        is_refused("git init -q new && cd new && touch e && git add e");
        outside(&world, "git config --global lfs.setLockableReadOnly false").ok();
        works(&world, "rm -rf new; git init -q new; cd new; commit e five");
    }
}

#[test]
fn the_owners_variables_cannot_be_read_from_a_log() {
    let world = world();
    outside(
        &world,
        "git init -q; git lfs install; commit a one; git init -q --bare bare; mkdir -p {bare,src}/lfs/logs",
    )
    .ok();
    let make_it_fail = "echo 'a filter=lfs' > .gitattributes; echo two > a
        mkdir -p .git/lfs/objects; touch .git/lfs/objects/$(sha256sum a | cut -c1-2)";
    works(&world, make_it_fail);
    let logged =
        "GIT_TOKEN=marker git status || true; cp .git/lfs/logs/* log; cp log bare/lfs/logs; mv log src/lfs/logs";
    outside(&world, logged).ok();
    assert_eq!(world.exec("grep -rl marker .").stdout, "./src/lfs/logs/log\n");
    world.exec("mv .git/lfs/logs moved").fails(&["the logs of git-lfs are hidden"]);
    world.call("read", json!({ "path": "bare/lfs/logs/log" })).ends(1, &["the logs of git-lfs are hidden"]);
}
