//! One caller's authority under one version of the config, and what a plugin is given of it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use creel_core::rules::ProgramRule;
use creel_core::text;
use creel_grants::{Authority, Chain, MountKind, NetworkUse, Permit, Refusal, sessions};
use creel_programs::{CompartmentLauncher, search_path};
use creel_sandbox::programs::Launcher;
use creel_sandbox::{Author, Call, Footprint};
use parking_lot::Mutex;
use serde_json::json;

use crate::programs::{NotingLauncher, Starter, program_files};
use crate::servers::{Endpoint, Server};
use crate::{Identity, Plugin, Setup, Supervisor};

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
    pub(crate) supervisor: Arc<Supervisor>,
    /// Whether the authority grants any program.
    has_programs: bool,
    author: OnceLock<Arc<Author>>,
    program_files: OnceLock<PathBuf>,
    /// By plugin, then by the tool's use of the network. Each is worked out once.
    prepared: Mutex<HashMap<String, Vec<Prepared>>>,
}

#[derive(Clone)]
struct Prepared {
    network: NetworkUse,
    permit: Arc<Permit>,
    /// What the guest's `context` import returns.
    context: Arc<str>,
    /// `None` if the plugin may start no program.
    programs: Option<ProgramAccess>,
}

#[derive(Clone)]
struct ProgramAccess {
    permit: Arc<Permit>,
    launcher: Arc<dyn Launcher>,
}

impl Access {
    pub(crate) fn new(
        setup: Arc<Setup>,
        supervisor: Arc<Supervisor>,
        chain: Chain,
        identity: Identity,
    ) -> Result<Self, Refusal> {
        let mut authority = setup.authority_of(&chain, &identity)?;
        let has_programs = !authority.programs().is_empty();
        if has_programs {
            authority.keep_program_files_in(program_files(&setup.config.home, &chain, &identity));
        }
        Ok(Self {
            setup,
            chain,
            authority,
            identity,
            supervisor,
            has_programs,
            author: OnceLock::new(),
            program_files: OnceLock::new(),
            prepared: Mutex::default(),
        })
    }

    /// The caller, as drafts and undo know it.
    pub fn author(&self) -> &Arc<Author> {
        self.author.get_or_init(|| self.identity.author(&self.chain, &self.setup.config))
    }

    /// Whether any program is granted.
    pub fn has_programs(&self) -> bool {
        self.has_programs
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
        let Prepared { permit, context, programs, .. } = self.prepare(plugin, network);
        Call {
            limits: *permit.limits(),
            permit: Some(permit),
            claims: self.identity.claims.clone(),
            context,
            footprint,
            launcher: programs.map(|programs| programs.launcher),
            author: Some(self.author().clone()),
            time_used: Duration::ZERO,
        }
    }

    /// The permit of the programs that `plugin` starts; `None` if it may start none. It makes no folder.
    pub fn programs_permit(&self, plugin: &Plugin, network: NetworkUse) -> Option<Arc<Permit>> {
        self.prepare(plugin, network).programs.map(|programs| programs.permit)
    }

    pub(crate) fn launcher_for_outside_agent(&self, name: &str) -> Result<Arc<CompartmentLauncher>, Refusal> {
        let Self { setup, chain, identity, .. } = self;
        let authority = self.authority_for_programs();
        let starter = Starter::OutsideAgent { name: name.into() };
        let permit = starter.permit(setup, &authority);
        let permit = permit.ok_or_else(|| sessions::cannot_go_on("the outside agent has nowhere to keep its files"))?;
        Ok(self.supervisor.launcher(starter, Arc::new(permit), setup, &authority, chain, identity).note_use())
    }

    /// The folder of this caller's programs, which no other session or chain has.
    pub(crate) fn program_files(&self) -> &Path {
        self.program_files.get_or_init(|| program_files(&self.setup.config.home, &self.chain, &self.identity))
    }

