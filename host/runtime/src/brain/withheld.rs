//! What a model is no longer sent, because its provider rejected it. The stored transcript keeps it all.
//!
//! A provider does not say which entry it rejects. So more and more is withheld until a request gets through, and only
//! then is that remembered. This keeps one bad entry from failing every later turn.

use std::collections::BTreeSet;

use creel_core::{Content, Message, Part};
use creel_models::{ErrorKind, Suspect};
use creel_store::{Entry, EntryId, Note};
use serde::{Deserialize, Serialize};

const LEFT_OUT: &str = "[This is left out, because the provider rejected a request that held it.]";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Withheld {
    /// Replies up to this one go without their reasoning.
    pub reasoning_upto: EntryId,
    /// The entries that go without their pictures.
    pictures: BTreeSet<EntryId>,
    /// The entries that go with none of their content.
    contents: BTreeSet<EntryId>,
    /// The entries that were new in a turn which failed on a rejection. They are still sent.
    suspects: BTreeSet<EntryId>,
}

impl Note for Withheld {
    const NAME: &str = "withheld";
}

/// Something more to withhold.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Remedy {
    Reasoning,
    /// The pictures that came after the last reply.
    NewPictures,
    AllPictures,
    /// The words of the suspects.
    Suspects,
    /// The words of the last reply, and of all that earlier turns left after it.
    LastExchange,
}

impl Remedy {
    /// What may help against an error, with the smallest loss first. Nothing, unless the error is a rejection.
    pub fn for_error(kind: ErrorKind) -> &'static [Self] {
        use Remedy::{AllPictures, LastExchange, NewPictures, Reasoning, Suspects};
        match kind {
            ErrorKind::BadEntry(Suspect::Reasoning) => &[Reasoning, Suspects, LastExchange],
            ErrorKind::BadEntry(Suspect::Picture) => &[NewPictures, AllPictures, Suspects, LastExchange],
            ErrorKind::BadEntry(Suspect::Unknown) => &[NewPictures, Suspects, Reasoning, AllPictures, LastExchange],
            // A refused turn fails. Only earlier turns' words are withheld, so that they do not get later turns refused.
            ErrorKind::Refused => &[Suspects, LastExchange],
            _ => &[],
        }
    }
}

/// Parts `history` into what ends with the last reply, and what no provider has answered yet.
fn split_at_last_reply(history: &[Entry]) -> (&[Entry], &[Entry]) {
    let last_reply = history.iter().rposition(|entry| matches!(entry.message, Message::Assistant(_)));
    history.split_at(last_reply.map_or(0, |position| position + 1))
}

impl Withheld {
    /// Notes that the turn which began after `turn_start` failed on a rejection.
    pub fn suspect(&mut self, history: &[Entry], turn_start: EntryId) {
        let unanswered = split_at_last_reply(history).1.iter().map(|entry| entry.id);
        self.suspects = unanswered.filter(|id| *id > turn_start || self.suspects.contains(id)).collect();
    }

    /// Whether an earlier turn was rejected, and nothing has been answered since. Words are withheld only then, since
    /// one rejection may be the provider's own mistake.
    pub fn was_rejected_before(&self, history: &[Entry], turn_start: EntryId) -> bool {
        split_at_last_reply(history).1.iter().any(|entry| entry.id <= turn_start && self.suspects.contains(&entry.id))
    }

    /// Withholds what `remedy` names from `history`, and returns whether that is anything more than before.
    pub fn extend(&mut self, remedy: Remedy, history: &[Entry], turn_start: EntryId) -> bool {
        let before = self.clone();
        let (answered, unanswered) = split_at_last_reply(history);
        let left_by_earlier_turns = unanswered.iter().map(|entry| entry.id).filter(|id| *id <= turn_start);
        match remedy {
            Remedy::Reasoning => {
                let last = history.iter().rfind(|entry| has_reasoning(&entry.message));
                self.reasoning_upto = last.map_or(self.reasoning_upto, |entry| entry.id);
            }
            Remedy::NewPictures => self.pictures.extend(with_pictures(unanswered)),
            Remedy::AllPictures => self.pictures.extend(with_pictures(history)),
            Remedy::Suspects | Remedy::LastExchange if !self.was_rejected_before(history, turn_start) => {}
            Remedy::Suspects => self.contents.extend(left_by_earlier_turns.filter(|id| self.suspects.contains(id))),
            Remedy::LastExchange => {
                self.contents.extend(left_by_earlier_turns.chain(answered.last().map(|entry| entry.id)))
            }
        }
        *self != before
    }

    /// How many entries go without something other than their reasoning.
    pub fn entry_count(&self) -> usize {
        self.pictures.len() + self.contents.len()
    }

    /// Takes what is withheld out of a copy of an entry.
    pub fn apply(&self, Entry { id, message, .. }: &mut Entry) {
        let is_emptied = self.contents.contains(id);
        if let Message::Assistant(reply) = message
            && (is_emptied || *id <= self.reasoning_upto)
        {
            reply.parts.retain(|part| !matches!(part, Part::Opaque(_)));
            for part in &mut reply.parts {
                if let Part::Call(call) = part {
                    call.opaque = None;
                }
            }
        }
        if is_emptied {
            empty(message);
        } else if self.pictures.contains(id) {
            message
                .keep_pictures(0, "A picture is left out here, because the provider rejected a request that held it.");
        }
    }
}

fn with_pictures(entries: &[Entry]) -> impl Iterator<Item = EntryId> {
    entries.iter().filter(|entry| entry.message.pictures().next().is_some()).map(|entry| entry.id)
}

fn has_reasoning(message: &Message) -> bool {
    let Message::Assistant(reply) = message else { return false };
    reply.parts.iter().any(|part| matches!(part, Part::Opaque(_))) || reply.calls().any(|call| call.opaque.is_some())
}

/// Calls and results stay, without their content, since providers want each call answered.
fn empty(message: &mut Message) {
    match message {
        Message::User { text, images, .. } => {
            *text = LEFT_OUT.into();
            images.clear();
        }
        Message::Announce(announce) => {
            announce.reply = LEFT_OUT.into();
            announce.last_calls.clear();
            announce.draft = None;
        }
        Message::Tool { output, .. } => output.content = vec![Content::Text { text: LEFT_OUT.into() }],
        Message::Assistant(reply) => {
            for part in &mut reply.parts {
                match part {
                    Part::Text(text) => *text = LEFT_OUT.into(),
                    Part::Call(call) => call.arguments.clear(),
                    Part::Opaque(_) => {}
                }
            }
        }
    }
}
