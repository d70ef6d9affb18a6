use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::config::Config;
use creel_core::path::{GuestPath, join};
use creel_core::rules::{ToolName, ToolPolicy};
use creel_core::{AgentId, Home, Needs};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

const NO_LINKS: Disk = Disk {
    trail: |path| Trail { real: join(Path::new("/"), path), ..Trail::default() },
    links_in: |_, _| Vec::new(),
    repositories_in: |_| Default::default(),
    other_paths_to: |_| Vec::new(),
    start_of: |_, _| Some(Vec::new()),
};

pub(crate) fn config(text: &str) -> Arc<Config> {
    Arc::new(Config::parse(Home::new("/h".into(), "/h".into()), Path::new("/ws/creel.json5"), text).unwrap())
}

pub(crate) fn root(agent: &str) -> Chain {
    Chain::root(agent.parse().unwrap(), None, "/h/scratch/1/tmp".into())
}

pub(crate) fn authority(config: &Arc<Config>, chain: &Chain) -> Authority {
    Authority::resolve(config, chain, NO_LINKS).unwrap()
}

pub(crate) fn main_with(fields: &str) -> Authority {
    authority(
        &config(&format!("{{ agents: {{ list: [{{ id: 'main', workspace: '/ws', {fields} }}] }} }}")),
        &root("main"),
    )
}

pub(crate) fn file(permit: &Permit, op: FileOp, path: &str) -> Result<(), Refusal> {
    let asked = GuestPath::new(path);
    let (mount, host) = permit.mounts().locate(&asked).ok_or_else(|| permit.outside(op, &asked, asked.as_path()))?;
    permit.check_file(op, mount, &host, &asked)
}

#[test]
fn a_refusal_names_its_layer_and_the_command_that_allows_it() {
    let permit = main_with("").file_tools_permit();
    assert_eq!(
        file(&permit, FileOp::Read, "../srv/a b").unwrap_err().to_string(),
        "refused: read /srv/a b [layer: agent main]: it is outside the mounts (/workspace, /tmp, /data). \
         To allow it: creel grant --agent main read '/srv/a b'"
    );
}

#[test]
fn effects_follow_the_tool_policy_whichever_tool_causes_them() {
    let shell = |fields: &str| {
        main_with(&format!("{fields}, grants: {{ net: ['*'] }}")).permit("shell", NetworkUse::AsWebFetch, None)
    };
    let url = "https://a.example".parse().unwrap();
    let verdicts = |permit: Permit| {
        let files = [(FileOp::Read, "a"), (FileOp::Read, "memory/a"), (FileOp::Write, "a"), (FileOp::Write, "/tmp/a")];
        (files.map(|(op, path)| file(&permit, op, path).is_ok()), permit.check_request("GET", &url).is_ok())
    };
    assert_eq!(verdicts(shell("permissions: ['exec', 'read']")), ([true, true, false, true], false));
    assert_eq!(verdicts(shell("permissions: ['exec', 'edit', 'web_fetch']")), ([true; 4], true));
    assert_eq!(verdicts(shell("permissions: ['exec', 'memory_get']")).0[..3], [false, true, false]);
    assert_eq!(verdicts(shell("tools: { deny: ['write'] }")), ([true, true, false, true], true));
}

#[test]
fn the_innermost_mount_decides_under_every_spelling() {
    let grants = "grants: { fs: [{ host: '/ws/vendor', guest: '/vendor' }, { host: '/', guest: '/host' }], hide: ['/vendor/key'] }";
    let permit = main_with(grants).file_tools_permit();
    for path in ["vendor/a", "/vendor/a", "/ws/vendor/a", "/host/ws/vendor/a", "/host/ws/a"] {
        assert!(file(&permit, FileOp::Write, path).is_err() && file(&permit, FileOp::Read, path).is_ok(), "{path}");
    }
    for path in ["vendor/key", "/host/ws/vendor/key", "/host/h/creel.sqlite", "creel.json5"] {
        assert!(file(&permit, FileOp::Stat, path).is_err(), "{path}");
    }
    assert!(file(&permit, FileOp::Write, "/ws/a").is_ok());
}

