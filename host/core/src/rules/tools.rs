//! Tool policies: allow and deny lists of names, groups and wildcards.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The tools that run in the host, because they are its control surface. A leaf subagent has none of them.
pub const SESSION_TOOLS: [&str; 8] = [
    "sessions_spawn",
    "sessions_send",
    "sessions_list",
    "sessions_history",
    "sessions_yield",
    "session_status",
    "subagents",
    "agents_list",
];

pub const REQUEST_ACCESS: &str = "request_access";
pub const TOOLS_SEARCH: &str = "tools_search";

/// OpenClaw's groups. The empty ones hold only tools that creel lacks, and are kept so that deny lists carry over.
const GROUPS: [(&str, &[&str]); 13] = [
    ("fs", &["read", "ls", "grep", "write", "edit", "apply_patch", "session_changes"]),
    ("runtime", &["exec", "process", "python"]),
    ("web", &["web_search", "web_fetch"]),
    ("memory", &["memory_search", "memory_get"]),
    (
        "sessions",
        &[
            "sessions_spawn",
            "sessions_send",
            "sessions_list",
            "sessions_history",
            "sessions_yield",
            "session_status",
            "subagents",
        ],
    ),
    ("agents", &["agents_list"]),
    ("messaging", &["message"]),
    ("automation", &["cron"]),
    ("ui", &[]),
    ("nodes", &[]),
    ("media", &[]),
    ("openclaw", &[]),
    ("plugins", &[]),
];

/// A tool, as a policy sees it.
#[derive(Debug, Clone, Copy)]
pub struct ToolName<'a> {
    pub name: &'a str,
    /// The third-party plugin that it belongs to.
    pub plugin: Option<&'a str>,
}

impl<'a> ToolName<'a> {
    pub const fn built_in(name: &'a str) -> Self {
        Self { name, plugin: None }
    }
}

/// An entry of an allow or deny list: a tool, a plugin, `group:<name>`, or a name with `*`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ToolPattern(String);

impl ToolPattern {
    pub fn matches(&self, tool: ToolName<'_>) -> bool {
        let by_group = |group: &str| match (group, tool.plugin) {
            (_, Some(_)) => group == "plugins",
            ("openclaw", None) => !in_group("fs", tool.name) && !in_group("runtime", tool.name),
            (_, None) => in_group(group, tool.name),
        };
        match self.0.strip_prefix("group:") {
            Some(group) => by_group(group),
            None => self.matches_by_name(tool),
        }
    }

    /// Whether the entry picks `tool` out on purpose, as a wildcard does not.
    pub fn names(&self, tool: ToolName<'_>) -> bool {
        !self.0.contains('*') && self.matches(tool)
    }

    /// Whether it is one name, and no group or wildcard.
    pub fn is_a_name(&self) -> bool {
        !self.0.contains(['*', ':'])
    }

    /// Whether the entry matches the tool's name, its plugin's name, or the name of the tool that it comes with.
    fn matches_by_name(&self, tool: ToolName<'_>) -> bool {
        let fits = |name: &str| wildcard(&self.0, &name.to_ascii_lowercase());
        let comes_with = match (tool.plugin, tool.name) {
            (None, "ls" | "grep" | "session_changes") => Some("read"),
            (None, "process") => Some("exec"),
            _ => None,
        };
        fits(tool.name) || tool.plugin.is_some_and(fits) || comes_with.is_some_and(fits)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn in_group(group: &str, tool: &str) -> bool {
    GROUPS.iter().any(|(name, members)| *name == group && members.contains(&tool))
}

impl TryFrom<String> for ToolPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = text.trim().to_ascii_lowercase();
        match name.strip_prefix("group:") {
            Some(group) if GROUPS.iter().any(|(known, _)| *known == group) => Ok(Self(name)),
            Some(_) => {
                Err(format!("{text:?} is not a group; the groups are {}", crate::text::listed(GROUPS.map(|(g, _)| g))))
            }
            None if !crate::text::is_name(&name.replace('*', "x")) => {
                Err(format!("{text:?} is not a tool name; write one like \"read\", \"web_*\" or \"group:fs\""))
            }
            None if name == "bash" => Ok(Self("exec".into())),
            None if name == "automations" => Ok(Self("cron".into())),
            None if name == "apply-patch" => Ok(Self("apply_patch".into())),
            None => Ok(Self(name)),
        }
    }
}

