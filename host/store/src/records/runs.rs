//! Subagents' runs, and messages between sessions.

use creel_core::routing::AnnounceTo;
use creel_core::{Announce, ChangeSummary, Chat, Message, Millis, Status, Thinking};
use creel_grants::budget::Ceiling;
use creel_grants::spawning::ChildLimit;
use creel_grants::{Chain, Claim, Refusal};
use serde::{Deserialize, Serialize};

use super::{BudgetId, EntryId, ExchangeId, MailId, Note, RequestId, RunId, SessionId, SessionRef, TurnScope};

/// How a subagent was spawned. It holds for each of its runs.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChildSpec {
    pub chain: Chain,
    /// Its own budget and its ancestors', but not the request's. The store fills them in.
    pub budgets: Vec<BudgetId>,
    /// The model, then its fallbacks.
    pub models: Vec<String>,
    pub thinking: Option<Thinking>,
    pub skills: Option<Vec<String>>,
    /// Guest paths.
    pub attachments: Vec<String>,
    pub timeout: Option<Millis>,
    /// Whether it stays `idle` after an answer.
    pub stays: bool,
    pub archive_when_done: bool,
    pub announce: AnnounceTo,
    /// Set if an outside agent does its work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acp: Option<AcpSpec>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub span: Option<SpawnSpan>,
}

/// The span of the call that spawned a subagent, in the trace of `request`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SpawnSpan {
    pub request: RequestId,
    pub id: u64,
}

impl Note for ChildSpec {
    const NAME: &str = "spec";
}

/// What a subagent's own draft changes. Its announce takes this along.
impl Note for ChangeSummary {
    const NAME: &str = "draft";
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AcpSpec {
    pub agent: String,
    /// A host path.
    pub cwd: std::path::PathBuf,
    pub env: std::collections::BTreeMap<String, String>,
}

pub struct NewChild {
    pub session: SessionRef,
    /// What users call the id of its first run.
    pub run_id: String,
    pub label: Option<String>,
    pub task: String,
    pub spec: ChildSpec,
    /// For its whole subtree.
    pub ceiling: Option<Ceiling>,
    /// What the child's agent may spend on one request.
    pub agent_ceiling: Ceiling,
    /// Each with whether it binds other trees too.
    pub claims: Vec<(Claim, bool)>,
    /// The runs that must succeed before it starts.
    pub after: Vec<RunId>,
    /// The parent's reply that asked for it.
    pub asked_in: EntryId,
    /// Equal for two spawns that ask for the same work.
    pub work_hash: i64,
    pub limit: ChildLimit,
    /// A chat in which it is to have a thread, and the thread's first message.
    pub thread: Option<(Chat, String)>,
}

/// Why no child was made.
#[derive(Debug)]
pub enum NotSpawned {
    /// The run at this position of `after` has ended without success.
    PriorFailed(usize, Status),
    /// This live child is doing the same work.
    Duplicate(Box<Run>),
    /// The parent has as many children as it may.
    Refused(Box<Refusal>),
    /// The claim at this position overlaps one that the run holds.
    Claimed(usize, Box<Run>),
}

#[derive(Debug, Clone)]
pub struct Run {
    pub id: RunId,
    pub session: SessionId,
    pub task: String,
    pub ended: bool,
    pub started_at: Option<Millis>,
    /// The run's state so far, or its result.
    pub report: Announce,
    /// The parent, unless someone else started this run.
    pub(crate) waiter: Option<SessionId>,
}

impl Run {
    /// Its label, or else its id.
    pub fn name(&self) -> &str {
        self.report.label.as_deref().unwrap_or(&self.report.run_id)
    }
}

/// A `sessions_send`.
pub struct NewSend {
    pub target: SessionId,
    /// What the target's turn runs under.
    pub scope: TurnScope,
    pub text: String,
    /// How many turns may follow the target's first.
    pub max_replies: u32,
    /// It binds a send that starts a finished child again.
    pub limit: ChildLimit,
}

/// Why nothing was sent.
#[derive(Debug, PartialEq)]
pub enum NotSent {
    Archived,
    /// The target is the sender, or waits for it.
    Cycle,
    /// The sender has as many live children as it may.
    Refused(Box<Refusal>),
}

/// How the answer to a send will come.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pending {
    Reply(ExchangeId),
    /// A parent's message to a finished child starts a run, whose announce is the answer.
    Announce(RunId),
}

/// The answer to a send, as it lies in the sender's mailbox.
#[derive(Debug)]
pub struct Answer {
    pub mail: MailId,
    pub message: Message,
}
