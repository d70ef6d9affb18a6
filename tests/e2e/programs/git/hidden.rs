//! A hidden file that git does not track stays untracked, so git outside never reads it.

use super::*;

const TRACKS: &str = "it would make your own git track";

fn world_that_hides(patterns: &[&str]) -> World {
    world().defaults(json!({ "grants": { "hide": patterns } }))
}

/// A script that puts `path` in the index of the repository at `git_folder`, without reading the file.
fn track(git_folder: &str, path: &str) -> String {
    format!("git --git-dir={git_folder} update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),{path}")
}

#[test]
fn an_index_cannot_gain_a_hidden_name() {
    let world = world_that_hides(&[".env", "secrets", "*.pem", "app/key"]);
    outside(&world, "git init -q; commit tracked.pem one; mkdir secrets app; echo a > .env; echo b > secrets/key").ok();
    let mut session = world.session(&[]);
    for path in [".env", "secrets/key", "secrets", "missing.pem"] {
        session.exec(&track(".git", path)).fails(&[TRACKS, path]);
    }
    let respell = format!("{}; sed s,aaaaaa,./.env, .git/index > new; mv new .git/index", track(".git", "aaaaaa"));
    session.exec(&respell).fails(&[TRACKS]);
    session.exec(&format!("git init -q a; {}; mkdir b", track("a/.git", "key"))).ok();
    session.exec("mv a/.git b && mv b/.git app").fails(&[TRACKS]);
    assert_eq!(outside(&world, "git ls-files").ok(), "aaaaaa\ntracked.pem\n");
}

#[test]
fn a_hidden_name_that_is_tracked_does_not_hinder_git() {
    let world = world_that_hides(&["*.pem"]);
    outside(&world, "git init -q; commit a.pem one; commit b one").ok();
    world.exec("echo two > b; git commit -qm two b && git reset -q HEAD~ && git add b").ok();
    assert_eq!(outside(&world, "git ls-files").ok(), "a.pem\nb\n");
    world.exec("git clone -qn . /tmp/copy && cd /tmp/copy && git reset -q").ok();
}

#[test]
fn the_index_of_a_submodule_or_a_linked_work_tree_names_no_hidden_file_in_any_folder() {
    let world = world_that_hides(&["app/config/key", "app/secrets"]);
    let layout = "git init -q; commit a one; git init -q --bare .git/modules/m; git worktree add -q tree
        mkdir -p app/config app/secrets; echo a > app/config/key; echo b > app/secrets/notes";
    outside(&world, layout).ok();
    let mut session = world.session(&[]);
    for git_folder in [".git/modules/m", ".git/worktrees/tree"] {
        for path in ["key", "config/key", "secrets/notes"] {
            session.exec(&track(git_folder, path)).fails(&[TRACKS]);
        }
        for path in ["notes", "secrets/other", "keys"] {
            session.exec(&track(git_folder, path)).ok();
        }
    }
    session.exec(&track(".git", "key")).ok();
    session.exec("echo 'gitdir: ../../.git' > app/config/.git").fails(&["a folder that holds hidden ones"]);
    session.exec("mkdir app/other; echo 'gitdir: ../../.git/modules/m' > app/other/.git").ok();
}

#[test]
fn a_work_tree_outside_the_mounts_gains_no_tracked_file_and_stays_linked() {
    let world = world();
    let layout = "git init -q; commit a one; git worktree add -q ../far; echo a > ../far/notes
        git init -q --bare .git/modules/m; git config -f .git/modules/m/config core.worktree ../../../../far";
    outside(&world, layout).ok();
    for git_folder in [".git/worktrees/far", ".git/modules/m"] {
        let forge = format!("git init -q /tmp/a; {}; cp /tmp/a/.git/index new", track("/tmp/a/.git", "notes"));
        world.exec(&format!("{forge}; mv new {git_folder}/index")).fails(&[TRACKS]);
    }
    world.exec("rm .git/worktrees/far/gitdir").fails(&["a work tree that the program may not change"]);
    world.exec("git worktree prune");
    assert_eq!(outside(&world, "git -C ../far status --porcelain").ok(), "?? notes\n");
}

