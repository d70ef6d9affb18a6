//! How a turn ends: by its brain's last word, or by a stop from outside.

use serde_json::Value;

use crate::Status;

/// The reply of a brain that has nothing to add. What it said before stays its answer.
pub const NO_REPLY: &str = "NO_REPLY";
/// The reply that ends an exchange between two sessions.
const REPLY_SKIP: &str = "REPLY_SKIP";

/// How a turn ended.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    pub reply: String,
    pub data: Option<Value>,
    pub error: Option<String>,
}

impl Outcome {
    pub fn failed(error: impl ToString) -> Self {
        Self { error: Some(error.to_string()), ..Self::default() }
    }

    pub fn status(&self) -> Status {
        if self.error.is_some() { Status::Failed } else { Status::Completed }
    }

    /// The reply, unless it is blank or [`NO_REPLY`].
    pub fn said(&self) -> Option<&str> {
        let says_nothing = matches!(self.reply.trim(), "" | NO_REPLY);
        (!says_nothing).then_some(&self.reply)
    }

    /// The reply to keep as a result and to pass on: as [`Self::said`], and not `REPLY_SKIP` either.
    pub fn answer(&self) -> Option<&str> {
        self.said().filter(|reply| reply.trim() != REPLY_SKIP)
    }
}

/// Why a session and its descendants are cut short.
#[derive(Debug, Clone, PartialEq)]
pub enum Stop {
    ByUser,
    ByParent,
    Timeout {
        /// What the model had streamed of an unfinished reply.
        partial: String,
    },
}

impl Stop {
    pub fn status(&self) -> Status {
        match self {
            Self::ByUser | Self::ByParent => Status::Cancelled,
            Self::Timeout { .. } => Status::Timeout,
        }
    }

    /// Whether the stopped session's parent is told. A parent that stopped it knows already.
    pub fn is_announced(&self) -> bool {
        *self != Self::ByParent
    }

    pub fn reason(&self, is_subagent: bool) -> &'static str {
        match self {
            Self::ByUser | Self::ByParent => "it was stopped",
            Self::Timeout { .. } if is_subagent => "it ran past its time limit (runTimeoutSeconds)",
            Self::Timeout { .. } => "it ran past its time limit (agents.defaults.timeoutSeconds)",
        }
    }

    pub fn partial_reply(&self) -> Option<&str> {
        match self {
            Self::Timeout { partial } if !partial.is_empty() => Some(partial),
            _ => None,
        }
    }
}
