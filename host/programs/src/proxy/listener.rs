//! Accepts a compartment's connections, and tells which program each belongs to.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::certificates::Certificates;
use super::client::Client;
use super::connection::Connection;

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 1);
const LAST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 254, 255, 254);
/// An accept fails when the process is out of descriptors, and would fail again at once.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// How many connections the whole compartment may have open. Further ones wait to be accepted.
    pub connections: usize,
    /// How long a tunnel may take over its first bytes, and over its TLS handshake.
    pub handshake: Duration,
    /// How long a connection may take to send the head of its next request.
    pub idle: Duration,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { connections: 256, handshake: Duration::from_secs(30), idle: Duration::from_secs(120) }
    }
}

/// One compartment's proxy. Dropping it closes the listener and cuts every connection.
pub(crate) struct Proxy {
    shared: Arc<Shared>,
    port: u16,
}

struct Shared {
    certificates: Arc<Certificates>,
    bounds: Bounds,
    programs: Mutex<Programs>,
    closed: CancellationToken,
}

struct Programs {
    by_address: HashMap<Ipv4Addr, Program>,
    next_address: Ipv4Addr,
}

#[derive(Clone)]
struct Program {
    client: Client,
    ended: CancellationToken,
}

/// One running program's use of the proxy. Dropping it cuts that program's connections.
pub(crate) struct Pass {
    shared: Arc<Shared>,
    address: Ipv4Addr,
    port: u16,
}

impl Proxy {
    /// `listener` is bound to 0.0.0.0 in the compartment's own network namespace.
    pub(crate) fn start(listener: std::net::TcpListener, runtime: &Handle) -> io::Result<Self> {
        Self::start_within(Bounds::default(), listener, runtime)
    }

    pub(super) fn start_within(bounds: Bounds, listener: std::net::TcpListener, runtime: &Handle) -> io::Result<Self> {
        let port = listener.local_addr()?.port();
        listener.set_nonblocking(true)?;
        let _context = runtime.enter();
        let listener = TcpListener::from_std(listener)?;
        let shared = Arc::new(Shared {
            certificates: Arc::new(Certificates::new()?),
            bounds,
            programs: Mutex::new(Programs { by_address: HashMap::new(), next_address: FIRST_ADDRESS }),
            closed: CancellationToken::new(),
        });
        runtime.spawn(shared.closed.clone().run_until_cancelled_owned(shared.clone().accept(listener)));
        Ok(Self { shared, port })
    }

    /// The certificate of the authority that the compartment's programs must trust.
    pub(crate) fn certificate_pem(&self) -> &str {
        self.shared.certificates.pem()
    }

    /// Gives a program its own loopback address for the proxy. All that arrives there is `client`'s.
    pub(crate) fn admit(&self, client: Client) -> Pass {
        let mut programs = self.shared.programs.lock();
        let address = programs.free_address();
        programs.by_address.insert(address, Program { client, ended: self.shared.closed.child_token() });
        Pass { shared: self.shared.clone(), address, port: self.port }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.closed.cancel();
    }
}

impl Pass {
    /// The value for `HTTP_PROXY` and `HTTPS_PROXY`.
    pub(crate) fn url(&self) -> String {
        format!("http://{}:{}", self.address, self.port)
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let program = self.shared.programs.lock().by_address.remove(&self.address);
        if let Some(program) = program {
            program.ended.cancel();
        }
    }
}

impl Programs {
    /// The next unused address. Addresses rotate, so a new program does not inherit an ended one's queued connections.
    fn free_address(&mut self) -> Ipv4Addr {
        loop {
            let address = self.next_address;
            self.next_address = if address == LAST_ADDRESS { FIRST_ADDRESS } else { (address.to_bits() + 1).into() };
            if !self.by_address.contains_key(&address) {
                return address;
            }
        }
    }
}

impl Shared {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let places = Arc::new(Semaphore::new(self.bounds.connections));
        loop {
            let socket = match listener.accept().await {
                Ok((socket, _)) => socket,
                Err(error) => {
                    tracing::debug!(%error, "the proxy cannot accept a connection");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                    continue;
                }
            };
            let Some(Program { client, ended }) = self.program_of(&socket) else { continue };
            let Bounds { connections, handshake, idle } = self.bounds;
            if places.available_permits() == 0 {
                client
                    .footprint
                    .note(format!("a connection had to wait, because creel's proxy holds only {connections} at once"));
            }
            let Ok(place) = places.clone().acquire_owned().await else { return };
            let connection = Connection { client, certificates: self.certificates.clone(), handshake, idle };
            tokio::spawn(ended.run_until_cancelled_owned(async move {
                connection.serve(socket).await;
                drop(place);
            }));
        }
    }

    fn program_of(&self, socket: &TcpStream) -> Option<Program> {
        let IpAddr::V4(address) = socket.local_addr().ok()?.ip() else { return None };
        self.programs.lock().by_address.get(&address).cloned()
    }
}
