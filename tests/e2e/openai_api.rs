//! The gateway's two OpenAI routes, as the official client and chat front ends use them.

use crate::support::wire::Ending;
use crate::support::*;

#[test]
fn the_official_openai_client_holds_a_conversation_through_the_responses_api() {
    let model = Model::start(|seen| match seen.last() {
        "cut me off" => Answer::Raw(seen.format.reply("half", &[], Ending::Length)),
        _ => say(seen.texts("user").join(" | ").replace('\n', " ")),
    });
    let world = World::with(&model);
    let gateway = Gateway::start(&world);
    let [python, script] = python("openai_responses.py");
    let printed = Running::of(world.command(&python).args([&script, &gateway.url(), &gateway.token])).finish().ok();
    let first = "[Instructions from the client] Be brief. | first";
    assert_eq!(printed, format!("{first}\n{first} | second\nearlier | third\n"));
}

#[test]
fn a_front_ends_own_tools_history_and_files_are_taken_through_both_routes() {
    let model = Model::start(|_| say("hi"));
    let world = World::with(&model);
    let gateway = Gateway::start(&world);
    let (picture, file) =
        ("data:image/png;base64,iVBORw0K", json!({ "filename": "a.txt", "file_data": "data:text/plain;base64,aGk=" }));
    let call = json!({ "id": "c", "type": "function", "function": { "name": "get_time", "arguments": "{}" } });
    let chat = json!({
        "tools": [{ "type": "function", "function": { "name": "get_time" } }], "tool_choice": "auto",
        "user": { "name": "A", "id": "1" }, "temperature": 0.7, "stream_options": { "include_usage": null },
        "messages": [
            { "role": "user", "name": "a", "content": [{ "type": "text", "text": "when?" }, { "type": "image_url", "image_url": { "url": picture } }] },
            { "role": "assistant", "content": null, "tool_calls": [call] },
            { "role": "tool", "tool_call_id": "c", "content": "noon" },
            { "role": "assistant", "content": "At noon." },
            { "role": "user", "content": [{ "type": "text", "text": "read it" }, { "type": "file", "file": file }] },
            { "role": "system", "content": "Be brief." },
        ],
    });
    let responses = json!({
        "tools": [{ "type": "function", "name": "get_time", "strict": false }], "store": false, "reasoning_effort": "low",
        "input": [
            { "role": "user", "content": [{ "type": "input_text", "text": "when?" }, { "type": "input_image", "image_url": picture }] },
            { "type": "reasoning", "id": "rs_1", "summary": [], "content": [{ "type": "reasoning_text", "text": "hm" }] },
            { "type": "function_call", "call_id": "c", "name": "get_time", "arguments": "{}" },
            { "type": "function_call_output", "call_id": "c", "output": "noon" },
            { "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": "At noon." }] },
            { "role": "user", "content": [{ "type": "input_text", "text": "read it" }, { "type": "input_file", "filename": "a.txt", "file_data": "aGk=" }] },
            { "role": "developer", "content": "Be brief." },
        ],
    });
    for (path, body) in [("/v1/chat/completions", chat), ("/v1/responses", responses)] {
        let reply = gateway.post(path, body);
        assert!(reply.status == 200 && reply.head.contains("x-creel-unused: tools"), "{reply:?}");
        let seen = model.all().pop().unwrap();
        holds(&seen.conversation(), &["when?", picture, "client's tools]\\nnoon", "At noon."]);
        holds(seen.last(), &["read it", "Be brief.", "[Attached: /tmp/", "a.txt]"]);
        assert!(!seen.tools.contains(&"get_time".into()));
    }
}

#[test]
fn what_an_agent_cannot_honour_is_refused_by_name() {
    let model = Model::start(|_| say("hi"));
    let gateway = Gateway::start(&World::with(&model));
    let user = |part: Value| json!([{ "role": "user", "content": [part] }]);
    for (key, value, status, words) in [
        ("tool_choice", json!({ "type": "function", "name": "f" }), 400, "its own tools"),
        ("text", json!({ "format": { "type": "json_schema" } }), 400, "reply is text"),
        ("background", json!(true), 400, "`background`"),
        ("conversation", json!("conv_1"), 400, "previous_response_id"),
        ("previous_response_id", json!("other"), 404, "no id that creel gave"),
        ("input", json!(7), 400, "a string, or a list"),
        ("input", json!([{ "type": "item_reference", "id": "msg_1" }]), 400, "send them whole"),
        ("input", user(json!({ "type": "input_image", "image_url": "http://127.0.0.1:1/a.png" })), 400, "data: URL"),
        ("input", user(json!({ "type": "input_file", "file_id": "file_1" })), 400, "file_data"),
        ("input", user(json!({ "type": "input_audio" })), 400, "only text, pictures and files"),
    ] {
        let mut body = json!({ "input": "hi" });
        body[key] = value;
        gateway.post("/v1/responses", body).refused(status, words);
    }
    assert!(model.all().is_empty());
}

#[test]
fn a_response_whose_session_was_archived_is_not_continued_in_an_empty_one() {
    let model = Model::start(|_| say("hi"));
    let world = World::with(&model);
    let gateway = Gateway::start(&world);
    let id = gateway.post("/v1/responses", json!({ "input": "first", "user": "a" })).json(200)["id"].take();
    world.creel(&["sessions", "archive", "openai-user:a"]).ok();
    gateway
        .post("/v1/responses", json!({ "input": "second", "previous_response_id": id }))
        .refused(404, "sessions restore");
}
