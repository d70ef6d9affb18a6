//! A session's transcript as its model is sent it: compacted, clipped, and with the host's notices.

use std::borrow::Cow;

use creel_core::{Message, Reply, text};
use creel_models::{Completion, Error, ErrorKind, Request, StopReason};
use creel_store::{Entry, EntryId};

use super::call::{Audience, ModelCalls};
use super::context::{self, Compaction};
use super::notices::{Clock, Snapshot};
use super::withheld::{Remedy, Withheld};
use crate::turn::{Halt, Scene};

const LISTED_CHILDREN: usize = 50;
/// A summary may take one part in this many of the room.
const SUMMARY_SHARE: usize = 6;
const BYTES_PER_WORD: usize = 8;

pub(super) struct Conversation {
    clock: Clock,
    snapshot: Snapshot,
    compaction: Compaction,
    withheld: Withheld,
    /// What the store has of `withheld`. The rest is still on trial.
    stored_withheld: Withheld,
    /// The entries after the compaction, without what is withheld.
    history: Vec<Entry>,
    /// Whether a summary failed in this turn. The compaction then holds for this turn alone, and the next tries again.
    lacks_summary: bool,
}

impl Conversation {
    pub fn open(Scene { host, session, .. }: &Scene<'_>, clock: Clock, snapshot: Snapshot) -> Result<Self, Halt> {
        let (compaction, withheld) =
            host.store.read(|db| Ok((db.note(session.id)?, db.note::<Withheld>(session.id)?)))?;
        let withheld = withheld.unwrap_or_default();
        Ok(Self {
            clock,
            snapshot,
            compaction: compaction.unwrap_or_default(),
            stored_withheld: withheld.clone(),
            withheld,
            history: Vec::new(),
            lacks_summary: false,
        })
    }

    /// Reads the entries that were stored since the last time.
    pub async fn catch_up(&mut self, Scene { host, session, .. }: &Scene<'_>) -> Result<(), Halt> {
        let known = self.history.last().map_or(self.compaction.upto, |entry| entry.id);
        for mut entry in host.store.read(|db| db.entries(session.id, known))? {
            self.withheld.apply(&mut entry);
            if entry.message.pictures().next().is_some() {
                Box::pin(host.models.pictures.fit(&mut entry.message)).await;
            }
            self.history.push(entry);
        }
        Ok(())
    }

    /// Whether the last entry is somebody's words, which call for an answer. A result may leave nothing more to say.
    pub fn awaits_answer(&self) -> bool {
        matches!(self.history.last(), Some(Entry { message: Message::User { .. }, .. }))
    }

    /// Withholds more, on trial. Returns `None` if none of `remedies` would change the request.
    pub fn withhold(&mut self, remedies: &[Remedy], turn_start: EntryId) -> Option<Remedy> {
        let remedy = self.withheld.extend(remedies, &self.history, turn_start)?;
        self.history.clear();
        Some(remedy)
    }

    /// Ends the trial after a request got through: what was withheld stays so.
    pub fn keep_withheld(&mut self, Scene { host, session, .. }: &Scene<'_>) -> Result<(), Halt> {
        if self.withheld == self.stored_withheld {
            return Ok(());
        }
        host.write(|tx| tx.set_note(session.id, &self.withheld))?;
        if self.withheld.entry_count() > self.stored_withheld.entry_count() {
            tracing::warn!(
                "the provider rejected a part of {}, which its model now goes without; the transcript still has it",
                session.key
            );
        }
        self.stored_withheld = self.withheld.clone();
        Ok(())
    }

    /// Ends the trial after nothing helped.
    pub fn restore_withheld(&mut self) {
        self.withheld = self.stored_withheld.clone();
        self.history.clear();
    }

