//! Where a subagent's result and a session's answer go.
//!
//! One commit can end many runs, so the store asks these rules as it goes. They are pure.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Chat, Message, Outcome, Sender, SessionKey};

/// Who hears of a run's end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(description = "")]
pub enum AnnounceTo {
    #[default]
    Parent,
    Channel,
    None,
}

/// What decides where the result of a run goes.
pub struct EndedRun {
    /// What the spawn asked for.
    pub announce: AnnounceTo,
    /// Whether a later message from the parent started the run, and not the spawn.
    pub is_follow_up: bool,
    /// The chat that the subagent is bound to. Its `thread` is `None` while no thread is open.
    pub bound_chat: Option<Chat>,
    /// The chat that the parent's request came from.
    pub origin: Option<Chat>,
}

#[derive(Debug, PartialEq)]
pub struct Route {
    pub announce: AnnounceTo,
    /// A chat that gets the result as well.
    pub chat: Option<Chat>,
    /// Whether that message belongs in the subagent's thread, should one be open when it is sent.
    pub is_for_thread: bool,
}

impl EndedRun {
    pub fn route(self) -> Route {
        // A follow-up is a question from the parent, so its answer goes there whatever the spawn said.
        let announce = if self.is_follow_up { AnnounceTo::Parent } else { self.announce };
        match self.bound_chat {
            Some(bound) if bound.thread.is_some() => Route { announce, chat: Some(bound), is_for_thread: true },
            // With no thread, the chat was promised only the first result.
            Some(bound) if !self.is_follow_up => {
                Route { announce, chat: Some(self.origin.unwrap_or(bound)), is_for_thread: true }
            }
            _ => {
                let chat = self.origin.filter(|_| announce == AnnounceTo::Channel);
                Route { announce, chat, is_for_thread: false }
            }
        }
    }
}

/// A `sessions_send` whose replies are going back and forth, at the moment when one side's turn has ended.
pub struct Exchange {
    pub speaker: SessionKey,
    /// How many replies have been passed on so far.
    pub replies: u32,
    pub max_replies: u32,
    /// Whether the other side's tool call is waiting for this very answer.
    pub is_awaited: bool,
}

/// What the other side of an exchange is told.
#[derive(Debug, PartialEq)]
pub enum Relay {
    /// Its own answer goes back to the speaker.
    GoOn(Message),
    Last(Message),
    Nothing,
}

impl Exchange {
    pub fn relay(self, outcome: &Outcome) -> Relay {
        if let Some(error) = &outcome.error {
            return match self.replies {
                0 => Relay::Last(Message::from(Sender::Host, format!("{} gave no reply: {error}", self.speaker))),
                _ => Relay::Nothing,
            };
        }
        match outcome.answer() {
            Some(answer) if self.replies + 1 < self.max_replies => {
                Relay::GoOn(Message::from(Sender::ReplyFrom(self.speaker), answer))
            }
            None if !self.is_awaited => Relay::Nothing,
            _ => Relay::Last(Message::from(Sender::Session(self.speaker), &outcome.reply)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AgentId, Channel};

    fn chat(id: &str, thread: Option<&str>) -> Chat {
        let thread = thread.map(String::from);
        Chat {
            channel: Channel::Discord,
            account: "a".into(),
            id: id.into(),
            thread,
            is_group: true,
            has_threads: true,
        }
    }

    fn route(announce: AnnounceTo, is_follow_up: bool, bound_chat: Option<Chat>) -> (AnnounceTo, Option<Chat>) {
        let route = EndedRun { announce, is_follow_up, bound_chat, origin: Some(chat("origin", None)) }.route();
        (route.announce, route.chat)
    }

    #[test]
    fn a_follow_up_is_answered_to_the_parent_and_reaches_a_chat_only_in_a_thread() {
        let thread = Some(chat("bound", Some("7")));
        assert_eq!(route(AnnounceTo::Channel, true, None), (AnnounceTo::Parent, None));
        assert_eq!(route(AnnounceTo::None, true, Some(chat("bound", None))), (AnnounceTo::Parent, None));
        assert_eq!(route(AnnounceTo::None, true, thread.clone()), (AnnounceTo::Parent, thread));
    }

    #[test]
    fn a_first_result_goes_to_the_requests_chat_if_it_was_meant_for_a_chat_and_has_no_thread() {
        let origin = Some(chat("origin", None));
        assert_eq!(route(AnnounceTo::Parent, false, None), (AnnounceTo::Parent, None));
        assert_eq!(route(AnnounceTo::Channel, false, None), (AnnounceTo::Channel, origin.clone()));
        assert_eq!(route(AnnounceTo::Parent, false, Some(chat("bound", None))), (AnnounceTo::Parent, origin));
    }

    #[test]
    fn an_exchange_ends_at_its_limit_or_a_skip_and_a_waiting_call_always_gets_an_answer() {
        let speaker = SessionKey::main(&AgentId::main());
        let relay = |reply: &str, replies, is_awaited| {
            let outcome = Outcome { reply: reply.into(), ..Outcome::default() };
            Exchange { speaker: speaker.clone(), replies, max_replies: 2, is_awaited }.relay(&outcome)
        };
        let last = |text: &str| Relay::Last(Message::from(Sender::Session(speaker.clone()), text));
        assert_eq!(relay("hi", 0, false), Relay::GoOn(Message::from(Sender::ReplyFrom(speaker.clone()), "hi")));
        assert_eq!(relay("hi", 1, false), last("hi"));
        assert_eq!(relay("REPLY_SKIP", 0, false), Relay::Nothing);
        assert_eq!(relay("REPLY_SKIP", 0, true), last("REPLY_SKIP"));
    }
}
