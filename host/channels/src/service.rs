//! What creel asks of each chat service.

use std::time::Duration;

use creel_core::{Button, Chat};

use crate::content::{Content, Remote};
use crate::fault::{Fault, Result};

#[async_trait::async_trait]
pub trait Service: Send + Sync {
    /// Markdown, in parts that the service takes. The same text always gives the same parts.
    fn split(&self, markdown: &str) -> Vec<String>;

    /// Sends a part with `buttons` below it. `nonce` is the same when a part is tried again.
    async fn send(&self, chat: &Chat, part: &str, buttons: &[Button], nonce: &str) -> Result;

    /// How long to wait between two messages to one chat.
    fn pace(&self, chat: &Chat) -> Duration;

    /// Returns the new thread's id.
    async fn open_thread(&self, chat: &Chat, name: &str) -> Result<String>;

    /// Shows that the bot is typing, and returns for how long; `None` if the service has no such sign.
    async fn typing(&self, chat: &Chat) -> Result<Option<Duration>>;

    async fn fetch(&self, file: &Remote) -> Result<Vec<u8>>;

    /// A message that another refers to. Only a service whose events leave such messages out needs this.
    async fn look_up(&self, _message_id: &str) -> Result<Content> {
        Err(Fault::refused("the service cannot be asked for a message"))
    }
}
