//! The sandbox, started on first use, so that listing sessions needs no engine.

use std::sync::{Arc, OnceLock};

use creel_core::config::Config;
use creel_core::{Home, Mask};
use creel_sandbox::{Digest, Guest, LoadError, Network, Sandbox};

pub(crate) struct LazySandbox {
    config: Arc<Config>,
    mask: Arc<Mask>,
    started: OnceLock<Result<Sandbox, Arc<LoadError>>>,
}

impl LazySandbox {
    pub fn new(config: Arc<Config>, mask: Arc<Mask>) -> Self {
        Self { config, mask, started: OnceLock::new() }
    }

    pub fn get(&self) -> Result<&Sandbox, Arc<LoadError>> {
        let start = || {
            // The home is made first, for its owner alone. The compile cache would make it readable by all.
            let _ = self.config.home.create();
            Sandbox::new(self.config.home.cache(), self.network()).map_err(Arc::new)
        };
        self.started.get_or_init(start).as_ref().map_err(Arc::clone)
    }

    pub fn home(&self) -> &Home {
        &self.config.home
    }

    pub fn network(&self) -> Network {
        Network::new(&self.config.network, self.mask.clone())
    }

    /// Compiles a component, or takes it from the cache. It blocks.
    pub fn load(&self, digest: &Digest, wasm: &[u8]) -> Result<Guest, Arc<LoadError>> {
        self.get()?.load(digest, wasm).map_err(Arc::new)
    }
}
