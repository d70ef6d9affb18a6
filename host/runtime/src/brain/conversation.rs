//! A session's transcript as its model is sent it: compacted, clipped, and with the host's notices.
//!
//! What is left out to get past a provider's error is on trial: it is stored only once a request gets through.

use std::borrow::Cow;

use creel_core::{Message, text};
use creel_models::{Error, ErrorKind};
use creel_store::{Entry, EntryId, NoteValue};

use super::call::ModelCalls;
use super::notices::{Snapshot, UserTime};
use super::summary;
use super::window::{self, Compaction};
use super::withheld::{Remedy, Withheld};
use crate::turn::{Halt, TurnContext};

const LISTED_CHILDREN: u32 = 50;

pub(super) struct Conversation {
    user_time: UserTime,
    snapshot: Snapshot,
    left_out: LeftOut,
    /// What the store has of `left_out`. The rest is on trial.
    stored: LeftOut,
    /// The entries after the compaction, without what is withheld.
    history: Vec<Entry>,
    /// Whether a summary failed in this turn. The compaction then holds for this turn alone, and the next tries again.
    lacks_summary: bool,
}

/// What the model is not sent of the transcript.
#[derive(Clone, PartialEq)]
struct LeftOut {
    compaction: Compaction,
    withheld: Withheld,
}

/// How many bytes of messages a request may hold.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub bytes: usize,
    /// Whether it is a guess after an error, rather than what the model's window allows.
    pub is_guess: bool,
}

impl Conversation {
    pub async fn open(
        TurnContext { store, session, .. }: TurnContext<'_>,
        user_time: UserTime,
        snapshot: Snapshot,
    ) -> Result<Self, Halt> {
        let stored = LeftOut {
            compaction: store.note(session.id).await?.unwrap_or_default(),
            withheld: store.note(session.id).await?.unwrap_or_default(),
        };
        Ok(Self { user_time, snapshot, left_out: stored.clone(), stored, history: Vec::new(), lacks_summary: false })
    }

    /// Reads the entries that were stored since the last time.
    pub async fn catch_up(&mut self, TurnContext { store, gate, session, .. }: TurnContext<'_>) -> Result<(), Halt> {
        let known = self.history.last().map_or(self.left_out.compaction.upto, |entry| entry.id);
        for mut entry in store.entries_after(session.id, known).await? {
            self.left_out.withheld.apply(&mut entry);
            if entry.message.pictures().next().is_some() {
                Box::pin(gate.access.setup.documents.fit_pictures(&mut entry.message)).await;
            }
            self.history.push(entry);
        }
        Ok(())
    }

    /// Whether the last entry is somebody's words, which call for an answer. A result may leave nothing more to say.
    pub fn awaits_answer(&self) -> bool {
        matches!(self.history.last(), Some(Entry { message: Message::User { .. }, .. }))
    }

    /// Leaves out more, on trial, after an error of this kind. Returns whether there was anything left to try.
    pub fn leave_out_more(&mut self, kind: ErrorKind, turn_start: EntryId) -> bool {
        let (remedies, withheld) = (Remedy::for_error(kind), &mut self.left_out.withheld);
        for remedy in remedies {
            if withheld.extend(*remedy, &self.history, turn_start) {
                // `catch_up` reads it again, without what is now withheld.
                self.history.clear();
                return true;
            }
        }
        if remedies.is_empty() || !withheld.was_rejected_before(&self.history, turn_start) {
            return false;
        }
        // The fault is further back, perhaps in the summary. All that is left is to begin with this turn.
        let summary = "(The earlier conversation is left out, because the provider rejected it.)".into();
        self.left_out.compaction = Compaction { upto: turn_start, summary, requests: Vec::new() };
        self.lacks_summary = false;
        self.history.clear();
        true
    }

    /// Whether the model's reasoning is withheld on trial.
    pub fn tries_without_reasoning(&self) -> bool {
        self.left_out.withheld.reasoning_upto > self.stored.withheld.reasoning_upto
    }

    /// Ends the trial after a request got through: what was left out stays so.
    pub async fn keep_trial(&mut self, TurnContext { store, session, turn, .. }: TurnContext<'_>) -> Result<(), Halt> {
        if self.left_out == self.stored {
            return Ok(());
        }
        let mut kept = self.left_out.clone();
        if self.lacks_summary {
            kept.compaction = self.stored.compaction.clone();
        }
        store.save_notes(turn, vec![NoteValue::of(&kept.compaction)?, NoteValue::of(&kept.withheld)?]).await?;
        if kept.withheld.entry_count() > self.stored.withheld.entry_count() {
            tracing::warn!(
                "the provider rejected a part of {}, which its model now goes without; the transcript still has it",
                session.key
            );
        }
        self.stored = kept;
        Ok(())
    }

