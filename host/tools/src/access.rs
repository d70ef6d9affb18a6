//! One caller's authority under one version of the config, and what a plugin is given of it.

use std::collections::HashMap;
use std::sync::Arc;

use creel_core::config::Limits;
use creel_core::text;
use creel_grants::{Authority, Chain, MountKind, NetworkUse, Permit, Refusal};
use creel_sandbox::{Call, Claims, Footprint};
use parking_lot::Mutex;
use serde_json::json;

use crate::{Plugin, Setup};

/// Who is calling, beside their chain.
#[derive(Clone)]
pub struct Identity {
    /// For the audit log and for plugins; `None` for a direct call.
    pub session_key: Option<String>,
    /// The component brain that makes the calls, if it is not a model.
    pub brain: Option<String>,
    /// Finds the claims that bind this caller.
    pub claims: Claims,
}

/// A granted folder that is missing is a mistake to report, not an empty folder to work in.
#[derive(Debug, thiserror::Error)]
#[error(
    "{path} is granted to agent {agent}, but does not exist; create it, or run: creel revoke --agent {agent} read {}",
    text::shell_word(path)
)]
pub struct MissingMount {
    agent: String,
    path: String,
}

pub struct Access {
    pub setup: Arc<Setup>,
    pub chain: Chain,
    pub authority: Authority,
    pub identity: Identity,
    /// By plugin, then by the tool's use of the network. Each is worked out once.
    prepared: Mutex<HashMap<String, Vec<Prepared>>>,
}

#[derive(Clone)]
struct Prepared {
    network: NetworkUse,
    permit: Arc<Permit>,
    /// What the guest's `context` import returns.
    context: Arc<str>,
}

impl Access {
    pub(crate) fn new(setup: Arc<Setup>, chain: Chain, identity: Identity) -> Result<Self, Refusal> {
        Ok(Self { authority: setup.authority(&chain)?, setup, chain, identity, prepared: Mutex::default() })
    }

    pub fn check_mounts(&self) -> Result<(), MissingMount> {
        let mut mounts = self.authority.mounts().iter();
        match mounts.find(|mount| mount.kind == MountKind::Granted && !mount.host.exists()) {
            Some(mount) => Err(MissingMount {
                agent: self.authority.agent().to_string(),
                path: mount.spelt.to_string_lossy().into_owned(),
            }),
            None => Ok(()),
        }
    }

    /// What the sandbox is given for a call of one of `plugin`'s tools. `explain` asks the same.
    pub fn sandbox_call(&self, plugin: &Plugin, network: NetworkUse, footprint: Footprint) -> Call {
        let Prepared { permit, context, .. } = self.prepare(plugin, network);
        Call {
            limits: *permit.limits(),
            permit: Some(permit),
            claims: self.identity.claims.clone(),
            context,
            footprint,
        }
    }

    /// What the sandbox is given for a step of a component brain: its limits, and no files or network.
    pub fn brain_call(&self, brain: &Plugin) -> Call {
        let Prepared { permit, context, .. } = self.prepare(brain, NetworkUse::Granted);
        Call::powerless(*permit.limits(), context)
    }

    /// Whether the plugin has each secret that it declared.
    pub(crate) fn check_secrets(&self, plugin: &Plugin, network: NetworkUse) -> Result<(), Refusal> {
        for secret in &plugin.manifest().needs.secrets {
            self.prepare(plugin, network).permit.check_secret(secret)?;
        }
        Ok(())
    }

    fn prepare(&self, plugin: &Plugin, network: NetworkUse) -> Prepared {
        let mut by_plugin = self.prepared.lock();
        if let Some(known) = by_plugin.get(plugin.name()).into_iter().flatten().find(|known| known.network == network) {
            return known.clone();
        }
        let permit = Arc::new(self.authority.permit(plugin.name(), network, plugin.approved_needs()));
        let prepared = Prepared { network, context: self.context(plugin, network, permit.limits()), permit };
        by_plugin.entry(plugin.name().into()).or_default().push(prepared.clone());
        prepared
    }

    fn context(&self, plugin: &Plugin, network: NetworkUse, limits: &Limits) -> Arc<str> {
        let config = &self.setup.config;
        let settings = match &config.tools.web.search {
            Some(search) if network == NetworkUse::SearchProvider => {
                json!({ "provider": search.provider, "endpoint": search.endpoint })
            }
            _ => config.plugins.entries.get(plugin.name()).map(|entry| entry.config.clone()).unwrap_or_default(),
        };
        let context = json!({
            "agentId": self.chain.agent,
            "sessionKey": self.identity.session_key,
            "depth": self.chain.depth(),
            "maxChildren": config.defaults.subagents.max_children_per_agent,
            "outputBytes": limits.output_bytes(),
            "writeBytes": limits.write_bytes(),
            "timeoutSeconds": limits.timeout().as_secs_f64(),
            "config": settings,
        });
        self.setup.mask.masked(context.to_string()).into()
    }
}
