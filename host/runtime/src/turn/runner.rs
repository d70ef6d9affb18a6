//! The loop of a turn: ask the brain, run its calls, and ask again until it calls nothing.

use std::sync::Arc;

use creel_core::{Clock, Ids, Outcome, text};
use creel_store::{ChildSpec, NewReply, Session, Store, Turn};
use creel_tools::{Gate, Identity, Registry, Toolbox};
use parking_lot::Mutex;

use super::calls::{CallRunner, OpenCalls};
use super::context::ending;
use super::{Halt, TurnContext};
use crate::approvals::Waiter;
use crate::blocking::on_a_thread;
use crate::brain::Brain;
use crate::keepers::{Keepers, seal};
use crate::lanes::Slot;
use crate::models::{Models, component_of, models_for};
use crate::progress::Progress;
use crate::session_tools::{self, AfterCalls};
use crate::subscribers::Subscribers;
use crate::traces::{Tracer, TurnTrace};
use crate::{Event, acp, identity};

pub(crate) struct TurnRunner {
    pub store: Store,
    pub toolbox: Arc<Toolbox>,
    pub models: Arc<Models>,
    pub subscribers: Arc<Subscribers>,
    pub session_tools: Arc<session_tools::Services>,
    pub keepers: Arc<Keepers>,
    pub clock: Arc<dyn Clock>,
    pub ids: Arc<dyn Ids>,
    pub logs_failures: bool,
    pub tracer: Option<Arc<Tracer>>,
}

/// Where a turn tells how it is getting on.
#[derive(Clone, Copy)]
struct Reporting<'a> {
    progress: &'a Mutex<Progress>,
    trace: Option<&'a TurnTrace>,
}

impl TurnRunner {
    /// Runs an open turn to its end. After an error, it is still open.
    pub async fn run(
        &self,
        registry: Arc<Registry>,
        session: &Session,
        turn: &Turn,
        is_resumed: bool,
        slot: Slot,
        progress: &Mutex<Progress>,
    ) -> creel_store::Result {
        let (mask, config) = (registry.setup.mask.clone(), registry.setup.config.clone());
        let keeper = self.keepers.of(turn.scope.request).await?;
        let trace = match &self.tracer {
            Some(tracer) => {
                Box::pin(TurnTrace::begin(tracer, &self.store, mask.clone(), (session, turn), is_resumed)).await?
            }
            None => None,
        };
        let reporting = Reporting { progress, trace: trace.as_deref() };
        let outcome = match self.answer(registry, session, turn, is_resumed, Arc::new(slot), reporting).await {
            Ok(outcome) => outcome,
            Err(halt) => {
                let (cause, text, kept) = match halt {
                    Halt::Store(error) => return Err(error),
                    Halt::Failed(cause) => (cause, String::new(), None),
                    Halt::Unfinished { cause, text, kept } => (cause, text, kept),
                };
                let outcome = Outcome { reply: mask.masked(text), ..Outcome::failed(mask.masked(cause)) };
                let end = ending(&session.key, &turn.scope, outcome.clone());
                if let Some(mut reply) = kept {
                    mask.reply(&mut reply);
                    progress.lock().text.clear();
                    self.store
                        .record_reply(turn, NewReply { reply: *reply, brain_state: None, end: Some(end) })
                        .await?;
                } else {
                    self.store.end_turn(turn, end).await?;
                }
                outcome
            }
        };
        if let Some(trace) = &trace {
            trace.end(&outcome);
        }
        if keeper.has_changes() {
            let _ = on_a_thread(move || seal(&keeper, &config)).await;
        }
        if self.logs_failures
            && let Some(cause) = &outcome.error
        {
            tracing::warn!("{} failed: {}", session.key, text::one_line(cause));
        }
        self.subscribers.emit_in(turn.scope.request, session.id, || Event::Reply {
            session_key: session.key.to_string(),
            text: outcome.said().unwrap_or_default().into(),
            error: outcome.error.clone(),
        });
        Ok(())
    }

