//! What a session tool is given, and how it tells its turn what it did.

use std::sync::Arc;
use std::time::Duration;

use creel_core::config::{Agent, Config};
use creel_core::{Clock, Ids, ToolCall, ToolOutput};
use creel_grants::Refusal;
use creel_sandbox::Footprint;
use creel_store::{CallResult, EntryId, Session, SpawnSpan, Store, Turn};
use creel_tools::{Access, ApprovalWaiter, CallContext, EndedCall, Gate};
use parking_lot::Mutex;
use serde_json::Value;

use crate::approvals::Waiter;
use crate::jobs::Jobs;
use crate::lanes::Slot;
use crate::models::{ChoiceError, Models};
use crate::names;
use crate::scratch::ScratchCleaner;
use crate::signals::Signals;

/// The parts of the runtime that session tools use.
pub(crate) struct Services {
    pub store: Store,
    pub models: Arc<Models>,
    pub jobs: Arc<Jobs>,
    pub scratch: Arc<ScratchCleaner>,
    pub signals: Arc<Signals>,
    pub clock: Arc<dyn Clock>,
    pub ids: Arc<dyn Ids>,
}

/// What a turn does once a reply's calls have their results. If its calls disagree, the greatest wins:
/// `EndTurn`, then `TakeAnnounces`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum AfterCalls {
    #[default]
    GoOn,
    /// The brain waited for children, so their results join this turn.
    TakeAnnounces,
    EndTurn,
}

/// What a call tells its turn, beside its result.
#[derive(Default)]
pub(crate) struct Report {
    pub after: AfterCalls,
    /// Whether the result is in the transcript already.
    pub is_stored: bool,
    /// Whether the session may have a grant more.
    pub has_asked_for_access: bool,
    /// Why the turn cannot go on.
    pub(super) store_error: Option<creel_store::Error>,
}

/// One call of a session tool. The gate hands it to the tool as the caller's state.
pub(crate) struct SessionCall {
    pub services: Arc<Services>,
    pub session: Session,
    pub turn: Turn,
    /// The caller's model and its fallbacks.
    pub models: Vec<String>,
    /// The reply that holds the call.
    pub reply: EntryId,
    pub call: ToolCall,
    /// `None` for a direct call, which is in no lane.
    pub slot: Option<Arc<Slot>>,
    /// `None` for a direct call.
    pub waiter: Option<Arc<Waiter>>,
    /// `None` unless the call is traced.
    pub span: Option<SpawnSpan>,
    pub report: Mutex<Report>,
}

impl SessionCall {
    pub async fn run<'g>(
        self,
        gate: &'g Gate,
        approver: Option<&dyn ApprovalWaiter>,
    ) -> creel_store::Result<(EndedCall<'g>, Report)> {
        let context = CallContext { state: Some(&self), approver, is_sandboxed_only: false };
        let ended = gate.run(&self.call.name, &self.call.arguments, context).await;
        let mut report = self.report.into_inner();
        match report.store_error.take() {
            Some(error) => Err(error),
            None => Ok((ended, report)),
        }
    }
}

/// Why a session tool did nothing. The first two become its result, so that the caller can adapt.
#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error(transparent)]
    Refused(Box<Refusal>),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Store(creel_store::Error),
}

pub(super) type Result<T = ToolOutput> = std::result::Result<T, ToolError>;

pub(super) fn failed(cause: impl ToString) -> ToolError {
    ToolError::Failed(cause.to_string())
}

impl From<creel_store::Error> for ToolError {
    fn from(error: creel_store::Error) -> Self {
        use creel_store::Error::{Conflict, Damaged, Missing};
        match error {
            // The row may well be another session's.
            Damaged(_) | Missing | Conflict => failed(error),
            error => Self::Store(error),
        }
    }
}

impl From<Refusal> for ToolError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

impl From<crate::Error> for ToolError {
    fn from(error: crate::Error) -> Self {
        failed(error)
    }
}

impl From<ChoiceError> for ToolError {
    fn from(error: ChoiceError) -> Self {
        failed(error)
    }
}

/// A call that the gate has admitted.
#[derive(Clone, Copy)]
pub(super) struct ToolContext<'a> {
    pub store: &'a Store,
    pub services: &'a Services,
    pub session: &'a Session,
    pub turn: &'a Turn,
    pub call: &'a SessionCall,
    /// The caller's authority under the config as it is now.
    pub access: &'a Access,
    pub config: &'a Config,
    pub footprint: &'a Footprint,
    /// As JSON, before they were given their type.
    pub arguments: &'a Value,
}

impl<'a> ToolContext<'a> {
    pub fn new(call: &'a SessionCall, access: &'a Access, footprint: &'a Footprint, arguments: &'a Value) -> Self {
        let SessionCall { services, session, turn, .. } = call;
        Self {
            store: &services.store,
            services,
            session,
            turn,
            call,
            access,
            config: &access.setup.config,
            footprint,
            arguments,
        }
    }

    pub fn agent(&self, id: &str) -> Result<&'a Agent> {
        Ok(names::agent(self.config, Some(id))?)
    }

    pub fn own_agent(&self) -> Result<&'a Agent> {
        self.agent(self.access.chain.agent.as_str())
    }

    /// The call's result, for an operation of the store to commit with its effect.
    pub fn result(&self, value: &Value) -> CallResult {
        CallResult::new(self.turn, &self.call.call, self.masked(value.clone()))
    }

    /// What a tool returns once the store has committed [`Self::result`].
    pub fn committed(&self, value: Value) -> Result {
        self.call.report.lock().is_stored = true;
        Ok(self.masked(value))
    }

    pub fn set_after_calls(&self, after: AfterCalls) {
        self.call.report.lock().after = after;
    }

    /// Waits until `is_done` or for `seconds`, holding no place in a lane, and then unpauses the turn.
    pub async fn wait<F>(&self, seconds: u32, is_done: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = creel_store::Result<bool>>,
    {
        let until_done = async {
            let mut watcher = self.services.signals.watch();
            while !is_done().await? {
                watcher.changed().await?;
            }
            Ok::<_, crate::Error>(())
        };
        if let Some(slot) = &self.call.slot {
            slot.release();
        }
        let waited = tokio::time::timeout(Duration::from_secs(seconds.into()), until_done).await;
        if let Some(slot) = &self.call.slot {
            slot.take().await;
        }
        self.store.unpause(self.turn).await?;
        Ok(waited.unwrap_or(Ok(()))?)
    }

    /// A result that is committed with its effect is stored before the gate has seen it.
    fn masked(&self, value: Value) -> ToolOutput {
        let mut output = ToolOutput::json(value);
        self.access.setup.mask.output(&mut output);
        output
    }
}
