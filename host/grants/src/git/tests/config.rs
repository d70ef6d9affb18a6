use std::io::Write;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::git::config::parse;
use crate::git::unprotected_code_settings;

fn set(old: &str, new: &str) -> Result<(), String> {
    change(&programs(), ".git/config", old, new)
}

#[test]
fn harmless_settings_come_and_go() {
    let config = "[core]\n\tbare = false\n\tfsmonitor = false\n[user]\nname = A\n[remote \"origin\"]\n\
        url = https://a.example/b.git\npushurl = git@a.example:b/c.git\nfetch = +refs/heads/*:refs/remotes/origin/*\n\
        [branch \"a/b.c\"]\ndescription = one\\ntwo\nremote = origin\npushRemote = .\n[submodule \"a\"]\nurl = /tmp/a.git\nupdate = rebase\n";
    assert_eq!((set("", config), set(config, "")), (Ok(()), Ok(())));
}

#[test]
fn a_setting_that_is_not_harmless_is_refused_by_name_in_every_spelling() {
    for (config, name) in [
        ("[core]\nfsmonitor = a", "core.fsmonitor"),
        ("\u{feff}[CORE]hooksPath=a", "core.hookspath"),
        ("[user]\r\nname = a\r\n[core] pager\r\n", "core.pager"),
        ("[user] # a \\\n[core]editor=a", "core.editor"),
        ("[user]name=a\\\\\n[alias]a=!b", "alias.a"),
        ("[user][core]sshCommand=a", "core.sshcommand"),
        ("[filter.A]clean=a", "filter.a.clean"),
        ("[user \"a\"]name=a", "user.a.name"),
        ("[include]path=../a", "include.path"),
        ("[includeIf \"gitdir:/\"]path=../a", "includeif.gitdir:/.path"),
        ("[remote \"a\"]uploadpack=a", "remote.a.uploadpack"),
        ("[remote \"ext::a\"]promisor", "remote.ext::a.promisor"),
        ("[branch \"a\"]remote=./a", "branch.a.remote"),
        ("[submodule \"a\"]update=!a", "submodule.a.update"),
        ("[url \"ext::a\"]insteadOf=https://", "url.ext::a.insteadof"),
        ("[http]proxy=a.example", "http.proxy"),
        ("[credential]helper=store", "credential.helper"),
        ("[extensions]refStorage=files:///a", "extensions.refstorage"),
        ("[rebase]instructionFormat=%nexec a", "rebase.instructionformat"),
        ("[user]name=a\\nlfs.storage=b", "user.name"),
        ("[lfs \"storage=a \"]access=basic", "lfs.storage=a .access"),
        ("[branch \"lfs.customTransfer.a.path\"]description=./a", "branch.lfs.customTransfer.a.path.description"),
    ] {
        assert_refused(set("", config), &format!("may not set {name}:"), config);
    }
    assert_refused(set("", "[user]\nname = \"a"), "line 2 is malformed", "an open quote");
    assert_refused(set("[user", ""), "cannot be judged", "an old config that is malformed");
    assert_refused(set("", "[core \"pager\0\"]a=b"), "NUL", "a NUL");
    assert_refused(set("", &format!("[color \"{}\"]", "a".repeat(2000))), "1024 bytes", "a long heading");
    assert_refused(set("", &format!("[color]{}", "a\n".repeat(50_001))), "50000 settings", "many settings");
}

#[test]
fn the_operators_own_settings_stay_exactly_as_they_are() {
    let old = "[core]\npager = less\neditor = vi\n";
    assert_eq!(set(old, "[user]name=a\n[CORE]pager=\"less\"\nbare=false\n[core]editor=vi # a"), Ok(()));
    for (new, words) in [
        ("", "remove or move core.pager"),
        ("[core]pager=less", "remove or move core.editor"),
        ("[core]editor=vi\npager=less", "remove or move core.pager"),
        ("[core]pager=more\neditor=vi", "set core.pager"),
        ("[core]pager=less\n[sequence]editor=vi", "set sequence.editor"),
        ("[core]pager=less\neditor=vi\npager=less", "repeat core.pager"),
    ] {
        assert_refused(set(old, new), words, new);
    }
}

