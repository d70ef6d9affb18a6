//! Uses the WIT and envelopes of 0.1.1, without the SDK. If its test fails, mend the host, not this file.

use creel::plugin::programs::{self, NotStarted, Output};
use serde_json::{Value, json};

wit_bindgen::generate!({ world: "tool", path: "../wit-0.1.1" });

struct Frozen;

impl Guest for Frozen {
    fn describe() -> String {
        let tools = json!([{ "name": "parrot", "description": "Run cat.", "inputSchema": { "type": "object" } }]);
        let needs = json!({ "read": ["/workspace"], "programs": ["cat"] });
        json!({ "name": "starter", "version": "1.0.0", "tools": tools, "needs": needs }).to_string()
    }

    fn call(_: String, _: String) -> Result<String, String> {
        let parse = |text: String| text.parse::<Value>().unwrap_or_default();
        let start = |command: Value| programs::start(&command.to_string());

        let command = json!({
            "program": "cat", "args": ["poem", "-"], "cwd": "/workspace", "env": { "LC_ALL": "C" },
            "timeoutSeconds": 60, "stdin": true, "label": "recital",
        });
        let id = start(command).map_err(|error| format!("{error:?}"))?;
        programs::write(id, b" and another", true)?;
        let ended = parse(programs::wait(id, None)?);
        let text = String::from_utf8_lossy(&programs::read(id, Output::Stdout, 2, 100)?).into_owned();

        let id = start(json!({ "program": "cat", "stdin": true, "background": true }));
        let id = id.map_err(|error| format!("{error:?}"))?;
        let listed = parse(programs::background());
        programs::kill(id)?;
        let killed = parse(programs::wait(id, Some(0))?);

        let data = json!({
            "ended": ended, "listed": listed, "killed": killed, "context": parse(creel::plugin::host::context()),
            "refused": matches!(start(json!({ "program": "ls" })), Err(NotStarted::Refused(_))),
        });
        Ok(json!({ "content": [{ "type": "text", "text": text }], "structuredContent": data }).to_string())
    }
}

export!(Frozen);
