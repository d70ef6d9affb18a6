//! Ordinary work with git meets no refusal.

use super::*;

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
        git branch fix/lfs/logs/a; git branch fix/refs/replace/a; git branch -m config feature/done; git branch -qD merged; git tag -am release v1; git notes add -m note
        git bisect start HEAD main~2; git bisect reset
        git update-index --index-version 4 --split-index; commit d seven; git update-index --no-split-index
        git gc -q --prune=now; git fsck --no-dangling
    "#;
    works(&world, script);
    let log = outside(&world, "git fsck --no-dangling; git status --porcelain; git log --format=%s").ok();
    assert_eq!(log, "seven\nthree\namended\nfive\nfour\none\n");
}

#[test]
fn a_program_clones_pushes_and_uses_work_trees_and_submodules_and_removes_them_all() {
    let world = world();
    let script = r#"
        git init -q --bare $HOME/origin.git; git init -q first; cd first
        mkdir docs src; commit docs/a one; commit src/a two
        git config extensions.worktreeConfig true; git remote add lazy /tmp/a; git config extensions.partialClone lazy
        git config --unset extensions.partialClone; git remote remove lazy
        git remote add origin $HOME/origin.git; git push -qu origin main; cd ..
        git clone -q $HOME/origin.git second; cd second; commit a three; git push -q; cd ../first
        git pull -q --rebase; git remote rename origin upstream; git fetch -q --prune upstream; cd ..
        git clone -q first local; git clone -q --shared first shared
        git -C $HOME/origin.git config uploadpack.allowFilter true
        git clone -q --depth 1 --sparse --filter=blob:none file://$HOME/origin.git sparse; cd sparse
        git sparse-checkout add docs; test -f docs/a; test ! -e src; git fetch -q --unshallow; cd ../first
        git worktree add -q ../tree; (cd ../tree; commit b four; git rebase -q --force-rebase main)
        git worktree move ../tree ../moved; git worktree add -q /tmp/tree2; git worktree remove /tmp/tree2
        git submodule -q add $HOME/origin.git lib/config; git commit -qm submodule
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
fn a_program_works_in_a_repository_whose_owner_has_switched_on_extensions_of_the_index() {
    let world = world();
    let layout = "git init -q; mkdir a b; commit a/a one; commit b/b two; git config index.threads 4
        git config core.untrackedCache true; git config core.splitIndex true; git sparse-checkout set a";
    outside(&world, layout).ok();
    for content in ["three", "four"] {
        outside(&world, "git status; git update-index --force-write-index").ok();
        works(&world, &format!("commit a/a {content}"));
    }
    assert_eq!(outside(&world, "git status --porcelain; git ls-files").ok(), "a/a\nb/b\n");
}

#[test]
fn the_ways_round_a_refusal_that_the_manual_gives_work() {
    let world = world();
    outside(
        &world,
        "git init -q far; cd far; mkdir .vscode; ln -s /etc/hosts link; git add link; commit .vscode/a one",
    )
    .ok();
    let clone = "git clone -qn -c core.symlinks=false /workspace/far near; cd near
        git sparse-checkout set --no-cone '/*' '!.vscode'; git checkout -q; commit b two; git worktree add -q ../tree";
    works(&world, clone);
    assert_eq!(outside(&world, "git -C near worktree repair ../tree; git -C tree status --porcelain").ok(), "");
    assert_eq!(works(&world, "cd tree; commit c three; git ls-files .vscode"), ".vscode/a");
}

#[test]
fn a_repository_with_a_large_index_can_be_copied_and_a_forged_one_stays_unusable() {
    let world = world();
    outside(&world, "git init -q one; cd one; touch {1..4000}; mkdir zz; git add .; commit zz/a a").ok();
    works(&world, "mkdir two three; cp -r one/.git two; tar c -C one .git | tar x -C three");
    assert_eq!(outside(&world, "for a in two three; do git -C $a ls-files | wc -l; done").ok(), "4001\n4001\n");
    world
        .exec("rm two/.git/index; sed s,zz/a,../a, one/.git/index | dd of=two/.git/index bs=4K")
        .fails(&["outside the work tree"]);
    assert_eq!(outside(&world, "git -C two ls-files").code, 128);
}

#[test]
fn a_commit_in_the_owners_local_clone_neither_touches_nor_copies_its_shared_pack() {
    let world = world();
    let show = "stat -c '%h %Y' .git/objects/pack/*.pack";
    let clone = "git init -q ../far; (cd ../far; commit a one; git gc -q; touch -d @5 .git/objects/pack/*); git clone -q ../far .";
    outside(&world, clone).ok();
    works(&world, "commit b one; git fsck");
    assert_eq!(outside(&world, show).ok(), "2 5\n");
}

#[test]
fn a_commit_can_be_given_a_trailer() {
    let script = "git init -q; commit a one; git commit -q --amend --no-edit --trailer 'Topic: a'; git log --format=%B | grep Topic";
    assert_eq!(works(&world(), script), "Topic: a");
}

#[test]
fn a_commit_in_a_repository_with_a_sparse_index_is_refused_before_the_branch_moves() {
    let world = world();
    outside(&world, "git init -q; commit a one; git config index.sparse true").ok();
    world.exec("echo two > a; git commit -qam two").fails(&["index.sparse"]);
    assert_eq!(outside(&world, "git log --format=%s").ok(), "one\n");
}

#[test]
fn a_harmless_switch_may_be_written_in_any_letter_case() {
    let script = "git init -q; git config commit.gpgSign False; git config pack.threads 1; git config format.signOff true; commit a one";
    works(&world(), script);
}
