//! Runs a plugin's tools in the sandbox, or hands them to its MCP server.

use async_trait::async_trait;
use creel_core::ToolOutput;
use creel_sandbox::Failure;

use crate::executor::BadOutput;
use crate::{Executor, Fault, Invocation, Kind, Plugin, check_output, servers};

#[async_trait]
impl Executor for Plugin {
    async fn execute(&self, call: Invocation<'_>) -> Result<ToolOutput, Fault> {
        if let Some(server) = &self.approval.server {
            return Box::pin(servers::call(self, server, call)).await;
        }
        let Invocation { tool, traits, arguments, access, footprint, .. } = call;
        let call = access.sandbox_call(self, traits.network, footprint.clone());
        let (sandbox, guest) = self.guest().await.map_err(|error| Fault::Failed(error.to_string()))?;
        let returned = if self.approval.kind == Kind::Foreign {
            // Boxed, since it is much larger than the usual call.
            Box::pin(sandbox.call_foreign(guest, call, self.name(), tool, &arguments)).await.map(check_output)
        } else {
            sandbox.call(guest, call, tool, &arguments.to_string()).await.map(|envelope| parse(&envelope))
        };
        let cause = match returned {
            Ok(Ok(output)) => return Ok(output),
            Ok(Err(why)) => format!("the plugin {} returned a malformed result: {why}", self.name()),
            Err(Failure::Guest(error)) => error,
            Err(failure) => format!("{tool}: {failure}"),
        };
        Err(Fault::Failed(cause))
    }
}

fn parse(envelope: &str) -> Result<ToolOutput, BadOutput> {
    check_output(serde_json::from_str(envelope)?)
}
