//! Keys in the home's `.env`.

use crate::support::*;

#[test]
fn a_key_in_the_homes_env_file_is_used_and_masked_and_no_tool_can_read_it() {
    let model = Model::start(obedient);
    let mut world = World::with(&model);
    world.env.clear();
    let root = world.host("");
    let world = world.defaults(json!({ "grants": { "fs": [{ "host": root }] } }));
    world.write(".env", "MOCK_KEY=from-the-current-folder");
    world.run("[]").ends(1, &["MOCK_KEY is not set"]);

    world.write("keys", format!("\u{feff}# keys\r\nexport MOCK_KEY=\"{PROVIDER_KEY}\"\r\n"));
    world.link("home/.env", "../keys");
    world.write("ws/copy", PROVIDER_KEY);
    let heard = world.order(json!([["read", { "path": "copy" }], ["read", { "path": world.host("keys") }]]));
    holds(&heard, &["[secret]", "refused"]);
    assert!(!heard.contains("MOCK_KEY"), "{heard}");
}

#[test]
fn the_environment_comes_before_the_file() {
    let mut world = World::new().agents(json!([{ "id": "main", "description": "${A} ${B}" }]));
    world.write("home/.env", "A=file\nB=file");
    world.env.push(("A", "environment".into()));
    assert_eq!(world.creel(&["agents", "list", "--json"]).json()[0]["description"], "environment file");
}

#[test]
fn a_bad_line_is_named_and_never_shown() {
    let world = World::new();
    world.write("home/.env", format!("A=1\n{PROVIDER_KEY}\n"));
    let ran = world.creel(&["check"]).ends(2, &[".env:2", "NAME=value"]);
    assert!(!ran.err.contains(PROVIDER_KEY));
}
