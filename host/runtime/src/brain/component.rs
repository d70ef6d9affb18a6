//! A component as a brain: a step function with no files, no network, and no life between steps.

use std::collections::HashMap;
use std::sync::Arc;

use creel_core::config::models::COMPONENT_PREFIX;
use creel_core::{Message, Part, Reply, Status, ToolCall, text};
use creel_grants::budget::Charge;
use creel_sandbox::Failure;
use creel_store::{BrainState, Entry, EntryId, NoteValue};
use creel_tools::Plugin;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::turn::{Halt, TurnContext};

const MAX_CALLS: usize = 10_000;
const MAX_STEP_BYTES: usize = 8 << 20;

/// What a step returns.
#[derive(Deserialize)]
struct Stepped {
    state: Option<Box<RawValue>>,
    #[serde(default)]
    text: String,
    data: Option<Value>,
    #[serde(default)]
    calls: Vec<Requested>,
}

#[derive(Deserialize)]
struct Requested {
    name: String,
    #[serde(default)]
    arguments: Value,
}

#[derive(Debug, thiserror::Error)]
enum StepError {
    #[error(transparent)]
    Guest(#[from] Failure),
    #[error("its step returned a malformed result: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("a step may return at most 8 MiB and 10,000 calls, and data that nests at most 64 deep")]
    TooMuch,
}

pub(super) async fn step(context: TurnContext<'_>, installed: &Arc<Plugin>) -> Result<(Reply, BrainState), Halt> {
    let TurnContext { store, session, turn, gate, ids, .. } = context;
    let (plugin, state) = version_and_state(context, installed).await?;
    // The last entry that it has seen is read too, since that is its own reply, with the arguments of its calls.
    let entries = store.entries_after(session.id, EntryId(state.seen.0 - 1)).await?;
    context.charge(Charge::Step).await?;

    let model = format!("{COMPONENT_PREFIX}{}", plugin.name());
    let input = format!(r#"{{"state":{},"events":{}}}"#, state.value, events(&entries, state.seen, turn.after));
    let (sandbox, guest) = plugin.guest().await.map_err(Halt::failed)?;
    let output = sandbox.step(guest, gate.access.brain_call(&plugin), &input).await;
    let stepped = match output.map_err(StepError::from).and_then(|output| parse(&output)) {
        Ok(stepped) => stepped,
        Err(error) => {
            // The events count as seen, or they would fail every later turn too.
            let seen = entries.last().map_or(state.seen, |entry| entry.id);
            store.save_notes(turn, vec![NoteValue::of(&BrainState { seen, ..state })?]).await?;
            let cause = context.mask().masked(error.to_string());
            return Err(Halt::Failed(format!("{model}: {}", text::shorten(&cause, 4000))));
        }
    };

    let mut parts = Vec::new();
    if !stepped.text.is_empty() {
        parts.push(Part::Text(stepped.text));
    }
    for Requested { name, arguments } in stepped.calls {
        let id = format!("call_{}", ids.uuid().simple());
        parts.push(Part::Call(ToolCall { id, name, arguments: arguments.to_string(), opaque: None }));
    }
    let value = stepped.state.as_deref().map_or("null", RawValue::get).into();
    Ok((Reply { model, parts, data: stepped.data, usage: Default::default() }, BrainState { value, ..state }))
}

/// A request keeps the version that it began with. A new one starts a new version afresh, which may not read old state.
async fn version_and_state(
    context: TurnContext<'_>,
    installed: &Arc<Plugin>,
) -> Result<(Arc<Plugin>, BrainState), Halt> {
    let (request, digest) = (context.turn.scope.request, installed.approval.digest.to_string());
    let saved = context.store.note::<BrainState>(context.session.id).await?;
    match saved.filter(|state| state.plugin == installed.name()) {
        Some(state) if state.digest == digest => Ok((installed.clone(), BrainState { request, ..state })),
        Some(state) if state.request == request => {
            Ok((installed.earlier_version(&state.digest).map_err(Halt::failed)?, state))
        }
        _ => {
            let plugin = installed.name().into();
            Ok((
                installed.clone(),
                BrainState { plugin, digest, request, value: "null".into(), seen: context.turn.after },
            ))
        }
    }
}

fn parse(output: &str) -> Result<Stepped, StepError> {
    if output.len() > MAX_STEP_BYTES {
        return Err(StepError::TooMuch);
    }
    let stepped: Stepped = serde_json::from_str(output)?;
    if stepped.calls.len() > MAX_CALLS || !stepped.data.as_ref().is_none_or(creel_core::is_shallow) {
        return Err(StepError::TooMuch);
    }
    Ok(stepped)
}

/// What happened after `seen`. What another brain was told in between is not this one's to know.
fn events(entries: &[Entry], seen: EntryId, turn_start: EntryId) -> Value {
    let others_spoke = entries.iter().any(|entry| entry.id > seen && matches!(entry.message, Message::Assistant(_)));
    let start = if others_spoke { turn_start } else { seen };
    let own_reply = match entries.first() {
        Some(Entry { message: Message::Assistant(reply), .. }) => Some(reply),
        _ => None,
    };
    let arguments: HashMap<_, _> =
        own_reply.into_iter().flat_map(Reply::calls).map(|call| (&call.id, &call.arguments)).collect();
    let event = |entry: &Entry| match &entry.message {
        Message::Assistant(_) => None,
        Message::User { text, .. } => Some(json!({ "type": "message", "text": text })),
        Message::Tool { call_id, name, output } => {
            let data = output.structured_content.as_ref().unwrap_or(&Value::Null);
            let arguments = arguments.get(call_id).and_then(|text| serde_json::from_str::<Value>(text).ok());
            let interrupted = output.is_error && data["interrupted"] == true;
            Some(json!({
                "type": "toolResult", "name": name, "arguments": arguments, "text": output.to_text(), "data": data,
                "isError": output.is_error, "interrupted": interrupted,
            }))
        }
        Message::Announce(announce) => Some(json!({
            "type": "announce", "runId": announce.run_id, "sessionKey": announce.session_key, "label": announce.label,
            "status": announce.status, "reply": announce.reply, "error": announce.error,
            "data": announce.data.as_ref().filter(|_| announce.status == Status::Completed),
        })),
    };
    entries.iter().filter(|entry| entry.id > start).filter_map(event).collect()
}
