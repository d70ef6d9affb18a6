//! Resolves a chain against the config into a stack of layers.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::config::{Access, Agent, Config, Limits};
use creel_core::path::{GuestPath, TMP, WORKSPACE, within};
use creel_core::rules::{FilePattern, REQUEST_ACCESS, SESSION_TOOLS, ToolName, ToolPolicy};
use creel_core::{AgentId, Home, text};

use crate::approvals::ExtraGrant;
use crate::chain::Drafts;
use crate::layer::{Layer, LayerSummary, Source};
use crate::protected::{
    Block, Cover, PRIVATE_FILES, PROTECTED_LINK_LEVELS, SHARED_PROMPT_FILES, cover_link_targets, guard_repositories,
};
use crate::roots::Roots;
use crate::writable::Writable;
use crate::{Chain, Disk, Mount, MountKind, Mounts, Narrower, Refusal, Step, Trail, chain};

/// What a session may do. Every layer must allow a call; they are never merged, so each refusal knows its layer.
#[derive(Debug, Clone)]
pub struct Authority {
    pub(crate) config: Arc<Config>,
    pub(crate) disk: Disk,
    pub(crate) agent: AgentId,
    pub(crate) mounts: Mounts,
    pub(crate) layers: Vec<Arc<Layer>>,
    pub(crate) limits: Limits,
    pub(crate) drafts: Drafts,
    /// For an isolated session: the folder that holds its own `/data` for each plugin.
    pub(crate) isolated_data: Option<PathBuf>,
    /// Whether the work came from an isolated session that left this workspace, and this `/data` with it.
    pub(crate) data_was_left: bool,
    /// The folder that holds the `HOME` and the output of this session's programs.
    pub(crate) program_files: Option<PathBuf>,
}

impl Authority {
    /// Fails if the chain names an agent that the config no longer has.
    pub fn resolve(config: &Arc<Config>, chain: &Chain, disk: Disk) -> Result<Self, Refusal> {
        Self::resolve_with(config, chain, &[], disk)
    }

    /// As [`Self::resolve`], with the grants that an owner has `approved` in the agent's own layer.
    pub fn resolve_with(
        config: &Arc<Config>,
        chain: &Chain,
        approved: &[ExtraGrant],
        disk: Disk,
    ) -> Result<Self, Refusal> {
        let find = |id: &AgentId| {
            let fix = Some(format!("creel agents add {id}"));
            config.agent(id).ok_or_else(|| {
                Refusal::new(format_args!("act as agent {id}"), Source::Host, "the config has no such agent", fix)
            })
        };
        let mut agent = Cow::Borrowed(find(&chain.agent)?);
        for grant in approved {
            grant.add_to(&mut agent.to_mut().grants, disk);
        }
        let agent = &*agent;
        let mounts = mounts_of(
            agent,
            chain.own_workspace.as_ref().or(chain.workspace.as_ref()).map(PathBuf::as_path),
            &chain.tmp,
            disk,
        );
        let mut global = Layer::new(Source::Global);
        global.tools = config.tools.policy();
        // As in OpenClaw, an agent's own profile replaces the global one, and either `alsoAllow` widens it.
        global.tools.profile = global.tools.profile.filter(|_| agent.tools.profile.is_none());
        global.tools.also_allow.extend(agent.tools.also_allow.iter().cloned());

        let layers = vec![Arc::new(global), Arc::new(agent_layer(config, agent, &mounts, disk))];
        let mut authority = Self {
            config: config.clone(),
            disk,
            agent: agent.id.clone(),
            mounts,
            layers,
            limits: agent.grants.limits,
            drafts: Drafts::of(chain, disk),
            isolated_data: chain.own_workspace.as_deref().and_then(Path::parent).map(Home::isolated_data),
            data_was_left: false,
            program_files: None,
        };
        let mut private_files_hidden = false;
        for step in chain::with_opened_places(&chain.steps) {
            let (mut layer, hides_private_files) = match step {
                Step::Subagent { depth } => (subagent_layer(config, depth), true),
                Step::NonOwner => {
                    let withheld = vec!["memory_search", "memory_get", "cron", REQUEST_ACCESS];
                    (Layer { withheld, programs: Some(Vec::new()), ..Layer::new(Source::Origin) }, true)
                }
                Step::Narrow(only) => {
                    let third_party = matches!(only.by, Narrower::Brain { third_party: true, .. });
                    let layer = Layer::new(Source::Narrower(only.by));
                    (
                        Layer {
                            tools: only.tools,
                            read: only.read,
                            write: only.write,
                            net: only.net,
                            secrets: only.secrets,
                            programs: only.programs,
                            ..layer
                        },
                        third_party,
                    )
                }
                Step::Sender { agent, workspace } => {
                    let sender = find(&agent)?;
                    authority.limits = authority.limits.min(sender.grants.limits);
                    let mut layer =
                        agent_layer(config, sender, &mounts_of(sender, workspace.as_deref(), &chain.tmp, disk), disk);
                    layer.tools.profile = layer.tools.profile.or(config.tools.policy().profile);
                    (layer, false)
                }
                Step::Isolated { left } => {
                    authority.data_was_left |= left.iter().any(|path| path == authority.workspace());
                    (authority.isolation_layer(&left), false)
                }
                Step::Opened { .. } => continue,
            };
            if hides_private_files && !private_files_hidden {
                private_files_hidden = true;
                layer.blocks = authority.prompt_file_blocks();
            }
            authority.layers.push(Arc::new(layer));
        }
        Ok(authority)
    }

