//! The tools and brains that exist: session tools, built-in plugins and installed ones.

pub(crate) mod install;
mod wassette;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use creel_builtins::BuiltIn;
use creel_core::config::Config;
use creel_core::rules::ToolName;
use creel_core::{Manifest, Needs, ToolSpec};
use creel_models::Offer;
use creel_sandbox::{Digest, Guest, Sandbox};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::schema::{Schema, SchemaError};
use crate::{Error, Host};

const BUILT_IN_SOURCE: &str = "built in";

/// What the operator approved: `plugins/<name>/plugin.json`, beside `<digest>.wasm`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approval {
    /// The version of this format.
    pub v: u32,
    pub digest: Digest,
    pub source: String,
    pub kind: Kind,
    pub manifest: Manifest,
}

impl Approval {
    pub fn is_built_in(&self) -> bool {
        self.source == BUILT_IN_SOURCE
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Tool,
    Agent,
    /// Not written for creel.
    Foreign,
}

#[derive(Clone)]
enum Code {
    BuiltIn(&'static [u8]),
    /// The plugin's folder.
    Installed(PathBuf),
}

pub(crate) struct Plugin {
    pub manifest: Manifest,
    pub digest: Digest,
    pub kind: Kind,
    pub source: String,
    code: Code,
    guest: OnceCell<Guest>,
}

impl Plugin {
    fn new(Approval { digest, source, kind, manifest, .. }: Approval, code: Code) -> Arc<Self> {
        Arc::new(Self { manifest, digest, kind, source, code, guest: OnceCell::new() })
    }

    pub fn is_agent(&self) -> bool {
        self.kind == Kind::Agent
    }

    /// `None` for a built-in, which has whatever the session has.
    pub fn approved_needs(&self) -> Option<&Needs> {
        (self.source != BUILT_IN_SOURCE).then_some(&self.manifest.needs)
    }

    pub fn approval(&self) -> Approval {
        Approval {
            v: 1,
            digest: self.digest.clone(),
            source: self.source.clone(),
            kind: self.kind,
            manifest: self.manifest.clone(),
        }
    }

    /// The version that a run began with. An update leaves it on disk.
    pub fn earlier(&self, digest: &Digest) -> Result<Arc<Self>, String> {
        if matches!(self.code, Code::BuiltIn(_)) {
            return Err(format!(
                "this run began with another version of wasm/{}; send the message again",
                self.manifest.name
            ));
        }
        Ok(Self::new(Approval { digest: digest.clone(), ..self.approval() }, self.code.clone()))
    }

    /// Compiled, or taken from the cache, on first use.
    pub async fn guest<'a>(&'a self, host: &'a Arc<Host>) -> Result<(&'a Sandbox, &'a Guest), String> {
        let load = || async {
            let (host, code, digest) = (host.clone(), self.code.clone(), self.digest.clone());
            let loaded = tokio::task::spawn_blocking(move || {
                host.sandbox()?.load(&digest, &code.read(&digest)?).map_err(|error| error.to_string())
            });
            loaded.await.unwrap_or_else(|error| Err(error.to_string()))
        };
        let guest = self
            .guest
            .get_or_try_init(load)
            .await
            .map_err(|why| format!("the plugin {} cannot be loaded: {why}", self.manifest.name))?;
        Ok((host.sandbox()?, guest))
    }

    pub fn is_installed(&self) -> bool {
        matches!(self.code, Code::Installed(_))
    }

    /// Whether its file is still the one that was approved.
    pub fn verify(&self) -> Result<(), String> {
        self.code.read(&self.digest).map(drop)
    }
}

impl Code {
    fn read(&self, digest: &Digest) -> Result<std::borrow::Cow<'static, [u8]>, String> {
        let path = match self {
            Self::BuiltIn(wasm) => return Ok((*wasm).into()),
            Self::Installed(folder) => folder.join(format!("{}.wasm", digest.hex())),
        };
        let again = "approve it again with `creel plugin install`";
        let wasm = install::read_component(&path).map_err(|error| format!("{error}; {again}"))?;
        if Digest::of(&wasm) == *digest {
            Ok(wasm.into())
        } else {
            Err(format!("its file is not the one that was approved ({digest}); {again}"))
        }
    }
}

pub(crate) struct Tool {
    pub spec: ToolSpec,
    /// `None` for a session tool, which runs in the host.
    pub plugin: Option<Arc<Plugin>>,
    pub validator: OnceLock<Result<Schema, SchemaError>>,
    offer: OnceLock<Offer>,
}

impl Tool {
    fn new(spec: ToolSpec, plugin: Option<Arc<Plugin>>) -> Self {
        Self { spec, plugin, validator: OnceLock::new(), offer: OnceLock::new() }
    }

    pub fn policy_name(&self) -> ToolName<'_> {
        let stranger = self.plugin.as_ref().filter(|plugin| plugin.approved_needs().is_some());
        ToolName { name: &self.spec.name, plugin: stranger.map(|plugin| plugin.manifest.name.as_str()) }
    }

    /// As it stands in a model's request.
    pub fn offer(&self) -> &Offer {
        self.offer.get_or_init(|| Offer::new(&self.spec))
    }
}

