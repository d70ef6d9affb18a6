//! What the gates of one process share.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::registry::HostTools;
use crate::reload::Reloader;
use crate::{AuditLog, CallCounts, ConfigSource, Registry, Setup, SetupError};

pub struct Toolbox {
    pub audit: AuditLog,
    pub(crate) counts: Mutex<CallCounts>,
    pub(crate) reloader: Reloader,
}

impl Toolbox {
    /// Reads the config and the plugins' approvals, and compiles nothing.
    pub fn open(source: ConfigSource, host_tools: Box<HostTools>) -> Result<Self, SetupError> {
        let audit = AuditLog::new(&source.home);
        Ok(Self { audit, counts: Mutex::default(), reloader: Reloader::open(source, host_tools)? })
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
