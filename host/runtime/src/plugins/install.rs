//! Looking at a stranger's component, and recording the operator's approval of it.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

use creel_core::config::Limits;
use creel_core::rules::{ToolName, ToolPattern, ToolPolicy};
use creel_core::{AgentId, Home, Manifest, Needs, text};
use creel_sandbox::{Call, Digest, Guest};

use super::{Approval, BUILT_IN_SOURCE, Kind, wassette};
use crate::schema::Schema;
use crate::{Error, Host};

pub const MAX_COMPONENT_BYTES: u64 = 128 << 20;
const MAX_MANIFEST_BYTES: usize = 1 << 20;
const APPROVAL: &str = "plugin.json";

/// Where a component came from, and what the operator says of it.
#[derive(Default)]
pub struct Offer {
    pub source: String,
    /// What its bytes must hash to.
    pub digest: Option<Digest>,
    /// For a component that cannot describe itself: its name, a fallback for that, and what it may do.
    pub name: Option<String>,
    pub file_stem: String,
    pub needs: Needs,
    /// The text of a Wassette policy, which adds to `needs`.
    pub policy: Option<String>,
}

impl Offer {
    /// For creel's own plugin that is built on the user's machine, and then trusted like an embedded one.
    pub fn built_in() -> Self {
        Self { source: BUILT_IN_SOURCE.into(), ..Self::default() }
    }

    fn manifest(&self, guest: &Guest) -> Result<Manifest, String> {
        let from_file = || self.file_stem.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let (name, mut needs) = (self.name.clone().unwrap_or_else(from_file).to_ascii_lowercase(), self.needs.clone());
        if let Some(policy) = &self.policy {
            let Needs { read, write, net, .. } = wassette::needs(policy)
                .map_err(|why| format!("its policy is unusable: {why}. Pass another with --policy"))?;
            needs.read.extend(read);
            needs.write.extend(write);
            needs.net.extend(net);
        }
        let tools = guest.foreign_tools(&name);
        if tools.is_empty() {
            return Err("it exports no function that JSON can call, and is no wasi:cli command".into());
        }
        let manifest = Manifest {
            name,
            description: "A component that was not written for creel".into(),
            tools,
            needs,
            ..Manifest::default()
        };
        manifest.validate().map(|()| manifest)
    }
}

/// A component that has been examined, and is not installed yet.
pub struct Candidate {
    pub approval: Approval,
    /// The installed version that it would replace.
    pub replaces: Option<Approval>,
    /// The agents whose policy names it or one of its tools already.
    pub admitted_by: Vec<AgentId>,
    wasm: Arc<[u8]>,
}

impl Candidate {
    /// An update from the same source that asks for nothing new was consented to already. A new tool is something new:
    /// policies allow and deny by name.
    pub fn needs_consent(&self) -> bool {
        let Approval { manifest, kind, source, .. } = &self.approval;
        !self.replaces.as_ref().is_some_and(|old| {
            let known = |tool: &creel_core::ToolSpec| old.manifest.tools.iter().any(|other| other.name == tool.name);
            let same = old.kind == *kind && old.source == *source && manifest.tools.iter().all(known);
            same && manifest.needs.is_within(&old.manifest.needs)
        })
    }
}

pub fn read_component(path: &Path) -> Result<Vec<u8>, String> {
    let mut wasm = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_COMPONENT_BYTES + 1).read_to_end(&mut wasm));
    match read.map_err(|error| format!("cannot read {}: {error}", path.display()))? as u64 {
        ..=MAX_COMPONENT_BYTES => Ok(wasm),
        _ => Err(format!("{} is over the limit of 128 MiB", path.display())),
    }
}

pub(super) fn read_approval(folder: &Path, name: &str) -> Result<Approval, String> {
    let bytes =
        std::fs::read(folder.join(APPROVAL)).map_err(|error| format!("its {APPROVAL} cannot be read: {error}"))?;
    let approval: Approval =
        serde_json::from_slice(&bytes).map_err(|error| format!("its {APPROVAL} is damaged: {error}"))?;
    if approval.v != 1 || approval.manifest.name != name {
        return Err(format!("its {APPROVAL} is for another plugin, or from a later creel"));
    }
    approval.manifest.validate().map(|()| approval)
}

