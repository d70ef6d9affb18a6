//! One call of a server's tool.

use std::sync::Arc;
use std::time::Duration;

use creel_core::ToolOutput;
use creel_programs::ServerProgram;
use creel_sandbox::Footprint;
use rmcp::model::{JsonObject, ProtocolVersion};
use serde_json::Value;

use super::client::Client;
use super::connection::{Connection, Greeting, Link};
use super::definition::Server;
use super::error::{ServerError, failed};
use super::http::Http;
use super::oauth::{renewed_token, token};
use super::opening::{Visit, requests_under};
use super::results::output_of;
use crate::programs::Starter;
use crate::{Fault, Invocation, Plugin};

/// What became of a call that reached the server.
enum Called {
    Output(ToolOutput),
    /// What the server has done to the tool since it was pinned.
    Withheld(&'static str),
}

pub(crate) async fn call(plugin: &Plugin, server: &Server, call: Invocation<'_>) -> Result<ToolOutput, Fault> {
    let Invocation { tool, arguments, access, footprint, .. } = call;
    let (name, digest, permit) = (plugin.name(), &plugin.approval.digest, access.server_permit(plugin));
    if let Some(spellings) = server.program_spellings(name) {
        permit.check_server_start(spellings).map_err(|refusal| Fault::Refused(Box::new(refusal)))?;
    }
    let visit = Visit {
        access,
        manifest: plugin.manifest(),
        server,
        starter: Starter::Server { name: name.into(), digest: digest.clone() },
        footprint,
        requests: requests_under(access, permit.clone(), footprint),
        permit,
    };
    let idle_time = Duration::from_secs(server.idle_seconds.max(1).into());
    let lease = access.supervisor.servers.lease(access.program_files().join(digest.hex()), idle_time);
    let mut connection = lease.0.connection.lock().await;
    let arguments = if let Value::Object(arguments) = arguments { arguments } else { JsonObject::new() };

    let error = match visit.in_time(call_with_login(&visit, &mut connection, tool, arguments)).await {
        Ok(Called::Output(output)) => return Ok(output),
        Ok(Called::Withheld(difference)) => {
            let reason = format!("the MCP server {name} {difference} since it was installed");
            let fix = format!("install {name} again, which shows the difference");
            let refusal = creel_grants::Refusal::new(format_args!("tool {tool}"), "host", reason, Some(fix));
            return Err(Fault::Refused(Box::new(refusal)));
        }
        Err(error) => error,
    };
    if !matches!(error, ServerError::Answered { .. })
        && let Some(broken) = connection.take()
    {
        broken.close(&format!("the server was stopped: {error}")).await;
    }
    let hint = match error {
        ServerError::Refused(refusal) => {
            // The gate reports it, so the network layer's own note of it would be a second copy.
            let mut effects = footprint.take();
            effects.refusals.retain(|noted| noted != &*refusal);
            footprint.absorb(effects);
            return Err(Fault::Refused(refusal));
        }
        ServerError::Unauthorized if plugin.manifest().needs.secrets.is_empty() => {
            format!(". To log in, run: creel plugin login {name}")
        }
        ServerError::Unauthorized => format!(". Check secrets.{} in the config", plugin.manifest().needs.secrets[0]),
        _ => String::new(),
    };
    Err(Fault::Failed(format!("the MCP server {name} failed: {error}{hint}")))
}

/// [`ServerError::Unauthorized`] means that the tool has not run, so the call is sent once more with a new token.
async fn call_with_login(
    visit: &Visit<'_>,
    connection: &mut Option<Connection>,
    tool: &str,
    arguments: JsonObject,
) -> Result<Called, ServerError> {
    let Some(token) = token(visit).await? else { return call_once(visit, connection, None, tool, arguments).await };
    match call_once(visit, connection, Some(token.clone()), tool, arguments.clone()).await {
        Err(ServerError::Unauthorized) => {
            call_once(visit, connection, Some(renewed_token(visit, &token).await?), tool, arguments).await
        }
        called => called,
    }
}

async fn call_once(
    visit: &Visit<'_>,
    kept: &mut Option<Connection>,
    token: Option<String>,
    tool: &str,
    arguments: JsonObject,
) -> Result<Called, ServerError> {
    let Visit { manifest, server, permit, .. } = visit;
    if let Some(stale) = kept.take_if(|connection| !can_serve(connection, visit)) {
        let cause = stale.wire.conduct.fault().map_or("its grants have changed".into(), |fault| fault.to_string());
        stale.close(&format!("the server was stopped: {cause}")).await;
    }
    let connection = match kept {
        Some(connection) => connection,
        None => {
            let is_older = server.protocol.as_str() <= ProtocolVersion::LATEST_WITH_INITIALIZE.as_str();
            let greeting = if is_older { Greeting::Initialize } else { Greeting::Discover };
            kept.insert(Box::pin(visit.open(greeting, token.clone())).await?)
        }
    };
    connection.permit = permit.clone();
    let serving = Serving::begin(visit, connection, token);
    if let Some(program) = serving.program.clone() {
        tokio::task::spawn_blocking(move || program.catch_up()).await.map_err(failed)?;
    }

    if !manifest.tools.iter().any(|pinned| pinned.name == tool) {
        return Err(failed("it has no such tool"));
    }
    if let Some(difference) = connection.differences(manifest, server).await?.get(tool) {
        return Ok(Called::Withheld(difference));
    }
    let renamed = server.renamed.get(tool);
    let own_name = renamed.map_or(tool.get(manifest.name.len() + 1..).unwrap_or_default(), String::as_str);
    let result = match connection.call(own_name.into(), arguments).await {
        // The 401 was for something else, such as the reply to a ping.
        Err(ServerError::Unauthorized) if !serving.http.as_ref().is_some_and(Http::has_turned_call_away) => {
            return Err(failed(
                "it answered with status 401 while the tool was running. The tool may have had its effect, so check \
                 that before you call it again",
            ));
        }
        result => result?,
    };
    let output = output_of(result, permit.limits().output_bytes(), &visit.access.setup.mask)?;
    if let Some(program) = &serving.program {
        // It may have taken the failed write for a success, or said nothing of it.
        if let Some(cause) = program.stop_cause() {
            return Err(ServerError::Ended(cause));
        }
        if output.is_error {
            program.explain_misses(&output.to_text());
        }
    }
    Ok(Called::Output(output))
}

/// A local server keeps the permit that it started with, so it is replaced after any change to what that allows.
fn can_serve(connection: &Connection, visit: &Visit<'_>) -> bool {
    let (then, now) = (&connection.permit, &visit.permit);
    let is_remote = matches!(connection.wire.link, Link::Remote(_));
    connection.is_alive() && (is_remote || Arc::ptr_eq(then, now) || (now.keeps_all_of(then) && then.keeps_all_of(now)))
}

/// While it lasts, what the server does is this call's. Dropping it hands the effects over, even if the call is cancelled.
struct Serving<'a> {
    footprint: &'a Footprint,
    client: Arc<Client>,
    program: Option<Arc<ServerProgram>>,
    http: Option<Http>,
}

impl<'a> Serving<'a> {
    fn begin(visit: &Visit<'a>, connection: &Connection, token: Option<String>) -> Self {
        let wire = &connection.wire;
        wire.conduct.begin_call();
        *wire.client.onlooker.lock() = visit.access.identity.onlooker.clone();
        let mut serving = Self { footprint: visit.footprint, client: wire.client.clone(), program: None, http: None };
        match &wire.link {
            Link::Local { program, .. } => {
                program.work_for(visit.access.author());
                serving.program = Some(program.clone());
            }
            Link::Remote(http) => {
                http.begin_call(visit.sender(token));
                serving.http = Some(http.clone());
            }
        }
        serving
    }
}

impl Drop for Serving<'_> {
    fn drop(&mut self) {
        *self.client.onlooker.lock() = None;
        if let Some(program) = &self.program {
            self.footprint.absorb(program.footprint().take());
        }
        if let Some(http) = &self.http {
            http.end_call();
        }
    }
}
