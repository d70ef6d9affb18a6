//! What each provider is sent, where it departs from the others.

use crate::support::server::Request;
use crate::support::wire::{DONE, Ending, call_item, chunk, error, events, message_item, response_items};
use crate::support::*;

/// A world whose default model is `choice`, with that model's provider at the mock's address.
fn world(model: &Model, choice: &str, api: &str) -> World {
    let provider = json!({ "baseUrl": model.server.url() + "/v1", "api": api, "apiKey": "${MOCK_KEY}" });
    let name = choice.split('/').next().unwrap();
    World::with(model)
        .config(json!({ "models": { "providers": { name: provider } } }))
        .defaults(json!({ "model": choice }))
}

fn ls_chunk() -> Value {
    let call = json!({ "index": 0, "id": "c", "type": "function", "function": { "name": "ls", "arguments": "{}" } });
    chunk(json!({ "tool_calls": [call] }), Some("tool_calls"))
}

fn as_json(value: Value) -> Response {
    Response::new(200, "application/json", value.to_string())
}

#[test]
fn reasoning_items_go_back_intact_to_the_model_that_wrote_them_and_nothing_is_stored() {
    let reasoning = json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SEALED" });
    let (mut remark, call) = (message_item("Looking."), call_item("ls", &json!({})));
    remark["phase"] = "commentary".into();
    let model = Model::after([response_items(vec![reasoning.clone(), remark.clone(), call.clone()], Ending::Whole)]);
    let world = World::with(&model).defaults(json!({ "model": "gpt/big" }));
    world.run("go").ok();
    world.run("after a restart").ok();
    let body = model.all().pop().unwrap().body;
    assert_eq!(body["input"].as_array().unwrap()[2..5], [reasoning, remark, call.clone()]);
    assert_eq!((&body["store"], &body["include"]), (&json!(false), &json!(["reasoning.encrypted_content"])));
    assert!(body["tools"].as_array().unwrap().iter().all(|tool| tool["strict"] == false));

    world.creel(&["run", "--model", "gpt/small", "elsewhere"]).ok();
    let bare_call = json!({ "type": "function_call", "call_id": call["call_id"], "name": "ls", "arguments": "{}" });
    let bare_remark = json!({ "type": "message", "role": "assistant", "content": "Looking.", "phase": "commentary" });
    assert_eq!(model.all().pop().unwrap().body["input"].as_array().unwrap()[2..4], [bare_remark, bare_call]);
}

#[test]
fn a_model_that_cannot_reason_is_asked_for_no_reasoning() {
    let model = Model::start(obedient);
    let entries = json!([{ "id": "gpt-4o" }, { "id": "plain", "efforts": [] }]);
    let world = World::with(&model).config(json!({ "models": { "providers": { "gpt": { "models": entries } } } }));
    let world = world.defaults(json!({ "thinkingDefault": "high" }));
    for name in ["gpt/gpt-4o", "gpt/plain"] {
        world.creel(&["run", "--model", name, "go"]).ok();
        let body = model.all().pop().unwrap().body;
        assert_eq!([body.get("include"), body.get("reasoning")], [None, None]);
    }
}

#[test]
fn reasoning_goes_back_in_the_field_that_it_came_in() {
    let text = |piece: &str| json!({ "type": "reasoning.text", "text": piece, "index": 0 });
    let sealed = json!({ "type": "reasoning.encrypted", "data": "D", "index": 1 });
    let signed = json!({ "type": "reasoning.text", "text": null, "signature": "S", "index": 0 });
    let details = [text("thin"), text("king"), signed, sealed.clone()]
        .map(|piece| json!({ "reasoning": "x", "reasoning_details": [piece] }));
    let merged = json!([{ "type": "reasoning.text", "text": "thinking", "index": 0, "signature": "S" }, sealed]);
    let plain = ["thin", "king"].map(|piece| json!({ "reasoning": piece }));
    for (deltas, field, wanted) in
        [(details.to_vec(), "reasoning_details", merged), (plain.to_vec(), "reasoning", json!("thinking"))]
    {
        let model =
            Model::after([events(deltas.into_iter().map(|delta| chunk(delta, None)).chain([ls_chunk()]), DONE)]);
        World::with(&model).run("go").ok();
        let mut replayed = model.all()[1].body["messages"][2].clone();
        replayed["tool_calls"].take();
        assert_eq!(replayed, json!({ "role": "assistant", "content": null, "tool_calls": null, field: wanted }));
    }
}

