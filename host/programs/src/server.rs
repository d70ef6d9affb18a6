//! Local MCP servers: attached programs that serve one call after another, and are audited when they end.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use creel_sandbox::programs::{Command, StartError, Status};
use creel_sandbox::{Author, Footprint};

use crate::compartment::Compartment;
use crate::launcher::CompartmentLauncher;
use crate::program::{Kind, Program};

pub struct StartedServer {
    pub stdin: OwnedFd,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
    pub program: ServerProgram,
}

/// Dropping it stops the server and all that it started, without waiting.
pub struct ServerProgram {
    program: Arc<Program>,
    author: Arc<Author>,
    /// Weak, so that a server that has ended keeps no compartment open.
    compartment: Weak<Compartment>,
}

impl CompartmentLauncher {
    /// As [`Self::start_attached`]. The server's effects gather in a footprint of its own, and those that no call has
    /// taken when it ends go to the overseer.
    pub fn start_server(&self, command: Command) -> Result<StartedServer, StartError> {
        let (program, [stdin, stdout, stderr]) = self.start_on_pipes(command, Footprint::default(), Kind::Server)?;
        let compartment =
            self.compartments.get_or_replace(&self.terms).as_ref().map(Arc::downgrade).unwrap_or_default();
        let program = ServerProgram { program, author: self.terms.author.clone(), compartment };
        Ok(StartedServer { stdin, stdout, stderr, program })
    }
}

impl ServerProgram {
    pub fn footprint(&self) -> &Footprint {
        &self.program.account.footprint
    }

    /// From now on its changes are undone with `caller`'s.
    pub fn work_for(&self, caller: &Author) {
        self.author.share_undo_with(caller);
    }

    /// Makes it see what other tools have just changed, which it would otherwise notice only a moment later. It blocks.
    pub fn catch_up(&self) {
        if let Some(compartment) = self.compartment.upgrade() {
            compartment.catch_up();
        }
    }

    /// Why the host has stopped it, or is about to.
    pub fn stop_cause(&self) -> Option<String> {
        self.program.pending_stop().map(|stop| stop.cause).or_else(|| self.program.account.met_limit.get().cloned())
    }

    pub fn is_running(&self) -> bool {
        self.program.is_running() && self.stop_cause().is_none()
    }

    pub fn stop(&self, cause: &str) {
        self.program.stop(cause, true);
    }

    pub async fn wait(&self) -> Status {
        self.program.ended().await;
        self.program.status()
    }

    /// Records a refusal for each path outside the mounts that the server looked for and `output` names.
    pub fn explain_misses(&self, output: &str) {
        self.program.account.explain_misses(output);
    }
}

impl Drop for ServerProgram {
    fn drop(&mut self) {
        self.stop("the server was stopped, because no call needs it");
    }
}
