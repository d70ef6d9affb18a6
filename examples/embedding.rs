//! A help desk that embeds creel. It gives the config as a value, adds a tool and a model of its own, prints a request's
//! events as they come, and reads the transcript afterwards. It needs no key and no network.
//!
//! ```sh
//! cargo run --example embedding -- "Where are orders 1001 and 7?"
//! ```

use std::collections::HashMap;
use std::io::Write;

use creel_runtime::{
    Event, HostCall, HostTool, Model, ModelError, ModelReply, ModelRequest, Options, Request, Role, Runtime, Status,
    ToolOutput, ToolSpec,
};
use serde_json::json;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A tool that reaches the program's own data.
struct OrderStatus {
    by_number: HashMap<u64, &'static str>,
}

impl HostTool for OrderStatus {
    fn spec(&self) -> ToolSpec {
        let schema =
            json!({ "type": "object", "properties": { "order": { "type": "integer" } }, "required": ["order"] });
        ToolSpec::new("order_status", "Look an order up by its number.", schema)
    }

    fn is_read_only(&self) -> bool {
        true
    }

    async fn call(&self, call: HostCall) -> ToolOutput {
        let order = &call.arguments["order"];
        match order.as_u64().and_then(|number| self.by_number.get(&number)) {
            Some(status) => ToolOutput::text(format!("Order {order} is {status}.")),
            None => ToolOutput::error(format!("There is no order {order}.")),
        }
    }
}

/// It looks up each number in a question, and passes the results on. Your own would call an inference engine here.
struct Clerk;

impl Model for Clerk {
    async fn reply(&self, mut request: ModelRequest<'_>) -> std::result::Result<ModelReply, ModelError> {
        let results = request.messages.iter().rev().take_while(|message| message.role == Role::Tool);
        let lines: Vec<String> = results.map(|result| format!("{}\n", result.text)).collect();
        if !lines.is_empty() {
            let mut answer = String::new();
            for line in lines.iter().rev() {
                request.stream(line);
                answer += line;
            }
            return Ok(ModelReply::text(answer));
        }
        let question = request.messages.last().map_or("", |message| &message.text);
        let orders: Vec<u64> =
            question.split(|c: char| !c.is_ascii_digit()).filter_map(|word| word.parse().ok()).collect();
        let mut reply = ModelReply::text(if orders.is_empty() { "What is your order's number?\n" } else { "" });
        for order in orders {
            reply = reply.call("order_status", json!({ "order": order }));
        }
        Ok(reply)
    }
}

async fn answer(question: &str, out: &mut impl Write) -> Result {
    let home = tempfile::tempdir()?;
    let config = json!({
        "agents": { "defaults": { "model": "desk/clerk" } },
        "tools": { "allow": ["order_status"] },
    });
    let orders = OrderStatus { by_number: HashMap::from([(1001, "on its way"), (1002, "being packed")]) };
    let options = Options::default().home(home.path()).config_value(config).tool(orders).model("desk/clerk", Clerk);
    let runtime = Runtime::open(options)?;

    let mut stream = runtime.stream(Request::new(question)).await?;
    while let Some(event) = stream.next().await {
        match event {
            Event::ToolCall { tool, arguments, .. } => writeln!(out, "→ {tool} {arguments}")?,
            Event::Text { text, .. } => write!(out, "{text}")?,
            _ => {}
        }
    }
    let response = stream.finish().await?;
    if response.status != Status::Completed {
        return Err(response.error.unwrap_or_default().into());
    }

    let transcript = runtime.transcript(&response.session_key).await?;
    let roles: Vec<Role> = transcript.iter().map(|entry| entry.message.role).collect();
    writeln!(out, "The transcript holds {roles:?}")?;
    Ok(())
}

#[tokio::main]
async fn main() -> Result {
    let question = std::env::args().nth(1).ok_or("give a question, such as \"Where is order 1001?\"")?;
    answer(&question, &mut std::io::stdout()).await
}

#[tokio::test]
async fn the_help_desk_answers_from_its_own_tool() {
    let mut printed = Vec::new();
    answer("Where are orders 1001 and 7?", &mut printed).await.unwrap();
    let expected = r#"→ order_status {"order":1001}
→ order_status {"order":7}
Order 1001 is on its way.
There is no order 7.
The transcript holds [User, Assistant, Tool, Tool, Assistant]
"#;
    assert_eq!(String::from_utf8(printed).unwrap(), expected);
}
