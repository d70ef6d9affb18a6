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
    let script = "git init -q a; cd a; echo '* text=auto' > .gitattributes; echo '*.bin filter=lfs -text' > .gitattributes
        sed -i 1i'# not lockable' .gitattributes; git config -f .lfsconfig lfs.url https://a.test; git add .; commit a.bin one
        cd ..; inode=$(stat -c %i a); mv a b; test $inode = $(stat -c %i b); git -C b cat-file -p HEAD:a.bin; rm -rf b";
    assert_eq!(works(&world(), script), "size 4");
}

#[test]
fn no_lfsconfig_names_a_program_in_the_work_tree_or_in_the_history() {
    let world = world();
    outside(&world, "git init -q").ok();
    world.write("ws/planted", NAMES_A_PROGRAM);
    world.write("ws/including", format!("[include] path = {}", world.host("ws/planted")));
    let mut session = world.session(&[]);
    let through_a_pack = "git init -q ~/a; cp FILE ~/a; git -C ~/a add .; git -C ~/a commit -qm a
        git -c fetch.unpackLimit=1 fetch -q ~/a";
    for script in ["cp FILE .lfsconfig", "git hash-object -w FILE", through_a_pack] {
        let mut put = |file| session.exec(&format!("rm -rf ~/a; {}", script.replace("FILE", file)));
        put("including").fails(&["git-lfs could take settings from"]);
        put("planted").fails(&["git-lfs could run what"]);
    }
    session.exec("rm .lfsconfig; mkdir refs; cp planted refs/a; ln -s refs/a .lfsconfig").fails(&["cannot be a link"]);
}

#[test]
fn a_program_cannot_choose_which_files_lose_their_write_bits() {
    let world = world();
    outside(&world, "git init -q; mkdir art; echo '*.psd lockable' > art/.gitattributes").ok();
    let mut session = world.session(&[]);
    for script in [
        "echo '* lockable' > .gitattributes",
        "printf '* lock' > .gitattributes; echo able >> .gitattributes",
        "echo '* lockable' > .git/info/attributes",
        "cp art/.gitattributes new; mv new .gitattributes",
        "echo > art/.gitattributes",
    ] {
        session.exec(script).fails(&["a line with `lockable`"]);
    }
    session
        .exec("rm .gitattributes; mkdir refs; mv new refs/a; ln -s refs/a .gitattributes")
        .fails(&["cannot be a link"]);
    assert_eq!(session.exec("echo '*.md text' >> art/.gitattributes; wc -l < art/.gitattributes").ok(), "2\n");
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
