//! Runs a plugin's tools in the sandbox, or hands them to its MCP server.

use std::time::Instant;

use async_trait::async_trait;
use creel_core::{ToolOutput, text};
use creel_sandbox::Failure;

use crate::output::parse_output;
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
        } else if traits.hands_over_documents {
            let (limits, began) = (call.limits, Instant::now());
            let returned = sandbox.call_for_bytes(guest, call, tool, &arguments.to_string()).await;
            match returned.map(|(envelope, bytes)| (parse_output(&envelope), bytes)) {
                Ok((Ok(ToolOutput { structured_content: Some(wanted), .. }), bytes)) if !bytes.is_empty() => {
                    let name = text::shorten(wanted["name"].as_str().unwrap_or_default(), 500);
                    let converting = access.setup.documents.convert(bytes, &wanted, limits, began.elapsed());
                    return converting.await.map_err(|cause| Fault::Failed(format!("{name}: {cause}")));
                }
                returned => returned.map(|(output, _)| output),
            }
        } else {
            sandbox.call(guest, call, tool, &arguments.to_string()).await.map(|envelope| parse_output(&envelope))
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