impl fmt::Display for ToolPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A ready-made allow list.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    Minimal,
    Coding,
    Messaging,
    Full,
}

impl Profile {
    fn admits(self, tool: ToolName<'_>) -> bool {
        let name = tool.name;
        match self {
            // Profiles choose among built-in tools. A third-party tool has to be named in any case.
            _ if tool.plugin.is_some() => true,
            Self::Full => true,
            Self::Minimal => name == "session_status",
            Self::Coding => {
                ["fs", "runtime", "web", "memory", "sessions", "automation"].iter().any(|g| in_group(g, name))
            }
            Self::Messaging => {
                matches!(name, "message" | "sessions_list" | "sessions_history" | "sessions_send" | "session_status")
            }
        }
    }
}

/// The tools that one layer of the config allows and denies. Deny wins, and an empty allow list admits everything.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ToolPolicy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    pub allow: Vec<ToolPattern>,
    /// Widens the profile.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also_allow: Vec<ToolPattern>,
    pub deny: Vec<ToolPattern>,
    /// The tools whose every call waits for an owner.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ask: Vec<ToolPattern>,
}

impl ToolPolicy {
    pub fn admits(&self, tool: ToolName<'_>) -> bool {
        let listed = |list: &[ToolPattern]| list.iter().any(|entry| entry.matches(tool));
        let in_profile = self.profile.is_none_or(|profile| profile.admits(tool)) || listed(&self.also_allow);
        // These two do nothing by themselves, so no allow list has to name them.
        let only_leads_to_others = tool.plugin.is_none() && [REQUEST_ACCESS, TOOLS_SEARCH].contains(&tool.name);
        !self.denies(tool) && (only_leads_to_others || (in_profile && (self.allow.is_empty() || listed(&self.allow))))
    }

    pub fn denies(&self, tool: ToolName<'_>) -> bool {
        let goes_with_write = tool.plugin.is_none() && matches!(tool.name, "edit" | "apply_patch");
        self.deny
            .iter()
            .any(|entry| entry.matches(tool) || (goes_with_write && entry.matches(ToolName::built_in("write"))))
    }

    /// Whether an allow list picks `tool` out on purpose.
    pub fn names(&self, tool: ToolName<'_>) -> bool {
        self.allow.iter().chain(&self.also_allow).any(|entry| entry.names(tool))
    }
}

/// Whether `text` matches `pattern`, in which `*` is any run of characters. It takes linear time.
pub fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(mut unmatched) = text.strip_prefix(start).and_then(|text| text.strip_suffix(end)) else { return false };
    for piece in middle.split('*') {
        let Some((_, after)) = unmatched.split_once(piece) else { return false };
        unmatched = after;
    }
    true
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn admitted(policy: serde_json::Value) -> Vec<&'static str> {
        let policy: ToolPolicy = serde_json::from_value(policy).unwrap();
        let tools = ["read", "ls", "grep", "write", "edit", "apply_patch", "exec", "web_fetch", "session_status"];
        tools.into_iter().filter(|name| policy.admits(ToolName::built_in(name))).collect()
    }

    #[test]
    fn ls_and_grep_come_and_go_with_read() {
        assert_eq!(admitted(json!({ "allow": ["READ"] })), ["read", "ls", "grep"]);
        assert_eq!(admitted(json!({ "allow": ["group:fs"], "deny": ["read"] })), ["write", "edit", "apply_patch"]);
    }

    #[test]
    fn denying_write_denies_every_writing_tool() {
        assert_eq!(admitted(json!({ "deny": ["write", "web_*", "bash"] })), ["read", "ls", "grep", "session_status"]);
    }

    #[test]
    fn also_allow_widens_a_profile() {
        assert_eq!(
            admitted(json!({ "profile": "minimal", "alsoAllow": ["group:web"] })),
            ["web_fetch", "session_status"]
        );
    }

    #[test]
    fn a_misspelt_group_is_an_error_not_an_empty_list() {
        assert!(ToolPattern::try_from("group:fss".to_string()).unwrap_err().contains("fs, runtime"));
    }

    #[test]
    fn wildcards_do_not_reuse_characters() {
        assert!(
            wildcard("a*b*c", "a-b-c") && wildcard("*", "") && !wildcard("ab*ba", "aba") && !wildcard("a*b*b", "ab")
        );
    }
}
