//! Runs what installing a server needs, under one agent's grants.

use creel_core::rules::ToolName;
use creel_core::{AgentId, text};
use creel_runtime::{Caller, Error, Request};
use creel_tools::Access;
use creel_tools::servers::{Endpoint, Login, PendingLogin, Proposal, ServerError, ServerOffer, Trial};
use url::Url;

use crate::{Admin, Plugins};

pub struct Installer {
    caller: Caller,
    /// Whether the operator named the agent, which is then granted what is installed.
    is_agent_named: bool,
}

impl Installer {
    /// Without `agent`, it acts as the default one.
    pub async fn new(admin: &Admin, agent: Option<&AgentId>) -> Result<Self, Error> {
        let request = agent.map_or_else(Request::default, |id| Request::default().agent(id.as_str()));
        Ok(Self { caller: admin.caller(&request, false).await?, is_agent_named: agent.is_some() })
    }

    pub fn plugins(&self) -> Plugins {
        Plugins { setup: self.access().setup.clone() }
    }

    /// Checks the offer. Nothing is started or reached.
    pub fn propose(&self, offer: ServerOffer) -> Result<Proposal, Error> {
        let name = text::one_line(&text::shorten(&offer.name, 80)).into_owned();
        let proposal = Proposal::new(&self.access().setup, offer);
        proposal.map_err(|why| Error::Usage(format!("{name} cannot be installed: {why}")))
    }

    /// Starts or reaches the server, and asks for its tools. The operator must have consented to that.
    pub async fn try_out(&self, proposal: &mut Proposal) -> Result<Trial, ServerError> {
        let has_network = self.lends_network_to(proposal);
        proposal.try_out(self.access(), has_network).await
    }

    /// The agent whose files a local server sees in its trial.
    pub fn agent(&self) -> &AgentId {
        self.access().authority.agent()
    }

    /// Whether a local server's trial has the network. It must not send away the files of an agent that is not to
    /// have it.
    pub fn lends_network_to(&self, proposal: &Proposal) -> bool {
        let name = proposal.manifest.name.as_str();
        self.is_agent_named || self.access().authority.admits(ToolName { name, plugin: Some(name) })
    }

    /// `show` is given the address that the user must open.
    pub async fn log_in(
        &self,
        plugin: &str,
        server: &Url,
        client_id: Option<String>,
        show: impl FnOnce(&Url),
    ) -> Result<Login, Error> {
        let failed = |why| Error::Failed(format!("cannot log in to {plugin}: {why}"));
        let pending = PendingLogin::begin(self.access(), plugin, server, client_id).await.map_err(failed)?;
        show(&pending.address);
        pending.finish(self.access()).await.map_err(failed)
    }

    /// Replaces the login of an installed server.
    pub async fn log_in_again(
        &self,
        name: &str,
        client_id: Option<String>,
        show: impl FnOnce(&Url),
    ) -> Result<(), Error> {
        let setup = &self.access().setup;
        let shown = text::one_line(&text::shorten(name, 80)).into_owned();
        let plugin =
            setup.plugins.named(name).ok_or_else(|| Error::Usage(format!("no plugin `{shown}` is installed")))?;
        let Some(Endpoint::Remote(remote)) = plugin.approval.server.as_ref().map(|server| &server.endpoint) else {
            return Err(Error::Usage(format!("{shown} is not a remote MCP server, so it has no login")));
        };
        if !plugin.manifest().needs.secrets.is_empty() {
            return Err(Error::Usage(format!(
                "{shown} is sent a secret; to log in instead, install it without --secret"
            )));
        }
        let login = self.log_in(plugin.name(), &remote.url, client_id, show).await?;
        login.save(&setup.config.home.plugins().join(plugin.name())).map_err(|why| Error::Failed(why.to_string()))
    }

    fn access(&self) -> &Access {
        &self.caller.gate().access
    }
}
