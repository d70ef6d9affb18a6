//! Transcripts, as they are shown and printed.

use creel_core::{Channel, Message, ToolCall, rfc3339, text};
use creel_runtime::internal::LastContext;
use creel_store::{Entry, Hit, Session};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{EndingInfo, RunInfo, SessionInfo};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Export {
    #[serde(flatten)]
    pub(crate) session: SessionInfo,
    pub(crate) channel: Origin,
    pub(crate) context: LastContext,
    pub(crate) messages: Vec<ExportedMessage>,
    /// How each turn ended, oldest first.
    pub(crate) endings: Vec<EndingInfo>,
    pub(crate) subagent_results: Vec<RunInfo>,
}

impl Export {
    /// The last `limit` messages. Their text is indented, so that it cannot pose as a heading.
    pub fn to_text(&self, limit: usize) -> String {
        let mut out = format!("{} ({})\n", self.session.session_key, self.session.status_line());
        for message in &self.messages[self.messages.len().saturating_sub(limit)..] {
            let tool = message.tool_name.as_ref().map(|name| format!(" {}", text::one_line(name))).unwrap_or_default();
            out += &format!("\n{} {}{tool}\n", text::clock(&message.timestamp), message.role);
            out.extend(message.content.lines().map(|line| format!("  {line}\n")));
            out.extend(message.tool_calls.iter().map(|call| format!("→ {}\n", text::one_line(&call.to_string()))));
            let later = &self.endings[self.endings.partition_point(|ending| ending.message_id < message.id)..];
            out.extend(later.iter().take_while(|ending| ending.message_id == message.id).map(ending_text));
        }
        out
    }
}

fn ending_text(EndingInfo { time, ran, status, error, unfinished, .. }: &EndingInfo) -> String {
    let mut out = String::new();
    if let Some(unfinished) = unfinished {
        out += &format!("\n{} assistant, unfinished\n", text::clock(time));
        out.extend(unfinished.lines().map(|line| format!("  {line}\n")));
    }
    let cause = error.as_ref().map(|cause| format!(": {}", text::one_line(cause))).unwrap_or_default();
    out + &if *ran { format!("■ turn {status}{cause}\n") } else { format!("■ never ran{cause}\n") }
}

/// Where a session's messages come from, as far as its key tells.
#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Origin {
    Internal,
    Http,
    Cli,
    #[serde(untagged)]
    Chat(Channel),
}

impl Origin {
    pub(crate) fn of(session: &Session) -> Self {
        let prefix = session.key.name().split(':').next().unwrap_or_default();
        if session.parent.is_some() || matches!(prefix, "cron" | "heartbeat") {
            Self::Internal
        } else if let Ok(channel) = prefix.parse() {
            Self::Chat(channel)
        } else if prefix.starts_with("openai") {
            Self::Http
        } else {
            Self::Cli
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExportedMessage {
    pub id: i64,
    pub role: &'static str,
    pub content: String,
    pub tool_name: Option<String>,
    #[schemars(with = "Option<serde_json::Value>")]
    pub tool_result: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    pub timestamp: String,
}

impl From<Entry> for ExportedMessage {
    fn from(Entry { id, at, message }: Entry) -> Self {
        let mut exported = Self {
            id: id.0,
            role: message.role(),
            content: message.text().into_owned(),
            tool_name: None,
            tool_result: None,
            tool_call_id: None,
            tool_calls: Vec::new(),
            is_error: false,
            timestamp: rfc3339(at),
        };
        match message {
            Message::Assistant(reply) => {
                exported.tool_calls = reply.calls().map(|call| ToolCall { opaque: None, ..call.clone() }).collect();
            }
            Message::Tool { call_id, name, output } => {
                exported.tool_name = Some(name);
                exported.tool_result = Some(exported.content.clone());
                exported.tool_call_id = Some(call_id);
                exported.is_error = output.is_error;
            }
            Message::User { .. } | Message::Announce(_) => {}
        }
        exported
    }
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SearchHit {
    pub session_key: String,
    pub session_id: String,
    pub role: &'static str,
    pub timestamp: String,
    pub snippet: String,
}

impl SearchHit {
    pub(crate) fn new(Hit { session, entry }: Hit, query: &str) -> Self {
        Self {
            session_key: session.key.to_string(),
            session_id: session.uuid,
            role: entry.message.role(),
            timestamp: rfc3339(entry.at),
            snippet: snippet(&creel_store::searchable(&entry.message), query),
        }
    }
}

/// The text around the query's first word.
fn snippet(text: &str, query: &str) -> String {
    let word = query.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
    let found_at = text.to_ascii_lowercase().find(&word).unwrap_or(0);
    let start = text.floor_char_boundary(found_at.saturating_sub(60));
    let words: Vec<_> = text::head(&text[start..], 200).split_whitespace().collect();
    format!("{}{}", if start > 0 { "…" } else { "" }, words.join(" "))
}