#[test]
fn a_remote_is_never_a_helper_nor_a_host_path_whose_hooks_a_program_can_write() {
    let remote = |url: &str| set("", &format!("[remote \"a\"]url=\"{url}\""));
    let harmless = "http://a.example:8/a%20b git://a.example/b ssh://git@a.example:22/b /workspace/a /workspace/a/../b \
        file:///tmp/a.git /run/creel/tmp/a.git /srv/a/.git";
    for url in harmless.split(' ') {
        assert_eq!(remote(url), Ok(()), "{url}");
    }
    let harmful = "ext::a a::https://b a://b -oProxyCommand=a ssh://-a/b git@-a:b git@a::b git@a/b localhost:/ws/a \
        ssh://me@localhost/ws/a https://a.example/%0ahost=b https://a.example/\\nb a ./a ~/a /ws/a /srv/a /srv/a/../b/.git \
        /ws/.git/refs/a file:///ws/a file:///tmp/%2e%2e/ws/a file://a/ws /h/scratch/1/tmp/a.git /tmp/../ws/a /etc/a \
        /proc/../workspace/a file:///tmp/a@[b]/ws/a /srv/a/.git/modules/b /tmp/a@[b]/ws/a";
    for url in harmful.split(' ') {
        assert_refused(remote(url), "remote.a.url", url);
    }
}

#[test]
fn a_remote_is_no_place_that_another_agent_writes() {
    let config = crate::tests::config(
        "{ agents: { list: [{ id: 'main', workspace: '/ws', grants: { fs: [{ host: '/opt' }] } },
           { id: 'other', workspace: '/opt/other.git' }] } }",
    );
    let permit = crate::tests::authority(&config, &crate::tests::root("main")).file_tools_permit();
    let remote = |url: &str| crate::git::remotes::check_url(&permit, url.as_bytes());
    assert_eq!(remote("/opt/a.git"), Ok(()));
    for url in ["/opt/other.git/a", "/opt/other"] {
        assert_refused(remote(url), "programs can write", url);
    }
}

#[test]
fn a_credential_that_goes_to_any_server_keeps_new_servers_out() {
    let with_url = |old: &str, url: &str| {
        let old = format!("{old}\n[remote \"a\"]url=https://a.example/a\n");
        set(&old, &format!("{old}[remote \"b\"]url={url}"))
    };
    for old in ["[http]extraHeader=Authorization: a", "[credential]helper=!cat /a"] {
        assert_eq!(with_url(old, "https://a.example/b"), Ok(()));
        assert_refused(with_url(old, "https://b.example/a"), "to a new server", old);
    }
    assert_eq!(with_url("[http \"https://a.example\"]extraHeader=a", "https://b.example/a"), Ok(()));
}

#[test]
fn only_a_submodule_has_a_work_tree_and_it_stays_where_the_program_writes() {
    let config = |path: &str| format!("[core]worktree={path}");
    let set = |file, path| change(&programs(), file, "", config(path));
    assert_eq!(set(".git/modules/a/config", "../../../a"), Ok(()));
    for path in [
        "../../../../home",
        "../../hooks",
        "../../../.claude",
        "/ws/a",
        "../../../a/../b",
        "../../../../srv/a",
        "../../../../h/data/shell/main/a",
    ] {
        assert_refused(set(".git/modules/a/config", path), "core.worktree", path);
    }
    assert_refused(set(".git/config", "../a"), "core.worktree", "no submodule");
    let moved = config("../../../../a/b");
    assert_refused(change(&programs(), ".git/modules/b/config", &moved, &moved), "core.worktree", "moved");
}

#[test]
fn settings_that_run_an_unprotected_file_are_reported() {
    let config = "[core]\nhooksPath=.husky/_\nfsmonitor=true\npager=/usr/bin/less\n[include]\npath=../.gitconfig\npath=own\n\
        path=~/a\n[filter \"a\"]\nclean=python3 tools/clean.py %f\nsmudge=git-lfs smudge\n[alias]\na=log origin/main\nb=!sh b.sh";
    let found: Vec<_> = unprotected_code_settings(config.as_bytes())
        .iter()
        .map(|code| format!("{}={}", code.name, code.value))
        .collect();
    let expected = [
        "core.hookspath=.husky/_",
        "core.pager=/usr/bin/less",
        "include.path=../.gitconfig",
        "filter.a.clean=python3 tools/clean.py %f",
        "alias.b=!sh b.sh",
    ];
    assert_eq!(found, expected);
}

