//! What the config keeps of a grant that failed, or of a plugin that is gone.

use crate::support::*;

fn tools(world: &World, agent: &str) -> Value {
    world.creel(&["explain", "--agent", agent, "--json"]).json()["tools"].take()
}

#[test]
fn a_grant_that_fails_leaves_the_config_as_it_was() {
    let world = World::new();
    let before = world.read("home/creel.json5");
    for grant in ["tool raed", "plugin gone", "secret gone", "net no^site", "--agent ghost tool read"] {
        let ran = world.creel(&[vec!["grant"], grant.split(' ').collect()].concat());
        assert_eq!((ran.code, ran.out.as_str(), &world.read("home/creel.json5")), (2, "", &before), "{grant}");
    }
}

#[test]
fn a_removed_plugin_leaves_no_grant_for_the_next_of_its_name_and_no_agent_gains_a_tool() {
    let world = World::new().hostile(json!({})).agents(json!([
        { "id": "main", "tools": { "allow": ["read", "RAW"] } },
        { "id": "only", "permissions": ["attempt"] },
        { "id": "also", "tools": { "profile": "minimal", "alsoAllow": ["raw"] } },
    ]));
    world.creel(&["plugin", "remove", "raw"]).ends(0, &["and its grants"]);
    world.install(&raw_guest(json!({}))).ok();
    assert_eq!(tools(&world, "only"), json!([]));
    for agent in ["main", "only", "also"] {
        world.creel(&["explain", "--agent", agent, "--tool", "attempt"]).ends(1, &["refused"]);
    }
    world.creel(&["explain", "--agent", "main", "--tool", "read"]).ok();
}

#[test]
fn the_grant_of_a_plugin_that_is_not_installed_can_be_revoked() {
    let world = World::new().agents(json!([{ "id": "main", "tools": { "allow": ["read", "gone"] } }]));
    world.creel(&["revoke", "plugin", "read"]).ends(2, &["no plugin `read`"]);
    world.creel(&["revoke", "plugin", "gone"]).ends(0, &["revoked"]);
    assert_eq!(world.creel(&["check"]).err, "");
    world.creel(&["revoke", "plugin", "gone"]).ends(2, &["no plugin `gone`"]);
}

#[test]
fn a_damaged_plugin_takes_its_grants_along_too() {
    let world = World::new().hostile(json!({}));
    world.write("home/plugins/raw/plugin.json", "{");
    world.creel(&["plugin", "remove", "raw"]).ends(0, &["and its grants"]);
}
