//! Names of agents and sessions, and a session's status.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The name of a heartbeat among its agent's jobs, and of its session.
pub const HEARTBEAT: &str = "heartbeat";

const MAX_KEY_BYTES: usize = 512;

/// A name that does not have the required form.
#[derive(Debug, thiserror::Error)]
pub enum NameError {
    #[error("{0:?} is not an agent id: use up to 64 letters, digits, `_` and `-`, such as \"research\"")]
    Agent(String),
    #[error("{0:?} is not a session key: write agent:<id>:<name> in at most 512 bytes, such as agent:main:notes")]
    Key(String),
    #[error("{0:?} is not a session status")]
    Status(String),
}

/// An agent's id, in lower case. It is safe as a file name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct AgentId(String);

impl AgentId {
    /// The agent that exists when the config lists none.
    pub fn main() -> Self {
        Self("main".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for AgentId {
    type Err = NameError;

    fn from_str(id: &str) -> Result<Self, NameError> {
        if crate::text::is_name(id) { Ok(Self(id.to_ascii_lowercase())) } else { Err(NameError::Agent(id.into())) }
    }
}

/// `agent:<id>:<name>`: the address of a session.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionKey {
    agent: AgentId,
    name: String,
}

impl SessionKey {
    /// The agent's default session.
    pub fn main(agent: &AgentId) -> Self {
        Self { agent: agent.clone(), name: "main".into() }
    }

    /// A key for a new subagent. It does not hold the parent's key, so it has one form at any depth.
    pub fn subagent(agent: &AgentId, id: uuid::Uuid) -> Self {
        Self { agent: agent.clone(), name: format!("subagent:{id}") }
    }

    /// Reads a whole key, or a bare name such as `main` as a session of `agent`.
    pub fn relative_to(agent: &AgentId, text: &str) -> Result<Self, NameError> {
        if text.starts_with("agent:") { text.parse() } else { format!("agent:{agent}:{text}").parse() }
    }

    /// The agent that the session belongs to.
    pub fn agent(&self) -> &AgentId {
        &self.agent
    }

    /// What follows `agent:<id>:`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `main`, `subagent`, `cron`, `group` or `other`.
    pub fn kind(&self) -> &'static str {
        let mut parts = self.name.split(':');
        match (parts.next(), parts.next()) {
            (Some("main"), None) => "main",
            (Some("subagent"), Some(_)) => "subagent",
            (Some("cron"), Some(_)) => "cron",
            (_, Some("group")) => "group",
            _ => "other",
        }
    }

    /// Whether it is the session of a cron job or of the heartbeat.
    pub fn is_a_job(&self) -> bool {
        self.kind() == "cron" || self.name() == HEARTBEAT
    }
}

impl FromStr for SessionKey {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let invalid = || NameError::Key(crate::text::shorten(text, 80).into_owned());
        let (agent, name) = text.strip_prefix("agent:").and_then(|rest| rest.split_once(':')).ok_or_else(invalid)?;
        if name.trim().is_empty() || text.len() > MAX_KEY_BYTES || name.contains(char::is_control) {
            return Err(invalid());
        }
        let name = match name.splitn(3, ':').collect::<Vec<_>>()[..] {
            [channel, "direct", peer] => format!("{channel}:dm:{peer}"),
            _ => name.into(),
        };
        Ok(Self { agent: agent.parse()?, name })
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "agent:{}:{}", self.agent, self.name)
    }
}

impl Serialize for SessionKey {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl TryFrom<String> for AgentId {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        text.parse()
    }
}

impl TryFrom<String> for SessionKey {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        text.parse()
    }
}

/// Where a session or a run stands. The runtime sets it, never a model's words.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// It has mail, and waits for a lane or for the runs that it comes after.
    Queued,
    /// A turn is under way.
    Running,
    /// It has live children, or expects a reply.
    Waiting,
    /// It has nothing to do, and takes further messages.
    Idle,
    /// The run ended with an answer.
    Completed,
    /// The run ended with an error.
    Failed,
    /// The run passed its deadline.
    Timeout,
    /// Someone stopped the run.
    Cancelled,
}

impl Status {
    /// Whether work is still to come.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }

    /// The word that the CLI, tools and the store use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Idle => "idle",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
        }
    }
}

impl FromStr for Status {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let deserializer = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(text);
        Self::deserialize(deserializer).map_err(|_| NameError::Status(text.into()))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn direct_is_read_as_dm() {
        let key: SessionKey = "agent:Main:telegram:direct:42".parse().unwrap();
        assert_eq!(key.to_string(), "agent:main:telegram:dm:42");
    }

    #[test]
    fn a_bare_name_belongs_to_the_given_agent() {
        let key = SessionKey::relative_to(&AgentId::main(), "笔记").unwrap();
        assert_eq!(key.to_string(), "agent:main:笔记");
    }

    #[test]
    fn malformed_keys_are_refused() {
        for text in ["main", "agent:main", "agent:main:", "agent:../x:main", "agent:main:a\x1b[2J"] {
            assert!(text.parse::<SessionKey>().is_err(), "{text}");
        }
    }
}
