//! Stored sessions, in the shapes that the command line prints.

use creel_core::{Message, Status, Usage, rfc3339, text};
use creel_store::{Entry, Restored, Session, SessionFilter, Stop, unless_damaged};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::Operator;
use crate::brain::{self, Context};
use crate::{Error, Request, SubagentResult, request};

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionInfo {
    pub session_key: String,
    pub session_id: String,
    pub agent_id: String,
    pub status: Status,
    pub parent: Option<String>,
    pub label: Option<String>,
    pub depth: u32,
    pub archived: bool,
    pub start_time: String,
    pub last_activity_time: String,
    pub token_usage: TokenUsage,
    /// Why a part of the session's own row cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
}

impl SessionInfo {
    pub fn standing(&self) -> String {
        let damage = self.damage.as_ref().map(|cause| format!(", damaged: {cause}")).unwrap_or_default();
        format!("{}{}{damage}", self.status, if self.archived { ", archived" } else { "" })
    }
}

impl From<Session> for SessionInfo {
    fn from(session: Session) -> Self {
        Self {
            session_key: session.key.to_string(),
            session_id: session.uuid,
            agent_id: session.key.agent().to_string(),
            status: session.status,
            parent: session.parent.map(|(_, key)| key.to_string()),
            label: session.label,
            depth: session.depth,
            archived: session.archived,
            start_time: rfc3339(session.created_at),
            last_activity_time: rfc3339(session.active_at),
            token_usage: session.usage.into(),
            damage: session.damage,
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenUsage {
    pub input: u64,
    pub output: u64,
    pub total: u64,
    pub estimated_cost: f64,
}

impl From<Usage> for TokenUsage {
    fn from(usage: Usage) -> Self {
        Self { input: usage.input, output: usage.output, total: usage.total(), estimated_cost: usage.usd }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Export {
    #[serde(flatten)]
    pub session: SessionInfo,
    pub channel: &'static str,
    pub context: Value,
    pub messages: Vec<ExportedMessage>,
    pub subagent_results: Vec<Value>,
}

impl Export {
    /// The last `limit` messages. Their text is indented, so that it cannot pose as a heading.
    pub fn to_text(&self, limit: usize) -> String {
        let mut out = format!("{} ({})\n", self.session.session_key, self.session.standing());
        for message in &self.messages[self.messages.len().saturating_sub(limit)..] {
            let tool = message.tool_name.as_ref().map(|name| format!(" {}", text::one_line(name))).unwrap_or_default();
            out += &format!("\n{} {}{tool}\n", text::clock(&message.timestamp), message.role);
            out.extend(message.content.lines().map(|line| format!("  {line}\n")));
            out.extend(message.tool_calls.iter().map(|call| format!("→ {}\n", text::one_line(&call.to_string()))));
        }
        out
    }
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExportedMessage {
    pub id: i64,
    pub role: &'static str,
    pub content: String,
    pub tool_name: Option<String>,
    pub tool_result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<creel_core::ToolCall>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    pub timestamp: String,
}

impl From<Entry> for ExportedMessage {
    fn from(Entry { id, at, message }: Entry) -> Self {
        let (role, content, timestamp) = (message.role(), message.text().into_owned(), rfc3339(at));
        let (tool_name, tool_result, tool_call_id, tool_calls, is_error) = Default::default();
        let plain =
            Self { id: id.0, role, content, tool_name, tool_result, tool_call_id, tool_calls, is_error, timestamp };
        match message {
            Message::Assistant(reply) => Self {
                tool_calls: reply.calls().map(|call| creel_core::ToolCall { opaque: None, ..call.clone() }).collect(),
                ..plain
            },
            Message::Tool { call_id, name, output } => {
                let tool_result = Some(plain.content.clone().into());
                Self {
                    tool_name: Some(name),
                    tool_result,
                    tool_call_id: Some(call_id),
                    is_error: output.is_error,
                    ..plain
                }
            }
            _ => plain,
        }
    }
}

/// `runtime` is in milliseconds.
pub fn result_json(run: &SubagentResult) -> Value {
    json!({
        "sessionKey": run.session_key, "label": run.label, "task": run.task, "status": run.status, "result": run.result,
        "error": run.error, "runtime": run.runtime.as_millis() as u64,
        "tokens": { "input": run.usage.input, "output": run.usage.output }, "estimatedCost": run.usage.usd,
    })
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SearchHit {
    pub session_key: String,
    pub session_id: String,
    pub role: &'static str,
    pub timestamp: String,
    pub snippet: String,
}

impl Operator {
    pub fn session_key(&self, agent: Option<&str>, session: Option<&str>) -> Result<String, Error> {
        Ok(request::session_key(&self.0, agent, session)?.to_string())
    }

    /// The key of the current session that `name` means, which need not exist yet.
    pub fn resolve(&self, name: &str) -> Result<String, Error> {
        match self.0.find_session(name) {
            Ok(session) if session.uuid != name || !session.archived => Ok(session.key.to_string()),
            Ok(session) => Err(Error::Usage(format!(
                "that session has been archived; write to {} for a new one, or run: creel sessions restore {}",
                session.key,
                text::shell_word(name)
            ))),
            Err(Error::Unknown(_)) => self.session_key(None, Some(name)),
            Err(error) => Err(error),
        }
    }

    pub fn sessions(&self, agent: Option<&str>, archived_too: bool) -> Result<Vec<SessionInfo>, Error> {
        let filter = SessionFilter { agent: agent.map(str::parse).transpose()?, label: None, archived_too };
        Ok(self.0.store.read(|db| db.sessions(&filter))?.into_iter().map(Into::into).collect())
    }

    /// The session and its descendants, each before its children. Without a key, every current tree.
    pub fn tree(&self, key: Option<&str>) -> Result<Vec<SessionInfo>, Error> {
        let roots = match key {
            Some(key) => vec![self.0.find_session(key)?],
            None => self
                .0
                .store
                .read(|db| db.sessions(&SessionFilter::default()))?
                .into_iter()
                .filter(|session| session.parent.is_none())
                .collect(),
        };
        let trees =
            self.0.store.read(|db| roots.iter().map(|root| db.subtree(root.id)).collect::<Result<Vec<_>, _>>())?;
        Ok(trees.into_iter().flatten().filter(|session| key.is_some() || !session.archived).map(Into::into).collect())
    }

    pub fn export(&self, key: &str) -> Result<Export, Error> {
        let session = self.0.find_session(key)?;
        let workspace = self
            .0
            .config
            .agent(session.key.agent())
            .map(|agent| agent.workspace.display().to_string())
            .unwrap_or_default();
        Ok(self.0.store.read(|db| {
            let context =
                unless_damaged(db.note::<Context>(session.id))?.unwrap_or(Context { workspace, ..Context::default() });
            Ok(Export {
                channel: channel(&session),
                context: json!(context),
                messages: db.transcript(session.id)?.into_iter().map(Into::into).collect(),
                subagent_results: db
                    .runs_of(session.id)?
                    .into_iter()
                    .map(|run| result_json(&SubagentResult::new(run, false)))
                    .collect(),
                session: db.session(session.id)?.into(),
            })
        })?)
    }

    /// The session key of a child of `parent`, by label, number, run id or key.
    pub fn child(&self, parent: &str, name: &str) -> Result<String, Error> {
        let parent = self.0.find_session(parent)?;
        self.0.store.read(|db| Ok(crate::tools::find_child(db, parent.id, name)))?.map_err(Error::Usage)
    }

    pub fn search(&self, query: &str, limit: usize) -> Result<Vec<SearchHit>, Error> {
        let hits = self.0.store.search(query, limit)?.into_iter().map(|hit| SearchHit {
            session_key: hit.session.key.to_string(),
            session_id: hit.session.uuid,
            role: hit.entry.message.role(),
            timestamp: rfc3339(hit.entry.at),
            snippet: snippet(&creel_store::searchable(&hit.entry.message), query),
        });
        Ok(hits.collect())
    }

    /// With `stop`, live work is cancelled; without, it is an error. The key is then free for a fresh session.
    pub fn archive(&self, key: &str, stop: bool) -> Result<(), Error> {
        let session = self.0.find_session(key)?;
        self.0.write(|tx| {
            if stop {
                tx.stop(session.id, &Stop::by_user())?;
            }
            let busy = || {
                Error::Failed(format!(
                    "{} still has work; first run: creel sessions stop {0}",
                    text::shell_word(&session.key.to_string())
                ))
            };
            tx.archive(session.id)?.then_some(()).ok_or_else(busy)
        })
    }

    /// Makes an archived session current again. Returns how many sessions came back.
    pub fn restore(&self, key: &str) -> Result<usize, Error> {
        let session = self.0.find_session(key)?;
        let (key, id) = (&session.key, text::shell_word(&session.uuid));
        if !session.archived {
            return Err(Error::Usage(format!(
                "{key} is not archived; for an earlier session with that key, give its id from `creel sessions list --archived`"
            )));
        }
        match self.0.write(|tx| tx.restore(&session))? {
            Restored::Sessions(count) => Ok(count),
            Restored::KeyTaken(current) => Err(Error::Failed(format!(
                "{key} has a newer session; run: creel sessions archive {} && creel sessions restore {id}",
                text::shell_word(&current.uuid)
            ))),
            Restored::ParentArchived(parent) => Err(Error::Failed(format!(
                "the parent of {key} is archived too; first run: creel sessions restore {}",
                text::shell_word(&parent.uuid)
            ))),
        }
    }

    /// Returns how many sessions were removed.
    pub fn delete(&self, key: &str) -> Result<usize, Error> {
        let session = self.0.find_session(key)?;
        let removed = self.0.write(|tx| tx.delete(session.id))?;
        removed.iter().for_each(|session| drop(std::fs::remove_dir_all(self.0.config.home.scratch(&session.uuid))));
        Ok(removed.len())
    }

    /// `None` goes back to the agent's model.
    pub fn set_model(&self, key: &str, model: Option<&str>) -> Result<(), Error> {
        model.map_or(Ok(()), |model| brain::check(&self.0, model)).map_err(Error::Usage)?;
        let scope = Request::default().session(key).scope(&self.0)?;
        self.0.write(|tx| scope.open(tx).and_then(|session| Ok(tx.set_model(session.id, model)?)))
    }

    pub fn exists(&self, key: &str) -> bool {
        self.0.find_session(key).is_ok_and(|session| !session.archived)
    }

    /// The runs that a session started, oldest first.
    pub fn runs(&self, key: &str) -> Result<Vec<SubagentResult>, Error> {
        let session = self.0.find_session(key)?;
        Ok(self
            .0
            .store
            .read(|db| db.runs_of(session.id)?.into_iter().map(|run| SubagentResult::of(db, run)).collect())?)
    }

    /// The card that `session_status` shows. `model` is the one that the next request will ask for.
    pub fn status(&self, key: &str, model: Option<&str>) -> Result<String, Error> {
        let scope = Request::default().session(key).scope(&self.0)?;
        let session = if scope.key.kind() == "subagent" {
            self.0.find_session(key)?
        } else {
            let found = self.0.store.read(|db| db.find(&scope.key.to_string()))?;
            found.filter(|session| !session.archived).unwrap_or_else(|| Session::blank(scope.key))
        };
        Ok(self.0.store.read(|db| crate::tools::status_card(&self.0, db, &session, model))?)
    }
}

fn channel(session: &Session) -> &'static str {
    let first = session.key.name().split(':').next().unwrap_or_default();
    match first.parse::<creel_core::Channel>() {
        _ if session.parent.is_some() || matches!(first, "cron" | "heartbeat") => "internal",
        Ok(channel) => channel.as_str(),
        Err(_) if first.starts_with("openai") => "http",
        Err(_) => "cli",
    }
}

/// The text around the query's first word.
fn snippet(text: &str, query: &str) -> String {
    let word = query.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
    let start = text.floor_char_boundary(text.to_ascii_lowercase().find(&word).unwrap_or(0).saturating_sub(60));
    let words: Vec<_> = text::head(&text[start..], 200).split_whitespace().collect();
    format!("{}{}", if start > 0 { "…" } else { "" }, words.join(" "))
}
