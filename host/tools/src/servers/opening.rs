//! Starts or reaches a server, under one caller's authority.

use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_core::Manifest;
use creel_grants::Permit;
use creel_sandbox::programs::Command;
use creel_sandbox::{Call, Control, Effects, Footprint, Requests};

use super::connection::{Connection, Greeting, Link};
use super::definition::{Endpoint, Local, Server};
use super::error::{ServerError, failed};
use super::http::Sender;
use crate::programs::Starter;
use crate::{Access, AuditRecord, CallOutcome};

/// How long a server may take to start and to say what it speaks.
const LONGEST_START: Duration = Duration::from_secs(60);
/// The `tool` of the audit record of a local server's start. No tool has a space in its name.
const SERVER_START: &str = "server start";

/// One caller's use of one server.
pub(super) struct Visit<'a> {
    pub access: &'a Access,
    pub manifest: &'a Manifest,
    pub server: &'a Server,
    pub permit: Arc<Permit>,
    pub starter: Starter,
    pub footprint: &'a Footprint,
    /// Where a remote server's requests are counted.
    pub requests: Requests,
}

impl Visit<'_> {
    pub fn sender(&self, token: Option<String>) -> Sender {
        Sender { requests: self.requests.clone(), token }
    }

    /// Fails `work` at the time limit of a call.
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T, ServerError>>) -> Result<T, ServerError> {
        let limits = self.permit.limits();
        let (limit, key) = match self.server.endpoint {
            Endpoint::Local(_) => (limits.programs.timeout(), "grants.limits.programs"),
            Endpoint::Remote(_) => (limits.timeout(), "grants.limits"),
        };
        let seconds = limit.as_secs_f64();
        let late =
            |_| failed(format_args!("it gave no answer within the time limit of {seconds} s ({key}.timeoutSeconds)"));
        tokio::time::timeout(limit, work).await.map_err(late)?
    }

    pub async fn open(&self, greeting: Greeting, token: Option<String>) -> Result<Connection, ServerError> {
        let opened = async {
            match &self.server.endpoint {
                Endpoint::Local(local) => self.start(local, greeting).await,
                Endpoint::Remote(remote) => {
                    let mask = self.access.setup.mask.clone();
                    Connection::remote(remote, self.sender(token), self.permit.clone(), mask).await
                }
            }
        };
        let late = |_| failed(format_args!("it did not start to speak MCP within {} s", LONGEST_START.as_secs()));
        tokio::time::timeout(LONGEST_START, opened).await.map_err(late)?
    }

    async fn start(&self, local: &Local, greeting: Greeting) -> Result<Connection, ServerError> {
        let (setup, began) = (&self.access.setup, Instant::now());
        self.server.check_code(&setup.config.home).map_err(failed)?;
        let mut command = Command {
            program: self.server.program().unwrap_or_default().into(),
            args: local.args.clone(),
            ..Command::default()
        };
        // Python would try to write beside its read-only code, and each refusal would be shown.
        command.env.insert("PYTHONDONTWRITEBYTECODE".into(), "1".into());
        // `python -m` would import from the workspace first, and so run code that an agent has written.
        if local.args.iter().any(|arg| arg == "-m") {
            command.env.insert("PYTHONSAFEPATH".into(), "1".into());
        }
        command.env.extend(local.env.clone());
        command
            .env
            .extend(local.keys.iter().map(|(name, secret)| (name.clone(), format!("creel-stand-in-for-{secret}"))));

        let launcher = self.access.launcher(self.starter.clone(), self.permit.clone()).note_use();
        let started = tokio::task::spawn_blocking(move || launcher.start_server(command)).await.map_err(failed)??;
        let connection =
            Connection::local(started, greeting, self.permit.clone(), setup.mask.clone(), self.footprint).await?;
        // A start reads so much code that the first call's own files would not fit in one record with it.
        if let Link::Local { program, .. } = &connection.wire.link {
            record(self.access, &self.manifest.name, SERVER_START, began, true, program.footprint().take())?;
        }
        Ok(connection)
    }
}

/// The requests that the host makes for `access` under `permit`.
pub(super) fn requests_under(access: &Access, permit: Arc<Permit>, footprint: &Footprint) -> Requests {
    let call = Call {
        claims: access.identity.claims.clone(),
        config_watch: access.supervisor.watch_config(&access.setup),
        footprint: footprint.clone(),
        permit: Some(permit.clone()),
        ..Call::powerless(*permit.limits(), "".into())
    };
    Requests::new(access.setup.network_for_programs(), call, Arc::new(Control::unlimited()))
}

/// Audits work for a server that is no tool's call.
pub(super) fn record(
    access: &Access,
    plugin: &str,
    work: &str,
    began: Instant,
    is_ok: bool,
    effects: Effects,
) -> Result<(), ServerError> {
    let mut record = AuditRecord {
        agent_id: access.chain.agent.to_string(),
        session_key: access.identity.session_key.clone(),
        session_id: access.identity.session_id(),
        plugin: Some(plugin.into()),
        tool: work.into(),
        arguments: "{}".into(),
        outcome: if is_ok { CallOutcome::Ok } else { CallOutcome::Error },
        micros: began.elapsed().as_micros() as u64,
        ..AuditRecord::default()
    };
    let mask = &access.setup.mask;
    record.add_effects(effects, mask);
    let written = access.supervisor.audit.finish(None, &mut record, mask);
    written.map_err(|error| failed(format_args!("the {work} could not be audited: {error}")))
}
