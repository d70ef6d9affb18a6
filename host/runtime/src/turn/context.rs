//! What a brain is given of its turn, and how a turn ends.

use std::sync::Arc;

use creel_core::config::Config;
use creel_core::{ChangeSummary, Clock, Ids, Mask, Millis, Outcome, Reply, SessionKey, ToolCall, ToolOutput};
use creel_grants::Refusal;
use creel_grants::budget::Charge;
use creel_sandbox::changes::{Review, draft_changes};
use creel_store::{ChildSpec, NoteValue, Session, Store, Turn, TurnEnd, TurnScope};
use creel_tools::{Gate, Setup};
use parking_lot::Mutex;

use crate::Event;
use crate::approvals::Waiter;
use crate::blocking::on_a_thread;
use crate::models::{ChoiceError, Models};
use crate::progress::Progress;
use crate::subscribers::Subscribers;
use crate::traces::TurnTrace;

/// The reply of a job that has nothing to tell.
const HEARTBEAT_OK: &str = "HEARTBEAT_OK";
/// How much may stand beside [`HEARTBEAT_OK`] in a reply that still tells nothing.
const MAX_ACK_CHARS: usize = 300;

/// A turn under way.
#[derive(Clone, Copy)]
pub(crate) struct TurnContext<'a> {
    pub session: &'a Session,
    /// How the session was spawned, if it is a subagent.
    pub spec: Option<&'a ChildSpec>,
    pub turn: &'a Turn,
    pub gate: &'a Gate,
    pub waiter: &'a Arc<Waiter>,
    pub progress: &'a Mutex<Progress>,
    pub store: &'a Store,
    pub models: &'a Models,
    pub subscribers: &'a Subscribers,
    pub clock: &'a dyn Clock,
    pub ids: &'a dyn Ids,
    /// `None` unless the turn is traced.
    pub trace: Option<&'a TurnTrace>,
}

impl<'a> TurnContext<'a> {
    /// The setup that the turn began with. Only its tool calls follow a later edit.
    pub fn setup(&self) -> &'a Setup {
        &self.gate.access.setup
    }

    pub fn config(&self) -> &'a Config {
        &self.setup().config
    }

    pub fn mask(&self) -> &'a Mask {
        &self.setup().mask
    }

    /// `event` is given the session's key.
    pub fn emit(&self, event: impl FnOnce(String) -> Event) {
        self.subscribers.emit_in(self.turn.scope.request, self.session.id, || event(self.session.key.to_string()));
    }

    pub fn emit_text(&self, text: String) {
        if !text.is_empty() {
            self.emit(|session_key| Event::Text { session_key, text });
        }
    }

    pub fn emit_result(&self, call: &ToolCall, output: &ToolOutput) {
        self.emit(|session_key| Event::ToolResult {
            session_key,
            tool: call.name.clone(),
            arguments: call.arguments.clone(),
            text: output.to_text().into_owned(),
            is_error: output.is_error,
            was_refused: output.was_refused,
        });
    }

    /// Counts a model call or a step against the budgets, before it starts.
    pub async fn charge(&self, charge: Charge) -> Result<(), Halt> {
        self.store.charge(self.turn, charge).await?.map_err(Halt::failed)
    }

    /// Lists the changes of a subagent's own draft for its announce. It is kept up, since a stop or a timeout ends a
    /// run with no further word from its turn.
    pub async fn note_draft(&self) -> Result<(), Halt> {
        let own_draft = || self.config().home.draft(&self.session.uuid);
        let Some(spec) = self.spec.filter(|spec| spec.chain.drafts.last().is_some_and(|last| *last == own_draft()))
        else {
            return Ok(());
        };
        let (drafts, authority) = (spec.chain.drafts.clone(), self.gate.access.authority.clone());
        let summarize = move || {
            let mut review = Review::of(draft_changes(&drafts)?, authority.workspace());
            review.keep_readable(&authority.host_permit());
            std::io::Result::Ok(review.list().collect::<ChangeSummary>())
        };
        let summary = on_a_thread(summarize).await.map_err(Halt::failed)?;
        let mut summary = summary.map_err(|error| Halt::Failed(format!("its draft cannot be read: {error}")))?;
        // Another agent may not be able to read them. `subagents diff` shows it those that it can.
        if self.session.parent.as_ref().is_some_and(|(_, parent)| parent.agent() != self.session.key.agent()) {
            summary.more += std::mem::take(&mut summary.files).len();
        }
        for file in &mut summary.files {
            self.mask().string(&mut file.path);
        }
        if self.store.note(self.session.id).await?.as_ref() != Some(&summary) {
            self.store.save_notes(self.turn, vec![NoteValue::of(&summary)?]).await?;
        }
        Ok(())
    }

    pub fn ending(&self, outcome: Outcome) -> TurnEnd {
        ending(&self.session.key, &self.turn.scope, outcome)
    }
}

/// Why a turn cannot go on.
pub(crate) enum Halt {
    /// The turn ends as failed.
    Failed(String),
    /// The turn ends as failed, with the `text` of a reply that did not finish. `kept` goes into the transcript.
    Unfinished { cause: String, text: String, kept: Option<Box<Reply>> },
    /// Nothing more can be recorded, so the turn stays open, as after a crash.
    Store(creel_store::Error),
}

impl Halt {
    pub fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }
}

impl From<creel_store::Error> for Halt {
    fn from(error: creel_store::Error) -> Self {
        Self::Store(error)
    }
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        Self::failed(refusal)
    }
}

impl From<ChoiceError> for Halt {
    fn from(error: ChoiceError) -> Self {
        Self::failed(error)
    }
}

/// `outcome`, with what the request's chat is told of it.
pub(super) fn ending(session: &SessionKey, scope: &TurnScope, outcome: Outcome) -> TurnEnd {
    if scope.chat.is_none() {
        return TurnEnd { outcome, chat_text: None };
    }
    let answer = outcome.answer().filter(|answer| !(session.is_a_job() && is_heartbeat_ack(answer)));
    let failure = outcome.error.as_ref().map(|error| scope.failure_notice(error));
    // A reply that was cut off has both.
    let texts: Vec<&str> = answer.into_iter().chain(failure.as_deref()).collect();
    let chat_text = (!texts.is_empty()).then(|| texts.join("\n\n"));
    TurnEnd { outcome, chat_text }
}

fn is_heartbeat_ack(reply: &str) -> bool {
    let bare = reply.trim_matches(|c: char| c.is_whitespace() || "*_`.!".contains(c));
    let rest = bare.strip_prefix(HEARTBEAT_OK).or(bare.strip_suffix(HEARTBEAT_OK));
    rest.is_some_and(|rest| rest.chars().count() <= MAX_ACK_CHARS)
}

/// How long one turn of a session that is not a subagent may take.
pub(crate) fn root_timeout(config: &Config) -> Millis {
    Millis::from(config.defaults.timeout_seconds) * 1000
}
