//! What a model is no longer sent, because its provider rejected it. The stored transcript keeps it all.
//!
//! A provider does not say which entry it rejects. So more and more is withheld until a request gets through, and only
//! then is that remembered. This keeps one bad entry from failing every later turn.

use std::collections::BTreeSet;

use creel_core::{Content, Message, Part};
use creel_models::Suspect;
use creel_store::{Entry, EntryId, Note};
use serde::{Deserialize, Serialize};

const LEFT_OUT: &str = "[This is left out, because the provider rejected a request that held it.]";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Withheld {
    /// Replies up to this one go without their reasoning.
    reasoning_upto: EntryId,
    /// The entries that go without their pictures.
    pictures: BTreeSet<EntryId>,
    /// The entries that go with none of their content.
    contents: BTreeSet<EntryId>,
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
    /// What earlier turns left after the last reply, and so no provider has accepted.
    Unanswered,
    /// The reply before that.
    LastReply,
    AllPictures,
}

impl Remedy {
    /// What may help against a rejection, with the smallest loss first.
    pub fn for_bad_entry(suspect: Suspect) -> &'static [Self] {
        match suspect {
            Suspect::Reasoning => &[Self::Reasoning, Self::Unanswered],
            Suspect::Picture => &[Self::NewPictures, Self::AllPictures, Self::Unanswered],
            Suspect::Unknown => {
                &[Self::NewPictures, Self::Unanswered, Self::Reasoning, Self::LastReply, Self::AllPictures]
            }
        }
    }

    /// A refusal stands for the turn that met it. It only must not fall on the turns after it.
    pub const FOR_REFUSAL: &[Self] = &[Self::Unanswered];
}

impl Withheld {
    /// Applies the first of `remedies` that withholds anything more from `history`, and returns it. `turn_start` is the
    /// last entry before this turn.
    pub fn extend(&mut self, remedies: &[Remedy], history: &[Entry], turn_start: EntryId) -> Option<Remedy> {
        let last_reply = history.iter().rposition(|entry| matches!(entry.message, Message::Assistant(_)));
        let new = &history[last_reply.map_or(0, |position| position + 1)..];
        let unanswered = || new.iter().map(|entry| entry.id).filter(|id| *id <= turn_start);
        let with_pictures = |entries: &[Entry]| -> Vec<EntryId> {
            entries.iter().filter(|entry| entry.message.pictures().next().is_some()).map(|entry| entry.id).collect()
        };
        remedies.iter().copied().find(|remedy| {
            let before = self.clone();
            match remedy {
                Remedy::Reasoning => {
                    let last = history.iter().rfind(|entry| has_reasoning(&entry.message));
                    self.reasoning_upto = last.map_or(self.reasoning_upto, |entry| entry.id);
                }
                Remedy::NewPictures => self.pictures.extend(with_pictures(new)),
                Remedy::Unanswered => self.contents.extend(unanswered()),
                Remedy::LastReply if unanswered().next().is_none() => {}
                Remedy::LastReply => self.contents.extend(last_reply.map(|position| history[position].id)),
                Remedy::AllPictures => self.pictures.extend(with_pictures(history)),
            }
            *self != before
        })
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
