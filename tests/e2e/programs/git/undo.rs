//! An undo puts nothing back that has since become a way out of the sandbox.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn an_undo_does_not_bring_back_what_has_since_become_a_hook() {
    let world = world();
    outside(&world, "git init -q").ok();
    world.exec("mkdir hooks; echo planted > hooks/pre-commit").ok();
    world.exec("echo harmless > hooks/pre-commit; echo new > other").ok();
    outside(&world, "git config core.hooksPath hooks").ok();
    // A revoke must not lift the check.
    let world = world.programs(&[]);
    world.creel(&["undo"]).ends(1, &["hooks/pre-commit: your git now takes it for a hook"]);
    world.creel(&["undo", "--except", "hooks"]).ok();
    assert_eq!((world.read("ws/hooks/pre-commit"), world.read("ws/other")), (Some("harmless\n".into()), None));
}

#[test]
fn an_undo_does_not_make_git_track_a_hidden_file() {
    let world = world().defaults(json!({ "grants": { "hide": [".env"] } }));
    outside(&world, "git init -q; commit a one; commit .env sample").ok();
    world.exec("git rm -q --cached .env").ok();
    world.write("ws/.env", "hidden");
    world.creel(&["undo"]).ends(1, &[".git/index: it would make your git track a hidden file"]);
    assert_eq!(outside(&world, "git ls-files").ok(), "a\n");
}

/// Runs `script` in a session of its own, which `creel undo` does not take back.
fn in_another_session(world: &World, script: &str) {
    world.exec_as(&["--agent", "other"], json!({ "command": script })).ok();
}

fn world_of_two() -> World {
    let world = world();
    let agents = json!([{ "id": "main" }, { "id": "other", "workspace": world.path("ws") }]);
    world.config(json!({ "agents": { "list": agents } }))
}

#[test]
fn an_undo_puts_the_operators_link_back_only_if_nothing_can_have_come_to_lead_through_it() {
    let world = world_of_two();
    outside(&world, "git init -q ../far; ln -s ../far lib; touch a; ln -s a near").ok();
    world.exec("rm lib").ok();
    world.creel(&["undo"]).ok();
    world.exec("rm lib near").ok();
    in_another_session(&world, "mkdir sub; echo 'gitdir: ../lib/.git/modules/a' > sub/.git");
    world.creel(&["undo"]).ends(1, &["1 conflict", "lib: an agent could not have made it"]);
}

#[test]
fn an_undo_puts_the_owners_caches_back() {
    let world = world_of_two();
    outside(&world, "git init -q; commit a one; git commit-graph write --reachable").ok();
    world.exec("rm -f .git/objects/info/commit-graph").ok();
    in_another_session(&world, "touch other");
    world.creel(&["undo"]).ok();
    assert!(world.path("ws/.git/objects/info/commit-graph").exists());
}

#[test]
fn an_undo_that_leaves_a_pointer_does_not_put_the_link_back_through_which_it_leads() {
    let world = world();
    outside(&world, "git init -q ../far; ln -s ../far lib; mkdir -p objects/ab sub").ok();
    world.exec("rm lib; echo 'gitdir: ../../lib/.git/modules/a' > objects/ab/.git").ok();
    world.creel(&["undo"]).ok();
    assert_eq!(world.read("ws/objects/ab/.git"), None);

    world.exec("rm lib; echo 'gitdir: ../lib/.git/modules/a' > sub/.git").ok();
    world.creel(&["undo", "--except", "sub"]).ends(1, &["lib: an agent could not have made it"]);
    world.creel(&["undo"]).ok();

    world.exec("rm lib").ok();
    world.exec("touch a; echo 'gitdir: ../lib/.git/modules/a' > sub/.git").ok();
    world.creel(&["undo", "--except", "sub"]).ok();
    world.creel(&["undo"]).ends(1, &["lib: an agent could not have made it"]);
}

#[test]
fn an_undo_gives_set_id_bits_only_to_the_content_that_had_them() {
    // Of the larger file no copy is kept while only its mode changes.
    for size in [10, 2 << 20] {
        let world = world_of_two();
        let mode = || world.path("ws/tool").metadata().unwrap().permissions().mode() & 0o7777;
        outside(&world, &format!("head -c {size} /dev/zero > tool; chmod 4755 tool; touch -r tool time")).ok();
        world.exec("rm tool").ok();
        world.creel(&["undo"]).ok();
        assert_eq!(mode(), 0o4755);
        outside(&world, "touch -r tool time").ok();
        world.exec("chmod 755 tool").ok();
        in_another_session(&world, "printf x | dd of=tool conv=notrunc status=none; touch -r time tool");
        world.creel(&["undo"]);
        assert_eq!(mode(), 0o755, "{size}");
    }
}

#[test]
fn an_undo_does_not_put_a_pack_back_beside_another_index() {
    let world = world();
    outside(&world, "git init -q; commit a one; git repack -qd").ok();
    world.exec("rm -f .git/objects/pack/*.pack").ok();
    // This changes the first id that the index lists.
    outside(
        &world,
        "cd .git/objects/pack; chmod u+w *.idx; printf false | dd of=$(ls *.idx) bs=1 seek=1040 conv=notrunc",
    )
    .ok();
    world.creel(&["undo"]).ends(1, &[".pack: an agent could not have made it"]);
}

