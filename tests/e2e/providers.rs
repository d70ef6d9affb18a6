//! The provider APIs, as real servers speak and misspeak them.

use crate::support::wire::{DONE, anthropic_blocks, chunk, error, events};
use crate::support::*;

fn tool_chunk(fields: Value, name: &str, arguments: Value) -> Value {
    let mut call = fields;
    call["function"] = json!({ "name": name, "arguments": arguments });
    chunk(json!({ "tool_calls": [call] }), None)
}

#[test]
fn three_children_on_another_model_work_at_the_same_time_and_the_parent_uses_all_three() {
    for provider in ["mock", "gpt", "claude"] {
        let arrived = Watched::<usize>::default();
        let model = Model::start(move |seen| match (seen.model.as_str(), seen.step()) {
            ("big", 0) => spawn(
                ["a", "b", "c"]
                    .map(|name| json!({ "task": name, "label": name, "model": format!("{provider}/small") })),
            ),
            ("big", _) => say(seen.results().join(" + ")),
            (_, 0) => call("read", json!({ "path": format!("{}.in", seen.task()) })),
            (_, 1) => {
                // No child goes on until all three are in the middle of their work.
                arrived.with(|count| *count += 1);
                arrived.wait(|count| *count == 3);
                call("write", json!({ "path": format!("{}.out", seen.task()), "content": seen.last().to_uppercase() }))
            }
            _ => say(seen.texts("tool")[0]),
        });
        let world = World::with(&model).defaults(json!({ "model": format!("{provider}/big") }));
        [("a", "ant"), ("b", "bee"), ("c", "cod")]
            .into_iter()
            .for_each(|(name, text)| world.write(&format!("ws/{name}.in"), text));
        let response = world.creel(&["run", "--json", "go"]).ends(0, &["  a: completed"]).json();
        assert_eq!((&response["reply"], world.read("ws/b.out")), (&json!("ant + bee + cod"), Some("BEE".into())));
        assert_eq!(response["tokenUsage"]["total"], model.all().len() * 110);
        let announces: Vec<_> =
            world.transcript("main").into_iter().filter(|text| text.contains("label: a\n")).collect();
        assert_eq!(announces.len(), 1);
        holds(
            &announces[0],
            &[&world.key("a"), "status: completed", "runtime ", "tokens 330 (in 300 / out 30)", "cost $"],
        );
    }
}

#[test]
fn an_agent_that_may_only_read_cannot_write_whatever_the_model_asks_for() {
    for provider in ["mock", "gpt", "claude"] {
        let model = Model::start(obedient);
        let world = World::with(&model)
            .agents(json!([{ "id": "main", "model": format!("{provider}/big"), "permissions": ["read"] }]));
        world.write("ws/a", "old");
        let heard = world.order(json!([
            ["write", { "path": "a", "content": "new" }],
            ["Edit", { "path": "a", "oldText": "old", "newText": "new" }],
            ["apply_patch", { "input": "*** Begin Patch\n*** Delete File: a\n*** End Patch" }],
            ["sessions_spawn", { "task": "write it" }],
            ["read", { "path": "a" }],
        ]));
        assert_eq!((heard.matches("refused: tool").count(), world.read("ws/a")), (4, Some("old".into())), "{heard}");
        assert_eq!(model.all()[0].tools, ["read", "ls", "grep"]);
    }
}

#[test]
fn each_api_gets_its_key_and_cached_tokens_their_price() {
    let model = Model::start(obedient);
    let world = World::with(&model);
    world.run("hi").ok();
    assert_eq!(model.server.last().headers["authorization"], format!("Bearer {PROVIDER_KEY}"));
    let usage = world.creel(&["run", "--json", "--model", "claude/big", "again"]).json()["tokenUsage"].clone();
    assert_eq!(usage, json!({ "input": 100, "output": 10, "total": 110, "estimatedCost": 0.066 }));
    let (headers, body) = (model.server.last().headers, model.all().pop().unwrap().body);
    assert_eq!((headers["x-api-key"].as_str(), headers["anthropic-version"].as_str()), (PROVIDER_KEY, "2023-06-01"));
    for marked in [&body["system"][0], &body["messages"][2]["content"][0]] {
        assert_eq!(marked["cache_control"], json!({ "type": "ephemeral" }));
    }
}

#[test]
fn calls_without_indexes_or_ids_that_finish_with_stop_all_run() {
    for fields in [json!({}), json!({ "index": 0 }), json!({ "index": 0, "id": "same" })] {
        let write = |name: &str| {
            tool_chunk(fields.clone(), "write", json!({ "path": name, "content": name }).to_string().into())
        };
        let model = Model::after([
            events([write("a"), write("b"), write("c"), chunk(json!({}), Some("stop"))], DONE).off_spec()
        ]);
        assert_eq!(World::with(&model).run("go").ok().matches("Wrote 1 bytes").count(), 3);
    }
}

