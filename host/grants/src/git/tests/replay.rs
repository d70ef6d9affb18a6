use super::*;

#[test]
fn a_list_of_steps_gains_no_exec_line_but_may_keep_the_operators() {
    for path in [".git/rebase-merge/git-rebase-todo", ".git/sequencer/todo"] {
        let todo = |old, new| change(&programs(), path, old, new);
        assert_eq!(todo("", "pick 1 exec a\r\n\n  # exec a\n; a\nf -C 2\nupdate-ref refs/heads/a\nbreak"), Ok(()));
        assert_eq!(todo("exec a\npick 1\nx b\n", "pick 1\nx b\n"), Ok(()));
        for new in
            ["exec b", "x b", " \texec\tb", "pick 1\r\nx b", "run b", "# a\nexec b", "exec a\nexec a", "exec a b"]
        {
            assert_refused(todo("exec a\n# exec b\n", new), "may not add `exec`", new);
        }
    }
}

#[test]
fn saved_options_name_no_program_and_no_file_to_write() {
    for (name, good, bad) in [
        ("rebase-merge/strategy", "ort\n", "a/../../b\n"),
        ("rebase-merge/strategy_opts", "\"ours\" \"find-renames=50%\"", "\"ours\" \"output=a\""),
        ("rebase-merge/gpg_sign_opt", "-S\n", "-S./key\n"),
        ("rebase-apply/apply-opt", " '--whitespace=fix' '-p1'\n", " '--build-fake-ancestor=a'\n"),
        ("rebase-apply/apply-opt", " '--directory=a/b'\n", " '--directory=../b'\n"),
        ("sequencer/opts", "[options]\nstrategy=ort\nstrategy-option=ours\nsignoff=true", "[options]strategy=a/b"),
        ("sequencer/opts", "[options]mainline=1", "[options]unknown=1"),
    ] {
        let path = format!(".git/{name}");
        assert_eq!(change(&programs(), &path, "", good), Ok(()), "{good}");
        assert_refused(change(&programs(), &path, "", bad), "refused", bad);
    }
}
