//! `/compact`: a summary that is written between turns, on a request and a budget of its own.

use std::sync::Arc;

use creel_store::{Turn, TurnScope};
use creel_tools::{Gate, Identity};
use parking_lot::Mutex;

use crate::approvals::Waiter;
use crate::brain::{Compacted, compact_all};
use crate::models::{component_of, models_for};
use crate::parts::Parts;
use crate::target::Target;
use crate::turn::{Halt, TurnContext};
use crate::{Error, Request};

/// Compacts the session of `scope`, whose message is unused. Dropping the future leaves the session as it was.
pub async fn compact(parts: &Parts, scope: &Request) -> Result<Compacted, Error> {
    let Parts { store, toolbox, models, subscribers, signals, lanes, clock, ids, .. } = parts;
    let registry = toolbox.refresh();
    let setup = registry.setup.clone();
    let target = Target::of(&setup.config, store, scope).await?;
    if store.current_session(&target.key).await?.is_none() {
        return Ok(Compacted::default());
    }
    let recipient = target.recipient(&setup, store, &**ids).await?;
    if recipient.session.status.is_live() {
        return Err(Error::Conflict("the session is at work; wait until it is done, or stop it first".into()));
    }
    let spec = recipient.spec.as_ref();
    let names = models_for(&setup.config, &recipient.session, spec, target.model.as_deref())?;
    if spec.is_some_and(|spec| spec.acp.is_some()) || component_of(&setup, &names[0]).is_some() {
        return Err(Error::Usage("only a model's conversation can be compacted; this agent keeps its own".into()));
    }

    let (request, session) = store.open_request(recipient.session.reference(), recipient.ceiling).await?;
    let (chain, budgets) = (recipient.chain, recipient.budgets);
    // No tool is called, so neither the gate nor the waiter is asked anything.
    let gate = Gate::new(toolbox, registry, chain.clone(), Identity::nobody(&session.uuid))?;
    let turn = Turn::detached(
        session.id,
        TurnScope { chain, request, budgets, hops: 0, model: None, chat: None, trace: None },
    );
    let waiter = Arc::new(Waiter {
        store: store.clone(),
        signals: signals.clone(),
        clock: clock.clone(),
        toolbox: toolbox.clone(),
        subscribers: subscribers.clone(),
        session: session.clone(),
        turn: turn.clone(),
        slot: Arc::new(lanes.slot(&setup.config, &session, false)),
        is_logged: false,
        store_error: Mutex::default(),
    });
    let context = TurnContext {
        session: &session,
        spec,
        turn: &turn,
        gate: &gate,
        waiter: &waiter,
        progress: &Mutex::default(),
        store,
        models,
        subscribers,
        clock: &**clock,
        ids: &**ids,
        trace: None,
    };
    compact_all(context, &names[0]).await.map_err(|halt| match halt {
        Halt::Store(error) => error.into(),
        Halt::Failed(cause) | Halt::Unfinished { cause, .. } => {
            Error::Failed(format!("nothing was compacted: {}", setup.mask.masked(cause)))
        }
    })
}
