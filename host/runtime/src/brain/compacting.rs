//! Compacts a conversation because the user asks, however much room is left.

use creel_core::Message;
use creel_store::{Entry, NoteValue};

use super::call::ModelCalls;
use super::chosen::Chosen;
use super::summary;
use super::window::{self, BYTES_PER_TOKEN, Compaction};
use super::withheld::Withheld;
use crate::turn::{Halt, TurnContext};

/// What a compaction did. The tokens are estimates, for the messages that it replaced and for what replaces them.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct Compacted {
    pub messages: usize,
    pub tokens_before: usize,
    pub tokens_after: usize,
}

/// Replaces all that the model has finished answering with a summary. After an error, nothing has changed.
pub(crate) async fn compact_all(context: TurnContext<'_>, model: &str) -> Result<Compacted, Halt> {
    let TurnContext { store, session, turn, .. } = context;
    let mut compaction: Compaction = store.note(session.id).await?.unwrap_or_default();
    let withheld: Withheld = store.note(session.id).await?.unwrap_or_default();
    let mut entries = store.entries_after(session.id, compaction.upto).await?;
    let Some(last_answer) = entries.iter().rposition(is_an_answer) else { return Ok(Compacted::default()) };
    entries.truncate(last_answer + 1);
    for entry in &mut entries {
        withheld.apply(entry);
    }

    let failed = |error: creel_models::Error| Halt::Failed(format!("{model}: {error}"));
    let chosen = Chosen::find(context, model).await.map_err(|error| failed(error.tidied(context.mask())))?;
    // A tenth is left for the instructions.
    let room = chosen.input_limit() as usize * BYTES_PER_TOKEN / 10 * 9;
    let calls = ModelCalls { context, model: chosen, has_fallback: false };
    let size_of = |compaction: &Compaction| compaction.notice(&[], room).as_ref().map_or(0, window::size);
    let bytes_before = size_of(&compaction) + entries.iter().map(|entry| window::size(&entry.message)).sum::<usize>();
    let mut rest = &entries[..];
    while !rest.is_empty() {
        let (piece, later) = rest.split_at(window::piece(rest, compaction.room_left(room)));
        let summary = summary::write(&calls, &compaction, piece, room).await?.map_err(failed)?;
        compaction.absorb(piece, summary, room);
        rest = later;
    }
    store.save_notes(turn, vec![NoteValue::of(&compaction)?]).await?;
    Ok(Compacted {
        messages: entries.len(),
        tokens_before: bytes_before / BYTES_PER_TOKEN,
        tokens_after: size_of(&compaction) / BYTES_PER_TOKEN,
    })
}

/// A cut after such an entry parts no call from its result.
fn is_an_answer(entry: &Entry) -> bool {
    matches!(&entry.message, Message::Assistant(reply) if reply.calls().next().is_none())
}
