//! `creel mcp`: an agent's sandboxed tools for any MCP client. Nothing but protocol goes to stdout.

mod elicitation;
mod paused;

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use creel_admin::Admin;
use creel_runtime::{Caller, Error, Request, ToolOutput};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

use self::elicitation::ByRequest;
use self::paused::{PausedCalls, Step};
use crate::call::Who;
use crate::live::EndsPrograms;
use crate::outcome::{Result, exit};

#[derive(Args)]
pub struct Mcp {
    #[command(flatten)]
    who: Who,
    /// A folder in place of the agent's workspace.
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

struct Server {
    caller: Arc<Caller>,
    paused: PausedCalls,
}

impl Server {
    /// Runs a call. If that needs approval, the client is asked in the way that its version of MCP allows.
    async fn call(
        &self,
        request: &CallToolRequestParams,
        arguments: &str,
        context: &RequestContext<RoleServer>,
    ) -> Step {
        if let Some(state) = &request.request_state {
            return self.paused.resume(state, &request.name, arguments, request.input_responses.as_ref()).await;
        }
        let asks_by_result = context.protocol_version().is_some_and(|version| version >= ProtocolVersion::V_2026_07_28);
        if asks_by_result && elicitation::is_supported(context) {
            return self.paused.start(self.caller.clone(), &request.name, arguments).await;
        }
        Step::Done(self.caller.call_sandboxed_asking(&request.name, arguments, &ByRequest(context)).await)
    }
}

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
        let tools = self.caller.tools().into_iter().map(|tool| {
            // A client may skip its own question for such a tool, so a third party's is never marked.
            let hints = ToolAnnotations::new().read_only(self.caller.gate().traits_of(&tool.name).is_read_only);
            Tool::new(tool.name, tool.description, rmcp::model::object(tool.input_schema)).with_annotations(hints)
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        mut request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(request.arguments.take().unwrap_or_default()).to_string();
        // Boxed, because this future is moved several times on its way into a task.
        let step = context.ct.run_until_cancelled(Box::pin(self.call(&request, &arguments, &context))).await;
        Ok(match step {
            Some(Step::Done(output)) => result_of(output).into(),
            Some(Step::Asks(question)) => question.into(),
            None => result_of(ToolOutput::error("cancelled")).into(),
        })
    }
}

fn result_of(ToolOutput { content, structured_content, is_error, .. }: ToolOutput) -> CallToolResult {
    let block = |block| match block {
        creel_runtime::Content::Text { text } => Some(ContentBlock::text(text)),
        creel_runtime::Content::Image { data, mime_type } => Some(ContentBlock::image(data, mime_type)),
        _ => None,
    };
    let blocks = content.into_iter().filter_map(block).collect();
    let mut result = if is_error { CallToolResult::error(blocks) } else { CallToolResult::success(blocks) };
    // Most versions of MCP allow only an object here. A client that prefers it would miss a refusal's text.
    result.structured_content = structured_content.filter(|data| data.is_object() && !is_error);
    result
}

pub async fn serve(admin: &Admin, Mcp { who, workspace }: Mcp) -> Result {
    let failed = |error: &dyn std::fmt::Display| Error::Failed(format!("the MCP session failed: {error}"));
    let scope = match workspace {
        // A client's settings are typed once, and a slip in them would otherwise show as an empty folder.
        Some(folder) if !folder.is_dir() => {
            return Err(Error::Usage(format!("--workspace {} is not a folder", folder.display())));
        }
        Some(folder) => Request::default().workspace(folder),
        None => Request::default(),
    };
    let caller = Arc::new(who.caller_for(admin, scope).await?);
    let _programs = EndsPrograms(admin);
    let server = Server { caller: caller.clone(), paused: PausedCalls::default() };
    let session = server.serve(rmcp::transport::io::stdio_pipes()).await.map_err(|error| failed(&error))?;
    let ended = session.waiting().await;
    // A call that the client left unfinished still holds the caller.
    caller.clear_up();
    ended.map_err(|error| failed(&error))?;
    Ok(exit(true))
}
