//! Has a model summarise the older part of a conversation.

use creel_core::{Message, text};
use creel_models::{Completion, Error, ErrorKind, Request, StopReason};
use creel_store::Entry;

use super::call::{Audience, ModelCalls};
use super::window::{self, BYTES_PER_TOKEN, Compaction};
use crate::turn::Halt;

const BYTES_PER_WORD: usize = 8;
const MAX_WORDS: usize = 2000;

/// A summary of the compaction so far and of `entries`, for a conversation of `room` bytes.
pub(super) async fn write(
    calls: &ModelCalls<'_>,
    so_far: &Compaction,
    entries: &[Entry],
    room: usize,
) -> Result<Result<String, Error>, Halt> {
    let opening = so_far.notice(&[], room);
    let clipped = window::clip(entries, so_far.room_left(room), |_, _| String::new());
    let transcript: String = opening.iter().chain(clipped.iter().map(AsRef::as_ref)).map(line).collect();
    let most_bytes = window::share(room);
    let wanted_bytes = most_bytes.min(calls.model.reply_limit() as usize * BYTES_PER_TOKEN);
    let system = format!(
        "Summarise this conversation for the agent that will continue it. Keep decisions, facts found, file names, \
         subagents' results and what is left to do. Write only the summary, in at most {} words.",
        (wanted_bytes / BYTES_PER_WORD).min(MAX_WORDS)
    );
    let request = Request {
        system: &system,
        system_end: "",
        messages: &[&Message::user(transcript)],
        tools: &[],
        thinking: None,
        idle_timeout: calls.idle_timeout(),
    };
    let Completion { reply, stop } = match calls.call(&request, Audience::Host).await? {
        Ok(completion) => completion,
        Err(error) => return Ok(Err(error)),
    };
    calls.pay(reply.usage).await?;
    let summary = calls.context.mask().masked(reply.text());
    let is_usable = match stop {
        StopReason::Finished => !summary.trim().is_empty(),
        // It is already longer than was asked for.
        StopReason::Length(_) | StopReason::WindowFull(_) => summary.len() >= wanted_bytes,
        StopReason::Refused(_) | StopReason::Other(_) => false,
    };
    if !is_usable {
        return Ok(Err(Error::new(ErrorKind::Unreadable, "the model wrote no whole summary")));
    }
    Ok(Ok(text::shorten(&summary, most_bytes).into_owned()))
}

fn line(message: &Message) -> String {
    let mut line = format!("{}: {}", message.role(), message.text());
    if let Message::Assistant(reply) = message {
        line.extend(reply.calls().map(|call| format!("\n[called {call}]")));
    }
    line + "\n\n"
}