    /// Its authority, with a place for the files of programs that need no grant.
    pub(crate) fn authority_for_programs(&self) -> Authority {
        let mut authority = self.authority.clone();
        authority.keep_program_files_in(self.program_files().into());
        authority
    }

    /// The permit of an installed MCP server.
    pub(crate) fn server_permit(&self, plugin: &Plugin) -> Arc<Permit> {
        self.prepare(plugin, NetworkUse::Granted).permit
    }

    pub(crate) fn launcher(&self, starter: Starter, permit: Arc<Permit>) -> NotingLauncher {
        self.supervisor.launcher(starter, permit, &self.setup, &self.authority, &self.chain, &self.identity)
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
        let prepared = match &plugin.approval.server {
            Some(server) => self.prepare_server(plugin, server, network),
            None => self.prepare_component(plugin, network),
        };
        by_plugin.entry(plugin.name().into()).or_default().push(prepared.clone());
        prepared
    }

    fn prepare_component(&self, plugin: &Plugin, network: NetworkUse) -> Prepared {
        let permit = Arc::new(self.authority.permit(plugin.name(), network, plugin.approved_needs()));
        let granted = if self.has_programs { permit.programs() } else { Vec::new() };
        let programs = if granted.is_empty() { None } else { self.program_access(plugin, network, &permit) };
        Prepared { network, context: self.context(plugin, network, &permit, &granted), permit, programs }
    }

    fn prepare_server(&self, plugin: &Plugin, server: &Server, network: NetworkUse) -> Prepared {
        let permit = server.permit(plugin.manifest(), &self.authority_for_programs());
        let permit = permit.unwrap_or_else(|| self.authority.permit(plugin.name(), network, plugin.approved_needs()));
        let permit = Arc::new(permit);
        let programs = matches!(server.endpoint, Endpoint::Local(_)).then(|| {
            let starter = Starter::Server { name: plugin.name().into(), digest: plugin.approval.digest.clone() };
            ProgramAccess { permit: permit.clone(), launcher: Arc::new(self.launcher(starter, permit.clone())) }
        });
        Prepared { network, context: "".into(), permit, programs }
    }

    fn program_access(&self, plugin: &Plugin, network: NetworkUse, plugins_own: &Permit) -> Option<ProgramAccess> {
        let Self { setup, authority, chain, identity, .. } = self;
        let permit = Arc::new(authority.permit_for_programs(plugins_own, plugin.name())?);
        let starter = Starter::Plugin { name: plugin.name().into(), network };
        let launcher = self.supervisor.launcher(starter, permit.clone(), setup, authority, chain, identity);
        Some(ProgramAccess { permit, launcher: Arc::new(launcher) })
    }

    fn context(&self, plugin: &Plugin, network: NetworkUse, permit: &Permit, programs: &[ProgramRule]) -> Arc<str> {
        let (config, limits) = (&self.setup.config, permit.limits());
        let settings = match &config.tools.web.search {
            Some(search) if network == NetworkUse::SearchProvider => {
                json!({ "provider": search.provider, "endpoint": search.endpoint })
            }
            _ => config.plugins.entries.get(plugin.name()).map(|entry| entry.config.clone()).unwrap_or_default(),
        };
        let mut context = json!({
            "agentId": self.chain.agent,
            "sessionKey": self.identity.session_key,
            "depth": self.chain.depth(),
            "maxChildren": config.defaults.subagents.max_children_per_agent,
            "outputBytes": limits.output_bytes(),
            "writeBytes": limits.write_bytes(),
            "timeoutSeconds": limits.timeout().as_secs_f64(),
            "config": settings,
        });
        if !programs.is_empty() {
            context["programs"] = programs.iter().map(ProgramRule::as_str).collect();
            context["programPath"] = search_path(permit).into();
            context["programWriteBytes"] = limits.programs.write_bytes().into();
        }
        self.setup.mask.masked(context.to_string()).into()
    }
}
