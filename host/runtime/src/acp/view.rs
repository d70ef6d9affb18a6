//! How an outside agent spells paths: as the host does, or as a guest does if it is confined.

use std::path::{Path, PathBuf};

use creel_core::config::AcpAgent;
use creel_core::path::GuestPath;
use creel_grants::{FileOp, Mounts, Permit, Refusal};
use creel_sandbox::fs::trail;
use creel_store::AcpSpec;

/// It is fixed when the process starts, whatever the config says later.
pub(super) struct View {
    /// The agent's name in the config.
    pub agent: String,
    pub is_confined: bool,
    /// As the agent spells it.
    pub cwd: PathBuf,
}

impl View {
    pub fn new(agent: &AcpAgent, spec: &AcpSpec, mounts: &Mounts) -> Self {
        let cwd = if agent.confined { mounts.guest_path(&spec.cwd) } else { spec.cwd.clone() };
        Self { agent: spec.agent.clone(), is_confined: agent.confined, cwd }
    }

    /// The host path of the name that `path` stands for, before any link is followed.
    pub fn host_path(&self, mounts: &Mounts, path: &Path) -> Option<PathBuf> {
        let path = self.cwd.join(path);
        if self.is_confined { mounts.locate(&GuestPath::new(path)).map(|(_, host)| host) } else { Some(path) }
    }

    /// The guest path of the file that the agent means by `path`.
    pub fn guest_path(&self, permit: &Permit, op: FileOp, path: &Path) -> Result<GuestPath, Refusal> {
        let path = self.cwd.join(path);
        if self.is_confined {
            return Ok(GuestPath::new(path));
        }
        // The agent means the host's `/tmp`, not a guest's, so the path is never read as a guest's.
        let real = trail(&path).real;
        let guest = GuestPath::new(permit.mounts().guest_path(&real));
        if permit.mounts().locate(&guest).is_some_and(|(_, host)| host == real) {
            return Ok(guest);
        }
        Err(permit.outside(op, &GuestPath::new(&real), &real))
    }
}
