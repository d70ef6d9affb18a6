//! Answers an outside agent's requests, and keeps what it says and does in the transcript.

use std::collections::HashMap;
use std::path::Path;

use agent_client_protocol::v1::schema::{
    ContentBlock, PermissionOptionKind, ReadTextFileRequest, ReadTextFileResponse, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome, SessionUpdate, ToolCallUpdate,
    WriteTextFileRequest, WriteTextFileResponse,
};
use agent_client_protocol::{Error, V1};
use creel_core::path::GuestPath;
use creel_core::{Part, Reply, ToolCall, ToolOutput, text};
use creel_grants::FileOp;
use creel_sandbox::Control;
use creel_sandbox::fs::{self, Files};
use creel_store::{CallResult, NewReply, Note, NoteValue};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::asking::AskOwners;
use super::calls::{self, Handled, Intent, Judged};
use super::pipes::Backlog;
use super::view::View;
use crate::Event;
use crate::turn::{Halt, TurnContext};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_REPLY_BYTES: usize = 8 << 20;
const MAX_ID_BYTES: usize = 4096;
/// In one turn.
const MAX_CALLS: usize = 10_000;
/// The protocol's codes for "resource not found" and "internal error".
const NOT_FOUND: i32 = -32002;
const FAILED: i32 = -32603;

type Responder<T> = agent_client_protocol::Responder<T, V1>;

/// The outside agent's own id for the conversation.
#[derive(Serialize, Deserialize)]
pub(super) struct RemoteSession(pub String);

impl Note for RemoteSession {
    const NAME: &str = "acp";
}

#[allow(clippy::large_enum_variant, reason = "few are held at once")]
pub(super) enum Inbound {
    /// The prompt is about to be sent, in this conversation. Earlier updates only replay history.
    Begun(RemoteSession),
    Update(SessionUpdate),
    Read(ReadTextFileRequest, Responder<ReadTextFileResponse>),
    Write(WriteTextFileRequest, Responder<WriteTextFileResponse>),
    Permission(RequestPermissionRequest, Responder<RequestPermissionResponse>),
}

/// Deals with all that the agent sends during one turn, in order.
pub(super) struct RequestHandler<'a> {
    context: TurnContext<'a>,
    view: &'a View,
    backlog: Backlog,
    /// Counts the writes that a confined agent asks for together with its own.
    control: Option<Control>,
    owners: AskOwners<'a>,
    has_begun: bool,
    /// By the agent's id for each of its calls.
    intents: HashMap<String, Intent>,
    calls: usize,
    /// The last thing that it said before a tool call.
    said: String,
    /// The end of its streamed text, while that may be the start of a secret.
    held_text: String,
}

impl<'a> RequestHandler<'a> {
    pub fn new(context: TurnContext<'a>, view: &'a View, backlog: Backlog, control: Option<Control>) -> Self {
        Self {
            context,
            view,
            backlog,
            control,
            owners: AskOwners::new(context),
            has_begun: false,
            intents: HashMap::new(),
            calls: 0,
            said: String::new(),
            held_text: String::new(),
        }
    }

