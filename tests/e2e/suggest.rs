//! `creel audit --suggest`.

use crate::support::*;

#[test]
fn the_suggested_grants_let_the_request_through_and_unused_ones_are_named() {
    let model = Model::start(obedient);
    let (world, site) = (World::with(&model), Server::start(|_| Response::new(200, "text/plain", "the page")));
    ["it's here/a", "it's here/b", "out/old", "idle/a", "only read/a", "ws/.env"]
        .iter()
        .for_each(|path| world.write(path, "text"));
    let fs = json!([{ "host": world.host("idle") }, { "host": world.host("only read"), "access": "write" }]);
    let grants = json!({ "fs": fs, "hide": [".env"], "net": ["https://example.org"], "programs": ["git"] });
    let world = world.agents(json!([{ "id": "main", "grants": grants }]));
    let read = |path| json!(["read", { "path": world.host(path) }]);
    let calls = json!([
        read("it's here/a"), read("it's here/a"), read("out/old"), read("only read/a"), read("nowhere"),
        ["write", { "path": world.host("out/new/file"), "content": "text" }],
        ["web_fetch", { "url": site.url() }],
        ["read", { "path": ".env" }],
    ]);
    world.order(calls.clone());

    let advice = world.creel(&["audit", "--suggest", "--json", "--session", "main"]).json();
    let listed = |list: &str| -> Vec<String> {
        let describe =
            |item: &Value| format!("{} {}", item["kind"].as_str().unwrap(), item["subject"].as_str().unwrap());
        advice[list].as_array().unwrap().iter().map(|item| describe(item).replace(&world.host(""), "")).collect()
    };
    assert_eq!(listed("missing"), [&format!("net {}", site.url()), "read it's here/a", "write out"]);
    assert_eq!(listed("unused"), ["read idle", "write only read", "net https://example.org", "program git"]);
    holds(&advice["notGrantable"].to_string(), &["it is hidden"]);

    let script = world.creel(&["audit", "--suggest"]).ends(0, &["--methods GET"]).out;
    let script = format!("creel() {{ '{}' \"$@\"; }}\n{script}", env!("CARGO_BIN_EXE_creel"));
    Running::of(world.command("/bin/bash").args(["-ec", &script])).finish().ok();
    let heard = world.order(calls);
    assert!(heard.contains("the page") && heard.matches("refused: ").count() == 2, "{heard}");
    world.creel(&["audit", "--suggest"]).ends(0, &["No grant is missing", "No grant is unused"]);
}

#[test]
fn no_word_of_a_guests_becomes_a_command() {
    let world = World::new();
    let refusal =
        |tried, fix| json!({ "tried": tried, "layer": "agent main", "reason": "no\ntouch reason", "fix": fix });
    let refusals = [refusal("GET`touch${IFS}method` https://a.org/", "creel grant --agent main net https://a.org")];
    let record =
        json!({ "v": 1, "time": 1_767_312_000_000_i64, "agentId": "main", "outcome": "refused", "refusals": refusals });
    world.write("home/audit/2026-01-02.jsonl", format!("{record}\n"));
    let script = world.creel(&["audit", "--suggest"]).ends(0, &["method"]).out;
    assert!(script.lines().all(|line| line.is_empty() || line.starts_with('#')), "{script}");
}
