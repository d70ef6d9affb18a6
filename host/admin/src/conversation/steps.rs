//! A transcript as steps: each message with its calls, and how its turn ended.

use creel_core::{Message, Millis, NO_REPLY, Sender, Status, ToolCall, ToolOutput, rfc3339, text};
use creel_store::{Ending, Entry};
use schemars::JsonSchema;
use serde::Serialize;

use crate::TokenUsage;
use crate::attachments::{Attachment, split_attachments};
use crate::call_summary::summarize;

const PROBLEM_BYTES: usize = 600;

/// A message, and what came of it.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Step {
    /// The message's id.
    pub id: i64,
    pub time: String,
    #[serde(flatten)]
    pub said: Said,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<CallLine>,
    /// Set on the last step of a turn, and on a message that never had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ending: Option<EndingInfo>,
}

/// Who said what.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Said {
    /// From a person, or the parent that gave the task. `pictures` is how many it has.
    User { text: String, attachments: Vec<Attachment>, pictures: usize },
    /// From another session.
    Peer { text: String, session_key: String },
    /// From creel itself.
    Notice { text: String },
    /// The text is empty if the brain had nothing to say.
    Reply { text: String, model: String, token_usage: TokenUsage },
    /// A subagent's result.
    Result {
        text: String,
        session_key: String,
        label: Option<String>,
        status: Status,
        error: Option<String>,
        runtime_ms: Millis,
    },
}

impl From<&Message> for Said {
    fn from(message: &Message) -> Self {
        match message {
            Message::User { text, sender: Sender::Requester, images } => {
                let (text, attachments) = split_attachments(text);
                Self::User { text: text.into(), attachments, pictures: images.len() }
            }
            Message::User { text, sender: Sender::Session(key) | Sender::ReplyFrom(key), .. } => {
                Self::Peer { text: text.clone(), session_key: key.to_string() }
            }
            Message::User { text, sender: Sender::Host, .. } => Self::Notice { text: text.clone() },
            Message::Assistant(reply) => Self::Reply {
                text: Some(reply.text()).filter(|text| text.trim() != NO_REPLY).unwrap_or_default(),
                model: reply.model.clone(),
                token_usage: reply.usage.into(),
            },
            Message::Announce(announce) => Self::Result {
                text: announce.reply.clone(),
                session_key: announce.session_key.to_string(),
                label: announce.label.clone(),
                status: announce.status,
                error: announce.error.clone(),
                runtime_ms: announce.runtime_ms,
            },
            // Its reply is damaged, or was left out of an import.
            Message::Tool { output, .. } => Self::Notice { text: output.to_text().into() },
        }
    }
}

/// A tool call on one line.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CallLine {
    pub tool: String,
    pub summary: String,
    pub outcome: CallState,
    /// What was refused, or else the start of the error.
    pub problem: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CallState {
    /// It has no result yet.
    Open,
    Ok,
    Error,
    Refused,
    Interrupted,
}

impl CallLine {
    fn new(call: &ToolCall) -> Self {
        let arguments = call.arguments.parse().unwrap_or_else(|_| call.arguments.as_str().into());
        let summary = summarize(&call.name, &arguments);
        Self { tool: call.name.clone(), summary, outcome: CallState::Open, problem: None }
    }

    fn close(&mut self, output: &ToolOutput) {
        self.outcome = CallState::Ok;
        if !output.is_error {
            return;
        }
        let data = output.structured_content.as_ref();
        let whole = output.to_text();
        // A session tool puts its error into JSON.
        let said = data.and_then(|data| data["error"].as_str()).unwrap_or(&whole);
        let refusal = creel_grants::Refusal::find_in(said);
        self.outcome = match refusal {
            _ if data.is_some_and(|data| data["interrupted"] == true) => CallState::Interrupted,
            Some(_) => CallState::Refused,
            None => CallState::Error,
        };
        let problem = refusal.or_else(|| said.lines().find(|line| !line.trim().is_empty()));
        self.problem = problem.map(|line| text::shorten(line, PROBLEM_BYTES).into());
    }
}

/// How a turn ended.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EndingInfo {
    pub id: i64,
    /// The last message of the turn.
    pub message_id: i64,
    pub time: String,
    /// `false` for a message that was dropped before it had a turn.
    pub ran: bool,
    pub status: Status,
    pub error: Option<String>,
    /// What the model had written of a reply that is not among the messages.
    pub unfinished: Option<String>,
}

impl From<Ending> for EndingInfo {
    fn from(Ending { id, has_run, closing, at, status, error, unfinished, .. }: Ending) -> Self {
        Self { id: id.0, message_id: closing.0, time: rfc3339(at), ran: has_run, status, error, unfinished }
    }
}

/// Results follow their reply in the order of its calls.
pub(super) fn steps(entries: &[Entry], endings: Vec<Ending>) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    let mut endings = endings.into_iter().peekable();
    let mut results = 0;
    for Entry { id, at, message } in entries {
        match (message, steps.last_mut().and_then(|step| step.calls.get_mut(results))) {
            (Message::Tool { output, .. }, Some(call)) => {
                call.close(output);
                results += 1;
            }
            _ => {
                let calls = match message {
                    Message::Assistant(reply) => reply.calls().map(CallLine::new).collect(),
                    _ => Vec::new(),
                };
                steps.push(Step { id: id.0, time: rfc3339(*at), said: message.into(), calls, ending: None });
                results = 0;
            }
        }
        while let Some(ending) = endings.next_if(|ending| ending.closing <= *id) {
            if let Some(step) = steps.last_mut() {
                step.ending = Some(ending.into());
            }
        }
    }
    steps
}