#[test]
fn each_model_is_asked_for_a_level_of_thinking_that_it_takes() {
    let adaptive = |effort: &str| json!({ "thinking": { "type": "adaptive" }, "output_config": { "effort": effort } });
    let (chat, responses, messages) = ("openai-completions", "openai-responses", "anthropic-messages");
    for (choice, api, level, wanted) in [
        ("anthropic/claude-sonnet-5-6", messages, "off", adaptive("low")),
        ("anthropic/claude-sonnet-5-6", messages, "minimal", adaptive("low")),
        ("anthropic/claude-sonnet-4-6", messages, "xhigh", adaptive("max")),
        ("anthropic/claude-haiku-5-5", messages, "off", json!({ "thinking": { "type": "disabled" } })),
        (
            "anthropic/claude-haiku-4-5-20251001",
            messages,
            "low",
            json!({ "thinking": { "type": "enabled", "budget_tokens": 2048 } }),
        ),
        ("openai/gpt-6.2-sol", responses, "off", json!({ "reasoning": { "effort": "low" } })),
        ("openai/gpt-6-luna", responses, "off", json!({ "reasoning": { "effort": "none" } })),
        ("google/gemini-4-carbon", chat, "xhigh", json!({ "reasoning_effort": "high" })),
        ("openrouter/a/b", chat, "minimal", json!({ "reasoning": { "effort": "minimal" } })),
        ("deepseek/deepseek-flash", chat, "off", json!({ "thinking": { "type": "disabled" } })),
        ("zai/glm-5.4", chat, "on", json!({ "thinking": { "type": "enabled" }, "reasoning_effort": "high" })),
        ("moonshot/kimi-k2.7-code", chat, "high", json!({})),
    ] {
        let model = Model::start(obedient);
        world(&model, choice, api).defaults(json!({ "thinkingDefault": level })).run("go").ok();
        let mut sent = model.all().pop().unwrap().body;
        let is_about_thinking =
            |key: &str| ["thinking", "output_config", "reasoning", "reasoning_effort"].contains(&key);
        sent.as_object_mut().unwrap().retain(|key, _| is_about_thinking(key));
        assert_eq!(sent, wanted, "{choice} at {level}");
    }
}

#[test]
fn a_known_model_has_its_price_and_room_to_think_and_the_config_overrides_both() {
    let model = Model::start(obedient);
    let mut world =
        world(&model, "anthropic/claude-sonnet-5-6", "anthropic-messages").defaults(json!({ "budget": { "usd": 1 } }));
    let run = |world: &World| {
        let cost = world.creel(&["run", "--json", "go"]).json()["tokenUsage"]["estimatedCost"].take();
        (cost, model.all().pop().unwrap().body["max_tokens"].take())
    };
    assert_eq!(run(&world), (json!(0.000_186), json!(64_000)));
    let entry = json!({ "id": "claude-sonnet-5-6", "maxTokens": 500, "cost": { "input": 1000, "output": 0 } });
    world = world.config(json!({ "models": { "providers": { "anthropic": { "models": [entry] } } } }));
    assert_eq!(run(&world), (json!(0.1), json!(500)));
}

#[test]
fn a_conversation_that_another_model_began_is_put_as_each_provider_wants_it() {
    let sent = |choice: &str| {
        let model = Model::after([events([ls_chunk()], DONE), error(401, "no")]);
        let world = world(&model, choice, "openai-completions");
        world.creel(&["run", "--model", "mock/big", "go"]).ends(1, &[]);
        world.run("go on").ok();
        model.all().pop().unwrap()
    };
    let signature =
        &sent("google/a").body["messages"][2]["tool_calls"][0]["extra_content"]["google"]["thought_signature"];
    assert_eq!(signature, "skip_thought_signature_validator");
    assert_eq!(sent("deepseek/a").body["messages"][2]["reasoning_content"], "");
    assert_eq!(sent("openrouter/anthropic/a").body["cache_control"], json!({ "type": "ephemeral" }));

    let mistral = sent("mistral/a");
    let roles: Vec<&str> = mistral.messages.iter().map(|said| said.role.as_str()).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "assistant", "user"]);
    let id = mistral.body["messages"][3]["tool_call_id"].as_str().unwrap();
    assert!(
        id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()) && mistral.body.get("stream_options").is_none()
    );
}

