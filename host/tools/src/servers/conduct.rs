//! Bounds what a server may send, and holds what a transport finds: its first fault, and news of its tools.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rmcp::model::{ServerJsonRpcMessage, ServerNotification};
use tokio::sync::watch;

use super::error::{ServerError, failed};

pub(super) const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// These two count from the start of one call to the start of the next. `rmcp` queues messages without limit.
const MAX_MESSAGES: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Conduct {
    fault: watch::Sender<Option<ServerError>>,
    messages: AtomicUsize,
    bytes: AtomicUsize,
    has_changed_tools: AtomicBool,
}

impl Conduct {
    pub fn begin_call(&self) {
        self.messages.store(0, Relaxed);
        self.bytes.store(0, Relaxed);
    }

    pub fn count_message(&self) -> Result<(), ServerError> {
        if self.messages.fetch_add(1, Relaxed) >= MAX_MESSAGES {
            return Err(self.fail(failed(format_args!("it sent more than {MAX_MESSAGES} messages for one call"))));
        }
        Ok(())
    }

    pub fn count_bytes(&self, bytes: usize) -> Result<(), ServerError> {
        if self.bytes.fetch_add(bytes, Relaxed) + bytes > MAX_BYTES {
            return Err(self.fail(failed(format_args!("it sent more than {} MiB for one call", MAX_BYTES >> 20))));
        }
        Ok(())
    }

    /// `rmcp` handles a notification in a task of its own, which the next call could overtake.
    pub fn note_news(&self, message: &ServerJsonRpcMessage) {
        if let ServerJsonRpcMessage::Notification(sent) = message
            && matches!(sent.notification, ServerNotification::ToolListChangedNotification(_))
        {
            self.has_changed_tools.store(true, Relaxed);
        }
    }

    /// Whether the server has said that its tools have changed, since this was last asked.
    pub fn take_news(&self) -> bool {
        self.has_changed_tools.swap(false, Relaxed)
    }

    pub fn message_too_large(&self) -> ServerError {
        self.fail(failed(format_args!("it sent a message of more than {} MiB", MAX_MESSAGE_BYTES >> 20)))
    }

    /// Makes the connection unusable, and returns `fault`.
    pub fn fail(&self, fault: ServerError) -> ServerError {
        self.fault.send_modify(|first| {
            first.get_or_insert_with(|| fault.clone());
        });
        fault
    }

    pub fn fault(&self) -> Option<ServerError> {
        self.fault.borrow().clone()
    }

    /// Returns once there is a fault.
    pub async fn until_fault(&self) {
        let _ = self.fault.subscribe().wait_for(Option::is_some).await;
    }
}