#[test]
fn a_submodule_that_tracks_a_hidden_name_gets_no_other_work_tree() {
    let world = world_that_hides(&["app/key"]);
    let layout = "git init -q; git init -q ../lib; (cd ../lib; commit key sample); git submodule -q add ../lib
        mkdir app; echo hidden > app/key";
    outside(&world, layout).ok();
    let mut session = world.session(&[]);
    // A link to `app` could take the place of `empty`, or of `lib`.
    session.exec("mkdir empty; git config -f .git/modules/lib/config core.worktree ../../../empty").fails(&[TRACKS]);
    session.exec("echo 'gitdir: ../.git/modules/lib' > empty/.git").fails(&[TRACKS]);
    session.exec("mv lib moved").fails(&[TRACKS]);
    session.exec("cd lib; echo new > key; git commit -qam new").ok();
}

#[test]
fn an_index_that_is_sound_only_with_the_other_size_of_id_names_no_file_of_the_host() {
    let far = tempfile::Builder::new().prefix("").rand_bytes(5).tempdir_in("/");
    let Ok(far) = far else { return eprintln!("Skipped: only root can make a folder in /.") };
    // The length is one too great, which git does not mind. With ids of 32 bytes, the one path is `a`.
    let mut index = [&b"DIRC\0\0\0\x02\0\0\0\x01"[..], &[1; 60], b"\0\x09"].concat();
    index.extend(far.path().join("k").as_os_str().as_encoded_bytes());
    index.extend(b"\0\0\0\x01a\0");
    index.resize(124, 0);
    let world = world();
    outside(&world, "git init -q").ok();
    world.write("ws/new", index);
    world.exec("mv new .git/index").fails(&[TRACKS]);
}

#[test]
fn an_index_cannot_gain_a_path_in_creels_home() {
    let world = world();
    let world = world.defaults(json!({ "workspace": ".." }));
    outside(&world, "cd ..; git init -q").ok();
    for path in ["home/data/shell/main/a", "home/data/shell/other/a"] {
        world.exec(&track(".git", path)).fails(&[TRACKS]);
    }
}

#[test]
fn an_index_that_is_written_before_its_work_tree_is_named_has_no_hidden_name() {
    let world = world_that_hides(&[".env", "app/key"]);
    outside(&world, "git init -q; git init -q --bare .git/modules/m; git init -q other").ok();
    let mut session = world.session(&[]);
    session.exec(&track(".git/modules/m", ".env")).fails(&[TRACKS]);
    session.exec(&track(".git/modules/m", "key")).ok();
    session.exec("git config -f .git/modules/m/config core.worktree ../../../app").fails(&[TRACKS]);
    session.exec("mkdir app; echo 'gitdir: ../other/.git' > app/.git").fails(&["a folder that holds hidden ones"]);
}

#[test]
fn a_remote_or_an_alternate_cannot_name_a_repository_that_is_hidden() {
    let world = world_that_hides(&["vault"]);
    let on_the_host = tempfile::tempdir_in("/tmp").unwrap();
    let far = on_the_host.path().display();
    outside(&world, &format!("git init -q; git init -q vault; git init -q {far}")).ok();
    for script in [
        format!("git remote add a {}", world.host("ws/vault/.git")),
        format!("git remote add a {far}"),
        "git remote add a /workspace/vault".into(),
        "echo ../../vault/.git/objects > .git/objects/info/alternates".into(),
    ] {
        world.exec(&script).fails(&["which the program may not read"]);
    }
}

