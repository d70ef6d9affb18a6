//! Places in chat services. The store keeps these types as JSON.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The account of a channel that lists none.
pub const DEFAULT_ACCOUNT: &str = "default";

/// A chat service.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(description = "")]
pub enum Channel {
    Telegram,
    Discord,
    Feishu,
}

impl Channel {
    pub const ALL: [Self; 3] = [Self::Telegram, Self::Discord, Self::Feishu];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Telegram => "telegram",
            Self::Discord => "discord",
            Self::Feishu => "feishu",
        }
    }
}

impl std::str::FromStr for Channel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|channel| channel.as_str().eq_ignore_ascii_case(text));
        found.ok_or_else(|| format!("{text:?} is not a channel; the channels are {}", crate::text::listed(Self::ALL)))
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Where a message came from, or goes to.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chat {
    pub channel: Channel,
    pub account: String,
    /// The id of the group, or of the person in a direct chat.
    pub id: String,
    pub thread: Option<String>,
    pub is_group: bool,
    /// Whether a thread can be opened here.
    pub has_threads: bool,
}

impl Chat {
    /// A text that is equal for two chats exactly when they are the same place.
    pub fn address(&self) -> String {
        let kind = if self.is_group { "group" } else { "dm" };
        let thread = self.thread.as_ref().map(|thread| format!(":{thread}")).unwrap_or_default();
        format!("{}:{}:{kind}:{}{thread}", self.channel, self.account, self.id)
    }
}

/// A button below a message. Whoever presses it sends its command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    pub command: String,
}
