//! What one call may touch: the session's layers, the plugin's, and the effects that the tool policy admits.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::config::{Access, Config, Embedder, Limits, Secret, WebSearch};
use creel_core::path::{DATA, GuestPath, KERNEL_FOLDERS, OUTPUT, SANDBOX_FOLDER, fold, within};
use creel_core::rules::ToolName;
use creel_core::{AgentId, Needs};
use url::Url;

use crate::authority::bind_lists;
use crate::chain::Drafts;
use crate::layer::{Layer, Source};
use crate::protected::{Block, Cover, guard_data};
use crate::refusal::FOR_PLUGIN;
use crate::{Authority, Disk, FileOp, Mount, MountKind, Mounts, Refusal};

const WRITING_TOOLS: [&str; 3] = ["write", "edit", "apply_patch"];

/// Answers the sandbox's questions during one tool's calls.
#[derive(Debug, Clone)]
pub struct Permit {
    pub(crate) config: Arc<Config>,
    pub(crate) disk: Disk,
    pub(crate) agent: AgentId,
    pub(crate) holder: Holder,
    pub(crate) mounts: Mounts,
    pub(crate) layers: Vec<Arc<Layer>>,
    pub(crate) limits: Limits,
    pub(crate) drafts: Drafts,
    /// Set for [`NetworkUse::Embedder`].
    pub(crate) embedder: Option<Arc<Embedder>>,
}

/// Who acts under a permit. The verdicts differ in one way: programs may change the data in a `.git`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Holder {
    Component,
    Programs,
}

/// How a tool comes by its network access.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum NetworkUse {
    /// It has what the session and its plugin are granted.
    #[default]
    Granted,
    /// It runs the model's own code, so the tool policy must admit `web_fetch` as well.
    AsWebFetch,
    /// It also reaches the search provider that the config names, with that provider's key.
    SearchProvider,
    /// It also reaches the embedding model that the agent's `memorySearch` names, with that server's key.
    Embedder,
}

/// How an allowed request is to be sent.
#[derive(Debug)]
pub struct Egress<'a> {
    /// The refusal to give if the host turns out to have a private address; `None` if the operator named it.
    pub if_private: Option<Refusal>,
    pub secrets: Vec<(&'a str, &'a Secret)>,
    /// Whether this request or any other of creel's gives the server a secret, which its answer could then hold.
    pub knows_a_secret: bool,
}

impl Authority {
    /// `needs` is what the operator approved for a third-party plugin; a built-in has whatever the session has.
    pub fn permit(&self, plugin: &str, network: NetworkUse, needs: Option<&Needs>) -> Permit {
        let mut permit = self.plain_permit(Some(plugin));
        let data = permit.data_folder();
        let embedder = self.embedder().filter(|_| network == NetworkUse::Embedder);
        permit.embedder = embedder.cloned();
        let search = self.config.tools.web.search.as_ref().filter(|_| network == NetworkUse::SearchProvider);
        for layer in permit.layers.iter_mut().filter(|layer| matches!(layer.source, Source::Agent(_))) {
            let layer = Arc::make_mut(layer);
            layer.write.get_or_insert_default().extend(data.clone());
            if needs.is_none_or(|needs| !needs.programs.is_empty()) {
                guard_data(&mut layer.blocks, &permit.mounts);
            }
            layer.net.get_or_insert_default().extend(search.map(|search| search.rule.clone()));
            layer.net.get_or_insert_default().extend(embedder.map(|embedder| embedder.rule.clone()));
            layer.secrets.get_or_insert_default().extend(search.map(|_| WebSearch::SECRET.into()));
            if let Source::Agent(id) = &layer.source {
                let granted = self.config.agent(id).into_iter().flat_map(|agent| &agent.grants.secrets);
                let for_this_plugin = granted.filter(|secret| secret.is_for(plugin));
                layer.secrets.get_or_insert_default().extend(for_this_plugin.map(|secret| secret.name.clone()));
            }
        }
        let mut added = self.effects(network, &permit.mounts);
        if let Some(needs) = needs {
            let (read, write) = bind_lists(&permit.mounts, Some(&needs.read), Some(&needs.write), self.disk);
            added.push(Layer {
                read,
                write: write.map(|paths| [paths, data].concat()),
                blocks: self.prompt_file_blocks(),
                net: Some(needs.net.clone()),
                secrets: Some(needs.secrets.clone()),
                programs: Some(needs.programs.clone()),
                ..Layer::new(Source::PluginNeeds(plugin.into()))
            });
        }
        permit.layers.extend(added.into_iter().map(Arc::new));
        self.narrow_as(plugin, &mut permit);
        if let Some(folder) = self.program_files.as_ref().filter(|_| needs.is_none()) {
            permit.add_own_mount(MountKind::Output, OUTPUT, folder.join("output"));
        }
        permit
    }

