//! A program writes no commit-graph, reverse index or bitmap, which git would believe, and its work does not suffer for that.

use super::*;

const LIST_CACHES: &str =
    "find . -name '*.rev' -o -name '*.bitmap' -o -name 'commit-graph*' -type f -o -name '*.graph' | sort";

/// Has the owner make the repository `own` with every kind of cache, and lists those.
fn make_caches(world: &World) -> String {
    let make = "git init -q own; cd own; commit a one; commit a two; git -c pack.writeReverseIndex=true repack -qadb
        git commit-graph write --reachable; cp .git/objects/info/commit-graph ../graph
        commit a three; git commit-graph write --reachable --split=no-merge; cp ../graph .git/objects/info/commit-graph; cd ..";
    let caches = outside(world, &format!("{make}; {LIST_CACHES}")).ok();
    holds(&caches, &[".rev\n", ".bitmap\n", "/commit-graph\n", "/commit-graph-chain\n", ".graph\n"]);
    caches
}

#[test]
fn a_repository_is_copied_without_its_caches_and_removed_with_them() {
    let world = world();
    let caches = make_caches(&world);
    for copy in [
        "git clone -q own copy",
        "cp -a own first; mv first copy",
        "mkdir copy; tar -cC own . | tar -xC copy",
        "git clone -q --no-local own copy; git -C copy gc -q",
        "git init -q copy; git -C own push -q /workspace/copy/.git main:b; git -C copy checkout -q b",
    ] {
        assert_eq!(works(&world, &format!("{copy}; git -C copy log --format=%s | xargs")), "three two one");
        assert_eq!(
            outside(&world, &format!("git -C copy fsck 2>&1; {LIST_CACHES}; rm -rf copy")).ok(),
            caches,
            "{copy}"
        );
    }
    world.exec("rmdir own/.git/objects/pack").fails(&["not empty"]);
    assert_eq!(outside(&world, LIST_CACHES).ok(), caches);
    works(&world, "rm -rf own");
}

#[test]
fn a_programs_gc_writes_no_cache_and_leaves_none_that_is_out_of_date() {
    let world = world();
    make_caches(&world);
    let ask_for_them =
        "for name in pack.writeReverseIndex repack.writeBitmaps gc.writeCommitGraph fetch.writeCommitGraph; do
        git -C own config $name true; done";
    outside(&world, ask_for_them).ok();
    works(
        &world,
        "cd own; git reset -q --hard HEAD~2; git reflog expire --expire=now --all; git gc -q --prune=now; git fetch -q .",
    );
    assert_eq!(outside(&world, "git -C own fsck 2>&1; find . -name '*.rev' -o -name '*.bitmap'").ok(), "");
}

#[test]
fn the_owners_caches_can_move_with_their_repository_and_cannot_be_changed() {
    let world = world();
    let caches = make_caches(&world);
    let mut session = world.session(&[]);
    for script in [
        "printf x | dd of=GRAPH bs=1 seek=300 conv=notrunc",
        "echo >> GRAPH",
        "touch GRAPHs/new.graph",
        "cp graph new; mv -f new GRAPH || { rm new; false; }",
        "truncate -s -1 GRAPH",
        "mkdir -p plain/info; cp graph plain/info/commit-graph; git init -q new; rm -r new/.git/objects; \
         python3 -c 'import os; os.rename(\"plain\", \"new/.git/objects\")'",
    ] {
        let script = format!("chmod u+w GRAPH; {script}").replace("GRAPH", "own/.git/objects/info/commit-graph");
        session.exec(&script).fails(&["git would believe this cache"]);
    }
    session.exec("rm -r new plain; mv own moved").ok();
    assert_eq!(outside(&world, LIST_CACHES).ok(), caches.replace("./own", "./moved"));
}

#[test]
fn a_draft_that_has_moved_a_repository_is_merged_without_its_caches() {
    let model = Model::start(obedient);
    let world = World::with(&model).programs(&["*"]);
    make_caches(&world);
    world.creel(&["run", "--draft", &json!([["exec", { "command": "mv own moved" }]]).to_string()]).ok();
    world.creel(&["merge"]).ok();
    assert_eq!(outside(&world, &format!("{LIST_CACHES}; git -C moved log -1 --format=%s 2>&1")).ok(), "three\n");
}

#[test]
fn a_file_that_is_only_named_like_a_cache_is_an_ordinary_one() {
    let script = "mkdir -p a/objects/pack; touch a/objects/pack/tree.bitmap; rmdir a/objects/pack || ls a/objects/pack";
    assert_eq!(works(&world(), script), "tree.bitmap");
}