    /// Works out the turn's model and authority, and hands it to its brain or its outside agent. An `Ok` turn has ended.
    async fn answer(
        &self,
        registry: Arc<Registry>,
        session: &Session,
        turn: &Turn,
        is_resumed: bool,
        slot: Arc<Slot>,
        Reporting { progress, trace }: Reporting<'_>,
    ) -> Result<Outcome, Halt> {
        let setup = registry.setup.clone();
        let spec = if session.parent.is_some() { self.store.note::<ChildSpec>(session.id).await? } else { None };
        let models = models_for(&setup.config, session, spec.as_ref(), turn.scope.model.as_deref())?;
        let outside_agent = spec.as_ref().and_then(|spec| spec.acp.as_ref());
        if let Some(trace) = trace {
            trace.set_model(
                &outside_agent.map_or_else(|| models[0].clone(), |outside| format!("acp/{}", outside.agent)),
            );
        }
        let (chain, component) = match outside_agent {
            Some(_) => (turn.scope.chain.clone(), None),
            None => (self.models.bind(&setup, &turn.scope.chain, &models[0])?, component_of(&setup, &models[0])),
        };
        let brain = component.map(|plugin| plugin.name());
        let keeper = self.keepers.of(turn.scope.request).await?;
        let identity = identity::of_turn(&self.store, &self.subscribers, session, turn, brain, keeper);
        let waiter = Arc::new(Waiter {
            store: self.store.clone(),
            signals: self.session_tools.signals.clone(),
            clock: self.clock.clone(),
            toolbox: self.toolbox.clone(),
            subscribers: self.subscribers.clone(),
            session: session.clone(),
            turn: turn.clone(),
            slot: slot.clone(),
            is_logged: self.logs_failures,
            store_error: Mutex::default(),
        });
        let identity = Identity { approved: waiter.approved(&setup).await?, ..identity };
        let gate = Gate::new(&self.toolbox, registry, chain, identity)?;
        gate.access.check_mounts().map_err(Halt::failed)?;
        let context = TurnContext {
            session,
            spec: spec.as_ref(),
            turn,
            gate: &gate,
            waiter: &waiter,
            progress,
            store: &self.store,
            models: &self.models,
            subscribers: &self.subscribers,
            clock: &*self.clock,
            ids: &*self.ids,
            trace,
        };
        if let Some(agent) = outside_agent {
            return Box::pin(acp::converse(context, agent, is_resumed)).await;
        }
        let brain = Brain::new(context, component, &models).await?;
        converse(
            brain,
            &CallRunner { context, session_tools: &self.session_tools, models: &models, slot: &slot },
            is_resumed,
        )
        .await
    }
}

async fn converse(mut brain: Brain<'_>, calls: &CallRunner<'_>, is_resumed: bool) -> Result<Outcome, Halt> {
    let CallRunner { context, slot, .. } = *calls;
    let TurnContext { store, turn, .. } = context;
    context.note_draft().await?;
    if is_resumed {
        // Boxed, so that this rare path does not enlarge every turn's future.
        let after = Box::pin(calls.resume()).await?;
        if let Some(outcome) = between_steps(context, after, String::new()).await? {
            return Ok(outcome);
        }
    }
    loop {
        slot.allow_shutdown();
        let (mut reply, brain_state) = brain.step().await?;
        context.mask().reply(&mut reply);
        let said = reply.text();
        let asked_for: Vec<_> = reply.calls().cloned().collect();
        if asked_for.is_empty() {
            let outcome = Outcome { reply: said, data: reply.data.clone(), error: None };
            let end = Some(context.ending(outcome.clone()));
            store.record_reply(turn, NewReply { reply, brain_state, end }).await?;
            context.progress.lock().text.clear();
            return Ok(outcome);
        }
        slot.delay_shutdown().await;
        let entry = store.record_reply(turn, NewReply { reply, brain_state, end: None }).await?;
        context.progress.lock().text.clear();
        let after = calls.run(&OpenCalls { reply: entry, done: 0, calls: asked_for }).await?;
        if let Some(outcome) = between_steps(context, after, said).await? {
            return Ok(outcome);
        }
    }
}

/// Takes in the mail that may join the turn, or ends the turn with what was last `said` if a call asked for that.
async fn between_steps(context: TurnContext<'_>, after: AfterCalls, said: String) -> Result<Option<Outcome>, Halt> {
    let TurnContext { store, turn, .. } = context;
    context.note_draft().await?;
    match after {
        AfterCalls::EndTurn => {
            let outcome = Outcome { reply: said, ..Outcome::default() };
            store.end_turn(turn, context.ending(outcome.clone())).await?;
            return Ok(Some(outcome));
        }
        AfterCalls::TakeAnnounces => store.take_steering(turn, true).await?,
        AfterCalls::GoOn if store.has_steering(turn.session).await? => store.take_steering(turn, false).await?,
        AfterCalls::GoOn => {}
    }
    Ok(None)
}
