//! A tool that the embedding program provides.

use std::sync::Arc;

use async_trait::async_trait;
use creel_core::{ToolOutput, ToolSpec};
use creel_tools::{Executor, Fault, Invocation, Tool, Traits, check_output};
use serde_json::Value;

/// A tool that runs in your own program. Add it with [`Options::tool`](crate::Options::tool).
///
/// Its calls pass the same gate as any other: a tool policy can deny it, its arguments are checked against its schema, it
/// is audited, and secrets are masked in its result. But it runs outside the sandbox, so no grant or limit of the config
/// binds what it does. A call that a crash cuts off is never run again.
pub trait HostTool: Send + Sync + 'static {
    /// Its name, description and schema. It is asked once.
    fn spec(&self) -> ToolSpec;

    /// Whether it changes nothing. The read-only calls of one reply run at once.
    fn is_read_only(&self) -> bool {
        false
    }

    /// Runs one call. The future is dropped if the turn is stopped or runs out of time.
    fn call(&self, call: HostCall) -> impl Future<Output = ToolOutput> + Send;
}

/// One call of a [`HostTool`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HostCall {
    /// The calling agent.
    pub agent_id: String,
    /// The calling session; `None` for a call through a [`Caller`](crate::Caller).
    pub session_key: Option<String>,
    /// A JSON object that fits the tool's schema. `pattern`, `format`, `$ref` and `not` are not checked.
    pub arguments: Value,
}

/// A [`HostTool`] of any type.
#[derive(Clone)]
pub(crate) struct CustomTool {
    pub spec: ToolSpec,
    is_read_only: bool,
    executor: Arc<dyn Executor>,
}

impl CustomTool {
    pub fn new(tool: impl HostTool) -> Self {
        Self { spec: tool.spec(), is_read_only: tool.is_read_only(), executor: Arc::new(Adapter(tool)) }
    }

    pub fn for_registry(&self) -> Tool {
        let traits = Traits { is_read_only: self.is_read_only, ..Traits::PLAIN };
        Tool::new(self.spec.clone(), traits, self.executor.clone())
    }
}

struct Adapter<T>(T);

#[async_trait]
impl<T: HostTool> Executor for Adapter<T> {
    async fn execute(&self, Invocation { tool, arguments, access, .. }: Invocation<'_>) -> Result<ToolOutput, Fault> {
        let agent_id = access.chain.agent.to_string();
        let output =
            self.0.call(HostCall { agent_id, session_key: access.identity.session_key.clone(), arguments }).await;
        check_output(output).map_err(|why| Fault::Failed(format!("the tool {tool} returned a malformed result: {why}")))
    }
}