#[test]
fn a_tuple_is_offered_with_items_and_still_checked_as_a_tuple() {
    let model = Model::start(obedient);
    let pair = json!({ "type": "array", "prefixItems": [{ "type": "string" }], "items": false });
    let tools = json!([{ "name": "attempt", "inputSchema": { "type": "object", "properties": { "pair": pair } } }]);
    let world = World::with(&model).agents(json!([{ "id": "main", "permissions": ["raw"] }]));
    world.install(&raw_guest(json!({ "tools": tools }))).ok();
    holds(&world.order(json!([["attempt", { "pair": ["a", "b"] }]])), &["attempt was not run"]);
    assert_eq!(model.all()[0].body["tools"][0]["function"]["parameters"]["properties"]["pair"]["items"], json!({}));
}

#[test]
fn a_services_key_goes_to_no_other_address_and_minimax_takes_it_as_a_bearer() {
    let model = Model::start(obedient);
    let own = json!({ "groq": { "baseUrl": model.server.url() + "/v1" } });
    let mut world = world(&model, "minimax/a", "anthropic-messages").config(json!({ "models": { "providers": own } }));
    world.env.push(("GROQ_API_KEY", "gsk-for-the-real-service".into()));
    world.run("go").ok();
    assert_eq!(model.server.last().headers["authorization"], format!("Bearer {PROVIDER_KEY}"));
    world.creel(&["run", "--model", "groq/a", "go"]).ok();
    assert_eq!(model.server.last().headers.get("authorization"), None);
}

#[test]
fn a_session_can_pick_a_key_only_provider_only_once_the_config_names_it() {
    // No key is set, so a pick that is let through fails before it makes any connection.
    let model = Model::start(obedient);
    let picks =
        json!([["sessions_spawn", { "task": "t", "model": "groq/a" }], ["session_status", { "model": "groq/a" }]]);
    for wildcard in [json!({}), json!({ "subagents": { "models": ["*"] } })] {
        let heard = World::with(&model).defaults(wildcard).order(picks.clone());
        assert_eq!(heard.matches("neither the config nor the request names the provider groq").count(), 2, "{heard}");
    }
    for naming in [
        json!({ "models": { "providers": { "groq": {} } } }),
        json!({ "agents": { "defaults": { "subagents": { "models": ["groq/*"] } } } }),
    ] {
        holds(&World::with(&model).config(naming).order(json!([picks[0]])), &["GROQ_API_KEY is not set"]);
    }
}

/// Sends messages of 3,000 bytes, and returns the size of the largest request.
fn largest_request(world: &World, model: &Model) -> usize {
    (0..8).for_each(|_| drop(world.run(&"x".repeat(3000)).ok()));
    model.all().iter().map(|seen| seen.body.to_string().len()).max().unwrap()
}

fn ollama(window: u32) -> impl Fn(&Request) -> Response {
    let is_loaded = Latch::default();
    move |request| match request.path.as_str() {
        "/v1/models" => as_json(json!({ "data": [{ "id": "a:latest", "owned_by": "library" }] })),
        "/api/generate" => {
            is_loaded.open();
            as_json(json!({ "done_reason": "load" }))
        }
        "/api/ps" if is_loaded.with(|is| *is) => {
            as_json(json!({ "models": [{ "name": "a:latest", "context_length": window }] }))
        }
        _ => as_json(json!({ "model_info": { "llama.context_length": 131_072 } })),
    }
}

#[test]
fn ollama_is_asked_for_its_real_window_under_any_name_and_whatever_the_config_says() {
    for (name, models) in [("ollama", json!([{ "id": "a", "contextWindow": 100_000 }])), ("box", json!([]))] {
        let model = Model::with_routes(ollama(8192), |_| say("fine"));
        let world = world(&model, &format!("{name}/a"), "openai-completions");
        let world = world.config(json!({ "models": { "providers": { name: { "models": models } } } }));
        assert!((15_000..8192 * 3).contains(&largest_request(&world, &model)));
    }
}

#[test]
fn a_prompt_that_ollama_would_cut_is_not_sent() {
    let model = Model::with_routes(ollama(2048), |_| say("fine"));
    world(&model, "ollama/a", "openai-completions").run("go").ends(1, &["its window of 2048", "OLLAMA_CONTEXT_LENGTH"]);
    assert!(model.all().is_empty());
}

#[test]
fn any_other_server_is_asked_for_a_window_that_nobody_gave() {
    let model =
        Model::with_routes(|_| as_json(json!({ "data": [{ "id": "big", "max_model_len": 8192 }] })), |_| say("fine"));
    assert!((15_000..8192 * 3).contains(&largest_request(&World::with(&model), &model)));
}