/// What `git config --list -z` prints; `None` if git refuses the text.
fn listed_by_git(text: &[u8]) -> Option<Vec<u8>> {
    let mut git = Command::new("git");
    git.args(["config", "--file", "-", "--list", "-z"]).current_dir("/").env("GIT_CONFIG_GLOBAL", "/dev/null");
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    git.stdin.take().unwrap().write_all(text).unwrap();
    let output = git.wait_with_output().unwrap();
    output.status.success().then_some(output.stdout)
}

fn listed_by_us(text: &[u8]) -> Option<Vec<u8>> {
    let mut listed = Vec::new();
    for setting in parse(text).ok()? {
        listed.extend(setting.name);
        listed.extend(setting.value.iter().flat_map(|value| [b"\n", &value[..]].concat()));
        listed.push(0);
    }
    Some(listed)
}

/// Mostly well-formed lines, with now and then a byte that has a meaning of its own.
fn config_text() -> impl Strategy<Value = String> {
    let whole = "[core]|[A.b]|[a \"B.c\"]|[a\t \"\\\"\\x]\"]|[ \"\"]|[.]|\nKey=|\nk-1 = |\nk\n|\r\nk\t=|\n|\n|\r\n|a b|\"a ;#\"|\"\"|\
        \\\n|\\\r\n|\\n|\\t|\\b|\\\\|\\\"|#|;| |\t";
    let odd = "[|]|\"|\\|=|.|\r|\u{b}|\u{c}|\u{feff}|é|1|_|-|[]|[a ]";
    let part =
        prop_oneof![8 => select(whole.split('|').collect::<Vec<_>>()), 1 => select(odd.split('|').collect::<Vec<_>>())];
    let start = select(vec!["", "[a]k=", "[a]k=", "[a]k=v", "\u{feff}[a]k="]);
    (start, prop::collection::vec(part, 0..10)).prop_map(|(start, parts)| format!("{start}{}", parts.concat()))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_config_is_read_as_the_real_git_reads_it(text in config_text()) {
        // Before 2.45, git turned each tab or carriage return inside a value into a space.
        let plain = |listed: Vec<u8>| String::from_utf8_lossy(&listed).replace(['\t', '\r'], " ");
        prop_assert_eq!(listed_by_us(text.as_bytes()).map(plain), listed_by_git(text.as_bytes()).map(plain));
    }
}

#[test]
fn a_program_cannot_have_git_fetch_unasked_even_from_a_granted_server() {
    let (_, permit) = permits("net: ['https://near.test/**']");
    let remote = |url: &str| format!("[remote \"a\"]\nurl = {url}\n");
    for lazy in ["promisor = true", "partialCloneFilter = blob:none", "[extensions]partialClone = a"] {
        assert_eq!(change(&permit, ".git/config", "", remote("/tmp/a.git") + lazy), Ok(()));
        for url in ["https://near.test/a.git", "https://far.test/a.git", "git@near.test:a.git", "/srv/a/.git"] {
            assert_refused(change(&permit, ".git/config", remote(url), remote(url) + lazy), "unasked", url);
            let operators = remote(url) + lazy;
            assert_eq!(change(&permit, ".git/config", &operators, format!("{operators}\n[user]name = A")), Ok(()));
        }
    }
    assert_refused(change(&permit, ".git/config", "", "[remote \"https://far.test/a\"]promisor"), "unasked", "a name");
    assert_refused(change(&permit, ".git/config", "", "[remote \"a.bundle\"]promisor"), "unasked", "a file");
    assert_refused(change(&permit, ".git/config.worktree", "", remote("https://far.test/a")), "own config", "apart");
}

#[test]
fn no_setting_makes_git_copy_what_is_hidden_or_write_an_index_that_cannot_be_judged() {
    for setting in ["[commit]verbose", "[core]untrackedCache", "[core]splitIndex", "[index]sparse"] {
        assert_eq!(set("", &format!("{setting} = false")), Ok(()));
        assert_refused(set("", setting), "harmless values are: false", setting);
    }
    for setting in ["[core]checkStat = minimal", "[core]trustctime = false", "[status]showUntrackedFiles = all"] {
        assert_refused(set("", setting), "may not set", setting);
    }
}