#[test]
fn a_stranger_reaches_only_an_agent_that_names_it() {
    let tool = ToolName { name: "count", plugin: Some("words") };
    for (fields, admitted) in [
        ("", false),
        ("permissions: ['*']", false),
        ("permissions: ['count']", true),
        ("tools: { alsoAllow: ['words'] }", true),
        ("tools: { profile: 'minimal', alsoAllow: ['group:plugins'] }", true),
        ("tools: { allow: ['group:plugins'], deny: ['words'] }", false),
    ] {
        assert_eq!(main_with(fields).check_tool(tool).is_ok(), admitted, "{fields}");
    }
}

#[test]
fn a_plugin_gets_what_it_needs_and_the_agent_has_and_no_more() {
    let needs: Needs = serde_json::from_value(json!({ "read": ["/"], "write": ["out"] })).unwrap();
    let permit = main_with("").permit("words", NetworkUse::Granted, Some(&needs));
    let cases = [
        (FileOp::Read, "a", true),
        (FileOp::Write, "a", false),
        (FileOp::Write, "out/a", true),
        (FileOp::Read, "soul.MD", false),
    ];
    for (op, path, allowed) in cases {
        assert_eq!(file(&permit, op, path).is_ok(), allowed, "{path}");
    }
    let narrowed = main_with("grants: { plugins: { words: { read: ['docs'] } } }").permit(
        "words",
        NetworkUse::Granted,
        Some(&needs),
    );
    assert!(file(&narrowed, FileOp::Read, "docs/a").is_ok());
    assert_eq!(file(&narrowed, FileOp::Write, "out/a").unwrap_err().layer, "grants.plugins.words");
}

#[test]
fn mail_lends_no_authority_unless_the_operator_allows_delegation() {
    let config = config(
        "{ agents: { defaults: { workspace: '/ws' }, list: [{ id: 'writer' }, { id: 'reader', permissions: ['read'] },
           { id: 'boss', permissions: ['read'], subagents: { allowAgents: ['writer'] } }] } }",
    );
    let may_write = |sender: &str| {
        let chain = root("writer").under(&root(sender), config.agent(&sender.parse().unwrap()).unwrap());
        authority(&config, &chain).check_tool(ToolName::built_in("write")).map_err(|refusal| refusal.layer)
    };
    assert_eq!((may_write("reader"), may_write("boss")), (Err("agent reader".into()), Ok(())));
}

#[test]
fn an_isolated_sender_cannot_reach_the_shared_workspace_by_mail() {
    let config = config("{ agents: { defaults: { workspace: '/ws' } } }");
    let mut sender = root("main").child(&AgentId::main());
    sender.isolate(Path::new("/ws"), Path::new("/h/scratch/2"));
    assert!(file(&authority(&config, &sender).file_tools_permit(), FileOp::Write, "a").is_ok());
    let received = root("main").under(&sender, config.default_agent());
    let refusal = file(&authority(&config, &received).file_tools_permit(), FileOp::Read, "a").unwrap_err();
    assert_eq!(refusal.layer, "isolated workspace");
    let refusal = file(&authority(&config, &received).file_tools_permit(), FileOp::Read, "/data/a");
    assert_eq!(refusal.unwrap_err().layer, "isolated workspace");
}

fn spawn_with_programs(programs: Option<&[&str]>) -> Step {
    Step::Narrow(Box::new(Narrowing {
        by: Narrower::Spawn { label: "x".into() },
        tools: ToolPolicy::default(),
        read: None,
        write: None,
        net: None,
        secrets: None,
        programs: programs.map(|names| serde_json::from_value(json!(names)).unwrap()),
    }))
}

fn with_grants(grants: &str, steps: &[Step]) -> Authority {
    let config = config(&format!("{{ agents: {{ defaults: {{ workspace: '/ws', grants: {{ {grants} }} }} }} }}"));
    authority(&config, &Chain { steps: steps.to_vec(), ..root("main") })
}

