use std::sync::Arc;

use creel_core::{AgentId, Home, Manifest};
use creel_grants::{Chain, NetworkUse, Step};
use creel_programs::Overseer;
use creel_sandbox::Digest;
use serde_json::json;

use super::*;
use crate::testing::toolbox;
use crate::{Approval, Gate, Identity, Kind, Toolbox, approval};

const GRANTS: &str = "programs: ['git', 'rg'], net: ['https://a.test']";

struct Fixture {
    toolbox: Arc<Toolbox>,
    folder: tempfile::TempDir,
}

impl Fixture {
    fn new(grants: &str, rest: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let fixture = Self { toolbox: toolbox(folder.path()), folder };
        fixture.edit(grants, rest);
        fixture
    }

    fn edit(&self, grants: &str, rest: &str) {
        let (draft, config) = (self.folder.path().join("draft"), self.folder.path().join("creel.json5"));
        std::fs::write(&draft, format!("{{ agents: {{ defaults: {{ grants: {{ {grants} }} }} }}, {rest} }}")).unwrap();
        std::fs::rename(draft, config).unwrap();
    }

    fn gate(&self) -> Gate {
        let registry = self.toolbox.refresh();
        let chain = registry.setup.root_chain(&AgentId::main(), None, "scratch");
        Gate::new(&self.toolbox, registry, chain, Identity::nobody("scratch")).unwrap()
    }

    /// That of a program which `plugin` starts now.
    fn overseer(&self, plugin: &str) -> Arc<dyn Overseer> {
        let crate::Access { setup, authority, chain, identity, .. } = self.gate().access;
        let starter = Starter::Plugin { name: plugin.into(), network: NetworkUse::AsWebFetch };
        let permit = Arc::new(starter.permit(&setup, &authority).unwrap());
        self.toolbox.programs.launcher(starter, permit, &setup, &authority, &chain, &identity).overseer
    }
}

fn ends_after_edit(grants: &str, rest: &str) -> bool {
    let fixture = Fixture::new(GRANTS, "");
    let overseer = fixture.overseer("shell");
    assert_eq!(overseer.must_end(), None);
    fixture.edit(grants, rest);
    let ends = overseer.must_end().is_some();
    assert_eq!(fixture.toolbox.edits(), 2, "the edit is not valid: {grants} {rest}");
    ends
}

#[test]
fn a_program_goes_on_after_a_widening_or_an_unrelated_edit() {
    for (grants, rest) in [
        (GRANTS, "gateway: { port: 1234 }"),
        (GRANTS, "tools: { deny: ['sessions_spawn'] }"),
        (GRANTS, "tools: { ask: ['sessions_spawn'] }"),
        (&format!("{GRANTS}, plugins: {{ shell: {{ limits: {{ timeoutSeconds: 300 }} }} }}"), ""),
        (GRANTS, "network: { hosts: { 'local.test': '127.0.0.1' } }"),
        ("programs: ['*'], net: ['https://a.test', 'https://b.test']", ""),
        (&format!("{GRANTS}, fs: [{{ host: '/usr/share' }}]"), ""),
    ] {
        assert!(!ends_after_edit(grants, rest), "{grants} {rest}");
    }
}

#[test]
fn a_program_ends_when_anything_that_it_held_is_taken_away() {
    for (grants, rest) in [
        ("programs: ['git'], net: ['https://a.test']", ""),
        ("net: ['https://a.test']", ""),
        ("programs: ['git', 'rg']", ""),
        (&format!("{GRANTS}, hide: ['*.key']"), ""),
        (&format!("{GRANTS}, plugins: {{ shell: {{ net: [] }} }}"), ""),
        (GRANTS, "tools: { deny: ['exec'] }"),
        (GRANTS, "tools: { ask: ['write'] }"),
        (GRANTS, "network: { proxy: 'http://proxy.test' }"),
        (GRANTS, "tools: { deny: ['process'] }"),
        (GRANTS, "tools: { deny: ['web_fetch'] }"),
        (GRANTS, "tools: { deny: ['write', 'edit', 'apply_patch'] }"),
    ] {
        assert!(ends_after_edit(grants, rest), "{grants} {rest}");
    }
}

