//! One version of the config, and what follows from it. An edit makes a new one.

use std::path::PathBuf;
use std::sync::Arc;

use creel_core::config::Config;
use creel_core::{AgentId, Mask};
use creel_grants::{Authority, BrainNeeds, Chain, Refusal};
use creel_sandbox::Network;
use creel_sandbox::fs::DISK;

use crate::lazy_sandbox::LazySandbox;
use crate::plugins::DamagedBuiltIn;
use crate::{Plugin, Plugins};

pub struct Setup {
    pub config: Arc<Config>,
    pub mask: Arc<Mask>,
    pub plugins: Plugins,
    pub(crate) sandbox: Arc<LazySandbox>,
}

impl Setup {
    /// No installed plugin may take one of the names in `host_tools`.
    pub(crate) fn load(config: Arc<Config>, host_tools: Vec<String>) -> Result<Self, DamagedBuiltIn> {
        let mask = Arc::new(config.mask());
        let sandbox = Arc::new(LazySandbox::new(config.clone(), mask.clone()));
        let plugins = Plugins::load(&config.home, &sandbox, host_tools)?;
        Ok(Self { config, mask, plugins, sandbox })
    }

    pub fn network(&self) -> Network {
        self.sandbox.network()
    }

    pub fn authority(&self, chain: &Chain) -> Result<Authority, Refusal> {
        Authority::resolve(&self.config, chain, DISK)
    }

    /// The chain of work that comes from the operator. Its `/tmp` lies in the scratch folder with this name.
    pub fn root_chain(&self, agent: &AgentId, workspace: Option<PathBuf>, scratch_name: &str) -> Chain {
        Chain::root(agent.clone(), workspace, self.config.home.scratch(scratch_name).join("tmp"))
    }

    /// `chain`, bound to what a component brain declared.
    pub fn bind_brain(&self, chain: &Chain, brain: &Plugin) -> Result<Chain, Refusal> {
        let needs =
            BrainNeeds { plugin: brain.name(), needs: &brain.manifest().needs, is_third_party: brain.is_third_party() };
        self.authority(chain)?.bind_brain(chain, &needs)
    }
}
