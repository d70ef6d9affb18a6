//! `creel mcp`: an agent's sandboxed tools for any MCP client. Nothing but protocol goes to stdout.

use std::sync::Arc;

use creel_runtime::{Caller, Error, ToolOutput};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

use crate::outcome::{Result, exit};

struct Server(Arc<Caller>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("creel", env!("CARGO_PKG_VERSION")))
            .with_instructions("These tools run in a sandbox, in the folder /workspace. A refusal says what the user can do to lift it.")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        let tools = self
            .0
            .tools()
            .into_iter()
            .map(|tool| Tool::new(tool.name, tool.description, rmcp::model::object(tool.input_schema)));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(request.arguments.unwrap_or_default()).to_string();
        // Boxed, because this future is moved several times on its way into a task.
        let output = context.ct.run_until_cancelled(Box::pin(self.0.call_sandboxed(&request.name, &arguments))).await;
        let ToolOutput { content, structured_content, is_error, .. } =
            output.unwrap_or_else(|| ToolOutput::error("cancelled"));
        let block = |block| match block {
            creel_runtime::Content::Text { text } => Some(ContentBlock::text(text)),
            creel_runtime::Content::Image { data, mime_type } => Some(ContentBlock::image(data, mime_type)),
            _ => None,
        };
        let blocks = content.into_iter().filter_map(block).collect();
        let mut result = if is_error { CallToolResult::error(blocks) } else { CallToolResult::success(blocks) };
        // Most versions of MCP allow only an object here. A client that prefers it would miss a refusal's text.
        result.structured_content = structured_content.filter(|data| data.is_object() && !is_error);
        Ok(result.into())
    }
}

pub async fn serve(caller: Caller) -> Result {
    let failed = |error: &dyn std::fmt::Display| Error::Failed(format!("the MCP session failed: {error}"));
    let caller = Arc::new(caller);
    let server = Server(caller.clone());
    let session = server.serve(rmcp::transport::io::stdio_pipes()).await.map_err(|error| failed(&error))?;
    let ended = session.waiting().await;
    // A call that the client left unfinished still holds the caller.
    caller.clear_up();
    ended.map_err(|error| failed(&error))?;
    Ok(exit(true))
}
