use creel_core::Status;
use tokio::sync::broadcast::{Receiver, error::RecvError};

use crate::SubagentResult;

/// Progress, for display. The store is the truth: a reader that falls behind misses events and loses nothing.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named for what they hold")]
pub enum Event {
    /// A session's status changed.
    #[non_exhaustive]
    Status { session_key: String, parent: Option<String>, label: Option<String>, depth: u32, status: Status },
    /// A piece of a reply, as the model streams it.
    #[non_exhaustive]
    Text { session_key: String, text: String },
    /// A piece of a model's thinking, if the session's `thinking` is `stream`.
    #[non_exhaustive]
    Thinking { session_key: String, text: String },
    /// A request to a model failed, and what it streamed is void.
    #[non_exhaustive]
    Retry { session_key: String, cause: String },
    /// A tool call is about to pass the gate.
    #[non_exhaustive]
    ToolCall { session_key: String, tool: String, arguments: String },
    /// A tool call has ended. `text` is its result as a model reads it, with secrets masked. `was_refused` tells an
    /// error that a grant or an owner caused from one of the tool's own.
    #[non_exhaustive]
    ToolResult { session_key: String, tool: String, arguments: String, text: String, is_error: bool, was_refused: bool },
    /// A piece of what a native program prints, while a call waits for it. Secrets are masked, but control characters
    /// are not escaped. `session_key` is empty if the call is a [`Caller`](crate::Caller)'s.
    #[non_exhaustive]
    Output { session_key: String, text: String },
    /// A session waits for an owner. [`Runtime::approve`](crate::Runtime::approve) or
    /// [`Runtime::deny`](crate::Runtime::deny) answers it by its `id`. `text` is safe to show in a terminal.
    #[non_exhaustive]
    Approval { session_key: String, id: String, text: String },
    /// A turn ended.
    #[non_exhaustive]
    Reply { session_key: String, text: String, error: Option<String> },
    /// A subagent that was spawned with `announce: "channel"` ended.
    Delivered(SubagentResult),
}

/// A subscription to [`Event`]s.
pub struct Events(pub(crate) Receiver<Event>);

impl Events {
    /// The next event; `None` once the runtime is gone.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            match self.0.recv().await {
                Err(RecvError::Lagged(_)) => {}
                received => return received.ok(),
            }
        }
    }
}
