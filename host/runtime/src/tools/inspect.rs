//! The session tools that look: `sessions_list`, `sessions_history`, `session_status` and `agents_list`.

use creel_core::config::Visibility;
use creel_core::{Message, Millis, ToolOutput, now, rfc3339, text};
use creel_grants::Refusal;
use creel_store::{ChildSpec, Db, Entry, EntryId, Session, SessionFilter};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Acting, Result, spawn};
use crate::{Host, brain};

const MAX_SESSIONS: usize = 200;
const MAX_MESSAGES: usize = 500;
const MESSAGE_BYTES: usize = 4000;
const HISTORY_BYTES: usize = 80 << 10;

/// List the sessions that you can reach, latest first.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct List {
    /// main, subagent, group, cron, other
    #[serde(default)]
    kinds: Vec<String>,
    limit: Option<usize>,
    active_minutes: Option<u32>,
    message_limit: Option<usize>,
}

/// Read a session's latest messages; yours by default. With messageId, read that one from the byte offset on.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct History {
    session_key: Option<String>,
    limit: Option<usize>,
    #[serde(default)]
    include_tools: bool,
    message_id: Option<u32>,
    #[serde(default)]
    offset: usize,
}

/// Show the time, and a session's status, model and usage. model switches your own; "default" switches back.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Card {
    session_key: Option<String>,
    model: Option<String>,
}

/// List the agents that you can spawn.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agents {}

impl Acting<'_> {
    fn look<T>(&self, query: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        self.host.store.read(|db| Ok(query(db)))?
    }

    fn find_or_self(&self, db: &Db<'_>, name: Option<&str>) -> Result<Session> {
        name.filter(|name| !name.is_empty()).map_or_else(|| Ok(db.session(self.id())?), |name| self.find(db, name))
    }
}

pub fn list(acting: &Acting<'_>, List { kinds, limit, active_minutes, message_limit }: List) -> Result {
    acting.look(|db| {
        let wide = acting.host.config.tools.sessions.visibility > Visibility::Tree;
        let mut sessions = if wide { db.sessions(&SessionFilter::default())? } else { db.subtree(acting.id())? };
        sessions.sort_by_key(|session| std::cmp::Reverse(session.active_at));
        let since = active_minutes.map_or(0, |minutes| now() - Millis::from(minutes) * 60_000);
        // OpenClaw counts subagents as `other`.
        let is_kind = |kind: &str| {
            kinds.is_empty() || kinds.iter().any(|wanted| wanted == kind || (wanted == "other" && kind == "subagent"))
        };
        let wanted = sessions
            .iter()
            .filter(|session| !session.archived && session.active_at >= since && is_kind(session.key.kind()));
        let visible = wanted.filter(|session| acting.check_visible(db, &session.key, Some(session)).is_ok());
        let mut room = HISTORY_BYTES;
        let mut row = |session: &Session| -> Result<Value> {
            let mut row = json!({
                "key": session.key, "sessionId": session.uuid, "kind": session.key.kind(), "label": session.label,
                "status": session.status, "updatedAt": rfc3339(session.active_at), "totalTokens": session.usage.total(),
            });
            if let Some(limit) = message_limit.filter(|limit| *limit > 0) {
                // Listing must be no way round a policy that keeps histories closed.
                acting.gate.authority.check_tool(creel_core::rules::ToolName::built_in("sessions_history"))?;
                row["messages"] = latest(db, session, limit, false, &mut room)?.0.into();
            }
            Ok(row)
        };
        let rows = visible.take(limit.unwrap_or(50).min(MAX_SESSIONS)).map(&mut row).collect::<Result<Vec<_>>>()?;
        Ok(ToolOutput::json(json!({ "count": rows.len(), "sessions": rows })))
    })
}

pub fn history(
    acting: &Acting<'_>,
    History { session_key, limit, include_tools, message_id, offset }: History,
) -> Result {
    acting.look(|db| {
        let session = acting.find_or_self(db, session_key.as_deref())?;
        let (messages, truncated) = match message_id.map(i64::from) {
            None => latest(db, &session, limit.unwrap_or(20), include_tools, &mut { HISTORY_BYTES })?,
            Some(id) => {
                let entry =
                    db.entries_before(session.id, Some(EntryId(id + 1)), 1)?.pop().filter(|entry| entry.id.0 == id);
                (
                    vec![shown(&entry.ok_or_else(|| format!("{} has no message {id}", session.key))?, offset, true)],
                    false,
                )
            }
        };
        Ok(ToolOutput::json(json!({ "sessionKey": session.key, "messages": messages, "truncated": truncated })))
    })
}

