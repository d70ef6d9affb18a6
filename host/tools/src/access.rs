//! One caller's authority under one version of the config, and what a plugin is given of it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use creel_core::rules::{ProgramRule, ToolName};
use creel_core::text;
use creel_grants::{Authority, Chain, MountKind, NetworkUse, PYTHON, Permit, Refusal, sessions};
use creel_programs::{CompartmentLauncher, search_path};
use creel_sandbox::commands::CommandLauncher;
use creel_sandbox::programs::{Commands, Launcher};
use creel_sandbox::{Author, Call, Digest, Footprint};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::programs::{NotingLauncher, SHELL, Starter, program_files};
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
    /// Set for the shell, if it has creel's own Python.
    commands: Option<Arc<Commands>>,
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
        let Prepared { permit, context, programs, commands, .. } = self.prepare(plugin, network);
        let launcher = programs.map(|programs| programs.launcher);
        Call { footprint, launcher, commands, ..self.call_under(permit, context) }
    }

    fn call_under(&self, permit: Arc<Permit>, context: Arc<str>) -> Call {
        Call {
            limits: *permit.limits(),
            permit: Some(permit),
            claims: self.identity.claims.clone(),
            config_watch: self.supervisor.watch_config(&self.setup),
            notes_masked_answers: false,
            context,
            footprint: Footprint::default(),
            launcher: None,
            commands: None,
            author: Some(self.author().clone()),
            time_used: Duration::ZERO,
        }
    }

    /// Whether `plugin` is the shell, and can run creel's own Python.
    pub(crate) fn runs_python(&self, plugin: &Plugin, network: NetworkUse) -> bool {
        self.prepare(plugin, network).commands.is_some() && self.authority.admits(ToolName::built_in(PYTHON))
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
        let permit = self.authority.permit(plugin.name(), network, plugin.approved_needs());
        let permit = Arc::new(if plugin.is_own(PYTHON) { permit.with_python_library() } else { permit });
        let granted = if self.has_programs { permit.programs() } else { Vec::new() };
        let programs = if granted.is_empty() { None } else { self.program_access(plugin, network, &permit) };
        let commands = if plugin.is_own(SHELL) { self.python_commands(&permit, &granted) } else { None };
        let context = self.context(plugin, network, &permit, &granted, commands.as_deref());
        Prepared { network, context, permit, programs, commands }
    }

    /// `None` if the installed Python has no commands, or a native one is `granted` in their place.
    fn python_commands(&self, shell: &Permit, granted: &[ProgramRule]) -> Option<Arc<Commands>> {
        let python = self.setup.plugins.named(PYTHON).filter(|plugin| plugin.is_own(PYTHON))?;
        let names = python.manifest().shell_commands.clone();
        let is_one_of_them = |rule: &ProgramRule| {
            rule.is_any() || names.iter().any(|name| rule.as_str().rsplit('/').next() == Some(name.as_str()))
        };
        if names.is_empty() || granted.iter().any(is_one_of_them) {
            return None;
        }
        let call = self.authority.permit_for_python_command(shell).map(|permit| {
            let context = self.context(python, NetworkUse::AsWebFetch, &permit, &[], None);
            self.call_under(Arc::new(permit), context)
        });
        Some(Arc::new(Commands { names, launcher: Arc::new(CommandLauncher { code: python.clone(), call }) }))
    }

    fn prepare_server(&self, plugin: &Plugin, server: &Server, network: NetworkUse) -> Prepared {
        let permit = server.permit(plugin.manifest(), &self.authority_for_programs());
        let permit = permit.unwrap_or_else(|| self.authority.permit(plugin.name(), network, plugin.approved_needs()));
        let permit = Arc::new(permit);
        let programs = matches!(server.endpoint, Endpoint::Local(_)).then(|| {
            let starter = Starter::Server { name: plugin.name().into(), digest: plugin.approval.digest.clone() };
            ProgramAccess { permit: permit.clone(), launcher: Arc::new(self.launcher(starter, permit.clone())) }
        });
        Prepared { network, context: "".into(), permit, programs, commands: None }
    }

    fn program_access(&self, plugin: &Plugin, network: NetworkUse, plugins_own: &Permit) -> Option<ProgramAccess> {
        let Self { setup, authority, chain, identity, .. } = self;
        let permit = Arc::new(authority.permit_for_programs(plugins_own, plugin.name())?);
        let starter = Starter::Plugin { name: plugin.name().into(), network };
        let launcher = self.supervisor.launcher(starter, permit.clone(), setup, authority, chain, identity);
        Some(ProgramAccess { permit, launcher: Arc::new(launcher) })
    }

    /// The `config` of the plugin's context.
    fn settings(&self, plugin: &Plugin, network: NetworkUse) -> Value {
        let config = &self.setup.config;
        match (network, &config.tools.web.search) {
            (NetworkUse::SearchProvider, Some(search)) => {
                json!({ "provider": search.provider, "endpoint": search.endpoint })
            }
            (NetworkUse::Embedder, _) => self.authority.embedder().map_or(Value::Null, |embedder| {
                // An agent has one `/data`, whichever workspace it is in.
                let workspace = Digest::of(self.authority.workspace().as_os_str().as_encoded_bytes());
                json!({ "model": embedder.model, "endpoint": embedder.endpoint, "workspaceId": workspace.hex() })
            }),
            _ => config.plugins.entries.get(plugin.name()).map(|entry| entry.config.clone()).unwrap_or_default(),
        }
    }

    fn context(
        &self,
        plugin: &Plugin,
        network: NetworkUse,
        permit: &Permit,
        programs: &[ProgramRule],
        commands: Option<&Commands>,
    ) -> Arc<str> {
        let (config, limits) = (&self.setup.config, permit.limits());
        let mut context = json!({
            "agentId": self.chain.agent,
            "sessionKey": self.identity.session_key,
            "depth": self.chain.depth(),
            "maxChildren": config.defaults.subagents.max_children_per_agent,
            "outputBytes": limits.output_bytes(),
            "writeBytes": limits.write_bytes(),
            "timeoutSeconds": limits.timeout().as_secs_f64(),
            "config": self.settings(plugin, network),
        });
        if let Some(commands) = commands {
            context["commands"] = json!(commands.names);
        }
        if !programs.is_empty() {
            context["programs"] = programs.iter().map(ProgramRule::as_str).collect();
            context["programPath"] = search_path(permit).into();
            context["programWriteBytes"] = limits.programs.write_bytes().into();
        } else if plugin.is_own(SHELL) {
            context["programsWithheld"] = permit.why_programs_are_withheld().into();
        }
        self.setup.mask.masked(context.to_string()).into()
    }
}
