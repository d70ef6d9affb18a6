//! Gives all the turns of a request one record of what they overwrite.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use creel_core::Home;
use creel_core::config::Config;
use creel_sandbox::Keeper;
use creel_sandbox::changes::prune;
use creel_store::{RequestId, Store};
use parking_lot::Mutex;

pub(crate) struct Keepers {
    home: Home,
    store: Store,
    by_request: Mutex<HashMap<RequestId, Weak<Keeper>>>,
}

impl Keepers {
    pub fn new(home: Home, store: Store) -> Self {
        Self { home, store, by_request: Mutex::default() }
    }

    /// It writes to the history of the session that the request was sent to.
    pub async fn of(&self, request: RequestId) -> creel_store::Result<Arc<Keeper>> {
        let known = self.by_request.lock().get(&request).and_then(Weak::upgrade);
        if let Some(keeper) = known {
            return Ok(keeper);
        }
        let session = self.store.session(self.store.request(request).await?.session).await?;
        let mut by_request = self.by_request.lock();
        by_request.retain(|_, keeper| keeper.strong_count() > 0);
        // Another turn may have made one meanwhile.
        let keeper = by_request.get(&request).and_then(Weak::upgrade);
        let keeper = keeper.unwrap_or_else(|| Arc::new(Keeper::new(self.home.history(&session.uuid), request.0)));
        by_request.insert(request, Arc::downgrade(&keeper));
        Ok(keeper)
    }
}

/// For when a caller pauses: keeps what it has left, and holds the home to `undo`'s limits. It blocks.
pub fn seal(keeper: &Keeper, config: &Config) {
    if keeper.has_changes() {
        prune_or_warn(config, keeper.seal(config.undo.max_bytes()));
    }
}

pub(crate) fn prune_or_warn(config: &Config, added_bytes: u64) {
    if let Err(error) = prune(config, added_bytes) {
        tracing::warn!("cannot remove old undo data from {}: {error}", config.home.undo().display());
    }
}

/// Completes or takes back a merge or an undo that a kill cut off.
pub(crate) fn recover_or_warn(home: &Home) {
    if let Err(error) = creel_sandbox::changes::recover(home) {
        tracing::warn!(
            "a merge or undo that was cut off cannot be settled, so some of its files may have changed: {error}"
        );
    }
}
