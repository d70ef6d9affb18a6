//! The one loop: ask the brain, run its calls through the gate, store the results, until it calls nothing.

use std::sync::Arc;

use creel_core::{Message, Reply, ToolCall, text};
use creel_store::{ChildSpec, Entry, EntryId, Outcome, Session, Turn};

use crate::brain::{self, Brain};
use crate::gate::Gate;
use crate::scheduler::{Progress, Slot};
use crate::tools::{self, Acting, Then};
use crate::{Event, Host, acp};

/// Why a turn cannot go on.
pub(crate) enum Halt {
    /// The turn ends as failed.
    Failed(String),
    /// The turn ends as failed, with the `text` of a reply that did not finish. `kept` goes into the transcript.
    Unfinished { cause: String, text: String, kept: Option<Box<Reply>> },
    /// Nothing more can be recorded, so the turn stays open, as after a crash.
    Store(creel_store::Error),
}

impl From<creel_store::Error> for Halt {
    fn from(error: creel_store::Error) -> Self {
        Self::Store(error)
    }
}

impl From<String> for Halt {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

impl From<creel_grants::Refusal> for Halt {
    fn from(refusal: creel_grants::Refusal) -> Self {
        Self::Failed(refusal.to_string())
    }
}

/// A turn under way, as its brain sees it.
pub(crate) struct Scene<'a> {
    pub host: &'a Arc<Host>,
    pub session: &'a Session,
    pub spec: Option<&'a ChildSpec>,
    pub turn: &'a Turn,
    pub gate: &'a Gate,
    pub progress: &'a Progress,
}

pub(crate) async fn run(
    host: &Arc<Host>,
    session: Session,
    turn: Turn,
    resumed: bool,
    slot: Slot,
    progress: &Progress,
) -> creel_store::Result {
    let outcome = match converse(host, &session, &turn, resumed, slot, progress).await {
        Ok(outcome) => outcome,
        Err(Halt::Store(error)) => return Err(error),
        Err(Halt::Failed(cause)) => {
            let outcome = Outcome::failed(host.mask.masked(cause));
            host.write(|tx| tx.end_turn(&turn, &outcome))?;
            outcome
        }
        Err(Halt::Unfinished { cause, text, kept }) => {
            let outcome = Outcome { reply: host.mask.masked(text), ..Outcome::failed(host.mask.masked(cause)) };
            host.write(|tx| {
                if let Some(reply) = kept {
                    tx.append(&turn, host.mask.message(Message::Assistant(*reply)))?;
                }
                tx.end_turn(&turn, &outcome)
            })?;
            outcome
        }
    };
    // Nobody may be watching a gateway's turn, so its log must tell.
    if let Some(cause) = outcome.error.as_ref().filter(|_| host.is_gateway()) {
        tracing::warn!("{} failed: {}", session.key, text::one_line(cause));
    }
    host.emit_in(&turn, || Event::Reply {
        session_key: session.key.to_string(),
        text: outcome.news().unwrap_or_default().into(),
        error: outcome.error,
    });
    Ok(())
}

async fn converse(
    host: &Arc<Host>,
    session: &Session,
    turn: &Turn,
    resumed: bool,
    mut slot: Slot,
    progress: &Progress,
) -> Result<Outcome, Halt> {
    let spec = host.store.read(|db| db.note::<ChildSpec>(session.id))?;
    let models = brain::models_for(host, session, spec.as_ref(), turn.stack.model.as_ref())?;
    let outside = spec.as_ref().and_then(|spec| spec.acp.as_ref());
    let chain =
        if outside.is_some() { turn.stack.chain.clone() } else { brain::bind(host, &turn.stack.chain, &models[0])? };
    let gate = Gate::new(host.clone(), chain, Some(session))?;
    gate.check_mounts()?;
    let scene = Scene { host, session, spec: spec.as_ref(), turn, gate: &gate, progress };
    if let Some(outside) = outside {
        return Box::pin(acp::converse(&scene, outside, resumed)).await;
    }
    let mut brain = Brain::new(&scene, &models)?;
    let (mut batch, mut calls) = if resumed { recover(&scene)? } else { Default::default() };
    let mut said = String::new();
    loop {
        let mut then = Then::GoOn;
        for call in &calls {
            slot.set_acting(true).await;
            host.emit_in(turn, || Event::ToolCall {
                session_key: session.key.to_string(),
                tool: call.name.clone(),
                arguments: call.arguments.clone(),
            });
            let mut acting = Acting {
                host,
                session,
                turn,
                gate: &gate,
                models: &models,
                batch,
                call,
                slot: Some(&mut slot),
                then,
                stored: false,
            };
            // Boxed, as a component's step is, so that a turn which waits on its model stays small.
            let output = Box::pin(tools::dispatch(&mut acting)).await?;
            then = acting.then;
            if !acting.stored {
                host.write(|tx| {
                    tx.append(turn, Message::Tool { call_id: call.id.clone(), name: call.name.clone(), output })
                })?;
            }
        }
        if then == Then::Yield {
            let outcome = Outcome { reply: said, ..Outcome::default() };
            host.write(|tx| tx.end_turn(turn, &outcome))?;
            return Ok(outcome);
        }
        if then == Then::TakeAnnounces || (!calls.is_empty() && host.store.read(|db| db.has_steering(session.id))?) {
            host.write(|tx| tx.take_steering(turn, then == Then::TakeAnnounces))?;
        }

        slot.set_acting(false).await;
        let (mut reply, state) = brain.step(&scene).await?;
        host.mask.reply(&mut reply);
        (calls, said) = (reply.calls().cloned().collect(), reply.text());
        let outcome = calls.is_empty().then(|| Outcome { reply: said.clone(), data: reply.data.clone(), error: None });
        slot.set_acting(!calls.is_empty()).await;
        // The last reply and the turn's end commit together, so a crash cannot make the brain answer twice.
        batch = host.write(|tx| {
            let Entry { id, .. } = tx.append(turn, Message::Assistant(reply))?;
            state.map_or(Ok(()), |state| state.save(tx, session.id, id))?;
            outcome.as_ref().map_or(Ok(()), |outcome| tx.end_turn(turn, outcome)).map(|()| id)
        })?;
        progress.streamed.lock().clear();
        if let Some(outcome) = outcome {
            return Ok(outcome);
        }
    }
}

/// The calls that a crash left without results. One that may have begun is reported as cut off, never run again.
fn recover(Scene { host, session, turn, .. }: &Scene<'_>) -> Result<(EntryId, Vec<ToolCall>), Halt> {
    let (batch, mut calls) = host.store.read(|db| db.unanswered(session.id))?;
    if calls.first().is_some_and(|call| !tools::is_safe_to_repeat(&call.name)) {
        let call = calls.remove(0);
        host.write(|tx| {
            tx.append(turn, Message::Tool { call_id: call.id, name: call.name, output: creel_store::interrupted(true) })
        })?;
    }
    Ok((batch, calls))
}