    /// Adds what `grants.plugins` says of `plugin`, for each agent of the chain.
    pub(crate) fn narrow_as(&self, plugin: &str, permit: &mut Permit) {
        let agents = self
            .layers
            .iter()
            .filter_map(|layer| if let Source::Agent(id) = &layer.source { self.config.agent(id) } else { None });
        for agent in agents {
            for (_, only) in agent.grants.plugins.iter().filter(|(name, _)| name.eq_ignore_ascii_case(plugin)) {
                permit.limits = permit.limits.min(only.limits.or(permit.limits));
                let (read, write) = bind_lists(&permit.mounts, only.read.as_deref(), only.write.as_deref(), self.disk);
                let layer = Layer {
                    read,
                    write: write.map(|paths| [paths, permit.data_folder()].concat()),
                    net: only.net.clone(),
                    secrets: only.secrets.clone(),
                    programs: only.programs.clone(),
                    ..Layer::new(Source::PluginGrants(agent.id.clone(), plugin.into()))
                };
                permit.layers.push(Arc::new(layer));
            }
        }
    }

    /// The model through which the agent's memory is searched by meaning.
    pub fn embedder(&self) -> Option<&Arc<Embedder>> {
        self.config.agent(&self.agent)?.embedder.as_ref()
    }

    /// Whether the tool policy admits a tool that writes. Without one, no tool may.
    pub fn may_write(&self) -> bool {
        WRITING_TOOLS.iter().any(|name| self.admits(ToolName::built_in(name)))
    }

    /// What the built-in file tools may touch.
    pub fn file_tools_permit(&self) -> Permit {
        self.permit("files", NetworkUse::Granted, None)
    }

    /// For the host's own work in a workspace: prompt files, skills and attachments.
    ///
    /// What is hidden stays hidden, but a session needs no `read` tool to have a prompt.
    pub fn host_permit(&self) -> Permit {
        let mut permit = self.plain_permit(None);
        for layer in permit.layers.iter_mut().filter(|layer| matches!(layer.source, Source::Narrower(_))) {
            let layer = Arc::make_mut(layer);
            (layer.read, layer.write) = (None, None);
        }
        permit
    }

    fn plain_permit(&self, plugin: Option<&str>) -> Permit {
        let mut mounts = self.mounts.clone();
        mounts.0.extend(plugin.map(|plugin| {
            let host = match &self.isolated_data {
                Some(folder) => folder.join(plugin),
                None => self.config.home.data(&self.agent, plugin),
            };
            Mount {
                kind: MountKind::Data,
                guest: DATA.into(),
                host: (self.disk.trail)(&host).real,
                spelt: host,
                access: Access::Write,
            }
        }));
        let mut layers = vec![Arc::new(self.host_layer(&mounts))];
        layers.extend(self.layers.iter().cloned());
        if self.data_was_left
            && let Some(data) = mounts.of_kind(MountKind::Data)
        {
            let block = Block::tree(&data.host, true, "an isolated session cannot reach the /data that it left");
            layers.push(Arc::new(Layer { blocks: vec![block], ..Layer::new(Source::Isolation) }));
        }
        Permit {
            config: self.config.clone(),
            disk: self.disk,
            agent: self.agent.clone(),
            holder: Holder::Component,
            mounts,
            layers,
            limits: self.limits,
            drafts: self.drafts.clone(),
            embedder: None,
        }
    }