/// Oldest first, and whether older ones were left out.
fn latest(db: &Db<'_>, session: &Session, limit: usize, tools: bool, room: &mut usize) -> Result<(Vec<Value>, bool)> {
    let (mut messages, mut before) = (Vec::new(), None);
    let truncated = 'pages: loop {
        let page = db.entries_before(session.id, before, 50)?;
        before = match page.last() {
            Some(oldest) => Some(oldest.id),
            None => break false,
        };
        for entry in
            page.iter().filter(|entry| tools || (entry.message.role() != "tool" && !entry.message.text().is_empty()))
        {
            let message = shown(entry, 0, tools);
            let size = message.to_string().len();
            if messages.len() == limit.min(MAX_MESSAGES) || size > *room {
                break 'pages true;
            }
            *room -= size;
            messages.push(message);
        }
    };
    messages.reverse();
    Ok((messages, truncated))
}

fn shown(Entry { id, message, .. }: &Entry, offset: usize, tools: bool) -> Value {
    let whole = message.text();
    let start = whole.floor_char_boundary(offset);
    let content = text::head(&whole[start..], MESSAGE_BYTES);
    let mut shown = json!({ "messageId": id, "role": message.role(), "content": content });
    if start + content.len() < whole.len() {
        shown["nextOffset"] = (start + content.len()).into();
    }
    match message {
        Message::Tool { name, .. } => shown["toolName"] = name.as_str().into(),
        Message::Assistant(reply) if tools && reply.calls().next().is_some() => {
            shown["toolCalls"] = reply.calls().map(ToString::to_string).collect()
        }
        _ => {}
    }
    shown
}

pub fn card(acting: &Acting<'_>, Card { session_key, model }: Card) -> Result {
    let (host, session) = (acting.host, acting.look(|db| acting.find_or_self(db, session_key.as_deref()))?);
    if let Some(model) = model.filter(|model| !model.is_empty()) {
        // The choice outlives this turn's limits, and a component brain's own layer would go with the brain.
        if session.id != acting.id() || !acting.gate.chain.steps.is_empty() || acting.turn.stack.hops > 0 {
            return Err(Refusal::new(
                "switch the model",
                "host",
                "only a session that works for the operator may, and only its own",
                None,
            )
            .into());
        }
        let model = Some(model.as_str()).filter(|model| *model != "default");
        if let Some(model) = model {
            brain::check(host, model)?;
            spawn::check_provider(acting, model)?;
            spawn::check_pick(host.agent(Some(session.key.agent().as_str()))?, model)?;
        }
        host.write(|tx| tx.set_model(session.id, model))?;
    }
    acting.look(|db| {
        let session = db.session(session.id)?;
        let running = acting.models.first().filter(|_| session.id == acting.id() && session.model.is_none());
        Ok(ToolOutput::text(status_card(host, db, &session, running.map(String::as_str))?))
    })
}

/// `model` goes before what the session or its agent names.
pub(crate) fn status_card(
    host: &Host,
    db: &Db<'_>,
    session: &Session,
    model: Option<&str>,
) -> creel_store::Result<String> {
    let configured = || Some(host.config.agent(session.key.agent())?.model.as_ref()?.0[0].clone());
    let spawned_with = db.note::<ChildSpec>(session.id)?.and_then(|spec| spec.models.into_iter().next());
    let model =
        model.map(String::from).or(session.model.clone()).or(spawned_with).or_else(configured).unwrap_or("none".into());
    let (time, usage, children) = (rfc3339(now() / 1000 * 1000), session.usage, db.live_run_count(session.id)?);
    let task = db
        .last_run(session.id)?
        .map(|run| format!("\nTask: {}", text::one_line(&text::shorten(&run.task, 200))))
        .unwrap_or_default();
    Ok(format!(
        "Time: {time}\nSession: {} ({}){task}\nModel: {model}\nTokens: {} in, {} out; cost ${:.4}\nLive subagents: {children}",
        session.key, session.status, usage.input, usage.output, usage.usd,
    ))
}

pub fn agents(acting: &Acting<'_>, Agents {}: Agents) -> Result {
    let me = acting.host.agent(Some(acting.gate.chain.agent.as_str()))?;
    let allowed = acting.host.config.agents.iter().filter(|agent| me.may_delegate_to(&agent.id));
    let agents: Vec<_> =
        allowed.map(|agent| json!({ "id": agent.id, "name": agent.name, "description": agent.description })).collect();
    let any = me.subagents.allow_agents.iter().flatten().any(|name| name == "*");
    Ok(ToolOutput::json(json!({ "requester": me.id, "allowAny": any, "agents": agents })))
}
