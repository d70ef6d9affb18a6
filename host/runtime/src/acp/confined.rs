//! An outside agent that runs as a native program does, under its session's grants. Its whole life is one audited call.

use std::collections::BTreeMap;

use creel_core::config::AcpAgent;
use creel_core::{ToolOutput, text};
use creel_programs::{Attached, AttachedProgram};
use creel_sandbox::Control;
use creel_sandbox::programs::{Command, StartError};
use creel_tools::{Gate, Recording};
use serde_json::json;

use super::pipes::Pipes;
use super::view::View;

pub(super) struct Confined<'a> {
    /// It comes first, so that a drop ends it before its record is written.
    program: AttachedProgram,
    recording: Recording<'a>,
    /// Why the host ended it, if it did.
    stopped: Option<String>,
}

impl<'a> Confined<'a> {
    /// The error is the cause, with what was refused.
    pub async fn start(
        gate: &'a Gate,
        agent: &AcpAgent,
        view: &View,
        env: BTreeMap<String, String>,
    ) -> Result<(Self, Pipes), String> {
        let command = Command {
            program: agent.command.clone(),
            args: agent.args.clone(),
            cwd: Some(view.cwd.to_string_lossy().into_owned()),
            env,
            ..Command::default()
        };
        let arguments = json!({ "acpAgentId": view.agent, "cwd": command.cwd });
        let mut recording = gate.record_outside_agent(&arguments.to_string()).map_err(|output| one_line(&output))?;
        let (launcher, footprint) = (gate.launcher_for_outside_agent(&view.agent), recording.footprint.clone());
        let started = tokio::task::spawn_blocking(move || launcher?.start_attached(command, footprint)).await;
        let failure = match started.unwrap_or_else(|error| Err(StartError::Failed(error.to_string()))) {
            Ok(Attached { stdin, stdout, stderr, program }) => match Pipes::of(stdin, stdout, stderr) {
                Ok(pipes) => return Ok((Self { program, recording, stopped: None }, pipes)),
                Err(error) => ToolOutput::error(error.to_string()),
            },
            Err(StartError::Refused(refusal)) => recording.refuse(*refusal),
            Err(error) => ToolOutput::error(error.to_string()),
        };
        Err(one_line(&recording.finish(failure)))
    }

    pub fn control(&self) -> Control {
        self.program.control()
    }

    pub async fn exited(&mut self) {
        self.stopped = self.program.wait().await.stopped;
    }

    /// Notes a refusal for each path outside the mounts that the agent says it has missed.
    pub fn explain_misses(&self, complaint: &str) {
        self.program.explain_misses(complaint);
    }

    /// Ends it, and writes its record. `failure` is why its turn failed, if it did, and is returned with what was
    /// refused. A record that cannot be written is a failure too.
    pub async fn end(self, failure: Option<String>) -> Option<String> {
        let Self { program, recording, stopped } = self;
        let met_limit = program.met_limit();
        let _ = tokio::task::spawn_blocking(move || drop(program)).await;
        let output = recording.finish(match (failure, stopped.or(met_limit)) {
            (Some(failure), Some(cause)) => ToolOutput::error(format!("{failure}; it was stopped: {cause}")),
            (Some(failure), None) => ToolOutput::error(failure),
            (None, Some(cause)) => ToolOutput::error(format!("the outside agent answered, but was stopped: {cause}")),
            (None, None) => ToolOutput::text("it finished"),
        });
        output.is_error.then(|| one_line(&output))
    }
}

fn one_line(output: &ToolOutput) -> String {
    text::one_line(&output.to_text().replace('\n', "; ")).into_owned()
}
