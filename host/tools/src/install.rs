//! Looking at a third party's component, and recording the operator's approval of it or of an MCP server.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::config::{Config, Limits};
use creel_core::rules::{ToolName, ToolPattern, ToolPolicy};
use creel_core::{AgentId, Home, Manifest, Needs, ToolSpec, text};
use creel_sandbox::{Call, Digest, Failure, Guest};

use crate::approval::{self, BUILT_IN_SOURCE};
use crate::plugins::NameTaken;
use crate::schema::{Schema, SchemaError};
use crate::servers::packages_of;
use crate::{Approval, Kind, MAX_COMPONENT_BYTES, PluginError, Setup, wassette};

pub(crate) const MAX_MANIFEST_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    /// The cause may hold the plugin's own words, so it is kept to one short line.
    #[error("{origin} cannot be used: {}", text::one_line(&text::shorten(&why.to_string(), 1000)))]
    Unusable { origin: String, why: Unusable },
    #[error("plugins.entries.{0}.config must be an object")]
    Settings(String),
    #[error("{origin} cannot be installed: {taken}")]
    NameTaken { origin: String, taken: NameTaken },
    #[error("no plugin `{name}` is installed; the installed ones are {}", text::listed(installed))]
    NotInstalled { name: String, installed: Vec<String> },
    #[error("cannot write to {}: {}", .0.display(), .1)]
    Write(PathBuf, std::io::Error),
    #[error("cannot remove {}: {}", .0.display(), .1)]
    Remove(PathBuf, std::io::Error),
}

