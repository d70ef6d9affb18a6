//! `creel models`, `creel init`, and what is said of a key that is missing.

use std::io::Write;

use crate::support::wire::error;
use crate::support::*;

/// A server with two models. `good` calls tools, `mute` never does, and any other is unknown.
fn server() -> Model {
    let list = json!({ "data": [{ "id": "good", "max_model_len": 32_768 }, { "id": "mute" }] }).to_string();
    Model::with_routes(
        move |request| match request.path.as_str() {
            "/v1/models" => Response::new(200, "application/json", list.clone()),
            _ => Response::new(404, "text/plain", "no such route"),
        },
        |seen| match seen.model.as_str() {
            "good" | "big" if seen.step() == 0 => call("read", json!({ "path": "notes.txt" })),
            "good" | "big" | "mute" => say("hello"),
            "locked" => Answer::Raw(error(401, &format!("bad key {PROVIDER_KEY}"))),
            "plain" => Answer::Raw(error(400, "plain does not support tools")),
            other => Answer::Raw(error(404, &format!("The model `{other}` does not exist"))),
        },
    )
}

/// Ollama is at an address of the test's own, where nothing answers as Ollama does.
fn world(model: &Model) -> World {
    let at = |path: &str| json!({ "baseUrl": model.server.url() + path });
    let elsewhere = Server::start(|_| Response::new(404, "text/plain", "no such route"));
    let providers =
        json!({ "lab": at("/v1"), "ollama": at("/nowhere"), "astray": json!({ "baseUrl": elsewhere.url() }) });
    World::with(model).config(json!({ "models": { "providers": providers } }))
}

#[test]
fn the_list_holds_what_is_usable_here_with_window_and_price_and_changes_nothing() {
    let model = server();
    let mut world = world(&model);
    world.env.push(("GOOGLE_API_KEY", "a-key-that-is-never-sent".into()));
    let before = world.snapshot("home");
    let ran = world.creel(&["models", "list", "--json"]).ends(0, &["For more, set one of ANTHROPIC_API_KEY"]);
    let listed = ran.json();
    let find = |name: &str| listed.as_array().unwrap().iter().find(|info| info["model"] == name).cloned();
    assert_eq!(find("lab/good"), Some(json!({ "model": "lab/good", "contextWindow": 32_768, "cost": null })));
    let known = find("google/gemini-4-neon").unwrap();
    assert_eq!((&known["contextWindow"], &known["cost"]["output"]), (&json!(1_048_576), &json!(15.0)));
    assert_eq!(find("mock/tiny").unwrap()["contextWindow"], 16_000);
    assert_eq!([find("mock/good"), find("anthropic/claude-sonnet-5-6")], [None, None]);
    assert_eq!((world.snapshot("home"), model.all().len()), (before, 0));
}

#[test]
fn a_test_makes_a_tool_call_through_each_api_and_stores_nothing() {
    let model = server();
    let world = world(&model);
    world.creel(&["models", "test"]).ends(0, &["mock/big works"]);
    for name in ["gpt/big", "claude/big"] {
        world.creel(&["models", "test", name]).ends(0, &["works"]);
    }
    assert_eq!(model.all().iter().map(Seen::after_tool).collect::<Vec<_>>(), [false, true].repeat(3));
    assert!(world.sessions().is_empty());
}

#[test]
fn a_test_says_what_is_wrong() {
    let model = server();
    let world = world(&model);
    for (name, with, words) in [
        ("openai/gpt-6.2-sol", "key", "put a valid key in OPENAI_API_KEY"),
        ("lab/locked", "key", "bad key [secret]"),
        ("astray/good", "address", "models.providers.astray.baseUrl"),
        ("lab/god", "model", "the nearest that the server has is lab/good"),
        ("lab/plain", "tools", "does not support tools"),
        ("lab/mute", "tools", "did not call the tool"),
    ] {
        assert_eq!(world.creel(&["models", "test", "--json", name]).ends(1, &[words]).json()["problem"]["with"], with);
    }
    world.creel(&["models", "test", "nobody/a"]).ends(2, &["unknown model"]);
}

#[test]
fn a_test_outlasts_one_passing_failure_and_not_two() {
    for (failures, code) in [(1, 0), (2, 1)] {
        let read = wire::Format::Chat.reply("", &[("read".into(), json!({}))], wire::Ending::Whole);
        let model = Model::after(vec![error(503, "busy"); failures].into_iter().chain([read]));
        World::with(&model).creel(&["models", "test"]).ends(code, &[]);
    }
}

fn new_home() -> World {
    let world = World::new();
    std::fs::remove_file(world.path("home/creel.json5")).unwrap();
    world
}

/// Runs `creel init` in a terminal, which `script` provides.
fn init_in_a_terminal(world: &World, typed: &str) -> Ran {
    let command = format!("'{}' init", env!("CARGO_BIN_EXE_creel"));
    let mut running =
        Running::of(world.command("/usr/bin/script").args(["--quiet", "--return", "--command", &command, "/dev/null"]));
    running.child().stdin.as_mut().unwrap().write_all(typed.as_bytes()).unwrap();
    running.finish()
}

#[test]
fn in_a_terminal_init_offers_what_it_finds_and_writes_only_a_model_that_answered() {
    let (model, mut world) = (server(), new_home());
    world
        .env
        .extend([("OLLAMA_HOST", model.server.authority()), ("MISTRAL_API_KEY", "a-key-that-is-never-sent".into())]);
    init_in_a_terminal(&world, "9\n2\n\x04").ends(
        1,
        &["3. mistral/mistral-large-4, with MISTRAL_API_KEY", "none of the numbers", "ollama/mute does not work"],
    );
    assert_eq!(world.read("home/creel.json5"), None);

    init_in_a_terminal(&world, "\n").ends(0, &["1. ollama/good", "ollama/good works", "Wrote"]);
    world.env.clear();
    assert_eq!(world.run("hi").ok(), "hello\n");
}

#[test]
fn init_takes_the_address_of_any_server() {
    let (model, mut world) = (server(), new_home());
    world.env.push(("OLLAMA_HOST", model.server.url() + "/nowhere"));
    let typed = format!("ftp://x\n{}/v1\n1\n", model.server.url());
    init_in_a_terminal(&world, &typed)
        .ends(0, &["No model was found", "must be an http or https URL", "local/good works"]);
    assert_eq!(world.run("hi").ok(), "hello\n");
}

#[test]
fn without_a_terminal_init_asks_nothing_and_picks_no_provider_that_needs_consent() {
    for (variable, wanted) in
        [("OPENAI_API_KEY", "openai/gpt-6.2-sol"), ("GROQ_API_KEY", "anthropic/claude-sonnet-5-6")]
    {
        let mut world = new_home();
        world.env.push((variable, "a-key-that-is-never-sent".into()));
        world.creel(&["init"]).ok();
        assert_eq!(world.creel(&["agents", "list", "--json"]).json()[0]["model"], wanted);
    }
}

#[test]
fn the_gateway_tells_of_a_missing_key_at_its_start_and_at_each_failure() {
    let job = json!({ "name": "digest", "schedule": { "every": "1s" }, "message": "go", "model": "deepseek/a" });
    let gateway = Gateway::start(&World::new().config(json!({ "cron": { "jobs": [job] } })));
    gateway.wait_for_log(
        "warning: models.providers.deepseek.apiKey: the environment variable DEEPSEEK_API_KEY is not set",
        1,
    );
    gateway.wait_for_log("agent:main:cron:digest failed: deepseek/a: models.providers.deepseek.apiKey", 2);
}
