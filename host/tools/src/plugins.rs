//! The plugins that exist: those in the binary, and those that the operator has installed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use creel_builtins::BuiltIn;
use creel_core::{Home, Manifest};
use creel_sandbox::Digest;

use crate::approval::BUILT_IN_SOURCE;
use crate::lazy_sandbox::LazySandbox;
use crate::plugin::Code;
use crate::servers::packages_folder;
use crate::{Approval, Kind, Plugin};

/// OpenClaw's aliases, and the built-in that is installed on demand.
const RESERVED: [&str; 3] = ["bash", "apply-patch", "python"];

#[derive(Debug, thiserror::Error)]
pub enum NameTaken {
    #[error("the name `{0}` is creel's own; the plugin must use another")]
    ByHost(String),
    #[error("the name `{name}` is taken by the plugin {plugin}; remove that one first")]
    ByPlugin { name: String, plugin: String },
}

/// The binary was built wrongly.
#[derive(Debug, thiserror::Error)]
#[error("a built-in plugin is damaged: {0}")]
pub struct DamagedBuiltIn(String);

pub struct Plugins {
    usable: Vec<Arc<Plugin>>,
    /// The installed plugins that cannot be used, by name, each with the cause.
    pub damaged: BTreeMap<String, String>,
    /// The names of the tools that run in the host.
    host_tools: Vec<String>,
}

impl Plugins {
    /// An installed plugin that cannot be used is logged and left out.
    pub(crate) fn load(
        home: &Home,
        sandbox: &Arc<LazySandbox>,
        host_tools: Vec<String>,
    ) -> Result<Self, DamagedBuiltIn> {
        let mut plugins = Self { usable: Vec::new(), damaged: BTreeMap::new(), host_tools };
        for built_in in creel_builtins::ALL {
            plugins.usable.push(Plugin::new(approval_of(built_in)?, Code::Embedded(built_in.wasm), sandbox.clone()));
        }
        for folder in installed_folders(home) {
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let fault = match Approval::read(&folder, &name) {
                Ok(approval) => match plugins.check_names(&approval) {
                    Ok(()) => {
                        plugins.usable.push(Plugin::new(approval, Code::Installed(folder), sandbox.clone()));
                        continue;
                    }
                    Err(taken) => taken.to_string(),
                },
                Err(error) => error.to_string(),
            };
            tracing::warn!(
                "the plugin {name} is left out: {fault}. Install it again, or run: creel plugin remove {name}"
            );
            plugins.damaged.insert(name, fault);
        }
        Ok(plugins)
    }

    /// Whether the names of a plugin and its tools are free, apart from those of the version that it replaces.
    pub(crate) fn check_names(&self, approval: &Approval) -> Result<(), NameTaken> {
        if approval.is_built_in() {
            return Ok(());
        }
        let is_wanted = |name: &&str| approval.names().any(|wanted| wanted.eq_ignore_ascii_case(name));
        for plugin in &self.usable {
            let Some(name) = plugin.approval.names().find(is_wanted) else { continue };
            if !plugin.is_third_party() {
                return Err(NameTaken::ByHost(name.into()));
            }
            if plugin.name() != approval.manifest.name {
                return Err(NameTaken::ByPlugin { name: name.into(), plugin: plugin.name().into() });
            }
        }
        match self.host_tools.iter().map(String::as_str).chain(RESERVED).find(is_wanted) {
            Some(name) => Err(NameTaken::ByHost(name.into())),
            None => Ok(()),
        }
    }

    /// Whether `name` is that of a built-in plugin or one of its tools, or is kept for one.
    pub(crate) fn is_built_in_name(&self, name: &str) -> bool {
        let built_in = self.all().filter(|plugin| !plugin.is_third_party());
        built_in.flat_map(|plugin| plugin.approval.names()).chain(RESERVED).any(|own| own.eq_ignore_ascii_case(name))
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Plugin>> {
        self.usable.iter()
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Plugin>> {
        self.all().find(|plugin| plugin.name().eq_ignore_ascii_case(name))
    }

    pub fn brain(&self, name: &str) -> Option<&Arc<Plugin>> {
        self.all().find(|plugin| plugin.is_brain() && plugin.name() == name)
    }
}

fn approval_of(built_in: &BuiltIn) -> Result<Approval, DamagedBuiltIn> {
    let manifest: Manifest =
        serde_json::from_str(built_in.manifest).map_err(|error| DamagedBuiltIn(error.to_string()))?;
    let digest = Digest::try_from(built_in.digest.to_string()).map_err(|error| DamagedBuiltIn(error.to_string()))?;
    let kind = if manifest.tools.is_empty() { Kind::Agent } else { Kind::Tool };
    Ok(Approval::new(digest, BUILT_IN_SOURCE.into(), kind, manifest))
}

fn installed_folders(home: &Home) -> Vec<PathBuf> {
    let Ok(entries) = home.plugins().read_dir() else { return Vec::new() };
    let mut folders: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    folders.retain(|path| path.is_dir() && *path != packages_folder(home));
    folders.sort();
    folders
}
