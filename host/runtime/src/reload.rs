//! Takes up an edited config, or a change of plugins, without a restart.
//!
//! The files are looked at before each request, turn and tool call, so whatever is revoked is gone from the next one.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use creel_core::Home;
use creel_core::config::Config;
use parking_lot::Mutex;

use crate::{Error, Host, Runtime};

/// Differs whenever the config or an installed plugin does.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Fingerprint {
    config: Option<Stamp>,
    plugins: BTreeMap<String, Stamp>,
}

/// A file's inode, size and time of change.
type Stamp = (u64, u64, i64, i64);

fn stamp(path: &Path) -> Option<Stamp> {
    // A config that came through a pipe cannot be read twice.
    let about = path.metadata().ok().filter(|about| about.is_file())?;
    Some((about.ino(), about.len(), about.ctime(), about.ctime_nsec()))
}

fn plugin_stamp(home: &Home, name: &str) -> Option<Stamp> {
    let mut approval = home.plugins();
    approval.extend([name, "plugin.json"]);
    stamp(&approval)
}

impl Fingerprint {
    /// It is taken before the files are read, so that an edit in between counts as a change.
    pub fn take(home: &Home, config: &Path) -> Self {
        let mut plugins = BTreeMap::new();
        for folder in home.plugins().read_dir().into_iter().flatten().flatten() {
            let name = folder.file_name().to_string_lossy().into_owned();
            if let Some(stamp) = plugin_stamp(home, &name) {
                plugins.insert(name, stamp);
            }
        }
        Self { config: stamp(config), plugins }
    }
}

/// Holds the host that new work starts on. A runtime, and all work under way, share one.
pub(crate) struct Reloader(Mutex<State>);

struct State {
    host: Arc<Host>,
    /// The files that were last read, whether or not they could be used.
    tried: Fingerprint,
}

impl Host {
    pub(crate) fn reloader(self: &Arc<Self>) -> Arc<Reloader> {
        // The link is weak because a reloader owns a host.
        let mut shared = self.shared.reloader.lock();
        if let Some(reloader) = shared.upgrade() {
            return reloader;
        }
        let reloader = Arc::new(Reloader(Mutex::new(State { host: self.clone(), tried: self.read_from.clone() })));
        *shared = Arc::downgrade(&reloader);
        reloader
    }
}

impl Reloader {
    /// The host as of the last look at the files.
    pub fn host(&self) -> Arc<Host> {
        self.0.lock().host.clone()
    }

    /// The host for the files as they are now. An edit that cannot be used is logged once, and the old config stays.
    pub fn refresh(&self) -> Arc<Host> {
        let mut state = self.0.lock();
        let old = state.host.clone();
        let found = Fingerprint::take(&old.config.home, &old.config.file);
        if found == state.tried {
            return old;
        }
        let mut config = old.config.clone();
        if found.config != state.tried.config {
            match edited_config(&old) {
                Ok(edited) => config = Arc::new(edited),
                Err(error) => tracing::error!("the edited config is not used, and the old one goes on: {error}"),
            }
        }
        if !Arc::ptr_eq(&config, &old.config) || found.plugins != state.tried.plugins {
            match Host::load(old.shared.clone(), config, found.clone(), old.generation + 1) {
                Ok(new) => state.host = new,
                Err(error) => tracing::error!("the plugins cannot be read again, and the old config goes on: {error}"),
            }
        }
        state.tried = found;
        state.host.clone()
    }

    /// As [`Self::refresh`], but it looks only at what can change one call: the config, and these installed plugins.
    pub fn refresh_for<'a>(
        &self,
        Config { home, file, .. }: &Config,
        plugins: impl Iterator<Item = &'a str>,
    ) -> Arc<Host> {
        let config = stamp(file);
        let plugins: Vec<_> = plugins.map(|name| (name, plugin_stamp(home, name))).collect();
        let state = self.0.lock();
        let is_same = |(name, stamp): &(&str, Option<Stamp>)| state.tried.plugins.get(*name) == stamp.as_ref();
        if state.tried.config == config && plugins.iter().all(is_same) {
            return state.host.clone();
        }
        drop(state);
        self.refresh()
    }
}

fn edited_config(old: &Host) -> Result<Config, Error> {
    let file = &old.config.file;
    let config = Config::load(old.config.home.clone(), file)?;
    // An editor may empty or remove the file on its way to saving it, and no config at all admits every tool.
    if config.is_blank && !old.config.is_blank {
        return Err(Error::Config(format!("{} is empty or gone; for the defaults, write {{}}", file.display())));
    }
    // A token that cannot be read would lock every client out.
    if old.is_gateway() {
        config.gateway.auth.reveal().map_err(Error::Config)?;
    }
    Ok(config)
}

impl Runtime {
    /// Takes up any edit, and returns how many this process has taken up so far.
    #[doc(hidden)]
    pub fn reload(&self) -> u64 {
        self.0.refresh().generation
    }
}
