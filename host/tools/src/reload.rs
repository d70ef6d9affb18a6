//! Takes up an edited config, or a change of plugins, without a restart.
//!
//! The files are looked at before each request, turn and tool call, so whatever is revoked is gone from the next one.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::Home;
use creel_core::config::{Cluster, Config, ConfigError};
use parking_lot::Mutex;

use crate::registry::HostTools;
use crate::{Registry, SetupError, approval};

/// Where the config comes from.
pub struct ConfigSource {
    pub home: Home,
    pub file: PathBuf,
    /// The config's text, if a program gave it in place of the file. It then never changes.
    pub text: Option<String>,
    /// The models that a program has added, which the config may name too.
    pub own_models: Vec<String>,
    /// Whether an edit is refused if the gateway's token cannot be read, since that would lock every client out.
    pub needs_gateway_token: bool,
}

/// Why an edited config is not used.
#[derive(Debug, thiserror::Error)]
enum BadEdit {
    #[error(transparent)]
    Invalid(#[from] ConfigError),
    #[error("{} is empty or gone; for the defaults, write {{}}", .0.display())]
    Blank(PathBuf),
    #[error("{0}")]
    Token(String),
}

impl ConfigSource {
    fn load(&self) -> Result<Config, ConfigError> {
        Config::load_with(self.home.clone(), &self.file, self.text.as_deref(), &self.own_models)
    }

    fn load_edited(&self, old: &Config) -> Result<Config, BadEdit> {
        let mut config = self.load()?;
        // An editor may empty or remove the file on its way to saving it, and no config at all admits every tool.
        if config.is_blank && !old.is_blank {
            return Err(BadEdit::Blank(self.file.clone()));
        }
        let store = |config: &Config| config.cluster.as_ref().map(|cluster| (cluster.url.clone(), cluster.lease));
        if store(&config) != store(old) {
            tracing::warn!("the config's `store` has changed, which takes effect at the next start");
            config.cluster = match (config.cluster, old.cluster.clone()) {
                (Some(new), Some(old)) => Some(Cluster { url: old.url, lease: old.lease, ..new }),
                (_, old) => old,
            };
        }
        if self.needs_gateway_token {
            config.gateway.auth.reveal().map_err(BadEdit::Token)?;
        }
        Ok(config)
    }

    fn config_stamp(&self) -> Option<Stamp> {
        if self.text.is_some() { None } else { Stamp::of(&self.file) }
    }

    fn plugin_stamp(&self, name: &str) -> Option<Stamp> {
        let mut file = self.home.plugins();
        file.extend([name, approval::FILE_NAME]);
        Stamp::of(&file)
    }

    /// They are taken before the files are read, so that an edit in between counts as a change.
    fn stamps(&self) -> Stamps {
        let mut plugins = BTreeMap::new();
        for folder in self.home.plugins().read_dir().into_iter().flatten().flatten() {
            let name = folder.file_name().to_string_lossy().into_owned();
            if let Some(stamp) = self.plugin_stamp(&name) {
                plugins.insert(name, stamp);
            }
        }
        Stamps { config: self.config_stamp(), plugins }
    }
}

/// Differs whenever a file does.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    length: u64,
    /// Seconds and nanoseconds.
    changed_at: (i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        // A config that came through a pipe cannot be read twice.
        let about = path.metadata().ok().filter(|about| about.is_file())?;
        Some(Self { inode: about.ino(), length: about.len(), changed_at: (about.ctime(), about.ctime_nsec()) })
    }
}

#[derive(PartialEq)]
struct Stamps {
    config: Option<Stamp>,
    plugins: BTreeMap<String, Stamp>,
}

pub(crate) struct Reloader {
    source: ConfigSource,
    host_tools: Box<HostTools>,
    state: Mutex<State>,
}

struct State {
    registry: Arc<Registry>,
    /// Of the files that were last read, whether or not they could be used.
    tried: Stamps,
    /// How many edits have been taken up.
    edits: u64,
}

impl Reloader {
    pub fn open(source: ConfigSource, host_tools: Box<HostTools>) -> Result<Self, SetupError> {
        let tried = source.stamps();
        let registry = Arc::new(Registry::load(Arc::new(source.load()?), &*host_tools, None)?);
        Ok(Self { source, host_tools, state: Mutex::new(State { registry, tried, edits: 0 }) })
    }

    pub fn current(&self) -> Arc<Registry> {
        self.state.lock().registry.clone()
    }

    pub fn edits(&self) -> u64 {
        self.state.lock().edits
    }

    pub fn refresh(&self) -> Arc<Registry> {
        let mut state = self.state.lock();
        let found = self.source.stamps();
        if found == state.tried {
            return state.registry.clone();
        }
        let old = state.registry.setup.config.clone();
        let mut edited = None;
        if found.config != state.tried.config {
            match self.source.load_edited(&old) {
                Ok(config) => edited = Some(Arc::new(config)),
                Err(error) => tracing::error!("the edited config is not used, and the old one goes on: {error}"),
            }
        }
        if edited.is_some() || found.plugins != state.tried.plugins {
            match Registry::load(edited.unwrap_or(old), &*self.host_tools, Some(&state.registry.setup)) {
                Ok(registry) => {
                    state.registry.setup.mask.set_successor(registry.setup.mask.clone());
                    state.registry = Arc::new(registry);
                    state.edits += 1;
                }
                Err(error) => tracing::error!("the plugins cannot be read again, and the old config goes on: {error}"),
            }
        }
        state.tried = found;
        state.registry.clone()
    }

    /// As [`Self::refresh`], but it looks only at what can change one call: the config, and these installed plugins.
    pub fn refresh_for<'a>(&self, plugins: impl Iterator<Item = &'a str>) -> Arc<Registry> {
        let config = self.source.config_stamp();
        let plugins: Vec<_> = plugins.map(|name| (name, self.source.plugin_stamp(name))).collect();
        let state = self.state.lock();
        let has_same_plugins = plugins.iter().all(|(name, stamp)| state.tried.plugins.get(*name) == stamp.as_ref());
        if state.tried.config == config && has_same_plugins {
            return state.registry.clone();
        }
        drop(state);
        self.refresh()
    }
}
