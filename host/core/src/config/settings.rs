//! The sections that hold for the whole host.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::bindings::DmScope;
use super::env::Credential;
use crate::Millis;
use crate::rules::{NetRule, Profile, ToolPattern, ToolPolicy};
use crate::schedule::span::Span;

const DAY: Millis = 24 * 60 * 60 * 1000;

/// A key that the host adds to a guest's requests for one origin.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "SecretEntry")]
pub struct Secret {
    pub value: Credential,
    pub send_to: url::Origin,
    pub placement: Placement,
    pub prefix: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Placement {
    Header(String),
    Query(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct SecretEntry {
    value: Credential,
    send_to: Url,
    header: Option<String>,
    query: Option<String>,
    #[serde(default)]
    prefix: String,
}

impl TryFrom<SecretEntry> for Secret {
    type Error = &'static str;

    fn try_from(entry: SecretEntry) -> Result<Self, &'static str> {
        let origin = entry.send_to.origin();
        if !matches!(entry.send_to.scheme(), "http" | "https")
            || entry.send_to.as_str().trim_end_matches('/') != origin.ascii_serialization()
            || entry.send_to.as_str().contains('*')
        {
            return Err("sendTo must be one origin with no path, such as \"https://api.github.com\"");
        }
        let placement = match (entry.header, entry.query) {
            (Some(name), None) if crate::text::is_name(&name) => Placement::Header(name),
            (None, Some(name)) if !name.is_empty() => Placement::Query(name),
            _ => return Err("give either a header name, such as header: \"Authorization\", or a query parameter"),
        };
        Ok(Self { value: entry.value, send_to: origin, placement, prefix: entry.prefix })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Tools {
    profile: Option<Profile>,
    allow: Vec<ToolPattern>,
    also_allow: Vec<ToolPattern>,
    deny: Vec<ToolPattern>,
    ask: Vec<ToolPattern>,
    pub subagents: SubagentTools,
    pub sessions: SessionTools,
    pub agent_to_agent: AgentToAgent,
    pub web: Web,
}

impl Tools {
    pub fn policy(&self) -> ToolPolicy {
        let Self { profile, allow, also_allow, deny, ask, .. } = self;
        ToolPolicy {
            profile: *profile,
            allow: allow.clone(),
            also_allow: also_allow.clone(),
            deny: deny.clone(),
            ask: ask.clone(),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SubagentTools {
    pub tools: ToolPolicy,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SessionTools {
    pub visibility: Visibility,
}

/// Which sessions the session tools can see.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Visibility {
    #[serde(rename = "self")]
    Own,
    #[default]
    Tree,
    Agent,
    All,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AgentToAgent {
    pub enabled: bool,
    /// The agents that may talk to each other: both ends must be listed. An empty list admits all.
    pub allow: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Web {
    pub search: Option<WebSearch>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "WebSearchEntry")]
pub struct WebSearch {
    pub provider: SearchProvider,
    pub endpoint: Url,
    /// Lets `web_search`, and no other tool, reach the endpoint.
    pub rule: NetRule,
    pub(super) secret: Option<Secret>,
}

impl WebSearch {
    /// The name under which the search key joins `secrets`.
    pub const SECRET: &str = "web_search";
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SearchProvider {
    #[default]
    Brave,
    Searxng,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct WebSearchEntry {
    provider: SearchProvider,
    base_url: Option<String>,
    api_key: Option<Credential>,
}

impl TryFrom<WebSearchEntry> for WebSearch {
    type Error = String;

    fn try_from(WebSearchEntry { provider, base_url, api_key }: WebSearchEntry) -> Result<Self, String> {
        let (base, path) = match (provider, base_url.as_deref()) {
            (SearchProvider::Brave, base) => (base.unwrap_or("https://api.search.brave.com"), "res/v1/web/search"),
            (SearchProvider::Searxng, Some(base)) if api_key.is_none() => (base, "search"),
            (SearchProvider::Searxng, _) => return Err("searxng needs a baseUrl, and takes no apiKey".into()),
        };
        let endpoint = format!("{}/{path}", base.trim_end_matches('/'));
        let rule = endpoint.parse::<NetRule>()?.with_methods(&["GET".into()])?;
        let endpoint: Url = endpoint.parse().map_err(|error| format!("baseUrl: {error}"))?;
        let secret = (provider == SearchProvider::Brave).then(|| Secret {
            value: api_key.unwrap_or_else(|| Credential::new("${BRAVE_API_KEY}")),
            send_to: endpoint.origin(),
            placement: Placement::Header("X-Subscription-Token".into()),
            prefix: String::new(),
        });
        Ok(Self { provider, endpoint, rule, secret })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Session {
    pub agent_to_agent: PingPong,
    pub maintenance: Maintenance,
    pub dm_scope: DmScope,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct PingPong {
    pub max_ping_pong_turns: u32,
}

impl Default for PingPong {
    fn default() -> Self {
        Self { max_ping_pong_turns: 5 }
    }
}

/// When a session that is not a subagent is archived.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Maintenance {
    /// The time since its last activity.
    pub prune_after: Span,
    /// The time since it began.
    pub max_age: Span,
}

impl Default for Maintenance {
    fn default() -> Self {
        Self { prune_after: Span(7 * DAY), max_age: Span(60 * DAY) }
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Approvals {
    /// Whether sessions have the tool `request_access`.
    pub enabled: bool,
    /// How long a question waits for its answer.
    pub timeout_seconds: u32,
}

impl Default for Approvals {
    fn default() -> Self {
        Self { enabled: false, timeout_seconds: 1800 }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Audit {
    /// How long records are kept; `None` is for ever.
    pub keep: Option<Span>,
}

/// How much of what requests overwrite is kept, and for how long.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Undo {
    pub enabled: bool,
    keep: Span,
    pub(super) max_mb: u32,
}

impl Undo {
    pub fn keep(&self) -> Duration {
        Duration::from_millis(self.keep.0.unsigned_abs())
    }

    pub fn max_bytes(&self) -> u64 {
        u64::from(self.max_mb) << 20
    }
}

impl Default for Undo {
    fn default() -> Self {
        Self { enabled: true, keep: Span(7 * DAY), max_mb: 1024 }
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Network {
    /// The only proxy that guests' requests ever use.
    pub proxy: Option<Url>,
    /// Addresses for names in guests' requests, before DNS is asked.
    pub hosts: BTreeMap<String, std::net::IpAddr>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Plugins {
    pub entries: BTreeMap<String, PluginEntry>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct PluginEntry {
    /// The plugin's own settings, which it is handed in its call context.
    pub config: Value,
}

impl Network {
    /// The host and port of `origin`, spelt alike for all names that are known to mean one server.
    pub(super) fn server_at(&self, origin: &url::Origin) -> Option<(String, u16)> {
        let url::Origin::Tuple(_, host, port) = origin else { return None };
        let host = host.to_string();
        let name = host.trim_end_matches('.').trim_matches(['[', ']']);
        let listed =
            self.hosts.iter().find(|(listed, _)| listed.eq_ignore_ascii_case(name)).map(|(_, address)| *address);
        let host = match listed.or_else(|| name.parse().ok()).map(|address| address.to_canonical()) {
            Some(address) if address.is_loopback() || address.is_unspecified() => "localhost".into(),
            Some(address) => address.to_string(),
            None => name.into(),
        };
        Some((host, *port))
    }
}
