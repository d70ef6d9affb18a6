//! An outside agent's process, confined or not.

use std::time::Duration;

use creel_core::config::AcpAgent;
use creel_core::text;
use creel_sandbox::Control;
use creel_store::AcpSpec;
use creel_tools::Gate;

use super::confined::Confined;
use super::pipes::{LastWords, Pipes};
use super::unconfined::Unconfined;
use super::view::View;

/// How long an agent has to save its state once its input is closed.
const GRACE: Duration = Duration::from_secs(1);

/// Dropping it ends the agent, and all that it started.
pub(super) enum Process<'a> {
    Confined(Box<Confined<'a>>),
    Unconfined(Box<Unconfined>),
}

#[derive(Debug, thiserror::Error)]
#[error("cannot start {command:?}: {cause}; check acp.agents.{agent} in the config")]
pub(super) struct StartError {
    command: String,
    agent: String,
    cause: String,
}

impl<'a> Process<'a> {
    pub async fn start(
        gate: &'a Gate,
        agent: &AcpAgent,
        spec: &AcpSpec,
        view: &View,
    ) -> Result<(Self, Pipes), StartError> {
        let failed = |cause| StartError { command: agent.command.clone(), agent: spec.agent.clone(), cause };
        let mut env = spec.env.clone();
        for (name, value) in &agent.env {
            env.entry(name.clone()).or_insert(value.reveal().map_err(failed)?);
        }
        if view.is_confined {
            let (process, pipes) = Confined::start(gate, agent, view, env).await.map_err(failed)?;
            return Ok((Self::Confined(Box::new(process)), pipes));
        }
        let (process, pipes) = Unconfined::start(agent, &view.cwd, env).map_err(|error| failed(error.to_string()))?;
        Ok((Self::Unconfined(Box::new(process)), pipes))
    }

    /// What a confined agent's turn has used of its limits. An unconfined one has none.
    pub fn control(&self) -> Option<Control> {
        if let Self::Confined(process) = self { Some(process.control()) } else { None }
    }

    /// Some time after the agent has exited. A process that it started may keep its output open for ever.
    pub async fn gone(&mut self) {
        self.exited().await;
        tokio::time::sleep(GRACE).await;
    }

    /// Ends all that it started. `failure` is why its turn failed, if it did, and is returned with all else that is
    /// known of the cause.
    pub async fn end(mut self, mut stderr: LastWords, failure: Option<String>) -> Option<String> {
        let _ = tokio::time::timeout(GRACE, self.exited()).await;
        let mut failure = match self {
            Self::Confined(process) => {
                if let Some(failure) = &failure {
                    let last_words = stderr.read(GRACE).await;
                    process.explain_misses(&format!("{failure}\n{last_words}"));
                }
                process.end(failure).await
            }
            Self::Unconfined(process) => {
                process.end().await;
                failure
            }
        }?;
        let last_words = stderr.read(GRACE).await;
        if !last_words.is_empty() {
            failure += &format!("; its stderr ends: {}", text::one_line(&last_words));
        }
        Some(failure)
    }

    async fn exited(&mut self) {
        match self {
            Self::Confined(process) => process.exited().await,
            Self::Unconfined(process) => process.exited().await,
        }
    }
}