/// Compiles the component and runs its `describe`, with no authority.
pub(super) async fn describe(
    host: &Arc<Host>,
    digest: &Digest,
    wasm: Arc<[u8]>,
    offer: &Offer,
) -> Result<(Kind, Manifest), String> {
    let (compiler, digest) = (host.clone(), digest.clone());
    let loaded = tokio::task::spawn_blocking(move || {
        compiler.sandbox()?.load(&digest, &wasm).map_err(|error| error.to_string())
    });
    let guest = loaded.await.map_err(|error| error.to_string())??;
    if !guest.is_plugin() {
        return offer.manifest(&guest).map(|manifest| (Kind::Foreign, manifest));
    }
    if offer.name.is_some() || offer.policy.is_some() || offer.needs != Needs::default() {
        return Err("it declares its own name and needs; to give it less, use grants.plugins in the config".into());
    }
    let described = host.sandbox()?.describe(&guest, Call::powerless(Limits::default(), "{}".into())).await;
    let described = described.map_err(|failure| format!("its describe failed: {failure}"))?;
    if described.len() > MAX_MANIFEST_BYTES {
        return Err("its manifest is over the limit of 1 MiB".into());
    }
    let mut manifest: Manifest =
        serde_json::from_str(&described).map_err(|error| format!("its manifest is malformed: {error}"))?;
    manifest.name.make_ascii_lowercase();
    manifest.validate()?;
    for name in &mut manifest.needs.tools {
        *name = ToolPattern::try_from(name.clone())?.to_string();
    }
    manifest.tools.iter().try_for_each(|tool| {
        Schema::new(&tool.input_schema).map(drop).map_err(|why| format!("{}: {why}", tool.name))
    })?;
    match (guest.is_agent(), manifest.tools.is_empty()) {
        (true, true) => Ok((Kind::Agent, manifest)),
        (false, false) => Ok((Kind::Tool, manifest)),
        _ => Err("a plugin has either tools or an agent's step".into()),
    }
}

pub(crate) async fn examine(host: &Arc<Host>, wasm: Vec<u8>, offer: Offer) -> Result<Candidate, Error> {
    let (digest, wasm, source) = (Digest::of(&wasm), Arc::<[u8]>::from(wasm), offer.source.clone());
    let described = match offer.digest.as_ref().filter(|wanted| **wanted != digest) {
        _ if wasm.len() as u64 > MAX_COMPONENT_BYTES => Err("it is over the limit of 128 MiB".into()),
        Some(wanted) => Err(format!("its digest is {digest}, not {wanted}")),
        None => describe(host, &digest, wasm.clone(), &offer).await,
    };
    // The cause may hold the plugin's own words.
    let unusable = |why: String| format!("{source} cannot be used: {}", text::one_line(&text::shorten(&why, 1000)));
    let (kind, manifest) = described.map_err(|why| Error::Failed(unusable(why)))?;
    let settings = host.config.plugins.entries.get(&manifest.name).map(|entry| &entry.config);
    if kind == Kind::Foreign && settings.is_some_and(|settings| !settings.is_object() && !settings.is_null()) {
        return Err(Error::Config(format!("plugins.entries.{}.config must be an object", manifest.name)));
    }
    let names = || manifest.tools.iter().map(|tool| &tool.name).chain([&manifest.name]);
    let is_named_in =
        |policy: &ToolPolicy| names().any(|name| policy.names(ToolName { name, plugin: Some(&manifest.name) }));
    let agents = host.config.agents.iter();
    let admitting = agents.filter(|agent| is_named_in(&agent.tools) || is_named_in(&host.config.tools.policy()));
    let admitted_by = admitting.map(|agent| agent.id.clone()).collect();
    let replaces =
        host.plugins.named(&manifest.name).filter(|plugin| plugin.is_installed()).map(|plugin| plugin.approval());
    Ok(Candidate { approval: Approval { v: 1, digest, source, kind, manifest }, replaces, admitted_by, wasm })
}

pub(crate) fn check(host: &Host, Candidate { approval, .. }: &Candidate) -> Result<(), Error> {
    host.plugins
        .check_names(approval)
        .map_err(|why| Error::Failed(format!("{} cannot be installed: {why}", approval.source)))
}

pub(crate) fn install(host: &Host, candidate: &Candidate) -> Result<(), Error> {
    check(host, candidate)?;
    let Candidate { approval, wasm, .. } = candidate;
    let folder = host.config.home.plugins().join(&approval.manifest.name);
    let put = |name: &str, bytes: &[u8]| -> std::io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(folder.join(name)).map(drop).map_err(Into::into)
    };
    // The approval goes last, so a crash leaves the old version whole.
    let written = std::fs::create_dir_all(&folder)
        .and_then(|()| put(&format!("{}.wasm", approval.digest.hex()), wasm))
        .and_then(|()| put(APPROVAL, &serde_json::to_vec_pretty(approval)?));
    written.map_err(|error| Error::Failed(format!("cannot write to {}: {error}", folder.display())))
}

/// Its `/data` goes too, or the next plugin of that name would inherit it.
pub(crate) fn remove(host: &Host, name: &str) -> Result<(), Error> {
    let (name, home) = (name.to_ascii_lowercase(), &host.config.home);
    let installed = host.plugins.all().filter(|plugin| plugin.is_installed()).map(|plugin| &plugin.manifest.name);
    let installed: Vec<_> = installed.chain(host.plugins.damaged.iter().map(|(name, _)| name)).collect();
    if !installed.contains(&&name) {
        return Err(Error::Usage(format!(
            "no plugin `{name}` is installed; the installed ones are {}",
            text::listed(installed)
        )));
    }
    let sessions = std::fs::read_dir(home.scratch("")).into_iter().flatten().flatten();
    let mut folders: Vec<_> = sessions.map(|session| Home::isolated_data(&session.path()).join(&name)).collect();
    folders.extend([home.plugin_data(&name), home.plugins().join(&name)]);
    for folder in folders.into_iter().filter(|folder| folder.exists()) {
        std::fs::remove_dir_all(&folder)
            .map_err(|error| Error::Failed(format!("cannot remove {}: {error}", folder.display())))?;
    }
    Ok(())
}
