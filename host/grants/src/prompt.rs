//! Which of a workspace's files go into a session's system prompt.

use creel_core::config::HEARTBEAT;
use creel_core::{Chat, SessionKey};

use crate::{Chain, Step};

/// The files that a prompt can hold, in the order that it holds them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PromptFile {
    Agents,
    Tools,
    Soul,
    Identity,
    User,
    Heartbeat,
    Memory,
}

impl PromptFile {
    pub const ALL: [Self; 7] =
        [Self::Agents, Self::Tools, Self::Soul, Self::Identity, Self::User, Self::Heartbeat, Self::Memory];

    pub fn name(self) -> &'static str {
        match self {
            Self::Agents => "AGENTS.md",
            Self::Tools => "TOOLS.md",
            Self::Soul => "SOUL.md",
            Self::Identity => "IDENTITY.md",
            Self::User => "USER.md",
            Self::Heartbeat => "HEARTBEAT.md",
            Self::Memory => "MEMORY.md",
        }
    }

    /// Whether it gives the agent its character.
    pub fn is_character(self) -> bool {
        matches!(self, Self::Soul | Self::Identity)
    }

    /// Whether a turn of `session` gets the file. `origin` is the chat that its request came from.
    pub fn is_shown(self, chain: &Chain, session: &SessionKey, origin: Option<&Chat>) -> bool {
        let is_in_group = session.kind() == "group" || origin.is_some_and(|chat| chat.is_group);
        match self {
            Self::Agents | Self::Tools => true,
            _ if chain.depth() > 0 => false,
            Self::Soul | Self::Identity => true,
            _ if chain.is_from_non_owner() => false,
            Self::Heartbeat if session.name() == HEARTBEAT => true,
            Self::User => !is_in_group,
            Self::Heartbeat | Self::Memory => !is_in_group && session.kind() != "cron",
        }
    }
}

/// The chain under which the character files are read, if it is not `chain` itself. The agent keeps its character for
/// someone who is not an owner, whose tools still cannot see those files.
pub fn chain_for_character(chain: &Chain) -> Option<Chain> {
    if !chain.is_from_non_owner() {
        return None;
    }
    let mut own = chain.clone();
    own.steps.retain(|step| *step != Step::NonOwner);
    Some(own)
}