#[test]
fn a_program_ends_when_a_name_comes_to_lead_to_another_address() {
    let fixture = Fixture::new(GRANTS, "network: { hosts: { 'a.test': '127.0.0.1' } }");
    let overseer = fixture.overseer("shell");
    fixture.edit(GRANTS, "network: { hosts: { 'a.test': '127.0.0.22' } }");
    assert!(overseer.must_end().is_some());
}

#[test]
fn a_program_ends_rather_than_gain_an_effect_that_an_owner_must_be_asked_about() {
    let ask = "tools: { ask: ['web_fetch'] }";
    for (at_start, must_end) in [("programs: ['git', 'rg']", true), (GRANTS, false)] {
        let fixture = Fixture::new(at_start, ask);
        let overseer = fixture.overseer("shell");
        fixture.edit("programs: ['*'], net: ['https://a.test', 'https://b.test']", ask);
        assert_eq!(overseer.must_end().is_some(), must_end, "{at_start}");
    }
}

#[test]
fn a_grant_that_came_after_the_start_counts_and_giving_it_back_revives_nothing() {
    let fixture = Fixture::new(GRANTS, "");
    let overseer = fixture.overseer("shell");
    let wider = "programs: ['git', 'rg'], net: ['https://a.test', 'https://b.test']";
    let ends = [wider, GRANTS, wider].map(|grants| {
        fixture.edit(grants, "");
        overseer.must_end().is_some()
    });
    assert_eq!(ends, [false, true, true]);
}

#[test]
fn a_plugin_has_only_the_programs_that_it_asked_for_and_they_end_when_it_is_removed() {
    let fixture = Fixture::new(GRANTS, "tools: { alsoAllow: ['asks', 'plain'] }");
    let install = |name: &str, programs: &[&str]| {
        let tools = json!([{ "name": format!("{name}_tool"), "inputSchema": { "type": "object" } }]);
        let manifest = json!({ "name": name, "version": "1", "tools": tools, "needs": { "programs": programs } });
        let manifest: Manifest = serde_json::from_value(manifest).unwrap();
        let approval = Approval::new(Digest::of(b""), "test".into(), Kind::Tool, manifest);
        let folder = fixture.folder.path().join("plugins").join(name);
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(approval::FILE_NAME), serde_json::to_vec(&approval).unwrap()).unwrap();
        folder
    };
    let (folder, _) = (install("asks", &["git", "curl"]), install("plain", &[]));
    let access = fixture.gate().access;
    let given = ["asks", "plain"].map(|name| {
        let plugin = access.setup.plugins.named(name).unwrap();
        let call = access.sandbox_call(plugin, NetworkUse::Granted, Default::default());
        let context: serde_json::Value = call.context.parse().unwrap();
        (call.launcher.is_some(), context.get("programs").cloned())
    });
    assert_eq!(given, [(true, Some(json!(["git"]))), (false, None)]);

    let overseer = fixture.overseer("asks");
    assert_eq!(overseer.must_end(), None);
    std::fs::remove_dir_all(folder).unwrap();
    assert!(overseer.must_end().is_some());
}

#[test]
fn each_session_and_each_chain_has_a_folder_of_its_own_whose_name_is_stable() {
    let home = Home::new("/home".into(), "/home".into());
    let owners = Chain::root(AgentId::main(), None, "/home/scratch/a/tmp".into());
    let guests = Chain { steps: vec![Step::NonOwner], ..owners.clone() };
    let folder = |chain, session| program_files(&home, chain, &Identity::nobody(session));
    assert_eq!(folder(&owners, "a").to_str(), Some("/home/scratch/a/programs/5154e8e0541e113210fba1e502f4eeb0"));
    assert_ne!(folder(&owners, "a"), folder(&guests, "a"));
    assert_ne!(folder(&owners, "a"), folder(&owners, "b"));
}

#[test]
fn an_overseer_does_not_keep_its_toolbox_alive() {
    let fixture = Fixture::new(GRANTS, "");
    let _overseer = fixture.overseer("shell");
    let supervisor = Arc::downgrade(&fixture.toolbox.programs);
    drop(fixture);
    assert!(supervisor.upgrade().is_none());
}
