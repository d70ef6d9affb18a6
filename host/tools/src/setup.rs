//! One version of the config, and what follows from it. An edit makes a new one.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use creel_core::config::Config;
use creel_core::{AgentId, Mask};
use creel_grants::approvals::ExtraGrant;
use creel_grants::{Authority, BrainNeeds, Chain, Refusal, sessions};
use creel_sandbox::Network;
use creel_sandbox::changes::has_draft;
use creel_sandbox::fs::DISK;

use crate::lazy_sandbox::LazySandbox;
use crate::plugins::DamagedBuiltIn;
use crate::{Documents, Identity, Plugin, Plugins};

pub struct Setup {
    pub config: Arc<Config>,
    pub mask: Arc<Mask>,
    /// The secrets that `grants.env` has held since the process began. A program, or its kept output, may still have one.
    given_to_programs: Mask,
    pub plugins: Plugins,
    pub documents: Documents,
    pub(crate) sandbox: Arc<LazySandbox>,
    network_for_programs: OnceLock<Arc<Network>>,
}

impl Setup {
    /// No installed plugin may take one of the names in `host_tools`. `earlier` is the setup that this replaces.
    pub(crate) fn load(
        config: Arc<Config>,
        host_tools: Vec<String>,
        earlier: Option<&Self>,
    ) -> Result<Self, DamagedBuiltIn> {
        let given_earlier = earlier.map(|setup| setup.given_to_programs.clone()).unwrap_or_default();
        let given_to_programs = config.mask_of_program_variables().joined_with(&given_earlier);
        let mask = Arc::new(config.mask().joined_with(&given_earlier));
        let sandbox = Arc::new(LazySandbox::new(config.clone(), mask.clone()));
        let plugins = Plugins::load(&config.home, &sandbox, host_tools)?;
        let documents = Documents::new(sandbox.clone());
        Ok(Self { config, mask, given_to_programs, plugins, documents, sandbox, network_for_programs: OnceLock::new() })
    }

    pub fn network(&self) -> Network {
        self.sandbox.network()
    }

    /// All compartments share it, and so its connections.
    pub(crate) fn network_for_programs(&self) -> Arc<Network> {
        self.network_for_programs.get_or_init(|| Arc::new(self.network().for_programs())).clone()
    }

    pub fn authority(&self, chain: &Chain) -> Result<Authority, Refusal> {
        Authority::resolve(&self.config, chain, DISK)
    }

    /// As [`Self::authority`], with what an owner has approved for `caller`.
    pub(crate) fn authority_of(&self, chain: &Chain, caller: &Identity) -> Result<Authority, Refusal> {
        Authority::resolve_with(&self.config, chain, self.approved_for(caller), DISK)
    }

    /// Switching approvals off withdraws what has been approved.
    pub(crate) fn approved_for<'a>(&self, caller: &'a Identity) -> &'a [ExtraGrant] {
        if self.config.approvals.enabled { &caller.approved } else { &[] }
    }

    /// The chain of work that comes from the operator. Its `/tmp` lies in the scratch folder with this name.
    ///
    /// A session that has a draft works in it until it is merged or discarded.
    pub fn root_chain(&self, agent: &AgentId, workspace: Option<PathBuf>, scratch_name: &str) -> Chain {
        let home = &self.config.home;
        let drafts = Some(home.draft(scratch_name)).filter(|draft| has_draft(draft)).into_iter().collect();
        Chain { drafts, ..Chain::root(agent.clone(), workspace, home.scratch(scratch_name).join("tmp")) }
    }

    /// `chain`, bound to what a component brain declared.
    pub fn bind_brain(&self, chain: &Chain, brain: &Plugin) -> Result<Chain, Refusal> {
        let needs =
            BrainNeeds { plugin: brain.name(), needs: &brain.manifest().needs, is_third_party: brain.is_third_party() };
        self.authority(chain)?.bind_brain(chain, &needs)
    }

    /// A chain that was bound under an earlier setup, under this one. What the operator allows a brain is written into
    /// the chain, so it must be added afresh.
    pub(crate) fn rebind_brain(&self, chain: &Chain, brain: Option<&str>) -> Result<Chain, Refusal> {
        let Some(name) = brain else { return Ok(chain.clone()) };
        let gone = || sessions::cannot_go_on(format!("the plugin {name} is no longer installed"));
        let brain = self.plugins.brain(name).ok_or_else(gone)?;
        self.bind_brain(chain, brain).map_err(|refusal| sessions::cannot_go_on(refusal.to_string()))
    }
}
