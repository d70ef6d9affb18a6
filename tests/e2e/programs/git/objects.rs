//! No tree that a program stores can lead git out of the work tree.

use super::*;

const STRAY: &str = "it holds a tree that names ..";

/// Makes a repository in `$TMPDIR`, where nothing is judged. `$tree` names `..`, and is much like the tree of `HEAD`.
const FORGE: &str = r#"
git init -q $FORMAT $TMPDIR/a; cd $TMPDIR/a; for n in {1..50}; do echo $n > $n; done; git add .; git commit -qm one
inner=$(git rev-parse HEAD^{tree}); tree=$( (git ls-tree HEAD | tail -n 49; printf "040000 tree $inner\t..\n") | git mktree)
pack() { printf '%s\n' "$@" | git pack-objects -q $BASES ../p > /dev/null; }
"#;

#[test]
fn a_forged_tree_gets_in_neither_loose_nor_packed() {
    for (format, bases) in [("", ""), ("--object-format=sha256", "--delta-base-offset")] {
        let world = world();
        outside(&world, &format!("git init -q {format}")).ok();
        let mut session = world.session(&[]);
        let forge = format!("{PRELUDE}FORMAT={format} BASES={bases}{FORGE}pack $inner $tree; set +e");
        let stored =
            session.exec(&format!("{forge}; git verify-pack -v ../p-*.idx | grep -c \"^$tree.*$inner\"; echo $tree"));
        let stored = stored.ok();
        let (deltas, tree) = stored.trim().split_once('\n').unwrap();
        assert_eq!(deltas, "1");
        let loose = format!("objects/{}/{}", &tree[..2], &tree[2..]);
        session.exec(&format!("mkdir -p .git/objects/{}", &tree[..2])).ok();
        for script in [
            format!("git -C $TMPDIR/a cat-file tree {tree} | git hash-object -w -t tree --literally --stdin"),
            format!("cp $TMPDIR/a/.git/{loose} .git/{loose}"),
            format!("dd if=$TMPDIR/a/.git/{loose} of=.git/{loose} bs=7"),
            "git index-pack --stdin < $TMPDIR/p-*.pack".into(),
            "cp $TMPDIR/p-*.pack $TMPDIR/p-*.idx .git/objects/pack".into(),
            "cp $TMPDIR/p-*.idx $TMPDIR/p-*.pack .git/objects/pack".into(),
            "cp $TMPDIR/p-*.idx .git/objects/pack/.idx; cp $TMPDIR/p-*.pack .git/objects/pack/.pack".into(),
            "cp $TMPDIR/p-*.idx .git/objects/pack/..idx; cp $TMPDIR/p-*.pack .git/objects/pack/..pack".into(),
            "mkdir -p p; cp $TMPDIR/p-* p; rmdir .git/objects/pack; mv p .git/objects/pack".into(),
        ] {
            session.exec(&script).fails(&[STRAY]);
            assert_ne!(outside(&world, &format!("git cat-file -p {tree}")).code, 0, "{script}");
            session.exec(&format!("rm -rf .git/{loose} .git/objects/pack; mkdir .git/objects/pack")).ok();
        }
    }
}

#[test]
fn no_half_of_a_pack_is_left_for_git_outside_to_complete() {
    let world = world();
    outside(&world, "git init -q").ok();
    let mut session = world.session(&[]);
    let pack =
        format!("{PRELUDE}{FORGE}pack $inner; mv ../p-*.pack ../good.pack; mv ../p-*.idx ../good.idx; pack $tree");
    session.exec(&pack).ok();
    let mut in_packs = |script: &str| session.exec(&format!("cd .git/objects/pack; rm -f *; set -e; {script}"));
    let with_anothers_checksum = "(head -c -20 $TMPDIR/p-*.pack; tail -c 20 $TMPDIR/good.pack) > a; mv a a.pack";
    in_packs(with_anothers_checksum).fails(&["does not end in its own checksum"]);
    in_packs("cp $TMPDIR/good.idx a; mv a a.idx").fails(&["only beside that pack"]);
    in_packs("cp $TMPDIR/good.pack a.pack; cp $TMPDIR/p-*.idx a.idx").fails(&["only beside that pack"]);
    in_packs("(printf p; tail -c +2 $TMPDIR/good.pack) > a; mv a a.pack; cp $TMPDIR/good.idx a; mv a a.idx")
        .fails(&["only beside that pack"]);

    let is_usable = || outside(&world, "git show-index < .git/objects/pack/a.idx").code == 0;
    holds(&in_packs("cp $TMPDIR/good.idx a.idx").text, &["unless the same call copies its pack"]);
    assert!(!is_usable());
    in_packs("cp $TMPDIR/good.idx a.idx; cp $TMPDIR/good.pack a.pack").ok();
    assert!(is_usable());

    // At 95 GiB, git would take the placeholder for the start of an index of version 1.
    for growth in
        ["truncate -s 300M a.idx", "echo | dd of=a.idx bs=1M seek=300 conv=notrunc", "truncate -s 300M a; mv a b.idx"]
    {
        in_packs(&format!(r"printf '\376' | tee a > a.idx; {growth}")).fails(&["too many objects"]);
    }
}

#[test]
fn a_pack_is_not_read_by_any_other_list_than_its_own_index() {
    let world = world();
    outside(&world, "git init -q; commit a one; git repack -qd").ok();
    world.exec("git multi-pack-index write").fails(&["a multi-pack-index cannot be judged"]);
    outside(&world, "git multi-pack-index write").ok();
    world.exec("cd .git/objects/pack; cp *.pack copy; mv copy *.pack").fails(&["a multi-pack-index says where"]);
    assert_eq!(works(&world, "commit a two; git gc -q; git fsck; git log --format=%s | tail -n 1"), "one");
}

#[test]
fn an_object_cannot_get_another_id_by_a_move_of_its_folder() {
    let world = world();
    outside(&world, "git init -q; echo a | git hash-object -w --stdin").ok();
    world.exec("mv .git/objects/78 .git/objects/79").fails(&["a false id"]);
}

#[test]
fn a_history_with_deltas_can_be_cloned_copied_and_repacked() {
    let world = world();
    let history = "git init -q far; cd far; mkdir a; seq 20000 > a/long
        for n in {1..30}; do echo $n >> a/long; git add .; commit a/$n $n; done; git gc -q
        head -c 300K /dev/urandom > large; git add large; commit b loose";
    outside(&world, history).ok();
    let script =
        "git clone -q /workspace/far one; git clone -q file:///workspace/far two; cp -r two three; mv three four
        git -C four -c repack.useDeltaBaseOffset=false repack -qadf; git -C one gc -q";
    works(&world, script);
    assert_eq!(
        outside(&world, "for a in one two four; do git -C $a fsck --no-dangling; cat $a/b; done").ok(),
        "loose\n".repeat(3)
    );
}

#[test]
fn no_part_of_a_pack_is_overwritten() {
    let world = world();
    outside(&world, "git init -q; seq 2000 > a; git add a; git repack -qd; chmod u+w .git/objects/pack/*").ok();
    let rewrite = "cd .git/objects/pack; dd if=$(ls *.pack) of=$(ls *.pack) bs=300 skip=1 seek=1 count=1 conv=notrunc";
    world.exec(rewrite).fails(&["git could read it half changed"]);
}

#[test]
fn a_bare_repository_takes_no_grafts() {
    let world = world();
    outside(&world, "git init -q --bare a.git").ok();
    world.exec("printf %040d 1 > a.git/info/grafts").fails(&["another history"]);
}
