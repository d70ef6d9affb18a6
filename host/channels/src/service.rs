//! What each chat service must provide.

use std::time::Duration;

use creel_core::Chat;

use crate::content::Content;
use crate::inbox::Inbox;

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(60 * 60);

#[async_trait::async_trait]
pub trait Service: Send + Sync {
    /// Hands messages to `inbox` for as long as one connection lasts. A message is acknowledged only once it is stored.
    async fn listen(&self, inbox: &Inbox) -> Result;

    /// Markdown, in parts that the service takes. The same text always gives the same parts.
    fn split(&self, markdown: &str) -> Vec<String>;

    /// `nonce` is the same when a part is tried again.
    async fn send(&self, chat: &Chat, part: &str, nonce: &str) -> Result;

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

/// A file that a message carries.
#[derive(Debug)]
pub struct Remote {
    pub name: String,
    /// What the service needs to find it.
    pub locator: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// Nothing will work until the operator acts.
    #[error("{0}")]
    Login(String),
    /// The same may work later.
    #[error("{cause}")]
    Passing { cause: String, retry_after: Option<Duration> },
    /// The service will never take this request. The code is its own.
    #[error("{cause}")]
    Refused { cause: String, code: i64 },
}

pub type Result<T = ()> = std::result::Result<T, Fault>;

impl Fault {
    pub fn passing(cause: impl ToString) -> Self {
        Self::Passing { cause: cause.to_string(), retry_after: None }
    }

    pub fn refused(cause: impl ToString) -> Self {
        Self::Refused { cause: cause.to_string(), code: 0 }
    }
}

impl From<creel_runtime::Error> for Fault {
    fn from(error: creel_runtime::Error) -> Self {
        Self::passing(error)
    }
}

impl From<tokio_tungstenite::tungstenite::Error> for Fault {
    fn from(error: tokio_tungstenite::tungstenite::Error) -> Self {
        Self::passing(format_args!("the connection failed: {error}"))
    }
}

/// Longer waits after each failure in a row.
#[derive(Default)]
pub struct Backoff(u32);

impl Backoff {
    /// Waits as long as the service asked, or else a while. Only the first failure in a row is told of.
    pub async fn wait(&mut self, fault: &Fault, tell: impl FnOnce()) {
        let own = (FIRST_WAIT * 2_u32.pow(self.0.min(8))).min(LONGEST_WAIT).mul_f64(0.75 + fastrand::f64() / 2.0);
        let asked = if let Fault::Passing { retry_after, .. } = fault { *retry_after } else { None };
        if self.0 == 0 {
            tell();
        }
        self.0 = self.0.saturating_add(1);
        tokio::time::sleep(asked.map_or(own, |asked| asked.clamp(FIRST_WAIT / 4, LONGEST_ASKED_WAIT))).await;
    }
}
