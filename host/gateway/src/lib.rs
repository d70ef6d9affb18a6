//! `creel serve`: the HTTP API, the web console, schedules and chat channels. It holds no rules: it translates to
//! `creel-runtime`.
//!
//! This crate is internal.

mod api;
mod completions;
mod console;
mod error;
mod events;
mod guard;
mod invoke;
mod metrics;
mod openapi;
mod routes;
mod token;
mod upkeep;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use creel_admin::Admin;
use creel_channels::Server;
use creel_runtime::Error;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// How long tool calls that are under way may delay a stop.
const DRAIN: Duration = Duration::from_secs(10);
/// How long clients then have to read their last response.
const FAREWELL: Duration = Duration::from_secs(1);
/// For a request's headers, and for an idle connection.
const PATIENCE: Duration = Duration::from_secs(30);
/// For clients that are idle, or are being told that the gateway is full.
const SPARE_CONNECTIONS: usize = 1024;

struct State {
    admin: Admin,
    /// Where handlers run, so that a busy guest never delays the thread that accepts connections.
    workers: tokio::runtime::Handle,
    stopping: CancellationToken,
    traffic: metrics::Traffic,
    /// Used while the config names no token.
    kept_token: std::sync::OnceLock<String>,
}

type Shared = axum::extract::State<Arc<State>>;

/// A gateway that holds its port, and is not answering yet.
pub struct Gateway {
    state: Arc<State>,
    listener: TcpListener,
    address: SocketAddr,
    _alone: std::fs::File,
}

impl Gateway {
    /// `port` goes before the config's; 0 is any free one.
    pub fn bind(admin: Admin, port: Option<u16>) -> Result<Self, Error> {
        let config = admin.config();
        let settings = &config.gateway;
        let alone =
            std::fs::File::create(config.home.owners().join("serve.lock")).ok().filter(|file| file.try_lock().is_ok());
        let taken = || {
            Error::Failed(format!(
                "another `creel serve` is using {}; stop it, or set CREEL_HOME",
                config.home.root().display()
            ))
        };
        let alone = alone.ok_or_else(taken)?;
        let wanted = SocketAddr::new(settings.bind.0, port.unwrap_or(settings.port));
        let listen = || {
            let socket =
                if wanted.is_ipv4() { tokio::net::TcpSocket::new_v4() } else { tokio::net::TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true).and_then(|()| socket.bind(wanted))?;
            let listener = socket.listen(1024)?.into_std()?;
            listener.local_addr().map(|address| (listener, address))
        };
        let (listener, address) = listen().map_err(|error| {
            Error::Failed(format!("cannot listen on {wanted}: {error}; set gateway.port, or pass --port"))
        })?;
        let (stopping, traffic, kept_token) = Default::default();
        let state =
            Arc::new(State { admin, workers: tokio::runtime::Handle::current(), stopping, traffic, kept_token });
        state.token()?;
        Ok(Self { state, listener, address, _alone: alone })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn token(&self) -> Result<String, Error> {
        self.state.token()
    }

    /// Serves until `stop`. Whatever is unfinished then stays in the store, and goes on at the next start.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { state, listener, _alone, .. } = self;
        state.admin.process().adopt_orphans().await?;
        let upkeep = AbortOnDropHandle::new(tokio::spawn(upkeep::run(state.admin.clone())));
        let server = Server { app: routes::app(state.clone()), patience: PATIENCE, stopping: state.stopping.clone() };
        let admin = state.admin.clone();
        let most = move || admin.config().gateway.max_concurrent_requests + SPARE_CONNECTIONS;
        let mut server = tokio::task::spawn_blocking(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                server.run(tokio::net::TcpListener::from_std(listener)?, most).await;
                std::io::Result::Ok(())
            })
        });
        tokio::select! {
            () = stop => {}
            ended = &mut server => return Err(Error::Failed(format!("the server ended: {ended:?}"))),
        }
        drop(upkeep);
        state.stopping.cancel();
        state.admin.process().drain(DRAIN).await;
        let _ = tokio::time::timeout(FAREWELL, server).await;
        Ok(())
    }
}
