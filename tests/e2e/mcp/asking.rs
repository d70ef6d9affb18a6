//! `creel mcp` asks its client about a call that needs approval.

use crate::support::gateway::collect;
use crate::support::*;

fn world() -> World {
    World::new().config(json!({ "tools": { "ask": ["write"] } }))
}

fn write(path: &str) -> Value {
    json!({ "name": "write", "arguments": { "path": path, "content": "text" } })
}

/// A client that speaks line by line, and so can also answer badly.
struct Client {
    server: Running,
    output: Watched<String>,
    lines_read: usize,
}

impl Client {
    fn start(world: &World) -> Self {
        let mut server = world.start(&["mcp"]);
        let output = collect(server.child().stdout.take().unwrap());
        Self { server, output, lines_read: 0 }
    }

    /// Of a version in which the server sends requests.
    fn initialized(world: &World, capabilities: Value) -> Self {
        let mut client = Self::start(world);
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": { "name": "test", "version": "1" } });
        client.request("initialize", hello);
        client.send(json!({ "method": "notifications/initialized" }));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.server.send(&message.to_string());
    }

    fn next(&mut self) -> Value {
        self.output.wait(|output| output.lines().count() > self.lines_read);
        self.lines_read += 1;
        self.output.with(|output| output.lines().nth(self.lines_read - 1).unwrap().parse().unwrap())
    }

    /// Returns the server's next message, which may be a request of its own.
    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "id": format!("request {}", self.lines_read), "method": method, "params": params }));
        self.next()
    }

    /// Calls a tool under 2026-07-28, and returns the result.
    fn call(&mut self, mut params: Value) -> Value {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
            "io.modelcontextprotocol/clientCapabilities": { "elicitation": {} },
        });
        self.request("tools/call", params)["result"].take()
    }

    /// Repeats a call with a response to the question in `asked`.
    fn answer(&mut self, mut params: Value, asked: &Value, response: Value) -> Value {
        assert_eq!(asked["resultType"], "input_required", "{asked}");
        params["requestState"] = asked["requestState"].clone();
        params["inputResponses"] = json!({ "approval": response });
        self.call(params)
    }
}

#[test]
fn only_an_accept_from_the_official_client_allows_a_call_under_either_kind_of_version() {
    let world = world();
    let [python, client] = python("mcp_asking.py");
    Running::of(world.command(&python).args([&client, env!("CARGO_BIN_EXE_creel"), &world.host("ws")])).finish().ok();
    assert_eq!(["ws/legacy-accept.txt", "ws/auto-accept.txt"].map(|path| world.read(path).unwrap()), ["text", "text"]);
}

#[test]
fn a_response_that_is_an_error_or_holds_no_action_refuses() {
    let world = world();
    let mut client = Client::initialized(&world, json!({ "elicitation": {} }));
    for mut response in [json!({ "error": { "code": -32603, "message": "broken" } }), json!({ "result": {} })] {
        let question = client.request("tools/call", write("a"));
        assert_eq!(question["method"], "elicitation/create");
        response["id"] = question["id"].clone();
        client.send(response);
        assert_eq!(client.next()["result"]["isError"], true);
    }
    assert_eq!(world.read("ws/a"), None);
}

#[test]
fn a_client_that_cannot_show_a_form_is_not_asked() {
    let world = world();
    let mut client = Client::initialized(&world, json!({ "elicitation": { "url": {} } }));
    assert_eq!(client.request("tools/call", write("a"))["result"]["isError"], true);
    assert_eq!(world.read("ws/a"), None);
}

#[test]
fn a_question_that_expires_is_withdrawn_and_its_call_refused() {
    let world = world().config(json!({ "approvals": { "timeoutSeconds": 1 } }));
    let mut client = Client::initialized(&world, json!({ "elicitation": {} }));
    let question = client.request("tools/call", write("a"));
    let mut ends = [client.next(), client.next()];
    ends.sort_by_key(|message| message.get("method").is_some());
    assert_eq!(ends[0]["result"]["isError"], true);
    assert_eq!(
        (&ends[1]["method"], &ends[1]["params"]["requestId"]),
        (&json!("notifications/cancelled"), &question["id"])
    );
    assert_eq!(world.read("ws/a"), None);
}

#[test]
fn an_answer_counts_once_and_only_for_the_call_that_was_shown() {
    let (world, accept) = (world(), json!({ "action": "accept" }));
    let mut client = Client::start(&world);
    let asked = client.call(write("shown"));
    assert_eq!(client.answer(write("other"), &asked, accept.clone())["isError"], true);
    let asked = client.call(write("shown"));
    assert_eq!(client.answer(write("shown"), &asked, json!({ "action": "yes" }))["isError"], true);
    assert_eq!(client.answer(write("shown"), &asked, accept.clone())["isError"], true);
    let mut unasked = write("shown");
    unasked["inputResponses"] = json!({ "approval": accept });
    let asked = client.call(unasked);
    assert_eq!([world.read("ws/shown"), world.read("ws/other")], [None, None]);

    assert_eq!(client.answer(write("shown"), &asked, accept.clone())["isError"], false);
    assert_eq!(world.read("ws/shown").as_deref(), Some("text"));
    assert_eq!(client.answer(write("shown"), &asked, accept)["isError"], true);
}

#[test]
fn calls_that_get_no_answer_do_not_pile_up_or_keep_the_server_running() {
    let (world, accept) = (world(), json!({ "action": "accept" }));
    let mut client = Client::start(&world);
    let asked: Vec<_> = (0..65).map(|number| client.call(write(&number.to_string()))).collect();
    assert_eq!(client.answer(write("0"), &asked[0], accept.clone())["isError"], true);
    assert_eq!(client.answer(write("1"), &asked[1], accept)["isError"], false);
    client.server.finish().ok();

    let mut client = Client::initialized(&world, json!({ "elicitation": {} }));
    assert_eq!(client.request("tools/call", write("2"))["method"], "elicitation/create");
    client.server.finish().ok();
    assert_eq!(["0", "1", "2"].map(|name| world.read(&format!("ws/{name}")).is_some()), [false, true, false]);
}
