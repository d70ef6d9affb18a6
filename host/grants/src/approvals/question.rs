//! A question to an owner, and its answer. The store keeps both as JSON.

use std::fmt;

use creel_core::AgentId;
use creel_core::config::PolicyOf;
use creel_core::text::{head, listed, one_line};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AskEntry, ExtraGrant};
use crate::Refusal;

const MAX_REASON_BYTES: usize = 2000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub agent: AgentId,
    /// `None` for a direct call.
    pub session_key: Option<String>,
    pub is_from_non_owner: bool,
    pub tool: String,
    /// As the tool would get them, with secrets masked.
    pub arguments: Value,
    pub subject: Subject,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    Call {
        /// The third-party plugin that would run, and its digest.
        plugin: Option<(String, String)>,
        entries: Vec<AskEntry>,
    },
    Access(ExtraGrant),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    AllowOnce,
    AllowAlways,
    Deny,
    /// Nobody answered in time.
    #[schemars(skip)]
    Expired,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    pub decision: Decision,
    /// Who gave it, such as `terminal` or `telegram:1001`.
    pub by: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Question {
    /// Whether an answer to `other` is one to this.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (&self.subject, &other.subject) {
            (Subject::Access(grant), Subject::Access(others)) => grant == others,
            (Subject::Call { plugin, .. }, Subject::Call { plugin: others, .. }) => {
                plugin == others && self.tool == other.tool && self.arguments == other.arguments
            }
            _ => false,
        }
    }

    pub fn grant(&self) -> Option<&ExtraGrant> {
        if let Subject::Access(grant) = &self.subject { Some(grant) } else { None }
    }

    /// The host's own sentence on what a yes does.
    pub fn action(&self) -> String {
        let mut who =
            self.session_key.as_deref().map_or_else(|| format!("agent {}", self.agent), |key| one_line(key).into());
        if self.is_from_non_owner {
            who += ", for someone who is not an owner,";
        }
        match &self.subject {
            Subject::Access(grant) => format!("{who} asks to {grant}, until its request ends."),
            Subject::Call { plugin: None, .. } => format!("{who} asks to call {} once.", self.tool),
            Subject::Call { plugin: Some((plugin, _)), .. } => {
                format!("{who} asks to call {} of the plugin {plugin} once.", self.tool)
            }
        }
    }

    /// The model's own words on why it wants an access.
    pub fn reason(&self) -> Option<&str> {
        self.grant().and_then(|_| self.arguments["reason"].as_str())
    }

    /// What "always" would change in the config. `None` if it cannot be given, as where it would lift a whole group.
    pub fn effect_of_always(&self) -> Option<String> {
        let entries = match &self.subject {
            // A direct call's question has no id to answer it by.
            _ if self.session_key.is_none() => return None,
            Subject::Access(_) => return Some(format!("agent {} keeps this grant", self.agent)),
            Subject::Call { entries, .. } => entries,
        };
        let describe = |AskEntry { policy, entry }: &AskEntry| {
            let whom = match policy.as_ref().filter(|_| entry.is_a_name())? {
                PolicyOf::Everyone => "every agent".into(),
                PolicyOf::Subagents => "subagents".into(),
                PolicyOf::Agent(id) => format!("agent {id}"),
            };
            Some(format!("{entry} leaves the ask list of {whom}"))
        };
        entries.iter().map(describe).collect::<Option<Vec<_>>>().map(listed)
    }

    pub fn refusal(&self, reason: impl Into<String>, fix: Option<String>) -> Refusal {
        let tried = self.grant().map_or_else(|| format!("tool {}", self.tool), ToString::to_string);
        Refusal::new(tried, "approvals", reason, fix)
    }

    pub fn nobody_to_ask(&self) -> Refusal {
        let fix = "make the call from a session or a terminal, or take the tool out of tools.ask";
        self.refusal("it needs an owner's approval, and none can be asked from here", Some(fix.into()))
    }
}

impl Decision {
    pub fn allows(self) -> bool {
        matches!(self, Self::AllowOnce | Self::AllowAlways)
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AllowOnce => "allowed once",
            Self::AllowAlways => "allowed for good",
            Self::Deny => "denied",
            Self::Expired => "expired",
        })
    }
}

impl Answer {
    pub fn new(decision: Decision, by: &str, reason: Option<String>) -> Self {
        let reason = reason.filter(|reason| !reason.trim().is_empty());
        Self { decision, by: by.into(), reason: reason.map(|reason| head(&reason, MAX_REASON_BYTES).into()) }
    }

    pub fn once(by: &str) -> Self {
        Self::new(Decision::AllowOnce, by, None)
    }

    pub fn deny(by: &str, reason: Option<String>) -> Self {
        Self::new(Decision::Deny, by, reason)
    }

    pub fn expired() -> Self {
        Self::new(Decision::Expired, "nobody", None)
    }

    /// `Ok` for a yes, and otherwise the refusal that the caller gets.
    pub fn to_verdict(&self, question: &Question) -> Result<(), Refusal> {
        let reason = match (self.decision, &self.reason) {
            (Decision::AllowOnce | Decision::AllowAlways, _) => return Ok(()),
            (Decision::Expired, _) => "no owner answered in time".into(),
            (Decision::Deny, Some(reason)) => format!("an owner said no: {reason}"),
            (Decision::Deny, None) => "an owner said no".into(),
        };
        Err(question.refusal(reason, None))
    }
}
