//! `sessions_list` and `sessions_history`.

use creel_core::config::Visibility;
use creel_core::rules::ToolName;
use creel_core::{Message, Millis, ToolOutput, rfc3339, text};
use creel_store::{Entry, EntryId, Session, SessionFilter, Store};
use creel_tools::Traits;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Result, ToolContext, failed};
use super::definition::{READ_ONLY, SessionTool};
use super::visibility;

const DEFAULT_SESSIONS: usize = 50;
const MAX_SESSIONS: usize = 200;
const DEFAULT_MESSAGES: usize = 20;
const MAX_MESSAGES: usize = 500;
const MESSAGE_BYTES: usize = 4000;
/// Of all the messages in one result.
const HISTORY_BYTES: usize = 80 << 10;
const ENTRIES_PER_READ: usize = 50;

/// List the sessions that you can reach, latest first.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ListSessions {
    /// main, subagent, group, cron, other
    #[serde(default)]
    kinds: Vec<String>,
    limit: Option<usize>,
    active_minutes: Option<u32>,
    message_limit: Option<usize>,
}

impl SessionTool for ListSessions {
    const NAME: &str = "sessions_list";
    const TRAITS: Traits = READ_ONLY;

    async fn run(self, context: ToolContext<'_>) -> Result {
        let store = context.store;
        let mut sessions = if context.config.tools.sessions.visibility > Visibility::Tree {
            store.sessions(SessionFilter::default()).await?
        } else {
            store.subtree(context.session.id).await?
        };
        let since =
            self.active_minutes.map_or(0, |minutes| context.services.clock.now() - Millis::from(minutes) * 60_000);
        sessions.retain(|session| !session.archived && session.active_at >= since && self.wants(session.key.kind()));
        sessions.sort_by_key(|session| std::cmp::Reverse(session.active_at));

        let mut rows = Vec::new();
        let mut room = HISTORY_BYTES;
        for session in &sessions {
            if rows.len() == self.limit.unwrap_or(DEFAULT_SESSIONS).min(MAX_SESSIONS) {
                break;
            }
            if !visibility::is_visible(context, session).await? {
                continue;
            }
            let mut row = json!({
                "key": session.key, "sessionId": session.uuid, "kind": session.key.kind(), "label": session.label,
                "status": session.status, "updatedAt": rfc3339(session.active_at), "totalTokens": session.usage.total(),
            });
            if let Some(limit @ 1..) = self.message_limit {
                // Listing must be no way round a policy that keeps histories closed.
                context.access.authority.check_tool(ToolName::built_in(History::NAME))?;
                row["messages"] = latest(store, session, limit, false, &mut room).await?.messages.into();
            }
            rows.push(row);
        }
        Ok(ToolOutput::json(json!({ "count": rows.len(), "sessions": rows })))
    }
}

impl ListSessions {
    fn wants(&self, kind: &str) -> bool {
        // OpenClaw counts subagents as `other`.
        let is_meant = |wanted: &String| wanted == kind || (wanted == "other" && kind == "subagent");
        self.kinds.is_empty() || self.kinds.iter().any(is_meant)
    }
}

/// Read a session's latest messages; yours by default. With messageId, read that one from the byte offset on.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct History {
    session_key: Option<String>,
    limit: Option<usize>,
    #[serde(default)]
    include_tools: bool,
    message_id: Option<u32>,
    #[serde(default)]
    offset: usize,
}

impl SessionTool for History {
    const NAME: &str = "sessions_history";
    const TRAITS: Traits = READ_ONLY;

    async fn run(self, context: ToolContext<'_>) -> Result {
        let session = visibility::find_or_own(context, self.session_key.as_deref()).await?;
        let Excerpt { messages, is_truncated } = match self.message_id.map(i64::from) {
            Some(id) => {
                let entry = context.store.entries_before(session.id, Some(EntryId(id + 1)), 1).await?.pop();
                let Some(entry) = entry.filter(|entry| entry.id.0 == id) else {
                    return Err(failed(format!("{} has no message {id}", session.key)));
                };
                Excerpt { messages: vec![shown(&entry, self.offset, true)], is_truncated: false }
            }
            None => {
                let mut room = HISTORY_BYTES;
                let limit = self.limit.unwrap_or(DEFAULT_MESSAGES);
                latest(context.store, &session, limit, self.include_tools, &mut room).await?
            }
        };
        Ok(ToolOutput::json(json!({ "sessionKey": session.key, "messages": messages, "truncated": is_truncated })))
    }
}

struct Excerpt {
    /// Oldest first.
    messages: Vec<Value>,
    /// Whether older ones were left out.
    is_truncated: bool,
}

/// The session's last messages, as many as fit in `room` bytes. They are taken off it.
async fn latest(store: &Store, session: &Session, limit: usize, with_tools: bool, room: &mut usize) -> Result<Excerpt> {
    let mut messages = Vec::new();
    let mut before = None;
    let is_truncated = 'reading: loop {
        let entries = store.entries_before(session.id, before, ENTRIES_PER_READ).await?;
        let Some(oldest) = entries.last() else { break false };
        before = Some(oldest.id);
        for entry in &entries {
            let is_only_tools = matches!(entry.message, Message::Tool { .. }) || entry.message.text().is_empty();
            if is_only_tools && !with_tools {
                continue;
            }
            let message = shown(entry, 0, with_tools);
            let size = message.to_string().len();
            if messages.len() == limit.min(MAX_MESSAGES) || size > *room {
                break 'reading true;
            }
            *room -= size;
            messages.push(message);
        }
    };
    messages.reverse();
    Ok(Excerpt { messages, is_truncated })
}

fn shown(Entry { id, message, .. }: &Entry, offset: usize, with_tools: bool) -> Value {
    let whole = message.text();
    let start = whole.floor_char_boundary(offset);
    let content = text::head(&whole[start..], MESSAGE_BYTES);
    let mut shown = json!({ "messageId": id, "role": message.role(), "content": content });
    if start + content.len() < whole.len() {
        shown["nextOffset"] = (start + content.len()).into();
    }
    match message {
        Message::Tool { name, .. } => shown["toolName"] = name.as_str().into(),
        Message::Assistant(reply) if with_tools && reply.calls().next().is_some() => {
            shown["toolCalls"] = reply.calls().map(ToString::to_string).collect();
        }
        _ => {}
    }
    shown
}
