//! A question to an owner, and its answer. The store keeps both as JSON.

use std::fmt;

use creel_core::config::PolicyOf;
use creel_core::text::{fenced, head, listed, one_line, shorten};
use creel_core::{AgentId, Button};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AskEntry, ExtraGrant};
use crate::Refusal;

/// Of each argument, so that a long one cannot push another out of sight.
const SHOWN_BYTES: usize = 2000;
const SHOWN_ARGUMENTS: usize = 16;
/// A line that the terminal wraps would lose its margin.
const LINE_CHARS: usize = 72;
const NOT_ALL_SHOWN: &str = "Not all of that is shown. `creel approvals list` has the whole.";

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
    pub fn always(&self) -> Option<String> {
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

    /// For a terminal. Each line of the model's has a margin, so none can pose as the host's.
    pub fn text(&self) -> String {
        self.text_within(SHOWN_BYTES, SHOWN_ARGUMENTS)
    }

    pub fn whole_text(&self) -> String {
        self.text_within(usize::MAX, usize::MAX)
    }

    /// For a chat. `id` is what answers it.
    pub fn markdown(&self, id: &str) -> String {
        let mut text = format!("Approval needed:\n{}\n", fenced(&self.text()));
        let choices = if self.always().is_some() { "allow-once, allow-always or deny" } else { "allow-once or deny" };
        text += &format!("Answer with `/approve {id}` and {choices}.");
        text
    }

    pub fn buttons(&self, id: &str) -> Vec<Button> {
        let always = self.always().map(|_| ("Always", "allow-always"));
        let choices = [Some(("Allow once", "allow-once")), always, Some(("Deny", "deny"))].into_iter().flatten();
        choices.map(|(label, word)| Button { label: label.into(), command: format!("/approve {id} {word}") }).collect()
    }

    pub fn refusal(&self, reason: impl Into<String>, fix: Option<String>) -> Refusal {
        let tried = self.grant().map_or_else(|| format!("tool {}", self.tool), ToString::to_string);
        Refusal::new(tried, "approvals", reason, fix)
    }

    pub fn nobody_to_ask(&self) -> Refusal {
        let fix = "make the call from a session or a terminal, or take the tool out of tools.ask";
        self.refusal("it needs an owner's approval, and none can be asked from here", Some(fix.into()))
    }

    fn text_within(&self, bytes: usize, arguments: usize) -> String {
        let (heading, said): (_, Vec<String>) = match self.reason() {
            Some(reason) => ("The model's reason, which nobody has checked:", vec![reason.into()]),
            None if self.grant().is_some() => ("", Vec::new()),
            None => {
                let fields = self.arguments.as_object().into_iter().flatten();
                let spelt = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
                let field = |(name, value): (&String, &Value)| format!("{}: {}", one_line(name), spelt(value));
                ("With these arguments:", fields.map(field).collect())
            }
        };
        let mut lines = vec![self.action()];
        lines.extend((!said.is_empty()).then(|| heading.into()));
        for field in said.iter().take(arguments) {
            lines.extend(in_margin(&shorten(field, bytes)));
        }
        if said.len() > arguments || said.iter().any(|field| field.len() > bytes) {
            lines.push(NOT_ALL_SHOWN.into());
        }
        lines.extend(self.always().map(|change| format!("With \"always\", {change}.")));
        lines.join("\n")
    }
}

/// A field's later lines are indented, so that they cannot pose as another field.
fn in_margin(field: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for line in field.trim_end_matches('\n').split('\n') {
        let characters: Vec<char> = one_line(line).chars().collect();
        // An empty line has no chunk, and still counts.
        for piece in characters.chunks(LINE_CHARS).chain(characters.is_empty().then_some(&[][..])) {
            let margin = if lines.is_empty() { "│ " } else { "│   " };
            lines.push(margin.chars().chain(piece.iter().copied()).collect());
        }
    }
    lines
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
        Self { decision, by: by.into(), reason: reason.map(|reason| head(&reason, SHOWN_BYTES).into()) }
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

    /// What the caller is told of a no.
    pub fn check(&self, question: &Question) -> Result<(), Refusal> {
        let reason = match (self.decision, &self.reason) {
            (Decision::AllowOnce | Decision::AllowAlways, _) => return Ok(()),
            (Decision::Expired, _) => "no owner answered in time".into(),
            (Decision::Deny, Some(reason)) => format!("an owner said no: {reason}"),
            (Decision::Deny, None) => "an owner said no".into(),
        };
        Err(question.refusal(reason, None))
    }
}
