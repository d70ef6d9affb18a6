//! A turn's status tells the truth about how its reply ended, and every token is counted.

use crate::support::wire::{
    DONE, Ending, Format, anthropic_blocks, chunk, events, message_item, response_items, usage_chunk,
};
use crate::support::*;

fn run(world: &World, format: Format, message: &str) -> Ran {
    world.creel(&["run", "--json", "--model", format.model(), message])
}

fn write_call() -> [(String, Value); 1] {
    [("write".into(), json!({ "path": "a", "content": "x" }))]
}

#[test]
fn a_reply_that_is_cut_off_or_refused_fails_with_its_cause_and_text_and_runs_no_call() {
    let causes = [
        (Ending::Length, ["finish_reason: length", "max_output_tokens", "stop_reason: max_tokens"]),
        (Ending::Refused, ["finish_reason: content_filter", "incomplete: content_filter", "stop_reason: refusal"]),
    ];
    for (ending, causes) in causes {
        for (format, cause) in Format::ALL.into_iter().zip(causes) {
            let model = Model::after([format.reply("The first half", &write_call(), ending)]);
            let world = World::with(&model);
            let response = run(&world, format, "go").ends(1, &[cause, "its tool calls were not run"]).json();
            assert_eq!((&response["status"], &response["reply"]), (&json!("failed"), &json!("The first half")));
            assert_eq!((&response["tokenUsage"]["total"], world.read("ws/a")), (&json!(110), None));

            assert_eq!(run(&world, format, "go on").json()["status"], "completed");
            let kept = if ending == Ending::Length { vec!["The first half"] } else { vec![] };
            assert_eq!(model.all().pop().unwrap().texts("assistant"), kept);
        }
    }
}