    fn host_layer(&self, mounts: &Mounts) -> Layer {
        let (home, trail) = (&self.config.home, self.disk.trail);
        let own = mounts.iter().filter(|mount| match mount.kind {
            MountKind::Workspace => !home.is_reserved(&mount.host),
            kind => kind != MountKind::Granted,
        });
        let own: Vec<&PathBuf> = own.map(|mount| &mount.host).collect();
        let but_own = |root: &Path, reason| {
            let inside = own.iter().filter(|host| **host != root && within(host, root));
            Block::tree_except(root, inside.map(|host| host.to_path_buf()).collect(), true, reason)
        };
        let (config, at_home) = (trail(&self.config.file), "creel's home is hidden from every guest");
        let mut blocks = vec![
            but_own(home.root(), at_home),
            Block::tree(&config.real, true, "creel's config is hidden from every guest"),
            Block {
                cover: Cover::Replacement,
                hides: true,
                reason: "creel uses that name to replace files",
                fix: None,
            },
        ];
        blocks.extend(
            KERNEL_FOLDERS.map(|root| but_own(Path::new(root), "the kernel's own files are hidden from every guest")),
        );
        // Whoever could swap a link on the way could choose the next start's config, or its native code.
        let mut links = [config.links, trail(home.spelt()).links].concat();
        for (moved, path) in home.contents().map(|path| (trail(&path), path)).filter(|(way, _)| !way.links.is_empty()) {
            // SQLite keeps its log beside the real file.
            let ends: &[&str] = if path == home.store() { &["", "-wal", "-shm"] } else { &[""] };
            let with_end = |end: &&str| PathBuf::from(OsString::from_iter([moved.real.as_os_str(), end.as_ref()]));
            blocks.extend(ends.iter().map(with_end).map(|path| but_own(&path, at_home)));
            links.extend(moved.links.into_iter().filter(|link| !within(link, home.root())));
        }
        blocks.extend(links.iter().map(|link| Block::tree(link, false, "it leads to creel's config or home")));
        Layer { blocks, ..Layer::new(Source::Host) }
    }

    /// Effects follow the tool policy, whichever tool causes them.
    fn effects(&self, network: NetworkUse, mounts: &Mounts) -> Vec<Layer> {
        let any = |names: &[&str]| names.iter().any(|name| self.admits(ToolName::built_in(name)));
        let lacking = |name: &str, effect: &str| {
            let mut cause = self.check_tool(ToolName::built_in(name)).err()?;
            cause.reason = format!("{effect} needs a tool policy that admits `{name}`");
            Some(Layer::new(Source::Effect(Box::new(cause))))
        };
        let mut layers = Vec::new();
        if !self.may_write() {
            let own = mounts.iter().filter(|mount| matches!(mount.kind, MountKind::Tmp | MountKind::Data));
            let write = Some(own.map(|mount| mount.host.clone()).collect());
            layers.extend(lacking("write", "writing files").map(|layer| Layer { write, ..layer }));
            let memory = ["MEMORY.md", "memory"].map(|name| self.workspace().join(name));
            let memory = memory.into_iter().filter(|_| any(&["memory_search", "memory_get"]));
            let read = Some(memory.chain(mounts.of_kind(MountKind::Data).map(|mount| mount.host.clone())).collect());
            layers.extend(lacking("read", "reading files").map(|layer| Layer { read, ..layer }));
        }
        if network == NetworkUse::AsWebFetch {
            layers.extend(
                lacking("web_fetch", "using the network").map(|layer| Layer { net: Some(Vec::new()), ..layer }),
            );
        }
        layers.extend(lacking("exec", "starting a program").map(|layer| Layer { programs: Some(Vec::new()), ..layer }));
        layers
    }
}

impl Permit {
    /// Adds a folder of creel's that belongs to this permit's holder alone, so no list of paths narrows it.
    pub(crate) fn add_own_mount(&mut self, kind: MountKind, guest: &str, spelt: PathBuf) {
        let host = (self.disk.trail)(&spelt).real;
        for layer in &mut self.layers {
            let layer = Arc::make_mut(layer);
            layer.open_place(&host);
            // These two hide creel's home, and any folder that holds it.
            if matches!(layer.source, Source::Host | Source::Isolation) {
                for block in &mut layer.blocks {
                    if let Cover::Tree { except, .. } = &mut block.cover {
                        except.push(host.clone());
                    }
                }
            }
        }
        self.mounts.0.push(Mount { kind, guest: guest.into(), host, spelt, access: Access::Write });
    }

