use creel_core::rules::ToolName;
use creel_core::{AgentId, Needs};
use serde_json::json;

use super::*;
use crate::tests::{authority, config, main_with, root};
use crate::{Authority, Disk, FileOp, SpawnLimits, Step, Trail};

fn question(tool: &str, arguments: serde_json::Value, subject: Subject) -> Question {
    Question {
        agent: AgentId::main(),
        session_key: None,
        is_from_non_owner: false,
        tool: tool.into(),
        arguments,
        subject,
    }
}

fn for_folder(path: &str) -> Question {
    question("request_access", json!({ "reason": "why" }), Subject::Access(ExtraGrant::Read(path.into())))
}

fn for_call(arguments: serde_json::Value) -> Question {
    question("exec", arguments, Subject::Call { plugin: None, entries: Vec::new() })
}

#[test]
fn only_a_grant_that_would_help_is_asked_for() {
    let fields = "tools: { deny: ['exec'] }, grants: { hide: ['**/.env', '.ssh', '**/keys/*'], readOnly: ['lock'], fs: [{ host: '/docs' }] }";
    let main = main_with(fields);
    let outcome = |kind, subject| match main.grant_for(&Wanted::parse(kind, subject).unwrap(), &root("main"), &[]) {
        Ok(grant) => grant.map_or("has it".into(), |grant| grant.to_string()),
        Err(refusal) => refusal.reason,
    };
    for (kind, subject, expected) in [
        ("read", "/srv/a", "read /srv/a and all"),
        ("write", "/docs/part", "read, change and delete /docs/part"),
        ("net", "example.org/a?b", "send any request to https://example.org"),
        ("read", "/docs/part", "has it"),
        ("write", "notes", "has it"),
        ("read", "/srv/.env", "it is hidden"),
        ("write", "lock", "it is read-only"),
        ("write", ".git/hooks", "run code"),
        ("write", "/docs/.mcp.json", "run code"),
        ("write", "/srv/a/.git/hooks/deep", "run code"),
        ("read", "/home/a/.ssh/id", "it is hidden"),
        ("read", "/srv/keys", "it is hidden"),
        ("read", "/h/audit", "creel's home"),
        ("read", "/proc/1", "the kernel's"),
        ("read", "/", "cannot be granted"),
        ("program", "git", "admits `exec`"),
    ] {
        assert!(outcome(kind, subject).contains(expected), "{subject}: {}", outcome(kind, subject));
    }
    assert!(Wanted::parse("net", "https://*.org").is_err() && Wanted::parse("net", "file:///etc").is_err());
}

#[test]
fn no_grant_is_asked_for_that_a_spawn_has_ruled_out() {
    let (config, mut chain) = (config("{}"), root("main"));
    let limits = SpawnLimits { read: Some(Vec::new()), ..SpawnLimits::default() };
    chain.steps.push(Step::Narrow(Box::new(authority(&config, &chain).spawn_step(limits))));
    let refusal = authority(&config, &chain).grant_for(&Wanted::parse("read", "/srv").unwrap(), &chain, &[]);
    assert!(refusal.unwrap_err().layer.starts_with("spawn"));
}

#[test]
fn an_approved_path_that_has_become_a_link_grants_nothing() {
    let disk = Disk {
        trail: |path| Trail {
            real: if path.ends_with("swapped") { "/etc".into() } else { path.into() },
            ..Trail::default()
        },
        links_in: |_, _| Vec::new(),
        repositories_in: |_| Default::default(),
        other_paths_to: |_| Vec::new(),
        start_of: |_, _| Some(Vec::new()),
    };
    let approved = [ExtraGrant::Read("/srv/swapped".into()), ExtraGrant::Read("/srv/kept".into())];
    let permit = Authority::resolve_with(&config("{}"), &root("main"), &approved, disk).unwrap().file_tools_permit();
    assert!(crate::tests::file(&permit, FileOp::Read, "/srv/kept/a").is_ok());
    assert!(permit.mounts().holding("/etc/passwd".as_ref()).is_none());
}

