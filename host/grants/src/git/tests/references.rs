use super::*;

#[test]
fn a_symbolic_reference_names_only_a_plain_reference() {
    let places = "HEAD HEAD.lock ORIG_HEAD refs/heads/main refs/heads/main.lock worktrees/a/HEAD modules/a/b/HEAD \
        modules/a/refs/heads/main";
    let too_long = format!("ref: refs/{}/../../a", "a".repeat(5000));
    for path in places.split(' ').map(|place| format!(".git/{place}")) {
        for content in ["ref: refs/heads/main\n", "ref: refs/heads/修正/v1.0\r\n", "0123abcd\n", "other text"] {
            assert_eq!(change(&programs(), &path, "", content), Ok(()), "{path}: {content}");
        }
        for name in [
            "refs/../../a",
            "refs/a/MERGE_AUTOSTASH",
            "commondir",
            "/refs/a",
            "refs/a/objects/b",
            "refs/a.lock",
            "refs/a\n/b",
            "refs//a",
        ] {
            assert_refused(change(&programs(), &path, "", format!("ref: {name}\n")), "no plain name", name);
        }
        assert_refused(change(&programs(), &path, "", &too_long[..4096]), "no plain name", "a name that goes on");
    }
    let named_like_another_file = change(&programs(), ".git/modules/a/refs/heads/packed-refs", "", "ref: ../a");
    assert_refused(named_like_another_file, "no plain name", "a branch named packed-refs");
}

#[test]
fn nothing_is_left_that_would_make_a_plain_commit_touch_other_files() {
    for (name, content, reason) in [
        ("MERGE_AUTOSTASH", "0123abcd\n", "use `git stash`"),
        ("packed-refs", "0123abcd MERGE_AUTOSTASH\n", "use `git stash`"),
        ("MERGE_RR", "12\t.env\0", "rerere"),
        ("reftable/tables.list", "../../a.ref\n", "reftable"),
    ] {
        for folder in [".git", ".git/worktrees/a", ".git/modules/a/b"] {
            let path = format!("{folder}/{name}");
            assert_refused(change(&programs(), &path, "", content), reason, &path);
            assert_eq!(change(&programs(), &path, content, ""), Ok(()));
            assert_eq!(change(&programs(), &path, content, content).is_ok(), name != "packed-refs");
        }
    }
}

#[test]
fn no_pointer_leads_among_a_submodules_own_files() {
    let point_to = |name: &str| change(&programs(), "a/.git", "", format!("gitdir: ../.git/modules/{name}"));
    for name in ["a/refs/b", "a/logs", "a/b/logs/refs", "modules/logs", "a/modules", "a/worktrees/b/logs"] {
        assert_refused(point_to(name), "would lead git to", name);
    }
    for name in ["logs", "lib/config", "modules/a", "a/modules/logs", "a/worktrees/b"] {
        assert_eq!(point_to(name), Ok(()), "{name}");
    }
}