    pub fn agent(&self) -> &AgentId {
        &self.agent
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn mounts(&self) -> &Mounts {
        &self.mounts
    }

    /// The host path of `/workspace`.
    pub fn workspace(&self) -> &Path {
        self.mounts.of_kind(MountKind::Workspace).map_or(Path::new(""), |mount| &mount.host)
    }

    pub fn summary(&self) -> Vec<LayerSummary> {
        self.layers.iter().map(|layer| layer.summary(&self.mounts)).collect()
    }

    pub fn admits(&self, tool: ToolName<'_>) -> bool {
        self.unaware_of(tool).is_none()
            && self.layers.iter().all(|layer| layer.admits(tool))
            && prerequisite_of(tool).is_none_or(|needed| self.admits(needed))
    }

    /// The gate's question about a tool.
    pub fn check_tool(&self, tool: ToolName<'_>) -> Result<(), Refusal> {
        if let (Some(layer), Some(plugin)) = (self.unaware_of(tool), tool.plugin) {
            let reason = "a third-party plugin reaches only an agent whose tool policy names it".into();
            return Err(layer.source.refuse(format_args!("tool {}", tool.name), reason, "plugin", plugin));
        }
        if let Some(needed) = prerequisite_of(tool) {
            self.check_tool(needed)?;
        }
        self.layers.iter().find(|layer| !layer.admits(tool)).map_or(Ok(()), |layer| Err(layer.refuse_tool(tool)))
    }

    /// Whether a third-party plugin may be a brain here. Allow lists further down are about what it drives.
    pub fn check_brain(&self, plugin: &str) -> Result<(), Refusal> {
        let brain = ToolName { name: plugin, plugin: Some(plugin) };
        let mut operators = self.layers.iter().filter(|layer| !matches!(layer.source, Source::Narrower(_)));
        if self.unaware_of(brain).is_some() || operators.any(|layer| layer.tools.denies(brain)) {
            self.check_tool(brain)
        } else {
            Ok(())
        }
    }

    /// For a third-party tool: the layer of an agent whose policy does not name it.
    fn unaware_of(&self, tool: ToolName<'_>) -> Option<&Layer> {
        if tool.plugin.is_none() || self.config.tools.policy().names(tool) {
            return None;
        }
        self.layers
            .iter()
            .map(Arc::as_ref)
            .find(|layer| matches!(layer.source, Source::Agent(_)) && !layer.tools.names(tool))
    }

    /// The host locations of guest paths, as they are now; `None` if one of them is `/`, which is everything.
    /// A path outside the mounts is dropped: "only these, where the session has them".
    pub fn bind(&self, paths: &[GuestPath]) -> Option<Vec<PathBuf>> {
        bind(&self.mounts, paths, self.disk)
    }

    /// The read and write lists for "only these". Naming only what may be read leaves nothing writable.
    pub fn bind_lists(&self, read: Option<&[GuestPath]>, write: Option<&[GuestPath]>) -> PathLists {
        bind_lists(&self.mounts, read, write, self.disk)
    }

    /// Hides private files and fixes prompt files, in every agent's workspace that a mount reaches.
    pub(crate) fn prompt_file_blocks(&self) -> Vec<Block> {
        let mut workspaces: Vec<PathBuf> =
            self.config.agents.iter().map(|agent| (self.disk.trail)(&agent.workspace).real).collect();
        workspaces.push(self.workspace().into());
        workspaces.sort();
        workspaces.dedup();
        workspaces
            .retain(|root| self.mounts.iter().any(|mount| within(root, &mount.host) || within(&mount.host, root)));
        let private = PRIVATE_FILES.map(|name| {
            (name, true, "private files are hidden from subagents, third-party plugins and anyone but an owner")
        });
        let shared = SHARED_PROMPT_FILES.map(|name| {
            (name, false, "prompt files are read-only for subagents, third-party plugins and anyone but an owner")
        });
        let mut blocks = Vec::new();
        for root in &workspaces {
            blocks.extend(
                private.into_iter().chain(shared).map(|(name, hides, why)| Block::tree(&root.join(name), hides, why)),
            );
            cover_link_targets(&mut blocks, (self.disk.links_in)(root, 1), self.disk);
            let folders = ["memory", "skills", ".agents"].map(|name| (self.disk.trail)(&root.join(name)).real);
            cover_link_targets(
                &mut blocks,
                folders.iter().flat_map(|folder| (self.disk.links_in)(folder, PROTECTED_LINK_LEVELS)),
                self.disk,
            );
        }
        blocks
    }

    fn isolation_layer(&self, left: &[PathBuf]) -> Layer {
        let scratch = self.config.home.scratch("");
        let block = |left: &PathBuf| {
            let own = self
                .mounts
                .iter()
                .map(|mount| &mount.host)
                .chain(&self.isolated_data)
                .filter(|host| host.starts_with(&scratch) && !within(left, host));
            Block::tree_except(
                left,
                own.cloned().collect(),
                true,
                "an isolated session cannot reach the workspace that it left",
            )
        };
        Layer { blocks: left.iter().map(block).collect(), ..Layer::new(Source::Isolation) }
    }
}

/// The tool that the policy must admit as well. Typing into a program does all that starting one can, and a diff
/// shows what files hold.
fn prerequisite_of(tool: ToolName<'_>) -> Option<ToolName<'static>> {
    match (tool.plugin, tool.name) {
        (None, "process") => Some(ToolName::built_in("exec")),
        (None, "session_changes") => Some(ToolName::built_in("read")),
        _ => None,
    }
}

type PathLists = (Option<Vec<PathBuf>>, Option<Vec<PathBuf>>);

pub(crate) fn bind_lists(
    mounts: &Mounts,
    read: Option<&[GuestPath]>,
    write: Option<&[GuestPath]>,
    disk: Disk,
) -> PathLists {
    let bound = |paths| bind(mounts, paths, disk);
    let write = match (write, read) {
        (Some(paths), _) => bound(paths),
        (None, Some(_)) => Some(Vec::new()),
        (None, None) => None,
    };
    // What is writable is readable, so if everything is writable, everything is readable.
    let read = if write.is_some() { read.and_then(bound) } else { None };
    (read, write)
}

fn bind(mounts: &Mounts, paths: &[GuestPath], disk: Disk) -> Option<Vec<PathBuf>> {
    let mut bound = Vec::new();
    for path in paths {
        let is_root = path.as_path().parent().is_none();
        if is_root {
            return None;
        }
        if let Some((_, host)) = mounts.locate(path) {
            let Trail { real, links, .. } = (disk.trail)(&host);
            bound.extend(links.into_iter().chain([real]));
        }
        let below = mounts.iter().filter(|mount| mount.guest != path.as_path() && within(&mount.guest, path.as_path()));
        bound.extend(below.map(|mount| mount.host.clone()));
    }
    Some(bound)
}

fn mounts_of(agent: &Agent, workspace: Option<&Path>, tmp: &Path, disk: Disk) -> Mounts {
    let mount = |kind, guest: &Path, host: &Path, access| Mount {
        kind,
        guest: guest.into(),
        host: (disk.trail)(host).real,
        spelt: host.into(),
        access,
    };
    let own = [
        mount(MountKind::Workspace, Path::new(WORKSPACE), workspace.unwrap_or(&agent.workspace), Access::Write),
        mount(MountKind::Tmp, Path::new(TMP), tmp, Access::Write),
    ];
    let granted = agent.grants.fs.iter();
    let granted = granted
        .map(|grant| mount(MountKind::Granted, grant.guest.as_ref().unwrap_or(&grant.host), &grant.host, grant.access));
    Mounts(own.into_iter().chain(granted).collect())
}

fn agent_layer(config: &Config, agent: &Agent, mounts: &Mounts, disk: Disk) -> Layer {
    let (id, grants, roots) = (&agent.id, &agent.grants, Roots::of(mounts.iter()));
    let hosts = |access| mounts.iter().filter(move |mount| mount.access == access).map(|mount| mount.host.clone());
    let source = Source::Agent(id.clone());
    let by_pattern = |pattern: &FilePattern, key: &str, hides, reason| {
        let fix = Some(format!("remove {:?} from grants.{key} of agent {id}", text::one_line(&pattern.to_string())));
        Block { cover: Cover::Pattern(Box::new(pattern.clone()), roots.clone()), hides, reason, fix }
    };
    let mut blocks: Vec<_> =
        grants.hide.iter().map(|pattern| by_pattern(pattern, "hide", true, "it is hidden")).collect();
    blocks.extend(grants.read_only.iter().map(|pattern| by_pattern(pattern, "readOnly", false, "it is read-only")));
    let runs_code = |cover| Block {
        cover,
        hides: false,
        reason: "files that run code outside the sandbox are read-only",
        fix: Some(format!("add a pattern for it to grants.writable of agent {id}")),
    };
    blocks.push(runs_code(Cover::RunsCode(Writable::new(grants.writable.clone()), roots.clone())));
    // Agents share folders, so another's git may run what this one writes. A confined outside agent is a program too.
    let has_programs = |agent: &Agent| !agent.grants.programs.is_empty();
    if has_programs(agent)
        || config.agents.iter().any(has_programs)
        || config.acp.agents.values().any(|outside| outside.confined)
    {
        guard_repositories(&mut blocks, mounts, disk);
    }
    let folders = mounts.iter().filter(|mount| mount.kind != MountKind::Tmp);
    cover_link_targets(&mut blocks, folders.flat_map(|mount| (disk.links_in)(&mount.host, 1)), disk);
    // The innermost mount decides, so a read grant inside a writable folder holds under every spelling.
    for host in hosts(Access::Read).filter(|host| hosts(Access::Write).any(|outer| within(host, &outer))) {
        let inner = hosts(Access::Write).filter(|inner| within(inner, &host)).collect();
        let fix = source.fix("write", &host.to_string_lossy());
        blocks.push(Block { fix, ..Block::tree_except(&host, inner, false, "it is granted for reading only") });
    }
    let for_every_tool = grants.secrets.iter().filter(|secret| secret.plugin.is_none());
    Layer {
        tools: agent.tools.clone(),
        read: Some(hosts(Access::Read).collect()),
        write: Some(hosts(Access::Write).collect()),
        blocks,
        net: Some(grants.net.clone()),
        secrets: Some(for_every_tool.map(|secret| secret.name.clone()).collect()),
        programs: Some(grants.programs.clone()),
        ..Layer::new(source)
    }
}

fn subagent_layer(config: &Config, depth: u32) -> Layer {
    let policy: &ToolPolicy = &config.tools.subagents.tools;
    let is_leaf = depth >= config.defaults.subagents.max_spawn_depth;
    // The operator can hand a leaf a session tool by naming it, but never a way past the depth limit.
    let lifted = |name: &str| name != "sessions_spawn" && policy.names(ToolName::built_in(name));
    let mut withheld = vec!["memory_search", "memory_get", "cron", "message"];
    withheld.extend(SESSION_TOOLS.into_iter().filter(|name| is_leaf && !lifted(name)));
    Layer { tools: policy.clone(), withheld, ..Layer::new(Source::Subagent) }
}
