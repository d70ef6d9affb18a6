//! A turn's wait for an owner. It holds no place in a lane, and finds its question again after a crash.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use creel_core::config::Editor;
use creel_core::{Chat, Clock, Millis, ToolCall, text};
use creel_grants::Refusal;
use creel_grants::approvals::{Answer, Decision, ExtraGrant, Question, owners_chats};
use creel_store::{Approval, Asked, ChildSpec, NewApproval, Result, Session, Store, Turn, unless_damaged};
use creel_tools::{ApprovalWaiter, Gate, Setup, Toolbox};
use parking_lot::Mutex;

use crate::Event;
use crate::blocking::on_a_thread;
use crate::jobs::last_chat;
use crate::lanes::Slot;
use crate::signals::Signals;
use crate::subscribers::Subscribers;

/// The wall clock is looked at again this often, since a sleeping machine stops every timer.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

pub(crate) struct Waiter {
    pub store: Store,
    pub signals: Arc<Signals>,
    pub clock: Arc<dyn Clock>,
    pub toolbox: Arc<Toolbox>,
    pub subscribers: Arc<Subscribers>,
    pub session: Session,
    pub turn: Turn,
    pub slot: Arc<Slot>,
    /// Whether each question is logged, because nobody may be watching.
    pub is_logged: bool,
    /// Why the turn cannot go on. The gate knows only refusals.
    pub store_error: Mutex<Option<creel_store::Error>>,
}

#[async_trait]
impl ApprovalWaiter for Waiter {
    async fn approve(&self, question: &Question) -> std::result::Result<(), Refusal> {
        self.wait(question).await.unwrap_or_else(|error| {
            let refusal = question.refusal(error.to_string(), None);
            *self.store_error.lock() = Some(error);
            Err(refusal)
        })
    }
}

impl Waiter {
    /// Fails if the store did during a wait.
    pub fn take_store_error(&self) -> Result {
        self.store_error.lock().take().map_or(Ok(()), Err)
    }

    /// What an owner has allowed the session for this request.
    pub async fn approved(&self, setup: &Setup) -> Result<Vec<ExtraGrant>> {
        approved_for(setup, &self.store, &self.turn).await
    }

    /// Before a call that waited through a crash goes on. If the config no longer makes it ask, its question is closed
    /// here, and a no that it was given still holds.
    pub async fn close_stale_question(&self, gate: &Gate, call: &ToolCall) -> Result<std::result::Result<(), Refusal>> {
        let store = &self.store;
        let Some(Approval { question, answer, .. }) = store.awaited_approval(self.turn.id).await? else {
            return Ok(Ok(()));
        };
        if question.grant().is_some() || gate.question_before(&call.name, &call.arguments).is_some() {
            return Ok(Ok(()));
        }
        store.withdraw_approvals(&self.turn).await?;
        Ok(answer.map_or(Ok(()), |answer| answer.to_verdict(&question)))
    }

    async fn wait(&self, question: &Question) -> Result<std::result::Result<(), Refusal>> {
        let (store, setup) = (&self.store, self.toolbox.setup());
        let new = NewApproval {
            question: question.clone(),
            timeout: Millis::from(setup.config.approvals.timeout_seconds) * 1000,
            chats: self.origin().await?.map(|chat| owners_chats(&setup.config, &chat)).unwrap_or_default(),
        };
        let approval = match store.ask(&self.turn, new).await? {
            Asked::Refused(refusal) => return Ok(Err(refusal)),
            Asked::Again(approval) => approval,
            Asked::New(approval) => {
                self.audit(&approval, None);
                approval
            }
        };
        self.tell(&approval);
        self.slot.release();
        self.until_answered(&approval).await?;
        self.slot.take().await;
        self.slot.delay_shutdown().await;
        let answer = store.take_approval(&self.turn, approval.id.clone()).await?;
        match answer.decision {
            Decision::Expired => self.audit(&approval, Some(&answer)),
            // Takes the config's lock and drops it, to wait until whoever answered has saved the edit.
            Decision::AllowAlways => {
                let config = setup.config.clone();
                let _ = on_a_thread(move || drop(Editor::open(config.home.clone(), &config.file))).await;
            }
            Decision::AllowOnce | Decision::Deny => {}
        }
        Ok(answer.to_verdict(question))
    }

    /// The chat that the work came from. A job that delivers to none still reaches its agent's owner.
    async fn origin(&self) -> Result<Option<Chat>> {
        if let Some(chat) = &self.turn.scope.chat {
            return Ok(Some(chat.clone()));
        }
        let store = &self.store;
        let root = store.session(self.session.tree).await?.key;
        if root.is_a_job() { unless_damaged(store.value(&last_chat(root.agent())).await) } else { Ok(None) }
    }

    async fn until_answered(&self, approval: &Approval) -> Result {
        let Self { store, signals, clock, .. } = self;
        let mut activity = signals.activity();
        loop {
            let time_left = approval.expires_at - clock.now();
            if time_left <= 0 || store.approval(&approval.id).await?.is_none_or(|now| now.answer.is_some()) {
                return Ok(());
            }
            let sleep = Duration::from_millis(time_left.unsigned_abs()).min(LONGEST_SLEEP);
            let _ = tokio::time::timeout(sleep, activity.changed()).await;
        }
    }

    fn tell(&self, Approval { id, question, answer, .. }: &Approval) {
        if answer.is_some() {
            return;
        }
        if self.is_logged {
            tracing::warn!("{} To allow it: creel approvals approve {id}", text::one_line(&question.action()));
        }
        self.subscribers.emit_in(self.turn.scope.request, self.session.id, || Event::Approval {
            session_key: self.session.key.to_string(),
            id: id.clone(),
            text: question.text(),
        });
    }

    /// While the log cannot be written no call runs, so a failure here lets nothing through.
    fn audit(&self, Approval { id, question, .. }: &Approval, answer: Option<&Answer>) {
        if let Err(error) = self.toolbox.audit.record_approval(Some(id), question, answer, &self.toolbox.setup().mask) {
            tracing::error!("a question to an owner could not be audited: {error}");
        }
    }
}

/// What an owner has allowed the turn's session for its request.
#[doc(hidden)]
pub async fn approved_for(setup: &Setup, store: &Store, turn: &Turn) -> Result<Vec<ExtraGrant>> {
    if !setup.config.approvals.enabled {
        return Ok(Vec::new());
    }
    let mut approved = store.approved_grants(turn.session, turn.scope.request, None).await?;
    if !approved.is_empty() {
        let spawned_with = store.note::<ChildSpec>(turn.session).await?.map(|spec| spec.chain);
        // A sender lacks what was approved for this session, and mail lends no authority.
        if turn.scope.chain.is_bound_by_a_sender(spawned_with.as_ref()) {
            approved = store.approved_grants(turn.session, turn.scope.request, Some(turn.id)).await?;
        }
    }
    approved.retain(|grant| grant.path().is_none_or(std::path::Path::exists));
    Ok(approved)
}
