//! `creel serve`: the HTTP API, the web console, schedules and chat channels. It holds no rules: it translates to
//! `creel-admin`.
//!
//! This crate is internal.

mod api;
mod approvals;
mod changes;
mod completions;
mod console;
mod error;
mod events;
mod guard;
mod headers;
mod invoke;
mod metrics;
mod openapi;
mod routes;
mod state;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use creel_admin::{Admin, GatewayLock};
use creel_channels::{Channels, Server};
use creel_runtime::Error;
use tokio_util::task::AbortOnDropHandle;

use crate::state::State;

/// How long tool calls that are under way may delay a stop.
const DRAIN: Duration = Duration::from_secs(10);
/// How long clients then have to read their last response.
const LAST_READ: Duration = Duration::from_secs(1);
/// For a request's headers, and for an idle connection.
const PATIENCE: Duration = Duration::from_secs(30);
/// For clients that are idle, or are being told that the gateway is full.
const SPARE_CONNECTIONS: usize = 1024;

/// A gateway that holds its port, and is not answering yet.
pub struct Gateway {
    state: Arc<State>,
    listener: TcpListener,
    address: SocketAddr,
    /// A cluster has any number of gateways.
    lock: Option<GatewayLock>,
}

impl Gateway {
    /// `port` goes before the config's; 0 is any free one.
    pub fn bind(admin: Admin, port: Option<u16>) -> Result<Self, Error> {
        let config = admin.config();
        let lock = config.cluster.is_none().then(|| GatewayLock::take(&config.home)).transpose()?;
        let wanted = SocketAddr::new(config.gateway.bind.0, port.unwrap_or(config.gateway.port));
        let (listener, address) = listen(wanted).map_err(|error| {
            Error::Failed(format!("cannot listen on {wanted}: {error}; set gateway.port, or pass --port"))
        })?;
        let state = Arc::new(State::new(admin));
        // A token that cannot be read or made fails the start, and not every request.
        state.token()?;
        Ok(Self { state, listener, address, lock })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn token(&self) -> Result<String, Error> {
        self.state.token()
    }

    /// Serves until `stop`. Whatever is unfinished then stays in the store, and goes on at the next start.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { state, listener, lock: _lock, .. } = self;
        state.admin.process().adopt_orphans().await?;
        let mut channels = Channels::new(state.admin.clone());
        let upkeep = creel_admin::keep_up(state.admin.clone(), move |connects| channels.follow_config(connects));
        let upkeep = AbortOnDropHandle::new(tokio::spawn(upkeep));
        let server = Server { app: routes::app(state.clone()), patience: PATIENCE, stopping: state.stopping.clone() };
        let admin = state.admin.clone();
        let max_connections = move || admin.config().gateway.max_concurrent_requests + SPARE_CONNECTIONS;
        let mut server = tokio::task::spawn_blocking(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                server.run(tokio::net::TcpListener::from_std(listener)?, max_connections).await;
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
        state.admin.process().leave();
        let _ = tokio::time::timeout(LAST_READ, server).await;
        Ok(())
    }
}

/// Returns the port's listener, and the address that it got.
fn listen(address: SocketAddr) -> std::io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { tokio::net::TcpSocket::new_v4() } else { tokio::net::TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let listener = socket.listen(1024)?.into_std()?;
    let bound = listener.local_addr()?;
    Ok((listener, bound))
}
