//! What came of a request.

use std::time::Duration;

use creel_core::{Announce, SessionKey, Status, Usage};
use creel_store::{RequestId, Run};

/// A request that has been stored.
#[derive(Debug, Clone)]
pub struct Ticket {
    pub(crate) request: RequestId,
    session_key: String,
}

impl Ticket {
    #[doc(hidden)]
    pub fn new(request: RequestId, key: &SessionKey) -> Self {
        Self { request, session_key: key.to_string() }
    }

    /// Unique within the home.
    pub fn id(&self) -> i64 {
        self.request.0
    }

    /// The session that the request went to.
    pub fn session_key(&self) -> &str {
        &self.session_key
    }
}

/// What came of a request.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Response {
    /// The session that the request went to.
    pub session_key: String,
    /// `Completed`, `Failed`, `Timeout` or `Cancelled`.
    pub status: Status,
    /// The session's last reply.
    pub reply: String,
    /// Why the status is not `Completed`.
    pub error: Option<String>,
    /// Every subagent run that the request caused, at any depth.
    pub subagent_results: Vec<SubagentResult>,
    /// What the whole tree used.
    pub usage: Usage,
}

/// One run of a subagent.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SubagentResult {
    /// The subagent's session.
    pub session_key: String,
    /// The label that it was spawned with.
    pub label: Option<String>,
    /// What it was asked to do.
    pub task: String,
    /// How the run stands.
    pub status: Status,
    /// Its last reply, which is partial unless it completed.
    pub result: String,
    /// Why it did not complete.
    pub error: Option<String>,
    /// From its first turn to its end.
    pub runtime: Duration,
    /// What it used itself, without its descendants.
    pub usage: Usage,
    /// Whether the result is for the user, not the parent: `announce: "channel"`.
    pub for_user: bool,
}

impl SubagentResult {
    #[doc(hidden)]
    pub fn new(run: Run, for_user: bool) -> Self {
        let Announce { session_key, label, status, reply, error, runtime_ms, usage, .. } = run.report;
        Self {
            session_key: session_key.to_string(),
            label,
            task: run.task,
            status,
            result: reply,
            error,
            runtime: Duration::from_millis(runtime_ms.try_into().unwrap_or(0)),
            usage,
            for_user,
        }
    }
}