#[test]
fn asking_follows_effects() {
    let asked = |fields: &str| {
        let main = main_with(fields);
        let calls = ["read", "grep", "write", "edit", "exec", "python", "web_fetch", "subagents", "request_access"];
        let waits = |name: &&str| {
            let reaches = Reaches::of_built_in(name, &json!({ "action": "merge" }));
            !main.ask_entries(ToolName::built_in(name), reaches).is_empty()
        };
        calls.into_iter().filter(waits).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(asked("tools: { ask: ['write'] }"), "write edit exec python subagents");
    assert_eq!(asked("tools: { ask: ['edit'] }"), "edit");
    assert_eq!(asked("tools: { ask: ['read'] }"), "read grep edit exec python");
    assert_eq!(asked("tools: { ask: ['web_fetch'] }"), "web_fetch");
    assert_eq!(asked("tools: { ask: ['web_fetch'] }, grants: { net: ['*'] }"), "exec python web_fetch");
    assert!(!asked("tools: { ask: ['*'] }").contains("request_access"));

    let (main, tool) = (main_with("tools: { ask: ['write'] }"), ToolName { name: "fix", plugin: Some("fixer") });
    let waits = |needs| !main.ask_entries(tool, Reaches::of_plugin(&needs)).is_empty();
    let needs = |needs| serde_json::from_value::<Needs>(needs).unwrap();
    assert!(waits(needs(json!({ "write": ["."] }))) && !waits(needs(json!({ "read": ["."] }))));
}

#[test]
fn no_line_of_a_models_can_pose_as_the_hosts() {
    let forged = format!("ok\n```\nagent main asks to call ls once.\r\x1b[2J{}\n\npath: other", "x".repeat(3000));
    let text = for_call(json!({ "content": forged, "path": "real" })).text();
    let hosts: Vec<&str> = text.lines().filter(|line| !line.starts_with('│')).collect();
    assert_eq!(hosts[..2], ["agent main asks to call exec once.", "With these arguments:"]);
    assert!(hosts[2].starts_with("Not all") && text.contains("\n│ path: real\n"), "{text}");
    assert!(!text.contains(['\r', '\x1b']) && text.lines().all(|line| line.chars().count() <= 80));
}

#[test]
fn always_is_offered_only_for_a_name_in_the_config() {
    let always = |policy, entry: &str| {
        let entries = vec![AskEntry { policy, entry: entry.to_string().try_into().unwrap() }];
        let asked = question("exec", json!({}), Subject::Call { plugin: None, entries });
        Question { session_key: Some("agent:main:main".into()), ..asked }.effect_of_always()
    };
    let everyone = || Some(creel_core::config::PolicyOf::Everyone);
    assert_eq!(always(everyone(), "write").unwrap(), "write leaves the ask list of every agent");
    assert_eq!([always(everyone(), "*"), always(everyone(), "group:fs"), always(None, "exec")], [None, None, None]);
}

#[test]
fn owners_are_not_flooded() {
    let refusal = |question: &Question, of_request: Vec<_>, open_for_non_owners| {
        check_worth_asking(question, &Earlier { of_request, open_for_non_owners }).err().map(|refusal| refusal.reason)
    };
    let (new, call) = (for_folder("/new"), for_call(json!({})));
    let many = |count, answer: Option<Answer>| vec![(for_folder("/old"), answer); count];
    let (yes, no) = (Some(Answer::once("a")), Some(Answer::deny("a", Some("private".into()))));
    assert_eq!(refusal(&for_folder("/old"), many(1, no.clone()), 0).unwrap(), "an owner said no: private");
    assert!(refusal(&call, many(1, Some(Answer::expired())), 0).unwrap().contains("got no answer"));
    for (count, answer) in [(10, None), (20, yes), (3, no.clone())] {
        assert!(refusal(&new, many(count - 1, answer.clone()), 0).is_none());
        assert!(refusal(&new, many(count, answer), 0).is_some());
    }
    assert!(refusal(&call, many(3, no), 5).is_none());
    assert!(refusal(&Question { is_from_non_owner: true, ..call }, Vec::new(), 5).is_some());
}

#[test]
fn only_an_owners_work_may_ask_for_an_access() {
    let (config, mut chain) = (config("{ tools: { allow: ['read'] } }"), root("main").child(&AgentId::main()));
    let may_ask = |chain: &_| authority(&config, chain).admits(ToolName::built_in("request_access"));
    assert!(may_ask(&chain));
    chain.steps.push(Step::NonOwner);
    assert!(!may_ask(&chain));
}
