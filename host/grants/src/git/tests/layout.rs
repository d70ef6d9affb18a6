use std::path::Path;

use super::*;
use crate::git::Guarded;

#[test]
fn a_program_may_change_gits_data_and_a_component_may_not() {
    let (component, programs) = permits("");
    let data = "HEAD HEAD.lock config.lock index.lock packed-refs.new objects/ab/tmp_obj_x refs/heads/config \
        refs/heads/hooks/x logs/refs/stash hooks hooks/pre-commit.sample info/exclude MERGE_HEAD COMMIT_EDITMSG \
        rebase-merge/git-rebase-todo.lock rebase-apply/0001 worktrees/a/HEAD lfs/objects/ab modules/a/b/refs/heads/x";
    for name in data.split(' ') {
        let path = format!("a/.git/{name}");
        assert_eq!(change(&programs, &path, "", "anything"), Ok(()), "{name}");
        assert!(file(&component, FileOp::Write, &path).is_err(), "{name}");
    }
}

#[test]
fn hooks_and_unknown_names_stay_refused_under_every_reading() {
    let paths = ".git/hooks/pre-commit .GIT/Hooks/pre-commit .git/hooks/a.sample/b .git/hooks/pre-commit.lock \
        .git/unknown .git/config/a .git/remotes/origin .git/branches/origin .git/info/a .git/rebase-merge/cmd .git/lfs/config \
        .git/worktrees/a/hooks/pre-commit .git/worktrees/a/worktrees/b/HEAD .git/modules/a/hooks/pre-commit \
        .git/modules/a/refs/heads/b/hooks/pre-commit .git/worktrees/a/modules/b/hooks/x .git/refs/a/.git/config \
        .git/logs/commondir .git/modules/a/.git .claude/.git/HEAD .git/refs/.vscode/a \
        .claude/a /tmp/a/.git/hooks/pre-commit";
    for path in paths.split(' ') {
        assert_refused(change(&programs(), path, "", ""), "files that run code", path);
    }
    assert_refused(change(&programs(), ".git/refs/heads/a/objects", "", ""), "choose a name", "a branch");
    assert_refused(change(&programs(), ".git/worktrees/objects", "", ""), "choose a name", "a work tree");
    assert_refused(change(&programs(), ".git/modules/a/info/grafts", "", ""), "files that run code", "grafts");
}

#[test]
fn a_pattern_for_another_name_opens_no_repository_below_that_name() {
    for name in [".gitattributes", ".lfsconfig", "HEAD", ".vscode", "hooks", "config"] {
        let (component, programs) = permits(&format!("programs: ['git'], writable: ['{name}']"));
        for permit in [&component, &programs] {
            assert_refused(change(permit, &format!("{name}/.git/hooks/a"), "", ""), "a name that ends in `.git`", name);
            assert_refused(change(permit, &format!("{name}/a/.git"), "", "gitdir: /etc"), "refused", name);
            assert_refused(change(permit, ".git/config", "", "[core] pager = a"), "refused", name);
            assert_refused(change(permit, &format!("{name}/HEAD"), "", "ref: refs/a"), "a bare git repository", name);
            assert_eq!(change(permit, name, "", "* lockable"), Ok(()));
        }
    }
    assert_eq!(change(&permits("writable: ['.claude']").1, ".claude/a/.git/refs/heads/a", "", ""), Ok(()));
    for (pattern, path, is_lifted) in
        [("a/*", "a/HEAD", false), ("*/*", "a/HEAD", false), ("a/HEAD", "a/HEAD", true), ("*.git", "a.git/HEAD", true)]
    {
        let permit = permits(&format!("writable: ['{pattern}']")).1;
        assert_eq!(change(&permit, path, "", "ref: refs/a").is_ok(), is_lifted, "{pattern}");
    }
    for grants in ["writable: ['a']", "programs: ['git'], writable: ['**']"] {
        assert_eq!(change(&permits(grants).0, "a/.git/hooks/b", "", ""), Ok(()), "{grants}");
    }
}

#[test]
fn attributes_that_cannot_be_read_count_as_lockable() {
    let disk = crate::Disk { start_of: |_, _| None, ..programs().disk };
    assert!(crate::git::lfs::has_lockable_line(Path::new("/ws/.gitattributes"), disk));
}

#[test]
fn other_rules_bind_programs_in_a_git_folder_too() {
    assert_refused(change(&permits("readOnly: ['.git']").1, ".git/HEAD", "", ""), "it is read-only", "readOnly");
}

