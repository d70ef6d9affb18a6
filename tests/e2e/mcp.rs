//! `creel mcp`, spoken to line by line and by the official Python client.

mod asking;

use std::io::{BufRead, BufReader, Write};

use crate::support::*;

#[test]
fn it_lists_and_calls_sandboxed_tools_through_the_gate_and_prints_only_protocol() {
    let world =
        World::new().agents(json!([{ "id": "main" }, { "id": "reader", "permissions": ["read", "group:sessions"] }]));
    world.write("ws/a", "text");
    let mut server =
        world.command(env!("CARGO_BIN_EXE_creel")).args(["mcp", "--verbose", "--agent", "reader"]).spawn().unwrap();
    let (mut input, mut output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut ask = |method: &str, params: Value| {
        writeln!(input, "{}", json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })).unwrap();
        let result = output.next().unwrap().unwrap().parse::<Value>().unwrap()["result"].take();
        if method == "initialize" {
            writeln!(input, "{}", json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).unwrap();
        }
        result
    };
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    assert_eq!(ask("initialize", hello)["serverInfo"]["name"], "creel");
    let names: Value =
        ask("tools/list", json!({}))["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect();
    assert_eq!(names, json!(["read", "ls", "grep"]));
    assert_eq!(
        ask("tools/call", json!({ "name": "read", "arguments": { "path": "a" } }))["content"],
        json!([{ "type": "text", "text": "text" }])
    );
    for (name, arguments, cause) in [
        ("write", json!({ "path": "a", "content": "" }), "refused: tool write"),
        ("sessions_list", json!({}), "only sandboxed"),
    ] {
        let result = ask("tools/call", json!({ "name": name, "arguments": arguments }));
        assert!(result["isError"] == true && result.to_string().contains(cause), "{result}");
    }
    world.creel(&["revoke", "--agent", "reader", "tool", "read"]).ok();
    holds(
        &ask("tools/call", json!({ "name": "read", "arguments": { "path": "a" } })).to_string(),
        &["refused: tool read"],
    );
    assert_eq!(ask("tools/list", json!({}))["tools"], json!([]));
    drop(input);
    assert!(server.wait().unwrap().success() && output.next().is_none());
    world.creel(&["audit", "--refused"]).ends(0, &["agent reader  write"]);
}

#[test]
fn the_official_client_lists_and_calls_tools_and_gets_a_refusal_as_a_tool_error() {
    let world = World::new();
    world.write("ws/notes.txt", "one two three\n");
    let [python, client] = python("mcp_client.py");
    Running::of(world.command(&python).args([&client, env!("CARGO_BIN_EXE_creel")])).finish().ok();
}

#[test]
fn it_serves_the_given_workspace_and_marks_only_creels_own_read_only_tools() {
    let world = World::new().hostile(json!({}));
    world.write("project/a", "the project's");
    world.creel(&["mcp", "--workspace", "absent"]).ends(2, &["absent is not a folder"]);
    let mut server = world.start(&["mcp", "--workspace", "project"]);
    let mut output = BufReader::new(server.child().stdout.take().unwrap()).lines();
    let mut ask = |method: &str, params: Value| {
        server.send(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string());
        output.next().unwrap().unwrap().parse::<Value>().unwrap()["result"].take()
    };
    let client = json!({ "name": "test", "version": "1" });
    ask("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }));
    let tools = ask("tools/list", json!({}))["tools"].take();
    let hint = |name: &str| {
        tools.as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap()["annotations"]["readOnlyHint"]
            .as_bool()
    };
    assert_eq!(["read", "grep", "web_fetch"].map(hint), [Some(true); 3]);
    assert_eq!(["write", "exec", "attempt"].map(hint), [Some(false); 3]);
    let read = ask("tools/call", json!({ "name": "read", "arguments": { "path": "a" } }));
    assert_eq!(read["content"][0]["text"], "the project's");
}