#[derive(Default)]
pub(crate) struct Registry {
    plugins: Vec<Arc<Plugin>>,
    tools: Vec<Tool>,
    /// Installed plugins that cannot be used, by name.
    pub damaged: Vec<(String, String)>,
}

impl Registry {
    pub fn load(config: &Config) -> Result<Self, Error> {
        let (mut registry, home) = (Self::default(), &config.home);
        for BuiltIn { digest, wasm, manifest } in creel_builtins::ALL {
            let manifest: Manifest =
                serde_json::from_str(manifest).map_err(|error| Error::Failed(error.to_string()))?;
            let kind = if manifest.tools.is_empty() { Kind::Agent } else { Kind::Tool };
            let digest = digest.to_string().try_into().map_err(Error::Failed)?;
            registry.add(Plugin::new(
                Approval { v: 1, digest, source: BUILT_IN_SOURCE.into(), kind, manifest },
                Code::BuiltIn(wasm),
            ));
        }
        registry.tools.extend(crate::tools::specs(config).map(|spec| Tool::new(spec, None)));
        let mut folders: Vec<_> = home
            .plugins()
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.is_dir())
            .collect();
        folders.sort();
        for folder in folders {
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            match install::read_approval(&folder, &name)
                .and_then(|approval| registry.check_names(&approval).map(|()| approval))
            {
                Ok(approval) => registry.add(Plugin::new(approval, Code::Installed(folder))),
                Err(why) => {
                    tracing::warn!(
                        "the plugin {name} is left out: {why}. Install it again, or run: creel plugin remove {name}"
                    );
                    registry.damaged.push((name, why));
                }
            }
        }
        Ok(registry)
    }

    fn add(&mut self, plugin: Arc<Plugin>) {
        self.tools.extend(plugin.manifest.tools.iter().map(|spec| Tool::new(spec.clone(), Some(plugin.clone()))));
        self.plugins.push(plugin);
    }

    /// Plugins and tools share one namespace, because a tool policy can name either.
    fn check_names(&self, approval: &Approval) -> Result<(), String> {
        let manifest = &approval.manifest;
        if approval.is_built_in() {
            return Ok(());
        }
        // OpenClaw's aliases, and the built-in that is installed on demand.
        const RESERVED: [&str; 3] = ["bash", "apply-patch", "python"];
        let is_update = |plugin: &Plugin| plugin.approved_needs().is_some() && plugin.manifest.name == manifest.name;
        let plugins =
            self.plugins.iter().filter(|plugin| !is_update(plugin)).map(|plugin| (&plugin.manifest.name, Some(plugin)));
        let tools = self
            .tools
            .iter()
            .filter(|tool| !tool.plugin.as_deref().is_some_and(is_update))
            .map(|tool| (&tool.spec.name, tool.plugin.as_ref()));
        let owners = plugins
            .chain(tools)
            .map(|(name, owner)| (name.as_str(), owner.filter(|plugin| plugin.approved_needs().is_some())));
        let is_ours = |name: &str| {
            manifest
                .tools
                .iter()
                .map(|tool| &tool.name)
                .chain([&manifest.name])
                .any(|own| own.eq_ignore_ascii_case(name))
        };
        match owners.chain(RESERVED.map(|name| (name, None))).find(|(name, _)| is_ours(name)) {
            Some((name, Some(owner))) => {
                Err(format!("the name `{name}` is taken by the plugin {}; remove that one first", owner.manifest.name))
            }
            Some((name, None)) => Err(format!("the name `{name}` is creel's own; the plugin must use another")),
            None => Ok(()),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Plugin>> {
        self.plugins.iter()
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Plugin>> {
        self.all().find(|plugin| plugin.manifest.name.eq_ignore_ascii_case(name))
    }

    pub fn brain(&self, name: &str) -> Option<&Arc<Plugin>> {
        self.all().find(|plugin| plugin.is_agent() && plugin.manifest.name == name)
    }

    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter()
    }

    /// Forgives letter case, stray spaces, and the names that models learnt elsewhere.
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        let name = name.trim().trim_start_matches("functions.");
        let name = if name.eq_ignore_ascii_case("bash") { "exec" } else { name };
        self.tools().find(|tool| tool.spec.name.eq_ignore_ascii_case(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After changing a built-in's tools, run this with `UPDATE_MANIFESTS=1`.
    #[tokio::test(flavor = "multi_thread")]
    async fn each_embedded_manifest_is_what_its_guest_describes() {
        let home = tempfile::tempdir().unwrap();
        let host = Host::open(&crate::Options::default().home(home.path())).unwrap();
        for built_in in creel_builtins::ALL {
            let (_, described) =
                install::describe(&host, &Digest::of(built_in.wasm), built_in.wasm.into(), &install::Offer::default())
                    .await
                    .unwrap();
            if std::env::var_os("UPDATE_MANIFESTS").is_some() {
                let path = format!("{}/../../plugins/{}/manifest.json", env!("CARGO_MANIFEST_DIR"), described.name);
                std::fs::write(path, serde_json::to_string_pretty(&described).unwrap() + "\n").unwrap();
            } else {
                assert_eq!(serde_json::from_str::<Manifest>(built_in.manifest).unwrap(), described);
            }
        }
    }
}
