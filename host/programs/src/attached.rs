//! Attached programs, such as a confined outside agent. The caller reads and writes their pipes itself.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use creel_sandbox::programs::{Command, StartError, Status};
use creel_sandbox::{Control, Footprint};

use crate::account::Account;
use crate::compartment::{Pipes, StartRequest};
use crate::launcher::CompartmentLauncher;
use crate::program::{Kind, Program};

pub struct Attached {
    pub stdin: OwnedFd,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
    pub program: AttachedProgram,
}

/// Dropping it ends the program and all that it started, and blocks until they are gone.
pub struct AttachedProgram(Arc<Program>);

impl CompartmentLauncher {
    /// Starts a command that the operator wrote, so `grants.programs` is not checked. The program gets no deadline:
    /// the caller must time it. Blocks until bubblewrap runs.
    pub fn start_attached(&self, command: Command, footprint: Footprint) -> Result<Attached, StartError> {
        let (program, [stdin, stdout, stderr]) = self.start_on_pipes(command, footprint, Kind::Attached)?;
        Ok(Attached { stdin, stdout, stderr, program: AttachedProgram(program) })
    }

    /// Returns the program with its stdin, stdout and stderr.
    pub(crate) fn start_on_pipes(
        &self,
        command: Command,
        footprint: Footprint,
        kind: Kind,
    ) -> Result<(Arc<Program>, [OwnedFd; 3]), StartError> {
        let command = Command { stdin: true, ..command };
        let (found, folder) = self.find(&command)?;
        let account = Arc::new(Account::new(&self.terms, footprint.clone(), Control::for_background_programs()));
        let request = StartRequest { path: found.path, folder, command: &command, kind, account, deadline: None };
        let (program, pipes) = self.compartments.get_or_create(&self.terms)?.start(&self.terms, request)?;
        footprint.add(|effects| &mut effects.programs, || program.command_line.clone());
        let Pipes { stdin: Some(stdin), outputs: [Some(stdout), Some(stderr)] } = pipes else {
            let cause = "the program has no pipes";
            program.stop(cause, false);
            return Err(StartError::Failed(cause.into()));
        };
        Ok((program, [stdin, stdout, stderr]))
    }
}

impl AttachedProgram {
    pub async fn wait(&self) -> Status {
        self.0.ended().await;
        self.0.status()
    }

    /// Why the program is about to be stopped, if it has met a write limit.
    pub fn met_limit(&self) -> Option<String> {
        self.0.account.met_limit.get().cloned()
    }

    /// Counts what is written for the program against its own limits.
    pub fn control(&self) -> Control {
        self.0.account.control.for_programs()
    }

    /// Records a refusal for each path outside the mounts that the program looked for and `output` names.
    pub fn explain_misses(&self, output: &str) {
        self.0.account.explain_misses(output);
    }
}

impl Drop for AttachedProgram {
    fn drop(&mut self) {
        self.0.stop("the program was stopped with its turn", true);
        self.0.wait_until_gone();
    }
}