/// As llama.cpp's Responses API does.
#[test]
fn a_reply_that_used_every_token_was_cut_off_even_if_the_server_calls_it_completed() {
    for (entry, input, cause) in [
        (json!({ "id": "big", "maxTokens": 20 }), 100, "length limit"),
        (json!({ "id": "big", "contextWindow": 4096 }), 4076, "end of the model's window"),
    ] {
        let whole = Format::Responses.reply("so far", &[], Ending::Whole);
        let body = String::from_utf8_lossy(&whole.body).replace(
            r#""input_tokens":100,"output_tokens":10"#,
            &format!(r#""input_tokens":{input},"output_tokens":20"#),
        );
        let model = Model::after([Response { body: body.into(), ..whole }]);
        let world = World::with(&model).config(json!({ "models": { "providers": { "gpt": { "models": [entry] } } } }));
        run(&world, Format::Responses, "go").ends(1, &[cause, "so far"]);
    }
}

#[test]
fn a_parent_hears_that_its_childs_reply_was_cut_off() {
    let model = Model::start(|seen| match seen.task() {
        "child" => Answer::Raw(seen.format.reply("so far", &[], Ending::Length)),
        _ => obedient(seen),
    });
    let heard = World::with(&model).order(json!([["sessions_spawn", { "task": "child" }]]));
    holds(&heard, &["status: failed", "cut off at its length limit", "Partial result", "so far"]);
}

#[test]
fn a_refusal_in_the_content_and_an_unknown_stop_reason_fail_too() {
    let mut refusal = message_item("");
    refusal["content"] = json!([{ "type": "refusal", "refusal": "I will not" }]);
    let mut unfinished = message_item("I will not");
    unfinished["status"] = "in_progress".into();
    for (format, response, cause) in [
        (Format::Responses, response_items(vec![unfinished], Ending::Whole), "in_progress"),
        (Format::Chat, events([chunk(json!({ "refusal": "I will not" }), Some("stop"))], DONE), "refused to answer"),
        (Format::Responses, response_items(vec![refusal], Ending::Whole), "refused to answer"),
        (
            Format::Chat,
            events([chunk(json!({ "content": "I will not" }), Some("abort"))], DONE).off_spec(),
            "finish_reason: abort",
        ),
    ] {
        run(&World::with(&Model::after([response])), format, "go").ends(1, &[cause, "I will not"]);
    }
}

#[test]
fn text_in_another_shape_is_read_or_fails_the_turn() {
    let delta = |delta: Value| events([chunk(delta, Some("stop"))], DONE).off_spec();
    let choice = |choice: Value| events([json!({ "choices": [choice] })], DONE).off_spec();
    for response in [
        delta(json!({ "content": [{ "type": "text", "text": "hel" }, { "type": "text", "text": "lo" }] })),
        choice(json!({ "message": { "role": "assistant", "content": "hello" }, "finish_reason": "stop" })),
        choice(json!({ "text": "hello", "finish_reason": "stop" })),
    ] {
        assert_eq!(World::with(&Model::after([response])).run("go").ok(), "hello\n");
    }
    let odd_item = json!({ "type": "speech", "words": "hello" });
    for (format, response, cause) in [
        (Format::Chat, choice(json!({ "content": "hello", "finish_reason": "stop" })), "the field `content`"),
        (Format::Chat, delta(json!({ "words": "hello" })), "the field `words`"),
        (Format::Chat, delta(json!({ "content": [{ "type": "speech" }] })), "content of the type `speech`"),
        (Format::Chat, events([chunk(json!({ "content": "I call" }), Some("tool_calls"))], DONE), "holds no call"),
        (
            Format::Responses,
            response_items(vec![odd_item.clone()], Ending::Whole).off_spec(),
            "an item of the type `speech`",
        ),
        (Format::Anthropic, anthropic_blocks([(odd_item, vec![])]).off_spec(), "a block of the type `speech`"),
    ] {
        // After a tool's result an empty reply is allowed, so only the shape can fail it.
        let model = Model::after([format.reply("", &write_call(), Ending::Whole), response]);
        run(&World::with(&model), format, "go").ends(1, &[cause]);
    }
}

#[test]
fn an_empty_reply_is_no_answer_to_a_message_but_may_follow_a_result() {
    for format in Format::ALL {
        let model = Model::start(|seen| if seen.last() == "work" { call("ls", json!({})) } else { say("") });
        let world = World::with(&model);
        run(&world, format, "hello").ends(1, &["the model answered with nothing"]);
        run(&world, format, "work").ok();
    }
}

#[test]
fn an_end_marker_with_no_reply_and_no_reason_before_it_is_a_broken_stream() {
    let model = Model::after([Format::Chat.reply("", &write_call(), Ending::Whole), events([], DONE)]);
    World::with(&model).run("go").ends(0, &["ended before the reply was complete", "Wrote 1 bytes"]);
}

#[test]
fn a_stream_that_sends_only_keep_alives_gives_way_to_the_fallback() {
    for format in Format::ALL {
        let model = Model::start(|seen| if seen.model == "big" { stall() } else { say("the fallback") });
        let choice = json!({ "primary": format.model(), "fallbacks": ["mock/small"] });
        let idle = json!({ "idleTimeoutSeconds": 1 });
        let world = World::with(&model).defaults(json!({ "model": choice }));
        let provider = format.model().trim_end_matches("/big");
        world
            .config(json!({ "models": { "providers": { provider: idle } } }))
            .run("go")
            .ends(0, &["the fallback", "idleTimeoutSeconds"]);
        assert_eq!(model.all().len(), 2);
    }
}

#[test]
fn without_a_setting_the_fallback_is_asked_before_the_turn_runs_out_of_time() {
    let model = Model::start(|seen| if seen.model == "big" { stall() } else { say("the fallback") });
    let choice = json!({ "primary": "mock/big", "fallbacks": ["mock/small"] });
    World::with(&model).defaults(json!({ "model": choice, "timeoutSeconds": 12 })).run("go").ends(0, &["the fallback"]);
}

#[test]
fn thinking_and_cache_writes_are_counted_and_priced() {
    let cost = json!({ "input": 1000, "output": 2000, "cacheRead": 100, "cacheWrite": 5000 });
    let priced = json!({ "models": [{ "id": "big", "cost": cost }] });
    let details = json!({ "cached_tokens": 60, "cache_write_tokens": 30 });
    // As Google reports it: 7 of the 10 tokens of output are only in the total.
    let usage = usage_chunk(
        json!({ "prompt_tokens": 100, "completion_tokens": 3, "total_tokens": 110, "prompt_tokens_details": details }),
    );
    let model = Model::after([events([chunk(json!({ "content": "hi" }), Some("stop")), usage], DONE)]);
    let world = World::with(&model).config(json!({ "models": { "providers": { "mock": priced, "gpt": priced } } }));
    for format in [Format::Chat, Format::Responses] {
        let used = run(&world, format, "go").json()["tokenUsage"].take();
        assert_eq!(used, json!({ "input": 100, "output": 10, "total": 110, "estimatedCost": 0.186 }));
    }
}

#[test]
fn a_stream_that_breaks_counts_against_the_budget() {
    for format in Format::ALL {
        let model = Model::start(|seen| Answer::Raw(seen.format.beginning(&"word ".repeat(4000))));
        let world = World::with(&model).defaults(json!({ "budget": { "tokens": 5000 } }));
        let response = run(&world, format, "go").ends(1, &["budget.tokens"]).json();
        assert_eq!((model.all().len(), &response["tokenUsage"]["output"]), (1, &json!(5000)));
    }
}

#[test]
fn a_stream_that_is_stopped_is_counted() {
    let model = Model::start(|_| stall());
    let world = World::with(&model);
    let running = world.start(&["run", "--json", "go"]);
    model.wait_for("go", 0);
    running.signal(rustix::process::Signal::INT);
    let estimate = model.server.last().body.len().div_ceil(4);
    assert_eq!(running.finish().ends(1, &["cancelled"]).json()["tokenUsage"]["input"], estimate);
}

#[test]
fn a_key_that_is_split_over_two_deltas_is_masked_in_the_stream() {
    for format in Format::ALL {
        let model = Model::start(|_| say(format!("< {PROVIDER_KEY} > ask")));
        let world = World::with(&model).defaults(json!({ "model": format.model() }));
        let mut running = world.start(&["chat"]);
        running.send("go");
        holds(&running.finish().ok(), &["< [secret] > ask"]);
    }
}

/// Changes a whole stream in a way that a reader can notice, or in one that does no harm.
fn damage(rng: &mut fastrand::Rng, stream: &str) -> String {
    const RENAMED: [(&str, &str); 10] = [
        ("\"finish_reason\":\"", "\"finish_reason\":\"not_"),
        ("\"stop_reason\":\"", "\"stop_reason\":\"not_"),
        ("response.completed", "response.incomplete"),
        ("response.completed", "response.failed"),
        ("\"status\":\"completed\"", "\"status\":\"incomplete\""),
        ("\"content\":", "\"words\":"),
        ("\"text\":", "\"words\":"),
        ("\"delta\":", "\"piece\":"),
        ("content_block_start", "content_block_begin"),
        ("\"choices\":", "\"options\":"),
    ];
    const INSERTED: [&str; 4] =
        [r#"{"type":"error","error":{"message":"overloaded"}}"#, r#"{"type":"news"}"#, "null", "[[]]"];
    let mut events: Vec<String> = stream.split_inclusive("\n\n").map(String::from).collect();
    let chosen = rng.usize(..events.len());
    match rng.u8(..6) {
        0 => return stream[..rng.usize(..stream.len())].into(),
        1 | 2 => {
            let (old, new) = rng.choice(RENAMED).unwrap();
            return stream.replace(old, new);
        }
        3 => events.truncate(chosen),
        4 => events[chosen] = events[chosen].replacen(rng.choice(['{', '}', '"', ',']).unwrap(), "", 1),
        _ => events.insert(chosen, format!("data: {}\n\n", rng.choice(INSERTED).unwrap())),
    }
    events.concat()
}

#[test]
fn no_damaged_stream_completes_a_turn_without_the_whole_reply_and_the_session_goes_on() {
    const WHOLE: &str = "the whole reply, from start to end";
    // The message is the seed. Only its first request is damaged, and a retry is refused, so that each fault shows.
    let asked = Watched::<std::collections::HashSet<String>>::default();
    let model = Model::start(move |seen| {
        let Ok(seed) = seen.last().parse() else { return say("well") };
        if !asked.with(|asked| asked.insert(seen.last().into())) {
            return Answer::Raw(wire::error(401, "no second try"));
        }
        let whole = seen.format.reply(WHOLE, &[], Ending::Whole);
        let body = damage(&mut fastrand::Rng::with_seed(seed), str::from_utf8(&whole.body).unwrap());
        Answer::Raw(Response { body: body.into(), ..whole.off_spec() })
    });
    let world = World::with(&model).defaults(json!({ "maxConcurrent": 300 }));
    let gateway = Gateway::start(&world);
    let send = |seed: usize, message: &str| {
        let body = json!({ "message": message, "model": Format::ALL[seed % 3].model() });
        let id = gateway.post(&format!("/api/sessions/s{seed}/messages"), body).json(200)["requestId"].take();
        format!("/api/requests/{id}?wait=50")
    };
    let requests: Vec<String> = (0..300).map(|seed| send(seed, &seed.to_string())).collect();
    let mut failed = 0;
    for (seed, request) in requests.iter().enumerate() {
        let ended = gateway.get(request);
        if ended["status"] == "completed" {
            assert_eq!(ended["reply"], WHOLE, "seed {seed}");
        } else {
            assert!(ended["status"] == "failed" && ended["error"].is_string(), "seed {seed}: {ended}");
            assert_eq!(gateway.get(&send(seed, "and now?"))["reply"], "well", "seed {seed}");
            failed += 1;
        }
    }
    assert!((100..290).contains(&failed), "{failed} failed");
}