    /// The messages to send, in about `room` bytes.
    pub fn messages(
        &self,
        scene: &Scene<'_>,
        room: usize,
        has_history_tool: bool,
    ) -> Result<Vec<Cow<'_, Message>>, Halt> {
        let opening = self.compaction.notice(&self.live_children(scene)?);
        let notices = self.snapshot.notices(&self.history, &self.clock);
        let taken: usize = notices.iter().map(|(_, notice)| notice).chain(&opening).map(context::size).sum();
        let hint = |id: EntryId, offset: usize| {
            if has_history_tool {
                format!("sessions_history with messageId={} and offset={offset} has the rest.", id.0)
            } else {
                "Ask again for a smaller part.".into()
            }
        };
        let mut messages: Vec<_> = opening.map(Cow::Owned).into_iter().collect();
        let mut notices = notices.into_iter().peekable();
        for (position, message) in
            context::clip(&self.history, room.saturating_sub(taken), hint).into_iter().enumerate()
        {
            while let Some((_, notice)) = notices.next_if(|(before, _)| *before == position) {
                messages.push(Cow::Owned(notice));
            }
            messages.push(message);
        }
        creel_models::limit_pictures(&mut messages);
        Ok(messages)
    }

    /// A line for each live child, whose spawn a compaction may have removed.
    fn live_children(&self, Scene { host, session, .. }: &Scene<'_>) -> Result<Vec<String>, Halt> {
        if self.compaction.upto == EntryId(0) {
            return Ok(Vec::new());
        }
        let line = |run: &creel_store::Run| {
            let label = run.report.label.as_deref().unwrap_or("(no label)");
            text::one_line(&format!("- {label}, {}: {}", run.report.session_key, text::shorten(&run.task, 200)))
                .into_owned()
        };
        Ok(host.store.read(|db| db.oldest_live_runs_of(session.id, LISTED_CHILDREN))?.iter().map(line).collect())
    }

    /// Replaces the older history with a summary, if it no longer fits `room`. After an error nothing is lost.
    pub async fn compact(&mut self, calls: &ModelCalls<'_>, room: usize) -> Result<Result<(), Error>, Halt> {
        let opening = self.compaction.notice(&[]);
        let notices = self.snapshot.notices(&self.history, &self.clock);
        let entries = self.history.iter().map(|entry| &entry.message);
        let used: usize =
            entries.chain(&opening).chain(notices.iter().map(|(_, notice)| notice)).map(context::size).sum();
        let mut left = if used > room { context::cut(&self.history, room) } else { 0 };
        // What one request cannot hold is summarised piece by piece, each together with the summary so far.
        while left > 0 {
            let count = if self.lacks_summary { left } else { context::piece(&self.history[..left], room) };
            let summary = if self.lacks_summary { None } else { Some(self.summarise(calls, count, room).await?) };
            let summary = match summary {
                Some(Ok(summary)) => summary,
                Some(Err(error)) if !is_about_the_content(error.kind) => return Ok(Err(error)),
                Some(Err(error)) => {
                    tracing::warn!(
                        "{} goes without its older messages for this turn: {error}",
                        calls.scene.session.key
                    );
                    self.lacks_summary = true;
                    format!("{}\n(Later messages could not be summarised.)", self.compaction.summary)
                }
                None => self.compaction.summary.clone(),
            };
            let piece: Vec<Entry> = self.history.drain(..count).collect();
            self.compaction.absorb(&piece, summary, room / 3);
            if !self.lacks_summary {
                calls.scene.host.write(|tx| tx.set_note(calls.scene.session.id, &self.compaction))?;
            }
            left -= count;
        }
        Ok(Ok(()))
    }

    /// A summary of the compaction so far, and of the first `count` entries.
    async fn summarise(
        &self,
        calls: &ModelCalls<'_>,
        count: usize,
        room: usize,
    ) -> Result<Result<String, Error>, Halt> {
        let clipped = context::clip(&self.history[..count], room, |_, _| String::new());
        let opening = self.compaction.notice(&[]);
        let transcript: String = opening.iter().chain(clipped.iter().map(AsRef::as_ref)).map(transcript_line).collect();
        let most_bytes = room / SUMMARY_SHARE;
        let wanted_bytes = most_bytes.min(calls.model.reply_limit() as usize * context::BYTES_PER_TOKEN);
        let system = format!(
            "Summarise this conversation for the agent that will continue it. Keep decisions, facts found, file names, \
             subagents' results and what is left to do. Write only the summary, in at most {} words.",
            (wanted_bytes / BYTES_PER_WORD).min(2000)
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
        calls.pay(reply.usage)?;
        let summary = calls.scene.host.mask.masked(reply.text());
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
}

/// Whether a summary failed because of what it was to summarise, so that failing the turn would fail every later one.
fn is_about_the_content(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::Refused | ErrorKind::BadEntry(_) | ErrorKind::Unreadable)
}

fn transcript_line(message: &Message) -> String {
    let reply: Option<&Reply> = if let Message::Assistant(reply) = message { Some(reply) } else { None };
    let calls: String = reply.into_iter().flat_map(Reply::calls).map(|call| format!("\n[called {call}]")).collect();
    format!("{}: {}{calls}\n\n", message.role(), message.text())
}