    /// Ends the trial after nothing helped against an error of this kind.
    pub async fn drop_trial(&mut self, context: TurnContext<'_>, kind: ErrorKind) -> Result<(), Halt> {
        self.left_out = self.stored.clone();
        self.lacks_summary = false;
        self.history.clear();
        if Remedy::for_error(kind).is_empty() {
            return Ok(());
        }
        self.catch_up(context).await?;
        self.left_out.withheld.suspect(&self.history, context.turn.after);
        self.keep_trial(context).await
    }

    /// The messages to send, in about `room` bytes.
    pub async fn messages(
        &self,
        context: TurnContext<'_>,
        room: usize,
        has_history_tool: bool,
    ) -> Result<Vec<Cow<'_, Message>>, Halt> {
        let live_children = self.live_children(context).await?;
        let opening = self.left_out.compaction.notice(&live_children, room);
        let notices = self.snapshot.notices(&self.history, &self.user_time);
        let taken: usize = notices.iter().map(|(_, notice)| notice).chain(&opening).map(window::size).sum();
        let hint = |id: EntryId, offset: usize| {
            if has_history_tool {
                format!("sessions_history with messageId={} and offset={offset} has the rest.", id.0)
            } else {
                "Ask again for a smaller part.".into()
            }
        };
        let clipped = window::clip(&self.history, room.saturating_sub(taken), hint);
        let mut messages: Vec<_> = opening.map(Cow::Owned).into_iter().collect();
        let mut notices = notices.into_iter().peekable();
        for (position, message) in clipped.into_iter().enumerate() {
            while let Some((_, notice)) = notices.next_if(|(before, _)| *before == position) {
                messages.push(Cow::Owned(notice));
            }
            messages.push(message);
        }
        creel_models::limit_pictures(&mut messages);
        Ok(messages)
    }

    /// A line for each live child, whose spawn a compaction may have removed.
    async fn live_children(&self, TurnContext { store, session, .. }: TurnContext<'_>) -> Result<Vec<String>, Halt> {
        if self.left_out.compaction.upto == EntryId(0) {
            return Ok(Vec::new());
        }
        let line = |run: &creel_store::Run| {
            let label = run.report.label.as_deref().unwrap_or("(no label)");
            text::one_line(&format!("- {label}, {}: {}", run.report.session_key, text::shorten(&run.task, 200)))
                .into_owned()
        };
        Ok(store.live_runs_of(session.id, Some(LISTED_CHILDREN)).await?.iter().map(line).collect())
    }

    /// Replaces the older history with a summary, if it no longer fits `room`. After an error nothing is lost.
    pub async fn compact(&mut self, calls: &ModelCalls<'_>, room: Room) -> Result<Result<(), Error>, Halt> {
        let notices = self.snapshot.notices(&self.history, &self.user_time);
        let entries = self.history.iter().map(|entry| &entry.message);
        let used: usize = entries.chain(notices.iter().map(|(_, notice)| notice)).map(window::size).sum();
        let mut left = if used > self.left_out.compaction.room_left(room.bytes) {
            window::cut(&self.history, room.bytes)
        } else {
            0
        };
        let is_on_trial = room.is_guess || self.left_out != self.stored;
        // What one request cannot hold is summarised piece by piece, each together with the summary so far.
        while left > 0 {
            let count = window::piece(&self.history[..left], self.left_out.compaction.room_left(room.bytes));
            let summary = match self.summarise(calls, count, room.bytes).await? {
                Ok(summary) => summary,
                Err(error) => return Ok(Err(error)),
            };
            let piece: Vec<Entry> = self.history.drain(..count).collect();
            self.left_out.compaction.absorb(&piece, summary, room.bytes);
            if !is_on_trial {
                self.keep_trial(calls.context).await?;
            }
            left -= count;
        }
        Ok(Ok(()))
    }

    /// The summary so far, with the first `count` entries. If the model will not write it, the summary says that instead.
    async fn summarise(
        &mut self,
        calls: &ModelCalls<'_>,
        count: usize,
        room: usize,
    ) -> Result<Result<String, Error>, Halt> {
        let compaction = &self.left_out.compaction;
        if self.lacks_summary {
            return Ok(Ok(compaction.summary.clone()));
        }
        Ok(match summary::write(calls, compaction, &self.history[..count], room).await? {
            // These come of what was to be summarised, so failing this turn would fail every later one too.
            Err(error) if matches!(error.kind, ErrorKind::Refused | ErrorKind::BadEntry(_) | ErrorKind::Unreadable) => {
                tracing::warn!("{} goes without its older messages for this turn: {error}", calls.context.session.key);
                self.lacks_summary = true;
                Ok(format!("(The latest of the earlier messages could not be summarised.)\n{}", compaction.summary))
            }
            written => written,
        })
    }
}
