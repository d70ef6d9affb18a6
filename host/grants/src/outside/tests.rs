use std::path::Path;

use creel_core::config::Config;
use creel_core::rules::ToolPolicy;
use creel_core::{AgentId, Home};

use super::*;
use crate::{Chain, Narrower, Narrowing, Step};

fn config() -> Config {
    let agents = "held: { command: 'coder', confined: true, allowExec: true }, \
        quiet: { command: 'coder', confined: true }, free: { command: 'coder', allowExec: true }";
    let text = format!("{{ acp: {{ agents: {{ {agents} }} }} }}");
    Config::parse(Home::new("/h".into(), "/h".into()), Path::new("/h/creel.json5"), &text).unwrap()
}

/// A spawn that takes the network away, denies `deny`, and lists `programs`.
fn narrow(deny: &str, programs: Option<&str>) -> Step {
    Step::Narrow(Box::new(Narrowing {
        by: Narrower::Spawn { label: "narrow".into() },
        tools: ToolPolicy { deny: vec![deny.to_string().try_into().unwrap()], ..ToolPolicy::default() },
        read: None,
        write: None,
        net: Some(Vec::new()),
        secrets: None,
        programs: programs.map(|name| vec![name.to_string().try_into().unwrap()]),
    }))
}

fn chain(steps: impl Into<Vec<Step>>) -> Chain {
    Chain { steps: steps.into(), ..Chain::root(AgentId::main(), None, "/h/tmp".into()) }
}

#[test]
fn whoever_spawns_or_writes_to_a_confined_agent_may_be_narrowed_but_must_have_kept_its_program() {
    let (config, child) = (config(), Step::Subagent { depth: 1 });
    for (step, may_start_confined) in [
        (narrow("write", None), true),
        (narrow("write", Some("coder")), true),
        (narrow("write", Some("git")), false),
        (narrow("exec", None), false),
        (Step::NonOwner, false),
    ] {
        let (spawned, mail) = (chain([step.clone(), child.clone()]), chain([child.clone(), step.clone()]));
        for (name, is_allowed) in [("held", may_start_confined), ("free", false)] {
            assert_eq!(check_spawner(&config, &spawned, name).is_ok(), is_allowed, "{name} {step:?}");
            let sent = check_sender(&config, name, &chain([child.clone()]), &mail);
            assert_eq!(sent.is_ok(), is_allowed, "{name} {step:?}");
        }
    }
}

#[test]
fn it_gets_no_secret_that_is_the_shells_alone() {
    let secret = "{ value: 'a-long-value', sendTo: 'https://a.test', header: 'Key' }";
    let grants = "{ secrets: ['all', { name: 'own', plugin: 'shell' }] }";
    let config =
        format!("{{ secrets: {{ all: {secret}, own: {secret} }}, agents: {{ defaults: {{ grants: {grants} }} }} }}");
    let authority = crate::tests::authority(&crate::tests::config(&config), &chain([]));
    let held = ["all", "own"].map(|name| permit(&authority, "shell").check_secret(name).is_ok());
    assert_eq!(held, [true, false]);
}

#[test]
fn only_a_confined_agent_works_in_a_draft() {
    let drafted = Chain { drafts: vec!["/h/drafts/1".into()], ..chain([Step::Subagent { depth: 1 }]) };
    assert_eq!(["held", "free"].map(|name| check_spawner(&config(), &drafted, name).is_ok()), [true, false]);
}

#[test]
fn a_spawn_may_take_exec_from_the_agent_that_it_starts() {
    let (config, spawned) = (config(), chain([Step::Subagent { depth: 1 }, narrow("exec", Some("git"))]));
    for name in ["held", "free"] {
        assert_eq!(check_spawner(&config, &spawned, name), Ok(()));
        assert_eq!(check_sender(&config, name, &spawned, &spawned), Ok(()));
    }
}

#[test]
fn a_confined_agents_command_needs_allow_exec_and_a_spawn_that_lists_no_programs() {
    let may_run =
        |name, is_confined, steps: &[Step]| check_command(&config(), &chain(steps), name, is_confined, "make").is_ok();
    assert!(may_run("held", true, &[narrow("write", None)]) && may_run("held", true, &[narrow("write", Some("*"))]));
    assert!(!may_run("held", true, &[narrow("write", Some("git"))]) && !may_run("quiet", true, &[]));
    assert!(may_run("free", false, &[]) && !may_run("free", false, &[narrow("write", None)]));
    assert!(!may_run("held", false, &[]));
}