#[test]
fn no_entry_of_an_index_leads_through_a_link_to_a_file_that_the_program_may_not_read() {
    let world = world_that_hides(&["app/key"]);
    let layout = "git init -q; mkdir moved app docs ../far; commit moved/a one; git worktree add -q tree
        rm -r moved; ln -s ../far moved; ln -s ../far out; ln -s app in; ln -s docs open; ln -s ../../far docs/deep
        git init -q other; mkdir other/deep; git -C other update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),deep/a
        git init -q --bare .git/modules/m; cp other/.git/index .git/modules/m";
    outside(&world, layout).ok();
    let mut session = world.session(&[]);
    for path in ["out/a", "in/key", "open/deep/a", "moved/a"] {
        session.exec(&track(".git", path)).fails(&[TRACKS, path]);
    }
    session.exec(&track(".git/worktrees/tree", "deep/a")).fails(&[TRACKS]);
    for repository in ["../.git", "/workspace/.git"] {
        session.exec(&format!("echo 'gitdir: {repository}/modules/m' > docs/.git")).fails(&[TRACKS]);
        session.exec(&format!("echo 'gitdir: {repository}' > docs/.git")).fails(&["only to a submodule or a linked"]);
    }
    session.exec("git init -q --bare ~/m; mkdir -p /tmp/.git/modules; cp -r ~/m /tmp/.git/modules").ok();
    session.exec(&track("/tmp/.git/modules/m", "deep/a")).fails(&[TRACKS]);
    session.exec("git config -f .git/modules/m/config core.worktree ../../../docs").fails(&[TRACKS]);
    let respell = format!("{}; sed s,zzzz,out/, .git/index > new; mv new .git/index", track(".git", "zzzz"));
    session.exec(&respell).fails(&[TRACKS]);
    session.exec(&format!("{} && git add out", track(".git", "open/a"))).ok();
}

#[test]
fn a_repository_that_does_not_name_its_work_tree_gains_no_tracked_file() {
    let world = world();
    outside(&world, "git init -q; git init -q --separate-git-dir=store ../far").ok();
    world.exec(&track("store", "notes")).fails(&["does not say where its work tree is"]);
}

#[test]
fn a_repository_keeps_the_name_of_a_work_tree_that_may_hold_hidden_files() {
    let world = world_that_hides(&["app/key"]);
    outside(&world, "git init -q other; git init -q main; cd main; commit a one; git worktree add -q ../app").ok();
    for script in ["rm main/.git/worktrees/app/gitdir", "mv main/.git/worktrees other/.git"] {
        world.exec(script).fails(&["it names a work tree that holds hidden files"]);
    }
}

#[test]
fn a_resolved_conflict_names_no_hidden_file() {
    let world = world_that_hides(&[".env"]);
    outside(&world, "git init -q; ln -s .. lnk").ok();
    let resolve = "git init -q ~/a; cd ~/a; commit a one; id=$(git rev-parse HEAD:a)
        printf '100644 %s %s\\taaaaa\\n' $id 2 $id 3 | git update-index --index-info; git rm -q --cached aaaaa";
    for (path, words) in [(".env", TRACKS), ("lnk/a", TRACKS), ("../aa", "outside the work tree")] {
        let forge = format!("sed s,aaaaa,{path:/<5}, .git/index > /workspace/new; cd /workspace; mv new .git/index");
        world.exec(&format!("{PRELUDE}{resolve}; {forge}")).fails(&[words]);
    }
    works(&world, &format!("{resolve}; cp .git/index /workspace/.git"));
    holds(&outside(&world, "git ls-files --resolve-undo").ok(), &["aaaaa"]);
}

