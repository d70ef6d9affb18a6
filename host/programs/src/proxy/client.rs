//! The program behind a connection: where its requests are judged and recorded.

use std::sync::Arc;

use creel_sandbox::{Footprint, Requests};

use crate::account::Account;

#[derive(Clone)]
pub(crate) struct Client {
    pub footprint: Footprint,
    /// It is asked for each request, since the config may change while a connection is open. The error is why none may be sent.
    pub requests: Arc<dyn Fn() -> Result<Requests, String> + Send + Sync>,
}

impl Client {
    pub fn for_account(account: Arc<Account>) -> Self {
        Self { footprint: account.footprint.clone(), requests: Arc::new(move || account.requests()) }
    }
}