#[test]
fn a_file_is_guarded_wherever_git_could_read_it_unless_the_operator_says_otherwise() {
    let (_, permit) = permits("writable: ['open', 'named/.git']");
    for (host, kind) in [
        ("/ws/.git/config", Some(Guarded::Config)),
        ("/ws/.git/worktrees/a/config.worktree", Some(Guarded::Config)),
        ("/ws/.git/modules/a/refs/heads/CONFIG", Some(Guarded::Config)),
        ("/ws/.git/modules/a/b/rebase-merge/git-rebase-todo", Some(Guarded::Todo)),
        ("/ws/.git/modules/a/refs/remotes/origin", Some(Guarded::RemoteFile)),
        ("/ws/a/.git", Some(Guarded::GitFile)),
        ("/h/scratch/1/tmp/.git/config", Some(Guarded::Config)),
        ("/ws/a/Head", Some(Guarded::Head)),
        ("/ws/.git/HEAD", Some(Guarded::Reference)),
        ("/ws/.git/logs/HEAD", None),
        ("/ws/config", None),
        ("/ws/.gitignore", None),
        ("/ws/open/.git/config", Some(Guarded::Config)),
        ("/ws/named/.git/config", None),
        ("/ws/open/HEAD", Some(Guarded::Head)),
        ("/h/scratch/1/tmp/HEAD", Some(Guarded::Head)),
        ("/h/scratch/1/programs/homes/shell/HEAD", None),
        ("/h/scratch/1/programs/homes/shell/.git/config", None),
    ] {
        assert_eq!(permit.guarded(Path::new(host)), kind, "{host}");
    }
    assert_refused(change(&permit, ".git/modules/a/remotes/b", "", "URL: ./a"), "git remote add", "a remote's file");
}

#[test]
fn nobody_makes_a_bare_repository_in_a_folder_that_others_use() {
    let id = "0123456789abcdefABCD".repeat(2);
    let (component, programs) = permits("");
    for permit in [component, programs] {
        for head in ["ref: refs/heads/main\n", "ref:\n\t refs/", &id, &format!("{id} and more")] {
            assert_refused(change(&permit, "HEAD", "", head), "$HOME or $TMPDIR", head);
            assert_refused(change(&permit, "other/HEAD", "no head", head), "grants.writable", head);
            for path in ["/tmp/a.git/HEAD", "/data/a.git/HEAD"] {
                assert_eq!(change(&permit, path, "", head).is_err(), permit.is_for_programs(), "{path}");
            }
        }
        for head in ["ref: refs/heads/main\n", &id] {
            assert_eq!(change(&permit, "theirs.git/HEAD", "ref: refs/heads/old", head), Ok(()));
        }
        for text in ["", "<title>a</title>", "ref: elsewhere", &id[1..]] {
            assert_eq!(change(&permit, "head", "", text), Ok(()));
        }
    }
}

#[test]
fn only_gits_own_test_of_links_counts_as_that() {
    let (component, programs) = permits("");
    let is_test = |permit: &Permit, link, target| permit.is_gits_link_test(Path::new(link), Path::new(target));
    assert!(is_test(&programs, "/ws/.git/tA1b2C3", "testing"));
    assert!(!is_test(&component, "/ws/.git/tA1b2C3", "testing"));
    for (link, target) in [("/ws/.git/tA1b2C3", "config"), ("/ws/.git/hooks", "testing"), ("/ws/tA1b2C3", "testing")] {
        assert!(!is_test(&programs, link, target), "{link}");
    }
}

#[test]
fn the_folder_of_work_trees_cannot_become_a_repository() {
    let may_write = |path| change(&programs(), path, "", "").is_ok();
    let paths =
        [".git/worktrees/topic", ".git/worktrees/objects", ".git/worktrees/objects/head", ".git/worktrees/commondir"];
    assert_eq!(paths.map(may_write), [true, false, false, false]);
}

#[test]
fn repositories_are_guarded_against_a_program_that_needs_no_grant() {
    let (component, server) = permits("");
    assert_eq!([component, server].map(|permit| permit.refuses_git_pointer(Path::new("/ws/origin"))), [false, true]);
}

#[test]
fn a_lock_can_steer_git_as_its_file_can() {
    let can_steer = |name| crate::git::can_steer_git(&Path::new("/ws/.git").join(name), programs().disk);
    assert_eq!(["config.lock", "packed-refs.new", "description.lock"].map(can_steer), [true, true, false]);
}

#[test]
fn a_mount_that_is_too_large_to_search_for_hooks_is_read_only() {
    let config = crate::tests::config("{ agents: { defaults: { grants: { programs: ['git'] } } } }");
    let disk = crate::Disk {
        repositories_in: |_| crate::Repositories { is_cut_short: true, ..Default::default() },
        ..programs().disk
    };
    let permit = crate::Authority::resolve(&config, &crate::tests::root("main"), disk).unwrap().file_tools_permit();
    assert_refused(change(&permit, "a", "", "a"), "grant writing in smaller folders", "the workspace");
}

#[test]
fn nothing_is_writable_while_a_config_cannot_be_opened() {
    let config = crate::tests::config("{ agents: { defaults: { grants: { programs: ['git'] } } } }");
    let disk = crate::Disk {
        repositories_in: |_| crate::Repositories { folders: vec!["/ws/a".into()], ..Default::default() },
        start_of: |file, _| (!file.ends_with("a/.git/config")).then(Vec::new),
        ..programs().disk
    };
    let permit = crate::Authority::resolve(&config, &crate::tests::root("main"), disk).unwrap().file_tools_permit();
    assert_refused(change(&permit, "b", "", "b"), "/ws/a is unreadable", "a file beside it");
}
