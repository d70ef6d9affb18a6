//! What the gates of one process share.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::registry::HostTools;
use crate::reload::Reloader;
use crate::{AuditLog, CallCounts, ConfigSource, Registry, Setup, SetupError, Supervisor};

pub struct Toolbox {
    pub audit: Arc<AuditLog>,
    pub programs: Arc<Supervisor>,
    pub(crate) counts: Mutex<CallCounts>,
    pub(crate) reloader: Arc<Reloader>,
}

impl Toolbox {
    /// Reads the config and the plugins' approvals, and compiles nothing.
    pub fn open(source: ConfigSource, host_tools: Box<HostTools>) -> Result<Self, SetupError> {
        let home = source.home.clone();
        let reloader = Arc::new(Reloader::open(source, host_tools)?);
        let machine = reloader.current().setup.config.cluster.is_some().then(creel_core::host_name);
        let audit = Arc::new(AuditLog::of_machine(&home, machine.as_deref()));
        let shared = reloader.clone();
        let latest_setup = move |plugins: &mut dyn Iterator<Item = &str>| shared.refresh_for(plugins).setup.clone();
        let programs = Arc::new(Supervisor::new(home, audit.clone(), Arc::new(latest_setup)));
        Ok(Self { audit, programs, counts: Mutex::default(), reloader })
    }

    /// The registry as of the last look at the files.
    pub fn current(&self) -> Arc<Registry> {
        self.reloader.current()
    }

    /// The setup as of the last look at the files.
    pub fn setup(&self) -> Arc<Setup> {
        self.current().setup.clone()
    }

    /// The registry for the files as they are now. An edit that cannot be used is logged once, and the old config stays.
    pub fn refresh(&self) -> Arc<Registry> {
        self.reloader.refresh()
    }

    /// How many edits have been taken up so far.
    pub fn edits(&self) -> u64 {
        self.reloader.edits()
    }

    pub fn counts(&self) -> CallCounts {
        *self.counts.lock()
    }
}