    /// The host's folder for `/data`, as a list of one or none.
    fn data_folder(&self) -> Vec<PathBuf> {
        self.mounts.of_kind(MountKind::Data).map(|mount| mount.host.clone()).into_iter().collect()
    }

    pub fn mounts(&self) -> &Mounts {
        &self.mounts
    }

    pub fn home(&self) -> &creel_core::Home {
        &self.config.home
    }

    /// The home, if processes on other machines work on the same files.
    pub fn shared_home(&self) -> Option<&creel_core::Home> {
        self.config.cluster.as_ref().map(|_| &self.config.home)
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// `host` is where the guest's path leads after links, and `mount` is the way it came.
    pub fn check_file(&self, op: FileOp, mount: &Mount, host: &Path, asked: &GuestPath) -> Result<(), Refusal> {
        self.check_file_as(self.holder, op, mount, host, asked)
    }

    pub(crate) fn check_file_as(
        &self,
        holder: Holder,
        op: FileOp,
        mount: &Mount,
        host: &Path,
        asked: &GuestPath,
    ) -> Result<(), Refusal> {
        let tried = format_args!("{} {asked}", op.verb());
        if let Some((layer, block)) = self.blocker(holder, op, host) {
            return Err(block.refuse(tried, &layer.source, host));
        }
        if op.changes() && mount.access == Access::Read {
            return Err(self.agent_source().refuse(
                tried,
                "it is granted for reading only".into(),
                "write",
                &mount.spelt.to_string_lossy(),
            ));
        }
        // A guest may always enter a mount, so that a relative path gets a refusal that makes sense.
        if op == FileOp::Stat && host == mount.host {
            return Ok(());
        }
        let refuser = self.layers.iter().find(|layer| !layer.reaches(op, host));
        refuser.map_or(Ok(()), |layer| Err(layer.refuse_file(op, host, tried, &self.mounts)))
    }

    /// Whether a folder at `host` could hold something that is protected because of that folder's name. A link there
    /// would give the protected name to a file that no rule covers.
    pub fn is_on_a_protected_way(&self, host: &Path) -> bool {
        let folded = fold(host);
        self.blocks().any(|(_, block)| block.lies_beyond(host, &folded))
    }

    /// As [`Self::is_on_a_protected_way`], for the rules that hide.
    pub fn is_on_a_hidden_way(&self, host: &Path) -> bool {
        let folded = fold(host);
        self.blocks().any(|(_, block)| block.hides && block.lies_beyond(host, &folded))
    }

    /// Whether a layer's lists name `host`, or a path below it. A link there would decide what that layer grants.
    pub fn leads_to_a_listed_path(&self, host: &Path) -> bool {
        let mut listed = self.layers.iter().flat_map(|layer| layer.read.iter().chain(&layer.write).flatten());
        listed.any(|path| within(path, host))
    }

    /// Whether a listing shows `host`.
    pub fn shows(&self, host: &Path) -> bool {
        self.blocker(self.holder, FileOp::Stat, host).is_none()
            && self.layers.iter().all(|layer| layer.reaches(FileOp::Stat, host))
    }

    /// Whether `host` lies in the mounts, and may be read.
    pub fn may_read(&self, host: &Path) -> bool {
        self.mounts.holding(host).is_some()
            && self.blocker(self.holder, FileOp::Read, host).is_none()
            && self.layers.iter().all(|layer| layer.reaches(FileOp::Read, host))
    }

    /// Whether a rule hides `host`, which need not lie in a mount.
    pub fn hides(&self, host: &Path) -> bool {
        self.blocker(self.holder, FileOp::Read, host).is_some()
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = (&Source, &Block)> {
        self.layers.iter().flat_map(|layer| layer.blocks.iter().map(move |block| (&layer.source, block)))
    }

    fn agent_source(&self) -> Source {
        Source::Agent(self.agent.clone())
    }

    fn blocker(&self, holder: Holder, op: FileOp, host: &Path) -> Option<(&Layer, &Block)> {
        let folded = fold(host);
        let mut blocks =
            self.layers.iter().flat_map(|layer| layer.blocks.iter().map(move |block| (layer.as_ref(), block)));
        blocks.find(|(_, block)| {
            (block.hides || op.changes())
                && block.covers(host, &folded)
                && (holder == Holder::Component || block.binds_programs(&folded))
        })
    }

    /// The refusal for a path that no mount holds. `target` is where it leads.
    pub fn outside(&self, op: FileOp, asked: &GuestPath, target: &Path) -> Refusal {
        let mounts = creel_core::text::listed(self.mounts.iter().map(|mount| mount.guest.display()));
        let how = if target == asked.as_path() { "it is" } else { "a link leads it" };
        let reason = format!("{how} outside the mounts ({mounts})");
        let tried = format_args!("{} {asked}", op.verb());
        let refusal = self.agent_source().refuse(tried, reason, op.verb(), &target.to_string_lossy());
        match self.blocker(self.holder, FileOp::Read, target) {
            // The path is hidden too, so granting it would not help.
            Some((_, block)) => Refusal {
                reason: format!("{}, and {}", refusal.reason, block.reason),
                fix: block.fix.clone(),
                ..refusal
            },
            // No grant can put anything there.
            None if target.starts_with(SANDBOX_FOLDER) => Refusal { fix: None, ..refusal },
            None => refusal,
        }
    }

    pub fn check_request(&self, method: &str, url: &Url) -> Result<Egress<'_>, Refusal> {
        let mut if_private = None;
        for layer in &self.layers {
            let rules = layer.check_request(method, url)?;
            if matches!(layer.source, Source::Agent(_)) && !rules.iter().any(|rule| rule.names_host()) {
                let reason =
                    "a loopback, private or link-local address needs a rule that names its host exactly".into();
                if_private = Some(layer.source.refuse(
                    format_args!("{method} {url}"),
                    reason,
                    "net",
                    &url.origin().ascii_serialization(),
                ));
            }
        }
        let origin = url.origin();
        let bound = self.config.secrets.iter().filter(|(_, secret)| secret.send_to == origin);
        let secrets = bound.filter(|(name, _)| self.layers.iter().all(|layer| layer.admits_secret(name)));
        let mut secrets: Vec<_> = secrets.map(|(name, secret)| (name.as_str(), secret)).collect();
        if let Some(embedder) = self.embedder.as_ref().filter(|embedder| embedder.endpoint == *url) {
            // An agent needs no grant of them, but a narrower list of secrets still binds.
            let narrowers = || self.layers.iter().filter(|layer| !matches!(layer.source, Source::Agent(_)));
            let admitted =
                embedder.secrets.iter().filter(|(name, _)| narrowers().all(|layer| layer.admits_secret(name)));
            secrets.extend(admitted.map(|(name, secret)| (name.as_str(), secret)));
        }
        Ok(Egress { if_private, secrets, knows_a_secret: self.config.sends_a_credential_to(&origin) })
    }

    /// Whether the host will add the secret `name` to requests for its origin.
    pub fn check_secret(&self, name: &str) -> Result<(), Refusal> {
        let tried = format_args!("use the secret {name}");
        if !self.config.secrets.contains_key(name) {
            let fix = format!("define secrets.{name}: {{ value, sendTo, header }} in the config");
            return Err(Refusal::new(tried, Source::Host, "the config has no such secret", Some(fix)));
        }
        let Some(layer) = self.layers.iter().find(|layer| !layer.admits_secret(name)) else { return Ok(()) };
        let mut refusal = layer.source.refuse(tried, "it is not granted".into(), "secret", name);
        // The plain grant would let `exec` and every other tool use the secret too.
        for other in self.layers.iter().filter(|_| matches!(layer.source, Source::Agent(_))) {
            if let (Source::PluginNeeds(plugin), Some(fix)) = (&other.source, &mut refusal.fix) {
                fix.extend([FOR_PLUGIN, plugin]);
            }
        }
        Err(refusal)
    }
}