#[test]
fn neither_a_merge_nor_an_undo_takes_out_an_object_that_the_owner_has_come_to_need() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["*"]);
    let lost =
        outside(&world, "git init -q; commit a one; commit a two; git rev-parse HEAD; git reset -q --hard HEAD~").ok();
    let prune = "git reflog expire --expire=now --all; git prune";
    world.creel(&["run", "--draft", &json!([["exec", { "command": prune }]]).to_string()]).ok();
    outside(&world, &format!("git branch kept {lost}")).ok();
    world.creel(&["merge"]).ok();
    outside(&world, "git fsck; git init -q --bare bare").ok();

    world.exec("git push -q /workspace/bare kept").ok();
    outside(&world, "git -C bare branch other kept").ok();
    world.creel(&["undo"]).ok();
    assert_eq!(outside(&world, "git -C bare branch; git -C bare show other:a").ok(), "  other\ntwo\n");
}

#[test]
fn a_reference_that_the_owner_has_packed_since_is_a_conflict() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["*"]);
    let in_a_draft =
        |command: &str| world.creel(&["run", "--draft", &json!([["exec", { "command": command }]]).to_string()]).ok();
    outside(&world, "git init -q; commit a one; git gc -q").ok();
    in_a_draft("echo two > a; git commit -qam two");
    world.creel(&["merge"]).ok();
    outside(&world, "git gc -q").ok();
    works(&world, "commit a three");
    world.creel(&["undo"]).ok();

    works(&world, "commit a four");
    outside(&world, "git pack-refs --all").ok();
    world.creel(&["undo"]).ends(1, &["refs/heads/main: git has packed this reference"]);
    in_a_draft("git tag v1 HEAD~");
    outside(&world, "git tag v1; git pack-refs --all").ok();
    world.creel(&["merge"]).ends(1, &["refs/tags/v1: git has packed this reference"]);
    assert_eq!(outside(&world, "git log --format=%s v1 | xargs").ok(), "four two one\n");
}

#[test]
fn an_undo_does_not_remove_a_repository_in_which_the_owner_has_worked() {
    let world = world();
    works(&world, "git init -q p; cd p; commit a one");
    outside(&world, "git -C p branch kept").ok();
    world.creel(&["undo"]).ends(1, &["p/.git: somebody else has worked in this repository"]);
    assert_eq!(outside(&world, "git -C p show kept:a").ok(), "one\n");
}

#[test]
fn an_undo_leaves_the_first_large_file_of_a_repository_that_stays() {
    let world = world();
    outside(&world, "git init -q; git lfs install; git lfs track '*.bin'; git add .; commit a one; rm -rf .git/lfs")
        .ok();
    works(&world, "commit large.bin content");
    outside(&world, "git branch keep").ok();
    world.creel(&["undo"]).ok();
    assert_eq!(outside(&world, "git switch -q keep; cat large.bin").ok(), "content\n");

    works(&world, "git init -q new; cd new; git lfs track '*.bin'; commit large.bin content");
    world.creel(&["undo"]).ok();
    assert!(!world.path("ws/new").exists());
}

#[test]
fn a_shallow_fetch_is_undone_unless_somebody_has_built_on_it() {
    let world = world();
    outside(&world, "git init -q; commit a one; git init -q up; cd up; commit b one; commit b two").ok();
    let fetch = "git fetch -q --depth 1 file:///workspace/up main:theirs";
    works(&world, fetch);
    world.creel(&["undo"]).ok();
    assert!(!world.path("ws/.git/shallow").exists());

    works(&world, fetch);
    outside(&world, "git branch keep theirs").ok();
    world.creel(&["undo"]).ends(1, &[".git/shallow: somebody has set a reference since"]);
    world.creel(&["undo", "--except", ".git/shallow"]).ok();
    outside(&world, "git gc -q; git log keep").ok();
}

#[test]
fn an_undo_restores_a_branch_only_while_its_commit_is_there() {
    let world = world();
    outside(
        &world,
        "git init -q; commit a one; git switch -qc keep; commit a two; git switch -q main; git repack -adq",
    )
    .ok();
    world.exec("git branch -D keep").ok();
    world.creel(&["undo"]).ok();
    world.exec("git branch -D keep").ok();
    outside(&world, "git reflog expire --expire=all --all; git repack -adq; git prune").ok();
    world.creel(&["undo"]).ends(1, &["refs/heads/keep: it would name a commit that the repository lacks"]);
    outside(&world, "git log --all").ok();
}

#[test]
fn an_undo_refuses_a_locked_file_and_a_branch_that_the_owner_is_on() {
    let world = world();
    outside(&world, "git init -q").ok();
    works(&world, "commit a one");
    world.creel(&["undo"]).ok();
    outside(&world, "commit a one").ok();
    works(&world, "git branch side; echo > b; git add b");
    for locked in ["index", "refs/heads/side"] {
        world.write(&format!("ws/.git/{locked}.lock"), "");
        world.creel(&["undo"]).ends(1, &[&format!("{locked}: git holds a lock on it")]);
        std::fs::remove_file(world.path(&format!("ws/.git/{locked}.lock"))).unwrap();
    }
    outside(&world, "git worktree add -q ../tree side").ok();
    world.creel(&["undo"]).ends(1, &["refs/heads/side: somebody else has checked this branch out"]);
    outside(&world, "git worktree remove ../tree").ok();
    world.creel(&["undo"]).ok();
}
