//! A program's git notices a file that was replaced by one of the same size and time.

use super::*;

/// Commits two files that differ only in content. They are older than the index, so git trusts their times.
const TWINS: &str =
    "echo 8080 > prod; echo 9090 > next; touch -d 2020-01-01 prod next; git add .; git commit -qm twins";
const PROMOTE: &str = "mv next prod; git add -A; git commit -qm promote; git show HEAD:prod";

#[test]
fn a_file_that_a_program_has_replaced_is_committed() {
    for repository in ["git init -q", "git init -q --object-format=sha256", "git init -q; git config index.version 4"] {
        let world = world();
        outside(&world, &format!("{repository}; {TWINS}")).ok();
        let drafted = world.exec_as(&["--draft"], json!({ "command": PROMOTE })).ok();
        assert_eq!((drafted.as_str(), works(&world, PROMOTE).as_str()), ("9090\n", "9090"), "{repository}");
        assert_eq!(outside(&world, "git fsck; git status --short").ok(), "");
    }
}

#[test]
fn a_replaced_file_is_committed_in_every_kind_of_work_tree() {
    let submodule =
        "git init -q lib; git -C lib commit -qm a --allow-empty; git init -q; git submodule -q add /workspace/lib sub";
    for start in [
        "cd; git init -q",
        "git init -q; git commit -qm a --allow-empty; git worktree add -q tree; cd tree",
        &format!("{submodule}; cd sub"),
        // Git's own check goes by the second of the change, or by the inode.
        "cd $TMPDIR; git init -q",
    ] {
        assert_eq!(works(&world(), &format!("{start}; {TWINS}; {PROMOTE}")), "9090", "{start}");
    }
}

#[test]
fn the_owners_replacement_is_seen_and_not_overwritten() {
    let world = world();
    outside(&world, &format!("git init -q; commit prod old; git branch old; {TWINS}")).ok();
    let mut session = world.session(&[]);
    assert_eq!(session.exec("git status --short").ok(), "");
    outside(&world, "cp -p next prod").ok();
    let index = std::fs::read(world.path("ws/.git/index")).unwrap();
    assert_eq!(session.exec("git fsck && git status --short").ok(), " M prod\n");
    session.exec("git switch old").fails(&["would be overwritten"]);
    outside(&world, "echo 8080 > prod; touch -r next prod").ok();
    // `diff-files` trusts the times, so it shows that creel has compared the content.
    assert_eq!(session.exec("git diff-files").ok(), "");
    assert_eq!(std::fs::read(world.path("ws/.git/index")).unwrap(), index);
}

#[test]
fn a_hidden_file_that_was_replaced_still_looks_unchanged() {
    let world = world().defaults(json!({ "grants": { "hide": ["prod"] } }));
    outside(&world, &format!("git init -q; {TWINS}; cp -p next prod")).ok();
    assert_eq!(world.exec("git diff-files").ok(), "");
}
