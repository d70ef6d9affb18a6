//! The model and the tools that act a plan out.

use std::sync::Arc;
use std::time::Duration;

use creel_runtime::{
    HostCall, HostTool, Model, ModelError, ModelReply, ModelRequest, Role, ToolOutput, ToolSpec, Usage,
};
use parking_lot::Mutex;
use serde_json::json;

use crate::plan::{self, EFFECTS, Ending, Handling, Plan};

pub const READ_ONLY_TOOL: &str = "look";
pub const RUN_TIMEOUT_SECONDS: u32 = 2;

/// What the model and the tools share with the harness. It outlives each process.
#[derive(Default)]
pub struct Stage {
    pub plan: Option<Arc<Plan>>,
    /// Whether the process has died, so that it has no more effects.
    pub is_dead: bool,
    /// Each call of a tool that really ran: its node, and its tool.
    pub effects: Vec<(usize, &'static str)>,
}

pub struct Actor(pub Arc<Mutex<Stage>>);

impl Model for Actor {
    /// The reply follows from the conversation alone, as a model's would after a restart.
    async fn reply(&self, request: ModelRequest<'_>) -> Result<ModelReply, ModelError> {
        let plan = self.0.lock().plan.clone().unwrap();
        let node = plan::node_named(&request.messages[0].text);
        tokio::time::sleep(Duration::from_millis(plan.nodes[node].think_millis)).await;
        let has_replied = request.messages.iter().any(|message| message.role == Role::Assistant);
        let calls = if has_replied { Vec::new() } else { calls_of(&plan, node) };
        let usage = Usage { input: 1, output: 1, usd: 0.0 };
        if !calls.is_empty() {
            let reply = ModelReply::text("").usage(usage);
            return Ok(calls.into_iter().fold(reply, |reply, (tool, arguments)| reply.call(tool, arguments)));
        }
        match plan.nodes[node].ending {
            Ending::Answers => Ok(ModelReply::text(plan::answer(node)).usage(usage)),
            Ending::Fails => Err(ModelError::Failed("the model broke".into())),
            // Unlike `panic!`, this prints nothing.
            Ending::Panics => std::panic::resume_unwind(Box::new("the model panicked")),
            Ending::Hangs => std::future::pending().await,
        }
    }
}

fn calls_of(plan: &Plan, index: usize) -> Vec<(&'static str, serde_json::Value)> {
    let node = &plan.nodes[index];
    let mut calls = vec![(READ_ONLY_TOOL, json!({ "node": index })); node.looks];
    calls.extend(node.effects.iter().map(|tool| (*tool, json!({ "node": index }))));
    for child in &node.children {
        let name = plan::name(*child);
        let child = &plan.nodes[*child];
        let mut tools = json!({ "deny": Vec::from_iter(child.denied) });
        if child.asks_for_all {
            tools["allow"] = json!([EFFECTS[0], EFFECTS[1], READ_ONLY_TOOL, "group:sessions"]);
        }
        let after = Vec::from_iter(child.after.map(plan::name));
        let spawn = json!({
            "task": name, "label": name, "tools": tools, "after": after, "runTimeoutSeconds": RUN_TIMEOUT_SECONDS,
        });
        calls.push(("sessions_spawn", spawn));
    }
    if let Some(first) = node.children.first() {
        match node.handling {
            Handling::Nothing => {}
            Handling::Yield => calls.push(("sessions_yield", json!({}))),
            Handling::Wait => calls.push(("subagents", json!({ "action": "wait" }))),
            Handling::KillFirst => calls.push(("subagents", json!({ "action": "kill", "target": plan::name(*first) }))),
        }
    }
    calls
}

/// A tool that notes each call which really runs.
pub struct Prop {
    pub name: &'static str,
    pub stage: Arc<Mutex<Stage>>,
}

impl HostTool for Prop {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.name, "", json!({ "type": "object", "properties": { "node": { "type": "integer" } } }))
    }

    fn is_read_only(&self) -> bool {
        self.name == READ_ONLY_TOOL
    }

    async fn call(&self, call: HostCall) -> ToolOutput {
        let node = call.arguments["node"].as_u64().unwrap() as usize;
        {
            let mut stage = self.stage.lock();
            if !stage.is_dead {
                stage.effects.push((node, self.name));
            }
        }
        // Other sessions commit meanwhile, so a crash can come in the middle of the call.
        tokio::time::sleep(Duration::from_millis(20)).await;
        ToolOutput::text("done")
    }
}