/// What is wrong with a component.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("it is over the limit of 128 MiB")]
    TooLarge,
    #[error("its digest is {found}, not {wanted}")]
    Digest { found: Digest, wanted: Digest },
    #[error(transparent)]
    Load(#[from] PluginError),
    #[error("its policy is unusable: {0}. Pass another with --policy")]
    Policy(#[from] wassette::PolicyError),
    #[error("it exports no function that JSON can call, and is no wasi:cli command")]
    NothingToCall,
    #[error("it declares its own name and needs; to give it less, use grants.plugins in the config")]
    DescribesItself,
    #[error("its describe failed: {0}")]
    Describe(#[from] Failure),
    #[error("its manifest is over the limit of 1 MiB")]
    ManifestTooLarge,
    #[error("its manifest is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("{0}")]
    Manifest(String),
    #[error("{0}: {1}")]
    Schema(String, SchemaError),
    #[error("a plugin has either tools or an agent's step")]
    Kind,
}

/// Where a component came from, and what the operator says of it.
#[derive(Default)]
pub struct Offer {
    pub source: String,
    /// What its bytes must hash to.
    pub digest: Option<Digest>,
    /// For a component that cannot describe itself: its name.
    pub name: Option<String>,
    /// What its name is made from, if none is given.
    pub file_stem: String,
    /// For a component that cannot describe itself: what it may do.
    pub needs: Needs,
    /// The text of a Wassette policy, which adds to `needs`.
    pub policy: Option<String>,
}

impl Offer {
    /// For creel's own plugin that is built on the user's machine, and then trusted like an embedded one.
    pub fn built_in() -> Self {
        Self { source: BUILT_IN_SOURCE.into(), ..Self::default() }
    }

    /// The manifest of a component that was not written for creel.
    fn manifest_for(&self, guest: &Guest) -> Result<Manifest, Unusable> {
        let from_file = || self.file_stem.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let name = self.name.clone().unwrap_or_else(from_file).to_ascii_lowercase();
        let mut needs = self.needs.clone();
        if let Some(policy) = &self.policy {
            let Needs { read, write, net, .. } = wassette::needs(policy)?;
            needs.read.extend(read);
            needs.write.extend(write);
            needs.net.extend(net);
        }
        let tools = guest.foreign_tools(&name);
        if tools.is_empty() {
            return Err(Unusable::NothingToCall);
        }
        let description = "A component that was not written for creel".into();
        let manifest = Manifest { name, description, tools, needs, ..Manifest::default() };
        manifest.validate().map_err(Unusable::Manifest)?;
        Ok(manifest)
    }
}

/// A plugin that has been examined, and is not installed yet.
pub struct Candidate {
    pub approval: Approval,
    /// The installed version that it would replace.
    pub replaces: Option<Approval>,
    /// The agents whose policy names it or one of its tools already.
    pub admitted_by: Vec<AgentId>,
    /// The names and contents of the files that go beside the approval.
    files: Vec<(String, Arc<[u8]>)>,
}

impl Candidate {
    pub(crate) fn new(setup: &Setup, approval: Approval, files: Vec<(String, Arc<[u8]>)>) -> Self {
        let installed = setup.plugins.named(&approval.manifest.name).filter(|plugin| plugin.is_installed());
        Self {
            replaces: installed.map(|plugin| plugin.approval.clone()),
            admitted_by: agents_naming(&setup.config, &approval),
            approval,
            files,
        }
    }

    /// An update from the same source that asks for nothing new was consented to already. A new tool is something new:
    /// policies allow and deny by name. So is any change to a server's tool, whose code no digest pins.
    pub fn needs_consent(&self) -> bool {
        let (new, Some(old)) = (&self.approval, &self.replaces) else { return true };
        let is_same_tool =
            |tool: &ToolSpec, was: &ToolSpec| if new.server.is_some() { tool == was } else { tool.name == was.name };
        let had_tool = |tool| old.manifest.tools.iter().any(|was| is_same_tool(tool, was));
        let has_new_tool = !new.manifest.tools.iter().all(had_tool);
        let is_same_plugin = old.kind == new.kind && old.source == new.source;
        !is_same_plugin || has_new_tool || !new.manifest.needs.is_within(&old.manifest.needs)
    }
}

/// Compiles a component and learns what it asks for. Nothing is installed.
pub async fn examine(setup: &Setup, wasm: Vec<u8>, offer: Offer) -> Result<Candidate, InstallError> {
    let digest = Digest::of(&wasm);
    let wasm = Arc::<[u8]>::from(wasm);
    let described = describe(setup, &digest, wasm.clone(), &offer).await;
    let (kind, manifest) = described.map_err(|why| InstallError::Unusable { origin: offer.source.clone(), why })?;
    let settings = setup.config.plugins.entries.get(&manifest.name).map(|entry| &entry.config);
    if kind == Kind::Foreign && settings.is_some_and(|settings| !settings.is_object() && !settings.is_null()) {
        return Err(InstallError::Settings(manifest.name));
    }
    let files = vec![(format!("{}.wasm", digest.hex()), wasm)];
    Ok(Candidate::new(setup, Approval::new(digest, offer.source, kind, manifest), files))
}

/// Runs the component's `describe`, with no authority.
async fn describe(
    setup: &Setup,
    digest: &Digest,
    wasm: Arc<[u8]>,
    offer: &Offer,
) -> Result<(Kind, Manifest), Unusable> {
    if wasm.len() as u64 > MAX_COMPONENT_BYTES {
        return Err(Unusable::TooLarge);
    }
    if let Some(wanted) = offer.digest.clone().filter(|wanted| wanted != digest) {
        return Err(Unusable::Digest { found: digest.clone(), wanted });
    }
    let guest = compile(setup, digest.clone(), wasm).await?;
    if !guest.is_plugin() {
        return Ok((Kind::Foreign, offer.manifest_for(&guest)?));
    }
    if offer.name.is_some() || offer.policy.is_some() || offer.needs != Needs::default() {
        return Err(Unusable::DescribesItself);
    }
    let sandbox = setup.sandbox.get().map_err(PluginError::from)?;
    let manifest = parse_manifest(&sandbox.describe(&guest, Call::powerless(Limits::default(), "{}".into())).await?)?;
    match (guest.is_agent(), manifest.tools.is_empty()) {
        (true, true) => Ok((Kind::Agent, manifest)),
        (false, false) => Ok((Kind::Tool, manifest)),
        _ => Err(Unusable::Kind),
    }
}

async fn compile(setup: &Setup, digest: Digest, wasm: Arc<[u8]>) -> Result<Guest, PluginError> {
    let sandbox = setup.sandbox.clone();
    Ok(tokio::task::spawn_blocking(move || sandbox.load(&digest, &wasm)).await??)
}

fn parse_manifest(described: &str) -> Result<Manifest, Unusable> {
    if described.len() > MAX_MANIFEST_BYTES {
        return Err(Unusable::ManifestTooLarge);
    }
    let mut manifest: Manifest = serde_json::from_str(described)?;
    manifest.name.make_ascii_lowercase();
    manifest.validate().map_err(Unusable::Manifest)?;
    for name in &mut manifest.needs.tools {
        *name = ToolPattern::try_from(name.clone()).map_err(Unusable::Manifest)?.to_string();
    }
    for tool in &manifest.tools {
        Schema::new(&tool.input_schema).map_err(|error| Unusable::Schema(tool.name.clone(), error))?;
    }
    Ok(manifest)
}

fn agents_naming(config: &Config, approval: &Approval) -> Vec<AgentId> {
    let plugin = Some(approval.manifest.name.as_str());
    let is_named_in = |policy: &ToolPolicy| approval.names().any(|name| policy.names(ToolName { name, plugin }));
    let is_named_for_all = is_named_in(&config.tools.policy());
    let agents = config.agents.iter().filter(|agent| is_named_for_all || is_named_in(&agent.tools));
    agents.map(|agent| agent.id.clone()).collect()
}

/// Fails if the candidate's names are taken.
pub fn check(setup: &Setup, Candidate { approval, .. }: &Candidate) -> Result<(), InstallError> {
    let checked = setup.plugins.check_names(approval);
    checked.map_err(|taken| InstallError::NameTaken { origin: approval.source.clone(), taken })
}

pub fn install(setup: &Setup, candidate: &Candidate) -> Result<(), InstallError> {
    check(setup, candidate)?;
    let folder = setup.config.home.plugins().join(&candidate.approval.manifest.name);
    write_files(&folder, candidate).map_err(|error| InstallError::Write(folder, error))
}

/// Replaces a file whole. Only its owner can read it.
pub(crate) fn put_file(folder: &Path, name: &str, bytes: &[u8]) -> std::io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(folder.join(name))?;
    Ok(())
}

fn write_files(folder: &Path, Candidate { approval, files, .. }: &Candidate) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    for (name, bytes) in files {
        put_file(folder, name, bytes)?;
    }
    // The approval goes last, so a crash leaves the old version whole.
    put_file(folder, approval::FILE_NAME, &serde_json::to_vec_pretty(approval)?)
}

