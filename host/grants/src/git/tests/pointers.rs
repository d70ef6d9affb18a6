use super::*;
use crate::{Disk, Trail};

#[test]
fn a_pointer_leads_only_to_a_protected_git_folder() {
    let (_, permit) = permits("writable: ['open/.git']");
    let good = "/workspace/.git/worktrees/a /ws/.git ../.git/modules/a/b /srv/.git /tmp/a/.git /data/.git \
        /run/creel/tmp/a/.git";
    for target in good.split(' ') {
        assert_eq!(change(&permit, "a/.git", "", format!("gitdir: {target}\r\n")), Ok(()), "{target}");
    }
    let bad = "../b . /workspace/b /ws/b ../.git/refs/heads/a ../.git/modules ../.git/worktrees/a/logs ../open/.git \
        ../b/../.git ../../etc/.git /etc/.git /tmp/a.git /h/scratch/1/tmp/.git /run/creel/tmp/a \
        ../../h/scratch/1/programs/homes/shell/.git ../../workspace/.git";
    for target in bad.split(' ') {
        let content = format!("gitdir: {target}\n");
        assert_refused(change(&permit, "a/.git", &content, &content), "would lead git to", target);
    }
    for content in ["../.git", "gitdir: ", "gitdir: ../b\0/.git", "gitdir: ../.git\n../b", "gitdir: ../.git "] {
        assert_refused(change(&permit, "a/.git", "", content), "refused", content);
    }
    assert_eq!(change(&permit, "a/.git", "gitdir: /elsewhere", ""), Ok(()));
}

#[test]
fn a_git_folder_is_not_protected_if_the_operator_opened_its_hooks() {
    let permit = permits("writable: ['b/.git/hooks']").1;
    assert_refused(change(&permit, "a/.git", "", "gitdir: ../b/.git"), "would lead git to", "open hooks");
}

#[test]
fn a_path_that_git_would_unquote_or_that_is_too_much_work_is_refused() {
    let alternates = |content: String| change(&programs(), ".git/objects/info/alternates", "", content);
    assert_refused(alternates("\"/ws/a\"/.git/objects".into()), "only the `objects`", "a quote");
    assert_refused(alternates("/ws/a/.git/objects\n".repeat(17)), "up to 16", "many lines");
    assert_refused(alternates(format!("/ws/{}.git/objects", "a/".repeat(64))), "at most 64 names", "a long path");
}

#[test]
fn a_pointer_is_judged_where_its_links_lead() {
    let trail = |path: &std::path::Path| {
        let real = path.to_string_lossy().replace("/ws/link", "/ws/open").replace("/workspace", "/h/workspace");
        Trail { real: real.into(), ..Trail::default() }
    };
    let mut permit = permits("writable: ['open/.git']").1;
    permit.disk = Disk { trail, ..permit.disk };
    for target in ["/ws/link/.git", "/workspace/.git"] {
        assert_refused(change(&permit, "a/.git", "", format!("gitdir: {target}")), "would lead git to", target);
    }
}

#[test]
fn the_other_paths_that_git_follows_are_held_to_the_same_rule() {
    for (path, good, bad) in [
        (".git/worktrees/a/commondir", "../..\n", "../../../a\n"),
        (".git/worktrees/a/gitdir", "/workspace/a/.git\n", "/home/a/.git\n"),
        (".git/worktrees/a/gitdir", "../../../a/.git\n", "/workspace/AGENTS.md\n"),
        (".git/worktrees/a/gitdir", "/tmp/a/.git\n", "../../../../tmp/a/.git\n"),
        (".git/objects/info/alternates", "/workspace/a/.git/objects\n", "/srv/.git/objects\n/ws/a/objects\n"),
        (".git/objects/info/alternates", "../../a/.git/objects\n", "/home/a/.git/objects\n"),
    ] {
        assert_eq!(change(&programs(), path, "", good), Ok(()), "{good}");
        assert_refused(change(&programs(), path, "", bad), "in the mounts", bad);
    }
}

#[test]
fn a_shared_work_tree_setting_cannot_be_resolved_from_another_folder() {
    for (path, target) in [(".git/commondir", "modules/a"), (".git/worktrees/a/commondir", "../../modules/a")] {
        assert_refused(change(&programs(), path, "", target), "must name its own repository", path);
    }
    assert_eq!(change(&programs(), ".git/worktrees/a/commondir", "", "/workspace/.git/\n"), Ok(()));
    let (config, own) = (".git/modules/a/config", "[core]worktree = ../../../a\n");
    assert_eq!(change(&programs(), config, "", own), Ok(()));
    assert_refused(change(&programs(), config, own, format!("{own}[extensions]worktreeConfig")), "set both", config);
}

#[test]
fn a_relative_pointer_leads_from_the_workspace_to_no_scratch_folder() {
    let mut authority = main_with("grants: { programs: ['git'] }");
    authority.keep_program_files_in("/h/scratch/1/programs".into());
    let permit = authority.permit_for_programs(&authority.file_tools_permit(), "shell").unwrap();
    let pointer = "gitdir: ../../h/scratch/1/tmp/.git";
    assert_refused(change(&permit, "a/.git", "", pointer), "would lead git to", pointer);
}