    /// A response that cannot be sent means that the connection has ended, which the caller learns by itself.
    pub async fn handle(&mut self, inbound: Inbound) -> Result<(), Halt> {
        let TurnContext { store, turn, gate, .. } = self.context;
        match inbound {
            Inbound::Begun(remote) => {
                self.has_begun = true;
                store.save_notes(turn, vec![NoteValue::of(&remote)?]).await?;
            }
            Inbound::Update(update) if self.has_begun => self.follow(update).await?,
            Inbound::Update(_) => {}
            Inbound::Read(ReadTextFileRequest { path, line, limit, .. }, responder) => {
                let read = match self.owners.allow_file(FileOp::Read, &path, None).await? {
                    Err(denied) => denied,
                    Ok(()) => {
                        calls::on_file(gate, self.view, FileOp::Read, &path, Control::unlimited(), |files, path| {
                            read_lines(files, path, line, limit)
                        })
                    }
                };
                let content = self.record_file(read).await?;
                self.backlog.add(content.as_deref().unwrap_or_default()).map_err(Halt::failed)?;
                let _ = responder.respond_with_result(content.map(ReadTextFileResponse::new));
            }
            Inbound::Write(WriteTextFileRequest { path, content, .. }, responder) => {
                let mut written = self.write_file(&path, &content).await?;
                let met_limit = written.met_limit.take();
                let _ = responder
                    .respond_with_result(self.record_file(written).await?.map(|_| WriteTextFileResponse::new()));
                if let Some(cause) = met_limit.filter(|_| self.control.is_some()) {
                    return Err(Halt::Failed(format!("the outside agent was stopped: {cause}")));
                }
            }
            Inbound::Permission(RequestPermissionRequest { tool_call, options, .. }, responder) => {
                // "Always" would let later calls go unjudged.
                let is_approved = self.approve(tool_call).await?;
                let kind = if is_approved { PermissionOptionKind::AllowOnce } else { PermissionOptionKind::RejectOnce };
                let outcome = match options.into_iter().find(|option| option.kind == kind) {
                    Some(option) => {
                        RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id))
                    }
                    None => RequestPermissionOutcome::Cancelled,
                };
                let _ = responder.respond(RequestPermissionResponse::new(outcome));
            }
        }
        Ok(())
    }

    /// Stores what is left of the reply, and returns the last thing that the agent said.
    pub async fn finish(mut self) -> Result<String, Halt> {
        let reply = self.take_reply();
        if !reply.parts.is_empty() {
            self.context.store.record_reply(self.context.turn, NewReply { reply, ..NewReply::default() }).await?;
        }
        Ok(self.said)
    }

    async fn follow(&mut self, update: SessionUpdate) -> Result<(), Halt> {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                let ContentBlock::Text(piece) = chunk.content else { return Ok(()) };
                if self.context.progress.lock().text.len() + piece.text.len() > MAX_REPLY_BYTES {
                    return Err(Halt::failed("the outside agent's reply passed the limit of 8 MiB"));
                }
                self.context.progress.lock().text.push_str(&piece.text);
                self.context.emit_text(self.context.mask().stream(&mut self.held_text, &piece.text));
            }
            SessionUpdate::ToolCall(call) => {
                let arguments = json!({ "kind": call.kind, "title": text::shorten(&call.title, 500) });
                let ToolCallUpdate { tool_call_id, fields, .. } = call.into();
                let id = tool_call_id.to_string();
                if id.len() > MAX_ID_BYTES {
                    return Err(Halt::failed("the id of the outside agent's tool call passed the limit of 4 KiB"));
                }
                self.intents.entry(id).or_default().update(&fields);
                self.record("acp", arguments, ToolOutput::text("The outside agent runs this itself.")).await?;
            }
            SessionUpdate::ToolCallUpdate(ToolCallUpdate { tool_call_id, fields, .. }) => {
                if let Some(intent) = self.intents.get_mut(&tool_call_id.to_string()) {
                    intent.update(&fields);
                }
            }
            _ => {}
        }
        Ok(())
    }

    async fn approve(&mut self, ToolCallUpdate { tool_call_id, fields, .. }: ToolCallUpdate) -> Result<bool, Halt> {
        let gate = self.context.gate;
        let mut intent = self.intents.get(&tool_call_id.to_string()).cloned().unwrap_or_default();
        intent.update(&fields);
        let title = text::shorten(fields.title.as_deref().unwrap_or("its request"), 500);
        let is_allowed = self.judge(&intent, &title).await?;
        if !is_allowed || !gate.has_ask_lists() {
            return Ok(is_allowed);
        }
        let input = fields.raw_input.as_ref().map(Value::to_string);
        let shown = json!({ "title": fields.title, "input": input, "url": intent.url });
        let asked = match intent.judged_as(self.view, gate.access.authority.mounts()) {
            Judged::Harmless => Ok(()),
            Judged::Files(op) => self.owners.allow_files(op, &title, &intent.paths).await?,
            Judged::Fetch => self.owners.allow("web_fetch", shown).await?,
            Judged::Command => self.owners.allow("exec", shown).await?,
        };
        match asked {
            // The config may have changed while an owner thought.
            Ok(()) => self.judge(&intent, &title).await,
            Err(Handled { tool, arguments, output, .. }) => self.record(tool, arguments, output).await.map(|()| false),
        }
    }

    async fn write_file(&mut self, path: &Path, content: &str) -> Result<Handled, Halt> {
        if let Err(denied) = self.owners.allow_file(FileOp::Write, path, Some(content)).await? {
            return Ok(denied);
        }
        let control = self.control.as_ref().map_or_else(Control::unlimited, Control::for_programs);
        Ok(calls::on_file(self.context.gate, self.view, FileOp::Write, path, control, |files, path| {
            files.write(path, content.as_bytes()).map(|()| String::new())
        }))
    }

    /// Whether the session's authority allows it.
    async fn judge(&mut self, intent: &Intent, title: &str) -> Result<bool, Halt> {
        let gate = self.context.gate;
        let tool = match intent.judged_as(self.view, gate.access.authority.mounts()) {
            Judged::Harmless => return Ok(true),
            Judged::Files(op) => {
                for path in &intent.paths {
                    let checked = calls::on_file(gate, self.view, op, path, Control::unlimited(), |files, path| {
                        files.check_tree(path, op.changes()).map(|()| String::new())
                    });
                    if self.record_file(checked).await?.is_err() {
                        return Ok(false);
                    }
                }
                return Ok(true);
            }
            Judged::Fetch => "web_fetch",
            Judged::Command => "exec",
        };
        let Handled { tool, arguments, output, .. } = calls::approve(gate, self.view, tool, title, intent).await;
        let is_approved = !output.is_error;
        self.record(tool, arguments, output).await?;
        Ok(is_approved)
    }

    /// Records a request for a file, without the file's content, and gives the agent's answer.
    async fn record_file(&mut self, handled: Handled) -> Result<Result<String, Error>, Halt> {
        let Handled { tool, arguments, output, is_missing, .. } = handled;
        let text = output.to_text().into_owned();
        if output.is_error {
            self.record(tool, arguments, output).await?;
            return Ok(Err(Error::new(if is_missing { NOT_FOUND } else { FAILED }, text)));
        }
        self.record(tool, arguments, ToolOutput::text("Allowed.")).await?;
        Ok(Ok(text))
    }

    /// Adds a call and its result to the transcript, after what the agent said before it.
    async fn record(&mut self, tool: &str, arguments: Value, output: ToolOutput) -> Result<(), Halt> {
        let TurnContext { store, turn, .. } = self.context;
        self.calls += 1;
        if self.calls > MAX_CALLS {
            return Err(Halt::Failed(format!(
                "the outside agent passed the limit of {MAX_CALLS} tool calls in a turn"
            )));
        }
        let call = ToolCall {
            id: format!("acp_{}_{}", turn.id.0, self.calls),
            name: tool.into(),
            arguments: self.context.mask().masked(arguments.to_string()),
            opaque: None,
        };
        let mut reply = self.take_reply();
        self.context.emit(|session_key| Event::ToolCall {
            session_key,
            tool: tool.into(),
            arguments: call.arguments.clone(),
        });
        self.context.emit_result(&call, &output);
        let result = CallResult::new(turn, &call, output);
        reply.parts.push(Part::Call(call));
        Ok(store.record_finished_call(reply, result).await?)
    }

    /// What the agent has said since its last call.
    fn take_reply(&mut self) -> Reply {
        let mask = self.context.mask();
        self.context.emit_text(mask.masked(std::mem::take(&mut self.held_text)));
        let text = mask.masked(std::mem::take(&mut self.context.progress.lock().text));
        let mut reply = Reply { model: format!("acp/{}", self.view.agent), ..Reply::default() };
        if !text.trim().is_empty() {
            self.said.clone_from(&text);
            reply.parts.push(Part::Text(text));
        }
        reply
    }
}

/// Up to `limit` lines, from the one with the number `first`.
fn read_lines(files: &Files, path: &GuestPath, first: Option<u32>, limit: Option<u32>) -> fs::Result<String> {
    let bytes = files.read(path, MAX_FILE_BYTES + 1)?;
    let text = match String::from_utf8(bytes) {
        Ok(text) if text.len() as u64 <= MAX_FILE_BYTES => text,
        _ => return Err(std::io::Error::other("it is not UTF-8 text of at most 16 MiB").into()),
    };
    let lines = text.split_inclusive('\n').skip(first.unwrap_or(1).saturating_sub(1) as usize);
    Ok(lines.take(limit.map_or(usize::MAX, |limit| limit as usize)).collect())
}
