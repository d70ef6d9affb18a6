//! What is asked of a model, in no provider's words.

use std::time::Duration;

use creel_core::{Content, Message, Part, Thinking};
use serde_json::Value;

use crate::Offer;

#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// The part of the system prompt that an agent's sessions share, and that providers can cache across them.
    pub system: &'a str,
    /// The end of the system prompt, which is this session's own. It may be empty.
    pub system_end: &'a str,
    pub messages: &'a [&'a Message],
    pub tools: &'a [&'a Offer],
    pub thinking: Option<Thinking>,
    /// How long the provider may send nothing of the reply.
    pub idle_timeout: Duration,
}

impl Request<'_> {
    pub(crate) fn whole_system(&self) -> String {
        [self.system, self.system_end].concat()
    }

    /// The size of the prompt, and of the messages' text, pictures, calls and reasoning. It copies nothing.
    pub(crate) fn content_bytes(&self) -> usize {
        let messages: usize = self.messages.iter().map(|message| message_bytes(message)).sum();
        self.system.len() + self.system_end.len() + messages
    }
}

fn message_bytes(message: &Message) -> usize {
    let block_bytes = |block: &Content| match block {
        Content::Text { text } => text.len(),
        Content::Image { data, .. } => data.len(),
        _ => 0,
    };
    let part_bytes = |part: &Part| match part {
        Part::Text(text) => text.len(),
        Part::Call(call) => call.arguments.len(),
        Part::Opaque(reasoning) => string_bytes(reasoning),
    };
    match message {
        Message::User { text, images, .. } => text.len() + images.iter().map(block_bytes).sum::<usize>(),
        Message::Announce(announce) => announce.reply.len(),
        Message::Assistant(reply) => reply.parts.iter().map(part_bytes).sum(),
        Message::Tool { output, .. } => output.content.iter().map(block_bytes).sum(),
    }
}

fn string_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(string_bytes).sum(),
        Value::Object(fields) => fields.values().map(string_bytes).sum(),
        _ => 0,
    }
}
