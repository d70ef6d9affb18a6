//! Messages on their way to a chat, and people who ask to be let in.

use creel_core::{Button, Chat, Millis};
use serde::Serialize;

use super::SessionId;

/// A message to queue for a chat.
#[derive(Debug, Clone)]
pub struct ChatMessage {
    pub chat: Chat,
    pub text: String,
    /// It is not queued if so many are waiting for that chat already.
    pub max_waiting: u64,
}

/// A message in the outbox.
#[derive(Debug, Clone)]
pub struct Outgoing {
    pub id: i64,
    /// The same at every try, for services that can drop a repeat.
    pub nonce: String,
    pub chat: Chat,
    /// The subagent in whose thread it belongs.
    pub bound: Option<SessionId>,
    pub text: String,
    /// They go below its last part.
    pub buttons: Vec<Button>,
    pub parts_sent: usize,
    pub queued_at: Millis,
    /// Why the service refused it for good.
    pub refusal: Option<String>,
}

/// Someone who has asked to be paired, or has been.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pairing {
    pub channel: String,
    pub account: String,
    pub sender: String,
    pub name: String,
    /// `None` once approved.
    pub code: Option<String>,
}

pub struct PairingRequest {
    pub chat: Chat,
    pub sender: String,
    pub name: String,
    pub code: String,
    /// The message that tells the sender the code.
    pub notice: String,
    pub code_lasts: Millis,
    /// For the chat's account.
    pub max_open_codes: u32,
}