/// Its `/data` and its programs' `HOME`s go too, or the next plugin of that name would inherit them.
pub fn remove(setup: &Setup, name: &str) -> Result<(), InstallError> {
    let (name, home) = (name.to_ascii_lowercase(), &setup.config.home);
    let usable = setup.plugins.all().filter(|plugin| plugin.is_installed()).map(|plugin| plugin.name().to_string());
    let installed: Vec<String> = usable.chain(setup.plugins.damaged.keys().cloned()).collect();
    if !installed.contains(&name) {
        return Err(InstallError::NotInstalled { name, installed });
    }
    let entries_of =
        |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut folders = Vec::new();
    for session in entries_of(home.scratch("")) {
        folders.push(Home::isolated_data(&session).join(&name));
        folders.extend(entries_of(Home::program_files(&session)).map(|files| files.join("homes").join(&name)));
    }
    folders.extend(packages_of(home, &name));
    folders.extend([home.plugin_data(&name), home.plugins().join(&name)]);
    for folder in folders.into_iter().filter(|folder| folder.exists()) {
        creel_sandbox::remove_tree(&folder).map_err(|error| InstallError::Remove(folder, error))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After changing a built-in's tools, run this with `UPDATE_MANIFESTS=1`.
    #[tokio::test(flavor = "multi_thread")]
    async fn each_embedded_manifest_is_what_its_guest_describes() {
        let home = tempfile::tempdir().unwrap();
        let setup = crate::testing::toolbox(home.path()).setup();
        for built_in in creel_builtins::ALL {
            let described = examine(&setup, built_in.wasm.into(), Offer::default()).await.unwrap().approval.manifest;
            if std::env::var_os("UPDATE_MANIFESTS").is_some() {
                let path = format!("{}/../../plugins/{}/manifest.json", env!("CARGO_MANIFEST_DIR"), described.name);
                std::fs::write(path, serde_json::to_string_pretty(&described).unwrap() + "\n").unwrap();
            } else {
                assert_eq!(serde_json::from_str::<Manifest>(built_in.manifest).unwrap(), described);
            }
        }
    }
}