#[test]
fn a_program_chooses_no_tree_that_the_owners_sparse_index_would_unfold() {
    let world = world();
    outside(&world, "git init -q; mkdir a b; commit a/a one; commit b/b two; git worktree add -q tree").ok();
    for script in [
        "git replace HEAD:b HEAD:a",
        "git tag a HEAD:a; mkdir -p .git/refs/replace; mv .git/refs/tags/a .git/refs/replace/$(git rev-parse HEAD:b)",
        "echo $(git rev-parse HEAD:a) refs/replace/$(git rev-parse HEAD:b) > .git/packed-refs",
    ] {
        world.exec(script).fails(&["one object in place of another"]);
    }
    world.exec("git symbolic-ref HEAD refs/replace/a").fails(&["no plain name"]);
    for (on, off, folder) in [
        ("sparse-checkout set --sparse-index a", "sparse-checkout reapply --no-sparse-index", "."),
        ("config index.sparse true", "config index.sparse ''", "tree"),
        ("config --global index.sparse 1", "config --global --unset index.sparse", "."),
    ] {
        outside(&world, &format!("git {on}")).ok();
        let add = format!(
            "cd {folder}; git --git-dir=/workspace/.git{} add a/a",
            if folder == "." { "" } else { "/worktrees/tree" }
        );
        world.exec(&format!("echo more >> {folder}/a/a; {add}")).fails(&["with index.sparse"]);
        outside(&world, &format!("git {off}")).ok();
        works(&world, &add);
    }
}

#[test]
fn git_takes_a_tracked_hidden_file_for_unchanged_so_that_it_can_stash_reset_and_abort() {
    let world = World::new().programs(&["*"]).defaults(json!({ "grants": { "hide": [".env*", "secrets"] } }));
    let track =
        "git init -q; mkdir secrets; echo a > .env.example; echo b > secrets/key; touch -d @5 .env.example secrets/key
        git add .; commit f one; git switch -qc other; commit f two; git switch -q main; commit f three";
    outside(&world, track).ok();
    world.write("ws/secrets/key", "changed by the owner");
    world.write("ws/secrets/untracked", "");
    let script = "echo more >> f; git stash -q; git stash pop -q; git reset -q --hard
        git rebase other > /dev/null 2>&1 || git rebase --abort; echo four > f; git commit -qam four; git status -s 2>&1; git show --format= --name-only";
    assert_eq!(world.exec(&format!("set -e; {script}")).ok(), "f\n");
    assert_eq!(world.read("ws/secrets/key").unwrap(), "changed by the owner");

    let mut session = world.session(&[]);
    for script in ["git status; stat secrets/key", "git hash-object secrets/key"] {
        session.exec(script).fails(&["it is hidden"]);
    }
    let as_git = "cp /usr/bin/stat $TMPDIR/git; $TMPDIR/git -c '%s %Y' secrets/key secrets/untracked";
    assert_eq!(world.exec(as_git).fails(&["it is hidden"]).stdout, "2 5\n");
    outside(
        &world,
        "git init -q inner; cd inner; mkdir secrets; echo a > secrets/key; touch -d @5 secrets/key; git add .",
    )
    .ok();
    let world = world.defaults(json!({ "grants": { "hide": ["secrets", "inner/.git"] } }));
    world.exec("cp /usr/bin/stat $TMPDIR/git; $TMPDIR/git inner/secrets/key").fails(&["it is hidden"]);
}

#[test]
fn a_tracked_hidden_file_does_not_look_changed_where_git_would_have_to_read_it() {
    let world = World::new().programs(&["*"]).defaults(json!({ "grants": { "hide": [".env"] } }));
    outside(&world, "git init -q; echo a > .env; touch -d @5 .env; git add .; commit f one; touch -d @5 .git/index")
        .ok();
    assert_eq!(world.exec("git status -s").ok(), "");
    // This leaves every size in the index at 0.
    outside(&world, "git read-tree HEAD").ok();
    assert_eq!(world.exec("git status -s").ok(), "");
}

#[test]
fn an_empty_hidden_file_that_is_tracked_does_not_stop_a_stash_or_a_reset() {
    let world = super::world().defaults(json!({ "grants": { "hide": ["secrets"] } }));
    outside(&world, "git init -q; mkdir secrets; touch -d 2020-01-01 secrets/.gitkeep; git add .; commit a one").ok();
    let script = "echo two > a; git stash -q; git stash pop -q; git reset -q --hard; cat a";
    assert_eq!(world.exec(&format!("{PRELUDE}{script}")).ok(), "one\n");
}
