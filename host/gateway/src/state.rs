//! What the handlers share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use axum::http::StatusCode;
use creel_admin::{Admin, GatewayToken};
use creel_runtime::Error;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

pub struct State {
    pub admin: Admin,
    /// Where handlers run, so that a busy guest never delays the thread that accepts connections.
    pub workers: Handle,
    pub stopping: CancellationToken,
    pub traffic: Traffic,
    token: GatewayToken,
}

pub type Shared = axum::extract::State<Arc<State>>;

impl State {
    pub fn new(admin: Admin) -> Self {
        Self {
            admin,
            workers: Handle::current(),
            stopping: CancellationToken::new(),
            traffic: Traffic::default(),
            token: GatewayToken::default(),
        }
    }

    pub fn token(&self) -> Result<String, Error> {
        self.token.get(&self.admin.config())
    }
}

#[derive(Default)]
pub struct Traffic {
    /// Requests and streams that are open.
    pub open: AtomicUsize,
    /// Responses by class, from 2xx to 5xx.
    pub answered: [AtomicU64; 4],
}

impl Traffic {
    pub fn count(&self, status: StatusCode) {
        let class = usize::from(status.as_u16() / 100).clamp(2, 5);
        self.answered[class - 2].fetch_add(1, Ordering::Relaxed);
    }
}
