//! One session with one server, and the words for how it failed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_core::{Manifest, Mask, ToolSpec};
use creel_grants::Permit;
use creel_programs::{ServerProgram, StartedServer};
use creel_sandbox::Footprint;
use rmcp::model::{CallToolRequestParams, CallToolResult, JsonObject, PaginatedRequestParams, ProtocolVersion};
use rmcp::service::{ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::Transport;
use rmcp::{RoleClient, ServiceError};

use super::client::Client;
use super::conduct::Conduct;
use super::definition::{Remote, Server};
use super::error::{ServerError, failed, quoted};
use super::http::{Http, Sender};
use super::listing::{Listing, MAX_TOOLS, pinned_bytes};
use super::pipes::{LastWords, Pipes};
use crate::install::MAX_MANIFEST_BYTES;

/// A server need not say that its tools have changed, and a remote one cannot between calls.
const LISTING_LIFE: Duration = Duration::from_secs(60);
const MAX_PAGES: usize = 1000;
const WAIT_FOR_EXIT: Duration = Duration::from_secs(2);

/// What has happened to each pinned tool that is no longer as it was, by its name.
type Differences = BTreeMap<String, &'static str>;

/// How a connection begins.
#[derive(Clone, Copy)]
pub(super) enum Greeting {
    /// Asks for the server's versions, and falls back to `initialize`.
    Discover,
    /// For a server that is known to be older. Some of those exit, or say nothing, at a request that they do not know.
    Initialize,
}

pub(super) enum Link {
    Local { program: Arc<ServerProgram>, stderr: LastWords },
    Remote(Http),
}

/// The way to a server, with or without a session on it.
pub(super) struct Wire {
    pub link: Link,
    pub conduct: Arc<Conduct>,
    pub client: Arc<Client>,
}

pub(super) struct Connection {
    pub wire: Wire,
    /// What a local server runs under.
    pub permit: Arc<Permit>,
    service: RunningService<RoleClient, Arc<Client>>,
    differences: Option<(Instant, Differences)>,
}

/// An error of `rmcp`'s, by what it says about the server.
enum Cause {
    Closed,
    Other(ServerError),
}

impl Connection {
    pub async fn local(
        started: StartedServer,
        greeting: Greeting,
        permit: Arc<Permit>,
        mask: Arc<Mask>,
        footprint: &Footprint,
    ) -> Result<Self, ServerError> {
        let StartedServer { stdin, stdout, stderr, program } = started;
        let (conduct, program) = (Arc::<Conduct>::default(), Arc::new(program));
        let pipes = Pipes::new(stdin, stdout, conduct.clone(), mask.clone()).map_err(failed)?;
        let stderr = LastWords::of(stderr, conduct.clone()).map_err(failed)?;
        let link = Link::Local { program: program.clone(), stderr };
        let wire = Wire { link, conduct, client: Arc::new(Client::new(mask)) };
        // What it was refused may be why it did not start.
        Self::greet(wire, pipes, greeting, permit).await.inspect_err(|_| footprint.absorb(program.footprint().take()))
    }

    pub async fn remote(
        remote: &Remote,
        sender: Sender,
        permit: Arc<Permit>,
        mask: Arc<Mask>,
    ) -> Result<Self, ServerError> {
        let conduct = Arc::<Conduct>::default();
        let http = Http::new(remote.clone(), sender, conduct.clone());
        let transport = http.transport();
        let wire = Wire { link: Link::Remote(http), conduct, client: Arc::new(Client::new(mask)) };
        Self::greet(wire, transport, Greeting::Discover, permit).await
    }

    async fn greet(
        wire: Wire,
        transport: impl Transport<RoleClient> + 'static,
        greeting: Greeting,
        permit: Arc<Permit>,
    ) -> Result<Self, ServerError> {
        let lifecycle = match greeting {
            Greeting::Initialize => ClientLifecycleMode::Initialize,
            Greeting::Discover => {
                ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None }
            }
        };
        let greeted = wire.client.clone().serve_with_lifecycle(transport, lifecycle);
        let service = wire.watch(greeted, cause_of_greeting).await?;
        service.set_response_cache_config(ClientCacheConfig::disabled()).await;
        Ok(Self { wire, permit, service, differences: None })
    }

    /// The version of MCP that it speaks, and the server's own version.
    pub fn versions(&self) -> (String, String) {
        let Some(info) = self.service.peer_info() else { return Default::default() };
        (
            info.protocol_version.to_string(),
            info.server_info.as_ref().map(|own| own.version.clone()).unwrap_or_default(),
        )
    }

    pub fn is_alive(&self) -> bool {
        let has_ended = matches!(&self.wire.link, Link::Local { program, .. } if !program.is_running());
        !has_ended && self.wire.conduct.fault().is_none() && !self.service.is_transport_closed()
    }

    /// How the server's tools differ from the pinned ones. A connection serves one version of a plugin, so this is all
    /// that it keeps of a list.
    pub async fn differences(&mut self, manifest: &Manifest, server: &Server) -> Result<&Differences, ServerError> {
        let has_changed = self.wire.conduct.take_news();
        let known = self.differences.take().filter(|(made, _)| !has_changed && made.elapsed() < LISTING_LIFE);
        let differences = match known {
            Some(known) => known,
            None => {
                let (made, listing) = (Instant::now(), self.list_tools(&manifest.name).await?);
                let difference = |pinned: &ToolSpec| {
                    Some((pinned.name.clone(), listing.difference_from(pinned, server.renamed.get(&pinned.name))?))
                };
                (made, manifest.tools.iter().filter_map(difference).collect())
            }
        };
        Ok(&self.differences.insert(differences).1)
    }

    /// The server's tools as they are now, under the names that they have in `plugin`.
    pub async fn list_tools(&self, plugin: &str) -> Result<Listing, ServerError> {
        let (mut listing, mut cursor) = (Listing::default(), None);
        let (mut count, mut bytes) = (0, 0);
        for _ in 0..MAX_PAGES {
            let asked = self.service.list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor)));
            let page = self.wire.watch(asked, cause_of_request).await?;
            count += page.tools.len();
            if count > MAX_TOOLS {
                return Err(failed(format_args!("it has more than {MAX_TOOLS} tools")));
            }
            bytes += page.tools.iter().map(pinned_bytes).sum::<usize>();
            if bytes > MAX_MANIFEST_BYTES {
                return Err(failed("its tools are over the limit of 1 MiB"));
            }
            listing.add(plugin, page.tools, &self.wire.client.mask);
            cursor = page.next_cursor;
            if cursor.is_none() {
                return Ok(listing);
            }
        }
        Err(failed(format_args!("its list of tools has more than {MAX_PAGES} pages")))
    }

    /// Dropping the future tells the server that the call is cancelled.
    pub async fn call(&self, tool: String, arguments: JsonObject) -> Result<CallToolResult, ServerError> {
        let called = self.service.call_tool(CallToolRequestParams::new(tool).with_arguments(arguments));
        self.wire.watch(called, cause_of_request).await
    }

    /// Returns once a local server is gone, so that the next one does not meet its locks.
    pub async fn close(self, cause: &str) {
        if let Link::Local { program, .. } = &self.wire.link {
            program.stop(cause);
            let _ = tokio::time::timeout(WAIT_FOR_EXIT, program.wait()).await;
        }
    }
}

