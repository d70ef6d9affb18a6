//! A transcript, as the library shows it.

use std::time::{Duration, SystemTime};

use creel_core::Content;
use creel_store::Entry;

/// Who a message is from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// A person, another session, a subagent's result, or a notice from the host.
    User,
    /// The model, or a component brain.
    Assistant,
    /// The result of a tool call.
    Tool,
}

/// One message of a conversation.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// Its words, as a model reads them.
    pub text: String,
    /// The pictures of a user's message or of a tool's result.
    pub pictures: Vec<Content>,
    /// The calls that an assistant's message asks for.
    pub tool_calls: Vec<ToolCall>,
    /// The id of the call that a tool's result answers.
    pub tool_call_id: Option<String>,
    /// Whether it is the result of a call that failed or was refused.
    pub is_error: bool,
}

/// A request to run a tool.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ToolCall {
    /// Unique within its conversation.
    pub id: String,
    /// The tool.
    pub name: String,
    /// JSON as the model wrote it, which may be broken.
    pub arguments: String,
}

/// A stored message.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct TranscriptEntry {
    /// Unique within the home. A later entry has a higher one.
    pub id: i64,
    /// When it was stored.
    pub time: SystemTime,
    /// The message.
    pub message: Message,
}

impl Message {
    pub(crate) fn of(stored: &creel_core::Message) -> Self {
        let mut message = Self {
            role: Role::User,
            text: stored.text().into_owned(),
            pictures: stored.pictures().cloned().collect(),
            tool_calls: Vec::new(),
            tool_call_id: None,
            is_error: false,
        };
        match stored {
            creel_core::Message::User { .. } | creel_core::Message::Announce(_) => {}
            creel_core::Message::Assistant(reply) => {
                message.role = Role::Assistant;
                message.tool_calls = reply.calls().map(ToolCall::of).collect();
            }
            creel_core::Message::Tool { call_id, output, .. } => {
                message.role = Role::Tool;
                message.tool_call_id = Some(call_id.clone());
                message.is_error = output.is_error;
            }
        }
        message
    }
}

impl ToolCall {
    fn of(call: &creel_core::ToolCall) -> Self {
        Self { id: call.id.clone(), name: call.name.clone(), arguments: call.arguments.clone() }
    }
}

impl TranscriptEntry {
    pub(crate) fn of(entry: &Entry) -> Self {
        let since_epoch = Duration::from_millis(entry.at.try_into().unwrap_or(0));
        Self { id: entry.id.0, time: SystemTime::UNIX_EPOCH + since_epoch, message: Message::of(&entry.message) }
    }
}
