//! What `sessions_spawn` takes, and the checks that need nothing but that.

use std::collections::BTreeMap;

use creel_core::path::GuestPath;
use creel_core::routing::AnnounceTo;
use creel_core::rules::{NetRule, ProgramRule, ToolPattern};
use creel_core::{Budget, Thinking, text};
use creel_grants::SpawnLimits;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::{Result, failed};
use super::spawn_files::Attachment;
use crate::request::MAX_MESSAGE_BYTES;

const MAX_LABEL_CHARS: usize = 256;
const MAX_LIST: usize = 256;
const MAX_PATH_BYTES: usize = 4096;

/// Start a subagent on a task, and return at once. It has none of your history, and at most your authority.
/// Its result comes later as a message.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Spawn {
    pub task: String,
    pub label: Option<String>,
    pub agent_id: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    /// 0: none.
    pub run_timeout_seconds: Option<u32>,
    /// session: it stays for follow-up messages.
    pub mode: Option<Mode>,
    pub cleanup: Option<Cleanup>,
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    tools: Option<Tools>,
    /// Only these. Naming only read leaves nothing writable.
    grants: Option<Grants>,
    pub workspace: Option<Workspace>,
    /// For its whole subtree.
    pub budget: Option<Budget>,
    /// Paths or URL rules that only it may change.
    #[serde(default)]
    pub claims: Vec<String>,
    /// Labels that must succeed first; it gets their results.
    #[serde(default)]
    pub after: Vec<String>,
    pub skills: Option<Vec<String>>,
    pub announce: Option<AnnounceTo>,
    /// Give it a chat thread of its own.
    pub thread: Option<bool>,
    /// acp: an outside coding agent, acpAgentId, works in cwd.
    runtime: Option<Runtime>,
    pub acp_agent_id: Option<String>,
    pub cwd: Option<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Runtime {
    Native,
    // OpenClaw's word for the same.
    Subagent,
    Acp,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Mode {
    Run,
    Session,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Cleanup {
    Keep,
    Delete,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Workspace {
    Shared,
    Isolated,
    Draft,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Tools {
    #[schemars(with = "Option<Vec<String>>")]
    allow: Option<Vec<ToolPattern>>,
    #[schemars(with = "Option<Vec<String>>")]
    deny: Option<Vec<ToolPattern>>,
    #[schemars(skip)]
    ask: Option<Vec<ToolPattern>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Grants {
    #[schemars(with = "Option<Vec<String>>")]
    read: Option<Vec<GuestPath>>,
    #[schemars(with = "Option<Vec<String>>")]
    write: Option<Vec<GuestPath>>,
    #[schemars(with = "Option<Vec<String>>")]
    net: Option<Vec<NetRule>>,
    secrets: Option<Vec<String>>,
    #[schemars(with = "Option<Vec<String>>")]
    programs: Option<Vec<ProgramRule>>,
}

impl Spawn {
    pub fn is_for_outside_agent(&self) -> bool {
        self.runtime == Some(Runtime::Acp)
    }

    /// Tidies what models write differently, and fails on what cannot be meant.
    pub fn checked(mut self) -> Result<Self> {
        // Models fill optional fields with empty strings.
        for field in [&mut self.label, &mut self.agent_id, &mut self.model, &mut self.acp_agent_id, &mut self.cwd] {
            field.take_if(|text| text.trim().is_empty());
        }
        // OpenClaw names the outside agent with `agentId`.
        if self.is_for_outside_agent() && self.acp_agent_id.is_none() {
            self.acp_agent_id = self.agent_id.take();
        }
        match self.fault() {
            Some(fault) => Err(failed(fault)),
            None => Ok(self),
        }
    }

    fn fault(&self) -> Option<&'static str> {
        if self.task.trim().is_empty() || self.task.len() > MAX_MESSAGE_BYTES {
            return Some("task must hold some text, and at most 1 MiB");
        }
        let label = self.label.as_deref().unwrap_or_default();
        if label.chars().count() > MAX_LABEL_CHARS || label.contains(char::is_control) {
            return Some("label must be one line of at most 256 characters");
        }
        let granted: Vec<&Vec<GuestPath>> =
            self.grants.iter().flat_map(|grants| [&grants.read, &grants.write]).flatten().collect();
        let programs = self.grants.as_ref().and_then(|grants| grants.programs.as_ref());
        if self.claims.len() > MAX_LIST
            || programs.is_some_and(|list| list.len() > MAX_LIST)
            || self.after.len() > MAX_LIST
            || granted.iter().any(|list| list.len() > MAX_LIST)
        {
            return Some("claims, after and each list of grants may have at most 256 entries");
        }
        let mut granted_paths = granted.into_iter().flatten().map(|path| path.as_path().as_os_str());
        if self.claims.iter().any(|claim| claim.len() > MAX_PATH_BYTES)
            || granted_paths.any(|path| path.len() > MAX_PATH_BYTES)
        {
            return Some("a path may have at most 4,096 bytes");
        }
        let budget = self.budget.unwrap_or_default();
        if budget.usd.is_some_and(|usd| usd < 0.0) {
            return Some("budget.usd cannot be negative");
        }
        if !self.is_for_outside_agent() {
            let has_outside_fields = self.acp_agent_id.is_some() || self.cwd.is_some() || !self.env.is_empty();
            return has_outside_fields.then_some("acpAgentId, cwd and env need runtime \"acp\"");
        }
        let has_skills = self.skills.as_ref().is_some_and(|skills| !skills.is_empty());
        let steers_a_model = self.model.is_some() || self.thinking.is_some() || has_skills || budget.tokens.is_some();
        (steers_a_model || !self.attachments.is_empty())
            .then_some("an outside agent takes no model, thinking, skills, attachments or budget.tokens")
    }

    /// Its `tools` and `grants`, if it has either.
    pub fn take_limits(&mut self) -> Option<SpawnLimits> {
        if self.tools.is_none() && self.grants.is_none() {
            return None;
        }
        let Tools { allow, deny, ask } = self.tools.take().unwrap_or_default();
        let Grants { read, write, net, secrets, programs } = self.grants.take().unwrap_or_default();
        let label = self.label.clone().unwrap_or_else(|| text::shorten(&self.task, 40).into());
        let (deny, ask) = (deny.unwrap_or_default(), ask.unwrap_or_default());
        Some(SpawnLimits { label, allow, deny, ask, read, write, net, secrets, programs })
    }
}
