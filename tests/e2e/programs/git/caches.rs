//! No git outside believes a commit-graph, a reverse index or a bitmap that a program has written.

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
fn a_repository_is_copied_without_a_complaint_and_the_copy_keeps_no_cache() {
    let world = world();
    let caches = make_caches(&world);
    for copy in [
        "git clone -q own copy",
        "cp -a own first; mv first copy",
        "mkdir copy; tar -cC own . | tar -xC copy",
        "git clone -q own copy; git -C copy commit-graph write --reachable; git -C copy -c pack.writeReverseIndex=true repack -qadb",
    ] {
        let outcome = world.exec(&format!("set -e; {copy}; git -C copy fsck 2>&1; git -C copy log --format=%s 2>&1"));
        holds(&outcome.text, &["creel has removed the git caches"]);
        assert_eq!(outcome.ok(), "three\ntwo\none\n", "{copy}");
        assert_eq!(
            outside(&world, &format!("git -C copy fsck 2>&1; {LIST_CACHES}; rm -rf copy")).ok(),
            caches,
            "{copy}"
        );
    }
}

#[test]
fn a_programs_git_writes_no_cache_of_its_own_accord() {
    let world = world();
    make_caches(&world);
    let outcome = world.exec("git clone -q --no-local own copy && git -C copy gc -q");
    assert!(!outcome.text.contains("caches"), "{}", outcome.text);
    outcome.ok();
}

#[test]
fn your_git_ignores_a_programs_cache_while_that_program_runs() {
    let world = world();
    make_caches(&world);
    let mut session = world.session(&[]);
    for (number, write) in
        ["cp -f graph GRAPH", "cp graph new; mv -f new GRAPH", "rm -f GRAPH; cat graph >> GRAPH"].iter().enumerate()
    {
        let script = format!("{write}; cmp graph GRAPH && touch up{number}; sleep 60");
        let script = script.replace("GRAPH", "own/.git/objects/info/commit-graph");
        session.call("exec", json!({ "command": script, "background": true })).ok();
        eventually(|| world.path(&format!("ws/up{number}")).exists());
        holds(&outside(&world, "git -C own log 2>&1").ok(), &["commit-graph signature"]);
    }
}

#[test]
fn the_owners_caches_can_move_with_their_repository_and_cannot_be_changed() {
    let world = world();
    let caches = make_caches(&world);
    let mut session = world.session(&[]);
    for script in [
        "printf x | dd of=GRAPH bs=1 seek=300 conv=notrunc",
        "echo >> GRAPH",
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