impl Wire {
    /// Waits for `work`, unless the server misbehaves first.
    async fn watch<T, E>(
        &self,
        work: impl Future<Output = Result<T, E>>,
        cause_of: fn(E, &Mask) -> Cause,
    ) -> Result<T, ServerError> {
        let cause = tokio::select! {
            biased;
            result = work => match result {
                Ok(value) => return Ok(value),
                Err(error) => cause_of(error, &self.client.mask),
            },
            () = self.conduct.until_fault() => Cause::Closed,
        };
        Err(match (self.conduct.fault(), cause) {
            (Some(fault), _) | (None, Cause::Other(fault)) => fault,
            (None, Cause::Closed) => self.why_closed().await,
        })
    }

    async fn why_closed(&self) -> ServerError {
        let Link::Local { program, stderr } = &self.link else {
            return failed("it closed the connection without an answer");
        };
        let status = tokio::time::timeout(WAIT_FOR_EXIT, program.wait()).await.ok();
        let mut cause = match (program.stop_cause(), status.and_then(|status| status.exit_code)) {
            (Some(cause), _) => cause,
            (None, Some(code)) => format!("it exited with code {code}"),
            (None, None) => "it ended without an answer".into(),
        };
        let words = stderr.read(&self.client.mask).await;
        if !words.is_empty() {
            program.explain_misses(&words);
            cause += &format!("; its last words were {}", quoted(&words));
        }
        ServerError::Ended(cause)
    }
}

fn cause_of_greeting(error: ClientInitializeError, mask: &Mask) -> Cause {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => cause_of_greeting(*fallback, mask),
        ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::TransportError { .. } => Cause::Closed,
        ClientInitializeError::JsonRpcError(error) => answered(&error, mask),
        other => unexpected(&other, mask),
    }
}

fn cause_of_request(error: ServiceError, mask: &Mask) -> Cause {
    match error {
        ServiceError::TransportClosed | ServiceError::TransportSend(_) => Cause::Closed,
        ServiceError::McpError(error) => answered(&error, mask),
        other => unexpected(&other, mask),
    }
}

fn answered(error: &rmcp::ErrorData, mask: &Mask) -> Cause {
    Cause::Other(ServerError::Answered { code: error.code.0, message: mask.masked(&*error.message) })
}

fn unexpected(error: &dyn std::fmt::Display, mask: &Mask) -> Cause {
    Cause::Other(failed(format_args!("its answer does not follow MCP: {}", quoted(&mask.masked(error.to_string())))))
}