#[test]
fn a_spawn_narrows_the_programs_and_never_widens_them() {
    let programs = |granted: &str, only: Option<&[&str]>| {
        let authority = with_grants(&format!("programs: {granted}"), &[spawn_with_programs(only)]);
        authority.programs().iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(programs("['git', 'rg']", None), "git rg");
    assert_eq!(programs("['git', 'rg']", Some(&["git", "curl"])), "git");
    assert_eq!(programs("['git']", Some(&["*"])), "git");
    assert_eq!(programs("['*']", Some(&["git"])), "git");
    assert_eq!(programs("['*', 'git']", None), "*");
    assert_eq!(programs("['*']", Some(&[])), "");
    assert_eq!(programs("[]", Some(&["*"])), "");

    let permit = with_grants("programs: ['git', 'rg']", &[spawn_with_programs(Some(&["git", "curl"]))]);
    let permit = permit.permit("shell", NetworkUse::AsWebFetch, None);
    let refuser = |name| permit.check_program(&[name]).err().map(|refusal| refusal.layer);
    assert_eq!(["git", "rg", "curl"].map(refuser), [None, Some("spawn \"x\"".into()), Some("agent main".into())]);
}

#[test]
fn a_non_owner_starts_no_program_and_is_not_told_to_grant_one() {
    let authority = with_grants("programs: ['git']", &[Step::NonOwner]);
    assert_eq!(authority.programs(), []);
    for name in ["git", "curl"] {
        let refusal = authority.permit("shell", NetworkUse::AsWebFetch, None).check_program(&[name]).unwrap_err();
        assert_eq!((refusal.layer.as_str(), refusal.fix.as_deref()), ("origin", Some(layer::MAKE_OWNER)));
    }
}

#[test]
fn a_program_needs_a_tool_policy_that_admits_exec_and_a_plugin_that_asks_for_it() {
    let without_exec = main_with("permissions: ['read'], grants: { programs: ['git'] }");
    assert_eq!(without_exec.programs(), []);
    let refusal = without_exec.file_tools_permit().check_program(&["git"]).unwrap_err();
    assert_eq!(refusal.reason, "starting a program needs a tool policy that admits `exec`");

    let needs: Needs = serde_json::from_value(json!({ "programs": ["git"] })).unwrap();
    let permit = with_grants("programs: ['*']", &[]).permit("words", NetworkUse::Granted, Some(&needs));
    assert_eq!(permit.check_program(&["git"]), Ok(()));
    assert_eq!(permit.check_program(&["rg"]).unwrap_err().layer, "plugin words");
}

#[test]
fn a_permit_keeps_all_of_an_earlier_one_unless_something_was_taken_away() {
    let keeps = |now: &str, earlier: &str| {
        with_grants(now, &[]).file_tools_permit().keeps_all_of(&with_grants(earlier, &[]).file_tools_permit())
    };
    for (wide, narrow) in [
        ("programs: ['git', 'rg']", "programs: ['git']"),
        ("programs: ['*']", "programs: ['git']"),
        ("net: ['https://a.example']", ""),
        ("net: ['https://a.example']", "net: ['https://a.example/v1/**']"),
        ("net: ['https://a.example/v1/**']", "net: ['https://a.example/v1/a']"),
        ("net: ['https://a.example']", "net: [{ url: 'https://a.example', methods: ['GET'] }]"),
        ("fs: [{ host: '/ro' }]", ""),
        ("fs: [{ host: '/ro', access: 'write' }]", "fs: [{ host: '/ro' }]"),
        ("", "hide: ['key']"),
        ("", "readOnly: ['docs']"),
        ("writable: ['.git']", ""),
        ("", "limits: { programs: { memoryMb: 64 } }"),
    ] {
        let verdicts = [keeps(wide, wide), keeps(narrow, narrow), keeps(wide, narrow), keeps(narrow, wide)];
        assert_eq!(verdicts, [true, true, true, false], "{wide} and {narrow}");
    }
    for (pattern, new_mount, hides_no_more) in [
        ("app/key", "/srv/www/pub", false),
        ("key", "/srv/www/pub", true),
        ("www/key", "/srv", false),
        ("www", "/srv", false),
        ("app/key", "/srv", true),
        ("app/key", "/opt", true),
    ] {
        let grants = |more: &str| format!("hide: ['{pattern}'], fs: [{{ host: '/srv/www' }}, {more}]");
        let verdict = keeps(&grants(&format!("{{ host: '{new_mount}' }}")), &grants(""));
        assert_eq!(verdict, hides_no_more, "{pattern} with {new_mount}");
    }
    let [writable, readable] = ["write", "read"].map(|access| {
        let config = config(&format!(
            "{{ agents: {{ defaults: {{ grants: {{ fs: [{{ host: '/ro', access: '{access}' }}] }} }} }} }}"
        ));
        authority(&config, &Chain { drafts: vec!["/h/draft".into()], ..root("main") }).file_tools_permit()
    });
    assert!(!writable.keeps_all_of(&readable));
    assert!(!keeps("net: ['*']", "net: ['https://a.example']"));
    assert!(!keeps("fs: [{ host: '/ro', guest: '/workspace/inner' }]", ""));
    let [owner, guest] = [&[][..], &[Step::NonOwner]].map(|steps| with_grants("", steps).file_tools_permit());
    assert!(owner.keeps_all_of(&guest) && !guest.keeps_all_of(&owner));
}

const TOOLS: [&str; 7] = ["read", "write", "edit", "exec", "web_fetch", "memory_get", "sessions_spawn"];
const PATHS: [&str; 9] =
    ["/ws", "/ws/a", "/ws/a/b", "/ws/c", "/ws/SOUL.md", "/ws/.git/x", "/ro/x", "/etc", "/h/scratch/1/tmp/x"];
const SITES: [&str; 4] = ["https://a.example/x", "https://a.example/y", "https://b.example/", "http://127.0.0.1:1/"];

fn narrowing() -> impl Strategy<Value = Step> {
    let names = || subsequence(TOOLS.to_vec(), 0..4);
    let paths = || proptest::option::of(subsequence(PATHS.map(PathBuf::from).to_vec(), 0..3));
    let rules = proptest::option::of(subsequence([&SITES[..], &["*"]].concat(), 0..3));
    (names(), names(), paths(), paths(), rules, any::<bool>()).prop_map(|(allow, deny, read, write, net, key)| {
        let tools: ToolPolicy = serde_json::from_value(json!({ "allow": allow, "deny": deny })).unwrap();
        let net = net.map(|rules| rules.iter().map(|rule| rule.parse().unwrap()).collect());
        let secrets = key.then(|| vec!["key".into(), "other".into()]);
        Step::Narrow(Box::new(Narrowing {
            by: Narrower::Spawn { label: "x".into() },
            tools,
            read,
            write,
            net,
            secrets,
            programs: None,
        }))
    })
}

/// Every verdict that the chain gives on the sample tools, paths and sites.
fn verdicts(config: &Arc<Config>, chain: &Chain, network: NetworkUse) -> Vec<bool> {
    let authority = authority(config, chain);
    let permit = authority.permit("any", network, None);
    let ops = [FileOp::Stat, FileOp::List, FileOp::Read, FileOp::MakeDir, FileOp::Write];
    let files = PATHS.iter().flat_map(|path| ops.map(|op| file(&permit, op, path).is_ok()));
    let sites = SITES.iter().flat_map(|site| match permit.check_request("GET", &site.parse().unwrap()) {
        Ok(egress) => [true, egress.if_private.is_none(), !egress.secrets.is_empty()],
        Err(_) => [false; 3],
    });
    TOOLS.iter().map(|name| authority.admits(ToolName::built_in(name))).chain(files).chain(sites).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_child_never_holds_more_than_its_parent_nor_mail_more_than_either_end(
        spawns in prop::collection::vec(narrowing(), 1..4),
        other in narrowing(),
        network in select(vec![NetworkUse::Granted, NetworkUse::AsWebFetch]),
    ) {
        let config = config(
            "{ secrets: { key: { value: 'k', sendTo: 'https://a.example', header: 'K' }, other: { value: 'o', sendTo: 'https://b.example', header: 'K' } },
               agents: { defaults: { workspace: '/ws', subagents: { maxSpawnDepth: 3 },
                 grants: { fs: [{ host: '/ro' }], net: ['https://a.example', 'https://b.example'], secrets: ['key'] } } } }",
        );
        let no_more = |narrow: &Chain, wide: &Chain| {
            verdicts(&config, narrow, network).into_iter().zip(verdicts(&config, wide, network)).all(|(narrow, wide)| wide || !narrow)
        };
        let mut parent = root("main");
        for spawn in spawns {
            let mut child = parent.child(&AgentId::main());
            child.steps.push(spawn);
            prop_assert!(no_more(&child, &parent));
            parent = child;
        }
        let mut receiver = root("main");
        receiver.steps.push(other);
        let received = receiver.under(&parent, config.default_agent());
        prop_assert!(no_more(&received, &parent) && no_more(&received, &receiver));
    }
}
