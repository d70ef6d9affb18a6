//! A client of `creel mcp`. All its calls belong to one session.

use std::io::{BufRead, BufReader};
use std::process::ChildStdout;

use crate::support::*;

pub struct Mcp(Running, BufReader<ChildStdout>);

impl Mcp {
    pub fn start(world: &World) -> Self {
        let mut process = world.start(&["mcp"]);
        let output = BufReader::new(process.child().stdout.take().unwrap());
        let (mut mcp, client) = (Self(process, output), json!({ "name": "bench", "version": "1" }));
        mcp.ask(&request(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
        ));
        mcp.0.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        mcp
    }

    pub fn ask(&mut self, request: &str) -> String {
        let mut line = String::new();
        self.0.send(request);
        self.1.read_line(&mut line).map(|_| line).unwrap()
    }

    /// Runs a command that must succeed, and returns its stdout.
    pub fn exec(&mut self, command: &str) -> String {
        let call = request("tools/call", json!({ "name": "exec", "arguments": { "command": command } }));
        let answer: Value = self.ask(&call).parse().unwrap();
        let data = &answer["result"]["structuredContent"];
        assert!(data["exitCode"] == 0, "{command}: {answer}");
        data["stdout"].as_str().unwrap().into()
    }
}

pub fn request(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
}