#[test]
fn empty_and_object_arguments_work_and_broken_ones_run_nothing() {
    let cases = [
        ("ls", json!("")),
        ("write", json!({ "path": "a", "content": "x" })),
        ("write", json!(r#"{"path": "b", "content": "x"#)),
    ];
    let chunks = cases
        .into_iter()
        .enumerate()
        .map(|(index, (name, arguments))| tool_chunk(json!({ "index": index }), name, arguments));
    let model = Model::after([events(chunks, DONE).off_spec()]);
    let world = World::with(&model);
    world.run("go").ends(0, &["(empty)", "Wrote 1 bytes to a", "write was not run: its arguments are not valid JSON"]);
    let replayed = model.all()[1].body["messages"][2]["tool_calls"]
        .as_array()
        .unwrap()
        .iter()
        .map(|call| call["function"]["arguments"].clone())
        .collect::<Value>();
    assert_eq!((replayed, world.read("ws/b")), (json!(["{}", r#"{"path":"a","content":"x"}"#, "{}"]), None));
}

#[test]
fn a_stream_cut_at_any_event_runs_nothing_and_is_retried() {
    let write = tool_chunk(json!({ "index": 0, "id": "c" }), "write", r#"{"path":"a","content":"x"}"#.into());
    let block =
        (json!({ "type": "tool_use", "id": "c", "name": "write", "input": { "path": "a", "content": "x" } }), vec![]);
    for (provider, whole) in [
        ("mock", events([chunk(json!({ "content": "so" }), None), write], DONE)),
        ("claude", anthropic_blocks([block])),
    ] {
        let body = String::from_utf8(whole.body.clone()).unwrap();
        for (end, _) in body.match_indices("data: ") {
            let model = Model::after([Response { body: body[..end].into(), ..whole.clone() }]);
            let world = World::with(&model);
            world
                .creel(&["run", "--model", &format!("{provider}/big"), "go"])
                .ends(0, &["ended before the reply was complete"]);
            assert_eq!((model.all().len(), world.read("ws/a")), (2, None));
        }
    }
}

#[test]
fn comments_blank_data_and_crlf_in_a_stream_change_nothing() {
    let [a, b] = ["你", "好"].map(|text| chunk(json!({ "content": text }), None));
    let model = Model::after([Response::new(
        200,
        "text/event-stream",
        format!(": hi\r\n\r\ndata:\r\n\r\ndata:{a}\r\n\r\nx-odd: 1\n: hi\ndata: {b}\n\ndata: [DONE]"),
    )]);
    assert_eq!(World::with(&model).run("go").ok(), "你好\n");
}

#[test]
fn keep_alives_alone_still_reach_the_deadline() {
    let model = Model::start(|_| stall());
    World::with(&model)
        .defaults(json!({ "timeoutSeconds": 1 }))
        .run("go")
        .ends(1, &["timeout", "agents.defaults.timeoutSeconds"]);
}

#[test]
fn reasoning_and_signatures_go_back_after_a_restart_to_their_provider_only() {
    let extra = json!({ "google": { "thought_signature": "SIG==" } });
    let thought = ["think", "ing"].map(|piece| chunk(json!({ "reasoning_content": piece }), None));
    let model = Model::after([events(
        thought.into_iter().chain([tool_chunk(
            json!({ "index": 0, "id": "c", "extra_content": extra }),
            "ls",
            "{}".into(),
        )]),
        DONE,
    )]);
    let world = World::with(&model)
        .config(json!({ "models": { "providers": { "other": { "baseUrl": model.server.url() } } } }));
    world.run("first").ok();
    world.run("after a restart").ok();
    let replayed = model.all().pop().unwrap().body["messages"][2].clone();
    assert_eq!(
        (&replayed["reasoning_content"], &replayed["tool_calls"][0]["extra_content"]),
        (&json!("thinking"), &extra)
    );
    for other in ["other/x", "gpt/big", "claude/big"] {
        world.creel(&["run", "--model", other, "elsewhere"]).ok();
        assert!(!["thinking", "SIG"].iter().any(|word| model.all().pop().unwrap().conversation().contains(word)));
    }
}

#[test]
fn thinking_blocks_keep_their_bytes_and_order_until_the_provider_rejects_them() {
    let thinking =
        |text: &str, signature: &str| json!({ "type": "thinking", "thinking": text, "signature": signature });
    let deltas = vec![
        json!({ "type": "thinking_delta", "thinking": " a\n" }),
        json!({ "type": "signature_delta", "signature": "S1" }),
    ];
    let (redacted, call) = (
        json!({ "type": "redacted_thinking", "data": "D" }),
        json!({ "type": "tool_use", "id": "c", "name": "ls", "input": {} }),
    );
    let blocks =
        [(thinking("", ""), deltas), (redacted.clone(), vec![]), (thinking("", "S2"), vec![]), (call.clone(), vec![])];
    let model = Model::after([
        anthropic_blocks(blocks),
        error(400, "messages.1.content.0: Invalid `signature` in `thinking` block"),
    ]);
    let world = World::with(&model).defaults(json!({ "model": "claude/big", "thinkingDefault": "low" }));
    world.run("go").ok();
    world.run("after a restart").ok();
    let replayed: Vec<_> = model.all()[1..].iter().map(|seen| seen.body["messages"][1]["content"].clone()).collect();
    assert_eq!(
        replayed,
        [json!([thinking(" a\n", "S1"), redacted, thinking("", "S2"), call]), json!([call]), json!([call])]
    );
    assert_eq!(model.all()[0].body["thinking"], json!({ "type": "enabled", "budget_tokens": 2048 }));
}

#[test]
fn a_short_retry_after_keeps_the_model_and_a_long_one_falls_back_or_fails_now() {
    let with_fallback = |model: &Model| {
        World::with(model).defaults(json!({ "model": { "primary": "mock/big", "fallbacks": ["claude/small"] } }))
    };
    for (status, wait, models) in [
        (429, "1", ["big", "big"]),
        (529, "0", ["big", "big"]),
        (429, "3600", ["big", "small"]),
        (401, "0", ["big", "small"]),
    ] {
        let model = Model::after([error(status, "busy").header("retry-after", wait)]);
        with_fallback(&model).run("go").ok();
        assert_eq!(model.all().iter().map(|seen| seen.model.clone()).collect::<Vec<_>>(), models);
    }
    let model = Model::after([error(429, "busy").header("retry-after", "3600")]);
    World::with(&model).run("go").ends(1, &["HTTP 429", "wait 3600 s"]);
}

#[test]
fn a_stop_interrupts_the_wait_for_a_retry() {
    let model = Model::after([error(429, "busy").header("retry-after", "59")]);
    let world = World::with(&model);
    let running = world.start(&["run", "go"]);
    model.wait_for("go", 0);
    world.creel(&["sessions", "stop", "main"]).ok();
    running.finish().ends(1, &["cancelled"]);
    assert_eq!(model.all().len(), 1);
}

#[test]
fn without_a_key_or_a_provider_the_run_fails_and_the_message_stays() {
    let model = Model::after((0..4).map(|_| error(503, "down for repairs").header("retry-after", "0")));
    let mut world = World::with(&model);
    world.run("first").ends(1, &["HTTP 503: down for repairs"]);
    let key = world.env.pop().unwrap();
    world.run("second").ends(1, &["MOCK_KEY is not set"]);
    world.env.push(key);
    assert_eq!(world.run("third").ok(), "first\nsecond\nthird\n(end)\n");
}

#[test]
fn a_key_that_is_echoed_is_in_no_prompt_transcript_log_or_file() {
    let model = Model::after([error(401, &format!("bad key {PROVIDER_KEY}"))]);
    let world = World::with(&model);
    world.write("ws/AGENTS.md", PROVIDER_KEY);
    let ran = world.creel(&["run", "--verbose", &format!("my key is {PROVIDER_KEY}")]).ends(1, &["bad key [secret]"]);
    let heard = world.order(json!([["read", { "path": "AGENTS.md" }], ["grep", { "pattern": PROVIDER_KEY }]]));
    let prompts: Vec<_> = model.all().into_iter().map(|seen| seen.body).collect();
    assert!(!format!("{ran:?} {heard} {prompts:?} {:?}", world.snapshot("home")).contains(PROVIDER_KEY));
}

#[test]
fn an_image_reaches_each_api() {
    let model =
        Model::start(|seen| if seen.step() == 0 { call("read", json!({ "path": "a.png" })) } else { say("seen") });
    let world = World::with(&model);
    world.write("ws/a.png", png(1, 1));
    let data = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, png(1, 1));
    for (provider, form) in [
        ("mock", format!("data:image/png;base64,{data}")),
        ("gpt", format!(r#""type":"input_image","image_url":"data:image/png;base64,{data}""#)),
        ("claude", format!(r#""media_type":"image/png","data":"{data}""#)),
    ] {
        world.creel(&["run", "--session", provider, "--model", &format!("{provider}/big"), "look"]).ok();
        holds(&model.server.last().body, &[&form]);
    }
}
